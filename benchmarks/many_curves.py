"""Many curves: speed beside curve_fit, drc and nlme; memory; and how often the intervals hold.

Name the parts to run: speed, memory, subjects or coverage. The first and the third need R.
"""

import sys
import warnings

import numpy as np
from harness import best_time, compare, in_r, peak_memory
from scipy.optimize import curve_fit

import unbend

LEAST_SQUARES = {"spread": False, "heavy_tails": False}
ONE_COMPARTMENT = "dose*ke*ka/(cl*(ka - ke))*(exp(-ke*t) - exp(-ka*t))"


def logistic(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** hill)


def plates(count, repeats=2, seed=0, potencies=(-1.5, 0.3), duds=0):
    """Ten doses from 0.001 to 30, and noise of 5% of the range. The first curves are the duds."""
    rng, x = np.random.default_rng(seed), np.geomspace(1e-3, 30, 10).repeat(repeats)
    true = rng.normal(0, 5, count), rng.normal(100, 5, count)
    true = np.array([*true, 10 ** rng.uniform(*potencies, count), rng.uniform(0.7, 2, count)])
    true[1, :duds] = true[0, :duds]
    y = logistic(x, *true[..., None]) + rng.normal(0, 5, (count, len(x)))
    return {"id": np.arange(count).repeat(len(x)), "x": np.tile(x, count), "y": y.ravel()}, true


def fitted(data, **options):
    return unbend.fit_curve("x", "y", data=data, law="4pl", by="id", **options)


def speed(count=10_000):
    data, true = plates(count)
    x, y = data["x"][:20], data["y"].reshape(count, -1)

    def loop(starts):
        each = zip(y, starts, strict=True)
        return np.array([curve_fit(logistic, x, *pair, maxfev=5000)[0] for pair in each])

    guesses = [(row.min(), row.max(), x[np.abs(row - row.mean()).argmin()], 1) for row in y]
    guessed, (told, coef) = (
        best_time(lambda: loop(guesses), 1)[0],
        best_time(lambda: loop(true.T), 1),
    )
    for name, options in [("least squares", LEAST_SQUARES), ("the plain call", {})]:
        ours, _ = best_time(lambda options=options: fitted(data, **options).table(), 3)
        compare(f"{count:,} curves with intervals, {name}", ours, "curve_fit from guesses", guessed)
        compare("  and", ours, "curve_fit from the truth", told)
    mine = np.sum((y - fitted(data, **LEAST_SQUARES).predict(data).reshape(y.shape)) ** 2, axis=1)
    peer = np.sum((y - logistic(x, *coef.T[..., None])) ** 2, axis=1)
    print(f"as low a minimum as curve_fit's, to 1e-6: {np.mean(mine <= peer * (1 + 1e-6)):.2%}")
    script = """
        suppressMessages(library(drc));
        cat(system.time(for (k in split(d, d$id)) try(drm(y ~ x, data = k, fct = LL.4()), TRUE))[3])
    """
    (some,) = in_r(script, {name: column[: 20 * 200] for name, column in data.items()})
    compare("the plain call, and drc's time for 200 scaled up", ours, "drc", some * count / 200)


def memory(count=100_000):
    code = f"import sys; sys.path.insert(0, {sys.path[0]!r}); import many_curves as m, warnings"
    code += f"; warnings.simplefilter('ignore'); m.fitted(m.plates({count})[0]).table()"
    print(f"{count:,} curves with intervals: {peak_memory(code):.2f} GB")


def patients(count, rng):
    t, doses = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]), rng.uniform(3, 6, (count, 1))
    ka, cl = (
        typical * rng.lognormal(0, sd, (count, 1)) for typical, sd in [(1.6, 0.5), (0.04, 0.2)]
    )
    y = doses * 0.086 * ka / (cl * (ka - 0.086)) * (np.exp(-0.086 * t) - np.exp(-ka * t))
    data = {"id": np.arange(count).repeat(10), "t": np.tile(t, count), "dose": doses.repeat(10)}
    return data | {"y": (y + rng.normal(0, 0.5, y.shape)).ravel()}


def population(data):
    return unbend.fit_curve(["t", "dose"], "y", data=data, law=ONE_COMPARTMENT, groups="id")


def subjects(count=1000):
    """nlme is told which coefficients vary, and starts from the truth."""
    data = patients(count, np.random.default_rng(0))
    ours, curve = best_time(lambda: population(data), 3)
    script = """
        library(nlme); start <- log(c(lKe = 0.086, lKa = 1.6, lCl = 0.04));
        run <- function() nlme(y ~ SSfol(dose, t, lKe, lKa, lCl), d, fixed = lKe + lKa + lCl ~ 1,
            random = pdDiag(lKa + lCl ~ 1), groups = ~id, start = start);
        m <- run(); cat(system.time(run())[3], fixef(m), sqrt(diag(vcov(m))))
    """
    theirs, *numbers = in_r(script, data)
    compare(f"{count:,} subjects", ours, "nlme", theirs)
    apart = (np.log(curve.coef) - numbers[:3]) / numbers[3:]
    print("the typical coefficients less nlme's, in its standard errors:", apart.round(3))


def _held(name, lower, true, upper):
    print(f"  {name}: {np.mean((lower <= true) & (true <= upper)):.1%}", flush=True)


def coverage(count=2000):
    for repeats, potencies in [(1, (-1.5, 0.3)), (2, (-1.5, 0.3)), (1, (0.5, 1.7))]:
        print(f"{10 * repeats} points, log EC50 from {potencies[0]} to {potencies[1]}")
        data, true = plates(count, repeats, 1, potencies)
        table = (curves := fitted(data)).table("ec(90)", "at(1)", "slope(1)")
        slope = (logistic(1 + 1e-6, *true) - logistic(1, *true)) * 1e6
        more = true[2] * 9 ** (1 / true[3]), logistic(1, *true), slope
        for name, values in zip([*table][1:-2:3], [*true, *more], strict=True):
            _held(
                name,
                *np.nan_to_num([table[f"{name}_lower"]], nan=-np.inf),
                values,
                np.nan_to_num(table[f"{name}_upper"], nan=np.inf),
            )
        pairs = [curves.compare("ec50", k, k + 1, ratio=True) for k in range(0, 600, 2)]
        lower, upper = np.array([(pair.lower, pair.upper) for pair in pairs]).T
        told = ~np.isnan(lower)
        _held(
            "ratio of EC50s", lower[told], (true[2, 1:600:2] / true[2, :600:2])[told], upper[told]
        )
    for repeats in (1, 2):
        table = fitted(plates(count, repeats, 2, duds=count // 2)[0]).table()
        duds, real = np.isfinite(table["ec50"]).reshape(2, -1).mean(axis=1)
        print(
            f"{10 * repeats} points: an EC50 for {duds:.1%} of duds, and {real:.1%} of the others"
        )
    print("12 subjects")
    rng, ends, new = np.random.default_rng(3), [], []
    for _ in range(200):
        curve, others = population(patients(12, rng)), patients(20, rng)
        ends.append(curve.coef_interval())
        others["id"] += 100
        new.append(curve.evaluate(others)["coverage"])
    for name, true, (lower, upper) in zip(
        curve.coef_names, (0.086, 1.6, 0.04), np.transpose(ends), strict=True
    ):
        _held(name, lower, true, upper)
    print(f"  a new subject's readings: {np.mean(new):.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["speed", "memory", "subjects", "coverage"]:
        globals()[part]()
