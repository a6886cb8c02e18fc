"""A table gives one result: in memory, streamed from files, and on a Dask cluster."""

import json
import os
import signal
from functools import cache
from itertools import cycle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from support import PLAIN, allowing, extrapolates, mixed, neighbours, rows, unchecked

import unbend

pytestmark = [neighbours, allowing("held only", "predicted share"), extrapolates]
NEW, FEATURES = mixed(50, seed=1), ["a", "b", "kind", "noise"]
ANALYSES = {
    "fit": lambda data: unbend.fit(data, "y", features=FEATURES).predict_quantiles(NEW, [0.1, 0.5]),
    "binary": lambda data: unbend.fit(data, "high", features=["a", "b"]).predict(NEW),
    "groups": lambda data: unbend.fit(data, "y", features=["a"], groups="kind").predict(NEW),
    "time": lambda data: unbend.fit(data, "y", features=["b"], time="a", **PLAIN).predict(NEW),
    "classes": lambda data: unbend.fit(data, "kind", features=["b", "y"]).predict_proba(NEW),
    "hurdle": lambda data: unbend.fit(data, "cost", features=["b"], family="auto").predict(NEW),
    "bounds": lambda data: unbend.fit(data, "cells", features=["b"]).predict(NEW),
    "ace": lambda data: unbend.ace(data, "y", features=FEATURES).transform(NEW),
    "curve": lambda data: unbend.fit_curve("a", "y", data=data).coef,
    "spline": lambda data: unbend.fit_curve("a", "y", data=data, basis="spline").predict(NEW["a"]),
    "linear": lambda data: unbend.fit_linear(data, "y", features=["a", "b"]).coef,
    "pair": lambda data: unbend.maximal_correlation("kind", "y", data=data).rho,
    "scan": lambda data: unbend.scan(data, features=[*FEATURES, "y", "high"]).matrix,
}


@pytest.fixture(scope="module")
def table():
    """Sorted, so that the last level comes only in the last chunks."""
    y = pl.col("y")
    cells = pl.when(y < 0).then(pl.lit("<0")).otherwise(y.cast(pl.String))
    more = {"high": y > 1, "cost": y.clip(0), "cells": cells}
    return pl.DataFrame(mixed(1500)).sort("kind", "a").with_columns(**more)


@pytest.fixture(scope="module")
def in_memory(table):
    return cache(lambda analysis: ANALYSES[analysis](table))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def in_files(table, folder, ending):
    for k, part in enumerate(table.iter_slices(320)):
        getattr(part, f"write_{ending}")(folder / f"part.{k}.{ending}")
    return folder


def in_partitions(table):
    return dd.from_pandas(table.to_pandas(), npartitions=4)


# An analysis sees only chunks, so each meets two sources, and each source several analyses.
@pytest.mark.parametrize(
    ("analysis", "source"),
    [*zip(ANALYSES, cycle(["csv", "glob"])), *zip(ANALYSES, cycle(["parquet", "lazy"]))],
)
@unchecked
def test_streamed(analysis, source, table, in_memory, tmp_path, small_chunks):
    wanted = in_memory(analysis)
    small_chunks(411)
    data = {
        "csv": lambda: table.write_csv(tmp_path / "all.csv") or tmp_path / "all.csv",
        "glob": lambda: in_files(table, tmp_path, "csv") / "*.csv",
        "parquet": lambda: in_files(table, tmp_path, "parquet"),
        "lazy": table.lazy,
    }[source]()
    np.testing.assert_allclose(ANALYSES[analysis](data), wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("analysis", ["fit", "ace", "curve", "spline", "linear", "pair", "scan"])
def test_on_dask(analysis, table, in_memory, client):
    found = ANALYSES[analysis](in_partitions(table))
    np.testing.assert_allclose(found, in_memory(analysis), rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.parametrize(
    "analysis", ["fit", "binary", "groups", "time", "classes", "hurdle", "bounds"]
)
@unchecked
@pytest.mark.xdist_group("dask")
def test_the_driver_runs_its_passes_on_dask(analysis, table, client, monkeypatch):
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 500)
    found = ANALYSES[analysis](in_partitions(table))
    np.testing.assert_allclose(found, ANALYSES[analysis](table), rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.xdist_group("dask")
def test_dask_series_and_empty_partitions(table, client):
    frame, kept = in_partitions(table), table.filter(pl.col("kind") != "q")
    frame = frame[frame["kind"] != "q"]
    found = unbend.fit_curve(frame["a"], frame["y"], degree=3).coef
    assert found == pytest.approx(unbend.fit_curve(kept["a"], kept["y"], degree=3).coef)


@pytest.mark.slow
@pytest.mark.xdist_group("dask")
def test_the_command_line_on_a_scheduler(table, client, tmp_path, run):
    command = (
        "ace",
        in_files(table, tmp_path, "csv"),
        "--target",
        "y",
        "--features",
        "a,b",
        "--json",
    )
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    there = run(*command, "--scheduler", client.scheduler.address)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    assert json.loads(there[1])["r2"] == pytest.approx(json.loads(run(*command)[1])["r2"])


@pytest.mark.slow
@pytest.mark.xdist_group("dask")
def test_a_killed_worker_changes_nothing(table, client, tmp_path):
    def fatal_once(part):
        count = len(list(tmp_path.iterdir()))
        (tmp_path / f"{os.getpid()}-{count}").touch()
        if count >= 6 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    frame = in_partitions(table)
    found = ANALYSES["fit"](frame.map_partitions(fatal_once, meta=pd.DataFrame(frame.head(0))))
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(found, ANALYSES["fit"](table), rtol=1e-5)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_damaged_file_among_many_is_named(ending, table, tmp_path, run):
    damaged = in_files(table, tmp_path, ending) / f"part.4.{ending}"
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[: whole.rindex(b",") - 25 if ending == "csv" else -200])
    code, _, err = run("fit", tmp_path, "--target", "y", "--model", tmp_path / "model.unbend")
    assert code == 2
    assert damaged.name in err
    assert not (tmp_path / "model.unbend").exists()


def test_what_the_sample_missed_is_still_learned(monkeypatch, small_chunks):
    data = rows(data := mixed(20_000), np.argsort(data["a"]))
    data["y"][-4:] += 30 - np.searchsorted(["p", "q", "r"], data["kind"][-4:])
    data["kind"][-4:] = "s"
    data["y"][5:8] += 8 - data["b"][5:8] ** 2 / 2
    data["b"][5:8] = 4.0
    probe = rows(data, np.r_[5, -1, 100:20_000:400])
    whole = unbend.fit(data, "y", response="identity").predict_dist(probe)
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 1000)
    small_chunks(3000)
    model = unbend.fit(data, "y", response="identity")
    assert not model.outside(data).any()
    assert model.predict(probe)[:2] == pytest.approx(probe["y"][:2], abs=3 * 0.3)
    found = model.predict_dist(probe)
    gaps = np.abs(found.mean() - whole.mean()) / whole.std()
    assert gaps[:2].max() < 0.25  # these rest on three or four rows
    assert gaps[2:].max() < 0.1
    assert found.std() == pytest.approx(whole.std(), rel=0.2)
