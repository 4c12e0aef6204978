"""Where the caption of a network that has not learned phrases may be cut."""

import pytest

from limner.english.phrases import split_parts, with_phrases


@pytest.mark.parametrize(
    "line",
    [
        "a man | riding a wave | on top of a surfboard",
        "a black and white dog | is running through the snow",
        "a plate of pasta and a fork | next to a building | in front of a wall",
        "a bus | parked in a lot",
        "a dining room",
        "a large ring | on a white string",
    ],
)
def test_phrases_open_at_a_verb_or_a_link_that_follows_a_thing(line):
    parts = with_phrases(split_parts(line.replace(" |", "")))
    assert " ".join("| " * each.opens_phrase + each.text for each in parts) == line
