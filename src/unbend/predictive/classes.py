"""Distributions over classes: two, several in order, or several with no order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unbend.arguments import probabilities
from unbend.arrays import Floats, Ints
from unbend.columns.labels import Label
from unbend.errors import InputError, listed
from unbend.predictive.discrete import Discrete


@dataclass(frozen=True, repr=False)
class Ordered(Discrete):
    """A probability for each class. Its values are the classes if those are rising numbers, and
    otherwise their places: 0, 1, 2, … Where a method takes `y`, that may hold the classes.

    Example:
        >>> grades = Ordered(np.array([[0.2, 0.5, 0.3]]), ("low", "fair", "high"))
        >>> grades.cdf("fair"), grades.median()
        (array([0.7]), array([1.]))
    """

    table: Floats  # rows by classes
    given: tuple[Label, ...] = ()

    def __len__(self) -> int:
        return len(self.table)

    @property
    def probabilities(self) -> Floats:
        return self.table.copy()

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        return self.given or tuple(range(self.table.shape[1]))

    @cached_property
    def values(self) -> Floats:
        if not any(isinstance(label, str) for label in self.classes):
            values = np.array(self.classes, float)
            if np.all(np.diff(values) > 0):
                return values
        return np.arange(float(len(self.classes)))

    def mean(self) -> Floats:
        return self.table @ self.values

    def var(self) -> Floats:
        return np.asarray(np.sum(self.table * (self.values - self.mean()[:, None]) ** 2, axis=1))

    def ppf(self, q: Any) -> Floats:
        return self.values[self._places(q)]

    def cdf(self, y: Any) -> Floats:
        return self._sum(np.less_equal, y)

    def sf(self, y: Any) -> Floats:
        return self._sum(np.greater, y)

    def pmf(self, y: Any) -> Floats:
        return self._sum(np.equal, y)

    @np.errstate(divide="ignore")
    def logpmf(self, y: Any) -> Floats:
        return np.log(self.pmf(y))

    def prediction(self) -> Any:
        return self._named(self.table.argmax(axis=1))

    def summary(self, quantiles: Mapping[str, float]) -> dict[str, Any]:
        return {name: self._named(self._places(q)) for name, q in quantiles.items()}

    def columns(self) -> dict[str, Any]:
        chances = {f"p_{name}": p for name, p in zip(self.classes, self.table.T, strict=True)}
        likeliest = np.array(self.classes)[self.table.argmax(axis=1)]
        return {"class": likeliest, **chances}

    def _named(self, places: Ints) -> Any:
        mixed = len({isinstance(label, str) for label in self.classes}) > 1
        return np.array(self.classes, object if mixed else None)[places]

    def _places(self, q: Any) -> Ints:
        cumulative = self.table.cumsum(axis=1)[:, :-1]
        return np.asarray(np.sum(probabilities(q)[..., None] > cumulative, axis=-1))

    def _sum(self, compare: Any, y: Any) -> Floats:
        y = self._coded(y)
        total = np.sum(self.table * compare(self.values, y[..., None]), axis=-1)
        return np.where(np.isnan(y), np.nan, total)

    def _coded(self, y: Any) -> Floats:
        if not self.given:
            return np.asarray(y, float)
        labels, codes = np.asarray(y, object), dict(zip(self.classes, self.values, strict=True))
        try:
            return np.reshape([codes[label] for label in labels.flat], labels.shape)
        except KeyError:
            if not any(isinstance(label, str) for label in labels.flat):
                return labels.astype(float)
        raise InputError(f"Give y as the classes ({listed(self.classes)}), or as their places.")


class Bernoulli(Ordered):
    """For each row, 1 if it is of the later of the two classes, and otherwise 0.

    Example:
        >>> coin = Bernoulli(np.array([[0.25, 0.75]]), ("no", "yes"))
        >>> coin.mean(), coin.pmf("no")
        (array([0.75]), array([0.25]))
    """

    values = np.arange(2.0)

    def prediction(self) -> Any:
        return self.mean()

    def summary(self, quantiles: Mapping[str, float]) -> dict[str, Any]:
        return Discrete.summary(self, quantiles)

    def residuals(self, y: Floats) -> Floats:
        """Deviance residuals."""
        return np.asarray(np.copysign(np.sqrt(-2 * self.logpmf(y)), self._coded(y) - 0.5))


class Unordered(Ordered):
    """Classes with no order. The interval at a level is the fewest classes that hold so much."""

    def measured(self, y: Floats) -> Floats:
        return np.asarray(y[:, None] == self.values, float)

    def summary(self, quantiles: Mapping[str, float]) -> dict[str, Any]:
        return {}

    def holds(self, y: Floats, levels: Floats) -> Floats:
        likelier = np.sum(self.table * (self.table > self.pmf(y)[:, None]), axis=1)
        return np.asarray(likelier[:, None] < levels, float)

    def squared_errors(self, y: Floats) -> Floats:
        """Return Brier's score for each row."""
        return np.asarray(np.sum(self.table**2, axis=1) - 2 * self.pmf(y) + 1).clip(0)

    def residuals(self, y: Floats) -> Floats:
        return np.asarray(np.sqrt(-2 * np.minimum(self.logpmf(y), 0)))
