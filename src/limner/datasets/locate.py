"""Find the file that an annotation names, wherever its set keeps the media."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from limner.errors import DataError
from limner.walk import is_hidden, is_media_name, name_key

_DEPTH = 3  # how many folders down to look


class MediaFinder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str) -> Path | None:
        """By its path if that exists, else by the only file below the folder with that name or stem."""
        if os.path.isfile(self.folder / name):  # noqa: PTH113 (Path.is_file raises on a name too long)
            return self.folder / name
        parts = PurePosixPath(name_key(name)).parts
        matches = self._index.get(parts[-1], []) if parts else []
        # A name with folders must agree on the nearest one, if any file does: cats/1.jpg is not dogs/1.jpg.
        if len(parts) > 1:
            agreeing = [path for path in matches if name_key(path.parent.name) == parts[-2]]
            matches = agreeing if agreeing or parts[-2] in self._folder_names else matches
        if len(matches) > 1:
            raise DataError(f"{name} could be {matches[0]} or {matches[1]}; give its path in the annotations")
        return matches[0] if matches else None

    @cached_property
    def _files(self) -> list[Path]:
        # COCO and its imitators keep annotations/ beside the pictures' folders, not above them.
        is_annex = self.folder.resolve().name.lower() in ("annotations", "flickr8k_text")
        root = self.folder.resolve().parent if is_annex else self.folder
        files, seen = [], set()
        for parent, folders, names in os.walk(root, followlinks=True):
            here = Path(parent)
            if here.resolve() in seen or len(here.relative_to(root).parts) > _DEPTH:
                folders.clear()
                continue
            seen.add(here.resolve())
            folders[:] = sorted(name for name in folders if not is_hidden(name))
            files += [here / name for name in sorted(names) if is_media_name(name) and not is_hidden(name)]
        return files

    @cached_property
    def _folder_names(self) -> set[str]:
        return {name_key(path.parent.name) for path in self._files}

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self._files:
            keys = {name_key(path.name), name_key(path.stem)}
            if coco_id := coco_number(path.stem):
                keys.add(coco_id)
            for key in keys:
                index[key].append(path)
        return dict(index)


def coco_number(stem: str) -> str | None:
    """The image id in a name such as COCO_val2014_000000000042 or 000000000042."""
    match = re.fullmatch(r"(?:COCO_\w+_)?(\d{12})", stem)
    return str(int(match[1])) if match else None
