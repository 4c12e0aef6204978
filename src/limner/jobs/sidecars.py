"""Write a sidecar file beside each input: text, XMP or subtitles."""

import logging
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from limner.datasets.sidecars import possible_sidecars
from limner.errors import MediaError
from limner.jobs.contents import captioned_content, has_changed, text_digest
from limner.jobs.formats import SUBTITLES
from limner.jobs.inputs import file_key
from limner.jobs.plan import Plan
from limner.jobs.records import Destination, Record, RecordProcessor
from limner.jobs.replaced import ReplacedWords, whole_text
from limner.jobs.settings import Settings
from limner.jobs.sidecar_log import SidecarLog
from limner.jobs.writers import SrtWriter, VttWriter
from limner.media.reader import guess_kind, media_digest
from limner.metadata import xmp
from limner.metadata.sidecar_names import SidecarNames, as_media_error
from limner.metadata.xmp_files import XmpFiles
from limner.store.files import current_stamp, stopping_on_write_failure
from limner.store.user_files import Bounds, check_rewritable, write_user_file

log = logging.getLogger(__name__)


class Sidecars(Destination):
    """Writes a sidecar for each file. Unless it overwrites, the sidecars show which files are done."""

    def __init__(self, plan: Plan, settings: Settings, processor: RecordProcessor) -> None:
        job = plan.job
        self._format, self._overwrite, self._processor = plan.format, job.overwrite, processor
        suffix = plan.suffix if plan.format == "sidecar" else f".{plan.format}"
        self._names = SidecarNames(suffix, self._applies_to, job.full_names)
        self._bounds = Bounds(plan.paths)
        self._xmp = XmpFiles(job.full_names, job.embed, self._bounds) if plan.format == "xmp" else None
        self._log = SidecarLog(suffix, [settings.values, plan.suffix, *map(file_key, plan.paths)])
        self.replaced: ReplacedWords = ReplacedWords()
        self._stamps: dict[str, int | None] = {}  # of the files as they were before they were captioned
        self._stale: set[str] = set()

    def open(self) -> AbstractContextManager[None]:
        return self._log.open()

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
            if self._overwrite:
                return file_key(path) not in self._log.overwritten or not self._place_of(media).exists()
            if self._is_taken(media):
                with suppress(MediaError, OSError):  # A file that is skipped need not be readable.
                    if self._is_stale(path):
                        self._stale.add(path)
                return path in self._stale
            if self._format != "xmp" and (shared := self._names.shared_sidecar(media)):
                raise MediaError(
                    f"{shared.name} may be {self._names.same_stem(media)[0].name}'s instead; "
                    f"rename it to {sidecar.name} or to the other's full name"
                )
        return True

    def add(self, records: list[Record]) -> None:
        if "error" in records[-1]:
            return
        path = records[0]["path"]
        try:
            with stopping_on_write_failure(Path(path)), as_media_error(path):
                if any("caption" in record for record in records):
                    self._write_beside(Path(path), records)
                elif path in self._stale and self._is_stale(path):
                    self._take_back(Path(path))
        except MediaError as error:
            self._processor.fail(error)

    def finish(self) -> None:
        if self._overwrite:
            self._log.forget_overwritten()

    def _write_beside(self, media: Path, records: list[Record]) -> None:
        path, place = records[0]["path"], self._place_of(media)
        exists = os.path.lexists(place)
        if words := self._overwrite and self._words_of_people(media, place):
            self.replaced.save(media, words)
        try:
            # Check again, because someone else may have written the sidecar while the model ran.
            if not self._overwrite and exists and self._is_taken(media) and not self._is_stale(path):
                raise FileExistsError
            if self._xmp:
                first = records[0]
                wording = xmp.Wording(first["caption"], first.get("keywords", ()), first["model"])
                self._xmp.write(media, wording, self._xmp.facts_of(media))
            else:
                self._bounds.check(place, media)
                write_user_file(place, self._render(records), replace=exists, picture=media)
        except FileExistsError:
            self._processor.done.discard(path)  # The file now counts as skipped.
            return
        self.replaced.count += bool(words)
        if self._overwrite:
            self._log.add_overwritten(path)
        if place != media and (content := captioned_content(path, self._stamps.get(path))):
            with suppress(OSError):  # The sidecar is written, even if it cannot be read back.
                self._log.add(path, place, content, self._words_in(place))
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
        written = self._log.written_for(str(media), place)
        text = "" if written and written.wrote == self._words_in(place) else whole_text(place)
        return [text] if text.strip() else []

    def _place_of(self, media: Path) -> Path:
        return media if self._xmp and self._xmp.embeds_in(media) else self._names.sidecar_of(media)

    def _is_taken(self, media: Path) -> bool:
        """An XMP sidecar may hold only other metadata. Any other sidecar that exists is a caption."""
        if self._xmp:
            return self._xmp.is_taken(media)
        return os.path.lexists(self._names.sidecar_of(media)) or self._would_hide_caption(media)

    def _is_stale(self, path: str) -> bool:
        """Whether the sidecar has Limner's own words, unedited, and the file has changed since."""
        media = Path(path)
        sidecar = self._place_of(media)
        written = self._log.written_for(path, sidecar) if sidecar != media and sidecar.is_file() else None
        return bool(
            written
            and has_changed(path, written.content.stamp, written.content.digest)
            and written.wrote == self._words_in(sidecar)
            and not self._words_of_people(media, sidecar)
        )

    def _take_back(self, media: Path) -> None:
        """Remove a stale caption whose successor is too doubtful to write."""
        if self._xmp:
            self._xmp.take_back(media)
        else:
            self._bounds.check(sidecar := self._names.sidecar_of(media), media)
            check_rewritable(sidecar)
            sidecar.unlink()

    def _words_in(self, sidecar: Path) -> str:
        """Return a digest of a sidecar's caption. A rating that is added to XMP does not change it."""
        if self._xmp:
            return text_digest(xmp.Packet(sidecar.read_bytes()).descriptions())
        return media_digest(sidecar)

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
