"""`ace` against R's acepack, by how well each recovers the shapes that made a table.

A cell is a law, a kind of column, a level of noise and a size; the kind of noise rotates among
them. A score is the correlation of θ, or on average of the terms, with the truth. Give a path to
keep acepack's scores there, and to read them on later runs.
"""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from harness import in_r

import unbend

DRAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-(3**0.5), 3**0.5, size),
    "lognormal": lambda rng, size: (rng.lognormal(size=size) - 1.65) / 2.16,
    "t3": lambda rng, size: rng.standard_t(3, size) / 3**0.5,
}  # each has mean 0 and variance 1
SHAPES = {
    "line": lambda x: x,
    "U": np.square,
    "abs": np.abs,
    "sine": lambda x: np.sin(2 * x),
    "step": lambda x: 1.0 * (x > 0),
    "log": lambda x: np.log(x - x.min() + 0.1),
    "exp": lambda x: np.exp(x.clip(max=8)),
    "cubic": lambda x: x**3,
}
RESPONSES = {
    "": lambda z: z,
    "exp of ": np.exp,
    "exp of a third of ": lambda z: np.exp(z / 3),
    "cube of ": lambda z: z**3,
    "asinh of ": np.arcsinh,
}
LAWS = [("", shape) for shape in SHAPES] + [
    ("", "line+U+sine"),
    ("", "abs+step+log"),
    ("exp of ", "sine"),
    ("exp of ", "log+abs+step"),
    ("exp of a third of ", "line"),
    ("exp of a third of ", "abs+sine"),
    ("cube of ", "line"),
    ("asinh of ", "U+line"),
]
SEEDS = {100: 12, 400: 12, 5000: 4}  # by the number of rows
CELLS = [
    (*law, column, list(DRAWS)[(i + j + 2 * k + m) % 4], level, n)
    for (m, n), (i, law), (j, column), (k, level) in product(
        *map(enumerate, [SEEDS, LAWS, DRAWS, [0.3, 1.0]])
    )
]
ACEPACK = """
library(acepack);
score <- function(a, b) if (isTRUE(sd(a) > 0)) abs(cor(a, b)) else 0;
for (rows in split(seq_len(nrow(d)), d$table)) {
  t <- d[rows, ]; own <- which(!is.na(t[1, 1:3]));
  found <- ace(as.matrix(t[, own]), t$y);
  cat(mean(sapply(own, function(j) score(found$tx[, j], t[, 3 + j]))), score(found$ty, t$z), "")
}
"""


def table(cell, seed):
    """The columns, their true terms, the true θ and y. Noise is set against the signal's bulk."""
    response, shapes, column, noise, level, n = cell
    rng, shapes = np.random.default_rng([seed, CELLS.index(cell)]), shapes.split("+")
    x = DRAWS[column](rng, (len(shapes), n))
    terms = np.array([SHAPES[shape](own) for shape, own in zip(shapes, x, strict=True)])
    terms /= np.ptp(np.quantile(terms, [0.1, 0.9], axis=1), axis=0)[:, None] / 2.56  # a normal's
    z = terms.sum(axis=0) / len(shapes) ** 0.5 + level * DRAWS[noise](rng, n)
    return x, terms, z, RESPONSES[response](z)


def score(found, truth):
    return abs(np.corrcoef(found, truth)[0, 1]) if found.std() > 0 else 0.0


def ours(x, terms, z, y):
    shapes = unbend.ace(x.T, y)
    return np.mean([*map(score, shapes.transform(x.T).T, terms)]), score(shapes.response(y), z)


def theirs(tables):
    def padded(block):
        return np.pad(block, [(0, 3 - len(block)), (0, 0)], constant_values=np.nan)

    rows = [
        np.vstack([padded(x), padded(terms), z, y, np.full(len(y), k)])
        for k, (x, terms, z, y) in enumerate(tables)
    ]
    names = ["x0", "x1", "x2", "f0", "f1", "f2", "z", "y", "table"]
    return np.reshape(in_r(ACEPACK, dict(zip(names, np.hstack(rows), strict=True))), (-1, 2))


def every_table():
    return (table(cell, seed) for cell in CELLS for seed in range(SEEDS[cell[-1]]))


def report(cells, found, peer):
    """Each argument has an entry for each cell. Those of the scores are seeds by (terms, θ)."""
    gain = np.array([np.mean(a - b, axis=0) for a, b in zip(found, peer, strict=True)])
    error = np.array(
        [np.std(a - b, axis=0, ddof=1) / len(a) ** 0.5 for a, b in zip(found, peer, strict=True)]
    )
    clear = np.abs(gain) > np.maximum(2 * error, 0.005)  # less than this does not show in a plot
    means = np.array([[each.mean(axis=0) for each in scores] for scores in (found, peer)])
    for n, (k, what) in product(SEEDS, enumerate(["terms", "θ"])):
        own = np.array([cell[-1] == n for cell in cells])
        signs = np.sign(gain[own, k]) * clear[own, k]
        print(
            f"{n:5} rows, {what:5}: unbend {means[0, own, k].mean():.3f}, "
            f"acepack {means[1, own, k].mean():.3f}; better in {sum(signs > 0)} cells, "
            f"level in {sum(signs == 0)}, worse in {sum(signs < 0)}"
        )
    for at, k in np.argwhere(clear & (gain < 0)):
        print(
            "worse: {}{}, {} columns, {} noise of {}, {} rows:".format(*cells[at]),
            f"{['terms', 'θ'][k]} {means[0, at, k]:.3f} against {means[1, at, k]:.3f}",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", unbend.DataWarning)
    kept = Path(sys.argv[1]) if sys.argv[1:] else None
    peer = np.loadtxt(kept) if kept and kept.exists() else theirs(every_table())
    if kept:
        np.savetxt(kept, peer)
    found = np.array([ours(*each) for each in every_table()])
    ends = np.cumsum([SEEDS[cell[-1]] for cell in CELLS])[:-1]
    report(CELLS, np.split(found, ends), np.split(peer, ends))
