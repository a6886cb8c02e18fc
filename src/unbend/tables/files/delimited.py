"""Delimited text as blocks of cells. A block is a range of bytes, so any worker can read it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from unbend.errors import InputError
from unbend.tables.files.grid import Cells, Grid
from unbend.tables.files.layout import HEAD_ROWS, Row, find_layout
from unbend.tables.files.options import Options
from unbend.tables.files.plain import reading

BLOCK_BYTES = 2**23
_SEPARATORS = "\t;|,"  # at a tie the first wins: commas are also found inside numbers
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
_END = "\0"


def open_delimited(path: Path, name: str, options: Options) -> Grid:
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(islice(file, HEAD_ROWS + max([options.header or 0, *_leading(options)])))
    sizes = [len(line.encode()) for line in lines]
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    if any(_END in line for line in lines):
        raise InputError(
            f"{name} is not a table that unbend reads: CSV, TSV, Excel or Parquet. If it is "
            "UTF-16 without a byte order mark, give --encoding utf-16-le."
        )
    with reading(name, csv.Error):
        sep = options.sep or _separator(lines)
        layout = find_layout(list(_rows(lines, sep, 1)), name, options)
    start = sum(sizes[: layout.first_line - 1])
    if not start and lines:
        start = sizes[0] - len(lines[0].encode())  # the byte order mark
    size = BLOCK_BYTES * int(np.clip(len(layout.names) / 32, 1, 8))
    return Grid(name, layout, partial(_spans, path, name, sep, start, layout.first_line, size), sep)


def _leading(options: Options) -> list[int]:
    """The skipped lines that may lie above the header."""
    return [line for line in options.skip_lines if line <= len(options.skip_lines)]


def _rows(lines: Iterable[str], sep: str, first_line: int) -> Iterator[Row]:
    if sep == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=sep, skipinitialspace=True), first_line
    for cells in reader:
        if sep == " " and cells[:1] == ["#"]:  # NumPy's mark on a header is not a column
            cells[:2] = [" ".join(cells[:2])]
        yield line, cells
        line = first_line + reader.line_num


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines

    def agreeing(sep: str) -> int:
        widths = Counter(len(cells) for _, cells in _rows(lines, sep, 1) if len(cells) > 1)
        return max(widths.values(), default=0)

    best, rest = max(_SEPARATORS, key=agreeing), [line.strip() for line in lines[1:]]
    heading = len(lines[0].split()) < 3 and "," not in lines[0] if lines else False
    if heading and best == "," and all(re.fullmatch(r"-?[\d.]*(,\d+)?|\D*", k) for k in rest):
        return ";"  # one column, with decimal commas
    if 2 * agreeing(best) < len(lines) < 2 * agreeing(" "):
        words = " ".join(rest).split()
        if 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) > len(words):
            return " "
    return best if agreeing(best) else ","


@dataclass(frozen=True)
class Span:
    path: Path
    name: str
    sep: str
    start: int
    size: int
    first_line: int

    def __call__(self, names: list[str]) -> Cells:
        with reading(self.name, csv.Error), self.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.size)
            return self._regular(data, names) or self._irregular(data.decode(), names)

    def _regular(self, data: bytes, names: list[str]) -> Cells | None:
        """The quick way, if each line is one full row. Polars would pad a short one silently."""
        sep, quoted = self.sep.encode(), b'"' in data
        if sep == b" " or (quoted and (sep + b' "' in data or data.startswith(b" "))):
            return None
        try:
            frame = pl.read_csv(data, has_header=False, infer_schema=False, separator=self.sep)
        except pl.exceptions.PolarsError:
            return None
        n_separators = _count(data, sep)
        if quoted:
            n_separators -= sum(
                int(c.str.count_matches(self.sep, literal=True).sum()) for c in frame
            )
        if (
            len(frame) != _line_ends(data) + (data[-1:] not in b"\r\n")
            or n_separators != len(frame) * (frame.width - 1)
            or frame.width < len(names)
            or any(spare.null_count() < len(frame) for spare in frame.get_columns()[len(names) :])
        ):
            return None
        frame = pl.DataFrame(dict(zip(names, frame, strict=False)))
        return Cells(frame, self.first_line + np.arange(len(frame)))

    def _irregular(self, text: str, names: list[str]) -> Cells:
        # A quote that is never closed swallows the mark, along with the rest of the file.
        lines = chain(io.StringIO(text, newline=""), ["\n", _END])
        *rows, (line, last) = _rows(lines, self.sep, self.first_line)
        if last != [_END]:
            raise InputError(f"A quote opens at line {line} of {self.name}, and never closes.")
        if rows and not rows[-1][1]:
            rows.pop()
        return Cells.of(rows, names)


def _spans(path: Path, name: str, sep: str, start: int, line: int, size: int) -> list[Span]:
    spans, end = list[Span](), path.stat().st_size
    with path.open("rb") as file:
        while start < end or not spans:
            file.seek(start)
            if end - start < 1.5 * size:  # the last block must hold the rows that may be totals
                return [*spans, Span(path, name, sep, start, end - start, line)]
            data = file.read(size)
            data = data[: _last_row_end(data)] or data + file.readline()
            spans.append(Span(path, name, sep, start, len(data), line))
            start, line = start + len(data), line + _line_ends(data)
    return spans


def _last_row_end(data: bytes) -> int:
    """After the last line end that is outside quotes; if a stray quote hides it, after the last."""

    def before(at: int) -> int:
        return max(data.rfind(b"\n", 0, at), data.rfind(b"\r", 0, at)) + 1

    cut = last = before(len(data) - data.endswith(b"\r"))
    inside = b'"' in data and data.count(b'"', 0, cut) % 2
    while inside and cut:
        earlier = before(data.rfind(b'"', 0, cut))
        inside, cut = inside ^ data.count(b'"', earlier, cut) % 2, earlier
    return cut or last


def _count(data: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _line_ends(data: bytes) -> int:
    lone = _count(data, b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return _count(data, b"\n") + lone
