"""Search an xlsx file's XML for what fastexcel does not report, or cannot load."""

import io
import re
import zipfile
from collections import defaultdict
from functools import reduce
from xml.etree import ElementTree

from unbend.errors import InputError
from unbend.limits import MOST_COLUMNS

FAULTS = zipfile.BadZipFile, ElementTree.ParseError, KeyError

# A sheet is loaded as a full rectangle, at about 60 bytes a cell, so these empty ones take 250 MB.
_MOST_EMPTY = 2**22
_WORKBOOK, _LINKS, _STYLES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"
_QUOTED = re.compile(r'"[^"]*"|\\.')  # in a number's format: text that does not scale it

# The XML is searched with patterns, so that a large sheet's cells do not become Python objects.
_CELL = rb"""<(?:\w+:)?c\b[^>]*?\sr=["']"""  # up to its address
_FILLED = re.compile(_CELL + rb"([A-Z]+)(\d+)[^>]*(?<!/)>(?!\s*</)")
_FORMULA = re.compile(
    rb"<(?:\w+:)?c(\s[^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)"
    rb"\s*(?:<(?:\w+:)?(?:v|is)\b[^>]*(?<!/)>([^<]*))?"
)
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]+)(\d+)""")
_TEXT = re.compile(rb"""\st=["'](?:str|inlineStr)""")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_ERROR = re.compile(rb"""( t=["'])e(?=["'][^<>]*>)""")


def archive_of(content: bytes) -> zipfile.ZipFile | None:
    """Open an xlsx file as a zip. Return None for any other kind of workbook."""
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    return archive if archive and _WORKBOOK in archive.namelist() else None


def hidden_sheets(archive: zipfile.ZipFile) -> list[str]:
    sheets = _elements(archive, _WORKBOOK, "sheet")
    return [sheet["name"] for sheet in sheets if sheet.get("state", "visible") != "visible"]


class Worksheet:
    def __init__(self, archive: zipfile.ZipFile, sheet: str, title: str) -> None:
        ids = {tab["name"]: tab["id"] for tab in _elements(archive, _WORKBOOK, "sheet")}
        parts = {link["Id"]: link["Target"] for link in _elements(archive, _LINKS, "Relationship")}
        self.archive, self.title = archive, title
        self.part = "xl/" + parts[ids[sheet]].removeprefix("/").removeprefix("xl/")
        self.xml, self._left = archive.read(self.part), 1  # the first column that is read
        self._check_extent()

    def with_errors_as_text(self) -> bytes | None:
        """Return a copy of the file if this sheet has errors, since fastexcel refuses #SPILL!."""
        xml, n_errors = _ERROR.subn(rb"\1str", self.xml)
        if not n_errors:
            return None
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as out:
            for part in self.archive.namelist():
                out.writestr(part, xml if part == self.part else self.archive.read(part))
        return copy.getvalue()

    def merges(self, above: int) -> dict[int, list[range]]:
        """Return the rows of each merged cell under the header, by its first column."""
        merges = defaultdict[int, list[range]](list)
        for column, first, last in _MERGED.findall(self.xml):
            if int(first) > above:
                merges[self._place(column)].append(range(int(first) - 1, int(last)))
        return {k: spans for k, spans in merges.items() if k >= 0}

    def faults(self) -> dict[int, str]:
        """Return an error for each column that has a formula whose value was not saved."""
        formulas = _FORMULA.findall(self.xml)
        # XlsxWriter cannot calculate, so it saves 0 and asks Excel to calculate on opening.
        settings = _elements(self.archive, _WORKBOOK, "calcPr")
        stale = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)
        stale &= all(value == b"0" for _, value in formulas)
        tags = b"".join(k for k, value in formulas if stale or not (value or _TEXT.search(k)))
        return {
            self._place(column): f"{self.title} has a formula at {(column + row).decode()} that "
            "was never calculated. Open the workbook in a spreadsheet, recalculate it, and save it."
            for column, row in dict(_ADDRESS.findall(tags)[::-1]).items()
        }

    def percents(self, above: int) -> set[int]:
        """Return the columns that have a cell under the header whose format is a percentage."""
        if _STYLES not in self.archive.namelist():
            return set()
        formats = _elements(self.archive, _STYLES, "numFmt")
        own = (k["numFmtId"] for k in formats if "%" in _QUOTED.sub("", k["formatCode"]))
        ids, styles = {"9", "10", *own}, _elements(self.archive, _STYLES, "cellXfs/{*}xf")
        if not (wanted := [str(k) for k, xf in enumerate(styles) if xf.get("numFmtId") in ids]):
            return set()
        styled = rf"""<(?:\w+:)?c(?=\s)[^>]*\ss=["'](?:{"|".join(wanted)})["'][^>]*(?<!/)>"""
        cells = _ADDRESS.findall(b"".join(re.findall(styled.encode(), self.xml)))
        return {self._place(column) for column, row in cells if int(row) > above}

    def _place(self, column: bytes) -> int:
        return _column_number(column) - self._left

    def _check_extent(self) -> None:
        rows, columns = dict[bytes, bytes](), dict[bytes, bytes]()  # a filled cell in each
        for cell in _FILLED.finditer(self.xml):
            column, row = cell.groups()
            rows[row], columns[column] = column, row
        if not rows:
            return
        bottom, right = max(rows, key=int), max(columns, key=_column_number)
        self._left = min(map(_column_number, columns))
        height, width = int(bottom), _column_number(right) - self._left + 1
        n_empty = height * width - len(rows) * len(columns)
        if n_empty > _MOST_EMPTY or width - len(columns) > MOST_COLUMNS:
            is_low = height / len(rows) > width / len(columns)
            stray = rows[bottom] + bottom if is_low else right + columns[right]
            raise InputError(
                f"{self.title} has a stray cell at {stray.decode()}, far from the rest, which "
                "makes it too large to read. Delete that cell, or save the table alone."
            )


def _elements(archive: zipfile.ZipFile, part: str, tag: str) -> list[dict[str, str]]:
    """Return the attributes of each element with this tag, without their namespaces."""
    nodes = ElementTree.fromstring(archive.read(part)).iterfind(f".//{{*}}{tag}")
    return [{key.rpartition("}")[2]: value for key, value in node.items()} for node in nodes]


def _column_number(column: bytes) -> int:
    """A is 1, and AA is 27."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, column, 0)
