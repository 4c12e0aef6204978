"""Read a system's captions from COCO results JSON or Limner's JSONL and CSV, and match them to references."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from limner.datasets.dataset import Dataset, Item
from limner.datasets.locate import coco_number
from limner.datasets.reader import read_rows
from limner.errors import DataError
from limner.text import name_some

log = logging.getLogger(__name__)


def read_results(source: str | os.PathLike[str]) -> dict[str, str]:
    """Return the caption for each id or path in a results file."""
    _, rows = read_rows(Path(source))
    captions = [(row.id, row.caption) for row in rows if row.caption is not None]
    if not captions:
        raise DataError(f"{source}: it holds no results")
    if repeated := [name for name, count in Counter(name for name, _ in captions).items() if count > 1]:
        raise DataError(f"{source}: more than one result for {name_some(repeated)}; keep one for each")
    results = dict(captions)
    if failed := [row.id for row in rows if row.id not in results]:
        log.warning("%s: %d without a caption, not scored: %s", source, len(failed), name_some(failed))
    return results


def match_results(results: Mapping[str, str], references: Dataset) -> list[tuple[Item, str]]:
    """Pair each result with its item: by id, by relative path, then by a unique name or stem.

    The pairs come in the references' order.
    """
    references.warn_of_gaps()
    by_id = {item.id: item for item in references.items}
    by_name: dict[str, list[Item]] = defaultdict(list)
    if not results.keys() <= by_id.keys():
        for item in references.items:
            for key in {item.id, *_shorter_names(item.media or item.id)}:
                by_name[key].append(item)

    result_of: dict[str, str] = {}  # This maps an item's id to the name of its result.
    unknown = []
    for name in results:
        by_shorter_name = (by_name[key] for key in _shorter_names(name) if key in by_name)
        candidates = [by_id[name]] if name in by_id else next(by_shorter_name, [])
        ids = [item.id for item in candidates[:2]]
        if not ids:
            unknown.append(name)
        elif len(ids) > 1:
            raise DataError(f"the result {name} could be {ids[0]} or {ids[1]}; give its relative path")
        elif ids[0] in result_of:
            raise DataError(f"the results {result_of[ids[0]]} and {name} are both for {ids[0]}; keep one")
        else:
            result_of[ids[0]] = name
    if unknown:
        names = name_some(unknown)
        raise DataError(f"{references.source}: no references for {names}; check that the ids agree")
    return [(item, results[result_of[item.id]]) for item in references.items if item.id in result_of]


def _shorter_names(path: str) -> Iterator[str]:
    """Yield ever shorter names for a path: a/b/c.jpg, b/c.jpg, c.jpg, c, and the number in a COCO name."""
    parts = path.split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts)))
    yield (stem := PurePosixPath(parts[-1]).stem)
    if number := coco_number(stem):
        yield number
