"""A small twin of the sweep in `benchmarks/`: the plain call on real tables is not absurd."""

import runpy

import pytest
from support import ROOT

SWEEP = runpy.run_path(str(ROOT / "benchmarks/sweep.py"))
# Each of the first four is absurd unless its means are corrected, or its exact fit is allowed for.
TABLES = [
    *("stevedata/eq_passengercars", "modeldata/hpc_data", "mosaicData/Births2015"),
    *("wooldridge/ncaa_rpi", *SWEEP["names"]("fit", 0)[:8]),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [*(("fit", name) for name in TABLES), ("curve", "nlme/Soybean"), ("curve", "nlme/Orthodont")],
)
def test_the_plain_call_is_not_absurd(kind, name):
    if (result := SWEEP["judged"](kind, 0, name)) is None:
        pytest.skip("the table has no column to fit")
    assert "refused" not in result
    assert not result["faults"], result
