"""A unified diff of insertions. Their places are known, so nothing has to be searched for."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def unified_diff(name: str, text: str, insertions: Sequence[tuple[int, str]]) -> str:
    """`insertions` are offsets with their texts, in order. A hunk has one line of context."""
    lines = list(_LINE.finditer(text))
    starts = [each.start() for each in lines]
    pieces: dict[int, list[str]] = defaultdict(list)
    done: dict[int, int] = {}
    for offset, insertion in insertions:
        number = bisect_right(starts, offset) - 1
        pieces[number] += [text[done.get(number, starts[number]) : offset], insertion]
        done[number] = offset

    hunks: list[list[int]] = []
    for number in pieces:
        if not hunks or number - 1 > hunks[-1][1]:
            hunks.append([max(0, number - 1), 0])
        hunks[-1][1] = min(len(lines), number + 2)

    diff, added = [f"--- {name}\n+++ {name}\n"] if hunks else [], 0
    for first, end in hunks:
        body = []
        for number in range(first, end):
            old = lines[number][0]
            new = (
                _LINE.findall("".join(pieces[number]) + text[done[number] : lines[number].end()])
                if number in done
                else [old]
            )
            body += (
                _marked(" ", [old]) + _marked("+", new[1:])
                if new[0] == old
                else _marked("-", [old]) + _marked("+", new)
            )
        count = sum(not each.startswith("-") for each in body)
        diff += [f"@@ -{first + 1},{end - first} +{first + 1 + added},{count} @@\n", *body]
        added += count - (end - first)
    return "".join(diff)


def _marked(sign: str, lines: Iterable[str]) -> list[str]:
    return [
        sign + (each if each.endswith("\n") else f"{each}\n\\ No newline at end of file\n") for each in lines
    ]
