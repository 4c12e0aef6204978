"""Which picture an image shows, and what it needs. No picture is captioned here."""

import base64
from pathlib import Path

import pytest
from PIL import Image

import limner
from limner.english.alt_text import is_placeholder

PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def write(files):
    """A pair of numbers is a picture of that size."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("RGB", content, "grey").save(name)
        else:
            Path(name).write_text(content, encoding="utf-8")


def decided(files):
    """Return the images of a site whose pictures are all described as "A cat"."""
    write(files)
    captioner = limner.load("mfeam")
    caption = limner.Caption("A cat", 1, "image", "mfeam", support=1, usable=1, form="photo")
    captioner.caption_many = lambda sources, **_: [caption] * len(sources)
    return limner.fill_alt(".", captioner=captioner).images


JEKYLL = {"_config.yml": "url: https://example.org\nbaseurl: /blog\nimages: /assets"}
MKDOCS = {
    "mkdocs.yml": "site_url: https://example.org/v2/\nx: !!python/name:os.system\nrepo_url: https://github.com/a/b"
}
HUGO = {"hugo.toml": "baseURL = 'https://example.org/'"}


@pytest.mark.parametrize(
    ("files", "picture"),
    [
        ({"a.html": f'<img src="{PIXEL}" data-src="real.png">'}, "real.png"),
        ({"a.html": '<img src="data:image/svg+xml,%3Csvg/%3E" data-lazy-src="real.png">'}, "real.png"),
        ({"a.html": '<img src="grey.gif" data-original="real.png">', "grey.gif": (60, 40)}, "real.png"),
        (
            {"a.html": f'<img src="{PIXEL}" data-srcset="a.png 1x, real.png 2x">', "a.png": (99, 99)},
            "real.png",
        ),
        ({"a.html": f'<picture><source srcset="real.png"><img src="{PIXEL}"></picture>'}, "real.png"),
        ({"a.html": '<img srcset="gone.png, a,b.png 2x">'}, "a,b.png"),
        (
            {"a.html": '<img data-src="https://example.org/real.png" src="a_files/real.png">'},
            "a_files/real.png",
        ),
        ({"a.html": '<img src="https://example.org/a.png" srcset="real.png 2x">'}, "real.png"),
        ({"a.html": '<base href="../img/"><img src="a.png">', "a.png": (99, 99)}, None),
        ({"a.html": '<base href="img/"><img src="a.png">', "a.png": (99, 99)}, "img/a.png"),
        ({"a.html": '<base href="https://example.org/"><img src="a.png">', "a.png": (99, 99)}, None),
        ({"a.html": '<img src="grey.gif" data-src="https://example.org/a.png">', "grey.gif": (60, 40)}, None),
        ({"a.html": f'<img src="{PIXEL}" :src="photo">'}, None),
        ({"a.html": "<img src=\"{% static 'a.png' %}\">"}, "static/a.png"),
        ({"a.html": '<img src="{% if a %}a.png{% endif %}">', "a.png": (99, 99)}, None),
        ({"a.md": "![](<img/a b.png>)"}, "img/a b.png"),
        (JEKYLL | {"_posts/a.md": "![]({{ site.baseurl }}/assets/a.png)"}, "assets/a.png"),
        (JEKYLL | {"_posts/a.md": '![]({{ "assets/a.png" | relative_url }})'}, "assets/a.png"),
        (JEKYLL | {"_posts/a.md": "![]({{ site.url }}{% link assets/a.png %})"}, "assets/a.png"),
        (JEKYLL | {"_posts/a.md": "---\nb: a.png\n---\n![]({{ site.images }}/{{ page.b }})"}, "assets/a.png"),
        (JEKYLL | {"_posts/a.md": "![](https://example.org/blog/assets/a.png)"}, "assets/a.png"),
        (JEKYLL | {"_posts/a.md": "![](https://example.com/assets/a.png)", "assets/a.png": (99, 99)}, None),
        (JEKYLL | {"_posts/a.md": "![](../../../assets/a.png)"}, "assets/a.png"),
        (JEKYLL | {"_posts/a.md": "![]({{ post.image }})"}, None),
        (MKDOCS | {"docs/b/a.md": '<img src="../a.png">', "docs/a.png": (99, 99)}, "docs/b/a.png"),
        (MKDOCS | {"docs/b/a.md": "![](../a.png)", "docs/b/a.png": (99, 99)}, "docs/a.png"),
        (MKDOCS | {"docs/b/index.md": '<img src="../a.png">', "docs/b/a.png": (99, 99)}, "docs/a.png"),
        (MKDOCS | {"docs/a.md": "![](/v2/a.png)", "a.png": (99, 99)}, "docs/a.png"),
        (MKDOCS | {"docs/a.md": "![](https://raw.githubusercontent.com/a/b/main/art/a.png)"}, "art/a.png"),
        (
            {
                "mkdocs.yml": "use_directory_urls: false\ndocs_dir: d",
                "d/b/a.md": '<img src="../a.png">',
                "d/b/a.png": (99, 99),
            },
            "d/a.png",
        ),
        (HUGO | {"content/a.md": "![](/a.png)", "a.png": (99, 99)}, "static/a.png"),
        (HUGO | {"content/b/index.md": '{{< figure src="a.png" >}}'}, "content/b/a.png"),
        (HUGO | {"layouts/a.html": '<img src="{{ "a.png" | relURL }}">'}, "static/a.png"),
        ({"config/_default/hugo.yaml": "staticDir: [s, t]", "content/a.md": "![](/a.png)"}, "t/a.png"),
        ({"d/conf.py": "project = 'A'", "d/b/a.rst": ".. image:: /a.*"}, "d/a.png"),
        ({"d/conf.py": "project = 'A'\nsource_suffix = '.txt'", "d/a.txt": ".. image:: a.png"}, "d/a.png"),
        ({"d/_quarto.yml": "", "d/b/a.qmd": "![](/a.png)"}, "d/a.png"),
        ({"docusaurus.config.js": "baseUrl: '/v2/'", "docs/a.md": "![](/v2/a.png)"}, "static/a.png"),
        ({"docusaurus.config.js": "", "docs/a.md": "<img src={require('@site/a.png').default} />"}, "a.png"),
        ({"docusaurus.config.js": "", "docs/a.md": "<img src={useBaseUrl('a.png')} />"}, "static/a.png"),
        ({"a.mdx": "import b from './a.png'\n\n<Image src={b} />"}, "a.png"),
        ({"astro.config.mjs": "", "src/a.md": "![](/a.png)"}, "public/a.png"),
        ({"pelicanconf.py": "PATH = 'c'", "c/b/a.md": "![]({static}/a.png)"}, "c/a.png"),
    ],
)
def test_the_picture_that_a_reader_sees_is_found(files, picture):
    write(files | ({picture: (200, 100)} if picture else {}))
    [image] = limner.find_missing_alt(".").images
    assert image.picture == (picture and Path(picture).resolve())


def test_a_notebooks_attachment_is_its_picture():
    write({"a.png": (200, 100)})
    content = base64.b64encode(Path("a.png").read_bytes()).decode()
    cell = f'"source": "![](attachment:b.png)", "attachments": {{"b.png": {{"image/png": "{content}"}}}}'
    [image] = decided({"a.ipynb": f'{{"cells": [\n{{"cell_type": "markdown", {cell}}}]}}'})
    assert (image.line, image.picture, image.left) == (2, Path("a.png").read_bytes(), None)


def test_a_config_cannot_lead_out_of_the_folder():
    write(
        {
            "site/hugo.toml": "staticDir = '../private'",
            "site/content/a.md": "![](/a.png)",
            "private/a.png": (99, 99),
        }
    )
    assert limner.find_missing_alt("site").images[0].picture is None


@pytest.mark.parametrize(
    ("template", "call", "expected"),
    [
        ('<img src="{{ include.src }}" alt="{{ include.alt }}">', 'src="img/a.png"', None),
        ('<img src="/img/{{ include.file }}" alt="{{ include.alt | escape }}">', 'file="a.png"', None),
        ('<img src="{{ include.src }}" alt="{{ include.caption }}">', 'src="img/a.png"', "parameter caption"),
    ],
)
def test_a_sites_own_include_is_known_by_its_template(template, call, expected):
    page = f'{{% include shot.html {call} %}} {{% include shot.html {call} alt="A" caption="B" %}}'
    [image] = decided(JEKYLL | {"_includes/shot.html": template, "a.md": page, "img/a.png": (99, 99)})
    assert image.caption == "A cat"
    assert expected in image.left if expected else image.left is None


def test_an_includes_parameter_may_hold_code():
    page = '{% include shot.html src="a.png" note="Use `a.b` or \\"c\\"" %}'
    write(
        JEKYLL
        | {"_includes/shot.html": '<img src="{{ include.src }}" alt="{{ include.alt }}">', "a.md": page}
    )
    assert [each.source for each in limner.find_missing_alt(".").images] == ["a.png"]


def test_a_sites_own_shortcode_may_show_code():
    page = "{{< sample >}}\n<img src=a.png>\n{{< /sample >}}\n\n{{< note >}}\n<img src=a.png>\n{{< /note >}}"
    [image] = decided(
        HUGO | {"layouts/shortcodes/sample.html": "<pre>{{ .Inner }}</pre>", "content/a.md": page}
    )
    assert image.line == 6


AROUND = {
    "a.png": (200, 100),
    "gear.png": (16, 16),
    "cross.png": (16, 16),
    "rule.png": (600, 4),
    "pricing.html": "<title>Prices</title><h2 id=b>For schools</h2>",
    "guide/index.md": "---\ntitle: The guide\n---\n## First steps {#start}",
    "setup.rst": "Setting up\n==========",
}


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ('<a href="pricing.html"><img src="a.png"></a>', "Prices"),
        ('<a href="pricing.html#b"> <span><img src="https://example.org/a.png"></span> </a>', "For schools"),
        ("[![](a.png)](/guide/)", "The guide"),
        ("[![](gear.png)](guide/index.md#start)", "First steps"),
        ("[![](a.png)](setup.html)", "Setting up"),
        ('<a href="/gone" title="My words"><img src="a.png"></a>', "My words"),
        ("[![](a.png)](https://example.org/x1) [Our shop](https://example.org/x1)", "Our shop"),
        ("[![](a.png)](https://github.com/a/b) [here](https://github.com/a/b)", "a/b on GitHub"),
        ("[![](a.png)](https://www.example.org/)", "example.org"),
        ("[![](a.png)](mailto:a@example.org)", "Email a@example.org"),
        ("[![](a.png)](files/report.pdf)", "Download report.pdf"),
        ('<map><area href="pricing.html"><area></map>', "Prices"),
        ("[![](a.png)](a.png)", "A cat"),
        ('<a href="pricing.html"><img src="gear.png" alt="Prices"><img src="a.png"></a>', "A cat"),
        ('<a href="pricing.html"><img src="a.png"> See the prices</a>', ""),
        ('<button aria-label="Close"><img src="a.png"></button>', ""),
        (f'<img src="{PIXEL}" width="1" height="1">', ""),
        (f'<img src="{PIXEL}" width="300" height="50">', ""),
        ('<img src="https://example.org/count" style="width: 1px; height: 1px">', ""),
        ('<img src="rule.png">', ""),
        ('- <img src="gear.png"> Settings', ""),
        ('## <img src="a.png" width="24"> What it costs a school of any size', ""),
        ('Then press the <img src="gear.png"> gear button.', ""),
        ('<div lang="de">Die Preise <a href="pricing.html"><img src="a.png"></a></div>', "Prices"),
        ('<html lang="de"><p lang="en-GB"><img src="a.png"></p></html>', "A cat"),
    ],
)
def test_the_text_follows_the_decision_tree(page, text):
    [image] = decided(AROUND | {"page.md": page})
    assert (image.caption, image.left) == (text, None)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ('<input type="image" src="a.png">', "button"),
        ('<a href="#"><img src="a.png"></a>', "button"),
        ("[![](a.png)](gone.html)", "not known"),
        ("[![](a.png)](https://example.org/a?b=1)", "not known"),
        ("[![](a.png)](http://[)", "not valid"),
        ('<a href="{{ post.url }}"><img src="a.png"></a>', "where that leads"),
        ('<a href="/">{% if a %}<img src="a.png">{% else %}Home{% endif %}</a>', "template decides"),
        ("Then press ![](gear.png) to go on.", "icon"),
        ('- <img src="cross.png"> Windows', "icon"),
        ('![](a.png "My words")', "title"),
        ('<img src="a.png" alt="image">', "placeholder"),
        ("![IMG_2041.jpg](a.png)", "placeholder"),
        ("<figure><img src=a.png><figcaption>Our cat</figcaption></figure>", "repeat"),
        ('<html lang="de"><img src="a.png"></html>', "not in English (de)"),
        ('<html lang="en">Das ist unsere Katze, und sie ist nicht da. <img src="a.png"></html>', "its words"),
        ("---\nlang: fr\n---\n![](a.png)", "(fr)"),
        ("これは猫です ![](a.png)", "not in English"),
        ("Это наша кошка [![](a.png)](https://github.com/a/b)", "not in English"),
    ],
)
def test_what_is_left_for_a_person(page, reason):
    [image] = decided(AROUND | {"page.md": page})
    assert reason in image.left


@pytest.mark.parametrize(
    ("files", "is_english"),
    [
        ({"mkdocs.yml": "theme: {language: de}", "docs/a.md": "![](/a.png)"}, False),
        ({"mkdocs.yml": "theme: {language: de}", "docs/a.en.md": "![](/a.png)"}, True),
        ({"mkdocs.yml": "theme: {language: de}", "README.md": "![](/a.png)"}, True),
        ({"conf.py": "project = 'A'\nlanguage = 'ja'", "a.rst": ".. image:: a.png"}, False),
        ({"pt-BR/a.md": "![](/a.png)"}, False),
        ({"it/a.md": "This is the page that you want. ![](/a.png)"}, True),
    ],
)
def test_the_language_comes_from_the_config_and_the_path(files, is_english):
    [image] = decided(files | {"a.png": (99, 99)})
    assert (image.left is None) == is_english


def test_a_text_that_a_template_completes_is_no_placeholder():
    assert decided({"a.html": '<img src="a.png" alt="Photo {{ name }}">'}) == []


def test_a_folder_named_build_is_passed_over_only_if_sphinx_wrote_it():
    pages = {"build/a.rst": ".. image:: a.png", "build/html/a.html": "<img>", "build/html/.buildinfo": ""}
    assert [each.document.name for each in decided(pages | {"conf.py": "project = 'A'"})] == ["a.rst"]


def test_decoration_in_markdown_is_right_as_it_stands():
    assert decided(AROUND | {"page.md": "![](rule.png)\n\n[![](a.png) Prices](pricing.html)"}) == []


def test_the_same_text_is_not_given_to_two_pictures_in_a_row():
    files = {"a.png": (99, 99), "copy.png": (99, 99), "b.png": (99, 98)}
    images = decided(files | {"a.md": "![](a.png) ![](copy.png) ![](b.png)"})
    assert [bool(each.left) for each in images] == [False, False, True]
    [again] = decided({"a.md": "![A cat](a.png) ![A cat](copy.png) ![](b.png)"})
    assert again.left == images[2].left


@pytest.mark.parametrize(
    "alt",
    [
        "image",
        "Alt text",
        "enter image description here",
        "Figure 2",
        "image1",
        "a.PNG",
        "team-photo",
        "DSC_0042",
        "Screen Shot 2021-03-04 at 10.11.12 AM",
    ],
)
def test_placeholders(alt):
    assert is_placeholder(alt, "img/team-photo.jpg?v=1")


@pytest.mark.parametrize(
    "alt", ["", "Python", "Wi-Fi", "An image of a cat", "How to save a.png", "Text editor", "404"]
)
def test_an_authors_words_are_no_placeholder(alt):
    assert not is_placeholder(alt, f"{alt.replace('404', 'gone')}.png" if " " not in alt else "b.png")


def test_what_is_not_read_is_named_unless_it_is_excluded_or_is_anothers():
    write(
        {
            "site/a.adoc": "",
            "site/b/c.adoc": "",
            "site/d.inc": ".. image:: a.png",
            "site/e.txt": "",
            "f.md": "",
        }
    )
    write(
        {
            f"site/{name}": "![](a.png)"
            for name in ("node_modules/a.md", "site/a.md", "mkdocs.yml", "env/a.md", "env/pyvenv.cfg")
        }
    )
    Path("site/link.md").symlink_to("../f.md")
    Path("site/within.md").symlink_to("a.adoc")
    report = limner.find_missing_alt("site")
    assert (report.images, [each.name for each in report.unread]) == (
        [],
        ["a.adoc", "d.inc", "link.md", "c.adoc"],
    )
    assert report.about_unread()[0].startswith("2 .adoc files not read")
    assert limner.find_missing_alt("site", exclude=["a.adoc", "b", "*.inc", "link.md"]) == limner.AltReport()
