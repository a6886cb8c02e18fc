"""Trials, and three or more classes: against statsmodels, lme4's figures and planted answers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import allowing, extrapolates, family_table, neighbours, real

import unbend
from unbend import DataWarning, InputError

pytestmark = extrapolates
POVERTY = ["Too Little", "About Right", "Too Much"]


def indicators(table):
    return pd.get_dummies(table, drop_first=True, dtype=float)


def three(n=600, seed=0):
    x = (rng := np.random.default_rng(seed)).normal(size=n)
    return x, family_table("categorical", rng, x)[1]


@neighbours
def test_trials_are_the_rows_that_they_stand_for():
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=200), rng.integers(0, 15, 200)
    k = rng.binomial(n, expit(x - 1))
    model = unbend.fit({"x": x, "n": n, "k": k}, "k", trials="n", linear=["x"])
    peer = sm.GLM(np.c_[k, n - k][n > 0], sm.add_constant(x[n > 0]), sm.families.Binomial()).fit()
    assert np.diff(model.terms["x"]([0, 1])) == pytest.approx(peer.params[1], rel=0.02)
    assert np.ptp(model.terms["x"].band(x.mean() + 1)) / 3.92 == pytest.approx(
        peer.bse[1], rel=0.03
    )
    assert (model.family, model.predict({"x": x, "n": n}).sum()) == (
        "binary",
        pytest.approx(k.sum(), rel=1e-3),
    )
    new = {"x": [0.5], "n": [7]}
    assert model.predict(new) == pytest.approx(7 * model.predict_proba(new)[:, 1])
    with pytest.raises(InputError, match="needs it as its `trials`"):
        model.predict({"x": [0.5]})


def test_rows_that_differ_more_than_chance_get_wider_intervals():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 1500))
    k = rng.binomial(100, rng.beta(9 * expit(x), 9 * expit(-x)))  # trials correlate by 0.1
    first, second = ({"x": x[j], "n": np.full(1500, 100), "k": k[j]} for j in (0, 1))
    model = unbend.fit(first, "k", trials="n")
    assert model.evaluate(second, level=0.9)["coverage"] == pytest.approx(0.91, abs=0.025)
    assert "trials of one row correlate by 0." in " ".join(str(model).split())


def test_cbpp_is_near_the_binomial_mixed_model_of_lme4():
    table = real("lme4", "cbpp")
    model = unbend.fit(table, "incidence", trials="size", groups="herd", categorical=["period"])
    period = model.terms["period"]
    errors = period([2, 3, 4]) - period(1) - [-0.992, -1.128, -1.580]
    assert np.all(np.abs(errors) < [0.303, 0.323, 0.422])  # its standard errors
    assert model.group_sd["intercept"] == pytest.approx(0.642, rel=0.25)


@pytest.mark.parametrize(
    ("k", "n", "message"),
    [
        (6, 5, "'k' is more than its trials at row 7"),
        (-1, 5, "'k' is negative at row 7"),
        (0.4, 5, "not a whole number at row 7.*not their share"),
        (0, -5, "'n' is negative or missing at row 7"),
    ],
)
def test_impossible_trials_name_their_row(k, n, message):
    table = pd.DataFrame({"x": np.arange(20), "n": 5.0, "k": np.arange(20.0) * 7 % 5})
    model = unbend.fit(table, "k", trials="n")
    table.loc[7, ["k", "n"]] = k, n
    for call in (lambda: unbend.fit(table, "k", trials="n"), lambda: model.update(table)):
        with pytest.raises(InputError, match=message):
            call()


def test_poverty_is_near_the_proportional_odds_model_of_statsmodels():
    table = real("carData", "WVS")
    table["poverty"] = pd.Categorical(table["poverty"], POVERTY, ordered=True)
    model = unbend.fit(table, "poverty", linear=["age"], interactions=0)
    x = indicators(table.drop(columns="poverty"))
    peer = OrderedModel(table["poverty"].cat.codes, x, distr="logit").fit(method="bfgs", disp=0)
    assert (model.family, model.classes) == ("ordinal", POVERTY)
    assert_allclose(model.predict_proba(table), peer.predict(x), atol=0.025)
    assert np.diff(model.terms["age"]([40, 41])) == pytest.approx(peer.params["age"], rel=0.05)
    assert_allclose(
        model.predict_dist(table).cdf("About Right"), model.predict_proba(table)[:, :2].sum(axis=1)
    )


def test_an_order_is_read_from_every_kind_of_frame(tmp_path):
    import dask.dataframe as dd

    x, y = three()
    names = np.array(["low", "fair", "high"])
    ordered = pd.Categorical(names[y], names, ordered=True)
    frame, enum = (
        pd.DataFrame({"x": x, "y": ordered}),
        pl.DataFrame({"x": x, "y": pl.Series(names[y], dtype=pl.Enum(names))}),
    )
    enum.write_parquet(tmp_path / "t.parquet")
    tables = (
        frame,
        {"x": x, "y": ordered},
        enum,
        enum.lazy(),
        pa.Table.from_pandas(frame),
        tmp_path / "t.parquet",
        dd.from_pandas(frame, 2),
    )
    numbers = unbend.fit({"x": x}, 10 * y + 5, family="ordinal")
    for model in (unbend.fit(table, "y") for table in tables):
        assert (model.family, model.classes) == ("ordinal", [*names])
        assert_allclose(model.predict_proba({"x": x}), numbers.predict_proba({"x": x}), atol=1e-6)
    assert_array_equal(numbers.predict_quantiles({"x": [0]}, [0.01, 0.5, 0.99]), [[5, 15, 25]])
    assert unbend.fit(frame, "y", family="categorical").classes == sorted(names)
    with pytest.raises(unbend.InputError, match="'fair', 'high', 'low', so their order"):
        unbend.fit({"x": x}, names[y], family="ordinal")


def test_votes_are_near_the_multinomial_model_of_statsmodels():
    table = real("carData", "BEPS")[["vote", "Blair", "Hague", "Europe"]]
    x = table.drop(columns="vote")
    model = unbend.fit(table, "vote", linear=[*x], interactions=0)
    peer = sm.MNLogit(table["vote"], sm.add_constant(x)).fit(disp=0)
    chances = model.predict_proba(table)
    assert (model.family, [*model.parts]) == ("categorical", sorted(set(table["vote"])))
    assert np.abs(chances - peer.predict()).mean() < 0.005  # the prior shrinks weak effects
    assert_array_equal(model.predict(table), np.array(model.classes)[chances.argmax(axis=1)])
    sums = [part.intercept + part.transform(table).sum(axis=1) for part in model.parts.values()]
    assert_allclose(softmax(sums, axis=0).T, chances, atol=0.01)
    assert model.evaluate(table)["nll"] == pytest.approx(log_loss(table["vote"], chances))
    auc = roc_auc_score(table["vote"], chances, multi_class="ovr")
    assert model.diagnostics["auc"] == pytest.approx(auc, abs=0.01)


def test_the_names_of_the_classes_change_nothing():
    x, y = three()
    first, second = (unbend.fit({"x": x}, np.array(names)[y]) for names in ([*"abc"], [*"zxy"]))
    assert_allclose(
        first.predict_proba({"x": x}), second.predict_proba({"x": x})[:, [2, 0, 1]], atol=1e-6
    )


@pytest.mark.slow
@allowing("separate the classes")
@allowing("far from any")
@neighbours
@pytest.mark.parametrize(
    ("package", "name", "target", "most"),
    [("modeldata", "mlc_churn", "churn", 0.17), ("datasets", "iris", "Species", 0.2)],
)
def test_sharp_real_tables_do_not_run_away(package, name, target, most):
    table = real(package, name).drop(columns="state", errors="ignore")
    model = unbend.fit(table.drop(table.index[::4]), target)
    assert model.evaluate(table[::4])["nll"] < most


@pytest.mark.parametrize("family", ["categorical", "ordinal"])
def test_a_class_of_one_row_and_separated_classes_are_finite_and_warned_of(family):
    x, y = three()
    y[17] = 3
    with pytest.warns(DataWarning, match="is 3 in only 1 row"):
        model = unbend.fit({"x": x}, y, family=family)
    assert_allclose(model.predict_proba({"x": x}).sum(axis=0), np.bincount(y), rtol=0.03, atol=0.7)
    assert np.isfinite(model.diagnostics["nll"])
    with pytest.warns(DataWarning, match="separate the classes"):
        model = unbend.fit(
            {"x": x + np.sign(x) * (abs(x) > 0.5)}, np.sign(x) * (abs(x) > 0.5), family=family
        )
    assert np.all(np.diag(model.predict_proba({"x": [-2, 0, 2]})) > 0.95)


def test_an_identifier_or_an_unknown_class_is_refused_by_its_row():
    x, y = three()
    with pytest.raises(InputError, match=r"like an identifier.*'id0' at row 0.*another target"):
        unbend.fit({"x": x}, [f"id{k}" for k in range(600)])
    with pytest.raises(InputError, match="150 classes, and the limit is 100"):
        unbend.fit({"x": x}, np.arange(600) % 150, family="categorical")
    with pytest.raises(InputError, match=r"none of its classes \(0, 1, 2\) at row 1"):
        unbend.fit({"x": x}, y, family="categorical").update({"x": [0, 0]}, [1, 7])
