"""What users ask a model about, in their own units, and how that answers to a change in η."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.family import Family
from unbend.driver.predictor import Assumed, Forecast, Predictor, n_rows
from unbend.errors import InputError, listed
from unbend.fitting.model import FittedModel
from unbend.predictive.distribution import Distribution
from unbend.tables.variable import Variable
from unbend.terms.term import Effect

Forecasts = Mapping[str, Forecast]  # by part


@dataclass(frozen=True)
class Question:
    """The probability of some classes or, with none, the mean: for a lifetime, the median."""

    model: FittedModel
    classes: tuple[int, ...] = ()  # their places
    of_mean: bool = False  # even for a lifetime
    quantile: float | None = None  # in place of the mean
    of_truth: bool = False  # whether η is taken as known, so that the answer has only the noise

    @classmethod
    def of(cls, model: FittedModel, of_class: Any) -> Self:
        name, classes = model.schema.target.name, model.classes
        if of_class is None and len(classes) <= 2:
            return cls(model, (1,) if model.schema.target.labels else ())
        if not classes:
            raise InputError(f"The target {name!r} has no classes. Leave `of_class` out.")
        place = -1 if of_class is None else Variable(name, "level", classes).read([of_class])[0]
        if place < 0:
            raise InputError(
                f"Give `of_class`, the class of {name!r} whose probability you want: one of "
                f"{listed(classes, 12)}."
            )
        return cls(model, (int(place),))

    def name(self, k: int = 0) -> str:
        """Return the name of answer k, such as 'mean price'."""
        target = self.model.schema.target
        if not self.classes:
            return f"{self.model.family.centre} {target.name}"
        if not target.labels:
            return f"probability that a trial {('fails', 'succeeds')[self.classes[k]]}"
        return f"probability that {target.name} is {target.show(self.classes[k])}"

    def __call__(self, x: Encoded, family: Family | None = None) -> Floats:
        """Return the answers by rows, without any remainder."""
        if self.of_truth:
            return self.at(x, self.forecasts(x))
        return self.answers((family or self.model.family).predictive(x, self.model.eta))

    @property
    def has_remainder(self) -> bool:
        return bool((remainder := getattr(self.model, "remainder", None)) and remainder.process)

    def forecasts(self, x: Encoded) -> dict[str, Forecast]:
        """Return each η, without any term of a column that the family works out for itself."""
        forecasts, zeros = {}, np.zeros(n_rows(x))
        for part, eta in self.model.eta.items():
            if part in self.model.family.parts:
                forecasts[part] = eta.forecast(x)
                if self.of_truth:
                    forecasts[part] = known(eta, forecasts[part].mean)
            else:
                values = (effect(x) for effect in given(eta, x))
                forecasts[part] = Forecast(sum(values, zeros + eta.intercept), zeros)
        return forecasts

    def at(self, x: Encoded, forecasts: Forecasts, family: Family | None = None) -> Floats:
        """Return the answers if each η were as given."""
        return self.answers(self.distribution(x, forecasts, family))

    def distribution(
        self, x: Encoded, forecasts: Forecasts, family: Family | None = None
    ) -> Distribution:
        assumed: Any = {
            part: Assumed(eta, forecasts[part], [e for e in eta.effects if not _is_given(e, x)])
            for part, eta in self.model.eta.items()
        }
        return (family or self.model.family).unconstrained.predictive(x, assumed)

    def answers(self, predicted: Distribution) -> Floats:
        if self.classes:
            return predicted.probabilities.T[[*self.classes]]
        if self.quantile is not None:
            return predicted.ppf(self.quantile)[None]
        of_mean = self.of_mean or self.model.family.centre == "mean"
        return (predicted.mean() if of_mean else predicted.median())[None]


def known(eta: Any, values: Floats) -> Forecast:
    """Return the forecast of an η that is known to have these values, with any drift in them."""
    drift = eta.design.drift
    white = drift.process.white if drift and not drift.latent else 1.0
    return Forecast(values, 0 * values, 0.0, white)


def given(eta: Predictor, x: Encoded) -> list[Effect]:
    """Return the terms whose columns these rows have."""
    return [effect for effect in eta.effects if _is_given(effect, x)]


def _is_given(effect: Effect, x: Encoded) -> bool:
    return x.keys() >= {*effect.term.columns}
