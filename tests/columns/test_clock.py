"""Cycles follow the local clock of timestamps that have a zone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import allowing, unchecked

import unbend
from unbend.columns import clock

AT = pd.Series(pd.date_range("2023-02-10", periods=1500, freq="h", tz="America/New_York"))
LATER = pd.Series(pd.date_range("2023-04-20", periods=24, freq="h", tz="America/New_York"))


def peak(times):
    return 3 * np.exp(3 * np.cos((times.dt.hour.to_numpy() - 8) / 24 * 2 * np.pi) - 3)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_offsets_are_those_of_pandas(zone):
    utc = pd.date_range("2022-12-01", "2024-01-01", freq="15min", tz="UTC")
    days = ((utc - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy()
    true = (utc.tz_convert(zone).tz_localize(None) - utc.tz_localize(None)) / pd.Timedelta(days=1)
    assert_allclose(clock.ahead(zone, days), true)
    assert_allclose(clock.changes(zone, days[0], days[-1]), days[1:][np.diff(true) != 0])


@unchecked
@allowing("")
@pytest.mark.parametrize("form", ["pandas", "polars", "objects", "text", "csv", "parquet"])
def test_a_peak_stays_at_eight_across_a_change_of_the_clocks(form, tmp_path):
    def held(times, **more):
        frame = pd.DataFrame({"at": times} | more)
        if form in ("csv", "parquet"):
            getattr(frame, f"to_{form}")(path := tmp_path / f"{len(frame)}.{form}", index=False)
            return path
        columns = {"objects": [k.to_pydatetime() for k in times], "text": [*times.astype(str)]}
        return (
            pl.from_pandas(frame) if form == "polars" else {**frame, "at": columns.get(form, times)}
        )

    y = peak(AT) + np.random.default_rng(0).normal(0, 0.1, len(AT))
    unbend.fit(held(AT, y=y), "y", time="at").save(tmp_path / "m")
    model = unbend.load(tmp_path / "m")
    hours = np.linspace(0, 24, 97)
    assert hours[model.terms["at (hour of day)"](hours).argmax()] == 8
    assert_allclose(model.predict(held(LATER)), peak(LATER), atol=0.1)
    if form not in ("text", "csv"):  # which name no zone
        assert_allclose(
            model.predict({"at": LATER.dt.tz_convert("Asia/Tokyo")}), peak(LATER), atol=0.1
        )
