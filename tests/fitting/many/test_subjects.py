"""Subjects drawn from a population."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import LEAST_SQUARES, allowing, real

import unbend

DOSING = "Dose*ke*ka/(cl*(ka - ke))*(exp(-ke*Time) - exp(-ka*Time))"


def decays(count, rng, rate=0.5):
    x, size = np.linspace(0, 6, 10), rng.normal(10, 1.5, (count, 1))
    mean = size * np.exp(-rate * rng.lognormal(0, 0.25, (count, 1)) * x) + 2
    rows = {"id": np.arange(count).repeat(10), "x": np.tile(x, count), "mean": mean.ravel()}
    return pd.DataFrame(rows).assign(y=mean.ravel() + rng.normal(0, 0.3, mean.size))


def fitted(data, y="y", **options):
    return unbend.fit_curve("x", y, data=data, law="exponential", groups="id", **options)


def test_orange_trees_as_nlme_has_them():
    data = real("datasets", "Orange")
    curve = unbend.fit_curve("age", "circumference", data=data, law="logistic", groups="Tree")
    assert_allclose(
        [*curve.coef[::2], curve.derive("1/rate").estimate], [191.05, 722.6, 344.2], 1e-3
    )
    assert curve.coef_sd[0] == pytest.approx(16.15, rel=0.01)
    assert curve.group_sd == pytest.approx({"capacity": 31.48, "rate": 0, "midpoint": 0}, rel=1e-3)
    assert_allclose(curve.table()["capacity"] - 191.05, [-29.4, 31.6, -37.0, 40.0, -5.2], atol=0.1)
    assert curve.predict([1000]) == curve.typical.predict([1000])
    assert curve.predict({"age": [1000], "Tree": [4]}) == pytest.approx(curve[4].predict([1000]))
    assert curve.effect("age", 500, 1000).estimate == pytest.approx(66.4, abs=0.2)


@pytest.mark.parametrize("options", [LEAST_SQUARES, {}])
def test_theophylline_as_nlme_has_it(options):
    data = real("datasets", "Theoph")
    curve = unbend.fit_curve(
        ["Time", "Dose"], "conc", data=data, law=DOSING, groups="Subject", **options
    )
    assert_allclose(curve.coef, [0.0859, 1.593, 0.03967], rtol=2e-3)
    assert curve.group_sd == pytest.approx({"ke": 0, "ka": 0.644, "cl": 0.167}, rel=0.01)
    area, closed = curve.derive("area(0, inf)"), curve.derive("Dose/cl")
    assert_allclose([area.estimate, area.lower], [closed.estimate, closed.lower], rtol=1e-3)


@pytest.mark.slow
@allowing("by far more")
def test_intervals_hold_for_the_typical_curve_and_for_a_new_subject():
    rng, typical, new = np.random.default_rng(0), [], []
    for _ in range(80):
        lower, upper = (curve := fitted(decays(8, rng))).coef_interval()
        typical.append((lower < [10, 0.5, 2]) & (upper > [10, 0.5, 2]))
        new.append(curve.evaluate(decays(30, rng).drop(columns="id"))["coverage"])
    assert np.mean(typical, axis=0).min() > 0.9
    assert 0.92 < np.mean(new) < 0.985


def test_the_evidence_chooses_what_varies_for_counts_too(tmp_path):
    data = decays(150, rng := np.random.default_rng(1))
    size = data["mean"][::10].std()  # of these subjects' own amplitudes
    data["count"] = rng.poisson(30 * data["mean"])
    for curve, unit in [(fitted(data), 1), (fitted(data, "count", family="count"), 30)]:
        expected = {"amplitude": size * unit, "rate": 0.25, "offset": 0}
        assert curve.group_sd == pytest.approx(expected, rel=0.12)
        curve.save(tmp_path / "m")
        assert unbend.load(tmp_path / "m").to_dict() == curve.to_dict()


def test_arms_are_compared_by_their_subjects(tmp_path):
    rng = np.random.default_rng(2)
    data = pd.concat([decays(20, rng).assign(arm="a"), decays(20, rng, 1.0).assign(arm="b")])
    curves = fitted(data, by="arm", shared=["amplitude", "offset"])
    ratio = curves.compare("rate", "a", "b", ratio=True)
    assert ratio.lower < 2 < ratio.upper
    # Twenty subjects in each arm, with an sd of 0.25, tell the log of the ratio to 0.079.
    assert np.log(ratio.upper / ratio.lower) / 4 == pytest.approx(0.08, rel=0.25)
    assert curves["b", 3].coef[1] != curves["b"].coef[1]
    assert curves.table()["n_rows"].tolist() == [200, 200]
    curves.report(tmp_path / "r.html")
    with pytest.raises(unbend.InputError, match="both `by` and `groups`"):
        curves.export(tmp_path / "m.py")


def test_too_few_subjects_are_refused():
    with pytest.raises(unbend.InputError, match="name the column in `by`"):
        fitted(decays(2, np.random.default_rng(0)))
