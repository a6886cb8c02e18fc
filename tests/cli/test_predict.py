import csv
import io
import sys

import numpy as np
import polars as pl
import pytest
from support import allowing, mixed

import unbend


def read(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.fixture
def model(tmp_path):
    unbend.fit(mixed(), "y").save(path := tmp_path / "model.unbend")
    return path


@allowing("a missing value, where", "outside the range")
def test_rows_keep_their_order_and_every_cell(model, saved, run, small_chunks):
    small_chunks(7)
    new = mixed(100, seed=1)
    rows = [
        [f"{k:04}", f'say "{k}",\nplease', f"{a:.3f}0", f"{b:.3f}", kind, "NA"]
        for k, (a, b, kind) in enumerate(zip(new["a"], new["b"], new["kind"], strict=True))
    ]
    csv.writer(text := io.StringIO()).writerows([["id", "note", "a", "b", "kind", "noise"], *rows])
    code, out, _ = run("predict", model, saved(text.getvalue()))
    header, *found = read(out)
    assert (code, header[6:]) == (0, ["y_mean", "y_median", "y_lower", "y_upper"])
    assert [row[:6] for row in found] == rows
    new |= {"a": new["a"].round(3), "b": new["b"].round(3), "noise": np.full(100, np.nan)}
    assert [float(row[6]) for row in found] == pytest.approx(unbend.load(model).predict(new))


def test_formulas_stay_text(model, saved, run):
    notes = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-2.5", "plain"]
    path = saved("a,b,kind,noise,=note\n" + "".join(f"-1,1,p,0,{note}\n" for note in notes))
    found = [row[4] for row in read(run("predict", model, path)[1])]
    assert found == ["'=note", "'=1+1", "'@SUM(A1)", "'+cmd|x", "'-2+3", "-2.5", "plain"]


def test_a_new_file_is_read_with_the_types_of_the_fit(saved, run, tmp_path):
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + np.arange(300).astype("timedelta64[D]")
    codes = rng.choice(["01", "1", *"xyz"], 300)
    y = np.arange(300) + 1000 * (codes == "01") + rng.normal(size=300)
    lines = [f"{d.item():%d/%m/%Y},{code},{v}" for d, code, v in zip(days, codes, y, strict=True)]
    model = tmp_path / "model.unbend"
    run("fit", saved("\n".join(["day,code,y", *lines])), "--target", "y", "--model", model)
    out = run("predict", model, saved("day,code\n02/03/2024,01\n02/03/2024,1\n", "new.csv"))[1]
    assert [float(row[2]) for row in read(out)[1:]] == pytest.approx([1061, 61], abs=2)


def test_standard_input_and_parquet(model, run, monkeypatch, tmp_path):
    (new := pl.DataFrame(mixed(20, seed=1))).write_parquet(tmp_path / "new.parquet")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(new.write_csv().encode())))
    piped, stored = (run("predict", model, file) for file in ("-", tmp_path / "new.parquet"))
    assert piped == stored
    assert len(read(piped[1])) == 21


def test_a_late_fault_leaves_the_old_output(model, saved, run, small_chunks):
    small_chunks(7)
    out, path = saved("old", "out.csv"), saved("a,b,kind,noise\n" + "1,1,p,0\n" * 200 + "inf,1,p,0")
    code, _, err = run("predict", model, path, "--out", out)
    assert (code, out.read_text()) == (2, "old")
    assert "line 202" in err
    assert {each.name for each in out.parent.iterdir()} == {model.name, out.name, path.name}
