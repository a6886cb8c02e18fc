"""The remainder: what the sum of terms leaves of a continuous target, learned from nearby rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.family import Fold
from unbend.driver.irls import Fit
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN
from unbend.fitting.additive.nearest import Field, Process, Sites
from unbend.fitting.checks.holdout import HeldOut, Split
from unbend.frames.rows import Rows
from unbend.likelihoods.continuous.width import optimism, width
from unbend.predictive.student import Predictive
from unbend.solve import student
from unbend.tables.survey import SAMPLE_ROWS
from unbend.terms.coordinates import Coordinates

_CHECKED = 1500  # rows of each fold: together they tell the width to 1%
_FEWEST_ROWS = 50
_WILD = 6.0  # spreads: a neighbour's residual counts as no more

Predictors = Mapping[str, Any]  # of `LinearPredictor`s


@dataclass(frozen=True)
class Remainder:
    """θ(y) = origin + η + g(x) + noise, where g is a Gaussian process on the kept rows' residuals.

    With no `process`, nothing was found, and g is 0. Each `family` below is a `Continuous`.
    """

    coordinates: Coordinates
    kept: Rows  # whose target is θ(y) - origin, less any drift
    process: Process | None = None
    width: float = 1.0
    tail_dof: float = np.inf
    share: float = 0.0  # of the noise's variance, that g explained on held-out rows
    _fields: dict[int, Any] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def fitted(
        cls,
        family: Any,
        fit: Fit[Any, Regression],
        final: Predictors,
        folds: Sequence[Fold],
        splits: Sequence[Split],
        seed: int,
    ) -> tuple[Self, HeldOut | None]:
        """Return it, and what it says of held-out rows if the rows are independent and it helps.

        The `splits` keep rows of one group, or of one period, from being each other's neighbours.
        """
        solution, eta = fit.solutions[MEAN], final[MEAN]
        rows, unit = solution.sample.rows, np.sqrt(eta.dispersion)
        z = solution.eta.sum(rows.x) + solution.sample.z - solution.fitted
        blank = cls(
            Coordinates.of(eta.fixed_effects, rows.x), Rows(np.arange(len(z)), rows.x, z, None)
        )
        nothing = replace(blank, kept=blank.kept.take(slice(0))), None
        if len(rows) < _FEWEST_ROWS:
            return nothing
        trials, tested = [], []
        for k, split in enumerate(splits):
            step = slice(None, None, len(split.test) // _CHECKED + 1)
            if not len(test := split.test[step]):
                continue
            without = folds[k].eta if folds else final
            tested.append(some := rows.take(test, split.repeats[step] if folds else None))
            sites = blank._sites(family, without, eta)
            variances = without[MEAN].forecast(some.x).variance / unit**2
            wanted = sites.take(test)._replace(variances=variances)
            if not folds:  # as if each had been left out
                sizes = np.sqrt(solution.squares[test]) / unit
                wanted = wanted._replace(residuals=np.copysign(sizes, wanted.residuals))
            others = np.delete(np.arange(len(rows)), split.test)
            trials.append((_tamed(sites.take(others)), wanted, some.repeats))
        process, held = Process.fitted(trials, seed), Rows.stack(tested)
        means, variances = np.hstack([Field(process, known)(wanted) for known, wanted, _ in trials])
        wanted = Sites(*map(np.concatenate, zip(*(trial[1] for trial in trials), strict=True)))
        repeats, errors = held.repeats, wanted.residuals - means
        if not _helps(wanted, means, repeats):
            return nothing
        factor, dof = width(errors**2 / variances, repeats, np.inf, family.request.heavy_tails)
        n_choices = family.n_choices(fit, folds) + len(process.scales) + len(process.shape)
        factor *= optimism(n_choices, rows.repeats.sum())
        share = max(1 - repeats @ errors**2 / (repeats @ wanted.residuals**2), 0)
        remainder = replace(blank, process=process, width=factor, tail_dof=dof, share=share)
        if not folds:
            return remainder, None
        parameters = np.array([family.link(held.y) - unit * errors, unit * np.sqrt(variances)])
        return remainder, HeldOut.of(
            family, held, remainder.distribution(family, parameters, final)
        )

    def parameters(self, family: Any, x: Encoded, eta: Predictors) -> Floats:
        forecast, dispersion = eta[MEAN].forecast(x), eta[MEAN].dispersion
        sites = self._placed(family, x, eta, eta[MEAN])
        mean, variance = self._field(family, eta)(
            sites._replace(variances=forecast.variance / dispersion)
        )
        # What a new group or a long forecast adds is as wide as it was.
        usual = dispersion * sites.spreads**2 * np.minimum(forecast.noise, 1)
        further = (family.noise_variance(x, forecast, eta) - usual).clip(0)
        variance = dispersion * variance + further * (family.width / self.width) ** 2
        return np.array([family.origin + forecast.mean + dispersion**0.5 * mean, np.sqrt(variance)])

    def distribution(self, family: Any, parameters: Floats, eta: Predictors) -> Predictive:
        dof = max(min(eta[MEAN].dof, self.tail_dof), student.FEWEST_DOF)
        return Predictive(
            parameters[0], self.width * parameters[1], dof, family.link, family.highest
        )

    def with_rows(self, family: Any, eta: Predictors, rows: Rows, n_old: int, n_new: int) -> Self:
        """Return it with a sample of an update's rows among those that it keeps."""
        if self.process is None:
            return self
        z = family.link(rows.y) - family.origin - eta[MEAN](rows.x) + eta[MEAN].sum(rows.x)
        return replace(self, kept=self.kept.mixed(n_old, replace(rows, y=z), n_new, SAMPLE_ROWS))

    def with_only_its_columns(self, eta: Predictors) -> Self:
        """Return it without the columns that only named its rows' groups and times."""
        terms = (
            term
            for part in eta.values()
            for term in part.design.terms
            if term is not part.design.drift
        )
        used = {name for term in terms for name in term.columns}
        return replace(
            self, kept=replace(self.kept, x={k: x for k, x in self.kept.x.items() if k in used})
        )

    def _placed(self, family: Any, x: Encoded, eta: Predictors, whole: LinearPredictor) -> Sites:
        """The sum of the terms is one more coordinate. The fit to the `whole` sets the units."""
        total, size = eta[MEAN].sum(x), np.sqrt(whole.variances.sum() + whole.dispersion)
        points = np.column_stack([self.coordinates(x), (total / size).clip(-1e3, 1e3)])
        return Sites(points, np.sqrt(family.ratio(x, total, eta)), -total, 0 * total)

    def _sites(self, family: Any, eta: Predictors, whole: LinearPredictor) -> Sites:
        sites = self._placed(family, self.kept.x, eta, whole)
        return sites._replace(residuals=(self.kept.y + sites.residuals) / np.sqrt(whole.dispersion))

    def _field(self, family: Any, eta: Predictors) -> Any:
        """It is made at first use, and holds on to its η so that no other can have that id."""
        assert self.process is not None
        if (key := id(eta[MEAN])) not in self._fields:
            sites = _tamed(self._sites(family, eta, eta[MEAN]))
            self._fields[key] = Field(self.process, sites), eta[MEAN]
        return self._fields[key][0]


def _tamed(sites: Sites) -> Sites:
    most = _WILD * sites.spreads
    return sites._replace(residuals=sites.residuals.clip(-most, most))


def _helps(wanted: Sites, means: Floats, repeats: Floats) -> bool:
    """Held-out errors must fall by three standard errors, since the scales were fitted on them."""
    before, after = np.hypot([wanted.residuals, wanted.residuals - means] / wanted.spreads, 1)
    gains, weights = np.log(before / after), repeats / repeats.sum()
    gain = weights @ gains
    return bool(gain > max(3 * np.sqrt(weights**2 @ (gains - gain) ** 2), 0.002))
