"""Train the models of one ablation table in docs/results.md, and print the table.

    OMP_NUM_THREADS=1 python benchmarks/ablations.py mfeam DATA runs/ablations --jobs 2

DATA holds the datasets that `TABLES` names. Each row is trained at two rates, and then with two more seeds
at the rate that validated better. The models and their data are small enough to converge in minutes on one
core. The same command resumes.
"""

import argparse
import json
import multiprocessing
import os
import re
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import limner
from limner.config import END, PAD, START
from limner.datasets import Item, read_dataset
from limner.encoder.checkpoints import SIGLIP_2
from limner.encoder.images import stack_clips
from limner.english.wording import normalize
from limner.environment import Engine
from limner.loading.models import image_encoder
from limner.metrics import CiderD
from limner.metrics.scripts import tokenizer_for
from limner.pytorch.inference import load_network, start_search
from limner.store.feature_cache import read_features
from limner.store.model_folder import StoredModel, open_model
from limner.training.samples import evenly_spaced
from limner.writers.network import steer
from limner.writers.search import search

SEEDS = 3
VALIDATION_ITEMS = 500
SHARED = {
    "backbone.name": SIGLIP_2.config.name,
    "backbone.revision": SIGLIP_2.config.revision,
    "backbone.cpu_precision": "int8",
    "data.validation_items": VALIDATION_ITEMS,
    "model.dropout": 0,
    "text.vocabulary": 1000,
    "decoding.beam": 3,
    "decoding.max_tokens": 30,
    "train.device": "cpu",
    "train.batch_size": 64,
    "train.warmup_steps": 50,
    "train.label_smoothing": 0,
    "train.save_every": 10**6,
}


@dataclass(frozen=True)
class Table:
    """The first source is the one that is scored, and the first row is what the others are compared with."""

    recipe: str
    sources: list[str]
    rates: tuple[float, float]
    keys: dict[str, object]
    rows: dict[str, dict[str, object]]


def steps(count: int) -> dict[str, object]:
    """Only the last step is validated, because a small split would pick among checkpoints by chance."""
    return {"train.max_steps": count, "train.validate_every": count}


def size(width: int) -> dict[str, object]:
    return {"model.width": width, "model.feed_forward": 2 * width}


PLAIN = {"model.self_enhanced": False, "model.sliding_window": 0}
PAPER = {"model.sliding_window": 1}
GENTLE = {"model.sliding_window": 0.25}
IN_STUDENT = GENTLE | {"model.enhance_student": True}
LOGITS = {"teacher.distillation": "logits"}
MFEAM = size(64) | steps(2000) | {"data.train_items": 1500, "model.mlp_width": 128}
MFEAM |= {"model.encoder_layers": 0, "model.decoder_layers": 1, "model.enhance_student": False}

UAT = steps(3600) | {"data.train_items": 400, "model.frames": 4, "model.layers": 2, "model.feature_noise": 1}
BASE = size(48) | {"model.gate": False, "model.shared_layers": False, "model.channel_attention": False}
# Each row has the width at which its parameters are within 6% of the base model's.
UNIVERSAL = size(56) | {"model.gate": False}
WHOLE = size(44)

TABLES = {
    "mfeam": Table(
        "mfeam-compact",
        ["flickr8k", "text/flickr30k.jsonl"],
        (6e-3, 1.5e-2),
        MFEAM,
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
            "That, in the student too": IN_STUDENT,
            "That, with weight 0, as shipped": IN_STUDENT | {"teacher.weight": 0},
        },
    ),
    "mfeam-grid": Table(
        "mfeam-compact",
        ["flickr8k"],
        (6e-3, 1.5e-2),
        MFEAM | steps(1200) | {"model.features": "grid"},
        {
            "Plain teacher": PLAIN,
            "Both modules, as in the paper": PAPER,
            "Both, window at 0.25": GENTLE,
        },
    ),
    "uat": Table(
        "uat-compact",
        ["msrvtt", "text/msrvtt.jsonl"],
        (2e-3, 6e-3),
        UAT,
        {
            "Base": BASE,
            "Base, twice as long": BASE | steps(7200),
            "Gate": BASE | size(40) | {"model.gate": True},
            "Shared layers": BASE | size(60) | {"model.shared_layers": True},
            "Channel attention": BASE | size(44) | {"model.channel_attention": True},
            "Universal attention": UNIVERSAL,
            "That, with `channel_residual`": UNIVERSAL | {"model.channel_residual": True},
            "Gate and universal attention": WHOLE,
            "That, with feature noise 2": WHOLE | {"model.feature_noise": 2},
        },
    ),
}


@torch.no_grad()
def score(model: StoredModel, items: Sequence[Item]) -> dict[str, list[float]]:
    """Return each item's CIDEr-D, and the cross-entropy of its references, which is far less noisy."""
    config, tokenizer = model.config, model.tokenizer
    encoder = image_encoder(config.backbone, Engine("cpu").resolved())
    names, frames = config.model.inputs, config.model.frames
    entries = encoder.cache_files([item.source for item in items], frames)
    arrays = stack_clips([read_features(entry, names) for entry in entries], names, frames)
    features = {name: torch.from_numpy(values).float() for name, values in arrays.items()}
    network = load_network(model, torch.device("cpu"))

    found = search(start_search(network, features), config.decoding, steer(tokenizer, config.decoding))
    tokenize = tokenizer_for(item.captions for item in items)
    cider = CiderD([list(map(tokenize, item.captions)) for item in items])
    ciders = 100 * cider([tokenize(tokenizer.decode(each[0].tokens)) for each in found])
    losses = []
    for row, item in enumerate(items):
        encoded = tokenizer.encode(list(map(normalize, item.captions)))
        tokens = pad_sequence([torch.tensor([START, *each, END]) for each in encoded], True, PAD)
        logits = network({name: values[row, None] for name, values in features.items()}, tokens[:, :-1])
        losses.append(functional.cross_entropy(logits.mT, tokens[:, 1:], ignore_index=PAD).item())
    return {"cider": ciders.tolist(), "loss": losses}


def run(name: str, row: str, rate: float, seed: int, data: Path, out: Path) -> dict:
    """Train one model unless its result is there, and return its scores."""
    table = TABLES[name]
    folder = out / re.sub(r"[^\w.]+", "-", f"{name} {row} {rate} {seed}".lower())
    if not (result := folder / "result.json").exists():
        sources = [data / each for each in table.sources]
        keys = SHARED | table.keys | table.rows[row] | {"train.learning_rate": rate, "train.seed": seed}
        # These models never run in ONNX Runtime, and exporting their graphs would take a third of the time.
        with mock.patch("limner.training.best_model.export_model", return_value={}):
            model = open_model(limner.train(table.recipe, sources, folder, overrides=keys).model)
        log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
        dataset = read_dataset(sources[0])
        validation = evenly_spaced(dataset.with_media("val"), VALIDATION_ITEMS)
        scores = score(model, dataset.with_media("test")) | {
            "rate": rate,
            "validation_loss": np.mean(score(model, validation)["loss"]),
            "validations": [each for each in log if "student_cider" in each],
            "parameters": sum(values.size for values in model.read_weights().values()),
        }
        result.write_text(json.dumps(scores))
    return json.loads(result.read_text())


def run_row(pool: Executor, name: str, row: str, data: Path, out: Path) -> list[dict]:
    def run_all(settings: list[tuple[float, int]]) -> list[dict]:
        return [
            each.result() for each in [pool.submit(run, name, row, *each, data, out) for each in settings]
        ]

    tried = run_all([(rate, 0) for rate in TABLES[name].rates])
    best = min(tried, key=lambda each: each["validation_loss"])  # CIDEr would often choose by chance.
    return [best, *run_all([(best["rate"], seed) for seed in range(1, SEEDS)])]


def difference(row: np.ndarray, first: np.ndarray, digits: int) -> str:
    """Compare scores [seeds, items]. The 95% interval draws the seeds apart, and the items in pairs."""
    random = np.random.default_rng(0)
    means = [
        random.choice(
            random.choice(row, SEEDS).mean(0) - random.choice(first, SEEDS).mean(0), row.shape[1]
        ).mean()
        for _ in range(2000)
    ]
    figures = [row.mean() - first.mean(), *np.percentile(means, [2.5, 97.5])]
    return "{} ({} to {})".format(*(f"{each:+.{digits}f}" for each in figures))


def print_table(rows: dict[str, list[dict]]) -> None:
    """Give the first row's test scores, and how far the others' lie from them."""
    print("| | Parameters | Rate | Val, student | Val, teacher | Test CIDEr-D | Test cross-entropy |")
    print("|---" * 7 + "|")
    first = next(iter(rows.values()))
    for row, runs in rows.items():
        validation = [
            np.mean([each["validations"][-1].get(f"{role}_cider", 0) for each in runs])
            for role in ("student", "teacher")
        ]
        cells = [row, f"{runs[0]['parameters'] / 1e3:.0f}k", f"{runs[0]['rate']:g}"]
        cells += [f"{each:.1f}" if each else "" for each in validation]
        for name, digits in {"cider": 1, "loss": 3}.items():
            ours, theirs = (np.array([each[name] for each in some]) for some in (runs, first))
            cells.append(f"{ours.mean():.{digits}f}" if runs is first else difference(ours, theirs, digits))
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
    # glibc would hand each step's tensors back to the kernel, which slows such small models by a third.
    os.environ["MALLOC_TRIM_THRESHOLD_"] = os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**30)
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        print_table(run_table(pool, given.table, given.data, given.out))


if __name__ == "__main__":
    main()
