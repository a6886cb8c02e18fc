"""A check that a file which is read several times is the same file each time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unbend.errors import InputError


@dataclass(frozen=True)
class FileStamp:
    """A file's size, time and inode. Take it before the first read, and check it after each."""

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

    def check(self) -> None:
        if self.has_changed():
            raise InputError(
                f"{self.name} changed while it was being read. Run again when nothing is writing "
                "to it, or read a copy."
            )
