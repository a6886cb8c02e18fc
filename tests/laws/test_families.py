"""Laws for successes out of trials, counts, readings below a limit and lifetimes."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from support import LAWS, allowing, law_table, real

import unbend


def fitted(name, table):
    law, _, options = LAWS[name]
    return unbend.fit_curve("x", "y", data=table, law=law, **options)


def test_finneys_insects():
    table = real("drc", "finney71")
    law = "1/(1 + (ld50/x)^slope)"
    curve = unbend.fit_curve("dose", "affected", data=table, trials="total", law=law)
    assert curve.family == "binary"
    assert_allclose([curve.coef[0], curve.coef_sd[0]], [4.829, 0.250], atol=5e-4)
    assert_allclose(curve.predict({"dose": curve.coef[:1], "total": [40]}), 20)
    assert_allclose(curve.predict(curve.coef[:1]), 0.5)  # without trials, the chance
    assert curve.predict_dist([1e-3, 0.5], noise=False).interval()[1].max() < 0.01


def test_an_exponential_of_counts_is_poisson_regression():
    x = np.linspace(0, 4, 40)
    y = np.random.default_rng(1).poisson(30 * np.exp(-0.7 * x))
    curve = unbend.fit_curve(x, y, law="exp(a + b*x)", family="count")
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit()
    assert_allclose(curve.coef, peer.params, rtol=1e-4)
    assert_allclose(curve.coef_sd, peer.bse, rtol=1e-3)


def test_a_logistic_of_yes_and_no_is_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 200)
    y = np.where(x > rng.logistic(size=200), "yes", "no")
    curve = unbend.fit_curve(x, y, law="1/(1 + exp(-a - b*x))", family="binary")
    peer = sm.Logit(y == "yes", sm.add_constant(x)).fit(disp=0)
    assert_allclose(curve.coef, peer.params, atol=1e-4)
    assert_allclose(curve.coef_sd, peer.bse, rtol=1e-3)


@pytest.mark.slow
@allowing("")
@pytest.mark.parametrize("name", LAWS)
def test_intervals_hold(name):
    truth, held, new = np.array(LAWS[name][1]), [], []
    for seed in range(50):
        rng = np.random.default_rng(seed)
        curve, (table, y) = fitted(name, law_table(name, rng)[0]), law_table(name, rng)
        (lower, upper), (low, high) = curve.coef_interval(), curve.predict_dist(table).interval(0.9)
        held.append((lower <= truth) & (truth <= upper))
        new.append((low <= y) & (y <= high))
    assert np.mean(held) >= 0.88
    assert np.mean(new) >= 0.85


def test_cells_below_a_limit_need_no_argument():
    table, _ = law_table("limit", np.random.default_rng(0))
    cells = [
        f"<{y}" if faint else str(y) for y, faint in zip(table["y"], table["faint"], strict=True)
    ]
    curve = unbend.fit_curve(table["x"], cells, law=LAWS["limit"][0])
    assert_allclose(curve.coef, fitted("limit", table).coef)


@pytest.mark.parametrize("name", LAWS)
def test_it_answers_saves_updates_and_reports(name, tmp_path):
    table = pd.DataFrame(law_table(name, np.random.default_rng(0))[0])
    whole, ends = fitted(name, table), table["x"].iloc[[0, -1]]
    assert np.all(np.abs(whole.coef - LAWS[name][1]) < 3 * whole.coef_sd)
    change = whole.effect("x", *ends)
    means = [whole.predict(table.assign(x=end)).mean() for end in ends]
    assert change.lower < change.estimate < change.upper
    assert_allclose(change.estimate, means[1] - means[0], rtol=1e-6)
    assert 0.8 < whole.diagnostics["coverage"] <= 1

    whole.save(tmp_path / "m")
    again = unbend.load(tmp_path / "m")
    assert_array_equal(again.predict_dist(table).interval(), whole.predict_dist(table).interval())
    half = fitted(name, table[::2])
    half.update(table[1::2])
    assert np.all(np.abs(half.coef - whole.coef) < 0.1 * whole.coef_sd)
    half.report(tmp_path / "r.html")
    assert "<img" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([4, 3, 1, 1, 0], {"family": "count"}, "needs a `law`"),
        ([4, 3, 1, 1, 0], {"family": "count", "law": "a*x", "sigma": 1}, "Leave `sigma`"),
        ([4, 3, 1.5, 1, 0], {"family": "count", "law": "a*x"}, "not a whole number at row 2"),
        ([4, 3, 1, 1, 0], {"trials": [3] * 5, "law": "a*x"}, "more than its trials at row 0"),
        ([4, 3, 1, 1, 0], {"family": "ordinal", "law": "a*x"}, "must be one of"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(unbend.InputError, match=message):
        unbend.fit_curve([1, 2, 3, 4, 5], y, **options)


@pytest.mark.parametrize("name", LAWS)
def test_flags_are_the_python_arguments(name, run, tmp_path):
    table = pd.DataFrame(law_table(name, np.random.default_rng(0))[0])
    table.to_csv(path := tmp_path / "t.csv", index=False)
    law, _, ((key, value),) = (*LAWS[name][:2], LAWS[name][2].items())
    flag = "--" + key.replace("_", "-")
    given = "--x", "x", "--y", "y", "--law", law, flag, value, "--model", tmp_path / "m"
    printed = json.loads(run("curve", path, *given, "--json")[1])
    assert_allclose(printed["coef"], fitted(name, table).coef)
    assert "y_mean" in run("predict", tmp_path / "m", path)[1]
