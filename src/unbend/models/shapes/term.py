"""One term of a model, as a function that users can call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.special import stdtrit

from unbend.arguments import shaped_like, tails, whole
from unbend.arrays import Floats
from unbend.bases.spline import Spline
from unbend.bases.tensor import Tensor
from unbend.errors import InputError, no_such, warn
from unbend.models.shapes.surface import Surface
from unbend.solve.closest import closest
from unbend.tables.novelty import Novelty
from unbend.tables.variable import Variable


@dataclass(frozen=True, repr=False)
class Term:
    """The effect f(x) of one column, or f(x₁, x₂) of a pair, with mean 0 over the training rows.

    Example:
        >>> import unbend
        >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
        >>> term = unbend.fit(data, "y", response="identity").terms["x"]
        >>> term([2, 6]).round(1), term.closest
        (array([-4.,  4.]), 'identity')
    """

    _surfaces: Sequence[Surface]  # one for each mode
    _index: int
    _variables: tuple[Variable, ...]
    _marks: Mapping[str, Floats]

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its column, or of its two."""
        return tuple(variable.name for variable in self._variables)

    @property
    def name(self) -> str:
        """Its key in `terms`: the column, or "a:b" for a pair."""
        return ":".join(self.columns)

    @property
    def importance(self) -> float:
        """var f / (the sum of all terms' variances and the noise's): a share, from 0 to 1."""
        surface = self._surfaces[0]
        return float(self._variance / (surface.variances.sum() + surface.noise))

    @cached_property
    def closest(self) -> str | None:
        """ "identity", "log", "sqrt", "square" or "reciprocal", if f is close to a + b times it."""
        if len(self._variables) > 1 or self.name not in self._marks or not self._is_clear:
            return None
        if self._is_flat:
            return None
        x = self._marks[self.name]
        name = closest(x, self._at({self.name: x}))
        return name if self._variables[0].kind == "number" or name == "identity" else None

    def __call__(self, *x: Any, mode: int = 0) -> Floats:
        """f at the given values. `mode` picks among the solutions of `ace`, from 0."""
        return shaped_like(self._surface(mode).term(self._index, self._read(x)), x)

    def band(self, x: Any, level: float = 0.95, *, mode: int = 0) -> tuple[Floats, Floats]:
        """The lower and upper ends of f's pointwise interval.

        Args:
            x: The column's values. For a pair, (x₁, x₂).
            level: The probability that the interval holds f, at each x by itself.
            mode: Which solution of `ace`, from 0.
        """
        given = (x,) if len(self._variables) == 1 else tuple(x)
        _, lower, upper = self._estimate(self._read(given), level, mode)
        return shaped_like(lower, given), shaped_like(upper, given)

    def table(self, points: int = 50, level: float = 0.95, *, mode: int = 0) -> dict[str, Any]:
        """A look-up, as a dict of columns: the term's own, then "effect", "lower" and "upper".

        Args:
            points: How many values of a number or a date. Levels are all listed.
            level, mode: As for `band`.
        """
        x = self._grid(whole("points", points, 2))
        table = {v.name: v.decode(x[v.name]) for v in self._variables}
        for key, values in zip(
            ("effect", "lower", "upper"), self._estimate(x, level, mode), strict=True
        ):
            table[key + "_" * (key in table)] = values
        return table

    def __repr__(self) -> str:
        return f"<Term {self.name!r}, importance {self.importance:.3f}>"

    def _surface(self, mode: int) -> Surface:
        return self._surfaces[whole("mode", mode, 0, len(self._surfaces) - 1)]

    def _read(self, given: Sequence[Any]) -> dict[str, Floats]:
        if len(given) != len(self._variables):
            raise InputError(f"The term {self.name!r} takes one array for each of {self.columns}.")
        columns = [v.read(values) for v, values in zip(self._variables, given, strict=True)]
        if len({len(column) for column in columns} - {1}) > 1:
            raise InputError(f"The lengths differ: give {self.columns} the same number of values.")
        x = dict(zip(self.columns, np.broadcast_arrays(*columns), strict=True))
        for variable, values in zip(self._variables, given, strict=True):
            warn(Novelty.of_values(variable, values).warnings())
        return x

    def _estimate(self, x: Mapping[str, Floats], level: float, mode: int = 0) -> Floats:
        """The effect, and the lower and upper ends of its band."""
        surface = self._surface(mode)
        effect, variance = surface.term_and_variance(self._index, x)
        unknown = np.any([v.unknown(x[v.name]) for v in self._variables], axis=0)
        variance += unknown * surface.unknown_variance(self._index)
        lower, upper = np.outer(stdtrit(surface.dof, tails(level)), np.sqrt(variance))
        return np.array([effect, effect + lower, effect + upper])

    @cached_property
    def missing(self) -> float | None:
        """f where a number or a date is missing; None unless some training row was so."""
        variable = self._variables[0]
        if len(self._variables) > 1 or variable.kind == "level" or not variable.has_missing:
            return None
        return float(self._at({self.name: np.array([np.nan])})[0])

    @cached_property
    def _is_clear(self) -> bool:
        """Whether the term stands out from its own uncertainty."""
        return self._gap_is_clear or self._stands_out(self._grid(15 if self.columns[1:] else 50))

    @property
    def _gap_is_clear(self) -> bool:
        return self.missing is not None and self._stands_out({self.name: np.array([np.nan])})

    @property
    def _is_flat(self) -> bool:
        """Whether the curve says next to nothing, beside the effect of a missing value."""
        effect = self._at({self.name: self._marks[self.name]})
        return self._gap_is_clear and bool(effect.var() < 0.02 * self._variance)

    @property
    def _variance(self) -> float:
        return float(self._surfaces[0].variances[self._index])

    def _stands_out(self, x: Mapping[str, Floats]) -> bool:
        effect, variance = self._surfaces[0].term_and_variance(self._index, x)
        return bool(np.any(effect**2 > 4 * variance)) and self.importance > 1e-4

    def _axis(self, variable: Variable, points: int) -> Floats:
        """Every level, or values spread half evenly and half as the data are."""
        if variable.kind == "level":
            return np.arange(float(len(variable.labels)))
        basis = self._surfaces[0].design.components[self._index].basis
        if isinstance(basis, Tensor):
            basis = (basis.first, basis.second)[self._variables.index(variable)]
        if isinstance(basis, Spline) and basis.periodic and variable.high > basis.knots[-1]:
            return np.linspace(basis.knots[0], basis.knots[-1], points)
        x = np.unique(np.r_[variable.low, self._marks[variable.name], variable.high])
        if len(x) == 1:
            return x
        place = np.linspace(0, 1, len(x)) + (x - x[0]) / (x[-1] - x[0])
        return np.asarray(np.interp(np.linspace(0, 2, points), place, x))

    def _at(self, x: Mapping[str, Floats]) -> Floats:
        return self._surfaces[0].term(self._index, x)

    def _grid(self, points: int) -> dict[str, Floats]:
        axes = np.meshgrid(*(self._axis(v, points) for v in self._variables), indexing="ij")
        return {name: axis.ravel() for name, axis in zip(self.columns, axes, strict=True)}


class Terms(dict[str, Term]):
    """The terms by name, in the order of the columns that `transform` returns."""

    @classmethod
    def of(
        cls, surfaces: Sequence[Surface], variables: Sequence[Variable], marks: Mapping[str, Floats]
    ) -> "Terms":
        known = {variable.name: variable for variable in variables}
        return cls(
            (part.name, Term(surfaces, j, tuple(known[name] for name in part.columns), marks))
            for j, part in enumerate(surfaces[0].design.components)
        )

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(no_such("term", str(name), self))

    def ranked(self) -> list[Term]:
        return sorted(self.values(), key=lambda term: -term.importance)
