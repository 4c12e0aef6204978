"""Captions the pictures, and chooses for each image the text that suits its place on the page."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from pathlib import Path

from limner.alt.addresses import Picture, find_picture, is_same_picture
from limner.alt.documents import Document
from limner.alt.labels import Hints, Vocabulary
from limner.alt.lettering import describe_lettering
from limner.alt.page import Image, anchor_key
from limner.captioner import Captioner
from limner.captions import Candidate, Caption
from limner.english.alt_text import content_words
from limner.errors import MediaError, install_hint
from limner.media.reader import Source, guess_kind, read_media
from limner.progress import track
from limner.reading import ocr
from limner.text import as_alt_text

_CANDIDATES = 4
# By default a caption is written only with these chances of being good, and of saying nothing false.
_LEAST_USABLE, _LEAST_SUPPORT = 0.7, 0.75
_FORM_SUPPORT = 0.9  # A form that is named no more closely than "a screenshot" is seldom wrong.
_AFTER = 250  # characters. More is said of a picture before it than after.
_PAGE_BONUS = 0.05  # for each word of a caption that the page has too
_WORDY_FORMS = ("screenshot", "chart", "diagram", "document", "poster", "graphic", "logo", "code", "map")


@dataclass(frozen=True)
class Seen:
    caption: Caption
    is_animated: bool = False


@dataclass(frozen=True)
class Description:
    """A text, and why it should not be written unasked, if there is a reason."""

    text: str
    support: float | None
    doubt: str | None = None


def look_at(
    pictures: Iterable[Picture], captioner: Captioner, read: bool
) -> dict[Picture, Seen | MediaError]:
    """Caption each picture once. Of an animation the middle frame is taken, so that its words are read."""
    seen: dict[Picture, Seen | MediaError] = {}
    sources: dict[Picture, Source] = {}
    for picture in dict.fromkeys(pictures):
        try:
            sources[picture] = picture if guess_kind(picture) == "image" else read_media(picture).frames[0]
        except MediaError as error:
            seen[picture] = error
    count = _CANDIDATES if captioner.models.gives_support else 1
    results = captioner.caption_many(list(sources.values()), errors="yield", read=read, count=count)
    for picture, result in zip(sources, track(results, "Captioning", len(sources)), strict=True):
        is_animated = sources[picture] is not picture
        seen[picture] = result if isinstance(result, MediaError) else Seen(result, is_animated)
    return seen


def says_more(caption: Caption, label: str) -> bool:
    """Whether a picture in a link has words of its own, as a banner has, and so is no decoration."""
    if caption.reading is None:
        return caption.form in _WORDY_FORMS
    read = content_words(" ".join(each.text for each in caption.reading.lines if each.has_word))
    return bool(read - content_words(label))


class Describer:
    """Describes the images of one page in order, and knows what a reader has just heard.

    That is taken from the texts alone, whoever wrote them, so that a second run decides as the first did.

    Args:
        document: The page.
        min_support: The support from which any text is written, or None to write only what is good.
    """

    def __init__(self, document: Document, min_support: float | None) -> None:
        self._document, self._min_support = document, min_support
        self._words = Vocabulary(f"{document.page.title} {document.page.text}")
        self._heard: tuple[Image, str] | None = None

    def hear(self, image: Image, text: str | None) -> None:
        if text:
            self._heard = image, anchor_key(text)

    def describe(self, image: Image, picture: Picture, seen: Seen, is_icon: bool) -> Description:
        name = content_words(picture.stem if isinstance(picture, Path) else "")
        nearby = "\n".join([image.heading, image.caption, image.before, image.after[:_AFTER]])
        heading = image.heading or self._document.page.title
        hints = Hints(nearby, name, self._words, heading, image.caption, image.before)
        judged = [self._judged(each, image, picture) for each in _offers(seen, hints, is_icon)]
        return next((each for each in judged if not each.doubt), judged[0])

    def _judged(self, offer: Description, image: Image, picture: Picture) -> Description:
        text, support, doubt = as_alt_text(" ".join(offer.text.split())), offer.support, offer.doubt
        if self._min_support is not None:
            is_low = support is not None and support < self._min_support
            doubt = f"its caption has support {support:.2f}" if is_low else None
        elif image.caption and content_words(text) <= content_words(image.caption):
            doubt = doubt or "its text would only repeat the figure's caption"
        elif not doubt and self._was_said_of_another(text, picture):
            doubt = "its text would not tell it from the image before"
        return Description(text, support, doubt)

    def _was_said_of_another(self, text: str, picture: Picture) -> bool:
        if not self._heard or self._heard[1] != anchor_key(text):
            return False
        return not is_same_picture(picture, find_picture(self._heard[0], self._document))


def _offers(seen: Seen, hints: Hints, is_icon: bool) -> list[Description]:
    """Return the texts that a picture could have, best first."""
    caption = seen.caption
    if caption.usable is None and caption.form is None:
        doubt = "that model's words have no reviewer; pass --min-support 0 to trust them"
        return [Description(caption.text, caption.support, doubt)]
    if lettering := describe_lettering(caption, hints, seen.is_animated):
        support = _FORM_SUPPORT * prod(each.score for each in lettering.quoted)
        return [Description(lettering.text, support, lettering.doubt)]

    candidates = [caption, *caption.alternatives]
    best = max(each.usable or 0 for each in candidates)

    def worth(each: Candidate) -> float:
        """The reviewer's first choice stands, unless the page bears out more of another."""
        borne_out = len(content_words(each.text) & hints.near)
        return (best if each is caption else each.usable or 0) + _PAGE_BONUS * borne_out

    ranked = sorted(candidates, key=worth, reverse=True)
    return [Description(each.text, each.support, _doubt(each, caption.form, is_icon)) for each in ranked]


def _doubt(candidate: Candidate, form: str | None, is_icon: bool) -> str | None:
    if is_icon:
        return "it is an icon, so it needs to say what it stands for"
    if form in ("blank", "sparse"):
        return "the picture shows next to nothing"
    if form in _WORDY_FORMS and not ocr.is_installed():
        return f"its words were not read; {install_hint('read')}"
    if form in _WORDY_FORMS:
        return "its caption says too little"
    if (candidate.support or 0) < _LEAST_SUPPORT:
        return "its caption may be wrong"
    return "its caption says too little" if (candidate.usable or 0) < _LEAST_USABLE else None
