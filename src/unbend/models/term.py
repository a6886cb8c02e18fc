"""One term of a model, as a function that users can call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from unbend.arguments import shaped_like, whole
from unbend.arrays import Floats
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.errors import InputError, no_such, warn
from unbend.tables.novelty import Novelty
from unbend.terms.term import Effect

Mode = TypeVar("Mode")


@dataclass(frozen=True, repr=False)
class FittedTerm:
    """The effect f(x) of one column, or f(x₁, x₂) of a pair, with mean 0 over the training rows.

    Example:
        >>> import unbend
        >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
        >>> term = unbend.fit(data, "y", response="identity").terms["x"]
        >>> term([2, 6]).round(1), term.closest
        (array([-4.,  4.]), 'identity')
    """

    _modes: Sequence[Effect]

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its column, or of its two."""
        return self._modes[0].term.columns

    @property
    def name(self) -> str:
        """Its key in `terms`: the column, or "a:b" for a pair."""
        return self._modes[0].term.name

    @property
    def importance(self) -> float:
        """var f / (the sum of all terms' variances and the noise's): a share, from 0 to 1."""
        return float(self._modes[0].importance)

    @property
    def pvalue(self) -> float | None:
        """The chance of so clear an effect if f were 0, given the other terms, groups and drift.

        It is None only for `ace` in a model file of format 1.
        """
        return None if np.isnan(pvalue := self._modes[0].pvalue) else pvalue

    @property
    def closest(self) -> str | None:
        """The g that has f near a + b g: "identity", "log", "sqrt", "square" or "reciprocal"."""
        effect = self._modes[0]
        return effect.term.closest(effect) if effect.is_clear else None

    @property
    def missing(self) -> float | None:
        """f where a number or a date is missing; None unless some training row was so."""
        return self._modes[0].missing

    def __call__(self, *x: Any, mode: int = 0) -> Floats:
        """f at the given values. `mode` picks among the solutions of `ace`, from 0."""
        return shaped_like(of_mode(self._modes, mode)(self._read(x)), x)

    def band(self, x: Any, level: float = 0.95, *, mode: int = 0) -> tuple[Floats, Floats]:
        """The lower and upper ends of f's pointwise interval.

        Args:
            x: The column's values. For a pair, (x₁, x₂).
            level: The probability that the interval holds f, at each x by itself.
            mode: Which solution of `ace`, from 0.
        """
        given = (x,) if len(self.columns) == 1 else tuple(x)
        _, lower, upper = of_mode(self._modes, mode).band(self._read(given), level)
        return shaped_like(lower, given), shaped_like(upper, given)

    def table(self, points: int = 50, level: float = 0.95, *, mode: int = 0) -> dict[str, Any]:
        """A look-up, as a dict of columns: the term's own, then "effect", "lower" and "upper".

        Args:
            points: How many values of a number or a date. Levels are all listed.
            level, mode: As for `band`.
        """
        effect = of_mode(self._modes, mode)
        x = effect.term.grid(whole("points", points, 2))
        table = {v.name: v.decode(x[v.name]) for v in effect.term.variables}
        for key, values in zip(("effect", "lower", "upper"), effect.band(x, level), strict=True):
            table[f"{key}_" if key in table else key] = values
        return table

    def __repr__(self) -> str:
        return f"<Term {self.name!r}, importance {self.importance:.3f}>"

    def _read(self, given: Sequence[Any]) -> dict[str, Floats]:
        variables = self._modes[0].term.variables
        if len(given) != len(variables):
            raise InputError(f"The term {self.name!r} takes one array for each of {self.columns}.")
        columns = [v.read(values) for v, values in zip(variables, given, strict=True)]
        if len({len(column) for column in columns} - {1}) > 1:
            raise InputError(f"The lengths differ: give {self.columns} the same number of values.")
        for variable, values in zip(variables, given, strict=True):
            warn(Novelty.of_values(variable, values).warnings())
        return dict(zip(self.columns, np.broadcast_arrays(*columns), strict=True))


class Terms(dict[str, FittedTerm]):
    """The terms by name, in the order of the columns that `transform` returns."""

    @classmethod
    def of(cls, *modes: LinearPredictor) -> "Terms":
        by_term = zip(*(eta.effects for eta in modes), strict=True)
        return cls((effects[0].term.name, FittedTerm(effects)) for effects in by_term)

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(no_such("term", str(name), self))

    def facts(self) -> dict[str, Any]:
        keys = "columns", "importance", "closest", "missing"
        return {
            name: {key: getattr(term, key) for key in keys}
            | {"table": term.table(12 if term.columns[1:] else 50), "pvalue": term.pvalue}
            for name, term in self.items()
        }


def of_mode(modes: Sequence[Mode], mode: int) -> Mode:
    return modes[whole("mode", mode, 0, len(modes) - 1)]
