"""Every kind of result as a page: what a browser makes of it, on a phone and on paper."""

import base64
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import allowing, mixed

import unbend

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
}
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)

# A report may run no script, so a page around it takes the measures, at two widths.
FRAME = """<iframe style="width: {}px" srcdoc="{}" onload="
const page = this.contentDocument, pictures = [...page.images];
const spill = each => each ? each.scrollWidth - each.clientWidth : 0;
(window.seen ??= {{}})[this.clientWidth] = {{
  title: page.querySelector('h1').textContent,
  markup: page.querySelectorAll('b, script').length,
  overflow: spill(page.documentElement) + spill(page.querySelector('.opening .table')),
  widths: pictures.map(each => each.naturalWidth && each.width),
  firstScreen: page.querySelector('.warnings')?.getBoundingClientRect().bottom,
}};
if (seen[360] && seen[1280]) document.body.textContent = JSON.stringify(seen)"></iframe>"""


def browse(page, *flags):
    options = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    options += " disable-component-update disable-sync"
    options += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{k}" for k in options.split()), *flags]
    command += [f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


@pytest.mark.slow
@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
@pytest.mark.parametrize("kind", RESULTS)
@allowing("several separate values")
def test_a_report_in_a_browser(kind, tmp_path):
    RESULTS[kind]().report(report := tmp_path / "report.html")
    text = report.read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', text))
    frames = "".join(FRAME.format(width, html.escape(text)) for width in (360, 1280))
    (page := tmp_path / "frames.html").write_text(frames, "utf-8-sig")
    both = json.loads(html.unescape(re.search("<body>(.*)</body>", browse(page, "--dump-dom"))[1]))
    for seen in both.values():
        assert (seen["markup"], seen["overflow"]) == (0, 0)
        assert min(seen["widths"]) > 280
        assert Y in seen["title"] or kind in ("scan", "inversion")
    if kind == "fit":
        assert both["1280"]["firstScreen"] < 800
        browse(report, f"--print-to-pdf={tmp_path / 'report.pdf'}")
        assert 1 < len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) < 8


@allowing("far from its other values")
def test_a_manager_can_read_it(tmp_path):
    rng = np.random.default_rng(0)
    area, other, rooms = *rng.uniform(40, 200, (2, 400)), rng.integers(1, 4, 400)
    area[0] = 900
    price = 3000 * area * 1.2**rooms * rng.lognormal(0, 0.1, 400)
    model = unbend.fit({"area": area, "rooms": rooms, "other": other, "price": price}, "price")
    model.report(tmp_path / "report.html")
    text = re.sub(r'src="[^"]*"', "", (tmp_path / "report.html").read_text("utf-8"))
    assert {*re.findall(r"(\d+)% (?:interval|band|from)", text)} == {"90"}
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
