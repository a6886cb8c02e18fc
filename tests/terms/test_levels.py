"""Factors: the one that is eliminated, and a level or a gap that only one fold has."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from twins import dense_features, dense_posterior

import unbend
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import Working
from unbend.frames.opening import model_frame
from unbend.frames.options import Options


def two_factors(n, first, second, seed=0):
    rng = np.random.default_rng(seed)
    x, a, b = rng.normal(size=n), rng.permutation(n) % first, rng.permutation(n) % second
    y = np.sin(x) + np.sin(a) + np.cos(b) + 0.5 * rng.normal(size=n)
    return {"a": [f"a{k}" for k in a], "x": x, "b": [f"b{k}" for k in b], "y": y}


def test_predictions_and_bands_match_the_dense_posterior():
    options = Options.of(None, None, (), (), None, None, None)
    frame = model_frame(two_factors(300, 40, 5), {"target": "y"}, options, 0)
    design, rows = frame.main_effects(), frame.sample
    found = Regression.on(design, Working(rows, rows.y))
    x = dense_features(design, rows.x)
    w, covariance, edf = dense_posterior(x - x.mean(axis=0), rows.y, found.tuned.ridge.precision)
    x = np.column_stack([x - x.mean(axis=0), np.ones(300)])
    covariance *= np.sum((rows.y - x @ w) ** 2) / (300 - edf)
    assert len(found.eta.covariance.diagonal) == 40
    assert_allclose(found.eta.moments(rows.x), [x @ w, np.sum(x @ covariance * x, axis=1)], 1e-7)
    for effect, f in zip(found.eta.effects, design.features, strict=True):
        value, _, upper = effect.band(rows.x)
        sd = np.sqrt(np.sum(x[:, f] @ covariance[f, f] * x[:, f], axis=1))
        assert_allclose(value, x[:, f] @ w[f], atol=1e-9)
        assert_allclose((upper - value) / sd, 1.97, rtol=1e-3)  # t with about 250 degrees

    x[:, :40], new = 0, rows.x | {"a": np.full(300, -1.0)}
    variance = np.sum(x @ covariance * x, axis=1) + found.eta.effects[0].unseen_variance(new)
    assert_allclose(found.eta.moments(new), [x @ w, variance], 1e-7)


def test_an_update_may_make_another_factor_the_largest():
    model = unbend.fit(two_factors(600, 12, 6), "y", response="identity")
    model.update(two_factors(1200, 12, 30, seed=1))
    for name, truth in [("a", np.sin(np.arange(12))), ("b", np.cos(np.arange(30)))]:
        found = model.terms[name]([f"{name}{k}" for k in range(len(truth))])
        assert np.std(found - truth) < 0.12


def test_the_file_grows_with_the_levels_and_not_with_their_square(tmp_path):
    data = two_factors(8000, 2000, 3)
    model = unbend.fit(data, "y")
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert max(entry.file_size for entry in archive.infolist()) < 8 * 2000 * 100
    assert_allclose(unbend.load(tmp_path / "m").predict(data), model.predict(data))
    assert 0.5 < model.diagnostics["rmse"] < 0.65


@pytest.mark.parametrize("odd", ["missing", "level", "flag"])
def test_a_row_whose_kind_no_other_fold_has_does_not_set_the_claimed_error(odd):
    claimed = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, first = rng.uniform(900, 2500, 40), np.arange(40) == 0
        data = {"x": x, "y": x / 100 + rng.normal(size=40)} | {
            "missing": {"x": np.where(first, np.nan, x)},
            "level": {"g": np.where(first, "rare", "usual")},
            "flag": {"g": 1.0 * first},
        }[odd]
        claimed.append(unbend.fit(data, "y").diagnostics["rmse"])
    # The noise has sd 1. Without x, one row in 40 errs by y's sd of 4.7, which makes 1.24.
    assert 0.8 < np.mean(claimed) < 1.6
