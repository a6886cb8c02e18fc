import numpy as np
import pytest

import unbend
from unbend import InputError
from unbend.storage import archive

X = np.linspace(0, 1, 30)
Y = np.sin(3 * X) + np.random.default_rng(0).normal(0, 0.1, 30)
MODELS = {
    "legendre": lambda: unbend.fit_curve(X, Y, degree=2, alpha=0),
    "spline": lambda: unbend.fit_curve(X, Y, basis="spline"),
    "linear": lambda: unbend.fit_linear({"a": X, "b": X**2}, Y),
}


def arrays_in(record):
    for key, value in record.items():
        if isinstance(value, dict):
            yield from arrays_in(value)
        elif isinstance(value, np.ndarray) and key != "log_evidence_by_degree":
            yield record, key


@pytest.mark.parametrize("kind", MODELS)
def test_an_array_of_the_wrong_shape_is_damage(kind, tmp_path):
    record = MODELS[kind]().record(rows=True) | {"keeps_rows": True}
    places = [*arrays_in(record)]
    assert len(places) >= 6
    for holder, key in places:
        whole, holder[key] = holder[key], holder[key][:-1]
        archive.write(tmp_path / "m", record)
        with pytest.raises(InputError, match="damaged"):
            unbend.load(tmp_path / "m")
        holder[key] = whole


def test_an_unknown_basis_is_refused_by_name(tmp_path):
    archive.write(
        tmp_path / "m",
        MODELS["legendre"]().record(rows=True)
        | {"keeps_rows": True}
        | {"basis": {"kind": "wavelet"}},
    )
    with pytest.raises(InputError, match="basis of the kind 'wavelet'"):
        unbend.load(tmp_path / "m")


def test_a_model_that_waits_for_rows_is_saved_and_learns(tmp_path):
    unbend.curve_prior(1, alpha=0, beta=1).save(tmp_path / "m")
    line = unbend.load(tmp_path / "m")
    line.update([0, 1, 2], [1, 3, 5])
    assert line.coef == pytest.approx([1, 2])
