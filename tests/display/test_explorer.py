"""The report's controls are moved in a browser, and its figures compared with the model's own."""

import re

import numpy as np
import pandas as pd
import pytest
from support import CARS, FAMILIES, ROOT, allowing, drifting, family_table, fit_plate, plate, real

import unbend

pytestmark = [pytest.mark.slow, allowing("")]

FIGURES = """each => Object.fromEntries(
    [...each.querySelectorAll("data")].map(datum => [datum.dataset.name, Number(datum.value)]))"""


def control(page, name):
    return page.locator(".control").filter(has=page.get_by_text(name, exact=True))


def settings(page):
    """Return what the controls show, as a table of one row."""
    row = {}
    for each in page.locator("#explorer > .sides .control").all():
        name = each.locator("label").text_content().removesuffix(" (UTC)")
        box = each.locator("select, input:not([type=range])")
        text, kind = box.input_value(), box.get_attribute("type")
        row[name] = [float(text) if kind == "number" else pd.Timestamp(text) if kind else text]
    return pd.DataFrame(row)


def moves(page, rng):
    """Yield at the start, and after each control has been moved in turn."""
    yield settings(page)
    for each in page.locator("#explorer > .sides .control").all():
        if (slider := each.locator("[type=range]")).count():
            slider.fill(str(int(rng.uniform(0.2, 0.8) * int(slider.get_attribute("max")))))
        else:
            each.locator("select").select_option(index=each.locator("option").count() - 1)
        yield settings(page)


def shown(page, part=".now"):
    return page.locator(part).evaluate(FIGURES)


def assert_follows(page, model):
    seen = []
    for row in moves(page, np.random.default_rng(0)):
        figures, predicted = shown(page), model.predict_dist(row)
        seen.append(figures)
        if "lower" not in figures:
            chances = [figures[f"p_{label}"] for label in model.classes]
            assert chances == pytest.approx(model.predict_proba(row)[0], abs=0.005)
            continue
        lower, upper = (end[0] for end in predicted.interval(0.95))
        centre = "mean" if "mean" in figures else "median"
        expected = model.predict(row) if centre == "mean" else predicted.median()
        assert figures[centre] == pytest.approx(expected[0], abs=0.005 * (upper - lower))
        # A count's limit may fall on either side of a step.
        slack = max(0.02 * (upper - lower), float(lower % 1 == upper % 1 == 0))
        assert [figures["lower"], figures["upper"]] == pytest.approx([lower, upper], abs=slack)
        for name in (name for name in figures if name.startswith("past ")):
            past = 1 - predicted.cdf(float(name.removeprefix("past ")))[0]
            assert figures[name] == pytest.approx(past, abs=0.01)
    assert seen[0] != seen[-1]
    return seen[-1]


def table(name, n=400, more=0.0):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a": rng.uniform(-2, 2, n), "kind": rng.choice([*"pqr"], n)})
    eta = np.sin(2 * data.a) + (data.kind == "p") + more
    return data.assign(**family_table(name, rng, eta.to_numpy())[0])


def cars():
    return unbend.fit(CARS, "mpg", exclude=["name"])


def assay():
    return unbend.fit_curve(*np.loadtxt(STANDARDS, delimiter=",", skiprows=1).T, law="4pl")


STANDARDS = ROOT / "examples" / "elisa_standards.csv"


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family(name, opened):
    model = unbend.fit(table(name), "y", **FAMILIES[name])
    figures = assert_follows(page := opened(model), model)
    is_lifetime = "event" in FAMILIES[name]
    assert any(key.startswith("past ") for key in figures) == is_lifetime
    assert page.locator(".survival .line").count() == is_lifetime


def in_time(name, n_series=1, measured=False):
    rng, n = np.random.default_rng(0), 360 // n_series
    series = (drifting(rng, 0.9, n)["useless"] for _ in range(n_series))
    drift = np.concatenate([0.4 * each + rng.normal() for each in series])
    days = np.tile(pd.date_range("2021-03-01", periods=n), n_series)
    data = table(name, 360, drift).assign(day=days, site=np.repeat([*"uvwxyz"[:n_series]], n))
    groups = {"groups": "site"} if n_series > 1 else {"exclude": ["site"]}
    if measured:
        data["y"] = np.sin(2 * data.a) + drift + rng.normal(0, 0.3, 360)
        return unbend.fit(data, "y", time="day", **groups)
    return unbend.fit(data, "y", time="day", **groups, **FAMILIES[name])


def passengers():
    data = real("datasets", "AirPassengers")
    data["time"] = pd.date_range("1949-01-01", periods=len(data), freq="MS")
    return unbend.fit(data[["time", "value"]], "value", time="time")


def theophylline(**options):
    data = real("datasets", "Theoph").astype({"Subject": str})
    law = "a*(exp(-ke*x) - exp(-ka*x))"
    data["heavy"] = np.where(data.Wt > 70, "yes", "no")
    return unbend.fit_curve("Time", "conc", data=data, law=law, groups="Subject", **options)


def sleep():
    data = real("lme4", "sleepstudy")[["Reaction", "Days", "Subject"]].astype({"Subject": str})
    return unbend.fit(data, "Reaction", groups="Subject")


MODELS = {
    "cars": cars,
    "groups": sleep,
    "nested": lambda: unbend.fit(
        real("lme4", "Pastes")[["strength", "batch", "cask"]], "strength", groups="batch/cask"
    ),
    "a trend": passengers,
    "counts in time": lambda: in_time("count"),
    "groups in time": lambda: in_time("hurdle", 6),
    "measurements in groups and time": lambda: in_time("hurdle", 4, measured=True),
    "a law": lambda: unbend.fit_curve("a", "y", data=table("count"), law="b*erf(x/c) + d"),
    "a spline": lambda: unbend.fit_curve("a", "y", data=table("count"), basis="spline"),
    "linear": lambda: unbend.fit_linear(table("count"), "y"),
    "many curves": lambda: fit_plate(plate(5)[0].astype({"id": str})),
    "subjects": theophylline,
    "subjects by level": lambda: theophylline(by="heavy"),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model(name, opened):
    assert_follows(opened(model := MODELS[name]()), model)


def test_a_reading_goes_back_to_x(opened):
    page = opened(curve := assay())
    for reading in (0.4, 1.5):
        page.locator("#signal").fill(str(reading))
        back = curve.invert([reading])
        expected = {name: getattr(back, name)[0] for name in ("estimate", "lower", "upper")}
        assert shown(page, ".back") == pytest.approx(expected, rel=0.01)
    page.locator("#signal").fill("99")
    assert "gives that reading" in page.locator(".back").inner_text()


def test_pinning_and_leaving_the_data_by_keyboard(opened):
    page, data = opened(model := cars()), pd.read_csv(CARS).dropna(subset="mpg")
    start, first = settings(page), shown(page)
    assert start.weight[0] == pytest.approx(data.weight.median(), abs=25)
    assert start.origin[0] == data.origin.mode()[0]
    assert not page.locator(".answers .outside").inner_text()
    page.locator(".pin").press("Enter")
    control(page, "weight").locator("[type=number]").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    assert settings(page).weight[0] > data.weight.max()
    assert model.outside(settings(page))[0]
    assert "weight ran only from 1613 to 5140" in page.locator(".answers .outside").inner_text()
    assert shown(page, ".before") == first != shown(page)
    assert f"weight = {start.weight[0]:g}" in page.locator(".before").inner_text()
    assert "along weight" in page.locator(".along svg").get_attribute("aria-label")
    assert not page.locator(".along .pinned.line").count()  # it would lie under the other
    control(page, "year").locator("[type=range]").press("ArrowRight")
    assert page.locator(".along .pinned.line").count() == 1

    # The text is the number, to the second digit of its interval's reach.
    for datum in page.locator(".now data").all():
        assert datum.inner_text() == f"{float(datum.get_attribute('value')):.1f}"


def test_the_curve_is_drawn_where_the_model_puts_it(opened):
    page = opened(model := unbend.fit(table("hurdle"), "y", family="hurdle"))
    control(page, "a").locator("[type=range]").press("Home")
    row, first = settings(page), settings(page).a[0]
    control(page, "a").locator("[type=range]").press("End")
    drawn = np.array(re.findall(r"[\d.]+", page.locator(".line").get_attribute("d")), float)
    grid = np.linspace(first, settings(page).a[0], len(drawn) // 2)
    expected = model.predict({"a": grid, "kind": [row.kind[0]] * len(grid)})
    assert np.corrcoef(drawn[1::2], expected)[0, 1] < -0.9999


def test_it_says_what_it_leaves_out(opened, monkeypatch):
    a, b, c = (x := np.random.default_rng(0).uniform(-1, 1, (500, 3))).T
    model = unbend.fit(x, a + 4 * a * b * c + np.sin(50 * a * b) / 9, remainder=True)
    assert "leaves out the remainder" in opened(model).locator("#explorer").inner_text()

    page = opened(passengers())
    control(page, "time").locator("[type=date]").fill("1955-01-01")
    assert (shown(page), page.locator(".now").inner_text()) == (
        {},
        "Set time to 1961-01-01 or later.",
    )

    many = fit_plate(plate(1200)[0])
    assert "leaves out 200 levels" in opened(many).locator("#explorer").inner_text()

    monkeypatch.setattr("unbend.summaries.explorer._MOST_CHARACTERS", 1000)
    page = opened(cars())
    assert not page.locator("#explorer").count()
    assert "too much for a page" in page.inner_text("main")


def test_an_hour_that_was_never_seen_is_outside(opened):
    times = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    times = times[(times.hour >= 9) & (times.hour <= 21)]
    y = np.sin(times.hour / 3) + np.random.default_rng(0).normal(0, 0.2, len(times))
    page = opened(model := unbend.fit({"at": times, "y": y}, "y", time="at"))
    for hour, is_outside in [("12", False), ("03", True)]:
        page.locator("[type=datetime-local]").fill(f"2024-01-21T{hour}:00")
        assert bool(page.locator(".answers .outside").inner_text()) == is_outside
        upper = model.predict_dist(settings(page)).interval(0.95)[1][0]
        assert shown(page)["upper"] == pytest.approx(upper, abs=0.03)


def test_names_that_look_like_script_stay_text(opened):
    names = ["</script><script>alert(1)</script>", "\"'`${alert(2)}\\", "<!--<script>"]
    levels, rng = np.array([*names, "__proto__"]), np.random.default_rng(0)
    x, level = rng.normal(size=400), rng.integers(0, 4, 400)
    y = levels[(x + level + rng.logistic(size=400)).clip(0, 3).astype(int)]
    model = unbend.fit(dict(zip(names, [x, levels[level], y], strict=True)), names[2])
    assert_follows(page := opened(model), model)
    assert [*settings(page).sort_index(axis=1)] == sorted(names[:2])
    assert page.locator("script").count() == 1
    assert all(level in page.locator(".now").inner_text() for level in levels)


def test_it_adds_no_row_and_a_page_reads_without_it(opened, tmp_path):
    data = table("count").assign(b=np.random.default_rng(2).normal(size=400))
    unbend.fit(data, "y").save(tmp_path / "m.unbend")
    page = opened(model := unbend.load(tmp_path / "m.unbend"))
    script = page.locator("script").text_content()
    numbers = np.array(re.findall(r"-?\d+\.\d+", script), float)
    is_there = data[["a", "b"]].map(lambda value: np.isclose(numbers, value, 0, 1e-9).any())
    assert not is_there.all(axis=1).any()

    plain = opened(model, java_script_enabled=False)
    assert not plain.locator("#explorer").is_visible()
    whole, own = page.inner_text("main"), page.inner_text("#explorer")
    assert plain.inner_text("main").split() == whole.replace(own, "").split()
