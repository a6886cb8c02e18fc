"""The next runs of an experiment: by the expected improvement, or at first by filling the space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from unbend.answers.space import Space
from unbend.arrays import Bools, Floats
from unbend.errors import InputError, counted, listed
from unbend.passes.threads import serial_blas
from unbend.solve.process import Process

_FEWEST = 3  # results, before which there is nothing to learn from
_MOST_ROWS = 200  # that the processes read: the best half of them, and the rest at random
_ALL = 5000  # settings: a space with no more is listed whole
_DIGITS = 4  # of a range, to which a setting is rounded
_HOPELESS = 1e-4  # the chance of meeting the limits, at the likeliest settings
# The expected improvement counts only the last run's gain, and so explores more than a campaign of
# a few dozen runs can repay. It is worked out with this share of each sd.
_BOLDNESS = 0.5


class Response(NamedTuple):
    name: str
    values: Floats  # NaN where a run has none yet
    is_binary: bool
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class Campaign:
    space: Space
    runs: Floats  # points
    target: Response
    goal: str | float
    limits: Sequence[Response]
    candidates: Floats | None

    @property
    def is_level(self) -> Bools:
        return np.array([factor.is_level for factor in self.space.factors])

    def scaled(self, points: Floats) -> Floats:
        """Return points whose numbers run from 0 to 1, over the bounds and the runs together."""
        columns = []
        for factor, values, runs in zip(self.space.factors, points.T, self.runs.T, strict=True):
            ends = np.array([runs.min(initial=factor.low), runs.max(initial=factor.high)])
            if factor.is_log and ends[0] > 0:
                values, ends = np.log(values), np.log(ends)  # noqa: PLW2901
            columns.append((values - ends[0]) / (np.ptp(ends) or 1))
        return np.column_stack(columns)


@serial_blas()
def suggested(campaign: Campaign, count: int, seed: int) -> tuple[Floats, Floats]:
    """Return the points, and the target's mean and interval at each."""
    rng, target = np.random.default_rng([seed, len(campaign.runs)]), campaign.target
    pool = _untried(campaign, count)
    done = ~np.isnan(target.values)
    if done.sum() < _FEWEST or not np.ptp(target.values[done]):
        return _filling(campaign, pool, count, rng), np.full((3, count), np.nan)
    first, *others = (_process(campaign, response, rng) for response in (target, *campaign.limits))
    process, chosen = first, campaign.runs[~done]
    for number in range(count):
        if len(waiting := campaign.scaled(chosen)):
            process = first.expecting(waiting)
        worth = _worth(campaign, process, others, np.vstack([campaign.runs[done], chosen]))
        if pool is None:
            point = _climbed(campaign, worth, chosen, rng)
        else:
            point, pool = pool[k := int(worth(pool).argmax())], np.delete(pool, k, axis=0)
        if not number and _chance(campaign, others, point[None])[0] < _HOPELESS:
            raise InputError(
                f"The runs so far show no settings that could meet the limits on "
                f"{listed(k.name for k in campaign.limits)}. Loosen them, or widen `bounds`."
            )
        chosen = np.vstack([chosen, point])
    return chosen[-count:], first.summary(campaign.scaled(chosen[-count:]), 0.95)


def _untried(campaign: Campaign, count: int) -> Floats | None:
    """Return the points of a finite space that are not yet run or under way."""
    if (pool := campaign.candidates) is None and campaign.space.count > _ALL:
        return None
    pool = campaign.space.every() if pool is None else pool
    # A spreadsheet may have rounded a setting on its way back.
    keys = np.vstack([campaign.scaled(k) for k in (campaign.runs, pool)]).round(7) + 0.0
    firsts = np.sort(np.unique(keys, axis=0, return_index=True)[1]) - len(campaign.runs)
    if len(left := pool[firsts[firsts >= 0]]) < count:
        raise InputError(
            f"The space is used up: {counted(len(left), 'untried setting')} of {len(pool):,} "
            f"{'is' if len(left) == 1 else 'are'} left, and you asked for {count}. Widen `bounds`, "
            "add `candidates`, or fit the runs and use `optimize`."
        )
    return left


def _process(campaign: Campaign, response: Response, rng: np.random.Generator) -> Process:
    rows = np.flatnonzero(~np.isnan(response.values))
    if len(rows) < _FEWEST:
        raise InputError(
            f"{response.name!r} has {counted(len(rows), 'result')}, and a limit needs {_FEWEST}. "
            "Fill them in."
        )
    if len(rows) > _MOST_ROWS:
        rows = rows[
            np.argsort(
                np.nan_to_num(_cost(campaign.goal, campaign.target.values[rows]), nan=np.inf)
            )
        ]
        rows = np.r_[
            rows[: _MOST_ROWS // 2], rng.permutation(rows[_MOST_ROWS // 2 :])[: _MOST_ROWS // 2]
        ]
    x = campaign.scaled(campaign.runs[rows])
    return Process.fitted(x, response.values[rows], campaign.is_level, response.is_binary, rng)


def _cost(goal: str | float, values: Floats) -> Floats:
    if isinstance(goal, str):
        return -values if goal == "max" else values
    return np.abs(values - goal)


def _chance(campaign: Campaign, processes: list[Process], points: Floats) -> Floats:
    x, total = campaign.scaled(points), np.ones(len(points))
    for process, limit in zip(processes, campaign.limits, strict=True):
        total *= process.chance(x, limit.low, limit.high)
    return total


def _worth(
    campaign: Campaign, process: Process, others: list[Process], runs: Floats
) -> Callable[[Floats], Floats]:
    """Return the expected improvement on the best run that meets the limits, times the chance of
    meeting them. Until a run does, it is that chance alone.
    """
    goal = (
        campaign.goal
        if isinstance(campaign.goal, str)
        else process.scale(np.array([campaign.goal]))
    )
    if not len(runs := runs[_chance(campaign, others, runs) > 0.5]):
        return lambda points: _chance(campaign, others, points)
    # The best reading is partly luck, so the bar is the best of the runs' estimated means.
    bar = _cost(goal, process.at(campaign.scaled(runs))[0]).min(axis=1, keepdims=True)  # type: ignore[arg-type]

    def worth(points: Floats) -> Floats:
        mean, sd = process.at(campaign.scaled(points))
        sd = _BOLDNESS * sd
        if isinstance(goal, str):
            gain = _ramp(bar - _cost(goal, mean), sd)
        else:
            gap = np.abs(mean - goal)
            gain = _ramp(bar - gap, sd) - 2 * _ramp(-gap, sd) + _ramp(-bar - gap, sd)
        # Where no gain is in sight, the least known point is worth the most.
        return np.asarray((gain + 1e-12 * sd).mean(axis=0) * _chance(campaign, others, points))

    return worth


def _ramp(mean: Floats, sd: Floats) -> Floats:
    """Return E max(z, 0) for a normal z."""
    u = mean / sd
    return np.asarray(mean * ndtr(u) + sd * np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi))


def _climbed(
    campaign: Campaign, worth: Callable[[Floats], Floats], taken: Floats, rng: np.random.Generator
) -> Floats:
    """Look all over and near the best runs, and then ever more closely near the best points."""
    space, costs = campaign.space, _cost(campaign.goal, campaign.target.values)
    leaders = space.shares(campaign.runs[np.argsort(costs)[:4]])
    shares = np.vstack(
        [
            (1.1 * space.spread(9, rng) - 0.05).clip(0, 1),
            _near(leaders, 0.15, 200, campaign.is_level, rng),
        ]
    )
    values = worth(space.at(shares))
    for reach in (0.15, 0.06, 0.025, 0.008):
        more = _near(shares[np.argsort(-values)[:5]], reach, 100, campaign.is_level, rng)
        shares, values = np.vstack([shares, more]), np.r_[values, worth(space.at(more))]
    points = _rounded(space, space.at(shares[np.argsort(-values)]))
    return np.asarray(next((k for k in points if not np.all(k == taken, axis=1).any()), points[0]))


def _near(
    centres: Floats, reach: float, count: int, is_level: Bools, rng: np.random.Generator
) -> Floats:
    shape = count, centres.shape[1]
    moves = reach * rng.normal(size=shape) * (rng.random(shape) < max(0.6, 1.5 / shape[1]))
    moved = centres[rng.integers(len(centres), size=count)] + moves * ~is_level
    return np.where(is_level & (rng.random(shape) < 0.3), rng.random(shape), moved).clip(0, 1)


def _rounded(space: Space, points: Floats) -> Floats:
    """Keep the digits that a person could set."""
    points = points.copy()
    for j, factor in enumerate(space.factors):
        if np.isinf(factor.count):
            size = factor.low if factor.is_log else factor.high - factor.low
            digits = _DIGITS - 1 - factor.is_log - int(np.floor(np.log10(size)))
            points[:, j] = points[:, j].round(digits).clip(factor.low, factor.high)
    return points


def _filling(
    campaign: Campaign, pool: Floats | None, count: int, rng: np.random.Generator
) -> Floats:
    """Choose points that, with the runs so far, are spread as the whole space is.

    That is kernel herding (Chen, Welling and Smola 2010). The kernel has each column alone in it,
    so each is covered evenly too.
    """
    space = campaign.space
    if pool is None:
        pool = np.unique(
            _rounded(space, space.at(space.spread(max(11, (4 * count).bit_length()), rng))), axis=0
        )
    pool = rng.permutation(pool)[: max(4096, 4 * count)]
    x = campaign.scaled(pool).astype(np.float32)

    def likeness(points: Any) -> Floats:
        total, alone = (
            np.ones((len(points), len(x)), np.float32),
            np.zeros((len(points), len(x)), np.float32),
        )
        for j, is_level in enumerate(campaign.is_level):
            apart = np.abs(points[:, j, None] - x[:, j])
            near = apart == 0 if is_level else np.exp(-3 * apart)
            total, alone = total * (1 + near) / 2, alone + near
        return np.asarray(np.sum(2 * total + alone / len(campaign.is_level), axis=0))

    usual, crowding = likeness(x[:512]) / min(len(x), 512), likeness(campaign.scaled(campaign.runs))
    chosen, total = list[int](), len(campaign.runs) + count
    for turn in range(3 * count):  # after the first pass, each point is chosen again
        if turn >= count:
            crowding -= likeness(x[[chosen.pop(0)]])
        cost = crowding - (total if turn >= count else len(campaign.runs) + turn + 1) * usual
        cost[chosen] = np.inf
        chosen.append(int(cost.argmin()))
        crowding += likeness(x[chosen[-1:]])
    return np.asarray(rng.permutation(pool[chosen]))
