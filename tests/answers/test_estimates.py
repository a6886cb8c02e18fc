"""`estimate` gives an interval for a row's true mean or quantile."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import PLAIN, allowing, real

import unbend

pytestmark = allowing("")


def test_a_tenth_of_the_motors_fail_when_survreg_says():
    table = real("MASS", "motors").assign(k=lambda t: 1000 / (t["temp"] + 273.15))
    model = unbend.fit(table, "time", event="cens", features="k", linear="k")
    life = model.estimate({"k": [1000 / 403.15]}, quantile=0.1)
    assert_allclose(
        [life.estimate, life.lower, life.upper], [[22_800], [14_100], [37_000]], rtol=0.1
    )


CASES = {  # the distribution at η, and the arguments of `fit`
    "normal": (stats.norm, {}),
    "lognormal": (lambda eta: stats.lognorm(0.5, scale=np.exp(eta)), {}),
    "count": (lambda eta: stats.poisson(np.exp(2 + eta)), {"family": "count"}),
    "binary": (lambda eta: stats.bernoulli(stats.logistic.cdf(eta)), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_intervals_hold_the_true_means_and_quantiles(name):
    (truth, options), at, held = CASES[name], np.linspace(-1.5, 1.5, 7), []
    for rng in map(np.random.default_rng, range(100)):
        x = rng.uniform(-2, 2, 300)
        model = unbend.fit({"x": x}, truth(np.sin(x)).rvs(random_state=rng), **options)
        mean = model.estimate({"x": at}, level=0.9)
        assert_allclose(mean.estimate, model.predict({"x": at}))
        asked = [(mean, truth(np.sin(at)).mean())]
        if name != "binary":
            asked += [
                (model.estimate({"x": at}, quantile=0.1, level=0.9), truth(np.sin(at)).ppf(0.1))
            ]
        held.append([(got.lower <= true) & (true <= got.upper) for got, true in asked])
    shares = np.mean(held, axis=(0, 2))
    assert shares.min() >= 0.84
    assert shares[0] < 0.99


@pytest.mark.parametrize("quantile", [0, 1.5, [0.1, 0.2], "low"])
def test_a_quantile_that_is_no_share_is_refused(quantile):
    model = unbend.fit({"x": np.arange(20.0)}, np.arange(20) % 7.0, **PLAIN)
    with pytest.raises(unbend.InputError, match="one share between 0 and 1"):
        model.estimate({"x": [1]}, quantile=quantile)


def test_the_command_line_gives_estimates_and_draws(run, tmp_path):
    x = (rng := np.random.default_rng(0)).normal(size=100)
    (model := unbend.fit({"x": x}, x + rng.normal(size=100))).save(saved := tmp_path / "m.unbend")
    (new := tmp_path / "new.csv").write_text("x\n0\n1\n")
    rows = pd.read_csv(io.StringIO(run("estimate", saved, new, "--quantile", "0.1")[1]))
    assert_allclose(rows["y_lower"], model.estimate(new, quantile=0.1).lower)
    rows = pd.read_csv(io.StringIO(run("simulate", saved, new, "--size", "3", "--seed", "1")[1]))
    assert_allclose(rows[["y_1", "y_2", "y_3"]].T, model.simulate(new, 3, rng=1))
