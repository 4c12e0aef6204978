"""The decoding options, on the shipped image model, which knows enough words to be steered."""

import json
import random
import re
from dataclasses import replace
from itertools import chain, product

import numpy as np
import pytest
from PIL import Image

import limner
from builders import EXAMPLES, caption_cached, run_limner
from limner import CaptionOptions, MediaError, UsageError
from limner.encoder.checkpoints import SIGLIP_2
from limner.english.wording import WordRules, repeats, split_words
from limner.english.words import FUNCTION_WORDS
from limner.environment import Engine
from limner.loading.models import text_encoder

PHOTO, CLIP = EXAMPLES / "photo.jpg", EXAMPLES / "clip.mp4"


@pytest.fixture(scope="module")
def describe():
    captioner = limner.load("mfeam")

    def texts(paths=(PHOTO,), **options):
        caption = [*caption_cached(captioner, paths, CaptionOptions(**options))][-1]
        if isinstance(caption, MediaError):
            raise caption
        return [caption.text, *(each.text for each in caption.alternatives)]

    return texts


def test_the_n_best_differ_and_start_with_the_best(describe):
    found = describe(count=4)
    assert (len(set(found)), found[0]) == (4, describe()[0])


def test_samples_depend_on_the_seed_and_not_on_the_batch(describe):
    uncut = {"sample": True, "count": 3, "check": False}
    drawn = describe(**uncut, seed=1)
    assert drawn == describe([CLIP, PHOTO], **uncut, seed=1) != describe(**uncut)
    assert len(set(drawn)) > 1


def test_a_prefix_is_continued(describe):
    [text] = describe(prefix="A close up of")
    assert text.startswith("A close up of ")
    assert "cat" in text


@pytest.mark.parametrize("sample", [False, True])
def test_banned_words_and_length_bounds_hold_for_every_caption(describe, sample):
    for text in describe(banned="Cat, kitten,on a", count=5, sample=sample):
        assert not {"cat", "kitten"} & set(split_words(text))
        assert " on a " not in text
    for text in describe(min_words=18, count=2, sample=sample):
        assert len(split_words(text)) >= 18
    for text in describe(max_words=4, count=3, sample=sample):
        assert len(split_words(text)) <= 4
        assert split_words(text)[-1] not in FUNCTION_WORDS


@pytest.mark.parametrize("model", ["mfeam", "uat"])
def test_an_option_that_does_not_bind_changes_nothing(model):
    captioner, draw = limner.load(model), random.Random(0)
    embeddings = [captioner.embed(each) for each in (PHOTO, CLIP)]
    for _ in range(20):
        embedding = draw.choice(embeddings)
        base = {"count": draw.randint(1, 3), "style": draw.choice([None, "coco", "flickr"])}
        base |= draw.choice([{"beam": draw.randint(1, 5)}, {"sample": True, "seed": draw.randrange(99)}])
        plain = captioner.caption(embedding, **base)
        captions = [split_words(each.text) for each in (plain, *plain.alternatives)]
        unused = sorted(
            {"dog", "cat", "sitting", "white", "the", "of"} - set(re.split(r"\W", " ".join(chain(*captions))))
        )
        loose = {
            "max_words": max(map(len, captions)) + draw.choice([0, 1, 1000]),
            "min_words": draw.randint(0, min(map(len, captions))),
            "banned": unused,
            "no_repeat": True,
        }
        chosen = dict(draw.sample(sorted(loose.items()), draw.randint(1, len(loose))))
        assert captioner.caption(embedding, **base, **chosen) == plain, (base, chosen)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("prefix", ["Ein Mann", "iPhone on a NASA desk", "Chelsea's"])
def test_a_prefix_keeps_its_capitals(describe, prefix, raw):
    assert describe(prefix=prefix, raw=raw)[0].rstrip(".").split()[: len(prefix.split())] == prefix.split()


def test_only_the_model_that_is_used_must_know_an_option():
    captioner = limner.load()
    assert captioner.caption(CLIP, style="msvd") == limner.load("uat").caption(CLIP, style="msvd")
    assert captioner.caption(PHOTO, check=True) == captioner.caption(PHOTO)
    with pytest.raises(UsageError, match="no style 'msvd'"):
        captioner.caption(PHOTO, style="msvd")

    done = [run_limner("caption", *each, "--style", "msvd") for each in ([CLIP], [PHOTO], [PHOTO, CLIP])]
    assert [(each.returncode, len(each.stdout.splitlines())) for each in done] == [(0, 1), (2, 0), (1, 1)]
    assert "photo.jpg: the model has no style 'msvd'" in done[2].stderr


def test_mistakes_in_a_python_call_are_named(image_model):
    captioner, picture = limner.load(image_model), np.zeros((8, 8, 3), np.uint8)
    with pytest.raises(UsageError, match="must be CaptionOptions, not dict"):
        captioner.caption(picture, {"beam": 2})
    with pytest.raises(UsageError, match="must be CaptionOptions, not dict"):
        limner.CaptionJob(PHOTO, options={"beam": 2}).run()
    with pytest.raises(UsageError, match="no option 'max_word'"):
        captioner.caption(picture, max_word=2)
    for one in (picture, picture[..., 0], Image.fromarray(picture), captioner.embed(picture)):
        with pytest.raises(UsageError, match="use caption for one"):
            captioner.caption_many(one)
    assert len(list(captioner.caption_many(np.stack([picture] * 2)))) == 2
    assert len(list(captioner.caption_many(np.array([str(PHOTO)])))) == 1


def test_a_caption_that_is_pushed_to_ramble_repeats_no_phrase(describe):
    def has_repeat(**options):
        captions = map(split_words, describe(min_words=30, count=8, style="coco", **options))
        return any(repeats(words[:end]) for words in captions for end in range(len(words) + 1))

    assert (has_repeat(no_repeat=False), has_repeat(no_repeat=True)) == (True, False)


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [
        ("a cup of tea next to a cup", False),
        ("broccoli and broccoli", False),
        ("a black dog and a brown dog", True),
        ("a man in a hat in a", True),
        ("a hot-DOG stand with a Bun", False),
        ("a bunch", True),
        ("fish and chips", False),
        ("fish or chips", True),
    ],
)
def test_the_rules_by_hand(text, is_allowed):
    assert WordRules(banned=["bun", "Fish and chips"], no_repeat=True).allows(text, ends=False) == is_allowed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "count must be"),
        ({"seed": 3}, "give --sample too"),
        ({"sample": True, "temperature": 0}, "above 0"),
        ({"min_words": 5, "max_words": 4}, "no room"),
        ({"banned": ["?"]}, "only words"),
        ({"style": "haiku"}, "no style 'haiku'"),
    ],
)
def test_impossible_options_are_refused(describe, options, message):
    with pytest.raises(UsageError, match=message):
        describe(**options)


def test_the_command_line_takes_them():
    done = run_limner(
        "caption",
        PHOTO,
        "-n",
        2,
        "--ban",
        "cat",
        "--ban",
        "dog",
        "--prefix",
        "A photo of",
        "--append",
        "#x",
        "--format",
        "jsonl",
    )
    record = json.loads(done.stdout)
    for each in (record, *record["alternatives"]):
        assert each["caption"].startswith("A photo of")
        assert each["caption"].endswith(". #x")
        assert not {"cat", "dog"} & set(split_words(each["caption"]))
    assert run_limner("caption", PHOTO, "-n", 2, "--format", "csv").returncode == 2


def test_best_quality_ranks_five_candidates_by_confidence_and_match():
    plain = limner.load("mfeam", precision="fp32")
    texts = text_encoder(SIGLIP_2.config, Engine("cpu", "onnx", "fp32"))
    options, changed = CaptionOptions(count=5, raw=True, check=False), False
    best_quality = limner.load("mfeam", quality="best")
    for path, style in product((PHOTO, CLIP), (None, "coco", "flickr")):
        embedding, options = plain.embed(path), replace(options, style=style)
        found = plain.caption(embedding, options)
        candidates = [found, *found.alternatives]
        cosines = texts.directions([each.text for each in candidates]) @ embedding.vector
        scores = np.log([each.confidence for each in candidates]) + 10 * cosines
        best = best_quality.caption(embedding, options)
        ranked = [each.text for each in (best, *best.alternatives)]
        assert ranked == [candidates[place].text for place in np.argsort(-scores)]
        changed |= ranked != [each.text for each in candidates]
    assert changed


def test_each_word_has_the_probability_of_its_tokens():
    captioner = limner.load("mfeam")
    caption = captioner.caption(PHOTO, CaptionOptions(prefix="A close up of", count=2))
    for each in (caption, *caption.alternatives):
        assert [word.text for word in each.words] == each.text.split()
        assert [word.probability for word in each.words[:4]] == [1, 1, 1, 1]
        # The last word of a copied name has the probability of the whole.
        assert all(0 < word.probability < 1 for word in each.words[4:] if word.text != "tabby")
    after_a = captioner.caption(PHOTO, CaptionOptions(prefix="A close up of a"))
    assert after_a.words[-1].text == caption.words[-1].text == "cat."
    assert after_a.words[-1].probability == pytest.approx(caption.words[-1].probability, abs=1e-4)
