"""Keeps up to date what a library shows and searches: the tables `shown` and `tags`, and the full-text index.

They follow from the other tables. Whatever changes those calls a function here, in the same transaction.
"""

import json
import os
import sqlite3
from collections.abc import Iterable
from dataclasses import replace

from limner.library.known import Description
from limner.library.newest import Words, last_made, newest_words, revisions_at
from limner.library.pairs import Member, groups_named, stem_of
from limner.library.tables import AMONG, WHOLE, as_list, column, next_version
from limner.library.words import fold, searchable


def show_contents(database: sqlite3.Connection, contents: Iterable[int]) -> None:
    listed = as_list(set(contents))
    shots = f"SELECT * FROM moments WHERE content {AMONG} AND start != {WHOLE}"
    for shot in database.execute(shots, [listed]).fetchall():
        _show_shot(database, shot)
    show_paths(database, column(database, f"SELECT path FROM files WHERE content {AMONG}", [listed]))


def show_paths(database: sqlite3.Connection, paths: Iterable[bytes]) -> None:
    """Show some files, and those that are or were their companions. A path may have left the library."""
    for stem in dict.fromkeys(map(stem_of, paths)):
        for group in groups_named(database, stem):
            _show_group(database, group)


def descriptions_in(group: list[Member]) -> list[Description]:
    """A text file that holds the model's own caption, perhaps with its keywords, is no person's."""
    captions = [each.whole["caption"] for each in group]
    keywords = {word for each in group for word in json.loads(each.whole["keywords"])}

    def is_models(text: str) -> bool:
        tails = [
            text.removeprefix(each.rstrip(".")) for each in captions if text.startswith(each.rstrip("."))
        ]
        return any(
            tail in ("", ".") or (tail[:2] == ", " and tail.split(", ")[1] in keywords) for tail in tails
        )

    found = [
        replace(each, is_of_copy=bool(member.whole["has_copies"]))
        for member in group
        for each in member.known.descriptions
    ]
    return [each for each in found if not (each.is_plain and is_models(each.text))]


def keywords_of(moment: sqlite3.Row) -> list[str]:
    return json.loads(moment["own_keywords"] or moment["keywords"])


def place_name(*levels: str) -> str:
    return ", ".join(filter(None, levels))


def _show_shot(database: sqlite3.Connection, shot: sqlite3.Row) -> None:
    last = last_made(revisions_at(database, [shot["content"]], shot["start"], shot["end"]))
    revision = last["id"] if last else None
    if shot["version"] is None or revision != shot["revision"]:
        values = [revision, next_version(database), shot["id"]]
        database.execute("UPDATE moments SET revision = ?, version = ? WHERE id = ?", values)
        database.execute("DELETE FROM shot_words WHERE rowid = ?", [shot["id"]])
        if last and last["caption"]:
            values = [shot["id"], searchable(last["caption"])]
            database.execute("INSERT INTO shot_words (rowid, text) VALUES (?, ?)", values)


def _show_group(database: sqlite3.Connection, group: list[Member]) -> None:
    revisions = revisions_at(database, [each.content for each in group])
    words = newest_words(database, revisions, descriptions_in(group))
    known = replace(
        group[0].known,
        titles=list(dict.fromkeys(title for each in group for title in each.known.titles)),
        tags=list(dict.fromkeys(tag for each in group for tag in each.known.tags)),
        taken=next((each.known.taken for each in group if each.known.taken), None),
        place=next((each.known.place for each in group if each.known.place), ["", "", ""]),
    )
    for member in group:
        _show_member(database, member._replace(known=known), group, words)
        if revisions or member.kind == "video":
            values = [os.fsencode(member.path), member.content]
            database.execute("UPDATE attachments SET path = ?1 WHERE content = ?2 AND path IS NOT ?1", values)
    _make_findable(database, [group[0]._replace(known=known), *group[1:]], words)


def _show_member(database: sqlite3.Connection, member: Member, group: list[Member], words: Words) -> None:
    run, known = database.execute, member.known
    state = (member.content, words.caption, words.source, words.revision)
    query = "SELECT content, caption, caption_from, revision, version FROM shown WHERE file = ?"
    *before, version = run(query, [member.file]).fetchone() or [None]
    others = [os.path.basename(each.path) for each in group if each.file != member.file]  # noqa: PTH119
    details = {"title": next(iter(known.titles), None), "tags": known.tags, "companions": others}
    row = {
        "file": member.file,
        "path": os.fsencode(member.path),
        "content": member.content,
        "moment": member.whole["id"],
        "kind": member.kind,
        "leader": None if member.file == group[0].file else group[0].file,
        "taken": known.taken or "",
        **dict(zip(("town", "region", "country"), known.place, strict=False)),
        "caption": words.caption,
        "caption_from": words.source,
        "revision": words.revision,
        "support": member.whole["support"],
        "version": version if tuple(before) == state else next_version(database),
        "details": json.dumps({name: value for name, value in details.items() if value}),
    }
    run("DELETE FROM shown WHERE file = ?", [member.file])  # Its tags and its words go with it.
    run(f"INSERT INTO shown ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", list(row.values()))


def _make_findable(database: sqlite3.Connection, group: list[Member], words: Words) -> None:
    """The main file is found by all that any of the group has."""
    file, known = group[0].file, group[0].known
    keywords, texts = list(known.tags), [words.caption, *(each.text for each in words.descriptions)]
    for member in group:
        keywords += keywords_of(member.whole)
        texts.append(member.whole["text"])
        if member.kind == "video":
            query = """SELECT keywords, own_keywords, revisions.caption FROM moments
                LEFT JOIN revisions ON revisions.id = revision WHERE content = ?"""
            shots = database.execute(query, [member.content]).fetchall()
            keywords += [word for shot in shots for word in keywords_of(shot)]
            texts += [shot["caption"] for shot in shots if member.file != file]
    town, region, country = known.place[:3]
    places = [*known.place, *(place_name(*each) for each in [(town, region, country), (town, country)])]
    places += [place_name(region, country), place_name(town, region)]
    rows = [("keyword", fold(name) or name, file, name) for name in keywords]
    rows += [("place", fold(name), file, name) for name in places if name]
    database.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?, ?, ?)", rows)
    if text := searchable("\n".join(filter(None, [*texts, *known.titles, *known.tags, *known.place]))):
        database.execute("INSERT INTO file_words (rowid, text) VALUES (?, ?)", [file, text])
