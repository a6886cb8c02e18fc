"""`effect`, `profile` and `explain`: against `predict`, closed forms and planted answers."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import (
    CARS,
    FAMILIES,
    PLAIN,
    allowing,
    drifting,
    extrapolates,
    family_table,
    mixed,
    real,
    unchecked,
)

import unbend
from unbend import DataWarning, InputError


def setting(data, name, value):
    return {**data, name: np.full(len(data["y"]), value)}


def test_a_straight_line_has_the_interval_of_least_squares():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    z, x = rng.normal(size=(2, 200))
    on = z + rng.normal(size=200) > 0
    data = {"x": x + z, "z": z, "on": on, "y": 2 * x + 3 * z + 4 * on + rng.normal(size=200)}
    model = unbend.fit(data, "y", linear=["x", "z"], response="identity", **PLAIN)
    ends = sm.OLS(data["y"], np.column_stack([x + z, on, z, 1 + 0 * z])).fit().conf_int()
    for (column, *at), expected in zip([("x", 0, 1), ("on", False, True)], ends, strict=False):
        found = model.effect(column, *at)
        assert [found.lower, found.upper] == pytest.approx(expected, abs=0.03)
        assert found.upper - found.lower == pytest.approx(np.ptp(expected), rel=0.03)


def simulated(kind, rng, n=300):
    """A table, the options to fit it, and the true mean as a function of x."""
    x, z = rng.uniform(0, 1, (2, n))
    data, options, noise = {"x": x, "z": z}, {}, rng.normal(size=n)
    match kind:
        case "log":
            y, mean = np.exp(x + z + 0.6 * noise), lambda x: np.exp(x + z + 0.18)
        case "pair":
            y, mean = 4 * x * z**2 + 0.3 * noise, lambda x: 4 * x * z**2
        case "groups":
            data["g"], options = np.arange(n) % 15, {"groups": "g"}
            data["x"] = x = np.linspace(0, 1, 15)[data["g"]]
            y, mean = 2 * x + rng.normal(size=15)[data["g"]] + noise, lambda x: 2 * x + 0 * z
        case "binary":
            y, mean = rng.random(n) < expit(3 * x - 3 * z), lambda x: expit(3 * x - 3 * z)
    return data | {"y": y}, options, mean


@pytest.mark.slow
@allowing("")
@pytest.mark.parametrize(
    ("kind", "tables"), [("log", 30), ("pair", 20), ("groups", 24), ("binary", 30)]
)
@unchecked
def test_intervals_hold(kind, tables):
    """A small twin of benchmarks/effects.py. The errors must be of the size that is claimed."""
    scores = []
    for seed in range(tables):
        data, options, mean = simulated(kind, np.random.default_rng(seed))
        found = unbend.fit(data, "y", **options).effect("x", 0.2, 0.8)
        error = found.estimate - np.mean(mean(0.8) - mean(0.2))
        scores.append(error / (found.upper - found.estimate))
    assert np.mean(np.abs(scores) < 1) >= 0.9
    assert 0.25 < np.sqrt(np.mean(np.square(scores))) < 0.65  # 0.51, if they are exactly right


@allowing("")
@pytest.mark.parametrize("name", [*FAMILIES, "continuous", "binary"])
def test_every_family_answers_as_predict_does(name):
    rng, data = np.random.default_rng(1), mixed(300)
    eta = data["a"] * (1 + data["b"]) / 2 + (data["kind"] == "p")
    if name in FAMILIES:
        data |= family_table(name, rng, eta)[0]
    else:
        y = np.exp(eta / 2 + rng.normal(size=300) * (3 + data["a"]) / 6)
        data["y"] = y > 1 if name == "binary" else y
    model = unbend.fit(data, "y", **FAMILIES.get(name, {}), interactions=[("a", "b")])
    which = {"of_class": 1} if name in ("categorical", "ordinal") else {}

    def answer(rows):
        if which:
            return model.predict_proba(rows)[:, 1]
        return model.predict_dist(rows).median() if name == "lifetime" else model.predict(rows)

    low, high = (answer(setting(data, "a", value)).mean() for value in (-1, 1))
    found = model.effect("a", -1, 1, **which)
    assert found.lower < found.estimate < found.upper
    assert found.estimate == pytest.approx(high - low)
    assert model.effect("a", -1, 1, ratio=True, **which).estimate == pytest.approx(high / low)
    few = {k: own[:7] for k, own in data.items()}
    table = model.profile("kind", data={k: v for k, v in few.items() if k != "kind"}, **which)
    assert_allclose(table["mean"], [answer(setting(few, "kind", k)).mean() for k in table["kind"]])
    assert np.all((table["lower"] >= 0) & (table["lower"] < table["mean"]))
    why = model.explain(data, **which)
    assert_allclose(why.baseline + sum(why.terms.values()), answer(data), atol=1e-9)
    assert {*why.terms} - {"n", "e"} == {"a", "b", "kind", "noise"}
    assert np.std(why.terms["noise"]) < np.std(why.terms["a"]) / 4


def test_under_a_log_the_shares_are_in_proportion_to_the_terms():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    model = unbend.fit(x, np.exp(x @ [1, -0.5] + rng.normal(0, 0.1, 3000)), response="log", **PLAIN)
    new = np.array([[1, 1], [1, 2], [-1, 0.5]])  # in the second, the terms cancel
    why, terms = model.explain(new), new * [1, -0.5]
    slopes = [np.expm1(0.5) / 0.5, 1, np.expm1(-1.25) / -1.25]
    assert_allclose([*why.terms.values()], terms.T * slopes, atol=0.05)


@allowing("")
def test_groups_and_drift_have_their_shares():
    table = real("lme4", "sleepstudy")
    model = unbend.fit(table, "Reaction", groups="Subject")
    found = model.effect("Days", 0, 9)  # lme4 gives 10.47 ± 1.55 a day
    assert (found.lower, found.estimate, found.upper) == pytest.approx((65, 94, 124), abs=10)
    assert model.effect("Subject", 309, 337).lower > 100
    why = model.explain({"Days": [3, 3], "Subject": [337, 1]})
    assert why.terms["Subject"][0] > 20 * abs(why.terms["Subject"][1])
    data = drifting(np.random.default_rng(0), 0.9, 200)
    model, new = unbend.fit(data, "y", time="t"), {"x": [0], "useless": [0], "t": [200]}
    why = model.explain(new)
    assert why.baseline + sum(why.terms.values()) == pytest.approx(model.predict(new))
    assert abs(why.terms["t (drift)"][0]) > 0.1


def test_the_kept_rows_stand_for_a_large_table_with_its_weights_and_updates(tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 2, (2, 20_000))
    data = {"x": x, "z": z, "w": 1 + 9 * (z > 1), "y": np.exp(x + z + rng.normal(0, 0.1, 20_000))}
    unbend.fit(data, "y", weights="w", **PLAIN).save(tmp_path / "m")
    model, rise = unbend.load(tmp_path / "m"), np.exp(1.5) - np.exp(0.5)
    found, true = (
        model.effect("x", 0.5, 1.5),
        rise * np.average(np.exp(z + 0.005), weights=data["w"]),
    )
    assert [found.lower, found.upper] == pytest.approx([true, true], rel=0.02)
    model.update(data | {"w": 11 - data["w"]})
    assert model.effect("x", 0.5, 1.5).estimate == pytest.approx(rise * np.exp(z).mean(), rel=0.02)


def test_bad_questions():
    model = unbend.fit(mixed(), "y")
    for ask, message in [
        (lambda: model.effect("A", 0, 1), "Did you mean 'a'"),
        (lambda: model.effect("kind", "p", "s"), "no level 's'"),
        (lambda: model.effect("a", None, 1), "never missing"),
        (lambda: model.effect("a", [0, 1], 1), "one value"),
        (lambda: model.effect("a", -0.8, 1, ratio=True), "needs a positive mean y"),
        (lambda: model.profile("a", of_class=1), "has no classes"),
        (lambda: unbend.fit(mixed(), "kind").explain(mixed()), "Give `of_class`.*'p', 'q', 'r'"),
    ]:
        with pytest.raises(InputError, match=message):
            ask()
    with pytest.warns(DataWarning, match="5 of 'a' is outside"):
        model.effect("a", 0, 5)


@extrapolates
def test_the_command_line(run, tmp_path):
    model = unbend.fit(CARS, "mpg", exclude=["name"])
    model.save(saved := tmp_path / "m", rows=True)
    found = json.loads(run("effect", saved, "weight", 2000, 3000, "--ratio", "--json")[1])
    assert found["estimate"] == model.effect("weight", 2000, 3000, ratio=True).estimate
    assert "rather than -5" in run("effect", saved, "acceleration", "-5", 10, "--data", CARS)[1]
    assert run("effect", saved, "origin")[1].startswith("origin,mean,lower,upper\nEurope,")
    assert run("effect", saved, "weight", 1)[0] == 2
    found = json.loads(run("predict", saved, CARS, "--explain", "--json")[1])
    parts = [own for name, own in found.items() if name.startswith(("mpg_by_", "mpg_baseline"))]
    assert_allclose(np.sum(parts, axis=0), found["mpg_mean"])
    assert run("export", saved, tmp_path / "m.sql", "--table", "cars")[0] == 0
    assert 'FROM "cars"' in (tmp_path / "m.sql").read_text()
