import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.text import Text

import unbend
from unbend.display.figure import draw, svg
from unbend.display.page import Panel, Points

HOSTILE = {
    "text.usetex": True,
    "text.parse_math": False,
    "timezone": "Pacific/Kiritimati",
    "svg.image_inline": False,
    "savefig.bbox": "tight",
    "axes.facecolor": "black",
    "axes.formatter.use_mathtext": True,
    "font.size": 300,
}


def dated(first, last):
    x = np.repeat(np.array([first, last], "datetime64[ms]"), 150)
    return Panel("cost_in_$ & 50%", "day", "y", [Points(x, np.linspace(0, 1e9, 300))])


def test_the_users_settings_change_no_picture_and_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel = dated("2024-01-01T03", "2024-01-01T20")
    plain = svg(panel)
    with mpl.rc_context(HOSTILE):
        assert svg(panel) == plain
        (figure := draw([panel])).savefig(io.BytesIO(), format="png")
        assert {key: mpl.rcParams[key] for key in HOSTILE} == HOSTILE
    assert not any(text.get_usetex() for text in figure.findobj(Text))
    assert not list(tmp_path.iterdir())


def test_a_plot_keeps_the_users_font():
    with mpl.rc_context({"font.family": "serif"}):
        assert draw([dated("2020", "2024")]).axes[0].xaxis.label.get_fontfamily() == ["serif"]


@pytest.mark.parametrize(
    ("first", "last", "tick"),
    [
        ("0001-01-01", "9999-12-31", "4001"),
        ("9999-12-01", "9999-12-31", "Dec"),
        ("0001-01-01", "0001-01-01T00:00:01", "00.2"),
    ],
)
def test_the_ends_of_the_calendar_are_drawn(first, last, tick):
    assert f">{tick}</text>" in svg(dated(first, last)).decode()


@pytest.mark.slow
@pytest.mark.parametrize("end", ["0001-01-01", "9999-12-31"])
def test_results_with_such_a_date_are_reported(end, tmp_path):
    day = np.datetime64("2024-01-01") + np.arange(60).astype("timedelta64[D]")
    day[-6:] = np.datetime64(end)
    data = {"day": day, "y": (day == day[-1]) + np.random.default_rng(0).normal(size=60)}
    for result in (
        unbend.fit(data, "y"),
        unbend.fit_curve("day", "y", data=data, degree=1),
        unbend.maximal_correlation("day", "y", data=data),
    ):
        result.report(tmp_path / "report.html")
        assert "<img" in (tmp_path / "report.html").read_text("utf-8")
        result.plot().savefig(io.BytesIO(), format="svg")
