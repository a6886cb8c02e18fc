"""Spread, tails, calibration and hard targets."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import allowing, extrapolates, mixed, rows

import unbend
from unbend import DataWarning


def uneven(n, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, n))
    return {"a": a, "b": b, "y": np.sin(2 * a) + 0.3 * np.exp(b / 2) * rng.normal(size=n)}


@extrapolates
def test_a_planted_spread_is_recovered_and_saved(tmp_path):
    model, test = unbend.fit(uneven(2000, 0), "y"), uneven(4000, 1)
    assert_allclose(model.spread["b"]([-1, 0, 1]), [-0.5, 0, 0.5], atol=0.08)
    for side in (test["b"] < -1, test["b"] > 1):
        assert 0.86 < model.evaluate(rows(test, side), level=0.9)["coverage"] < 0.94
    model.update(uneven(200, 2))
    model.save(tmp_path / "model", rows=True)
    again = unbend.load(tmp_path / "model")
    assert again.to_dict() == model.to_dict()
    assert_array_equal(again.predict_dist(test).std(), model.predict_dist(test).std())
    assert not unbend.fit(uneven(2000, 0), "y", spread=False).spread


def test_heavy_tails_are_recovered():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    y = 3 * np.sin(2 * x) + 0.3 * rng.standard_t(4, 4000)
    assert 3 <= unbend.fit(x, y).tail_dof <= 5
    assert unbend.fit(x, y, heavy_tails=False).tail_dof == np.inf


@pytest.mark.parametrize("size", [10, 1e3, 1e8])
@extrapolates
def test_gross_outliers_do_not_bend_the_curves_and_are_named(size):
    data, test = mixed(), mixed(500, 1)
    clean = unbend.fit(data, "y").predict_dist(test)
    data["y"][[3, 50, 200, 301]] += size * np.array([1, 1, -1, 1])
    with pytest.warns(DataWarning, match="row 3 .*row 50 .*row 200 .*row 301 "):
        model = unbend.fit(data, "y")
    assert np.sqrt(np.mean((model.predict(test) - clean.mean()) ** 2)) < 0.06
    assert np.median(np.diff(model.predict_dist(test).interval(0.9), axis=0)) < 1.3
    assert {row["row"] for row in model.diagnostics["worst_rows"][:4]} == {3, 50, 200, 301}


@extrapolates
def test_intervals_hold_with_fifty_rows():
    held = [
        unbend.fit(mixed(50, seed), "y").evaluate(mixed(300, 99), level=0.9)["coverage"]
        for seed in range(30)
    ]
    assert 0.85 <= np.mean(held) <= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("most", [3, 10])
@extrapolates
def test_copies_of_rows_do_not_pass_for_a_lack_of_noise(most):
    """A table's luck moves its coverage, so each is set against its own rows without copies."""
    lost = []
    for seed in range(8):
        repeats = np.random.default_rng(seed).integers(0, most + 1, 150)
        copied, once = (
            unbend.fit(rows(mixed(150, seed), which), "y")
            for which in (np.repeat(np.arange(150), repeats), np.flatnonzero(repeats))
        )
        held = [m.evaluate(mixed(500, 99), level=0.9)["coverage"] for m in (once, copied)]
        lost.append(held[0] - held[1])
        assert copied.interactions == []
    assert max(lost) < 0.06
    assert abs(np.mean(lost)) < 0.02


@extrapolates
def test_diagnostics_foretell_new_rows():
    model = unbend.fit(uneven(3000, 0), "y")
    told, found = model.diagnostics, model.evaluate(uneven(5000, 1), level=0.9)
    assert told["rmse"] == pytest.approx(found["rmse"], rel=0.06)
    assert told["coverage"] == pytest.approx(found["coverage"], abs=0.02)
    assert_allclose(told["calibration"]["coverage"], told["calibration"]["level"], atol=0.03)


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    well = np.repeat(np.arange(15), 40)
    data = {"x": rng.normal(size=15)[well] + 0.001 * rng.normal(size=600), "well": well}
    y = rng.normal(size=15)[well] + 0.1 * rng.normal(size=600)
    assert unbend.fit(data, y, features=["x"]).diagnostics["r2"] > 0.5
    assert unbend.fit(data, y, groups="well").diagnostics["r2"] < 0.1


HARD = {
    "zeros": (lambda f, rng: np.maximum(f + rng.normal(size=len(f)), 0), None),
    "rare": (lambda f, rng: rng.lognormal(f) * (rng.random(len(f)) < 0.15), None),
    "counts": (lambda f, rng: rng.poisson(np.exp(f)), None),
    "cap": (lambda f, rng: np.minimum(10 + f + rng.normal(size=len(f)), 10.5), "a cap"),
    "orders": (lambda f, rng: 10 ** (2 * f + 0.5 * rng.normal(size=len(f))), None),
}


@pytest.mark.parametrize("name", HARD)
@extrapolates
def test_hard_targets_get_sensible_intervals(name):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4000, 2))
    y = HARD[name][0](np.sin(2 * x[:, 0]) + x[:, 1] / 2, rng)
    with warnings.catch_warnings(record=True, action="always") as told:
        model = unbend.fit(x[:1000], y[:1000])
    assert [str(each.message) for each in told] == model.warnings
    predicted = model.predict_dist(x[1000:])
    lower, upper = predicted.interval(0.9)
    assert predicted.interval(0.999)[0].min() >= 0
    assert np.mean((lower <= y[1000:]) & (y[1000:] <= upper)) > 0.86
    assert HARD[name][1] in " ".join(model.warnings) if HARD[name][1] else not model.warnings


def test_means_count_a_far_tail_that_medians_do_not():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 4000)
    y = 10 + x + 0.3 * rng.normal(size=4000) + (rng.random(4000) < 0.08) * rng.exponential(50, 4000)
    model = unbend.fit(x, y, response="identity")
    assert model.predict(x).mean() == pytest.approx(y.mean(), rel=0.01)
    assert model.predict_dist(x).median().mean() == pytest.approx(10.5, abs=0.1)
    remedied = unbend.fit(x, y, response="identity", heavy_tails=False)
    assert remedied.predict(x).mean() == pytest.approx(y.mean(), rel=0.1)


@allowing("not seen in training")
def test_rows_outside_the_training_range_are_flagged():
    model = unbend.fit(mixed(), "y")
    new = {"a": [0, 9, 0], "b": [0, 0, 0], "kind": ["p", "p", "new"], "noise": [0, 0, 0]}
    with pytest.warns(DataWarning, match="'a' is outside.*1 row, first at row 1"):
        model.predict(new)
    with warnings.catch_warnings(action="error"):
        assert model.outside(new).tolist() == [False, True, True]


def test_an_update_from_a_changed_process_is_not_passed_over():
    model, more = unbend.fit(mixed(), "y"), mixed(40, 1)
    with pytest.warns(DataWarning, match="process has changed"):
        model.update(more, more["y"] + 6)


def test_two_causes_of_noise_do_not_multiply():
    rng = np.random.default_rng(0)
    x, kind = rng.random(3000), rng.choice(["a", "b", "c"], 3000)
    y = np.exp(3 + 2 * x + np.where(kind == "c", 0.6, 0.1) * rng.normal(size=3000))
    x[::17] = np.nan
    model = unbend.fit({"x": x, "kind": kind, "y": y}, "y")
    expected = np.exp(4 + 0.6**2 / 2) * np.sinh(1)
    assert model.predict({"x": [np.nan], "kind": ["c"]}) == pytest.approx([expected], rel=0.2)


@extrapolates
@allowing("its unit may")
@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_mean_and_median_never_fall(direction, tmp_path):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(0, 6, (2, 3000))
    sd = 0.9 - 0.8 * x / 6
    y = (2 + np.minimum(x, 2)) * rng.lognormal(u / 20 - sd**2 / 2, sd)
    data = {"x": direction * x, "u": u, "y": y}
    unbend.fit(data, "y", monotone={"x": direction, "u": 1}).save(tmp_path / "m")
    model = unbend.load(tmp_path / "m")
    across, down = np.meshgrid(np.linspace(-1, 7, 300), np.linspace(-1, 7, 12))
    predicted = model.predict_dist({"x": direction * across.ravel(), "u": down.ravel()})
    for values in (predicted.mean(), predicted.median()):
        assert min(np.diff(values.reshape(12, -1), axis=k).min() for k in (0, 1)) > -1e-9
    at = np.array([0.5, 1, 2.5, 4, 5.5])
    found = model.predict({"x": direction * at, "u": 0 * at + 3})
    assert_allclose(found, (2 + np.minimum(at, 2)) * np.exp(3 / 20), rtol=0.08)
    for side in (x < 1, x > 5):
        assert 0.86 < model.evaluate(rows(data, side), level=0.9)["coverage"] < 0.94


def test_tails_stay_normal_where_most_of_the_target_is_tied():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = np.where(rng.random(1000) < 0.7, 5, 5 + x + rng.normal(size=1000))
    model = unbend.fit(x, y, response="identity", spread=False)
    assert model.tail_dof == np.inf
    assert np.diff(model.terms["x0"]([0, 1])) == pytest.approx(0.3, abs=0.1)
