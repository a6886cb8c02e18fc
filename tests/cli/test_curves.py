import io
import json

import polars as pl
from numpy.testing import assert_allclose
from support import ROOT

import unbend

STANDARDS, SAMPLES = ROOT / "examples" / "standards.csv", ROOT / "examples" / "samples.csv"
CURVE = ["curve", STANDARDS, "--x", "concentration", "--y", "absorbance"]


def test_curve_invert_predict_and_update(run, tmp_path):
    model = tmp_path / "m"
    code, out, _ = run(*CURVE, "--model", model, "--report", tmp_path / "r.html")
    assert code == 0
    assert "favours degree 2" in out
    curve, readings = unbend.load(model), pl.read_csv(SAMPLES)

    out = run(
        "invert",
        model,
        SAMPLES,
        "--y",
        "absorbance",
        "--by",
        "sample",
        "--report",
        tmp_path / "i.html",
    )[1]
    found = pl.read_csv(io.StringIO(out))
    assert found["sample"].to_list() == ["well", "river", "tap"]
    assert_allclose(found["concentration_estimate"], [3.1, 9.4, 0.7], atol=0.15)  # as simulated
    assert_allclose(
        found["concentration_upper"][0], curve.invert(readings[:3, 1].mean(), replicates=3).upper
    )
    each = json.loads(run("invert", model, SAMPLES, "--y", "absorbance", "--json")[1])
    assert_allclose(each["lower"], curve.invert(readings["absorbance"]).lower)

    predicted = pl.read_csv(io.StringIO(run("predict", model, STANDARDS)[1]))
    assert_allclose(predicted["absorbance_mean"], curve.predict(predicted["concentration"]))
    assert json.loads(run("update", model, STANDARDS, "--json")[1])["n_rows"] == 32


def test_flags_are_the_python_arguments(run):
    found = json.loads(run(*CURVE, "--degree", 1, "--alpha", 0.5, "--sigma", 0.1, "--json")[1])
    same = unbend.fit_curve(
        "concentration", "absorbance", data=STANDARDS, degree=1, alpha=0.5, sigma=0.1
    )
    assert found == same.to_dict()
    code, _, err = run(*CURVE, "--degree", "two")
    assert code == 2
    assert "--degree" in err


def test_replicates_that_disagree_are_named(run, saved, tmp_path):
    run(*CURVE, "--model", tmp_path / "m")
    path = saved("sample,absorbance\nwell,0.2\nwell,0.6\ntap,0.3\ntap,0.301\n")
    _, _, err = run("invert", tmp_path / "m", path, "--y", "absorbance", "--by", "sample")
    assert "replicates of 'well' disagree" in err
