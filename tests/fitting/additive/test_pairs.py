import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import correlation, extrapolates, mixed, rows

import unbend
from unbend import InputError

PAIRS = {
    ("a", "b"): lambda d: d["a"] * d["b"],
    ("a", "kind"): lambda d: d["a"] * ((d["kind"] == "p") - 1 / 3),
    ("kind", "flag"): lambda d: 2 * (d["flag"] - 0.5) * ((d["kind"] == "p") - 1 / 3),
}


def planted(pair, n=800, seed=0):
    data = mixed(n, seed) | {"flag": np.random.default_rng(seed + 99).random(n) < 0.5}
    return data | {"y": data["y"] + PAIRS[pair](data)}


@pytest.mark.parametrize("pair", PAIRS)
@extrapolates
def test_a_planted_pair_is_found_alone_and_is_a_term(pair, tmp_path):
    data = planted(pair)
    model = unbend.fit(data, "y")
    assert model.interactions == [pair]
    term = model.terms[":".join(pair)]
    assert correlation(term(*(data[name] for name in pair)), PAIRS[pair](data)) > 0.98
    assert term.importance == pytest.approx(PAIRS[pair](data).var() / data["y"].var(), rel=0.2)
    assert model.evaluate(planted(pair, seed=1))["rmse"] < 0.34
    median = model.response.inverse(model.intercept + model.transform(data).sum(axis=1))
    assert_allclose(model.predict_dist(data).median(), median, atol=1e-9)
    assert list(term.table(5)) == [*pair, "effect", "lower", "upper"]
    assert {*pair} in [{*axes.get_title("left").split(", by ")} for axes in model.plot().axes]
    model.save(tmp_path / "model")
    assert_array_equal(unbend.load(tmp_path / "model").predict(data), model.predict(data))


@pytest.mark.parametrize("n", [60, 400, 5000])
def test_additive_data_gets_no_pair_and_no_spread(n):
    for seed in range(4):
        model = unbend.fit(mixed(n, seed), "y")
        assert model.interactions == []
        assert not model.spread


def test_pairs_can_be_named_counted_or_forbidden():
    data = planted(("a", "b"))
    data["y"] += PAIRS["a", "kind"](data)
    assert len(unbend.fit(data, "y").interactions) == 2
    assert unbend.fit(data, "y", interactions=1).interactions == [("a", "b")]
    assert unbend.fit(data, "y", interactions=0).interactions == []
    assert unbend.fit(data, "y", interactions=[("noise", "a")]).interactions == [("noise", "a")]


@pytest.mark.slow
def test_a_pair_is_found_among_many_columns_with_gaps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 30))
    y = x[:, 7] * x[:, 21] + x[:, 0] + 0.5 * rng.normal(size=2000)
    x[rng.random(x.shape) < 0.02] = np.nan
    assert unbend.fit(x, y).interactions == [("x7", "x21")]


@extrapolates
def test_update_sharpens_a_pair():
    data, test = planted(("a", "b"), 3000), planted(("a", "b"), 2000, 1)
    model = unbend.fit(rows(data, slice(150)), "y")
    before = model.evaluate(test)["rmse"]
    model.update(rows(data, slice(150, None)))
    assert model.evaluate(test)["rmse"] < min(before, 0.32)


@extrapolates
def test_a_pass_over_all_rows_agrees_with_the_sample(monkeypatch):
    data, test = planted(("a", "b"), 6000), planted(("a", "b"), 500, 1)
    whole = unbend.fit(data, "y").predict(test)
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 1500)
    assert np.std(unbend.fit(data, "y").predict(test) - whole) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": -1}, "`interactions` must be"),
        ({"interactions": [("a", "a")]}, "different columns"),
        ({"interactions": [("a", "knd")]}, "Did you mean 'kind'"),
        ({"interactions": [("a", "b")], "monotone": {"a": 1}}, "direction of 'a'"),
        ({"spread": "no"}, "spread"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        unbend.fit(mixed(), "y", **options)
