"""What `ace` and `fit` must both get right."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from support import allowing, correlation, extrapolates, factors, mixed, rows, seeds

import unbend
from unbend import DataWarning, InputError

pytestmark = pytest.mark.parametrize("analyse", [unbend.ace, unbend.fit])


def test_shapes_are_recovered_and_noise_shrinks_away(analyse):
    data = mixed(1500)
    result = analyse(data, "y")
    columns = result.transform(data)
    assert list(result.terms) == ["a", "b", "kind", "noise"]
    assert correlation(columns[:, 0], np.sin(2 * data["a"])) > 0.995
    assert correlation(columns[:, 1], data["b"] ** 2) > 0.995
    assert_allclose(columns.mean(axis=0), 0, atol=1e-9)
    # The variances are 0.44, 0.36, 0.67 and 0, and the noise's is 0.09.
    assert_allclose([t.importance for t in result.terms.values()], [0.28, 0.23, 0.43, 0], atol=0.03)
    assert [t.closest for t in result.terms.values()] == [None, "square", None, None]


def test_chunks_and_threads_change_nothing(analyse, small_chunks, monkeypatch):
    data = rows(mixed(900), np.argsort(mixed(900)["kind"]))
    whole = analyse(data, "y").transform(data)
    small_chunks()
    for threads in (1, 5):
        monkeypatch.setattr("unbend.passes.threads.n_threads", lambda threads=threads: threads)
        assert_allclose(analyse(data, "y").transform(data), whole, atol=1e-8)


def test_a_table_larger_than_the_sample_uses_every_row(analyse):
    data = mixed(150_000)
    data["kind"][-1], data["a"][70_001] = "z", 2.5
    result = analyse(data, "y")
    assert result.n_rows == 150_000
    assert "z" in result.terms["kind"].table()["kind"]
    assert result.terms["a"].table()["a"][-1] == 2.5
    assert correlation(result.terms["a"](data["a"]), np.sin(2 * data["a"])) > 0.9999


@pytest.mark.slow
@given(seed=seeds, factor=factors)
def test_units_and_offsets_do_not_matter(analyse, seed, factor):
    data = mixed(200, seed)
    moved = data | {
        "a": data["a"] + 1.7e9,
        "b": data["b"] * -factor,
        "y": (data["y"] - 50) * factor,
    }
    before, after = analyse(data, "y").transform(data), analyse(moved, "y").transform(moved)
    assert_allclose(after / after.std(), before / before.std(), atol=1e-3)


@pytest.mark.slow
@given(seed=seeds)
def test_row_order_and_level_names_do_not_matter(analyse, seed):
    data, order = mixed(200, seed), np.random.default_rng(seed).permutation(200)
    renamed = data | {"kind": np.array([{"p": "z", "q": "a", "r": "m"}[k] for k in data["kind"]])}
    after = analyse(rows(renamed, order), "y").transform(renamed)
    assert_allclose(after, analyse(data, "y").transform(data), atol=1e-6)


@pytest.mark.slow
@given(seed=seeds)
@extrapolates
def test_whole_weights_equal_repeated_rows(analyse, seed):
    data, weights = mixed(120, seed), np.random.default_rng(seed).integers(0, 4, 120)
    repeated = analyse(rows(data, np.repeat(np.arange(120), weights)), "y")
    assert_allclose(
        analyse(data, "y", weights=weights).transform(data), repeated.transform(data), atol=1e-6
    )


def test_equal_fractional_weights_change_nothing(analyse):
    plain, weighted = (analyse(mixed(), "y", weights=w) for w in (None, np.full(400, 1.5)))
    assert weighted.terms["noise"].pvalue == pytest.approx(plain.terms["noise"].pvalue, rel=1e-3)


def test_four_tied_values_fit(analyse):
    x = np.repeat([0.0, 1, 2, 3], 25)
    result = analyse({"x": x, "y": x**2 + np.random.default_rng(0).normal(0, 0.3, 100)}, "y")
    assert np.all(np.diff(result.terms["x"]([0, 1, 2, 3])) > 0)


@allowing("duplicates, and one is the target")
def test_an_exact_relation_fits(analyse):
    x = np.arange(30.0)
    assert correlation(analyse({"x": x, "y": 2 * x - 9}, "y").terms["x"](x), x) > 0.9999


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (np.ones(400), "constant"),
        ([f"id{k}" for k in range(400)], "identifier"),
        ([None] * 400, "empty"),
    ],
)
def test_a_useless_column_is_left_out_with_a_warning(analyse, column, reason):
    with pytest.warns(DataWarning, match=f"'extra'.*{reason}"):
        result = analyse(mixed() | {"extra": column}, "y")
    assert "extra" not in result.terms
    assert reason in result.warnings[0]
    assert result.transform(mixed()).shape == (400, 4)


@pytest.mark.parametrize("name", ["a", "kind"])
def test_the_same_predictor_twice(analyse, name):
    data = mixed()
    twice = data | {"copy": 3 - 2 * data["a"] if name == "a" else np.char.upper(data["kind"])}
    with pytest.warns(DataWarning, match=f"'{name}', 'copy' are duplicates"):
        result = analyse(twice, "y")
    once = analyse(data, "y").transform(data).sum(axis=1)
    assert_allclose(result.transform(twice).sum(axis=1), once, atol=0.05)


def test_a_periodic_term_joins_up(analyse):
    rng = np.random.default_rng(0)
    hour = rng.uniform(0, 24, 600)
    y = np.sin(hour * np.pi / 12 + 1) + 0.3 * rng.normal(size=600)
    term = analyse({"hour": hour, "y": y}, "y", periodic={"hour": 24}).terms["hour"]
    assert_allclose(term([0, 1e-3, -5]), term([24, 24.001, 43]), atol=1e-10)
    assert_allclose(term(1e-4) - term(0), term(24) - term(24 - 1e-4), rtol=1e-3)
    assert correlation(term(hour), np.sin(hour * np.pi / 12 + 1)) > 0.99


@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_and_linear_terms_keep_their_form(analyse, direction):
    result = analyse(mixed(), "y", monotone={"a": direction}, linear=["b"])
    x = np.linspace(-4, 4, 500)
    assert np.all(direction * np.diff(result.terms["a"](x)) > -1e-9)
    assert np.ptp(result.terms["a"](x)) > 0.1
    assert_allclose(np.diff(result.terms["b"](x), 2), 0, atol=1e-12)


def test_a_missing_predictor_is_a_level_of_its_own(analyse):
    data = mixed(800)
    data["y"][:100] += 3
    data["noise"][:100] = np.nan
    result = analyse(data, "y")
    scale = result.response(1.0) - result.response(0.0)
    assert result.n_rows == 800
    assert_allclose(np.diff(result.terms["noise"]([0, np.nan])) / scale, 3, rtol=0.15)


def test_a_level_first_seen_at_prediction_has_no_effect(analyse):
    result = analyse(mixed(), "y")
    with pytest.warns(DataWarning, match="'kind'.*'new'"):
        assert result.transform({"a": 0, "b": 0, "kind": "new", "noise": 0})[0, 2] == 0


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"target": "yy"}, "no column 'yy'. Did you mean 'y'"),
        ({}, {"features": ["Kind"]}, "Did you mean 'kind'"),
        ({}, {"monotone": {"nosie": 1}}, "Did you mean 'noise'"),
        ({}, {"monotone": {"kind": 1}}, "'kind' holds levels"),
        ({}, {"monotone": {"a": 2}}, r"\+1"),
        ({}, {"periodic": {"a": 0}}, "above 0"),
        ({}, {"target": np.ones(7)}, "7 values.*400 rows"),
        ({}, {"weights": -np.ones(400)}, "negative"),
        ({}, {"groups": np.ones(400)}, "one group"),
        ({}, {"features": ["y"]}, "is the target"),
        ({}, {"features": []}, "no predictor"),
        ({"y": np.ones(400)}, {}, "'y' is constant"),
        ({"y": np.r_[1, 2, np.full(398, np.nan)]}, {}, "Too few rows: 2"),
        ({"b": np.r_[0, 0, np.inf, np.ones(397)]}, {}, "'b' holds infinity at row 2"),
        ({"b": np.ones(3)}, {}, "lengths differ"),
    ],
)
def test_bad_input_names_its_cause(analyse, change, options, message):
    with pytest.raises(InputError, match=message):
        analyse(mixed() | change, **{"target": "y"} | options)


def test_new_rows_are_matched_by_name(analyse):
    data = mixed()
    result = analyse(data, "y")
    shuffled = {"other": [[1]] * 400} | dict(reversed(data.items()))
    assert_allclose(result.transform(shuffled), result.transform(data))
    assert result.transform(rows(data, slice(0))).shape == (0, 4)
    with pytest.raises(InputError, match="no column 'noise'"):
        result.transform({name: data[name] for name in ["a", "b", "kind"]})
    with pytest.raises(InputError, match="'a' holds the text 'p'"):
        result.transform(data | {"a": np.full(400, "p")})


def test_an_array_must_keep_its_width(analyse):
    x = np.random.default_rng(0).normal(size=(50, 3))
    with pytest.raises(InputError, match="3 feature columns, and this array has 4"):
        analyse(x, x.sum(axis=1)).transform(np.ones((2, 4)))
