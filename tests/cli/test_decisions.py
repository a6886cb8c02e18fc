"""`unbend optimize`, `unbend suggest`, and `unbend invert --column`."""

import io
import json

import pandas as pd
import pytest
from support import ROOT

import unbend

REACTOR = ROOT / "examples/reactor.csv"


def test_from_a_design_to_its_best_settings(run, tmp_path):
    for target, other in [("yield", "impurity"), ("impurity", "yield")]:
        unbend.fit(REACTOR, target, exclude=other).save(tmp_path / target)
    command = "optimize", tmp_path / "yield", "--goal", "max"
    flags = "--given", "catalyst=1", "--bounds", "minutes=20:45", "--json"
    best = json.loads(run(*command, *flags, "--limits", f"{tmp_path / 'impurity'}=:2")[1])
    assert (best["settings"]["catalyst"], best["limits"][0][0]) == pytest.approx((1, 2), abs=1e-3)
    for bad, message in [
        ("heat=9:1", "lowest first"),
        ("20:80", "has no name"),
        ("heat=a,b", "'a'"),
    ]:
        code, _, err = run(*command, "--bounds", bad)
        assert (code, message in err) == (2, True)
    out = run("invert", tmp_path / "impurity", REACTOR, "--y", "impurity", "--column", "heat")[1]
    rows = pd.read_csv(io.StringIO(out))
    assert rows["heat"].between(rows["heat_lower"], rows["heat_upper"]).mean() > 0.85


def test_one_spreadsheet_is_all_the_state(run, tmp_path):
    flags = [
        "--target",
        "y",
        "--goal",
        "max",
        "--bounds",
        "heat=20:80",
        "--bounds",
        "salt=Na,K",
        "--bounds",
        "n=1,2,3",
    ]
    table = tmp_path / "runs.csv"
    assert run("suggest", *flags, "--n", 6, "--out", table)[0] == 0
    runs = pd.read_csv(table)
    runs.assign(y=[*runs["heat"][:5] / 10, None]).to_csv(table, index=False)
    before, new = table.read_bytes(), pd.read_csv(io.StringIO(run("suggest", table, *flags)[1]))
    assert ([*new][:3], new["heat"][0] > 60, new["n"][0] in (1, 2, 3)) == (
        ["heat", "salt", "n"],
        True,
        True,
    )
    code, _, err = run("suggest", table, *flags, "--out", table)
    assert (code, "would replace" in err, table.read_bytes()) == (2, True, before)
