"""A file as people save it gives the clean file's table."""

import csv
import gzip
import io
import warnings
from datetime import date, datetime
from itertools import product

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import allowing, public

import unbend

TABLE = pl.DataFrame(
    {
        "site": [["Zürich", "Århus", "São Paulo"][k % 3] for k in range(30)],
        "day": [date(2024, 1 + k % 12, 1 + 5 * k % 28) for k in range(30)],
        "load": [None if k == 7 else 1000.25 + 137.5 * (k * k % 17) for k in range(30)],
        "count": [k * k % 23 - 4 for k in range(30)],
    }
)


def written(sep=",", end="\n", day="%Y-%m-%d", load="{}".format, gap="", above=(), under=()):
    text = io.StringIO()
    rows = [
        [site, when.strftime(day), gap if value is None else load(value), count]
        for site, when, value, count in TABLE.rows()
    ]
    csv.writer(text, delimiter=sep, lineterminator=end).writerows(
        [*above, TABLE.columns, *under, *rows]
    )
    return text.getvalue()


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = written()
LINES = CLEAN.splitlines()
FORMS = {
    "clean": CLEAN,
    "semicolons": written(";"),
    "tabs": written("\t"),
    "bars": written("|"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": written(";", load=european),
    "quoted decimal commas": written(load=european),
    "thousands": written(load="{:,.2f}".format),
    "thousands by spaces": written(load=lambda v: f"{v:,.2f}".replace(",", "\u202f")),
    "exponents": written(load="{:.8E}".format),
    "dollars": written(load="${:,.2f}".format),
    "euros": written(";", load=lambda v: european(v) + " €"),
    "percent": written(load="{}%".format),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": written("\t", "\r\n").encode("utf-16"),
    "crlf": written(end="\r\n"),
    "cr": written(end="\r"),
    "mixed line ends": "".join(k + ["\n", "\r\n", "\r"][n % 3] for n, k in enumerate(LINES)),
    "no last line end": CLEAN.rstrip(),
    "title": written(above=[["Load test, second quarter"], []]),
    "padded title": written(above=[["Load test", "", "", ""], ["", "", "", ""]]),
    "comments": "# logger 7, firmware 2\n# a, b, c, d\n" + CLEAN,
    "units": written(under=[["", "", "kN", "-"]]),
    "no units": written(under=[["", "", "-", "-"]]),
    "blank rows": "\n\n".join(LINES) + "\n,,,\n\n",
    "trailing separator": ",\n".join(LINES) + ",\n",
    "spaces": CLEAN.replace(",", " , "),
    "header again": "\n".join([*LINES[:12], LINES[0], *LINES[12:]]),
    **{f"missing as {gap}": written(gap=gap) for gap in ["NA", "n/a", "NULL", "#N/A", "-", "?"]},
    **{
        f"dates as {day}": written(day=day)
        for day in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"]
    },
}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, chunked, saved, small_chunks):
    if chunked:
        small_chunks(5)
    assert_frame_equal(unbend.read_table(saved(FORMS[form])), TABLE)


WESTERN = ["µg", "é", "temp °C", "Größe", "€", "m³/h", "±", "“x”"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


def test_windows_1252(saved):
    with pytest.warns(unbend.DataWarning, match="Windows-1252"):
        assert_frame_equal(unbend.read_table(saved(CLEAN.encode("cp1252"))), TABLE)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(pytest.param(name, "cp1252", marks=allowing("Windows-1252")) for name in WESTERN),
        *product([*WESTERN, "Δp", "温度", "coding: cp1252 é"], UNICODE),
    ],
)
def test_a_lone_letter_settles_the_encoding(name, encoding, saved):
    assert unbend.read_table(saved(f"{name},y\n1,2\n3,5\n".encode(encoding))).columns == [name, "y"]


@allowing("Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, saved):
    text = "site,y\n" + f"{'Oslo' * 50},1\n" * 6000 + "Zürich,2\n"
    assert unbend.read_table(saved(text.encode(encoding)))["site"][-1] == "Zürich"


@pytest.mark.parametrize("rows", [1, 2, 3, 1000])
def test_loose_quotes_beside_quoted_line_breaks(rows, saved, small_chunks):
    small_chunks(rows)
    long = "line\n" * 40 + "end"
    cells = {'5" pipe': '5" pipe', ' "a, b"': "a, b", '"c" ': "c", f'"{long}"': long}
    text = "n,part\n" + "".join(f"{k},{cell}\n" for k in range(9) for cell in cells)
    assert unbend.read_table(saved(text), sep=",")["part"].to_list() == [*cells.values()] * 9


def test_parquet(tmp_path):
    TABLE.write_parquet(tmp_path / "table.parquet")
    assert_frame_equal(unbend.read_table(tmp_path / "table.parquet"), TABLE)


def test_workbook_and_its_sheets(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["topic", "loads", "sites"])
        TABLE.write_excel(book, "Loads", position="B3")
        book.get_worksheet_by_name("Loads").write("B1", "Load test")
    for sheet in ("Loads", 2):
        assert_frame_equal(unbend.read_table(path, sheet=sheet), TABLE)
    with pytest.warns(unbend.DataWarning, match="'Loads'.*--sheet"):
        assert unbend.read_table(path).columns == ["topic"]
    with pytest.raises(unbend.InputError, match="Loads"):
        unbend.read_table(path, sheet="Load")


def test_a_workbook_keeps_every_digit(tmp_path):
    table = pl.DataFrame({"x": [1.23456789012e-12, 0.123456789012345, 3.0], "y": [4, 9, 2]})
    table.write_excel(tmp_path / "book.xlsx")
    assert_frame_equal(unbend.read_table(tmp_path / "book.xlsx"), table, check_exact=True)


def test_a_late_decimal_is_not_rounded(saved, small_chunks):
    small_chunks()
    path = saved("x,y\n" + "".join(f"{k},{k % 7}\n" for k in range(5000)) + "1,2.5\n")
    assert unbend.read_table(path)["y"][-1] == 2.5


def outcome(path):
    """All that a user learns from reading the file."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = unbend.read_table(path).rows()
        except unbend.InputError as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


@pytest.mark.slow
@pytest.mark.parametrize("header", ["id,a,b", "id,0.50,b", "id,a,0.50"])
@pytest.mark.parametrize(
    "odd",
    [
        *("{header}", ",,", "", "# a note", "k,1.5", "k,1.5,2.5,3.5", "k,,", "k, 1.5 , "),
        *("k,nan,1.5", "k,NA,1.5", "k,-999,1.5", "k,1.5,5%", "k,1.5,oops", 'k,"1,5",2.5'),
        *('k,"1.5",+.5e1', "k,1_0,0x10", "k,1.5,-inf", "k,1.5,1.5D2", "\n".join([",,"] * 40)),
    ],
)
def test_an_odd_line_far_into_decimals_is_read_as_it_is_near_the_top(
    header, odd, saved, small_chunks
):
    lines = [f"r{k},{np.sin(k + 1):.5f},{np.cos(k + 1):.5f}" for k in range(90)]
    path = saved("\n".join([header, *lines[:50], odd.format(header=header), *lines[50:]]))
    in_one_block = outcome(path)
    small_chunks(3)
    assert outcome(path) == in_one_block


def test_grouped_and_bracketed_whole_numbers(saved):
    result = unbend.read_table(saved('n,k\n"1,200,000",1\n(5),7\n−3,2\n'))["n"]
    assert (result.dtype, result.to_list()) == (pl.Int64, [1_200_000, -5, -3])


def test_times_and_zones(saved):
    path = saved("at,v\n2024-03-01T12:30:00+02:00,1\n2024-03-01 1:05 PM,2\n")
    wanted = [datetime(2024, 3, 1, 10, 30), datetime(2024, 3, 1, 13, 5)]
    assert unbend.read_table(path)["at"].to_list() == wanted


def test_namibia_is_not_missing(saved):
    path = saved("country,v\nNA,1\nZA,5\nBW,2\nZM,7\n")
    assert unbend.read_table(path)["country"][0] == "NA"


@allowing("differ only in case, punctuation, spaces")
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab ,;"\n', max_size=6).map("t{}t".format), min_size=3, max_size=30),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_survives_any_cut(saved, small_chunks, texts, sep, end, quoting):
    small_chunks(2)
    rows = [(k * k % 11, text, k + 0.5) for k, text in enumerate(texts)]
    writer = csv.writer(text := io.StringIO(), delimiter=sep, lineterminator=end, quoting=quoting)
    writer.writerows([("n", "note", "v"), *rows])
    assert unbend.read_table(saved(text.getvalue()), sep=sep).rows() == rows


def test_a_well_log_as_it_was_published():
    path = public("field/volve_logs.csv")
    plain = np.genfromtxt(path, delimiter=",", skip_header=2)
    with pytest.warns(unbend.DataWarning, match="-999 as missing"):
        table = unbend.read_table(path).cast(pl.Float64)
    np.testing.assert_array_equal(table.to_numpy(), np.where(plain == -999, np.nan, plain))


def test_numpys_own_header(tmp_path):
    np.savetxt(tmp_path / "t.txt", np.arange(12.0).reshape(4, 3), header="x y z")
    result = unbend.read_table(tmp_path / "t.txt")
    assert (result.columns, result["z"].to_list()) == (["x", "y", "z"], [2, 5, 8, 11])


def test_files_in_a_folder_may_order_their_columns_differently(saved):
    saved("a,b\n1,10\n2,20\n", "logs/1.csv")
    folder = saved("b,a\n30,3\n40,4\n", "logs/2.csv").parent
    assert unbend.read_table(folder).rows() == [(1, 10), (2, 20), (3, 30), (4, 40)]


def test_the_order_of_dates_is_remembered(saved):
    path = saved("day,y\n" + "".join(f"24/01/{k:02},{k}\n" for k in range(1, 12)))
    curve = unbend.fit_curve("day", "y", data=unbend.open_file(path, dates="ymd"), degree=1)
    assert curve.predict(saved("day\n24/01/05\n", "new.csv")) == pytest.approx([5], abs=1e-3)
