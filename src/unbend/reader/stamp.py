"""A check that a file which is read several times is the same file each time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unbend.errors import InputError


@dataclass(frozen=True)
class FileStamp:
    """Take it before the first read, and `check` it after each read."""

    path: Path
    name: str  # as the user knows the file
    size: int
    modified: int
    inode: int  # tells of a replacement with the same size and time

    @classmethod
    def of(cls, path: Path, name: str) -> Self:
        found = path.stat()
        return cls(path, name, found.st_size, found.st_mtime_ns, found.st_ino)

    def check(self) -> None:
        if self.of(self.path, self.name) != self:
            raise InputError(
                f"{self.name} changed while it was being read. Run again when nothing is writing "
                "to it, or read a copy."
            )
