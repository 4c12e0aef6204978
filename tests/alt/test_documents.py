"""Finding images without alt text, and inserting text that stays text."""

import random

import pytest
from lxml import html
from markdown_it import MarkdownIt

from limner.alt.documents import fill_gaps, find_gaps


def filled(text, is_markdown):
    return fill_gaps(text, {gap: f"({gap.source})" for gap in find_gaps(text, is_markdown)})


@pytest.mark.parametrize("is_markdown", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        '<img src="a.png" alt="">',
        "<img src=a.png ALT>",
        '<img alt="Mine" src="a.png">',
        '<img src="a.png" :alt="text">',
        '<img src="a.png" role="presentation">',
        '<img src="a.png" aria-label="Mine">',
        '<!-- <img src="a.png"> ![](a.png) -->',
        "<script>show('<img src=a.png>')</script>",
        '<textarea><img src="a.png"></textarea>',
        '<pre><code><img src="a.png"></code></pre>',
        '<a title="<img src=a.png>">link</a>',
        '---\nimage: ![](a.png) <img src="a.png">\n---\n',
        "<![unknown]> <imgur>",
    ],
)
def test_what_is_left_alone(text, is_markdown):
    assert find_gaps(text, is_markdown) == []


@pytest.mark.parametrize(
    "text",
    [
        "```\n![](a.png)\n<img src=a.png>\n```",
        "Text\n\n    ![](a.png)",
        "`![](a.png)` and `<img src=a.png>`",
        "\\![](a.png)",
        "![Mine](a.png)",
        "![][undefined]",
    ],
)
def test_what_is_left_alone_in_markdown(text):
    assert find_gaps(text, True) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff![](a.png 'A title')\r\n", "\ufeff![(a.png)](a.png 'A title')\r\n"),
        ("> - [![](<a b.png>)](link)", "> - [![(a%20b.png)](<a b.png>)](link)"),
        ("![][b]\n\n[b]: b.png", "![(b.png)][b]\n\n[b]: b.png"),
        ("| a |\n|---|\n| ![](a.png) |", "| a |\n|---|\n| ![(a.png)](a.png) |"),
        ("<p>\n<IMG\nsrc=a.png>", '<p>\n<IMG alt="(a.png)"\nsrc=a.png>'),
        ('Text <img srcset="a.png 2x"/>', 'Text <img alt="(a.png)" srcset="a.png 2x"/>'),
        ("<img data-alt-src=b src='a&amp;b'>", "<img alt=\"(a&amp;b)\" data-alt-src=b src='a&amp;b'>"),
    ],
)
def test_what_is_filled_in(text, expected):
    assert filled(text, True) == expected


def alt_of(token):
    return "".join(each.content for each in token.children if each.type in ("text", "text_special"))


PIECES = [*"\"'[]()<>&*_`\\|{}!#$~é犬", "&amp;", "-->", "</p>", "<b>", "![](x)", "{{ x }}", " a ", "\n"]


def test_any_caption_comes_back_as_the_alt_text_and_nothing_else_changes():
    generator = random.Random(0)
    for _ in range(500):
        caption = " ".join(("x" + "".join(generator.choices(PIECES, k=5))).split())
        name = "".join(generator.choices("a'()[]é ", k=4)) + ".png"
        text = f'*Before* `code` ![](<{name}>) between <img src="{name}"> _after_'
        gaps = find_gaps(text, True)
        new = fill_gaps(text, dict.fromkeys(gaps, caption))
        before, after = (MarkdownIt().parse(each)[1].children for each in (text, new))
        assert [each.type for each in before] == [each.type for each in after], new
        [image], [tag] = ([each for each in after if each.type == kind] for kind in ("image", "html_inline"))
        assert (alt_of(image), html.fromstring(tag.content).attrib) == (
            caption,
            {"alt": caption, "src": name},
        )
        assert "{{" not in new
        assert (len(gaps), find_gaps(new, True)) == (2, [])


@pytest.mark.parametrize("is_markdown", [False, True])
def test_in_any_jumble_filling_only_inserts_and_leaves_no_gap(is_markdown):
    generator, count = random.Random(0), 0
    pieces = [
        *PIECES,
        "<img src=a>",
        "<img ",
        "![](a)",
        "![]",
        "<!--",
        "<pre>",
        "```",
        "\n\n",
        "<![",
        "<?",
        "=",
    ]
    for _ in range(2000):
        text = "".join(generator.choices(pieces, k=10))
        gaps = find_gaps(text, is_markdown)
        new = fill_gaps(text, dict.fromkeys(gaps, "CAPTION"))
        assert new.replace(' alt="CAPTION"', "").replace("CAPTION", "") == text
        assert find_gaps(new, is_markdown) == [], text
        count += len(gaps)
    assert count > 100
