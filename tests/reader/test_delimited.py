"""Text files of odd shapes, and those that change while they are read."""

import csv
import errno
import gzip
import io
import os

import pytest

import unbend

ROWS = [(k, 2 * k + 1 + (-1) ** k / 8) for k in range(30)]
BODY = "".join(f"{x},{y}\n" for x, y in ROWS)


@pytest.mark.parametrize("name", ["^x$", "^.*$", "*"])
def test_a_name_is_no_pattern(name, saved, run, tmp_path, small_chunks):
    small_chunks(3)
    body = "".join(f"{x},{y},{'=ab'[x % 3]}{x % 3}\n" for x, y in ROWS)
    path = saved(f"{name},y,^k$\n{body},,\nTotal,900,\n")
    with pytest.warns(unbend.DataWarning, match="total"):
        frame = unbend.read_table(path)
    assert (frame.columns, [row[:2] for row in frame.rows()]) == ([name, "y", "^k$"], ROWS)
    model = tmp_path / "m"
    assert run("curve", path, "--x", name, "--y", "y", "--model", model)[0] == 0
    rows = list(csv.reader(io.StringIO(run("predict", model, path)[1])))
    assert [row[:3] for row in rows[:2]] == [[name, "y", "^k$"], ["0", "1.125", "'=0"]]
    assert len(rows) == 31


@pytest.mark.parametrize("piece", ["a", "a ", " ", "1", "a/\n"])
@pytest.mark.parametrize("row", [0, 20])
def test_a_very_long_cell(piece, row, saved):
    long = f"<{piece * 200_000}>"
    text = "".join(f'{x},{y},"{long if x == row else "ok"}"\n' for x, y in ROWS)
    frame = unbend.read_table(saved(f"x,y,note\n{text}"))
    assert (len(frame), frame["note"][row]) == (30, long)


def test_a_message_shows_only_the_start_of_a_long_cell(saved):
    with pytest.raises(unbend.InputError, match="line 32") as error:
        unbend.fit_curve("x", "y", data=saved(f"x,y\n{BODY}1,{'a' * 200_000}\n"))
    assert len(str(error.value)) < 500


@pytest.mark.parametrize("blank", ["\n", "\r\n", "\r", ",\n", "  \n"])
def test_many_blank_lines(blank, saved, monkeypatch):
    monkeypatch.setattr("unbend.reader.delimited._BLOCK_LINES", 100)
    path = saved(f"x,y\n{BODY}{blank * 1000}{BODY}Total,1800\n{blank * 1000}")
    file = unbend.open_file(path)
    with pytest.warns(unbend.DataWarning, match="Left out line 1062 as a total"):
        assert file.collect().rows() == ROWS * 2
    assert "2,000 lines" in file.remarks[0]


def test_late_columns_of_a_wide_file(saved):
    rows = [[f"c{j}" for j in range(2000)]]
    rows += [[*[x % 3] * 1997, "broken" if x == 9 else x, x, 2 * x + 1] for x in range(10)]
    path = saved("\n".join(",".join(map(str, row)) for row in rows))
    curve = unbend.fit_curve("c1998", "c1999", data=path, degree=1, alpha=0, beta=1)
    assert curve.coef == pytest.approx([1, 2])
    with pytest.raises(unbend.InputError, match="'broken' at line 11"):
        unbend.fit_curve("c1997", "c1999", data=path)


@pytest.mark.parametrize("profiled", [False, True])
@pytest.mark.parametrize("change", ["replaced", "rewritten", "cut short", "added to"])
def test_a_file_that_changes_between_reads(change, profiled, saved):
    path, turned = saved(f"x,y\n{BODY}"), "x,y\n" + "".join(BODY.splitlines(True)[::-1])
    os.utime(path, (1, 1))
    file = unbend.open_file(path)
    if profiled:
        assert file.n_rows == 30
    if change == "replaced":  # by a file of the same size and time
        os.utime(other := saved(turned, "other.csv"), (1, 1))
        other.replace(path)
    else:
        saved({"rewritten": turned, "cut short": turned[:40], "added to": turned + BODY}[change])
    with pytest.raises(unbend.InputError, match=r"table\.csv changed while"):
        unbend.fit_curve("x", "y", data=file)


def test_a_full_temporary_folder_is_named_as_the_cause(tmp_path, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(f"x,y\n{BODY}".encode()))
    monkeypatch.setattr("shutil.copyfileobj", fill)
    with pytest.raises(unbend.InputError, match=r"no room.*temporary folder.*TMPDIR"):
        unbend.read_table(path)
