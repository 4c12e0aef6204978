"""Fit the tagger to verdicts on keywords, and write it into the folder of the model whose probe it reads.

    python scripts/fit_tagger.py src/limner/pretrained/mfeam labels/image-verdicts.jsonl.gz DATA

labels/README.md has the format.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from fitting import auc, observe, random_weights, source_of, train
from mfeam_data import read
from safetensors.numpy import save_file
from torch.nn import functional

from limner.concepts.evidence import Evidence
from limner.concepts.tagger import Tagger, forward, listed_features, own_features
from limner.loading.judges import open_probe
from limner.loading.models import text_encoder
from limner.store.model_folder import TAGGER

# The chance that a keyword needs, and that the subject's name does. Both were chosen on held-out verdicts.
LEAST = [0.85, 0.7]
MEMBERS, HIDDEN_WIDTH = 2, 24
FEWEST_VERDICTS = 4  # A name with this many gets weights of its own.
EPOCHS, BATCH_SIZE = 8, 512

Examples = dict[str, np.ndarray]  # the names, their verdicts, and the features for each of the two networks


def examples_of(row: dict, evidence: Evidence, directions: dict[str, np.ndarray]) -> Examples:
    """A user's words may be unknown to the probe, and another backbone has none. So some examples lack it."""
    names = [*row["true"], *row["false"]]
    vectors, views = np.stack([directions[each] for each in names]), (evidence, Evidence(evidence.match))
    return {
        "names": np.array([each.lower() for each in names] + [""] * len(names), object),
        "verdicts": np.float32([each in row["true"] for each in names] * 2),
        "listed": np.concatenate([listed_features(each, names) for each in views]),
        "own": np.concatenate([own_features(each, names, vectors) for each in views]),
    }


def joined(examples: Sequence[Examples]) -> Examples:
    return {key: np.concatenate([each[key] for each in examples]) for key in examples[0]}


def fit(examples: Examples) -> dict[str, np.ndarray]:
    uses = Counter(examples["names"])
    names = sorted(name for name, count in uses.items() if name and count >= FEWEST_VERDICTS)
    places = {name: row for row, name in enumerate(names, 1)}
    rows = torch.tensor([places.get(each, 0) for each in examples["names"]])
    arrays = _fit_one("listed", rows, examples) | _fit_one("own", rows, examples)
    return arrays | {"names": np.frombuffer("\n".join(names).encode(), np.uint8), "least": np.float32(LEAST)}


def _fit_one(name: str, rows: torch.Tensor, examples: Examples) -> dict[str, np.ndarray]:
    features, verdicts = torch.from_numpy(examples[name]), torch.from_numpy(examples["verdicts"])
    sizes = {"in": features.shape[1], "table": int(rows.max()) + 1}
    shapes = {f"{name}_{part}": (size, HIDDEN_WIDTH) for part, size in sizes.items()}
    weights = random_weights(shapes | {f"{name}_out": (HIDDEN_WIDTH, 1)}, MEMBERS)

    def loss(batch: list[int]) -> torch.Tensor:
        known = rows[batch] * (torch.rand(len(batch)) > 0.2)  # It must rate names that it has not seen, too.
        logits = forward(weights, name, known, features[batch])
        return functional.binary_cross_entropy_with_logits(logits, verdicts[batch].expand(MEMBERS, -1))

    train(weights, loss, len(features), EPOCHS, BATCH_SIZE, rate=1e-2)
    return {key: values.detach().numpy().astype(np.float16) for key, values in weights.items()}


def report(arrays: dict[str, np.ndarray], held: Sequence[tuple[dict, Evidence, Examples]]) -> None:
    tagger, examples = Tagger(arrays), joined([each for *_, each in held])
    has_probe = examples["names"] != ""
    rows = [tagger.places.get(each, 0) for each in examples["names"][has_probe]]
    for name in ("listed", "own"):
        logits = forward(arrays, name, rows, examples[name][has_probe]).mean(axis=0)
        print(f"{name}: AUC {auc(logits, examples['verdicts'][has_probe] > 0):.2f}")
    given = [(each, row) for row, evidence, _ in held for each in tagger.keywords(evidence, 10)]
    judged = [each in row["true"] for each, row in given if each in row["true"] + row["false"]]
    print(
        f"{len(held)} held out: {len(given) / len(held):.1f} keywords a picture, {np.mean(judged):.0%} true"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("verdicts", type=Path)
    parser.add_argument("data", type=Path, help="the folder that the verdicts' file names start from")
    arguments = parser.parse_args()

    rows = [row for row in read(arguments.verdicts) if "true" in row]
    model, seen = observe(arguments.model, [source_of(row, arguments.data) for row in rows])
    names = sorted({name for row in rows for name in row["true"] + row["false"]})
    vectors = text_encoder(model.encoder.config, model.engine).cached_directions(names)
    probe, directions = open_probe(model.stored), dict(zip(names, vectors, strict=True))
    pictures = [
        (row, evidence := each.evidence_by(probe), examples_of(row, evidence, directions))
        for row, each in zip(rows, seen, strict=True)
    ]
    report(fit(joined([each for at, (*_, each) in enumerate(pictures) if at % 4])), pictures[::4])
    save_file(fit(joined([each for *_, each in pictures])), arguments.model / TAGGER)


if __name__ == "__main__":
    main()
