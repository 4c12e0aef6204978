"""Find the media file that an annotation names, wherever the dataset keeps it."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from limner.datasets.folders import Fit, folder_fit, folder_of, name_different_splits
from limner.errors import DataError
from limner.media.walk import is_hidden, is_media_name, name_key
from limner.text import name_some

log = logging.getLogger(__name__)

# COCO, Flickr8k and their imitators keep these folders beside the pictures' folders, not above them.
ANNOTATION_FOLDERS = ("annotations", "flickr8k_text")
_DEPTH = 3  # Media is looked for this many folders down.
# Label Studio puts one of these before the name of a file that was uploaded, or that it serves from disk.
_LABEL_STUDIO_PREFIX = re.compile(r"/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)")


class _File(NamedTuple):
    folder: Path
    name: str
    relative_folder: str  # This is the folder from the root of the search, as `folder_of` spells it.


class MediaFinder:
    """Finds media below a folder. It works on strings, because making a Path of every name is slow."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_all(self, names: Iterable[str]) -> dict[str, Path]:
        """Find each file by its path, or else by its name or stem in a folder that fits the path."""
        paths: dict[str, Path] = {}
        searched: dict[str, _File] = {}
        refused = []
        for name in dict.fromkeys(names):
            if os.path.isfile(os.path.join(self.folder, name)):  # noqa: PTH113, PTH118
                paths[name] = self.folder / name
            elif file := self._search(name):
                searched[name] = file
            elif namesakes := self._namesakes(name):
                refused.append(f"{name} (not {namesakes[0].relative_folder}{namesakes[0].name})")
        contested = _contested(searched, paths)
        for name, file in searched.items():
            if name in contested:
                refused.append(f"{name} (not {file.relative_folder}{file.name})")
            else:
                paths[name] = file.folder / file.name
        if refused:
            log.warning(
                "%s: %d counted as missing, though another folder has a file of that name: %s; "
                "if it is the same file, correct its path in the annotations",
                self.folder,
                len(refused),
                name_some(refused, 3),
            )
        return paths

    def _search(self, name: str) -> _File | None:
        matches = self._namesakes(name)
        if not matches and (prefix := _LABEL_STUDIO_PREFIX.match(name)):
            name = unquote(name[prefix.end() :])
            matches = self._namesakes(name)
        if folder := folder_of(name):
            # Thousands of folders may each hold a 1.jpg, so a quick test narrows them down first.
            path = f"/{folder}"
            matches = [
                file for file in matches if file.relative_folder and path.endswith(f"/{file.relative_folder}")
            ] or matches
            fits = [self._fit(name, folder, file) for file in matches]
            best = max([Fit.POSSIBLE, *fits])
            matches = [file for file, fit in zip(matches, fits, strict=True) if fit == best]
        if len(matches) > 1:
            first, second = (file.folder / file.name for file in matches[:2])
            raise DataError(f"{name} could be {first} or {second}; give its path in the annotations")
        return matches[0] if matches else None

    def _namesakes(self, name: str) -> list[_File]:
        return self._index.get(name_key(name).rstrip("/").rpartition("/")[2], [])

    def _fit(self, name: str, folder: str, file: _File) -> Fit:
        own_folder = f"{self._root_name}/{file.relative_folder}"
        fit = folder_fit(folder, file.relative_folder)
        if Fit.SAME in (fit, folder_fit(folder, own_folder)):
            return Fit.SAME
        nearest = folder.rstrip("/").rpartition("/")[2]
        if nearest in self._folder_names and not f"/{own_folder}".endswith(f"/{nearest}/"):
            return Fit.CONTRADICTED  # The folder that the name gives is here, and it lacks the file.
        if coco_number(name.rpartition("/")[2].partition(".")[0]):
            return Fit.POSSIBLE  # COCO's numbers are unique across its folders, which people often merge.
        return Fit.CONTRADICTED if name_different_splits(folder, own_folder) else fit

    @cached_property
    def _root(self) -> Path:
        resolved = self.folder.resolve()
        return resolved.parent if resolved.name.lower() in ANNOTATION_FOLDERS else self.folder

    @cached_property
    def _root_name(self) -> str:
        return name_key(self._root.resolve().name)

    @cached_property
    def _files(self) -> list[_File]:
        files = []
        seen = set()
        for parent, folders, names in os.walk(self._root, followlinks=True):
            here = Path(parent)
            parts = here.relative_to(self._root).parts
            if here.resolve() in seen or len(parts) > _DEPTH:
                folders.clear()
                continue
            seen.add(here.resolve())
            folders[:] = sorted(name for name in folders if not is_hidden(name))
            media_names = sorted(name for name in names if is_media_name(name) and not is_hidden(name))
            relative_folder = "".join(f"{name_key(part)}/" for part in parts)
            files += [_File(here, name, relative_folder) for name in media_names]
        return files

    @cached_property
    def _folder_names(self) -> set[str]:
        return {name_key(folder.name) for folder in {file.folder for file in self._files}}

    @cached_property
    def _index(self) -> dict[str, list[_File]]:
        index = defaultdict(list)
        for file in self._files:
            stem = file.name.rpartition(".")[0]
            for key in filter(None, {name_key(file.name), name_key(stem), coco_number(stem)}):
                index[key].append(file)
        return dict(index)


def _contested(searched: dict[str, _File], exact_names: Iterable[str]) -> set[str]:
    """Return the names whose file is claimed at least as well by a name with other folders."""
    if not searched:
        return set()
    exact = {name_key(name) for name in exact_names}
    claims: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, file in searched.items():
        claims[file.relative_folder, file.name].append(name)
    contested = set()
    for (folder, file_name), names in claims.items():
        if exact and folder + name_key(file_name) in exact:
            contested |= {name for name in names if folder_of(name) != folder}
        elif len(names) > 1:
            fits = {each: folder_fit(each, folder) for each in map(folder_of, names)}
            best = max(fits.values())
            winners = [each for each, fit in fits.items() if fit == best]
            contested |= {name for name in names if winners != [folder_of(name)]}
    return contested


def coco_number(stem: str) -> str | None:
    """Return the image id in a name such as COCO_val2014_000000000042 or 000000000042."""
    match = re.fullmatch(r"(?:COCO_\w+_)?(\d{12})", stem)
    return str(int(match[1])) if match else None
