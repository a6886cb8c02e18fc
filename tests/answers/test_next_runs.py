"""`suggest`."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import qmc

import unbend
from unbend import InputError, suggest

BOX = {"a": (-5, 10), "b": (0, 15)}


def branin(runs):
    a, b = runs["a"], runs["b"]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def campaign(measure, bounds, first, steps, **options):
    """Keep one table, with the forecasts pasted in too, as a user would."""
    runs = None
    for count in [first, *steps]:
        new = pd.DataFrame(suggest(runs, "y", n=count, bounds=bounds, **options))
        runs = pd.concat([runs, new.assign(**measure(new))], ignore_index=True)
    return runs


def test_branins_function_is_minimised_and_the_forecasts_hold():
    runs = campaign(lambda new: {"y": branin(new)}, BOX, 8, [1] * 25, goal="min")
    assert runs["y"].min() < 0.397887 + 0.02
    assert [*runs] == ["a", "b", "y_mean", "y_lower", "y_upper", "y"]
    assert runs["y"].between(runs["y_lower"], runs["y_upper"])[8:].mean() > 0.75


def test_mixed_columns_in_batches_with_noise_and_a_limit():
    rng = np.random.default_rng(0)

    def measure(new):
        y = (
            -((new["heat"] - 70) ** 2) / 200
            - (new["stages"] - 4) ** 2 / 3
            + 3 * (new["salt"] == "K")
        )
        return {"y": y + rng.normal(0, 0.1, len(new)), "cost": new["heat"] / 10}

    bounds = {"heat": (20.0, 90.0), "stages": range(1, 9), "salt": ["Na", "K", "Li"]}
    runs = campaign(measure, bounds, 10, [3] * 7, goal="max", limits={"cost": (None, 5.5)})
    best = runs[runs["cost"] <= 5.5].nlargest(1, "y").iloc[0]
    assert (best["salt"], best["stages"], runs["stages"].dtype.kind) == ("K", 4, "i")
    assert 51 < best["heat"] <= 55
    assert (runs["cost"][13:] < 5.7).mean() > 0.8


def test_a_value_is_hit_and_a_chance_is_raised():
    runs = campaign(lambda new: {"y": new["x"] ** 2}, {"x": (0.0, 10.0)}, 4, [1] * 6, goal=30)
    assert (runs["y"] - 30).abs().min() < 0.2
    rng = np.random.default_rng(0)

    def measure(new):
        chance = 1 / (1 + np.exp((new["x"] - 7) ** 2 - 2))
        return {"y": np.where(rng.random(len(new)) < chance, "yes", "no")}

    runs = campaign(measure, {"x": (0.0, 10.0)}, 12, [2] * 12, goal="max")
    assert abs(runs["x"][-10:].median() - 7) < 1
    assert (runs["y_lower"][12:] > 0).all() & (runs["y_upper"][12:] < 1).all()


def test_a_first_design_fills_the_space():
    square = dict.fromkeys("abc", (0, 1))
    first = pd.DataFrame(suggest(None, "y", goal="max", n=12, bounds=square | {"k": [*"pqr"]}))
    chance = [qmc.discrepancy(np.random.default_rng(k).random((12, 3))) for k in range(50)]
    assert qmc.discrepancy(first[[*"abc"]]) < min(chance)
    assert first["k"].value_counts().tolist() == [4, 4, 4]
    assert first["y_mean"].isna().all()
    more = pd.DataFrame(suggest(first.assign(y=np.nan), "y", goal="max", n=4, bounds=square))
    assert pdist(pd.concat([first, more])[[*"abc"]]).min() > 0.1


def test_runs_under_way_are_not_suggested_again_and_a_seed_repeats():
    runs = pd.DataFrame(suggest(None, "y", goal="min", n=10, bounds=BOX))[["a", "b"]]
    runs["y"] = branin(runs)
    first, again = (pd.DataFrame(suggest(runs, "y", goal="min", bounds=BOX)) for _ in range(2))
    assert first.equals(again)
    later = pd.DataFrame(suggest(pd.concat([runs, first]), "y", goal="min", n=3, bounds=BOX))
    assert pdist(pd.concat([first, later])[["a", "b"]]).min() > 0.2


def test_candidates_are_each_used_once_until_none_is_left():
    possible = pd.DataFrame({"x": [1.5, 2, 3, 4, 5, 6] * 2, "kind": [*"aaaaaabbbbbb"]})
    runs = possible.iloc[[0, 0, 5, 8]].assign(y=[1, 1.2, 2, np.nan], run=[1, 2, 3, 4])
    rest = pd.DataFrame(suggest(runs, "y", goal="max", n=9, candidates=possible))
    assert len(pd.concat([runs, rest])[["x", "kind"]].drop_duplicates().merge(possible)) == 12
    with pytest.raises(InputError, match="used up: 9 untried settings of 12"):
        suggest(runs, "y", goal="max", n=10, candidates=possible)


RUNS = pd.DataFrame({"x": [0.5, 2, 4, 6, 8, 9.5], "k": [*"ababab"], "y": [1, 3, 4, 5, 3, 1.5]})


def test_a_run_number_and_a_note_are_not_set():
    runs = RUNS.assign(run=range(1, 7), note=[None, "spilt", None, None, None, None])
    with pytest.warns(unbend.DataWarning, match="'run', 'note' looks like"):
        assert [*suggest(runs, "y", goal="max")][:3] == ["x", "k", "y_mean"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"x": (5, 1)}}, "lowest first"),
        ({"bounds": {"z": (1, 5)}}, "no column 'z'"),
        ({"bounds": {"k": ["A"]}}, "no level 'A'"),
        ({"bounds": {"x": [2, 4, 6], "k": "a"}, "n": 3}, "used up"),
        ({"limits": {"c": (3, 1)}}, "nothing can meet"),
        (
            {"data": RUNS.assign(c=RUNS["x"]), "limits": {"c": (None, -500)}},
            "no settings that could",
        ),
        ({"data": RUNS.assign(y=[1, 2, 3, 4, 5, "spilt"])}, "'spilt'"),
        ({"data": RUNS.assign(x=[1, 2, 3.5, 4, 5, np.nan])}, "'x' is missing at row 5"),
        ({"data": None}, "0 columns to set"),
        ({"n": 0}, "`n` must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        suggest(**{"data": RUNS, "target": "y", "goal": "max"} | options)
