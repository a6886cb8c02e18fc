"""Noise that drifts: forecasts, cycles, and the order of the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from support import PLAIN, allowing, drifting, extrapolates, factors, real, rows, seeds, unchecked

import unbend

pytestmark = [extrapolates, allowing("held only")]
LINES = PLAIN | {"response": "identity"}


def dated(name, step):
    table = real("fpp2", name)
    return table.assign(date=pd.date_range("2014", periods=len(table), freq=step))


def test_forecasts_are_those_of_an_autoregression():
    """With a correlation of 0.85, the step ahead has 0.53 of the far future's width."""
    table = drifting(np.random.default_rng(0), 0.85, 4000)
    model = unbend.fit(table, "y", time="t", **LINES)
    assert model.correlation_time == pytest.approx(-1 / np.log(0.85), rel=0.15)
    ahead = np.array([1, 2, 5, 100])
    predicted = model.predict_dist({"x": 0 * ahead, "useless": 0 * ahead, "t": 3999 + ahead})
    assert_allclose(predicted.std(), np.sqrt((1 - 0.85 ** (2 * ahead)) / (1 - 0.85**2)), rtol=0.1)
    last = table["y"][-1] - 2 * np.sin(table["x"][-1])
    assert_allclose(predicted.mean(), last * 0.85**ahead, atol=0.25)
    assert model.predict_dist({"x": [0], "useless": [0]}).std() >= predicted.std()[-1]
    assert model.diagnostics["question"] == "future"


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0.5, 0.9])
@unchecked
def test_intervals_hold_near_and_far(correlation):
    near, far = [], []
    for seed in range(12):
        table = drifting(np.random.default_rng(seed), correlation, 600)
        model = unbend.fit(rows(table, slice(300)), "y", time="t", **LINES)
        far.append(model.evaluate(rows(table, slice(360, None)), level=0.9)["coverage"])
        for k in range(300, 320):
            near.append(model.evaluate(row := rows(table, [k]), level=0.9)["coverage"])
            model.update(row)
    assert 0.85 < np.mean(near) < 0.95
    assert 0.85 < np.mean(far) < 0.96


@unchecked
def test_a_column_that_only_drifts_is_not_believed():
    tables = (drifting(np.random.default_rng(seed), 0.9, 100) for seed in range(40))
    pvalues = [unbend.fit(t, "y", time="t", **LINES).terms["useless"].pvalue for t in tables]
    assert np.sum(np.less(pvalues, 0.05)) <= 5  # 2 are expected, and about 20 without `time`


@pytest.mark.slow
@settings(max_examples=5)
@given(seeds, factors)
def test_the_order_of_the_rows_and_the_units_of_time_change_nothing(seed, factor):
    rng = np.random.default_rng(seed)
    table = rows(drifting(rng, 0.8, 150), rng.random(150) < 0.7)  # with gaps
    other = rows(table, rng.permutation(len(table["t"])))
    other["t"] = factor * (other["t"] + 1000.0)
    first, second = (unbend.fit(each, "y", time="t", **LINES) for each in (table, other))
    new = {"x": [0.0], "useless": [0.0]}
    assert_allclose(
        first.predict_dist(new | {"t": [151]}).interval(0.9),
        second.predict_dist(new | {"t": [factor * 1151]}).interval(0.9),
        atol=0.02,
    )


@unchecked
def test_tied_times_share_their_level():
    rng = np.random.default_rng(0)
    level = drifting(rng, 0.8, 300)["useless"]
    time = np.arange(1500) // 5
    model = unbend.fit({"t": time, "y": level[time] + rng.normal(0, 0.3, 1500)}, "y", time="t")
    now, later = (model.predict_dist({"t": [t]}) for t in (299, 300))
    assert now.mean() == pytest.approx(level[-1], abs=0.3)
    assert [now.std()[0], later.std()[0]] == pytest.approx([0.33, 1.05], rel=0.15)


@unchecked
def test_each_group_has_its_own_series(tmp_path):
    rng = np.random.default_rng(0)
    series = [pd.DataFrame(drifting(rng, 0.95, 101)).assign(g=k) for k in range(30)]
    table = pd.concat(series).sample(frac=1, random_state=0)
    model = unbend.fit(table[table["t"] < 100], "y", time="t", groups="g", **LINES)
    model.save(tmp_path / "m.unbend")
    model, last = unbend.load(tmp_path / "m.unbend"), table[table["t"] == 100]
    assert model.evaluate(last)["rmse"] < 1.3  # the noise's sd is 1 a step ahead, and 3.2 in all
    assert_allclose(model.predict_dist(last.drop(columns="g")).std(), 3.2, rtol=0.2)


@unchecked
def test_an_update_moves_the_forecast_on_and_names_rows_that_come_late():
    table = drifting(np.random.default_rng(0), 0.95, 500)
    model = unbend.fit(rows(table, slice(400)), "y", time="t", **LINES)
    before = model.predict_dist(last := rows(table, [499]))
    model.update(rows(table, np.arange(498, 399, -1)))
    assert model.predict_dist(last).std() == pytest.approx(1, rel=0.15)
    assert before.std() > 2.5
    with pytest.warns(unbend.DataWarning, match="1 row from before the latest"):
        model.update(rows(table, [3]))
    with pytest.raises(unbend.InputError, match="no 't', and the model is in time"):
        model.update({name: own for name, own in last.items() if name != "t"})


@unchecked
def test_daily_demand_is_forecast_honestly_and_warned_of_without_time():
    table, held, errors = dated("elecdaily", "D"), [], []
    for start in range(200, 340, 28):
        future, y = table[start : start + 28], table["Demand"].to_numpy()
        scores = unbend.fit(table[:start], "Demand", time="date").evaluate(future, level=0.9)
        held.append(scores["coverage"])
        repeated = np.tile(y[start - 7 : start], 4) - y[start : start + 28]
        errors.append([scores["rmse"] ** 2, np.mean(repeated**2)])
    assert np.mean(held) >= 0.8
    assert np.less(*np.mean(errors, axis=0))
    with pytest.warns(unbend.DataWarning, match="Neighbouring rows.*give `time`"):
        unbend.fit(table.drop(columns="date"), "Demand")


@unchecked
def test_the_day_and_the_week_are_found_and_drawn():
    table = dated("elecdemand", "30min").drop(columns="WorkDay")
    model = unbend.fit(table[4500:6000], "Demand", time="date", spread=False)
    cycles = {"date (hour of day)", "date (day of week)"}
    assert cycles <= {*model.terms}
    hour = model.terms["date (hour of day)"]
    assert hour(4) < hour(15) - 0.5 * np.ptp(hour(np.arange(24)))
    assert cycles <= {axes.get_title("left") for axes in model.plot().axes}


@unchecked
def test_dates_with_no_cycle_get_none():
    table = drifting(np.random.default_rng(0), 0.8, 1500)
    table["t"] = pd.date_range("2020", periods=1500, freq="11h")
    assert [*unbend.fit(table, "y", time="t", **LINES).terms] == ["x", "useless"]


def test_a_binary_target_gets_the_cycles_and_forward_checks_and_says_so():
    date = pd.date_range("2020", periods=1000, freq="D")
    y = np.random.default_rng(0).random(1000) < np.where(date.day_of_week < 5, 0.2, 0.8)
    model = unbend.fit({"date": date, "y": y}, "y", time="date")
    assert ([*model.terms], model.correlation_time) == (["date (day of week)"], None)
    assert model.diagnostics["question"] == "future"
    assert "does not drift" in " ".join(str(model).split())


@pytest.mark.slow
def test_a_file_past_the_sample_streams_in_order(monkeypatch, small_chunks, tmp_path):
    table = pd.DataFrame(drifting(np.random.default_rng(0), 0.8, 8000))
    table.to_csv(path := tmp_path / "log.csv", index=False)
    whole = unbend.fit(table, "y", time="t", **LINES)
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 2000)
    monkeypatch.setattr("unbend.tables.ordering.SAMPLE_ROWS", 2000)
    small_chunks(700)
    streamed = unbend.fit(path, "y", time="t", **LINES)
    assert streamed.diagnostics["n_rows"] < 1500
    new = {"x": [0, 1], "useless": [0, 0], "t": [8000, 8050]}
    ends = (model.predict_dist(new).interval(0.9) for model in (streamed, whole))
    assert_allclose(*ends, atol=0.3)
    table[::-1].to_csv(path, index=False)
    monkeypatch.setattr("unbend.tables.ordering.MOST_SORTED", 1000)
    with pytest.raises(unbend.InputError, match=r"goes back in time at line 3.*Sort it by 't'"):
        unbend.fit(path, "y", time="t", **LINES)


@pytest.mark.parametrize(
    ("time", "cause"), [([*"abcdefghij"], "where a date is needed"), ([1] * 10, "The time 't'")]
)
def test_a_time_that_cannot_serve_is_refused(time, cause):
    with pytest.raises(unbend.InputError, match=cause):
        unbend.fit({"x": np.arange(10), "y": np.arange(10) % 3, "t": time}, "y", time="t")


@unchecked
def test_a_steady_trend_is_carried_on_and_blames_no_row():
    t = np.arange(300)
    y = 100 + t + np.random.default_rng(0).normal(size=300)
    model = unbend.fit({"t": t, "y": y}, "y", time="t")
    assert [*model.terms] == ["t (trend)"]
    assert_allclose(model.predict({"t": [0, 300, 400]}), [100, 400, 500], atol=1.5)


@unchecked
def test_an_update_names_a_last_row_that_would_carry_off_the_forecast():
    table = drifting(np.random.default_rng(0), 0.8, 201)
    model = unbend.fit(rows(table, slice(200)), "y", time="t", **LINES)
    with pytest.warns(unbend.DataWarning, match=r"'y' (is 60 )?at row 0"):
        model.update(rows(table, [200]) | {"y": [60.0]})


@unchecked
def test_groups_that_move_together_are_warned_of():
    table = real("plm", "Produc")[["state", "year", "unemp"]]
    with pytest.warns(unbend.DataWarning, match="At any one time the groups of 'state'"):
        unbend.fit(table, "unemp", groups="state", time="year", **LINES)
