import pytest


@pytest.fixture(scope="module", autouse=True)
def few_rows():
    """A workbook of a thousand rows takes long to write and to work out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unbend.export.workbook._ROWS", (60, 60))
        yield
