"""Names for files on a page that is passed on. None says where the file lies, or whose account it is in."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote_from_bytes

_TOP_PARTS = 3  # The root and two folders, as in /home/ada or /media/ada, may name an account.


def short_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Name each file by itself, and by as few of its folders as tell it from others of that name."""
    home, endings = Path.home(), {}
    for path in paths:
        hidden = len(home.parts) if path.is_relative_to(home) else _TOP_PARTS
        parts = path.parts[hidden:] or (path.name,)
        endings[path] = ["/".join(parts[at:]) for at in reversed(range(len(parts)))]
    counts = Counter(each for found in endings.values() for each in found)
    return {
        path: next((each for each in found if counts[each] == 1), found[-1])
        for path, found in endings.items()
    }


def link_from(folder: Path | None, path: Path) -> str | None:
    """Return a relative address, if the way only leads down, and not from above the home folder."""
    if folder is None or folder == folder.parent or folder in Path.home().parents:
        return None
    if not path.is_relative_to(folder):
        return None
    return quote_from_bytes(os.fsencode(path.relative_to(folder).as_posix()))
