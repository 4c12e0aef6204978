"""The W3C's alt decision tree, as far as it can be followed without looking at the picture.

https://www.w3.org/WAI/tutorials/images/decision-tree/
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from limner.alt.addresses import Picture, find_page, find_picture, size_of
from limner.alt.documents import SYNTAXES, Document
from limner.alt.page import UNKNOWN, Control, Image, anchor_key
from limner.alt.shortcodes import PICTURE_NAME
from limner.english import alt_text
from limner.errors import MediaError

ICON_SIDE = 48  # pixels
_SPACER_SIDE, _RULE_SIDE, _RULE_RATIO = 3, 10, 20
_LONGEST_LABEL = 5  # words
_LABELLING = ("h1", "h2", "h3", "h4", "h5", "h6", "label", "summary", "legend")
_NEAR = 3  # words


@dataclass(frozen=True)
class Decision:
    """What an image needs.

    Attributes:
        text: Its text, "" for decoration, or None if the picture is to be described.
        left: Why it is left for a person, whatever the text.
        is_icon: Whether it is shown too small to be more than a sign for something.
        label: The words of the link that it seems only to decorate. The picture may yet have others.
    """

    picture: Picture | MediaError
    text: str | None = None
    left: str | None = None
    is_icon: bool = False
    label: str = ""


class Tree:
    """Decides for the images of one document. `open_document` opens the page that a link leads to."""

    def __init__(self, document: Document, open_document: Callable[[Path], Document]) -> None:
        self._document, self._open = document, open_document

    def decide(self, image: Image) -> Decision | None:
        """Return None if the image is right as it is."""
        if image.alt is not None and (
            UNKNOWN in image.alt or not alt_text.is_placeholder(image.alt, image.shown)
        ):
            return None
        picture = find_picture(image, self._document)
        size = _shown_size(image, picture)
        decision = Decision(picture, is_icon=all(each and each <= ICON_SIDE for each in size))
        control = image.control
        if image.title and not alt_text.is_placeholder(image.title, image.shown):
            decision = replace(decision, text=image.title, left="it has only a title; make that its alt text")
        elif control and control.has_logic:
            decision = replace(decision, left="a template decides what else its link holds")
        elif control and not control.has_name and not _enlarges(control):
            try:
                decision = Decision(picture, *self._destination(image, control))
            except ValueError:
                decision = replace(decision, left="it is all of a link, whose address is not valid")
        elif (control and control.has_name) or _is_spacer(size) or (decision.is_icon and _is_labelled(image)):
            if image.slot.is_brackets and image.alt is None:
                return None
            is_large = not (decision.is_icon or _is_spacer(size) or isinstance(picture, MediaError))
            decision = replace(decision, text="", label=control.words if control and is_large else "")
        if decision.text is None:
            decision = replace(decision, left=decision.left or self._not_english(image))
        if image.alt is not None:
            return replace(decision, left=f'its alt text, "{image.alt}", is a placeholder')
        return replace(decision, left=image.slot.lock or decision.left)

    def _destination(self, image: Image, control: Control) -> tuple[str | None, str | None]:
        """Return the text for an image that is all of a link or a button, and why it is left, if it is."""
        if _is_sayable(control.title):
            return control.title, None
        if control.address is None:
            return None, "it is all of a link, so it needs to say where that leads"
        address = urlsplit(control.address)
        if control.address in ("", "#") or address.scheme == "javascript":
            return None, "it is a button, so it needs to say what that does"
        file = find_page(control.address, image, self._document) if address.path or address.netloc else None
        if name := self._name_of(file, address.fragment, is_here=control.address.startswith("#")):
            return name, None
        words = self._document.page.link_texts.get(control.address, "")
        if _is_sayable(words) and not alt_text.VAGUE_LINKS.fullmatch(words):
            return words, None

        doubt = "it is all of a link, and the name of the page that it leads to is not known"
        parts = [unquote(each) for each in address.path.split("/") if each]
        if address.scheme == "mailto":
            text, is_sure = alt_text.email(unquote(address.path)), bool(address.path)
        elif parts and re.search(r"\.(?:pdf|zip|t?gz|xz|exe|dmg|csv|epub|(?:doc|xls|ppt)x?)$", parts[-1]):
            text, is_sure = alt_text.download(parts[-1]), True
        elif address.hostname and not file:
            text, is_sure = alt_text.web_destination(address.hostname, parts)
        elif control.address in ("/", "/index.html"):
            text, is_sure = alt_text.HOME, True
        else:
            return None, doubt
        return text, self._not_english(image) or (None if is_sure else doubt)

    def _name_of(self, file: Path | None, fragment: str, is_here: bool) -> str:
        """Return the title of one of the site's pages, or the heading that a link leads to in it."""
        if not is_here and not (file and file.suffix.lower() in SYNTAXES):
            return ""
        try:
            page = self._open(file).page if file else self._document.page
        except MediaError:
            return ""
        name = page.anchors.get(anchor_key(unquote(fragment)), "") if fragment else ""
        name = name or ("" if is_here else page.title)
        return name if _is_sayable(name) else ""

    def _not_english(self, image: Image) -> str | None:
        language = image.language or self._language
        if not language or re.match(r"en(?:$|[-_]|glish)", language, re.IGNORECASE):
            return None
        return f"the page is not in English ({language}), and Limner writes only English"

    @cached_property
    def _language(self) -> str:
        """A theme's `lang="en"` is often left as it came, so the page's own words count too."""
        document = self._document
        is_english = alt_text.reads_as_english(document.page.text)
        folders = document.place.parent.parts[len(min(document.root, document.site.sources).parts) - 1 :]
        codes = [*document.place.name.split(".")[1:-1], *reversed(folders)]
        named = next((each for each in codes if each == "en" or alt_text.LANGUAGE_FOLDER.fullmatch(each)), "")
        # "it", "pl" or "cs" may stand for something else.
        stated = document.page.language or (named if named == "en" or not is_english else "")
        stated = stated or document.site.language
        return "to judge by its words" if is_english is False and stated[:2] in ("", "en") else stated


def _is_sayable(name: str) -> bool:
    is_whole = not re.search(f"[{UNKNOWN}\ud800-\udfff]|\\{{[{{%]", name)
    return 0 < len(name) < 150 and is_whole and not alt_text.is_placeholder(name, "")


def _enlarges(control: Control) -> bool:
    """A link to a picture leads to what the image already shows."""
    return bool(PICTURE_NAME.search(control.address or ""))


def _shown_size(image: Image, picture: Picture | MediaError) -> tuple[float | None, float | None]:
    width, height = image.size
    own = None if isinstance(picture, MediaError) else size_of(picture)
    if not own or not all(own):
        return width, height
    if max(own) <= _SPACER_SIDE or (width is None and height is None):  # A spacer is often stretched.
        return own
    if width is None or height is None:
        scale = (width or 0) / own[0] or (height or 0) / own[1]
        return own[0] * scale, own[1] * scale
    return width, height


def _is_spacer(size: tuple[float | None, float | None]) -> bool:
    sides = sorted(each for each in size if each is not None)
    is_rule = len(sides) == 2 and sides[0] <= _RULE_SIDE and sides[1] >= _RULE_RATIO * sides[0]
    return bool(sides) and (sides[0] <= _SPACER_SIDE or is_rule)


def _is_labelled(image: Image) -> bool:
    """Whether an icon stands beside its own label, and not for a word of a sentence."""
    before, after = image.before.rpartition("\n")[2], image.after.partition("\n")[0]
    name = alt_text.content_words(Path(image.shown[:500]).stem) - {"icon", "img", "imag"}
    near = " ".join([*before.split()[-_NEAR:], *after.split()[:_NEAR]])
    if name and name <= alt_text.content_words(near):
        return True
    if not re.search(r"[^\W\d_]", near) or name & alt_text.content_words(" ".join(alt_text.VERDICTS)):
        return False
    is_label = (
        not before.strip() and len(after.split()) <= _LONGEST_LABEL and not after.rstrip().endswith(".")
    )
    return image.block in _LABELLING or (is_label and after.lstrip()[:1].isupper())
