"""The program as a process: its help, its progress, and Ctrl-C."""

import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from support import mixed

import unbend
from unbend.cli.main import app

posix = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal and signals")


def program(*args, before=""):
    code = f"{before}\nfrom unbend.cli.main import main; main()"
    return [sys.executable, "-c", code, *map(str, args)]


@pytest.mark.parametrize("command", [each.callback.__name__ for each in app.registered_commands])
def test_each_help_has_an_example(command, run):
    assert f"Example: unbend {command} " in run(command, "--help")[1]


def test_help_loads_nothing_heavy():
    tell = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    loaded = subprocess.check_output(program("--help", before=tell), text=True).split()
    assert "typer" in loaded
    assert not {"numpy", "polars", "numba", "scipy", "matplotlib"} & {*loaded}


@posix
def test_progress_shows_on_a_terminal_and_not_in_a_pipe(tmp_path):
    pl.DataFrame(mixed()).write_csv(path := tmp_path / "table.csv")
    impatient = "import unbend.cli.terminal as terminal; terminal._PATIENCE = 0"
    command = program("fit", path, "--target", "y", before=impatient)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TTY_")}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Reading" not in shown:  # raises, once the program has gone
            shown += os.read(screen, 4096) or pytest.fail("no progress was shown")
        process.kill()
    os.close(screen)


@posix
@pytest.mark.parametrize("sign", ["SIGINT", "SIGTERM"])
def test_an_interruption_leaves_no_partial_file(sign, tmp_path):
    unbend.fit(mixed(), "y").save(model := tmp_path / "model.unbend")
    pl.DataFrame(mixed(500_000)).write_parquet(path := tmp_path / "new.parquet")
    (folder := tmp_path / "out").mkdir()
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = program("predict", model, path, "--out", folder / "out.csv", before=listening)
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not any(folder.iterdir()):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(getattr(signal, sign))
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode in (130, 143)
    assert not any(folder.iterdir())
