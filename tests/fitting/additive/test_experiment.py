"""The plain fit on designed experiments."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from support import allowing

import unbend

CORNERS = pd.DataFrame([*product([-1, 1], repeat=4)], columns=[*"DCBA"])[[*"ABCD"]]
FILTRATION = np.array([45, 71, 48, 65, 68, 60, 80, 65, 43, 100, 45, 104, 75, 86, 70, 96])
EDGES = product(combinations(range(3), 2), product([-1, 1], repeat=2))
BOX_BEHNKEN = np.array([*(np.bincount(*each, 3) for each in EDGES), *np.zeros((3, 3))])


def test_montgomerys_filtration_rates(tmp_path):
    unbend.fit(CORNERS, FILTRATION).save(tmp_path / "m")
    model = unbend.load(tmp_path / "m")
    assert sorted(model.interactions) == [("A", "C"), ("A", "D")]
    best = model.optimize("max")
    assert [best.settings[k] for k in "ACD"] == [1, -1, 1]
    assert best.lower < 98 < best.estimate < 103 < best.upper
    assert {*"ACD"} <= {*best.edges}


def test_a_half_fraction_names_what_it_cannot_tell_apart():
    half = CORNERS.prod(axis=1) > 0
    with pytest.warns(unbend.DataWarning, match="A:[CD] from B:[DC]"):
        unbend.fit(CORNERS[half], FILTRATION[half])


def test_centre_points_show_a_curvature_but_not_whose():
    runs = np.vstack([CORNERS, np.zeros((4, 4))])
    y = 50 + runs @ [3, 2, 0, 0] - 6 * runs[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.5, 20)
    with pytest.warns(unbend.DataWarning, match="the curvature in x. from the curvature in x"):
        assert unbend.fit(runs, y).predict(np.zeros((1, 4))) == pytest.approx(50, abs=1)


@pytest.mark.slow
@allowing("")
@pytest.mark.parametrize(("pairs", "most"), [([4, -3, 0], 1.15), ([0, 0, 0], 1.0)])
def test_a_box_behnken_design_beside_the_full_quadratic(pairs, most):
    def terms(x):
        a, b, c = x.T
        return np.column_stack([a**0, a, b, c, a * a, b * b, c * c, a * b, a * c, b * c])

    rng, coef, scores = np.random.default_rng(0), [80, 3, 2, 1, -4, -3, -2, *pairs], []
    new, mean = rng.uniform(-1, 1, (200, 3)), terms(BOX_BEHNKEN) @ coef
    for _ in range(40):
        model = unbend.fit(BOX_BEHNKEN, y := mean + rng.normal(0, 0.5, 15))
        full = terms(new) @ np.linalg.lstsq(terms(BOX_BEHNKEN), y)[0]
        errors = (np.mean((k - terms(new) @ coef) ** 2) for k in (model.predict(new), full))
        again = model.evaluate(BOX_BEHNKEN, mean + rng.normal(0, 0.5, 15), level=0.9)
        scores.append(
            [*errors, model.diagnostics["rmse"] ** 2, again["rmse"] ** 2, again["coverage"]]
        )
    ours, theirs, claimed, true, held = np.mean(scores, axis=0)
    assert np.sqrt(ours / theirs) < most
    assert 0.8 < np.sqrt(claimed / true) < 1.25
    assert 0.86 < held < 0.97


@pytest.mark.slow
@allowing("")
def test_noise_alone_seldom_makes_a_pair():
    rng = np.random.default_rng(0)
    found = [
        len(unbend.fit(CORNERS, 3 * CORNERS["A"].to_numpy() + rng.normal(size=16)).interactions)
        for _ in range(40)
    ]
    assert np.mean(found) / 6 < 0.1


def test_levels_have_pairs_too():
    runs = pd.DataFrame([*product("pqr", [10, 20, 30], [0, 1])], columns=["metal", "heat", "flux"])
    y = 20 + runs["heat"] * runs["metal"].map({"p": 0.5, "q": 0, "r": -0.3})
    model = unbend.fit(runs, y.to_numpy() + np.random.default_rng(0).normal(0, 0.3, 18))
    assert model.interactions == [("metal", "heat")]
