"""The continuous likelihood, whose own parameters are θ, the spread, the tails and the width."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Encoded, Floats
from unbend.bases.quantiles import distinct, middle
from unbend.bases.response import IDENTITY, Polyline, Response
from unbend.driver.correction import Correction
from unbend.driver.family import Family, Fold, Request
from unbend.driver.irls import Fit
from unbend.driver.outliers import FAINT, Errors, outliers
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas, Forecast, Working
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.continuous import transform
from unbend.likelihoods.continuous.monotone import Move, monotone_along
from unbend.likelihoods.continuous.spread import SPREAD, Noise, with_spread
from unbend.likelihoods.continuous.width import optimism, width
from unbend.predictive.distribution import Distribution
from unbend.predictive.student import Predictive
from unbend.solve import student
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_EXACT, _OF_STEP = 1e-7, 1e-3  # of the sd of θ(y), and of the step in which it is recorded


@dataclass(frozen=True)
class Continuous(Family):
    """θ(y) = origin + η + width · √(dispersion · ratio(x) + var η) · T, for a sum of terms η."""

    name, expects, discrete = "continuous", "number", False

    request: Request
    highest: float  # of the target
    median: str  # the name under which the spread reads the predicted median
    link: Response = IDENTITY
    origin: float = 0.0  # taken off θ before its squares are summed, so that they do not cancel
    noise: Noise = Noise()  # noqa: RUF009  (it is frozen)
    width: float = 1.0
    tail_dof: float = np.inf  # of T, as held-out rows showed it
    settled: bool = False  # whether θ has stopped moving
    monotone: tuple[tuple[str, int], ...] = ()  # the directions that the mean must be made to keep
    correction: Correction | None = None
    least_scale: float = 0.0  # under it, an exact fit's errors are no noise, but the solver's own

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self, Regression]:
        rows, median = frame.sample, f"predicted {frame.target.name}"
        while median in rows.x:
            median += "_"
        if distinct(rows.y, rows.weights)[1].max() > rows.repeats.sum() / 2:
            request = replace(request, heavy_tails=False)  # or all but the tie would be outliers
        if design.groups and design.groups.is_guessed:  # or θ would bend to draw them together
            design = Regression.on(design, Working(rows, rows.y - rows.mean(rows.y))).design
        family = cls(request, frame.target.high, median)
        fit = family._transformed(frame, design)
        if request.heavy_tails and (far := first_outliers(fit.solutions[MEAN])).any():
            return family._transformed(frame, design, ~far, np.where(far, FAINT, 1))
        return fit

    def working(self, part: str, rows: Rows, eta: Any) -> Working:
        """A row weighs less where the spread is wide, or where it lies far out in the tails."""
        z, mean = self.link(rows.y) - self.origin, eta[MEAN]
        if not (self.request.heavy_tails or SPREAD in eta):
            return Working(rows, z)
        errors, widened = mean.errors(rows.x, z)
        weights = 1 / self.ratio(rows.x, z - errors, eta)
        if self.request.heavy_tails:
            # At a series' start, or after a gap, the error is the drift's, whose tails are normal.
            noise = mean.dispersion / weights * np.maximum(widened, 1)
            weights *= self._student_weights(rows, errors, noise, mean)
        return Working(rows, z, None if np.all(weights == 1) else weights)

    def tolerance(self, part: str, eta: Etas) -> float:
        """A move of less than the noise hardly changes Student's weights."""
        return float(np.sqrt(eta[MEAN].dispersion)) if self.request.heavy_tails else np.inf

    def outliers(self, fit: Fit[Self, Regression]) -> Bools:
        """Return the sample's outliers, to which Student's weights have left next to no say."""
        solution = fit.solutions[MEAN]
        precision = 1 / self.ratio(solution.sample.rows.x, solution.fitted, fit.eta)
        return Errors.of_fit(solution, precision, np.zeros(len(precision), bool)).far()

    def relinked(self, frame: ModelFrame, fit: Fit[Self, Regression]) -> Fit[Self, Regression]:
        if self.request.response != "auto" or self.settled:
            return fit
        old = fit.solutions[MEAN]
        kept = ~(self.outliers(fit) & self.request.heavy_tails)  # or θ would bend to fit them
        new = self._transformed(frame, old.design, kept, old.sample.weights, old.tuned.precision)
        family = replace(new.likelihood, settled=_are_alike(old, new.solutions[MEAN], kept))
        return replace(fit, likelihood=family).having(new.solutions)

    def reestimated(self, frame: ModelFrame, fit: Fit[Self, Regression]) -> Fit[Self, Regression]:
        """Estimate the noise: its tails, and its spread."""
        rows, solution, request = frame.sample, fit.solutions[MEAN], self.request
        numbers = {v.name for v in frame.variables if not v.labels}
        directions = tuple((k, way) for k, way in frame.options.monotone.items() if k in numbers)
        family = replace(self, monotone=() if self.link == IDENTITY else directions)
        if not (request.spread or request.heavy_tails):
            return Fit(family, {}).having({MEAN: solution})
        # A median that is over a tenth error would shift under the spread at each refit.
        variance = (some := rows.thinned(1000)).mean(solution.eta.forecast(some.x).variance)
        steady = np.cov(solution.fitted, aweights=rows.weights, ddof=0) > 10 * variance
        steady &= solution.design.drift is None  # or it would depend on how far ahead a row is
        median = self.link.inverse(self.origin + solution.fitted * (steady and not family.monotone))
        squares = solution.squares + _rounding(self.link, solution)
        errors = replace(rows, x={**rows.x, self.median: median}, y=squares)
        even = Noise.of(errors, np.zeros(len(rows)), request.heavy_tails)
        noise: Fit[Noise, Regression] = Fit(even, {})
        if request.spread:
            last: Fit[Noise, Regression] = Fit(self.noise, fit.eta)
            rivals = [name for name, _ in family.monotone]
            # Where the fit leans on a row, its error tells more of the curve than of the noise.
            free = np.broadcast_to(1 - solution.leverage, len(rows))
            errors = replace(errors, weights=rows.repeats * free / rows.mean(free))
            noise = with_spread(frame, errors, request.heavy_tails, even, last, rivals) or noise
        # The next weights judge the errors by the noise's own variance, which outliers do not sway,
        # less the share of it that the fit has taken up.
        variance = noise.likelihood.variance * solution.eta.dof / solution.sums.gram.count
        mean = replace(solution.eta.scaled(variance / solution.eta.dispersion), dispersion=variance)
        family = replace(family, noise=noise.likelihood)
        return Fit(family, {MEAN: mean, **noise.eta}, {MEAN: solution, **noise.solutions})

    def log_evidence(self, rows: Rows, fit: Fit[Self, Regression]) -> float:
        """In the target's units, as if the weights were known. Gross outliers are left out."""
        solution = fit.solutions[MEAN]
        precision = solution.sample.precision
        student_weights = precision * self.ratio(rows.x, solution.fitted, fit.eta)
        jacobian = np.log((self.link.slope(rows.y) * np.sqrt(precision)).clip(1e-300))
        counted = rows.repeats * (student_weights > student_weights.max() / 100)
        return float(
            solution.log_evidence + np.average(jacobian, weights=counted) * rows.repeats.sum()
        )

    @property
    def inflation(self) -> float:
        """Under Student's t a row tells less than its weight says: (dof + 1) / (dof + 3) of it."""
        return 1 + 2 / (1 + self.noise.dof)

    def calibrated(self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]) -> Self:
        """Set the intervals' width and tails from the errors on held-out rows."""
        solution = fit.solutions[MEAN]
        rows, errors = solution.sample.rows, [*map(self._scaled_squares, folds)]
        errors = errors or [self._own_squares(fit)]
        family = self._widened(fit.eta[MEAN].dof, errors)
        family = replace(family, least_scale=_least_scale(solution))
        factor = optimism(self.n_choices(fit, folds), rows.repeats.sum())
        if folds and rows.copies is not None:  # the bands count every copy, but intervals must not
            some, once = rows.thinned(1000), {**fit.eta, MEAN: solution.eta}
            factor *= some.mean(
                self.parameters(some.x, once)[1] / self.parameters(some.x, final)[1]
            )
        return replace(family, width=family.width * factor)

    def fold_distributions(
        self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]
    ) -> list[Distribution]:
        errors, distributions = [*map(self._scaled_squares, folds)], list[Distribution]()
        for k, fold in enumerate(folds):
            family = self._widened(fit.eta[MEAN].dof, errors[:k] + errors[k + 1 :])
            distributions.append(family.distribution(fold.parameters[:2], fit.eta))
        return distributions

    def recalibrated(self, fit: Fit[Self, Regression]) -> Self:
        return self._widened(fit.eta[MEAN].dof, [self._own_squares(fit)])

    def n_choices(self, fit: Fit[Self, Regression], folds: Sequence[Fold]) -> int:
        """A pair or a spread counts as five parameters, a free θ as ten, and a knot as one."""
        solution = fit.solutions[MEAN]
        choices = 0 if folds and solution.retunes_folds else len(solution.design.blocks)
        choices += sum(len(getattr(term, "added", ())) for term in solution.design.terms)
        choices += 5 * len(solution.design.pairs) + 10 * isinstance(self.link.core, Polyline)
        return choices + (5 + len(fit.eta[SPREAD].design.blocks) if SPREAD in fit.eta else 0)

    def for_range(self, old: Variable, new: Variable) -> Self | None:
        """The floor at 0 is lifted if the new rows go below it, and θ allows."""
        if new.low > 0 or not self.link.positive:
            link = replace(self.link, censored=self.link.censored and new.low >= 0)
        elif self.link.is_identity and old.low >= self.link.ends[0]:
            link = replace(IDENTITY, censored=new.low == 0)
        else:
            return None
        return replace(self, link=link, highest=new.high)

    def perturbed(self, count: float) -> list[Self]:
        return [replace(self, width=self.width * (1 + (2 * count / self.inflation) ** -0.5))]

    @property
    def n_parameters(self) -> int:
        return 3 if self.monotone else 2

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """Return θ(y)'s centre, its scale before `width`, and any mean that is made monotone."""
        forecast, means = eta[MEAN].forecast(x), partial(self._means, x, eta)
        scale = np.sqrt(forecast.variance + self.noise_variance(x, forecast, eta))
        parameters = [self.origin + forecast.mean, scale]
        spread = {e.term.name: e for e in eta[SPREAD].effects} if SPREAD in eta else {}
        for effect in eta[MEAN].effects:
            name = effect.term.name
            if name in spread and (direction := dict(self.monotone).get(name)):
                along = monotone_along(means, x, effect, spread[name], direction, self.link)
                return np.array([*parameters, along])
        return np.array([*parameters, means(0.0, 0.0)] if self.monotone else parameters)

    def distribution(self, parameters: Floats, eta: Etas, classes: object = ()) -> Predictive:
        centre, scale, *means = parameters
        shape = self._dof(eta), self.link, self.highest
        return Predictive(centre, np.maximum(self.width * scale, self.least_scale), *shape, *means)

    @property
    def unconstrained(self) -> Self:
        return replace(self, monotone=()) if self.monotone else self

    def noise_variance(
        self, x: Encoded, forecast: Forecast, eta: Etas, wider: Move = 0.0
    ) -> Floats:
        """Return the variance of a reading about η.

        The spread is that of one step, and evens out over many. A new group's effect is normal, so
        it is spared the width and the tails that the noise gets.
        """
        step = self.ratio(x, forecast.mean, eta, wider) * np.minimum(forecast.noise, 1)
        noise = eta[MEAN].dispersion * (step + np.maximum(forecast.noise - 1, 0))
        return np.asarray(noise + forecast.between / self.widening(eta) ** 2)

    def widening(self, eta: Etas) -> float:
        """Return how much wider the width and the tails make an interval than a normal one."""
        return self.width * student.widening(self._dof(eta))

    def ratio(self, x: Encoded, centre: Floats, eta: Etas, wider: Move = 0.0) -> Floats:
        """Return the noise's variance in each row, as a multiple of the typical."""
        if SPREAD not in eta:
            return np.ones(len(centre))
        median = self.link.inverse(self.origin + centre)
        return self.noise.ratio(eta[SPREAD]({**x, self.median: median}) + wider)

    def _dof(self, eta: Etas) -> float:
        return max(min(eta[MEAN].dof, self.tail_dof), student.FEWEST_DOF)

    def _scaled_squares(self, fold: Fold) -> Floats:
        """Return a fold's squared errors over their variances, and the rows' repeats."""
        centre, scale = fold.parameters[:2]
        return np.array([((self.link(fold.rows.y) - centre) / scale) ** 2, fold.rows.repeats])

    def _own_squares(self, fit: Fit[Self, Regression]) -> Floats:
        """Return the same for each row's error from the other rows, or from those before it."""
        solution = fit.solutions[MEAN]
        rows = solution.sample.rows
        noise = solution.eta.dispersion * self.ratio(rows.x, solution.fitted, fit.eta)
        return np.array([solution.squares / noise, rows.repeats])

    def _widened(self, dof: float, errors: list[Floats]) -> Self:
        squares, repeats = np.hstack(errors)
        factor, tails = width(squares, repeats, dof, self.request.heavy_tails)
        return replace(self, width=factor, tail_dof=tails)

    def _student_weights(
        self, rows: Rows, errors: Floats, noise: Floats, mean: LinearPredictor
    ) -> Floats:
        """A large error may be the fault of η, so η's variance is added to that of the noise."""
        squares = (errors / np.sqrt(noise)).clip(-1e150, 1e150) ** 2
        if mean.design.drift is None and len(large := np.flatnonzero(squares > 9)):
            x = rows.take(large).x
            excused = squares[large] / (1 + mean.moments(x)[1] / noise[large])
            # An error that is still gross is the row's own, and gets no say from its leverage.
            squares[large] = np.where(excused < 64, excused, squares[large])
            # Of a level that it has not met, η knows nothing yet.
            squares[large] *= sum(effect.unseen_variance(x) for effect in mean.effects) == 0
        return student.weights(squares, self.noise.dof)

    def _means(self, x: Encoded, eta: Any, higher: Move, wider: Move) -> Floats:
        """Move η and log sd, and leave out η's variance, which no column keeps monotone."""
        mean = eta[MEAN]
        drifts = mean.design.drift is not None
        forecast = mean.forecast(x) if drifts else Forecast(mean(x), np.zeros(0), mean.between(x))
        variance = self.noise_variance(x, forecast, eta, wider) + mean.unseen_variance(x)
        parameters = np.array([self.origin + forecast.mean + higher, np.sqrt(variance)])
        return self.distribution(parameters.reshape(2, -1), eta).mean().reshape(variance.shape)

    def _transformed(
        self,
        frame: ModelFrame,
        design: Design,
        kept: Bools | None = None,
        weights: Floats | None = None,
        start: Floats | None = None,
    ) -> Fit[Self, Regression]:
        """Return the fit under the θ that the `kept` rows choose, with these weights."""
        rows = frame.sample
        kept = np.ones(len(rows), bool) if kept is None else kept
        if self.request.response == "auto":
            inner = rows if kept.all() else rows.take(kept)
            among = None if weights is None else weights[kept]
            link, start = transform.Candidates(frame.target, inner).choose(design, among, start)
        else:
            link = transform.named(self.request.response, frame.target)
        origin = float(np.average(z := link(rows.y), weights=rows.repeats * kept))
        solution = Regression.on(design, Working(rows, z - origin, weights), start)
        return Fit(replace(self, link=link, origin=origin), {}).having({MEAN: solution})


def first_outliers(solution: Regression) -> Bools:
    """Find them in a first fit, whose weights are all 1. Student's weights may bring them back."""
    rows, z, even = solution.sample.rows, solution.sample.z, solution.sample.precision

    def without(left_out: Bools) -> Errors:
        working = Working(rows, z, np.where(left_out, FAINT, 1))
        rest = Regression.on(solution.design, working, solution.tuned.precision)
        return Errors.of_fit(rest, even, left_out)

    return outliers(Errors.of_fit(solution, even, even < 0), z, without, for_good=False)


def _least_scale(solution: Regression) -> float:
    """Where a fit is exact but for the last digit, most errors are 0 and the rest are one step."""
    z, sd = solution.sample.z, np.sqrt(solution.eta.total_variance)
    steps = np.diff(values := np.unique(z))
    step = np.median(steps) if 1 < len(values) < len(z) / 2 else 0
    digit = steps.min() if not step and steps.min(initial=np.inf) < sd / 100 else 0
    missed = min(digit, np.quantile(np.abs(z - solution.fitted), 0.9))
    return float(max(_EXACT * sd, _OF_STEP * step, missed))


def _rounding(link: Response, solution: Regression) -> Floats | float:
    """Return the variance from recording the target in steps. Else ties look like no noise."""
    rows, values = solution.sample.rows, np.unique(solution.sample.rows.y)
    if len(values) > rows.repeats.sum() / 5:  # ties are too few to mislead
        return 0.0
    half = np.median(np.diff(values)) / 2
    below, above = np.maximum(rows.y - half, values[0]), np.minimum(rows.y + half, values[-1])
    variance = (2 * half * (link(above) - link(below)) / (above - below)) ** 2 / 12
    # Errors smaller than rounding would leave show that the steps are exact.
    return np.asarray(variance * (middle(variance, rows.weights) < rows.mean(solution.squares)))


def _are_alike(before: Regression, after: Regression, kept: Bools) -> bool:
    """Return whether θ has moved by under a twentieth of the noise's variance."""
    rows, z = after.sample.rows, after.sample.z
    (old, both), (_, new) = np.cov(before.sample.z, z, aweights=rows.repeats * kept, ddof=0)
    return bool(new - both**2 / old < 0.05 * middle((z - after.fitted) ** 2, rows.weights))
