"""Write a sidecar file beside each input: text, XMP or subtitles."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from limner.datasets.sidecars import possible_sidecars
from limner.environment import cache_folder
from limner.errors import MediaError, first_line
from limner.jobs import xmp
from limner.jobs.descriptions import is_described
from limner.jobs.formats import SUBTITLES
from limner.jobs.inputs import file_key
from limner.jobs.output_file import DISK_FULL, RecordLog, stopping_on_write_failure
from limner.jobs.records import Destination, Record, RecordProcessor
from limner.jobs.writers import SrtWriter, VttWriter
from limner.media.reader import guess_kind, open_regular_file
from limner.media.walk import list_folder, name_key
from limner.store.files import write_atomically

log = logging.getLogger(__name__)


class Sidecars(Destination):
    """Writes a sidecar for each file. It needs no journal, because the sidecars show which files are done."""

    def __init__(
        self, format_name: str, text_suffix: str, processor: RecordProcessor, overwritten: RecordLog | None
    ) -> None:
        """If `overwritten` is given, replace existing captions and log each there, so as to resume later."""
        self._format = format_name
        self._processor = processor
        self._overwritten = overwritten
        suffix = text_suffix if format_name == "sidecar" else f".{format_name}"
        self._names = SidecarNames(suffix, self._applies_to)
        self._finished: set[str] = set()
        if overwritten:
            overwritten.replace(earlier := overwritten.read())
            self._finished = {record["path"] for record in earlier}

    def needs(self, path: str) -> bool:
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name too long)
            return True  # The media reader will report what is wrong with it.
        media = Path(path)
        if not self._applies_to(media):
            return False
        with _as_media_error(path):
            sidecar = self._names.sidecar_of(media)
            if self._names.is_media(sidecar):
                raise MediaError(f"would be {sidecar.name}, which is a picture or a video; rename that file")
            if self._overwritten:
                return file_key(path) not in self._finished or not sidecar.exists()
            if self._holds_caption(sidecar) or self._would_hide_caption(media):
                return False
            if self._format != "xmp" and (shared := self._names.shared_sidecar(media)):
                raise MediaError(
                    f"{shared.name} may be {self._names.same_stem(media)[0].name}'s instead; "
                    f"rename it to {sidecar.name} or to the other's full name"
                )
        return True

    def add(self, records: list[Record]) -> None:
        if "error" in records[-1] or not any("caption" in record for record in records):
            return
        path = records[0]["path"]
        try:
            with stopping_on_write_failure(Path(path)), _as_media_error(path):
                self._write_beside(Path(path), records)
        except MediaError as error:
            self._processor.fail(error)

    def finish(self) -> None:
        if self._overwritten:
            self._overwritten.path.unlink(missing_ok=True)

    def _write_beside(self, media: Path, records: list[Record]) -> None:
        sidecar = self._names.sidecar_of(media)
        exists = os.path.lexists(sidecar)
        old = _read(sidecar) if exists and self._format == "xmp" else b""
        try:
            # Check again, because someone else may have written the sidecar while the model ran.
            if not self._overwritten and self._holds_caption(sidecar):
                raise FileExistsError
            write_atomically(Path(os.path.realpath(sidecar)), self._render(records, old), replace=exists)
        except FileExistsError:
            self._processor.done.discard(records[0]["path"])  # The file now counts as skipped.
            return
        if self._overwritten:
            self._overwritten.append([{"path": file_key(str(media))}])
        if not exists and (same_stem := self._names.same_stem(media)):
            log.warning(
                "%s: its caption is in %s, since %s has the same stem", media, sidecar.name, same_stem[0].name
            )

    def _holds_caption(self, sidecar: Path) -> bool:
        """An XMP sidecar may hold only other metadata. Any other sidecar that exists is a caption."""
        return os.path.lexists(sidecar) and (self._format != "xmp" or bool(xmp.descriptions(_read(sidecar))))

    def _would_hide_caption(self, media: Path) -> bool:
        """Whether there is a caption elsewhere, to which a reader would prefer the new sidecar."""
        if self._format == "xmp":
            return is_described(media)
        ranked = possible_sidecars(media)
        sidecar = self._names.sidecar_of(media)
        if sidecar not in ranked:
            return False
        others = ranked if sidecar.suffix == ".txt" else ranked[ranked.index(sidecar) :]
        return any(os.path.lexists(each) for each in others if each != self._names.shared_sidecar(media))

    def _applies_to(self, media: Path) -> bool:
        return self._format not in SUBTITLES or guess_kind(media) == "video"

    def _render(self, records: list[Record], old: bytes) -> bytes:
        if self._format in SUBTITLES:
            return (VttWriter() if self._format == "vtt" else SrtWriter()).document(records).encode()
        if self._format == "xmp":
            return xmp.with_description(old, records[0]["caption"])
        # The caption goes on one line, because programs that read sidecars take each line for a caption.
        return (" ".join(records[0]["caption"].splitlines()) + "\n").encode(errors="backslashreplace")


class SidecarNames:
    """Names sidecars so that no two media files share one.

    The sidecar of a.jpg is a.txt. If a.png is in the same folder it is a.jpg.txt, whether or not a.png is
    part of the job.
    """

    def __init__(self, suffix: str, takes_sidecar: Callable[[Path], bool]) -> None:
        self._suffix = suffix
        self._takes_sidecar = takes_sidecar
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def sidecar_of(self, media: Path) -> Path:
        """Return the file's existing sidecar, or else the path at which to make one."""
        bases = [media.name] if self.same_stem(media) else [media.name, media.stem]
        return self._existing(media, bases) or media.with_name(bases[-1] + self._suffix)

    def shared_sidecar(self, media: Path) -> Path | None:
        """Return an existing a.txt if it could also belong to another file with that stem."""
        return self._existing(media, [media.stem]) if self.same_stem(media) else None

    def same_stem(self, media: Path) -> list[Path]:
        """Return the other media files in the folder that could claim this file's sidecar."""
        others = self._media_in(media.parent).get(name_key(media.stem), [])
        return [other for other in others if other != media and self._takes_sidecar(other)]

    def is_media(self, path: Path) -> bool:
        return path in self._media_in(path.parent).get(name_key(path.name), [])

    def _existing(self, media: Path, bases: list[str]) -> Path | None:
        names = [base + suffix for base in bases for suffix in (self._suffix, self._suffix.upper())]
        return next(filter(os.path.lexists, map(media.with_name, names)), None)

    def _media_in(self, folder: Path) -> dict[str, list[Path]]:
        """Index a folder's media files by name and by stem. Each folder is listed only once."""
        if folder not in self._folders:
            by_key = defaultdict(list)
            for path, is_folder in list_folder(folder):
                if not is_folder:
                    for key in {name_key(path.name), name_key(path.stem)}:
                        by_key[key].append(path)
            self._folders[folder] = by_key
        return self._folders[folder]


def overwrite_log(job: object) -> RecordLog:
    """Return the log of the sidecars that a job has replaced. `job` is JSON data that identifies the job."""
    digest = hashlib.sha256(json.dumps(job).encode()).hexdigest()
    return RecordLog(cache_folder() / "jobs" / f"{digest}.jsonl")


@contextmanager
def _as_media_error(media: str) -> Iterator[None]:
    """Make trouble with a sidecar fail only its own file. A full disk is passed on, to stop the job."""
    try:
        yield
    except MediaError as error:
        raise MediaError(f"its sidecar {error.cause}", media) from None
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        cause = f"its sidecar cannot be written: {first_line(error).lower()}"
        raise MediaError(f"{cause}; put that right, or use --output", media) from None


def _read(sidecar: Path) -> bytes:
    with open_regular_file(sidecar) as file:
        return file.read()
