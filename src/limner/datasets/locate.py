"""Find the media file that an annotation names, wherever the dataset keeps it."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from limner.errors import DataError
from limner.media.walk import is_hidden, is_media_name, name_key

_DEPTH = 3  # Media is looked for this many folders down.


class _File(NamedTuple):
    folder: Path
    name: str


class MediaFinder:
    """Finds media below a folder. It works on strings, because making a Path of every name is slow."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str) -> Path | None:
        """Find a file by its path, or else as the only file below the folder with that name or stem."""
        if os.path.isfile(os.path.join(self.folder, name)):  # noqa: PTH113, PTH118
            return self.folder / name
        *folders, last = name_key(name).rstrip("/").split("/")
        matches = self._index.get(last, [])
        # A name with folders must agree on the nearest one, if any file does: cats/1.jpg is not dogs/1.jpg.
        if folders:
            agreeing = [file for file in matches if name_key(file.folder.name) == folders[-1]]
            matches = agreeing if agreeing or folders[-1] in self._folder_names else matches
        paths = [file.folder / file.name for file in matches[:2]]
        if len(paths) > 1:
            raise DataError(f"{name} could be {paths[0]} or {paths[1]}; give its path in the annotations")
        return paths[0] if paths else None

    @cached_property
    def _files(self) -> list[_File]:
        # COCO and its imitators keep annotations/ beside the pictures' folders, not above them.
        is_annotations_folder = self.folder.resolve().name.lower() in ("annotations", "flickr8k_text")
        root = self.folder.resolve().parent if is_annotations_folder else self.folder
        files = []
        seen = set()
        for parent, folders, names in os.walk(root, followlinks=True):
            here = Path(parent)
            if here.resolve() in seen or len(here.relative_to(root).parts) > _DEPTH:
                folders.clear()
                continue
            seen.add(here.resolve())
            folders[:] = sorted(name for name in folders if not is_hidden(name))
            media_names = sorted(name for name in names if is_media_name(name) and not is_hidden(name))
            files += [_File(here, name) for name in media_names]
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


def coco_number(stem: str) -> str | None:
    """Return the image id in a name such as COCO_val2014_000000000042 or 000000000042."""
    match = re.fullmatch(r"(?:COCO_\w+_)?(\d{12})", stem)
    return str(int(match[1])) if match else None
