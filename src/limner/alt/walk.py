"""Finds the documents in what the user named, and those that may hold images but are not read."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from limner.alt.documents import SYNTAXES, Document, read_content
from limner.alt.generators import Site, Sites
from limner.english.alt_text import word_set
from limner.errors import MediaError, UsageError, first_line
from limner.jobs.inputs import check_patterns, is_excluded
from limner.media.reader import open_regular_file
from limner.media.walk import is_hidden

StrPath = str | os.PathLike[str]
UNREAD = word_set(
    ".adoc .asciidoc .org .textile .tex .typ .wiki .mediawiki .rdoc .pod .texi .dita .docbook .dbk .mdoc "
    ".djot .lr .jsx .tsx .vue .svelte .svx .astro .php .erb .ejs .haml .slim .pug .jade .jsp .aspx "
    ".cshtml .razor .heex .eex .handlebars .webc"
)
# Most files with these endings are no documents, so they count only if they have an image's markup.
_AMBIGUOUS = (".txt", ".text", ".inc", ".in", ".tpl", ".tmpl", ".dox", ".xml", ".js")
_MARKUP = re.compile(rb"(?:image|figure)::|!\[[^\]\n]{0,200}\]\(|<img\s|<(?:imagedata|graphic)\s")
_DOCBOOK, _JSX = re.compile(rb"<(?:imagedata|graphic)\s"), re.compile(rb"(?m)^[ \t]*<img\s")
_OTHERS_FOLDERS = ("node_modules", "bower_components", "_vendor", "_sources", "__pycache__")


class Walk:
    """What is found on the way gathers in `unread` and `failed`."""

    def __init__(
        self, paths: StrPath | Sequence[StrPath], root: StrPath | None, exclude: Sequence[str] | str
    ) -> None:
        if root is not None and not Path(root).is_dir():
            raise UsageError(f"{root}: --root must be a folder")
        self._given = list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
        self._folders = {each.resolve() for each in self._given}
        self._root, self._exclude, self._sites = root, check_patterns(exclude), Sites()
        self.unread: list[Path] = []
        self.failed: list[MediaError] = []

    def documents(self) -> Iterator[Document]:
        seen = set()
        for given in self._given:
            is_folder = given.is_dir()
            if given.is_file() and not self._is_read(given) and given.suffix.lower() not in UNREAD:
                raise UsageError(
                    f"{given}: not a kind of document that Limner reads; for a picture, use limner caption"
                )
            root = Path(self._root or (given if is_folder else given.parent)).resolve()
            files = list(self._files_in(given)) if is_folder else [given]
            if not files:
                self.failed.append(MediaError("no documents in this folder", str(given)))
            for file in files:
                if (real := os.path.realpath(file)) in seen or is_excluded(
                    str(file), str(given), self._exclude
                ):
                    continue
                seen.add(real)
                if file.exists() and (not self._is_read(file) or (is_folder and file.is_symlink())):
                    self.unread.append(file)
                    continue
                try:
                    yield self.open(file, given, root)
                except MediaError as error:
                    self.failed.append(error)

    def open(self, file: Path, given: Path, root: Path) -> Document:
        place = file.parent.resolve() / file.name
        site = self._sites.of(place.parent) or Site(
            root, [root, root / "static", root / "public"], is_generated=False
        )
        if not place.is_relative_to(site.sources):  # It is a template, or a README beside the site.
            site = site.surroundings
        return Document(file, place, given, root, site, read_content(file))

    def _is_read(self, file: Path) -> bool:
        suffix = file.suffix.lower()
        site = self._sites.of(file.parent.resolve()) if suffix == ".txt" else None
        return suffix in SYNTAXES or bool(site and suffix in site.rst_suffixes)

    def _leads_out(self, link: Path) -> bool:
        return link.exists() and self._folders.isdisjoint([link.resolve(), *link.resolve().parents])

    def _files_in(self, given: Path) -> Iterator[Path]:
        def fail(error: OSError) -> None:
            self.failed.append(MediaError(f"cannot be read: {first_line(error).lower()}", error.filename))

        for parent, folders, names in os.walk(given, onerror=fail):
            site = self._sites.of(real := Path(parent).resolve())
            folders[:] = sorted(
                name
                for name in folders
                if not _is_anothers(real / name, site)
                and not is_excluded(f"{parent}/{name}", str(given), self._exclude)
            )
            kept = set(folders)
            for file in (Path(parent, name) for name in sorted(names + folders) if not is_hidden(name)):
                if file.is_symlink():  # What it leads to is found under its own name, or else is not seen.
                    is_document = file.name in kept or self._is_read(file) or file.suffix.lower() in UNREAD
                    if is_document and self._leads_out(file):
                        yield file
                elif file.name not in kept and (self._is_read(file) or _may_hold_images(file)):
                    yield file


def _is_anothers(folder: Path, site: Site | None) -> bool:
    """Whether a folder holds a dependency, or what the generator made of the documents."""
    # A virtual environment has the first, and Sphinx's output the second.
    is_marked = any(os.path.lexists(folder / each) for each in ("pyvenv.cfg", ".buildinfo"))
    is_installed = folder.name in _OTHERS_FOLDERS or folder.parts[-2:] == ("vendor", "bundle")
    is_output = site is not None and folder in site.outputs and not site.sources.is_relative_to(folder)
    return is_hidden(folder.name) or is_marked or is_installed or is_output


def _may_hold_images(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in _AMBIGUOUS:
        with suppress(MediaError), open_regular_file(file) as opened:
            return bool({".xml": _DOCBOOK, ".js": _JSX}.get(suffix, _MARKUP).search(opened.read(2**22)))
    return suffix in UNREAD
