"""Detect new rows that combine values as no training row did, or that have changed their unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Bools, Encoded, Floats, Ints
from unbend.errors import counted, listed
from unbend.tables.variable import Variable

_COLUMNS, _LEVELS = 20, 50  # the most that take part in pairs: these bound the time
_BINS, _RADII = 24, np.array([0, 1, 2, 3, 5, 8, 12])
_LEAST_HOLE = 5.0  # rows expected, beyond the log of the number of pairs: chance leaves 1 in 150
_BOUND = 0.95  # the share of a column's variance that the others must explain, for it to be tied
_LEAST_MISS = 4.0  # standard errors from the value that the other columns predict
_ORDINARY = 0.995  # the share of the training rows that lies under each of the two limits
_FEWEST = 50  # distinct rows: with fewer, the copies are taken for replicates
_FAR = 3.0  # the strangeness above which a row gets a warning


class _Hole(NamedTuple):
    names: tuple[str, str]
    sizes: Floats  # for each pair of bins


class _Ties(NamedTuple):
    """Columns that the others nearly fix, as the parts of a mixture do."""

    names: list[str]
    centre: Floats
    weights: Floats  # columns by ties: they give each tie's miss, as a share of its limit
    scales: Floats


@dataclass(frozen=True)
class Familiar:
    """A sample of the training rows, with the columns that matter most first.

    A row's *strangeness* is over 1 if it lies in a hole between two columns, or breaks a tie among
    several. A hole's size is the number of rows that the largest empty box about it would hold if
    the two were independent. Each limit is a high quantile of the leave-one-out values.
    """

    variables: Sequence[Variable]
    rows: Encoded
    farthest: float = 0.0  # the strangeness of the oddest training row that is not among these

    @classmethod
    def of(cls, variables: Sequence[Variable], rows: Encoded, farthest: float = 0.0) -> Self:
        """Keep each distinct row once, since copies of a row would vouch for each other."""
        table = np.nan_to_num(np.column_stack([*rows.values()]), nan=np.inf)
        first = np.unique(table, axis=0, return_index=True)[1]
        if len(first) >= _FEWEST:
            rows = {name: column[np.sort(first)] for name, column in rows.items()}
        return cls(variables, rows, farthest)

    def strangeness(self, x: Encoded) -> tuple[Floats, Ints]:
        """Return each row's strangeness, and the number of the hole or tie that causes it."""
        n = len(next(iter(x.values())))
        worst, cause, bins = np.zeros(n), np.zeros(n, np.int64), dict[str, Ints]()
        for k, (names, sizes) in enumerate(self._holes):
            bins |= {name: self._bins(name, x[name]) for name in names if name not in bins}
            size = sizes.ravel()[bins[names[0]] * sizes.shape[1] + bins[names[1]]]
            cause[size > worst] = k
            worst = np.maximum(size, worst)
        if (ties := self._ties).weights.size:
            misses = (np.column_stack([x[k] for k in ties.names]) - ties.centre) @ ties.weights
            misses = np.nan_to_num(np.abs(misses))
            miss = misses.max(axis=1)
            cause = np.where(miss > worst, len(self._holes) + misses.argmax(axis=1), cause)
            worst = np.maximum(miss, worst)
        return worst, cause

    def is_new(self, x: Encoded) -> Bools:
        return self.strangeness(x)[0] > 1

    def columns(self, cause: int) -> list[str]:
        if cause < len(self._holes):
            return [*self._holes[cause].names]
        sizes = np.abs(self._ties.weights[:, cause - len(self._holes)]) * self._ties.scales
        return list(compress(self._ties.names, sizes > sizes.max() / 4))

    @cached_property
    def logs(self) -> dict[str, Floats]:
        numeric = (v.name for v in self.variables if v.kind == "number")
        return {name: _log_moments(self.rows[name]) for name in numeric}

    @cached_property
    def _edges(self) -> dict[str, Floats | int]:
        """The edges between a numeric column's bins, or a categorical's number of levels."""
        binning: dict[str, Floats | int] = {}
        for v in [v for v in self.variables if len(v.labels) <= _LEVELS][:_COLUMNS]:
            values = np.sort(self.rows[v.name][~np.isnan(self.rows[v.name])])
            if v.labels:
                binning[v.name] = len(v.labels)
            elif len(values):
                edges = values[np.arange(1, _BINS) * len(values) // _BINS]
                after = np.searchsorted(values, edges, "right")
                tied = after - np.searchsorted(values, edges) > len(values) / _BINS
                edges = np.r_[edges, values[after[tied].clip(max=len(values) - 1)]]
                binning[v.name] = np.unique(edges[edges > values[0]])
        return binning

    def _bins(self, name: str, x: Floats) -> Ints:
        """Number the bins from 1. Missing and unknown values go to bin 0, which has no holes."""
        if isinstance(edges := self._edges[name], int):
            return np.where(x < edges, x + 1, 0).astype(np.int64)
        return np.where(np.isnan(x), 0, 1 + np.searchsorted(edges, x, "right"))

    @cached_property
    def _holes(self) -> list[_Hole]:
        """The pairs of columns that have holes, with the sizes as multiples of the limit."""
        bins = {name: self._bins(name, self.rows[name]) for name in self._edges}
        pairs = [*combinations(bins, 2)]
        holes, left_out = [], []
        for a, b in pairs:
            axes = [self._edges[a], self._edges[b]]
            shape = [1 + (k if isinstance(k, int) else len(k) + 1) for k in axes]
            counts = np.bincount(bins[a] * shape[1] + bins[b], minlength=shape[0] * shape[1])
            empty, lone = _hole_sizes(counts.reshape(shape), [isinstance(k, int) for k in axes])
            holes.append(_Hole((a, b), empty))
            left_out.append(lone[bins[a], bins[b]])
        if not pairs:
            return []
        reached = np.quantile(np.max(left_out, axis=0), _ORDINARY, method="higher")
        limit = max(reached, _LEAST_HOLE + np.log(len(pairs)))
        return [_Hole(names, sizes / limit) for names, sizes in holes if sizes.max() > limit]

    @cached_property
    def _ties(self) -> _Ties:
        names = [v.name for v in self.variables if not v.labels]
        names = [k for k in names if np.mean(np.isnan(self.rows[k])) < 0.05][: 2 * _COLUMNS]
        none = _Ties([], np.zeros(0), np.zeros((0, 0)), np.zeros(0))
        if len(names) < 2:
            return none
        x = np.column_stack([self.rows[name] for name in names])
        x = x[~np.isnan(x).any(axis=1)]
        if len(x) < 10 * len(names):  # with fewer, chance makes ties
            return none
        centre, scales = x.mean(axis=0), np.ptp(x, axis=0) + 1e-300
        scales = scales * np.std((x - centre) / scales, axis=0) + 1e-300
        z = (x - centre) / scales
        # With the ridge, an exact tie may be missed by a few hundredths of a column's sd.
        precision = np.linalg.inv(z.T @ z / len(z) + 1e-4 * np.eye(len(names)))
        is_tied = np.diag(precision) > 1 / (1 - _BOUND)
        weights = (precision / np.sqrt(np.diag(precision)))[:, is_tied]
        leverage = np.einsum("ij,ij->i", z @ precision, z) / len(z) + 1 / len(z)
        misses = np.abs(z @ weights).max(axis=1, initial=0) / (1 - leverage).clip(0.1)
        limit = max(np.quantile(misses, _ORDINARY, method="higher"), _LEAST_MISS)
        return _Ties(names, centre, weights / limit / scales[:, None], scales)


def _hole_sizes(counts: Ints, are_levels: list[bool]) -> Floats:
    """Return the size of the largest box about each cell with no row, and with at most one."""
    inner, boxes = counts[1:, 1:].astype(float), []
    for size, level in zip(inner.shape, are_levels, strict=True):
        apart = np.abs(np.arange(size) - np.arange(size)[:, None])
        boxes.append(1.0 * (apart <= np.where(level, 0, _RADII)[:, None, None]))
    held = boxes[0] @ inner @ boxes[1]
    across, down = boxes[0] @ inner.sum(axis=1), boxes[1] @ inner.sum(axis=0)
    expected = across[:, :, None] * down[:, None] / max(inner.sum(), 1)
    sizes = [np.max(expected * (held <= most), axis=0) for most in (0, 1)]
    return np.pad(sizes, [(0, 0), (1, 0), (1, 0)])


def _log_moments(x: Floats) -> Floats:
    """Return the count, sum and sum of squares of log |x|, over a few thousand rows."""
    sizes = np.abs(x[:: len(x) // 2000 + 1])
    logs = np.log(sizes[sizes > 0])
    return np.array([len(logs), logs.sum(), logs @ logs])


@dataclass(frozen=True)
class Strangers:
    """A summary of what is unfamiliar in some new rows."""

    n_rows: int
    n_far: int
    first: list[tuple[int, int]]  # the row, and its cause
    logs: dict[str, Floats]

    @classmethod
    def of(cls, familiar: Familiar, x: Encoded, rows: Ints) -> Self:
        strangeness, cause = familiar.strangeness(x)
        far = np.flatnonzero(strangeness > max(_FAR, 1.001 * familiar.farthest))
        for v in familiar.variables:  # rows outside a column's range get another warning
            far = far[~v.outside(x[v.name][far])] if len(far) else far
        first = [(int(rows[k]), int(cause[k])) for k in far[:1]]
        logs = {name: _log_moments(x[name]) for name in familiar.logs}
        return cls(len(rows), len(far), first, logs)

    def merge(self, other: Self) -> Self:
        logs = {name: moments + other.logs[name] for name, moments in self.logs.items()}
        first = self.first or other.first
        return type(self)(self.n_rows + other.n_rows, self.n_far + other.n_far, first, logs)

    def warnings(self, familiar: Familiar, place: Callable[[int], str]) -> list[str]:
        warnings = [
            f"The values of {v.name!r} are about {max(factor, 1 / factor):,.3g} times as "
            f"{'large' if factor > 1 else 'small'} as in the training data, so its unit may have "
            "changed. If it has, convert them."
            for v in familiar.variables
            if v.name in self.logs
            and (factor := _rescaling(v, familiar.logs[v.name], self.logs[v.name])) != 1
        ]
        # Among far more rows than were kept, a few ordinary ones are bound to look far.
        if not warnings and 5 * self.n_far * len(next(iter(familiar.rows.values()))) > self.n_rows:
            row, cause = self.first[0]
            warnings.append(
                f"In {counted(self.n_far, 'row')}, usual values come in a combination far from any "
                f"in the training data: first {listed(familiar.columns(cause))} at {place(row)}. "
                "These are extrapolated, so trust them less."
            )
        return warnings


def _rescaling(variable: Variable, before: Floats, now: Floats) -> float:
    """Return the factor by which the values seem to have been multiplied, or else 1.

    A new unit moves the logs, and leaves their spread as it was. Rows that are merely unusual have
    a narrower spread, so a few rows must be off by tenfold, and out of range too.
    """
    if before[0] < 10 or not now[0]:
        return 1.0
    counts, sums, squares = np.column_stack([before, now])
    old, new = means = sums / counts
    old_sd, new_sd = np.sqrt((squares / counts - means**2).clip(0))
    shift, size = abs(new - old), np.exp(new)
    alike = now[0] >= 5 and old_sd / 2.5 <= new_sd <= 2.5 * old_sd
    moved = alike and shift > max(np.log(1.5), old_sd * (1.5 + 3 / np.sqrt(now[0])))
    gross = shift > max(np.log(10), 5 * old_sd) and variable.outside(np.array([-size, size])).all()
    return float(np.exp(np.clip(new - old, -700, 700))) if moved or gross else 1.0
