"""On a wide table each number starts as a line, and nothing that a spline would find is lost."""

import runpy

import numpy as np
import pytest
from scipy.special import log_softmax
from support import PLAIN, extrapolates

import unbend
from unbend.moments import strips


def wide(seed, n=1000, width=100):
    rng = np.random.default_rng(seed)
    return rng.uniform(-2, 2, (n, width)), rng


def kinds(model):
    return {term.name: term.kind for term in model._state.eta["mean"].design.terms}


@extrapolates
def test_curves_peaks_and_a_lone_pair_are_found_among_a_hundred():
    x, rng = wide(0, 3000)
    truth = x[:, 0] ** 2 + 0.3 * np.cos(3 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.5 * x[:, 4]
    truth += 3 * (np.abs(x[:, 5] - 0.5) < 0.03)
    model = unbend.fit(x[:2000], truth[:2000] + rng.normal(0, 0.5, 2000))
    assert [name for name in model.terms if ":" in name] == ["x2:x3"]
    assert all(model.terms[f"x{k}"].pvalue < 1e-6 for k in (0, 1, 4, 5))
    assert np.std(model.predict(x[2000:]) - truth[2000:]) < 0.25
    assert [*kinds(model).values()].count("line") > 80


@extrapolates
def test_every_column_may_bend():
    x, rng = wide(1, 3000, 30)
    truth = np.cos(2 * x).sum(axis=1)
    model = unbend.fit(x[:2000], truth[:2000] + rng.normal(0, 0.3, 2000), **PLAIN)
    assert np.std(model.predict(x[2000:]) - truth[2000:]) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("family", ["continuous", "binary"])
def test_useless_columns_keep_their_level_and_their_bands(family):
    pvalues, held = [], []
    for seed in range(8):
        x, rng = wide(seed, 600, 60)
        eta = np.sin(2 * x[:, 0]) + x[:, 1]
        y = eta + rng.normal(size=600) if family == "continuous" else eta > rng.logistic(size=600)
        model = unbend.fit(x, y, family=family)
        for term in (model.terms[f"x{k}"] for k in range(2, 60)):
            lower, upper = term.band([-1.8, 1.0])
            pvalues.append(term.pvalue), held.append((lower < 0) & (upper > 0))
    assert 0.02 < np.mean(np.less(pvalues, 0.05)) < 0.075
    assert np.mean(held) > 0.94


def test_the_band_of_a_line_holds_a_bend_too_weak_to_find():
    x, rng = wide(4, 600, 40)
    bends = (x[:, 1:] ** 2 - (x[:, 1:] ** 2).mean(axis=0)) / 1.2 * 1.5 / np.sqrt(600)
    model = unbend.fit(x, x[:, 0] + bends.sum(axis=1) + rng.normal(size=600), **PLAIN)
    lines = [k for k in range(1, 40) if kinds(model)[f"x{k}"] == "line"]
    bands = np.array([model.terms[f"x{k}"].band(x[:, k]) for k in lines])
    truth = bends[:, np.subtract(lines, 1)].T
    assert len(lines) > 20
    assert np.mean((bands[:, 0] < truth) & (truth < bands[:, 1])) > 0.93


@extrapolates
@pytest.mark.filterwarnings("ignore::unbend.DataWarning")
def test_lines_are_saved_updated_and_exported(tmp_path):
    x, rng = wide(2, 1300, 40)
    y = x[:, 0] - x[:, 1] + np.sin(2 * x[:, 2]) + rng.normal(0, 0.3, 1300)
    x[::9, 0], y[::9] = np.nan, y[::9] - x[::9, 0] + 3
    x[1000::7, 1] = np.nan  # which the first fit never meets
    model = unbend.fit(x[:1000], y[:1000], response="identity")
    assert kinds(model)["x0"] == kinds(model)["x1"] == "line"
    assert model.terms["x0"].missing == pytest.approx(3 * 8 / 9, abs=0.15)
    assert model.effect("x1", -1, 1).estimate == pytest.approx(-2, abs=0.05)
    for _ in range(2):
        model.save(tmp_path / "m.unbend")
        model.export(tmp_path / "m.py")
        predict, new = runpy.run_path(tmp_path / "m.py")["predict"], x[1000:1030]
        exported = [predict({f"x{k}": v for k, v in enumerate(row)})["median"] for row in new]
        assert exported == pytest.approx(model.predict_dist(new).median())
        assert unbend.load(tmp_path / "m.unbend").predict(new) == pytest.approx(model.predict(new))
        model.update(x[1000:], y[1000:])
    assert model.effect("x1", -1, 1).estimate == pytest.approx(-2, abs=0.05)
    assert (tmp_path / "m.unbend").stat().st_size < 1e6


@pytest.mark.parametrize("n", [50, 700])
def test_packed_lines_have_the_products_and_forms_of_their_matrix(n):
    x, rng = wide(3, n, 7)
    x[::5, :2], codes, weights = np.nan, rng.integers(0, 3, n), rng.random(n)
    lines = [strips.ColumnStrips(x[:, k], 0.5, 2.0, k == 0) for k in range(7)]
    bases = [*lines[:3], strips.LevelStrips(codes, 3), *lines[3:]]
    u, present = np.nan_to_num(2 * (x - 0.5)), ~np.isnan(x)
    blocks = [np.column_stack([present[:, k], u[:, k]]) for k in range(7)]
    blocks[0] = np.column_stack([np.ones(n), u[:, 0], ~present[:, 0]])
    matrix = np.hstack([*blocks[:3], np.eye(3)[codes], *blocks[3:]])
    square = strips.products(bases, weights)
    assert square == pytest.approx(matrix.T * weights @ matrix)
    w = rng.normal(size=len(square))
    mean, variance = strips.both_forms(bases, w, strips.Arrowhead.of(square))
    assert mean == pytest.approx(matrix @ w)
    assert strips.linear_form(bases, w) == pytest.approx(matrix @ w)
    assert variance == pytest.approx(np.sum(matrix @ square * matrix, axis=1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::unbend.DataWarning")
def test_rare_classes_get_no_knots_by_chance():
    rng = np.random.default_rng(0)
    eta = (x := rng.normal(size=(4000, 5))) @ rng.normal(size=(5, 30))
    y = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    model = unbend.fit(x[:1500], y[:1500], family="categorical")
    best = -log_softmax(eta, axis=1)[np.arange(4000), y][1500:].mean()
    assert model.evaluate(x[1500:], y[1500:])["nll"] < best + 0.15
