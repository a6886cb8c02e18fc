"""Counts and costs: against statsmodels, published figures and planted answers."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from numpy.testing import assert_allclose
from support import extrapolates, factors, family_table, neighbours, real, seeds

import unbend
from unbend import DataWarning, InputError

pytestmark = extrapolates


def test_counts_are_those_of_statsmodels():
    x = (rng := np.random.default_rng(0)).normal(size=3000)
    table = {"x": x} | family_table("count", rng, 0.7 * x + 1)[0]
    model = unbend.fit(table, "y", exposure="e", linear=["x"])
    peer = sm.NegativeBinomial(table["y"], sm.add_constant(x), exposure=table["e"]).fit(disp=0)
    assert model.family == "count"
    assert np.diff(model.terms["x"]([0, 1])) == pytest.approx(peer.params[1], rel=0.005)
    assert np.ptp(model.terms["x"].band(x.mean() + 1)) / 3.92 == pytest.approx(
        peer.bse[1], rel=0.03
    )
    assert model.evaluate(table)["nll"] == pytest.approx(-peer.llf / 3000, abs=1e-3)
    assert model.predict(table).sum() == pytest.approx(table["y"].sum())


def test_insurance_claims():
    table = real("MASS", "Insurance")
    model = unbend.fit(table, "Claims", exposure="Holders", categorical=["District"], family="auto")
    assert 1.12 < np.exp(np.diff(model.terms["District"]([1, 4]))) < 1.43
    assert model.predict(table).sum() == pytest.approx(3151)
    assert "rate ratio" in str(model)


@neighbours
@pytest.mark.parametrize(
    ("package", "name", "target", "mean", "zeros"),
    [("AER", "DoctorVisits", "visits", 0.302, 0.798), ("Ecdat", "MedExp", "med", 169.7, 0.232)],
)
def test_real_totals_and_zeros(package, name, target, mean, zeros):
    model = unbend.fit(table := real(package, name), target, family="auto")
    predicted, told = model.predict_dist(table), model.diagnostics
    assert [predicted.mean().mean(), predicted.cdf(0).mean()] == pytest.approx(
        [mean, zeros], rel=0.01
    )
    assert told["total"]["predicted"] == pytest.approx(mean * len(table), rel=0.03)
    assert told["zeros"] == pytest.approx({"predicted": zeros, "actual": zeros}, rel=0.02)


def test_costs_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = (rng.random(20_000) < 0.17) * rng.lognormal(5 + x / 2)
    model = unbend.fit({"x": x}, y, family="auto")
    predicted = model.predict_dist({"x": [-1, 0, 1]})
    assert (model.family, [*model.parts]) == ("hurdle", ["occurrence", "size"])
    assert_allclose(predicted.mean(), 0.17 * np.exp(5.5 + np.array([-0.5, 0, 0.5])), rtol=0.07)
    assert_allclose(predicted.logpdf(0), np.log(0.83), atol=0.015)
    assert "The family is hurdle, since y is never negative" in str(model)
    assert unbend.fit({"x": x[:500]}, y[:500]).family == "hurdle"


def test_auto_takes_a_hurdle_only_where_it_predicts_better():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    counts = rng.poisson(np.exp(x / 2))
    inflated = (rng.random(3000) < 0.5) * rng.poisson(np.exp(2 + x / 2))
    assert [unbend.fit({"x": x}, y, family="auto").family for y in (counts, inflated)] == [
        "count",
        "hurdle",
    ]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("family", ["auto", "hurdle"])
def test_the_mean_is_proportional_to_the_exposure(family, whole):
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=20_000), rng.uniform(0, 2, 20_000)
    claims = rng.poisson(0.2 * exposure * np.exp(x / 2))
    y = claims if whole else rng.gamma(2 * claims, 0.5)
    model = unbend.fit({"x": x, "e": exposure, "y": y}, "y", exposure="e", family=family)
    means = model.predict({"x": [1] * 4, "e": [0, 0.01, 1, 10]})
    assert_allclose(means, means[2] * np.array([0, 0.01, 1, 10]), rtol=1e-6)
    assert means[2] == pytest.approx(0.2 * np.exp(0.5), rel=0.07)


@given(seeds, factors)
def test_the_units_of_costs_and_of_exposure_change_nothing(seed, factor):
    x, e = (rng := np.random.default_rng(seed)).uniform(0.5, 2, (2, 200))
    y = family_table("hurdle", rng, x - 1)[1]
    both = [{"x": x, "e": k * e, "y": k * y} for k in (1, factor)]
    first, second = (unbend.fit(t, "y", exposure="e", family="hurdle").predict(t) for t in both)
    assert_allclose(factor * first, second, rtol=1e-3)


def test_far_costs_that_recur_stay_in_the_total():
    x = (rng := np.random.default_rng(0)).normal(size=500)
    y = family_table("hurdle", rng, x)[1]
    y[5:9] = 1e5 * np.arange(1, 5)
    model = unbend.fit({"x": x}, y, family="hurdle")
    assert model.predict({"x": x}).sum() == pytest.approx(y.sum())


def test_a_rate_needs_no_predictor():
    model = unbend.fit({"e": np.full(20, 10), "y": np.arange(20) * 3 % 5}, "y", exposure="e")
    assert model.predict({"e": [100]}) == pytest.approx(20)


@pytest.mark.parametrize(
    ("y", "e", "family", "message"),
    [
        (-1, 1, "auto", "'y' is negative at row 7"),
        (-1, 1, "hurdle", "'y' is negative at row 7"),
        (0.5, 1, "count", "not a whole number at row 7.*family='hurdle'"),
        (2, 0, "auto", "above 0 with an exposure of 0 at row 7.*Correct the exposure"),
        (2, -1, "auto", "'e' is negative or missing at row 7"),
    ],
)
@pytest.mark.parametrize("sample", [10, 100])
def test_impossible_rows_are_named(y, e, family, message, sample, monkeypatch):
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", sample)
    table = pd.DataFrame({"x": np.arange(40), "e": 1.0, "y": np.arange(40.0) * 7 % 5})
    table.loc[7, ["y", "e"]] = y, e
    with pytest.raises(InputError, match=message):
        unbend.fit(table, "y", exposure="e", family=family)


@pytest.mark.parametrize(("x", "y"), [(5, 9999), (300, 1)])
def test_no_one_row_carries_off_an_update(x, y):
    rng = np.random.default_rng(0)
    table = {"x": (given := rng.uniform(0, 10, 500)), "y": rng.poisson(np.exp(0.3 * (given - 5)))}
    model = unbend.fit(table, "y", family="count")
    before = model.predict(table)
    with pytest.warns(DataWarning, match="at row 1 .*set aside"):
        model.update({"x": [5, x], "y": [1, y]})
    assert_allclose(model.predict(table), before, rtol=0.01)


def test_a_mistyped_exposure_is_named():
    x, exposure = (rng := np.random.default_rng(0)).normal(size=500), np.ones(500)
    exposure[3] = 365
    with pytest.warns(DataWarning, match=r"'exposure' is 365 at row 3 .*set aside"):
        model = unbend.fit({"x": x}, rng.poisson(np.exp(x / 2)), exposure=exposure, family="count")
    assert model.predict({"x": [0], "exposure": [1]}) == pytest.approx(1, rel=0.12)


@pytest.mark.parametrize("family", ["binary", "count"])
def test_a_level_with_no_events_is_significant(family):
    level = np.arange(1000) % 4
    y = 1 * (np.random.default_rng(2).random(1000) < 0.6 * (level < 3))
    with warnings.catch_warnings(action="ignore"):  # such counts have too few zeros
        model = unbend.fit({"g": level}, y, categorical=["g"], family=family)
        assert model.terms["g"].pvalue < 1e-10
        model.update({"g": level[:8]}, y[:8])
    assert model.terms["g"].pvalue < 1e-10
