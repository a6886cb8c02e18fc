"""A workbook gives what its user sees, or says why not."""

import zipfile
from contextlib import contextmanager
from datetime import date

import polars as pl
import pytest
import xlsxwriter

import unbend
from unbend import DataWarning, InputError

ROWS = [(k, k * k % 11) for k in range(28)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def filled(sheet, top=0):
    for k, row in enumerate([("x", "y"), *ROWS], top):
        sheet.write_row(k, 0, row)
    return sheet


@contextmanager
def workbook(path, **options):
    with xlsxwriter.Workbook(path, options) as book:
        yield book, filled(book.add_worksheet("Data"))


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))


def cells(path, name):
    return pl.concat(unbend.open_file(path).cells())[name].to_list()


@pytest.mark.parametrize("hide", ["hide", "very_hidden"])
def test_the_first_visible_sheet_is_read(path, hide):
    with xlsxwriter.Workbook(path) as book:
        lookup = book.add_worksheet("Lookup")
        lookup.write_column(0, 0, ["code", 1, 5, 2])
        filled(book.add_worksheet("Data")).activate()
        getattr(lookup, hide)()
    with pytest.warns(DataWarning, match="'Data' was read"):
        assert unbend.read_table(path).rows() == ROWS
    assert unbend.read_table(path, sheet="Lookup").columns == ["code"]


def test_merged_cells_give_each_row_their_value(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = filled(book.add_worksheet(), top=2)
        sheet.merge_range("A1:B1", "Load test")
        sheet.merge_range("B5:B7", 4, book.add_format({"bold": True}))
    assert unbend.read_table(path)["y"][:5].to_list() == [0, 4, 4, 4, 5]


@pytest.mark.parametrize("saved", [b"<v></v>", b"<v />", b""])
def test_a_formula_with_no_saved_value_is_named(path, saved):
    with workbook(path) as (_, sheet):
        sheet.write_formula("B3", "=A3*2", None, "")
        sheet.write_formula("B4", "=A4*2", None, 4)
    rewrite(path, b"<v></v>", saved)
    with pytest.raises(InputError, match="B3 that was never calculated"):
        unbend.fit_linear(path, "y")
    with pytest.warns(DataWarning, match="B3 that was never calculated"):
        assert unbend.read_table(path)["y"][1:3].to_list() == [None, 4]


def test_a_formula_that_gives_empty_text_is_no_fault(path):
    with workbook(path) as (_, sheet):
        sheet.write_formula("B3", '=""', None, "none yet")
    rewrite(path, b"none yet", b"")
    assert unbend.read_table(path)["y"][1] is None


def test_formulas_that_were_never_calculated_are_named(path):
    with workbook(path) as (_, sheet):
        sheet.write_formula("B3", "=A3*2")
    with pytest.raises(InputError, match="B3 that was never calculated"):
        unbend.fit_linear(path, "y")


@pytest.mark.parametrize("form", ["0%", "0.0 %"])
def test_percentages_mean_the_same_in_a_workbook_and_its_csv(path, form, saved):
    with workbook(path) as (book, sheet):
        sheet.write_column("A2", [k / 100 for k, _ in ROWS], book.add_format({"num_format": form}))
    text = saved("x,y\n" + "".join(f"{k}%,{y}\n" for k, y in ROWS))
    for learned in (text, path):
        line = unbend.fit_linear(learned, "y", alpha=0)
        assert line.predict(text) == pytest.approx(line.predict(path))


@pytest.mark.parametrize("form", ["[h]:mm:ss", "h:mm:ss"])
def test_a_date_above_the_header_leaves_times_as_seconds(path, form, capfd, caplog):
    with xlsxwriter.Workbook(path, {"default_date_format": "mm/dd/yyyy"}) as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["Date", date(2022, 3, 25)])
        sheet.write_row(2, 1, ["Time", "Temp", "A1"])
        sheet.write_column(3, 1, [k / 8 for k, _ in ROWS], book.add_format({"num_format": form}))
        for k, y in ROWS:
            sheet.write_row(3 + k, 2, [37, y])
    assert unbend.read_table(path)["Time"].to_list() == [10_800 * k for k, _ in ROWS]
    assert not capfd.readouterr().err + caplog.text


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#DIV/0!"])
def test_an_error_cell_is_its_text_as_in_a_csv(path, error):
    with workbook(path) as (_, sheet):
        sheet.write_formula("B3", "=1/0", None, "#NUM!")
    rewrite(path, b"#NUM!", error.encode())
    assert cells(path, "y")[:3] == ["0", error, "4"]


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("form", "days", "expected"),
    [
        ("[h]:mm:ss", [1.25, 70.5, 1000], ["30:00:00", "1692:00:00", "24000:00:00"]),
        ("[mm]:ss", [-0.5, 1, 1.5 / 86_400], ["-12:00:00", "24:00:00", "00:00:01.500"]),
        ("h:mm", [0.75, 0.875, 1.25], ["18:00:00", "21:00:00", "30:00:00"]),
    ],
)
def test_durations_keep_their_days(path, date_1904, form, days, expected):
    with workbook(path, date_1904=date_1904) as (book, sheet):
        sheet.write_column("C1", ["took", *days], book.add_format({"num_format": form}))
    assert cells(path, "took")[:3] == expected


def test_early_dates_are_no_durations(path):
    born = [date(1900, 6, 1), date(1923, 1, 31)]
    with workbook(path, default_date_format="yyyy-mm-dd") as (_, sheet):
        sheet.write_column("C1", ["born", *born])
    assert unbend.read_table(path)["born"][:2].to_list() == born


@pytest.mark.parametrize("address", ["Z1048576", "XFD1048576", "XFD28", "Z500000"])
def test_a_far_stray_cell_is_refused_by_its_address(path, address):
    with workbook(path) as (_, sheet):
        sheet.write(address, "oops")
    with pytest.raises(InputError, match=f"stray cell at {address},"):
        unbend.read_table(path)


def test_a_far_cell_with_only_a_format_does_no_harm(path):
    with workbook(path) as (book, sheet):
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert unbend.read_table(path).rows() == ROWS


@pytest.mark.parametrize("addresses", [["F40"], ["E25"], ["H20", "I20", "H21", "I21"]])
def test_notes_beside_the_table_do_not_hide_its_header(path, addresses):
    with workbook(path) as (_, sheet):
        for address in addresses:
            sheet.write(address, "checked")
    assert unbend.read_table(path)["x", "y"].drop_nulls().rows() == ROWS
