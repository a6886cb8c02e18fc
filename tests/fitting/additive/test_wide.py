"""Tables with more columns than rows."""

import numpy as np

import unbend


def test_a_wide_table_finds_its_bend_and_its_intervals_hold():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1050, 120))
    y = 10 * x[:, 70] ** 2 + 3 * x[:, 1] + rng.normal(size=len(x))
    model = unbend.fit(x[:50], y[:50], response="identity")
    new = x[50:].clip(x[:50].min(axis=0), x[:50].max(axis=0))
    y = 10 * new[:, 70] ** 2 + 3 * new[:, 1] + rng.normal(size=len(new))
    lower, median, upper = model.predict_quantiles(new, [0.05, 0.5, 0.95]).T
    assert np.std(y - median) < 1.5  # the noise has sd 1, and the bend alone 3
    assert np.mean((lower <= y) & (y <= upper)) >= 0.85
    assert not model.interactions
