"""No table ends in anything but a result or an InputError."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import seeds

import unbend

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 4, n),
    "wild": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "any size": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-300, 300, n),
    "scaled": lambda rng, n: (
        rng.normal(size=n) * 10.0 ** rng.choice([-300, -140, -20, 20, 140, 300])
    ),
    "offset": lambda rng, n: 1e15 + rng.integers(0, 9, n),
    "counts": lambda rng, n: rng.poisson(0.5, n),
    "rising": lambda rng, n: np.arange(n),
    "one odd": lambda rng, n: 1.0 * (rng.permutation(n) == 0),
    "constant": lambda rng, n: np.ones(n),
    "gaps": lambda rng, n: np.where(rng.random(n) < rng.random(), np.nan, rng.normal(size=n)),
    "truth": lambda rng, n: rng.random(n) < rng.random(),
    "levels": lambda rng, n: rng.choice(np.array(["a", "b", "c", "", None]), n),
    "dates": lambda rng, n: np.datetime64("2020-01-01") + rng.integers(0, 999, n),
}
ANALYSES = {
    "fit": lambda data: unbend.fit(data, "y"),
    "auto": lambda data: unbend.fit(data, "y", family="auto", heavy_tails=False),
    "ace": lambda data: unbend.ace(data, "y"),
    "linear": lambda data: unbend.fit_linear(data, "y"),
    "curve": lambda data: unbend.fit_curve("x0", "y", data=data),
    "spline": lambda data: unbend.fit_curve("x0", "y", data=data, basis="spline"),
    "scan": unbend.scan,
}


def analysed(analysis, kinds, n, seed):
    rng = np.random.default_rng(seed)
    names = ["y", *(f"x{j}" for j in range(len(kinds) - 1))]
    data = {name: COLUMNS[kind](rng, n) for name, kind in zip(names, kinds, strict=True)}
    with warnings.catch_warnings(action="ignore", category=unbend.DataWarning):
        try:
            result = ANALYSES[analysis](data)
        except unbend.InputError as error:
            return str(error)
        if analysis in ("fit", "auto"):
            assert not np.isnan(result.predict_dist(data).mean()[~result.outside(data)]).any()
        return json.dumps(result.to_dict(), allow_nan=False) and str(result)


@pytest.mark.parametrize("analysis", ANALYSES)
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([*COLUMNS]), min_size=2, max_size=4),
    st.sampled_from([0, 1, 3, 5, 6, 12, 40, 150]),
    seeds,
)
def test_any_table_gives_a_result_or_an_input_error(analysis, kinds, n, seed):
    assert len(analysed(analysis, kinds, n, seed)) > 20
