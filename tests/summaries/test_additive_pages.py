"""What the summary and the report of a model say, against numbers worked out from the tables."""

import html
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import CARS, FAMILIES, allowing, extrapolates, family_table, real

import unbend

pytestmark = extrapolates
NUMBER = r"[-+]?\d[\d,.]*"


def said(result):
    return " ".join(str(result).split())


def reported(result, folder):
    result.report(folder / "report.html")
    return re.sub(r'src="[^"]*"', "", (folder / "report.html").read_text("utf-8"))


def table_with(heading, text):
    """Return the header and the rows of the first table that has this in its header."""
    for table in re.findall(r"<table.*?</table>", text, re.S):
        rows = [
            [html.unescape(k) for k in re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row, re.S)]
            for row in re.findall(r"<tr.*?</tr>", table, re.S)
        ]
        if any(heading in cell for cell in rows[0]):
            return rows[0], rows[1:]
    raise AssertionError(f"No table has {heading!r}.")


def numbers(cell):
    return [float(k.replace(",", "").rstrip(".")) for k in re.findall(NUMBER, cell)]


@pytest.fixture(scope="module")
def cancer():
    table = real("survival", "cancer")
    table = table.assign(status=table["status"] == 2)
    return table, unbend.fit(table, "time", event="status")


@pytest.fixture(scope="module")
def sleep():
    table = real("lme4", "sleepstudy")
    return table, unbend.fit(table, "Reaction", groups="Subject")


def test_survival_leads_and_is_near_kaplan_and_meiers(cancer, tmp_path):
    table, model = cancer
    text, time, died = reported(model, tmp_path), table["time"], table["status"]
    assert re.search(r'<img[^>]* alt="([^"]*)', text)[1].startswith("Survival: ")
    curve = stats.ecdf(stats.CensoredData(time[died], right=time[~died])).sf
    ends = curve.confidence_interval(0.95)
    for when, cell in table_with("still going, %", text)[1]:
        at, (share, low, high) = float(when), numbers(cell)
        assert share == pytest.approx(100 * curve.evaluate(at), abs=3)
        greenwood = 100 * (ends.high.evaluate(at) - ends.low.evaluate(at))
        assert 0.6 * greenwood < high - low < 1.1 * greenwood  # a model's band is the narrower
    median, _, low, high = numbers(re.search(r"Half of the rows .*?\)", said(model))[0])
    assert low < 310 < high  # the median of R's survfit
    assert median == pytest.approx(310, rel=0.05)
    assert said(model).index("Half of") < said(model).index("concordance")


def test_a_censored_row_is_still_going(cancer, tmp_path):
    table, model = cancer
    rows = table_with("fits worst", reported(model, tmp_path))[1]
    truth = table.iloc[[int(row[0].removeprefix("row ")) for row in rows]]
    assert not truth["status"].all()
    for row, time, died in zip(rows, truth["time"], truth["status"], strict=True):
        assert row[-2] == (f"{time:g}" if died else f"still going at {time:g}")


def test_a_large_but_unsure_effect_is_shown_with_its_size(cancer, tmp_path):
    _, model = cancer
    rows = {row[0]: row for row in table_with("from, to", reported(model, tmp_path))[1]}
    assert model.terms["wt.loss"].pvalue > 0.05
    assert rows["wt.loss"][-1].endswith("unsure")
    assert len(numbers(rows["wt.loss"][-1])) == 3
    assert "unsure" not in rows["sex"][-1]


def test_the_largest_term_is_named_first_even_if_it_is_unsure():
    rng = np.random.default_rng(0)
    a, b, other, noise = np.linalg.qr(rng.normal(size=(200, 4)))[0].T * 200**0.5
    twin = a + 0.1 * other  # so neither can be told from the other
    data = {"a": a, "twin": twin, "b": b, "y": 0.4 * (a + twin) + 0.35 * b + 1.5 * noise}
    model = unbend.fit(data, "y")
    assert re.search(r"(a|twin) may matter most, but is unsure\. With ", said(model))
    assert "b has the largest clear effect. With " in said(model)


def test_groups_are_in_the_targets_units_with_whole_slopes(sleep, tmp_path):
    table, model = sleep
    sds = re.search(r"by an sd of (\d+), and its slope in Days by ([\d.]+)\.", said(model))
    assert [*map(float, sds.groups())] == pytest.approx([37.1, 5.9], rel=0.15)  # lme4's
    rows = table_with("slope in Days", reported(model, tmp_path))[1]
    own = [table[table["Subject"] == int(row[0])] for row in rows]
    means, slopes = (np.array([numbers(row[k])[0] for row in rows]) for k in (1, 2))
    lines = np.array([np.polyfit(k["Days"], k["Reaction"], 1)[0] for k in own])
    assert means == pytest.approx([k["Reaction"].mean() for k in own], rel=0.06)
    assert slopes.mean() == pytest.approx(10.47, rel=0.1)
    assert np.corrcoef(slopes, lines)[0, 1] > 0.9


def test_a_slope_between_two_levels_is_their_whole_difference(tmp_path):
    rng = np.random.default_rng(0)
    ward, treated, gains = np.arange(600) % 12, rng.random(600) < 0.5, np.linspace(2, 8, 12)
    y = rng.normal(size=12)[ward] + gains[ward] * treated + rng.normal(0, 0.3, 600)
    data = {"ward": ward, "arm": np.where(treated, "drug", "control"), "y": y}
    model = unbend.fit(data, "y", groups="ward", response="identity")
    header, rows = table_with("slope in arm", reported(model, tmp_path))
    assert header[2] == "slope in arm, control to drug"
    for group, _, slope in rows:
        assert numbers(slope)[0] == pytest.approx(gains[int(group)], abs=0.3)


def test_a_row_that_was_set_aside_is_listed_with_its_columns(tmp_path):
    rng = np.random.default_rng(0)
    y = (x := np.arange(300.0) % 50) + rng.normal(size=300)
    y[77] = 1e7
    with pytest.warns(unbend.DataWarning, match="77"):
        model = unbend.fit({"x": x, "y": y}, "y")
    assert table_with("fits worst", reported(model, tmp_path))[1][0][:2] == ["row 77", "27"]


def test_the_six_chances_on_the_titanic_are_given_as_numbers(tmp_path):
    table = real("carData", "TitanicSurvival").drop(columns="age")
    model = unbend.fit(table, "survived")
    shares = (table["survived"] == "yes").groupby([table["passengerClass"], table["sex"]]).mean()
    header, rows = table_with("sex = ", reported(model, tmp_path))
    cells = {
        (row[0].split()[-1], sex.split()[-1]): cell
        for row in rows
        for sex, cell in zip(header[1:], row[1:], strict=True)
    }
    assert cells.keys() == {*shares.index}
    for key, cell in cells.items():
        assert numbers(cell)[0] == pytest.approx(100 * shares[key], abs=3)
        assert cell in str(model)


@allowing("identifier")
def test_a_contrast_shows_a_jump_among_rare_values(tmp_path):
    cars, text = pd.read_csv(CARS), reported(unbend.fit(CARS, "mpg"), tmp_path)
    rows = {row[0]: row for row in table_with("from, to", text)[1]}
    assert rows["cylinders"][2].startswith("3 to ")
    assert numbers(rows["cylinders"][3])[0] == pytest.approx(8, abs=2)
    middle = cars["weight"].quantile([0.05, 0.95]).tolist()
    assert numbers(rows["weight"][2]) == pytest.approx(middle, rel=0.03)
    header, worst = table_with("fits worst", text)
    assert header[0] == "fits worst"
    for line, weight, *_ in worst:
        assert float(weight) == cars["weight"][int(line.removeprefix("line ")) - 2]


def test_the_worst_rows_can_be_found_and_are_not_saved(sleep, tmp_path):
    table, model = sleep
    header, rows = table_with("fits worst", reported(model, tmp_path))
    assert header[:4] == ["fits worst (counting from 0)", "Subject", "Days", "Reaction"]
    for row, worst in zip(rows, model.diagnostics["worst_rows"], strict=False):
        truth = table.iloc[int(row[0].removeprefix("row "))]
        assert [*map(float, row[1:4])] == pytest.approx(truth[header[1:4]].tolist(), rel=1e-5)
        _, low, high = numbers(row[4])
        assert low < worst["lower"] < worst["upper"] < high  # which are at 90%
    model.save(tmp_path / "bare.unbend")
    model.save(tmp_path / "kept.unbend", rows=True)
    assert b"detail" not in zipfile.ZipFile(tmp_path / "bare.unbend").read("model.json")
    assert "fits worst" not in str(unbend.load(tmp_path / "bare.unbend"))
    assert str(unbend.load(tmp_path / "kept.unbend")) == str(model)


@pytest.mark.parametrize("name", ["count", "hurdle", "trials"])
def test_a_worst_row_of_a_large_table_has_its_own_interval(name, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": (x := rng.normal(size=3000))} | family_table(name, rng, x)[0])
    model = unbend.fit(table, "y", **FAMILIES[name])
    ends = np.transpose(model.predict_dist(table).interval(0.95))
    for place, *_, cell in table_with("fits worst", reported(model, tmp_path))[1]:
        row = int(place.removeprefix("row "))
        assert numbers(cell)[1:] == pytest.approx(ends[row], rel=0.25, abs=1)


def test_one_level_serves_the_page(cancer, sleep, tmp_path):
    for model in (cancer[1], sleep[1], unbend.ace(sleep[0], "Reaction")):
        text = reported(model, tmp_path) + said(model)
        assert {*re.findall(r"(\d+)% (?:interval|band|from)", text)} == {"95"}
        assert said(model).index("matters most") < said(model).index("held")


def test_a_trend_leads_and_does_not_swamp_the_seasons_interval():
    table = real("datasets", "AirPassengers")
    dates = np.arange("1949-01", "1961-01", dtype="datetime64[M]")
    model = unbend.fit({"month": dates, "passengers": table.value}, "passengers", time="month")
    assert model.page().findings[0].startswith("There is a trend. With month = 1960-12-01")
    by_month = table.value.to_numpy().reshape(12, 12).mean(axis=0)
    fall = model.effect("month (month of year)", 7, 11)
    assert fall.lower < by_month[10] - by_month[6] < fall.upper < fall.lower + 40
