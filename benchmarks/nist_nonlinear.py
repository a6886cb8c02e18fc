"""NIST's nonlinear problems with no starting values, beside curve_fit and lmfit.

    python benchmarks/nist_nonlinear.py FOLDER [unbend|units|starts|curve_fit|lmfit ...]

A problem is solved if its residual sum of squares is within a millionth of the certified one.
"units" multiplies x by 1e6 and y by 1e-9, where the formula allows. Differential evolution needs
bounds, so lmfit is told that each coefficient is within ten times its certified size.
"""

import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit

import unbend
from unbend.laws.law import Law

WITH_UNITS = "ENSO", "Roszman1"  # a number in each stands for months, or for the unit of y


def ours(problem, x, y, start=None):
    curve = unbend.fit_curve(
        x, y, law=problem["formula"], start=start, spread=False, heavy_tails=False
    )
    return dict(zip(curve.coef_names, curve.coef, strict=True)), curve.coef_sd


def function_of(problem):
    law = Law.of(problem["formula"])
    return law.names, lambda x, *point: law.at(x, np.array([point], float))[0][0]


def from_ones(problem, x, y):
    names, function = function_of(problem)
    point = curve_fit(function, x, y, np.ones(len(names)), maxfev=100_000)[0]
    return dict(zip(names, point, strict=True)), None


def evolved(problem, x, y):
    import lmfit

    (names, function), given = function_of(problem), lmfit.Parameters()
    for name in names:
        reach = 10 * abs(problem["coef"][name])
        given.add(name, reach / 3, min=-reach, max=reach)

    def left(own):
        return np.nan_to_num(y - function(x, *own.valuesdict().values()), nan=1e50).clip(
            -1e50, 1e50
        )

    found = lmfit.minimize(left, given, method="differential_evolution", seed=0, calc_covar=False)
    return lmfit.minimize(left, found.params).params.valuesdict(), None


def digits(found, wanted):
    """Of the worst, whatever the signs and the order of like terms."""
    found, wanted = (np.sort(np.abs([*each])) for each in (found, wanted))
    return -np.log10(np.max(np.abs(found / wanted - 1)) + 1e-16)


def measure(folder, way):
    solved, seconds = 0, []
    for name, problem in json.loads((folder / "certified.json").read_text()).items():
        x, y = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1).T
        across, up = (1e6, 1e-9) if way == "units" and name not in WITH_UNITS else (1, 1)
        fit = {"curve_fit": from_ones, "lmfit": evolved}.get(way, ours)
        fit = partial(ours, start=problem["far_start"]) if way == "starts" else fit
        begun = time.perf_counter()
        try:
            coef, errors = fit(problem, across * x, up * y)
        except (RuntimeError, ValueError):
            coef, errors = dict.fromkeys(problem["coef"], np.nan), None
        seconds.append(time.perf_counter() - begun)
        names, function = function_of(problem)
        rss = np.sum((y - function(across * x, *map(coef.get, names)) / up) ** 2)
        solved += (reached := rss < problem["rss"] * (1 + 1e-6) + 1e-24)
        if way == "unbend":
            both = (
                digits(coef.values(), problem["coef"].values()),
                digits(errors, problem["coef_sd"].values()),
            )
            print(f"{name:9} {seconds[-1]:.2f} s, digits {both[0]:.1f} and {both[1]:.1f}")
        elif not reached:
            print(f"  {way} misses {name}")
    print(f"{way}: {solved} solved; median {np.median(seconds):.2f} s, all {sum(seconds):.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for way in sys.argv[2:] or ["unbend", "units", "starts", "curve_fit", "lmfit"]:
        measure(Path(sys.argv[1]), way)
