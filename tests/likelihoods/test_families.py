"""What every family has: honest intervals and bands, pairs, groups, updates, files and commands."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    FAMILIES,
    allowing,
    correlation,
    extrapolates,
    family_table,
    rows,
    seeds,
    unchecked,
)

import unbend

pytestmark = extrapolates
each_family = pytest.mark.parametrize("name", FAMILIES)


def fitted(name, table, **options):
    return unbend.fit(table, "y", **FAMILIES[name], **options)


def simple(name, rng, n):
    a, b = rng.uniform(-2, 2, (2, n))
    table, truth = family_table(name, rng, np.sin(1.5 * a) + b / 2)
    return {"a": a, "b": b} | table, truth


@pytest.mark.slow
@each_family
@allowing("in only", "held only")
@pytest.mark.parametrize(("n", "tables"), [(200, 8), (20_000, 1)])
def test_intervals_and_bands_hold(name, n, tables):
    rng, places, bands = np.random.default_rng(0), [], []
    for _ in range(tables):
        (table, _), (new, truth) = simple(name, rng, n), simple(name, rng, 4000)
        model = fitted(name, table, interactions=0)
        predicted = model.predict_dist(new)
        mass = predicted.pmf(truth) if hasattr(predicted, "pmf") else 0
        places += [*(predicted.cdf(truth) - rng.random(4000) * mass)]
        for column, shape in [("a", np.sin(1.5 * table["a"])), ("b", table["b"] / 2)]:
            lower, upper = model.terms[column].band(table[column])
            bands.append(np.mean((lower <= shape - shape.mean()) & (shape - shape.mean() <= upper)))
    assert np.mean(np.abs(np.subtract(places, 0.5)) < 0.45) == pytest.approx(0.9, abs=0.03)
    assert np.mean(bands) > 0.85


@each_family
@unchecked
def test_a_planted_pair_and_groups_are_found(name):
    rng = np.random.default_rng(0)
    (a, b), group, effects = (
        rng.uniform(-1, 1, (2, 2400)),
        np.arange(2400) % 40,
        rng.normal(0, 0.7, 40),
    )
    table = {"a": a, "b": b, "g": group} | family_table(name, rng, 2 * a * b + effects[group])[0]
    model = fitted(name, table, groups="g")
    assert model.interactions == [("a", "b")]
    assert correlation(model.terms["g"](np.arange(40)), effects) > 0.8


@pytest.mark.slow
@each_family
@allowing("held only", "predicted")
def test_the_checks_are_of_new_groups(name):
    rng, group = np.random.default_rng(0), np.arange(300) % 15
    table = {"g": group} | family_table(name, rng, rng.normal(size=15)[group])[0]
    model = fitted(name, table, groups="g")
    assert model.diagnostics["question"] == "new group"
    assert model.diagnostics["nll"] > model.evaluate(table)["nll"]


@pytest.mark.slow
@each_family
def test_an_update_and_a_stream_are_near_a_fit_to_all_the_rows(name, monkeypatch, small_chunks):
    table, new = (simple(name, np.random.default_rng(seed), 4000)[0] for seed in (0, 1))
    whole, model = fitted(name, table), fitted(name, rows(table, slice(1000)))
    model.update(rows(table, slice(1000, 1001)))
    model.update(rows(table, slice(1001, None)))
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 1000)
    small_chunks(700)
    for other in (model, fitted(name, table)):
        assert other.n_rows == 4000
        assert other.evaluate(new)["nll"] == pytest.approx(whole.evaluate(new)["nll"], abs=0.01)
        assert_allclose(other.terms["b"]([-1, 1]), whole.terms["b"]([-1, 1]), atol=0.05)


@each_family
def test_the_command_line_and_the_model_file(name, run, tmp_path):
    table = pd.DataFrame(simple(name, np.random.default_rng(0), 400)[0])
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in FAMILIES[name].items()]
    files = "--model", tmp_path / "m", "--rows", "--report", tmp_path / "m.html"
    assert run("fit", path, "--target", "y", "--json", *flags, *files)[0] == 0
    assert run("update", tmp_path / "m", path)[0] == 0
    model, saved = fitted(name, path), unbend.load(tmp_path / "m")
    model.update(path)
    assert_array_equal(
        saved.predict_quantiles(path, [0.1, 0.9]), model.predict_quantiles(path, [0.1, 0.9])
    )
    assert str(saved) == str(model)
    table.drop(columns=["y", "seen", "faint"], errors="ignore").to_csv(path, index=False)
    written = pd.read_csv(io.StringIO(run("predict", tmp_path / "m", path)[1]))
    if name in ("categorical", "ordinal"):
        assert_allclose(written.filter(like="y_p_"), model.predict_proba(path))
    assert_allclose(written["y_class" if "y_class" in written else "y_mean"], model.predict(path))


@each_family
@allowing("in only", "held only", "separate", "expects", "eighbouring")
def test_weights_are_repeats(name):
    table = simple(name, rng := np.random.default_rng(0), 300)[0]
    repeats = rng.integers(1, 4, 300)
    both = (
        fitted(name, table, weights=repeats),
        fitted(name, rows(table, np.repeat(np.arange(300), repeats))),
    )
    assert_allclose(*(model.terms["a"]([-1, 0, 1]) for model in both), atol=0.01)
    assert_allclose(*(model.evaluate(table)["nll"] for model in both), atol=0.002)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::unbend.DataWarning")
@each_family
@settings(max_examples=6)
@given(seeds)
def test_a_tiny_or_lopsided_table_gives_finite_answers_or_an_input_error(name, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([5, 8, 15, 40]))
    x, level = rng.standard_t(2, n), rng.choice([*"pq"], n)
    eta = rng.choice([0, 1, 10]) * x.clip(-2, 2) + rng.choice([-3, 0, 3])
    table = {"x": x, "level": level} | family_table(name, rng, eta)[0]
    try:
        model = fitted(name, table)
    except unbend.InputError:
        return
    predicted = model.predict_dist(table)
    assert np.isfinite([predicted.mean(), predicted.std(), *predicted.interval(0.9)]).all()
    assert np.isfinite(model.evaluate(table)["nll"])
    assert "A model of y" in str(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "count", "trials": "n"}, "'count' does not take `trials`.*'binary'"),
        ({"family": "continuous", "exposure": "n"}, "does not take `exposure`.*'count', 'hurdle'"),
        ({"trials": "n", "exposure": np.ones(20)}, "No family takes both"),
        ({"family": "poisson"}, "must be one of"),
        ({"family": "count", "response": "identity"}, "add up as log"),
    ],
)
def test_arguments_that_do_not_go_together(options, message):
    with pytest.raises(unbend.InputError, match=message):
        unbend.fit(
            {"x": np.arange(20), "n": np.full(20, 5), "y": np.arange(20) % 4}, "y", **options
        )
