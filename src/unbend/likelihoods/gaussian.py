"""A reading with normal noise, whose size is known, or even, or a power of the mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from unbend.arrays import Encoded, Floats
from unbend.bases.response import IDENTITY
from unbend.columns.labels import Label
from unbend.driver.irls import Fit, Solution, Solver
from unbend.driver.likelihood import Scale
from unbend.driver.predictor import MEAN, Etas, Working
from unbend.frames.rows import Rows
from unbend.likelihoods.glm import Derivatives, MeanGlm, converged
from unbend.predictive.student import Predictive, of_scales
from unbend.tables.observation import SIGMA, X_NOISE

_FLOORS = np.geomspace(1e-3, 3, 24)  # from noise in proportion, to noise that is nearly even
_POWERS = np.linspace(0.4, 1.2, 9)  # counting noise has 0.5, and a constant percentage has 1
_ROWS = 4096  # which tell the shape to a few percent
_CLEAR, _OTHER_ORIGIN = 2.5, 1.5  # in log evidence: what a spread must gain; more if not from 0
_FEWEST_DOF = 4
_SETTLED = 0.02  # in log sd: a smaller change in every row is not worth another fit
# The spread is only an estimate, and at either end of the curve rests on about half of the rows.
DOF_KEPT = 0.5


@dataclass(frozen=True)
class PowerSpread:
    """sd ∝ (floor² + ((mean - origin) / top)²)^(power / 2): even near the origin, and a power of
    the mean beyond.
    """

    top: float
    floor: float
    power: float
    typical: float = 1.0  # its root mean square over the rows, by which it is divided
    origin: float = 0.0

    def __call__(self, mean: Any) -> Floats:
        return np.asarray(
            np.hypot(self.floor, (mean - self.origin) / self.top) ** self.power / self.typical
        )

    @classmethod
    @np.errstate(all="ignore")
    def shown_by(cls, mean: Floats, residuals: Floats, leverage: Floats) -> Self | None:
        """Return any spread that the residuals clearly show, from 0 or either end of the curve.

        Their ranks must show it too, so that one or two outliers do not decide it.
        """
        some = np.arange(0, len(mean), -(-len(mean) // _ROWS))
        some = some[np.unique(mean[some] + 1j * residuals[some], return_index=True)[1]]  # no copies
        mean, residuals, leverage = mean[some], residuals[some], leverage[some]
        noise, signal = np.std([residuals, mean], axis=1)
        if np.sum(1 - leverage) < _FEWEST_DOF or not noise > 1e-4 * signal > 0:
            return None  # so little is misfit, and no noise
        ends = (mean.min(), mean.max()) if signal > noise else ()
        origins = 0.0, *map(float, ends)
        sizes = np.abs(residuals) / np.sqrt(1 - leverage.clip(max=0.99))
        ranks = np.array(
            [np.sort(v).searchsorted(v) for v in (sizes, *(abs(mean - at) for at in origins))]
        )
        ranks = ranks - ranks.sum(axis=1, keepdims=True) / len(mean)
        ranks /= np.sqrt(np.vecdot(ranks, ranks))[:, None]
        z = ranks[1:] @ ranks[0] * np.sqrt(len(mean) - 1)
        if not (z > 1.3).any():  # as in most tables, which then need no more
            return None
        fits = [cls.fitted(mean, residuals, leverage, np.ones(len(mean)), at) for at in origins]
        gains = [gain - _OTHER_ORIGIN * (k > 0) for k, (_, gain) in enumerate(fits)]
        sds = (spread := fits[best := int(np.argmax(gains))][0])(mean)
        is_clear = gains[best] > _CLEAR and sds.max() > 1.5 * sds.min() and z[best] > 1.3
        return spread if is_clear else None

    @classmethod
    def fitted(
        cls, mean: Floats, residuals: Floats, leverage: Floats, repeats: Floats, origin: float = 0
    ) -> tuple[Self, float]:
        """Return the shape nearest its posterior mean, and its log evidence over even noise.

        As in REML, each row counts for 1 less its leverage.
        """
        mean, floors = mean - origin, _FLOORS[_FLOORS > 0.03] if origin else _FLOORS
        top, some = float(np.abs(mean).max()) or 1.0, slice(None, None, -(-len(mean) // _ROWS))
        squares = repeats[some] * (residuals[some] / (np.abs(residuals).max() or 1)) ** 2 + 1e-30
        dof = (repeats * (1 - leverage).clip(0.01, 1))[some]
        logs = _POWERS[:, None, None] * np.log(np.hypot(floors[:, None], mean[some] / top))
        sizes = np.exp(-2 * logs) @ squares
        fits = -logs @ dof - dof.sum() / 2 * np.log(sizes / squares.sum())
        # The floor and the power trade against each other, so their own means would suit neither.
        apart = logs - np.log(np.tensordot(softmax(fits) * sizes, np.exp(2 * logs))) / 2
        misses = apart.var(axis=2)
        near = softmax(-misses / (misses.min() + 1e-12))
        floor, power = np.exp(near.sum(axis=0) @ np.log(floors)), near.sum(axis=1) @ _POWERS
        typical = np.sqrt(np.average(cls(top, floor, power)(mean) ** 2, weights=repeats))
        spread = cls(top, float(floor), float(power), float(typical), origin)
        return spread, float(np.logaddexp.reduce(fits.ravel()) - np.log(fits.size))


@dataclass(frozen=True)
class Gaussian(MeanGlm):
    """y = η + √dispersion · σ · spread(η) · T. Each row may bring its own σ.

    Where the noise is `known` the dispersion is 1. Otherwise T is Student's t, exactly.
    """

    name, kind, link, scale_name, discrete = "continuous", "gaussian", IDENTITY, "identity", False

    sigma: float = 1.0  # of a row that does not bring its own
    known: bool = False
    learns_spread: bool | None = False  # None to learn one only where the rows show it
    spread: PowerSpread | None = None

    def fitted_by(self, rows: Rows, solver: Solver) -> Fit[Self, Any]:
        """It needs no start, since its working response is the target itself."""
        return converged(rows, Fit(replace(self, spread=None), {MEAN: None}), solver)

    def initial_means(self, rows: Rows) -> Floats:
        return rows.y

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        weight, errors = self.sd(eta, rows.x) ** -2.0, rows.y - eta
        return Derivatives((np.log(weight) - weight * errors**2) / 2, weight * errors, weight)

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        sd = self.sd(eta[MEAN](rows.x) if self.spread else rows.y, rows.x)
        return Working(rows, rows.y, 1 / (sd * sd))

    def tolerance(self, part: str, eta: Etas) -> float:
        """One step serves, since the spread is estimated again after each."""
        return np.inf

    def scale(self, part: str) -> Scale:
        return Scale(1.0 if self.known else None)

    def estimated(self, solution: Solution) -> tuple[Self, float]:
        if self.learns_spread is False or np.isnan(solution.eta.dispersion):
            return self, 0.0
        working, mean = solution.sample, solution.fitted
        rows = working.rows
        errors = mean, rows.y - mean, solution.leverage, rows.repeats
        if self.learns_spread or self.spread:
            spread = PowerSpread.fitted(*errors, self.spread.origin if self.spread else 0.0)[0]
        elif (shown := PowerSpread.shown_by(*errors[:3])) is None:
            return self, 0.0
        else:
            spread = shown
        moved = np.abs(np.log(spread(mean) * np.sqrt(working.precision))).max()
        if self.spread and moved < _SETTLED:
            return self, 0.0
        return replace(self, spread=spread), np.inf

    def noise_dof(self, rows: Rows, size: float) -> float:
        dof = max(float(rows.repeats.sum()) - size, 0.0)
        return np.inf if self.known else dof * DOF_KEPT if self.spread else dof

    def sd(self, mean: Floats, x: Encoded) -> Floats:
        """Return each row's noise, at a dispersion of 1."""
        sd = x.get(SIGMA, self.sigma) * (self.spread(mean) if self.spread else np.ones(len(mean)))
        return np.hypot(sd, x[X_NOISE]) if X_NOISE in x else sd

    def variance(self, mean: Floats, eta: Etas) -> Floats:
        return eta[MEAN].dispersion * self.sd(mean, {}) ** 2

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """Return the mean, and then the scale, or one for each side of a lopsided band."""
        mean, variance, _, noise = eta[MEAN].forecast(x)
        variance = variance if (sides := eta[MEAN].sides(x)) is None else sides
        noise = noise * eta[MEAN].dispersion * self.sd(mean, x) ** 2
        return np.vstack([mean, np.sqrt(variance + noise)])

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Predictive:
        return of_scales(parameters[0], parameters[1:], eta[MEAN].dof)
