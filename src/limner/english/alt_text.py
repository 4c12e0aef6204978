"""The English of alt text: what is a placeholder, whether a page is in English, and how texts are worded.

The lists are model-written.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from limner.english.words import FUNCTION_WORDS


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PLACEHOLDER = re.compile(
    r"(?:(?:an?|the|my|some|this is an?|enter|insert|add|your|optional|no) )?"
    r"(?:(?:image|img|picture|pic|photo|photograph|graphic|figure|fig|screen ?shot|thumbnail|icon|alt"
    r"|alternative|alternate|text|description|caption|title|tag|placeholder|untitled|todo|tbd|fixme|null"
    r"|undefined|spacer|dsc[nf]?|pxl|pasted|goes|here)(?: |(?=\d)|$))+(?:\d[\d ]*(?:at [\d ]+(?:[ap]m)?)?)?"
    r"|no description (?:available|has been provided for this image)"
)
_FILE_NAME = re.compile(r"[^\n]*\.(?:a?png|jpe?g|gif|webp|avif|svg|bmp|tiff?|heic)", re.IGNORECASE)

# Each of these is common in its languages, and no word of the other side.
_ENGLISH = word_set(
    "the and that with this are from you your which have has not can be it when there these they its by"
)
_FOREIGN = word_set(
    "der das und ist nicht ein eine einen für auf den dem sie wird werden sich von zu auch unsere wir ich "
    "les des une est dans pour que qui sur avec vous nous pas au ce cette sont et le la du notre el los "
    "las una por para con se más como es del nuestro nuestra uma não são você dos ao seu sua il di che "
    "della sono gli è questo nel het een van niet zijn voor op wordt och att är för inte på og ikke til "
    "det som av się jest nie że na jak jsou bir için ile bu olarak yang dan untuk dengan ini adalah của "
    "và là được các ja että ovat és egy hogy și este în pentru"
)
LANGUAGE_FOLDER = re.compile(
    r"(?:ar|bg|bn|ca|cs|da|de|el|es|et|fa|fi|fr|he|hi|hr|hu|id|it|ja|ko|lt|lv|nb|nl|pl|pt|ro|ru|sk|sl|sr|sv|th"
    r"|tr|uk|vi|zh)(?:[-_][A-Za-z]{2,4})?"
)

VAGUE_LINKS = re.compile(
    r"(?:click |see |read )?(?:here|this|link|more|this (?:page|link))\W*|\S+[:./]\S+", re.I
)
# An icon of this name says something that its label does not.
VERDICTS = word_set("yes no check checkmark tick cross ok fail failed pass passed true false")
# Every program has these, so they say nothing of one screen.
CHROME = word_set(
    "file edit view help tools window options ok cancel close apply search insert format none name "
    "localhost untitled activities bookmarks history apps"
)
_MENUS = word_set("File Edit View Help Tools Window Options Insert Cancel OK")
_PARTS = (
    "dialog|window|menu|panel|pane|tab|view|editor|page|screen|toolbar|sidebar|widget|wizard|form|settings"
)
# These could head any section, or name any picture.
GENERIC = (
    "example overview introduction usage result screenshot screen shot image img figure fig picture diagram "
    "demo step note summary interface"
)
_PICTURE = r"(?:figure|image|picture|diagram|screenshot|graph|chart|plot|illustration|animation)"
_THING = r"(?P<thing>(?:an?|the|how) [^,;:.()]+?)"
_BELOW = r"(?: (?:below|like(?: this)?|such as this|as follows|here))?"
# The ways in which a sentence says outright what the picture after it shows
_INTRODUCTIONS = [
    re.compile(each, re.IGNORECASE)
    for each in (
        rf"\b{_PICTURE}(?: below| \S*\d)? (?:shows|illustrates|depicts) {_THING}{_BELOW}(?:[:.]?$|, )",
        rf"\b(?:you(?: will| should|\Wll) see|here(?: is|'s| are)|below is) {_THING}{_BELOW}(?::$|, )",
        rf"(?:^|, ){_THING} (?:(?:will |would |should |may )?looks? like(?: this)?|is shown below)[:.]$",
    )
]
_POINTING = re.compile(r"\b(?:we|you|i|our|your|it|its|here|this|these|that|above|below|following)\b", re.I)
_LONGEST_TOPIC = 110  # characters
HOME = "Home page"
_HOSTS = {
    "github.com": "GitHub",
    "gitlab.com": "GitLab",
    "codeberg.org": "Codeberg",
    "pypi.org": "PyPI",
    "pypi.python.org": "PyPI",
    "npmjs.com": "npm",
    "crates.io": "crates.io",
    "twitter.com": "Twitter",
    "x.com": "X",
    "facebook.com": "Facebook",
    "instagram.com": "Instagram",
    "linkedin.com": "LinkedIn",
    "en.wikipedia.org": "Wikipedia",
    "codecov.io": "Codecov",
}
_PLUMBING = word_set("project pypi package crates wiki in company gh en latest stable index")


def is_placeholder(alt: str, source: str) -> bool:
    """Whether a text only fills the place: a word such as "image", or the name of a file."""
    if not alt or len(alt) > 250:
        return False
    name = unquote(re.split(r"[?#]", source[:1000])[0]).rpartition("/")[2]
    if _FILE_NAME.fullmatch(alt) and (" " not in alt or alt.lower() == name.lower()):
        return True
    # "Python" and "Wi-Fi" are names, as well as what their files are called.
    if alt == name.rpartition(".")[0] and re.fullmatch(r"\S*(?:_|\d{3})\S*|[a-z\d]+(?:-[a-z\d]+)+", alt):
        return True
    words = re.sub(r"[\W_]+", " ", _FILE_NAME.sub(lambda found: found[0].rpartition(".")[0], alt))
    return bool(_PLACEHOLDER.fullmatch(words.strip().lower()))


def reads_as_english(text: str) -> bool | None:
    """Tell by the script and the commonest words. None means that there is too little to tell."""
    words = re.findall(r"[^\W\d_]+", text.lower())
    # Bytes that are not UTF-8 count too, if they come in runs as those of another script do.
    other_script = len(re.findall(r"(?=[^\W\d_])[\u0370-\u1dff\u2e80-\ud7af]|[\udc80-\udcff]{2}", text))
    if other_script >= 4 and other_script > 0.15 * sum(map(len, words)):
        return False
    english, foreign = (sum(word in each for word in words) for each in (_ENGLISH, _FOREIGN))
    if foreign > english and len(_FOREIGN.intersection(words)) >= 2:
        return False
    return True if english >= 3 else None


def content_words(text: str) -> set[str]:
    """Return the words that carry meaning, with their endings cut so that their forms match."""
    words = re.findall(r"[^\W_]{2,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {re.sub(r"(?<=\w{3})(?:ing|e[sd]?|s)$", "", each) for each in words if each not in FUNCTION_WORDS}


def web_destination(host: str, parts: Sequence[str]) -> tuple[str, bool]:
    """Return the name of a page elsewhere, and whether its address says enough to go by."""
    host, parts = host.removeprefix("www."), [each for each in parts if each not in _PLUMBING]
    if host in ("doi.org", "dx.doi.org") and parts:
        return f"DOI {'/'.join(parts)}", True
    if host in ("youtube.com", "youtu.be", "vimeo.com"):
        return f"A video on {'Vimeo' if host == 'vimeo.com' else 'YouTube'}", False
    site = _HOSTS.get(host, host)
    if not parts:
        return site, True
    if site in ("GitHub", "GitLab", "Codeberg", "Codecov") and len(parts) > 1:
        within = f"{parts[2].capitalize()} of " if len(parts) == 3 else ""
        return f"{within}{parts[0]}/{parts[1]} on {site}", len(parts) <= 3
    if host in _HOSTS and len(parts) == 1:
        return f"{parts[0].replace('_', ' ') if site == 'Wikipedia' else parts[0]} on {site}", True
    name = re.sub(r"[-_]+", " ", re.sub(r"\.(?:html?|php)$", "", parts[-1]))
    is_wordlike = re.fullmatch(r"[A-Za-z]?[a-z]{2,}(?: [A-Za-z][a-z]*| \d{1,4})*", name)
    return (f"{name[0].upper()}{name[1:]} on {site}", True) if is_wordlike else (f"A page on {site}", False)


def download(name: str) -> str:
    return f"Download {name}"


def email(address: str) -> str:
    return f"Email {address}"


def logo(name: str) -> str:
    return f"{name} logo"


def kind_of_chart(caption: str) -> str:
    found = re.search(r"(?:bar|line|pie) chart|scatter plot|box plot|heat map", caption)
    return found[0] if found else "chart"


def has_menus(texts: Sequence[str]) -> bool:
    return len(_MENUS.intersection(" ".join(texts).split())) >= 2


def part_named(label: str, text: str) -> str:
    """Return the part of a program that a text calls by a label: "menu", where it has "the File menu"."""
    found = re.search(rf"(?<!\w){re.escape(label)}[\"'\u201d]? ({_PARTS})\b", text, re.IGNORECASE)
    return found[1].lower() if found else ""


def introduced(before: str) -> str:
    """Return what the last sentence says is shown: "the login page", of "You will see the login page:"."""
    sentence = _sentences(before.strip().rpartition("\n")[2])[-1]
    thing = next((found["thing"] for each in _INTRODUCTIONS if (found := each.search(sentence))), "")
    return thing[:1].lower() + thing[1:] if _stands_alone(thing) else ""


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?]) (?=[A-Z])", text.strip())


def _stands_alone(phrase: str) -> bool:
    is_specific = len(content_words(phrase) - content_words(GENERIC)) >= 2
    return is_specific and len(phrase) <= _LONGEST_TOPIC and not _POINTING.search(phrase)


def transcript(form: str, rows: Sequence[str]) -> str:
    text = " ".join(rows)
    return text if form == "graphic" else f'A {form} that reads "{text}".'


@dataclass(frozen=True)
class Outline:
    """What is known of a screenshot, a diagram or a chart.

    Attributes:
        form: Such as "screenshot" or "bar chart".
        topic: What it is of, as a phrase that can follow "of".
        across: The label of the horizontal axis.
        upright: That of the vertical one.
        has_fields: Whether the labels are those of a form's fields.
    """

    form: str
    is_animated: bool = False
    topic: str = ""
    title: str = ""
    across: str = ""
    upright: str = ""
    has_fields: bool = False

    def worded(self, labels: Sequence[str]) -> str:
        opening = f"A {self.form}"
        if self.is_animated:
            opening = "A screen recording" if self.form == "screenshot" else f"An animated {self.form}"
        clauses = [f'titled "{self.title}"'] if self.title else [f"of {self.topic}"] if self.topic else []
        if self.across and self.upright:
            plotted = f'"{self.upright}" against "{self.across}"'
            clauses.append(f"plotting {plotted}" if self.topic and not self.title else f"of {plotted}")
        elif axis := self.across or self.upright:
            clauses.append(f'with "{axis}" on the {"horizontal" if self.across else "vertical"} axis')
        if labels:
            *others, last = (f'"{each}"' for each in labels)
            verb = "with fields such as" if self.has_fields else "showing"
            clauses.append(f"{verb} {', '.join(others)}{' and ' * bool(others)}{last}")
        return f"{opening} {', '.join(clauses)}".strip() + "."


def named(name: str, part: str = "") -> str:
    return f'the "{name}" {part}' if part else f'"{name}"'
