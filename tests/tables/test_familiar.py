"""New combinations of usual values, and columns whose unit has changed."""

import numpy as np
import pandas as pd
import pytest
from support import CARS, PLAIN, allowing, extrapolates, real

import unbend
from unbend import DataWarning


def planted(kind, rng, n):
    """Ordinary rows, and the values of an odd one."""
    a, b, e = rng.normal(size=(3, n))
    turn, share = rng.uniform(0, 2 * np.pi, n), rng.dirichlet([2, 2, 2], n).T
    sex = rng.choice(["f", "m"], n)
    columns, odd = {
        "line": ({"a": a, "b": a + 0.2 * b}, {"a": 1.2, "b": -1.2}),
        "ring": ({"a": np.cos(turn) + e / 30, "b": np.sin(turn) + b / 30}, {"a": 0, "b": 0}),
        "mixture": (dict(zip("abc", share, strict=True)), {"a": 0.4, "b": 0.4, "c": 0.4}),
        "levels": ({"a": a, "sex": sex, "on": (sex == "f") & (b > 0)}, {"sex": "m", "on": True}),
    }[kind]
    columns |= {f"noise{k}": noise for k, noise in enumerate(rng.normal(size=(5, n)))}
    table = pd.DataFrame(columns).assign(y=columns["a"] + rng.normal(0, 0.1, n))
    return table, table[:1].assign(**odd, **dict.fromkeys([*columns][-5:], 0.0))


@extrapolates
@allowing("collinear")
@pytest.mark.parametrize("kind", ["line", "ring", "mixture", "levels"])
def test_a_new_combination_is_marked_and_ordinary_rows_are_not(kind):
    rng = np.random.default_rng(0)
    (table, odd), new = planted(kind, rng, 1000), planted(kind, rng, 5000)[0]
    model = unbend.fit(table, "y", **PLAIN)
    assert (model.outside(odd)[0], model.outside(odd, joint=True)[0]) == (False, True)
    assert model.outside(new, joint=True).mean() < 0.03
    assert unbend.fit_linear(table, "y").outside(odd, joint=True)[0]
    model.predict(new)
    with pytest.warns(DataWarning, match="1 row, usual values.*far from any.*row 50"):
        model.predict(pd.concat([table[:50], odd], ignore_index=True))


@allowing("")
@pytest.mark.parametrize(
    ("package", "name", "target"),
    [("ggplot2", "diamonds", "price"), ("mosaicData", "SaratogaHouses", "price")],
)
def test_ordinary_rows_of_real_tables(package, name, target):
    table = real(package, name).sample(1700, random_state=0)
    model, new = unbend.fit(table[:1000], target, **PLAIN), table[1000:]
    assert 0 < np.mean(model.outside(new, joint=True) & ~model.outside(new)) < 0.02


@allowing("far from any")
def test_an_update_makes_its_rows_familiar():
    table, odd = planted("line", np.random.default_rng(0), 300)
    model = unbend.fit(table, "y", **PLAIN)
    model.update(table.assign(b=-table.b))
    assert not model.outside(odd, joint=True)[0]


@extrapolates
def test_a_changed_unit_is_named_and_unusual_rows_are_not():
    cars = pd.read_csv(CARS).drop(columns="name").dropna()
    model = unbend.fit(cars, "mpg", **PLAIN)
    with pytest.warns(DataWarning, match=r"'weight' are about 2\.2 times as small.*unit"):
        model.predict(cars.assign(weight=cars.weight * 0.4536))
    with pytest.warns(DataWarning, match="'displacement' are about .* as small"):
        model.predict(cars[:1].assign(displacement=5.0))
    for rows in (cars.nlargest(30, "weight"), cars.nsmallest(30, "horsepower"), cars[:3]):
        model.predict(rows)
