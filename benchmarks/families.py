"""Each family on simulated tables: whether its intervals, probabilities and bands hold.

    python benchmarks/families.py [FAMILY ...]

A whole number's interval must hold more than it says, so each row is spread evenly over its own
probability first. The truth is never censored when it is checked.
"""

import sys
import warnings

import numpy as np
from scipy.special import expit

import unbend

SHAPES = {
    "wave": lambda x: 0.8 * np.sin(2 * x),
    "bowl": lambda x: x**2 / 3,
    "line": lambda x: 0.3 * x,
    "noise": lambda x: 0 * x,
}

# Each gives the true target, and the columns that say how it was observed.


def binary(rng, eta):
    return 1.0 * (eta - 1 > rng.logistic(size=len(eta))), {}


def trials(rng, eta):
    n = rng.integers(1, 20, len(eta))
    return rng.binomial(n, expit(eta - 1)), {"trials": n}


def categorical(rng, eta):
    return np.argmax(np.outer([1, 0, -1], eta) + rng.gumbel(size=(3, len(eta))), axis=0), {}


def ordinal(rng, eta):
    return np.searchsorted([-1, 0.5, 1, 2.5], eta + rng.logistic(size=len(eta))), {}


def count(rng, eta):
    exposure = rng.uniform(0.5, 2, len(eta))
    return rng.poisson(exposure * np.exp(eta) * rng.gamma(2, 0.5, len(eta))), {"exposure": exposure}


def hurdle(rng, eta):
    return (eta > rng.logistic(size=len(eta))) * rng.lognormal(eta + 3), {}


def lifetime(rng, eta):
    return np.exp(eta) * rng.weibull(1.5, len(eta)), {"event": rng.exponential(3, len(eta))}


def below_limit(rng, eta):
    return rng.lognormal(eta, 0.7), {"below_limit": np.ones(len(eta))}


FAMILIES = {
    "binary": (binary, "binary"),
    "trials": (trials, "binary"),
    "categorical": (categorical, "categorical"),
    "ordinal": (ordinal, "ordinal"),
    "count": (count, "count"),
    "hurdle": (hurdle, "hurdle"),
    "lifetime": (lifetime, "continuous"),
    "below_limit": (below_limit, "continuous"),
}


def table(rng, n, draw):
    x = dict(zip(SHAPES, rng.uniform(-2, 2, (len(SHAPES), n)), strict=True))
    y, more = draw(rng, sum(f(x[name]) for name, f in SHAPES.items()))
    return x | more, y, [*more]


def observed(x, y):
    if "event" in x:
        return x | {"event": y < x["event"], "y": np.minimum(y, x["event"])}
    if "below_limit" in x:
        return x | {"below_limit": y < x["below_limit"], "y": np.maximum(y, x["below_limit"])}
    return x | {"y": y}


def measure(name, n, tables):
    (draw, family), rng, places, bands = FAMILIES[name], np.random.default_rng(0), [], []
    for _ in range(tables):
        (x, y, roles), (new, truth, _) = table(rng, n, draw), table(rng, 2000, draw)
        model = unbend.fit(observed(x, y), "y", family=family, **{role: role for role in roles})
        predicted = model.predict_dist(new)
        mass = predicted.pmf(truth) if hasattr(predicted, "pmf") else 0
        places += [*(predicted.cdf(truth) - rng.random(len(truth)) * mass)]
        for part in [*model.parts.values()][: 1 if family == "categorical" else 2]:
            for column, f in SHAPES.items():
                lower, upper = part.terms[column].band(x[column])
                shape = f(x[column]) - np.mean(f(x[column]) - part.terms[column](x[column]))
                bands.append(np.mean((lower <= shape) & (shape <= upper)))
    held = [np.mean(np.abs(np.subtract(places, 0.5)) < level / 2) for level in (0.5, 0.9)]
    bands = np.reshape(bands, (tables, -1)).mean(axis=0)
    print(
        f"{name}, {n:,} rows: 50% and 90% intervals hold {held[0]:.1%} and {held[1]:.1%}; "
        f"95% bands hold {bands.min():.1%} to {bands.max():.1%}",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", unbend.DataWarning)
    for name in sys.argv[1:] or FAMILIES:
        measure(name, 200, 60)
        measure(name, 20_000, 10)
