"""How jobs and libraries know a file by its content, whatever its path has become."""

import hashlib
import json
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from limner.errors import MediaError
from limner.media.reader import media_digest
from limner.store.files import current_stamp, stamp_of


class Content(NamedTuple):
    """What a file held. While its `stamp` stays the same, it need not be read again for its `digest`."""

    stamp: int
    size: int
    digest: str


def read_content(
    path: str, known: Content | None = None, sizes: Container[int] | None = None
) -> Content | None:
    """Return what the file holds now, unless it cannot be read or has none of the `sizes`."""
    with suppress(MediaError, OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        if known and known.stamp == stamp_of(status):
            return known
        if sizes is None or status.st_size in sizes:
            return Content(stamp_of(status), status.st_size, media_digest(Path(path)))
    return None


def captioned_content(path: str, stamp_before: int | None) -> Content | None:
    """Return the content of a file that was just captioned. If it changed meanwhile, none will match."""
    now = read_content(path)
    return Content(0, now.size, "") if now and now.stamp != stamp_before else now


def has_changed(path: str, stamp: int, digest: str) -> bool:
    """Whether another content now stands at the path. A file that cannot be reached has not changed."""
    return current_stamp(path) not in (stamp, None) and media_digest(Path(path)) != digest


def is_gone(path: str, device: str | None = None) -> bool:
    """Whether a file was moved or deleted. If its `device` is known, an unplugged drive does not count."""
    try:
        Path(path).lstat()
    except (FileNotFoundError, NotADirectoryError):
        if device is None:
            return True
        folder = next(filter(os.path.exists, Path(path).parents), None)
        return folder is not None and str(folder.stat().st_dev) == device
    except (OSError, ValueError):
        pass
    return False


def text_digest(value: object) -> str:
    """Return a short digest of JSON data, such as the words that Limner wrote about a content."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
