"""What the user says about a file, to settle what the reader would have to guess."""

from dataclasses import dataclass, replace
from typing import Any, Self

from unbend.arguments import several, whole
from unbend.columns.labels import normalised
from unbend.errors import InputError, listed

_SEPARATORS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd"), "ragged": ("fill", "skip")}


@dataclass(frozen=True)
class Options:
    """The arguments of `open_file`, which describes them."""

    sep: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    na: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    header: int | None = None
    names: tuple[str, ...] = ()
    skip_lines: tuple[int, ...] = ()
    keep_lines: tuple[int, ...] = ()
    ragged: str | None = None
    ignore_case: bool = False
    as_written: tuple[str, ...] = ()
    first_year: int | None = None
    skip_totals: bool = False

    def checked(self) -> Self:
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *choices):
                raise InputError(f"--{name} takes one of {listed(choices)}; it is {given!r}.")
        sep = _SEPARATORS.get(self.sep or "", self.sep)
        if sep is not None and (len(str(sep).encode()) != 1 or sep in '"\r\n'):
            raise InputError(f"--sep takes one character, such as ';', or 'tab'; it is {sep!r}.")
        try:
            "".encode(self.encoding or "utf-8")  # only text encodings pass
        except LookupError:
            raise InputError(
                f"--encoding takes a name such as utf-8 or cp1252; it is {self.encoding!r}."
            ) from None
        return replace(
            self,
            sep=sep,
            na=tuple(normalised(str(code).strip()) for code in several(self.na)),
            header=None if self.header is None else _lines("header", self.header)[0],
            names=tuple(map(str, several(self.names))),
            skip_lines=_lines("skip-lines", self.skip_lines),
            keep_lines=_lines("keep-lines", self.keep_lines),
            as_written=tuple(map(str, several(self.as_written))),
            first_year=self.first_year and whole("first_year", self.first_year, 1000, 9899),
        )


def _lines(name: str, given: Any) -> tuple[int, ...]:
    lines = [str(line).strip() for line in several(given)]
    if not all(line.isdecimal() for line in lines):
        raise InputError(f"--{name} takes line numbers, counted from 1; it is {given!r}.")
    return tuple(map(int, lines))
