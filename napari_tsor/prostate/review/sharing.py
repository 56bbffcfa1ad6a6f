"""Let the people who may write to a folder write to what the product puts in it."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

_ACCESS_LIST = "system.posix_acl_access"


def share_like_folder(path: Path) -> None:
    """Let exactly those who may write to the folder around `path` write to `path`.

    Nothing happens to another user's file, to one that its owner has made read-only, or on a
    file system without such permissions. On Windows, files inherit their folder's permissions.
    """
    if sys.platform == "win32":
        return
    with suppress(OSError):
        folder, own = path.parent.stat(), path.lstat()
        if stat.S_ISLNK(own.st_mode) or not own.st_mode & stat.S_IWUSR:
            return
        group_writes, others_write = folder.st_mode & stat.S_IWGRP, folder.st_mode & stat.S_IWOTH
        if group_writes and not _adopt_group(path, folder.st_gid):
            group_writes = others_write  # the file's group is not the folder's
        is_folder = stat.S_ISDIR(own.st_mode)
        mode = stat.S_IMODE(own.st_mode) & ~(stat.S_IWGRP | stat.S_IWOTH)
        if group_writes:
            mode |= 0o070 if is_folder else 0o060
        if others_write:
            mode |= 0o007 if is_folder else 0o006
        path.chmod(mode)


def _adopt_group(path: Path, group: int) -> bool:
    """Give `path` its folder's group and access list, and return whether that was allowed."""
    try:
        if sys.platform != "win32" and path.stat().st_gid != group:
            shutil.chown(path, group=group)
        # With an access list, the group's permission bits only limit what the list grants.
        if sys.platform == "linux" and _has_access_list(path.parent):
            os.setxattr(path, _ACCESS_LIST, os.getxattr(path.parent, _ACCESS_LIST))
    except OSError:
        return False
    return True


def _has_access_list(folder: Path) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):  # the file system has no extended attributes
            return _ACCESS_LIST in os.listxattr(folder)
    return False
