"""The recogniser, on directions that are made up so that each cosine is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from limner.concepts.subjects import Recogniser
from limner.config import Subject
from limner.encoder.images import unit_length
from limner.training.subjects import fit_recogniser, warn_of_weak_subjects

NAMES = ["Rex", "Tom", "Max"]
AXES = np.eye(768, dtype=np.float32)
REX, TOM, MAX, ELSE = AXES[:4]


def photos_of(direction, first, count=4, likeness=0.9):
    """Each photo has a setting of its own."""
    return likeness * direction + (1 - likeness**2) ** 0.5 * AXES[first : first + count]


def grid_of(*directions):
    return np.stack([*directions * 3, *AXES[700:716]])[None, :16]


def found(groups, direction, *shown):
    grids = {names: [grid_of(*(AXES[NAMES.index(each)] for each in names))[:, :3]] * 2 for names in groups}
    arrays = fit_recogniser(groups, grids, NAMES)
    embedding = SimpleNamespace(features={"grid": grid_of(*shown)})
    return {NAMES[each] for each in Recogniser(arrays).find(embedding, unit_length(direction)).subjects}


GROUPS = {("Rex",): photos_of(REX, 10), ("Tom",): photos_of(TOM, 20)}


def test_a_subject_is_named_and_a_look_alike_is_not():
    assert found(GROUPS, 0.8 * REX + 0.6 * ELSE, REX) == {"Rex"}
    assert found(GROUPS, 0.55 * REX + 0.84 * ELSE, REX) == set()


def test_a_subject_whose_photos_vary_is_given_more_room():
    picture = 0.63 * REX + 0.777 * ELSE
    assert found({("Rex",): photos_of(REX, 10, likeness=0.99)}, picture) == set()
    assert found({("Rex",): photos_of(REX, 10, likeness=0.8)}, picture) == {"Rex"}


def test_two_subjects_are_both_named_only_if_each_has_its_own_part_of_the_picture():
    mix = 0.45 * REX + 0.35 * TOM + 0.82 * ELSE
    assert found(GROUPS, mix, REX, TOM) == {"Rex", "Tom"}
    assert found(GROUPS, mix, REX) == set()
    assert found(GROUPS, 0.8 * REX + 0.3 * TOM + 0.5 * ELSE, REX) == {"Rex"}


def test_subjects_that_were_only_seen_together_are_named_together():
    assert found({("Max", "Tom"): photos_of(MAX, 30), **GROUPS}, MAX) == {"Max", "Tom"}


def test_of_two_subjects_that_look_the_same_neither_is_named():
    assert found({**GROUPS, ("Max",): photos_of(REX, 30)}, REX, REX) == set()


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ({("Max",): photos_of(MAX, 30)}, ""),
        ({("Max",): photos_of(MAX, 30, count=2)}, "Too few photos of Max"),
        ({("Max",): photos_of(REX, 30)}, "Rex and Max cannot be told apart"),
        ({("Max",): photos_of(MAX, 30, likeness=0.4)}, "The photos of Max are unlike each other"),
        ({("Max", "Rex"): photos_of(MAX, 30)}, "No photo shows Max alone"),
    ],
)
def test_a_subject_that_will_be_hard_to_name_is_warned_of(caplog, more, warning):
    subjects = [Subject(name=each, mention=each, stand_in="a dog", nouns=()) for each in NAMES]
    warn_of_weak_subjects(GROUPS | more, subjects)
    assert [each[: len(warning)] for each in caplog.messages] == [warning] * bool(warning)
