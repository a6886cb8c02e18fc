"""Each export of a curve or a linear model is run for real."""

import warnings

import engines
import numpy as np
import pandas as pd
import pytest
from engines import assert_agrees
from numpy.testing import assert_allclose
from support import LAWS, ROOT, allowing, fit_plate, law_table, mixed, plate

import unbend

STANDARDS = pd.read_csv(ROOT / "examples/elisa_standards.csv")
DOSES = pd.DataFrame({"ng_per_ml": [0, 0.3, 2, 17, 150, 900, 1500, np.nan]})

STEEP = np.repeat([0, 10, 20, 40, 80, 160, 320], 3)  # the fall lies between two doses
FALLING = 0.7 + 3 / (1 + (STEEP / 29) ** 5) + np.random.default_rng(0).normal(0, 0.3, 21)


def assay(**options):
    return unbend.fit_curve("ng_per_ml", "od", data=STANDARDS, **options)


def cases():
    table, rng = pd.DataFrame(mixed(80)), np.random.default_rng(0)
    table["sd"], new = rng.uniform(0.2, 0.6, 80), pd.DataFrame(mixed(20, 1)).drop(columns="y")
    new.loc[0, "kind"], new.loc[1, "a"], new.loc[2, "a"], new["sd"] = "new", np.nan, 3, 0.4
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=30, freq="7D")})
    days["y"] = np.arange(30) ** 2 / 50 + rng.normal(size=30)
    fan = pd.DataFrame({"a": rng.uniform(1, 100, 200), "b": rng.normal(size=200)})
    fan["y"] = 500 - fan["a"] * rng.normal(1, 0.05, 200)
    return [
        (assay(law="4pl", spread=True), DOSES),
        (assay(law="auto"), DOSES),
        (unbend.fit_curve("a", "y", data=table, basis="spline"), new),
        (unbend.fit_curve("a", "y", data=table, degree=3, sigma="sd"), new),
        (unbend.fit_curve("day", "y", data=days, degree=3), days[["day"]]),
        (unbend.fit_linear(table.drop(columns="sd"), "y"), new),
        (unbend.fit_curve(["a", "b"], "y", data=table, law="p*sin(q*a) + r*b^2"), new),
        *map(of_family, LAWS),
        (unbend.fit_curve(STEEP, FALLING, law="4pl"), pd.DataFrame({"x": [0, 5, 25, 39, 70, 500]})),
        (unbend.fit_linear(fan, "y"), fan[:20].drop(columns="y")),
        *of_many(),
    ]


def of_many():
    data = plate(5, noise=np.c_[[1, 2, 3, 5, 8]])[0].drop(index=range(42, 50))
    data = data.rename(columns={"id": "lot"})
    new = pd.DataFrame({"lot": [0, 1, 2, 3, 4, 9], "x": [0.1, 0, 2, 50, 1, 1]})
    yield fit_plate(data, by="lot", shared="hill"), new
    yield fit_plate(data, by=None, groups="lot"), new
    x = np.linspace(-9, 9, 40)
    y = np.exp(-(x**2) / 8) + 1 / (1 + x**2 / 4) + np.sin(7 * x) / 100
    yield unbend.fit_curve(x, y, law="voigt"), pd.DataFrame({"x": x[::3] * 1.5})


def of_family(name):
    (law, _, options), rows = LAWS[name], pd.DataFrame(law_table(name, np.random.default_rng(0))[0])
    new = rows.filter(["x", "n"])[::2].reset_index(drop=True)  # workbooks are cut to 60 rows here
    return unbend.fit_curve("x", "y", data=rows, law=law, **options), new


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    with warnings.catch_warnings(action="ignore", category=unbend.DataWarning):
        return [(*case, tmp_path_factory.mktemp("curve")) for case in cases()]


@pytest.mark.parametrize("engine", engines.EACH)
def test_curves_agree_with_the_model(engine, jobs):
    for model, _, folder in jobs:
        model.export(folder / f"m.{engines.ALL[engine]}", outside=True)
    found = engines.run(engine, [(folder, new) for _, new, folder in jobs])
    for k, ((model, new, _), out) in enumerate(zip(jobs, found, strict=True)):
        assert_agrees(model, new, out, 0.95, k)


@pytest.mark.slow
@allowing("")
def test_a_calibrations_workbook_turns_readings_back(tmp_path):
    x = np.arange(10.0)
    line = unbend.fit_curve(x, 9 - x + np.sin(x) / 5, degree=1)
    jobs = [(assay(law="4pl", spread=True), [0.063, 0.1, 0.5, 1.2, 2, 3]), (line, [12, 9, 4, 0])]
    typed = []
    for k, (curve, y) in enumerate(jobs):
        curve.export(tmp_path / f"{k}.xlsx")
        readings = pd.DataFrame({curve.target: y, "replicates": [3, None] * (len(y) // 2)})
        typed.append((tmp_path / f"{k}.xlsx", pd.DataFrame(), readings))
    for (curve, y), out in zip(jobs, engines.in_libreoffice(typed)[1::2], strict=True):
        true = curve.invert(y, replicates=[3, 1] * (len(y) // 2))
        found = out.iloc[:, 2:5].to_numpy(float).T
        assert_allclose(found, [true.estimate, true.lower, true.upper], rtol=2e-3, atol=1e-3)
        assert out.iloc[0, 5] == "below-detection"
