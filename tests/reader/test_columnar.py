"""Parquet's rarer types, and folders of files."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import unbend
from unbend import DataWarning, InputError

X = np.arange(20.0)
Y = 2 * X + 1
TABLE = pl.DataFrame({"x": X, "y": Y})
DAYS = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=k) for k in X]
WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "xlsx": "write_excel"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


def write(folder, ending):
    folder.mkdir(parents=True)
    getattr(TABLE, WRITERS[ending])(folder / f"part.{ending}")


@pytest.mark.parametrize("ending", WRITERS)
def test_only_folders_below_the_given_one_are_partitions(tmp_path, ending):
    data = tmp_path / "x=7" / "run=3" / "data"
    write(data / "day=2024-01-31" / "dose=1" / "site=a%20b", ending)
    write(data / "day=2024-02-01" / "dose=1.5" / "site=__HIVE_DEFAULT_PARTITION__", ending)
    frame = unbend.read_table(data)
    assert frame.columns == ["x", "y", "day", "dose", "site"]
    assert frame.row(1) == (1, 3, date(2024, 1, 31), 1, "a b")
    assert frame.row(22) == (2, 5, date(2024, 2, 1), 1.5, None)
    line = unbend.fit_linear(data, "y", features=["x", "dose"], alpha=0, beta=1)
    assert_allclose(line.coef, [1, 2, 0], atol=1e-9)


@pytest.mark.parametrize("ending", WRITERS)
def test_a_folder_does_not_overwrite_a_column(tmp_path, ending):
    write(tmp_path / "x=7", ending)
    assert unbend.read_table(tmp_path).rows() == TABLE.rows()


def test_blank_lines_stay_blank_in_a_partition(tmp_path):
    (tmp_path / "run=3").mkdir()
    (tmp_path / "run=3" / "log.csv").write_text("x,y\n1,5\n\n2,3\nx,y\n4,4\n,\n")
    assert unbend.read_table(tmp_path).rows() == [(1, 5, 3), (2, 3, 3), (4, 4, 3)]


def test_a_zone_that_is_only_an_offset(path, monkeypatch):
    monkeypatch.setenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "0")  # to be put back afterwards
    pq.write_table(pa.table({"at": pa.array(DAYS, pa.timestamp("us", "+05:30")), "y": Y}), path)
    assert unbend.read_table(path)["at"].to_list() == DAYS
    line = unbend.fit_linear(path, "y", alpha=0, beta=1)
    assert_allclose(line.predict({"at": DAYS}), Y)


def test_long_decimals_are_read_or_refused_by_name(path):
    x = [Decimal(k) for k in X]
    columns = {f"d{k}": pa.array(x, pa.decimal256(k, 2)) for k in (30, 50)}
    pq.write_table(table := pa.table({**columns, "y": Y}), path)
    assert_allclose(unbend.fit_linear(path, "y", exclude="d50", alpha=0, beta=1).coef, [1, 2])
    assert_allclose(unbend.fit_linear(table, "y", exclude="d30", alpha=0, beta=1).coef, [1, 2])
    for read in (unbend.read_table, lambda path: unbend.fit(path, "y")):
        with pytest.raises(InputError, match=r"'d50'.*50 digits"):
            read(path)


def test_128_bit_integers(path):
    (table := TABLE.cast({"x": pl.Int128})).write_parquet(path)
    for data in (path, table, table.lazy()):
        assert_allclose(unbend.fit_linear(data, "y", alpha=0, beta=1).coef, [1, 2])


@pytest.mark.parametrize("read", [str, pl.read_parquet, pl.scan_parquet, pq.read_table])
def test_a_stored_index_is_no_predictor(path, read):
    pd.DataFrame({"x": X, "y": Y}, index=np.arange(20) ** 2).to_parquet(path)
    assert unbend.fit_linear(read(path), "y", beta=1).coef_names == ["intercept", "x"]


@pytest.mark.parametrize("name", ["^x$", "*"])
@pytest.mark.parametrize(
    "values",
    [X % 3, np.arange(20) % 3, ["a", "b"] * 10, DAYS[:2] * 10],
)
def test_a_name_is_no_pattern(path, name, values):
    (table := pl.DataFrame({name: values, "x": X, "y": Y})).write_parquet(path)
    for data in (path, unbend.open_file(path, na=[-9], ignore_case=True), table, table.lazy()):
        for categorical in ([], [name]):
            line = unbend.fit_linear(data, "y", categorical=categorical, alpha=0, beta=1)
            assert line.coef_names[1].startswith(name)
            assert_allclose(line.coef[-2:], [0, 2], atol=1e-9)


def test_text_may_start_as_parquet_does(tmp_path):
    (tmp_path / "light.csv").write_text("PAR1,PAR2\n1,5\n2,3\n4,4\n")
    assert unbend.read_table(tmp_path / "light.csv")["PAR1"].to_list() == [1, 2, 4]
    TABLE.write_parquet(tmp_path / "bare")
    assert unbend.read_table(tmp_path / "bare").equals(TABLE)


@pytest.mark.parametrize("other", [TABLE.reverse(), TABLE.head(5), TABLE.rename({"x": "z"})])
def test_a_file_that_is_replaced_is_refused(path, other):
    TABLE.write_parquet(path)
    opened = unbend.open_file(path)
    other.write_parquet(path.with_name("new"))
    path.with_name("new").replace(path)
    with pytest.raises(InputError, match="changed while it was read"):
        unbend.fit_linear(opened, "y")


def test_one_code_in_many_columns_is_one_warning(path):
    pl.DataFrame({f"c{k}": [*X[: 19 - k], -999, *X[19 - k :]] for k in range(17)}).write_parquet(
        path
    )
    with pytest.warns(DataWarning, match="'c0'.*'c16' with -999 as missing") as caught:
        unbend.read_table(path)
    assert len(caught) == 1
