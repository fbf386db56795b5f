"""Files and folders that appear whole or not at all, and for no more readers than they should."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

_ANY_USER = -1


@contextmanager
def whole_or_absent(
    path: Path, overwrite: bool, origin: os.stat_result, *, is_folder: bool = False
) -> Iterator[Path]:
    """Give an empty file or folder, which takes the name `path` if the block ends without error.

    It keeps the owner and permissions of one that it replaces. A new one admits no more readers
    than `origin`, which its contents come from.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_dir() if is_folder else target.is_file()):
        noun = "folder" if is_folder else "file"
        raise ValueError(f"{path} is not a regular {noun}; name the {noun} to write")
    if not overwrite:
        _check_absent(path)
    temporary = target.with_name(f"{target.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        mode = _usual_mode(temporary) & (origin.st_mode | 0o600)
        if is_folder:
            temporary.mkdir(0o700)
        else:
            temporary.touch(0o600, exist_ok=False)
        replaced = target.stat() if target.exists() else None
        if replaced and not _give_to(temporary, replaced.st_uid, replaced.st_gid):
            raise PermissionError(
                f"{path} would change its owner or group by being replaced; write to another file"
            )
        is_public = origin.st_mode & stat.S_IROTH
        if not (replaced or is_public or _give_to(temporary, _ANY_USER, origin.st_gid)):
            mode &= ~stat.S_IRWXG  # Our group is not the one that could read the origin.
        yield temporary

        if is_folder:
            _settle_contents(temporary, replaced.st_mode & 0o666 if replaced else mode)
            mode = _searchable(mode)
        with nullcontext() if is_folder else temporary.open("r+b") as file:
            if replaced and target.exists():
                shutil.copystat(target, temporary)  # It brings access control lists too.
                os.utime(temporary)
            else:
                temporary.chmod(mode)
            if file:
                os.fsync(file)  # Or a power cut could leave the name without its contents.
        if is_folder:
            _name_folder(temporary, target, overwrite)
        elif overwrite:
            temporary.replace(target)
        else:
            _name_if_absent(temporary, target)
        _sync_folder(target.parent)
    except OSError as error:
        if error.errno is None or not str(error.filename or temporary).startswith(str(temporary)):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
    finally:
        if temporary.is_dir():
            _remove_folder(temporary)
        elif os.path.lexists(temporary):
            temporary.unlink()


def _searchable(mode: int) -> int:
    """A folder's mode, in which whoever may read it may also enter it."""
    return mode | (mode & 0o444) >> 2


def _settle_contents(folder: Path, mode: int) -> None:
    """Give all within the folder its owner and this mode, and put it on the disk."""
    owner = folder.stat()
    for path in folder.rglob("*"):
        _give_to(path, owner.st_uid, owner.st_gid)
        if path.is_dir():
            path.chmod(_searchable(mode) | 0o700)
            _sync_folder(path)
        else:
            with path.open("r+b") as file:
                path.chmod(mode)
                os.fsync(file)
    _sync_folder(folder)


def _name_folder(temporary: Path, target: Path, overwrite: bool) -> None:
    """No call replaces a folder that holds anything, so the old one steps aside first."""
    if not (overwrite and target.exists()):
        _check_absent(target)
        temporary.rename(target)
        return
    aside = temporary.with_suffix(".old")
    try:
        target.rename(aside)
        temporary.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
    _sync_folder(target.parent)
    shutil.rmtree(aside)


def _remove_folder(folder: Path) -> None:
    """After an error, a library's own threads may be finishing other writes in it."""
    for _ in range(20):
        shutil.rmtree(folder, ignore_errors=True)
        time.sleep(0.05)
        if not folder.exists():
            return


def _usual_mode(path: Path) -> int:
    """What the umask allows here. Asking for the umask itself would change it for other threads."""
    path.touch(exist_ok=False)
    mode = path.stat().st_mode
    path.unlink()
    return stat.S_IMODE(mode)


def _give_to(path: Path, user: int, group: int) -> bool:
    """Whether the file now has this owner and group."""
    status = path.stat()
    if user not in (_ANY_USER, status.st_uid) or group != status.st_gid:
        try:
            os.chown(path, user, group)
        except OSError:
            return False
    return True


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot, and do not need to.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _name_if_absent(temporary: Path, target: Path) -> None:
    try:
        # Unlike a rename, a link fails if another process has taken the name meanwhile.
        os.link(temporary, target)
    except OSError as error:
        _check_absent(target)
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL):
            raise
        temporary.rename(target)  # The file system has no links.


def _check_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
