"""Score captions against references."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from limner import __version__
from limner.errors import DataError, UsageError, install_hint
from limner.metrics.bleu import bleu_from, bleu_statistics
from limner.metrics.cider import CiderD
from limner.metrics.measure import Measure
from limner.metrics.ngrams import ORDERS, References
from limner.metrics.ptb import tokenize_all
from limner.metrics.rouge import rouge_l
from limner.metrics.scores import Scores
from limner.metrics.scripts import needs_unicode_tokens, tokenize_unicode
from limner.text import name_some

log = logging.getLogger(__name__)

METRICS = ("bleu", "meteor", "rouge_l", "cider", "spice", "siglip", "chair", "naming")
MetricNames = Iterable[str] | str | None
_FEWEST_FOR_CIDER = 10


def score(
    results: Mapping[Any, str],
    references: Mapping[Any, Sequence[str]],
    metrics: MetricNames = None,
    *,
    tokenizer: str = "ptb",
) -> Scores:
    """Score each result against the references with the same id. 42 and "42" are the same id.

    Args:
        results: One caption for each id.
        references: The reference captions for each id. Ids without a result are ignored.
        metrics: Names from bleu, meteor, rouge_l, cider, spice and chair, as a list or with commas. The
            default is BLEU, METEOR if its extra is installed, ROUGE-L and CIDEr-D.
        tokenizer: "ptb" is the official scorer's. "unicode" also divides scripts that have no spaces, such as
            Chinese, and treats all spellings of an accented letter alike.

    Returns:
        Each metric's score times 100, with methods for intervals and paired tests.
    """
    chosen = choose_metrics(metrics, tokenizer)
    if "siglip" in chosen:
        raise UsageError("the siglip metric needs the pictures; use limner.score_file or limner.evaluate")
    captions = _by_text_id(results, "results")
    truths = _by_text_id(references, "references")
    if not captions:
        raise DataError("there are no results to score")
    if wrong := [key for key, caption in captions.items() if not isinstance(caption, str)]:
        raise DataError(f"each result must be one string, unlike that of {name_some(wrong)}")
    if unknown := [key for key in captions if truths.get(key) is None or not len(truths[key])]:
        raise DataError(f"no references for {name_some(unknown)}; check that the ids agree")
    # The official scorer goes by the references' order, which can matter to its tokeniser.
    truths = {key: each for key, each in truths.items() if key in captions}
    truths = {key: [each] if isinstance(each, str) else list(each) for key, each in truths.items()}
    if wrong := [key for key, texts in truths.items() if not all(isinstance(text, str) for text in texts)]:
        raise DataError(f"references must be strings, unlike those of {name_some(wrong)}")
    captions = {key: captions[key] for key in truths}
    measures = measure_text(list(captions.values()), list(truths.values()), chosen, tokenizer)
    return Scores(captions, measures, signature(chosen, list(truths.values()), tokens=tokenizer))


def choose_metrics(metrics: MetricNames, tokenizer: str = "ptb", has_model: bool = False) -> list[str]:
    """Check the names, and that each metric can run, before any work is done."""
    if tokenizer not in ("ptb", "unicode"):
        raise UsageError(f"unknown tokenizer {tokenizer!r}; choose ptb or unicode")
    if metrics is None:
        from limner.metrics import meteor  # METEOR and SPICE are imported late, because that takes time.

        if meteor.meteor_is_installed():
            return ["bleu", "meteor", "rouge_l", "cider"]
        log.warning("METEOR is left out; to get it: %s", install_hint("meteor"))
        return ["bleu", "rouge_l", "cider"]
    given = metrics.split(",") if isinstance(metrics, str) else metrics
    names = [str(name).strip().lower() for name in given]
    if (unknown := [repr(name) for name in names if name not in METRICS]) or not names:
        shown = name_some(unknown) or "list []"
        raise UsageError(f"unknown metric {shown}; choose from {', '.join(METRICS)}")
    if "naming" in names and not (has_model and len(names) == 1):
        raise UsageError(
            "the naming metric reads labels instead of references, so it is for evaluate, by itself"
        )
    if "meteor" in names:
        from limner.metrics import meteor

        meteor.meteor_folder()
    if "spice" in names:
        from limner.metrics import spice

        spice.spice_command()
    return [name for name in METRICS if name in names]


def measure_text(
    captions: Sequence[str], references: Sequence[Sequence[str]], chosen: list[str], tokenizer: str
) -> dict[str, Measure]:
    sides = [captions, list(chain.from_iterable(references))]
    if tokenizer == "unicode":
        candidates, flat = (list(map(tokenize_unicode, each)) for each in sides)
    else:
        if references[0] and any(map(needs_unicode_tokens, sides)):
            log.warning(
                "These scores mislead: the official tokeniser does not divide scripts that have no spaces, "
                "nor join accents to their letters. Use --tokenizer unicode"
            )
        candidates, flat = map(tokenize_all, sides)
    tokenised = iter(flat)
    truths = [list(islice(tokenised, len(texts))) for texts in references]
    measures = {}
    if "bleu" in chosen or "cider" in chosen:
        counted_truths = References(truths)
        counted = counted_truths.match(candidates)
    if "bleu" in chosen:
        statistics = bleu_statistics(counted, counted_truths)
        for order in range(1, ORDERS + 1):
            measures[f"bleu_{order}"] = Measure(statistics, partial(bleu_from, order=order))
    if "meteor" in chosen:
        from limner.metrics import meteor

        measures["meteor"] = Measure(meteor.meteor_statistics(candidates, truths), meteor.meteor_from)
    if "rouge_l" in chosen:
        measures["rouge_l"] = Measure.mean_of(list(map(rouge_l, candidates, truths)))
    if "cider" in chosen:
        if (items := len(candidates)) < _FEWEST_FOR_CIDER:
            outcome = "is 0 for one item" if items == 1 else f"means little on {items} items"
            log.warning("CIDEr %s: the corpus is too small to tell rare words from common ones", outcome)
        measures["cider"] = Measure.mean_of(CiderD(counted_truths)(counted))
    if "spice" in chosen:
        from limner.metrics import spice

        measures["spice"] = Measure.mean_of(spice.spice(candidates, truths))
    if "chair" in chosen:
        from limner.metrics.objects import invented_objects

        measures |= invented_objects(captions, references)
    return measures


def signature(chosen: list[str], references: Sequence[Sequence[str]], **settings: object) -> str:
    """Summarise how a score was made. Scores are comparable if their signatures agree up to `digest`."""
    fields: dict[str, object] = {"limner": __version__, "metrics": ",".join(chosen), "items": len(references)}
    if counts := sorted({len(texts) for texts in references} - {0}):
        spaced = ([text.replace("\xa0", " ") for text in texts] for texts in references)
        content = "\0".join(sorted("\1".join(sorted(texts)) for texts in spaced))
        fields["tokens"] = "ptb"
        fields["references"] = counts[0] if len(counts) == 1 else f"{counts[0]}-{counts[-1]}"
        fields["digest"] = hashlib.sha256(content.encode(errors="replace")).hexdigest()[:8]
    return "|".join(f"{name}:{value}" for name, value in (fields | settings).items())


def _by_text_id(mapping: Mapping[Any, Any], name: str) -> dict[str, Any]:
    if not isinstance(mapping, Mapping):
        kind = type(mapping).__name__
        raise UsageError(f"{name} must be a dictionary by id, not {kind}; for files, use score_file")
    if repeated := [key for key, count in Counter(map(str, mapping)).items() if count > 1]:
        raise DataError(f"the {name} have more than one entry for {name_some(repeated)}")
    return {str(key): value for key, value in mapping.items()}
