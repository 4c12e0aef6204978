"""Train the models of one ablation table in benchmarks/README.md, and print the table.

    OMP_NUM_THREADS=1 python benchmarks/ablations.py mfeam DATA runs/ablations

DATA holds the datasets that `TABLES` names. Each model's scores are kept, so the same command resumes.
"""

import argparse
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ablation_runs import train_and_score
from scipy import stats

from limner.store.files import write_atomically
from limner.training.recipes import load_recipe

Keys = dict[str, object]
SEEDS = 3
SHARED: Keys = {
    "backbone.cpu_precision": "int8",
    "model.heads": 2,
    "model.dropout": 0,
    "text.vocabulary": 1000,
    "decoding.beam": 1,
    "teacher.weight": 0,
    "train.device": "cpu",
    "train.precision": "bf16",
    "train.batch_size": 64,
    "train.warmup_steps": 30,
    "train.label_smoothing": 0,
}


@dataclass(frozen=True)
class Row:
    """A model: that of the row it is compared with, but for `keys`."""

    name: str
    against: int | None  # that row's number, from 1
    keys: Keys = field(default_factory=dict)
    paper: str = ""  # the paper's own difference in CIDEr
    search: bool = False  # for a rate of its own


@dataclass(frozen=True)
class Table:
    recipe: str
    source: str
    keys: Keys
    rows: list[Row]


def size(width: int) -> Keys:
    return {"model.width": width, "model.feed_forward": 2 * width}


MFEAM = size(64) | {
    "data.train_items": 4854,
    "data.validation_items": 480,
    "model.features": "grid",
    "model.encoder_layers": 0,
    "model.decoder_layers": 2,
    "model.feature_noise": 2,
    "model.grouped": True,
    "model.guide": "output",
    "model.self_enhanced": False,
    "model.sliding_window": 0,
    "model.enhance_student": False,
    "teacher.mode": "none",
    "train.max_steps": 900,
    "train.learning_rate": 8e-3,
}
UAT = size(48) | {
    "data.train_items": 351,
    "model.frames": 8,
    "model.layers": 4,
    "model.feature_noise": 2,
    "model.gate": False,
    "model.shared_layers": False,
    "model.channel_attention": False,
    "model.channel_residual": False,
    "teacher.mode": "none",
    "train.max_steps": 1500,
    "train.learning_rate": 8e-3,
}
PLAIN_STACK: Keys = {"model.grouped": False}
TEACHER: Keys = {"teacher.mode": "average", "teacher.weight": 0.1}
MODULES: Keys = {"model.self_enhanced": True, "model.sliding_window": 1}
NOISE: Keys = {"teacher.noise": True}
DIVERGENCE: Keys = {"teacher.distillation": "divergence", "teacher.weight": 1}
MFEAM_ROWS = [
    Row("Two groups, no teacher", None, search=True),
    Row("Plain stack", 1, PLAIN_STACK, search=True),
    Row("Guided by each layer's change", 1, {"model.guide": "change"}),
    Row("Normalised guide", 1, {"model.guide": "normalized"}),
    Row("Plain teacher, weight 0.1", 1, TEACHER, "-2.2"),
    Row("Both modules, as in the paper", 5, MODULES, "+4.5"),
    Row("Both modules, in the student too", 5, MODULES | {"model.enhance_student": True}),
    Row("Weight 3", 5, {"teacher.weight": 3}),
    Row("Weight 3, teacher with noise", 5, {"teacher.weight": 3} | NOISE),
    Row("KL divergence, weight 1", 5, DIVERGENCE),
    Row("KL divergence, teacher with noise", 5, DIVERGENCE | NOISE),
    Row("That, with both modules", 11, MODULES),
    Row("Two groups, twice as long", 1, {"train.max_steps": 1800}),
    Row("Plain stack, twice as long", 13, PLAIN_STACK),
]
UNIVERSAL: Keys = {"model.shared_layers": True, "model.channel_attention": True}
UAT_ROWS = [
    Row("Base", None, search=True),
    Row("Universal attention", 1, UNIVERSAL, "+2.6", search=True),
    Row("Gate and universal attention", 2, {"model.gate": True}, "+8.7"),
    Row("Those, with the residual", 3, {"model.channel_residual": True}),
    Row("Gate", 1, {"model.gate": True}, "+1.0"),
    Row("Shared layers", 1, {"model.shared_layers": True}, "-0.7"),
    Row("Base, twice as long", 1, {"train.max_steps": 3000}),
    Row("Universal attention, twice as long", 7, UNIVERSAL, "+2.6"),
]
TABLES = {
    "mfeam": Table("mfeam-compact", "wide", MFEAM, MFEAM_ROWS),
    "uat": Table("uat-compact", "msrvtt", UAT, UAT_ROWS),
}


def run(table: Table, keys: Keys, data: Path, out: Path) -> dict:
    """Train one model unless its scores are there, and return them."""
    settings = json.dumps([table.recipe, table.source, keys], sort_keys=True)
    path = out / f"{hashlib.sha256(settings.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        scores = train_and_score(load_recipe(table.recipe, keys), data / table.source)
        write_atomically(path, json.dumps({"keys": keys} | scores).encode())
    return json.loads(path.read_text())


def best_rate(table: Table, keys: Keys, data: Path, out: Path) -> float:
    """Double or halve the rate until both its neighbours validate worse, with the first seed."""

    def loss(rate: float) -> float:
        tried = keys | {"train.learning_rate": rate, "train.seed": 0}
        return np.mean(run(table, tried, data, out)["validation_loss"])

    rate = keys["train.learning_rate"]
    for factor in (2, 0.5):
        while loss(rate * factor) < loss(rate):
            rate *= factor
    return rate


def difference(ours: list[dict], theirs: list[dict], score: str, digits: int) -> str:
    """Give the mean difference, paired by seed and by item, and its 95% interval.

    The seeds' and the items' variances add up, with the degrees of freedom of Welch and Satterthwaite.
    """
    gaps = np.array([each[score] for each in ours]) - [each[score] for each in theirs]  # [seeds, items]
    variances = np.array([stats.sem(gaps.mean(axis=1)), stats.sem(gaps.mean(axis=0))]) ** 2
    freedom = variances.sum() ** 2 / (variances**2 / (np.array(gaps.shape) - 1)).sum()
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    return f"{gaps.mean():+.{digits}f} ± {margin:.{digits}f}"


def print_table(table: Table, data: Path, out: Path) -> None:
    """Print each row as soon as it is trained. The first gives scores, and the others differences."""
    scores = {"validation_loss": 3, "loss": 3, "cider": 1}
    print(
        "| | Model | Against | Rate | Val cross-entropy | Test cross-entropy | Test CIDEr-D | Paper's CIDEr |"
    )
    print("|---" * 8 + "|")
    done: dict[int, list[dict]] = {}
    for number, row in enumerate(table.rows, 1):
        keys = (done[row.against][0]["keys"] if row.against else SHARED | table.keys) | row.keys
        rate = best_rate(table, keys, data, out) if row.search else keys["train.learning_rate"]
        seeded = [keys | {"train.learning_rate": rate, "train.seed": seed} for seed in range(SEEDS)]
        runs = done[number] = [run(table, each, data, out) for each in seeded]
        cells = [number, row.name, row.against or "", f"{rate:g}"]
        for score, digits in scores.items():
            if row.against:
                cells.append(difference(runs, done[row.against], score, digits))
            else:
                cells.append(f"{np.mean([each[score] for each in runs]):.{digits}f}")
        print("| " + " | ".join(map(str, [*cells, row.paper])) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    print_table(TABLES[given.table], given.data, given.out)


if __name__ == "__main__":
    main()
