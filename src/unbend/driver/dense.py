"""Rows written out in full, for a design with drift, and to predict with groups.

The filter mixes each row with those before it, so the kernel's strips would not stay sparse. A
tile has the columns [X 1 z Z], where Z holds the groups' own columns, and BLAS sums it.
"""

from collections.abc import Iterator

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter
from unbend.moments.strips import loops
from unbend.passes.threads import in_order
from unbend.terms.design import Design

_CELLS = 2**19  # in a tile: 4 MB


def tiles(
    design: Design, x: Encoded, z: Floats, centre: Floats | None = None
) -> Iterator[tuple[slice, Encoded, Floats]]:
    """Some rows at a time: which they are, their columns, and their tile."""
    p, length = design.n_features, max(_CELLS // width(design, z), 256)
    z = z.reshape(len(z), 1) if z.ndim == 1 else z
    for first in range(0, len(z), length):
        which = slice(first, first + length)
        some = {name: column[which] for name, column in x.items()}
        tile = design.matrix(some, width(design, z), centre)
        tile[:, p], tile[:, p + 1 : p + 1 + z.shape[1]] = 1, z[which]
        if design.groups:
            tile[:, p + 1 + z.shape[1] :] = design.groups.within(some)
        yield which, some, tile


def width(design: Design, z: Floats) -> int:
    n_within = len(design.groups.covariance) if design.groups else 0
    return design.n_features + 1 + (z.shape[1] if z.ndim > 1 else 1) + n_within


def whitened(
    design: Design, x: Encoded, z: Floats, state: Filter | None
) -> Iterator[tuple[slice, Encoded, Floats]]:
    """The same, after the filter, which goes on from `state` and changes it."""
    for which, some, tile in tiles(design, x, z):
        if design.drift:
            design.drift.whiten(some, tile, state)
        yield which, some, tile


def blank(design: Design, x: Encoded, z: Floats) -> Filter | None:
    """A filter that has met none of these rows."""
    if design.drift is None:
        return None
    return Filter.blank(design.drift.of_rows(x)[0].max(initial=0) + 1, width(design, z))


def gram(
    design: Design, x: Encoded, z: Floats, weights: Floats, count: float, state: Filter | None
) -> Gram:
    """The products of [X 1 z], each group's own sums, and the filter where these rows leave it."""
    groups, size = design.groups, width(design, z)
    q = len(groups.covariance) if groups else 0
    by_group = np.zeros((groups.n_groups, q, size)) if groups else None
    if state and design.drift:
        n_series = max(len(state.latest), design.drift.of_rows(x)[0].max(initial=0) + 1)
        state = state.carried(np.arange(size), n_series)
    state = state or blank(design, x, z)

    def weighted() -> Iterator[Floats]:
        for which, some, tile in whitened(design, x, z, state):
            yield weigh(design, some, tile, weights[which], by_group)

    total = sum(in_order(lambda tile: tile.T @ tile, weighted()), np.zeros((size, size)))
    return Gram(Arrowhead.of(total[: size - q, : size - q].copy()), count, by_group, state)


def weigh(
    design: Design, x: Encoded, tile: Floats, weights: Floats, by_group: Floats | None
) -> Floats:
    """Scale a tile's rows by the roots of their weights, in place, and add them to their groups."""
    if design.groups is None or by_group is None:
        if np.any(weights != 1):
            tile *= np.sqrt(weights)[:, None]
        return tile
    weights = alone_weighted(design, codes := design.groups.codes(x), tile, weights)
    loops(len(tile)).add_by_group(tile, np.sqrt(weights), codes, by_group)
    return tile


def alone_weighted(design: Design, codes: Ints, tile: Floats, weights: Floats) -> Floats:
    return weights / (1 + weights * alone(design, codes, tile))


def alone(design: Design, codes: Ints, tile: Floats) -> Floats:
    """A row with no group is a group by itself, whose effect adds this variance to its noise."""
    assert design.groups is not None
    variances, z = np.zeros(len(codes)), tile[codes < 0, -len(design.groups.covariance) :]
    variances[codes < 0] = np.einsum("ik,ik->i", z @ design.groups.covariance, z)
    return variances
