"""Writes a library's captions and keywords as XMP, and says for each file why if it does not."""

import logging
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from limner.errors import MediaError
from limner.jobs.inputs import is_folder
from limner.jobs.records import is_worth_writing
from limner.library.hits import check_unchanged, wholes
from limner.library.known import Description, descriptions_of
from limner.library.newest import is_echo, is_newer, last_made, revisions_at
from limner.library.pairs import group_of
from limner.library.records import Hit, XmpOutcome, XmpSummary
from limner.library.showing import show_contents
from limner.library.tables import AT_OR_BELOW, at_or_below, column, copy_rows, given_paths
from limner.media.reader import media_digest
from limner.metadata.facts import Facts
from limner.metadata.sidecar_names import as_media_error
from limner.metadata.xmp import Wording, as_xml_text
from limner.metadata.xmp_files import XmpFiles
from limner.progress import track
from limner.store.database import transaction
from limner.store.files import stopping_on_write_failure
from limner.store.user_files import Bounds

log = logging.getLogger(__name__)

_REASONS = {
    "current": "Its XMP already says this.",
    "described": "Its description is a person's, and is in the file or beside it already.",
    "doubtful": "The model's caption may be wrong, so it was held back.",
    "thin": "The model's caption is doubtful or says too little, so it was held back.",
    "older": "It has another description by a person, which the correction would replace or hide.",
    "newer": "A person has given it a description since it was indexed.",
    "shots": "Only a shot was corrected, and XMP has one description for the whole video.",
}


def xmp_files(database: sqlite3.Connection, roots: Sequence[str], full_names: bool, embed: bool) -> XmpFiles:
    # A folder that is named now is a closer bound than one above it that was indexed.
    folders = [Path(root) for root in roots if is_folder(root)]
    indexed = [
        each for each in given_paths(database) if not any(root.is_relative_to(each) for root in folders)
    ]
    return XmpFiles(full_names, embed, Bounds([*folders, *indexed]))


@dataclass(frozen=True)
class Export:
    """One writing of XMP. The options are those of `Library.write_xmp`."""

    database: sqlite3.Connection
    files: XmpFiles
    min_support: float | None
    corrected: bool
    replace: bool

    def run(self, roots: Sequence[str]) -> XmpSummary:
        hits, outcomes, failed = self._chosen(roots), list[XmpOutcome](), list[MediaError]()
        for hit in track(hits, "Writing XMP", len(hits)):
            try:
                with stopping_on_write_failure(Path(hit.path)), as_media_error(hit.path):
                    outcomes.append(self._export(hit))
            except MediaError as error:
                failed.append(error)
                log.error("%s", error)
                outcomes.append(XmpOutcome(hit.path, "failed", f"{error.cause[0].upper()}{error.cause[1:]}."))
        done = sum(each.status == "written" for each in outcomes)
        doubtful = tuple(
            hit.to_record() for hit, each in zip(hits, outcomes, strict=True) if each.status == "held"
        )
        return XmpSummary(
            done, len(hits) - done - len(failed), tuple(failed), doubtful, outcomes=tuple(outcomes)
        )

    def _chosen(self, roots: Sequence[str]) -> list[Hit]:
        has_correction = "revision IS NOT NULL OR content IN (SELECT content FROM attachments)"
        query = f"SELECT shown.path, file FROM shown WHERE ({has_correction if self.corrected else 1})"
        below = f"{query} AND file IN (SELECT id FROM files WHERE {AT_OR_BELOW})"
        rows = (row for root in roots for row in self.database.execute(below, at_or_below(root)))
        files = sorted({tuple(row) for row in (rows if roots else self.database.execute(query))})
        return wholes(self.database, [file for _, file in files])

    def _export(self, hit: Hit) -> XmpOutcome:
        path = Path(hit.path)
        if not path.is_file():
            raise MediaError("it cannot be reached", hit.path)
        check_unchanged(self.database, hit.id)
        facts = self.files.facts_of(path)
        revisions = revisions_at(self.database, [each.content for each in group_of(self.database, hit.path)])
        described = descriptions_of(facts)
        theirs = [each for each in described if not is_echo(self.database, each, revisions)]
        texts = {each.text for each in described}
        theirs += [
            Description(text) for text in self.files.in_place(path, but_ours=True) if text not in texts
        ]
        has_echo = any(each.is_correction and each not in theirs for each in described)

        if hit.caption_from == "correction":
            return self._export_correction(hit, facts, theirs, revisions)
        is_unwanted = self.corrected and hit.caption_from == "model"
        is_held = not is_worth_writing(hit.caption, hit.support, hit.usable, self.min_support)
        if theirs or hit.caption_from == "file" or is_unwanted or is_held:
            # Limner's words must not hide a person's, nor outlast their withdrawal.
            must_go = has_echo or (theirs and not any(each.is_correction for each in theirs))
            has_changed = must_go and self._after_writing(hit, self.files.take_back(path))
            if has_changed and has_echo:
                return XmpOutcome(hit.path, "written")
            return self._unwritten(hit, bool(theirs), is_unwanted)
        [model] = column(
            self.database,
            "SELECT model FROM contents JOIN files ON contents.id = content WHERE files.id = ?",
            [hit.id],
        )
        return self._write(hit, Wording(hit.caption, hit.keywords, model), facts)

    def _export_correction(
        self, hit: Hit, facts: Facts, theirs: list[Description], revisions: list[sqlite3.Row]
    ) -> XmpOutcome:
        last = last_made(revisions)
        assert last
        others = [each for each in theirs if each.text != as_xml_text(hit.caption)]
        if any(is_newer(each, last, revisions) for each in others):
            log.warning(
                "%s: it has a newer description by a person, so its correction is not written", hit.path
            )
            return XmpOutcome(hit.path, "blocked", _REASONS["newer"])
        # An earlier correction that stands over them shows that the user has asked for that before.
        was_asked = facts.corrections and not self.files.in_place(Path(hit.path), but_ours=True)
        if others and not (self.replace or was_asked):
            log.warning(
                "%s: it has a description by a person, so its correction is written only with --replace",
                hit.path,
            )
            return XmpOutcome(hit.path, "blocked", _REASONS["older"])
        if theirs and not others:
            return XmpOutcome(hit.path, "current", _REASONS["described"])
        return self._write(hit, Wording(hit.caption, hit.keywords, None, last["mark"]), facts)

    def _unwritten(self, hit: Hit, is_described: bool, is_unwanted: bool) -> XmpOutcome:
        query = """SELECT 1 FROM files JOIN moments USING (content) JOIN revisions ON revisions.id = revision
            WHERE files.id = ? AND revisions.caption != ''"""
        if self.corrected and column(self.database, query, [hit.id]):
            return XmpOutcome(hit.path, "shots", _REASONS["shots"])
        if hit.caption_from == "file":
            return XmpOutcome(hit.path, "current", _REASONS["described"])
        if is_described:
            return XmpOutcome(hit.path, "blocked", _REASONS["newer"])
        if is_unwanted:
            return XmpOutcome(hit.path, "current", "It has no correction now, and its XMP has none.")
        return XmpOutcome(hit.path, "held", _REASONS["thin" if self.min_support is None else "doubtful"])

    def _write(self, hit: Hit, wording: Wording, facts: Facts) -> XmpOutcome:
        if self._after_writing(hit, self.files.write(Path(hit.path), wording, facts)):
            return XmpOutcome(hit.path, "written")
        return XmpOutcome(hit.path, "current", _REASONS["current"])

    def _after_writing(self, hit: Hit, has_changed: bool) -> bool:
        if has_changed and self.files.embeds_in(Path(hit.path)):
            _follow_edit(self.database, hit.id, media_digest(Path(hit.path)))
        return has_changed


def _follow_edit(database: sqlite3.Connection, file: int, digest: str) -> None:
    """The file is the same picture under a new digest, which gets a copy of all that the old one has."""
    with transaction(database):
        [old] = column(database, "SELECT content FROM files WHERE id = ?", [file])
        copy_rows(database, "contents", "id = ?", [old], digest=digest, replaces=old)
        [new] = column(database, "SELECT id FROM contents WHERE digest = ?", [digest])
        moments = "SELECT id FROM moments WHERE content = ?"
        for moment in [] if column(database, moments, [new]) else column(database, moments, [old]):
            copy = copy_rows(database, "moments", "id = ?", [moment], content=new, version=None)
            copy_rows(database, "embeddings", "moment = ?", [moment], moment=copy)
        if new != old:
            copy_rows(database, "attachments", "content = ?", [old], content=new)
            database.execute("UPDATE files SET content = ? WHERE id = ?", [new, file])
        show_contents(database, [old, new])
