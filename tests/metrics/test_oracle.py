"""Limner against pycocoevalcap, as a black box. It needs Java."""

import random
import shutil

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

import limner
from builders import TOKENS
from limner.datasets import read_dataset
from limner.metrics.ptb import tokenize_all

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="the official scorer needs Java")

WORDS = "a A the The dog dogs puppy man men runs running ran is on in next to beside sofa couch big large B"
ODDITIES = "St etc No U.S I o y can 1 25 3.5 1990 em com jpg é 's n't 'll &amp; -- ..."
MARKS = ".,'-.,'-\"/()[]:;!?&$#%@*+=<>_\\`\u2019\u2018\u201c\u201d\u2014\u2026£€½°"


@pytest.fixture(scope="module")
def official_meteor():
    return Meteor()


def official_tokens(captions_by_id):
    wrapped = {key: [{"caption": text} for text in texts] for key, texts in captions_by_id.items()}
    return PTBTokenizer().tokenize(wrapped)


def assert_equals_official(results, references, meteor):
    candidates, truths = (
        official_tokens({key: [text] for key, text in results.items()}),
        official_tokens(references),
    )
    scorers = {"meteor": meteor, "rouge_l": Rouge(), "cider": Cider()}
    expected = {name: scorer.compute_score(truths, candidates) for name, scorer in scorers.items()}
    for order, outcome in enumerate(zip(*Bleu(4).compute_score(truths, candidates), strict=True), 1):
        expected[f"bleu_{order}"] = outcome
    scores = limner.score(results, references)
    per_item = scores.per_item().values()
    for name, (total, values) in expected.items():
        assert [each[name] / 100 for each in per_item] == pytest.approx(list(values), abs=1e-8), name
        assert scores[name] == pytest.approx(100 * total, abs=1e-6), name


def noisy_captions(count, seed):
    """Words and marks run together at random."""
    generator = random.Random(seed)
    pieces = (
        [f"{word} " for word in WORDS.split()] * 3
        + WORDS.split()
        + ODDITIES.split()
        + list(MARKS)
        + [" "] * 20
    )
    return ["".join(generator.choices(pieces, k=generator.randint(1, 16))) for _ in range(count)]


def test_the_table_of_tokens():
    assert official_tokens({0: list(TOKENS)})[0] == list(TOKENS.values())


def test_tokens_of_captions_rich_in_punctuation():
    captions = [*noisy_captions(5000, seed=0), "end"]
    assert tokenize_all(captions) == official_tokens({0: captions})[0]


def test_scores_of_captions_rich_in_punctuation(official_meteor):
    captions = [f"a {caption}" for caption in noisy_captions(1600, seed=1)] + list(TOKENS)
    references = {str(key): captions[key * 3 : key * 3 + 3] for key in range(len(captions) // 3)}
    results = {key: texts[0][:20] + texts[1][10:] for key, texts in references.items()}
    assert_equals_official(results | {"0": references["0"][1]}, references, official_meteor)


@pytest.mark.parametrize(("name", "count"), [("flickr8k", 1000), ("msrvtt", 300), ("msvd", 70)])
def test_scores_of_one_persons_captions_against_the_others(data, official_meteor, name, count):
    items = read_dataset(data / name, find_media=False).items[:count]
    results, references = (
        {item.id: item.captions[0] for item in items},
        {item.id: item.captions[1:] for item in items},
    )
    assert_equals_official(results, references, official_meteor)


def test_tokens_of_every_public_caption(data):
    sources = [data / name for name in ("flickr8k", "coco", "msrvtt", "msvd", "msvd/video_corpus.csv")]
    sources += [*data.glob("text/*.jsonl"), *data.glob("scoring/*_re*.json")]
    datasets = [read_dataset(source, find_media=False) for source in sorted(sources)]
    captions = [caption for dataset in datasets for item in dataset.items for caption in item.captions]
    pairs = zip(tokenize_all(captions), official_tokens({0: captions})[0], strict=True)
    assert len(captions) > 400_000
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
