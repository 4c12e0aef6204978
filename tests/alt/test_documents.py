"""Finding the images without alt text in each kind of document, and putting text in."""

import difflib
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from docutils import core, nodes
from lxml import html
from markdown_it import MarkdownIt

from limner.alt.diff import unified_diff
from limner.alt.documents import Document
from limner.alt.generators import Site
from limner.errors import MediaError

SUFFIXES = {"html": "html", "mdx": "mdx", "quarto": "qmd", "pandoc": "Rmd", "rst": "rst", "notebook": "ipynb"}
MARKDOWN = ["commonmark", "hugo", "mkdocs", "kramdown", "myst", "quarto", "pandoc", "mdx"]


def document(kind, text):
    path = Path(f"/site/page.{SUFFIXES.get(kind, 'md')}")
    site = Site(path.parent, dialect="commonmark" if kind in SUFFIXES else kind)
    return Document(path, path, path, path.parent, site, text.encode())


def gaps(page):
    return [each for each in page.images if each.alt is None]


def filled(kind, text, caption="TEXT"):
    page = document(kind, text)
    texts = {each: caption for each in gaps(page) if not each.slot.lock}
    assert page.misplaced(texts) == []
    return page.with_texts(texts).text


def notebook(*cells, **options):
    cells = [
        {"cell_type": "markdown", "source": each} if not isinstance(each, dict) else each for each in cells
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **options)


@pytest.mark.parametrize("kind", ["html", "commonmark", "kramdown", "mdx"])
@pytest.mark.parametrize(
    "text",
    [
        '<img src="a.png" alt="">',
        "<img src=a.png ALT>",
        '<img alt="Mine" src="a.png">',
        '<img src="a.png" :alt="text">',
        '<img src="a.png" v-bind="all">',
        '<img src="a.png" role="presentation">',
        '<img src="a.png" aria-label="Mine">',
        '<p aria-hidden="true"><img src="a.png"></p>',
        '<span role="img" aria-label="Two stars"><img src="a.png"><img src="a.png"></span>',
        '<img src="a.png" {% if t %}alt="{{ t }}"{% endif %}>',
        '<img src="a.png"{% if a > b %} alt="Mine"{% endif %}>',
        '<img src="a.png" {{ with .Get "alt" }}alt="{{ . }}"{{ end }}>',
        '<img src="a.png" {{ attrs }}>',
        '<img src="a.png" <?= $attrs ?>>',
        '<img src="<%= a > b %>" alt="Mine">',
        '<!-- <img src="a.png"> ![](a.png) -->',
        '{# <img src="a.png"> #}',
        '{% comment %}\n\n<img src="a.png">\n\n{% endcomment %}',
        '{% highlight html %}\n\n<img src="a.png">\n{% endhighlight %}',
        '{{< highlight html >}}\n\n<img src="a.png">\n{{< /highlight >}}',
        '{{< figure src="a.png" alt="Mine" >}}',
        '{{< figure src="a.png" caption="Hugo takes this as the text" >}}',
        '{{</* figure src="a.png" */>}}',
        "{% asset_img a.png My own words %}",
        "<script>show('<img src=a.png>')</script>",
        '<textarea><img src="a.png"></textarea>',
        '<pre><code><img src="a.png"></code></pre>',
        '<a title="<img src=a.png>">link</a>',
        '---\nimage: ![](a.png) <img src="a.png">\n---\n',
        '<input type="text" src="a.png"> <![unknown]> <imgur>',
    ],
)
def test_what_is_left_alone(kind, text):
    assert gaps(document(kind, text)) == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("commonmark", "```\n![](a.png)\n<img src=a.png>\n{{< figure src='a.png' >}}\n```"),
        ("commonmark", "Text\n\n    ![](a.png)"),
        ("commonmark", "`![](a.png)` and `<img src=a.png>` and \\![](a.png) and \\<img src=a.png>"),
        ("commonmark", "![Mine](a.png) ![][undefined] ![Mine]\n\n[Mine]: a.png"),
        ("commonmark", "<div>\n![](a.png)\n</div>"),
        ("kramdown", '![](a.png){: alt="Mine"} ![](a.png){:width="3" alt=\'}\'}'),
        ("kramdown", '![](a.png)\n{: alt="Mine"}'),
        ("mkdocs", '![](a.png){ alt="" }'),
        ("mkdocs", "!!! note\n\n        ![](a.png)\n\n    ```\n    ![](a.png)\n\n    ```"),
        ("mkdocs", "<div markdown>\n```html\n\n<img src=a.png>\n```\n</div>"),
        ("quarto", '![](a.png){#fig-a fig-alt="Mine"}\n\n```{python}\nx = "<img src=a.png>"\n```'),
        ("myst", "```{image} a.png\n:width: 3\n:alt: Mine\n```\n```{figure} a.png\n---\nalt: Mine\n---\n```"),
        ("myst", "````{code-block} md\n```{image} a.png\n```\n````\n\n% ![](a.png)"),
        ("mdx", "{/*\n\n![](a.png)\n\n*/}\n\n<Code>{`\n\n<img src='a.png' />`}</Code>"),
        ("mdx", '<img src={a} {...props} /> <Image img={a} alt={b > c ? "d" : "e"} /> <Image />'),
        ("mdx", '<Tabs>\n<TabItem>\n    ```html\n\n    <img src="a.png" />\n    ```\n</TabItem>\n</Tabs>'),
        ("rst", "Like so::\n\n   .. image:: a.png\n\n.. code-block:: rst\n\n   .. image:: a.png"),
        ("rst", "..\n   .. image:: a.png\n\n.. image:: a.png\n   :alt:\n\n.. |Python| image:: a.png"),
        ("rst", ".. only:: latex\n\n   .. image:: a.png"),
        ("notebook", notebook({"cell_type": "code", "source": "'![](a.png)'", "outputs": []})),
    ],
)
def test_what_is_left_alone_in_a_dialect(kind, text):
    assert gaps(document(kind, text)) == []


@pytest.mark.parametrize(
    ("kind", "expected"),
    [  # What is put in stands between « and ».
        ("commonmark", "\ufeff![«TEXT»](a.png)\r\n"),
        ("commonmark", "---\n![«TEXT»](a.png)\n\n---\n"),
        ("commonmark", "> - [![«TEXT»](<img/a b.png>)](link) ![«TEXT»](a.png =100x)"),
        ("commonmark", "![«TEXT»][b]\n\n[b]: <img/b.png>"),
        ("commonmark", "| a |\n|---|\n| ![«TEXT»]({{ 'a.png' | url }}) |"),
        ("commonmark", '<p>\n<IMG« alt="TEXT"»\nsrc=a.png>'),
        ("commonmark", 'A <code> tag. <img« alt="TEXT"» src="a.png", width="3"height="4">'),
        ("commonmark", "`{{` ![«TEXT»](a.png) `}}` `{% comment %}` ![«TEXT»](a.png) `{% endcomment %}`"),
        (
            "commonmark",
            "A[^1]\n\n[^1]: ![«TEXT»](a.png)\n\n    ![«TEXT»](a.png)\n\nTerm\n:   A\n\n    ![«TEXT»](a.png)",
        ),
        ("commonmark", '{{< figure src="a.png"« alt="TEXT"» >}}\n{{% figure\n  src=a.png« alt="TEXT"»\n/%}}'),
        (
            "mkdocs",
            '!!! note "A"\n\n\n    ![«TEXT»](a.png)\n\n    === "B"\n\n'
            "        ???+ tip\n            ![«TEXT»](a b.png)",
        ),
        ("mkdocs", '1. A\n\n    === "B"\n\n        ![«TEXT»](a.png){ width="3" }'),
        (
            "mkdocs",
            '<figure markdown="span">\n  ![«TEXT»](a.png)\n</figure>\n\n'
            "<center>\n![«TEXT»](a.png)\n</center>",
        ),
        ("mkdocs", '<div>\n\n    <img« alt="TEXT"» src="a.png">\n\n</div>\n\n    <img src="a.png">'),
        ("mkdocs", "::: package.module\n\n" * 80 + "![«TEXT»](a.png)"),
        ("kramdown", "{% raw %}```\n![](a.png)\n```{% endraw %}\n![«TEXT»]({{ site.baseurl }}/a.png)"),
        (
            "quarto",
            '::: {.column-code}\n![](a.png)«{fig-alt="TEXT"}» ![](a(1).png){width=3« fig-alt="TEXT"»}\n:::',
        ),
        ("pandoc", '![](a.png)«{alt="TEXT"}»'),
        ("myst", "```{figure} a.png«\r\n:alt: TEXT»\r\n:width: 3\r\n\r\nA caption\r\n```"),
        ("myst", "> - :::{image} a.png«\n>   :alt: TEXT»\n>   :::"),
        ("myst", "```{figure} a.png\n---«\nalt: TEXT»\nwidth: 3\n---\n```"),
        ("myst", "````{tab-item} A\n```{note}\n![«TEXT»](a.png)\n```\n````"),
        ("myst", "A\n\n```{eval-rst}\nB\n\n.. image:: a.png«\n   :alt: TEXT»\n```"),
        ("myst", '```{raw} html\n<img« alt="TEXT"» src=a.png>\n```'),
        ("mdx", "<Tabs>\n  <TabItem value={{a: 1}}>\n      ![«TEXT»](a.png)\n  </TabItem>\n</Tabs>"),
        ("mdx", '<img« alt="TEXT"»\n  src={require("./a.png")}\n  onClick={() => go({a: 1})}\n/>'),
        ("mdx", ':::tip[A]\n<ThemedImage« alt="TEXT"» sources={{light: a}} />\n:::'),
        ("rst", "\ufeff.. image:: a.png«\r\n   :alt: TEXT»\r\n"),
        ("rst", ".. Figure:: a.png«\n\t:alt: TEXT»\n\t:width: 3\n\n\tA caption"),
        (
            "rst",
            ".. figure:: a.png«\n  :alt: TEXT»\n\n  A caption\n\n.. image::\n    a.png«\n    :alt: TEXT»",
        ),
        (
            "rst",
            ".. list-table::\n   :widths: 1\n\n   * - .. image:: a.png«\n          :alt: TEXT»\n     - B",
        ),
        ("rst", ".. tabs::\n\n   .. tab:: A\n\n      .. image:: a.png«\n         :alt: TEXT»"),
        ("rst", "See |image1|.\n\n.. |image1| image:: a.png«\n   :alt: TEXT»"),
        ("rst", 'A\u2028B\n\n.. raw:: html\n\n   <img« alt="TEXT"» src="a.png">'),
        ("rst", "A\n\n.. image:: a.png«\n   :alt: TEXT»\n\n" * 60),
        ("html", '<img« alt="TEXT"» src="a.png" {% if a > b %}class="c"{% endif %} data-alt-src=b>'),
        ("html", '<script>if(a){{</script><amp-img« alt="TEXT"» src=a.png></amp-img><script>}}</script>'),
        (
            "notebook",
            notebook(['"😀"\n', "\n", "é ![«TEXT»](a.png)"], "```", "![«TEXT»](b.png)", ensure_ascii=False),
        ),
    ],
)
def test_what_is_filled_in(kind, expected):
    assert filled(kind, re.sub("«.*?»", "", expected, flags=re.S)) == re.sub("[«»]", "", expected)


OUTPUT = {"cell_type": "code", "source": "", "outputs": [{"data": {"image/png": "AAAA"}}]}


@pytest.mark.parametrize(
    ("kind", "text", "reason"),
    [
        ("html", '{{ printf "<img src=%q>" . }}', "template's code"),
        ("html", "<?php echo '<img src=a.png>' ?>", "template's code"),
        ("commonmark", '{% include figure.html src="a.png" %}', "not in the site"),
        ("commonmark", "{% asset_img a.png %}", "not in the site"),
        ("commonmark", 'A <img src="a.png"\n\nalt="Mine">', "does not end"),
        ("mdx", 'export const A = () => <img src="a.png" />', "template's code"),
        ("mdx", '<Screenshot src="a.png" />', "may not take alt"),
        ("myst", "```{example}\n![](a.png)\n```", "directive example"),
        ("quarto", "+------------+\n| ![](a.png) |\n+------------+", "columns"),
        ("rst", "+------------------+\n| .. image:: a.png |\n+------------------+", "columns"),
        ("rst", "================ =\n.. image:: a.png B\n================ =", "columns"),
        ("rst", '.. csv-table::\n\n   ".. image:: a.png", B', "CSV"),
        ("rst", ".. example::\n\n   .. image:: a.png", "directive example"),
        ("notebook", notebook(OUTPUT), "output"),
        (
            "notebook",
            notebook(OUTPUT | {"outputs": [{"data": {"text/html": ["<img src=a.png>"]}}]}),
            "output",
        ),
    ],
)
def test_what_is_reported_and_never_changed(kind, text, reason):
    [image] = gaps(document(kind, text))
    assert reason in image.slot.lock


@pytest.mark.parametrize(
    "given",
    [
        {"metadata": {"alt": "A"}},
        {"metadata": {"mystnb": {"image": {"alt": "A"}}}},
        {"source": "#| fig-alt: A"},
    ],
)
def test_an_output_has_text_wherever_a_generator_looks(given):
    assert gaps(document("notebook", notebook(OUTPUT | given))) == []


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("html", "<script><img src=a.png>", "<script> is never closed"),
        ("commonmark", "<!-- A\n\n![](a.png)", "never closed"),
        ("commonmark", ">" * 200 + " ![](a.png)", "too deeply"),
        ("notebook", '{"cells": ["![](a.png)"', "not a valid notebook"),
        ("notebook", '{"worksheets": ["![](a.png)"]}', "version 4"),
    ],
)
def test_a_document_that_hides_its_images_fails(kind, text, cause):
    with pytest.raises(MediaError, match=cause):
        gaps(document(kind, text))


PIECES = [
    *"\"'[]()<>&*_`\\|{}!#$~:@%é犬😀",
    "&amp;",
    "-->",
    "</p>",
    "<b>",
    "![](x)",
    "{{ x }}",
    "%}",
    " a ",
    "\n",
    ": ",
]


def text_in_markdown(text):
    tokens = MarkdownIt().parse(text)[1].children
    [image] = [each for each in tokens if each.type == "image"]
    assert {each.type for each in image.children} <= {"text", "text_special"}
    return "".join(each.content for each in image.children)


def text_in_rst(text):
    [image] = core.publish_doctree(text).findall(nodes.image)
    return image["alt"]


def text_in_hugo(text):
    """Hugo takes what stands in the brackets as it is."""
    assert not re.search(r"""["']|--|\.\.\.""", text)
    assert text == f"![{text_in_markdown(text)}](a.png)"
    return text_in_markdown(text)


def text_in_shortcode(text):
    return re.fullmatch(r'\{\{< figure src="a.png" alt="([^"<>{}\\]*)" >\}\}', text)[1]


@pytest.mark.parametrize(
    ("kind", "text", "read_back"),
    [
        ("html", "<img src=a.png>", lambda new: html.fromstring(new).get("alt")),
        ("mdx", '<img src="a.png" />', lambda new: html.fromstring(new).get("alt")),
        ("commonmark", "*A* `b` ![](a.png) _c_", text_in_markdown),
        (
            "notebook",
            notebook("![](a.png)"),
            lambda new: text_in_markdown(json.loads(new)["cells"][0]["source"]),
        ),
        ("quarto", "![](a.png)", lambda new: html.fromstring(f"<i {new[11:-1]}>").get("fig-alt")),
        ("myst", "```{image} a.png\n```", lambda new: yaml.safe_load(new.split("\n")[1][1:])["alt"]),
        ("rst", ".. image:: a.png\n   :width: 3", text_in_rst),
        ("hugo", "![](a.png)", text_in_hugo),
        ("commonmark", '{{< figure src="a.png" >}}', text_in_shortcode),
    ],
)
def test_any_text_comes_back_as_the_alt_text(kind, text, read_back):
    generator = random.Random(0)
    for _ in range(120):
        caption = " ".join(("x" + "".join(generator.choices(PIECES, k=5))).split())
        new = filled(kind, text, caption)
        assert not re.search(r"\{[{%]", new.removeprefix("{{<")), new
        if read_back in (text_in_shortcode, text_in_hugo):  # Look-alikes stand in for markup there.
            assert re.findall(r"[^\W_]", read_back(new)) == re.findall(r"[^\W_]", caption)
        else:
            assert read_back(new).replace("{ ", "{") == caption.replace("{ ", "{"), new


MARKUP = [
    *PIECES,
    *(
        "<img src=a>",
        "<img ",
        "<a href=b>",
        "</a>",
        "<!--",
        "<pre>",
        "<div markdown>",
        "<![",
        "<?",
        "=",
        "?>",
    ),
    *(
        "![](a)",
        "![]",
        "![](a){",
        "```",
        "\n\n",
        "\n    ",
        "\r\n",
        "\r",
        "\t",
        "- ",
        "> ",
        "!!! a\n",
        "[^a]: ",
    ),
    *(
        "{{",
        "}}",
        "{%",
        "{% raw %}",
        "{{< figure src=a >}}",
        "{{< ",
        "={",
        "{/*",
        "export ",
        "<Image src=a />",
    ),
    *("\n```{image} a\n", "\n:::{figure} a\n", "\n```{eval-rst}\n", "\n.. image:: a\n", "\n---\n", ":alt:"),
]
INSERTED = (
    r' (fig-)?alt=\\?"TEXT\\?"|\{(fig-)?alt="TEXT"\}'
    r"|(\r\n|\\r\\n|\\[rn]|[\r\n\x85])(\\t|[ \t>])*:?alt: TEXT|TEXT"
)
RST = [
    *(
        "\n.. image:: a",
        ".. figure:: a\n",
        ".. |a1| image:: ",
        "|a1|",
        "\n.. note::\n\n   ",
        ".. raw:: html\n\n ",
    ),
    *(
        "<img src=a>",
        "\n",
        "\n\n",
        "   ",
        "\t",
        "\r\n",
        "* ",
        ":width: 3",
        ":alt:",
        "::",
        "A",
        "===",
        "+--+",
        "|",
    ),
    *("\f", "\x85", "`a`_", ":a: ", "..", "\\"),
]


@pytest.mark.parametrize("kind", ["html", *MARKDOWN, "rst", "notebook"])
def test_in_any_jumble_only_text_is_put_in_and_a_second_run_finds_none_to_add(kind, rounds=250, seed=0):
    generator, count = random.Random(seed), 0
    for _ in range(rounds):
        text = "".join(generator.choices(RST if kind == "rst" else MARKUP, k=10))
        page = document(kind, notebook(text.splitlines(keepends=True), text) if kind == "notebook" else text)
        try:
            texts = {each: "TEXT" for each in gaps(page) if not each.slot.lock}
        except MediaError:
            continue
        for each in page.misplaced(texts):
            del texts[each]
        new = page.with_texts(texts)
        assert re.sub(INSERTED, "", new.text) == page.text, page.text
        assert sum(each.alt == "TEXT" for each in new.images) == len(texts), page.text
        again = {each: "TEXT" for each in gaps(new) if not each.slot.lock}
        assert new.misplaced(again) == list(again), page.text
        count += len(texts)
    assert count > rounds / 12


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [("commonmark", "![](a)", "![Caf&#233;](a)"), ("rst", ".. image:: a", ".. image:: a\n   :alt: Cafe")],
)
def test_a_page_in_another_encoding_gets_only_ascii(kind, text, expected):
    page = replace(document(kind, ""), content=b"\xe9\n\n" + text.encode())
    assert page.with_texts({page.images[0]: "Café"}).content == b"\xe9\n\n" + expected.encode()


def test_a_diff_is_the_one_that_difflib_would_give():
    generator = random.Random(0)
    for _ in range(200):
        lines = [f"{generator.choice(['![](a)', 'A', 'B', 'C'])} {number}\n" for number in range(12)]
        page = document("commonmark", "".join(lines))
        texts = dict.fromkeys(gaps(page), "TEXT")
        after = page.with_texts(texts).text.splitlines(keepends=True)
        ours = unified_diff("a", page.text, page.insertions(texts)).splitlines(keepends=True)
        assert sorted(ours) == sorted(difflib.unified_diff(lines, after, "a", "a", n=1))
