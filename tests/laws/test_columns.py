"""A law of several columns, which the formula uses by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from support import extrapolates, real

import unbend

LAW = "(v + dv*treated)*conc/(km + conc)"


@pytest.fixture(scope="module")
def puromycin():
    table = real("datasets", "Puromycin")
    return table.assign(treated=(table["state"] == "treated").astype(int))


def fitted(table, x=("conc", "treated"), law=LAW):
    return unbend.fit_curve([*x], "rate", data=table, law=law, spread=False, heavy_tails=False)


def test_puromycin_is_that_of_bates_and_watts(puromycin):
    curve = fitted(puromycin)
    assert curve.coef_names == ["v", "dv", "km"]
    assert_allclose(curve.coef, [166.60, 42.03, 0.05797], rtol=1e-4)
    assert_allclose(curve.coef_sd, [5.81, 6.27, 0.00591], rtol=1e-3)
    assert_array_equal(curve.predict(puromycin[["treated", "conc"]]), curve.predict(puromycin))


def test_a_coefficient_with_the_name_of_a_column_is_refused(puromycin):
    with pytest.raises(unbend.InputError, match=r"'treated' as a coefficient.*also a column"):
        fitted(puromycin, ["conc"])


@pytest.mark.parametrize(
    ("law", "message"),
    [
        ("v*conc/(km + conc)", "does not use 'treated'"),
        ("a*x + conc*treated", "has an x"),
        ("4pl", "does not use 'conc', 'treated'"),
        ("auto", "only a formula"),
    ],
)
def test_the_formula_must_use_each_column(puromycin, law, message):
    with pytest.raises(unbend.InputError, match=message):
        fitted(puromycin, law=law)


def test_columns_in_very_different_units_need_no_start():
    rng = np.random.default_rng(0)
    x = {"kelvin": rng.uniform(290, 360, 60), "molar": rng.uniform(1e-6, 9e-5, 60)}

    def law(x, a, e, k):
        return a * np.exp(-e / x[0]) * x[1] / (k + x[1])

    truth, columns = (3e6, 4200, 2e-5), np.array([*x.values()])
    y = law(columns, *truth) + rng.normal(0, 0.1, 60)
    curve = unbend.fit_curve(x, y, law="a*exp(-e/kelvin)*molar/(k + molar)", spread=False)
    point, covariance = optimize.curve_fit(law, columns, y, truth, x_scale=truth, method="trf")
    assert_allclose(curve.coef, point, rtol=1e-4)
    assert_allclose(curve.coef_cov, covariance, rtol=1e-2)


def test_an_effect_averages_over_the_other_column(puromycin):
    curve = fitted(puromycin)
    _, dv, km = curve.coef
    change = curve.effect("treated", 0, 1)
    assert_allclose(change.estimate, dv * np.mean(puromycin["conc"] / (km + puromycin["conc"])))
    assert 15 < change.lower < change.estimate < change.upper < 45
    assert_allclose(np.ptp(curve.profile("treated", points=2)["mean"]), change.estimate)
    with pytest.raises(unbend.InputError, match="a curve in one column"):
        curve.invert(100)


@extrapolates
def test_it_saves_updates_and_reports(puromycin, tmp_path):
    fitted(puromycin[::2]).save(tmp_path / "m")
    curve = unbend.load(tmp_path / "m")
    curve.update(puromycin[1::2])
    assert_allclose(curve.coef, fitted(puromycin).coef, rtol=1e-6)
    curve.report(tmp_path / "r.html")
    assert "rate against conc and treated" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_command_line(puromycin, run, tmp_path):
    puromycin.to_csv(path := tmp_path / "p.csv", index=False)
    given = "curve", path, "--y", "rate", "--law", LAW, "--no-heavy-tails"
    assert run(*given, "--x", "conc,treated", "--model", tmp_path / "m")[0] == 0
    code, out, _ = run("effect", tmp_path / "m", "treated", 0, 1)
    assert (code, out.strip()) == (0, str(unbend.load(tmp_path / "m").effect("treated", 0, 1)))
    code, _, err = run(*given, "--x", "conc")
    assert code == 2
    assert "also a column" in " ".join(err.split())
