"""Score captioned items, from a file of results or from a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from limner.datasets import Item, match_results, read_dataset, read_results
from limner.datasets.reader import check_columns
from limner.errors import DataError, MediaError, UsageError
from limner.metrics import Scores
from limner.metrics.measure import Measure
from limner.metrics.scoring import MetricNames, choose_metrics, measure_text, signature
from limner.text import name_some

_READ_BY = {
    "--tokenizer": ("bleu", "meteor", "rouge_l", "cider", "spice"),
    "--device": ("siglip",),
    "--keywords": ("naming",),
}


@dataclass(frozen=True)
class Evaluation:
    """The result of `limner.evaluate`.

    Attributes:
        scores: The scores, with each item's caption.
        items: The items that were scored, with their references and files.
        failed: An error for each file that could not be captioned, and so was not scored.
    """

    scores: Scores
    items: tuple[Item, ...]
    failed: tuple[MediaError, ...] = ()


def score_file(
    results: str | os.PathLike[str],
    references: str | os.PathLike[str] | None = None,
    metrics: MetricNames = None,
    *,
    device: str = "auto",
    instances: str | os.PathLike[str] | None = None,
    tokenizer: str = "ptb",
    media_column: str | None = None,
    caption_column: str | None = None,
) -> Scores:
    """Score a file of captions. Every item that has a result counts, whatever its split.

    Args:
        results: COCO results JSON, or JSONL or CSV with a path or an id and a caption.
        references: An annotation file or a folder. Only the "siglip" metric works without one, and the
            results must then name their files.
        metrics: Some of "bleu", "meteor", "rouge_l", "cider", "spice", "siglip" and "chair", as a list or
            with commas. The default is the first four, less METEOR without its extra.
        device: Where the "siglip" metric runs, as in `limner.load`.
        instances: A COCO instances file. The "chair" metric then counts its objects as present too.
        tokenizer: "ptb" or "unicode", as in `limner.score`.
        media_column: The column of the references that names the files, if it has an unusual name.
        caption_column: The same for the captions.
    """
    if references is None and (metrics is None or choose_metrics(metrics) != ["siglip"]):
        raise UsageError("give --references, or choose --metrics siglip, which needs none")
    chosen = choose_metrics(metrics, tokenizer)
    check_instances(instances, chosen)
    check_used(chosen, {"--tokenizer": tokenizer != "ptb", "--device": device != "auto"})
    if references is None:
        check_columns(None, media_column, caption_column)
    captions = read_results(results)
    if references is None:
        captioned = [(_item_named(name, Path(results).parent), caption) for name, caption in captions.items()]
    else:
        dataset = read_dataset(
            references,
            find_media="siglip" in chosen,
            media_column=media_column,
            caption_column=caption_column,
        )
        check_columns(dataset, media_column, caption_column)
        captioned = match_results(captions, dataset)
    return score_items(captioned, chosen, device, instances, tokenizer)


def score_items(
    captioned: Sequence[tuple[Item, str]],
    chosen: list[str],
    device: str,
    instances: str | os.PathLike[str] | None,
    tokenizer: str,
    **settings: object,
) -> Scores:
    """Score (item, caption) pairs. The `settings` are recorded in the signature."""
    captions = {item.id: caption for item, caption in captioned}
    references = [item.captions for item, _ in captioned]
    measures = {}
    if "siglip" in chosen:
        if missing := [item.media or item.id for item, _ in captioned if item.path is None]:
            raise DataError(
                f"the siglip metric needs the media, which was not found for {name_some(missing)}"
            )
        # Imported here, because scoring text must not wait for ONNX Runtime to load.
        from limner.evaluation.siglip import SIGLIP_SIGNATURE, siglip_match

        paths = [item.source for item, _ in captioned if item.source]
        measures["siglip"] = Measure.mean_of(siglip_match(paths, list(captions.values()), device))
        settings["siglip"] = SIGLIP_SIGNATURE
    measures |= measure_text(list(captions.values()), references, chosen, tokenizer)
    if instances:
        from limner.evaluation.labels import read_instances
        from limner.metrics.objects import invented_objects

        marked = read_instances(instances, [item for item, _ in captioned])
        truths = [[*texts, *objects] for texts, objects in zip(references, marked, strict=True)]
        measures |= invented_objects(list(captions.values()), truths)
        settings["instances"] = Path(instances).name
    if any(references):
        settings["tokens"] = tokenizer
    return Scores(captions, measures, signature(chosen, references, **settings))


def check_used(chosen: list[str], given: Mapping[str, object]) -> None:
    """Raise UsageError for a flag that has a true value, if none of the chosen metrics reads it."""
    for flag, value in given.items():
        if value and set(chosen).isdisjoint(readers := _READ_BY[flag]):
            raise UsageError(f"{flag} is only for --metrics {', '.join(readers)}; add one, or leave it out")


def check_instances(instances: str | os.PathLike[str] | None, chosen: list[str]) -> None:
    if instances is not None and "chair" not in chosen:
        raise UsageError("only the chair metric reads --instances; add it to --metrics")
    if instances is not None and not Path(instances).expanduser().is_file():
        raise UsageError(f"{instances}: no such file; give --instances a COCO instances file")


def _item_named(name: str, results_folder: Path) -> Item:
    """Look for a result's file from the working folder, and then from the folder of the results."""
    found = (path for path in (Path(name), results_folder / name) if os.path.isfile(path))  # noqa: PTH113
    return Item(name, (), "test", name, next(found, None))
