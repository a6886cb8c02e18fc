"""Profile intervals: how far each coefficient can go, with the others refitted, before the fit is
clearly worse (Bates and Watts 1988). Unlike a standard error, they may be lopsided or unbounded.
"""

from dataclasses import replace

import numpy as np

from unbend.arrays import Floats
from unbend.laws.squares import Squares

_ROUNDS, _CLIMBS = 30, 14
_FAR = 1e4  # times the first guess, or the coefficient: as good as infinite
_CLOSE = 1e-5


@np.errstate(all="ignore")
def profile(squares: Squares, best: Floats, guesses: Floats, rise: float) -> tuple[Floats, Floats]:
    """Return the ends at which the RSS has risen by `rise`, and the fits there.

    `guesses` are the half-widths that the standard errors give. One of 0 or infinity stands.
    """
    low, high = squares.law.ends
    ends = np.array([np.maximum(best - guesses, low), np.minimum(best + guesses, high)])
    places = np.flatnonzero((guesses > 0) & np.isfinite(guesses))
    j, side = np.tile(places, 2), np.repeat([-1, 1], len(places))
    free = squares.law.free & (np.arange(len(best)) != j[:, None])
    least = squares.projected(best[None], squares.law.free).rss[0]
    room = np.where(side < 0, best[j] - low[j], high[j] - best[j])
    limit = np.minimum(room * (1 - 1 / _FAR**2), _FAR * (guesses + np.abs(best))[j])

    # The farthest step known to be inside, the nearest known to be outside, and √(their rise).
    fits, inside, under = np.tile(best, (len(j), 1)), np.zeros(len(j)), np.zeros(len(j))
    outside, over = np.full((2, len(j)), np.inf)
    step, live = np.minimum(guesses[j], 0.7 * room), np.flatnonzero(room > 0)
    for _ in range(_ROUNDS):
        if not len(live):
            break
        points = fits[live]
        points[np.arange(len(live)), j[live]] = (best[j] + side * step)[live]
        points, rss = squares.descended(points, 40, 1e-8, free[live])
        height = np.sqrt((rss - least).clip(0) / rise)
        within = height < 1 + _CLOSE
        kept, left = live[within], live[~within]
        fits[kept], inside[kept], under[kept] = points[within], step[kept], height[within]
        outside[left], over[left] = step[left], height[~within]
        share = (1 - under) / (over - under)
        share = np.where(over > 3, share.clip(0.3), share)  # past a cliff, a secant would crawl
        onward = np.minimum(
            inside * (1 / under).clip(max=4) ** 1.2, inside + 0.95 * (room - inside)
        )
        step = np.where(np.isinf(outside), onward, inside + share * (outside - inside))
        done = (
            (under > 1 - _CLOSE) | (outside - inside < _CLOSE * inside) | (over < 1 + 10 * _CLOSE)
        )
        fits[live[~within & (height < 1.01)]] = points[~within & (height < 1.01)]
        live = live[~(done | (inside >= limit))[live]]
    reached = np.where(np.isinf(outside) & (under < 0.999), room, step)
    ends[(side > 0).astype(int), j] = best[j] + side * reached
    return ends.clip(low, high), fits


@np.errstate(all="ignore")
def extremes(squares: Squares, fits: Floats, anchors: Floats, rise: float) -> Floats:
    """Return the fits within `rise` of the first that are lowest, and highest, at each anchor.

    Each starts from the most extreme of `fits`. A step goes to the far end of the ellipsoid that
    the law's slopes give there, and only points that are truly inside are kept.
    """
    law, free = squares.law, np.flatnonzero(squares.law.free)
    squares = replace(squares, linear=np.zeros(len(law.names), bool))
    most = squares.projected(fits[:1]).rss[0] + rise
    fits = fits[squares.projected(fits).rss < most + rise / 20]
    sides, at = np.repeat([-1, 1], len(anchors)), np.tile(anchors, 2)

    def height(points: Floats) -> tuple[Floats, Floats]:
        value, slopes = law.at(at, points, free)
        return sides * np.diagonal(value), sides[:, None] * np.diagonal(slopes, 0, 1, 2).T

    best = fits[np.nan_to_num(sides * law.at(at, fits)[0], nan=-np.inf).argmax(axis=0)]
    now, record, damping = squares.projected(best), height(best)[0], np.full(len(at), 1e-6)
    best = best.copy()
    for _ in range(_CLIMBS):
        slopes = np.stack(law.at(squares.x, now.points, free)[1], axis=1)
        slopes *= squares.weighting(now.points)
        sizes = np.sqrt(np.sum(slopes**2, axis=2)).clip(1e-150)
        slopes /= sizes[:, :, None]
        square = slopes @ slopes.mT + damping[:, None, None] * np.eye(len(free))
        pulls = np.stack(
            [(slopes @ now.left[:, :, None])[..., 0], height(now.points)[1] / sizes], 2
        )
        pulls = np.nan_to_num(pulls)
        steps = np.linalg.solve(np.nan_to_num(square), pulls)
        gain, variance = np.sum(steps * pulls, axis=1).T
        reach = np.sqrt((most - now.rss + gain).clip(0) / variance.clip(1e-300))
        points = now.points.copy()
        points[:, free] += (steps[..., 0] + reach[:, None] * steps[..., 1]) / sizes
        trial = squares.projected(
            points.clip(*(now.points + 0.9 * (law.ends[:, None] - now.points)))
        )
        reached = height(trial.points)[0]
        inside = (trial.rss < most + rise / 50) & (reached > record)
        best[inside], record[inside] = trial.points[inside], reached[inside]
        near = trial.rss < most + rise  # the next step can come back from there
        for old, new in zip(now, trial, strict=True):
            old[near] = new[near]
        damping = np.where(near, damping / 3, (30 * damping).clip(1e-3))
    return np.asarray(best)
