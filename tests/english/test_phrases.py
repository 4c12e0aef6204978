"""Shortening leaves a sentence. In these captions "/n" marks a noun, "/m" a modifier and "/v" a verb."""

import pytest

from limner.english.concepts import all_concepts
from limner.english.people import without_twins
from limner.english.phrases import Part, agreeing, as_noun_phrase, as_text, without
from limner.english.words import Role

ROLES = {"n": Role.NOUN, "m": Role.MODIFIER, "v": Role.OTHER, "": Role.FUNCTION}
CONCEPTS = {each.plural: each for each in all_concepts().values()} | all_concepts()


def parse(text):
    marked = [word.partition("/")[::2] for word in text.split()]
    return [
        Part(word, (), ROLES[role], concept=CONCEPTS.get(word) if role == "n" else None)
        for word, role in marked
    ]


@pytest.mark.parametrize(
    ("text", "doubted", "expected"),
    [
        ("a teapot/n sitting/v on top of a table/n", "table", "a teapot"),
        ("a dog/n is running/v on a beach/n near a boat/n", "boat", "a dog is running on a beach"),
        ("a dog/n chasing/v a ball/n", "chasing", "a dog"),
        ("a red/m apple/n", "red", "an apple"),
        ("an old/m bus/n", "old", "a bus"),
        ("a large/m black/m and white/m cow/n", "white", "a large cow"),
        ("a red,/m white/m and blue/m kite/n", "white", "a kite"),
        ("a fish/n that is standing/v in the water/n", "standing", "a fish in the water"),
        ("a dog/n playing/v with a ball/n", "playing", "a dog with a ball"),
        ("two/m wolves/n are in the snow/n", "two", "a wolf is in the snow"),
        ("a bunch/n of apples/n next to each other", "bunch", "an apple"),
        ("a group/n of people/n on a pier/n", "group", "people on a pier"),
        ("a person/n in a red/m hat/n riding/v a horse/n", "hat", "a person riding a horse"),
        ("a plate/n of pasta/n", "pasta", "a plate"),
        ("a boat/n on a body/n of water/n", "water", "a boat"),
        ("a dog/n runs/v while a cat/n watches/v", "watches", "a dog"),
        ("a stove,/n a sink/n and a table/n", "sink", "a stove"),
        ("a cat/n on a bed/n", "cat", ""),
    ],
)
def test_a_word_takes_with_it_only_what_cannot_stand_alone(text, doubted, expected):
    parts = parse(text)
    assert as_text(agreeing(without(parts, [each.word for each in parts].index(doubted)))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a rice/n on a plate/n", "rice on a plate"),
        ("a rice/n bowl/n", "a rice bowl"),
        ("a scissors/n is on a table/n", "scissors are on a table"),
        ("a sheep/n is in a field/n", "a sheep is in a field"),
        ("a train/n that are laying/v on a track/n", "a train that is lying on a track"),
        ("young/m child/n", "a young child"),
        ("a picture of owl/n", "a picture of an owl"),
        ("a person/n and a person/n are talking/v", "two people are talking"),
        ("a person/n next to a person/n", "a person next to another person"),
        ("people/n and people/n on a beach/n", "people on a beach"),
    ],
)
def test_articles_and_verbs_agree(text, expected):
    assert as_text(agreeing(without_twins(parse(text)))) == expected


def test_a_sentence_becomes_what_a_painting_can_be_of():
    assert as_text(as_noun_phrase(parse("a dog/n is running/v on a beach/n"))) == "a dog running on a beach"
    assert as_text(as_noun_phrase(parse("a dog/n runs/v on a beach/n"))) == "a dog"
