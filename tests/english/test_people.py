"""The policy about people, on the running text of a vision-language model."""

import pytest

from limner.english.people import in_keeping


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("A dark-skinned person on a bench.", "A person on a bench."),
        ("An elderly blind person crosses a street.", "A person crosses a street."),
        ("A tall, thin man next to an obese woman.", "A person next to another person."),
        ("A tall and young Nigerian athlete.", "A young athlete."),
        ("Two homeless men sit on a step.", "Two people sit on a step."),
        ("A dog follows elderly people.", "A dog follows people."),
        ("An Indian tennis player serves.", "A tennis player serves."),
        ("A female construction worker.", "A construction worker."),
        ("A balding man's hand.", "A person's hand."),
        ("Middle-aged woman reading.", "Person reading."),
        ("A man and a woman are dancing.", "Two people are dancing."),
        ("A little girl with her dog beside her.", "A little child with their dog beside them."),
        ("She is holding a cup.", "The person is holding a cup."),
        ("A woman who is pregnant.", "A person."),
        ("The man in the red shirt is overweight.", "The person in the red shirt."),
        ("A woman on a beach, with dark skin.", "A person on a beach."),
        ("A man of African descent.", "A person."),
        ('An old man with a sign that says "Old man".', 'A person with a sign that says "Old man".'),
    ],
)
def test_nobody_is_judged_or_given_a_gender(written, expected):
    assert in_keeping(written, gender=False) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A man-made lake with a snowman.",
        "A black and white photo of a person.",
        "A white dog and a young child.",
        "A person in white, people around them.",
        "Two dogs follow people to help people.",
        "A dog chasing children.",
        "A male lion is old.",
        "A person is eating Chinese food.",
        "The person is wearing black and is seated on a chair.",
        "A person holds a cup that is white, and the sky is blue.",
        "The person's shirt is white.",
        "A poster of Wonder Woman.",
        "A few people run a race.",
        "A potato with brown skin.",
    ],
)
def test_all_else_is_left_as_it_is(text):
    assert in_keeping(text, gender=False) == text


def test_gender_stays_on_request_and_so_do_the_users_own_words():
    assert in_keeping("An Asian woman with her dog.", gender=True) == "A woman with her dog."
    assert in_keeping("My old man hugs a thin woman.", False, fixed=3) == "My old man hugs a person."
