"""What the pages of curves, readings and scans say and draw."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import curve_fit
from support import ROOT, allowing, real

import unbend
from unbend.display.page import Band, Line, Points, Rule

ELISA = pd.read_csv(ROOT / "examples/elisa_standards.csv")
CARS = pd.read_csv(ROOT / "examples/cars.csv").drop(columns="name")
ABSORPTION = "a*(exp(-ke*x) - exp(-ka*x))"


def said(result):
    return " ".join(str(result).split())


def layers(panel, kind):
    return [layer for layer in panel.layers if isinstance(layer, kind)]


def titled(result, title):
    return next(panel for panel in result.page().panels() if panel.title.startswith(title))


def evaluated(equation, x):
    """Read a printed polynomial as a person would."""
    formula = re.sub(r"(?<=[\dx]) (?=[x(])", "*", equation.partition(" = ")[2])
    return eval(formula.replace("^", "**"), {"x": x})


@pytest.fixture(scope="module")
def assay():
    return unbend.fit_curve("ng_per_ml", "od", data=ELISA, law="4pl")


def test_a_scan_names_pairs_that_a_cubic_fits_far_better_than_a_line():
    sentence = next(k for k in unbend.scan(CARS).page().findings if k.startswith("Most curved"))
    named = re.findall(r"(\w+) with (\w+) \(", sentence)
    assert len(named) == 3
    for pair in named:
        a, b = CARS[[*pair]].dropna().to_numpy(float).T
        gains = [
            np.corrcoef(np.polynomial.Polynomial.fit(x, y, 3)(x), y)[0, 1] ** 2
            - np.corrcoef(x, y)[0, 1] ** 2
            for x, y in [(a, b), (b, a)]
        ]
        assert max(gains) > 0.03


def test_a_scan_draws_the_pairs_that_it_calls_most_curved():
    page = unbend.scan(CARS).page()
    named = re.findall(r"(\w+) with (\w+) \(", page.findings[1])
    assert page.findings[1].startswith("Most curved")
    for pair, panel in zip(named, page.panels()[1:4], strict=True):
        assert {panel.x_label, panel.y_label} == {*pair}
        assert layers(panel, Line)


def test_a_scan_calls_no_straight_pair_curved():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1)) + rng.normal(size=(300, 8))
    assert "No pair of numbers is clearly curved" in said(unbend.scan(table))


def test_a_scan_draws_the_trend_and_stands_a_parabola_upright():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    panel = unbend.scan({"y": x**2 + rng.normal(0, 0.1, 2000), "x": x}).page().panels()[1]
    (trend,) = layers(panel, Line)
    assert panel.x_label == "x"
    assert np.abs(trend.y - trend.x**2).max() < 0.06


def test_an_assay_leads_with_its_ec50_and_marks_it_with_the_limits(assay):
    def logistic(x, bottom, top, ec50, hill):
        return top + (bottom - top) / (1 + (x / ec50) ** hill)

    fitted, _ = curve_fit(logistic, ELISA.ng_per_ml, ELISA.od, [0, 2, 50, 1], sigma=ELISA.od)
    marks = {mark.name: mark.x for mark in layers(assay.page().panels()[0], Rule)}
    assert marks.pop("EC50") == pytest.approx(fitted[2], rel=0.03)
    assert marks == pytest.approx({f"{k} limit": x for k, x in assay.detection_limits().items()})
    assert re.match(r"The EC50, .* ng_per_ml = \d\d\.\d \(95% interval", assay.page().findings[0])
    for name, x in marks.items():
        assert f"{name} is ng_per_ml = {x:.2g}: " in said(assay)
    assert "hill is the steepness" in said(assay)


@allowing("")
def test_a_flat_response_is_given_no_ec50():
    noise = np.random.default_rng(0).normal(0, 0.1, 30)
    page = unbend.fit_curve(np.r_[0, np.geomspace(0.01, 100, 9)].repeat(3), noise, law="4pl").page()
    assert "is not determined" in page.findings[0]
    assert not layers(page.panels()[0], Rule)


def test_an_assays_estimates_are_rounded_to_their_errors(assay):
    for row, value, sd in zip(
        assay.page().tables()[0].rows, assay.coef, assay.coef_sd, strict=True
    ):
        assert sd / 100 < 10.0 ** -len(row[1].partition(".")[2]) < sd
        assert float(row[1]) == pytest.approx(value, abs=sd / 4)


def test_residuals_over_sigma_are_of_size_one(assay):
    censored = ELISA.assign(faint=ELISA.od < 0.058, od=ELISA.od.clip(lower=0.058))
    bounded = unbend.fit_curve("ng_per_ml", "od", data=censored, law="4pl", below_limit="faint")
    for curve in (assay, bounded):
        panel = titled(curve, "Residuals")
        assert panel.y_label == "residual / sigma"
        assert 0.6 < layers(panel, Points)[0].y.std() < 1.3


def test_limits_that_would_crowd_are_drawn_close_up():
    line = unbend.fit_curve("concentration", "absorbance", data=ROOT / "examples/standards.csv")
    assert [mark.name for mark in layers(titled(line, "The curve"), Rule)] == ["detection limit"]
    assert len(layers(titled(line, "The limits"), Rule)) == 3


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("centre", [-7.25, 0, 2000])
def test_a_printed_polynomial_is_the_curve(centre, intercept):
    t = np.linspace(-0.25, 0.25, 40)
    x, y = centre + t, 42.5 * t + 900 * t**3 + np.random.default_rng(0).normal(0, 0.3, 40)
    curve = unbend.fit_curve(x, y, degree=4, alpha=0, intercept=intercept)
    equation = curve.page().findings[0]
    columns = np.vander(t, 5) if intercept else x[:, None] * np.vander(t, 4)
    basis = np.linalg.qr(columns)[0]
    error = 0.3 * np.linalg.norm(basis, axis=1)
    assert np.all(np.abs(evaluated(equation, x) - basis @ (basis.T @ y)) <= error / 4)
    assert not re.search(r"[\d.]{9}", equation.replace("0.0", ""))
    assert ("(x + 7.25)^2" in equation) == (centre < 0)


@allowing("misses 'conc'")
def test_blood_levels_are_drawn_from_zero_and_dilutions_on_a_log_axis(assay):
    blood = real("datasets", "Theoph")
    fits = [unbend.fit_curve("Time", "conc", data=blood, law=ABSORPTION, groups="Subject")]
    for subject in (1, 7):
        one = blood[blood.Subject == subject]
        fits.append(unbend.fit_curve("Time", "conc", data=one, law=ABSORPTION))
    for fit in fits:
        panel = fit.page().panels()[0]
        line = layers(panel, Line)[-1]
        assert (panel.log_x, line.x[0], line.y[0]) == (False, 0, pytest.approx(0, abs=1e-9))
    panel = assay.page().panels()[0]
    assert panel.log_x
    assert layers(panel, Line)[0].y[0] == pytest.approx(ELISA.od[:3].mean(), abs=0.01)


def test_readings_keep_their_level_throughout_the_page():
    x = np.repeat(np.arange(6.0), 2)
    y = 2 * x + np.random.default_rng(0).normal(0, 0.1, 12)
    found = unbend.fit_curve(x, y, degree=1, alpha=0).invert(5.0, level=0.995)
    assert {*re.findall(r"[\d.]+%", said(found))} == {"99.5%"}
    assert found.page().findings[0].startswith("A reading of y = 5 means x = 2.")
    band, line = layers(found.page().panels()[0], Band)[1], stats.linregress(x, y)
    half = stats.t.ppf(0.9975, 10) * line.intercept_stderr
    assert (band.x[0], band.upper[0]) == (0, pytest.approx(line.intercept + half))


def test_a_few_curves_have_narrow_tables_with_the_potency_first():
    runs = real("datasets", "DNase").query("Run < 4")
    page = unbend.fit_curve("conc", "density", data=runs, law="4pl", by="Run").page()
    assert "ec50 runs from" in page.findings[0]
    assert page.tables()[0].header == ["Run", "ec50", "95% interval"]
    assert max(len(table.header) for table in page.tables()) == 3
