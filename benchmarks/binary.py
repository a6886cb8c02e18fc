"""Binary `fit` on simulated tables: whether its probabilities are right, and its bands hold."""

import warnings

import numpy as np
from scipy.special import expit

import unbend

SHAPES = {
    "wave": lambda x: 1.5 * np.sin(2 * x),
    "bowl": lambda x: x**2 / 2,
    "line": lambda x: 0.3 * x,
    "noise": lambda x: 0 * x,
}


def table(rng, n, base):
    x = dict(zip(SHAPES, rng.uniform(-2, 2, (len(SHAPES), n)), strict=True))
    p = expit(base + sum(f(x[name]) for name, f in SHAPES.items()))
    return x, p, rng.random(n) < p


def measure(n, base, tables):
    rng, held, predicted, truth = np.random.default_rng(0), [], [], []
    for _ in range(tables):
        (x, _, y), (new, p, _) = table(rng, n, base), table(rng, 1000, base)
        model = unbend.fit(x, y)
        for name, f in SHAPES.items():
            lower, upper = model.terms[name].band(x[name])
            shape = f(x[name]) - f(x[name]).mean()
            held.append(np.mean((lower <= shape) & (shape <= upper)))
        predicted.append(model.predict(new))
        truth.append(p)
    predicted, truth = np.ravel(predicted), np.ravel(truth)
    tenths = np.array_split(np.argsort(predicted), 10)
    gap = max(abs(predicted[k].mean() - truth[k].mean()) for k in tenths)
    bands = np.reshape(held, (tables, -1)).mean(axis=0).round(3)
    print(f"{n:,} rows, {truth.mean():.0%} yes: worst tenth off by {gap:.3f}; bands hold {bands}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", unbend.DataWarning)
    for case in [(200, -1, 100), (2000, -1, 50), (2000, -4, 50), (20_000, -1, 20)]:
        measure(*case)
