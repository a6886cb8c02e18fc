"""The checks: their headline, and what they say they answer for."""

import numpy as np
import pytest
from support import PLAIN, allowing, extrapolates, neighbours, real

import unbend


@pytest.mark.slow
@extrapolates
@neighbours
@allowing("misses 'price'", "a missing value", "its unit may")
def test_a_few_odd_houses_do_not_set_the_headline():
    """De Cock (2011) names the houses of over 4,000 square feet as unusual."""
    table = real("openintro", "ames").select_dtypes("number").drop(columns=["Order", "PID"])
    test = table[1::3][table["area"][1::3] < 4000]
    model = unbend.fit(table.drop(test.index), "price")
    told = model.diagnostics
    assert told["rmse"] == pytest.approx(model.evaluate(test)["rmse"], rel=0.2)
    assert 1 <= len(told["wild_rows"]) <= 3
    assert told["rmse_of_all"] > 1.1 * told["rmse"]  # no more, since a mean has a ceiling
    assert "wild row" in str(model)
    assert model.predict(table.nlargest(20, "Lot.Area").query("area < 4000")).max() < 600_000


@pytest.mark.parametrize("seed", range(5))
def test_skewed_noise_and_rare_events_are_not_wild(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 3000))
    for y in (np.exp(x + noise), np.arange(3000) % 250 == 0):
        told = unbend.fit({"x": x}, y, **PLAIN).diagnostics
        assert (told["wild_rows"], told["rmse"]) == ([], pytest.approx(told["rmse_of_all"]))
        assert told["question"] == "new row"
