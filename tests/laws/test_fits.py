"""Laws as curves: published fits, the ranking, honest intervals, and all that a curve can do."""

import json
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, allowing, extrapolates, real

import unbend
from unbend import DataWarning, InputError
from unbend.laws.law import Law
from unbend.laws.named import NAMED, RANKED

DILUTIONS = (1000 / 3 ** np.arange(7.0)).repeat(2)


def reading(c):
    return 2.4 - 2.34 / (1 + (c / 40) ** 1.1)


def assay(seed=0):
    return DILUTIONS, reading(DILUTIONS) + np.random.default_rng(seed).normal(0, 0.015, 14)


def test_dnase():
    table = real("datasets", "DNase").query("Run == 1")
    curve = unbend.fit_curve("conc", "density", data=table, law="4pl")
    assert (curve.law, curve.coef_names) == ("4pl", ["bottom", "top", "ec50", "hill"])
    assert_allclose(curve.coef, [-0.007897, 2.37724, 4.51499, 0.94111], rtol=1e-4)
    assert_allclose(curve.coef_sd, [0.0172, 0.1095, 0.4609, 0.0505], rtol=1e-3)
    assert curve.invert(1.5).estimate == pytest.approx(8.028, abs=1e-3)
    assert curve.degree is curve.degree_probabilities is curve.alpha is None
    assert curve.plot().axes[0].get_xscale() == "log"


def test_puromycin():
    table = real("datasets", "Puromycin").query("state == 'treated'")
    curve = unbend.fit_curve("conc", "rate", data=table, law="michaelis_menten")
    assert_allclose([curve.coef, curve.coef_sd], [[212.684, 0.064121], [6.947, 0.00828]], rtol=2e-4)
    assert_allclose(np.array(curve.coef_interval())[:, 1], [0.04692, 0.08616], rtol=1e-4)
    assert np.all(
        np.ptp(curve.coef_interval(0.5), axis=0) < np.ptp(curve.coef_interval(), axis=0) / 3
    )
    own = unbend.fit_curve("conc", "rate", data=table, law="rate ~ v*conc/(k + conc)")
    assert_allclose(own.coef, curve.coef)


# The coefficients, and the ends of x.
TRUTHS = {
    "exponential": ([5, 0.4, 1], 0, 10),
    "biexponential": ([5, 0.5, 3, 8], 0.1, 30),
    "power": ([2, 1.6], 1, 20),
    "logarithm": ([1, 2], 1, 50),
    "michaelis_menten": ([200, 3], 0.5, 30),
    "logistic": ([10, 0.9, 6], 0, 12),
    "gompertz": ([10, 0.6, 4], 0, 14),
    "4pl": ([0.1, 2.4, 40, 1.3], 1, 2000),
    "4pl_log": ([20, 100, -7, -1], -10, -4.5),
    "5pl": ([0.1, 2.4, 40, 2, 0.4], 1, 4000),
    "gaussian": ([3, 52, 9, 1], 20, 80),
    "lorentzian": ([3, 52, 7, 1], 20, 80),
    "sine": ([2, 4.5, 0.7, 1], 0, 10),
    "arrhenius": ([1e7, 45_000], 280, 360),
}


@pytest.mark.slow
@allowing("pin down", "misses 'y' at row 1[58] ")  # one draw is 3.9 sds out
@pytest.mark.parametrize("name", RANKED)
def test_auto_finds_each_named_law_and_its_intervals_hold(name):
    (point, low, high), rng = TRUTHS[name], np.random.default_rng(0)
    x = (np.geomspace if 0 < 100 * low < high else np.linspace)(low, high, 24)
    mean = Law.of(name).at(x, np.array([point], float))[0][0]
    tables = mean + rng.normal(0, np.ptp(mean) / 200, (16, 24))
    chances = unbend.fit_curve(x, tables[0], law="auto").law_probabilities
    assert sum(chances.values()) == pytest.approx(1)
    assert chances[name] > max(chances.values()) / np.e**2
    lower, upper = np.stack([unbend.fit_curve(x, y, law=name).coef_interval() for y in tables], 1)
    assert np.mean((lower <= point) & (point <= upper)) >= 0.8


@pytest.mark.slow
@allowing("pin down")
def test_a_dilution_series_is_read_back_honestly():
    assert unbend.fit_curve(*assay()).law == "4pl"
    true, held, widths = np.array([10, 200, 600]), [], []
    for seed in range(6):
        curve = unbend.fit_curve(*assay(seed), law="auto")
        readings = reading(true).repeat(30) + np.random.default_rng(seed).normal(0, 0.015, 90)
        with warnings.catch_warnings(action="ignore"):  # a few lie past the top standard
            found = curve.invert(readings)
        held.append((found.lower <= true.repeat(30)) & (true.repeat(30) <= found.upper))
        widths.append((found.upper / found.lower)[30:60])
    assert np.median(widths) == pytest.approx(1.26, abs=0.1)  # the delta method, on the true law
    assert np.reshape(held, (6, 3, 30)).mean(axis=(0, 2)).min() >= 0.9


def test_a_phase_is_given_within_half_a_turn():
    x = np.linspace(0, 10, 200)
    for noise in np.random.default_rng(0).normal(0, 0.08, (4, 200)):
        curve = unbend.fit_curve(x, 2 * np.sin(2 * np.pi * x / 4.5 + 0.7) + noise, law="sine")
        assert curve.coef == pytest.approx([2, 4.5, 0.7, 0], abs=0.04)


def test_a_far_better_law_is_taken_and_a_true_polynomial_is_left_alone():
    x, noise = np.linspace(0, 10, 60), np.random.default_rng(0).normal(0, 0.02, 60)
    assert unbend.fit_curve(x, 5 * np.exp(-x) + noise).law == "exponential"
    y = (x - 2) * (x - 5) * (x - 9) / 50 + noise
    assert unbend.fit_curve(x, y).degree == 3
    auto = unbend.fit_curve(x, y, law="auto")
    assert (auto.law, auto.degree) == ("polynomial", 3)
    assert_allclose(auto.coef, np.polyfit(x, y, 3)[::-1])


@extrapolates
@allowing("pin down")
def test_laws_that_are_nearly_as_good_widen_the_intervals():
    x = np.linspace(1, 5, 12)
    y = 10 * x / (4 + x) + np.random.default_rng(0).normal(0, 0.1, 12)
    auto = unbend.fit_curve(x, y, law="auto")
    alone = unbend.fit_curve(x, y, law=auto.law)
    assert auto.predict([20]) == pytest.approx(alone.predict([20]))
    assert auto.predict_dist([20]).std() > 1.5 * alone.predict_dist([20]).std()
    assert auto.sample([20], 2000, rng=0).std() > 1.5 * alone.sample([20], 2000, rng=0).std()
    assert "Nearly as good" in str(auto)


def test_coefficients_that_cannot_be_told_apart_or_pinned_down():
    x, noise = np.arange(12.0), np.random.default_rng(1).normal(0, 0.1, 12)
    with pytest.warns(DataWarning, match="cannot tell 'a', 'b' apart"):
        curve = unbend.fit_curve(x, 2 * x + noise, law="a*b*x")
    line = unbend.fit_curve(x, 2 * x + noise, degree=1, alpha=0, intercept=False)
    assert np.isinf([curve.coef_sd, *curve.coef_interval()]).all()
    assert_allclose(curve.predict_dist(x).interval(), line.predict_dist(x).interval())
    with pytest.warns(DataWarning, match="'capacity'"):
        curve = unbend.fit_curve(x, 100 / (1 + np.exp(-0.4 * (x - 18))) + noise, law="logistic")
    lower, upper = curve.coef_interval()
    assert lower[0] < 100
    assert upper[0] == np.inf


@allowing("below the detection limit")
def test_a_standard_at_zero():
    x, y = (np.r_[blank, own] for blank, own in zip(([0, 0], [0.05, 0.07]), assay(), strict=True))
    for law in ("4pl", "5pl", "a + b/(1 + (k/x)^h)"):
        curve = unbend.fit_curve(x, y, law=law)
        assert curve.predict([0]) == pytest.approx(0.06, abs=0.02)
        assert curve.invert(0.075).lower == 0
    with pytest.raises(InputError, match="not defined for 'x' at row 1"):
        curve.predict([1, -1])
    with pytest.raises(InputError, match=r"finite for every 'x' from 0 to 1000"):
        unbend.fit_curve(x, y, law="logarithm")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"law": "4pl"}, {"law": "auto", "spread": True}])
def test_update_weights_and_the_file(options, tmp_path):
    x, y = assay()
    whole = unbend.fit_curve(np.r_[x, x[:3]], np.r_[y, y[:3]], **options)
    unbend.fit_curve(x, y, **options).save(tmp_path / "m")
    curve = unbend.load(tmp_path / "m")
    curve.update(x[0], y[0])
    curve.update(x[1:3], y[1:3])
    assert_allclose([curve.coef, curve.coef_sd], [whole.coef, whole.coef_sd])
    weighted = unbend.fit_curve(x, y, weights=1 + (np.arange(14) < 3), **options)
    assert_allclose(weighted.coef, whole.coef, rtol=0.01)
    curve.save(tmp_path / "m")
    assert unbend.load(tmp_path / "m").to_dict() == curve.to_dict()
    assert_array_equal(
        unbend.load(tmp_path / "m").predict_dist(x).interval(), curve.predict_dist(x).interval()
    )
    with pytest.raises(InputError, match="no sums to merge"):
        curve.merge(whole)


@allowing("miss the curve", "pin down", "cannot tell", "eighbouring", "held at")
@pytest.mark.parametrize("law", [*RANKED, "-x^2*a - (b - x) + 2^-x^.5/log2(c*x)"])
def test_the_spreadsheets_formula_is_the_curve(law):
    x = np.linspace(2, 9, 12)
    curve = unbend.fit_curve(x, np.sqrt(x) + np.random.default_rng(0).normal(0, 0.05, 12), law=law)
    text = curve.formula("A2")
    assert not re.search(r"[(=]-[\w.]+\^|\^[\w.]+\^", text)  # which Python would read otherwise
    names = {"A2": x, "EXP": np.exp, "LN": np.log, "SIN": np.sin, "LOG": lambda u, _: np.log2(u)}
    names["IF"] = np.where
    assert_allclose(eval(text[1:].replace("^", "**"), names), curve.predict(x))


def test_the_command_line(run):
    command = (
        "curve",
        ROOT / "examples/elisa_standards.csv",
        "--x",
        "ng_per_ml",
        "--y",
        "od",
        "--json",
    )
    flags = "--law 4pl --spread --start ec50=50 --bounds hill=0.5:,bottom=0.06"
    found = json.loads(run(*command, *flags.split())[1])
    assert (found["law"], found["coef"][0], found["coef_sd"][0]) == ("4pl", 0.06, 0)
    assert found["coef"][1:] == pytest.approx([2.46, 60, 1.15], rel=0.08)
    assert 0 < found["detection_limits"]["decision"] < found["detection_limits"]["quantitation"] < 2


def test_the_manual_lists_each_law():
    text = (ROOT / "docs/laws.md").read_text(encoding="utf-8")
    assert all(f"| `{name}` | `{formula}` |" in text for name, (formula, _) in NAMED.items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"law": "4pl", "degree": 2}, "for polynomials"),
        ({"law": "4pl", "forgetting": 0.9}, "Leave `forgetting` out"),
        ({"law": "auto", "start": {"a": 1}}, "one law's coefficients"),
        ({"law": "4pl", "start": {"ec5": 1}}, "Did you mean 'ec50'"),
        ({"law": "4pl", "start": {"ec50": -1}}, "from 0 to inf"),
        ({"law": "4pl", "bounds": {"top": (3, 2)}}, "lowest, highest"),
        ({"law": "a*x", "bounds": {"a": (2, 2)}}, "nothing to fit"),
        ({"spread": True, "sigma": 1}, "Give only one"),
        ({"law": "+".join(f"a{k}*x^{k}" for k in range(15))}, "15 coefficients.*14 rows"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        unbend.fit_curve(*assay(), **options)


@allowing("")
def test_an_origin_that_overflows_the_law_is_named():
    t = np.linspace(0, 10, 40)
    y = 5 * np.exp(-0.3 * t) + np.random.default_rng(0).normal(1, 0.05, 40)
    assert "Subtract 10000 from x" in str(unbend.fit_curve(t + 1e4, y, law="exponential").warnings)


@allowing("")
def test_a_reading_past_the_blank_still_has_an_upper_limit():
    x, y = (np.r_[blank, own] for blank, own in zip(([0, 0], [0.05, 0.07]), assay(), strict=True))
    found = unbend.fit_curve(x, y, law="4pl").invert(0.045)
    assert np.isnan(found.estimate)
    assert found.lower == 0 < found.upper < 1
