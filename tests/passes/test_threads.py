import gzip
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import CARS, mixed
from threadpoolctl import threadpool_info

import unbend
from unbend.passes.threads import in_order, n_threads, serial_blas, shared_blas

pytestmark = pytest.mark.usefixtures("threads")


def predicted(seed):
    data = mixed(seed=seed)
    return unbend.fit(data, "y").predict(data)


def test_calls_from_several_threads(small_chunks):
    small_chunks()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(predicted, range(8)))
    np.testing.assert_allclose(found, [*map(predicted, range(8))], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"family": "binary"}])
def test_their_number_changes_nothing(options, monkeypatch):
    data = mixed(12_000)
    data["y"] = data["y"] + data["a"] * data["b"]
    data["y"] = data["y"] > 1 if "family" in options else data["y"]
    shared = unbend.fit(data, "y", **options).predict(data)
    monkeypatch.setenv("UNBEND_THREADS", "1")
    np.testing.assert_allclose(unbend.fit(data, "y", **options).predict(data), shared, atol=1e-6)


def test_the_limit_on_threads(monkeypatch):
    monkeypatch.setenv("UNBEND_THREADS", "1")
    assert {*in_order(lambda _: threading.get_ident(), range(50))} == {threading.get_ident()}
    monkeypatch.setenv("UNBEND_THREADS", "many")
    with pytest.raises(unbend.InputError, match="UNBEND_THREADS"):
        unbend.fit(mixed(), "y")


def test_blas_has_the_cores_only_for_a_large_matrix_outside_the_pool():
    def held(work=0):
        with shared_blas(work):
            return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    with serial_blas():
        before = held()
        if not before:
            pytest.skip("threadpoolctl cannot reach this BLAS")
        assert min(held(1e10)) >= min(n_threads(), 2)
        assert before == held() == held(1e6) == {1}
        assert [*in_order(held, [1e10, 1e10])] == [{1}, {1}]


FORKED = """
import multiprocessing, sys
import numpy, polars, unbend

cars = sys.argv[1]
unbend.read_table(cars).write_parquet("cars.parquet")
sources = [cars, "cars.parquet", unbend.open_file(cars), unbend.read_table(cars)]
sources += [polars.scan_parquet("cars.parquet"), sources[-1].to_pandas()]

def predicted(k):
    return unbend.fit(sources[k], "mpg", features=["weight", "origin"]).predict(sources[k])

wanted = [predicted(k) for k in range(len(sources))]
with multiprocessing.get_context("fork").Pool(2) as pool:
    found = pool.map_async(predicted, range(len(sources))).get(120)
numpy.testing.assert_allclose(found, wanted, rtol=1e-9)
"""


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_calls_after_a_fork(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FORKED, CARS], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()


KILLED = """
import multiprocessing, sys
import polars, unbend

print("started", flush=True)
kept = []

def rows(path):
    try:
        kept.append(unbend.open_file(path))
    except unbend.InputError:
        return "refused"
    return kept[-1].n_rows

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(rows, ["table.csv.gz", "absent.csv"]))
    if sys.argv[1] == "close":
        pool.close()
        pool.join()
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.parametrize("ending", ["close", "terminate"])
def test_a_forked_reader_leaves_nothing_behind(ending, saved, tmp_path):
    """The script has no guard. Its pipes close only when every process that it began has ended."""
    saved(gzip.compress(b"x,y\n1,2\n3,5\n"), "table.csv.gz")
    (temporary := tmp_path / ("long" * 30)).mkdir()
    done = subprocess.run(
        [sys.executable, saved(KILLED, "script.py"), ending],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary)},
        capture_output=True,
        timeout=120,
        check=True,
    )
    assert (done.stdout, done.stderr) == (b"started\n2 refused\n", b"")
    assert not [*temporary.iterdir()]
