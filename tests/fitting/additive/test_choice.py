"""The plain call chooses a family that is never clearly worse than a measurement."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import allowing, real, thirds

import unbend

pytestmark = allowing("")


def test_zeros_and_ones_get_chances():
    table = real("ISLR", "Default")
    table["default"] = (table["default"] == "Yes") * 1
    model = unbend.fit(table, "default")
    chances = model.predict(table)
    assert model.family == "binary"
    assert 0 < chances.min() < chances.max() < 1
    assert chances.sum() == pytest.approx(333, rel=0.01)


def test_none_is_auto(run, tmp_path):
    x = np.linspace(0, 2, 200)
    table = {"x": x, "y": np.random.default_rng(0).poisson(np.exp(x - 1))}
    first, second = unbend.fit(table, "y", family=None), unbend.fit(table, "y", family="auto")
    assert first.family == "count"
    assert_array_equal(first.predict(table), second.predict(table))
    np.savetxt(tmp_path / "t.csv", np.c_[x, table["y"]], delimiter=",", header="x,y", comments="")
    assert "The family is count" in run("fit", tmp_path / "t.csv", "--target", "y")[1]


@pytest.mark.parametrize("options", [{"response": "identity"}, {"remainder": True}])
def test_an_option_for_measurements_makes_numbers_one(options):
    x = np.linspace(0, 2, 100)
    y = np.random.default_rng(0).poisson(np.exp(x - 1))
    assert unbend.fit({"x": x}, y, **options).family == "continuous"


@pytest.mark.parametrize(
    ("name", "target"),
    [("Ecdat/BudgetUK", "wcloth"), ("drc/etmotc", "dose1"), ("heplots/Bees", "time")],
)
def test_a_target_that_is_sometimes_0_is_no_worse_than_as_a_measurement(name, target):
    old, new = thirds(real(*name.split("/")), 0)
    ours, plain = (
        unbend.fit(old, target, family=family).evaluate(new, level=0.9)
        for family in ("auto", "continuous")
    )
    assert ours["coverage"] >= 0.85
    assert ours["rmse"] <= 1.1 * plain["rmse"]


def test_a_set_point_that_is_sometimes_0_is_a_measurement():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 6, 300) * 1.0
    model = unbend.fit({"x": x + rng.normal(0, 0.05, 300), "y": 20 * x}, "y")
    assert abs(model.predict({"x": [1, 4]}) - [20, 80]).max() < 2


def test_a_constant_number_of_successes_is_fitted():
    trials = np.arange(20, 100, 2)
    model = unbend.fit({"x": np.log(trials), "n": trials, "y": np.full(40, 10)}, "y", trials="n")
    chances = model.predict_proba({"x": np.log([25, 80]), "n": [1, 1]})[:, 1]
    assert chances == pytest.approx([10 / 25, 10 / 80], rel=0.15)
