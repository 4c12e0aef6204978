"""Finds the passage of each video in which a query's words are said."""

import json
import sqlite3
from collections.abc import Iterator
from difflib import SequenceMatcher
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from limner.english.numerals import spelled_out, with_digits
from limner.english.words import FUNCTION_WORDS
from limner.library.records import Said
from limner.library.spoken import FILES_AND_TRACKS
from limner.library.tables import AMONG, as_list, column
from limner.library.words import fold, phrase, searchable, terms

_REACH = 8  # A sentence may run over this many lines, since some subtitles show one word at a time.
_PAUSE_SECONDS, _PASSAGE_SECONDS = 2.5, 8.0
_RARE = 50  # A word that is said in no more lines than this finds them even without the query's other words.
_MOST_PASSAGES = 2000
_LEAST_SHARE, _FEW = 0.5, 3
_QUOTATION = 4  # So many words are not said together by chance.
_ALIKE = 0.75  # "trumpet" and "trumped" are this alike, and "ladder" and "letter" are not.
_LEAD_IN_SECONDS = 2.0
_LONG_CUE_SECONDS, _SLOW_WORD_SECONDS = 8.0, 0.5


class Match(NamedTuple):
    """A video's best passage.

    Attributes:
        said: The passage.
        share: The share of the query's words that it holds.
        leads: Whether it looks like what the query quotes.
        may_be_misheard: Whether Whisper may have got the other words wrong, and few passages come as near.
    """

    said: Said
    share: float
    leads: bool
    may_be_misheard: bool


class _Fit(IntEnum):
    LOOSE = 0  # one word, or the words of a description
    MISHEARD = 1  # some of the words, in a transcript
    ACROSS_LINES = 2
    IN_ONE_LINE = 3
    WORD_FOR_WORD = 4


class _Passage(NamedTuple):
    share: float
    fit: _Fit
    lines: list[sqlite3.Row]


class _Quotation:
    """A query, taken for something that is said."""

    def __init__(self, database: sqlite3.Connection, query: str) -> None:
        wanted = terms(with_digits(fold(query)))
        self.words = [each.strip('"') for each in wanted]
        self.holders = [_lines_with(database, _or_spelled_out(each)) for each in wanted]
        self._verbatim = set(_lines_with(database, phrase(query)).tolist() if len(wanted) > 1 else ())
        self._small_words = set(fold(query).split()) & FUNCTION_WORDS if len(wanted) < _QUOTATION else set()

    def judge(self, lines: list[sqlite3.Row], held: list[bool]) -> _Passage:
        if lines[0]["id"] in self._verbatim:
            return _Passage(1, _Fit.WORD_FOR_WORD, lines)
        if all(held):
            fit = _Fit.IN_ONE_LINE if len(lines) == 1 else _Fit.ACROSS_LINES
        elif lines[0]["times"]:
            fit = _Fit.MISHEARD
            held = [has or _sounds_like(word, lines) for word, has in zip(self.words, held, strict=True)]
        else:
            fit = _Fit.LOOSE
        # Unless its small words are said too, "a dog on a beach" is a description and no quotation.
        if len(held) == 1 or (self._small_words and self._small_words - set(_words_of(lines))):
            fit = _Fit.LOOSE
        return _Passage(sum(held) / len(held), fit, lines)


def find_spoken(database: sqlite3.Connection, query: str) -> dict[int, Match]:
    """Return the best passage of each file. Only those that fit as closely as any in the library lead."""
    quotation = _Quotation(database, query)
    best: dict[int, _Passage] = {}  # by track
    for lines, held in _passages(database, quotation.holders):
        passage, track = quotation.judge(lines, held), lines[0]["track"]
        if passage.share >= _LEAST_SHARE and (track not in best or passage[:2] > best[track][:2]):
            best[track] = passage
    files = f"SELECT files.id, tracks.id FROM {FILES_AND_TRACKS} WHERE tracks.id {AMONG}"
    pairs = [(file, best[track]) for file, track in database.execute(files, [as_list(best)])]
    found = dict(sorted(pairs, key=lambda pair: pair[1][:2]))  # A file's best track comes last, and stays.
    closest = max([_Fit.ACROSS_LINES, *(each.fit for each in found.values())])
    return {
        file: Match(
            _as_said(lines, quotation.words),
            share,
            fit == closest,
            fit == _Fit.MISHEARD and len(found) <= _FEW,
        )
        for file, (share, fit, lines) in found.items()
    }


def _or_spelled_out(term: str) -> str:
    words = spelled_out(term.strip('"'))
    return f"{term} OR {phrase(words)}" if words else term


def _lines_with(database: sqlite3.Connection, match: str) -> np.ndarray:
    return np.array(column(database, "SELECT rowid FROM line_words(?) ORDER BY rowid", [match]), np.int64)


def _passages(
    database: sqlite3.Connection, holders: list[np.ndarray]
) -> Iterator[tuple[list[sqlite3.Row], list[bool]]]:
    """Yield runs of lines, and which terms each holds. `holders` has the lines of each term, in order."""
    if not (said := sorted((each for each in holders if len(each)), key=len)):
        return
    anchors = np.unique(np.concatenate([said[0], *(each for each in said if len(each) <= _RARE)]))
    # For each anchor and each term: how many lines before or after it the term is next said.
    steps = np.stack([_steps_to_nearest(anchors, each) for each in holders], axis=1)
    is_near = np.abs(steps) <= _REACH
    order = np.lexsort((np.abs(steps * is_near).sum(axis=1), -is_near.sum(axis=1)))
    if len(said[0]) > _RARE and len(holders) > 1:  # A common word says nothing without another.
        order = order[is_near[order].sum(axis=1) > 1]
    chosen = [(int(anchors[each]), steps[each].tolist()) for each in order[:_MOST_PASSAGES]]
    spans = [[anchor + step for step in near if abs(step) <= _REACH] for anchor, near in chosen]
    needed = as_list({line for span in spans for line in range(min(span), max(span) + 1)})
    rows = {row["id"]: row for row in database.execute(f"SELECT * FROM lines WHERE id {AMONG}", [needed])}
    for anchor, near in chosen:
        held = [abs(step) <= _REACH and _are_together(rows, anchor, anchor + step) for step in near]
        ids = [anchor + step for step, has in zip(near, held, strict=True) if has]
        yield [rows[each] for each in range(min(ids), max(ids) + 1)], held


def _steps_to_nearest(anchors: np.ndarray, lines: np.ndarray) -> np.ndarray:
    padded = np.concatenate([[-(2**40)], lines, [2**40]]).astype(np.int64)
    places = padded.searchsorted(anchors)
    back, on = padded[places - 1] - anchors, padded[places] - anchors
    return np.where(-back < on, back, on)


def _are_together(rows: dict[int, sqlite3.Row], one: int, other: int) -> bool:
    ids = range(min(one, other), max(one, other) + 1)
    if not all(each in rows for each in ids):
        return False
    run = [rows[each] for each in ids]
    return run[-1]["start"] - run[0]["end"] <= _PASSAGE_SECONDS and all(
        first["track"] == then["track"] and then["start"] - first["end"] <= _PAUSE_SECONDS
        for first, then in pairwise(run)
    )


def _words_of(lines: list[sqlite3.Row]) -> list[str]:
    return [word for line in lines for word in fold(line["text"]).split()]


def _sounds_like(word: str, lines: list[sqlite3.Row]) -> bool:
    """Two words in a row count too, as "light house" does for "lighthouse"."""
    heard = _words_of(lines)
    return len(word) > 3 and any(_is_alike(word, each) for each in [*heard, *map("".join, pairwise(heard))])


def _is_alike(word: str, other: str) -> bool:
    pair = SequenceMatcher(None, word, other)
    return pair.real_quick_ratio() >= _ALIKE and pair.ratio() >= _ALIKE


def _as_said(lines: list[sqlite3.Row], words: list[str]) -> Said:
    """In a long line, the passage starts just before the first of the words."""
    first = lines[0]
    pieces, start, length = first["text"].split(), first["start"], first["end"] - first["start"]
    if first["times"] or length > _LONG_CUE_SECONDS:
        pace = min(length / len(pieces), _SLOW_WORD_SECONDS)
        times = json.loads(first["times"] or "null") or [start + pace * place for place in range(len(pieces))]
        holding = (time for time, piece in zip(times, pieces, strict=True) if _holds_any(piece, words))
        spoken = next(holding, start)
        start = next(time for time in times if time >= spoken - _LEAD_IN_SECONDS)
    return Said(round(start, 3), max(each["end"] for each in lines), " ".join(each["text"] for each in lines))


def _holds_any(piece: str, words: list[str]) -> bool:
    plain = f" {' '.join(searchable(piece).split())} "
    return any(f" {' '.join(word.split())}" in plain or _is_alike(word, plain.strip()) for word in words)
