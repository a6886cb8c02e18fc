"""A plain curve chooses its law, its spread and its resistance to a bad point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from support import LEAST_SQUARES, allowing, public, real

import unbend

DOSES = np.repeat(50 * 3.0 ** np.arange(-4, 4), 3)


def plate(rng, top=100, bottom=0, hill=1, ec50=50, noise=1):
    return bottom + (top - bottom) / (1 + (ec50 / DOSES) ** hill) + noise * rng.normal(size=24)


def named(curve):
    return dict(zip(curve.coef_names, curve.coef, strict=True))


@pytest.mark.slow
@allowing("")
@pytest.mark.parametrize("options", [{}, {"degree": 1}])
def test_uneven_noise_holds_at_both_ends_and_even_noise_costs_little(options):
    x, ends, held, widths = np.linspace(1, 100, 40), np.array([2.0, 98]), [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        curve = unbend.fit_curve(x, 2 * x * (1 + 0.05 * rng.normal(size=40)), **options)
        lower, upper = curve.predict_dist(ends).interval()
        truly = stats.norm(2 * ends, 0.1 * ends)
        held.append([*(truly.cdf(upper) - truly.cdf(lower)), (upper - lower)[0] / (4 * 0.2)])
        y = 2 * x + 5 * rng.normal(size=40)
        both = unbend.fit_curve(x, y, **options), unbend.fit_curve(x, y, degree=1, alpha=0)
        widths.append([np.ptp(fit.predict_dist(ends).interval(), axis=0) for fit in both])
    low, high, waste = np.mean(held, axis=0)
    assert min(low, high) >= 0.9
    assert waste < 3.5
    assert np.all(np.divide(*np.mean(widths, axis=0)) < 1.1)


@pytest.mark.parametrize("fit", [unbend.fit_linear, lambda x, y: unbend.fit_curve(x["x"], y)])
def test_a_spread_needs_no_rows_and_goes_on_learning(fit, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 100, 6000)
    y = 500 - x + 0.05 * x * rng.normal(size=6000)
    fit({"x": x[:3000]}, y[:3000]).save(tmp_path / "m")
    model = unbend.load(tmp_path / "m")
    model.update({"x": x[3000:]}, y[3000:])
    assert_allclose(model.predict_dist({"x": [20, 90]}).std(), [1, 4.5], rtol=0.2)
    assert (tmp_path / "m").stat().st_size < 30_000


@pytest.mark.slow
@allowing("")
def test_a_dilution_series_gets_a_law_whose_readings_hold():
    held = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        curve = unbend.fit_curve(DOSES, plate(rng))
        back = curve.invert(75 + rng.normal(size=50))
        assert curve.law
        assert np.median(back.estimate) == pytest.approx(150, rel=0.1)
        held.append((back.lower < 150) & (back.upper > 150))
    assert np.mean(held) >= 0.9


def test_a_polynomial_may_be_demanded():
    assert unbend.fit_curve(DOSES, plate(np.random.default_rng(0)), law="polynomial").law is None
    table = unbend.read_table(public("field/prml.csv"))
    assert unbend.fit_curve(*table.columns, data=table, law="polynomial").degree == 3


def test_a_cubic_stays_one_and_what_nothing_names_gets_a_spline():
    rng, x = np.random.default_rng(0), np.linspace(-3, 3, 300)
    assert unbend.fit_curve(x, x**3 - 2 * x**2 + rng.normal(size=300)).degree == 3
    truth = np.sin(x**2 + 3 * x)
    curve = unbend.fit_curve(x, truth + 0.05 * rng.normal(size=300))
    assert (curve.law, curve.degree) == (None, None)
    assert np.abs(curve.predict(x) - truth).mean() < 0.03


def test_plain_curves_merge_and_choose_again():
    first, second = (plate(np.random.default_rng(seed)) for seed in (0, 1))
    both = unbend.fit_curve(DOSES, first).merge(unbend.fit_curve(DOSES, second))
    whole = unbend.fit_curve(np.r_[DOSES, DOSES], np.r_[first, second])
    assert_allclose(both.predict(DOSES), whole.predict(DOSES), rtol=1e-6)


@allowing("do not pin down")
@pytest.mark.parametrize("well", [9, 13, 16, 22])
def test_a_blank_well_is_named_and_does_no_harm(well):
    y = plate(np.random.default_rng(well))
    clean = named(unbend.fit_curve(DOSES, y, law="4pl"))
    y[well] = 0
    with pytest.warns(unbend.DataWarning, match=f"at row {well} "):
        curve = unbend.fit_curve(DOSES, y, law="4pl")
    assert named(curve)["ec50"] == pytest.approx(clean["ec50"], rel=0.1)
    assert unbend.fit_curve(DOSES, y, law="4pl", **LEAST_SQUARES).dof == 20


@pytest.mark.slow
@allowing("")
def test_clean_plates_keep_their_wells():
    plates = (plate(np.random.default_rng(seed)) for seed in range(100))
    lost = ["misses" in "".join(unbend.fit_curve(DOSES, y, law="4pl").warnings) for y in plates]
    assert np.mean(lost) < 0.02


def test_a_row_that_alone_shows_a_plateau_is_no_outlier():
    x = np.linspace(1, 2000, 10)
    y = 0.1 + 2.3 / (1 + (40 / x) ** 1.3) + np.random.default_rng(0).normal(0, 0.07, 10)
    with pytest.warns(unbend.DataWarning, match="do not pin down"):
        assert unbend.fit_curve(x, y, law="4pl").dof == 6


@pytest.mark.parametrize("law", ["4pl", "5pl", "4pl_log"])
@pytest.mark.parametrize("bounds", [None, {"top": (100, 100), "bottom": (0, 0)}])
@pytest.mark.parametrize("hill", [1.0, -1.0])
def test_top_is_the_higher_plateau(law, bounds, hill):
    y, logs = plate(np.random.default_rng(0), hill=hill, ec50=100), law == "4pl_log"
    coef = named(unbend.fit_curve(np.log10(DOSES) if logs else DOSES, y, law=law, bounds=bounds))
    assert (coef["top"], coef["bottom"]) == pytest.approx((100, 0), abs=5)
    assert coef["hill"] == pytest.approx(hill, rel=0.2)
    assert (10 ** coef["log_ec50"] if logs else coef["ec50"]) == pytest.approx(100, rel=0.1)


def test_a_falling_curve_has_its_top_at_a_dose_of_0():
    x, y = np.r_[0, DOSES], np.r_[100, plate(np.random.default_rng(0), hill=-1)]
    curve = unbend.fit_curve(x, y, law="4pl")
    assert curve.predict([0]) == pytest.approx(named(curve)["top"])
    assert curve.formula("A2").startswith("=IF(0.0<A2,")
    upside_down = unbend.fit_curve(x, y, law="4pl", bounds={"bottom": (100, 100)})
    assert_allclose(upside_down.predict(x), curve.predict(x), atol=1)


@allowing("do not pin down")
def test_a_band_is_that_of_the_profile(tmp_path):
    table = real("drc", "S.alba").query("Herbicide == 'Bentazone'")
    x, y = table["Dose"].to_numpy(float), table["DryMatter"].to_numpy()
    curve = unbend.fit_curve(x, y, law="4pl", **LEAST_SQUARES)
    rise = stats.t.ppf(0.975, len(x) - 4) ** 2 * curve.noise_sd**2
    least = np.sum((y - curve.predict(x)) ** 2)

    def excess(value):  # of the RSS, with the curve held to this value at 39
        def errors(point):
            top, log_ec50, log_hill = point
            share = 1 / (1 + (np.r_[39, x] / np.exp(log_ec50)) ** np.exp(log_hill))
            bottom = (value - top * share[0]) / (1 - share[0])
            return bottom + (top - bottom) * share[1:] - y

        return 2 * optimize.least_squares(errors, [3.8, 3.4, 1.6]).cost - least - rise

    mean = curve.predict([39])[0]
    band = curve.predict_dist([39], noise=False).interval()
    assert band[0] == pytest.approx(optimize.brentq(excess, 0.6, mean), abs=0.01)
    assert curve.profile("x")["lower"].min() > 0.4
    curve.save(tmp_path / "m")
    assert_array_equal(unbend.load(tmp_path / "m").predict_dist([39], noise=False).interval(), band)


@allowing("")
def test_limits_are_in_order_and_shown_where_a_curve_is_read_back():
    curve = unbend.fit_curve("conc", "rootl", data=real("drc", "ryegrass"), law="4pl")
    limits = [*curve.detection_limits().values()]
    assert limits == sorted(limits)
    assert "detection" not in str(curve)
    assert "detection limit" in str(curve.invert(4.0))


@pytest.mark.slow
@pytest.mark.parametrize("size", [0.25, 0.6])
def test_a_strong_coefficient_among_many_keeps_its_size_and_its_interval(size):
    estimates, held, called, errors = [], [], [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(100, 30))
        y = size * x[:, 0] + rng.normal(size=100)
        model = unbend.fit_linear(x, y)
        lower, upper = model.coef_interval()
        estimates.append(model.coef[1]), held.append(lower[1] < size < upper[1])
        errors.append(np.sum((model.coef[1:] - size * np.eye(30)[0]) ** 2))
        x[:, 1] = 0.9 * x[:, 0] + 0.19**0.5 * x[:, 1]
        lower, upper = unbend.fit_linear(x, y).coef_interval()
        called.append(lower[2] > 0 or upper[2] < 0)
    assert np.mean(held) >= 0.92
    assert np.mean(called) <= 0.07
    assert np.mean(errors) < 0.2  # least squares has 30 / 69
    assert size < 0.5 or np.mean(estimates) > 0.53
