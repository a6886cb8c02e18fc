import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import mixed

import unbend
from unbend.columns.values import to_column


@pytest.fixture(scope="module")
def table():
    data = {name: column.tolist() for name, column in mixed(120).items()}
    data["day"] = [dt.date(2024, 1, 1) + dt.timedelta(days=k) for k in range(120)]
    data["flag"] = [k % 3 == 0 for k in range(120)]
    for k, name in enumerate(data):
        data[name][k] = None
    return data


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
        lambda data: pd.DataFrame(data, index=np.arange(120)[::-1]).astype({"kind": "category"}),
        lambda data: pd.DataFrame(data).astype(object),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda data: pl.DataFrame(data).to_dicts(),
    ],
)
def test_every_kind_of_table_gives_the_same_model(table, convert):
    expected = unbend.fit(table, "y")
    model = unbend.fit(convert(table), "y")
    assert (model.n_rows, model.n_dropped) == (119, 1)
    assert_allclose(model.predict(table), expected.predict(convert(table)), rtol=1e-9)


def test_a_csv_file_gives_the_same_model(table, tmp_path):
    pl.DataFrame(table).write_csv(path := tmp_path / "t.csv")
    assert_allclose(unbend.fit(path, "y").predict(table), unbend.fit(table, "y").predict(path))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (np.ma.array([1, 2], mask=[0, 1]), "number", [1, np.nan]),
        (pd.Series([1, pd.NA], dtype="Int64"), "number", [1, np.nan]),
        (np.array(["1970-01-03", "NaT"], "datetime64[D]"), "date", [2, np.nan]),
        (pd.Series(pd.to_datetime(["1970-01-01 18:00+06:00"])), "date", [0.5]),
        ([dt.timedelta(minutes=2), None], "number", [120, np.nan]),
        ([dt.time(1, 0, 5)], "number", [3605]),
    ],
)
def test_values_are_typed_as_they_come(values, kind, expected):
    column = to_column(values, "x")
    assert column.kind == kind
    assert_array_equal(column.values, expected)


def test_long_codes_stay_apart_as_levels():
    assert to_column(np.array([2**60, 2**60 + 1]), "id", "level").labels == (2**60, 2**60 + 1)


def test_a_level_matches_however_it_is_spelled():
    data = mixed() | {"kind": np.tile([4, 6], 200)}
    data["y"] = data["y"] + data["kind"]
    term = unbend.fit(data, "y", categorical=["kind"]).terms["kind"]
    assert term(6) > 0
    assert term(6) == term(6.0) == term("6") == term("6.0")


def test_text_with_a_zone_is_the_same_moment_in_utc(table):
    model = unbend.fit({"day": table["day"], "y": np.arange(120) + np.resize([0, 2, 1], 120)}, "y")
    predicted = model.predict({"day": ["2024-02-01T02:00:00+02:00", "2024-02-01T00:00Z"]})
    assert_allclose(predicted, model.predict({"day": [dt.date(2024, 2, 1)] * 2}), rtol=1e-12)
