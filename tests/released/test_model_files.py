"""Model files that a release wrote must open, answer as they did then, and go on working."""

import json
import re
from math import isclose
from pathlib import Path

import engines
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from released.questions import answers, heard, kind_of, learn

import unbend

HERE = Path(__file__).parent
FILES = {path.stem: path for path in sorted(HERE.glob("format*/*.unbend"))}
STORED = {path.stem: json.loads(path.read_text()) for path in HERE.glob("format*/answers/*.json")}
FIRST = json.loads((HERE / "format1/answers.json").read_text())
# Drawing is slow, so these stand for their kinds.
DRAWN = [
    *("fit-pairs-spread-tails", "fit-flexible-zeros", "ace-levels", "curve-dates"),
    *("linear-levels", "pair-sparse", "pair-power"),
    *("v2-groups-time", "v2-hurdle", "v2-remainder", "v2-law-auto", "v2-polynomial-spread"),
]
NUMBER = r"\d+\.?\d*(?:[eE][-+]?\d+)?"


def differences(now, then, place=""):
    """Each place where `now` departs from `then`. A dict may have gained keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(now.get(key, "<absent>"), value, f"{place}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for k, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{place}/{k}")
    elif place.endswith("/formula") and isinstance(then, str):
        yield from differences(pieces(now), pieces(then), place)
    elif now != then and not is_close(now, then):
        yield f"{place}: {now!r:.80}, and was {then!r:.80}"


def is_close(now, then):
    return {type(now), type(then)} == {float} and isclose(now, then, rel_tol=1e-6, abs_tol=1e-9)


def pieces(formula):
    """A formula's text and its numbers, whose last digits depend on the machine."""
    return [re.split(NUMBER, formula), [float(n) for n in re.findall(NUMBER, formula)]]


def assert_answers(model, name):
    now = answers(model, FILES[name].parent, STORED[name]["how"])
    found = list(differences(now, STORED[name]["answers"]))
    if name == "v2-remainder":  # its effects now describe its predictions, which they did not
        found = [place for place in found if not place.startswith("/effects/")]
    assert not found, "\n".join([f"{len(found)} answers differ:", *found[:20]])


def saved_again(model, folder):
    model.save(folder / "again.unbend")
    return unbend.load(folder / "again.unbend")


def test_every_file_has_answers():
    assert FILES.keys() == STORED.keys() > FIRST.keys()


@pytest.mark.parametrize("name", FIRST)
def test_a_file_gives_the_answers_saved_with_it(name):
    model, rows = unbend.load(FILES[name]), unbend.read_table(HERE / "format1/rows.csv")

    def ask():
        if kind_of(model) == "pair":
            return np.r_[model.f(model.x_levels), model.g(model.y_levels), model.interval()]
        if kind_of(model) == "ace":
            theta = model.response(rows[model.target])
            return np.r_[model.transform(rows).ravel(), theta, model.r2_cv]
        given = rows["a"] if hasattr(model, "detection_limits") else rows
        return model.predict_quantiles(given, [0.05, 0.5]).ravel()

    now = heard(lambda: {"answers": ask()})
    assert_allclose(now["answers"], FIRST[name]["answers"], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", FILES)
def test_a_file_answers_and_prints(name):
    model = unbend.load(FILES[name])
    assert_answers(model, name)
    facts = model.to_dict()
    if model.n_rows:
        assert (facts.get("target") or facts.get("y") or "y") in str(model)
    else:
        assert str(model)


@pytest.mark.parametrize("name", FILES)
def test_a_file_saved_again_gives_the_same_answers(name, tmp_path):
    assert_answers(saved_again(unbend.load(FILES[name]), tmp_path), name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FILES if "updated" in STORED[name]])
def test_a_file_goes_on_learning(name, tmp_path):
    model, then = unbend.load(FILES[name]), STORED[name]["updated"]
    copy, given = saved_again(model, tmp_path), (FILES[name].parent, STORED[name]["how"])
    now = heard(learn, model, *given)
    assert not list(differences(heard(learn, copy, *given), now))
    assert str(saved_again(model, tmp_path)) == str(model)
    if name == "v2-law-auto":  # it has more laws to rank now, and so other rivals to allow for
        now, then = ({key: answers[key] for key in ("n_rows", "mean")} for answers in (now, then))
    if kind_of(model) == "linear":
        assert not list(differences(now, then))
        return
    # How `fit` weighs new rows may be refined, so long as no prediction moves by much.
    assert (now["n_rows"], now["warns"]) == (then["n_rows"], then["warns"])
    if "probabilities" in then:
        assert_allclose(now["probabilities"], then["probabilities"], atol=0.01)
        return
    for key in ("mean", "sd", "quartiles"):
        moved = np.subtract(now[key], then[key]).T / then["sd"]
        assert_allclose(moved, 0, atol=0.02, err_msg=f"{key}, in predictive sds")


@pytest.mark.slow
@pytest.mark.parametrize("name", DRAWN)
def test_a_file_is_reported(name, tmp_path):
    unbend.load(FILES[name]).report(tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_first_format_file_with_a_pair_is_exported(tmp_path):
    model, rows = unbend.load(FILES["additive"]), unbend.read_table(HERE / "format1/rows.csv")
    assert model.interactions
    model.export(tmp_path / "m.py", outside=True)
    new = pd.DataFrame(rows.to_dict(as_series=False))
    engines.assert_agrees(model, new, engines.run("python", [(tmp_path, new)])[0], 0.95, "")
