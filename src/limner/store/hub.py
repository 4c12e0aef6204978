"""Downloads from the Hugging Face hub: whole files into its cache, or one tower's share of a checkpoint."""

import hashlib
import json
import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import UTC
from pathlib import Path
from threading import Thread
from typing import Any

from safetensors import SafetensorError, safe_open

from limner.environment import cache_folder, limit
from limner.errors import ModelError, first_line
from limner.progress import track

log = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
_MEGABYTE = 10**6
_ATTEMPTS = 4  # A download gives up after this many connections in a row that brought nothing.


def fetch_folder(
    name: str, filenames: Sequence[str], revision: str | None = None, optional: Sequence[str] = ()
) -> Path:
    """Return a folder that holds these files. `name` is a local folder or a repository's id.

    A repository's folder is named after its commit. A file at a given commit never changes, so if the
    hub's cache has the files, the network is not used. Files that match a pattern in `optional` come along
    with a download.
    """
    if Path(name).is_dir():
        folder = Path(name)
    elif (cached := _find_in_hub_cache(name, filenames, revision)) and cached.name == revision:
        folder = cached
    else:
        if not cached and any(filename.endswith(".safetensors") for filename in filenames):
            log.info("Downloading %s, once", name)
        try:
            # The library raises these two for a wrong name, an answer that is no JSON, and a failure in Xet.
            with _explaining_failures(name, revision, ValueError, RuntimeError):
                folder = _download_snapshot(name, revision, [*filenames, *optional])
        except ModelError:
            if not cached:
                raise
            folder = cached  # Without a network, the cached commit stands in for the latest one.
    if missing := [filename for filename in filenames if not (folder / filename).is_file()]:
        raise ModelError(f"{name}: it lacks {', '.join(missing)}")
    return folder


def fetch_tower(repository: str, revision: str, prefix: str, sha256: str) -> Path:
    """Return a safetensors file with a checkpoint's tensors whose names start with `prefix`.

    That is the whole checkpoint if the hub's cache has it. Otherwise only those tensors are downloaded,
    into Limner's cache. Either way, their bytes are checked against `sha256`.
    """
    from filelock import FileLock

    whole = _find_in_hub_cache(repository, [WEIGHTS], revision)
    if whole and _digest_of_tensors(whole / WEIGHTS, prefix) == sha256:
        return whole / WEIGHTS

    path = cache_folder() / "towers" / f"{repository.replace('/', '--')}--{prefix}{sha256[:8]}" / WEIGHTS
    partial = path.with_suffix(".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if _digest_of_tensors(path, prefix) == sha256:
            return path
        # What an earlier process left may be damaged, so a resumed download that fails gets a fresh start.
        for _ in range(2 if partial.exists() else 1):
            with _explaining_failures(repository, revision):
                _download_tensors(repository, revision, prefix, partial)
            if _digest_of_tensors(partial, prefix) == sha256:
                return partial.replace(path)
            partial.unlink()
    raise ModelError(
        f"{repository}: the download fails its checksum; check any proxy or mirror, and try again"
    )


def _find_in_hub_cache(repository: str, filenames: Sequence[str], revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(repository, filename, revision=revision) for filename in filenames]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


@contextmanager
def _explaining_failures(repository: str, revision: str | None, *failures: type[Exception]) -> Iterator[None]:
    """Check that the hub answers, and turn a failure of the network or the disk into one line of advice."""
    from huggingface_hub import constants, get_session
    from huggingface_hub.utils import httpx

    # A token with a stray character cannot be encoded for a header.
    failures += (OSError, httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError)
    try:
        if constants.HF_HUB_OFFLINE:
            raise ConnectionError("offline mode is enabled by HF_HUB_OFFLINE")
        _wait_for_answer(constants.ENDPOINT)
        if _retry_after_in_seconds not in (hooks := get_session().event_hooks["response"]):
            hooks.append(_retry_after_in_seconds)
        yield
    except failures as error:
        download = f"hf download {repository}" + (f" --revision {revision}" if revision else "")
        raise ModelError(
            f"{repository}: cannot download it ({first_line(error)}). Check the name and the network. To "
            f"work offline, first run `limner fetch` (see its --help) or `{download}` while online, here or "
            f"on a machine from which you then copy {cache_folder()} and {constants.HF_HUB_CACHE}"
        ) from error


def _wait_for_answer(endpoint: str) -> None:
    """Fail quickly without a network, where the hub's library would retry for half a minute."""
    from huggingface_hub import get_session

    seconds = limit("LIMNER_CONNECT_SECONDS", 3)
    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(get_session().head(endpoint, timeout=seconds + 1, follow_redirects=False))
        except (ImportError, ValueError) as error:  # The client cannot use the proxy that is set.
            answer.set_exception(ConnectionError(first_line(error)))
        except Exception as error:
            answer.set_exception(error)

    # A name lookup obeys no time-out, so the request runs in a thread that can be left behind.
    Thread(target=ask, daemon=True).start()
    try:
        answer.result(seconds)
    except TimeoutError:
        raise TimeoutError(f"no answer in {seconds} s; LIMNER_CONNECT_SECONDS sets the wait") from None


def _retry_after_in_seconds(response: Any) -> None:
    """Rewrite a Retry-After that is a date, because the library's back-off understands only seconds."""
    from email.utils import parsedate_to_datetime

    def timestamp(header: str) -> float:
        date = parsedate_to_datetime(response.headers.get(header))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()

    now = time.time()
    with suppress(ValueError):
        now = timestamp("Date")  # The two clocks may differ.
    with suppress(ValueError):
        response.headers["Retry-After"] = str(max(0, math.ceil(timestamp("Retry-After") - now)))


def _download_snapshot(repository: str, revision: str | None, patterns: list[str]) -> Path:
    """The library backs off as it fetches the files, but not always as it looks them up."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    refusals = 0
    while True:
        try:
            return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            answers = [each.response for each in (error, error.__cause__) if isinstance(each, HfHubHTTPError)]
            seconds = answers[0].headers.get("Retry-After", "") if answers else ""
            if not seconds.isdecimal() or (refusals := refusals + 1) == _ATTEMPTS:
                raise
        log.warning("The hub is busy; waiting %s s, as it asks", seconds)
        time.sleep(int(seconds))


def _download_tensors(repository: str, revision: str, prefix: str, partial: Path) -> None:
    """Write a safetensors file of the tensors under `prefix`, going on from what `partial` holds."""
    from huggingface_hub import hf_hub_url

    url = hf_hub_url(repository, WEIGHTS, revision=revision)
    header_end = 8 + int.from_bytes(b"".join(_read_range(url, 0, 8)), "little")
    whole_header = b"".join(_read_range(url, 8, header_end))
    try:
        tensors, start, end = _locate_tensors(whole_header, prefix)
    except ValueError:
        raise ConnectionError("the answer is not the checkpoint") from None
    for tensor in tensors.values():
        tensor["data_offsets"] = [offset - start for offset in tensor["data_offsets"]]
    header = json.dumps(tensors).encode()
    header += b" " * (-len(header) % 8)  # The format aligns its data to 8 bytes.

    with partial.open("ab") as file:
        if file.tell() < 8 + len(header):
            file.truncate(0)
            file.write(len(header).to_bytes(8, "little") + header)
            file.flush()
        done = partial.stat().st_size - 8 - len(header)
        megabytes = -(-(end - start) // _MEGABYTE)
        action = "Resuming the download of" if done else "Downloading"
        log.info("%s %d MB of %s, once, into %s", action, megabytes, repository, partial.parent.parent)
        chunks = _read_range(url, header_end + start + done, header_end + end)
        for chunk in track(chunks, "Megabytes", megabytes, done // _MEGABYTE):
            file.write(chunk)
            file.flush()


def _read_range(url: str, start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes from `start` up to `end`, a megabyte at a time. A dropped connection is made again."""
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers, http_stream_backoff, httpx

    failures = 0
    while start < end:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        # The library tries again until an answer begins, and waits as long as a busy hub asks.
        with http_stream_backoff(
            "GET", url, headers=headers, follow_redirects=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
        ) as response:
            response.raise_for_status()
            # A mirror may ignore the range, and send the file from its first byte.
            position = start if response.status_code == 206 else 0
            failure: Exception = ConnectionError("the file ends too soon")
            try:
                for chunk in response.iter_bytes(_MEGABYTE):
                    wanted = chunk[max(start - position, 0) : end - position]
                    position += len(chunk)
                    if wanted:
                        start += len(wanted)
                        failures = 0
                        yield wanted
                    if start == end:
                        return
            except httpx.TransportError as error:
                failure = error
        if (failures := failures + 1) == _ATTEMPTS:
            raise failure
        time.sleep(0.2 * failures)


def _locate_tensors(header: bytes, prefix: str) -> tuple[dict[str, Any], int, int]:
    """Return the header's entries under `prefix`, and where their run of bytes starts and ends."""
    tensors = {name: entry for name, entry in json.loads(header).items() if name.startswith(prefix)}
    offsets = [offset for entry in tensors.values() for offset in entry["data_offsets"]]
    return tensors, min(offsets), max(offsets)


def _digest_of_tensors(path: Path, prefix: str) -> str | None:
    """Return the SHA-256 of the tensors under `prefix`, or None if the file is missing or unreadable."""
    try:
        with safe_open(path, framework="numpy"), path.open("rb") as file:  # The first checks the header.
            _, start, end = _locate_tensors(file.read(int.from_bytes(file.read(8), "little")), prefix)
            file.seek(start, os.SEEK_CUR)
            digest = hashlib.sha256()
            for position in range(start, end, _MEGABYTE):
                digest.update(file.read(min(_MEGABYTE, end - position)))
            return digest.hexdigest()
    except (OSError, ValueError, SafetensorError):
        return None
