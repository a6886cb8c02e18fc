"""What users ask a model about, in their own units, and how that answers to a change in η."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.family import Family
from unbend.driver.irls import Etas
from unbend.driver.posterior import Forecast, LinearPredictor
from unbend.errors import InputError, listed
from unbend.fitting.additive.pipeline import AdditiveFit
from unbend.predictive.distribution import Distribution
from unbend.tables.variable import Variable
from unbend.terms.term import Effect

Forecasts = Mapping[str, Forecast]  # by part


@dataclass(frozen=True)
class Question:
    """The probability of some classes or, with none, the mean: for a lifetime, the median."""

    gam: AdditiveFit
    classes: tuple[int, ...] = ()  # their places

    @classmethod
    def of(cls, gam: AdditiveFit, of_class: Any) -> Self:
        name, classes = gam.schema.target.name, gam.classes
        if of_class is None and len(classes) <= 2:
            return cls(gam, (1,) * len(gam.schema.target.labels[1:]))
        if not classes:
            raise InputError(f"The target {name!r} has no classes. Leave `of_class` out.")
        place = -1 if of_class is None else Variable(name, "level", classes).read([of_class])[0]
        if place < 0:
            raise InputError(
                f"Give `of_class`, the class of {name!r} whose probability you want: one of "
                f"{listed(classes, 12)}."
            )
        return cls(gam, (int(place),))

    def name(self, k: int = 0) -> str:
        """Of answer k, such as 'mean price'."""
        target = self.gam.schema.target
        if not self.classes:
            return f"{self.gam.family.centre} {target.name}"
        if not target.labels:
            return f"probability that a trial {('fails', 'counts')[self.classes[k]]}"
        return f"probability that {target.name} is {target.show(self.classes[k])}"

    def __call__(self, x: Encoded, family: Family | None = None) -> Floats:
        """Answers by rows. Unless a family is given, they leave out any remainder."""
        family, eta = family or self.gam.family.readable, self.gam.eta
        return self._answers(family.distribution(family.locate(x, eta), eta))

    def forecasts(self, x: Encoded) -> dict[str, Forecast]:
        """Each η, without any term of a column that the family works out for itself."""
        return {
            part: eta.forecast(x)
            if part in self.gam.family.parts
            else Forecast(
                sum((own(x) for own in given(eta, x)), _zeros(x) + eta.intercept), _zeros(x)
            )
            for part, eta in self.gam.eta.items()
        }

    def at(self, x: Encoded, forecasts: Forecasts, family: Family | None = None) -> Floats:
        """The answers if each η were as given."""
        return self._answers(self.distribution(x, forecasts, family))

    def distribution(
        self, x: Encoded, forecasts: Forecasts, family: Family | None = None
    ) -> Distribution:
        held = {part: _Held(eta, forecasts[part], x) for part, eta in self.gam.eta.items()}
        family, eta = (family or self.gam.family.readable).unconstrained, cast(Etas, held)
        return family.distribution(family.locate(x, eta), eta)

    def _answers(self, predicted: Distribution) -> Floats:
        if self.classes:
            return predicted.probabilities.T[[*self.classes]]
        return (predicted.median() if self.gam.family.centre == "median" else predicted.mean())[
            None
        ]


def given(eta: LinearPredictor, x: Encoded) -> list[Effect]:
    """The terms whose columns these rows have."""
    return [effect for effect in eta.effects if x.keys() >= {*effect.term.columns}]


def _zeros(x: Encoded) -> Floats:
    return np.zeros(len(next(iter(x.values()))))


class _Held:
    """Stands in for a linear predictor whose forecast for the rows x is given."""

    def __init__(self, eta: LinearPredictor, forecast: Forecast, x: Encoded) -> None:
        self.eta, self.held = eta, forecast
        self.derived = [own for own in eta.effects if not x.keys() >= {*own.term.columns}]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.eta, name)

    def __call__(self, x: Encoded) -> Floats:
        return sum((effect(x) for effect in self.derived), self.held.mean)

    def forecast(self, x: Encoded) -> Forecast:
        return self.held._replace(mean=self(x))

    def moments(self, x: Encoded) -> Floats:
        return np.array([self(x), self.held.variance + self.held.between])
