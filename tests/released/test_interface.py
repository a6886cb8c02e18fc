"""Whatever a release called public is still offered."""

import json
import re
from pathlib import Path

import pytest
from released import interface

RELEASED = json.loads((Path(__file__).parent / "0.1.0/interface.json").read_text())
BY_PLACE = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"


@pytest.fixture(scope="module")
def things():
    return interface.specimens()


def broken_calls(now, then):
    """Each way in which a call that suited the parameters `then` may not suit those `now`."""
    names = [name for name, _, _ in now]
    for place, (name, kind, default) in enumerate(then):
        if kind.startswith("VAR"):
            if kind not in [kind for _, kind, _ in now]:
                yield f"*{name} is gone"
        elif name not in names:
            yield f"{name} is gone"
        else:
            _, kind_now, default_now = now[names.index(name)]
            if kind_now not in (kind, "POSITIONAL_OR_KEYWORD"):
                yield f"{name} is {kind_now}, and was {kind}"
            if kind in BY_PLACE and names.index(name) != place:
                yield f"{name} has moved"
            if default is not None and default_now is None:
                yield f"{name} no longer has a default"
    for name, kind, default in now:
        if default is None and not kind.startswith("VAR") and name not in [p[0] for p in then]:
            yield f"{name} is new, and has no default"


def assert_kept(now, then, source):
    lost = {place: {*keys} - {*now.get(place, [])} for place, keys in then.items()}
    assert not any(lost.values()), (source, lost)


def test_names_keep_their_parameters_and_sorts(things):
    faults = []
    for label, then in RELEASED["names"].items():
        owner, name = label.split(": ")
        if not hasattr(things[owner], name):
            faults.append(f"{label} is gone")
        elif then != "anything":
            now = interface.described(getattr(things[owner], name))
            if isinstance(now, list) and isinstance(then, list):
                faults += [f"{label}: {fault}" for fault in broken_calls(now, then)]
            elif now != then:
                faults.append(f"{label} is {now}, and was {then}")
    assert not faults, "\n".join(faults)


def test_a_star_import_brings_every_name():
    scope = {}
    exec("from unbend import *", scope)
    names = [label.split(": ") for label in RELEASED["names"]]
    assert scope.keys() >= {name for owner, name in names if owner == "unbend"}


def test_dictionaries_keep_their_keys(things):
    now = interface.dictionaries(things)
    for source, then in RELEASED["keys"].items():
        assert_kept(interface.keys_in(now[source]), then, source)


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_commands_keep_their_flags(command, run):
    code, out, _ = run(command, "--help")
    listed = re.findall(r"(?:^  | / )(--[\w-]+)", out, re.M)  # not those that a sentence mentions
    assert code == 0
    assert set(listed) >= set(RELEASED["flags"][command])


def test_commands_keep_their_keys_and_columns(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    interface.write_inputs()
    for command, then in RELEASED["outputs"].items():  # in order, since some read others' models
        assert_kept(interface.output_of(command, run), then, command)
