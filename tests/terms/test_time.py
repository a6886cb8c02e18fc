"""Noise that drifts: forecasts, cycles, and the order of the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from support import (
    FAMILIES,
    PLAIN,
    allowing,
    drifting,
    extrapolates,
    factors,
    family_table,
    real,
    rows,
    seeds,
    unchecked,
)

import unbend
from unbend.columns.column import day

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
def test_daily_demand_is_forecast_honestly_and_allowed_for_without_time():
    table, held, errors = dated("elecdaily", "D"), [], []
    for start in range(200, 340, 28):
        future, y = table[start : start + 28], table["Demand"].to_numpy()
        scores = unbend.fit(table[:start], "Demand", time="date").evaluate(future, level=0.9)
        held.append(scores["coverage"])
        repeated = np.tile(y[start - 7 : start], 4) - y[start : start + 28]
        errors.append([scores["rmse"] ** 2, np.mean(repeated**2)])
    assert np.mean(held) >= 0.8
    assert np.less(*np.mean(errors, axis=0))
    assert "Neighbouring rows are alike" in str(unbend.fit(table.drop(columns="date"), "Demand"))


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


def test_a_binary_target_gets_the_cycles_and_forward_checks():
    date = pd.date_range("2020", periods=1000, freq="D")
    y = np.random.default_rng(0).random(1000) < np.where(date.day_of_week < 5, 0.2, 0.8)
    model = unbend.fit({"date": date, "y": y}, "y", time="date")
    assert [*model.terms] == ["date (day of week)"]
    assert model.diagnostics["question"] == "future"
    assert np.ptp(model.predict({"date": date[-1] + pd.to_timedelta([7, 70], "D")})) < 0.02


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
def test_groups_that_move_together_share_an_effect_of_each_time():
    alarms, (t, g) = [], np.divmod(np.arange(600), 15)
    for rng in map(np.random.default_rng, range(15)):
        shocks, useless = rng.normal(size=(2, 40))
        y = rng.normal(size=15)[g] + shocks[t] + rng.normal(size=600)
        model = unbend.fit({"t": t, "g": g, "u": useless[t]}, y, groups="g", time="t", **LINES)
        alarms.append(model.terms["u"].pvalue < 0.05)
        assert model.group_sd["t"] == pytest.approx(shocks.std(), rel=0.25)
    assert sum(alarms) <= 2
    assert "series may move together" in " ".join(str(model).split())


@unchecked
@allowing("")
@pytest.mark.parametrize("name", ["binary", *FAMILIES])
def test_every_family_drifts_and_an_update_follows_it(name, tmp_path):
    rng = np.random.default_rng(0)
    level = np.r_[drifting(rng, 0.95, 600)["useless"] / 4, np.full(60, 1.5), np.full(60, -1.5)]
    columns = (
        {"y": rng.logistic(size=720) < level}
        if name == "binary"
        else family_table(name, rng, level)[0]
    )
    table = pd.DataFrame({"t": np.arange(720)} | columns)
    model = unbend.fit(table[:600], "y", time="t", **FAMILIES.get(name, {}))
    assert 3 < model.correlation_time < 200
    assert "drifts by an sd of" in " ".join(str(model).split())
    of_class, answers = {"categorical": 0, "ordinal": 3}.get(name), []
    for end in (660, 720):
        model.save(tmp_path / "m.unbend")
        (model := unbend.load(tmp_path / "m.unbend")).update(table[end - 60 : end])
        answers.append(model.estimate(table[:1].assign(t=end), of_class=of_class))
    assert answers[0].estimate > 2 * answers[1].estimate


@pytest.mark.slow
@unchecked
@allowing("")
@pytest.mark.parametrize("family", ["count", "binary"])
def test_a_column_that_only_drifts_is_not_believed_of_counts_or_of_yes_and_no(family):
    alarms = []
    for rng in map(np.random.default_rng, range(100)):
        useless, level = (drifting(rng, 0.9, 300)["useless"] / 2.3 for _ in range(2))
        y = (
            rng.poisson(np.exp(1 + level))
            if family == "count"
            else rng.logistic(size=300) < 2 * level
        )
        model = unbend.fit({"t": np.arange(300), "u": useless}, y, time="t", family=family)
        alarms.append(model.terms["u"].pvalue < 0.05)
    assert np.mean(alarms) <= 0.1


@unchecked
@allowing("")
def test_air_passengers_and_gas_use_go_on_growing():
    y = real("datasets", "AirPassengers").iloc[:, -1]
    for t in (pd.date_range("1949", periods=144, freq="MS"), 1949 + np.arange(144) / 12):
        table = pd.DataFrame({"t": t, "y": y})
        model = unbend.fit(table[:120], "y", time="t")
        assert model.evaluate(table[120:])["rmse"] < 45
    decades = np.log(model.predict_dist({"t": [1960, 1970, 1980, 1990]}).median())
    assert np.all(np.diff(decades, 2) < 0)  # the trend is damped
    y = real("datasets", "UKgas").iloc[:, -1].to_numpy()
    table = pd.DataFrame({"t": pd.period_range("1960", periods=108, freq="Q"), "y": y})
    repeated = np.sqrt(np.mean((np.tile(y[96:100], 2) - y[100:]) ** 2))
    assert unbend.fit(table[:100], "y", time="t").evaluate(table[100:])["rmse"] < repeated


@pytest.mark.parametrize(
    "text",
    ["2024Q2", "2024-Q2", "Q2 2024", "2024 Apr", "April 2024", "04/2024", "2024M04", "2024 W14"],
)
def test_a_period_is_read_as_its_first_day(text, tmp_path):
    first = (np.datetime64("2024-04-01") - np.datetime64("1970-01-01")).astype(float)
    assert day(text) == first
    (path := tmp_path / "t.csv").write_text(f"t,y\n{text},1\n{text},2\n")
    assert np.all(np.asarray(unbend.read_table(path)["t"]) == np.datetime64("2024-04-01"))


@unchecked
@pytest.mark.parametrize("never", ["2024-02-12 03:00", "2024-02-11 12:00"])
def test_an_hour_or_a_weekday_never_seen_is_outside_and_wide(never):
    t = pd.date_range("2024", periods=24 * 40, freq="h")
    y = 5 * np.sin((t.hour - 8) * np.pi / 12) + np.random.default_rng(0).normal(size=len(t))
    table, seen = (
        pd.DataFrame({"t": t, "y": y}),
        (t.hour >= 9) & (t.hour <= 21) & (t.day_of_week < 5),
    )
    model = unbend.fit(table[seen], "y", time="t")
    new = {"t": pd.to_datetime([never, "2024-02-12 12:00"])}
    wide, usual = model.predict_dist(new).std()
    assert wide > 3 * usual
    assert model.outside(new).tolist() == [True, False]
    assert not model.outside(table[seen]).any()
    model.update({"t": t[-168:] + pd.Timedelta(days=7), "y": y[-168:]})
    assert not model.outside(new).any()


@unchecked
def test_a_change_between_nearby_times_owes_nothing_to_what_they_share():
    table = drifting(np.random.default_rng(0), 0.9, 3000)
    model = unbend.fit(table, "y", time="t", **LINES)
    for gap in (1, 5):
        change = model.effect("t", 3100, 3100 + gap, level=0.6827)
        expected = np.sqrt(2 * (1 - 0.9**gap) / (1 - 0.9**2))
        assert (change.upper - change.lower) / 2 == pytest.approx(expected, rel=0.12)
