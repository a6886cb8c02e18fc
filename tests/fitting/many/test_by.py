"""A curve for each level: the fits, what they share, the duds, and the intervals."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import curve_fit, least_squares
from support import LAWS, LEAST_SQUARES, allowing, fit_plate, law_table, logistic, plate, real

import unbend
from unbend import InputError

slips = allowing("by far more than its noise")  # one clean curve in a thousand loses a row


def herbicides(**options):
    data, options = real("drc", "S.alba"), LEAST_SQUARES | options
    return unbend.fit_curve("Dose", "DryMatter", data=data, law="4pl", by="Herbicide", **options)


def held(table, name, true):
    return np.mean(~((true < table[f"{name}_lower"]) | (table[f"{name}_upper"] < true)))


def test_two_herbicides_as_drc_has_them():
    curves = herbicides(shared=["top", "bottom"])
    table = curves.table()
    assert [*table][:4] == ["Herbicide", "bottom", "bottom_lower", "bottom_upper"]
    assert (table["n_rows"].tolist(), table["note"].tolist()) == ([36, 32], ["", ""])
    assert_allclose([table["top"], table["bottom"]], [[3.8549] * 2, [0.7166] * 2], rtol=1e-3)
    assert_allclose(table["ec50"], [28.63, 66.89], rtol=1e-3)
    assert_allclose([curves[k].coef_sd[2] for k in curves], [2.04, 5.97], rtol=0.01)
    assert table["top_lower"][0] == table["top_lower"][1]
    potency = curves.compare("ec50", "Bentazone", "Glyphosate", ratio=True)
    assert potency.estimate == pytest.approx(2.336, rel=1e-3)
    assert "bear that out" in str(curves)


@np.errstate(all="ignore")
def test_a_comparison_and_the_parallelism_are_those_of_plain_refits():
    data, curves = real("drc", "S.alba"), herbicides(shared=["top", "bottom"])
    second = (data["Herbicide"] == "Glyphosate").to_numpy(int)

    def rss(coef, start):
        def errors(p):
            bottom, top, ec50, hill = (np.broadcast_to(k, 2)[second] for k in coef(p))
            return bottom + (top - bottom) / (1 + (data["Dose"] / ec50) ** hill) - data["DryMatter"]

        return 2 * least_squares(errors, start, xtol=1e-12, ftol=1e-12).cost

    def at_ratio(ratio):
        return rss(lambda p: (p[0], p[1], [p[2], p[2] * ratio], p[3:]), [0.7, 3.8, 30, 5, 2])

    best = rss(lambda p: (p[0], p[1], p[2:4], p[4:]), [0.7, 3.8, 30, 60, 5, 2])
    potency = curves.compare("ec50", "Bentazone", "Glyphosate", ratio=True)
    rises = [(at_ratio(k) / best - 1) * 62 for k in (potency.lower, potency.upper, 1)]
    assert_allclose(rises[:2], stats.f.isf(0.05, 1, 62), rtol=1e-3)
    assert np.log(potency.pvalue) == pytest.approx(stats.f.logsf(rises[2], 1, 62), rel=0.05)
    free = rss(lambda p: p.reshape(4, 2), [0.7, 0.7, 3.8, 3.8, 30, 60, 5, 2])
    assert curves.shared_pvalue == pytest.approx(
        stats.f.sf((best / free - 1) * 30, 2, 60), rel=1e-3
    )


def test_curves_that_are_not_parallel_are_said_not_to_be():
    with pytest.warns(unbend.DataWarning, match="clearly differ in 'ec50'"):
        assert "do not bear that out" in str(herbicides(shared="ec50"))


def test_each_minimum_is_as_low_as_curve_fits_from_the_truth():
    data, true = plate(400, repeats=2)
    x, y = data["x"][:20].to_numpy(), data["y"].to_numpy().reshape(400, 20)
    starts = np.transpose([*true.values()])
    theirs = [logistic(x, *curve_fit(logistic, x, *k)[0]) for k in zip(y, starts, strict=True)]
    ours = fit_plate(data, **LEAST_SQUARES).predict(data).reshape(y.shape)
    assert np.all(np.sum((y - ours) ** 2, 1) <= np.sum((y - theirs) ** 2, 1) * (1 + 1e-6))


@slips
@pytest.mark.parametrize(
    "options",
    [{}, {"ec50": np.geomspace(3, 50, 600)}, {"noise": np.geomspace(1, 8, 600)[:, None]}],
    ids=["whole", "plateau unseen", "uneven"],
)
def test_intervals_hold_from_ten_points(options):
    data, true = plate(600, **options)
    table = fit_plate(data).table("ec(90)", "at(1)")
    true |= {"at(1)": logistic(1, **true), "ec(90)": true["ec50"] * 9 ** (1 / true["hill"])}
    for name, values in true.items():
        assert 0.92 < held(table, name, values) < 0.99, name


@pytest.mark.slow
@slips
@allowing("clearly differ")
def test_comparisons_and_the_test_of_parallelism_hold_their_level():
    pvalues = []
    for seed in range(100):
        data, _ = plate(2, seed, bottom=0, top=100, hill=1.2, ec50=0.2)
        curves = fit_plate(data, shared=["bottom", "top", "hill"])
        same = curves.compare("ec50", 0, 1, ratio=True)
        assert (same.lower < 1 < same.upper) == (same.pvalue > 0.05) or 0.045 < same.pvalue < 0.055
        pvalues.append((same.pvalue, curves.shared_pvalue))
    assert np.all(np.mean(np.less(pvalues, 0.05), axis=0) < 0.1)
    assert_allclose(np.mean(pvalues, axis=0), 0.5, atol=0.1)


@slips
def test_a_dud_gets_no_ec50_and_a_weak_compound_a_bound():
    ec50, top = np.repeat([0.2, 0.2, 100], 150), np.repeat([100, 0, 100], 150)
    table = fit_plate(plate(450, bottom=0, top=top, ec50=ec50, hill=1, noise=3)[0]).table()
    real_ones, duds, weak = np.isfinite(table["ec50"]).reshape(3, -1).mean(axis=1)
    assert (real_ones, duds < 0.05, weak < 0.2) == (1, True, True)
    assert np.mean([note.startswith("no effect") for note in table["note"][150:300]]) > 0.9
    assert np.mean(["ec50 is above" in note for note in table["note"][300:]]) > 0.7
    assert np.nanmax(table["ec50_lower"][300:]) < 100 < np.nanmedian(table["ec50_upper"][300:])


def test_a_bad_curve_never_stops_the_rest(tmp_path):
    data, _ = plate(8)
    alone = fit_plate(data[data["id"] > 3], **LEAST_SQUARES).coef
    data.loc[data["id"] == 0, "y"] = np.nan
    data.loc[data["id"] == 1, "y"] = 7.0
    data.loc[data["id"] == 2, "x"] *= -1
    with pytest.warns(unbend.DataWarning, match="could not be fitted: 0, "):
        curves = fit_plate(data.drop(index=range(32, 40)), **LEAST_SQUARES)
    table = curves.table()
    assert np.isnan(table["ec50"][:4]).all()
    assert all(table["note"][:4])
    assert table["n_rows"].tolist() == [0, 10, 10, 2, 10, 10, 10, 10]
    assert_allclose(curves.coef[4:], alone, rtol=1e-4)
    assert np.isnan(curves.compare("ec50", 1, 5).estimate)
    with pytest.raises(InputError, match="too few rows"):
        curves[3]
    with pytest.warns(unbend.DataWarning, match="In 2 rows, 'id' has a level that has no curve"):
        assert np.isnan(curves.predict({"id": [3, 9, 4], "x": [1] * 3})).tolist() == [1, 1, 0]
    curves.report(tmp_path / "r.html")
    json.dumps(curves.to_dict(), allow_nan=False)


def test_one_bad_well_is_set_aside_by_name():
    data, _ = plate(30, repeats=2, noise=3)
    data.loc[57, "y"] -= 90
    with pytest.warns(unbend.DataWarning, match="at row 57 "):
        table = fit_plate(data).table()
    assert_allclose(table["ec50"], fit_plate(data.drop(index=57)).table()["ec50"], rtol=1e-4)
    assert np.flatnonzero(table["note"]).tolist() == [2]


@slips
def test_noise_that_grows_with_the_mean_is_learned():
    data, true = plate(200, repeats=2, bottom=5, noise=0)
    data["y"] *= np.random.default_rng(1).normal(1, 0.08, len(data))
    table = fit_plate(data).table()
    assert min(held(table, name, true[name]) for name in true) > 0.91
    assert np.median(table["bottom_upper"] - table["bottom_lower"]) < 1.5


@given(st.integers(-9, 9), st.integers(-9, 9), st.randoms(use_true_random=False))
def test_units_and_the_order_of_the_rows_change_nothing(of_x, of_y, random):
    data, _ = plate(3)
    other = data.assign(x=data["x"] * 10.0**of_x, y=data["y"] * 10.0**of_y)
    other = other.sample(frac=1, random_state=random.getrandbits(30))
    a, b = (fit_plate(k, shared="hill", **LEAST_SQUARES).table() for k in (data, other))
    assert_allclose(b["ec50_lower"], a["ec50_lower"] * 10.0**of_x, rtol=1e-3)
    assert_allclose(b["top_upper"], a["top_upper"] * 10.0**of_y, rtol=1e-3)


@allowing("")
@pytest.mark.parametrize("name", LAWS)
def test_any_family_holds_its_coefficients(name):
    (law, true, options), rng = LAWS[name], np.random.default_rng(0)
    data = pd.concat(pd.DataFrame(law_table(name, rng)[0])[::3].assign(id=k) for k in range(100))
    curves = fit_plate(data, law=law, **options)
    table = curves.table()
    assert np.mean([held(table, *k) for k in zip(curves.coef_names, true, strict=True)]) > 0.92
    together = fit_plate(data, law=law, shared=curves.coef_names[1:], **options)
    assert together.shared_pvalue > 0.01
    assert together.coef[0, 1] == pytest.approx(true[1], rel=0.08)


def test_one_of_many_is_a_curve_of_its_own(tmp_path):
    data, _ = plate(4, hill=1)
    curves, rows = fit_plate(data, shared="hill"), data[data["id"] == 2]
    curves[2].save(tmp_path / "one")
    for one in (curves["2"], unbend.load(tmp_path / "one")):
        assert_allclose(
            one.predict_dist(rows).interval(), curves.predict_dist(rows).interval(), 1e-6
        )
        assert one.derive("ec(80)").lower == pytest.approx(
            curves.derive("ec(80)").lower[2], rel=1e-4
        )
        with pytest.raises(InputError, match="on the whole set"):
            one.update(1.0, 50.0)
    with pytest.raises(InputError, match="no level '7'"):
        curves[7]


def test_each_plates_unknowns_are_read_from_its_own_standards():
    data, true = plate(3, noise=0.5, repeats=2)
    curves, readings = fit_plate(data), logistic(0.3, **true)
    found = curves.invert(readings[::-1], by=[2, 1, 0])
    assert_allclose(found.estimate, 0.3, rtol=0.1)
    assert found.lower[0] == curves[2].invert(readings[2]).lower
    assert_allclose(curves.invert({"id": [2, 1, 0], "y": readings[::-1]}).upper, found.upper)
    with pytest.raises(InputError, match="Give them in `by`"):
        curves.invert(readings)


def test_saves_loads_and_learns_a_new_level(tmp_path):
    data, _ = plate(5, top=100)
    (curves := fit_plate(data[:35], shared="top")).save(tmp_path / "m")
    loaded = unbend.load(tmp_path / "m")
    assert (loaded.to_dict(), str(loaded)) == (curves.to_dict(), str(curves))
    loaded.update(data[35:])
    whole = fit_plate(data, shared="top")
    assert_allclose(loaded.coef_interval(), whole.coef_interval(), rtol=1e-3)
    assert 4 < whole.diagnostics["rmse"] < 20
    assert whole.evaluate(data)["rmse"] < 5


@slips
def test_dask_and_threads_change_nothing(threads, monkeypatch):
    monkeypatch.setattr("unbend.fitting.many.state._CELLS", 1000)
    data, _ = plate(300)
    tables = [fit_plate(k).table() for k in (data, dd.from_pandas(data, npartitions=3))]
    monkeypatch.setenv("UNBEND_THREADS", "1")
    for table in tables:
        assert np.array_equal(table["ec50_upper"], fit_plate(data).table()["ec50_upper"])


def test_a_wide_table_and_the_plain_call():
    data, _ = plate(6, repeats=2, noise=2)
    wide = data.assign(well=data.index % 20).pivot(index=["well", "x"], columns="id", values="y")
    wide = wide.add_prefix("c").reset_index()
    curves = unbend.fit_curve("x", ["c3", "c1", "c0", "c2", "c4", "c5"], data=wide)
    assert (curves.law, curves.levels[:2]) == ("4pl", ["c3", "c1"])
    assert_allclose(curves["c1"].coef, fit_plate(data)[1].coef, rtol=1e-4)
    lines = fit_plate(data, law=None, degree=1, **LEAST_SQUARES)
    assert_allclose(lines.coef[0], np.polyfit(data["x"][:20], data["y"][:20], 1)[::-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": "hil"}, "Did you mean 'hill'"),
        ({"shared": "hill", "by": None}, "curves of `by`"),
        ({"by": "x"}, "cannot play two roles|cannot label"),
        ({"law": None, "basis": "spline"}, "follow a `law`"),
        ({"law": "a*log(-x)"}, "No curve could be fitted"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        fit_plate(plate(3)[0], **options)


@pytest.mark.slow
@slips
def test_a_report_of_very_many_is_small_and_keeps_text_as_text(tmp_path):
    data, _ = plate(6000, top=np.tile([100, 100, 0], 2000))
    data["id"] = "<b>é" * 80 + data["id"].astype(str)
    fit_plate(data).report(report := tmp_path / "r.html")
    assert report.stat().st_size < 5e6
    assert "<b>" not in report.read_text(encoding="utf-8")


@slips
def test_duds_in_molar_units_with_a_blank_are_only_duds():
    x = np.r_[0, 1e-9 * 3.0 ** np.arange(8)].repeat(2)
    y = np.random.default_rng(0).normal(100, 3, (100, 18))
    table = fit_plate(
        {"id": np.arange(100).repeat(18), "x": np.tile(x, 100), "y": y.ravel()}
    ).table()
    assert not any("finite" in note for note in table["note"])


def test_the_plateaus_of_a_chance_stay_within_0_and_1():
    data = real("drc", "daphnids")
    curves = unbend.fit_curve("dose", "no", data=data, law="4pl", by="time", trials="total")
    assert np.all((curves.coef[:, :2] >= 0) & (curves.coef[:, :2] <= 1))
    assert 4000 < curves.coef[0, 2] < 7000


@slips
def test_coefficients_that_can_be_exchanged_have_one_order_in_all():
    rng, x = np.random.default_rng(0), np.tile(np.geomspace(0.2, 24, 12), 80)
    y = 10 * (np.exp(-0.1 * x) - np.exp(-1.5 * x)) + rng.normal(0, 0.2, 960)
    law = "a*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))"
    table = unbend.fit_curve(x, y, law=law, by=np.arange(80).repeat(12)).table()
    assert_allclose([table["ka"], table["ke"]], np.outer([1.5, 0.1], np.ones(80)), rtol=0.2)


def test_a_wide_fit_learns_from_a_wide_table():
    x = np.arange(8.0)
    wide = {"x": x, "a": 2 * x + np.sin(5 * x), "b": 3 * x + np.cos(5 * x)}
    (curves := unbend.fit_curve("x", ["a", "b"], data=wide, degree=1)).update(wide)
    assert curves.table()["n_rows"].tolist() == [16, 16]
