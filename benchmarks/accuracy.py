"""Accuracy and time of `fit` and its peers, on the standard splits of eight UCI tables.

    python benchmarks/accuracy.py FOLDER [TABLE ...] [--splits N] [--models unbend ngboost ...]

FOLDER holds NAME.csv, with the target last, and NAME.test_rows.json.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from harness import PLAIN

import unbend

TABLES = ["yacht", "energy", "concrete", "wine", "power", "kin8nm", "naval", "protein"]


def splits(folder, name, most=None):
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    for test in json.loads((folder / f"{name}.test_rows.json").read_text())[:most]:
        train = np.delete(table, test, axis=0)
        yield train[:, :-1], train[:, -1], table[test, :-1], table[test, -1]


def ngboost(x, y):
    from ngboost import NGBRegressor

    model = NGBRegressor(n_estimators=2000, early_stopping_rounds=50, random_state=0, verbose=False)
    model.fit(x, y)
    return lambda new: model.pred_dist(new, max_iter=model.best_val_loss_itr + 1).dist


def histogram(x, y):
    from sklearn.ensemble import HistGradientBoostingRegressor

    settings = {"max_iter": 2000, "early_stopping": True, "n_iter_no_change": 50}
    settings |= {"min_samples_leaf": 5 if len(y) < 2000 else 20}
    return HistGradientBoostingRegressor(**settings, random_state=0).fit(x, y).predict


def explainable(x, y):
    from interpret.glassbox import ExplainableBoostingRegressor

    return ExplainableBoostingRegressor(n_jobs=-1).fit(x, y).predict


MODELS = {
    "unbend": lambda x, y: unbend.fit(x, y).predict_dist,
    "plain": lambda x, y: unbend.fit(x, y, **PLAIN).predict_dist,
    "remainder": lambda x, y: unbend.fit(x, y, remainder=True).predict_dist,
    "ngboost": ngboost,
    "histogram": histogram,
    "explainable": explainable,
}


def measure(fit, x, y, x_test, y_test):
    """RMSE, negative log-likelihood, the share that 90% intervals hold, and seconds to fit."""
    start = time.perf_counter()
    predict = fit(x, y)
    seconds, found = time.perf_counter() - start, predict(x_test)
    if isinstance(found, np.ndarray):
        return np.sqrt(np.mean((found - y_test) ** 2)), np.nan, np.nan, seconds
    lower, upper = found.interval(0.9)
    held = np.mean((lower <= y_test) & (y_test <= upper))
    return (
        np.sqrt(np.mean((found.mean() - y_test) ** 2)),
        -found.logpdf(y_test).mean(),
        held,
        seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--splits", type=int)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["unbend"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    warm = np.random.default_rng(0).random((200, 3))
    for model in args.models:
        MODELS[model](warm, warm[:, 0] * warm[:, 1])
    for name in args.tables:
        for model in args.models:
            found = [measure(MODELS[model], *s) for s in splits(args.folder, name, args.splits)]
            line = "{:9} {:12} rmse {:8.4g}  nll {:7.3f}  held {:.3f}  {:.2f} s  ({} splits)"
            print(line.format(name, model, *np.mean(found, axis=0), len(found)), flush=True)


if __name__ == "__main__":
    main()
