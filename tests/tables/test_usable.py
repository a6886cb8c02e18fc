"""A column that is constant but for rounding teaches nothing, and a small real variation does."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import allowing

import unbend
from unbend import DataWarning, InputError

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.uniform(size=(3, 200))
Y = 3 * X + 0.1 * NOISE
SHARES = RNG.dirichlet([1, 1, 1], 200)
ROUNDED = {
    "double": SHARES.sum(axis=1),
    "single": SHARES.astype(np.float32).sum(axis=1),
    "printed": SHARES.astype(np.float32).sum(axis=1).astype(str).astype(float),
    "large": (-1e12 * SHARES).sum(axis=1),
    "zero": SHARES.sum(axis=1) - 1,
}


@allowing("outside the range")
@pytest.mark.parametrize("kind", ROUNDED)
@pytest.mark.parametrize("fit", [unbend.fit, unbend.fit_linear])
def test_rounding_does_not_move_a_prediction(kind, fit):
    total = ROUNDED[kind]
    assert np.ptp(total) > 0
    with pytest.warns(DataWarning, match="'total' is constant"):
        model = fit({"x": X, "total": total, "y": Y}, "y")
    new = {"x": [0.5], "total": [1.000001 * float(total[0]) + 1e-6]}
    assert_allclose(model.predict(new), 1.55, atol=0.02)


@pytest.mark.parametrize("kind", ["double", "single"])
def test_every_analysis_has_the_same_rule(kind):
    data = pl.DataFrame({"x": X, "total": ROUNDED[kind], "y": Y})
    with pytest.warns(DataWarning, match="'total' is constant but for rounding"):
        assert [*unbend.ace(data, "y").terms] == ["x"]
    with pytest.warns(DataWarning, match="'total' is constant but for rounding"):
        assert [*unbend.scan(data).skipped] == ["total"]
    with pytest.warns(DataWarning, match="'total' is constant"):
        assert unbend.fit_linear(data, "y", alpha=0).coef[2] == 0
    for analyse in (unbend.fit_curve, unbend.maximal_correlation):
        with pytest.raises(InputError, match="'total' is constant"):
            analyse("total", "y", data=data)


@pytest.mark.parametrize(
    ("offset", "step"),
    [(1.7e9, 1e-3), (1.7e9, 1), (1.7e9, 128), (1e15, 1), (1e6, 0.1), (1e6, 0.25), (0, 1.6e-19)],
)
def test_a_small_variation_on_a_large_offset_is_a_column(offset, step):
    k = np.floor(3 * Z)
    data = {"t": offset + step * k, "y": k + 0.01 * NOISE}
    assert_allclose(unbend.fit_linear(data, "y").coef[1] * step, 1, rtol=0.01)
    assert unbend.scan(data | {"x": X}).skipped == {}


@pytest.mark.parametrize("categorical", [[], ["ratio"]])
def test_a_scan_skips_a_column_with_infinity(categorical):
    data = {"x": X, "ratio": np.r_[np.inf, np.floor(3 * Z[1:])], "y": np.r_[Y[:-1], np.nan]}
    for target in (None, "y"):
        with pytest.warns(DataWarning, match="'ratio' holds infinity"):
            scan = unbend.scan(data, target, categorical=categorical)
        assert scan.pairs["n_rows"].tolist() == [199]
    with pytest.raises(InputError, match="'ratio' holds infinity at row 0"):
        unbend.scan(data, "ratio")
