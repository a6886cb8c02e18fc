"""An update resists a wild row as a fit does, and leaves checks that are true of all the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import allowing

import unbend


def target(family, x, rng):
    latent = x - 5 + 2 * rng.logistic(size=len(x))
    match family:
        case "binary":
            return (latent > 0) * 1
        case "ordinal" | "categorical":
            return np.digitize(latent, [-2, 2])
        case "count":
            return rng.poisson(np.exp(x / 5))
        case "hurdle":
            return (rng.random(len(x)) < expit((x - 5) / 2)) * rng.lognormal(x / 5, 0.5)
    return latent


@pytest.mark.parametrize(
    "family", ["continuous", "binary", "ordinal", "categorical", "count", "hurdle"]
)
def test_one_far_row_changes_nothing(family):
    rng, new = np.random.default_rng(0), {"x": [1, 5, 9]}
    x = rng.uniform(0, 10, 500)
    model = unbend.fit({"x": x, "y": target(family, x, rng)}, "y", family=family)
    answer = model.predict_proba if model.classes else model.predict
    before = answer(new)
    with pytest.warns(unbend.DataWarning, match=r"'x' is 999 at row 0.*set aside"):
        model.update({"x": [999], "y": [0]})
    assert_allclose(answer(new), before, rtol=1e-9)
    assert model.n_rows == 501


@pytest.mark.parametrize("family", ["continuous", "count", "hurdle"])
def test_a_wild_target_among_good_rows_is_set_aside(family):
    rng, new = np.random.default_rng(0), {"x": [1, 5, 9]}
    x = rng.uniform(0, 10, 550)
    y = target(family, x, rng) * 1.0
    clean, model = (unbend.fit({"x": x[:500]}, y[:500], family=family) for _ in range(2))
    clean.update({"x": x[501:]}, y[501:])
    with pytest.warns(unbend.DataWarning, match="set aside"):
        model.update({"x": x[500:]}, np.r_[1e6, y[501:]])
    assert_allclose(model.predict(new), clean.predict(new), rtol=1e-6)


@allowing("outside the model's 99% interval", "extrapolated")
@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 1)])
def test_the_headline_and_the_intervals_follow_a_change_in_the_noise(before, after):
    rng = np.random.default_rng(0)
    x, sds = rng.uniform(0, 10, (2, 3300)), np.repeat([before, after], [300, 3000])
    y = np.sin(x) + sds * rng.normal(size=x.shape)
    model = unbend.fit({"x": x[0, :300]}, y[0, :300])
    model.update({"x": x[0, 300:]}, y[0, 300:])
    truly = model.evaluate({"x": x[1]}, y[1], level=0.9)
    assert model.diagnostics["rmse"] == pytest.approx(np.sqrt(np.mean(sds**2)), rel=0.06)
    assert model.diagnostics["r2"] == pytest.approx(truly["r2"], abs=0.05)
    assert truly["coverage"] == pytest.approx(0.9, abs=0.025)
    assert model.diagnostics["coverage"] == pytest.approx(truly["coverage"], abs=0.03)


@allowing("outside the model's 99% interval", "too far", "extrapolated")
def test_counts_that_come_to_vary_more_get_wider_intervals():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (2, 3300))
    y = rng.poisson(np.exp(2 + x) * np.where(np.arange(3300) < 300, 1, rng.gamma(2, 0.5, x.shape)))
    model = unbend.fit({"x": x[0, :300]}, y[0, :300], family="count")
    model.update({"x": x[0, 300:]}, y[0, 300:])
    assert 0.88 < model.evaluate({"x": x[1]}, y[1], level=0.9)["coverage"] < 0.95


@pytest.mark.parametrize("one_row", [True, False])
@pytest.mark.parametrize("fit", [unbend.fit_linear, lambda x, y: unbend.fit_curve(x["x"], y)])
def test_a_line_sets_a_wild_row_aside(fit, one_row):
    x = np.linspace(0, 10, 50)
    model = fit({"x": x}, 2 * x + np.random.default_rng(0).normal(0, 0.1, 50))
    with pytest.warns(unbend.DataWarning, match="misses 'y' at row 0"):
        model.update({"x": 3.0}, 16.0) if one_row else model.update({"x": [3, 4]}, [16, 8])
    assert model.predict({"x": [3]}) == pytest.approx(6, abs=0.05)
