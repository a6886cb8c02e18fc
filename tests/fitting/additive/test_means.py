"""Means count every row, but for a lone slip."""

import engines
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import allowing, rare_costs, real, thirds

import unbend


@pytest.mark.slow
@allowing("")
def test_an_effect_on_rare_large_values_is_found():
    effects = [
        unbend.fit(rare_costs(np.random.default_rng(seed)), "y").effect("g", "a", "b")
        for seed in range(20)
    ]
    assert np.mean([effect.lower < 80 < effect.upper for effect in effects]) >= 0.9
    assert np.mean([effect.estimate for effect in effects]) == pytest.approx(80, abs=12)
    assert np.mean([effect.upper - effect.lower for effect in effects]) < 1.5 * 2 * 1.96 * 16.7


def test_far_rows_that_recur_count_everywhere(tmp_path):
    table = rare_costs(np.random.default_rng(0))
    model = unbend.fit(table, "y")
    means = model.predict(table)
    for group in "ab":
        rows = table["g"] == group
        assert means[rows].mean() == pytest.approx(table["y"][rows].mean(), rel=0.05)
    assert model.predict_dist({"x": [0], "g": ["a"]}).median() == pytest.approx(100, abs=2)
    why = model.explain(table)
    assert_allclose(why.baseline + sum(why.terms.values()), means)
    as_b = model.predict(table | {"g": np.full(1000, "b")}).mean()
    assert model.profile("g")["mean"][1] == pytest.approx(as_b)
    assert "corrected to count every row" in " ".join(str(model).split())
    model.save(tmp_path / "m")
    assert_array_equal(unbend.load(tmp_path / "m").predict(table), means)


def test_an_update_keeps_the_total():
    first, second = (rare_costs(np.random.default_rng(seed)) for seed in (1, 2))
    model = unbend.fit(first, "y")
    model.update(second)
    total = model.predict(first).sum() + model.predict(second).sum()
    assert total == pytest.approx(first["y"].sum() + second["y"].sum(), rel=0.01)


@pytest.mark.parametrize("family", ["continuous", "count", "hurdle"])
def test_a_lone_slip_is_named_and_does_no_harm(family):
    rng = np.random.default_rng(0)
    table = {"x": (x := rng.normal(size=500)), "y": rng.poisson(np.exp(0.5 + x / 2)) * 1.0}
    clean = unbend.fit(table, "y", family=family).predict(table)
    table["y"][7] = 100_000
    with pytest.warns(unbend.DataWarning, match=r"100000 at row 7.*set aside"):
        model = unbend.fit(table, "y", family=family)
    assert_allclose(model.predict(table), clean, rtol=0.05)


@allowing("")
def test_the_phone_calls_add_up():
    table = real("MASS", "phones")
    means = unbend.fit(table, "calls").predict(table)
    assert means.max() < 1.5 * table["calls"].max()
    assert means.sum() == pytest.approx(table["calls"].sum(), rel=0.25)


@pytest.mark.slow
@allowing("")
def test_no_trip_count_explodes():
    predicted = actual = 0
    for seed in range(8):
        old, new = thirds(real("AER", "RecreationDemand"), seed)
        model = unbend.fit(old, "trips")
        later = model.predict_dist(new)
        assert model.predict(old).sum() == pytest.approx(old["trips"].sum(), rel=0.1)
        assert later.mean().max() < 1.5 * old["trips"].max()
        assert np.all(later.mean() >= later.interval(0.9)[0])
        predicted, actual = predicted + later.mean().sum(), actual + new["trips"].sum()
    assert predicted == pytest.approx(actual, rel=0.1)


def test_effects_and_profiles_take_in_the_remainder():
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(-1, 1, (3, 2000))
    table = {"a": a, "b": b, "c": c, "y": a + 4 * a * b * c + 0.1 * rng.normal(size=2000)}
    model = unbend.fit(table, "y", remainder=True)
    corner = {name: table[name][(b > 0.5) & (c > 0.5)] for name in "bc"}
    ends = [model.predict(corner | {"a": 0 * corner["b"] + at}).mean() for at in (-0.5, 0.5)]
    change = model.effect("a", -0.5, 0.5, data=corner)
    assert change.estimate == pytest.approx(ends[1] - ends[0])
    assert change.lower < 1 + 4 * np.mean(corner["b"] * corner["c"]) < change.upper
    profile = model.profile("a", data=corner, points=3)
    along = [model.predict(corner | {"a": 0 * corner["b"] + at}).mean() for at in profile["a"]]
    assert_allclose(profile["mean"], along)


@allowing("")
@pytest.mark.parametrize("engine", ["python", "duckdb"])
@pytest.mark.parametrize(
    ("name", "family"),
    [("costs", "continuous"), ("trips", "continuous"), ("trips", "count"), ("trips", "hurdle")],
)
def test_exports_have_the_corrected_means(name, family, engine, tmp_path):
    table = pd.DataFrame(rare_costs(np.random.default_rng(0)))
    if name == "trips":
        table = real("AER", "RecreationDemand").rename(columns={"trips": "y"})
    model, new = unbend.fit(table, "y", family=family), table[::10].reset_index(drop=True)
    model.export(tmp_path / f"m.{engines.ALL[engine]}", outside=True)
    found = engines.run(engine, [(tmp_path, new.drop(columns="y"))])[0]
    engines.assert_agrees(model, new, found, 0.95, (name, family))


@allowing("")
def test_a_row_far_past_a_long_tail_does_not_explode():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 400)
    model = unbend.fit({"x": x}, x * rng.lognormal(0, 0.05, 400))
    assert 0.8 * x.max() < model.predict({"x": [100 * x.max()]})[0] < 100 * x.max()
