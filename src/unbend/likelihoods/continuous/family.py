"""The continuous likelihood, whose own parameters are θ, the spread, the tails and the width."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from unbend.arrays import Bools, Encoded, Floats, Record
from unbend.bases.building import clip, exp
from unbend.bases.expression import Node, apply, node
from unbend.bases.quantiles import are_far, distinct, middle
from unbend.bases.response import IDENTITY, Polyline, Response
from unbend.driver.family import Asked, Family, Request
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.posterior import Forecast, LinearPredictor
from unbend.driver.regression import Regression, Working
from unbend.errors import InputError
from unbend.fitting.additive.outliers import FAINT, lone_row
from unbend.fitting.checks.validation import LEVEL, Folds, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.continuous import transform, wording
from unbend.likelihoods.continuous.monotone import Move, monotone_along
from unbend.likelihoods.continuous.spread import SPREAD, Noise, with_spread
from unbend.likelihoods.continuous.width import optimism, width
from unbend.predictive.distribution import Distribution
from unbend.predictive.student import Predictive
from unbend.solve import student
from unbend.tables.variable import Variable
from unbend.terms.design import Design


@dataclass(frozen=True)
class Continuous(wording.Wording, Family):
    """θ(y) = origin + η + width · √(dispersion · ratio(x) + var η) · T."""

    name, expects, discrete, drifts = "continuous", "number", False, True
    may_have_remainder = True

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

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        return "holds numbers of many values" if frame.target.kind == "number" else None

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        if target.kind != "number":
            raise InputError(
                f"A continuous target holds numbers, and {target.name!r} does not. Give it as "
                "numbers, or leave `family` out."
            )
        return target

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        rows, median = frame.sample, f"predicted {frame.target.name}"
        while median in rows.x:
            median += "_"
        if distinct(rows.y, rows.weights)[1].max() > rows.repeats.sum() / 2:
            request = replace(request, heavy_tails=False)  # or all but the tie would be outliers
        if design.groups and design.groups.is_guessed:  # or θ would bend to draw them together
            design = Regression.on(design, Working(rows, rows.y - rows.mean(rows.y))).design
        own = cls(request, frame.target.high, median)
        fit = cls._transformed(own, frame, design)
        if request.heavy_tails and (lone := lone_row(fit.regressions[MEAN])).any():
            return cls._transformed(own, frame, design, ~lone, np.where(lone, FAINT, 1))
        return fit

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        """A row weighs less where the spread is wide, or where it lies far out in the tails."""
        z, mean = self.link(rows.y) - self.origin, eta[MEAN]
        if not (self.request.heavy_tails or SPREAD in eta):
            return Working(rows, z)
        errors, variances = mean.errors(rows.x, z)
        weights = 1 / self._ratio(rows.x, z - errors, eta)
        if self.request.heavy_tails:
            # At a series' start, or after a gap, the error is the drift's, whose tails are normal.
            noise = mean.dispersion / weights * np.maximum(variances, 1)
            weights *= self._trust(rows, errors, noise, mean)
        return Working(rows, z, None if np.all(weights == 1) else weights)

    def tolerance(self, part: str, eta: Etas) -> float:
        """A move of less than the noise makes no row an outlier, and pardons none."""
        return float(np.sqrt(eta[MEAN].dispersion)) if self.request.heavy_tails else np.inf

    def relinked(self, frame: ModelFrame, fit: Fit[Self]) -> Fit[Self]:
        found = fit.regressions[MEAN]
        if self.request.response != "auto" or self.settled:
            return fit
        kept = ~(self._far_errors(fit) & self.request.heavy_tails)  # or θ would bend to fit them
        weights, start = found.sample.weights, found.tuned.precision
        new = self._transformed(frame, found.design, kept, weights, start)
        own = replace(new.likelihood, settled=_alike(found, new.regressions[MEAN], kept))
        return replace(fit, likelihood=own).having(new.regressions)

    def refitted(self, frame: ModelFrame, fit: Fit[Self]) -> Fit[Self]:
        """The noise: its tails, and its spread."""
        own, rows, found, request = self, frame.sample, fit.regressions[MEAN], self.request
        directions = [each for each in frame.options.monotone.items() if each[0] in rows.x]
        own = replace(own, monotone=tuple(directions) * (own.link != IDENTITY))
        if not (request.spread or request.heavy_tails):
            return Fit(own, {}).having({MEAN: found})
        # A median that is over a tenth error would shift under the spread at each refit.
        doubt = (some := rows.thinned(1000)).mean(found.eta.forecast(some.x).variance)
        steady = np.cov(found.fitted, aweights=rows.weights, ddof=0) > 10 * doubt
        steady &= found.design.drift is None  # or it would depend on how far ahead a row is
        median = own.link.inverse(own.origin + found.fitted * (steady and not own.monotone))
        x = {**rows.x, own.median: median}
        errors = replace(rows, x=x, y=found.squares + _rounding(own.link, found))
        noise = Fit(even := Noise.of(errors, np.zeros(len(rows)), request.heavy_tails), {})
        if request.spread:
            last = Fit(self.noise, fit.eta)
            heavy, rivals = request.heavy_tails, [name for name, _ in own.monotone]
            # Where the fit leans on a row, its error tells more of the curve than of the noise.
            free = np.broadcast_to(1 - found.leverage, len(rows))
            errors = replace(errors, weights=rows.repeats * free / rows.mean(free))
            noise = with_spread(frame, errors, heavy, even, last, rivals) or noise
        # The next weights judge the errors by the noise's own variance, which outliers do not sway,
        # less the share of it that the fit has taken up.
        variance = noise.likelihood.variance * found.eta.dof / found.sums.gram.count
        mean = replace(found.eta.scaled(variance / found.eta.dispersion), dispersion=variance)
        own = replace(own, noise=noise.likelihood)
        return Fit(own, {MEAN: mean, **noise.eta}, {MEAN: found, **noise.regressions})

    def log_evidence(self, rows: Rows, fit: Fit[Self]) -> float:
        """In the target's units, as if the weights were known. Gross outliers are left out."""
        found = fit.regressions[MEAN]
        trust = found.sample.precision * self._ratio(rows.x, found.fitted, fit.eta)
        each = np.log((self.link.slope(rows.y) * np.sqrt(found.sample.precision)).clip(1e-300))
        mean = np.average(each, weights=rows.repeats * (trust > trust.max() / 100))
        return float(found.log_evidence + mean * rows.repeats.sum())

    @property
    def inflation(self) -> float:
        """Under Student's t a row tells less than its weight says: (dof + 1) / (dof + 3) of it."""
        return 1 + 2 / (1 + self.noise.dof)

    def including(self, old: Variable, new: Variable, place: str) -> Self:
        """The floor at 0 is lifted if the new rows go below it, and θ allows."""
        if new.low > 0 or not self.link.positive:
            link = replace(self.link, censored=self.link.censored and new.low >= 0)
        elif self.link.is_identity and old.low >= self.link.ends[0]:
            link = replace(IDENTITY, censored=new.low == 0)
        else:
            raise InputError(
                f"{new.name!r} is {new.low:g} at {place}, and the model's response is for a "
                "positive target. Correct the row, or fit again with all the rows."
            )
        return replace(self, link=link, highest=new.high)

    @property
    def n_parameters(self) -> int:
        return 2 + bool(self.monotone)

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        """The centre of θ(y), its scale before `width`, and the mean if that is to be monotone."""
        found, means = eta[MEAN].forecast(x), partial(self._means, x, eta)
        located = [self.origin + found.mean, np.sqrt(found.variance + self._noise(x, found, eta))]
        spread = {own.term.name: own for own in eta[SPREAD].effects} if SPREAD in eta else {}
        for effect in eta[MEAN].effects:
            name = effect.term.name
            if name in spread and (direction := dict(self.monotone).get(name)):
                along = monotone_along(means, x, effect, spread[name], direction, self.link)
                return np.array([*located, along])
        return np.array([*located, means(0.0, 0.0)] if self.monotone else located)

    def distribution(self, located: Floats, eta: Etas, classes: object = ()) -> Predictive:
        centre, scale, *means = located
        known = self._dof(eta), self.link, self.highest
        return Predictive(centre, self.width * scale, *known, *means)

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        """The mean is not made to keep a `monotone` direction."""
        mean, variance, between = ask(MEAN)
        centre, noise = self.origin + mean, node(eta[MEAN].dispersion)
        if SPREAD in eta:
            x = ask.x.having(self.median, self.link.expressed(centre))
            log_sd = clip(ask.forecast(SPREAD, x).mean, *self.noise.limits)
            noise = noise / self.noise.typical * exp(2 * log_sd)
        noise = noise + between / self._reach(eta) ** 2
        scale, plain = (self.width * apply("sqrt", own) for own in (variance + noise, noise))
        like = self.distribution(np.zeros((2, 0)), eta)
        return like.expressed(centre, scale, plain if self.monotone else scale, ask.quantiles)

    def calibrated(
        self, fit: Fit[Self], final: Etas, folds: Folds | None
    ) -> tuple[Self, list[Distribution]]:
        found = fit.regressions[MEAN]
        rows, predicted = found.sample.rows, list[Distribution]()
        if folds is None:  # each row's error from the rest of its group, or from its past
            noise = found.eta.dispersion * self._ratio(rows.x, found.fitted, fit.eta)
            errors = [(found.squares / noise, rows.repeats)]
        else:
            each = zip(folds.rows, folds.located, strict=True)
            errors = [(((self.link(r.y) - at[0]) / at[1]) ** 2, r.repeats) for r, at in each]

        widened = partial(self._widened, fit.eta[MEAN].dof)
        for k, located in enumerate(folds.located if folds else []):
            others = widened(errors[:k] + errors[k + 1 :])
            predicted.append(others.distribution(located[:2], fit.eta))
        own, factor = widened(errors), optimism(self.n_choices(fit, folds), rows.repeats.sum())
        if folds and rows.copies is not None:  # the bands count every copy, but intervals must not
            some, once = rows.thinned(1000), {**fit.eta, MEAN: found.eta}
            factor *= some.mean(self.locate(some.x, once)[1] / self.locate(some.x, final)[1])
        return replace(own, width=own.width * factor), predicted

    def n_choices(self, fit: Fit[Self], folds: Folds | None) -> int:
        """Choosing a pair or a spread counts as five parameters, and a free θ has about ten."""
        design = fit.eta[MEAN].design
        choices = len(design.blocks) * (not (folds and folds.retuned)) + 5 * len(design.pairs)
        choices += 10 * isinstance(self.link.core, Polyline)
        return choices + (5 + len(fit.eta[SPREAD].design.blocks) if SPREAD in fit.eta else 0)

    @property
    def unconstrained(self) -> Self:
        return replace(self, monotone=()) if self.monotone else self

    def doubted(self, count: float) -> list[Self]:
        return [replace(self, width=self.width * (1 + (2 * count / self.inflation) ** -0.5))]

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        far = frame.sample.numbers[self._far_errors(fit)].tolist()
        places = [frame.source.table.place(row) for row in far[:5]]
        discounted = self.request.heavy_tails and fit.eta[MEAN].design.drift is None
        told = wording.far_errors(frame.target.name, places, len(far), discounted)
        return told + wording.cautions(frame, held)

    def record(self) -> Record:
        return {
            "transform": transform.record(self.link),
            "origin": self.origin,
            "highest": self.highest,
            "median_column": self.median,
            "weight_dof": self.noise.dof if self.request.heavy_tails else None,
            "spread_limits": self.noise.limits,
            "spread_typical": self.noise.typical,
            "width": self.width,
            "tail_dof": self.tail_dof,
            "monotone_mean": self.monotone,
        }

    @classmethod
    def restored(cls, record: Record) -> Self:
        dof, (low, high) = record["weight_dof"], record["spread_limits"]
        return cls(
            Request(heavy_tails=dof is not None),
            record["highest"],
            record["median_column"],
            transform.restored(record["transform"]),
            record["origin"],
            Noise(1.0, dof or np.inf, (low, high), record["spread_typical"]),
            record["width"],
            record["tail_dof"],
            monotone=tuple(map(tuple, record.get("monotone_mean", ()))),
        )

    def _widened(self, dof: float, errors: list[tuple[Floats, Floats]]) -> Self:
        """With the width and tails that suit these squared scaled errors, and their repeats."""
        squares, repeats = np.hstack(errors)
        factor, tails = width(squares, repeats, dof, self.request.heavy_tails)
        return replace(self, width=factor, tail_dof=tails)

    def _dof(self, eta: Etas) -> float:
        return max(min(eta[MEAN].dof, self.tail_dof), student.FEWEST_DOF)

    def _noise(self, x: Encoded, found: Forecast, eta: Etas, wider: Move = 0.0) -> Floats:
        """The variance of a reading about η.

        The spread is that of one step, and evens out over many. A new group's effect is normal, so
        it is spared the width and the tails that the noise gets.
        """
        step = self._ratio(x, found.mean, eta, wider) * np.minimum(found.noise, 1)
        noise = eta[MEAN].dispersion * (step + np.maximum(found.noise - 1, 0))
        return np.asarray(noise + found.between / self._reach(eta) ** 2)

    def _reach(self, eta: Etas) -> float:
        return (
            self.width
            * student.critical_value(LEVEL, self._dof(eta))
            / student.critical_value(LEVEL, np.inf)
        )

    def _ratio(self, x: Encoded, centre: Floats, eta: Etas, wider: Move = 0.0) -> Floats:
        if SPREAD not in eta:
            return np.ones(len(centre))
        median = self.link.inverse(self.origin + centre)
        return self.noise.ratio(eta[SPREAD]({**x, self.median: median}) + wider)

    def _trust(self, rows: Rows, errors: Floats, noise: Floats, mean: LinearPredictor) -> Floats:
        """Student's weights. A large error may be the fault of η, as far as η is in doubt there."""
        squares = (errors / np.sqrt(noise)).clip(-1e150, 1e150) ** 2
        if mean.design.drift is None and len(far := np.flatnonzero(squares > 9)):
            x = rows.take(far).x
            excused = squares[far] / (1 + mean.moments(x)[1] / noise[far])
            # An error that is still gross is the row's own, and gets no say from its leverage.
            squares[far] = np.where(excused < 64, excused, squares[far])
            # Of a level that it has not met, η knows nothing yet.
            squares[far] *= sum(effect.unseen_variance(x) for effect in mean.effects) == 0
        return student.weights(squares, self.noise.dof)

    def _far_errors(self, fit: Fit[Self]) -> Bools:
        """The sample's rows whose errors lie past a gap from all the others."""
        found = fit.regressions[MEAN]
        rows, errors = found.sample.rows, found.sample.z - found.fitted
        return are_far(errors / np.sqrt(self._ratio(rows.x, found.fitted, fit.eta)), rows.weights)

    def _means(self, x: Encoded, eta: Etas, higher: Move, wider: Move) -> Floats:
        """With η and log sd so moved, and without η's variance, which no column keeps monotone."""
        mean = eta[MEAN]
        found = Forecast(mean(x), np.zeros(0)) if mean.design.independent else mean.forecast(x)
        variance = self._noise(x, found, eta, wider)
        variance += sum(
            effect.unseen_variance(x) for effect in mean.effects[: len(mean.design.terms)]
        )
        located = np.array([self.origin + found.mean + higher, np.sqrt(variance)])
        return self.distribution(located.reshape(2, -1), eta).mean().reshape(variance.shape)

    def _transformed(
        self,
        frame: ModelFrame,
        design: Design,
        kept: Bools | None = None,
        weights: Floats | None = None,
        start: Floats | None = None,
    ) -> Fit[Self]:
        """The fit under the θ that the `kept` rows choose, with the weights as they stand."""
        rows = frame.sample
        kept = np.ones(len(rows), bool) if kept is None else kept
        if self.request.response == "auto":
            inner = rows if kept.all() else rows.take(kept)
            among = None if weights is None else weights[kept]
            link, start = transform.Candidates(frame.target, inner).choose(design, among, start)
        else:
            link = transform.named(self.request.response, frame.target)
        origin = float(np.average(z := link(rows.y), weights=rows.repeats * kept))
        found = Regression.on(design, Working(rows, z - origin, weights), start)
        return Fit(replace(self, link=link, origin=origin), {}).having({MEAN: found})


def _rounding(link: Response, found: Regression) -> Floats | float:
    """The variance from recording the target in steps. Else ties look like no noise."""
    rows, values = found.sample.rows, np.unique(found.sample.rows.y)
    if len(values) > rows.repeats.sum() / 5:  # ties are too few to mislead
        return 0.0
    half = np.median(np.diff(values)) / 2
    below, above = np.maximum(rows.y - half, values[0]), np.minimum(rows.y + half, values[-1])
    variance = (2 * half * (link(above) - link(below)) / (above - below)) ** 2 / 12
    # Errors smaller than rounding would leave show that the steps are exact.
    return np.asarray(variance * (middle(variance, rows.weights) < rows.mean(found.squares)))


def _alike(before: Regression, after: Regression, kept: Bools) -> bool:
    """Whether θ has moved by under a twentieth of the noise's variance."""
    rows, z = after.sample.rows, after.sample.z
    (old, both), (_, new) = np.cov(before.sample.z, z, aweights=rows.repeats * kept, ddof=0)
    return bool(new - both**2 / old < 0.05 * middle((z - after.fitted) ** 2, rows.weights))
