"""Writes a library's captions and keywords as XMP, beside each file or into it."""

import logging
import sqlite3
from pathlib import Path

from limner.errors import MediaError
from limner.jobs.inputs import is_folder
from limner.jobs.records import JobSummary, Record
from limner.library.database import COPY_CORRECTIONS, FILES_AND_CONTENTS, WHOLE, given_paths, update_words
from limner.library.entries import check_unchanged
from limner.library.search import SELECT_HITS, Hit, as_hit
from limner.media.reader import media_digest
from limner.metadata.sidecar_names import as_media_error
from limner.metadata.xmp_files import XmpFiles
from limner.options import check_shares
from limner.progress import track
from limner.store.database import transaction
from limner.store.files import stopping_on_write_failure
from limner.store.user_files import Bounds

log = logging.getLogger(__name__)


def write_xmp(
    database: sqlite3.Connection, roots: list[str], full_names: bool, embed: bool, min_support: float
) -> JobSummary:
    check_shares(min_support=min_support)
    wanted = set(map(Path, roots))
    hits = map(as_hit, database.execute(f"{SELECT_HITS} WHERE start = {WHOLE} ORDER BY path").fetchall())
    chosen = [
        hit for hit in hits if not roots or not wanted.isdisjoint([Path(hit.path), *Path(hit.path).parents])
    ]
    # A folder that is named now is a closer bound than one above it that was indexed.
    folders = [root for root in wanted if is_folder(str(root))]
    indexed = [
        each for each in given_paths(database) if not any(root.is_relative_to(each) for root in folders)
    ]
    files = XmpFiles(full_names, embed, Bounds([*folders, *indexed]))
    done, failed, doubtful = 0, list[MediaError](), list[Record]()
    for hit in track(chosen, "Writing XMP", len(chosen)):
        if hit.caption_from == "model" and (hit.support or 0) < min_support:
            doubtful.append(hit.to_record())
        elif hit.caption_from != "file":
            try:
                with stopping_on_write_failure(Path(hit.path)), as_media_error(hit.path):
                    done += _write(database, files, hit)
            except MediaError as error:
                failed.append(error)
                log.error("%s", error)
    return JobSummary(done, len(chosen) - done - len(failed), tuple(failed), tuple(doubtful))


def _write(database: sqlite3.Connection, files: XmpFiles, hit: Hit) -> bool:
    path = Path(hit.path)
    query = f"SELECT content, model FROM {FILES_AND_CONTENTS} WHERE files.id = ?"
    content, model = database.execute(query, [hit.id]).fetchone()
    if not path.is_file():
        raise MediaError("it cannot be reached", hit.path)
    check_unchanged(database, hit)
    is_correction = hit.caption_from == "correction"
    if files.is_taken(path, replaces_ours=True):
        if is_correction:
            log.warning("%s: it has a description by a person, so its correction is not written", path)
        return False
    if not files.write(path, hit.caption, hit.keywords, None if is_correction else model):
        return False
    if files.embeds_in(path):
        _follow_edit(database, hit.id, content, media_digest(path))
    return True


def _follow_edit(database: sqlite3.Connection, file: int, content: int, digest: str) -> None:
    """The file is the same picture under a new digest, which gets a copy of all that the old one has."""
    run = database.execute
    with transaction(database):
        columns = "kind, taken, text, was_read, encoder, model"
        query = f"INSERT OR IGNORE INTO contents (digest, {columns}) SELECT ?, {columns} FROM contents"
        is_new = run(f"{query} WHERE id = ?", [digest, content]).rowcount
        [new] = run("SELECT id FROM contents WHERE digest = ?", [digest]).fetchone()
        moments = run("SELECT * FROM moments WHERE content = ?", [content]).fetchall()
        for moment, _, *cells in moments if is_new else ():
            copy = run("INSERT INTO moments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [new, *cells]).lastrowid
            run("INSERT INTO embeddings SELECT ?, vector FROM embeddings WHERE moment = ?", [copy, moment])
        run(COPY_CORRECTIONS, [new, content])
        run("UPDATE files SET content = ? WHERE id = ?", [new, file])
        for each in (content, new):
            update_words(database, each)
