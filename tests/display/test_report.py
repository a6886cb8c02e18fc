"""Every kind of result as a page: what a browser makes of it, on a phone and on paper."""

import base64
import html
import io
import re
import unicodedata

import numpy as np
import pytest
from matplotlib.image import imread
from pypdf import PdfReader
from support import allowing, fit_plate, mixed, plate

import unbend
from unbend.display.alternative import described
from unbend.display.page import Line, Panel, Points, Rule

A, B, KIND, Y = "<b>a</b>", "$x$", "[red]kind", "<script>y</script>"
DATA = dict(zip([A, B, KIND, "a_very_long_name_" * 6, Y], mixed().values(), strict=True))
RESULTS = {
    "fit": lambda: unbend.fit(DATA, Y, interactions=[(A, B)]),
    "ace": lambda: unbend.ace(DATA, Y),
    "curve": lambda: unbend.fit_curve(B, Y, data=DATA),
    "linear": lambda: unbend.fit_linear(DATA, Y),
    "inversion": lambda: unbend.fit_curve(B, Y, data=DATA, degree=2).invert([1.0, 1.5]),
    "pair": lambda: unbend.maximal_correlation(KIND, Y, data=DATA),
    "scan": lambda: unbend.scan(DATA),
    "many": lambda: fit_plate(plate(12)[0]),
}
SIDES = "top", "right", "bottom", "left"
SPILLS = """() => [...document.querySelectorAll("main *")].filter(each => {
  const box = each.getBoundingClientRect(), width = document.documentElement.clientWidth;
  return !each.closest("thead, option") && box.width && (box.left < 0 || box.right > width + 0.5);
}).map(each => each.outerHTML.slice(0, 80))"""
SMALLEST = """() => Math.min(...[...document.querySelectorAll("body *")]
  .filter(each => [...each.childNodes].some(own => own.nodeType === 3 && own.data.trim()))
  .map(each => parseFloat(getComputedStyle(each).fontSize) * (each.getScreenCTM?.().a ?? 1)))"""
PICTURES = "() => [...document.images].map(each => [each.currentSrc, each.width, each.alt])"


def smallest_in(source, width):
    """Return the size in pixels of a picture's smallest text, but for exponents."""
    drawing = base64.b64decode(source.partition(",")[2]).decode()
    sizes = re.findall(r'<text style="[^"]*font(?:-size)?: [^"]*?([\d.]+)px', drawing)
    return min(map(float, sizes)) * width / float(re.search(r'viewBox="0 0 ([\d.]+)', drawing)[1])


@pytest.mark.slow
@pytest.mark.parametrize("kind", RESULTS)
@allowing("several separate values")
def test_a_report_on_a_phone_and_on_paper(kind, opened):
    page = opened(RESULTS[kind](), width=360)
    assert not page.locator("b").count()
    assert page.locator("script").count() <= 1
    assert Y in page.inner_text("h1") or kind in ("scan", "inversion", "many")
    printed = PdfReader(io.BytesIO(page.pdf(format="A4", margin=dict.fromkeys(SIDES, "1cm"))))
    on_paper = squeezed("".join(sheet.extract_text() for sheet in printed.pages))
    cells = page.locator("td.number, h2, summary, .now data").all_text_contents()
    assert not [cell for cell in cells if squeezed(cell) not in on_paper]
    assert len(printed.pages) < 9

    for folded in page.locator("summary").all():
        folded.press("Enter")
    assert not page.locator("details:not([open])").count()
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("[...document.images].every(each => each.complete)")
        page.evaluate("new Promise(requestAnimationFrame)")
        assert page.evaluate(SPILLS) == []
        assert page.evaluate(SMALLEST) >= 11.9
        assert (pictures := page.evaluate(PICTURES))
        assert min(smallest_in(source, across) for source, across, _ in pictures) > 9
        assert all(re.search(r"\d", alternative) for *_, alternative in pictures)


def squeezed(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


@pytest.mark.slow
def test_the_dark_theme_follows_the_system_and_is_not_printed(opened):
    page = opened(RESULTS["curve"](), color_scheme="dark")

    def lightness(selector):
        return imread(io.BytesIO(page.locator(selector).first.screenshot()))[..., :3].mean()

    assert max(map(lightness, ["header", "#explorer", "img"])) < 0.25
    page.emulate_media(media="print")
    assert min(map(lightness, ["header", "#explorer", "img"])) > 0.8


def test_a_picture_is_told_in_words():
    x = np.linspace(0, 4, 5)
    layers = Points(x, x), Line(x, (x - 1) ** 2), Rule(2.5, "EC50")
    assert described(Panel("A curve", "dose", "signal", layers)) == (
        "A curve: signal against dose. It has 5 dots. The line goes from 1 at 0 to 0 at 1 to 9 at "
        "4. EC50 is marked at 2.50."
    )


@allowing("far from its other values")
def test_a_manager_can_read_it(tmp_path):
    rng = np.random.default_rng(0)
    area, other, rooms = *rng.uniform(40, 200, (2, 400)), rng.integers(1, 4, 400)
    area[0] = 900
    price = 3000 * area * 1.2**rooms * rng.lognormal(0, 0.1, 400)
    model = unbend.fit({"area": area, "rooms": rooms, "other": other, "price": price}, "price")
    model.report(tmp_path / "report.html")
    text = re.sub(
        r'(?s)src(set)?="[^"]*"|<script>.*', "", (tmp_path / "report.html").read_text("utf-8")
    )
    assert {*re.findall(r"(\d+)% (?:interval|band|from)", text)} == {"95"}
    opening = re.search(r'class="opening".*?</section>', text, re.S)[0]
    assert sum(map(float, re.findall(r">([\d.]+)%<", opening))) == pytest.approx(100)
    assert "(noise)" in opening
    assert ">other<" not in opening
    assert re.search(r"<details><summary>1 term too small.*?>other<", text, re.S)
    by_area, by_rooms = model.plot().axes
    assert 200 < by_area.get_xlim()[1] < 250
    assert by_area.lines[0].get_ydata()[-1] == pytest.approx(3000 * 200 * 1.46, rel=0.05)
    assert not by_rooms.lines


def test_names_stay_text_in_figures_and_the_terminal(tmp_path):
    model = unbend.fit(DATA, Y)
    assert all(name in str(model) for name in (A, B, KIND, Y))
    model.report(tmp_path / "report.html")
    pictures = re.findall(r'base64,([^"]*)', (tmp_path / "report.html").read_text("utf-8"))
    drawn = html.unescape("".join(base64.b64decode(each).decode() for each in pictures))
    assert all(name in drawn for name in (A, B, KIND))
    assert "mathit" not in drawn
    assert "Oblique" not in drawn  # the font of a formula


@pytest.mark.slow
@allowing("far better")
def test_a_million_rows_make_a_small_report(tmp_path):
    x = np.random.default_rng(0).normal(size=(1_000_000, 11))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + np.exp(x[:, 3] / 2) * x[:, 10]
    for result in (unbend.fit(x[:, :10], y), unbend.scan(x), unbend.fit_curve(x[:, 0], y)):
        result.report(tmp_path / "report.html")
        assert (tmp_path / "report.html").stat().st_size < 3e6


def test_a_report_is_not_passed_off_as_a_pdf(tmp_path):
    with pytest.raises(unbend.InputError, match="HTML"):
        unbend.maximal_correlation(counts=[[40, 10], [10, 40]]).report(tmp_path / "r.pdf")
    assert not list(tmp_path.iterdir())
