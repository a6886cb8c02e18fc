"""`simulate` draws rows together, and each by itself still follows `predict_dist`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import FAMILIES, PLAIN, allowing, drifting, family_table, unchecked

import unbend

pytestmark = [unchecked, allowing("")]


def test_the_total_of_thirty_drifting_days_varies_as_an_autoregression_s():
    y = drifting(np.random.default_rng(0), 0.9, 5000)["useless"]
    model = unbend.fit({"t": np.arange(5000)}, y, time="t", **PLAIN)
    draws = model.simulate(new := {"t": np.arange(5030, 5000, -1) - 1}, size=5000, rng=0)
    exact = np.linalg.norm((1 - 0.9 ** np.arange(1, 31)) / 0.1)  # which is 41
    assert draws.sum(axis=1).std() == pytest.approx(exact, rel=0.15)
    assert_allclose(draws.std(axis=0), model.predict_dist(new).std(), rtol=0.05)
    assert np.array_equal(model.simulate(new, 2, rng=1), model.simulate(new, 2, rng=1))


@pytest.mark.parametrize("name", FAMILIES)
def test_rows_of_a_new_group_go_together_in_every_family(name):
    rng, group = np.random.default_rng(0), np.arange(900) // 15
    table = pd.DataFrame({"g": group} | family_table(name, rng, rng.normal(0, 0.7, 60)[group])[0])
    model = unbend.fit(table, "y", groups="g", **FAMILIES[name])
    new = table.iloc[[0] * 4].assign(g=[100, 100, 101, 0])
    draws, predicted = model.simulate(new, 20_000, rng=0), model.predict_dist(new)
    if name in ("categorical", "ordinal"):
        assert_allclose(np.mean(draws == 0, axis=0), predicted.probabilities[:, 0], atol=0.02)
    else:
        alone = predicted.rvs((20_000, 4), rng=1).mean(axis=0)
        assert_allclose(draws.mean(axis=0), alone, rtol=0.07, atol=0.02)
    same, other = np.corrcoef(np.median(draws) - 1e-9 * (name == "categorical") >= draws.T)[0, 1:3]
    assert same > 0.04
    assert abs(other) < 0.04


def test_classes_are_drawn_by_name_and_too_many_draws_are_refused():
    x = np.linspace(-3, 3, 200)
    model = unbend.fit(
        {"x": x}, np.where(x > np.random.default_rng(0).normal(size=200), "up", "down")
    )
    assert model.simulate({"x": [-3, 3]}, rng=0).tolist() == [["down", "up"]]
    assert model.simulate({"x": np.zeros(0)}, 2).shape == (2, 0)
    with pytest.raises(unbend.InputError, match="Draw fewer"):
        model.simulate({"x": x}, 10**7)
