"""Ranks a library's files for a query, each by its best moment, and groups those that look alike."""

import datetime
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from limner.config import Kind
from limner.english.wording import split_words
from limner.english.words import FUNCTION_WORDS
from limner.errors import UsageError
from limner.library.database import CORRECTION, WHOLE
from limner.library.vectors import Vectors, unpack
from limner.media.walk import as_listed

Date = datetime.date | str
_WORDS_BONUS = 0.15  # Holding all of a query's words is worth more than any likeness to it.
_MOST_WORDS = 16

# One row for each file that holds the moment. `as_hit` reads it.
SELECT_HITS = f"""
SELECT moments.id, files.id, path, kind, start, "end", {CORRECTION}, iif(start = {WHOLE}, description, NULL),
    moments.caption, keywords, support, taken, text, contents.id
FROM moments JOIN contents ON contents.id = moments.content JOIN files ON files.content = contents.id
"""


@dataclass(frozen=True)
class Hit:
    """A file in a library, or one moment of a video.

    Attributes:
        path: The file's absolute path.
        kind: Whether it is an "image" or a "video".
        score: Its cosine with the query, and more if its words hold the query's.
        caption: A person's caption if it has one, or else the model's.
        start: Where the moment starts, in seconds. It is None for a whole file.
        end: Where the moment ends.
        caption_from: "correction", "file" for a description in the file or beside it, or "model".
        keywords: What the model takes it to show.
        support: The chance that the caption says nothing false. Only a model's caption has one.
        taken: When it was taken, as in 2024-07-31T18:05:00, if the file says.
        picture_text: The text that was read in it.
        is_good: Whether it matches well. Any query has nearest files, however little they have to do with it.
        id: The file's number in the library.
    """

    path: str
    kind: Kind
    score: float
    caption: str
    start: float | None = None
    end: float | None = None
    caption_from: Literal["correction", "file", "model"] = "model"
    keywords: tuple[str, ...] = ()
    support: float | None = None
    taken: str | None = None
    picture_text: str | None = None
    is_good: bool = True
    id: int = field(default=0, repr=False)

    def to_record(self) -> dict[str, Any]:
        """Return the hit as one line of JSONL output."""
        record = {
            "path": self.path,
            "kind": self.kind,
            "score": round(self.score, 4),
            "caption": self.caption,
        }
        record |= {"start": self.start, "end": self.end, "caption_from": self.caption_from}
        record |= {"keywords": list(self.keywords), "support": self.support, "taken": self.taken}
        record |= {"text": self.picture_text, "is_good": self.is_good}
        return {name: value for name, value in record.items() if value is not None}


def as_hit(row: Sequence[Any], score: float = 0.0, is_good: bool = True) -> Hit:
    _, file, path, kind, start, end, correction, description, caption, keywords, support, taken, text, _ = row
    return Hit(
        os.fsdecode(path),
        kind,
        score,
        correction or description or caption,
        None if start == WHOLE else start,
        None if start == WHOLE else end,
        "correction" if correction else "file" if description else "model",
        tuple(json.loads(keywords)),
        None if correction or description else support,
        taken,
        text,
        is_good,
        file,
    )


@dataclass(frozen=True)
class Filter:
    """A condition on the rows of `SELECT_HITS`."""

    sql: str
    values: tuple[Any, ...]

    @classmethod
    def of(
        cls, kind: str | None, folder: str | os.PathLike[str] | None, since: Date | None, until: Date | None
    ) -> "Filter":
        if kind not in (None, "image", "video"):
            raise UsageError(f"kind must be image or video, not {kind!r}")
        if since is not None and until is not None and _date_text(since) > _date_text(until) + "~":
            raise UsageError(f"--since {since} is after --until {until}; swap them")
        terms: dict[str, Sequence[Any]] = {"1": ()}
        if kind:
            terms["kind = ?"] = [kind]
        if folder is not None:
            terms["path >= ? AND path < ?"] = paths_below(as_listed(Path(folder).expanduser()))
        if since is not None:
            terms["taken >= ?"] = [_date_text(since)]
        if until is not None:  # "2024" takes in all that starts with it.
            terms["taken < ?"] = [_date_text(until) + "~"]
        return cls(" AND ".join(terms), tuple(value for values in terms.values() for value in values))


def paths_below(folder: str) -> tuple[bytes, bytes]:
    """Return the bounds between which all the stored paths below a folder sort."""
    prefix = os.fsencode(folder.rstrip(os.sep) + os.sep)
    return prefix, prefix[:-1] + bytes([prefix[-1] + 1])


def _date_text(date: Date) -> str:
    text = date.isoformat() if isinstance(date, datetime.date) else str(date).strip()
    try:
        whole = datetime.datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
    except ValueError:
        raise UsageError(f"{text!r} is no date; write 2024, 2024-07 or 2024-07-31") from None
    return whole.isoformat()[: 10 if text.isdecimal() and len(text) == 8 else min(len(text), 19)]


def rank(
    database: sqlite3.Connection,
    vectors: Vectors,
    query: np.ndarray,
    text: str,
    where: Filter,
    count: int,
    least_good: float,
) -> list[Hit]:
    """Return the best files. A rough scan finds the candidates, and their stored vectors order them."""
    if not len(vectors.ids):
        return []
    scores = vectors.rough_cosines(query)
    bonuses = _bonuses(database, text)
    scores[vectors.ids.searchsorted(list(bonuses))] += np.array(list(bonuses.values()), np.float32)
    ids, chosen = vectors.ids, scores
    if where.values:
        joined = SELECT_HITS.partition("\nFROM")[2]
        rows = database.execute(f"SELECT DISTINCT moments.id FROM {joined} WHERE {where.sql}", where.values)
        ids = np.array([each for (each,) in rows], np.int64)
        chosen = scores[vectors.ids.searchsorted(ids)]

    best: dict[int, tuple[float, Sequence[Any]]] = {}
    # Deleted files and a film's many moments take up places, so a first look may find too few files.
    looked, wanted = 0, 2 * count + 32
    while len(best) < count and looked < len(ids):
        looked, wanted = min(wanted, len(ids)), 8 * wanted
        candidates = json.dumps(ids[np.argpartition(chosen, -looked)[-looked:]].tolist())
        among = "IN (SELECT value FROM json_each(?))"
        stored = dict(database.execute(f"SELECT * FROM embeddings WHERE moment {among}", [candidates]))
        for row in database.execute(
            f"{SELECT_HITS} WHERE moments.id {among} AND {where.sql}", [candidates, *where.values]
        ):
            score = float(unpack(stored[row[0]]) @ query) + bonuses.get(row[0], 0)
            if row[1] not in best or score > best[row[1]][0]:
                best[row[1]] = score, row
    ranked = sorted(best.values(), key=lambda each: (-each[0], each[1][2]))[:count]
    return [
        _at_best_shot(database, row, vectors.ids, scores, score, score >= least_good) for score, row in ranked
    ]


def _at_best_shot(
    database: sqlite3.Connection,
    row: Sequence[Any],
    ids: np.ndarray,
    scores: np.ndarray,
    score: float,
    is_good: bool,
) -> Hit:
    """A video that matches as a whole still gets a time, and keeps a person's caption of the whole."""
    hit = as_hit(row, score, is_good)
    if hit.kind == "image" or hit.start is not None:
        return hit
    shots = database.execute(f"{SELECT_HITS} WHERE files.id = ? AND start != {WHOLE}", [hit.id]).fetchall()
    shot = as_hit(shots[scores[ids.searchsorted([each[0] for each in shots])].argmax()], score, is_good)
    return shot if hit.caption_from == "model" else replace(hit, start=shot.start, end=shot.end)


def _bonuses(database: sqlite3.Connection, text: str) -> dict[int, float]:
    """Return what each moment gains for the share of the query's words that its own words hold."""
    words = [word for word in dict.fromkeys(split_words(text)) if word not in FUNCTION_WORDS][:_MOST_WORDS]
    matches = Counter(
        moment
        for word in words  # Quotation marks keep a word from being read as an operator.
        for (moment,) in database.execute("SELECT rowid FROM words WHERE words MATCH ?", [f'"{word}"'])
    )
    return {moment: _WORDS_BONUS * (count / len(words)) ** 2 for moment, count in matches.items()}


def group_alike(
    database: sqlite3.Connection, vectors: Vectors, where: Filter, least: float
) -> list[list[Hit]]:
    """Return the groups of files that are copies, or that a chain of cosines of at least `least` joins."""
    rows = database.execute(
        f"{SELECT_HITS} WHERE start = {WHOLE} AND {where.sql} ORDER BY path", where.values
    ).fetchall()
    leaders = {row[0]: row[0] for row in rows}

    def leader(moment: int) -> int:
        while leaders[moment] != moment:
            leaders[moment] = moment = leaders[leaders[moment]]
        return moment

    for one, other in vectors.close_pairs(np.array(sorted(leaders)), least) if leaders else ():
        leaders[leader(one)] = leader(other)
    groups: dict[int, list[Sequence[Any]]] = {}
    for row in rows:
        groups.setdefault(leader(row[0]), []).append(row)

    def scored(group: list[Sequence[Any]]) -> list[Hit]:
        found = [stored_vector(database, row[0]) for row in group]
        return [as_hit(row, float(vector @ found[0])) for row, vector in zip(group, found, strict=True)]

    return [scored(group) for group in groups.values() if len(group) > 1]


def stored_vector(database: sqlite3.Connection, moment: int) -> np.ndarray:
    return unpack(database.execute("SELECT vector FROM embeddings WHERE moment = ?", [moment]).fetchone()[0])
