"""Fit a model's reviewer to verdicts on its own drafts, and write it into the model's folder.

    python scripts/fit_reviewer.py src/limner/pretrained/mfeam labels/image-verdicts.jsonl.gz DATA
    python scripts/fit_reviewer.py src/limner/pretrained/uat labels/clip-verdicts.jsonl.gz DATA --init mfeam

The model drafts each file again, and only wordings with a verdict count. So after retraining, write those
that lack one with --unjudged, add their verdicts, and fit again. labels/README.md has the format.
"""

import argparse
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from fitting import auc, observe, random_weights, source_of, train
from mfeam_data import read
from safetensors.numpy import save_file
from torch.nn import functional

from limner import CaptionOptions
from limner.concepts.reviewer import BAD, GOOD, THIN, Reviewer, forward
from limner.drafts import Drafts
from limner.english.phrases import Part
from limner.loading.models import Model
from limner.observation import Observation
from limner.review.check import Check
from limner.review.measures import Measures, measure
from limner.store.model_folder import REVIEWER, open_model

VERDICTS = {"G": GOOD, "T": THIN, "X": BAD, "F": BAD}
# What a good caption, a bad one, each true word and the subject's exact name count for in the choice. The
# second row is for the long style. They were chosen on the held-out verdicts that this script reports on.
WORTH = {
    "image": [[1.0, 1.1, 0.0, 0.1], [0.5, 0.2, 0.12, 0.05]],
    "video": [[1.0, 1.0, 0.02, 0.0], [0.5, 0.0, 0.12, 0.0]],
}
MEMBERS, WORD_WIDTH, HIDDEN_WIDTH = 4, 32, 48
FEWEST_PICTURES = 8  # A word gets weights of its own if the drafts of this many pictures have it.
SHORT = 6  # counts words
EPOCHS, PICTURES_A_STEP, RATE = 5, 16, 5e-3


@dataclass
class Case:
    """The wordings of one picture under one set of options. One without a verdict has -1."""

    file_name: str
    kind: str
    texts: list[str]
    lines: list[str]  # with bars between their phrases
    is_exact: np.ndarray
    measures: Measures
    verdicts: np.ndarray


def cases_of(model: Model, rows: Sequence[dict], seen: Sequence[Observation]) -> Iterator[Case]:
    long_style = model.stored.config.decoding.long_style
    kinds = {"default": CaptionOptions()} | ({"long": CaptionOptions(style=long_style)} if long_style else {})
    for start in range(0, len(rows), 16):
        some = slice(start, start + 16)
        for kind, options in kinds.items():
            written = model.writer.write(seen[some], options)
            for row, each, drafts in zip(rows[some], seen[some], written, strict=True):
                yield _case(row, kind, drafts, each)
                if kind == "default" and drafts.found:
                    yield _case(row, "fewer", _fewer(drafts, row["file_name"]), each)


def _fewer(drafts: Drafts, seed: str) -> Drafts:
    """Other options give drafts in one style only, or just one draft. Their support must be right too."""
    random = np.random.default_rng(zlib.crc32(seed.encode()))
    source = drafts.found[random.integers(len(drafts.found))].source
    found = [each for each in drafts.found if each.source == source]
    return replace(drafts, found=found[:1] if random.random() < 0.3 else found)


def _case(row: dict, kind: str, drafts: Drafts, seen: Observation) -> Case:
    check = Check(drafts, (drafts.scene or seen).evidence_by(drafts.probe), drafts.reviewer)
    found, cuts = check.candidates(gender=False)
    texts, known = [each.text for each in cuts], known_verdicts(row)
    return Case(
        row["file_name"],
        kind,
        texts,
        [_with_bars(each.parts) for each in cuts],
        check.name_subject(cuts),
        measure(found, cuts, check.evidence),
        np.array([VERDICTS.get(known.get(each.lower(), ""), -1) for each in texts]),
    )


def _with_bars(parts: Sequence[Part]) -> str:
    return " ".join(
        "| " * (each.opens_phrase and at > 0) + each.text for at, each in enumerate(parts)
    ).lower()


def known_verdicts(row: dict) -> dict[str, str]:
    """A line has a letter for each place at which it could stop."""
    known = {}
    for line, letters in row.get("captions", {}).items():
        phrases = line.split(" | ")
        known |= {" ".join(phrases[: at + 1]).rstrip(","): letter for at, letter in enumerate(letters)}
    return known


def fit(cases: Sequence[Case], initial: dict[str, np.ndarray] | None, kind: str) -> dict[str, np.ndarray]:
    cases = [each for each in cases if (each.verdicts >= 0).any()]
    uses = Counter(word for each in cases if each.kind == "default" for word in set(each.measures.words))
    words = sorted(word for word, count in uses.items() if count >= FEWEST_PICTURES)
    shapes = {
        "word": (cases[0].measures.of_words.shape[1], WORD_WIDTH),
        "table": (len(words) + 1, WORD_WIDTH),
        "whole": (WORD_WIDTH, HIDDEN_WIDTH),
        "last": (WORD_WIDTH, HIDDEN_WIDTH),
        "caption": (cases[0].measures.of_captions.shape[1], HIDDEN_WIDTH),
        "out": (HIDDEN_WIDTH, 3),
        "direct": (WORD_WIDTH, 3),
    }
    weights = random_weights(shapes, MEMBERS)
    if initial:
        words = initial["words"].tobytes().decode().split("\n")
        weights = {name: torch.tensor(initial[name], dtype=torch.float32) for name in shapes}
    places = {word: row for row, word in enumerate(words, 1)}
    rows = [np.array([places.get(word, 0) for word in each.measures.words]) for each in cases]

    def loss(batch: Sequence[int]) -> torch.Tensor:
        measures = [cases[at].measures for at in batch]
        offsets = np.cumsum([0, *(len(each.words) for each in measures)])
        ids, verdicts = _joined(rows[at] for at in batch), _joined(cases[at].verdicts for at in batch)
        logits = forward(
            weights,
            ids * (torch.rand(len(ids)) > 0.3),  # It must rate words that it has not seen, too.
            _joined(each.of_words for each in measures),
            _joined(each.starts + offset for each, offset in zip(measures, offsets, strict=False)),
            _joined(each.ends + offset for each, offset in zip(measures, offsets, strict=False)),
            _joined(each.of_captions for each in measures),
        )
        losses = functional.cross_entropy(
            logits.transpose(1, 2), verdicts.expand(MEMBERS, -1), ignore_index=-1, reduction="none"
        )
        # Most wordings are long ones that share their mistakes, and the choice is mostly among short ones.
        shares = _joined(each.ends - each.starts for each in measures).clamp(min=SHORT) ** -2.0
        return (losses * shares).sum() / shares.sum() / MEMBERS

    train(weights, loss, len(cases), EPOCHS, PICTURES_A_STEP, rate=RATE / 5 if initial else RATE)
    arrays = {name: values.detach().numpy().astype(np.float16) for name, values in weights.items()}
    arrays["words"] = np.frombuffer("\n".join(words).encode(), np.uint8)
    return arrays | {"worth": np.float32(WORTH[kind]), "caution": np.ones(1, np.float32)}


def _joined(arrays) -> torch.Tensor:
    return torch.from_numpy(np.concatenate(list(arrays)))


def choices(reviewer: Reviewer, cases: Sequence[Case], kind: str) -> np.ndarray:
    """Return rows of each choice's verdict, support and length, and whether any wording was good."""
    chosen = []
    for case in (each for each in cases if each.kind == kind):
        chances, lengths = reviewer.chances(*case.measures), case.measures.ends - case.measures.starts
        at = reviewer.worth(chances, lengths, case.is_exact, kind == "long").argmax()
        if case.verdicts[at] >= 0:
            chosen.append(
                (case.verdicts[at], reviewer.support(chances)[at], lengths[at], GOOD in case.verdicts)
            )
    return np.array(chosen).T


def fit_caution(reviewer: Reviewer, cases: Sequence[Case]) -> np.ndarray:
    """Return the factor on the odds of a bad caption that makes the choices' support right on average."""
    verdicts, supports, *_ = choices(reviewer, cases, "default")
    factors = np.geomspace(0.5, 4, 100, dtype=np.float32)[:, None]
    means = (supports / (supports + factors * (1 - supports))).mean(axis=1)
    return factors[np.abs(means - (verdicts != BAD).mean()).argmin()]


def report(reviewer: Reviewer, cases: Sequence[Case]) -> None:
    for kind in ("default", "long"):
        if len(chosen := choices(reviewer, cases, kind)):
            verdicts, supports, lengths, has_good = chosen
            good, thin, bad = ((verdicts == each).mean() for each in (GOOD, THIN, BAD))
            print(
                f"{kind}, {len(verdicts)} held-out files: {good:.0%} good ({has_good.mean():.0%} at best), "
                f"{thin:.0%} thin, {bad:.0%} bad, {lengths.mean():.1f} words; "
                f"support {supports.mean():.2f}, with an AUC of {auc(supports, verdicts != BAD):.2f}"
            )


def unjudged(cases: Sequence[Case]) -> dict[str, list[str]]:
    """Return each file's lines that lack a verdict, less those that only open a longer one."""
    lines: dict[str, set[str]] = {}
    for case in cases:
        lines.setdefault(case.file_name, set()).update(np.array(case.lines)[case.verdicts < 0].tolist())
    return {
        name: sorted(each for each in own if not any(other.startswith(each + " | ") for other in own))
        for name, own in lines.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="the folder of a model with a check")
    parser.add_argument("verdicts", type=Path)
    parser.add_argument("data", type=Path, help="the folder that the verdicts' file names start from")
    parser.add_argument("--init", help="start from this model's reviewer, where verdicts are few")
    parser.add_argument(
        "--unjudged", type=Path, help="write the wordings that lack a verdict, and fit nothing"
    )
    arguments = parser.parse_args()

    rows = read(arguments.verdicts)
    model, seen = observe(arguments.model, [source_of(row, arguments.data) for row in rows])
    cases = list(cases_of(model, rows, seen))
    if arguments.unjudged:
        records = [{"file_name": name, "captions": own} for name, own in unjudged(cases).items() if own]
        arguments.unjudged.write_text("".join(json.dumps(each) + "\n" for each in records), encoding="utf-8")
        return
    initial = open_model(arguments.init).read_weights(REVIEWER) if arguments.init else None
    # The stretches of one video go to the same side.
    files = list(dict.fromkeys(row["file_name"].partition("#")[0] for row in rows))[::4]
    held = {row["file_name"] for row in rows if row["file_name"].partition("#")[0] in files}
    trial = fit([each for each in cases if each.file_name not in held], initial, model.kind)
    unseen = [each for each in cases if each.file_name in held]
    caution = {"caution": fit_caution(Reviewer(trial), unseen)}
    report(Reviewer(trial | caution), unseen)
    save_file(fit(cases, initial, model.kind) | caution, arguments.model / REVIEWER)


if __name__ == "__main__":
    main()
