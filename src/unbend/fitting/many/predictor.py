"""Many curves as the predictor of a model. Each row says which unit it follows.

After the units of the posterior, a population has one more for each level: a subject never met.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from unbend.arrays import Encoded, Floats
from unbend.bases.response import Response
from unbend.driver.curve import MeanPredictor
from unbend.driver.predictor import MEAN, Forecast
from unbend.fitting.many.posterior import OfPopulation, Posterior
from unbend.fitting.model import FittedModel
from unbend.frames.features import Features
from unbend.solve.stacked import dot, times
from unbend.tables.observation import CURVE


@dataclass(frozen=True)
class ManyPredictor(MeanPredictor):
    posterior: Posterior

    @property
    def features(self) -> Features:  # type: ignore[override]
        return self.posterior.fit.features

    @property
    def link(self) -> Response:  # type: ignore[override]
        link: Response = self.posterior.fit.family.link
        return link

    @cached_property
    def dispersion(self) -> float:  # type: ignore[override]
        return float(np.median(self.posterior.variance[self.posterior.fit.fitted]))

    @cached_property
    def dof(self) -> float:  # type: ignore[override]
        return float(
            np.quantile(self.posterior.dof[self.posterior.fit.fitted], 0.5, method="lower")
        )

    @cached_property
    def units(self) -> tuple[Floats, Floats, Floats]:
        """Each unit's point, covariance and noise over the `dispersion`.

        All the rows of a distribution have one `dof`. So a unit that has fewer is widened, to give
        the same 95% interval.
        """
        posterior, fit = self.posterior, self.posterior.fit
        widening = self._widening(posterior.dof) if fit.is_gaussian else np.ones(len(posterior.dof))
        points, covariance = posterior.points, posterior.covariance * widening
        noise = posterior.variance / self.dispersion * widening
        if not isinstance(posterior, OfPopulation):
            return points, covariance, noise
        assert fit.population
        few, typical = posterior.between_dof, slice(fit.n_curves, None)
        spread = fit.population.covariance[..., None] * (1 + 1 / few)
        new = (covariance[..., typical] + spread) * self._widening(np.array([min(few, self.dof)]))
        return (
            np.hstack([points, points[:, typical]]),
            np.dstack([covariance, new]),
            np.r_[noise, noise[typical]],
        )

    @property
    def model(self) -> FittedModel:
        fit = self.posterior.fit
        return FittedModel(fit.features.schema, fit.family, {MEAN: self}, fit.rows, len(fit.rows))

    @np.errstate(all="ignore")
    def law(self, x: Encoded) -> Floats:
        return self._at(x, False)[0]

    @np.errstate(all="ignore")
    def on_own_scale(self, x: Encoded) -> tuple[Floats, Floats]:
        """Return each row's curve, and its variance by linearisation."""
        mean, slopes = self._at(x, True)
        covariance = self.units[1].take(np.nan_to_num(x[CURVE]).astype(np.int64), axis=2)
        return mean, dot(slopes, times(covariance, slopes)).clip(0) + 0 * mean

    def forecast(self, x: Encoded) -> Forecast:
        noise = self.units[2][np.nan_to_num(x[CURVE]).astype(np.int64)]
        return self.linked(*self.on_own_scale(x))._replace(noise=noise)

    def _at(self, x: Encoded, slopes: bool) -> tuple[Floats, Floats]:
        points = self.units[0].take(np.nan_to_num(x[CURVE]).astype(np.int64), axis=1)
        inputs = np.array(self.features.expand(x))
        mean, each = self.posterior.fit.coordinates.at(inputs, points, slopes)
        gradient = np.nan_to_num([slope + 0 * x[CURVE] for slope in each], posinf=0, neginf=0)
        return mean + 0 * (mean + x[CURVE] + points.sum(axis=0) + inputs.sum(axis=0)), gradient

    def _widening(self, dof: Floats) -> Floats:
        values, which = np.unique(np.nan_to_num(dof, nan=1, posinf=np.inf), return_inverse=True)
        return np.asarray((stdtrit(values, 0.975) / stdtrit(self.dof, 0.975))[which] ** 2)
