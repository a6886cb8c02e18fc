import csv
import io
import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support import allowing, correlation, extrapolates, real, rows, seeds

import unbend
from unbend import DataWarning, InputError
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.likelihoods.binary import Binary

SHAPES = {"a": lambda a: 1.5 * np.sin(2 * a), "b": lambda b: b**2 / 2, "noise": lambda x: 0 * x}


def coins(n, seed=0, pair=0.0, base=-1.0):
    """A table of yes or no, and each row's true probability."""
    rng = np.random.default_rng(seed)
    data = dict(zip(SHAPES, rng.uniform(-2, 2, (3, n)), strict=True))
    kind = rng.integers(0, 3, n)
    odds = sum(f(data[name]) for name, f in SHAPES.items()) + 0.8 * (kind - 1)
    p = expit(base + odds + pair * data["a"] * data["b"])
    y = np.where(rng.random(n) < p, "yes", "no")
    return data | {"kind": np.array(["p", "q", "r"])[kind], "y": y}, p


def test_default_on_credit_cards():
    table = real("ISLR", "Default")
    model = unbend.fit(table, "default")
    p = model.predict(table)
    assert (model.family, model.classes) == ("binary", ["No", "Yes"])
    assert 0 < p.min() < p.max() < 1
    assert p.sum() == pytest.approx(333, abs=0.05)

    # James et al., An Introduction to Statistical Learning, table 4.3.
    term = unbend.fit(table, "default", linear=["balance", "income"]).terms["balance"]
    x = table["balance"].mean() + 1000
    assert term(x) / 1000 == pytest.approx(0.005737, rel=0.005)
    assert np.diff(term.band(x)) / (2 * 1.96 * 1000) == pytest.approx(0.000232, rel=0.02)


def test_strong_straight_effects_are_those_of_statsmodels():
    table = real("carData", "Wells").sample(frac=1, random_state=0)  # they come by village
    table = table.assign(y=lambda t: 1 * (t["switch"] == "yes"))
    theirs = smf.logit("y ~ arsenic + distance", table).fit(disp=0)
    columns = ["arsenic", "distance"]
    ours = unbend.fit(table, "switch", features=columns, linear=columns, interactions=0)
    for name in columns:
        x = table[name].mean() + 1
        lower, upper = ours.terms[name].band(x)
        assert abs(ours.terms[name](x) - theirs.params[name]) < 0.2 * theirs.bse[name]
        assert (upper - lower) / (2 * 1.96) == pytest.approx(theirs.bse[name], rel=0.02)
    assert ours.evaluate(table)["nll"] == pytest.approx(-theirs.llf / len(table), abs=1e-4)


@extrapolates
@pytest.mark.parametrize(("n", "tables"), [(300, 20), (3000, 8)])
def test_probabilities_are_calibrated_and_bands_hold(n, tables):
    held, predicted, truth, pairs = [], [], [], 0
    for seed in range(tables):
        data, (new, p) = coins(n, seed)[0], coins(500, 100 + seed)
        model = unbend.fit(data, "y")
        for name, f in SHAPES.items():
            lower, upper = model.terms[name].band(data[name])
            shape = f(data[name]) - f(data[name]).mean()
            held.append(np.mean((lower <= shape) & (shape <= upper)))
        predicted.append(model.predict(new))
        truth.append(p)
        pairs += len(model.interactions)
    predicted, truth = np.ravel(predicted), np.ravel(truth)
    fifths = np.array_split(np.argsort(predicted), 5)
    assert max(abs(predicted[k].mean() - truth[k].mean()) for k in fifths) < 0.03
    assert np.reshape(held, (-1, 3)).mean(axis=0).min() >= 0.9
    assert pairs == 0


@extrapolates
def test_a_pair_is_found_and_the_checks_foretell_new_rows():
    data, new = coins(3000, pair=1)[0], coins(20_000, 1, pair=1)[0]
    model = unbend.fit(data, "y")
    assert model.interactions == [("a", "b")]
    assert correlation(model.terms["a:b"](data["a"], data["b"]), data["a"] * data["b"]) > 0.97
    told, p = model.diagnostics, model.predict(new)
    assert told["log_loss"] == pytest.approx(model.evaluate(new)["nll"], abs=0.025)
    assert told["auc"] == pytest.approx(roc_auc_score(new["y"], p), abs=0.02)
    assert told["brier"] == pytest.approx(np.mean((p - (new["y"] == "yes")) ** 2), abs=0.01)
    assert_allclose(told["reliability"]["actual"], told["reliability"]["predicted"], atol=0.07)


@pytest.mark.parametrize(
    ("classes", "family"),
    [(["no", "yes"], None), ([False, True], None), ([0, 1], "auto"), ([-1.5, 2], "binary")],
)
def test_any_two_values_give_one_model(classes, family):
    data = coins(200)[0]
    model = unbend.fit(
        data | {"y": np.array(classes)[1 * (data["y"] == "yes")]}, "y", family=family
    )
    both = model.predict_proba(data)
    assert model.classes == classes
    assert ("since y has only two values" in str(model)) == (family != "binary")
    assert_allclose(both.sum(axis=1), 1)
    assert_allclose(both[:, 1], unbend.fit(data, "y").predict(data))
    assert_array_equal(model.predict_dist(data).pmf(classes[0]), both[:, 0])


def test_two_numbers_are_classes_unless_asked():
    data = coins(200)[0]
    data["y"] = 1 * (data["y"] == "yes")
    assert unbend.fit(data, "y").classes == [0, 1]
    model = unbend.fit(data, "y", family="continuous")
    assert (model.family, model.classes, model.warnings) == ("continuous", None, [])
    with pytest.raises(InputError, match="no classes"):
        model.predict_proba(data)


@pytest.mark.slow
@given(seeds)
def test_swapping_the_classes_and_repeating_rows_by_weight_change_nothing(seed):
    data, weights = coins(150, seed)[0], np.random.default_rng(seed).integers(1, 4, 150)
    p = unbend.fit(data, "y", weights=weights).predict(data)
    repeated = rows(data | {"y": data["y"] == "no"}, np.repeat(np.arange(150), weights))
    assert_allclose(unbend.fit(repeated, "y").predict(data), 1 - p, atol=1e-6)


@extrapolates
def test_updates_and_passes_reach_the_fit_of_all_rows(monkeypatch, small_chunks, tmp_path):
    data, new = coins(8000)[0], coins(300, 1)[0]
    whole = unbend.fit(data, "y").predict(new)
    unbend.fit(rows(data, slice(2000)), "y").save(tmp_path / "m")
    model = unbend.load(tmp_path / "m")
    before = np.std(model.predict(new) - whole)
    model.update(rows(data, slice(2000, None)))
    assert np.std(model.predict(new) - whole) < min(0.01, before / 3)
    assert model.predict(data).sum() == pytest.approx(np.sum(data["y"] == "yes"), rel=0.005)

    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 1000)
    small_chunks(3000)
    assert np.std(unbend.fit(data, "y").predict(new) - whole) < 0.005


@allowing("process has changed")
def test_an_update_that_contradicts_the_model_converges():
    """Newton's first step overshoots by far here, and must be halved."""
    data = coins(2000, base=-5)[0]
    data["y"][data["kind"] == "r"] = "yes"
    model = unbend.fit(data, "y")
    more = {"a": -0.8, "b": 0.0, "noise": 0.0, "kind": "new", "y": "yes"}
    model.update({name: [value] * 50 for name, value in more.items()})
    assert 0.9 < model.predict(more)[0] < 0.999


def test_separated_classes_are_finite_and_warned_of():
    x = np.random.default_rng(0).normal(size=200)
    with pytest.warns(DataWarning, match="'x' most of all, separate"):
        model = unbend.fit({"x": x}, x > 0)
    low, middle, high = model.predict({"x": [-1, 0, 1]})
    assert 0 < low < 0.01
    assert 0.25 < middle < 0.75
    assert 0.99 < high < 1


@pytest.mark.parametrize(("n", "events"), [(10_000, 5), (100, 1)])
def test_rare_events_keep_their_total_and_are_warned_of(n, events):
    x = np.random.default_rng(0).normal(size=(n, 3))
    with pytest.warns(DataWarning, match=f"True in only {events} row"):
        model = unbend.fit(x, np.arange(n) < events)
    assert model.predict(x).sum() == pytest.approx(events, rel=0.02)
    assert model.interactions == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "a", "family": "binary"}, "'a' holds 200 different values"),
        ({"target": "kind", "family": "binary"}, "'kind' holds 3 different"),
        ({"family": "continuous"}, "holds numbers, and 'y' does not"),
        ({"response": "log"}, "log odds"),
        ({"family": "binomial"}, "'auto', 'binary', .*'continuous'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        unbend.fit(coins(200)[0], **{"target": "y"} | options)


def test_a_third_class_is_refused_at_its_row(monkeypatch):
    data = coins(3000)[0]
    model, more = unbend.fit(data, "y"), rows(data, slice(5))
    more["y"] = np.array(["no", "yes", "no", "maybe", "no"])
    for call in (model.update, model.evaluate):
        with pytest.raises(InputError, match=r"none of its classes \('no', 'yes'\) at row 3"):
            call(more)
    assert model.n_rows == 3000

    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 100)
    y = np.where(np.arange(3000) == 1234, 0.5, data["y"] == "yes")
    with pytest.raises(InputError, match="at row 1234"):
        unbend.fit(data | {"y": y}, "y", family="binary")


def test_the_distribution_is_scipys_bernoulli():
    located = np.array([[-6.0, 0.3, 2.0], [1.0, 0.0, 9.0]])
    ours = Binary().distribution(located, {"mean": LinearPredictor.constant(0.0)})
    p = [stats.norm(-6).expect(expit), expit(0.3), stats.norm(2, 3).expect(expit)]
    theirs, y, q = stats.bernoulli(p), np.c_[[-1, 0, 0.5, 1, 2]], np.c_[[0.05, 0.5, 0.999]]
    for method, at in [("pmf", y), ("logpmf", y), ("cdf", y), ("sf", y), ("ppf", q), ("isf", q)]:
        assert_allclose(getattr(ours, method)(at), getattr(theirs, method)(at), rtol=1e-4)
    assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], rtol=1e-4)
    assert_allclose(ours.rvs((20_000, 3), rng=0).mean(axis=0), p, atol=0.01)


def test_the_command_line(run, tmp_path):
    table = real("carData", "TitanicSurvival")
    table.to_csv(path := tmp_path / "ship.csv", index=False)
    files = "--model", tmp_path / "m", "--report", tmp_path / "m.html"
    facts = json.loads(run("fit", path, "--target", "survived", "--json", *files)[1])
    assert (facts["family"], facts["classes"]) == ("binary", ["no", "yes"])
    assert "Reliability" in (tmp_path / "m.html").read_text(encoding="utf-8")
    found = list(csv.DictReader(io.StringIO(run("predict", tmp_path / "m", path)[1])))
    assert list(found[0])[-3:] == ["survived_class", "survived_p_no", "survived_p_yes"]
    p = np.array([float(row["survived_p_yes"]) for row in found])
    assert_allclose(p, unbend.fit(table, "survived").predict(table), atol=1e-9)
    assert [row["survived_class"] for row in found] == np.where(p > 0.5, "yes", "no").tolist()
    assert run("update", tmp_path / "m", path)[0] == 0
    assert unbend.load(tmp_path / "m").n_rows == 2 * len(table)


@pytest.mark.slow
@allowing("")
def test_bands_hold_a_weak_wave_in_a_small_table():
    grid, held = np.linspace(-1.9, 1.9, 20), []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        x, z = rng.uniform(-2, 2, 200), rng.normal(size=200)
        model = unbend.fit({"x": x, "z": z}, rng.random(200) < expit(np.sin(1.5 * x) + z / 2))
        lower, upper = model.terms["x"].band(grid)
        truth = np.sin(1.5 * grid) - np.sin(1.5 * x).mean()
        held.append((lower < truth) & (truth < upper))
    assert np.mean(held) >= 0.91
