"""A label is text, and its levels can be given an order."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import allowing

import unbend
from unbend import InputError

K = np.arange(120)
NOISE = np.random.default_rng(0).normal(0, 0.1, 120)


def table(labels, **more):
    columns = {"k": np.array(labels)[K % len(labels)], "y": K % len(labels) + NOISE} | more
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["07", "7", "8"], ["1", "1.0", "2,5"]])
def test_numbers_that_are_written_differently_are_different_labels(labels, saved, run, tmp_path):
    path = saved(table(labels, x=np.sin(K)))
    for options in ({"categorical": "k"}, {"groups": "k"}):
        model = unbend.fit(path, "y", **options)
        model.save(tmp_path / "m")
        for each in (model, unbend.load(tmp_path / "m")):
            assert_allclose(each.predict(path)[:3], [0, 1, 2], atol=0.1)
    assert [*map(str, unbend.fit(path, "k", family="categorical", features="x").classes)] == labels
    unbend.fit_curve(K, K / 40 + NOISE, degree=1).save(tmp_path / "line")
    _, *rows = csv.reader(
        io.StringIO(run("invert", tmp_path / "line", path, "--y", "y", "--by", "k")[1])
    )
    assert [row[0] for row in rows] == labels


def test_a_later_label_is_not_taken_for_an_earlier_one(saved):
    model = unbend.fit(saved(table(["1.1", "1.2", "7"])), "y", categorical="k")
    new = saved("k\n1.10\n07\n1.1\n7.0\n", "new.csv")
    assert model.outside(new).tolist() == [True, True, False, False]
    assert not model.outside({"k": [1.1, 7]}).any()


def test_levels_learned_as_numbers_match_however_a_file_spells_them(saved):
    model = unbend.fit({"k": np.array([2.5, 7])[K % 2], "y": K % 2 + NOISE}, "y", categorical="k")
    assert not model.outside(saved("k\n2.50\n07\n")).any()
    binary = unbend.fit(saved(table(["0.50", "1.50"], y=K % 2 + 9 * NOISE)), "k")
    assert binary.classes == [0.5, 1.5]


def test_full_width_characters_are_the_plain_ones(saved):
    text = (
        table(["A1", "B2"], x=K)
        .replace("A1", "\uff21\uff11", 3)
        .replace(",17\n", ",\uff11\uff17\n")
    )
    frame = unbend.read_table(saved(text))
    assert (frame["k"].unique().sort().to_list(), frame["x"].to_list()) == (["A1", "B2"], [*K])


def test_postcodes_are_levels_unless_a_number_is_needed(saved):
    path = saved(table(["02139", "10001", "00501"]))
    assert unbend.fit_linear(path, "y").coef_names[1:] == ["k=00501", "k=02139", "k=10001"]
    hours = saved(table([f"{k:02}" for k in range(24)]), "hours.csv")
    assert_allclose(unbend.fit(hours, "y", linear="k").predict({"k": [7.5]}), 7.5, atol=0.1)


def test_na_among_abbreviations_is_a_class_only_if_it_is_said_to_be(saved):
    path = saved(table(["NA", "EU", "APAC"], y=K % 3 + 9 * NOISE))
    with pytest.raises(InputError, match=r"--as-written.*--na NA"):
        unbend.fit(path, "k")
    assert unbend.fit(unbend.open_file(path, as_written="k"), "k").classes == ["APAC", "EU", "NA"]
    assert unbend.fit(unbend.open_file(path, na="NA"), "k").classes == ["APAC", "EU"]
    model = unbend.fit_linear(path, "y")
    assert model.n_dropped == 0
    assert_allclose(model.predict(saved("k,z\nNA,1\n", "new.csv")), model.predict({"k": ["NA"]}))


def test_classes_that_look_alike_are_refused_in_a_file_or_a_frame(saved):
    path = saved(table(["yes", "Yes", "no"], y=K % 3 // 2 + 9 * NOISE))
    for data, remedy in [(path, "--ignore-case"), (pd.read_csv(path), "Spell them alike")]:
        with pytest.raises(InputError, match=remedy):
            unbend.fit(data, "k")
    assert unbend.fit(unbend.open_file(path, ignore_case=True), "k").classes == ["no", "yes"]
    assert len(unbend.fit(unbend.open_file(path, as_written="k"), "k").classes) == 3


@allowing("")
def test_an_ordinal_target_of_words_needs_its_order(saved, run):
    path = saved(table(order := ["low", "medium", "high"], y=K % 3 + 9 * NOISE))
    with pytest.raises(InputError, match="--order k=low,high"):
        unbend.fit(path, "k", family="ordinal")
    model = unbend.fit(path, "k", order={"k": order})
    assert (model.family, model.classes) == ("ordinal", order)
    assert (
        '"classes": ["low", "medium", "high"]'
        in run("fit", path, "--target", "k", "--order", "k=low,medium,high", "--json")[1]
    )
    with pytest.raises(InputError, match="does not place 'medium'"):
        unbend.fit(path, "k", order={"k": ["low", "high"]})


@pytest.mark.parametrize("declared", [False, True])
def test_a_predictor_in_order_can_be_monotone(declared, tmp_path):
    order, means = ["none", "low", "medium", "high"], np.array([0, 2, 1, 4])
    data = pd.DataFrame({"k": np.array(order)[K % 4], "y": means[K % 4] + 5 * NOISE})
    with pytest.raises(InputError, match="its `order`"):
        unbend.fit(data, "y", monotone={"k": 1})
    data = data.astype({"k": pd.CategoricalDtype(order, ordered=True)}) if declared else data
    model = unbend.fit(data, "y", monotone={"k": 1}, order=None if declared else {"k": order})
    model.save(tmp_path / "m")
    (model := unbend.load(tmp_path / "m")).update(data)
    profile = model.profile("k")
    assert [*profile["k"]] == order
    assert_allclose(profile["mean"], [0, 1.5, 1.5, 4], atol=0.25)  # the isotonic regression
    assert np.diff(profile["mean"]).min() > -1e-6
