"""Delimited text as blocks of cells. A block is a range of bytes, so any worker can read it.

The csv module says what a row is. Polars is much faster, but reads only strict CSV, so it is given
the blocks in which each line is one full row.
"""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from unbend.errors import InputError
from unbend.reader.cells import Cells, RawTable
from unbend.reader.decoding import FileStamp, reading, signature
from unbend.reader.header import Row
from unbend.reader.layout import HEAD_ROWS, find_layout
from unbend.reader.options import Options

BLOCK_BYTES = 2**23  # larger blocks cost memory, and smaller ones overhead
_BLOCK_LINES = 2**18  # a line costs memory too, however short it is
_SEPARATORS = "\t;|,"  # at a tie the first wins: commas are also found inside numbers
_NUMBER = re.compile(r"[-+]?[\d.]+([eEdD][-+]?\d+)?")
_END = "\0"  # marks an end, since no text holds it
_REST_OF_LINE = re.compile(rb"[^\r\n]*\r?\n?")

# The csv module has one limit for the whole process, of 131,072 characters in a cell at first.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


def open_delimited(path: Path, name: str, options: Options, remarks: list[str]) -> RawTable:
    stamp = FileStamp.of(path, name)
    above = [line for line in options.skip_lines if line <= len(options.skip_lines)]
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, HEAD_ROWS + max([options.header or 0, *above])))
    if any(_END in line for line in lines):
        raise InputError(
            f"{name} is not a table that unbend reads: CSV, TSV, Excel or Parquet. If it is "
            "UTF-16 without a byte order mark, give --encoding utf-16-le."
        )
    with reading(name, csv.Error):
        sep = options.sep or _separator(lines)
        # The blank row shows where the last one ends.
        layout = find_layout([*_rows(lines, sep, 1), (len(lines) + 1, [])], name, options)
    start = len("".join(lines[: layout.first_line - 1]).encode())
    start += len(BOM_UTF8) if signature(path).startswith(BOM_UTF8) else 0
    # Each column of each block has a fixed cost, so wide tables get larger blocks.
    size = BLOCK_BYTES * int(np.clip(len(layout.names) / 32, 1, 8))
    blocks = partial(_blocks, stamp, sep, layout.names, start, layout.first_line, size)
    return RawTable(name, replace(layout, remarks=layout.remarks + remarks), blocks, sep)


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
    """Return the separator that cuts the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines

    @cache
    def agreeing(sep: str) -> int:
        widths = Counter(len(cells) for _, cells in _rows(lines, sep, 1) if len(cells) > 1)
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreeing)
    rest = [line.strip() for line in lines[1:]]
    _, first = next(_rows(lines, ",", 1), (1, []))
    # Three words or more are likelier a title than the name of a lone column.
    one_name = best == "," and len(first) == 1 and len(first[0].split()) < 3
    if one_name and all(re.fullmatch(r"-?[\d.]*(,\d+)?|[^\d,]*", k) for k in rest):
        return ";"  # one column, with decimal commas
    if 2 * agreeing(best) < len(lines) < 2 * agreeing(" "):  # only spaces cut most lines alike
        words = " ".join(rest).split()
        if 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) > len(words):  # or it is prose
            return " "
    return best if agreeing(best) else ","


@dataclass(frozen=True)
class ByteRange:
    file: FileStamp
    sep: str
    names: list[str]
    start: int
    size: int
    lines: range
    n_blank: int = 0  # lines that follow the range, and need not be read again

    def __call__(self, numbers: Collection[str]) -> Cells:
        names = self.names
        with reading(self.file.name, csv.Error):
            data = self.file.read(self.start, self.size)
            frame = self._full_rows(data, _schema([*names, _END], numbers)) if numbers else None
            if frame is None or any(k.dtype.is_float() and k.is_nan().any() for k in frame):
                frame = self._full_rows(data)  # which keeps the spelling of a NaN
            if frame is not None and frame.width >= len(names):
                cells = Cells.of_frame(frame, self.lines.start, names)
                cells = replace(cells, reread=self._reread if frame.width == len(names) else None)
            else:
                cells = Cells.of_rows(self._any_rows(data), names)
        return replace(cells, n_blank=self.n_blank)

    def joined(self, later: Self) -> Self:
        lines = range(self.lines.start, later.lines.stop)
        return replace(later, start=self.start, size=self.size + later.size, lines=lines)

    def _reread(self, numbers: Collection[str]) -> pl.DataFrame:
        """Read rows that are known to be full, which saves marking and sifting the lines."""
        with reading(self.file.name, pl.exceptions.PolarsError):
            data = self.file.read(self.start, self.size)
            schema = _schema(self.names, numbers)
            frame = pl.read_csv(data, has_header=False, schema=schema, separator=self.sep)
        return pl.DataFrame(dict(zip(self.names, frame, strict=True)))

    def _full_rows(self, data: bytes, schema: pl.Schema | None = None) -> pl.DataFrame | None:
        sep, end = self.sep.encode(), b"\r\n" if b"\r" in data else b"\n"
        if sep == b" " or (b'"' in data and (sep + b' "' in data or data.startswith(b" "))):
            return None  # Polars does not skip the spaces before a cell
        # Polars pads a short row in silence, so each line gets a last cell that shows its length.
        data = data if data.endswith(b"\n") else data + end
        data = data.replace(end[:1], sep + _END.encode() + end[:1])
        try:
            *columns, marks = pl.read_csv(
                data, has_header=False, infer_schema=False, schema=schema, separator=self.sep
            )
        except pl.exceptions.PolarsError:
            return None
        return pl.DataFrame(columns) if (marks == _END).sum() == len(self.lines) else None

    def _any_rows(self, data: bytes) -> Iterator[Row]:
        rows = _marked_rows(data.splitlines(keepends=True), self.sep, self.lines.start)
        line, cells = next(rows)
        for row in rows:
            yield line, cells
            line, cells = row
        if cells != [_END]:
            raise InputError(f"A quote opens at line {line} of {self.file.name}, and never closes.")


def _schema(names: list[str], numbers: Collection[str]) -> pl.Schema:
    kinds = (pl.Float64 if name in numbers else pl.String for name in names)
    return pl.Schema({f"c{j}": kind for j, kind in enumerate(kinds)})


def _marked_rows(lines: list[bytes], sep: str, first_line: int) -> Iterator[Row]:
    """Parse the rows, and then the end mark. A quote that is still open swallows the mark."""
    return _rows([*map(bytes.decode, lines), _END], sep, first_line)


def _blocks(
    file: FileStamp, sep: str, names: list[str], start: int, line: int, max_size: int
) -> list[ByteRange]:
    blocks, size = list[ByteRange](), max_size
    with reading(file.name, csv.Error):
        while start < file.size or not blocks:
            data = _next_rows(file, sep, start, size)
            filled = _without_blank_end(data, sep)
            lines = range(line, line + _n_lines(filled))
            n_blank = _n_lines(data[len(filled) :])
            block = ByteRange(file, sep, names, start, len(filled), lines, n_blank)
            if blocks and not filled:
                blocks[-1] = replace(blocks[-1], n_blank=blocks[-1].n_blank + n_blank)
            elif blocks and not blocks[-1].n_blank and n_blank > len(lines):
                blocks[-1] = blocks[-1].joined(block)  # these few rows may be the table's foot
            else:
                blocks.append(block)
            start, line = start + len(data), lines.stop + n_blank
            size = min(2 * len(data), max_size)
    return blocks


def _next_rows(file: FileStamp, sep: str, start: int, size: int) -> bytes:
    """Read about `size` bytes: fewer if the lines are very short, more if one row needs them."""
    while _n_lines(data := file.read(start, size)) > _BLOCK_LINES:
        size //= 2
    while file.size - start >= 1.5 * size:  # the last block must hold the rows that may be totals
        if rows := _whole_rows(data, sep):
            return rows
        data = file.read(start, size := 2 * size)
    return data + file.read(start + len(data), size)


def _without_blank_end(data: bytes, sep: str) -> bytes:
    end = len(data.rstrip(b" \t\r\n" + sep.encode()))
    rest = _REST_OF_LINE.match(data, end)
    return data[: rest.end()] if end and rest else b""


def _whole_rows(data: bytes, sep: str) -> bytes:
    """Cut the data at the last line end that is not inside a cell."""
    data = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
    if b'"' not in data:
        return data
    scan = pl.scan_csv(data + _END.encode(), has_header=False, infer_schema=False, separator=sep)
    if scan.select(pl.len()).collect().item() == _n_lines(data) + 1:
        return data
    lines = data.splitlines(keepends=True)
    n_whole, _ = deque(_marked_rows(lines, sep, 0), maxlen=1).pop()
    return b"".join(lines[:n_whole])


def _n_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    ends = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # quicker than count
    return ends + lone_returns + (data[-1:] not in b"\r\n")
