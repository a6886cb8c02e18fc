"""Every example in the README and the manual runs, page by page, in a scratch folder."""

import inspect
import re
import runpy
import shlex
import shutil

import pytest
import typer
from support import ROOT, allowing, extrapolates

import unbend
from unbend.cli.main import app

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@extrapolates
@allowing(
    "alike in both columns", "Neighbouring rows have errors"
)  # the cars are in order of their year
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, run):
    text, scope, printed = page.read_text(encoding="utf-8"), {}, ""
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), scope)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else []:
            if line.startswith("unbend "):
                exit_code, printed, err = run(*shlex.split(line, comments=True)[1:])
                assert exit_code == 0, f"{line}\n{err}"
        if language == "text" and printed:
            assert " ".join(code.split()) in " ".join(printed.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_methods_name_code_and_tests_that_exist():
    named = re.findall(
        r"`(\S+\.py): (\w+)`", (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    )
    assert len(named) > 50
    for path, name in named:
        file = ROOT / path if path.startswith("tests/") else ROOT / "src/unbend" / path
        assert re.search(rf"(def|class) {name}\b", file.read_text(encoding="utf-8")), (path, name)


def test_the_reference_has_every_signature_and_flag():
    text = " ".join((ROOT / "docs/reference.md").read_text(encoding="utf-8").split())
    for name in unbend.__all__:
        assert name in text
        if inspect.isfunction(public := getattr(unbend, name)):
            parameters = inspect.signature(public).parameters.values()
            bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
            assert f"{name}{bare}" in text
    commands = typer.main.get_command(app).commands.values()
    flags = {(p.secondary_opts or p.opts)[0] for command in commands for p in command.params}
    assert {f for f in flags if f.startswith("--")} == set(re.findall(r"--\w[\w-]*", text)) - {
        "--help"
    }


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.name)
def test_example_scripts_run(script, capfd):
    runpy.run_path(str(script), run_name="__main__")
    assert capfd.readouterr().out
