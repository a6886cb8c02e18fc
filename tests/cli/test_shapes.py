import io
import json

import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import CARS, neighbours

import unbend


def test_fit_predict_and_update(run, tmp_path):
    model, report = tmp_path / "cars.unbend", tmp_path / "cars.html"
    code, out, err = run("fit", CARS, "--target", "mpg", "--model", model, "--report", report)
    assert code == 0
    assert "A model of mpg" in out
    assert "'name' looks like an identifier" in err
    assert "data:image/svg+xml" in report.read_text()

    code, out, _ = run("predict", model, CARS, "--level", 0.8, "--quantiles", "0.1,0.975")
    given, found = (
        pl.read_csv(CARS, infer_schema=False),
        pl.read_csv(io.StringIO(out), infer_schema=False),
    )
    assert found.columns[9:] == [
        f"mpg_{k}" for k in ("mean", "median", "lower", "upper", "q10", "q97.5")
    ]
    assert found[:, :9].equals(given)
    assert_allclose(found["mpg_mean"].cast(float), unbend.load(model).predict(CARS))
    assert_allclose(found["mpg_lower"].cast(float), found["mpg_q10"].cast(float))
    as_json = json.loads(run("predict", model, CARS, "--json")[1])
    assert_allclose(as_json["mpg_mean"], found["mpg_mean"].cast(float))

    assert json.loads(run("update", model, CARS, "--json")[1])["n_rows"] == 796
    assert unbend.load(model).n_rows == 796


@neighbours
def test_flags_are_the_python_arguments(run):
    flags = "--exclude name,acceleration --categorical cylinders --monotone weight=-1 --linear year"
    found = json.loads(run("fit", CARS, "--target", "mpg", "--json", *flags.split())[1])
    options = {"categorical": ["cylinders"], "monotone": {"weight": -1}, "linear": ["year"]}
    assert found == unbend.fit(CARS, "mpg", exclude=["name", "acceleration"], **options).to_dict()


def test_ace_writes_the_transformed_columns(run, tmp_path):
    _, out, _ = run("ace", CARS, "--target", "mpg", "--out", tmp_path / "t.csv", "--json")
    table = pl.read_csv(tmp_path / "t.csv", infer_schema_length=None).drop_nulls("mpg_ace")
    total = table.select(pl.sum_horizontal(pl.col("^.*_ace$").exclude("mpg_ace"))).to_series()
    assert len(table) == 398
    assert_allclose(pl.select(pl.corr(total, table["mpg_ace"])).item() ** 2, json.loads(out)["r2"])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["fit", CARS, "--target", "mgp"], "Did you mean 'mpg'"),
        (["fit", CARS, "--target", "name"], "looks like an identifier"),
        (["fit", CARS, "--target", "mpg", "--monotone", "weight"], "COL=NUMBER"),
        (["fit", CARS, "--target", "mpg", "--model", "no/such/m"], "folder does not exist"),
        (["fit", CARS, "--target", "mpg", "--report", CARS], "would replace"),
        (["ace", "absent.csv", "--target", "y"], "absent.csv"),
        (["predict", CARS, CARS], "not an unbend model"),
        (["fit", CARS], "--target"),
    ],
)
def test_bad_input_exits_with_2(run, args, message):
    code, out, err = run(*args)
    assert (code, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("given", "pairs"),
    [("0", []), ("weight:year, origin:weight", [["weight", "year"], ["origin", "weight"]])],
)
def test_the_form_of_the_model_has_flags(run, given, pairs):
    flags = "--interactions", given, "--no-spread", "--no-heavy-tails", "--json"
    found = json.loads(run("fit", CARS, "--target", "mpg", "--exclude", "name", *flags)[1])
    assert (found["interactions"], found["spread"], found["tail_dof"]) == (pairs, {}, None)


@pytest.mark.parametrize("command", [("fit", "--target", "y"), ("curve", "--x", "x", "--y", "y")])
def test_predict_marks_rows_outside(run, tmp_path, command):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,4.1\n3,6\n4,7.9\n5,10\n6,12.2\n")
    (tmp_path / "b.csv").write_text("x\n3\n30\n")
    run(command[0], tmp_path / "a.csv", *command[1:], "--model", tmp_path / "m")
    _, out, err = run("predict", tmp_path / "m", tmp_path / "b.csv", "--outside")
    assert [line.split(",")[-1] for line in out.split()] == ["y_outside", "false", "true"]
    assert "first at line 3" in err
