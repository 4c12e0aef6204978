"""Read a system's captions from COCO results JSON or Limner's JSONL and CSV, and match them to references."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from limner.datasets.dataset import Dataset, Item
from limner.datasets.folders import Fit, folder_fit, folder_of
from limner.datasets.locate import coco_number
from limner.datasets.reader import read_rows
from limner.datasets.remarks import without_unread_times
from limner.datasets.spans import separate_moments
from limner.errors import DataError
from limner.media.moments import fragment
from limner.text import name_some

log = logging.getLogger(__name__)


def read_results(source: str | os.PathLike[str]) -> dict[str, str]:
    """Return the caption for each id or path in a results file."""
    _, rows = read_rows(Path(source))
    rows = separate_moments(without_unread_times(rows))
    captions = [(row.id, row.caption) for row in rows if row.caption is not None]
    if not captions:
        raise DataError(f"{source}: it holds no results")
    if repeated := [name for name, count in Counter(name for name, _ in captions).items() if count > 1]:
        raise DataError(f"{source}: more than one result for {name_some(repeated)}; keep one for each")
    results = dict(captions)
    if failed := [row.id for row in rows if row.id not in results]:
        log.warning("%s: %d without a caption, not scored: %s", source, len(failed), name_some(failed))
    if empty := [name for name, caption in captions if not caption]:
        log.warning(
            "%s: %d of %d results are empty, and are scored as they are: %s",
            source,
            len(empty),
            len(results),
            name_some(empty),
        )
    return results


def match_results(results: Mapping[str, str], references: Dataset) -> list[tuple[Item, str]]:
    """Pair each result with its item: by id, by relative path, then by a unique name or stem.

    A result is not paired with a file of the same name in a folder that contradicts its own.
    The pairs come in the references' order.
    """
    references.warn_of_gaps()
    items = (*references.items, *references.rejected)
    by_id = {item.id: item for item in items}
    by_name: dict[str, list[Item]] = defaultdict(list)
    if not results.keys() <= by_id.keys():
        for item in items:
            short = list(_shorter_names(item.media or item.id))
            for key in {item.id, *short, *(name + fragment(item.span) for name in short if item.span)}:
                by_name[key].append(item)

    result_of: dict[str, str] = {}  # This maps an item's id to the name of its result.
    unknown = []
    for name in results:
        candidates = [by_id[name]] if name in by_id else _items_named(name, by_name)
        ids = [item.id for item in candidates[:2]]
        if not ids:
            namesakes = by_name.get(name.rpartition("/")[2]) or by_name.get(PurePosixPath(name).stem)
            unknown.append(f"{name} (not {_path_of(namesakes[0])}, in another folder)" if namesakes else name)
        elif len(ids) > 1:
            raise DataError(
                f"the result {name} could be {ids[0]} or {ids[1]}; give its relative path, and any span"
            )
        elif ids[0] in result_of:
            raise DataError(f"the results {result_of[ids[0]]} and {name} are both for {ids[0]}; keep one")
        else:
            result_of[ids[0]] = name
    if unknown:
        names = name_some(unknown)
        raise DataError(f"{references.source}: no references for {names}; check that the ids agree")
    if unscored := [result_of[item.id] for item in references.rejected if item.id in result_of]:
        problem = f"{references.source}: every reference is flagged as unusable for {name_some(unscored)}"
        if len(unscored) == len(results):
            raise DataError(f"{problem}; no result is left to score")
        log.warning("%s; %d not scored", problem, len(unscored))
    return [(item, results[result_of[item.id]]) for item in references.items if item.id in result_of]


def _items_named(name: str, by_name: Mapping[str, list[Item]]) -> list[Item]:
    """Return the items that share the longest ending with a result's name, and whose folders allow it."""
    folder = folder_of(name)
    is_unique = coco_number(PurePosixPath(name).stem)  # COCO's numbers are unique across its folders.
    for key in _shorter_names(name):
        items = by_name.get(key, [])
        fits = [folder_fit(folder, folder_of(_path_of(item))) for item in items]
        best = max(fits, default=Fit.CONTRADICTED)
        if items and (is_unique or not folder):
            return items
        if best != Fit.CONTRADICTED:
            return [item for item, fit in zip(items, fits, strict=True) if fit == best]
    return []


def _path_of(item: Item) -> str:
    """Return the item's fullest path. An item of train/metadata.csv has its folder only in its id."""
    return item.id if item.media is None or item.id.endswith(f"/{item.media}") else item.media


def _shorter_names(path: str) -> Iterator[str]:
    """Yield ever shorter names for a path: a/b/c.jpg, b/c.jpg, c.jpg, c, and the number in a COCO name."""
    if moment := re.fullmatch(r"(.+)(#t=[\d.]+,[\d.]+)", path):
        yield from (name + moment[2] for name in _shorter_names(moment[1]))
        return
    parts = path.split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts)))
    yield (stem := PurePosixPath(parts[-1]).stem)
    if number := coco_number(stem):
        yield number
