"""The kernels' work in plain NumPy, with the same arguments, for rows too few to compile for.

Compiling takes seconds, and even loading Numba takes longer than a small table's whole fit.
"""

import numpy as np

from unbend.arrays import Cubics, Floats, Ints, Slots

_FOUR = np.arange(4)


def _pieces(x: Floats, basis: Cubics) -> tuple[Ints, Floats]:
    knots, origin, scale, _, _ = basis
    missing = np.isnan(x)
    pieces = np.searchsorted(knots, x, "right") + missing
    return pieces, np.where(missing, 0, (x - origin[pieces]) * scale[pieces])


def _dense(starts: Slots, values: Floats, width: int) -> Floats:
    n_rows = starts.shape[1]
    places = (starts + np.arange(n_rows) * width)[:, :, None] + _FOUR
    flat = np.bincount(places.ravel(), values.ravel(), n_rows * width)
    return np.asarray(flat, float).reshape(n_rows, width)


@np.errstate(over="ignore", invalid="ignore")
def evaluate_cubics(
    x: Floats, rows: Ints, basis: Cubics, slot: int, starts: Slots, values: Floats
) -> None:
    pieces, u = _pieces(x[rows], basis)
    (a, b, c, d), u = basis[4].take(pieces, axis=0).swapaxes(0, 1), u[:, None]
    starts[:], values[:] = slot + basis[3][pieces], a + u * (b + u * (c + u * d))


@np.errstate(over="ignore", invalid="ignore")
def add_curve(x: Floats, basis: Cubics, coefficients: Floats, out: Floats) -> None:
    pieces, u = _pieces(x, basis)
    mix = np.einsum("kpj,kj->pk", basis[4], coefficients[basis[3][:, None] + _FOUR])
    a, b, c, d = mix.take(pieces, axis=1)
    out += a + u * (b + u * (c + u * d))


def multiply(
    slots: Slots, fours: Floats, slot: int, height: int, width: int, starts: Slots, values: Floats
) -> None:
    for k in range(len(starts)):
        starts[k] = slot + np.minimum(slots[0] + k, height - 1) * width + slots[1]
        values[k] = fours[0, :, k, None] * fours[1]


def copy_columns(x: Floats, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
    values[:], picked = 0, x[rows]
    for k in range(len(starts)):
        starts[k], values[k, :, : x.shape[1] - 4 * k] = slot + 4 * k, picked[:, 4 * k : 4 * k + 4]


def weigh(values: Floats, roots: Floats) -> None:
    values *= roots[:, None]


def add_products(starts: Slots, values: Floats, half: Floats, n_skipped: int) -> None:
    x = _dense(starts, values, len(half))
    half += x.T @ x / 2


def add_border(starts: Slots, values: Floats, first: int, cross: Floats, diagonal: Floats) -> None:
    levels, value = starts[-1].astype(np.int64) - first, values[-1, :, 0]
    diagonal += np.bincount(levels, value**2, len(diagonal))
    add_by_level(starts[:-1], values[:-1], levels, value[:, None], cross[:, None])


@np.errstate(over="ignore", invalid="ignore")
def add_form(starts: Slots, values: Floats, coefficients: Floats, out: Floats) -> None:
    out += np.einsum("sik,sik->i", values, coefficients[starts[:, :, None] + _FOUR])


@np.errstate(over="ignore", invalid="ignore")
def quadratic_form(starts: Slots, values: Floats, matrix: Floats, out: Floats) -> None:
    x = _dense(starts, values, len(matrix))
    out[:] = np.einsum("ij,ij->i", x @ matrix, x)


def border_form(
    starts: Slots, values: Floats, first: int, cross: Floats, diagonal: Floats, out: Floats
) -> None:
    levels, value = starts[-1].astype(np.int64) - first, values[-1, :, 0]
    border = cross[levels[:, None], starts[:-1, :, None] + _FOUR]
    total = np.einsum("sik,sik->i", values[:-1], border)
    out += value * (2 * total + value * diagonal[levels])


def add_forms(starts: Slots, values: Floats, matrix: Floats, first: int, out: Floats) -> None:
    out[:, first : first + matrix.shape[1]] += _dense(starts, values, len(matrix)) @ matrix


def add_by_group(rows: Floats, roots: Floats, codes: Ints, sums: Floats) -> None:
    rows *= roots[:, None]
    met = (codes >= 0) & (codes < len(sums))
    factors = rows[met, rows.shape[1] - sums.shape[1] :]
    np.add.at(sums, codes[met], factors[:, :, None] * rows[met, None])


def add_by_level(starts: Slots, values: Floats, codes: Ints, factors: Floats, sums: Floats) -> None:
    met, (n_levels, _, width) = (codes >= 0) & (codes < len(sums)), sums.shape
    places = ((starts[:, met] + codes[met] * width)[:, :, None] + _FOUR).ravel()
    for k, factor in enumerate(factors[met].T):
        weighted = (values[:, met] * factor[:, None]).ravel()
        sums[:, k] += np.bincount(places, weighted, n_levels * width).reshape(n_levels, width)


def count(codes: Slots, plan: Ints, weights: Floats, out: Floats) -> None:
    for x, y, height, width, at in plan.tolist():
        cells = np.zeros((height + 1, width + 1))
        np.add.at(cells, (codes[x], codes[y]), weights if len(weights) else 1.0)
        table = cells[:-1, :-1]
        parts = table.ravel(), table.sum(axis=1), table.sum(axis=0)
        np.concatenate(parts, out=out[at : at + table.size + height + width])


def bin_codes(x: Floats, lows: Floats) -> Slots:
    return (np.searchsorted(lows[1:], x, "right") + np.isnan(x)).astype(np.uint32)
