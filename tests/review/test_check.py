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
from builders import EXAMPLES, read_jsonl, run_limner, run_slim
from limner import CaptionJob, CaptionOptions, UsageError
from limner.concepts.evidence import Evidence
from limner.concepts.match import Match
from limner.config import END
from limner.encoder.images import unit_length
from limner.english.concepts import lineage
from limner.english.phrases import Part, as_text
from limner.english.wording import WordRules, split_words
from limner.english.words import DETERMINERS, LINKS, NEUTRAL
from limner.jobs.records import RecordProcessor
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


def check_of(captioner, embedding):
    return Check(captioner.models.image.observe([embedding])[0].evidence)


def words_of(text):
    return list(map(Part, text.split()))


def checked(check, draft):
    return [as_text(each) for each in check.best([words_of(draft)], WordRules(), 1)]


@pytest.mark.parametrize(
    "draft",
    [
        "a cat riding a surfboard in the ocean",
        "a purple cat next to a pizza",
        "three cats",
        "a cat and a cat",
        "a dog",
        "a giraffe holding an umbrella",
    ],
)
def test_what_the_picture_does_not_support_is_cut(captioner, cat, draft):
    assert set(checked(check_of(captioner, cat), draft)) == {"a cat"}


def test_a_form_is_not_said_to_depict_itself(captioner, cat):
    check = check_of(captioner, cat)
    check.evidence.form = replace(check.evidence.form, name="drawing", phrase="a cartoon")
    assert checked(check, "a cat")[0] == "a cartoon of a cat"
    check.evidence.form = replace(check.evidence.form, phrase="a cat")
    assert checked(check, "a cat") == ["a cat"]


def test_support_falls_with_each_false_word(captioner, cat):
    check = check_of(captioner, cat)
    drafts = ["a cat", "a purple cat", "a purple cat on a surfboard"]
    true, false, worse = (check.support(check.rate(words_of(each))) for each in drafts)
    assert true > 0.8 > 0.3 > false > worse


def test_any_draft_leaves_a_caption_that_ends_well_and_has_no_gender(captioner, cat, cameraman):
    generator = random.Random(0)
    things = [
        "a cat",
        "a man",
        "a woman",
        "two men",
        "a black and white camera",
        "a group of people",
        "a field",
    ]
    joins = ["with", "and", "is standing on", "holding", "next to", "in front of", "while", "wearing"]
    for check in (check_of(captioner, cat), check_of(captioner, cameraman)):
        for _ in range(150):
            phrases = generator.choices(things, k=generator.randint(1, 3))
            draft = "".join(f" {generator.choice(joins)} {each}" for each in phrases).partition(phrases[0])
            for text in checked(check, draft[1] + draft[2]):
                assert text.split()[-1] not in LINKS | DETERMINERS, (draft, text)
                assert NEUTRAL.keys().isdisjoint(text.split()), (draft, text)


def test_a_picture_of_any_concept_has_a_subject(captioner, cat):
    index = check_of(captioner, cat).evidence.index
    relatives = [each for each in index.concepts if len({one.kind for one in lineage(each)}) > 1]
    for concept in relatives[::5] + index.concepts[::50]:
        evidence = Evidence(Match(unit_length(cat.vector + index.distinction(concept)), index))
        assert all(0 < evidence.of_concept(each) < 1 for each in [evidence.subject, *evidence.family_shares])


@pytest.mark.parametrize("count", [1, 9], ids=["cut", "uncut"])
@pytest.mark.parametrize(
    "draft", ["a black man", "an old asian woman", "a white person", "a fat photographer", "a man who is old"]
)
def test_nothing_is_said_of_a_persons_origin_or_body(captioner, cameraman, monkeypatch, draft, count):
    check = check_of(captioner, cameraman)
    monkeypatch.setattr(check.evidence, "of_word", lambda *_: 1.0)  # Only the policy stands in the way.
    said = " ".join(map(as_text, check.best([words_of(draft), words_of("a young man")], WordRules(), count)))
    assert "young" in said
    assert not re.search("black|old|asian|white|fat", said)


def test_a_person_is_never_given_an_animals_name(captioner, cameraman):
    assert "gorilla" not in " ".join(checked(check_of(captioner, cameraman), "a gorilla"))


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

    def advance(self, tokens, parents):
        scores = np.full((*tokens.shape, self._size), -30, np.float32)
        scores[..., next(self._coming, END)] = 0
        return scores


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
    writer = NetworkWriter(model, lambda _: Insisting(tokens, len(model.tokenizer)))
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
    assert (chart.form, chart.text) in [("chart", "A bar chart."), ("chart", "A chart.")]


def test_min_support_leaves_doubtful_captions_unwritten(tmp_path):
    limner.fetch()
    for name in ("photo.jpg", "clip.mp4"):
        shutil.copy(EXAMPLES / name, tmp_path)
    done = run_slim("caption", tmp_path, "--min-support", 0.9, "--output", tmp_path / "out.jsonl")
    clip, photo = read_jsonl(tmp_path / "out.jsonl")
    assert (done.returncode, clip["skipped"], "caption" in clip) == (0, "support below 0.9", False)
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
