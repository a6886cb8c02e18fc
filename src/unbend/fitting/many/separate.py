"""Each curve's best fit, with no starting values, and with any `held` coordinates left as they are.

A few curves try a large grid. The points that served them make a small grid for the rest, and any
curve that then fits badly tries the large one too.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import cast

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.fitting.many.state import Many
from unbend.laws import grid
from unbend.laws.batch import Batch, Local, chosen, put, taken
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.descent import descended
from unbend.laws.search import best_fit, squares_of
from unbend.solve.stacked import diagonal, inverse

_STEPS = 80
_GRID = 1024
_PILOTS = 64
_SEARCHED = 12  # curves that get a whole search each, as one curve alone does
_EXCHANGED = 4  # nonlinear coefficients, among which exchanges are tried
_STARTS = 3
_SAMPLE = 2048  # rows, which tell the sizes of the coefficients
_LOOSE = 1.0  # an error in a nonlinear coordinate, at which other valleys may lie near


def searched(fit: Many, curves: Ints, held: Bools | None = None, keep: bool = False) -> Many:
    """Fit these curves afresh. With `keep`, a curve's present point is one of its starts."""
    if not len(curves):
        return fit
    space, some = fit.coordinates, slice(None, None, -(-len(fit.rows) // _SAMPLE) | 1)
    targets = fit.family.initial_means(fit.rows.take(some))
    large = grid.grid(space, fit.x[:, some], targets, _GRID)
    if held is None:
        held = np.zeros(len(large), bool)
        if fit.n_curves <= _SEARCHED or np.sum(~space.linear) > 2:
            found = _alone(fit, _evenly(curves, _SEARCHED))
            large[:, 1 : 1 + found.shape[1]] = found
    large[held] = fit.points[held, curves[0], None]
    small = large
    if len(curves) > _PILOTS:
        pilots = (_rough(fit, block) for block in fit.blocks(_evenly(curves, _PILOTS)))
        best = [grid.best_starts(batch, large, space.linear & ~held, 1)[1] for batch in pilots]
        small = large[:, np.unique(np.hstack(best))]
    blocks, points = fit.blocks(curves), fit.points.copy()
    batches = zip(blocks, map(fit.batch, blocks), strict=True)
    items = ((b, _rough(fit, k, b), fit.points[:, k] if keep else None) for k, b in batches)
    task = partial(_searched, large, small, held, fit.tolerance)
    for block, found in fit.run("Fitting the curves", task, blocks, items):
        points[:, block] = found
    return replace(fit, points=points)


@np.errstate(all="ignore")
def aligned(fit: Many) -> Many:
    """Where two coefficients can be exchanged, order them in every curve as a whole search does."""
    space, (nonlinear,) = fit.coordinates, np.nonzero(~fit.coordinates.linear)
    if fit.law.plateaus or len(nonlinear) < 2 or not len(fit.fitted):
        return fit
    if not (model := space.coef(_alone(fit, _evenly(fit.fitted, 1)))).size:
        return fit
    for i, j in combinations(np.flatnonzero(fit.law.free)[nonlinear][:_EXCHANGED], 2):
        coef = space.coef(fit.points)
        curves = np.flatnonzero((coef[i] - coef[j]) * (model[i] - model[j]) < 0)
        coef[[i, j]] = coef[[j, i]]
        for block in fit.blocks(curves):
            batch, start = fit.batch(block), space.of(coef[:, block]).clip(*space.ends[..., None])
            other = descended(batch, start, 3, 0.0, ~space.linear)
            is_same = np.isclose(other.deviance, fit.local.deviance[block], rtol=1e-5, atol=0)
            fit = (
                fit.with_points(block[is_same], other.points[:, is_same]) if is_same.any() else fit
            )
    return fit


def moved(fit: Many, held: Bools | None = None) -> Many:
    """Let each curve descend from where it is."""
    blocks, points = fit.blocks(fit.fitted), fit.points.copy()
    items = ((fit.batch(block), fit.points[:, block]) for block in blocks)
    for block, found in fit.run(
        "Fitting the curves", partial(_moved, held, fit.tolerance), blocks, items
    ):
        points[:, block] = found
    return replace(fit, points=points)


def _moved(held: Bools | None, tolerance: float, item: tuple[Batch, Floats]) -> Floats:
    return descended(*item, _STEPS, tolerance, held).points


def _evenly(curves: Ints, most: int) -> Ints:
    return curves[np.arange(size := min(most, len(curves))) * len(curves) // size]


def _rough(fit: Many, curves: Ints, batch: Batch | None = None) -> Batch:
    """Return the least squares that the first step of the family's fit would solve."""
    batch = batch or fit.batch(curves)
    if batch.likelihood is None:
        return batch
    rows = fit.rows.take(fit.places(curves)[0].ravel())
    working = fit.family.working_of_means(rows, fit.family.initial_means(rows))
    z, precision = (k.reshape(batch.y.shape) for k in (working.z, working.precision))
    return Batch(batch.coordinates, batch.x, z, batch.roots * np.sqrt(precision))


def _alone(fit: Many, curves: Ints) -> Floats:
    """Return the points that a whole search finds, for any of these curves that have one."""
    batches = (_rough(fit, curves[[k]]) for k in range(len(curves)))
    with np.errstate(all="ignore"):
        found = [
            best_fit(squares_of(fit.law, b.x[..., 0], b.y[:, 0], b.roots[:, 0])) for b in batches
        ]
    coef = np.reshape([point for point in found if point is not None], (-1, len(fit.law.names)))
    return fit.coordinates.of(coef.T)


@np.errstate(all="ignore")
def _searched(
    large: Floats,
    small: Floats,
    held: Bools,
    tolerance: float,
    item: tuple[Batch, Batch, Floats | None],
) -> Floats:
    batch, rough, present = item
    space, count = cast(LawCoordinates, batch.coordinates), batch.y.shape[1]
    solving = space.linear & ~held

    def from_grid(points: Floats, curves: Ints, tries: int) -> Local:
        starts = grid.best_starts(rough.take(curves), points, solving, tries)[0]
        starts, copies = starts.reshape(len(points), -1), np.tile(curves, tries)
        if batch.likelihood:  # far from its minimum, a likelihood may be too steep to follow
            starts = descended(rough.take(copies), starts, 5, 1e-3, held).points
        ends = descended(batch.take(copies), starts, _STEPS, tolerance, held)
        best = ends.deviance.reshape(tries, -1).argmin(axis=0)
        return taken(ends, best * len(curves) + np.arange(len(curves)))  # type: ignore[no-any-return]

    best = from_grid(small, np.arange(count), 1 if small is not large else 2 * _STARTS)
    if small is not large and len(again := np.flatnonzero(_are_doubtful(batch, rough, best, held))):
        other, first = from_grid(large, again, _STARTS), taken(best, again)
        put(best, again, chosen(other.deviance < first.deviance, other, first))
    if present is not None:
        other = descended(batch, present, _STEPS, tolerance, held)
        best = chosen(other.deviance <= best.deviance, other, best)
    if len(flipped := np.flatnonzero(space.is_upside_down(best.points) & ~held.any())):
        mirrored = space.mirrored(best.points[:, flipped])
        put(best, flipped, descended(batch.take(flipped), mirrored, _STEPS, tolerance))
    return np.where(np.isfinite(best.deviance), best.points, np.nan)


def _are_doubtful(batch: Batch, rough: Batch, best: Local, held: Bools) -> Bools:
    """Return the curves that fit worst, and those that leave a nonlinear coordinate loose."""
    squares = rough.local(best.points).deviance if batch.likelihood else best.deviance
    noise = squares / np.maximum(np.sum(batch.roots > 0, axis=0) - np.sum(~held), 1)
    variances = diagonal(inverse(best.information, held[:, None])) * (
        1 if batch.likelihood else noise
    )
    loose = ((variances > _LOOSE**2) | (variances <= 0))[~batch.coordinates.linear & ~held]
    usual = np.quantile(noise[np.isfinite(noise)], 0.98) if np.isfinite(noise).any() else 0
    return np.asarray(~(noise < usual) | loose.any(axis=0))
