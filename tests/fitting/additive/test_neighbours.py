"""Rows that are alike though nobody said so are allowed for, and independent ones lose nothing."""

import numpy as np
import pandas as pd
import pytest
from support import PLAIN, allowing, drifting, grouped, real, rows, unchecked

import unbend

ANALYSES = {
    "fit": lambda table: unbend.fit(table, "y", features=["x"], **PLAIN),
    "fit_curve": lambda table: unbend.fit_curve("x", "y", data=table),
    "fit_linear": lambda table: unbend.fit_linear(table, "y", features=["x"]),
    "scan": lambda table: unbend.scan(table, features=["useless", "y"]),
    "maximal_correlation": lambda table: unbend.maximal_correlation("useless", "y", data=table),
}


@pytest.mark.parametrize("analysis", [ANALYSES["fit_curve"], ANALYSES["fit_linear"]])
def test_a_curve_warns_of_drift_and_batches_and_not_of_shuffled_rows(analysis):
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
    result = analysis(rows(table, np.argsort(table[by])))
    assert result.warnings == []
    assert "eighbouring" not in str(result)


def test_a_table_of_counts_written_out_as_rows_gets_no_warning():
    counts = np.random.default_rng(0).integers(2, 30, 100)
    x, y = np.divmod(np.repeat(np.arange(100), counts), 10)
    table = {"x": np.array([*"qwertyuiop"])[x], "y": y, "high": y > 4}
    assert unbend.scan(table, exclude=["high"]).warnings == []
    assert unbend.fit(table, "high", features=["x"]).warnings == []


@unchecked
@pytest.mark.parametrize(("correlation", "n"), [(0.5, 600), (0.8, 600), (0.9, 200), (0.9, 3000)])
def test_shuffled_rows_are_tried_in_the_order_of_their_dates(correlation, n):
    """Even where the dates' own curve takes up the drift."""
    table = pd.DataFrame(drifting(np.random.default_rng(0), correlation, n))
    table = table.assign(t=pd.date_range("2020", periods=n)).sample(frac=1, random_state=0)
    model = unbend.fit(table, "y", **PLAIN)
    assert model.diagnostics["question"] == "future"
    assert "drift along t, so it is taken as their `time`" in " ".join(str(model).split())
    assert "t" in unbend.fit(table, "y", features=["x", "t"], **PLAIN).terms


@unchecked
@allowing("")
def test_a_season_makes_dates_the_time_and_a_plain_curve_does_not():
    gas = real("datasets", "UKgas").iloc[:, -1]
    quarters = pd.period_range("1960", periods=108, freq="Q").astype(str)
    assert unbend.fit({"t": quarters}, gas).diagnostics["question"] == "future"
    y = np.sin(np.arange(400) / 60) + np.random.default_rng(0).normal(0, 0.3, 400)
    assert [*unbend.fit({"t": pd.date_range("2020", periods=400)}, y).terms] == ["t"]


@allowing("")
def test_a_column_that_only_drifts_down_the_rows_is_not_believed():
    alarms, held = [], []
    for seed in range(40):
        table = drifting(np.random.default_rng(seed), 0.9, 300)
        model = unbend.fit(table, "y", exclude=["t"], response="identity", **PLAIN)
        change = model.effect("useless", -1, 1)
        alarms.append(model.terms["useless"].pvalue < 0.05)
        held.append(change.lower < 0 < change.upper)
        assert model.terms["x"].pvalue < 1e-6
    assert np.mean(alarms) <= 0.1
    assert np.mean(held) >= 0.9


@allowing("")
def test_the_allowance_is_kept_by_an_update_and_a_file(tmp_path):
    table = drifting(np.random.default_rng(1), 0.9, 310)
    model = unbend.fit(rows(table, slice(300)), "y", exclude=["t"], **PLAIN)
    before = np.ptp(model.terms["useless"].band(1))
    model.save(tmp_path / "m.unbend")
    (model := unbend.load(tmp_path / "m.unbend")).update(rows(table, slice(300, None)))
    assert np.ptp(model.terms["useless"].band(1)) == pytest.approx(before, rel=0.15)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_scan_holds_its_level_on_drifting_rows(shuffled):
    pvalues = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({f"x{k}": drifting(rng, 0.9, 300)["useless"] for k in range(6)})
        table["day"] = pd.date_range("2020", periods=300)
        pvalues += [*unbend.scan(table.sample(frac=1) if shuffled else table).pairs["pvalue"]]
    assert np.mean(np.less(pvalues, 0.05)) < 0.1


def test_related_columns_are_still_found_in_sorted_or_drifting_rows():
    rng = np.random.default_rng(0)
    x, noise = np.sort(rng.normal(size=200)), rng.normal(size=200)
    for size in (0, 0.3, 1):
        assert unbend.maximal_correlation(x, x**2 + size * noise).pvalue < 1e-6
    a, b = (drifting(rng, 0.9, 300)["useless"] for _ in range(2))
    assert unbend.maximal_correlation(a, a + b / 2).pvalue < 0.001
    assert "rows as one" in unbend.maximal_correlation(a, b).remarks[0]


def clinics(seed):
    rng = np.random.default_rng(seed)
    clinic = rng.permutation(300) % 20
    y = rng.normal(0, 0.7, 20)[clinic] + rng.normal(size=300)
    return {"clinic": clinic, "sham": rng.permutation(20)[clinic] % 2, "y": y}


@allowing("")
def test_a_plain_column_of_clinics_is_taken_to_hold_groups():
    models = [unbend.fit(clinics(seed), "y", response="identity", **PLAIN) for seed in range(40)]
    assert np.mean([model.terms["sham"].pvalue < 0.05 for model in models]) <= 0.1
    assert np.median([m.group_sd.get("intercept", 0) for m in models]) == pytest.approx(
        0.7, rel=0.15
    )
    model = max(models, key=lambda model: model.group_sd.get("intercept", 0))
    assert "taken to hold groups" in " ".join(str(model).split())
    ends = model.predict({"clinic": [3, 4], "sham": [0, 0]})
    assert model.effect("clinic", 3, 4).estimate == pytest.approx(ends[1] - ends[0])


@pytest.mark.parametrize("shape", [np.sin, lambda x: x > 3, np.exp])
def test_a_curve_in_whole_numbers_is_not_taken_for_groups(shape):
    x = (rng := np.random.default_rng(0)).integers(0, 30, 600)
    assert unbend.fit({"x": x}, shape(x / 5) + rng.normal(0, 0.3, 600)).group_sd == {}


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
