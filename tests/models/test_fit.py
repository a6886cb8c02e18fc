import copy

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    PLAIN,
    allowing,
    correlation,
    extrapolates,
    mixed,
    neighbours,
    public,
    real,
    rows,
)
from twins import dense_features, dense_posterior

import unbend
from unbend import DataWarning, InputError


def test_fit_and_update_match_the_dense_posterior():
    data = mixed(300)
    model = unbend.fit(rows(data, slice(200)), "y", response="identity", **PLAIN)
    model.update(rows(data, slice(200, 201)))
    model.update({k: v[201:] for k, v in data.items() if k != "y"}, data["y"][201:])

    gam = model._state
    design = gam.eta["mean"].design
    features = dense_features(design, {v.name: v.read(data[v.name]) for v in gam.schema.variables})
    precision = np.repeat(gam.learned["mean"].precision, design.blocks)
    w, covariance, edf = dense_posterior(features, data["y"], precision)
    matrix = np.column_stack([features, np.ones(300)])
    noise = np.sum((data["y"] - matrix @ w) ** 2) / (300 - edf)
    scale = np.sqrt(noise * (1 + np.sum(matrix @ covariance * matrix, axis=1)))

    predicted = model.predict_dist(data)
    assert model.n_rows == 300
    assert_allclose(predicted.mean(), matrix @ w, atol=1e-7)
    assert_allclose(predicted.scale / gam.family.width, scale, rtol=1e-6)
    assert_allclose(predicted.dof, 300 - edf)
    assert model.diagnostics["n_rows"] == 300


def test_strong_straight_effects_are_those_of_statsmodels():
    table, columns = real("datasets", "quakes"), ["mag", "depth"]
    theirs = smf.ols("stations ~ mag + depth", table).fit()
    ours = unbend.fit(
        table, "stations", features=columns, linear=columns, response="identity", **PLAIN
    )
    for name in columns:
        x = table[name].mean() + 1
        lower, upper = ours.terms[name].band(x)
        assert abs(ours.terms[name](x) - theirs.params[name]) < 0.25 * theirs.bse[name]
        assert (upper - lower) / (2 * 1.962) == pytest.approx(theirs.bse[name], rel=0.02)


@extrapolates
def test_bands_and_intervals_cover():
    bands, intervals = [], []
    for seed in range(25):
        data = mixed(400, seed)
        model = unbend.fit(data, "y")
        scale = (model.response(2.0) - model.response(-1.0)) / 3
        for name, shape in [
            ("a", np.sin(2 * data["a"])),
            ("b", data["b"] ** 2 / 2),
            ("noise", 0 * data["b"]),
        ]:
            lower, upper = model.terms[name].band(data[name])
            truth = scale * (shape - shape.mean())
            bands.append(np.mean((lower <= truth) & (truth <= upper)))
        intervals.append(model.evaluate(mixed(1000, 100 + seed), level=0.9)["coverage"])
    assert np.reshape(bands, (-1, 3)).mean(axis=0).min() >= 0.9
    assert 0.87 <= np.mean(intervals) <= 0.93


@pytest.mark.parametrize(
    ("name", "inverse"),
    [
        ("identity", lambda z: z),
        ("log", np.exp),
        ("sqrt", np.square),
        ("reciprocal", np.reciprocal),
    ],
)
def test_a_simple_response_is_found_and_named(name, inverse):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (600, 2))
    model = unbend.fit(x, inverse(x.sum(axis=1) + 0.2 * rng.normal(size=600)))
    assert model.response.closest == name
    assert [term.closest for term in model.terms.values()] == ["identity", "identity"]


def test_a_response_with_no_name_is_recovered_and_inverts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    z = x.sum(axis=1) + 0.3 * rng.normal(size=3000)
    model = unbend.fit(x, np.sinh(z))
    assert correlation(model.response(np.sinh(z)), z) > 0.998
    assert model.response.closest is None
    y = np.linspace(-500, 500, 1001)
    assert_allclose(model.response.inverse(model.response(y)), y, atol=1e-8)
    median = model.response.inverse(model.intercept + model.transform(x).sum(axis=1))
    assert_allclose(model.predict_quantiles(x, [0.5])[:, 0], median, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_a_power_law_over_six_orders_is_close_to_log(seed):
    rng = np.random.default_rng(seed)
    x = 10 ** rng.uniform(-3, 3, 60)
    model = unbend.fit({"x": x}, x**0.75 * np.exp(0.5 * rng.normal(size=60)))
    assert model.response.closest == model.terms["x"].closest == "log"
    assert "close to log" in str(model)


@pytest.mark.parametrize(("response", "factor"), [("auto", 1.2), ("log", 2)])
@neighbours
def test_volve_permeability(response, factor):
    core = np.genfromtxt(public("field/volve_core.csv"), delimiter=",", names=True)
    model = unbend.fit(public("field/volve_core.csv"), "CKHG", features=["CPOR"], response=response)
    core = core[np.isfinite(core["CKHG"])]
    predicted = model.predict_dist(core)
    assert model.n_rows == 557
    assert correlation(model.response(core["CKHG"]), np.log(core["CKHG"])) > 0.99
    assert predicted.interval(0.999)[0].min() > 0
    assert 1 / factor < predicted.mean().mean() / core["CKHG"].mean() < factor


@extrapolates
def test_theta_keeps_rising_where_ace_folds():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 6000)
    y = x * rng.normal(size=6000)
    model = unbend.fit({"x": x[:2000]}, y[:2000])
    scores = model.evaluate({"x": x[2000:]}, y[2000:], level=0.9)
    assert np.all(np.diff(model.response(np.linspace(-4, 4, 200))) > 0)
    assert 0.87 <= scores["coverage"] <= 0.93
    assert scores["r2"] > -0.01


@extrapolates
def test_evaluate_matches_its_definitions(small_chunks):
    model, test = unbend.fit(mixed(), "y"), mixed(300, 1)
    predicted, y = model.predict_dist(test), test["y"]
    lower, upper = predicted.interval()
    error = np.mean((predicted.mean() - y) ** 2)
    small_chunks()
    assert model.evaluate(test) == pytest.approx(
        {
            "rmse": error**0.5,
            "r2": 1 - error / y.var(),
            "nll": -predicted.logpdf(y).mean(),
            "coverage": np.mean((lower <= y) & (y <= upper)),
        }
    )


@pytest.mark.parametrize("novel", [{"kind": "new"}, {"a": np.nan}])
def test_a_value_never_met_widens_the_interval(novel):
    model, row = unbend.fit(mixed(), "y"), {"a": 0, "b": 0, "kind": "q", "noise": 0}
    with pytest.warns(DataWarning, match="given the average effect"):
        assert model.predict_dist(row | novel).std() > 2 * model.predict_dist(row).std()


def test_update_learns_a_new_level_and_a_first_missing_value():
    model, more = unbend.fit(mixed(), "y", response="identity"), mixed(600, 1)
    new = (more["kind"] == "r") & (more["noise"] > 0)
    more["kind"][new], more["y"][new] = "s", more["y"][new] + 1
    more["noise"][:100], more["y"][:100] = np.nan, more["y"][:100] - 1
    model.update(more)
    assert_allclose(np.diff(model.terms["kind"](["r", "s"])), 1, atol=0.15)
    assert_allclose(np.diff(model.terms["noise"]([0, np.nan])), -1, atol=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.nan}, "NaN"),
        ({"y": -1.0}, "positive target"),
        ({"a": np.inf}, "infinity"),
        ({"b": "x"}, "text"),
    ],
)
def test_a_refused_update_leaves_the_model_as_it_was(change, message):
    data = mixed() | {"y": np.exp(mixed()["y"])}
    model = unbend.fit(data, "y", response="log")
    before = copy.deepcopy(model)
    with pytest.raises(InputError, match=message):
        model.update({"a": 0, "b": 0, "kind": "new", "noise": 0, "y": 1} | change)
    assert model.to_dict() == before.to_dict()
    assert_array_equal(model.predict(data), before.predict(data))


def test_dates_and_booleans_work_as_they_come():
    rng = np.random.default_rng(0)
    day, flag = np.arange(700), rng.random(700) < 0.5
    data = {"day": np.datetime64("2020-01-01") + day, "flag": flag}
    model = unbend.fit(data, day / 100 + 2 * flag + 0.1 * rng.normal(size=700), response="identity")
    assert_allclose(np.diff(model.terms["flag"]([False, True])), 2, atol=0.03)
    assert_allclose(np.diff(model.terms["day"](["2020-02-01", "2021-02-01"])), 3.66, atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": np.arange(400).astype("datetime64[D]")}, "holds dates.*`ace`"),
        ({"response": "log"}, "positive target"),
        ({"response": "cube"}, "'auto', 'identity', 'log'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        unbend.fit(mixed(), **{"target": "y"} | options)


@pytest.mark.slow
@extrapolates
@allowing("the model rules out", "cannot tell these effects apart")
@pytest.mark.parametrize(("n", "width"), [(12, 8), (20, 10)])
def test_a_small_wide_table_is_not_interpolated(n, width):
    held = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n + 300, width))
        y = 5 + 3 * x[:, 0] + 0.3 * rng.normal(size=len(x))
        held.append(unbend.fit(x[:n], y[:n]).evaluate(x[n:], y[n:], level=0.9)["coverage"])
    assert np.mean(held) >= 0.85
    assert min(held) >= 0.5


def test_the_effect_of_being_missing_is_told():
    rng = np.random.default_rng(0)
    x, y = rng.random(1000), rng.normal(0, 0.3, 1000)
    x[::5], y[::5] = np.nan, y[::5] + 2
    model = unbend.fit({"x": x, "y": y}, "y", response="identity")
    assert model.terms["x"].missing == pytest.approx(2 * 0.8, abs=0.05)
    assert "x matters most. With x = (missing) rather than" in str(model)
    assert "higher where missing" in str(model)


def test_an_update_from_a_changed_process_warns():
    model, later = unbend.fit(mixed(1000), "y", response="identity"), mixed(500, seed=1)
    with pytest.warns(unbend.DataWarning, match="process has changed"):
        model.update(later | {"y": later["y"] + 5})
