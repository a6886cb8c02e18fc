"""Many curves on the command line."""

import io
import json

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import ROOT, fit_plate, logistic, plate

PLATE = ROOT / "examples/plate.csv"


def test_from_a_wide_file_to_a_table_in_either_form(run, tmp_path):
    command = "curve", PLATE, "--x", "dose_um", "--law", "4pl", "--derive", "area(0, 1)"
    for name in ("t.csv", "t.xlsx"):
        code, out, err = run(*command, "--wide", "--out", tmp_path / name)
        assert (code, "2 with no effect" in out) == (0, True)
        assert "line 7, in 'UB-109'" in err
    table = pd.read_csv(tmp_path / "t.csv").set_index("curve")
    assert table.loc["reference", "ec50"] == pytest.approx(0.12, rel=0.2)
    assert table["ec50"].isna().sum() == 3
    book = pl.read_excel(tmp_path / "t.xlsx")
    assert_allclose(book["area(0, 1)_lower"], table["area(0, 1)_lower"])
    two = json.loads(run(*command, "--y", "UB-102,reference", "--json")[1])["table"]
    assert_allclose(two["ec50"], table.loc[["UB-102", "reference"], "ec50"], rtol=1e-4)


def test_a_saved_set_derives_compares_predicts_and_inverts(run, tmp_path):
    data, true = plate(3, noise=1, repeats=2)
    data["id"] = data["id"].map({0: "1.1", 1: "1.10", 2: "=x"})
    data.to_csv(rows := tmp_path / "long.csv", index=False)
    flags = ["--x", "x", "--y", "y", "--law", "4pl", "--by", "id", "--model"]
    model = tmp_path / "m"
    assert run("curve", rows, *flags, model)[0] == 0

    def table(*command):
        return pd.read_csv(io.StringIO(run(*command)[1]), dtype={"id": str})

    curves, derived = fit_plate(data), table("derive", model, "ec(20)")
    assert derived["id"].tolist() == ["1.1", "1.10", "'=x"]
    assert_allclose(derived["ec(20)"], curves.derive("ec(20)").estimate)
    answer = json.loads(run("compare", model, "ec50", "1.1", "1.10", "--ratio", "--json")[1])
    assert answer["lower"] < true["ec50"][1] / true["ec50"][0] < answer["upper"]
    assert_allclose(table("predict", model, rows, "--outside")["y_mean"], curves.predict(data))
    wells = {"id": ["1.1", "1.10", "=x"] * 2, "sample": "s", "y": [*logistic(0.3, **true)] * 2}
    pd.DataFrame(wells).to_csv(rows, index=False)
    for more, count in [((), 6), (("--by", "sample"), 3)]:
        assert_allclose(
            table("invert", model, rows, "--y", "y", *more)["x_estimate"], [0.3] * count, 0.15
        )
