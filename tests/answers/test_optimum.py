"""`optimize`, and `invert` on any model."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import allowing

import unbend
from unbend import InputError


def assert_settings(best, solvent, numbers, rtol):
    assert best.settings["solvent"] == solvent
    assert_allclose([best.settings[k] for k in ("heat", "stages", "speed")], numbers, rtol)


@pytest.fixture(scope="module")
def plant():
    """The yield is highest at heat 62, 4 stages and the solvent b. Impurity grows with the heat."""
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"heat": rng.uniform(20, 90, 300), "stages": rng.integers(1, 9, 300)})
    runs["solvent"], runs["speed"] = rng.choice([*"abc"], 300), rng.uniform(0, 1, 300)
    y = 80 - (runs["heat"] - 62) ** 2 / 100 - (runs["stages"] - 4.3) ** 2 / 2 + 3 * runs["speed"]
    y = (y + 4 * (runs["solvent"] == "b")).to_numpy() + rng.normal(0, 0.3, 300)
    impurity = runs[["heat"]].assign(impurity=runs["heat"] / 20 + rng.normal(0, 0.03, 300))
    return unbend.fit(runs, y), unbend.fit(impurity, "impurity")


def test_numbers_whole_numbers_and_levels(plant, tmp_path):
    plant[0].save(tmp_path / "m")
    for model in (plant[0], unbend.load(tmp_path / "m")):
        best = model.optimize("max")
        assert_settings(best, "b", [62, 4, 1], 0.04)
        assert (type(best.settings["stages"]), best.edges) == (int, ["speed"])
        assert best.estimate == pytest.approx(model.predict(best.settings)[0])
        assert best.lower < 86.96 < best.upper
    assert "edge of the range of speed" in str(best)
    best.report(tmp_path / "r.html")
    json.dumps(best.to_dict())


def test_given_bounds_limits_and_a_value_to_hit(plant):
    model, impurity = plant
    best = model.optimize(
        "max", given={"solvent": "c"}, bounds={"stages": (6, 8)}, limits=[(impurity, None, 2.5)]
    )
    assert_settings(best, "c", [50, 6, 1], 0.02)
    assert best.limits[0][0] == pytest.approx(2.5, abs=1e-3)
    assert model.optimize("max", bounds={"stages": (1.0, 8.0)}).settings["stages"] == pytest.approx(
        4.3, abs=0.25
    )
    assert model.optimize(75).estimate == pytest.approx(75, abs=0.01)
    assert (
        model.optimize("min", bounds={"solvent": ["b"], "stages": {3, 4}}).settings["stages"] == 3
    )
    with pytest.warns(unbend.DataWarning, match="No allowed settings reach 200"):
        model.optimize(200)
    with pytest.warns(unbend.DataWarning, match="outside the training data in speed"):
        assert model.optimize("max", bounds={"speed": (0, 2)}).settings["speed"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "best"}, "'max', 'min' or a number"),
        ({"bounds": {"heat": (90, 20)}}, "lowest first"),
        ({"bounds": {"haet": (20, 90)}}, "Did you mean 'heat'"),
        ({"bounds": {"solvent": ["a", "z"]}}, "no level 'z'"),
        ({"given": {"heat": "hot"}}, "In `given`.*'hot'"),
        ({"given": {"heat": 30}, "bounds": {"heat": (20, 40)}}, "both `bounds` and `given`"),
        ({"limits": [("impurity", 0, 1)]}, "Each of `limits`"),
    ],
)
def test_bad_arguments(plant, options, message):
    with pytest.raises(InputError, match=message):
        plant[0].optimize(**{"goal": "max"} | options)


def test_limits_that_nothing_meets(plant):
    with pytest.raises(InputError, match=r"At the nearest, the mean impurity is 1\.0"):
        plant[0].optimize("max", limits=[(plant[1], None, 0.2)])


@allowing("")
@pytest.mark.parametrize("count", [20, 400])
def test_it_stays_where_the_data_give_support(count):
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 10, count)
    b = a + rng.normal(0, 0.5, count)
    model = unbend.fit({"a": a, "b": b}, 3 * a - 2 * b + rng.normal(0, 0.2, count))
    best = model.optimize("max").settings
    assert (best["a"] > 7, best["a"] - best["b"] < 3.5) == (True, True)
    assert model.optimize("max", bounds={"a": (1, 9), "b": (1, 9)}).settings == {"a": 9, "b": 1}


@pytest.mark.slow
@allowing("")
def test_the_interval_allows_for_picking_the_best_of_many():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        effects, kinds = rng.normal(0, 0.3, (2, 10)), rng.integers(0, 10, (2, 150))
        y = effects[0, kinds[0]] + effects[1, kinds[1]] + rng.normal(size=150)
        best = unbend.fit({"a": kinds[0], "b": kinds[1]}, y, categorical=["a", "b"]).optimize("max")
        held.append(best.lower < effects[[0, 1], [*best.settings.values()]].sum() < best.upper)
    assert np.mean(held) >= 0.9


def test_a_chance_a_law_and_a_group():
    rng = np.random.default_rng(0)
    x, lot = rng.uniform(0, 10, 2000), rng.integers(0, 20, 2000)
    passed = rng.random(2000) < 1 / (1 + np.exp((x - 6) ** 2 / 4 - 2))
    best = unbend.fit({"x": x}, passed).optimize("max")
    assert (abs(best.settings["x"] - 6) < 0.7, best.lower < 0.88 < best.upper) == (True, True)
    y = x * np.exp(-x / 3) + rng.normal(0, 0.05, 2000)
    law = unbend.fit_curve(x, y, law="a*x*exp(-x/tau)").optimize("max")
    assert (law.settings["x"], law.estimate) == pytest.approx((3, 3 / np.e), rel=0.01)
    model = unbend.fit({"x": x, "lot": lot}, y + lot / 10, groups="lot")
    assert model.optimize("max", given={"lot": 19}).estimate == pytest.approx(3.0, abs=0.05)
    assert [*model.optimize("max").settings] == ["x"]


@allowing("")
@pytest.mark.parametrize("count", [25, 300])
def test_a_sensors_pressure_is_read_back(count):
    rng, held = np.random.default_rng(0), []
    for _ in range(8):
        pressure, heat = rng.uniform([[0], [10]], [[100], [60]], (2, count + 100))
        volts = pressure * (1 + heat / 100) / 25 + heat / 100 + rng.normal(0, 0.02, count + 100)
        model = unbend.fit({"pressure": pressure[100:], "heat": heat[100:]}, volts[100:])
        found = model.invert(volts[:100], column="pressure", given={"heat": heat[:100]})
        held.append((found.lower < pressure[:100]) & (pressure[:100] < found.upper))
        assert np.median(found.upper - found.lower) < 2.5
    assert 0.91 < np.mean(held) < 0.995
    told = ~np.isnan(found.estimate)
    at = {"pressure": found.estimate, "heat": heat[:100]}
    assert_allclose(model.predict_dist(at).median()[told], volts[:100][told], atol=1e-4)


def test_a_law_of_two_columns_and_what_cannot_be_read_back(plant, tmp_path):
    rng = np.random.default_rng(0)
    data = {"p": rng.uniform(1, 9, 40), "t": rng.uniform(1, 2, 40)}
    law = unbend.fit_curve(data, 2 * data["p"] * data["t"] + rng.normal(0, 0.01, 40), law="k*p*t")
    assert law.invert(15, column="p", given={"t": 1.5}).estimate == pytest.approx(5, abs=0.01)
    with pytest.warns(unbend.DataWarning, match="reached by no value of 'p'"):
        (found := law.invert([15, 900, np.nan], column="p", given={"t": 1.5})).report(
            tmp_path / "r.html"
        )
    assert (found.notes, found.n_dropped) == (["", "beyond", ""], 1)
    with pytest.warns(unbend.DataWarning, match="separate values"):
        both = plant[0].invert(
            83, column="heat", given={"stages": 4, "solvent": "b", "speed": 0.99}
        )
    assert (both.lower < 43, both.upper > 81) == (True, True)
    with pytest.raises(InputError, match="Give their values in `given`"):
        law.invert(15, column="p")
    with pytest.raises(InputError, match="holds levels"):
        plant[0].invert(80, column="solvent")
