"""A file beside each input: text, XMP or subtitles."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from limner.environment import cache_folder
from limner.errors import MediaError, first_line
from limner.jobs import xmp
from limner.jobs.inputs import file_key
from limner.jobs.journal import DISK_FULL, RecordLog, stopping_on_write_failure
from limner.jobs.records import Record, Result
from limner.jobs.sidecar_names import SidecarNames
from limner.jobs.subtitles import as_srt, as_vtt
from limner.jobs.tally import Tally
from limner.media.reader import guess_kind, open_regular_file
from limner.store.files import write_atomically

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SidecarFormat:
    suffix: str
    render: Callable[[list[Record], bytes], bytes]  # from a file's records and its old sidecar
    # None: a sidecar is all caption. Otherwise it holds other things too, and a caption may be added to it.
    has_caption: Callable[[bytes], bool] | None = None
    applies_to: Callable[[Path], bool] = lambda media: True


def sidecar_format(name: str, text_suffix: str) -> SidecarFormat:
    if name == "sidecar":
        return SidecarFormat(text_suffix, lambda records, _: _one_line(records[0]["caption"]))
    if name == "xmp":
        return SidecarFormat(
            ".xmp", lambda records, old: xmp.with_description(old, records[0]["caption"]), xmp.has_description
        )
    writer = {"vtt": as_vtt, "srt": as_srt}[name]
    return SidecarFormat(
        f".{name}",
        lambda records, _: "".join(writer(records)).encode(),
        applies_to=lambda media: guess_kind(media) == "video",
    )


class Sidecars:
    """A `Destination`. The sidecars that exist show what is done, so it needs no journal."""

    def __init__(self, kind: SidecarFormat, tally: Tally, overwritten: RecordLog | None) -> None:
        """With `overwritten` it replaces captions, and lists there which, so that it too can resume."""
        self._format, self._tally, self._overwritten = kind, tally, overwritten
        self._names = SidecarNames(kind.suffix, kind.applies_to)
        self._finished: set[str] = set()
        if overwritten:
            overwritten.replace(earlier := overwritten.read())
            self._finished = {record["path"] for record in earlier}

    def needs(self, path: str) -> bool:
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name too long)
            return True  # to get the reader's error
        media = Path(path)
        if not self._format.applies_to(media):
            return False
        with _failing_alone(path):
            sidecar = self._names.sidecar_of(media)
            if self._names.is_media(sidecar):
                raise MediaError(f"would be {sidecar.name}, which is a picture or a video; rename that file")
            if self._overwritten:
                return file_key(path) not in self._finished or not sidecar.exists()
            if self._holds_caption(sidecar):
                return False
            if not self._format.has_caption and (shared := self._names.shared_sidecar(media)):
                raise MediaError(
                    f"{shared.name} may be {self._names.rivals(media)[0].name}'s instead; "
                    f"rename it to {sidecar.name} or to the other's full name"
                )
        return True

    def write(self, results: Iterable[Result]) -> None:
        for path, lazy_records in results:
            records = list(lazy_records)
            if "error" not in records[-1] and any("caption" in record for record in records):
                try:
                    with stopping_on_write_failure(Path(path)), _failing_alone(path):
                        self._write_beside(Path(path), records)
                except MediaError as error:
                    self._tally.fail(error)
        if self._overwritten:
            self._overwritten.path.unlink(missing_ok=True)

    def _write_beside(self, media: Path, records: list[Record]) -> None:
        sidecar = self._names.sidecar_of(media)
        exists = os.path.lexists(sidecar)
        old = _read(sidecar) if exists and self._format.has_caption else b""
        try:
            # Looked at again, since someone else may have written it while the model ran.
            if not self._overwritten and self._holds_caption(sidecar):
                raise FileExistsError
            write_atomically(
                Path(os.path.realpath(sidecar)), self._format.render(records, old), replace=exists
            )
        except FileExistsError:
            self._tally.skip(records[0]["path"])
            return
        if self._overwritten:
            self._overwritten.append([{"path": file_key(str(media))}])
        if not exists and (rivals := self._names.rivals(media)):
            log.warning(
                "%s: its caption is in %s, since %s has the same stem", media, sidecar.name, rivals[0].name
            )

    def _holds_caption(self, sidecar: Path) -> bool:
        has_caption = self._format.has_caption
        return os.path.lexists(sidecar) and (has_caption is None or has_caption(_read(sidecar)))


def overwrite_log(job: object) -> RecordLog:
    """Where a job lists the sidecars that it has replaced. `job` is JSON that tells it from other jobs."""
    return RecordLog(
        cache_folder() / "jobs" / f"{hashlib.sha256(json.dumps(job).encode()).hexdigest()}.jsonl"
    )


@contextmanager
def _failing_alone(media: str) -> Iterator[None]:
    """Trouble with one sidecar is its file's failure. A full disk would fail them all, and stops the job."""
    try:
        yield
    except MediaError as error:
        raise MediaError(f"its sidecar {error.cause}", media) from None
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        cause = first_line(error).lower()
        raise MediaError(
            f"its sidecar cannot be written: {cause}; put that right, or use --output", media
        ) from None


def _read(sidecar: Path) -> bytes:
    with open_regular_file(sidecar) as file:
        return file.read()


def _one_line(caption: str) -> bytes:
    """Readers of sidecars take each line for a caption."""
    return (" ".join(caption.splitlines()) + "\n").encode(errors="backslashreplace")
