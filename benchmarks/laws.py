"""Data from each named law: whether "auto" finds it, and whether its 95% intervals hold.

    python benchmarks/laws.py [named|spread|families|speed] [TABLES]

The noise is 2% of the curve's range. A reading is inverted only on a law that keeps one direction.
"""

import sys
import warnings
from functools import partial

import numpy as np
from harness import best_time

import unbend
from unbend.laws.law import Law

# The coefficients, and the range of x. One that spans over a hundredfold is a dilution series.
TRUTHS = {
    "exponential": ([5, 0.4, 1], 0, 10),
    "biexponential": ([5, 0.5, 3, 8], 0.1, 30),
    "power": ([2, 1.6], 1, 20),
    "logarithm": ([1, 2], 1, 50),
    "michaelis_menten": ([200, 3], 0.5, 30),
    "logistic": ([10, 0.9, 6], 0, 12),
    "gompertz": ([10, 0.6, 4], 0, 14),
    "4pl": ([0.1, 2.4, 40, 1.3], 1, 2000),
    "5pl": ([0.1, 2.4, 40, 2, 0.4], 1, 4000),
    "gaussian": ([3, 52, 9, 1], 20, 80),
    "lorentzian": ([3, 52, 7, 1], 20, 80),
    "sine": ([2, 4.5, 0.7, 1], 0, 10),
    "arrhenius": ([1e7, 45_000], 280, 360),
}


def named(name, n, tables):
    (point, low, high), law, found = TRUTHS[name], Law.of(name), []
    x = (np.geomspace if 0 < 100 * low < high else np.linspace)(low, high, n)
    mean = law.at(x, np.array([point], float))[0][0]
    for seed in range(tables):
        noise = np.random.default_rng([seed, *name.encode()]).normal(0, np.ptp(mean) / 50, n + 40)
        curve, auto = (unbend.fit_curve(x, mean + noise[:n], law=k) for k in (name, "auto"))
        chances, (lower, upper) = auto.law_probabilities, curve.coef_interval()
        near, held = chances[name] >= max(chances.values()) / np.e**2, [np.nan] * 2
        if abs(np.sign(np.diff(mean)).mean()) == 1:
            wanted = mean.min() + np.ptp(mean) * np.linspace(0.2, 0.8, 40)
            k = np.abs(mean - wanted[:, None]).argmin(axis=1)
            both = (each.invert(mean[k] + noise[n:]) for each in (curve, auto))
            held = [np.mean((each.lower <= x[k]) & (x[k] <= each.upper)) for each in both]
        found.append([auto.law == name, near, np.mean((lower <= point) & (point <= upper)), *held])
    first, near, coefficients, read, by_auto = np.mean(found, axis=0)
    print(
        f"{name}, {n} rows: first {first:.0%}, within 2 {near:.0%}; coefficients "
        f"{coefficients:.1%}, readings {read:.1%}, and under auto {by_auto:.1%}",
        flush=True,
    )


def spread(n, tables):
    """A 4pl whose noise is 5% of its mean. Of new readings at its two ends and its middle."""
    x, law, held = np.geomspace(1, 2000, n // 2).repeat(2), Law.of("4pl"), []
    new = np.array([2.0, 40, 1000]).repeat(100)
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        y, fresh = (
            law.at(k, np.array([TRUTHS["4pl"][0]]))[0][0] * rng.normal(1, 0.05, len(k))
            for k in (x, new)
        )
        lower, upper = unbend.fit_curve(x, y, law="4pl", spread=True).predict_dist(new).interval()
        held.append(((lower <= fresh) & (fresh <= upper)).reshape(3, -1).mean(axis=1))
    print(f"spread, {n} rows:", *(f"{share:.1%}" for share in np.mean(held, axis=0)))


def families(tables):
    """Sixty rows of each kind of target. Coefficients are at 95%, and new rows at 90%."""
    x = np.linspace(0.5, 12, 60)

    def counts(rng):
        y = rng.poisson(200 * np.exp(-x / 2) + 5)
        return y, y, {"family": "count"}

    def trials(rng):
        y = rng.binomial(20, 1 / (1 + (4 / x) ** 2))
        return y, y, {"trials": np.full(len(x), 20)}

    def below_a_limit(rng):
        y = 10 * x / (6 + x) + rng.normal(0, 0.4, len(x))
        return y, np.maximum(y, 3), {"below_limit": y < 3}

    def lifetimes(rng):
        y = 900 * x**-1.5 * rng.weibull(2, len(x)) / (np.sqrt(np.pi) / 2)
        return y, np.minimum(y, 200), {"event": y < 200}

    for draw, law, truth in [
        (counts, "a*exp(-x/tau) + background", [200, 2, 5]),
        (trials, "1/(1 + (ld50/x)^slope)", [4, 2]),
        (below_a_limit, "top*x/(k + x)", [10, 6]),
        (lifetimes, "a*x^-n", [900, 1.5]),
    ]:
        held, new = [], []
        for rng in map(np.random.default_rng, range(tables)):
            (_, y, options), (fresh, _, _) = draw(rng), draw(rng)
            curve = unbend.fit_curve(x, y, law=law, **options)
            lower, upper = curve.coef_interval()
            low, high = curve.predict_dist({"x": x, "trials": 0 * x + 20}).interval(0.9)
            held.append((lower <= truth) & (truth <= upper))
            new.append((low <= fresh) & (fresh <= high))
        shares = ", ".join(f"{share:.0%}" for share in np.mean(held, axis=0))
        print(f"{draw.__name__}: coefficients {shares}; new rows {np.mean(new):.0%}", flush=True)


def speed():
    for n, options in [
        (100, {"law": "auto"}),
        (1_000_000, {"law": "exponential"}),
        (1_000_000, {"law": "auto"}),
        (100, {}),
    ]:
        x = np.linspace(0, 10, n)
        y = 5 * np.exp(-0.8 * x) + np.random.default_rng(0).normal(1, 0.05, n)
        seconds = best_time(partial(unbend.fit_curve, x, y, **options), 1)[0]
        print(f"{n:,} rows, {options}: {seconds:.3f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", unbend.DataWarning)
    parts = sys.argv[1:2] or ["named", "spread", "families", "speed"]
    tables = int([*sys.argv[2:], 50][0])
    for n in (12, 200):
        for name in TRUTHS if "named" in parts else ():
            named(name, n, tables)
        if "spread" in parts:
            spread(n, 5 * tables)
    if "families" in parts:
        families(2 * tables)
    if "speed" in parts:
        speed()
