"""The time and peak memory of refusing model files that claim far more than their model needs.

python benchmarks/model_file.py
"""

import io
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from harness import peak_memory

import unbend

ROOT = Path(__file__).parents[1]
MEGABYTE = 10**6
LOAD = """
import resource, unbend
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
try:
    unbend.load({!r})
    raise SystemExit("The file was not refused.")
except unbend.InputError as error:
    assert "damaged" in str(error), error
pass"""


def header(items):
    fields = {"descr": "<f8", "fortran_order": False, "shape": (items,)}
    np.lib.format.write_array_header_1_0(out := io.BytesIO(), fields)
    return out.getvalue()


def rewrite(source, path, name, pieces):
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for each in old.namelist():
            with new.open(each, "w") as entry:
                entry.writelines(pieces if each == name else [old.read(each)])


def main():
    cases = {
        "1 GB of JSON": ("model.json", [b" " * MEGABYTE] * 1000),
        "an array of 1 GB": ("0.npy", [header(125 * MEGABYTE), *[bytes(MEGABYTE)] * 1000]),
        "an array that claims 1e11 items": ("0.npy", [header(10**11)]),
    }
    with tempfile.TemporaryDirectory() as folder:
        today, path = Path(folder) / "today", Path(folder) / "changed"
        unbend.fit(ROOT / "examples/cars.csv", "mpg", exclude="name").save(today)
        for version, source in [(1, ROOT / "tests/released/format1/additive.unbend"), (2, today)]:
            for case, change in cases.items():
                rewrite(source, path, *change)
                start = time.perf_counter()
                peak = peak_memory(LOAD.format(str(path)))
                print(
                    f"format {version}, {case}: {time.perf_counter() - start:.1f} s, {peak:.2f} GB"
                )


if __name__ == "__main__":
    main()
