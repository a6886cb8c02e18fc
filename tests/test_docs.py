"""Every example in the README and the manual runs, page by page, in a scratch folder."""

import re
import runpy
import shlex
import shutil

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, run):
    text, scope = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), scope)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else []:
            if line.startswith("unbend "):
                exit_code, _, err = run(*shlex.split(line, comments=True)[1:])
                assert exit_code == 0, f"{line}\n{err}"
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.name)
def test_example_scripts_run(script, capfd):
    runpy.run_path(str(script), run_name="__main__")
    assert capfd.readouterr().out
