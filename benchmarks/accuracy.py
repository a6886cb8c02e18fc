"""Accuracy of `fit` on the standard splits of eight UCI tables.

    python benchmarks/accuracy.py FOLDER [TABLE ...] [--splits N]

FOLDER holds NAME.csv, with the target last, and NAME.test_rows.json.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np

import unbend

TABLES = ["yacht", "energy", "concrete", "wine", "power", "kin8nm", "naval", "protein"]


def splits(folder, name, most=None):
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    for test in json.loads((folder / f"{name}.test_rows.json").read_text())[:most]:
        train = np.delete(table, test, axis=0)
        yield train[:, :-1], train[:, -1], table[test, :-1], table[test, -1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--splits", type=int)
    args = parser.parse_args()
    warnings.simplefilter("ignore", unbend.DataWarning)
    for name in args.tables:
        found = []
        for x, y, x_test, y_test in splits(args.folder, name, args.splits):
            start = time.perf_counter()
            model = unbend.fit(x, y)
            seconds = time.perf_counter() - start
            scores = model.evaluate(x_test, y_test, level=0.9)
            found.append([scores["nll"], scores["rmse"], scores["coverage"], seconds])
        nll, rmse, held, seconds = np.mean(found, axis=0)
        print(
            f"{name:9} nll {nll:7.3f}  rmse {rmse:8.4g}  held {held:.3f}  {seconds:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
