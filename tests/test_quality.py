"""The shipped image model on real pictures that its network never learned. It must not get clearly worse."""

import json

import numpy as np
import pytest

import limner
from limner.english.phrases import claims_something
from limner.english.wording import in_american, split_words
from limner.english.words import NEUTRAL


def claims(text):
    words = split_words(in_american(text.lower()))
    return {NEUTRAL.get(each, each).removesuffix("s") for each in words if claims_something(each)}


@pytest.fixture(scope="module")
def described(data):
    """Pairs of a caption and the claims of its picture's reference."""
    rows = map(json.loads, (data / "wide/metadata.jsonl").read_text().splitlines())
    rows = [each for each in rows if each["split"] == "val"][::15]
    captions = limner.load("mfeam").caption_many(
        [data / "wide" / each["file_name"] for each in rows], keywords=5
    )
    return [(caption, claims(row["caption"])) for caption, row in zip(captions, rows, strict=True)]


def test_captions_say_much_of_what_the_references_do_and_little_else(described):
    shared = sum(len(claims(caption.text) & reference) for caption, reference in described)
    assert shared / sum(len(reference) for _, reference in described) > 0.3
    assert shared / sum(len(claims(caption.text)) for caption, _ in described) > 0.5
    assert np.mean([len(caption.text.split()) <= 3 for caption, _ in described]) < 0.25


def test_many_keywords_are_in_the_references_too(described):
    found = [bool(claims(each) & reference) for caption, reference in described for each in caption.keywords]
    assert np.mean(found) > 0.38
    assert len(found) > 3.5 * len(described)
