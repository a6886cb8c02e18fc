"""One sum of terms, in a model that may have several."""

from dataclasses import dataclass
from typing import Any

from unbend.answers.variation import group_sds
from unbend.arrays import Floats
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.fitting.additive.model import AdditiveFit
from unbend.models.term import Terms
from unbend.tables.applying import on_rows


@dataclass(frozen=True, repr=False)
class Part:
    """η = intercept + Σ terms, for one class or for one half of a hurdle.

    Example:
        >>> import numpy as np, unbend
        >>> rng = np.random.default_rng(0)
        >>> x = rng.uniform(0, 1, 2000)
        >>> cost = (rng.random(2000) < 0.3) * rng.lognormal(2 * x, 0.5)
        >>> size = unbend.fit({"x": x}, cost, family="hurdle").parts["size"]
        >>> np.diff(size.terms["x"]([0.25, 0.75])).round(1)
        array([1.])
    """

    _state: AdditiveFit
    _name: str

    @property
    def _eta(self) -> LinearPredictor:
        return self._state.reported[self._name]

    @property
    def intercept(self) -> float:
        return self._state.family.origin_of(self._name) + self._eta.intercept

    @property
    def terms(self) -> Terms:
        return Terms.of(self._eta)

    @property
    def interactions(self) -> list[tuple[str, ...]]:
        return self._eta.design.pairs

    @property
    def group_sd(self) -> dict[str, float]:
        by_column = group_sds(self._state, self._name)
        index = self._state.schema.index
        first, *others = [g.column for g in index.named or index.groupings] or [""]
        sds = {} if others else by_column.pop(first, {})
        return sds | {
            column if key == "intercept" else f"{column}:{key}": sd
            for column, by_key in by_column.items()
            for key, sd in by_key.items()
        }

    def transform(self, data: Any) -> Floats:
        """Return each term's effect on each row, as rows by terms."""
        return on_rows(self._state.schema, data, self._eta.terms, len(self._eta.effects)).T

    def facts(self) -> dict[str, Any]:
        names = "intercept", "interactions", "group_sd"
        return {name: getattr(self, name) for name in names} | {"terms": self.terms.facts()}

    def __repr__(self) -> str:
        return f"<Part with the terms {[*self.terms]}>"
