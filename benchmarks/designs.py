"""Designed experiments: the plain fit beside the full quadratic, and how often intervals hold."""

import sys
import warnings
from itertools import combinations, product

import numpy as np

import unbend


def factorial(size, levels=(-1, 1)):
    return np.array([*product(levels, repeat=size)], float)


def box_behnken(size):
    runs = [np.zeros(size)] * 3
    for pair, corner in product(combinations(range(size), 2), factorial(2)):
        runs.append(np.bincount(pair, corner, size))
    return np.array(runs)


def central_composite(size):
    axial = 2 ** (size / 4) * np.eye(size)
    return np.vstack([factorial(size), axial, -axial, np.zeros((4, size))])


def half(size):
    return np.column_stack([runs := factorial(size - 1), runs.prod(axis=1)])


DESIGNS = {
    "2^3": factorial(3),
    "2^4": factorial(4),
    "2^(5-1)": half(5),
    "Box-Behnken in 3": box_behnken(3),
    "Box-Behnken in 4": box_behnken(4),
    "central composite in 2": central_composite(2),
    "central composite in 4": central_composite(4),
    "3^4": factorial(4, (-1, 0, 1)),
    "30 at random in 3": np.random.default_rng(0).uniform(-1, 1, (30, 3)),
}


def quadratic(x, bends=True):
    pairs = [x[:, i] * x[:, j] for i, j in combinations(range(x.shape[1]), 2)]
    return np.column_stack([np.ones(len(x)), x, *pairs, *([x**2] if bends else [])])


def named(x):
    return {f"x{j}": column for j, column in enumerate(x.T)}


def surfaces(runs, tables, noise):
    """Most lines and half of the bends matter, and a third of the pairs."""
    rng, size, bends = np.random.default_rng(0), runs.shape[1], len(np.unique(runs)) > 2
    chances = np.repeat([1, 0.8, 0.33, 0.5], [1, size, size * (size - 1) // 2, size * bends])
    scores = []
    for _ in range(tables):
        coef = 3 * rng.normal(size=len(chances)) * (rng.random(len(chances)) < chances)
        coef[0], new = 80, rng.uniform(-1, 1, (300, size))
        mean, true = (quadratic(x, bends) @ coef for x in (runs, new))
        model = unbend.fit(named(runs), y := mean + noise * rng.normal(size=len(runs)))
        full = quadratic(new, bends) @ np.linalg.lstsq(quadratic(runs, bends), y)[0]
        again = mean + noise * rng.normal(size=(20, len(runs)))
        predicted, best = model.predict_dist(named(runs)), model.optimize("max")
        lower, upper = predicted.interval(0.9)
        reached = quadratic(np.array([[*best.settings.values()]], float), bends)[0] @ coef
        scores.append(
            [
                *(np.mean((k - true) ** 2) for k in (model.predict(named(new)), full)),
                *(model.diagnostics["rmse"], np.sqrt(np.mean((again - predicted.mean()) ** 2))),
                np.mean((lower < again) & (again < upper)),
                best.lower <= reached <= best.upper,
            ]
        )
    ours, full, claimed, actual, held, best = np.mean(scores, axis=0)
    return f"{np.sqrt(ours / full):.2f} | {claimed / actual:.2f} | {held:.0%} | {best:.0%}"


def sensors(tables, count):
    rng, held = np.random.default_rng(0), []
    for _ in range(tables):
        pressure, heat = rng.uniform([[0], [10]], [[100], [60]], (2, count + 50))
        volts = 0.04 * pressure * (1 + heat / 200) - pressure**2 / 1e4 + heat / 100
        volts += rng.normal(0, 0.02, len(volts))
        model = unbend.fit({"pressure": pressure[50:], "heat": heat[50:]}, volts[50:])
        found = model.invert(volts[:50], column="pressure", given={"heat": heat[:50]})
        held.append((found.lower <= pressure[:50]) & (pressure[:50] <= found.upper))
    return np.mean(held)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = int(sys.argv[1]) if sys.argv[1:] else 100
    print(
        "design | noise | error over the quadratic's | claimed RMSE over true | 90% held | best "
        "held"
    )
    for (name, runs), noise in product(DESIGNS.items(), (0.5, 3)):
        print(f"{name} | {noise} | {surfaces(runs, tables, noise)}", flush=True)
    for count in (25, 200):
        print(f"invert's 95% intervals, from {count} rows: {sensors(tables, count):.1%}")
