"""Writes the files that belong to a user: pictures, sidecars, documents and outputs.

An atomic write puts a new file in the old one's place, so all else that the old one had must be carried over.
What cannot be is refused with a PermissionError, whose `strerror` is the reason.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from limner.store import attributes
from limner.store.files import atomic_path, current_stamp


def write_user_file(
    path: Path, content: bytes, *, replace: bool = True, picture: Path | None = None, stamp: int | None = None
) -> None:
    """Write a file, or the one that it links to. An old one keeps its owner, mode and extended attributes.

    Args:
        path: The file.
        content: All that it is to hold.
        replace: If False, a file that is there already stays, and FileExistsError is raised.
        picture: The file that a new one tells about. Nobody else may read the new one than may read that.
        stamp: The old file's `current_stamp` from before it was read. It is refused if it has changed since.
    """
    real = Path(os.path.realpath(path))
    exists = replace and real.exists()
    if exists:
        check_rewritable(real)
    with atomic_path(real, replace=replace, swap=attributes.swap if exists else Path.replace) as new:
        # The permissions come before the content, so that it is never open to others.
        if exists:
            new.touch(0o600)
            _take_over(real, new)
        elif picture:
            _make_as_private_as(picture, new)
        new.write_bytes(content)
        if stamp is not None and current_stamp(str(real)) != stamp:
            raise _refusal("another program is changing it", path)


def check_rewritable(path: Path) -> None:
    """Refuse an existing file that cannot be replaced without harm."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise _refusal("it is a folder", path)
    if not stat.S_ISREG(status.st_mode):
        raise _refusal("it is not a regular file", path)
    if not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):  # Root has access to everything.
        raise _refusal("it is read-only", path)
    if status.st_nlink > 1:
        # Writing in place would keep them, but a kill would leave half a file, and a backup may be one.
        raise _refusal("it has other hard links, which would keep the old content", path)


class Bounds:
    """The files and folders that a user named. No link is followed out of them in order to write."""

    def __init__(self, given: Iterable[str | os.PathLike[str]]) -> None:
        self._folders = {
            _absolute(each): os.path.realpath(each if os.path.isdir(each) else Path(each).parent)  # noqa: PTH112
            for each in given
        }

    def check(self, path: Path, found_as: Path) -> None:
        """Refuse to write `path`, which is the file `found_as` or its sidecar, if a link leads it away."""
        real, file = Path(os.path.realpath(path)), _absolute(found_as)
        folders = [self._folders[each] for each in (file, *file.parents) if each in self._folders]
        if real != _absolute(path) and not any(map(real.is_relative_to, folders)):
            raise _refusal("a link leads out of the folder that was given", path)


def _take_over(old: Path, new: Path) -> None:
    wanted, status = old.stat(), new.stat()
    # Only what differs is set, because a memory card or a share may allow no change at all.
    if sys.platform != "win32" and (wanted.st_uid, wanted.st_gid) != (status.st_uid, status.st_gid):
        try:
            os.chown(new, wanted.st_uid, wanted.st_gid)
        except OSError:
            raise _refusal("it belongs to another user or group, which it would lose", old) from None
    try:
        attributes.copy_all(old, new)
        if new.stat().st_mode != wanted.st_mode:
            new.chmod(stat.S_IMODE(wanted.st_mode))
    except PermissionError:
        raise _refusal("its permissions or extended attributes cannot be kept", old) from None


def _make_as_private_as(picture: Path, new: Path) -> None:
    wanted = picture.stat()
    new.touch(0o600 | wanted.st_mode & 0o066)
    if sys.platform == "win32":  # There a file has the permissions of its folder.
        return
    mode = stat.S_IMODE(new.stat().st_mode)
    for owner in (-1, wanted.st_uid):  # Anyone may choose among their own groups, but only root an owner.
        with suppress(OSError):
            os.chown(new, owner, wanted.st_gid)
    if new.stat().st_gid != wanted.st_gid:  # The group's share would go to other people than the picture's.
        mode &= 0o600 | 0o011 * (mode >> 3 & mode & 0o6)
    with suppress(OSError):  # Not every disk has permissions.
        attributes.copy_access_list(picture, new)
        new.chmod(mode)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would follow the links)


def _refusal(reason: str, path: Path) -> PermissionError:
    return PermissionError(errno.EPERM, reason, str(path))
