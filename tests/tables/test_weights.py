"""Whole weights count repeats. Others say how much a row matters, and add no certainty."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier
from support import allowing, factors, real, thirds

import unbend
from unbend.sklearn import AdditiveClassifier

RNG = np.random.default_rng(0)
X, NULL, NOISE = RNG.normal(size=(3, 200))
TABLE = {"x": X, "null": NULL, "y": X + NOISE}
LARGE = RNG.integers(200, 2000, 200)
CALLS = {
    "fit": lambda **given: unbend.fit(TABLE, "y", **given).terms["null"].pvalue,
    "ace": lambda **given: unbend.ace(TABLE, "y", **given).terms["null"].pvalue,
    "scan": lambda **given: unbend.scan(TABLE, "y", features=["null"], **given).pvalues.min(),
    "pair": lambda **given: unbend.maximal_correlation(NULL, TABLE["y"], **given).pvalue,
    "line": lambda **given: unbend.fit_linear(TABLE, "y", **given).coef_sd[2],
    "curve": lambda **given: unbend.fit_curve(X, TABLE["y"], **given).coef_sd[1],
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_large_whole_weights_on_distinct_rows_need_a_word(call):
    with pytest.raises(unbend.InputError, match=r"relative_weights=False.*relative_weights=True"):
        call(weights=LARGE)
    assert call(weights=LARGE, relative_weights=True) > 0.05
    assert call(weights=LARGE, relative_weights=True) == pytest.approx(call(weights=LARGE / 7))


@given(factors)
def test_relative_weights_have_kishs_number_of_rows(factor):
    weights = factor * (LARGE + 0.25)
    line = unbend.fit_linear(TABLE, "y", alpha=0, weights=weights, relative_weights=True)
    assert line.dof + 3 == pytest.approx(weights.sum() ** 2 / (weights @ weights))


def test_repeats_may_be_said_to_be_so():
    line = unbend.fit_linear(TABLE, "y", alpha=0, weights=LARGE / 2, relative_weights=False)
    assert line.dof + 3 == pytest.approx(LARGE.sum() / 2)


def test_a_table_of_counts_needs_no_word():
    table = real("datasets", "UCBAdmissions")
    weighted = unbend.fit(table, "Admit", weights="Freq")
    repeated = unbend.fit(table.loc[table.index.repeat(table["Freq"])], "Admit", exclude=["Freq"])
    assert_allclose(weighted.predict(table), repeated.predict(table), atol=1e-3)
    assert weighted.diagnostics["nll"] == pytest.approx(repeated.diagnostics["nll"], abs=0.005)


def test_an_update_keeps_the_unit_of_relative_weights(tmp_path):
    table = TABLE | {"w": LARGE + 0.5}
    unbend.fit_linear(table, "y", alpha=0, weights="w").save(tmp_path / "m")
    line = unbend.load(tmp_path / "m")
    count = line.dof + 3
    line.update(table)
    assert line.dof + 3 == pytest.approx(2 * count)


@allowing("")
def test_a_surveys_claim_is_true():
    old, new = thirds(real("carData", "CES11").drop(columns="id"), 0)
    model = unbend.fit(old, "abortion", weights="weight")
    share = np.average(old["abortion"] == "Yes", weights=old["weight"])
    guessing = -np.log(np.where(new["abortion"] == "Yes", share, 1 - share))
    loss = model.evaluate(new)["nll"]
    assert model.diagnostics["log_loss"] == pytest.approx(loss, abs=0.05)
    assert loss < np.average(guessing, weights=new["weight"])


@allowing("")
def test_a_repeated_row_is_held_out_whole():
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.normal(size=150) for j in range(6)} | {"y": rng.random(150) < 0.5}
    assert unbend.fit(table, "y", weights=np.full(150, 5)).diagnostics["log_loss"] > 0.66


@allowing("")
def test_boosting_can_weight_the_rows():
    x = np.column_stack([X, NULL])
    boosted = AdaBoostClassifier(AdditiveClassifier(), n_estimators=4, random_state=0)
    assert boosted.fit(x, TABLE["y"] > 0).score(x, X > 0) > 0.85
