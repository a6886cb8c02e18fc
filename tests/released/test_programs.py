"""The programs in a release's README, manual and examples still run, as they were written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

RELEASE = Path(__file__).parent / "0.1.0"

# These programs meet real doubts in their data, and the wording of a warning is private.
pytestmark = pytest.mark.filterwarnings("ignore::unbend.DataWarning")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(RELEASE / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(RELEASE.glob("manual/*.md")), ids=lambda page: page.name)
def test_a_page_of_the_manual_runs(page, run):
    blocks, scope = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), scope)
            continue
        for line in code.replace("\\\n", "").splitlines():
            exit_code, _, err = run(*shlex.split(line, comments=True)[1:])
            assert exit_code == 0, f"{line}\n{err}"
            for written in re.findall(r"--(?:out|model|report) (\S+)", line):
                assert Path(written).stat().st_size, line


@pytest.mark.parametrize("script", sorted(RELEASE.glob("examples/*.py")), ids=lambda s: s.name)
def test_an_example_runs(script, capfd):
    runpy.run_path(f"examples/{script.name}", run_name="__main__")
    assert capfd.readouterr().out
