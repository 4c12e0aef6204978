"""Score captioned items, from a file of results or from a model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from limner.datasets import Item, match_results, read_dataset, read_results
from limner.errors import DataError, MediaError, UsageError
from limner.metrics import Scores
from limner.metrics.measure import Measure
from limner.metrics.scoring import MetricNames, choose_metrics, measure_text, signature
from limner.text import name_some


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    items: tuple[Item, ...]  # those scored, with their references and files
    failed: tuple[MediaError, ...] = ()  # files that could not be captioned, and were not scored


def score_file(
    results: str | os.PathLike[str],
    references: str | os.PathLike[str] | None = None,
    metrics: MetricNames = None,
    *,
    device: str = "auto",
) -> Scores:
    """Score the items that have a result, whatever their split.

    With no references, the one metric is "siglip", and the results must name their files.
    """
    if references is None and (metrics is None or choose_metrics(metrics) != ["siglip"]):
        raise UsageError("give --references, or choose --metrics siglip, which needs none")
    chosen, captions = choose_metrics(metrics), read_results(results)
    if references is None:
        captioned = [(_item_named(name, Path(results).parent), caption) for name, caption in captions.items()]
    else:
        captioned = match_results(captions, read_dataset(references, find_media="siglip" in chosen))
    return score_items(captioned, chosen, device)


def score_items(
    captioned: Sequence[tuple[Item, str]], chosen: list[str], device: str, **settings: object
) -> Scores:
    """`settings` join the signature."""
    captions = {item.id: caption for item, caption in captioned}
    references = [item.captions for item, _ in captioned]
    measures = {}
    if "siglip" in chosen:
        if missing := [item.media or item.id for item, _ in captioned if item.path is None]:
            raise DataError(
                f"the siglip metric needs the media, which was not found for {name_some(missing)}"
            )
        from limner.evaluation.siglip import SIGLIP_SIGNATURE, siglip_match

        paths = [item.path for item, _ in captioned if item.path]
        measures["siglip"] = Measure.mean_of(siglip_match(paths, list(captions.values()), device))
        settings["siglip"] = SIGLIP_SIGNATURE
    measures |= measure_text(list(captions.values()), references, chosen)
    return Scores(captions, measures, signature(chosen, references, **settings))


def _item_named(name: str, results_folder: Path) -> Item:
    """A path in a results file is from the folder that the captioner ran in, or from the file's own."""
    found = (path for path in (Path(name), results_folder / name) if os.path.isfile(path))  # noqa: PTH113
    return Item(name, (), "test", name, next(found, None))
