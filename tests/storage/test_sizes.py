"""A file is measured before it is unpacked."""

import io
import json
import re
import tracemalloc
import zipfile

import numpy as np
import pytest
from support import ROOT, mixed

import unbend
from unbend import InputError
from unbend.limits import MOST_COEFFICIENTS, MOST_LEVELS
from unbend.storage.sizes import check_unpacked


@pytest.fixture(scope="module", params=[1, 2], ids="format {}".format)
def entries(request, tmp_path_factory):
    path = ROOT / "tests/released/format1/additive.unbend"
    if request.param == 2:
        unbend.fit(mixed(60), "y").save(path := tmp_path_factory.mktemp("sizes") / "m")
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def written(path, entries, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def header(*shape, kind="<f8"):
    fields = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(out := io.BytesIO(), fields)
    return out.getvalue()


def assert_refused_in_little_memory(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"is damaged.*{cause}"):
            unbend.load(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["model.json", "0.npy"])
def test_an_entry_larger_than_its_model_needs_is_not_unpacked(entries, name, tmp_path):
    large = entries[name] + b" " * 2**26 if "json" in name else header(2**23) + bytes(2**26)
    assert_refused_in_little_memory(written(tmp_path / "m", entries | {name: large}), "unpacks to")


@pytest.mark.parametrize(
    "claim", [header(10**11), header(10**11, 0), header(10**11, kind="|V0"), header(3) + bytes(32)]
)
def test_an_array_must_hold_what_it_claims(entries, claim, tmp_path):
    assert_refused_in_little_memory(written(tmp_path / "m", entries | {"0.npy": claim}), "claims")


def test_a_compression_with_no_bound_is_refused(entries, tmp_path):
    assert_refused_in_little_memory(written(tmp_path / "m", entries, zipfile.ZIP_BZIP2), "way")


def test_any_array_of_another_shape_is_damage(entries, tmp_path):
    head = json.loads(entries["model.json"])
    if head["version"] == 1:  # it states no shapes, so only those that the terms imply are known
        keys = "weights|covariance|centre|variances|features|matrix|precision"
        numbers = re.findall(rf'"(?:{keys})": ?{{"array": ?(\d+)', entries["model.json"].decode())
    else:
        numbers = [k for k, shape in enumerate(head["shapes"]) if shape[-1]]
    assert len(numbers) > 7
    for name in map("{}.npy".format, numbers):
        np.save(short := io.BytesIO(), np.load(io.BytesIO(entries[name]))[..., :-1])
        with pytest.raises(InputError, match="is damaged"):
            unbend.load(written(tmp_path / "m", entries | {name: short.getvalue()}))


def test_a_matrix_with_a_diagonal_block_must_suit_its_terms(tmp_path):
    unbend.fit(mixed(60), "y").save(path := tmp_path / "m")
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    head = json.loads(entries["model.json"])
    products = head["model"]["sums"]["mean"]["products"]
    products["cross"] = products["dense"]
    with pytest.raises(InputError, match=r"is damaged.*has the shape"):
        unbend.load(written(path, entries | {"model.json": json.dumps(head)}))


def test_the_largest_model_is_allowed_however_well_it_packs():
    def entry(side):
        info = zipfile.ZipInfo()
        info.file_size = 128 + 8 * side**2
        return info

    terms = [MOST_LEVELS, MOST_COEFFICIENTS - MOST_LEVELS]
    part = {"terms": [{"blocks": [size]} for size in terms]}
    matrices = [entry(side) for side in [MOST_COEFFICIENTS + 2] * 2 + terms * 3]
    check_unpacked(matrices * 2, 0, [part] * 2)
    with pytest.raises(ValueError, match="unpacks to"):
        check_unpacked([entry(2 * MOST_COEFFICIENTS)], 0, [part] * 2)
