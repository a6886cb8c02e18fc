import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from support import CARS, mixed

import unbend
from unbend import DataWarning, InputError


def benjamini_hochberg(pvalues):
    return multipletests(pvalues, method="fdr_bh")[1]


def test_a_scan_is_its_pairs(small_chunks):
    data = mixed()
    data["a"][::7] = np.nan
    small_chunks()
    found = unbend.scan(data)
    pairs = pd.DataFrame(found.pairs)
    for row in pairs.itertuples():
        pair = unbend.maximal_correlation(data[row.x], data[row.y])
        assert (row.rho, row.rho_adjusted, row.pvalue, row.n_rows) == pytest.approx(
            (pair.rho, pair.rho_adjusted, pair.pvalue, pair.n_rows), rel=1e-6, abs=0
        )
        assert (
            found.matrix[found.columns.index(row.y), found.columns.index(row.x)] == row.rho_adjusted
        )
        if "kind" not in (row.x, row.y):
            assert row.pearson == pytest.approx(pd.Series(data[row.x]).corr(pd.Series(data[row.y])))
    assert pairs.qvalue.to_numpy() == pytest.approx(benjamini_hochberg(pairs.pvalue), 1e-12, 0)
    assert pairs.rho_adjusted.is_monotonic_decreasing


def test_pairs_measured_as_a_stack_get_what_each_would_alone():
    x = np.random.default_rng(0).normal(size=(10, 3000))
    x[1] += x[0] ** 2
    data = {f"x{j}": column for j, column in enumerate(x)} | {"month": np.arange(3000) * 7 % 12}
    for row in pd.DataFrame(unbend.scan(data).pairs).itertuples():
        pair = unbend.maximal_correlation(data[row.x], data[row.y])
        assert (row.rho, row.rho_adjusted, row.pvalue) == pytest.approx(
            (pair.rho, pair.rho_adjusted, pair.pvalue), rel=1e-9, abs=0
        )


def test_a_pair_that_cannot_be_tested_has_no_qvalue_and_does_not_count():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    data = {"a": np.where(c > 0, a, np.nan), "b": np.where(c < 0, b, np.nan), "sum": a + b, "c": c}
    with pytest.warns(DataWarning, match="In 1 pair.*'a with b'"):
        pairs = unbend.scan(data).pairs
    assert np.isnan(pairs["qvalue"]).tolist() == [False] * 5 + [True]
    assert pairs["qvalue"][:5] == pytest.approx(benjamini_hochberg(pairs["pvalue"][:5]), 1e-12, 0)


def test_a_target_gives_one_row_and_names_what_pearson_misses():
    found = unbend.scan(mixed(2000), "y")
    assert found.columns == ["a", "b", "kind", "noise"]
    assert (found.matrix > 0.3).tolist() == [[True, True, True, False]]
    assert ("b", "y") in found.pearson_misses


def test_noise_gives_no_discoveries():
    found = unbend.scan(np.random.default_rng(0).normal(size=(200, 25)))
    assert found.pairs["qvalue"].min() > 0.05
    assert "none shows more dependence" in str(found)


def test_unusable_columns_are_reported_and_the_rest_scanned():
    bad = {"id": [f"n{k}" for k in range(400)], "one": [1] * 400, "lists": [[1]] * 400}
    with pytest.warns(DataWarning, match="so it is left out"):
        found = unbend.scan({**mixed(), **bad, "none": [None] * 400})
    assert set(found.skipped) == {*bad, "none"}
    assert "identifier" in found.skipped["id"]
    assert found.matrix == pytest.approx(unbend.scan(mixed()).matrix)
    with pytest.raises(InputError, match="target 'one' is constant"):
        unbend.scan({**mixed(), **bad}, "one")


def test_weights_are_repeats():
    data, repeats = mixed(), np.random.default_rng(0).integers(1, 4, 400)
    repeated = unbend.scan({name: np.repeat(values, repeats) for name, values in data.items()})
    assert unbend.scan(data, weights=repeats).matrix == pytest.approx(repeated.matrix)


def test_the_commands(run, tmp_path):
    code, out, _ = run("scan", CARS, "--target", "mpg", "--json", "--report", tmp_path / "s.html")
    found = json.loads(out)
    assert (code, list(found["skipped"])) == (0, ["name"])
    pair = json.loads(run("corr", CARS, "--x", "weight", "--y", "mpg", "--json")[1])
    assert pair["rho"] == pytest.approx(found["pairs"]["rho"][found["pairs"]["x"].index("weight")])
    (tmp_path / "counts.csv").write_text("sent,zero,one\nzero,45,5\none,5,45\n")
    assert "rho = 0.80:" in run("corr", tmp_path / "counts.csv", "--counts")[1]
    assert run("corr", CARS, "--x", "weight")[0] == 2


def test_doses_in_triplicate_are_scanned():
    dose = np.repeat(np.arange(12.0), 3)
    effect = (dose - 5.5) ** 2 + np.random.default_rng(0).normal(0, 1, 36)
    assert unbend.scan({"dose": dose, "effect": effect}).matrix[0, 1] > 0.7
