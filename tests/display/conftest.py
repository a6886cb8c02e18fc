import shutil
from itertools import count

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield (started := playwright.chromium.launch(executable_path=CHROMIUM))
        started.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Open a result's report. The test fails if the page errs, or asks for any other file."""
    faults, pages, numbers = [], [], count()

    def open_report(result, width=1280, **options):
        result.report(path := tmp_path / f"report{next(numbers)}.html")
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
        page.goto(path.as_uri())
        assert path.stat().st_size < 2e6
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not faults
