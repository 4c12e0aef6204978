"""Name the file that goes beside a picture, so that no two pictures share one."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from limner.media.walk import list_folder, name_key


class SidecarNames:
    """a.txt for a.jpg, but a.jpg.txt where a.png stands beside it, whether or not a.png is in the job."""

    def __init__(self, suffix: str, takes_sidecar: Callable[[Path], bool]) -> None:
        self._suffix, self._takes_sidecar = suffix, takes_sidecar
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def sidecar_of(self, media: Path) -> Path:
        """The sidecar that exists, or else the one to make."""
        bases = [media.name] if self.rivals(media) else [media.name, media.stem]
        return self._existing(media, bases) or media.with_name(bases[-1] + self._suffix)

    def shared_sidecar(self, media: Path) -> Path | None:
        """An existing a.txt, if it could be another file's too."""
        return self._existing(media, [media.stem]) if self.rivals(media) else None

    def rivals(self, media: Path) -> list[Path]:
        others = self._media_in(media.parent).get(name_key(media.stem), [])
        return [other for other in others if other != media and self._takes_sidecar(other)]

    def is_media(self, path: Path) -> bool:
        return path in self._media_in(path.parent).get(name_key(path.name), [])

    def _existing(self, media: Path, bases: list[str]) -> Path | None:
        names = [base + suffix for base in bases for suffix in (self._suffix, self._suffix.upper())]
        return next(filter(os.path.lexists, map(media.with_name, names)), None)

    def _media_in(self, folder: Path) -> dict[str, list[Path]]:
        """The folder's media by name and by stem."""
        if folder not in self._folders:
            by_key = defaultdict(list)
            for path, is_folder in list_folder(folder):
                for key in () if is_folder else {name_key(path.name), name_key(path.stem)}:
                    by_key[key].append(path)
            self._folders[folder] = by_key
        return self._folders[folder]
