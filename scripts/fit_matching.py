"""Fit the limit at which a search matches well, and check it on other pictures.

    python scripts/fit_matching.py DATA

It fits to wide/'s val pictures, which the word probe did not learn, and writes concepts/matching.json. Then
it checks the result on coco/'s val photos. A thing is present in a library if a picture's captions name it,
and absent if none names it or a relative. Run it again after the word probe or the concepts have changed.
"""

import json
import random
import string
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fitting import observe
from mfeam_data import read

from limner.concepts import matching
from limner.datasets import read_dataset
from limner.english.concepts import Concept, lineage, named_concepts
from limner.english.wording import split_words
from limner.loading.judges import open_tagger
from limner.loading.models import concept_index, text_encoder

SIZES, LIBRARIES = (10, 30, 100, 300, 1000), 12


class Query(NamedTuple):
    """The masks say in which pictures it is, and in which it may be."""

    text: str
    kind: str
    present: np.ndarray
    possible: np.ndarray


def things_in(caption: str) -> set[Concept]:
    return {
        each
        for each in named_concepts(split_words(caption))
        if each and each.kind not in ("person", "activity")
    }


def name_queries(things: list[Concept], captions: list[list[str]], least: int) -> list[Query]:
    """A thing is in a picture if `least` of its captions name it."""
    counts = [Counter(thing for caption in each for thing in things_in(caption)) for each in captions]
    broader = [{above for thing in each for above in lineage(thing)} for each in counts]
    texts = [" ".join(each).lower() for each in captions]

    def query(thing: Concept) -> Query:
        possible = [
            thing in above or thing.name.lower() in text or any(each.name == thing.parent for each in named)
            for above, text, named in zip(broader, texts, counts, strict=True)
        ]
        return Query(
            thing.name, "name", np.array([each[thing] >= least for each in counts]), np.array(possible)
        )

    return list(map(query, things))


def phrase_queries(phrases: dict[int, str], captions: list[list[str]]) -> list[Query]:
    """Each is in its own picture, and may be in any that has one of its things."""
    things = [things_in(" ".join(each)) for each in captions]
    return [
        Query(text, "phrase", np.arange(len(things)) == at, np.array([bool(its & each) for each in things]))
        for at, text in phrases.items()
        if (its := things_in(text))
    ]


def nonsense(seed: int, pictures: int) -> list[Query]:
    chance, nowhere = random.Random(seed), np.zeros(pictures, bool)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 7))) for _ in range(45)]
    texts = words[:15] + [f"{one} {other}" for one, other in zip(words[15:30], words[30:], strict=True)]
    return [Query(text, "nonsense", nowhere, nowhere) for text in texts]


def trials(paths: list[Path], queries: list[Query], sizes: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Search random libraries. Return each trial's best score, the limit's features, and what was true."""
    model, seen = observe("mfeam", paths)
    backbone, engine = model.encoder.config, model.encoder.engine
    pictures = np.stack([each.embedded.vector for each in seen])
    vectors = text_encoder(backbone, engine).cached_directions([each.text for each in queries])
    index, probe = concept_index(backbone, engine), open_tagger(backbone)[1]
    chance, rows = np.random.default_rng(0), []
    libraries = {
        size: [chance.choice(len(paths), size, replace=False) for _ in range(LIBRARIES)] for size in sizes
    }
    for query, vector in zip(queries, vectors, strict=True):
        aim, group = matching.with_probe(vector, query.text, probe)
        scores = pictures @ aim.direction + aim.offset
        for size in sizes:
            features = matching.features_of(vector, index, size)
            for chosen in libraries[size]:
                if (is_present := query.present[chosen].any()) or not query.possible[chosen].any():
                    rows.append((group, query.kind, size, is_present, scores[chosen].max(), features))
    names = ("group", "kind", "size", "is_present", "score", "features")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def fit(found: dict[str, np.ndarray], group: str) -> list[float]:
    """A logistic regression, in which what is present weighs as much as what is absent, at each size."""
    chosen = {name: values[found["group"] == group] for name, values in found.items()}
    cells = list(zip(chosen["kind"], chosen["size"], chosen["is_present"], strict=True))
    counts, shares = Counter(cells), {"name": 1, "phrase": 0.5, "nonsense": 0.3}
    weights = np.array([shares[cell[0]] / counts[cell] for cell in cells])
    weights *= (chosen["kind"] == "name") | (group == "text")
    inputs = np.column_stack([chosen["score"], chosen["features"]])
    slopes = np.zeros(inputs.shape[1])
    for _ in range(20):
        chances = 1 / (1 + np.exp(-inputs @ slopes))
        curvature = (inputs.T * weights * chances * (1 - chances)) @ inputs
        slopes += np.linalg.solve(curvature, inputs.T @ (weights * (chosen["is_present"] - chances)))
    return (-slopes[1:] / slopes[0]).round(4).tolist()


def report(name: str, found: dict[str, np.ndarray], weights: dict[str, list[float]]) -> None:
    limits = np.vecdot(found["features"], [weights[each] for each in found["group"]])
    print(f"{name}: the share that match well, if present / if absent")
    for size in np.unique(found["size"]):
        cells = []
        for kind in ("name", "phrase", "nonsense"):
            here = (found["size"] == size) & (found["kind"] == kind)
            parts = [
                (found["score"] >= limits)[here & (found["is_present"] == each)] for each in (True, False)
            ]
            cells.append(
                f"{kind} " + " / ".join(f"{each.mean():.0%}" if len(each) else "-" for each in parts)
            )
        print(f"  {size:>5} pictures: {', '.join(cells)}")


def main(data: Path) -> None:
    rows, chance = read(data / "wide/metadata.jsonl"), random.Random(0)
    counts = Counter(
        each
        for row in [row for row in rows if row["split"] == "train"][::4]
        for each in things_in(row["caption"])
    )
    things = chance.sample(sorted(each for each in counts if counts[each] >= 3), 420)
    rows = [row for row in rows if row["split"].startswith("val")]
    captions = [[row["caption"]] for row in rows]
    phrases = {at: " ".join(rows[at]["phrases"][: 1 + at % 3]) for at in chance.sample(range(len(rows)), 100)}
    queries = name_queries(things, captions, 1) + phrase_queries(phrases, captions) + nonsense(0, len(rows))
    found = trials([data / "wide" / row["file_name"] for row in rows], queries, SIZES)
    weights = {group: fit(found, group) for group in ("word", "text")}
    matching.WEIGHTS.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")
    report("wide val, which it was fitted to", found, weights)

    items = read_dataset(data / "coco/dataset_coco.json").with_media("val")
    captions = [list(item.captions) for item in items]
    named = sorted({thing for each in captions for caption in each for thing in things_in(caption)})
    pictured = [each for each in name_queries(named, captions, 2) if each.present.any()]
    queries = chance.sample(pictured, 100) + name_queries(things[:200], captions, 2) + nonsense(1, len(items))
    queries += phrase_queries({at: captions[at][0] for at in range(40)}, captions)
    report("COCO val", trials([item.path for item in items], queries, (10, 30, 100, len(items))), weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
