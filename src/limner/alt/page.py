"""Reads marked HTML, which every kind of document becomes, and gives its images with their surroundings."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser
from typing import Any

from limner.alt.expressions import evaluated
from limner.alt.marks import LOGIC, MARK, SLOT, VALUE, Marks
from limner.alt.shortcodes import PICTURE_NAME
from limner.alt.slots import Slot
from limner.english.alt_text import word_set
from limner.errors import MediaError

_NEARBY = 400  # characters
_VOID = word_set("area base br col embed hr img input link meta source track wbr")
_INLINE = word_set(
    "a abbr amp-img b big cite code del em font i img input ins kbd mark nobr noscript picture s samp "
    "small source span strong sub sup svg time tt u var"
)
_SELF_ENDING = ("a", "p", "li", "dt", "dd", "td", "th", "tr", "option")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_GIVES_TEXT = re.compile(r"(?:^|[:\[.]|^ng-attr-|^i18n-)alt\b(?!-)|aria-label|^v-bind$")
_GIVES_SOURCE = re.compile(r"(?:[:\[.]|^ng-)src(?:set)?\b")
_LAZY = re.compile(r"^(?:data-.*(?:src|srcset|original|lazy|echo)|lazy-?src|nitro-lazy-src)$")
_NOT_THE_PICTURE = re.compile("placeholder|lqip|low|blur|thumb|fallback|hover|dark|error")
_SRCSET = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+(?=\s|$)|\s*+([\d.]*)[^,]*)")
_BARE_TAG = re.compile(r"<img\b(?![^<]*\balt\b)", re.IGNORECASE)
_LINE_END = re.compile(r" ?(?:\n|$|\{:)")  # Kramdown's attributes may follow a paragraph.
UNKNOWN = "\ufffc"  # stands in a page's text for what a template will put there


@dataclass(eq=False)
class Element:
    """An element. Its `start` and `end` are offsets in the page's text."""

    tag: str
    attributes: dict[str, str]
    start: int
    end: int | None = None  # It stays None without an end tag.
    around: dict[str, "Element"] = field(default_factory=dict)  # the nearest of each kind that matters
    caption: str = ""
    sources: list[str] = field(default_factory=list)
    first_image: "Element | None" = None
    has_named_image: bool = False
    has_logic: bool = False


@dataclass(frozen=True)
class Control:
    """The link or the button that an image is in.

    Attributes:
        address: Where it leads: "" for a button, and None if that is not known.
        words: Its text.
        has_name: Whether it has a text or a label of its own.
        has_logic: Whether a template decides what it holds.
    """

    address: str | None
    title: str
    words: str
    has_name: bool
    has_logic: bool


@dataclass(frozen=True, eq=False)
class Image:
    """An image of a page.

    Attributes:
        shown: Its address, as the document has it.
        lazy: The addresses that a script will load. None is one that cannot be worked out.
        source: Its `src`.
        others: Those of its `srcset` and its `<picture>`, the largest first.
        alt: Its text. It is None if it has none, and "" if it is decoration or is named in another way.
        size: The width and the height that the page gives it, in pixels.
        block: The tag of the nearest element that is not inline.
        caption: Its figure's caption, or the line in italics that stands for one in Markdown.
        before, after: The nearby words. A line feed divides blocks.
    """

    slot: Slot
    tag: str = "img"
    shown: str = ""
    lazy: tuple[str | None, ...] = ()
    source: str | None = None
    others: tuple[str | None, ...] = ()
    alt: str | None = None
    title: str = ""
    size: tuple[float | None, float | None] = (None, None)
    control: Control | None = None
    language: str = ""
    block: str = ""
    heading: str = ""
    caption: str = ""
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Page:
    """What a document holds.

    Attributes:
        base: The address of its `<base>`: "" without one, and None if it cannot be worked out.
        anchors: Each heading, by the `anchor_key` of its id and of its text.
        link_texts: The words of the links, by their address.
    """

    images: list[Image]
    title: str = ""
    language: str = ""
    base: str | None = ""
    text: str = ""
    anchors: Mapping[str, str] = field(default_factory=dict)
    link_texts: Mapping[str, str] = field(default_factory=dict)


def anchor_key(text: str) -> str:
    """Generators make a heading's id in many ways, all of which keep its letters."""
    return re.sub(r"[\W_]", "", text).lower()


def read_page(html: str, marks: Marks, variables: Mapping[str, Any]) -> Page:
    """Raises MediaError if something that is never closed hides an image."""
    reader = _Reader(marks, variables)
    reader.feed(html + "<br>")
    if any(found[1] == SLOT for found in MARK.finditer(reader.rawdata)):
        opening = f"<{reader.cdata_elem}>" if reader.cdata_elem else "tag or comment"
        raise MediaError(f"a {opening} is never closed, and hides the images after it; close it")
    return reader.page()


class _Reader(HTMLParser):
    # Browsers show the content of these as text, or not at all.
    CDATA_CONTENT_ELEMENTS = ("script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noframes")  # type: ignore[misc]

    def __init__(self, marks: Marks, variables: Mapping[str, Any]) -> None:
        super().__init__()
        self._marks, self._variables = marks, variables
        self._pieces: list[str] = []
        self._length = 0
        self._open = [Element("", {}, 0)]
        self._counts: Counter[str] = Counter()
        self._images: list[tuple[Slot, Element, int]] = []  # with the number of headings before each
        self._headings: list[Element] = []
        self._ended: list[Element] = []  # the links, the captions and the italics
        self._title = self._language = ""
        self._base: str | None = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in reversed(attrs)}  # The first of two counts.
        if tag in _SELF_ENDING and self._open[-1].tag == tag:
            self._counts[self._open.pop().tag] -= 1
        if tag not in _INLINE:
            self._write("\n")
        around = self._open[-1].around
        element = Element(tag, values, self._length)
        element.around = around | dict.fromkeys(_roles_of(tag, values), element)
        if attrs and (mark := MARK.fullmatch(attrs[0][0])) and mark[1] == SLOT:
            self._add_image(self._marks.slots[int(mark[2])], element)
        elif tag in _HEADINGS:
            self._headings.append(element)
        elif tag == "source" and "picture" in around:
            around["picture"].sources.append(values.get("data-srcset") or values.get("srcset", ""))
        elif tag == "base" and self._base == "":
            self._base = self._value(values.get("href", ""))
        elif tag == "html":
            self._language = _language_of(values)
        if "control" in around and (values.get("alt") or values.get("aria-label")):
            around["control"].has_named_image = True
        for value in values.values():
            self._look_into_templates(value)
        if tag not in _VOID:
            self._open.append(element)
            self._counts[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._counts[tag]:
            while (element := self._open.pop()).tag != tag:
                self._counts[element.tag] -= 1
            self._counts[tag] -= 1
            element.end = self._length
            if tag in ("a", "figcaption", "em", "i"):
                self._ended.append(element)
        if tag not in _INLINE:
            self._write("\n")

    def handle_data(self, data: str) -> None:
        around = self._open[-1].around
        if self.cdata_elem == "title" and not self._counts["svg"]:
            self._title = self._title or _plain(data)
        elif self.cdata_elem in (None, "title") and not self._counts["pre"]:
            if "control" in around and any(found[1] == LOGIC for found in MARK.finditer(data)):
                around["control"].has_logic = True
            self._look_into_templates(data)
            self._write(re.sub(r"\s+", " ", _without_marks(data)))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes "<![" for a comment, where Python's parser would raise an error."""
        return self.parse_bogus_comment(i)

    def page(self) -> Page:
        text = "".join(self._pieces)

        def words(element: Element | None) -> str:
            if not element or element.end is None:
                return ""
            whole = _plain(text[element.start : min(element.end, element.start + 10 * _NEARBY)])
            return whole.rstrip("¶ ")

        link_texts, italics = {}, {}
        for each in self._ended:
            if each.tag == "figcaption" and "figure" in each.around:
                each.around["figure"].caption = words(each)
            elif each.tag in ("em", "i") and _LINE_END.match(text, each.end or 0):
                italics[each.start] = words(each)
            elif words(each) and (address := self._value(each.attributes.get("href", ""))):
                link_texts[address] = words(each)
        images, sections = [], [0, *(each.start for each in self._headings), len(text)]
        for slot, element, count in self._images:
            heading = self._headings[count - 1] if count else None
            if "code" not in element.around or element.around["code"].end is None:
                control = element.around.get("control")
                image = self._image(slot, element)
                after = text[element.start : min(sections[count + 1], element.start + _NEARBY)]
                next_word = element.start + len(after) - len(after.lstrip())
                images.append(
                    replace(
                        image,
                        caption=image.caption or italics.get(next_word, ""),
                        control=self._control(element, words(control)),
                        heading=words(heading).partition(" {")[0],
                        before=text[max(sections[count], element.start - _NEARBY) : element.start],
                        after=after,
                    )
                )
        anchors: dict[str, str] = {}
        names = {}
        for each in reversed(self._headings):
            names[each], _, attributes = words(each).partition(" {")  # as in "Prices {#cost}"
            anchors |= {
                anchor_key(key): names[each]
                for key in (names[each], attributes, each.attributes.get("id", ""))
            }
        first = names[min(self._headings, key=lambda each: each.tag)] if names else ""
        # A <title> often has the site's name besides the page's.
        title = first if first and (not self._title or self._title.startswith(first)) else self._title
        images.sort(key=lambda each: each.slot.start)
        return Page(images, title, self._language, self._base, text, anchors, link_texts)

    def _write(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)

    def _add_image(self, slot: Slot, element: Element) -> None:
        values = element.attributes
        if element.tag == "input" and values.get("type", "").lower() != "image":
            return
        if element.tag == "area" and "href" not in values:
            return
        if "data-component" in values and not values.keys() & {"src", "img", "sources", "srcset"}:
            return
        if "data-lock" in values:
            slot = replace(slot, lock=values["data-lock"])
        if (control := element.around.get("control")) and values.get("alt") != "":
            control.first_image = control.first_image or element
        self._images.append((slot, element, len(self._headings)))

    def _look_into_templates(self, marked: str) -> None:
        """A template's code can print an image too."""
        for kind, number in MARK.findall(marked):
            start, expression = self._marks.expressions[int(number)] if kind in (VALUE, LOGIC) else (0, "")
            if found := _BARE_TAG.search(expression):
                slot = Slot(start + found.start(), lock="it is inside a template's code")
                self._add_image(slot, Element("code", {}, self._length, around=self._open[-1].around))

    def _image(self, slot: Slot, element: Element) -> Image:
        values, around = element.attributes, element.around
        lazy = [address for name, value in values.items() for address in _lazy_addresses(name, value)]
        source = values.get("src") or values.get("img", "")
        srcsets = [values.get("srcset", ""), *(around["picture"].sources[:9] if "picture" in around else ())]
        others = [address for each in srcsets for address in _addresses_in(each)]
        bound = [value for name, value in values.items() if _GIVES_SOURCE.search(name) or name == "sources"]
        shown = next(filter(None, [*bound, *lazy, source, *others, values.get("href", "")]), "")
        return Image(
            slot,
            element.tag,
            self._marks.restored(shown),
            (*map(self._value, lazy), *(None for _ in bound)),
            values.get("data-attached") or self._value(source),
            tuple(map(self._value, others)),
            _alt_of(element, bool(shown)),
            _plain(values.get("title", "")),
            (_pixels(values, "width"), _pixels(values, "height")),
            language=_language_of(around["lang"].attributes) if "lang" in around else "",
            block=around["block"].tag if "block" in around else "",
            caption=around["figure"].caption if "figure" in around else "",
        )

    def _control(self, image: Element, words: str) -> Control | None:
        control = image.around.get("control")
        if not control or (control.end is None and control is not image):
            return None
        values = control.attributes
        has_name = bool(words) or any("aria-label" in name for name in values)
        if not has_name and (control.has_named_image or control.first_image is not image):
            return None  # Another image speaks for the link, and this one for itself.
        is_button = control.tag in ("button", "input")
        address = "" if is_button else self._value(values.get("href") or values.get("to", "")) or None
        return Control(address, _plain(values.get("title", "")), words, has_name, control.has_logic)

    def _value(self, marked: str) -> str | None:
        return evaluated(marked, self._marks, self._variables)


def _roles_of(tag: str, values: Mapping[str, str]) -> list[str]:
    """Return what an element means for the images in it."""
    is_link = tag in ("a", "area", "link") and any(re.search(r"href\b|^to$", name) for name in values)
    is_named_whole = values.get("role") == "img" and any("aria-label" in name for name in values)
    roles = {
        "control": is_link or tag in ("button", "input"),
        "code": tag in ("pre", "code"),
        "figure": tag == "figure",
        "picture": tag == "picture",
        "lang": tag != "html" and _language_of(values),
        "unspoken": values.get("aria-hidden") == "true" or is_named_whole,
        "block": tag not in _INLINE,
    }
    return [name for name, holds in roles.items() if holds]


def _alt_of(element: Element, has_source: bool) -> str | None:
    values = element.attributes
    if "alt" in values:
        return _plain(values["alt"])
    # What a template prints among the attributes may be the alt text, unless it has to be the source.
    is_open = has_source and any(found[1] == VALUE for name in values for found in MARK.finditer(name))
    is_named = any(_GIVES_TEXT.search(MARK.sub("", name)) for name in values)
    is_decoration = values.get("role") in ("presentation", "none") or "unspoken" in element.around
    is_translated = "[alt]" in values.get("data-i18n", "")
    return "" if is_open or is_named or is_decoration or is_translated else None


def _lazy_addresses(name: str, value: str) -> list[str]:
    is_picture = name.startswith("data-") and not MARK.search(name) and PICTURE_NAME.search(value)
    if (
        name == "data-attached"
        or not value
        or not (_LAZY.match(name) or is_picture)
        or _NOT_THE_PICTURE.search(name)
    ):
        return []
    if name.endswith("set"):
        return _addresses_in(value)
    return [value] if re.search("[./]", value) or MARK.search(value) else []


def _addresses_in(srcset: str) -> list[str]:
    found = _SRCSET.findall(srcset.strip(", \t\r\n"))
    found.sort(key=lambda each: -float(each[1]) if re.fullmatch(r"\d+(\.\d+)?", each[1]) else -1)
    return [address for address, _ in found]


def _pixels(values: Mapping[str, str], side: str) -> float | None:
    styled = re.search(rf"(?<![\w-]){side}\s*:\s*([^;]*)", values.get("style", ""))
    found = re.fullmatch(
        r"(\d{1,5}(?:\.\d+)?)(px|r?em)?", styled[1].strip() if styled else values.get(side, "")
    )
    return float(found[1]) * (16 if found[2] in ("em", "rem") else 1) if found else None


def _language_of(values: Mapping[str, str]) -> str:
    language = values.get("lang") or values.get("xml:lang", "")
    return "" if MARK.search(language) else language


def _without_marks(marked: str) -> str:
    return MARK.sub(lambda found: UNKNOWN * (found[1] == VALUE), marked)


def _plain(marked: str) -> str:
    return " ".join(_without_marks(marked).split())
