"""What a column's cells are taken for, and what the user is told of it."""

from datetime import date, timedelta
from unicodedata import normalize

import numpy as np
import pytest

import unbend


def table(cells):
    return "v,y\n" + "".join(f'"{cell}",{k * k % 11}\n' for k, cell in enumerate(cells))


JUNE = [date(2023, 6, k) for k in range(1, 21)]
YEARS = [date(2015, 1, 1) + timedelta(7 * k) for k in range(500)]
SHUFFLED = np.random.default_rng(0).permutation(YEARS[:150]).tolist()


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y-%m-%d %H:%M", "%y.%m.%d", "%y-%b-%d"])
@pytest.mark.parametrize("days", [JUNE, JUNE[::-1], YEARS, SHUFFLED])
def test_dates_with_the_year_first(days, form, saved, small_chunks):
    small_chunks(60)
    path = saved(table(day.strftime(form) for day in days))
    with pytest.raises(unbend.InputError, match=r"line [23].*--dates ymd"):
        unbend.fit_linear(path, "y")
    assert unbend.read_table(path, dates="ymd")["v"].to_list() == days


MONTHS = [date(2015 + k // 12, k % 12 + 1, 1) + timedelta(14) for k in range(120)]
MONTH_ENDS = [day - timedelta(15) for day in MONTHS]


@pytest.mark.parametrize("days", [JUNE, YEARS, SHUFFLED, MONTHS, MONTH_ENDS])
def test_dates_with_the_day_first_get_no_warning(days, saved):
    path = saved(table(f"{day:%d/%m/%y}" for day in days))
    assert unbend.read_table(path)["v"].to_list() == days


def test_a_century_in_doubt_is_refused_and_then_remembered(saved):
    born = [date(1940 + 3 * k, 1 + k % 12, 9 + k) for k in range(20)]
    path = saved(table(f"{day:%d/%m/%y}" for day in born))
    with pytest.raises(unbend.InputError, match=r"line 2.*--first-year"):
        unbend.fit_linear(path, "y")
    assert unbend.read_table(path, first_year=1930)["v"].to_list() == born
    line = unbend.fit_linear(unbend.open_file(path, first_year=1930), "y", alpha=0)
    assert line.predict(path) == pytest.approx(line.predict({"v": born}))


@pytest.mark.parametrize("year", ["99", "12"])
def test_a_refusal_of_dates_offers_the_year_first(year, saved):
    with pytest.raises(unbend.InputError, match="--dates ymd"):
        unbend.fit_curve("v", "y", data=saved(table(f"{year}/06/{k:02}" for k in range(1, 21))))


@pytest.mark.parametrize(
    "pair",
    [
        ("north", "north."),
        ("North", "north,"),
        ("St. Louis", "St Louis"),
        ("north east", "north-east"),
        ("north east", "north  east"),
        ("north east", "north\u00a0east"),
        ("north", "north\u200b"),
        ("Zürich", "Zurich"),
    ],
)
def test_a_level_typed_in_two_ways(pair, saved):
    path = saved(table(["south", *pair] * 3))
    with pytest.raises(unbend.InputError, match=r"differ only in.* at line 4.*--as-written"):
        unbend.fit_linear(path, "y")
    assert unbend.read_table(path, as_written="v")["v"].n_unique() == 3


def test_signs_and_numbers_tell_levels_apart(saved):
    levels = ["A", "A+", "A-", "C#", "C", "<5", ">5", "v1.2", "v12", "v1-2", "!", "!!"]
    assert unbend.read_table(saved(table(levels)))["v"].to_list() == levels


def test_equivalent_unicode_is_one_level(saved):
    path = saved(table([normalize(form, "Zürich") for form in ("NFC", "NFD")] + ["Bern"]))
    assert unbend.read_table(path)["v"].to_list() == ["Zürich", "Zürich", "Bern"]


@pytest.mark.parametrize(("name", "encoding"), [("długość", "cp1250"), ("давление", "cp1251")])
def test_an_assumed_encoding_is_told(name, encoding, saved, run):
    path, message = saved(table(range(9)).replace("v", name).encode(encoding)), "1252.*--encoding"
    with pytest.warns(unbend.DataWarning, match=message):
        unbend.read_table(path)
    with pytest.raises(unbend.InputError, match=message):
        unbend.fit_linear(path, name)
    assert run("curve", path, "--x", name, "--y", "y")[2].count("--encoding") == 1
    assert unbend.read_table(path, encoding=encoding).columns == [name, "y"]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#DIV/0!", "#VALUE!", "#NAME?", "#REF!"])
@pytest.mark.parametrize("value", [1.5, "red"])
def test_a_spreadsheets_errors_are_missing(error, value, saved):
    file = unbend.open_file(saved(table([error, value, value, error])))
    assert file.collect()["v"].to_list() == [None, value, value, None]
    assert file.remarks == [f"Read 'v' with {error!r} as missing."]


@pytest.mark.parametrize(
    "cells",
    [
        {"25:30:00": 91_800, "1:00:00": 3600, "100:00:01": 360_001, "-0:30:00": -1800},
        {"1 day, 1:30:00": 91_800, "2 days 00:00:01": 172_801, "-1 days +23:00:00": -3600},
        {"1.5D+03": 1500, "-2.5d-1": -0.25, ".1D2": 10, "3D+2": 300, "7": 7},
        {"1,5D+03": 1500, "2,25": 2.25},
        {"1D2": "1D2", "3D4": "3D4"},
    ],
)
def test_durations_and_fortrans_exponents(cells, saved):
    assert unbend.read_table(saved(table(cells)))["v"].to_list() == [*cells.values()]


def test_fortran_between_spaces(saved):
    path = saved("  x  y\n  1.0D+00  1.5D+03\n  2.0D+00 -2.5D-01\n")
    assert unbend.read_table(path).rows() == [(1, 1500), (2, -0.25)]


def test_one_code_in_many_columns_is_one_warning(saved):
    rows = [[f"c{j}" for j in range(17)], *([k * k % 7] * 17 for k in range(9)), [-999] * 17]
    with pytest.warns(unbend.DataWarning, match="'c0'.*'c16' with -999 as missing") as caught:
        unbend.read_table(saved("\n".join(",".join(map(str, row)) for row in rows)))
    assert len(caught) == 1
