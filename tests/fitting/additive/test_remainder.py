"""`remainder=True`: what it finds, what it leaves alone, and what refuses it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import allowing, drifting, extrapolates, mixed, real

import unbend
from unbend import InputError


def three_way(n, seed):
    rng = np.random.default_rng(seed)
    a, b, c, other = rng.uniform(-1, 1, (4, n))
    kind = rng.choice(["p", "q"], n)
    y = a + 3 * a * b * c + np.where(kind == "p", 1, -1) * a * b + rng.normal(0, 0.1, n)
    return {"a": a, "b": b, "c": c, "other": other, "kind": kind, "y": y}


@pytest.fixture(scope="module")
def models():
    return [unbend.fit(three_way(1000, 0), "y", remainder=own) for own in (False, True)]


@extrapolates
def test_it_finds_what_three_columns_do_together(models):
    (plain, full), new = models, three_way(3000, 1)
    scores = full.evaluate(new, level=0.9)
    assert scores["rmse"] < 0.14 < 0.5 < plain.evaluate(new)["rmse"]  # the noise is 0.1
    assert 0.87 < scores["coverage"] < 0.93
    assert full.diagnostics["rmse"] == pytest.approx(scores["rmse"], rel=0.15)
    assert "remainder=True" in str(plain)
    assert "(remainder)" in str(full)
    assert "1,000 training rows, and its file holds them" in " ".join(str(full).split())


@allowing("outside the range", "its unit may")
def test_the_readable_model_stays_and_the_remainder_fades(models):
    (plain, full), new = models, three_way(50, 1)
    assert_array_equal(full.transform(new), plain.transform(new))
    why = full.explain(new)
    assert_allclose(why.baseline + sum(why.terms.values()), full.predict(new))
    assert_allclose(why.terms["remainder"], full.predict(new) - plain.predict(new), atol=1e-12)
    far = new | {"b": new["b"] + 200}
    assert_allclose(full.predict_dist(far).median(), plain.predict_dist(far).median(), atol=1e-3)


@extrapolates
def test_on_an_additive_table_it_is_nothing():
    for seed in range(3):
        plain, full = (unbend.fit(mixed(600, seed), "y", remainder=own) for own in (False, True))
        assert_array_equal(*(own.predict_dist(mixed(50, 9)).interval() for own in (plain, full)))
        assert not plain.diagnostics["remainder_would_help"]


@extrapolates
def test_the_file_and_update(models, tmp_path, monkeypatch):
    models[1].save(tmp_path / "m")
    model, new = unbend.load(tmp_path / "m"), three_way(1000, 1)
    assert_array_equal(*(own.predict_dist(new).interval() for own in (model, models[1])))
    monkeypatch.setattr("unbend.fitting.additive.remainder.SAMPLE_ROWS", 3000)
    model.update(three_way(4000, 2))
    assert model.evaluate(new)["rmse"] < models[1].evaluate(new)["rmse"]
    assert "3,000 training rows" in " ".join(str(model).split())


@pytest.mark.slow
@allowing("")
def test_near_copies_in_a_group_do_not_flatter_the_checks():
    """Each group is one place, with its own level: neighbours tell nothing of a new group."""
    rng, g = np.random.default_rng(0), np.arange(600) // 10
    x = rng.normal(size=(3, 60))[:, g] + rng.normal(0, 0.01, (3, 600))
    y = x[0] + rng.normal(size=60)[g] + rng.normal(0, 0.1, 600)
    assert unbend.fit(x.T, y, groups=g, remainder=True).diagnostics["rmse"] > 0.8
    model = unbend.fit(drifting(rng, 0.9, 300), "y", time="t", remainder=True)
    assert model.diagnostics["rmse"] > 1.5  # a step has sd 1, and the far future 2.3


@allowing("")
def test_concrete_with_its_repeated_rows():
    table = real("modeldata", "concrete").sample(frac=1, random_state=0)
    plain, full = (
        unbend.fit(table[300:], "compressive_strength", remainder=own).evaluate(
            table[:300], level=0.9
        )
        for own in (False, True)
    )
    assert full["nll"] < plain["nll"] - 0.1
    assert 0.85 < full["coverage"] < 0.95


def test_what_refuses_it(models, tmp_path):
    with pytest.raises(InputError, match="remainder cannot be exported"):
        models[1].export(tmp_path / "m.py")
    with pytest.raises(InputError, match=r"`remainder`.*`monotone`"):
        unbend.fit(mixed(), "y", monotone={"a": 1}, remainder=True)
    with pytest.raises(InputError, match="'kind' is taken as categorical"):
        unbend.fit(mixed(), "kind", remainder=True)
