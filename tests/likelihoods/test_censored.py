"""Lifetimes and readings past a limit: against Kaplan-Meier, dense twins and planted answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import extrapolates, factors, neighbours, real, seeds

import unbend
from unbend import InputError

pytestmark = extrapolates


def readings(n=400):
    x = (rng := np.random.default_rng(0)).normal(size=n)
    return x, rng.lognormal(x, 0.5).round(4)


@neighbours
def test_rotterdam_follows_kaplan_and_meier():
    table = real("survival", "rotterdam").drop(columns=["pid", "rtime", "recur"])
    model = unbend.fit(table, "dtime", event="death", family="auto")
    predicted, told = model.predict_dist(table.drop(columns="death")), model.diagnostics
    assert [predicted.sf(365.25 * k).mean() for k in (5, 10)] == pytest.approx(
        [0.744, 0.552], abs=0.02
    )
    peer = stats.ecdf(stats.CensoredData.right_censored(table["dtime"], table["death"] == 0)).sf
    assert_allclose(told["survival"]["actual"], peer.evaluate(told["survival"]["at"]))
    assert_allclose(told["survival"]["predicted"][:45], told["survival"]["actual"][:45], atol=0.03)
    assert (model.family, model.response.closest) == ("continuous", "log")
    assert "time ratio" in str(model)


def test_concordance_is_the_share_of_pairs_in_order():
    x, y = readings()
    told = unbend.fit({"x": x, "seen": y < 3}, y.clip(max=3), event="seen").diagnostics
    pairs = [x[i] < x[j] for i in range(400) for j in range(400) if y[i] < min(y[j], 3)]
    assert told["concordance"] == pytest.approx(np.mean(pairs), abs=0.005)


@pytest.mark.parametrize("noise", [stats.weibull_min(1.5), stats.lognorm(0.6), stats.gamma(3)])
def test_the_common_lifetimes_are_recovered(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    life, watched = np.exp(x / 2) * noise.rvs(8000, rng), rng.exponential(3 * noise.mean(), 8000)
    model = unbend.fit({"x": x}, np.minimum(life, watched), event=life < watched)
    predicted, q = model.predict_dist({"x": [0]}), [0.1, 0.5, 0.9]
    assert_allclose(
        [*predicted.quantiles(q)[0], *predicted.mean()], [*noise.ppf(q), noise.mean()], rtol=0.05
    )


@pytest.mark.slow
@given(seeds, factors)
def test_a_floor_is_tobits_model_in_any_units(seed, factor):
    x, noise = np.random.default_rng(seed).normal(size=(2, 1000))
    y, faint = (2 * x + noise).clip(0), 2 * x + noise <= 0

    def cost(point):
        normal = stats.norm(point[0] + point[1] * x, np.exp(point[2]))
        return -np.where(faint, normal.logcdf(0), normal.logpdf(y)).sum()

    model = unbend.fit({"x": x}, factor * y, below_limit=faint, linear=["x"])
    peer = optimize.minimize(cost, [0, 1, 0]).x
    assert model.response.closest == "identity"
    assert_allclose(model.predict({"x": [0, 1]}) / factor, np.cumsum(peer[:2]), atol=0.15)


@pytest.mark.parametrize(
    ("sep", "decimal", "less"), [(",", ".", "<"), (";", ",", "< "), ("\t", ".", "≤")]
)
def test_cells_with_marks_are_bounds(sep, decimal, less, tmp_path, small_chunks):
    small_chunks(150)
    x, y = readings()
    flags = {"event": y < 4, "below_limit": y < 0.5}
    wanted = unbend.fit({"x": x}, y.clip(0.5, 4), **flags).predict({"x": x})
    cells = [f"{less}0.5" if k < 0.5 else ">4" if k >= 4 else str(k) for k in y]
    table = pd.DataFrame({"x": x, "y": [cell.replace(".", decimal) for cell in cells]})
    table.to_csv(path := tmp_path / "lab.csv", sep=sep, decimal=decimal, index=False)
    mixed = table.assign(y=[cell if cell[0] in "<≤>" else float(cell) for cell in cells])
    for data in (path, table, mixed):
        model = unbend.fit(data, "y")
        assert_allclose(model.predict({"x": x}), wanted, rtol=1e-6)
        assert any("is an upper bound" in remark for remark in model.remarks)
    before = model.predict({"x": [0]})
    model.update({"x": [0] * 5, "y": ["<0.5"] * 5})
    assert model.predict({"x": [0]}) < before


def test_classes_that_look_like_bounds_stay_classes():
    x, y = readings()
    for names in (["<=50K", ">50K"], ["<1", "1", ">1"], ["<18", "18-65", ">65"]):
        cells = np.array(names)[np.searchsorted([0.7, 1.5][: len(names) - 1], y)]
        assert unbend.fit({"x": x}, cells).classes == sorted(names)


def test_a_time_of_zero_and_words_for_the_event():
    x, y = readings()
    y[:3] = 0
    table = {"x": x, "y": y.clip(max=3), "dead": np.where(y < 3, "Yes", "No")}
    model = unbend.fit(table, "y", event="dead")
    assert np.diff(model.terms["x"]([0, 1])) == pytest.approx(1, abs=0.15)
    assert np.isfinite(model.evaluate(table)["nll"])
    with pytest.raises(InputError, match="needs it as its `event`"):
        model.update({"x": [0], "y": [1]})


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("ND", {}, "numbers, but 'ND' at row 7.*write the limit"),
        (">2", {"below_limit": np.arange(400) == 7}, "both a lower and an upper bound at row 7"),
        ("1", {"event": 1 + (np.arange(400) > 6)}, "neither true nor false at row 7"),
    ],
)
def test_what_cannot_be_read_is_named(cell, options, message):
    x, y = readings()
    cells = [cell if k == 7 else "<0.5" if y[k] < 0.5 else str(y[k]) for k in range(400)]
    with pytest.raises(InputError, match=message):
        unbend.fit({"x": x}, cells, **options)


def test_no_event_at_all_is_refused():
    x, y = readings()
    with pytest.raises(InputError, match="only a bound in every row"):
        unbend.fit({"x": x}, y, event=np.zeros(400, bool))


def test_a_column_that_gives_the_event_away_is_named():
    x, y = readings()
    with pytest.warns(unbend.DataWarning, match="'status' tells exactly which rows are censored"):
        unbend.fit({"x": x, "status": 1 + (y < 3)}, y.clip(max=3), event=y < 3)


def test_inspections_that_give_only_bounds():
    x, y = readings(1500)
    times = np.random.default_rng(1).lognormal(0, 1, 1500)
    cells = [
        f"{'<' if life < time else '>'}{time:.3f}" for life, time in zip(y, times, strict=True)
    ]
    assert_allclose(
        unbend.fit({"x": x}, cells).predict_dist({"x": [0, 1]}).median(), [1, np.e], rtol=0.1
    )
