"""Decide whether two paths that end in the same name can be one file, judging by their folders."""

import re
from enum import IntEnum
from functools import lru_cache

from limner.datasets.splits import standard_split
from limner.media.walk import name_key

# These words say only that a folder holds media, so they cannot tell two files apart.
_GENERAL_WORD = re.compile(
    r"(?:image|img|photo|picture|pic|jpe?g|png|video|clip|file|dataset)s?|data|media|raw|all"
)
_ABSOLUTE = re.compile(r"[/~]|[a-z][a-z0-9]*:/")


class Fit(IntEnum):
    """Says how well two paths' folders agree. A higher value is a better fit."""

    CONTRADICTED = 0  # They are different files, as cats/1.jpg and dogs/1.jpg are.
    POSSIBLE = 1  # Nothing speaks against it, as with cats/1.jpg and images/1.jpg.
    SAME = 2  # The folders of one path end with all those of the other.


def folder_of(path: str) -> str:
    """Return a path's folders, with the slash that follows them, in a form for comparing."""
    return name_key(path[: path.rstrip("/").rfind("/") + 1])


@lru_cache(maxsize=4096)
def folder_fit(first: str, second: str) -> Fit:
    """Compare two results of `folder_of`."""
    first_parts, second_parts = _parts(first), _parts(second)
    if first == second or (first_parts and second_parts and _end_alike(first_parts, second_parts)):
        return Fit.SAME
    if name_different_splits(first, second):
        return Fit.CONTRADICTED
    if "://" in first or "://" in second:  # A server's folders say nothing of where a download was put.
        return Fit.POSSIBLE
    if _ABSOLUTE.match(first) or _ABSOLUTE.match(second):  # The upper folders change when a dataset moves.
        first_parts, second_parts = first_parts[-1:], second_parts[-1:]
    return Fit.POSSIBLE if _end_alike(_meanings(first_parts), _meanings(second_parts)) else Fit.CONTRADICTED


@lru_cache(maxsize=4096)
def name_different_splits(first: str, second: str) -> bool:
    """Whether one path is under a folder such as train/, and the other under one such as test/."""
    return len({_nearest_split(first), _nearest_split(second)} - {None}) > 1


def _nearest_split(folder: str) -> str | None:
    names = (standard_split(name.rstrip("0123456789 ")) for name in reversed(_meanings(_parts(folder))))
    return next((name for name in names if name in ("train", "val", "test")), None)


def _parts(folder: str) -> list[str]:
    return [part for part in folder.split("/") if part not in ("", ".", "..")]


def _meanings(parts: list[str]) -> list[str]:
    """Keep the words that tell folders apart, so that validation_images/ and val/ mean the same."""
    meanings = []
    for part in parts:
        words = [word for word in re.split(r"[\s_.-]+", part) if not _GENERAL_WORD.fullmatch(word)]
        if meaning := standard_split(" ".join(words)):
            meanings.append(meaning)
    return meanings


def _end_alike(first: list[str], second: list[str]) -> bool:
    return all(one == other for one, other in zip(reversed(first), reversed(second), strict=False))
