"""Has corrections follow their pictures and shots into the new contents that edits make of them."""

import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from limner.errors import MediaError
from limner.jobs.contents import is_gone
from limner.library.attachments import attach, is_live, merge, take_missing_looks
from limner.library.finding import Candidate, Find, find_in
from limner.library.forgetting import forget_paths
from limner.library.hits import check_unchanged
from limner.library.likeness import Likeness
from limner.library.newest import last_made, revisions_at
from limner.library.pairs import stem_of
from limner.library.showing import show_contents
from limner.library.tables import AMONG, WHOLE, as_list, column, set_setting, setting
from limner.library.unattached import list_unattached
from limner.library.vectors import Vectors, unpack
from limner.store.database import transaction

log = logging.getLogger(__name__)

_NEAREST, _LEAST_COSINE = 6, 0.6  # An edit that moved is looked for among the new files nearest to it.
_MOST_WARNINGS = 10
_ATTACHMENTS = """SELECT attachments.*, kind, shutter, replaces FROM attachments
    JOIN contents ON contents.id = content JOIN corrections ON corrections.id = correction
    WHERE NOT is_settled"""
_FILES = "SELECT file, path, content, moment FROM shown"


def follow_edits(database: sqlite3.Connection) -> None:
    """Nothing is written until all is compared, so a run that is killed does the same again."""
    if not (state := setting(database, "to follow")):
        return
    newest = database.execute("SELECT ifnull(max(id), 0) FROM moments").fetchone()[0]
    vanished = _vanished(database)
    without_file = f"(content NOT IN (SELECT content FROM files) OR content {AMONG})"
    orphans = database.execute(f"{_ATTACHMENTS} AND {without_file}", [as_list(vanished)]).fetchall()
    by_content: dict[int, dict[int, Candidate]] = defaultdict(dict)
    for each in (*_successors(database), *_in_their_places(database, orphans), *_nearest(database, orphans)):
        pair = [each.attachment["id"], each.content]
        if not column(database, "SELECT 1 FROM compared WHERE attachment = ? AND content = ?", pair):
            by_content[each.content].setdefault(each.attachment["id"], each)

    finds, compared, postponed = [], [], set[int]()
    for content, candidates in by_content.items():
        if (found := _find(database, content, list(candidates.values()))) is None:
            postponed.update(candidates)
        else:
            finds += found
            compared += [(each, content) for each in candidates]
    with transaction(database):
        for find in _beyond_doubt(database, finds):
            _follow(database, find)
            forget_paths(database, vanished.pop(find.candidate.attachment["content"], []))
        database.execute(
            "UPDATE attachments SET tried = 0 WHERE tried AND content IN (SELECT content FROM files)"
        )
        still_there = "INSERT OR IGNORE INTO compared SELECT id, ?2 FROM attachments WHERE id = ?1"
        database.executemany(still_there, compared)
        done = [
            (newest, each["id"])
            for each in orphans
            if each["id"] not in postponed and each["content"] not in vanished
        ]
        database.executemany("UPDATE attachments SET tried = ? WHERE id = ?", done)
        if not postponed and setting(database, "to follow") == state:
            set_setting(database, "to follow", None)
    take_missing_looks(database)
    _warn(database, {each["correction"] for each in orphans if not each["tried"]})


def _vanished(database: sqlite3.Connection) -> dict[int, list[bytes]]:
    """Return the corrected contents that have left a folder which was not scanned, with their paths."""
    files = defaultdict(list)
    for row in database.execute(
        "SELECT content, path, device FROM files WHERE content IN (SELECT content FROM attachments)"
    ):
        files[row["content"]].append(row)
    return {
        content: [each["path"] for each in rows]
        for content, rows in files.items()
        if all(is_gone(os.fsdecode(each["path"]), each["device"]) for each in rows)
    }


def _find(database: sqlite3.Connection, content: int, candidates: list[Candidate]) -> list[Find] | None:
    for file in database.execute(f"{_FILES} WHERE content = ?", [content]).fetchall():
        with suppress(MediaError):
            check_unchanged(database, file["file"])
            return find_in(database, os.fsdecode(file["path"]), candidates)
    return None


def _successors(database: sqlite3.Connection) -> Iterator[Candidate]:
    """A file was edited in its place, perhaps several times between two runs that were killed."""
    query = """WITH RECURSIVE lineage(content, earlier) AS (
        SELECT id, replaces FROM contents WHERE replaces IN (SELECT content FROM attachments)
        UNION SELECT id, earlier FROM lineage JOIN contents ON replaces = lineage.content
        WHERE lineage.content NOT IN (SELECT content FROM attachments)
    ) SELECT DISTINCT lineage.content, earlier, kind FROM lineage
    JOIN shown ON shown.content = lineage.content WHERE EXISTS (
        SELECT 1 FROM attachments WHERE content = earlier
        AND NOT EXISTS (SELECT 1 FROM compared WHERE attachment = id AND compared.content = lineage.content)
    )"""
    for content, earlier, kind in database.execute(query).fetchall():
        for attachment in database.execute(f"{_ATTACHMENTS} AND content = ? AND kind = ?", [earlier, kind]):
            if content > attachment["since"]:  # It is no edit of the corrected picture if it came before.
                yield Candidate(attachment, content, is_related=True, is_older=False)


def _in_their_places(database: sqlite3.Connection, orphans: list[sqlite3.Row]) -> Iterator[Candidate]:
    """What stands where the picture was may be a backup of it, from before some edits."""
    ancestors = """WITH RECURSIVE earlier(id) AS (
        SELECT ? UNION SELECT replaces FROM contents JOIN earlier USING (id)
    ) SELECT id FROM earlier"""
    for each in orphans:
        query = "SELECT shown.content FROM files JOIN shown ON file = id WHERE files.path = ? AND kind = ?"
        for content in column(database, query, [each["path"], each["kind"]]):
            is_older = content <= each["since"] and content not in column(
                database, ancestors, [each["content"]]
            )
            yield Candidate(each, content, True, is_older)


def _nearest(database: sqlite3.Connection, orphans: list[sqlite3.Row]) -> Iterator[Candidate]:
    """A file was edited and moved. It is among those that came since, by its name or by its embedding."""
    if not orphans:
        return
    after = [min(each["tried"] for each in orphans), min(each["since"] for each in orphans)]
    query = "SELECT content, moment, kind, path FROM shown WHERE moment > ? AND content > ? ORDER BY moment"
    if not (rows := database.execute(query, after).fetchall()):
        return
    contents, moments, kinds = (np.array([row[at] for row in rows]) for at in range(3))
    vectors = Vectors(after=int(moments[0]) - 1)
    vectors.update(database)
    by_name = defaultdict(list)
    for at, row in enumerate(rows):
        by_name[_name(row["path"])].append(at)
    for each in orphans:
        is_new = (contents > each["since"]) & (moments > each["tried"]) & (kinds == each["kind"])
        if not is_new.any():
            continue
        cosines = np.full(len(rows), -1.0)
        if each["vector"]:
            cosines = vectors.rough_cosines(unpack(each["vector"]))[vectors.ids.searchsorted(moments)]
        named = sorted(
            (at for at in by_name.get(_name(each["path"] or b""), []) if is_new[at]),
            key=lambda at: -cosines[at],
        )
        yield from (Candidate(each, int(contents[at]), True, False) for at in named[:_NEAREST])
        near = np.flatnonzero(is_new & (cosines >= _LEAST_COSINE))
        nearest = list(dict.fromkeys(contents[near[np.argsort(-cosines[near])]].tolist()))[:_NEAREST]
        yield from (Candidate(each, content, False, False) for content in nearest)


def _name(path: bytes) -> bytes:
    return stem_of(os.path.basename(path)).lower()  # noqa: PTH119


def _beyond_doubt(database: sqlite3.Connection, finds: list[Find]) -> list[Find]:
    """Keep a find unless another picture fits its correction as well, or another correction its picture."""

    def strength(find: Find) -> tuple[Likeness, bool]:
        return find.likeness, find.candidate.is_related

    def correction(find: Find) -> int:
        return find.candidate.attachment["correction"]

    by_correction, by_moment = defaultdict(list), defaultdict(list)
    for find in finds:
        by_correction[correction(find)].append(find)
        by_moment[find.moment["id"]].append(find)
    sure = {}
    for find in sorted(finds, key=strength):
        rivals = [each for each in by_moment[find.moment["id"]] if correction(each) != correction(find)]
        if find.likeness < Likeness.IDENTICAL and not find.candidate.is_related:
            rivals += [
                each for each in by_correction[correction(find)] if each.moment["id"] != find.moment["id"]
            ]
        if all(strength(each) < strength(find) for each in rivals):
            sure[find.moment["id"]] = find
    return list(sure.values())


def _follow(database: sqlite3.Connection, find: Find) -> None:
    content, moment = find.candidate.content, find.moment
    # The row is read again, since a person may have corrected meanwhile.
    old = database.execute(
        "SELECT * FROM attachments WHERE id = ?", [find.candidate.attachment["id"]]
    ).fetchone()
    there = last_made(revisions_at(database, [content], moment["start"], moment["end"]))
    if old and there is None:
        time = WHOLE if moment["start"] == WHOLE else (moment["start"] + moment["end"]) / 2
        attach(database, old["correction"], content, time, old["since"])
    elif old and there and there["correction"] != old["correction"] and find.candidate.is_related:
        # A backup has come back with an older correction. In their joint history, the newest wins.
        has_copies = len(column(database, "SELECT 1 FROM files WHERE content = ?", [content])) > 1
        if not has_copies and not is_live(database, old["correction"]):
            merge(database, old["correction"], there["correction"])
    attached = "SELECT content FROM attachments WHERE correction = ?"
    show_contents(database, [content, *column(database, attached, [there["correction"] if there else None])])


def _warn(database: sqlite3.Connection, lately: set[int]) -> None:
    lost = [each for each in list_unattached(database) if each.id in lately] if lately else []
    for each in lost[:_MOST_WARNINGS]:
        thing = "picture" if each.start is None else "shot"
        log.warning(
            "%s: its %s is gone or has changed, so a correction is unattached: %s",
            each.path or "a file",
            thing,
            each.caption,
        )
    if lost:
        log.warning(
            "%s newly unattached; limner correct --unattached lists them, to reattach", f"{len(lost):,}"
        )
