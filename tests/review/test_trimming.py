from types import SimpleNamespace

import pytest

from limner.drafts import Draft
from limner.english.phrases import split_parts
from limner.review.trimming import trimmed


def trim(supported, *texts):
    evidence = SimpleNamespace(probe=True, of_word=lambda word: float(word in supported.split()))
    found = [Draft(split_parts(text), 1.0) for text in texts]
    candidates = [each.as_candidate() for each in trimmed(found, evidence)]
    assert all([word.text for word in each.words] == each.text.split() for each in candidates)
    return [each.text for each in candidates]


@pytest.mark.parametrize(
    ("caption", "supported", "expected"),
    [
        ("Rex the dog lying on a red sofa.", "lying red sofa", "Rex the dog lying on a red sofa."),
        ("Rex the dog lying on a red sofa.", "lying sofa", "Rex the dog."),
        ("Rex the dog on a sofa, next to a lamp.", "sofa", "Rex the dog on a sofa."),
        ("Rex the dog in front of a wall", "", "Rex the dog"),
        ("The Acme kettle is on a stove.", "", "The Acme kettle."),
        ("Rex playing with Tom in a park.", "", "Rex playing with Tom."),
        ("A tin of Acme baked beans.", "", "A tin of Acme baked beans."),
    ],
)
def test_a_name_stays_and_a_doubtful_setting_goes(caption, supported, expected):
    assert trim(supported, caption) == [expected]


def test_alternatives_that_become_equal_are_given_once():
    assert trim("bed", "Rex on a sofa.", "Rex on a mat.", "Rex on a bed.") == ["Rex.", "Rex on a bed."]
