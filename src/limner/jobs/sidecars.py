"""Write a sidecar file beside each input: text, XMP or subtitles."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from limner.datasets.sidecars import possible_sidecars
from limner.environment import cache_folder
from limner.errors import MediaError
from limner.jobs.contents import ContentLog, text_digest
from limner.jobs.formats import SUBTITLES
from limner.jobs.inputs import file_key
from limner.jobs.journal import RecordLog
from limner.jobs.records import Destination, Record, RecordProcessor
from limner.jobs.replaced import ReplacedWords, whole_text
from limner.jobs.writers import SrtWriter, VttWriter
from limner.media.reader import guess_kind, media_digest
from limner.metadata import xmp
from limner.metadata.sidecar_names import SidecarNames, as_media_error
from limner.metadata.xmp_files import XmpFiles
from limner.store.files import current_stamp, stopping_on_write_failure
from limner.store.user_files import Bounds, write_user_file

log = logging.getLogger(__name__)


class Sidecars(Destination):
    """Writes a sidecar for each file. It needs no journal, because the sidecars show which files are done."""

    def __init__(
        self,
        format_name: str,
        text_suffix: str,
        processor: RecordProcessor,
        overwritten: RecordLog | None,
        full_names: bool,
        embed: bool,
        bounds: Bounds,
    ) -> None:
        """If `overwritten` is given, replace existing captions and log each there, so as to resume later."""
        self._format = format_name
        self._processor = processor
        self._overwritten = overwritten
        self._suffix = suffix = text_suffix if format_name == "sidecar" else f".{format_name}"
        self._names = SidecarNames(suffix, self._applies_to, full_names)
        self._xmp = XmpFiles(full_names, embed, bounds) if format_name == "xmp" else None
        self._bounds = bounds
        self.replaced: ReplacedWords = ReplacedWords()
        self._contents = cache(_content_log)
        self._stamps: dict[str, int | None] = {}  # of the files as they were before they were captioned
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
        with as_media_error(path):
            sidecar = self._names.sidecar_of(media)
            if self._names.is_media(sidecar):
                raise MediaError(f"would be {sidecar.name}, which is a picture or a video; rename that file")
            self._stamps[path] = current_stamp(path)
            if self._overwritten:
                return file_key(path) not in self._finished or not self._place_of(media).exists()
            if self._is_taken(media):
                self._warn_if_stale(path, sidecar)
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
            with stopping_on_write_failure(Path(path)), as_media_error(path):
                self._write_beside(Path(path), records)
        except MediaError as error:
            self._processor.fail(error)

    def finish(self) -> None:
        if self._overwritten:
            self._overwritten.path.unlink(missing_ok=True)

    def _write_beside(self, media: Path, records: list[Record]) -> None:
        path, place = records[0]["path"], self._place_of(media)
        exists = os.path.lexists(place)
        if words := self._overwritten and self._words_of_people(media, place):
            self.replaced.save(media, words)
        try:
            # Check again, because someone else may have written the sidecar while the model ran.
            if not self._overwritten and exists and self._is_taken(media):
                raise FileExistsError
            if self._xmp:
                self._xmp.write(
                    media, records[0]["caption"], records[0].get("keywords", ()), records[0]["model"]
                )
            else:
                self._bounds.check(place, media)
                write_user_file(place, self._render(records), replace=exists, picture=media)
        except FileExistsError:
            self._processor.done.discard(path)  # The file now counts as skipped.
            return
        self.replaced.count += bool(words)
        if self._overwritten:
            self._overwritten.append([{"path": file_key(path)}])
        if place != media:
            with suppress(OSError):  # The log serves only a warning, and the cache may be read-only.
                self._contents_of(path).add(file_key(path), self._stamps.get(path), self._words_in(place))
        if not exists and place.stem != media.stem and (same_stem := self._names.same_stem(media)):
            log.warning(
                "%s: its caption is in %s, since %s has the same stem", media, place.name, same_stem[0].name
            )

    def _words_of_people(self, media: Path, place: Path) -> list[str]:
        """Return what overwriting would take away. Text that Limner cannot tell for its own is a person's."""
        if self._xmp:
            return self._xmp.words_of_people(media)
        if not place.is_file():
            return []
        wrote = self._contents_of(str(media)).entries.get(file_key(str(media)), {}).get("wrote")
        text = "" if wrote == self._words_in(place) else whole_text(place)
        return [text] if text.strip() else []

    def _place_of(self, media: Path) -> Path:
        return media if self._xmp and self._xmp.embeds_in(media) else self._names.sidecar_of(media)

    def _is_taken(self, media: Path) -> bool:
        """An XMP sidecar may hold only other metadata. Any other sidecar that exists is a caption."""
        if self._xmp:
            return self._xmp.is_taken(media, replaces_ours=False)
        return os.path.lexists(self._names.sidecar_of(media)) or self._would_hide_caption(media)

    def _warn_if_stale(self, path: str, sidecar: Path) -> None:
        contents, key = self._contents_of(path), file_key(path)
        if (
            contents.has_changed(key)
            and sidecar.is_file()
            and contents.entries[key]["wrote"] == self._words_in(sidecar)
        ):
            log.warning(
                "%s: it has changed since Limner wrote %s; delete that, and run this again",
                path,
                sidecar.name,
            )

    def _contents_of(self, path: str) -> ContentLog:
        return self._contents(Path(file_key(path)).parent, self._suffix)

    def _words_in(self, sidecar: Path) -> str:
        """Return a digest of a sidecar's caption. A rating that is added to XMP does not change it."""
        return text_digest(xmp.descriptions(sidecar.read_bytes())) if self._xmp else media_digest(sidecar)

    def _would_hide_caption(self, media: Path) -> bool:
        """Whether there is a caption elsewhere, to which a reader would prefer the new sidecar."""
        ranked = possible_sidecars(media)
        sidecar = self._names.sidecar_of(media)
        if sidecar not in ranked:
            return False
        others = ranked if sidecar.suffix == ".txt" else ranked[ranked.index(sidecar) :]
        return any(os.path.lexists(each) for each in others if each != self._names.shared_sidecar(media))

    def _applies_to(self, media: Path) -> bool:
        return self._format not in SUBTITLES or guess_kind(media) == "video"

    def _render(self, records: list[Record]) -> bytes:
        if self._format in SUBTITLES:
            return (VttWriter() if self._format == "vtt" else SrtWriter()).document(records).encode()
        # The caption goes on one line, because programs that read sidecars take each line for a caption.
        return (" ".join(records[0]["caption"].splitlines()) + "\n").encode(errors="backslashreplace")


def _content_log(folder: Path, suffix: str) -> ContentLog:
    return ContentLog(cache_folder() / "sidecars" / f"{text_digest([str(folder), suffix])}.jsonl", folder)


def overwrite_log(job: object) -> RecordLog:
    """Return the log of the sidecars that a job has replaced. `job` is JSON data that identifies the job."""
    digest = hashlib.sha256(json.dumps(job).encode()).hexdigest()
    return RecordLog(cache_folder() / "jobs" / f"{digest}.jsonl")
