"""Captions the images that lack alt text in a site's documents, and writes the captions in."""

import base64
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from limner.alt.documents import Gap, fill_gaps, find_gaps
from limner.captioner import Captioner, load
from limner.errors import MediaError, UsageError, first_line
from limner.media.reader import open_regular_file
from limner.media.walk import is_hidden
from limner.options import check_shares
from limner.progress import track
from limner.reading import ocr
from limner.store.user_files import Bounds, write_user_file
from limner.text import as_alt_text

StrPath = str | os.PathLike[str]
_MARKDOWN = (".md", ".markdown", ".mdown", ".mkd")
_SUFFIXES = (".html", ".htm", ".xhtml", *_MARKDOWN)
_REMOTE = "it is on the web, and Limner fetches nothing"


@dataclass(frozen=True)
class MissingAlt:
    """An image that lacked alt text.

    Attributes:
        document: The HTML or Markdown file.
        line: The image's line in it.
        source: The image's address, as the document has it.
        caption: The text for it, if one was made.
        support: The chance that the caption says nothing false, if the model gives one.
        left: Why it is left for a person, or None if it is filled in.
    """

    document: Path
    line: int
    source: str
    caption: str | None = None
    support: float | None = None
    left: str | None = None

    def __str__(self) -> str:
        return f"{self.document}, line {self.line}: {self.source[:100]}: {self.left or self.caption}"


@dataclass
class AltReport:
    """What `find_missing_alt` or `fill_alt` found.

    Attributes:
        images: Each image that lacked alt text.
        diff: The changes, as a unified diff.
        failed: An error for each document or picture that could not be read or written.
    """

    images: list[MissingAlt] = field(default_factory=list)
    diff: str = ""
    failed: list[MediaError] = field(default_factory=list)


@dataclass(frozen=True)
class _Document:
    path: Path
    given: Path  # the file or the folder that the user named
    root: Path  # No picture outside this folder is read.
    content: bytes

    @property
    def text(self) -> str:
        """Whatever is not UTF-8 passes through unchanged."""
        return self.content.decode(errors="surrogateescape")

    def gaps(self) -> dict[Gap, MissingAlt]:
        text = self.text
        return {
            gap: MissingAlt(self.path, text.count("\n", 0, gap.offset) + 1, gap.source)
            for gap in find_gaps(text, self.path.suffix.lower() in _MARKDOWN)
        }


def find_missing_alt(paths: StrPath | Sequence[StrPath]) -> AltReport:
    """List the images that lack alt text. No model is loaded, and nothing is changed.

    Args:
        paths: HTML and Markdown files, or folders of them.
    """
    report = AltReport()
    for document in _read_documents(paths, None, report):
        report.images += [replace(each, left="no alt text") for each in document.gaps().values()]
    return report


def fill_alt(
    paths: StrPath | Sequence[StrPath],
    *,
    write: bool = False,
    min_support: float = 0.0,
    root: StrPath | None = None,
    captioner: Captioner | None = None,
    read: bool | None = None,
) -> AltReport:
    """Caption the images that lack alt text in HTML and Markdown. Every other byte stays as it is.

    Args:
        paths: HTML and Markdown files, or folders of them.
        write: Whether to make the changes, and not only report them.
        min_support: Captions with less support than this, from 0 to 1, are left for a person.
        root: The folder that a source such as /images/a.png starts from, and outside which no picture is
            read. By default it is the folder given, or a given file's own.
        captioner: One from `limner.load`. The default is `mfeam`.
        read: Whether captions quote a picture's title or most prominent words. None does so if the `read`
            extra is installed.
    """
    check_shares(min_support=min_support)
    captioner = captioner or load("mfeam")
    if min_support and not captioner.models.gives_support:
        raise UsageError("that model gives no support; use mfeam, or leave out --min-support")
    report = AltReport()
    documents = {each: gaps for each in _read_documents(paths, root, report) if (gaps := each.gaps())}
    pictures = {(each, gap): _locate(gap.source, each) for each, gaps in documents.items() for gap in gaps}
    distinct = [each for each in dict.fromkeys(pictures.values()) if not isinstance(each, MediaError)]
    results = captioner.caption_many(
        distinct, errors="yield", read=ocr.is_installed() if read is None else read
    )
    captions = dict(zip(distinct, track(results, "Captioning", len(distinct)), strict=True))

    for document, gaps in documents.items():
        for gap, image in gaps.items():
            picture = pictures[document, gap]
            result = picture if isinstance(picture, MediaError) else captions[picture]
            if isinstance(result, MediaError):
                gaps[gap] = replace(image, left=result.cause)
                if result.cause != _REMOTE:
                    report.failed.append(
                        MediaError(f"{image.source[:100]}: {result.cause}", str(document.path))
                    )
                continue
            text, support = as_alt_text(" ".join(result.text.split())), result.support
            is_doubtful = support is not None and support < min_support
            left = f"its caption has support {support:.2f}: {text}" if is_doubtful else None
            gaps[gap] = replace(image, caption=text, support=support, left=left)
        _change(document, gaps, write, report)
    return report


def _change(document: _Document, gaps: dict[Gap, MissingAlt], write: bool, report: AltReport) -> None:
    filled = {gap: image.caption for gap, image in gaps.items() if image.caption and not image.left}
    new = fill_gaps(document.text, filled)
    try:
        if write and filled:
            if _read(document.path) != document.content:
                raise MediaError("it was edited meanwhile; run the command again")
            Bounds([document.given, document.root]).check(document.path, document.path)
            write_user_file(document.path, new.encode(errors="surrogateescape"))
    except (MediaError, OSError) as error:
        cause = error.cause if isinstance(error, MediaError) else first_line(error).lower()
        report.failed.append(MediaError(cause, str(document.path)))
        report.images += [replace(image, left=image.left or cause) for image in gaps.values()]
        return
    report.images += gaps.values()
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", each) for each in (document.text, new))
    for line in difflib.unified_diff(before, after, str(document.path), str(document.path), n=1):
        report.diff += line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _locate(source: str, document: _Document) -> Path | bytes | MediaError:
    """Return the file that a source names, or the bytes of a data: address."""
    try:
        address = urlsplit(source.replace("\\", "/"))
        if address.scheme == "data":
            kind, _, data = source.partition(",")
            return base64.b64decode(unquote(data)) if kind.endswith(";base64") else unquote(data).encode()
        if address.scheme or address.netloc:
            return MediaError(_REMOTE)
        name = unquote(address.path, errors="surrogateescape")
        start = document.root if name.startswith("/") else document.path.parent
        file = Path(os.path.realpath(start / name.lstrip("/")))
    except ValueError:
        return MediaError("not a valid address")
    if not name:
        return MediaError("the image has no source")
    if not file.is_relative_to(document.root):
        return MediaError(f"it lies outside {document.root}; give --root a folder that holds it")
    return file


def _read_documents(
    paths: StrPath | Sequence[StrPath], root: StrPath | None, report: AltReport
) -> Iterator[_Document]:
    if root is not None and not Path(root).is_dir():
        raise UsageError(f"{root}: --root must be a folder")
    seen = set()
    for given in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if given.is_file() and given.suffix.lower() not in _SUFFIXES:
            raise UsageError(f"{given}: not HTML or Markdown; for a picture, use limner caption")
        files = list(_walk(given, report)) if given.is_dir() else [given]
        if not files:
            report.failed.append(MediaError("no HTML or Markdown in this folder", str(given)))
        folder = Path(root or (given if given.is_dir() else given.parent)).resolve()
        for file in files:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                try:
                    yield _Document(file, given, folder, _read(file))
                except MediaError as error:
                    report.failed.append(error)


def _walk(folder: Path, report: AltReport) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        report.failed.append(MediaError(f"cannot be read: {first_line(error).lower()}", error.filename))

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not is_hidden(name) and name != "node_modules")
        for file in (Path(parent, name) for name in sorted(names) if not is_hidden(name)):
            # What a link leads to is either found under its own name, or is outside the folder.
            if file.suffix.lower() in _SUFFIXES and not file.is_symlink():
                yield file


def _read(path: Path) -> bytes:
    with open_regular_file(path) as file:
        content = file.read()
    if b"\0" in content:
        raise MediaError("not a text file, or one in UTF-16; save it as UTF-8", str(path))
    return content
