"""The rising transform θ = Yγ of highest likelihood, where Y's columns rise and every γ > 0.

    maximise  -γᵀQγ / 2 + Σᵢ log θ'(yᵢ) + Σₖ log γₖ / 2

The middle sum is the log Jacobian. It is taken over bins of y, so that its cost does not grow with
the rows. The objective is concave, so Newton's method finds its one maximum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.quantiles import quantile_knots
from unbend.bases.spline import Spline
from unbend.solve.evidence import Respond


@dataclass
class RisingBasis:
    """The columns Y: smooth steps on quantile knots. A subclass may add other rising functions.

    Each value's slope is taken across the step in which y is recorded, or ties would pull θ into
    stairs. With `across_bins`, one slope is taken across each whole bin. That is not y's exact
    density, but it is quicker, and it holds many knots steady over the gaps in a long tail.
    """

    values: Floats  # the distinct values of y, in order
    mass: Floats  # the weight on each
    intervals: int  # between the knots, at most
    n_bins: int
    evaluate: Callable[[Spline, Floats], Floats]  # gives a spline's design matrix
    across_bins: bool = False

    @cached_property
    def spline(self) -> Spline:
        return Spline(quantile_knots(self.values, self.mass, self.intervals, tails=True))

    def at(self, y: Floats) -> Floats:
        """Return the rows of Y. Each column runs from 0 to 1 over the range of the data."""
        return self.evaluate(self.spline, y) @ self.spline.steps()

    @cached_property
    def _binned(self) -> tuple[Floats, Floats]:
        """Y's slopes in each bin, and the bins' weights."""
        y, rank = self.values, (np.cumsum(self.mass) - self.mass / 2) / self.mass.sum()
        # The bins narrow toward the ends, where the slopes change fastest.
        bins = np.floor(np.arcsin(np.sqrt(rank.clip(0, 1))) * 2 / np.pi * self.n_bins)
        firsts = np.flatnonzero(np.diff(bins, prepend=-1))
        if self.across_bins:
            edges = np.union1d(firsts, len(y) - 1)
            return self._secants(y[edges[:-1]], y[edges[1:]]) + 1e-300, np.diff(rank[edges])
        mass = np.add.reduceat(self.mass, firsts)
        sums = np.add.reduceat(self._secants(*self._recording_steps()) * self.mass[:, None], firsts)
        return sums / mass[:, None] + 1e-300, mass

    def _recording_steps(self) -> tuple[Floats, Floats]:
        """Return the ends of the interval that each value stands for."""
        y, knots, gaps = self.values, self.spline.knots, np.diff(self.values)
        step = np.minimum(np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]), np.median(gaps))
        least = 1e-4 * np.diff(knots)[np.searchsorted(knots[1:-1], y)]
        step = np.maximum(step, np.minimum(least, 1e-2 * y) if y[0] > 0 else least)
        step = np.maximum(step, 4 * np.spacing(np.abs(y)))
        return np.maximum(y - step / 2, y[0]), np.minimum(y + step / 2, y[-1])

    def _secants(self, below: Floats, above: Floats) -> Floats:
        steps_in_range = (self.values[-1] - self.values[0]) / (above - below)
        return np.asarray((self.at(above) - self.at(below)).clip(0) * steps_in_range[:, None])

    def log_jacobian(self, mix: Floats) -> float:
        """Return the mean of log θ'(y) over the rows, for γ = `mix`, with y's range as its unit."""
        slopes, mass = self._binned
        return float(np.average(np.log(slopes @ mix), weights=mass))

    def likeliest(self, columns: Ints | slice = np.s_[:]) -> Respond:
        """Return the rule that picks γ for a given misfit Q, among these columns of Y."""
        slopes, mass = self._binned
        slopes = slopes[:, columns]
        mix = np.ones(slopes.shape[1])  # each call starts from the last one's answer

        def respond(misfit: Floats, dof: float) -> tuple[Floats, float]:
            nonlocal mix
            # The last sum counts as rows too, so the weights make room for it.
            barrier = min(0.5, dof / (4 * len(mix)))  # at most a quarter of the rows
            weights = mass * (dof - barrier * len(mix)) / mass.sum()

            def objective(mix: Floats) -> float:
                jacobian = weights @ np.log(slopes @ mix) + barrier * np.log(mix).sum()
                return float(jacobian - mix @ misfit @ mix / 2)

            mix = mix * np.sqrt(dof / (mix @ misfit @ mix))
            for _ in range(100):  # a backstop
                # In relative changes of γ, the system is well scaled.
                shares = slopes * mix / (slopes @ mix)[:, None]
                scaled = misfit * np.outer(mix, mix)
                gradient = weights @ shares + barrier - scaled.sum(axis=1)
                curvature = scaled + shares.T * weights @ shares + barrier * np.eye(len(mix))
                step = np.linalg.solve(curvature, gradient)
                if gradient @ step < 1e-10:  # twice the gain that is left
                    break
                step *= 0.9 / max(0.9, -step.min())  # no γ falls below a tenth of itself
                before = objective(mix)
                while objective(mix * (1 + step)) < before and np.abs(step).max() > 1e-12:
                    step /= 2
                mix = mix * (1 + step)
            return mix, objective(mix)

        return respond
