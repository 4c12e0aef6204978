"""Carries a file's extended attributes and access list over to another, in each system's own way.

Photo managers and desktops keep tags and comments there. Python's `shutil.copystat` copies them only on
Linux, and passes over those that it cannot copy.
"""

import ctypes
import errno
import os
import sys
from pathlib import Path

if sys.platform == "linux":
    _ACCESS_LIST = "system.posix_acl_access"
    _OF_THE_CONTENT = ("security.ima", "security.evm")  # The kernel keeps these signatures itself.

    def copy_all(old: Path, new: Path) -> None:
        _make_equal(old, new, {_ACCESS_LIST, *_read(old)}.difference(_OF_THE_CONTENT))

    def copy_access_list(old: Path, new: Path) -> None:
        _make_equal(old, new, {_ACCESS_LIST})

    def _make_equal(old: Path, new: Path, names: set[str]) -> None:
        wanted, present = _read(old), _read(new)  # A new file may have inherited its folder's access list.
        for name in names:
            if name in wanted and wanted[name] != present.get(name):
                os.setxattr(new, name, wanted[name])
            elif name in present and name not in wanted:
                os.removexattr(new, name)

    def _read(path: Path) -> dict[str, bytes]:
        try:
            return {name: os.getxattr(path, name) for name in os.listxattr(path)}
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return {}

elif sys.platform == "darwin":
    _COPYFILE_ACL, _COPYFILE_XATTR = 1, 4

    def copy_all(old: Path, new: Path) -> None:
        _copyfile(old, new, _COPYFILE_ACL | _COPYFILE_XATTR)

    def copy_access_list(old: Path, new: Path) -> None:
        _copyfile(old, new, _COPYFILE_ACL)

    def _copyfile(old: Path, new: Path, flags: int) -> None:
        if ctypes.CDLL(None, use_errno=True).copyfile(bytes(old), bytes(new), None, flags) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(old))

else:

    def copy_all(old: Path, new: Path) -> None:
        """On Windows, `swap` carries them over."""

    copy_access_list = copy_all


def swap(new: Path, old: Path) -> None:
    """Put a new file in an old one's place."""
    if sys.platform == "win32":
        # Unlike a rename, this keeps the access list and the named streams. If it fails halfway, the old
        # file has the backup's name.
        backup = new.with_suffix(".old")
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        if not kernel.ReplaceFileW(str(old), str(new), str(backup), 0, None, None):
            error = ctypes.WinError(ctypes.get_last_error())
            if backup.exists():
                backup.replace(old)
            raise error
        backup.unlink()
    else:
        new.replace(old)
