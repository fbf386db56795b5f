"""Files that appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_or_absent(path: Path, overwrite: bool) -> Iterator[Path]:
    """Give an empty temporary file, which takes the name `path` if the block ends without error."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file; name the file to write")
    if not overwrite:
        _check_absent(path)
    temporary = target.with_name(f"{target.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        # What replaces a private file is private from its first byte.
        temporary.touch(target.stat().st_mode & 0o666 | 0o600 if target.exists() else 0o666, False)
        yield temporary
        if overwrite:
            if target.exists():
                # Or a power cut could lose the old contents before the new ones reach the disk.
                with temporary.open("r+b") as file:
                    os.fsync(file)
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
        else:
            _name_if_absent(temporary, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def _name_if_absent(temporary: Path, target: Path) -> None:
    try:
        # Unlike a rename, a link fails if another process has taken the name meanwhile.
        os.link(temporary, target)
    except OSError as error:
        _check_absent(target)
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        temporary.rename(target)  # The file system has no links.


def _check_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
