"""The sums of a design that has random terms.

Each group keeps its own sums, so that `Mixed` can integrate its effect out. Under drift, the filter
mixes each row with those before it, so the kernel's strips would not stay sparse. The rows are then
written out in full, a *tile* at a time, with the columns [X 1 z Z]. Z holds the groups' columns.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.frames.rows import Rows
from unbend.moments import strips
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter
from unbend.passes.threads import in_order
from unbend.solve import thin
from unbend.solve.mixed import Mixed
from unbend.solve.ridge import Centred
from unbend.terms.design import Design
from unbend.terms.group import GroupTerm

_CELLS = 2**19  # in a tile: 4 MB

Tiles = Iterator[tuple[slice, Encoded, Floats]]  # which rows, their columns, and their tile


def tiles(design: Design, x: Encoded, z: Floats, centre: Floats | None = None) -> Tiles:
    p, length = design.n_features, max(_CELLS // _width(design, z), 256)
    z = z.reshape(len(z), 1) if z.ndim == 1 else z
    for first in range(0, len(z), length):
        which = slice(first, first + length)
        columns = {name: column[which] for name, column in x.items()}
        tile = design.matrix(columns, _width(design, z), centre)
        tile[:, p], tile[:, p + 1 : p + 1 + z.shape[1]] = 1, z[which]
        if design.groups:
            tile[:, p + 1 + z.shape[1] :] = design.groups.within(columns)
        yield which, columns, tile


def whitened(
    design: Design, x: Encoded, z: Floats, state: Filter | None = None, noise: Floats | None = None
) -> Tiles:
    """Yield the tiles after the filter of any drift, which goes on from `state` and changes it."""
    if design.drift:
        state = state or Filter.blank(design.drift.n_series(x), _width(design, z))
    for which, columns, tile in tiles(design, x, z):
        if design.drift:
            design.drift.whiten(columns, tile, state, 0.0 if noise is None else noise[which])
        yield which, columns, tile


def gram(
    design: Design, rows: Rows, z: Floats, weights: Floats, shares: list[Ints], state: Filter | None
) -> Gram:
    """Return the products of [X 1 z], each group's own sums, and the filter's last state."""
    groups, size, count = design.groups, _width(design, z), float(rows.repeats.sum())
    if design.drift is None:
        assert groups is not None
        return _by_strips(design, groups, rows, z, weights, shares)
    q = len(groups.covariance) if groups else 0
    by_group = np.zeros((groups.n_groups, q, size)) if groups else None
    state = state or Filter.blank(0, size)
    state = state.carried(np.arange(size), max(len(state.latest), design.drift.n_series(rows.x)))
    # The weights of a latent drift's rows tell their noise, which the filter must know.
    noise, weights = (1 / weights, np.ones(len(z))) if design.drift.latent else (None, weights)
    weighted = (
        weigh(groups, columns, tile, weights[which], by_group)
        for which, columns, tile in whitened(design, rows.x, z, state, noise)
    )
    total = sum(in_order(lambda tile: tile.T @ tile, weighted), np.zeros((size, size)))
    return Gram(Arrowhead.of(total[: size - q, : size - q].copy()), count, by_group, state)


def weigh(
    groups: GroupTerm | None, x: Encoded, tile: Floats, weights: Floats, by_group: Floats | None
) -> Floats:
    """Scale a tile's rows by the roots of their weights, in place, and add them to their groups."""
    if groups is None or by_group is None:
        if np.any(weights != 1):
            tile *= np.sqrt(weights)[:, None]
        return tile
    codes = groups.codes(x)
    weights = weights / (1 + weights * ungrouped_variance(groups, codes, tile))
    strips.loops(len(tile)).add_by_group(tile, np.sqrt(weights), codes, by_group)
    return tile


def ungrouped_variance(groups: GroupTerm, codes: Ints, tile: Floats) -> Floats:
    """A row with no group is a group by itself, whose effect adds this variance to its noise."""
    variances, z = np.zeros(len(codes)), tile[codes < 0, -len(groups.covariance) :]
    variances[codes < 0] = np.einsum("ik,ik->i", z @ groups.covariance, z)
    return variances


def centred(products: Gram, design: Design) -> Centred:
    matrix, responses = products.matrix, np.eye(len(products.matrix) - design.n_features)
    if design.groups is None or products.by_group is None:
        return Centred.of(matrix, products.count, responses)
    taken = Mixed(products.by_group, design.groups.covariance).taken
    data = Centred.of(Arrowhead.of(matrix.dense - thin.squared(taken)), products.count, responses)
    return replace(data, gross=float(matrix.dense[design.n_features, design.n_features]))


def carried(products: Gram, design: Design, columns: Ints) -> tuple[Floats | None, Filter | None]:
    """Return the groups' sums and the filter for these columns, where -1 is a new one."""
    by_group = products.by_group
    if by_group is not None and design.groups:
        columns = np.r_[columns, columns[-1] + 1 + np.arange(by_group.shape[1])]
        n_new = design.groups.n_groups - len(by_group)
        by_group = np.pad(by_group[:, :, columns] * (columns >= 0), [(0, n_new), (0, 0), (0, 0)])
    return by_group, products.state and products.state.carried(columns, 0)


def _by_strips(
    design: Design, groups: GroupTerm, rows: Rows, z: Floats, weights: Floats, shares: list[Ints]
) -> Gram:
    codes, within = groups.codes(rows.x), groups.within(rows.x)
    weights = weights / (1 + weights * ungrouped_variance(groups, codes, within))
    bases = [*design.strips(rows.x), strips.DenseStrips(z)]
    total = sum(in_order(lambda share: strips.products(bases, weights[share], share), shares))
    bases[-1] = strips.DenseStrips(np.column_stack([z, within]))
    by_group = strips.by_level(bases, codes, groups.n_groups, weights[:, None] * within)
    matrix = design.reduce(Arrowhead.of(np.asarray(total)))
    return Gram(matrix, float(rows.repeats.sum()), design.to_features(by_group))


def _width(design: Design, z: Floats) -> int:
    n_within = len(design.groups.covariance) if design.groups else 0
    return design.n_features + 1 + (z.shape[1] if z.ndim > 1 else 1) + n_within
