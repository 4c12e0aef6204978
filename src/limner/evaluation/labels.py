"""Reads labels that say what is in each picture: its subject's names, or COCO's object instances."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from limner.captions import Caption
from limner.datasets import Dataset, Item
from limner.datasets.files import as_id, numbered_lines, parse_json, read_text
from limner.errors import DataError
from limner.metrics.measure import Measure
from limner.metrics.objects import names_any
from limner.text import name_some

_LABELS = "labels.jsonl"


def read_subjects(source: str | os.PathLike[str]) -> tuple[Dataset, dict[str, tuple[str, ...]]]:
    """Return a dataset whose items have their subject's names as captions, and each item's broader names."""
    path = Path(source).expanduser()
    path = path / _LABELS if path.is_dir() else path
    items, general = [], {}
    for number, line in numbered_lines(read_text(path)):
        try:
            row = parse_json(line, path, number)
            name = as_id(row["file_name"])
            exact = _names(row.get("exact") or row["names"])
            broader = _names(row.get("general") or [])
        except (KeyError, TypeError):
            expected = 'a "file_name", and its subject\'s names as "exact"'
            raise DataError(f"{path}, line {number}: the naming metric needs {expected}") from None
        if name in general:
            raise DataError(f"{path}, line {number}: {name} is labelled twice; keep one line for it")
        general[name] = broader
        media = path.parent / name
        items.append(Item(name, exact, "val", name, media if media.is_file() else None))
    if not items:
        raise DataError(f"{path}: it holds no labels")
    return Dataset(path, "labels", tuple(items)), general


def naming_measures(
    captioned: Sequence[tuple[Item, Caption]], general: Mapping[str, tuple[str, ...]]
) -> dict[str, Measure]:
    """Measure how often a caption names its subject, or at least its kind, and how often a keyword does."""
    outcomes = {
        "names_subject": [names_any(caption.text, item.captions) for item, caption in captioned],
        "names_kind": [
            names_any(caption.text, item.captions + general[item.id]) for item, caption in captioned
        ],
    }
    if captioned[0][1].keywords is not None:
        outcomes["keyword_subject"] = [
            any(names_any(keyword, item.captions) for keyword in caption.keywords or ())
            for item, caption in captioned
        ]
    return {name: Measure.mean_of(values) for name, values in outcomes.items()}


def read_instances(source: str | os.PathLike[str], items: Sequence[Item]) -> list[list[str]]:
    """Return the names of the objects that a COCO instances file marks in each item."""
    path = Path(source).expanduser()
    document = parse_json(read_text(path), path)
    objects = defaultdict(set)
    try:
        names = {category["id"]: category["name"] for category in document["categories"]}
        known = {as_id(image["id"]) for image in document["images"]}
        for annotation in document["annotations"]:
            objects[as_id(annotation["image_id"])].add(names[annotation["category_id"]])
    except (KeyError, TypeError):
        raise DataError(
            f"{path}: not COCO instances, which have images, categories and annotations"
        ) from None
    if unknown := [item.id for item in items if item.id not in known]:
        raise DataError(
            f"{path}: it has no image with the id {name_some(unknown)}; check that the splits agree"
        )
    return [sorted(objects[item.id]) for item in items]


def _names(value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise TypeError
    return tuple(names)
