"""Caption a split with a model, and score the captions."""

import logging
import os

from limner.batches import Batches
from limner.captioner import Captioner, load
from limner.datasets import Dataset, read_dataset
from limner.datasets.reader import check_columns
from limner.datasets.splits import standard_split
from limner.environment import Engine
from limner.errors import DataError, MediaError, UsageError
from limner.evaluation.labels import naming_measures, read_subjects
from limner.evaluation.results import Evaluation, check_instances, check_used, score_items
from limner.loading.models import check_device
from limner.metrics import Scores
from limner.metrics.scoring import MetricNames, choose_metrics, signature
from limner.options import CaptionOptions, as_options
from limner.progress import track
from limner.text import without_place

log = logging.getLogger(__name__)


def evaluate(
    data: str | os.PathLike[str],
    model: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    metrics: MetricNames = None,
    options: CaptionOptions | None = None,
    device: str = "auto",
    runtime: str = "auto",
    precision: str = "auto",
    quality: str = "default",
    instances: str | os.PathLike[str] | None = None,
    tokenizer: str = "ptb",
    media_column: str | None = None,
    caption_column: str | None = None,
) -> Evaluation:
    """Caption a split of a dataset with a model, and score the captions.

    Args:
        data: An annotation file or a folder.
        model: A built-in name, a model folder or a Hugging Face repository id, as in `limner.load`.
        split: "train", "val", "test" or "all". The default is test, or the only split that the data has.
        metrics: The metrics to compute, as in `limner.score_file`. Or "naming" alone, for which `data` is
            a folder with labels.jsonl.
        options: How the captions are searched for.
        device: Where the model runs, as in `limner.load`.
        runtime: What runs the model, as in `limner.load`.
        precision: The model's precision, as in `limner.load`.
        quality: "fast", "default" or "best", as in `limner.load`.
        instances: A COCO instances file, as in `limner.score_file`.
        tokenizer: "ptb" or "unicode", as in `limner.score`.
        media_column: The column of a table that names the files, if it has an unusual name.
        caption_column: The same for the captions.
    """
    chosen = choose_metrics(metrics, tokenizer, has_model=True)
    check_instances(instances, chosen)
    options = as_options(options)
    check_used(chosen, {"--tokenizer": tokenizer != "ptb", "--keywords": options.keywords})
    if options.count > 1:
        raise UsageError("only the best caption is scored; leave out count")
    check_device(Engine(device, runtime, precision, quality))
    captioner = load(model, device=device, runtime=runtime, precision=precision, quality=quality)
    if "naming" in chosen:
        dataset, general = read_subjects(data)
    else:
        dataset, general = read_dataset(data, media_column=media_column, caption_column=caption_column), None
    check_columns(dataset, media_column, caption_column)
    split = _choose_split(dataset, split)
    items = dataset.with_media(split)
    dataset.warn_of_gaps()
    _warn_if_trained_on(dataset, split, captioner)

    paths = [item.source for item in items if item.source]
    captioner.models.check(options, paths)
    results = Batches(captioner.models, options).caption_cached(paths)
    captioned, failed = [], []
    for item, result in zip(items, track(results, "Captioning", len(items)), strict=True):
        if isinstance(result, MediaError):
            log.warning("%s; left out", result)
            failed.append(result)
        else:
            captioned.append((item, result))
    if not captioned:
        raise DataError(f"{data}: none of the split's files can be read")
    names = "+".join(sorted({without_place(caption.model) for _, caption in captioned}))
    texts = [(item, caption.text) for item, caption in captioned]
    changed = {"precision": precision != "auto" and precision, "quality": quality != "default" and quality}
    changed["style"] = options.style or False
    settings: dict[str, object] = {"split": split, "model": names, "beam": options.beam or "default"}
    settings |= {name: value for name, value in changed.items() if value}
    if general is None:
        scores = score_items(texts, chosen, device, instances, tokenizer, **settings)
    else:
        signed = signature(chosen, [item.captions for item, _ in texts], **settings)
        scores = Scores({item.id: text for item, text in texts}, naming_measures(captioned, general), signed)
    return Evaluation(scores, tuple(item for item, _ in captioned), tuple(failed))


def _warn_if_trained_on(dataset: Dataset, split: str, captioner: Captioner) -> None:
    """A small set that names no splits is fine-tuned on whole, so its hashed test split is not held out."""
    record = next((each.stored.config.training for each in captioner.models.own_models.values()), {})
    sources = [each for each in record.get("data", ()) if each["name"] == dataset.source.resolve().name]
    if sources and dataset.has_splits and split in ("train", "all"):
        log.warning(
            "The model trained on the train split of %s, so these scores are too high", dataset.source
        )
    elif not dataset.has_splits and any(each.get("whole") for each in sources):
        log.warning(
            "The model trained on all of %s, so these scores are too high. Its README.md has the CIDEr of "
            "held-out folds; for other metrics, put some files under test/ before training",
            dataset.source,
        )


def _choose_split(dataset: Dataset, asked: str | None) -> str:
    splits = dataset.splits
    split = standard_split(asked) or (next(iter(splits)) if len(splits) == 1 else "test")
    if split != "all" and split not in splits:
        listed = ", ".join(f"{name} ({count:,})" for name, count in splits.items())
        raise UsageError(f"{dataset.source}: it has no {split} split; choose --split from {listed} or all")
    return split
