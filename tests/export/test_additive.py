"""Each export of a model from `fit` is run for real, and compared with `predict_dist`."""

import warnings

import engines
import numpy as np
import openpyxl
import pandas as pd
import pytest
from engines import assert_agrees
from support import CARS, FAMILIES, allowing, family_table, mixed, real, skip_refits

import unbend
from unbend import InputError

ODD = ["it's", '"); DROP TABLE data; --', "=1+1", "<r>x</r>", "a*", "A*", "0042", "größe\n%s"]
NAMES = ['=cmd|"a"', "'''\nimport os\\", "history", "-- [k]:é"]


def cars():
    """Missing numbers, levels, a curved θ, a spread and a pair."""
    table = pd.read_csv(CARS).drop(columns="name").dropna(subset="mpg")
    new = table[::7].reset_index(drop=True)
    new.loc[:2, "origin"], new.loc[3, "weight"], new.loc[4, "weight"] = "Mars", np.nan, 6000
    return table, "mpg", {"interactions": [("weight", "year"), ("origin", "weight")]}, new


def dated():
    """Dates, a period, a learned θ, booleans, numbers as levels, and a monotone column."""
    rng, n = np.random.default_rng(0), 700
    days, hour, x = rng.uniform(0, 900, n), rng.uniform(-30, 50, n), rng.normal(size=n)
    table = pd.DataFrame({"day": pd.Timestamp("1999-06-01") + pd.to_timedelta(days, "D")})
    table = table.assign(day=table.day.dt.floor("s"), hour=hour, x=x, on=rng.random(n) < 0.4)
    table["size"] = rng.choice([1.0, 2.5, 4.0, np.nan], n)
    eta = np.sin(days / 100) + np.cos(hour / 24 * 2 * np.pi) + x + table.on + (table["size"] > 2)
    table["y"] = np.sinh(eta + rng.normal(0, 0.3, n))
    table.loc[::30, "day"] = pd.NaT
    options = {"periodic": {"hour": 24}, "categorical": ["size"], "monotone": {"x": 1}}
    return table[100:], "y", options, table[:60]


def hostile():
    rng = np.random.default_rng(0)
    x, z, level = rng.normal(size=400), rng.normal(size=400), rng.integers(0, len(ODD), 400)
    y = np.where(x + level / 2 + rng.logistic(size=400) > 2, ODD[1], ODD[2])
    table = pd.DataFrame(dict(zip(NAMES, [x, z, np.array(ODD)[level], y], strict=True)))
    return table, NAMES[-1], {}, table[:60]


def sleep():
    table = real("lme4", "sleepstudy")
    return table[20:], "Reaction", {"groups": "Subject"}, table[::3]


def lots():
    """Numbered lots, whose order as text is not that of their numbers."""
    rng, wafer = np.random.default_rng(0), np.arange(144) // 4
    table = pd.DataFrame({"lot": wafer // 3 + 1, "wafer": wafer % 3, "x": rng.normal(size=144)})
    effects = 3 * rng.normal(size=13)[table.lot] + 2 * rng.normal(size=36)[wafer]
    table["y"] = effects + table.x + rng.normal(0, 0.3, 144)
    return table[16:], "y", {"groups": "lot/wafer"}, table[::3]


def clinics():
    """Groups that nobody named, in a column of numbers."""
    rng, clinic = np.random.default_rng(0), np.arange(1, 21).repeat(15)
    table = pd.DataFrame({"clinic": clinic, "x": rng.normal(size=300)})
    table["y"] = 2 * rng.normal(size=21)[clinic] + table.x + rng.normal(size=300)
    return table[clinic != 7], "y", {}, table[::5]


def family(name, size=1, **more):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(mixed(500)).drop(columns=["y", "noise"])
    eta = np.sin(2 * table.a) + table.a * table.b / 3 + (table.kind == "p")
    if "groups" in more:
        table["g"] = np.arange(500) // 10
        eta += rng.normal(0, 0.6, 50)[table.g]
    table = table.assign(**family_table(name, rng, eta.to_numpy() + np.log(size))[0])
    return table[40:], "y", FAMILIES[name] | {"interactions": 1} | more, table[:60]


CASES = {"cars": cars, "dated": dated, "hostile": hostile, "sleep": sleep}
CASES |= {"lots": lots, "clinics": clinics}
CASES |= {name: lambda name=name: family(name) for name in FAMILIES if name != "count"}
CASES |= {
    "counts": lambda: family("count", interactions=0),
    "large counts in groups": lambda: family("count", 20, groups="g", interactions=0),
    "whole hurdle": lambda: family("count", family="hurdle", interactions=0),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """For each case: the model, new rows, and the folder of its exports."""
    found = {}
    for name, case in CASES.items():
        table, target, options, new = case()
        quiet = warnings.catch_warnings(action="ignore", category=unbend.DataWarning)
        with quiet, pytest.MonkeyPatch.context() as patch:
            skip_refits(patch)
            model, folder = unbend.fit(table, target, **options), tmp_path_factory.mktemp("export")
        for ending in ("py", "sql", "xlsx"):
            model.export(folder / f"m.{ending}", level=0.9, outside=True)
        found[name] = model, new.drop(columns=target).reset_index(drop=True), folder
    return found


@pytest.mark.slow
@pytest.mark.xdist_group("exports")
@pytest.mark.parametrize("engine", engines.EACH)
def test_every_family_agrees_with_the_model(engine, exported):
    found = engines.run(engine, [(folder, new) for _, new, folder in exported.values()])
    for (name, (model, new, _)), out in zip(exported.items(), found, strict=True):
        assert_agrees(model, new, out, 0.9, name)


@pytest.mark.slow
@pytest.mark.xdist_group("exports")
def test_a_workbook_has_lists_no_macros_and_the_users_words_as_text(exported):
    book = openpyxl.load_workbook(exported["hostile"][2] / "m.xlsx", keep_vba=True)
    first = book.worksheets[0]
    assert not [name for name in book.vba_archive.namelist() if "vba" in name.lower()]
    book.vba_archive.close()
    assert [(k.value, k.data_type) for k in first[1][:3]] == [(name, "s") for name in NAMES[:3]]
    (rule,) = (own for own in first.data_validations.dataValidation if own.type == "list")
    sheet, _, cells = rule.formula1.rpartition("!")
    assert sorted(cell.value for (cell,) in book[sheet.strip("'")][cells]) == sorted(ODD)
    assert all(k.data_type != "f" for own in book.worksheets[1:] for row in own for k in row)


def test_sql_reads_any_table_and_gives_nothing_for_what_is_no_number(tmp_path):
    model = unbend.fit(mixed(), "y", features=["a"])
    model.export(tmp_path / "m.sql", table='my "own" table')
    new = pd.DataFrame({"a": ["0.5", "half", "", "0.5"]})
    found = engines.in_sqlite(tmp_path / "m.sql", new, 'my "own" table')
    assert [*found] == ["y_mean", "y_median", "y_lower", "y_upper", "y_outside"]
    assert found.y_mean.isna().tolist() == [False, True, False, False]
    assert found.y_median[3] == pytest.approx(model.predict_dist({"a": [0.5]}).median()[0])


@pytest.mark.parametrize("engine", [engines.in_sqlite, engines.in_duckdb])
def test_sql_in_tiny_units_with_zones_and_levels_of_many_digits(engine, tmp_path):
    rng, hours = np.random.default_rng(1), np.arange(200)
    table = pd.DataFrame(
        {"at": pd.date_range("2021-03-20", periods=200, freq="h", tz="Asia/Kolkata")}
    )
    table["dose"] = rng.integers(0, 5, 200) * 0.1
    table["y"] = (hours / 10 + 10 * table.dose + rng.normal(size=200)) * 1e-10
    model = unbend.fit(table, "y", categorical=["dose"])
    model.export(tmp_path / "m.sql", outside=True)
    new = table.drop(columns="y")
    assert_agrees(model, new, engine(tmp_path / "m.sql", new.astype({"at": str})), 0.95, "sql")


def test_python_imports_only_the_standard_library_and_names_a_bad_value(tmp_path):
    unbend.fit(mixed(), "y", features=["a"]).export(tmp_path / "m.py")
    text = (tmp_path / "m.py").read_text("utf-8")
    imported = {
        line.split()[1] for line in text.splitlines() if line.startswith(("import", "from"))
    }
    assert imported == {"bisect", "datetime", "math", "operator", "unicodedata"}
    with pytest.raises(ValueError, match="'a' must be a finite number"):
        engines.in_python(tmp_path / "m.py", pd.DataFrame({"a": ["half"]}), lenient=False)
    with pytest.raises(KeyError, match="has no 'a'"):
        engines.in_python(tmp_path / "m.py", pd.DataFrame({"A": [1]}))


@allowing("")
def test_what_cannot_be_exported_is_refused_by_name_and_loses_nothing(tmp_path):
    (old := tmp_path / "m.sql").write_text("old")
    model = unbend.fit({"t": np.arange(100), "y": np.sin(np.arange(100) / 9)}, "y", time="t")
    with pytest.raises(InputError, match="drift in 't' cannot be exported"):
        model.export(old)
    with pytest.raises(InputError, match=r"an \.xlsx, an \.sql or a \.py"):
        model.export(tmp_path / "m.csv")
    assert ([*tmp_path.iterdir()], old.read_text()) == ([old], "old")
