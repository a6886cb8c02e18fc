"""Groups are a random effect: against lme4's figures, statsmodels, a dense twin and simulations."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from support import (
    PLAIN,
    allowing,
    extrapolates,
    factors,
    grouped,
    public,
    real,
    rows,
    seeds,
    unchecked,
)

import unbend

pytestmark = extrapolates
LINES = PLAIN | {"response": "identity"}


def test_sleepstudy_is_that_of_lme4():
    table = real("lme4", "sleepstudy")
    model = unbend.fit(table, "Reaction", groups="Subject", linear=["Days"], **LINES)
    days = model.terms["Days"]
    assert days(5.5) - days(4.5) == pytest.approx(10.47, rel=0.03)
    assert np.ptp(days.band(5.5, level=0.6827)) / 2 == pytest.approx(1.55, rel=0.1)
    assert model.group_sd == pytest.approx({"intercept": 24.7, "Days": 5.9}, rel=0.1)
    assert [*model.terms] == ["Days", "Subject"]
    between = re.search(
        r"Subject, the mean Reaction differs by an sd of ([\d.]+),", " ".join(str(model).split())
    )
    assert float(between[1]) == pytest.approx(37.1, rel=0.1)  # lme4's, on the middle day


@unchecked
def test_a_sham_treatment_of_half_the_subjects_seldom_looks_real():
    table, alarms = real("lme4", "sleepstudy"), []
    subject = pd.factorize(table["Subject"])[0]
    for seed in range(30):
        sham = (np.random.default_rng(seed).permutation(18) < 9)[subject]
        model = unbend.fit(table.assign(sham=sham), "Reaction", groups="Subject", **LINES)
        lower, upper = model.terms["sham"].band(True)
        alarms.append([lower > 0 or upper < 0, model.terms["sham"].pvalue < 0.05])
    assert np.all(np.sum(alarms, axis=0) <= 4)  # 1.5 are expected, and 13 if groups are ignored


@unchecked
def test_effects_and_their_sd_are_those_of_statsmodels():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    group, x = rng.integers(0, 150, 1200), rng.normal(size=1200)
    y = 5 * x + rng.normal(0, 2, 150)[group] + rng.normal(size=1200)
    model = unbend.fit({"x": x, "g": group}, y, groups="g", linear=["x"], **LINES)
    peer = sm.MixedLM(y, sm.add_constant(x), group).fit()
    assert model.group_sd == pytest.approx({"intercept": peer.cov_re[0, 0] ** 0.5}, rel=0.01)
    assert_allclose(model.predict({"x": x, "g": group}), peer.fittedvalues, atol=0.01)


def test_known_and_new_groups_match_the_dense_posterior():
    rng = np.random.default_rng(1)
    group, x = rng.integers(0, 40, 330), rng.normal(size=330)
    y = 50 * x + rng.normal(0, 2, 40)[group] + rng.normal(size=330)
    table = {"x": x, "g": group, "y": y}
    model = unbend.fit(rows(table, slice(300)), "y", groups="g", linear=["x"], **LINES)
    model.update(rows(table, slice(300, None)))
    eta = model._state.eta["mean"]
    matrix = np.column_stack([np.ones(330), x, group[:, None] == np.arange(40)])
    prior = np.r_[0, 0, np.full(40, 1 / eta.design.groups.covariance[0, 0])]
    covariance = np.linalg.inv(matrix.T @ matrix + np.diag(prior))
    assert_allclose(model.predict(table), matrix @ covariance @ matrix.T @ y, atol=0.01)
    variances = 1 + np.einsum("ij,jk,ik->i", matrix, covariance, matrix)
    ratios = model.predict_dist(table).var() / variances
    assert np.ptp(ratios) < 1e-3 * ratios.mean()
    unnamed, new = model.predict_dist({"x": [0]}), model.predict_dist({"x": [0], "g": [99]})
    assert (unnamed.mean(), unnamed.std()) == (new.mean(), new.std())
    assert new.mean() == pytest.approx((covariance @ matrix.T @ y)[0], abs=0.01)
    assert model.transform({"x": [0], "g": [99]})[0, -1] == 0
    assert not model.outside({"x": [0], "g": [99]})[0]


@allowing("held only")
@pytest.mark.parametrize(("n_groups", "size", "least"), [(5, 40, 0.83), (30, 6, 0.86)])
@unchecked
def test_intervals_hold_for_known_groups_and_new_ones(n_groups, size, least):
    held, alarms = [], 0
    for seed in range(20):
        table = grouped(np.random.default_rng(seed), n_groups + 200)
        model = unbend.fit(table(np.arange(n_groups * size) % n_groups), "y", groups="g", **LINES)
        fresh = table(np.arange(400) % n_groups), table(n_groups + np.arange(400) % 200)
        held.append([model.evaluate(each, level=0.9)["coverage"] for each in fresh])
        alarms += model.terms["useless"].pvalue < 0.05
    assert np.all((np.mean(held, axis=0) > least) & (np.mean(held, axis=0) < 0.95))
    assert alarms <= 3


@settings(max_examples=5)
@given(seeds, factors)
def test_the_origin_and_units_of_a_slopes_column_change_nothing(seed, factor):
    rng = np.random.default_rng(seed)
    group, x = np.arange(200) % 20, rng.normal(size=200)
    y = (3 + rng.normal(size=20))[group] * x + rng.normal(size=20)[group] + rng.normal(0, 0.3, 200)
    both = [{"x": x, "g": group}, {"x": factor * (x + 100), "g": group}]
    first, second = (unbend.fit(each, y, groups="g", linear=["x"], **LINES) for each in both)
    assert first.group_sd["x"] == pytest.approx(factor * second.group_sd["x"], rel=1e-3)
    assert_allclose(first.predict(both[0]), second.predict(both[1]), atol=1e-3)


@unchecked
def test_no_slopes_are_invented():
    tables = (grouped(np.random.default_rng(seed), 20)(np.arange(200) % 20) for seed in range(8))
    found = [[*unbend.fit(table, "y", groups="g", **LINES).group_sd] for table in tables]
    assert found == [["intercept"]] * 8


@unchecked
def test_a_binary_target_has_group_effects_in_log_odds():
    rng = np.random.default_rng(0)
    group, x, effects = np.arange(6000) % 150, rng.normal(size=6000), rng.normal(size=150)
    y = x + effects[group] > rng.logistic(size=6000)
    model = unbend.fit({"x": x, "g": group}, y, groups="g")
    assert model.group_sd == pytest.approx({"intercept": effects.std()}, rel=0.12)
    assert np.corrcoef(model.terms["g"](np.arange(150)), effects)[0, 1] > 0.9
    assert model.predict({"x": x}).mean() == pytest.approx(y.mean(), abs=0.01)


def test_groups_may_be_an_array_a_feature_or_different_in_every_row():
    table = grouped(np.random.default_rng(0), 20)(np.arange(200) % 20)
    named = unbend.fit(table, "y", groups="g", **LINES)
    beside = unbend.fit(table, "y", groups=table["g"] + 0.5, exclude=["g"], **LINES)
    assert beside.group_sd == pytest.approx(named.group_sd)
    feature = unbend.fit(table, "y", groups="g", features=["x", "g"], categorical=["g"], **LINES)
    assert [*feature.terms] == ["x", "g"]
    assert feature.diagnostics["question"] == "new group"
    assert feature.group_sd == pytest.approx(named.group_sd, rel=0.2)
    unique = unbend.fit(table, "y", groups=np.arange(200), exclude=["g"], **LINES)
    assert unique.group_sd == {}


def test_groups_alone_give_each_its_shrunken_mean():
    table = real("lme4", "Dyestuff")  # lme4 gives 42.0 between batches, and these effects
    model = unbend.fit(table, "Yield", groups="Batch", **LINES)
    effects = [-17.6, 0.39, 28.6, -23.1, 56.7, -45.0]
    assert_allclose(model.terms["Batch"]([*"ABCDEF"]), effects, rtol=0.1)
    assert model.group_sd["intercept"] == pytest.approx(42.0, rel=0.15)
    assert "only 6 groups, so they are unsure" in " ".join(str(model).split())


@allowing("well outside its range")
def test_an_update_learns_a_new_group_and_the_file_keeps_it(tmp_path):
    table = grouped(np.random.default_rng(0), 21)
    model = unbend.fit(table(np.arange(200) % 20), "y", groups="g", **LINES)
    new = table(np.full(50, 20))
    before = model.predict_dist(new)
    model.update(new)
    model.save(tmp_path / "m.unbend")
    after = unbend.load(tmp_path / "m.unbend").predict_dist(new)
    assert_allclose(after.interval(0.9), model.predict_dist(new).interval(0.9))
    assert np.all(after.std() < before.std())
    assert np.mean(after.mean() - new["y"]) == pytest.approx(0, abs=0.1)


def test_a_table_past_the_sample_gives_the_same_effects(monkeypatch, small_chunks):
    table = grouped(np.random.default_rng(0), 300)(np.arange(6000) // 20)
    whole = unbend.fit(table, "y", groups="g", **LINES)
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 1500)
    small_chunks(700)
    streamed = unbend.fit(table, "y", groups="g", **LINES)
    assert streamed.diagnostics["n_rows"] < 2000
    assert streamed.group_sd == pytest.approx(whole.group_sd, rel=0.01)
    assert_allclose(streamed.predict(table), whole.predict(table), atol=0.15)


@allowing("held only", "predicted means")
def test_volves_claim_is_that_of_true_refits(request):
    table = pd.read_csv(public("field/volve_core.csv"))[["CKHG", "CORE_NO", "CPOR"]].dropna()
    claimed, errors = unbend.fit(table, "CKHG", groups="CORE_NO").diagnostics, []
    request.getfixturevalue("no_refits")
    for core, own in table.groupby("CORE_NO"):
        others = unbend.fit(table[table["CORE_NO"] != core], "CKHG", groups="CORE_NO")
        errors += [*(others.predict(own) - own["CKHG"])]
    assert claimed["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.1)


@unchecked
def test_a_hundred_thousand_groups():
    rng = np.random.default_rng(0)
    group, effects = np.arange(300_000) % 100_000, rng.normal(0, 2, 100_000)
    x, noise = rng.normal(size=(2, 300_000))
    model = unbend.fit({"x": x, "g": group}, x + effects[group] + noise, groups="g", **LINES)
    assert model.group_sd == pytest.approx({"intercept": 2}, rel=0.02)
    errors = model.terms["g"](np.arange(100_000)) - effects
    assert errors.std() == pytest.approx((1 / 4 + 3) ** -0.5, rel=0.02)
    assert "100,000 groups" in str(model)


@pytest.mark.parametrize("options", [{"groups": "g"}, {"time": "t"}, {"groups": "g", "time": "t"}])
@unchecked
def test_the_command_line_and_the_file_carry_them_with_no_other_column(options, run, tmp_path):
    table = pd.DataFrame(grouped(np.random.default_rng(0), 12)(np.arange(240) // 20))
    table = table.assign(t=np.arange(240))[["y", *options.values()]]
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    saved, flags = tmp_path / "m.unbend", [f"--{role}={name}" for role, name in options.items()]
    report = "--report", tmp_path / "m.html"
    assert run("fit", path, "--target", "y", "--model", saved, *report, *flags)[0] == 0
    model, later = unbend.fit(path, "y", **options), table.assign(t=240 + np.arange(240))
    later.to_csv(path, index=False)
    assert run("update", saved, path)[0] == 0
    model.update(path)
    assert_allclose(
        json.loads(run("predict", saved, path, "--json")[1])["y_mean"], model.predict(path)
    )
    assert model.transform(path).shape == (240, "groups" in options)


def test_groups_that_differ_far_more_than_the_noise_do_not_bend_the_response():
    rng = np.random.default_rng(0)
    group, x, effects = np.arange(240) // 12, rng.uniform(20, 80, 240), rng.normal(0, 1000, 20)
    model = unbend.fit({"x": x}, 0.3 * x + effects[group] + rng.normal(size=240), groups=group)
    assert model.group_sd == pytest.approx({"intercept": effects.std(ddof=1)}, rel=0.1)
    assert np.diff(model.terms["x"]([30, 70])) == pytest.approx(12, rel=0.05)
