"""What a command reports as written is written."""

import errno
import io
import os
import subprocess
import sys

import numpy as np
import pytest

import unbend

ROWS = "x,y\n" + "".join(f"{k % 10},{2 * (k % 10) + k % 3}\n" for k in range(30))
PROGRAM = [sys.executable, "-c", "from unbend.cli.main import main; main()"]


@pytest.fixture
def model(saved, tmp_path):
    unbend.fit_curve("x", "y", data=saved(ROWS), degree=1).save(path := tmp_path / "m.unbend")
    return path


class Disk(io.RawIOBase):
    """Takes a few bytes at a time, until it is full."""

    def __init__(self, room):
        self.room, self.held = room, b""

    def writable(self):
        return True

    def write(self, data):
        if not (size := min(len(data), 7, self.room - len(self.held))):
            raise OSError(errno.ENOSPC, "No space left on device")
        self.held += bytes(data[:size])
        return size


@pytest.mark.parametrize(
    "command",
    [
        "predict {model} {rows}",
        "predict {model} {rows} --json",
        "invert {model} {rows} --y x --by x --json",
        "curve {rows} --x x --y y",
        "--version",
    ],
)
def test_short_writes_lose_nothing_and_a_full_disk_is_an_error(command, model, run, monkeypatch):
    args = [word.format(model=model, rows=model.with_name("table.csv")) for word in command.split()]
    whole = run(*args)[1].encode()
    for room, status in [(len(whole), 0), (len(whole) - 1, 2)]:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(disk := Disk(room), "utf-8"))
        code, _, err = run(*args)
        assert (code, disk.held) == (status, whole[:room])
    assert "Cannot write to standard output: No space left on device." in err


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_a_full_device_gives_one_line(flag, unbuffered):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        settings = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(
            [*PROGRAM, flag], stdout=full, stderr=subprocess.PIPE, env=settings, check=False
        )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, b"No space left on device" in line) == (2, True)


def test_an_update_that_cannot_print_says_that_it_saved(model, saved, run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Disk(0), "utf-8"))
    code, _, err = run("update", model, saved(ROWS))
    assert (code, unbend.load(model).n_rows, "The model was saved" in err) == (2, 60, True)


def test_updates_at_once_all_count(model, saved):
    (link := model.with_name("link")).symlink_to(model)
    rows = saved(ROWS)
    commands = [[*PROGRAM, "update", name, rows] for name in (model, link, model)]
    running = [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]
    assert [each.wait() for each in running] == [0, 0, 0]
    assert unbend.load(model).n_rows == 120
    assert {*model.parent.iterdir()} == {model, link, rows}


def test_a_read_only_model_is_updated_only_into_another_file(model, saved, run):
    model.chmod(0o444)
    code, _, err = run("update", model, saved(ROWS))
    assert (code, "it is read-only" in err) == (2, True)
    assert run("update", model, saved(ROWS), "--model", other := model.with_name("other"))[0] == 0
    assert [unbend.load(each).n_rows for each in (model, other)] == [30, 60]


@pytest.mark.parametrize("name", ["x.pdf", "x.PNG", "x.jpg"])
def test_a_report_in_another_format_is_refused_before_the_fit(name, saved, run, monkeypatch):
    monkeypatch.setattr(unbend, "fit", lambda *_, **__: pytest.fail("The fit began."))
    rows = saved(ROWS)
    code, _, err = run("fit", rows, "--target", "y", "--report", rows.with_name(name))
    assert (code, "A report is HTML" in err) == (2, True)


@pytest.mark.parametrize("count", [29, 31])
def test_marks_for_other_rows_are_refused(count, model, saved, run, monkeypatch):
    monkeypatch.setattr(type(unbend.load(model)), "outside", lambda *_, **__: np.zeros(count, bool))
    code, _, err = run("predict", model, saved(ROWS), "--outside")
    assert (code, "changed while it was read" in err) == (2, True)
