"""Fit the tagger to verdicts on keywords, and write it into the folder of the model whose probe it reads.

    python scripts/fit_tagger.py src/limner/pretrained/mfeam labels/image-verdicts.jsonl DATA

labels/README.md has the format.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from fitting import auc, observe, random_weights, read_rows, train
from safetensors.numpy import save_file
from torch.nn import functional

from limner.concepts.evidence import Evidence
from limner.concepts.tagger import Tagger, forward, listed_features, own_features
from limner.loading.judges import open_probe
from limner.loading.models import text_encoder
from limner.store.model_folder import TAGGER

# The chance that a keyword needs, and that the subject's name does. Both were chosen on held-out verdicts.
LEAST = [0.65, 0.3]
MEMBERS, HIDDEN_WIDTH = 4, 32
EPOCHS, BATCH_SIZE = 12, 256

Examples = dict[str, tuple[np.ndarray, np.ndarray]]  # for each of the two networks, features and verdicts


def examples_of(row: dict, evidence: Evidence, directions: dict[str, np.ndarray]) -> Examples:
    """A user's words may be unknown to the probe, and another backbone has none. So some examples lack it."""
    names = [*row["true"], *row["false"]]
    verdicts = np.float32([each in row["true"] for each in names] * 2)
    vectors, views = np.stack([directions[each] for each in names]), (evidence, Evidence(evidence.match))
    return {
        "listed": (np.concatenate([listed_features(each, names) for each in views]), verdicts),
        "own": (np.concatenate([own_features(each, names, vectors) for each in views]), verdicts),
    }


def fit(examples: Sequence[Examples]) -> dict[str, np.ndarray]:
    return _fit_one("listed", examples) | _fit_one("own", examples) | {"least": np.float32(LEAST)}


def _fit_one(name: str, examples: Sequence[Examples]) -> dict[str, np.ndarray]:
    features, verdicts = (
        torch.from_numpy(np.concatenate([each[name][at] for each in examples])) for at in (0, 1)
    )
    shapes = {"in": (features.shape[1], HIDDEN_WIDTH), "bias": (1, HIDDEN_WIDTH), "out": (HIDDEN_WIDTH, 1)}
    weights = random_weights({f"{name}_{part}": shape for part, shape in shapes.items()}, MEMBERS)

    def loss(batch: list[int]) -> torch.Tensor:
        logits = forward(weights, name, features[batch])
        return functional.binary_cross_entropy_with_logits(logits, verdicts[batch].expand(MEMBERS, -1))

    train(weights, loss, len(features), EPOCHS, BATCH_SIZE, rate=5e-3)
    return {key: values.detach().numpy() for key, values in weights.items()}


def report(arrays: dict[str, np.ndarray], held: Sequence[tuple[dict, Evidence, Examples]]) -> None:
    for name in ("listed", "own"):
        features, verdicts = (np.concatenate([each[name][at] for *_, each in held]) for at in (0, 1))
        print(f"{name}: AUC {auc(forward(arrays, name, features).mean(axis=0), verdicts > 0):.2f}")
    tagger = Tagger(arrays)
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

    rows = [row for row in read_rows(arguments.verdicts) if "true" in row]
    model, seen = observe(arguments.model, [arguments.data / row["file_name"] for row in rows])
    names = sorted({name for row in rows for name in row["true"] + row["false"]})
    vectors = text_encoder(model.encoder.config, model.engine).cached_directions(names)
    probe, directions = open_probe(model.stored), dict(zip(names, vectors, strict=True))
    pictures = [
        (row, evidence := each.evidence_by(probe), examples_of(row, evidence, directions))
        for row, each in zip(rows, seen, strict=True)
    ]
    report(fit([each for at, (*_, each) in enumerate(pictures) if at % 4]), pictures[::4])
    save_file(fit([each for *_, each in pictures]), arguments.model / TAGGER)


if __name__ == "__main__":
    main()
