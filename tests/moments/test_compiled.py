import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from support import CARS

SOURCE = """
import numpy as np
from unbend.moments.compiled import fma, kernel, load, splat, store

@kernel
def doubled(x):
    out = np.zeros(4)
    store(out, 0, fma(load(x, 0), splat(2.0), splat(0.0)))
    return out
"""
DAMAGE = {
    "empty": lambda good: b"",
    "cut": lambda good: good[: len(good) // 2],
    "zeroed": lambda good: good[: len(good) // 2] + bytes(64) + good[len(good) // 2 + 64 :],
}


def imported_and_run(path):
    """The kernel's cache hits in a fresh import."""
    spec = importlib.util.spec_from_file_location("doubling", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "doubling", module)
        assert module.doubled(np.arange(4.0)).tolist() == [0, 2, 4, 6]
    return module.doubled.stats.cache_hits.total()


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_made_again(ending, damage, saved, monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    imported_and_run(path := saved(SOURCE, "doubling.py"))
    (file,) = path.parent.rglob(f"*.{ending}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [imported_and_run(path) for _ in range(2)] == [0, 1]


def test_kernels_run_where_numba_is_switched_off(saved):
    check = "import numba; print(doubled(np.arange(4.0)).sum(), numba.config.DISABLE_JIT)"
    command = [sys.executable, saved(SOURCE + check, "doubling.py")]
    printed = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert printed.split() == [b"12.0", b"1"]


@pytest.mark.slow
def test_a_small_table_never_loads_numba(tmp_path):
    program = f"""
import sys, unbend
columns = ["weight", "year", "origin"]
model = unbend.fit({str(CARS)!r}, "mpg", features=columns, interactions=[("weight", "origin")])
model.predict({str(CARS)!r}), str(model), model.profile("year"), model.explain({str(CARS)!r})
model.report({str(tmp_path / "report.html")!r})
unbend.fit({str(CARS)!r}, "mpg", features=["weight"], groups="year", interactions=0)
unbend.ace({str(CARS)!r}, "mpg", exclude=["name"])
unbend.scan({str(CARS)!r}, exclude=["name"])
print("numba" in sys.modules)
"""
    assert (
        subprocess.check_output([sys.executable, "-W", "ignore", "-c", program]).strip() == b"False"
    )
