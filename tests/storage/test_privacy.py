"""A model file gives away no training row, and answers as the model did."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import CARS, FAMILIES, allowing, family_table, real, unchecked

import unbend

pytestmark = [allowing(""), unchecked]


def patients(n=300, family=None):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, n))
    sex, eta = rng.choice(["f", "m"], n), np.sin(a) + b / 2 + a * b / 3
    table = {"name": [f"Patient {k}" for k in range(n)], "a": a, "b": b + a / 2, "c": c, "sex": sex}
    eta += (sex == "m") / 2
    y = family_table(family, rng, eta)[0] if family else {"y": np.exp(eta + rng.normal(0, 0.3, n))}
    return pd.DataFrame(table | y)


def in_groups():
    table = patients().assign(ward=np.arange(300) % 12)
    return unbend.fit(table.assign(y=table.y + table.ward), "y", groups="ward")


def in_time():
    table = patients(200).assign(t=np.arange(200))
    walk = np.random.default_rng(1).normal(0, 0.3, 200).cumsum()
    return unbend.fit(table.assign(y=np.log(table.y) + walk), "y", time="t")


def updated():
    (model := unbend.fit(patients()[:150], "y")).update(patients()[150:])
    return model


MODELS = {
    "fit": lambda: unbend.fit(patients(), "y"),
    "few rows": lambda: unbend.fit(patients()[:25], "y"),
    "groups": in_groups,
    "time": in_time,
    "updated": updated,
    **{k: lambda k=k: unbend.fit(patients(family=k), "y", **FAMILIES[k]) for k in FAMILIES},
    "ace": lambda: unbend.ace(patients(), "y"),
    "correlation": lambda: unbend.maximal_correlation("a", "y", data=patients()),
    "linear": lambda: unbend.fit_linear(patients(), "y"),
    "polynomial": lambda: unbend.fit_curve("a", "y", data=patients(), degree=3),
    "spread": lambda: unbend.fit_curve("a", "y", data=patients(), degree=3, spread=True),
    "spline": lambda: unbend.fit_curve("a", "y", data=patients(), basis="spline"),
}


def contents(path):
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(k))) for k in archive.namelist()[1:]]
        return archive.read("model.json").decode(), arrays


def rows_found(path, table):
    """Count the rows that have two of their numbers at one place: in one array, or side by side.

    A column's range and quantiles are among its values, but say nothing of the rest of the row.
    """
    text, arrays = contents(path)
    assert "Patient" not in text
    vectors = [v for k in arrays if k.ndim in (1, 2) and k.size for v in np.atleast_2d(k)]
    vectors += [v for k in arrays if k.ndim == 2 for v in k.T]
    vectors = [v for v in vectors if np.any(v[1:] < v[:-1])]
    numbers = [table[name].to_numpy() for name in table if table[name].nunique() > len(table) / 2]
    places = [set(), *(set() for _ in numbers)]
    for seen, column in zip(places, (k for k in numbers if k.dtype.kind == "f"), strict=False):
        rows = {value: row for row, value in enumerate(column)}
        seen |= {(len(v), at, rows[x]) for v in vectors for at, x in enumerate(v) if x in rows}
    pairs = [one & other for k, one in enumerate(places) for other in places[:k]]
    return len({row for both in pairs for _, _, row in both})


@pytest.mark.parametrize("name", MODELS)
def test_no_row_is_in_the_file_unless_it_is_asked_for(name, tmp_path):
    model, table = MODELS[name](), patients(200 if name == "time" else 300)
    model.save(path := tmp_path / "m.unbend")
    model.save(kept := tmp_path / "kept.unbend", rows=True)
    assert rows_found(path, table) <= 1 < 20 <= rows_found(kept, table)  # two extremes may meet
    text, arrays = contents(path)
    assert sum(str(y) in text for y in table["y"] if y % 1) <= 5  # the ends of its range
    values = np.concatenate([k.ravel() for k in arrays])
    assert np.isin(table["a"], values).sum() <= (128 if name == "correlation" else 30)  # knots
    (loaded := unbend.load(path)).report(tmp_path / "report.html")
    assert "fits worst" not in (tmp_path / "report.html").read_text("utf-8")
    assert loaded.warnings == model.warnings
    if not hasattr(model, "effect"):
        return
    options = {"of_class": 0} if name in ("categorical", "ordinal") else {}
    asked = [("a", -1, 1), ("a", 0.3, 2), ("b", -1, 0.5), ("sex", "f", "m")]
    for change in asked[: 2 if hasattr(model, "law") else 4]:
        before, after = (each.effect(*change, **options) for each in (model, loaded))
        assert after.estimate == pytest.approx(before.estimate, rel=0.01, abs=1e-5)
        assert after.upper - after.lower == pytest.approx(before.upper - before.lower, rel=0.1)
    new = table.assign(n=5, e=1.0, t=np.arange(len(table)), ward=3)
    assert_allclose(loaded.predict_dist(new).std(), model.predict_dist(new).std(), rtol=1e-9)
    assert loaded.diagnostics["rmse"] == model.diagnostics["rmse"]


def test_stand_ins_are_no_nearer_to_the_rows_than_fresh_rows_would_be(tmp_path):
    rng = np.random.default_rng(0)
    x, fresh = rng.normal(size=(2, 300, 8))
    unbend.fit(x, x.sum(axis=1) + rng.normal(size=300)).save(tmp_path / "m")
    columns = [k for k in contents(tmp_path / "m")[1] if k.shape == (600,) and k.dtype == float]
    nearest = np.linalg.norm(np.transpose(columns[:8])[:, None] - x, axis=2).min(axis=0)
    by_chance = np.linalg.norm(fresh[:, None] - x, axis=2).min(axis=0)
    assert np.quantile(nearest, 0.05) > 0.6 * np.quantile(by_chance, 0.05)


@pytest.mark.parametrize(
    ("table", "target"),
    [
        (lambda: pd.read_csv(CARS).drop(columns="name"), "mpg"),
        (lambda: real("carData", "TitanicSurvival"), "survived"),
        (lambda: real("AER", "DoctorVisits"), "visits"),
    ],
)
def test_the_effects_of_real_tables_survive(table, target, tmp_path):
    (model := unbend.fit(table := table(), target)).save(tmp_path / "m")
    loaded = unbend.load(tmp_path / "m")
    for name in table.drop(columns=target):
        before, after = (each.profile(name, points=7)["mean"] for each in (model, loaded))
        assert_allclose(after - after[0], before - before[0], atol=0.01 * np.ptp(before) + 1e-9)
    assert loaded.outside(table, joint=True).mean() < 0.05


def test_the_earlier_states_of_a_drift_hold_no_predictor(tmp_path):
    in_time().save(tmp_path / "m")
    (states,) = (k for k in contents(tmp_path / "m")[1] if k.ndim == 3 and len(k) > 100)
    ratios = states[20:, 0, :-2] / states[20:, 0, [-2]]
    assert_allclose(ratios.std(axis=0), 0, atol=1e-9)


def test_a_table_of_bins_places_a_row_only_among_ten(tmp_path):
    (pair := unbend.maximal_correlation("a", "y", data=patients(60))).save(tmp_path / "m")
    loaded = unbend.load(tmp_path / "m")
    assert_allclose([*loaded.px, *loaded.py, loaded.rho], [*pair.px, *pair.py, pair.rho])
    assert np.linalg.matrix_rank(loaded.b_matrix) <= 6 < np.linalg.matrix_rank(pair.b_matrix)


def test_a_law_keeps_only_the_columns_that_it_uses(tmp_path):
    unbend.fit_curve("a", "y", data=(table := patients()), law="h*exp(k*x)").save(tmp_path / "m")
    assert rows_found(tmp_path / "m", table[["a", "y"]]) > 290
    assert not rows_found(tmp_path / "m", table[["b", "c", "y"]])


def test_rows_stay_only_in_a_model_that_was_loaded_with_them(tmp_path):
    path, table = tmp_path / "m", patients()
    for rows, least, most in [(None, 0, 2), (True, 300, 300)]:
        unbend.fit(table[:150], "y").save(path, rows=rows)
        (model := unbend.load(path)).update(table[150:])
        model.save(path)
        assert least <= rows_found(path, table) <= most
    model.save(path, rows=False)
    assert rows_found(path, table) <= 2


@pytest.mark.parametrize("fit", [unbend.fit, unbend.fit_linear])
def test_a_save_that_would_lose_an_update_is_refused(fit, tmp_path):
    table, path = patients(), tmp_path / "m"
    fit(table[:100], "y").save(path)
    first, second = unbend.load(path), unbend.load(path)
    for model, rows in [(first, table[100:150]), (second, table[200:]), (first, table[150:200])]:
        model.update(rows)
        if model is first:
            model.save(path)
    with pytest.raises(unbend.InputError, match=r"changed since.*Load it again"):
        second.save(tmp_path / "." / "m")
    assert unbend.load(path).n_rows == 200
    second.save(tmp_path / "other")
