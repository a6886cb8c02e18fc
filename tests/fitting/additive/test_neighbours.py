"""Without `groups` or `time`, rows that are alike get a warning, and independent ones do not."""

import numpy as np
import pandas as pd
import pytest
from support import PLAIN, drifting, grouped, rows

import unbend

ANALYSES = {
    "fit": lambda table: unbend.fit(table, "y", features=["x"], **PLAIN),
    "fit_curve": lambda table: unbend.fit_curve("x", "y", data=table),
    "fit_linear": lambda table: unbend.fit_linear(table, "y", features=["x"]),
    "scan": lambda table: unbend.scan(table, features=["useless", "y"]),
    "maximal_correlation": lambda table: unbend.maximal_correlation("useless", "y", data=table),
}


@pytest.mark.parametrize("analysis", ANALYSES.values(), ids=ANALYSES)
def test_drift_and_batches_are_warned_of_and_shuffled_rows_are_not(analysis):
    rng = np.random.default_rng(0)
    for table in (drifting(rng, 0.9, 400), grouped(rng, 20)(np.arange(400) // 20)):
        with pytest.warns(unbend.DataWarning, match="eighbouring rows.*`time`.*`groups`"):
            analysis(table)
        assert analysis(rows(table, rng.permutation(400))).warnings == []


@pytest.mark.parametrize("analysis", ANALYSES.values(), ids=ANALYSES)
@pytest.mark.parametrize("by", ["x", "y", "useless", "level"])
def test_independent_rows_that_were_sorted_get_no_warning(analysis, by):
    rng = np.random.default_rng(0)
    x, noise, other = rng.normal(size=(3, 400))
    table = {"x": x, "useless": other, "level": rng.choice([*"abc"], 400), "y": x + noise}
    assert analysis(rows(table, np.argsort(table[by]))).warnings == []


def test_a_table_of_counts_written_out_as_rows_gets_no_warning():
    counts = np.random.default_rng(0).integers(2, 30, 100)
    x, y = np.divmod(np.repeat(np.arange(100), counts), 10)
    table = {"x": np.array([*"qwertyuiop"])[x], "y": y, "high": y > 4}
    assert unbend.scan(table, exclude=["high"]).warnings == []
    assert unbend.fit(table, "high", features=["x"]).warnings == []


@pytest.mark.parametrize(("correlation", "n"), [(0.5, 600), (0.8, 600), (0.9, 200), (0.9, 3000)])
def test_shuffled_rows_are_tried_in_the_order_of_their_dates(correlation, n):
    """Even where the dates' own curve takes up the drift."""
    table = pd.DataFrame(drifting(np.random.default_rng(0), correlation, n))
    table = table.assign(t=pd.date_range("2020", periods=n)).sample(frac=1, random_state=0)
    with pytest.warns(unbend.DataWarning, match="ive time='t'"):
        unbend.fit(table, "y", **PLAIN)


@pytest.mark.slow
def test_a_useless_column_holds_its_level_and_a_real_one_is_found():
    found = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x, useless, noise = rng.normal(size=(3, 100))
        table = {"x": x, "useless": useless, "level": rng.choice([*"abcd"], 100)}
        model = unbend.fit(table, np.abs(x) + noise / 2, response="identity", **PLAIN)
        found.append([term.pvalue for term in model.terms.values()])
    real, *useless = np.transpose(found)
    assert real.max() < 0.001
    assert 0.015 < np.mean(np.less(useless, 0.05)) < 0.08
    assert np.mean(useless) == pytest.approx(0.5, abs=0.06)


def test_repeats_that_share_an_error_are_named_and_true_replicates_are_not():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100, 3)).repeat(5, axis=0)
    with pytest.warns(unbend.DataWarning, match="only 100 different rows.*`groups`"):
        unbend.fit(x, x[:, 0] + rng.normal(size=100).repeat(5) + rng.normal(0, 0.05, 500))
    assert unbend.fit(x, x[:, 0] + rng.normal(size=500)).warnings == []
