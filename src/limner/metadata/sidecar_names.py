"""Pairs media files with sidecars, and reports trouble with a sidecar as its file's failure."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from limner.errors import MediaError, first_line
from limner.media.walk import list_media, name_key
from limner.store.files import DISK_FULL


class SidecarNames:
    """Names sidecars so that no two media files share one.

    The sidecar of a.jpg is a.txt. If a.png is in the same folder it is a.jpg.txt, whether or not a.png is
    part of the job, and so it always is with `full_names`.
    """

    def __init__(self, suffix: str, takes_sidecar: Callable[[Path], bool], full_names: bool) -> None:
        self._full_names = full_names
        self._suffix = suffix
        self._takes_sidecar = takes_sidecar
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def sidecar_of(self, media: Path) -> Path:
        """Return the file's existing sidecar, or else the path at which to make one."""
        bases = [media.name] if self._full_names or self.same_stem(media) else [media.name, media.stem]
        return self._existing(media, bases) or media.with_name(bases[-1] + self._suffix)

    def shared_sidecar(self, media: Path) -> Path | None:
        """Return an existing a.txt if it could also belong to another file with that stem."""
        return self._existing(media, [media.stem]) if self.same_stem(media) else None

    def same_stem(self, media: Path) -> list[Path]:
        """Return the other media files in the folder that could claim this file's sidecar."""
        others = self._media_in(media.parent).get(name_key(media.stem), [])
        return [other for other in others if other != media and self._takes_sidecar(other)]

    def is_media(self, path: Path) -> bool:
        return path in self._media_in(path.parent).get(name_key(path.name), [])

    def _existing(self, media: Path, bases: list[str]) -> Path | None:
        names = [base + suffix for base in bases for suffix in (self._suffix, self._suffix.upper())]
        return next(filter(os.path.lexists, map(media.with_name, names)), None)

    def _media_in(self, folder: Path) -> dict[str, list[Path]]:
        """Index a folder's media files by name and by stem. Each folder is listed only once."""
        if folder not in self._folders:
            by_key = defaultdict(list)
            for path in list_media(folder):
                for key in {name_key(path.name), name_key(path.stem)}:
                    by_key[key].append(path)
            self._folders[folder] = by_key
        return self._folders[folder]


@contextmanager
def as_media_error(media: str) -> Iterator[None]:
    """Make trouble with a sidecar fail only its own file. A full disk is passed on, to stop the job."""
    try:
        yield
    except MediaError as error:
        raise MediaError(
            error.cause if error.path == str(Path(media)) else f"its sidecar {error.cause}", media
        ) from None
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        cause = f"its sidecar cannot be written: {first_line(error).lower()}"
        raise MediaError(f"{cause}; put that right, or use --output", media) from None
