"""Train a small model for each row of the ablation tables in docs/results.md, and print the tables.

    python benchmarks/ablations.py mfeam DATA/flickr8k runs/ablations
    python benchmarks/ablations.py uat DATA/msrvtt runs/ablations

It resumes. Several copies started with --train-only share the rows among themselves; a last call prints.
"""

import argparse
import json
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import limner
from limner.datasets import read_dataset
from limner.metrics.measure import Measure, middle_95
from limner.store.model_folder import open_model

SMALL = {
    "model.width": 192,
    "model.feed_forward": 512,
    "text.vocabulary": 2000,
    "decoding.beam": 3,
    "train.batch_size": 64,
    "train.epochs": 2,
    "train.learning_rate": 2e-3,
    "train.warmup_steps": 60,
    "train.validate_every": 10**6,  # Validate only at the end, so that no step is picked by its score.
}
PLAIN_TEACHER = {
    "model.features": "grid",
    "model.decoder_layers": 1,
    "model.self_enhanced": False,
    "model.sliding_window": 0,
    "model.enhance_student": False,
}
BOTH_MODULES = PLAIN_TEACHER | {"model.self_enhanced": True, "model.sliding_window": 1}
BASE = {"model.gate": False, "model.shared_layers": False, "model.channel_attention": False}
# The first row of each table is what the others are compared with.
ROWS = {
    "mfeam": {
        "Plain teacher": PLAIN_TEACHER,
        "No teacher": PLAIN_TEACHER | {"teacher.mode": "none"},
        "Self-enhanced module": PLAIN_TEACHER | {"model.self_enhanced": True},
        "Sliding window": PLAIN_TEACHER | {"model.sliding_window": 1},
        "Both modules": BOTH_MODULES,
        "Window at strength 0.25": PLAIN_TEACHER | {"model.sliding_window": 0.25},
        "Window in the student too": PLAIN_TEACHER
        | {"model.sliding_window": 1, "model.enhance_student": True},
        "Both in the student too": BOTH_MODULES | {"model.enhance_student": True},
    },
    "uat": {
        "Base": BASE,
        "Gate": BASE | {"model.gate": True},
        "Shared layers alone": BASE | {"model.shared_layers": True},
        "Universal attention": {"model.gate": False},
        "Both": {},
    },
}


def train(model: str, row: str, seed: int, data: Path, out: Path) -> Path:
    folder = out / f"{model}-{row.lower().replace(' ', '-')}-{seed}"
    limner.train(f"{model}-compact", data, folder, overrides=SMALL | ROWS[model][row] | {"train.seed": seed})
    return folder


def test_ciders(run: Path, data: Path) -> np.ndarray:
    scores = limner.evaluate(data, run, split="test", metrics=["cider"], runtime="torch").scores
    return np.array([each["cider"] for each in scores.per_item().values()])


def milliseconds_a_caption(run: Path, data: Path) -> float:
    """Time captioning from cached features, as the best of three passes over 64 items."""
    paths = [item.path for item in read_dataset(data).with_media("val")][:64]
    captioner, times = limner.load(run, runtime="torch"), []
    for _ in range(3):
        started = time.perf_counter()
        list(captioner.caption_cached(paths))
        times.append(time.perf_counter() - started)
    return 1000 * min(times) / len(paths)


def with_interval(values: np.ndarray, sign: str = "") -> str:
    """Format the mean and its 95% bootstrap interval over the items."""
    measure = Measure.mean_of(values / 100)  # A measure multiplies by 100, which these scores have had.
    low, high = middle_95(measure.bootstrap(samples=2000, seed=0))
    return f"{values.mean():{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"


def validation(runs: list[Path], role: str) -> str:
    ends = [json.loads((run / "log.jsonl").read_text().splitlines()[-1]) for run in runs]
    return f"{np.mean([end[f'{role}_cider'] for end in ends]):.1f}" if f"{role}_cider" in ends[0] else ""


def print_table(runs_by_row: dict[str, list[Path]], data: Path) -> None:
    print(
        "| | Val, student | Val, teacher | Test CIDEr | Against the first row | Parameters | ms a caption |"
    )
    print("|---" * 7 + "|")
    first = None
    for row, runs in runs_by_row.items():
        ciders = np.mean([test_ciders(run, data) for run in runs], axis=0)
        gain = "" if first is None else with_interval(ciders - first, "+")
        first = ciders if first is None else first
        parameters = sum(values.size for values in open_model(runs[0]).read_weights().values())
        cells = [row, validation(runs, "student"), validation(runs, "teacher"), with_interval(ciders), gain]
        cells += [f"{parameters / 1e6:.2f}M", f"{milliseconds_a_caption(runs[0], data):.1f}"]
        print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=ROWS)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=1, help="runs to average for each row")
    parser.add_argument("--train-only", action="store_true")
    given = parser.parse_args()
    runs: dict[str, list[Path]] = {row: [] for row in ROWS[given.model]}
    for seed in range(given.seeds):
        for row in runs:
            with suppress(*[limner.TrainingError] * given.train_only):  # Another copy is training this row.
                runs[row].append(train(given.model, row, seed, given.data, given.out))
    if not given.train_only:
        print_table(runs, given.data)


if __name__ == "__main__":
    main()
