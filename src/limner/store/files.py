"""The one way in which Limner writes a file or a folder, so that a kill never leaves half of one."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from limner.errors import JobError, first_line

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(
    path: Path, *, replace: bool = True, swap: Callable[[Path, Path], object] = Path.replace
) -> Iterator[Path]:
    """Yield a temporary path beside `path`. The file or folder made there takes its place at the end.

    Readers see the old content or the whole new content. If the block raises, nothing changes.
    Without `replace`, a file that is already there stays, and FileExistsError is raised.
    `swap` is what puts a new file in its place.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        for written in filter(Path.is_file, [temporary, *temporary.rglob("*")]):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        if not replace:
            _link_new(temporary, path)
        elif temporary.is_dir() and path.is_dir():
            # No rename can replace a folder, so the old one steps aside. See `recover_folder`.
            shutil.rmtree(_set_aside(path), ignore_errors=True)
            path.rename(_set_aside(path))
            temporary.rename(path)
            shutil.rmtree(_set_aside(path), ignore_errors=True)
        else:
            with suppress(OSError):  # There may be no old file, or no permissions on this kind of disk.
                shutil.copymode(path, temporary)
            swap(temporary, path)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, is_private: bool = False) -> None:
    """Write one of Limner's own files through `atomic_path`. A user's file needs `write_user_file`."""
    with atomic_path(path) as temporary:
        temporary.touch(0o600 if is_private else 0o666)
        temporary.write_bytes(content)


@contextmanager
def stopping_on_write_failure(path: Path) -> Iterator[None]:
    """Turn an OSError into a JobError that tells the user how to resume."""
    try:
        yield
    except OSError as error:
        remedy = "make room" if error.errno in DISK_FULL else "put that right"
        cause = first_line(error).lower()
        raise JobError(f"{path}: {cause}; {remedy} and run the same command to go on") from None


def recover_folder(path: Path) -> None:
    """Put back a folder that `atomic_path` had set aside when the process was killed."""
    if not path.exists() and _set_aside(path).exists():
        _set_aside(path).rename(path)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of killed writers. The caller must hold a lock on the folder."""
    # The second pattern is that of the safetensors library's own temporary files.
    for leftover in [*folder.glob(f".{'[0-9a-f]' * 32}.tmp"), *folder.glob(".tmp??????")]:
        shutil.rmtree(leftover, ignore_errors=True)
        leftover.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp_of(status: os.stat_result) -> int:
    """Return a number that changes when a file is written or replaced. It only saves reading the file."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def current_stamp(path: str) -> int | None:
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116
    except (OSError, ValueError):
        return None


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")


def _link_new(temporary: Path, path: Path) -> None:
    try:
        path.hardlink_to(temporary)  # Unlike a rename, a link fails if the name is taken.
    except OSError:  # Either the name is taken, or the disk has no links, as on a memory card.
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
        temporary.replace(path)
