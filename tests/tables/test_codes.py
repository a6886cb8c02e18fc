"""One rule says what is missing: in files and data frames, and in every analysis."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import allowing

import unbend

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 100).round(3)
CLEAN = pd.DataFrame({"x": X, "y": (X / 2 + RNG.normal(0, 0.3, 100)).round(3)})
GAPS = np.arange(100) % 20 == 3
ANALYSES = {
    "fit": lambda data: unbend.fit(data, "y"),
    "ace": lambda data: unbend.ace(data, "y"),
    "scan": unbend.scan,
    "correlation": lambda data: unbend.maximal_correlation("x", "y", data=data),
    "linear": lambda data: unbend.fit_linear(data, "y"),
    "law": lambda data: unbend.fit_curve("x", "y", data=data, law="a*x + b"),
}


def facts(result):
    return {k: v for k, v in result.to_dict().items() if k not in ("remarks", "diagnostics")}


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize(("column", "code"), [("x", -999), ("y", -99), ("x", 9999.9)])
@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_a_code_is_missing_with_a_remark(form, column, code, analysis, tmp_path):
    data = CLEAN.assign(**{column: CLEAN[column].mask(GAPS, code)})
    if form != "frame":
        getattr(pl.from_pandas(data), f"write_{form}")(data := tmp_path / f"t.{form}")
    result = ANALYSES[analysis](data)
    assert facts(result) == facts(
        ANALYSES[analysis](CLEAN.assign(**{column: CLEAN[column].mask(GAPS)}))
    )
    assert f"{column!r} with {code} as missing" in " ".join(result.remarks)


def test_a_code_among_its_like_or_in_a_column_as_written_is_a_number(saved):
    wide = CLEAN.assign(x=CLEAN.x * 200 - 998).mask(GAPS[:, None] & [True, False], -999)
    assert unbend.fit_linear(wide, "y", alpha=0).n_dropped == 0
    path = saved(CLEAN.assign(x=CLEAN.x.mask(GAPS, 999)).to_csv(index=False))
    assert unbend.fit_linear(unbend.open_file(path, as_written="x"), "y", alpha=0).n_dropped == 0


@allowing("a missing value", "is missing in 1 row")
def test_new_rows_are_read_as_the_training_rows_were():
    coded = CLEAN.assign(x=CLEAN.x.mask(GAPS, 999))
    for model, code in [(unbend.fit(coded, "y"), 999), (unbend.fit(CLEAN, "y"), -999)]:
        assert_allclose(*model.predict({"x": [code, None]}))
    assert np.isnan(unbend.fit_curve(CLEAN.x, CLEAN.y).predict([-999])).all()
    with pytest.warns(unbend.DataWarning, match="left out 1 row"):
        model.update({"x": [1, 2]}, [0.5, -999.0])


def test_words_for_missing_are_missing_in_a_data_frame_too():
    words = CLEAN.assign(x=CLEAN.x.astype(object).mask(GAPS, "n/a"))
    assert unbend.fit_linear(words, "y").n_dropped == 5
    for gap in ("NA", "", "N/A"):
        classes = CLEAN.assign(
            y=np.where(GAPS, gap, np.where(RNG.random(100) < X / 10, "yes", "no"))
        )
        assert unbend.fit(classes, "y").classes == ["no", "yes"]
