"""The best fit of a law, with no starting values: many starts, of which the best are followed."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.laws import peaks, single
from unbend.laws.descent import LEAST_DAMPING
from unbend.laws.glance import glance, is_adequate, suits
from unbend.laws.law import Law
from unbend.laws.named import NAMED
from unbend.laws.squares import Squares
from unbend.laws.starts import Starts, drawn

SEARCH_ROWS = 600  # in which a peak a hundredth as wide as the data still shows
_CELLS = 2**17  # starts times rows at a time, which stay in the cache
_MOST_ROUNDS = 8
_STEPS = 40  # of one descent, which needs more only along a valley with no clear floor
_SETTLED = 1e-21  # of the RSS: a step that could gain less changes about the eleventh digit
_LIGHT_DAMPING = 1e-9  # keeps a step finite where the data cannot tell coefficients apart
_ALIKE = 1e-7  # of the RSS: fits this close are one fit, written two ways
_EXACT = 1e-26  # of y's own squares: what rounding leaves of a perfect fit


def squares_of(law: Law, x: Any, y: Floats, roots: Floats) -> Squares:
    """Return the problem with its weights scaled so that the squares of y add up to 1."""
    size = np.hypot.reduce(y * roots) or 1.0
    return Squares(law, np.atleast_2d(x), y, roots / size, law.solvable)


def spread_rows(x: Floats, count: int) -> Ints:
    """Return one row at random from each of so many equal runs along x."""
    if len(x) <= count:
        return np.arange(len(x))
    edges = np.arange(count + 1) * len(x) // count
    return np.argsort(x, kind="stable")[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def best_fit(squares: Squares, earlier: Floats | None = None) -> Floats | None:
    """Return the coefficients of least squares, or None if no start is finite in every row.

    It only descends from an `earlier` fit, if one is given. A linear coefficient that would pass
    its bound is treated like the others.
    """
    low, high = squares.law.ends
    seen = None
    if earlier is None and suits(squares.law):
        sample = (
            squares.on(spread_rows(squares.x[0], SEARCH_ROWS))
            if len(squares.y) > SEARCH_ROWS
            else squares
        )
        seen = glance(sample, _STEPS, _SETTLED)
        if seen.is_settled and (point := _if_adequate(squares, sample, seen.point)) is not None:
            return point
    while True:
        point = earlier if earlier is not None else _in_order(squares, seen)
        if point is None or (point := _polished(squares, point.clip(low, high))) is None:
            return None
        if not (past := (point < low) | (point > high)).any():
            return point
        squares, seen = replace(squares, linear=squares.linear & ~past), None


def one_step(squares: Squares, point: Floats) -> Floats:
    """Take one step of Gauss and Newton's method, within the bounds."""
    squares, free = replace(squares, linear=np.zeros(len(point), bool)), squares.law.free[None]
    moved = squares.step(squares.projected(point[None]), free, np.full(1, _LIGHT_DAMPING))[0]
    return np.asarray(moved[0] if np.isfinite(squares.projected(moved).rss[0]) else point)


def _if_adequate(whole: Squares, sample: Squares, point: Floats) -> Floats | None:
    """Return a sample's minimum as the fit to all the rows, unless a search might do better."""
    if not is_adequate(sample, point):
        return None
    end: Floats | None = plainest(sample, point)
    if end is not None and (sample is not whole or end is not point):
        end = _polished(whole, end)
    if end is None or ((end < whole.law.ends[0]) | (end > whole.law.ends[1])).any():
        return None
    return end if sample is whole or is_adequate(whole, end) else None


def plainest(squares: Squares, point: Floats) -> Floats:
    """Return the plainest way to write one fit. Most named laws' bounds leave only one way."""
    law = squares.law
    is_single = law.name in NAMED and law.name not in ("biexponential", "sine")
    if is_single and law.named and all(law.bounds[k][0] >= 0 for k in law.named.positive):
        return point
    given = np.array([law.start.get(name, np.nan) for name in law.names])
    starts, rss = Starts.of(law, squares.x, squares.y, 0), squares.projected(point[None]).rss
    plain = _plainest(squares, starts, given, point[None], rss)
    return point if np.array_equal(plain, point) else plain


def _in_order(squares: Squares, seen: single.End | None) -> Floats | None:
    """Search with a logistic's top above its bottom, unless the user's bounds rule that out."""
    law = squares.law
    if law.named and law.named.peaks:
        return peaks.found(squares.on(spread_rows(squares.x[0], 3 * SEARCH_ROWS)), _searched)
    if not law.plateaus:
        return _searched(squares, seen)
    point = _searched(replace(squares, ordered=True), seen)
    if law.is_ordered:
        return point
    points = [p for p in (point, _searched(squares)) if p is not None]
    if len(points) < 2:
        return points[0] if points else None
    clipped = replace(squares, linear=np.zeros(len(law.names), bool))
    ordered, free = clipped.descended(np.clip(points, *law.ends), 30)[1]
    return points[int(free < ordered / 2)]


def _searched(whole: Squares, seen: single.End | None = None) -> Floats | None:
    """Later rounds keep part of a good fit and redraw the rest, which parts overlapping peaks.

    A minimum that was `seen` at a glance counts as a round, which the first may only confirm.
    """
    law, rng = whole.law, np.random.default_rng(0)
    squares = whole.on(spread_rows(whole.x[0], SEARCH_ROWS))
    starts = [Starts.of(law, squares.x, squares.y, k) for k in range(len(law.inputs))]
    size = int(np.sum(law.free & ~squares.linear))
    count, followed = min(60 * 3**size, 1500), min(1 + 7 * size, 30)
    given = np.array([law.start.get(name, np.nan) for name in law.names])
    pool, rss, quiet = np.zeros((0, len(given))), np.zeros(0), 0
    left = squares.y - np.median(squares.y)
    for _ in range(_MOST_ROUNDS):
        points = drawn(starts, rng, count, left)
        kept = pool[rng.integers(0, min(len(pool), 5), count)] if len(pool) else given
        points = np.where((rng.random(points.shape) < 0.6) & ~np.isnan(kept), kept, points)
        points[0] = np.where(np.isnan(given), points[0], given)
        pieces = np.array_split(points, count * len(squares.y) // _CELLS + 1)
        order = np.argsort(np.concatenate([squares.projected(piece).rss for piece in pieces]))
        # The very best often share one valley, so some are taken from further down.
        further = order[followed : count // 4 : max(count // 4 // followed, 1)]
        chosen = np.r_[0, order[:followed], further]
        points, reached = squares.descended(points[chosen], 12, 1e-4)
        chosen = np.union1d([0], np.argsort(reached)[: 2 + 2 * size])
        points, reached = squares.descended(points[chosen], 100)
        if seen and seen.is_settled and not len(pool):
            pool, rss = seen.point[None], np.array([seen.rss])
        quiet = 0 if reached.min() < rss.min(initial=np.inf) * (1 - 1e-5) - _EXACT else quiet + 1
        pool, rss = np.vstack([pool, points]), np.r_[rss, reached]
        order = np.argsort(rss, kind="stable")[: np.isfinite(rss).sum()]
        pool, rss = pool[order], rss[order]
        if len(pool):
            if quiet > size // 2 - (size < 4) or not size:
                break
            left = squares.y - law.at(squares.x, pool[:1])[0][0]
    if not len(pool):
        return None
    if len(squares.y) < len(whole.y):  # the sample may have put near rivals in the wrong order
        squares = whole.on(spread_rows(whole.x[0], 10 * SEARCH_ROWS))
        pool, rss = squares.descended(pool[:10], 30)
    return _plainest(squares, starts[0], given, pool, rss)


def _plainest(squares: Squares, starts: Starts, given: Floats, pool: Floats, rss: Floats) -> Floats:
    """Choose among the ways to write the best fit: the nearest to any start, or else one that is
    positive, of a natural size, and has the smaller of two like terms first.
    """
    law, most = squares.law, rss.min() * (1 + _ALIKE) + _EXACT
    places, known = np.flatnonzero(law.free & ~squares.linear), ~np.isnan(given)
    rank = np.arange(len(given), 0, -1)
    # The law of an oral dose cannot tell its two rates apart, and absorption is taken as the
    # faster.
    smaller = np.where(
        [name.lower() in ("ka", "k_a", "kabs", "lka") for name in law.names], 0, rank
    )

    def cost(points: Floats) -> Floats:
        logs = np.log(np.abs(points).clip(1e-300))
        apart = (logs - np.log(np.abs(given).clip(1e-300))) ** 2 + 100 * (points * given < 0)
        plain = np.abs(logs - starts.natural)[:, places].sum(axis=1)
        plain += 1e-3 * logs[:, places] @ smaller[places]
        return np.asarray(1e3 * apart[:, known].sum(axis=1) + (points < 0) @ (10.0 + rank) + plain)

    def alike(points: Floats) -> Floats:
        allowed = (points >= law.ends[0]) & (points <= law.ends[1]) | squares.linear
        projected = squares.projected(points[allowed.all(axis=1)])
        return np.asarray(projected.points[projected.rss <= most])

    def wrapped(point: Floats) -> Floats:
        """Bring any phase within ±π. A far one has lost digits, so it must descend again."""
        for j in places[starts.powers[1, places] == 0] if law.is_periodic else ():
            turned = np.where(rank == rank[j], (point + np.pi) % (2 * np.pi) - np.pi, point)
            (turned,), (turned_rss,) = squares.descended(turned[None], 20, 1e-12)
            point = turned if turned_rss <= 1.001 * most else point
        return point

    if not np.isfinite(most):
        return np.asarray(pool[0])
    pool = wrapped(pool[rss <= most][cost(pool[rss <= most]).argmin()])[None]
    most = max(most, squares.projected(pool, law.free).rss[0] * (1 + _ALIKE))
    for _ in range(len(places) + 1):
        point = pool[cost(pool).argmin()]
        unit = np.eye(len(point))
        variants = [*(point * (1 - 2 * unit[places])), *(point + np.pi * unit[places])]
        for i, j in combinations(places, 2):  # exchanged
            variants.append(point + (point[j] - point[i]) * (unit[i] - unit[j]))
        pool = np.vstack([point, alike(np.array(variants).reshape(-1, len(point)))])
        if not cost(pool).argmin():
            break
    return wrapped(pool[cost(pool).argmin()])


def _polished(squares: Squares, point: Floats) -> Floats | None:
    """Descend on all the rows. The last steps, too small for the RSS to judge, are trusted."""
    small = len(squares.y) <= 10 * SEARCH_ROWS
    # Among many rows a step lands so close that one worth a standard error can be the last.
    steps, tolerance = (300, 1e-14) if small else (30, 1 / len(squares.y))
    if small and (end := single.descended(squares, point, steps, _SETTLED)).rss < np.inf:
        if end.is_settled:
            return end.point
        point = end.point  # it may be at a bound, or have lost a linear coefficient
    points, rss = squares.descended(point[None], steps, tolerance)
    if not (small and np.isfinite(rss[0])):
        return np.asarray(points[0]) if np.isfinite(rss[0]) else None
    now, free = squares.projected(points, squares.law.free), squares.law.free[None]
    for _ in range(8 if np.any(free & ~squares.linear) else 0):
        trial = squares.projected(squares.step(now, free, np.full(1, LEAST_DAMPING))[0], free)
        now = trial if trial.rss[0] <= rss[0] * (1 + 1e-12) else now
    return np.asarray(now.points[0])
