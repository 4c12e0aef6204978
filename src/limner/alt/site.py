"""The calls that users make: find the images that lack alt text, and fill it in."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from limner.alt.addresses import REMOTE, UNKNOWN, Picture
from limner.alt.decisions import Decision, Tree
from limner.alt.descriptions import Describer, Seen, look_at, says_more
from limner.alt.diff import unified_diff
from limner.alt.documents import Document, read_content
from limner.alt.page import Image
from limner.alt.results import AltReport, MissingAlt
from limner.alt.walk import StrPath, Walk
from limner.captioner import Captioner, load
from limner.errors import MediaError, UsageError, first_line
from limner.options import check_shares
from limner.reading import ocr
from limner.store.user_files import Bounds, write_user_file

Decisions = dict[Image, Decision]


def find_missing_alt(
    paths: StrPath | Sequence[StrPath], *, root: StrPath | None = None, exclude: Sequence[str] | str = ()
) -> AltReport:
    """List the images that lack alt text. No model is loaded, and nothing is changed.

    Args:
        paths: Documents, or folders of them.
        root: As for `fill_alt`. Pictures are opened only for their size, which tells a spacer or an icon.
        exclude: As for `fill_alt`.
    """
    report, decided = _survey(Walk(paths, root, exclude))
    for document, decisions in decided.items():
        for image, found in _as_found(document, decisions).items():
            left = "no alt text" if image.alt is None else found.left
            report.images.append(replace(found, caption=None, left=left))
    return report


def fill_alt(
    paths: StrPath | Sequence[StrPath],
    *,
    write: bool = False,
    min_support: float | None = None,
    root: StrPath | None = None,
    exclude: Sequence[str] | str = (),
    captioner: Captioner | None = None,
    read: bool | None = None,
) -> AltReport:
    """Give alt text to the images that lack it. Every other byte stays as it is.

    Args:
        paths: Documents, or folders of them.
        write: Whether to make the changes, and not only report them.
        min_support: By default only texts that are likely to be good are written, and the rest are left for a
            person. With a number from 0 to 1, any text with that much support is written, however plain.
        root: The folder outside which no picture is read. By default it is the folder given, or a given
            file's own. A source such as /images/a.png starts from it, unless a generator's config says else.
        exclude: A pattern such as "*.vue", or several. Files and folders that match are left out.
        captioner: One from `limner.load`. The default is `mfeam`.
        read: Whether to read the words in pictures. None does so if the `read` extra is installed.
    """
    check_shares(min_support=min_support or 0)
    captioner = captioner or load("mfeam")
    if min_support and not captioner.models.gives_support:
        raise UsageError("that model gives no support; use mfeam, or pass --min-support 0")
    report, decided = _survey(Walk(paths, root, exclude))
    every = (each for decisions in decided.values() for each in decisions.values())
    wanted = (each.picture for each in every if each.text is None or each.label)
    pictures = [each for each in wanted if not isinstance(each, MediaError)]
    seen = look_at(pictures, captioner, ocr.is_installed() if read is None else read)
    diffs = []
    for document, decisions in decided.items():
        images = _described(document, decisions, seen, min_support, report)
        diffs.append(_change(document, images, write, report))
    report.diff = "".join(diffs)
    return report


def _survey(walk: Walk) -> tuple[AltReport, dict[Document, Decisions]]:
    """Return the documents that need something, and a report of what could not be read."""

    @cache
    def open_linked(root: Path, file: Path) -> Document:
        return walk.open(file, file, root)

    decided = {}
    for document in walk.documents():
        tree = Tree(document, partial(open_linked, document.root))
        try:
            if decisions := {each: decision for each in document.images if (decision := tree.decide(each))}:
                decided[document] = decisions
        except MediaError as error:
            walk.failed.append(MediaError(error.cause, str(document.path)))
    return AltReport(failed=walk.failed, unread=walk.unread), decided


def _as_found(document: Document, decisions: Decisions) -> dict[Image, MissingAlt]:
    line_ends = [found.start() for found in re.finditer(r"\r\n?|\n", document.text)]
    return {
        image: MissingAlt(
            document.path,
            bisect_left(line_ends, image.slot.start) + 1,
            image.shown,
            decision.text,
            left=decision.left,
            picture=None if isinstance(decision.picture, MediaError) else decision.picture,
            title=document.page.title,
            heading=image.heading,
            before=" ".join(image.before.split()),
            after=" ".join(image.after.split()),
        )
        for image, decision in decisions.items()
    }


def _described(
    document: Document,
    decisions: Decisions,
    seen: Mapping[Picture, Seen | MediaError],
    min_support: float | None,
    report: AltReport,
) -> dict[Image, MissingAlt]:
    images = _as_found(document, decisions)
    describer = Describer(document, min_support)
    for image in document.images:
        decision = decisions.get(image)
        if decision and decision.text is None:
            picture = decision.picture
            result = picture if isinstance(picture, MediaError) else seen[picture]
            if isinstance(result, MediaError):
                images[image] = replace(images[image], left=decision.left or result.cause)
                if not decision.left and result.cause not in (REMOTE, UNKNOWN):
                    cause = f"{image.shown[:100]}: {result.cause}"
                    report.failed.append(MediaError(cause, str(document.path)))
            else:
                assert not isinstance(picture, MediaError)
                best = describer.describe(image, picture, result, decision.is_icon)
                left = decision.left or best.doubt
                images[image] = replace(images[image], caption=best.text, support=best.support, left=left)
        elif decision and decision.label and not isinstance(decision.picture, MediaError):
            result = seen[decision.picture]
            if isinstance(result, Seen) and says_more(result.caption, decision.label):
                left = decision.left or "it has words that its link's text lacks"
                images[image] = replace(images[image], caption=None, left=left)
        describer.hear(image, images[image].caption if decision and not images[image].left else image.alt)
    return images


def _change(document: Document, images: dict[Image, MissingAlt], write: bool, report: AltReport) -> str:
    """Put the texts in, if `write`, and return the diff."""
    texts = {
        image: each.caption for image, each in images.items() if each.caption is not None and not each.left
    }
    for image in document.misplaced(texts) if texts else ():
        images[image] = replace(images[image], left="a text cannot be put in without changing the page")
        del texts[image]
    try:
        if write and texts:
            if read_content(document.path) != document.content:
                raise MediaError("it was edited meanwhile; run the command again")
            Bounds([document.given, document.root]).check(document.path, document.path)
            write_user_file(document.path, document.with_texts(texts).content)
    except (MediaError, OSError) as error:
        cause = error.cause if isinstance(error, MediaError) else first_line(error).lower()
        report.failed.append(MediaError(cause, str(document.path)))
        report.images += [replace(each, left=each.left or cause) for each in images.values()]
        return ""
    report.images += images.values()
    return unified_diff(str(document.path), document.text, document.insertions(texts))
