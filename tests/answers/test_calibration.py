"""A spread, and detection limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import allowing, extrapolates

import unbend
from unbend import DataWarning, InputError

DIN = np.arange(1, 11) / 20, [3060, 3522, 3707, 4280, 5058, 5510, 5703, 6205, 7156, 7178]


def test_the_limits_of_din_32645():
    line = unbend.fit_curve(*DIN, degree=1, alpha=0)
    wanted = {"decision": 0.06981, "detection": 0.13291, "quantitation": 0.21195}
    assert line.detection_limits(0.99) == pytest.approx(wanted, abs=1e-5)
    falling = unbend.fit_curve(DIN[0], -np.array(DIN[1]), law="a + b*x")
    assert falling.detection_limits(0.99) == pytest.approx(wanted, abs=1e-5)
    assert line.detection_limits(0.99, 4)["decision"] < 0.06
    assert "The detection limit is x = 0.087:" in " ".join(str(line).split())
    with pytest.warns(DataWarning, match="The reading 3100 is below the detection limit"):
        table = str(line.invert([3100, 3700, 5000])).splitlines()
    assert [row.split()[5:] for row in table if row[:4].isdigit()] == [
        ["below-detection"],
        ["below-quantitation"],
        [],
    ]
    with pytest.raises(InputError, match="defined at 0"):
        unbend.fit_curve(DIN[0], np.log(DIN[1]), law="logarithm").detection_limits()


@extrapolates
def test_blanks_and_samples_at_the_limits_of_a_law_err_as_often_as_they_should():
    x, passed = np.r_[0, np.geomspace(1, 1000, 7)].repeat(3), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        curve = unbend.fit_curve(x, 2 * x / (40 + x) + rng.normal(0, 0.01, 24), law="a*x/(k+x)+b")
        decision, detection, _ = curve.detection_limits(0.9).values()
        readings = np.c_[[0, 2 * detection / (40 + detection)]] + rng.normal(0, 0.01, 500)
        passed.append(np.mean(readings > curve.predict([decision]), axis=1))
    assert_allclose(np.mean(passed, axis=0), [0.1, 0.9], atol=0.04)


@pytest.mark.parametrize("options", [{"degree": 1}, {"basis": "spline"}, {"law": "a + b*x"}])
def test_a_spread_holds_at_both_ends(options):
    x, new, held = np.linspace(0, 10, 40), np.array([0.3, 9.5]).repeat(200), []
    for seed in range(20):
        y, fresh = (
            (1 + 3 * k) * np.random.default_rng([seed, len(k)]).normal(1, 0.06, len(k))
            for k in (x, new)
        )
        lower, upper = (
            unbend.fit_curve(x, y, spread=True, **options).predict_dist(new).interval(0.9)
        )
        held.append(((lower <= fresh) & (fresh <= upper)).reshape(2, -1).mean(axis=1))
    assert_allclose(np.mean(held, axis=0), 0.9, atol=0.05)


@pytest.mark.slow
@allowing("eighbouring", "miss the curve", "misses 'y'")
def test_a_spread_is_learned_only_where_the_residuals_ask_for_one():
    x, noise = np.linspace(0, 10, 40), np.random.default_rng(0).normal(size=(200, 40))

    def share_uneven(tables):
        fits = (unbend.fit_curve(x, y, degree=1) for y in tables)
        return np.mean(["noise changes with the mean" in str(curve) for curve in fits])

    assert share_uneven(1 + 3 * x + noise) <= 0.01
    assert share_uneven((1 + 3 * x) * (1 + 0.05 * noise[:40])) >= 0.85
