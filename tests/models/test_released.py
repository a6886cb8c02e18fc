"""Model files as each format version wrote them must open, whole, and answer as they did then."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import unbend
from unbend.models.modelfile import VERSION

FOLDER = Path(__file__).parent / "released"
FILES = sorted(FOLDER.glob("*/*.unbend"))


def answers(model, rows):
    if hasattr(model, "rho"):
        return np.r_[model.f(model.x_levels), model.g(model.y_levels), model.interval()]
    if hasattr(model, "r2_cv"):
        return np.r_[model.transform(rows).ravel(), model.response(rows[model.target]), model.r2_cv]
    given = rows["a"] if hasattr(model, "invert") else rows
    return model.predict_quantiles(given, [0.05, 0.5]).ravel()


def test_every_version_has_files():
    assert {int(path.parent.name) for path in FILES} == {*range(1, VERSION + 1)}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_opens(path):
    model, rows = unbend.load(path), unbend.read_table(path.with_name("rows.csv"))
    then = json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert_allclose(answers(model, rows), then["answers"], rtol=1e-6, atol=1e-9)
    assert model.to_dict().keys() >= {*then["keys"]}
    assert str(model)
    if hasattr(model, "update"):
        model.update(rows["a"] if hasattr(model, "invert") else rows, rows[model.target])
        assert model.n_rows == then["n_rows"] + len(rows)
