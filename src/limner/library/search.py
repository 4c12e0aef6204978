"""Ranks a library's files for a query, each by its best moment."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from limner.concepts.matching import Aim
from limner.library.filters import LISTED, Condition
from limner.library.hits import SELECT_HITS, as_hit, with_speech
from limner.library.quotes import Match, find_spoken
from limner.library.records import Hit
from limner.library.tables import AMONG, WHOLE, as_list, column
from limner.library.vectors import Vectors, stored_vector, unpack
from limner.library.words import terms

_WORDS_BONUS = 0.15  # Holding all of a query's words is worth more than any likeness to it.
_LEADING_SPEECH = 3  # No more hits than this go before pictures that match well, for what is said in them.


@dataclass
class Ranking:
    """One search."""

    database: sqlite3.Connection
    vectors: Vectors
    aim: Aim
    _rough: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._rough = self.vectors.rough_cosines(self.aim.direction)

    def best(self, text: str, where: Condition, count: int) -> list[Hit]:
        """Return the best files. A rough scan finds the candidates, and their stored vectors order them."""
        shares = _shares(self.database, terms(text))
        ids, scores = self.vectors.ids, self._rough.copy()
        most: dict[int, float] = {}
        for (_, moment), share in shares.items():
            most[moment] = max(share, most.get(moment, 0))
        scores[ids.searchsorted(list(most))] += _WORDS_BONUS * np.square(
            list(most.values()), dtype=np.float32
        )
        if where != LISTED:
            query = f"SELECT id FROM shown JOIN moments ON moments.content = shown.content WHERE {where.sql}"
            ids = np.unique(np.array(column(self.database, query, where.values), np.int64))
            scores = scores[self.vectors.ids.searchsorted(ids)]

        best: dict[int, tuple[float, sqlite3.Row]] = {}
        # Deleted files and a film's many moments take up places, so a first look may find too few files.
        looked, wanted = 0, 2 * count + 32
        while len(best) < count and looked < len(ids):
            looked, wanted = min(wanted, len(ids)), 8 * wanted
            chosen = as_list(ids[np.argpartition(scores, -looked)[-looked:]].tolist())
            stored = dict(
                self.database.execute(f"SELECT * FROM embeddings WHERE moment {AMONG}", [chosen]).fetchall()
            )
            rows = self.database.execute(
                f"{SELECT_HITS} WHERE moments.id {AMONG} AND {where.sql}", [chosen, *where.values]
            )
            for row in rows:
                share = shares.get((row["file"], row["id"]), 0)
                score = self._score(unpack(stored[row["id"]])) + _WORDS_BONUS * share**2
                score = max(score, self.aim.least_good) if share == 1 else score
                if row["file"] not in best or score > best[row["file"]][0]:
                    best[row["file"]] = score, row
        ranked = sorted(best.values(), key=lambda each: (-each[0], each[1]["path"]))[:count]
        return [self._as_hit(row, score) for score, row in ranked]

    def spoken(self, typed: str, where: Condition, also: Condition) -> list[Hit]:
        """Return the videos in which the query is said. Words that are said together need not pass `also`."""
        matches = find_spoken(self.database, typed)

        def passing(test: Condition) -> set[int]:
            query = f"SELECT file FROM shown WHERE file {AMONG} AND {test.sql}"
            return set(column(self.database, query, [as_list(matches), *test.values]))

        files = passing(where & also) | {file for file in passing(where) if matches[file].leads}
        hits = sorted(
            (self._at_words(file, matches[file]) for file in files),
            key=lambda hit: (-matches[hit.id].share, -hit.score),
        )
        leading = [hit for hit in hits if matches[hit.id].leads][:_LEADING_SPEECH]
        return [replace(hit, score=hit.score + _WORDS_BONUS) if hit in leading else hit for hit in hits]

    def _score(self, vector: np.ndarray) -> float:
        return float(vector @ self.aim.direction) + self.aim.offset

    def _at_words(self, file: int, match: Match) -> Hit:
        query = f"{SELECT_HITS} WHERE file = ? AND start <= max(?, 0) ORDER BY start DESC LIMIT 1"
        shot = self.database.execute(query, [file, match.said.start]).fetchone()
        cosine, least = self._score(stored_vector(self.database, shot["id"])), self.aim.least_good
        score = (
            max(cosine, least) if match.leads or match.share == 1 else cosine + _WORDS_BONUS * match.share**2
        )
        if match.may_be_misheard:  # It is no good match, but the best lead if there is none.
            score = max(score, least - 1e-4)
        hit = as_hit(shot, score, score >= least)
        return replace(hit, start=match.said.start, end=match.said.end, said=match.said.text)

    def _as_hit(self, row: sqlite3.Row, score: float) -> Hit:
        """A video that matches as a whole still gets a time, and keeps a person's caption of the whole."""
        hit = as_hit(row, score, score >= self.aim.least_good)
        if hit.kind == "image":
            return hit
        if hit.start is None:
            shots = self.database.execute(
                f"{SELECT_HITS} WHERE file = ? AND start != {WHOLE}", [hit.id]
            ).fetchall()
            nearest = shots[
                self._rough[self.vectors.ids.searchsorted([each["id"] for each in shots])].argmax()
            ]
            shot = as_hit(nearest, score, hit.is_good)
            hit = shot if hit.caption_from == "model" else replace(hit, start=shot.start, end=shot.end)
        return with_speech(self.database, [hit])[0]


def best_of_each(hits: list[Hit], count: int) -> list[Hit]:
    """Keep each file at its best moment. Of two that score the same, the earlier in the list wins."""
    best: dict[int, Hit] = {}
    for hit in sorted(hits, key=lambda each: -each.score):
        best.setdefault(hit.id, hit)
    return list(best.values())[:count]


def _shares(database: sqlite3.Connection, wanted: list[str]) -> dict[tuple[int, int], float]:
    """Return the share of the terms that each moment of a file holds. A shot also has its file's words."""
    of_files: dict[tuple[int, int], set[str]] = defaultdict(set)
    of_shots: dict[tuple[int, int, int], set[str]] = defaultdict(set)
    for term in wanted:
        for file, whole in database.execute(
            "SELECT file, moment FROM file_words(?) JOIN shown ON file = file_words.rowid", [term]
        ):
            of_files[file, whole].add(term)
        query = """SELECT file, moment, id FROM shot_words(?) JOIN moments ON id = shot_words.rowid
            JOIN shown ON shown.content = moments.content"""
        for file, whole, shot in database.execute(query, [term]):
            of_shots[file, whole, shot].add(term)
    held = {key: len(found) for key, found in of_files.items()}
    for (file, whole, shot), found in of_shots.items():
        held[file, shot] = len(found | of_files.get((file, whole), set()))
    return {key: count / len(wanted) for key, count in held.items()}
