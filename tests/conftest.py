import gc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from support import skip_refits

from unbend.cli.main import main

settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Hypothesis also draws literals from whichever of our modules are loaded, and has no setting for
# that. The examples would then depend on the order of the tests, and a failure would not repeat.
providers.is_local_module_file = lambda path: False


def pytest_collection_finish():
    """By now the libraries hold a million objects, which each collection would go through again."""
    # On first use Hypothesis looks for what holds its generator, and cannot see frozen objects.
    given(st.none())(lambda _: None)()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def short_workbooks():
    """A workbook of a thousand rows takes long to write and to work out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unbend.export.workbook._ROWS", (60, 60))
        yield


@pytest.fixture
def run(capfd):
    """Run the command line, and return its exit code, stdout and stderr."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return (stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def threads(monkeypatch):
    """All the cores, even for a small table, and whatever limit the tests are run under."""
    monkeypatch.delenv("UNBEND_THREADS", raising=False)
    monkeypatch.setattr("unbend.models.fit._FEW_ROWS", 0)


@pytest.fixture
def small_chunks(monkeypatch):
    """Call this to make every later pass run over many chunks."""

    def shrink(rows=97):
        monkeypatch.setattr("unbend.columns.table.CHUNK_ROWS", rows)
        monkeypatch.setattr("unbend.reader.delimited.BLOCK_BYTES", 40 * rows)

    return shrink


@pytest.fixture
def no_refits(monkeypatch):
    skip_refits(monkeypatch)


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="table.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
