"""Several groupings, crossed or nested: against lme4, a dense twin and planted answers."""

import engines
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import FAMILIES, PLAIN, allowing, family_table, real, unchecked

import unbend

pytestmark = allowing("extrapolated", "held only", "misses", "in only", "expects")
LINES = PLAIN | {"response": "identity"}


def lots(seed=0, n_lots=15):
    """Wafers are numbered within their lots, and tools are crossed with both."""
    rng, n = np.random.default_rng(seed), 24 * n_lots
    lot, wafer, tool, x = (
        np.arange(n) // 24,
        np.arange(n) // 6 % 4,
        np.arange(n) % 6,
        rng.normal(size=n),
    )
    effects = rng.normal(0, 2, n_lots)[lot] + rng.normal(size=(n_lots, 4))[lot, wafer]
    y = x + effects + rng.normal(size=6)[tool] + rng.normal(0, 0.5, n)
    return pd.DataFrame(
        {"lot": [f"L/{k}" for k in lot], "wafer": wafer, "tool": tool, "x": x, "y": y}
    )


def test_pastes_is_that_of_lme4_and_the_summary_gives_each_level():
    table = real("lme4", "Pastes").drop(columns="sample")
    model = unbend.fit(table, "strength", groups="batch/cask", response="identity")
    assert model.group_sd == pytest.approx({"batch": 1.29, "cask": 2.90}, rel=0.2)
    text = " ".join(str(model).split())
    assert "30 groups of cask within batch, the mean strength differs by an sd of 2.9" in text
    assert "rows differ by an sd of 0.8" in text


@pytest.mark.slow
@unchecked
def test_children_in_schools_and_people_by_items_are_those_of_lme4():
    columns = ["year", "lowinc", "female", "black", "hispanic"]
    table, nest = real("mlmRev", "egsingle"), "schoolid/childid"
    model = unbend.fit(table, "math", features=columns, linear="lowinc", groups=nest, **LINES)
    change = model.effect("lowinc", 0, 100)
    assert change.estimate == pytest.approx(-0.85, abs=0.2)
    assert change.upper - change.lower == pytest.approx(0.67, rel=0.25)
    table = real("lme4", "VerbAgg").drop(columns=["resp", "mode"])
    assert 0.05 < unbend.fit(table, "r2", groups=["id", "item"]).terms["Gender"].pvalue < 0.25


@unchecked
def test_known_and_new_groups_of_each_kind_match_the_dense_posterior():
    table = lots(n_lots=40).drop(columns="x")
    model = unbend.fit(table, "y", groups=["lot/wafer", "tool"], **LINES)
    new = pd.DataFrame({"lot": ["L/0", "L/0", "L/0", "?"], "wafer": [0, 1, 9, 0], "tool": 1})
    both, eta = pd.concat([table, new]), model._state.eta["mean"]
    keys = {
        "lot": both["lot"],
        "wafer": both["lot"] + both["wafer"].astype(str),
        "tool": both["tool"],
    }
    prior = 1e6 + sum(
        model.group_sd[k] ** 2 * np.equal.outer(*[keys[k].to_numpy()] * 2) for k in keys
    )
    weights = np.linalg.solve(prior[:-4, :-4] + eta.unit * np.eye(len(table)), prior[:-4, -4:])
    joint = prior[-4:, -4:] - prior[-4:, :-4] @ weights
    estimate = model.estimate(new, level=0.6827)
    assert_allclose(estimate.estimate, table["y"] @ weights, atol=1e-4)
    assert_allclose((estimate.upper - estimate.lower) / 2, np.sqrt(joint.diagonal()), rtol=0.06)
    change = model.effect("wafer", *model.terms["wafer"].table()["wafer"][:2], level=0.6827)
    assert (change.upper - change.lower) / 2 == pytest.approx(
        np.sqrt([1, -1] @ joint[:2, :2] @ [1, -1]), rel=0.05
    )
    draws = model.simulate(new, 20_000, rng=0)
    assert_allclose(np.cov(draws.T), joint + eta.unit * np.eye(4), rtol=0.12, atol=0.03)


@unchecked
def test_a_difference_between_two_batches_owes_nothing_to_their_common_level():
    rng, batch = np.random.default_rng(0), np.arange(240) // 12
    model = unbend.fit(
        {"b": batch}, rng.normal(0, 80, 20)[batch] + rng.normal(size=240), groups="b"
    )
    change = model.effect("b", 1, 2, level=0.9)
    assert (change.upper - change.lower) / 2 == pytest.approx(1.645 * np.sqrt(2 / 12), rel=0.15)


@unchecked
def test_a_slope_of_the_smaller_grouping_is_found_and_reported(tmp_path):
    rng, (subject, item) = np.random.default_rng(0), np.divmod(np.arange(1800), 30)
    x, noise = rng.normal(0, 2, (2, 1800))
    a, b, slopes = rng.normal(size=60), rng.normal(size=30), rng.normal(0, 0.5, 30)
    y = a[subject] + b[item] + slopes[item] * x
    table = {"subject": subject, "item": item, "x": x, "y": y + noise / 2}
    model = unbend.fit(table, "y", groups=["subject", "item"], **LINES)
    planted = {"subject": a.std(), "item": b.std(), "item:x": slopes.std()}
    assert model.group_sd == pytest.approx(planted, rel=0.1)
    wide, narrow = model.predict_dist({"subject": [0, 0], "item": [99, 99], "x": [4, 0]}).std()
    assert wide == pytest.approx(np.hypot(narrow, 4 * model.group_sd["item:x"]), rel=0.1)
    model.report(tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert "slope in x" in text.partition("Groups of item")[2].partition("</table>")[0]


@unchecked
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_takes_crossed_groups_and_saves_and_updates(name, tmp_path):
    rng, (a, b) = np.random.default_rng(0), np.divmod(np.arange(1200), 20)
    of_a, of_b = rng.normal(0, 0.7, 60), rng.normal(0, 0.7, 20)
    table = pd.DataFrame({"a": a, "b": b} | family_table(name, rng, of_a[a] + of_b[b])[0])
    model = unbend.fit(table[:1000], "y", groups=["a", "b"], **FAMILIES[name])
    model.save(tmp_path / "m.unbend")
    (model := unbend.load(tmp_path / "m.unbend")).update(table[1000:])
    for column, effects in (("a", of_a), ("b", of_b)):
        assert abs(np.corrcoef(model.terms[column](np.arange(len(effects))), effects)[0, 1]) > 0.7
    assert "groups of b" in " ".join(str(model).split())


@unchecked
@pytest.mark.parametrize("engine", ["python", "sqlite", "duckdb"])
def test_exports_look_up_nested_and_crossed_groups(engine, tmp_path):
    model = unbend.fit(table := lots(), "y", groups=["lot/wafer", "tool"])
    new = table[::7].drop(columns="y").reset_index(drop=True)
    new.loc[:3, "lot"], new.loc[4:7, "wafer"], new.loc[8:11, "tool"] = "new", 9, 9
    model.export(tmp_path / f"m.{engines.ALL[engine]}", outside=True)
    engines.assert_agrees(model, new, engines.run(engine, [(tmp_path, new)])[0], 0.95, engine)


def test_the_command_line_takes_several_and_holds_out_the_first(run, tmp_path):
    lots(n_lots=6).to_csv(path := tmp_path / "lots.csv", index=False)
    run(
        "fit", path, "--target", "y", "--groups", "lot/wafer,tool", "--model", tmp_path / "m.unbend"
    )
    model = unbend.load(tmp_path / "m.unbend")
    assert [*model.group_sd] == ["lot", "wafer", "tool"]
    assert (model.diagnostics["groups"], model.diagnostics["n_trials"]) == ("lot", 6)


@pytest.mark.parametrize("groups", ["lot/wafr", ["lot", "wafr"]])
def test_a_misspelt_column_is_named(groups):
    with pytest.raises(unbend.InputError, match=r"'wafr'.*'wafer'"):
        unbend.fit(lots(), "y", groups=groups)


@unchecked
def test_yes_or_no_in_pairs_shrinks_neither_the_effect_nor_the_sd():
    pair, x, found = np.arange(4000) // 2, np.arange(4000) % 2, []
    for rng in map(np.random.default_rng, range(3)):
        y = rng.random(4000) < expit(1.5 * x - 0.75 + rng.normal(0, 2, 2000)[pair])
        model = unbend.fit({"x": x, "pair": pair}, y, groups="pair")
        found.append([np.diff(model.terms["x"]([0, 1]))[0], model.group_sd["intercept"]])
    assert_allclose(np.mean(found, axis=0), [1.5, 2], rtol=0.1)
    model = unbend.fit(table := real("geepack", "ohio"), "resp", groups="id")
    assert model.group_sd["intercept"] == pytest.approx(2.16, rel=0.1)
    assert model.predict(table.drop(columns="id")).mean() == pytest.approx(
        table["resp"].mean(), rel=0.03
    )


@pytest.mark.slow
def test_the_claim_for_a_few_firms_is_that_of_leaving_each_out():
    table = real("plm", "Grunfeld").drop(columns="year")
    claimed = unbend.fit(table, "inv", groups="firm", **PLAIN).diagnostics["rmse_of_all"]
    apart = ((table[table["firm"] != k], table[table["firm"] == k]) for k in range(1, 11))
    errors = [unbend.fit(a, "inv", groups="firm", **PLAIN).evaluate(b)["rmse"] for a, b in apart]
    assert claimed == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.2)
