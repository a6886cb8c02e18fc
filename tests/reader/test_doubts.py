"""Nothing is dropped, retyped or guessed in silence: each message names a place and a flag."""

import gzip
import json

import numpy as np
import polars as pl
import pytest

import unbend

X = [k * k % 19 + 1 for k in range(40)]
Y = [2 * x + k % 5 + 0.5 for k, x in enumerate(X)]
KINDS = ["red", "blue"] * 20
LINES = ["kind,x,y", *(f"{kind},{x},{y}" for kind, x, y in zip(KINDS, X, Y, strict=True))]


def changed(line, text):
    return [*LINES[: line - 1], text, *LINES[line:]]


# The lines; the exit code and the message; the flags that settle it, and the rows then used.
DOUBTS = {
    "total": ([*LINES, f"Total,{sum(X)},{sum(Y)}"], 0, "line 42", "--skip-lines 42", 40),
    "bare total": ([*LINES, f",{sum(X)},{sum(Y)}"], 0, "line 42", "--skip-lines 42", 40),
    "subtotal": (changed(9, "Subtotal,5,12"), 2, "line 9", "--skip-lines 9", 39),
    "named total": (changed(9, "red Total,5,12"), 2, "line 9", "--skip-totals", 39),
    "total first": (changed(9, "Total red,5,12"), 2, "line 9", "--keep-lines 9", 40),
    "footnote": ([*LINES, "", "Source: the lab"], 0, "line 43", "--skip-lines 43", 40),
    "short row": (changed(20, "red,4"), 2, "line 20", "--ragged fill", 39),
    "long row": (changed(20, "red,4,9,5"), 2, "line 20", "--skip-lines 20", 39),
    "stray word": (changed(33, "red,4,broken"), 2, "line 33", "--na broken", 39),
    "code": (changed(12, "red,4,-999"), 0, "-999 as missing", "--na -999", 39),
    "case": (changed(30, "RED,4,10"), 2, "line 30", "--ignore-case", 40),
    "no header": (LINES[1:], 2, "'x0'", "--names kind,x,y", 40),
    "two names": (changed(1, "y,x,y"), 2, "'y'", "--names kind,x,y", 40),
}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_is_told_and_can_be_settled(doubt, chunked, saved, run, small_chunks):
    if chunked:
        small_chunks(3)
    lines, status, place, flags, n_rows = DOUBTS[doubt]
    command = "fit", saved("\n".join(lines)), "--target", "y", "--interactions", 0, "--json"
    code, _, err = run(*command)
    assert code == status
    assert any(place in line and " --" in line for line in err.splitlines()), err
    code, out, err = run(*command, *flags.split())
    assert (code, json.loads(out)["n_rows"]) == (0, n_rows)
    assert " --" not in err


@pytest.mark.parametrize("label", ["Total", ""])
def test_a_total_is_left_out_unless_it_is_kept(label, saved):
    path = saved("\n".join([*LINES, f"{label},{sum(X)},{sum(Y)}"]))
    with pytest.warns(unbend.DataWarning, match="--keep-lines 42"):
        assert unbend.read_table(path)["y"].to_list() == Y
    assert len(unbend.read_table(path, keep_lines=[42])) == 41


def test_dates_that_read_both_ways(saved):
    path = saved("day,y\n" + "".join(f"{k % 12 + 1}/{k % 7 + 2}/2024,{Y[k]}\n" for k in range(40)))
    with pytest.raises(unbend.InputError, match=r"'1/2/2024' at line 2.*--dates dmy"):
        unbend.fit(path, "y")
    assert [unbend.read_table(path, dates=k)["day"][0].month for k in ("dmy", "mdy")] == [2, 1]


@pytest.mark.parametrize("sep", "\t;")
def test_a_mark_that_reads_both_ways(sep, saved):
    path = saved("k;v\n1;1,250\n2;950\n3;990\n".replace(";", sep))
    with pytest.raises(unbend.InputError, match=r"'1,250' at line 2.*--decimal"):
        unbend.fit_linear(path, "k")
    assert [unbend.read_table(path, decimal=mark)["v"][0] for mark in ".,"] == [1250, 1.25]


def test_mixed_currencies(saved):
    with pytest.raises(unbend.InputError, match=r"mixes units.*line 2.*line 4"):
        unbend.fit_linear(saved("x,y\n1,$5\n2,$9\n3,€7\n4,$2\n"), "y")


def test_a_doubt_in_an_unused_column_stops_nothing(saved):
    path = saved("\n".join(changed(33, "red,broken,4")))
    assert unbend.fit(path, "y", exclude=["x"]).n_rows == 40


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"x,y\n", "rows"),
        (b'x,y\n1,2\n3,"4\n5,6\n', "line 3"),
        (bytes(range(256)) * 4, "table.csv"),
        (gzip.compress("\n".join(LINES).encode())[:-20], "damaged"),
        (b"PAR1\x15\x00 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
    ],
)
def test_unreadable_files(content, message, saved, run):
    code, out, err = run("fit", saved(content), "--target", "y")
    assert (code, out) == (2, "")
    assert message in err


def test_codes_in_parquet(tmp_path):
    table = pl.DataFrame({"x": X, "y": np.array([*Y[:-1], -999.9], np.float32)})
    table.write_parquet(path := tmp_path / "table.parquet")
    assert unbend.fit_linear(path, "y", alpha=0).n_dropped == 1
    assert unbend.fit_linear(unbend.open_file(path, na=[-999.9]), "y").n_dropped == 1


def test_too_many_columns_are_refused(saved):
    names = ",".join(f"c{k}" for k in range(1200))
    rows = "\n".join(",".join(map(str, row)) for row in np.random.default_rng(0).random((9, 1200)))
    with pytest.raises(unbend.InputError, match="1,000"):
        unbend.fit(saved(f"{names}\n{rows}"), "c0")


def test_measurements_that_are_mostly_one_word_are_not_levels(saved):
    path = saved("x,y\n" + "".join(f"{'ND' if k % 3 else k / 8},{k}\n" for k in range(60)))
    with pytest.raises(unbend.InputError, match="--na='ND'"):
        unbend.fit(path, "y")


def test_measurements_with_their_unit_are_not_levels(saved):
    path = saved("x,y\n" + "".join(f"{k % 9 / 2} kg,{k}\n" for k in range(60)))
    with pytest.raises(unbend.InputError, match=r"'0.0 kg' at line 2.*--categorical"):
        unbend.fit(path, "y")


@pytest.mark.parametrize(("name", "cause"), [("t.zip", "Unpack"), ("m.unbend", "is a model")])
def test_a_file_that_is_no_table_is_named_for_what_it_is(name, cause, saved):
    with pytest.raises(unbend.InputError, match=cause):
        unbend.read_table(saved(b"PK\x03\x04", name))


def test_parquet_has_no_lines_to_skip(tmp_path):
    pl.DataFrame({"x": X}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(unbend.InputError, match="--skip-lines"):
        unbend.read_table(tmp_path / "t.parquet", skip_lines=[2])


def test_a_point_where_the_fit_had_commas_is_refused(saved):
    path = saved("x;y\n" + "".join(f"{k},5;{y:.0f}\n" for k, y in enumerate(Y)))
    curve = unbend.fit_curve("x", "y", data=path, degree=1)
    with pytest.raises(unbend.InputError, match="--decimal"):
        curve.predict(saved("x\n1.500\n2.250\n", "new.csv"))


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("note", ["", "plain", '"two\nlines"'])
def test_a_short_row_is_told_from_an_empty_last_cell(note, end, chunked, saved, small_chunks):
    if chunked:
        small_chunks(2)
    lines = ["x,note,y", f"1,{note},", *["2,a,", "3,b,7"] * 20, "4,c", "5,d,6"]
    line = 43 + note.count("\n")
    with pytest.raises(unbend.InputError, match=f"line {line}: it has 2 cells"):
        unbend.read_table(saved(end.join(lines)))


def test_text_in_no_listed_encoding_is_refused(saved):
    path = saved("Ťah,y\n1,2\n3,5\n".encode("cp1250"))
    with pytest.raises(unbend.InputError, match="--encoding"):
        unbend.read_table(path)
    assert unbend.read_table(path, encoding="cp1250").columns == ["Ťah", "y"]
