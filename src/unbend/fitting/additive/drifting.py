"""How the noise drifts, by the evidence (REML).

By single steps, a smooth series looks like a random walk, and its forecasts widen without end.
So the evidence is the mean of that by single steps and by long strides: a composite likelihood.

Each trial must filter the rows again. So it filters only the residuals and a few mixes of the
features: those whose errors move the fitted values most, which are the ones that a drift can mimic.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import eigh

from unbend.arrays import Floats, Ints
from unbend.driver.likelihood import Scale
from unbend.driver.penalised import tiles
from unbend.driver.penalised.regression import Regression
from unbend.frames.rows import Rows
from unbend.moments.kalman import Process, States
from unbend.solve import student
from unbend.solve.mixed import Mixed
from unbend.tables.index import Index
from unbend.terms.design import Design
from unbend.terms.drift import DriftTerm

_SLOW = 10.0  # spans: the slow level's correlation time, so that it is nearly a random walk
_LEAST_STRIDE = 8  # steps; in a shorter series, the single steps show all the drift that there is
_FEWEST_STRETCHES = 4  # behind the drift's variance, or a far interval would have no bound
_CELLS, _MIXES = 2.4e4, (8, 40)  # rows times mixes. Many rows fix the coefficients well
_DAMPED = 2.0  # spans: the correlation time of a slope
_CHANGE = np.array([-1.0, 2.0])  # in the log of the noise over a latent drift
_SLOPE_ODDS = 1.0  # in log evidence: Akaike's charge
# The search runs on logs: of the fast level's correlation time, and of the white variance over the
# fast. Then, over those two, come the variance of the slow level and of a slope across one span.
_WHITE, _TREND, _SLOPE = (-14.0, 8.0), (-8.0, 16.0), (-6.0, 16.0)


def guess(rows: Rows, index: Index) -> DriftTerm | None:
    """Return a drift so strong that no curve will take its place, if some series has two times."""
    if index.time is None:
        return None
    blank = DriftTerm.of(index.time, index.groups.name if index.groups else None)
    if (scales := _scales(blank, rows)) is None:
        return None
    return replace(blank, process=_process(np.r_[np.log(5 * scales[0]), 0, 0], scales[1]))


def latent(drift: DriftTerm, scale: Scale) -> DriftTerm:
    """Return a guess as part of η, for a likelihood that has its own noise."""
    assert scale.dispersion is not None
    process = drift.process.times(scale.dispersion / 4)._replace(white=0.0)
    return replace(drift, process=process, latent=(scale.largest_effect / 2.5) ** 2)


def retuned(solution: Regression, sloped: bool = False) -> tuple[Design, float]:
    """Return the design with the drift that suits this fit, and the log evidence that it gains.

    With `sloped`, a drift that has no slope may get one.
    """
    from scipy.optimize import minimize

    design, working, drift = solution.design, solution.sample, solution.design.drift
    if drift is None or (scales := _scales(drift, working.rows)) is None:
        return design, 0.0
    (step, span), rows, groups = scales, working.rows, design.groups
    columns, prior = _reduced(solution)
    (series, time), n = drift.of_rows(rows.x), len(rows)
    views = [series, *_strided(series)]
    columns, x = np.vstack([columns] * len(views)), {}
    if groups:
        x = {groups.name: np.tile(rows.x[groups.name], len(views))}
    weights, known = rows.repeats * working.precision, solution.scale.dispersion
    noise, weights = (1 / weights, np.ones(n)) if known else (0.0, weights)
    weights = np.tile(weights / len(views), len(views))

    def judged(process: Process) -> tuple[float, Process]:
        """Return minus the log evidence, and the process scaled as a `DriftTerm` holds it."""
        if known and process.white:
            process = process.times(known / process.white)._replace(white=0.0)
        tile, logs = columns.copy(), []
        for k, view in enumerate(views):
            blank = States.blank(view.max(initial=0) + 1, tile.shape[1])
            variances = blank.whiten(process, view, time, tile[k * n :][:n], noise)
            logs.append(np.log(variances).mean() if known else rows.mean(np.log(variances)))
        typical, count = (1.0, n) if known else (float(np.exp(logs[0])), solution.sums.gram.count)
        shape = (groups.n_groups, len(groups.covariance), tile.shape[1]) if groups else ()
        tile = tiles.weigh(groups, x, tile, typical * weights, by_group := np.zeros(shape))
        products = (tile.T @ tile)[: len(prior), : len(prior)] + prior
        cost = count / 2 * (np.mean(logs) - np.log(typical))
        if groups:
            mixed = Mixed(by_group, groups.covariance)
            products, cost = products - mixed.taken.T @ mixed.taken, cost - mixed.log_occam
        products.flat[:: len(prior) + 1] += 1e-12 * products.diagonal() + 1e-300  # for exact fits
        sizes = np.linalg.slogdet(products)[1], np.linalg.slogdet(products[:-1, :-1])[1]
        log = sizes[0] - sizes[1]
        misfit = np.exp(log) if known and not solution.scale.shared else (count - 1) * log
        if known:  # as for groups: a drift that a few bits hardly show must not be forgotten
            cost -= np.log(process.fast / (process.fast + known)) / 4
        return float(cost + (misfit + sizes[1]) / 2), process.times(1 / typical)

    def cost(point: Floats) -> float:
        return judged(_process(point, span))[0]

    bounds, now = np.array([np.log([step / 2, span]), _WHITE, _TREND]), drift.process
    white, points = known or now.white, [_point(now, known).clip(*bounds.T)]
    ratios = np.array([-3.0, 1.0])
    if known:  # z and W hold only near the drift that gave them, so it may change only so much
        bounds[1], bounds[2, 1] = points[0][1] + _CHANGE, max(points[0][2] + 1, 0)
        ratios = points[0][1] + np.array([0, 1])
    grid = product(np.linspace(bounds[0, 0], bounds[0, 1], 5)[1:-1], ratios, (-2, 2))
    points += (np.clip(point, *bounds.T) for point in grid)
    settings: Any = {"eps": 1e-4, "ftol": 0, "gtol": 0.02, "maxfun": 100, "maxls": 6}
    start, limits = min(points, key=cost), bounds.tolist()
    best = minimize(cost, start, method="L-BFGS-B", bounds=limits, options=settings)
    if now.slope or (sloped and _hints_at_slope(best.x, span)):
        ends, slope = np.array([*limits, _SLOPE]), now.slope * span**2 / (white + now.fast)
        tried = [*_with_slopes(best.x, step, span), np.r_[points[0], np.log(slope + 1e-9)]]
        start = min((point.clip(*ends.T) for point in tried), key=cost)
        if cost(start) < best.fun + 3:  # or the search would not make up for it
            more = minimize(cost, start, method="L-BFGS-B", bounds=ends.tolist(), options=settings)
            best = more if more.fun < best.fun - _SLOPE_ODDS else best
    before, (after, process) = judged(now)[0], judged(_process(best.x, span))
    widening = _widening(process, len(np.unique(series + 1j * time)) * step)
    return design.with_terms(replace(drift, process=process, widening=widening)), before - after


def may_slope(drift: DriftTerm, solution: Regression) -> bool:
    """Whether a drift that was tuned to this fit is worth trying with a slope."""
    scales = _scales(drift, solution.sample.rows)
    point = _point(drift.process, solution.scale.dispersion)
    return bool(scales and (drift.process.slope or _hints_at_slope(point, scales[1])))


def _hints_at_slope(point: Floats, span: float) -> bool:
    """A slope shows as a slow level, or as a fast one that lasts."""
    return bool(point[2] > -2 or point[0] > np.log(span / 20))


def _point(process: Process, known: float | None) -> Floats:
    """Return where the search has this process, but for its slope. It inverts `_process`."""
    white = known or process.white
    trend = 2 * process.slow / _SLOW / (white + process.fast)
    return np.log([1 / process.fast_rate, white / process.fast, trend])


def _with_slopes(point: Floats, step: float, span: float) -> Iterator[Floats]:
    """Yield starts for a slope: beside the best levels, in place of the slow one, and afresh."""
    levels = np.logaddexp(point[2], -np.logaddexp(0, point[1]))
    for k in (-2, 0, 2):
        yield np.r_[point, levels + k]
        yield np.r_[point[:2], point[2] - 3, levels + k]
        yield np.r_[np.log(5 * step), -1, 0, np.log(span / step) + k]


def _widening(process: Process, watched: float) -> float:
    """The fast level's variance rests on about one stretch for every two correlation times."""
    dof = max(watched * process.fast_rate / 2, _FEWEST_STRETCHES)
    return 1 + (student.widening(dof) ** 2 - 1) * process.fast / (process.fast + process.slow)


def _strided(series: Ints) -> list[Ints]:
    """Deal each series out into √n others, in which a row follows the one √n steps before it."""
    counts = np.bincount(series[series >= 0])
    if (stride := int(np.sqrt(counts @ counts / counts.sum()))) < _LEAST_STRIDE:
        return []
    ranks = np.empty(len(series), np.int64)
    ranks[np.argsort(series, kind="stable")] = np.arange(len(series))
    dealt = np.unique(series * stride + ranks % stride, return_inverse=True)[1]
    return [np.where(series < 0, -1, dealt)]


def _process(point: Floats, span: float) -> Process:
    time, white, trend, *slope = np.exp(point).tolist()
    levels = white, 1.0, trend * (1 + white) * _SLOW / 2, 1 / time, 1 / (_SLOW * span)
    return Process(*levels, sum(slope) * (1 + white) / span**2, 1 / (_DAMPED * span))


def _scales(drift: DriftTerm, rows: Rows) -> tuple[float, float] | None:
    """Return the typical step between a series' times, and the span of the longest series."""
    series, time = drift.of_rows(rows.x)
    order = np.lexsort((time, series))
    series, steps = series[order], np.diff(time[order])
    if not (inside := (np.diff(series) == 0) & (series[1:] >= 0) & (steps > 0)).any():
        return None
    span = np.bincount(series[1:][inside], steps[inside]).max()
    return float(np.median(steps[inside])), float(span)


def _reduced(solution: Regression) -> tuple[Floats, Floats]:
    """Return the columns [XV 1 r Z], for the mixes V and the residuals r, and the prior on XV."""
    design, rows, ridge = solution.design, solution.sample.rows, solution.tuned.ridge
    p, w = design.n_features, ridge.coefficients(np.ones(1))
    count = min(p, int(np.clip(_CELLS / len(rows), *_MIXES)))
    root = np.linalg.cholesky(ridge.covariance.dense[:p, :p])
    moves = (design.matrix(rows.thinned(512).x, p) - solution.eta.centre) @ root
    mixes = root @ eigh(moves.T @ moves, subset_by_index=[p - count, p - 1])[1] if p else root
    onto = np.column_stack([mixes, np.zeros(p), -w])
    pieces = []
    for _, _, tile in tiles.tiles(design, rows.x, solution.sample.z - solution.eta.intercept):
        pieces.append(np.hstack([(tile[:, :p] - solution.eta.centre) @ onto, tile[:, p + 2 :]]))
        pieces[-1][:, count : count + 2] += tile[:, p : p + 2]
    return np.vstack(pieces), onto.T * ridge.precision @ onto
