"""Make any input a file on disk, in UTF-8 if it is text, that can be read again at any offset."""

import codecs
import errno
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from charset_normalizer import from_bytes

from unbend.errors import InputError

ASSUMED = (
    "The text was read as Windows-1252. If letters look wrong, give --encoding, such as cp1250 "
    "for Central European text or cp1251 for Cyrillic."
)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SAMPLE = 2**20  # bytes: more would cost memory, and any letter that is not ASCII is evidence
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG  # only the writing of a copy can meet these


@dataclass(frozen=True)
class FileStamp:
    """A file's size, time and inode, which show whether it has changed between two reads."""

    path: Path
    name: str  # as the user knows the file
    size: int
    modified: int
    inode: int  # reveals a replacement that has the same size and time

    @classmethod
    def of(cls, path: Path, name: str) -> Self:
        status = path.stat()
        return cls(path, name, status.st_size, status.st_mtime_ns, status.st_ino)

    def has_changed(self) -> bool:
        return self.of(self.path, self.name) != self

    def read(self, start: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            data = file.read(size)
        if self.has_changed():
            raise InputError(
                f"{self.name} changed while it was being read. Run again when nothing is writing "
                "to it, or read a copy."
            )
        return data


class TemporaryCopies:
    """Temporary files that last as long as the table that reads them."""

    folder: Path | None = None

    def copy(self, source: Any, text: bool = False) -> Path:
        if self.folder is None:
            self.folder = Path(tempfile.mkdtemp(prefix="unbend-"))
            weakref.finalize(self, _remove, self.folder, os.getpid())
        text_mode: Any = {"mode": "w", "encoding": "utf-8", "newline": ""} if text else {}
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False, **text_mode) as file:
            shutil.copyfileobj(source, file)
        return Path(file.name)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child, whose parent may still be reading
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def reading(name: str, *faults: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file into an InputError that names the file."""
    complaints: tuple[type[BaseException], ...] = OSError, EOFError, zlib.error, *faults
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {name} as {getattr(error, 'encoding', 'text')}. Give its encoding with "
            "--encoding, or save it as UTF-8."
        ) from None
    except complaints as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise InputError(
                f"There is no room for a copy of {name} in the temporary folder "
                f"({error.strerror}). Free some, or name another folder in TMPDIR."
            ) from None
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}.") from None
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"Cannot read {name}, which may be damaged: {reason}.") from None


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def as_utf8(path: Path, encoding: str | None, copies: TemporaryCopies) -> tuple[Path, list[str]]:
    """Return the file or a UTF-8 copy of it, and a remark if its encoding was a guess."""
    if not (name := encoding):
        # With no chunk to judge for "mess", UTF-8 wins wherever it decodes. That judgement would
        # take the UTF-8 of a lone "Δp" for Windows-1252.
        sample = _sample(path)
        matches = from_bytes(
            sample, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        if (best := matches.best()) is None:
            raise UnicodeError
        name = best.encoding
    if codecs.lookup(name).name == "utf-8":
        return path, []
    with path.open(encoding=name, newline="") as file:
        return copies.copy(file, text=True), [ASSUMED] if not encoding and name == "cp1252" else []


def _sample(path: Path) -> bytes:
    """Return the file's first stretch that is not all ASCII, ending on a whole character."""
    with path.open("rb") as file:
        while (piece := file.read(_SAMPLE)) and piece.isascii():
            pass
        return piece if b"\0" in piece else piece + file.readline(_SAMPLE)
