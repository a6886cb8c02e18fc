"""Lifetimes are never negative, and follow a bathtub or a share that never fails."""

import engines
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import unbend


def bathtub(rng, n):
    truth = lambda t: np.exp(-((t / 2000) ** 0.5) - (t / 1000) ** 6)  # noqa: E731
    return np.minimum(2000 * rng.weibull(0.5, n), 1000 * rng.weibull(6, n)), 1100, truth


def cured(rng, n):
    truth = lambda t: 0.6 + 0.4 * np.exp(-t / 100)  # noqa: E731
    return np.where(rng.random(n) < 0.6, np.inf, rng.exponential(100, n)), 1000, truth


@pytest.mark.parametrize("lives", [bathtub, cured])
def test_survival_follows_the_truth(lives, tmp_path):
    rng = np.random.default_rng(0)
    life, end, truth = lives(rng, 2000)
    watched = end * rng.uniform(0.7, 1, 2000)
    table = {"x": rng.normal(size=2000), "t": np.minimum(life, watched), "seen": life < watched}
    model, times = unbend.fit(table, "t", event="seen"), np.linspace(1, 0.98 * end, 40)
    predicted = model.predict_dist({"x": 0 * times})
    assert np.abs(predicted.sf(times) - truth(times)).max() < 0.03
    assert not predicted.cdf(0).any()
    assert predicted.ppf(1e-9).min() > 0
    assert "hazard has a shape of its own" in " ".join(str(model).split())
    model.save(tmp_path / "m")
    assert_array_equal(unbend.load(tmp_path / "m").predict(table), model.predict(table))
    model.export(tmp_path / "m.py", outside=True)
    new = pd.DataFrame({"x": [-1.0, 0, 1]})
    engines.assert_agrees(model, new, engines.run("python", [(tmp_path, new)])[0], 0.95, "")


def test_a_weibull_keeps_its_log():
    rng = np.random.default_rng(0)
    life = np.exp(x := rng.normal(size=1000)) * rng.weibull(1.5, 1000)
    assert unbend.fit({"x": x}, life.clip(max=3), event=life < 3).response.closest == "log"


@pytest.mark.parametrize("slip", [-5.0, -1e6])
def test_a_negative_duration_is_refused(slip):
    rng = np.random.default_rng(0)
    life = 400 * np.exp(x := rng.uniform(-1, 1, 1000)) * rng.weibull(1.5, 1000)
    life[17] = slip
    table = {"x": x, "t": life.clip(max=900), "seen": life < 900}
    with pytest.raises(unbend.InputError, match=r"'t' is negative .* at row 17"):
        unbend.fit(table, "t", event="seen")
    with pytest.raises(unbend.InputError, match=r"'t' is negative .* at row 17"):
        unbend.fit_curve("x", "t", data=table, event="seen", law="a*exp(b*x)")
