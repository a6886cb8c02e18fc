"""Levenberg and Marquardt's method, on all the curves of a batch at once."""

from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.laws.batch import Batch, Local, chosen, put, taken
from unbend.solve.stacked import diagonal, dot, solved, times

LEAST_DAMPING = 1e-13  # with less, rounding could make the damped matrix singular
STUCK = 1e9  # a damping at which no step has helped for many tries
_LONGEST = 3.0  # a step in a nonlinear coordinate, over its size
_SHORT = 1e-3  # a step over which any curve is as good as linear
_STIFF = 1e-2  # a damping that lets a step cross a valley, but not follow it
_WORTH_DROPPING = 0.8  # of the curves: while more go on, dropping the rest costs more than it saves


class Step(NamedTuple):
    change: Floats
    reach: Floats  # λ
    is_bounded: Bools  # whether a bound stopped some coordinate


@np.errstate(all="ignore")
def descended(
    batch: Batch, points: Floats, steps: int, tolerance: float, held: Bools | None = None
) -> Local:
    """Return where each curve ends. The `held` coordinates do not move.

    A curve stops when it could gain under that share of its squares, or of its rows' count.
    """
    now = batch.local(points)
    ends, live = Local(*map(np.copy, now)), np.arange(points.shape[1])
    damping, going = np.full(len(live), 1e-3), np.isfinite(now.deviance)
    for _ in range(steps):
        size = np.full(len(live), len(batch.y)) if batch.likelihood else np.abs(now.deviance)
        change = step(batch, now, damping, size, held).change
        gain = dot(change, now.score) * (1 + 1e3 * damping)
        going &= (gain > tolerance * size) & (damping < STUCK)
        # So small a step needs no checking, and leaves a hundredth of itself.
        last = going & (gain < 100 * tolerance * size) & (damping < 1e-3)
        last &= np.abs(change).max(axis=0) < _SHORT
        now, going = now._replace(points=now.points + np.where(last, change, 0)), going & ~last
        if is_worth_dropping(going):
            put(ends, live, now)
            now, batch, live = taken(now, going), batch.take(going), live[going]
            change, damping, size, going = (
                change[:, going],
                damping[going],
                size[going],
                going[going],
            )
            if not len(live):
                break
        trial = batch.local(now.points + change)
        correct(batch, trial, going & (trial.deviance > now.deviance), damping, size, held)
        better = going & (trial.deviance < now.deviance)
        now, damping = chosen(better, trial, now), redamped(damping, better)
    put(ends, live, now)
    return ends


def is_worth_dropping(going: Bools) -> bool:
    return bool(going.sum() < _WORTH_DROPPING * len(going)) or not len(going)


def redamped(damping: Floats, better: Bools) -> Floats:
    return np.where(better, damping / 6, np.maximum(12 * damping, 1e-8)).clip(LEAST_DAMPING)


def correct(
    batch: Batch,
    trial: Local,
    failed: Bools,
    damping: Floats,
    size: Floats,
    held: Bools | None = None,
    pull: Floats | float = 0.0,
) -> Ints:
    """Bring the steps that left a curved valley back to it, in place, and return which those are.

    The linear coordinates move freely, as in variable projection, and the others only a little.
    `pull` is added to the score.
    """
    if len(off := np.flatnonzero(failed & np.isfinite(trial.deviance))):
        some, astray = batch.take(off), taken(trial._replace(score=trial.score + pull), off)
        back = step(some, astray, np.maximum(damping[off], _STIFF), size[off], held).change
        put(trial, off, some.local(astray.points + back))
    return off


def step(
    batch: Batch,
    now: Local,
    damping: Floats,
    size: Floats,
    held: Bools | None = None,
    outward: tuple[Floats, Floats] | None = None,
) -> Step:
    """Return the damped step that minimises deviance - 2 λ gradientᵀ step.

    λ is 0 unless `outward` gives a gradient and a slack. Then it is the one that would raise the
    deviance by that slack. `size` is a large change in the deviance: by it, damping also holds back
    a coordinate whose slopes have vanished.
    """
    space, matrix = batch.coordinates, now.information.copy()
    linear = space.linear[:, None]
    sizes = np.where(space.logged[:, None], 1, np.maximum(np.abs(now.points), 1))
    ridge = damping * (diagonal(matrix) + ~linear * size / sizes**2)
    diagonal(matrix)[:] += ridge if batch.likelihood else ridge * ~linear

    def attempt(some: Any, fixed: Floats, held: Bools | None) -> tuple[Floats, Floats]:
        square, score = matrix[..., some], now.score[:, some]
        left = score - times(square, fixed) if fixed.any() else score
        if outward is None:
            return fixed + solved(square, left[:, None], held)[:, 0], np.zeros(left.shape[1])
        gradient, slack = (k[..., some] for k in outward)
        back, along = solved(square, np.stack([left, gradient], 1), held).swapaxes(0, 1)
        slack, variance = (
            slack + dot(back, left) + np.sum(fixed * (score + left), 0),
            dot(gradient, along),
        )
        reach = np.where(variance > 0, np.sqrt(slack.clip(0) / variance), 0)
        return fixed + back + reach * along, reach

    def shortened(change: Floats) -> Floats:
        """A large coordinate, such as a steep slope, may not leap through 0 to its mirror image."""
        inward = (change * now.points < 0) & (sizes > 2)
        longest = np.where(inward, 0.7, _LONGEST) * sizes
        return np.asarray(change / np.max(~linear * np.abs(change) / longest, axis=0, initial=1))

    held = None if held is None else np.broadcast_to(held[:, None], sizes.shape)
    change, reach = attempt(slice(None), np.zeros(1), held)
    change = shortened(change)
    # A step goes at most nine tenths of the way to a bound, and the others then allow for that.
    low, high = (0.9 * (end[:, None] - now.points) for end in space.ends)
    stopped = (change < low) | (change > high)
    if len(some := np.flatnonzero(stopped.any(axis=0))):
        fixed = change.clip(low, high) * stopped
        again, later = attempt(
            some, fixed[:, some], (stopped if held is None else stopped | held)[:, some]
        )
        change[:, some], reach[some] = again, np.where(later > 0, later, reach[some])
        change = shortened(change.clip(low, high))
    return Step(change, reach, stopped.any(axis=0))
