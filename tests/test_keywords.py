"""Keywords, with the shipped model and its real backbone."""

import csv
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import limner
from builders import EXAMPLES, read_jsonl, run_limner, run_slim
from limner import CaptionJob, CaptionOptions, DataError, UsageError
from limner.concepts.forms import form_prompts
from limner.encoder.checkpoints import SIGLIP_2
from limner.english.concepts import LIST, all_concepts, lineage
from limner.english.words import BARRED, NEUTRAL
from limner.environment import Engine
from limner.loading.models import concept_index, text_encoder

PHOTO, CLIP = EXAMPLES / "photo.jpg", EXAMPLES / "clip.mp4"
GERMAN = ["Fahrrad", "Katze", "Käsekuchen", "Kamera"]


@pytest.fixture(scope="module")
def captioner():
    return limner.load()


@pytest.fixture(scope="module")
def cat(captioner):
    return captioner.embed(PHOTO)


@pytest.fixture(scope="module")
def index():
    return concept_index(SIGLIP_2.config, Engine("cpu").resolved())


@pytest.fixture
def folder(tmp_path):
    shutil.copy(PHOTO, tmp_path)
    return tmp_path


def test_keywords_name_the_subject_and_change_nothing_else(captioner, cat):
    plain, tagged = captioner.caption(cat), captioner.caption(cat, CaptionOptions(keywords=5))
    assert (plain.keywords, "keywords" in plain.to_record()) == (None, False)
    assert tagged.to_record() == plain.to_record() | {"keywords": list(tagged.keywords)}
    assert "cat" in tagged.keywords
    assert len(tagged.keywords) <= 5
    assert captioner.caption(cat, CaptionOptions(keywords=2)).keywords == tagged.keywords[:2]


def test_a_clip_gets_keywords_without_pytorch_or_a_network(captioner):
    expected = captioner.caption(CLIP, CaptionOptions(keywords=3))
    assert re.search("photographer|camera|tripod", " ".join(expected.keywords))
    assert (
        run_slim("caption", CLIP, "--keywords", 3).stdout
        == f"{expected.text}\t{', '.join(expected.keywords)}\n"
    )


def directions(*texts):
    return text_encoder(SIGLIP_2.config, Engine("cpu").resolved()).directions(texts)


def test_the_shipped_embeddings_belong_to_the_shipped_names(index):
    assert len(index.concepts) == len(LIST.read_text().splitlines()) >= 9_000
    names = ["aardvark", "lighthouse", "teapot", "zebra"]
    cosines = index.cosines(directions(*(all_concepts()[each].prompt for each in names)))
    assert [index.concepts[each].name for each in cosines.argmax(axis=1)] == names
    assert index.forms.shape == (len(form_prompts()), 768)
    assert index.forms[-1] @ directions(*form_prompts()[-1])[0] > 0.98


def test_the_list_holds_no_barred_word_and_names_people_without_gender():
    barred = Path(__file__).with_name("barred_words.txt").read_text().split()
    tags = [
        line.split(", ")[0] for line in LIST.with_name("tags.txt").read_text().splitlines() if line[:1] != "#"
    ]
    assert NEUTRAL.keys().isdisjoint(" ".join(tags).split())
    words = {word for name in [*all_concepts(), *tags] for word in re.split("[ '-]", name.lower())}
    assert words & {*barred, *BARRED} == set()
    people = " ".join(each.name for each in all_concepts().values() if each.kind == "person")
    assert not re.search(r"(man|men|boy|girl|lady|ess)\b", people)


def test_a_face_with_a_name_gets_no_keyword_that_is_one(index):
    """The text tower stands in for portraits, whose embeddings lie near those of their sitters' names."""
    names = "Dita Britt Heather Clegg Ling Mei Sang Mack Jasmine Robin Rose Martin Daisy Holly Jay"
    scores = index.scores(directions(*(f"a photo of {name}" for name in names.split())))
    offered = {index.concepts[place].name.title() for row in scores for place in np.argsort(-row)[:40]}
    assert offered.isdisjoint(names.split())


def test_a_concept_has_the_parent_of_its_everyday_sense():
    ancestors = {
        name: {each.name for each in lineage(all_concepts()[name])} for name in ("peacock", "dolphin")
    }
    assert ("bird" in ancestors["peacock"], "fish" in ancestors["dolphin"]) == (True, False)


def test_concepts_have_their_grammar_and_their_ancestors():
    concepts = all_concepts()
    phrases = ["an apple", "a ukulele", "rice", "scissors"]
    assert [concepts[each.split()[-1]].phrase for each in phrases] == phrases
    assert [concepts[each].plural for each in ("wolf", "rice", "child")] == ["wolves", "", "children"]
    assert {"dog", "animal"} < {each.name for each in lineage(concepts["beagle"])}
    assert max(len(list(lineage(each))) for each in concepts.values()) < 10  # Every parent is in the list.


def test_an_animal_that_fits_worse_than_a_person_is_never_offered(index):
    mixes = np.array([[0.6, 0.4], [0.1, 0.9]]) @ directions("a photo of a person", "a photo of a gorilla")
    person, gorilla = index.scores(mixes)
    assert person[index.places["gorilla"]] == -np.inf
    assert index.concepts[gorilla.argmax()].kind == "animal"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_vocabulary_file_as_people_save_it_equals_the_list(tmp_path, encoding):
    text = '\r\nFahrrad \r\n\r\n"Katze",\r\n Käsekuchen\t\r\nKamera\r\nKatze'
    (tmp_path / "words.txt").write_bytes(text.encode(encoding))
    assert CaptionOptions(vocabulary=tmp_path / "words.txt") == CaptionOptions(vocabulary=GERMAN, keywords=5)


def test_only_a_quoted_cell_of_a_vocabulary_loses_its_quotation_marks(tmp_path):
    (tmp_path / "words.txt").write_text('"Paris, Texas"\nRome, Italy\n"12"" record"\n"Stop" and "Go"\n"open')
    expected = ("Paris, Texas", "Rome, Italy", '12" record', '"Stop" and "Go"', '"open')
    assert CaptionOptions(vocabulary=tmp_path / "words.txt").vocabulary == expected


def test_a_vocabulary_is_chosen_from_as_it_is_written(captioner, cat):
    assert captioner.caption(cat, CaptionOptions(vocabulary=GERMAN)).keywords[0] == "Katze"
    assert captioner.caption(cat, CaptionOptions(vocabulary=["Bus", "tabby CAT"])).keywords == ("tabby CAT",)


def test_a_vocabulary_gives_only_what_is_likely_and_one_entry_of_a_line(captioner, cat):
    def keywords(*lines):
        return captioner.caption(cat, CaptionOptions(vocabulary=lines, keywords=5)).keywords

    assert set(keywords("cat", "tabby cat", "bus", "pizza", "beach")) == {"cat", "tabby cat"}
    assert keywords("dog|cat | tabby cat", "bus") in [("cat",), ("tabby cat",)]
    assert keywords("bus", "pizza", "beach") == keywords("Fahrrad | Hund", "Käsekuchen") == ()
    blank = np.full((64, 64, 3), 255, np.uint8)
    assert captioner.caption(blank, vocabulary=["bus", "pizza", "beach"]).keywords == ()


def test_the_best_entry_can_be_asked_for_even_if_none_fits(captioner, cat):
    assert captioner.caption(cat, vocabulary=["pizza", "dog", "bus"], always_best=True).keywords == ("dog",)
    with pytest.raises(UsageError, match="give --vocabulary too"):
        CaptionOptions(keywords=1, always_best=True)


def test_a_sidecar_has_no_tag_if_none_fits(folder, captioner, cat):
    CaptionJob(folder, format="sidecar", options=CaptionOptions(vocabulary=["bus"])).run()
    assert (folder / "photo.txt").read_text() == captioner.caption(cat).text.removesuffix(".") + "\n"


def test_keywords_tell_more_than_the_subject_and_are_no_list_of_rivals(captioner, cat):
    keywords = captioner.caption(cat, keywords=20).keywords
    concepts = [all_concepts()[each] for each in keywords if each in all_concepts()]
    assert sum(all_concepts()["cat"] in lineage(each) for each in concepts) <= 3
    assert "close-up" in keywords
    assert len(keywords) < 20


def test_a_long_vocabulary_goes_through_the_cache(captioner, cat, monkeypatch):
    monkeypatch.setattr("limner.encoder.texts._FEW_TEXTS", 1)
    options = CaptionOptions(vocabulary=["a lorry", "a cat", "a violin"], keywords=1)
    assert captioner.caption(cat, options).keywords == ("a cat",)
    monkeypatch.setattr("limner.runtime.onnx_runtime.OnnxTextTower.__call__", lambda *_: 1 / 0)
    assert limner.load().caption(cat, options).keywords == ("a cat",)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, "ohwx, {caption}, {tags}\n"), ({"keywords_only": True}, "ohwx, {tags}\n")],
)
def test_a_sidecar_has_the_keywords_as_tags(folder, captioner, cat, settings, expected):
    options = CaptionOptions(keywords=3)
    CaptionJob(folder, format="sidecar", options=options, prepend="ohwx,", **settings).run()
    found = captioner.caption(cat, options)
    text = expected.format(caption=found.text.removesuffix("."), tags=", ".join(found.keywords))
    assert (folder / "photo.txt").read_text() == text


def test_tables_have_them_and_a_formula_stays_text(folder):
    stream = io.StringIO()
    CaptionJob(folder, format="csv", options=CaptionOptions(vocabulary=["=cat", "=bus"], keywords=1)).run(
        stream
    )
    assert [row["keywords"] for row in csv.DictReader(io.StringIO(stream.getvalue()))] == ["'=cat"]


def test_a_job_resumes_only_with_the_same_vocabulary(folder):
    (words := folder / "words").write_text("\n".join(GERMAN))
    command = ["caption", folder, "--vocabulary", words, "--keywords", 1, "--output", folder / "out.jsonl"]
    assert run_limner(*command).returncode == 0
    assert read_jsonl(folder / "out.jsonl")[0]["keywords"] == ["Katze"]
    words.write_text("Hund")
    done = run_limner(*command)
    assert (done.returncode, "vocabulary" in done.stderr) == (2, True)


def test_wrong_calls(folder):
    (folder / "empty").write_text("\n \n")
    with pytest.raises(DataError, match="holds no keywords"):
        CaptionOptions(vocabulary=folder / "empty")
    with pytest.raises(DataError, match="no such file"):
        CaptionOptions(vocabulary="cat, dog")
    with pytest.raises(UsageError, match="keywords must be"):
        CaptionOptions(keywords=-1)
    with pytest.raises(UsageError, match="no place for keywords"):
        CaptionJob(folder, format="coco", options=CaptionOptions(keywords=1)).run()
    with pytest.raises(UsageError, match="--keywords-only needs"):
        CaptionJob(folder, format="sidecar", keywords_only=True).run()


def test_a_backbone_without_shipped_embeddings_makes_its_own(image_model):
    [keyword] = limner.load(image_model).caption(PHOTO, CaptionOptions(keywords=1)).keywords
    assert keyword in all_concepts()
