"""Finds the file that an address leads to, as the site's generator and a browser would.

Nothing is fetched, and nothing outside the document's root is read.
"""

import base64
import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

from limner.alt.documents import Document
from limner.alt.page import Image
from limner.errors import MediaError
from limner.media.reader import open_media, open_regular_file

Picture = Path | bytes
REMOTE = "it is on the web, and Limner fetches nothing"
UNKNOWN = "its address is known only when the site is built"
_STAND_IN = re.compile(
    r"placeholder|blank|spacer|loading|loader|lazy|lqip|pixel|transparent|spinner|1x1", re.I
)
_SMALLEST_COPY = 100  # pixels. What stands in for a lazy picture is smaller, or has one of those names.
_IN_REPOSITORY = re.compile(
    r"(?:github\.com|gitlab\.com|raw\.githubusercontent\.com)/[^/]+/([^/]+)/(?:-/)?(?:raw/|blob/)?(?:refs/heads/)?[^/]+/(.+)"
)
_PAGE_SUFFIXES = (".md", ".html", ".rst", ".qmd", ".mdx", ".ipynb", ".markdown")
_INDEXES = [f"{stem}{suffix}" for stem in ("index", "_index", "README") for suffix in _PAGE_SUFFIXES]


def find_picture(image: Image, document: Document) -> Picture | MediaError:
    """Return the picture that a reader will see, or else why the likeliest address leads to none."""

    def locate(address: str | None) -> Picture | MediaError:
        return _picture_at(address, document, image.slot.is_in_source)

    source = locate(image.source) if image.source != "" else None
    others = [*map(locate, image.lazy), *map(locate, image.others)]
    if source is not None and not (others and _is_stand_in(source, image)):
        others.insert(len(image.lazy), source)
    found = (each for each in others if not isinstance(each, MediaError))
    return next(found, others[0] if others else MediaError("the image has no source"))


def find_page(address: str, image: Image, document: Document) -> Path | None:
    """Return the file in the site that a link leads to. For a page, that is its source."""
    for place in _places(address, document, image.slot.is_in_source) or ():
        stem = re.sub(r"\.html?$", "", str(place))
        names = [place, *(Path(stem + each) for each in _PAGE_SUFFIXES), *(place / each for each in _INDEXES)]
        if file := next(filter(None, (_file_within(each, document.root) for each in names)), None):
            return file
    return None


def size_of(picture: Picture) -> tuple[float, float] | None:
    """Read a picture's width and height from its header."""
    with suppress(MediaError):
        if isinstance(picture, Path):
            with open_regular_file(picture) as file:
                head = file.read(4096)
        else:
            head = picture[:4096]
        if svg := re.search(rb"<svg\s[^>]*", head):
            sides = [
                re.search(rb"\s%s=[\"'](\d+(?:\.\d+)?)(?:px|pt)?[\"']" % each, svg[0])
                for each in (b"width", b"height")
            ]
            return (float(sides[0][1]), float(sides[1][1])) if sides[0] and sides[1] else None
        with open_media(picture) as (content, _):
            return getattr(content, "size", None)
    return None


def is_same_picture(one: Picture, other: Picture | MediaError) -> bool:
    with suppress(OSError):
        return one == other or (isinstance(one, Path) and isinstance(other, Path) and filecmp.cmp(one, other))
    return False


def _is_stand_in(source: Picture | MediaError, image: Image) -> bool:
    """Whether `src` only holds the place until another picture has loaded."""
    if isinstance(source, MediaError):
        return False
    if isinstance(source, bytes) or _STAND_IN.search(source.name):
        return True
    if any(each and source.stem in unquote(each) for each in image.lazy):
        return False
    size = size_of(source)
    return size is not None and max(size) < (_SMALLEST_COPY if image.lazy else 5)


def _picture_at(address: str | None, document: Document, is_in_source: bool) -> Picture | MediaError:
    if address is None or (document.page.base is None and not address.startswith("data:")):
        return MediaError(UNKNOWN)
    try:
        if address[:5].lower() == "data:":
            kind, _, data = address.partition(",")
            return base64.b64decode(unquote(data)) if kind.endswith(";base64") else unquote(data).encode()
        if (places := _places(address, document, is_in_source)) is None:
            return MediaError(REMOTE)
        likeliest = Path(os.path.realpath(places[0])) if places else None
        for place in places:
            # Sphinx chooses among the files that "name.*" fits.
            names = (
                [place.with_suffix(each) for each in (".svg", ".png", ".gif", ".jpg")]
                if place.suffix == ".*"
                else [place]
            )
            if file := next(filter(None, (_file_within(each, document.root) for each in names)), None):
                return file
    except ValueError:
        return MediaError("not a valid address")
    if urlsplit(address).netloc:
        return MediaError(REMOTE)
    if likeliest and not likeliest.is_relative_to(document.root):
        return MediaError(f"it lies outside {document.root}; give --root a folder that holds it")
    return MediaError("no such file" if likeliest else "the image has no source")


def _file_within(path: Path, root: Path) -> Path | None:
    file = Path(os.path.realpath(path))
    return file if file.is_relative_to(root) and os.path.isfile(file) else None  # noqa: PTH113


def _places(address: str, document: Document, is_in_source: bool) -> list[Path] | None:
    """Return where an address may lead, likeliest first, or None if it is on another site."""
    # Pelican's {static}, and Docusaurus' pathname://, only say how the rest is to be taken.
    address = re.sub(r"^(?:\{(?:static|attach|filename)\}|pathname://)", "", address.replace("\\", "/"))
    parts = urlsplit(address)
    if (base := document.page.base) and not parts.scheme and not address.startswith("/"):
        is_relative = not base.startswith("/") and not urlsplit(base).scheme
        parts = urlsplit(base[: base.rfind("/") + 1] + address if is_relative else urljoin(base, address))
    path, site = unquote(parts.path, errors="surrogateescape"), document.site
    if parts.scheme or parts.netloc:
        return _own_copies(parts, path, document)
    if path.startswith("/"):
        return list(_from_top(path, document))
    if not path:
        return []
    folders = [document.place.parent]
    if site.has_folder_addresses and document.place.stem not in ("index", "_index", "README"):
        folders.insert(is_in_source and site.dialect == "mkdocs", document.place.with_suffix(""))
    places = [Path(os.path.normpath(each / path)) for each in folders]
    places += [
        folder / path[len(start) :] for start, folder in site.aliases if start and path.startswith(start)
    ]
    # A post's address need not be where its file is, and a browser stops climbing at the top.
    if site.is_generated and not (is_in_source and site.dialect in ("myst", "quarto")):
        is_moved = (
            path.startswith(("../", "_static/")) or site.has_folder_addresses or site.dialect == "kramdown"
        )
        if is_moved and (site.dialect != "mkdocs" or not is_in_source):
            places += _from_top("/" + re.sub(r"^(?:\.\.?/)+", "", path), document)
    return places


def _from_top(path: str, document: Document) -> Iterator[Path]:
    site = document.site
    prefixes = [urlsplit(each).path.rstrip("/") + "/" for each in site.addresses]
    names = [path[len(each) :] for each in prefixes if each != "/" and path.startswith(each)]
    for name in [*names, path.lstrip("/")]:
        yield from (folder / name for folder in [*site.statics, site.sources])
        yield from (folder / name[len(start) :] for start, folder in site.aliases if name.startswith(start))
        yield document.root / name


def _own_copies(address: SplitResult, path: str, document: Document) -> list[Path] | None:
    """An address on the site's own host, or in its own repository, is that of a file here."""
    whole = (address.netloc + path).removeprefix("www.")
    if any(whole.startswith(each) or f"{whole}/" == each for each in _published_at(document.site.addresses)):
        return list(_from_top(path or "/", document))
    if found := _IN_REPOSITORY.fullmatch(whole):
        is_own = document.site.repository.rstrip("/").removesuffix(".git").endswith(f"/{found[1]}")
        return [each / found[2] for each in document.place.parents if is_own or each.name == found[1]] or None
    return None


def _published_at(addresses: Sequence[str]) -> list[str]:
    found = [urlsplit(each) for each in addresses]
    return [f"{each.netloc.removeprefix('www.')}{each.path.rstrip('/')}/" for each in found if each.netloc]
