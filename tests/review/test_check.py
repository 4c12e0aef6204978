"""The check of captions against their pictures, with the shipped model and its real backbone."""

import csv
import io
import random
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import limner
from builders import EXAMPLES, likeliest, read_jsonl, run_limner, run_slim
from limner import CaptionJob, CaptionOptions, UsageError
from limner.config import END
from limner.drafts import Draft
from limner.english.phrases import Part
from limner.english.wording import split_words
from limner.english.words import DETERMINERS, LINKS, NEUTRAL
from limner.jobs.records import RecordProcessor
from limner.loading.judges import open_probe
from limner.media.reader import read_media
from limner.review.check import Check
from limner.store.model_folder import open_model
from limner.writers.network import NetworkWriter

PHOTO = EXAMPLES / "photo.jpg"


@pytest.fixture(scope="module")
def captioner():
    return limner.load("mfeam")


@pytest.fixture(scope="module")
def cat(captioner):
    return captioner.embed(PHOTO)


@pytest.fixture(scope="module")
def cameraman(captioner):
    return captioner.embed(read_media(EXAMPLES / "clip.mp4").frames[0])


def check_of(captioner, embedding, *lines):
    """The check of drafts that are given with bars between their phrases."""
    [seen] = captioner.models.image.observe([embedding])
    [drafts] = captioner.models.image.writer.write([seen], CaptionOptions())
    found = [
        Draft(
            [
                Part(word, (-1.0,), opens_phrase=bool(place and not at))
                for place, phrase in enumerate(line.split(" | "))
                for at, word in enumerate(phrase.split())
            ],
            0.5,
            is_phrased=True,
        )
        for line in lines
    ]
    return Check(replace(drafts, found=found), seen.evidence_by(drafts.probe), drafts.reviewer)


def texts_of(check, **options):
    return [each.text for each in check.best(CaptionOptions(**options))]


@pytest.mark.parametrize(
    "draft",
    [
        "a cat | riding a surfboard | in the ocean",
        "a purple cat | next to a pizza",
        "a dog | on a lawn",
        "a giraffe | holding an umbrella",
    ],
)
def test_what_the_picture_does_not_support_is_left_out(captioner, cat, draft):
    [text] = texts_of(check_of(captioner, cat, draft, "a close-up | of a cat | with a hat | on a bus"))
    assert "cat" in text
    assert not re.search("surfboard|ocean|purple|pizza|dog|giraffe|hat|bus", text)


def test_a_draft_is_cut_only_between_its_phrases(captioner, cat):
    texts = texts_of(check_of(captioner, cat, "a tabby kitten | with green eyes, | on a red mat"), count=9)
    assert {each for each in texts if "kitten" in each} == {
        "a tabby kitten",
        "a tabby kitten with green eyes",
        "a tabby kitten with green eyes, on a red mat",
    }


def test_support_falls_with_each_false_word(captioner, cat):
    drafts = ["a cat", "a purple cat", "a purple cat | on a surfboard"]
    true, false, worse = (check_of(captioner, cat, each).rated()[0].support for each in drafts)
    assert true > false > worse
    assert true > 0.8 > worse


def test_no_wording_of_any_draft_has_a_gender(captioner, cameraman):
    generator = random.Random(0)
    things = ["a cat", "a man", "a woman", "two men", "a girl with her camera", "a group of people"]
    joins = ["with", "and", "holding", "next to", "in front of"]
    for _ in range(20):
        first, *rest = generator.choices(things, k=3)
        draft = " | ".join([first, *(f"{generator.choice(joins)} {each}" for each in rest)])
        for text in texts_of(check_of(captioner, cameraman, draft), count=9):
            assert text.split()[-1] not in LINKS | DETERMINERS, (draft, text)
            assert NEUTRAL.keys().isdisjoint(text.split()), (draft, text)


@pytest.mark.parametrize("gender", [False, True])
@pytest.mark.parametrize(
    "draft", ["a black man", "an old asian woman", "a white person", "a fat photographer", "a man who is old"]
)
def test_nothing_is_said_of_a_persons_origin_or_body(captioner, cameraman, draft, gender):
    said = " ".join(texts_of(check_of(captioner, cameraman, draft, "a young man"), count=9, gender=gender))
    assert "young" in said
    assert not re.search("black|old|asian|white|fat", said)


def test_a_person_is_never_called_an_ape(captioner, cameraman):
    check = check_of(
        captioner, cameraman, "a gorilla | with a camera", "a tripod | and two monkeys", "a giraffe"
    )
    said = " ".join(texts_of(check, count=9))
    assert ("tripod" in said, "giraffe" in said, re.search("gorilla|monkey", said)) == (True, True, None)


def test_the_full_style_is_long_and_checked_without_pytorch(captioner, cameraman):
    plain, full = (captioner.caption(cameraman, style=each) for each in (None, "full"))
    assert len(full.text.split()) > max(len(plain.text.split()), 8)
    assert NEUTRAL.keys().isdisjoint(split_words(full.text))
    done = run_slim("caption", EXAMPLES / "clip.mp4", "--model", "mfeam", "--style", "full", "--gender")
    assert " man " in done.stdout


def test_gender_is_guessed_only_on_request(captioner, cameraman):
    def words(**options):
        return split_words(captioner.caption(cameraman, CaptionOptions(**options)).text)

    assert NEUTRAL.keys().isdisjoint(words())
    assert "man" in words(gender=True)
    assert "man" in words(style="coco")
    assert "man" in words(check=False)
    assert NEUTRAL.keys().isdisjoint(words(style="flickr", check=True))


class Insisting:
    """A network that would write these tokens, and any others only if it must."""

    items = 1

    def __init__(self, tokens, size):
        self._coming, self._size = iter(tokens), size

    def advance(self, tokens, parents, count):
        scores = np.full((*tokens.shape, self._size), -30, np.float32)
        scores[..., next(self._coming, END)] = 0
        return likeliest(scores, count)

    def keep(self, items):
        self.items = len(items)


@pytest.mark.parametrize(
    ("name", "options", "text", "is_allowed"),
    [
        *(("mfeam", {"style": style}, "a hobo on a bench", False) for style in ("coco", "flickr")),
        ("mfeam", {"check": False}, "a hobo", False),
        ("uat", {"style": "msrvtt"}, "a hobo", False),
        ("mfeam", {"check": False}, "a spicy dish", True),
        ("uat", {"check": False}, "a man is talking", False),
        ("uat", {"style": "msrvtt"}, "a man is talking", True),
    ],
)
def test_no_style_can_write_a_slur_and_no_default_a_guess_at_speech(
    captioner, cat, name, options, text, is_allowed
):
    model = open_model(name)
    [tokens] = model.tokenizer.encode([text])
    writer = NetworkWriter(model, lambda _: Insisting(tokens, len(model.tokenizer)), probe=open_probe(model))
    [drafts] = writer.write(captioner.models.image.observe([cat]), CaptionOptions(beam=1, **options))
    assert any(each.text == text for each in drafts.found) == is_allowed


@pytest.mark.parametrize("style", [None, "coco", "flickr"])
def test_a_record_has_support_and_form(captioner, cat, style):
    caption = captioner.caption(cat, CaptionOptions(style=style, count=3))
    record = caption.to_record()
    assert (record["form"], record["support"]) == ("photo", caption.support)
    assert all(
        0 < each["support"] < 1 and 0 < each["confidence"] <= 1 for each in [record, *record["alternatives"]]
    )
    assert len({caption.text, *(each.text for each in caption.alternatives)}) == 3
    assert " ".join(each.text for each in caption.words) == caption.text


def test_the_users_options_hold_after_the_cut(captioner, cat, cameraman):
    def text(embedding, **options):
        return captioner.caption(embedding, CaptionOptions(**options)).text

    assert text(cat, prefix="a woman on a surfboard").startswith("A woman on a surfboard")
    assert len(split_words(text(cat, min_words=12))) >= 12
    assert len(split_words(text(cat, max_words=3))) <= 3
    assert "cat" not in split_words(text(cat, banned="cat"))
    assert "person" not in split_words(text(cameraman, banned="person"))
    assert text(cat, sample=True, seed=1) == text(cat, sample=True, seed=1)


def bar_chart():
    picture = Image.new("RGB", (480, 320), "white")
    draw = ImageDraw.Draw(picture)
    draw.line([(50, 30), (50, 280), (460, 280)], "black", 2)
    draw.text((200, 8), "Sales by year", "black")
    for place, height in enumerate([90, 160, 120, 220, 190]):
        draw.rectangle([75 + 75 * place, 280 - height, 125 + 75 * place, 279], "steelblue")
        draw.text((87 + 75 * place, 288), str(2020 + place), "black")
        draw.text((22, 275 - 50 * place), str(50 * place), "black")
    return picture


def test_a_picture_that_is_no_photo_is_called_what_it_is(captioner):
    chart = captioner.caption(bar_chart())
    assert (chart.form, chart.text[:11]) == ("chart", "A bar chart")


def test_min_support_leaves_doubtful_captions_unwritten(tmp_path):
    limner.fetch()
    for name in ("photo.jpg", "clip.mp4"):
        shutil.copy(EXAMPLES / name, tmp_path)
    done = run_slim("caption", tmp_path, "--min-support", 0.95, "--output", tmp_path / "out.jsonl")
    clip, photo = read_jsonl(tmp_path / "out.jsonl")
    assert (done.returncode, clip["skipped"], "caption" in clip) == (0, "support below 0.95", False)
    assert "cat" in photo["caption"]

    stream = io.StringIO()
    summary = CaptionJob(PHOTO, format="csv", min_support=1).run(stream)
    [row] = csv.DictReader(io.StringIO(stream.getvalue()))
    assert (row["caption"], row["skipped"], row["form"]) == ("", "support below 1", "photo")
    assert float(row["support"]) == pytest.approx(summary.doubtful[0]["support"])


def test_min_support_leaves_a_caption_without_support_unwritten():
    processor = RecordProcessor(needs_times=False, min_confidence=0, min_support=0.5, prepend="", append="")
    record = processor.process({"path": "rex.jpg", "caption": "Rex on a sofa.", "confidence": 0.9})
    assert record == {"path": "rex.jpg", "confidence": 0.9, "skipped": "support unknown"}


def test_wrong_calls(image_model):
    with pytest.raises(UsageError, match="gives no support"):
        CaptionJob(PHOTO, model=image_model, min_support=0.5).run()
    done = run_limner("caption", PHOTO, "--min-support", 2)
    assert (done.returncode, "from 0 to 1" in done.stderr) == (2, True)


def test_a_bare_caption_is_likelier_to_be_true_than_to_be_usable(captioner, cat):
    drafts = check_of(captioner, cat, "an animal", "a close-up of a tabby cat").rated()
    bare, full = (each.as_candidate() for each in drafts)
    assert bare.usable < 0.5 < full.usable <= full.support
    assert bare.support > 0.5
    assert captioner.caption(cat).usable > 0.5
