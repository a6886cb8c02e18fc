"""Write a file whole or not at all, and one writer at a time."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO

from unbend.errors import InputError

FilePath = str | os.PathLike[str]

_held = ContextVar[Path | None](
    "held", default=None
)  # a command locks a file, and so does its save


@contextmanager
def writing(name: FilePath) -> Iterator[None]:
    """Turn the system's refusal into an InputError that names the file and the cause."""
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, as `head` does
        raise
    except OSError as error:
        raise InputError(f"Cannot write {name}: {error.strerror or error}.") from error


def replaceable(path: FilePath) -> Path | None:
    """Return the file that writing to `path` would replace or make; None for a pipe or device."""
    target = Path(path).expanduser()
    with writing(path):
        if target.is_dir():
            raise OSError("it is a folder")
        if target.exists() and not target.is_file():
            return None
        target = target.resolve()
        if not target.parent.is_dir():
            raise OSError("its folder does not exist")
        if not os.access(target.parent, os.W_OK):
            raise OSError("its folder is read-only")
        # A rename heeds no permission of the file's own, and `access` lets root write anything.
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise OSError("it is read-only. Make it writable, or save under another name")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    with writing(path):
        if (target := replaceable(path)) is None:
            with Path(path).expanduser().open("wb") as file:
                yield file
            return
        old = target.stat() if target.exists() else None
        draft = target.with_name(f".unbend-{secrets.token_hex(6)}.tmp")
        mode = old.st_mode & stat.S_IRWXU if old else 0o666  # the umask narrows a new file's
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if old:
                _share_like(draft, old)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _share_like(draft: Path, old: os.stat_result) -> None:
    """Give the draft the old file's permissions, and never give its group's to another group."""
    mode = old.st_mode
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # no more than everyone has
    draft.chmod(mode)


@contextmanager
def locked(path: FilePath) -> Iterator[None]:
    """Wait until no other process holds this lock. The system frees it if its holder dies."""
    from filelock import FileLock

    with ExitStack() as stack:
        if (target := replaceable(path)) and target != _held.get():
            stack.callback(_held.reset, _held.set(target))
            lock = target.with_name(f".{target.name[:50]}.lock")  # a name may take 255 bytes
            with writing(path):
                stack.enter_context(FileLock(lock))
            # It is removed while still held. Whoever waits on it sees that, and makes another.
            stack.callback(_remove, lock)
        yield


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file
        lock.unlink()
