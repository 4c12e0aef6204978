"""Train the models of one ablation table in docs/results.md, and print the table.

    python benchmarks/ablations.py mfeam DATA runs/ablations --jobs 8

DATA holds the datasets that `TABLES` names. Each row is trained at two rates, and then with two more seeds
at the rate that validated better. The same command resumes.
"""

import argparse
import json
import multiprocessing
import re
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import limner
from limner.encoder.checkpoints import SIGLIP_2
from limner.store.model_folder import open_model

RATES = (1e-3, 3e-3)
SEEDS = 3
SHARED = {
    "backbone.name": SIGLIP_2.config.name,
    "model.width": 192,
    "model.feed_forward": 512,
    "text.vocabulary": 2000,
    "decoding.beam": 3,
    "train.warmup_steps": 100,
    "train.precision": "bf16",
    "train.save_every": 10**6,
}


@dataclass(frozen=True)
class Table:
    """The first source is the one that is scored, and the first row is what the others are compared with."""

    recipe: str
    sources: list[str]
    keys: dict[str, object]
    rows: dict[str, dict[str, object]]


def steps(count: int) -> dict[str, object]:
    return {"train.max_steps": count, "train.validate_every": count // 4}


PLAIN = {"model.self_enhanced": False, "model.sliding_window": 0}
PAPER = {"model.sliding_window": 1}
GENTLE = {"model.sliding_window": 0.25}
IN_STUDENT = GENTLE | {"model.enhance_student": True}
LOGITS = {"teacher.distillation": "logits"}
MFEAM = {"model.decoder_layers": 1, "model.enhance_student": False}

BASE = {"model.gate": False, "model.shared_layers": False, "model.channel_attention": False}
# One layer in place of four would have a third of the parameters, so these rows are wider.
SHARED_LAYERS = {"model.width": 352, "model.feed_forward": 1024}
UNIVERSAL = {"model.width": 312, "model.feed_forward": 896}

TABLES = {
    "mfeam": Table(
        "mfeam-compact",
        ["flickr8k", "text/flickr30k.jsonl"],
        MFEAM | steps(2000) | {"train.batch_size": 512},
        {
            "No teacher": PLAIN | {"teacher.mode": "none"},
            "No teacher, twice as long": PLAIN | {"teacher.mode": "none"} | steps(4000),
            "Plain teacher": PLAIN,
            "Self-enhanced module": {"model.sliding_window": 0},
            "Sliding window": PLAIN | PAPER,
            "Both modules, as in the paper": PAPER,
            "Both, window at 0.25": GENTLE,
            "That, with gamma 0.5": GENTLE | {"model.gamma": 0.5},
            "That, with weight 2": GENTLE | {"teacher.weight": 2},
            "That, distilling logits": GENTLE | LOGITS,
            "That, with `grouped` off": GENTLE | {"model.grouped": False},
            "Both in the student too": IN_STUDENT,
            "Both in the student too, distilling logits": IN_STUDENT | LOGITS,
        },
    ),
    "mfeam-grid": Table(
        "mfeam-compact",
        ["flickr8k"],
        MFEAM | steps(1400) | {"train.batch_size": 256, "model.features": "grid"},
        {
            "Plain teacher": PLAIN,
            "Both modules, as in the paper": PAPER,
            "Both, window at 0.25": GENTLE,
            "Both in the student too": IN_STUDENT,
        },
    ),
    "uat": Table(
        "uat-compact",
        ["msrvtt", "text/msrvtt.jsonl", "coco"],
        steps(1000)
        | {"train.batch_size": 512, "model.frames": 4, "model.feature_noise": 1, "data.weights": [1, 1, 0.1]},
        {
            "Base": BASE,
            "Gate": BASE | {"model.gate": True},
            "Shared layers": BASE | SHARED_LAYERS | {"model.shared_layers": True},
            "Universal attention": UNIVERSAL | {"model.gate": False},
            "Gate and universal attention": UNIVERSAL,
            "That, twice as long": UNIVERSAL | steps(2000),
            "That, with sinusoids at every step": UNIVERSAL | {"model.step_encoding": "sinusoids"},
            "That, with feature noise 2": UNIVERSAL | {"model.feature_noise": 2},
        },
    ),
}


def run(name: str, row: str, rate: float, seed: int, data: Path, out: Path) -> dict:
    """Train one model unless its result is there, and return its scores."""
    table = TABLES[name]
    folder = out / re.sub(r"[^\w.]+", "-", f"{name} {row} {rate} {seed}".lower())
    if not (result := folder / "result.json").exists():
        sources = [data / each for each in table.sources]
        keys = SHARED | table.keys | table.rows[row] | {"train.learning_rate": rate, "train.seed": seed}
        limner.train(table.recipe, sources, folder, overrides=keys)
        test = limner.evaluate(sources[0], folder, split="test", metrics=["cider"], runtime="torch").scores
        log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
        scores = {
            "rate": rate,
            "validations": [each for each in log if "student_cider" in each],
            "test": [round(each["cider"], 2) for each in test.per_item().values()],
            "parameters": sum(values.size for values in open_model(folder).read_weights().values()),
        }
        result.write_text(json.dumps(scores))
    return json.loads(result.read_text())


def best_validation(scores: dict, *roles: str) -> float:
    return max(each.get(f"{role}_cider", 0) for each in scores["validations"] for role in roles)


def run_row(pool: Executor, name: str, row: str, data: Path, out: Path) -> list[dict]:
    def run_all(settings: list[tuple[float, int]]) -> list[dict]:
        return [
            each.result() for each in [pool.submit(run, name, row, *each, data, out) for each in settings]
        ]

    tried = run_all([(rate, 0) for rate in RATES])
    best = max(tried, key=lambda each: best_validation(each, "student", "teacher"))
    return [best, *run_all([(best["rate"], seed) for seed in range(1, SEEDS)])]


def difference(row: np.ndarray, first: np.ndarray) -> str:
    """Compare scores [seeds, items]. The 95% interval draws the seeds apart, and the items in pairs."""
    random = np.random.default_rng(0)
    means = [
        random.choice(
            random.choice(row, SEEDS).mean(0) - random.choice(first, SEEDS).mean(0), row.shape[1]
        ).mean()
        for _ in range(2000)
    ]
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(
        row.mean() - first.mean(), *np.percentile(means, [2.5, 97.5])
    )


def print_table(rows: dict[str, list[dict]]) -> None:
    print("| | Parameters | Rate | Val, student | Val, teacher | Test, each seed | Against the first row |")
    print("|---" * 7 + "|")
    tests = [np.array([each["test"] for each in runs]) for runs in rows.values()]
    for (row, runs), test in zip(rows.items(), tests, strict=True):
        validation = [
            np.mean([best_validation(each, role) for each in runs]) for role in ("student", "teacher")
        ]
        cells = [row, f"{runs[0]['parameters'] / 1e6:.1f}M", f"{runs[0]['rate']:g}"]
        cells += [f"{each:.1f}" if each else "" for each in validation]
        cells += [", ".join(f"{each:.1f}" for each in test.mean(axis=1))]
        cells += ["" if test is tests[0] else difference(test, tests[0])]
        print("| " + " | ".join(cells) + " |")


def run_table(pool: Executor, name: str, data: Path, out: Path) -> dict[str, list[dict]]:
    rows = TABLES[name].rows
    with ThreadPoolExecutor(len(rows)) as waiters:
        return dict(
            zip(rows, waiters.map(lambda row: run_row(pool, name, row, data, out), rows), strict=True)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="models to train at a time")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        print_table(run_table(pool, given.table, given.data, given.out))


if __name__ == "__main__":
    main()
