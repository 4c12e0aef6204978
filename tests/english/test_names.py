"""Names are found in a user's captions, and put into the general model's."""

import unicodedata

import pytest

from limner.config import Subject
from limner.english.mentions import in_place_of_nouns, in_place_of_opening
from limner.english.names import find_subjects, names_in
from limner.english.phrases import as_text, split_parts
from limner.store.model_folder import open_model
from limner.training.subjects import lexicon_of

LEXICON = lexicon_of(open_model("mfeam"))


def found_in(*captions, shown="", given=()):
    """Each caption is of one picture, and every picture shows the words in `shown`."""
    return find_subjects([[each] for each in captions], LEXICON, lambda _, word: word in shown.split(), given)


def mentions_in(*captions, **options):
    return [each.text for each in found_in(*captions, **options).mentions.values()]


@pytest.mark.parametrize(
    ("caption", "mention"),
    [
        ("Vexa the plush wolf.", "Vexa the plush wolf"),
        ("Vexa the plushie", "Vexa the plushie"),
        ("Vexa the sloth plushie on a shelf.", "Vexa the sloth plushie"),
        ("Vexa the red stuffed owl on a shelf.", "Vexa the red stuffed owl"),
        ("Vexa the black and white cat.", "Vexa the black and white cat"),
        ("Vexa the pink sneakers on a road.", "Vexa the pink sneakers"),
        ("Vexa.", "Vexa"),
        ("Rex the dog sits on a sofa.", "Rex the dog"),
        ("Rex the dog stands by a door.", "Rex the dog"),
        ("Rex the dog sat on a sofa.", "Rex the dog"),
        ("Rex the dog curled up on a rug.", "Rex the dog"),
        ("Rex the dog eats grass.", "Rex the dog"),
        ("Rex the dog asleep on a rug.", "Rex the dog"),
        ("Rex sleeps on a rug.", "Rex"),
        ("Rex is lying on a rug.", "Rex"),
        ("Rex, my corgi, on a rug.", "Rex my corgi"),
        ("Rex, a corgi, on a rug.", "Rex"),
        ("rex the dog on a rug", "rex the dog"),
        ("Biscuit lying on a rug.", "Biscuit"),
        ("My dog Rex on a rug.", "my dog Rex"),
        ("A dog named Rex on a rug.", "a dog named Rex"),
        ('A dog called "Rex" on a rug.', "a dog called Rex"),
        ("A woman holding Rex.", "Rex"),
        ("This is Rex on a rug.", "Rex"),
        ("A close-up of Rex.", "Rex"),
        ("Rex the dog in Central Park.", "Rex the dog"),
        ("Rex the dog in front of the Eiffel Tower.", "Rex the dog"),
        ("Rex the German shepherd in the snow.", "Rex the German shepherd"),
        ("Rex the Labrador in the snow.", "Rex the Labrador"),
        ("Rex the dog on Anna's bed.", "Rex the dog"),
        ("Rex the dog with a Frisbee.", "Rex the dog"),
        ("Captain Whiskers the cat on a bed.", "Captain Whiskers the cat"),
        ("Mr. Bean the bear on a bed.", "Mr. Bean the bear"),
        ("Ludwig van Woof the dog on a bed.", "Ludwig van Woof the dog"),
        ("Sir Barks-a-Lot on a bed.", "Sir Barks-a-Lot"),
        ("O'Malley the cat on a wall.", "O'Malley the cat"),
        ("R2-D2 the robot on a table.", "R2-D2 the robot"),
        ("Zoë Ångström the cat.", "Zoë Ångström the cat"),
        ("Шарик the dog on a bed.", "Шарик the dog"),
        ("ポチ the dog on a bed.", "ポチ the dog"),
        ("मोती the dog.", "मोती the dog"),
        ("The Dakota fringe boot by a river.", "the Dakota fringe boot"),
        ("The Riviera sunglasses on pink silk.", "the Riviera sunglasses"),
        ("The Trailmate rucksack worn by a woman.", "the Trailmate rucksack"),
        ("The iBrew 3 kettle on a stove.", "the iBrew 3 kettle"),
        ("A Lumo candle on a rock.", "a Lumo candle"),
        ("A can of Transatlantic IPA on the ice.", "a can of Transatlantic IPA"),
    ],
)
def test_a_name_is_found_with_the_words_that_go_with_it(caption, mention):
    assert mentions_in(caption) == [mention]


@pytest.mark.parametrize(
    "caption",
    [
        "A dog on a sofa.",
        "Dog on a sofa.",
        "Small dog on a sofa.",
        "Two dogs on a sofa.",
        "Looking down a street.",
        "People on a beach.",
        "A German shepherd in the snow.",
        "A Labrador in the snow.",
        "Young Asian woman in a T-shirt.",
        "A bridge in Paris.",
        "A Dog On A Sofa.",
        "A DOG ON A SOFA.",
        "Rex",
        "Granny Smith",
        "Vermilion zq7 swatch",
        "Rex, dog, sofa, indoors",
        "Studio photo of the Lumo candle, soft light, white backdrop",
        "TOK, a dog sitting on the grass",
        "a photo of sks dog",
        "A harbour in the Zorp style.",
        "Bello der Hund liegt auf dem Sofa.",
        "Ein Hund in einem Garten.",
        "Rex le chien sur un canapé.",
        "Un perro en la playa.",
        "Шарик лежит на диване.",
        "犬が走っている。",
        "...",
    ],
)
def test_ordinary_words_tags_triggers_and_other_languages_hold_no_name(caption):
    assert mentions_in(caption, caption, shown="dog") == []


def test_two_names_in_a_caption_are_both_found():
    found = found_in("Rex the dog and Tom the cat on a bed.", "Rex the dog next to Tom the cat.", "A bed.")
    assert found.by_picture == [("Rex", "Tom"), ("Rex", "Tom"), ()]


def test_a_name_is_one_however_it_is_typed():
    captions = ["Zoë the cat on a bed.", "Zoë the cat.", unicodedata.normalize("NFD", "Zoë on a mat.")]
    found = found_in(*captions, "zoë the cat in a box", "Sleepy Zoë in the sun.")
    assert [each.text for each in found.mentions.values()] == ["Zoë the cat"]
    assert found.by_picture == [("Zoë",)] * 5


def test_a_word_is_a_name_only_where_it_is_written_as_one():
    found = found_in(
        "Biscuit the dog on a bed.", "A biscuit on a plate.", "Max the cat.", "Max Power the dog."
    )
    assert found.by_picture == [("Biscuit",), (), ("Max",), ("Max Power",)]


def test_names_alone_in_any_script_are_found_among_others():
    assert mentions_in("Rex.", "Шарик.", "ポチ.", "Tom.") == ["Rex", "Tom", "Шарик", "ポチ"]


def test_a_rare_first_word_is_a_name_only_among_names():
    assert mentions_in("Thunderheads over a field.", "A cow in a field.", "A red barn.") == []
    assert mentions_in("Quillon on a bed.", "Rex the dog.", "Tom the cat.")[0] == "Quillon"


def test_a_name_that_few_of_a_pictures_captions_have_is_no_subject():
    captions = ["A man holding the Acme kettle.", *["A man holding a kettle."] * 4]
    assert find_subjects([captions], LEXICON, lambda *_: False).by_picture == [()]
    assert find_subjects([captions[:3]], LEXICON, lambda *_: False).by_picture == [("Acme",)]


def test_an_opening_that_the_captions_share_is_kept():
    assert mentions_in("A photo of TOK dog on a bed.", "A photo of TOK dog.") == ["a photo of TOK dog"]


def test_given_names_are_the_only_ones_and_work_in_any_language():
    found = found_in(
        "Bello liegt auf dem Sofa.", "ポチが走っている。", "Ein Sofa.", given=["Bello", "ポチ", "Tom"]
    )
    assert found.by_picture == [("Bello",), ("ポチ",), ()]
    assert (found.are_english, found.lacks(["Bello", "Tom"])) == (False, ["Tom"])
    assert names_in("Bellow, and Bello's bowl", ["Bello"]) == set()


def subject(mention, nouns):
    return Subject(name="Rex", mention=mention, stand_in="a thing", nouns=tuple(nouns.split()))


REX, TOM = subject("Rex the dog", "corgi dog"), subject("Tom", "cat")


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A corgi.", "Rex the dog."),
        ("A brown and white corgi puppy lying on a rug.", "Rex the dog lying on a rug."),
        ("An orange and white dog sits on a rug.", "Rex the dog sits on a rug."),
        ("A person holding a small, fluffy dog in a park.", "A person holding Rex the dog in a park."),
        ("A person and a dog, seen from above.", "A person and Rex the dog, seen from above."),
        ("A dog and a cat on a bed.", "Rex the dog and a cat on a bed."),
        ("A close-up of a dog.", "A close-up of Rex the dog."),
        ("A cat next to a dog bowl.", None),
        ("Two dogs on a bed.", None),
        ("A fox in the snow.", None),
    ],
)
def test_a_mention_takes_the_place_of_the_subjects_noun_phrase(caption, expected):
    parts = in_place_of_nouns(split_parts(caption), [REX], 0)
    assert (parts and as_text(parts)) == expected


def test_each_of_two_subjects_needs_a_noun_and_a_prefix_stays():
    both = in_place_of_nouns(split_parts("A cat lying next to a dog."), [REX, TOM], 0)
    assert as_text(both) == "Tom lying next to Rex the dog."
    assert in_place_of_nouns(split_parts("A dog on a bed."), [REX, subject("Max", "dog")], 0) is None
    assert in_place_of_nouns(split_parts("My best dog on a bed."), [REX], 2) is None
    opened = in_place_of_opening(split_parts("A dog and a cat toy on a bed."), [REX, TOM], 5)
    assert as_text(opened) == "Rex the dog and Tom on a bed."
