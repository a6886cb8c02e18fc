import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from support import CARS, allowing, mixed

import unbend
from unbend import InputError


@pytest.fixture
def saved(tmp_path):
    unbend.fit(mixed(60), "y", features=["a"]).save(tmp_path / "m.unbend")
    return tmp_path / "m.unbend"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["model.json"] = change(entries["model.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


@allowing("The update left out 8 rows")
def test_a_model_loads_to_identical_predictions_and_goes_on_learning(tmp_path):
    model = unbend.fit(
        CARS, "mpg", exclude="name", categorical=["cylinders"], monotone={"weight": -1}
    )
    model.save(tmp_path / "m", rows=True)
    copies = [model, unbend.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))]
    for _ in range(2):
        for other in copies[1:]:
            assert_array_equal(
                other.predict_dist(CARS).interval(), model.predict_dist(CARS).interval()
            )
            assert other.to_dict() == model.to_dict()
            assert str(other) == str(model)
        for each in copies:
            each.update(CARS)


def test_an_ace_result_loads(tmp_path):
    shapes = unbend.ace(CARS, "origin", exclude="name", modes=2)
    shapes.save(tmp_path / "m")
    loaded = unbend.load(tmp_path / "m")
    assert_array_equal(loaded.transform(CARS, mode=1), shapes.transform(CARS, mode=1))
    assert loaded.to_dict() == shapes.to_dict()


def test_damage_anywhere_is_refused_or_harmless(saved):
    good, expected, refused = saved.read_bytes(), unbend.load(saved).to_dict(), 0
    for at in np.random.default_rng(0).integers(0, len(good), 60):
        saved.write_bytes(good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :])
        try:
            assert unbend.load(saved).to_dict() == expected
        except InputError:
            refused += 1
    assert refused > 45


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1]), None])
def test_what_is_no_model_is_refused(saved, content):
    saved.write_bytes(saved.read_bytes()[:-200] if content is None else content)
    with pytest.raises(InputError, match="damaged, or is not an unbend model"):
        unbend.load(saved)


def test_a_newer_format_is_refused(saved):
    with pytest.raises(InputError, match="version 99, from a newer unbend"):
        unbend.load(rewritten(saved, lambda text: json.dumps(json.loads(text) | {"version": 99})))


@pytest.mark.parametrize(
    ("known", "noun"), [("additive", "model"), ("spline", "term"), ("continuous", "likelihood")]
)
def test_a_kind_from_a_later_release_is_refused_by_name(saved, known, noun):
    later = rewritten(saved, lambda text: text.replace(f'"kind": "{known}"', '"kind": "wavelet"'))
    with pytest.raises(InputError, match=f"{noun} of the kind 'wavelet'.*Upgrade"):
        unbend.load(later)


def test_a_free_response_is_stored_as_its_spline(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 600))
    model = unbend.fit({"x": x[0]}, np.exp(np.sinh(x[0] + 0.2 * x[1]) / 3))
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        theta = json.loads(archive.read("model.json"))["model"]["likelihood"]["link"]["core"]
        knots, coefficients = (
            np.load(archive.open(f"{theta[key]['$array']}.npy"))
            for key in ("knots", "coefficients")
        )
    y = np.linspace(knots[0], knots[-1], 500)
    spline = BSpline(np.pad(knots, 3, "edge"), coefficients, 3)
    assert len(coefficients) <= 11
    assert_allclose(spline(y) + theta["log"] * np.log(y / knots[0]), model.response(y), atol=1e-4)
    assert_array_equal(unbend.load(tmp_path / "m").response(y), model.response(y))


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    before, model = saved.read_bytes(), unbend.load(saved)

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
