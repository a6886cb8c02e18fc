"""Labels that differ stay apart, and those that are the same are one."""

import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import unbend
from unbend.columns.values import to_column
from unbend.tables.variable import Variable

IDS = [2**60 + k % 3 for k in range(29)] + [None]
Y = np.arange(30.0) % 3
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD"))


@pytest.mark.parametrize(
    "ids",
    [
        IDS,
        [np.nan if k is None else k for k in IDS],
        [k and Decimal(k) for k in IDS],
        np.ma.masked_equal([k or 0 for k in IDS], 0),
        *(pd.Series(IDS, dtype=k) for k in ("Int64", "UInt64", "int64[pyarrow]", object)),
        pd.Series(IDS, dtype="Int64").astype("category"),
        pd.array(IDS, dtype="Int64"),
        *(pl.Series(IDS, dtype=k) for k in (pl.Int64, pl.UInt64, pl.Int128)),
        pl.Series(IDS).cast(pl.Decimal(38, 0)),
        pa.array(IDS),
        pa.chunked_array([IDS]),
        pa.chunked_array([pa.array(IDS).dictionary_encode()]),
    ],
)
def test_long_identifiers_stay_apart_beside_a_gap(ids):
    column = to_column(ids, "id", "level")
    assert [None if np.isnan(k) else column.labels[int(k)] for k in column.values] == IDS


def test_long_identifiers_read_as_numbers_are_pointed_out():
    data = {"x": np.arange(30.0), "y": Y + np.sin(np.arange(30))}
    with pytest.warns(unbend.DataWarning, match="'id' have too many digits.*--categorical"):
        unbend.fit(data | {"id": IDS}, "y")
    unbend.fit(data | {"nanoseconds": 2**60 + 10**9 * (np.arange(30) % 7)}, "y")


def test_long_identifiers_in_parquet_and_a_model_file(tmp_path):
    pl.DataFrame({"id": IDS, "y": Y}).write_parquet(path := tmp_path / "t.parquet")
    unbend.fit_linear(path, "y", categorical="id", alpha=0, beta=1).save(tmp_path / "m")
    assert_allclose(unbend.load(tmp_path / "m").predict({"id": IDS[:3]}), [0, 1, 2], atol=1e-9)


def test_equivalent_unicode_is_one_level(tmp_path):
    data = {"town": [COMPOSED, DECOMPOSED, "Bern"] * 10, "y": Y}
    pl.DataFrame(data).write_parquet(path := tmp_path / "t.parquet")
    for table in (data, pd.DataFrame(data).astype({"town": "category"}), pl.LazyFrame(data), path):
        line = unbend.fit_linear(table, "y", alpha=0)
        assert line.coef_names == ["intercept", f"town={COMPOSED}"]
        assert_allclose(line.predict({"town": [DECOMPOSED]}), 0.5)


def test_decomposed_labels_of_an_older_model_still_match():
    town = Variable("town", "level", ("Bern", DECOMPOSED))
    assert town.read([COMPOSED, DECOMPOSED, "Bern"]).tolist() == [1, 1, 0]
