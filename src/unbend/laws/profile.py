"""Profile intervals: how far a quantity can go before every fit is clearly worse than the best.

Unlike a standard error, they may be lopsided or unbounded (Bates and Watts 1988). At an end, the
fit minimises deviance - 2 λ quantity, for the λ that raises the deviance by just the amount allowed
(Venzon and Moolgavkar 1988). Each step chooses λ again, and is damped until it lowers that sum.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.laws import descent
from unbend.laws.batch import Batch, Local, chosen, put, taken
from unbend.laws.coordinates import Dual
from unbend.solve.stacked import dot

# From points, and the place of each among those that were given, to the quantity there.
Measure = Callable[[Floats, Ints], Dual]

_STEPS = 48
_FAR = 100.0  # times the first steps' reach: as good as infinite
_LEVEL = 1e-9  # of the quantity: with a smaller step it has levelled off


class Ends(NamedTuple):
    values: Floats  # the lower ends and the upper
    points: Floats  # coordinates by those two sides by curves: the fits there
    is_open: Any  # whether the search ran out of room, with the fit still good enough


class _Climb(NamedTuple):
    place: Ints  # among the ends
    side: Floats
    limit: Floats  # of the deviance
    rise: Floats
    start: Floats  # the quantity, times the side, at the best fit
    value: Floats  # and now
    gradient: Floats
    damping: Floats
    stride: Floats  # how far the first step went that was taken
    earlier: Floats  # the value some steps before the last
    is_lost: Bools  # whether a step met a good fit that has no such quantity


@np.errstate(all="ignore")
def profile(
    batch: Batch, best: Local, measure: Measure, rise: Floats, tolerance: float, is_log: Any = False
) -> Ends:
    """Return the ends at which each curve's deviance has risen by `rise`.

    They are right to about `tolerance` of their distance from the best fit. An end is infinite if
    the search is still going when far out, or at its last step. `is_log` says where the quantity is
    a log, which is far at a much smaller value.
    """
    count = len(best.deviance)
    twice, sides = np.tile(np.arange(count), 2), np.repeat([-1.0, 1.0], count)
    value, gradient = (sides * k[..., twice] for k in measure(best.points, np.arange(count)))
    batch, now, rise = batch.take(twice), taken(best, twice), rise[twice]
    at = _Climb(
        *(np.arange(2 * count), sides, now.deviance + rise, rise, value, value, gradient),
        *(np.full(2 * count, 1e-6), 0 * value, value, np.zeros(2 * count, bool)),
    )
    ends = Ends(np.full(2 * count, np.nan), now.points.copy(), np.zeros(2 * count, bool))
    going, is_log = np.isfinite(at.limit + value), np.broadcast_to(is_log, count)[twice]
    for steps_left in reversed(range(_STEPS)):
        slack = at.limit - now.deviance
        step = descent.step(batch, now, at.damping, at.rise, None, (at.gradient, slack))
        onward, gone = dot(at.gradient, step.change), at.value - at.start
        gain = np.abs(dot(step.change, now.score) + step.reach * onward) * (1 + 10 * at.damping)
        # Where the profile flattens, λ is small, and a little deviance is worth a long way.
        worth = np.minimum(at.rise, step.reach * (gone + onward))
        on_limit = np.abs(slack) <= 3 * tolerance**0.5 * worth
        arrived = (gain <= tolerance * worth) & (on_limit | step.is_bounded & (slack > 0))
        is_level = (np.abs(onward) <= _LEVEL * np.abs(at.value)) & (at.damping < 1e-3)
        arrived |= is_level & (slack > 0) & ((gone > 0) | ~at.gradient.any(axis=0))
        far = _FAR * (at.stride + np.abs(at.start)) + at.start
        far = np.where(is_log[at.place], np.maximum(at.start, 0) + 2 * np.log(_FAR), far)
        stuck, has_room = at.damping > descent.STUCK, ~arrived & (step.reach > 0)
        is_moving = (at.value - at.earlier > gone / 50) & (not steps_left)
        is_going = (is_moving | stuck & (slack > at.rise / 20)) & (gone >= 3 * at.stride)
        endless = has_room & ((at.value > far) | is_going | at.is_lost)
        done = going & (arrived | endless | stuck | (not steps_left))
        value = np.where(endless, np.inf, at.value + np.where(arrived, onward, 0))
        found = at.side * np.maximum(value, at.start), now.points, endless | (slack > at.rise / 2)
        put(ends, at.place[done], (array[..., done] for array in found))
        if descent.is_worth_dropping(going := going & ~done):
            if not going.any():
                break
            batch, now, at, step = batch.take(going), *(taken(k, going) for k in (now, at, step))
            going = going[going]
        now, at = _moved(batch, now, at, step, lambda points, k: measure(points, k % count))
        at = at._replace(earlier=at.value) if steps_left == _STEPS // 4 else at
    return Ends(*(array.reshape(*array.shape[:-1], 2, count) for array in ends))


def _moved(
    batch: Batch, now: Local, at: _Climb, step: descent.Step, measure: Measure
) -> tuple[Local, _Climb]:
    """Take each step that helps."""
    trial = batch.local(now.points + step.change)
    value, gradient = (at.side * k for k in measure(trial.points, at.place))

    # Past the limit there may be a plateau, on which the quantity could run off at little cost.
    most = np.where(now.deviance > at.limit + at.rise / 20, now.deviance, at.limit + at.rise / 2)

    def helps() -> Bools:
        is_near = np.isfinite(value + gradient.sum(axis=0)) & (trial.deviance < most)
        gains = trial.deviance - now.deviance < 2 * step.reach * (value - at.value)
        return np.asarray(is_near & gains)

    pull = step.reach * np.nan_to_num(gradient, posinf=0, neginf=0)
    if len(off := descent.correct(batch, trial, ~helps(), at.damping, at.rise, None, pull)):
        again = measure(trial.points[:, off], at.place[off])
        put((value, gradient), off, (at.side[off] * k for k in again))
    better = helps()
    return chosen(better, trial, now), at._replace(
        value=np.where(better, value, at.value),
        gradient=np.where(better, gradient, at.gradient),
        is_lost=~np.isfinite(value) & (trial.deviance < at.limit),
        damping=descent.redamped(at.damping, better),
        stride=np.where(better & (at.stride == 0), np.abs(value - at.start), at.stride),
    )
