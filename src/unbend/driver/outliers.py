"""The one rule for outliers.

A row is an outlier if a fit that left it out misses it by more than chance would in one table in a
thousand. The fit has to leave it out, since an outlier bends a fit until true rows are missed as
widely. Rows that bear each other out, as those of a rare level do, are not outliers.

Heavy tails give such errors too. So a row is named, and set aside for good, only if its error is
also *far*: over five times as large as the next one in. It must be `lone` too, since far rows that
recur are part of the distribution.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import are_far
from unbend.driver.irls import Solution
from unbend.errors import counted

FAINT = 1e-9  # the weight of a row that is left out, but keeps its place among the rows
VAGUE = 5.0  # times the usual width: so wide an interval would hold anything, and is no evidence
RECURRING = 3  # far rows: so many are part of the distribution, and a mean must count them
MANY_FAR = 10  # so many are no mistakes
SET_ASIDE = "Such a row has next to no say in it."
CHANCE = 1e-3
GAP = 2.0  # times the next error in: the least at which a curve sets a row aside
_SUSPECT = 0.25  # that chance, for an error in the fit that kept the row: refits take time
_ROUNDING = 1e-7  # of the spread of the response: an error so small is no fault of a row


class Errors(NamedTuple):
    """Some rows' errors, each over its own standard deviation."""

    scaled: Floats
    repeats: Floats
    dof: float = np.inf  # behind those standard deviations
    judged: Bools | bool = True  # whether the fit knows enough of each row to call it an outlier
    raw: Floats | float = 0.0  # the errors before they were scaled
    noise: Floats | float = 1.0  # the variance of each reading

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, z: Floats, mean: Floats, noise: Floats, variance: Floats, repeats: Floats, dof: float
    ) -> Self:
        """`variance` is that of the mean. It is negative in a row that the fit has leaned on."""
        raw, total = z - mean, np.maximum(noise + variance, noise / 20)
        judged = (total < VAGUE**2 * noise) & (np.abs(raw) > _ROUNDING * np.ptp(mean))
        scaled = np.nan_to_num(raw / np.sqrt(total), copy=False).clip(-1e100, 1e100)
        return cls(scaled, repeats, dof, judged, raw, noise)

    @classmethod
    def of_fit(cls, solution: Solution, precision: Floats, left_out: Bools) -> Self:
        """Take them from a fit, in which the rows that are `left_out` had a faint weight."""
        working, eta = solution.sample, solution.eta
        noise = eta.dispersion / precision
        variance = -noise * solution.leverage
        if left_out.any():
            variance[left_out] = eta.moments(working.rows.take(left_out).x)[1]
        dof = max(eta.dof - left_out.sum(), 1)
        return cls.of(working.z, solution.fitted, noise, variance, working.rows.repeats, dof)

    def chances(self) -> Floats:
        """Return Bonferroni's bound on the chance that any row would err as much as each has."""
        return np.asarray(2 * stdtr(self.dof, -np.abs(self.scaled)) * self.repeats.sum())

    def swaying(self) -> Bools:
        """Return the rows that have over a tenth of the squared error. No other can bend a fit."""
        squares = self.scaled**2
        return np.asarray((squares > squares @ self.repeats / 10) & (self.repeats < 2))

    def far(self) -> Bools:
        """Return the outliers whose errors are far, if the fit had left them out."""
        far = are_far(self.scaled, self.repeats)
        return self.beyond_chance(far) if far.any() else far

    def beyond_chance(self, suspects: Bools) -> Bools:
        """Return the suspects that are outliers, where the other rows set the size of the noise."""
        if suspects.all():
            return ~suspects
        rest = np.sqrt(np.average(self.scaled[~suspects] ** 2, weights=self.repeats[~suspects]))
        chances = self._replace(scaled=self.scaled[suspects] / (rest + 1e-100)).chances()
        unlikely = suspects.copy()
        unlikely[suspects] = chances < CHANCE
        return unlikely & self.judged


def outliers(
    errors: Errors, y: Floats, without: Callable[[Bools], Errors], for_good: bool = True
) -> Bools:
    """Return which rows are outliers. `without` fits again with some rows left out."""

    def verdict(missed: Errors, suspects: Bools) -> Bools:
        return missed.far() if for_good else missed.beyond_chance(suspects)

    for suspects in _suspects(errors, y):
        if ((chosen := verdict(missed := without(suspects), suspects)) & suspects).any():
            missed = missed if np.array_equal(chosen, suspects) else without(chosen)
            return _unsupported(chosen & verdict(missed, chosen), missed, without)
    return np.zeros(len(y), bool)


def lone(far: Bools, errors: Floats) -> Bools:
    """Return the far rows that are slips, which they are unless they recur.

    A few that lie on both sides are no kind of event, and would tell nothing of a mean.
    """
    fewer, more = sorted(np.sum(far & (side * errors > 0)) for side in (-1, 1))
    return far & (more < (MANY_FAR if fewer else RECURRING))


def _unsupported(far: Bools, missed: Errors, without: Callable[[Bools], Errors]) -> Bools:
    """Keep the rows that are still missed by half as much once half of the others are let back."""
    first, still = far & (np.cumsum(far) % 2 == 1), far.copy()
    for half in (first, far & ~first) if far.sum() > 1 else ():
        still[half] = (np.abs(without(half).raw) > np.abs(missed.raw) / 2)[half]
    return still


def _suspects(errors: Errors, y: Floats) -> list[Bools]:
    """Return sets of rows to leave out in turn: those that are far, and those that sway the fit."""
    sets = [are_far(y, errors.repeats), are_far(errors.scaled, errors.repeats)]
    large = np.flatnonzero(errors.swaying())
    chances = errors._replace(scaled=errors.scaled[large]).chances()
    if len(large) and chances.min() < _SUSPECT:
        sets += [np.isin(np.arange(len(y)), rows) for rows in (large[chances.argmin()], large)]
    return [*{rows.tobytes(): rows for rows in sets if rows.any()}.values()]


def warning(target: str, rows: list[int], place: Callable[[int], str], outcome: str) -> str:
    places = [*map(place, rows[:5])]
    more = f", and in {counted(len(rows) - 5, 'other row')}" if rows[5:] else ""
    return (
        f"The model misses {target!r} at {'; '.join(places)}{more} by far more than its noise "
        f"allows. {outcome} Check the values there."
    )
