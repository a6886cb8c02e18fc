"""What every kind of term does, and a term with its posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import stdtrit

from unbend.arguments import tails
from unbend.arrays import Encoded, Floats, Record
from unbend.bases.arrowhead import Arrowhead
from unbend.bases.expression import Node
from unbend.display.page import Estimates, Panel
from unbend.errors import InputError
from unbend.moments.strips import Strips, both_forms, linear_form
from unbend.tables.symbols import Symbols
from unbend.tables.variable import Variable

FEW_VALUES = 8  # of a number: so few are drawn as points, since nothing is known between them
_MOST_NAMES = 12  # of levels in a picture

Common = tuple[tuple[Variable, ...], Floats, tuple[int, ...]]  # the fields that every term has


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """f(x) = B(x) F w, with the prior w ~ N(0, Λ⁻¹).

    Rows are summed in the *slots* of the basis B, where few are non-zero. Solvers see the
    *features* B F, whose prior is independent, with one precision λ for each *block* of them.
    """

    kind: ClassVar[str]  # its name in the model file
    random: ClassVar[bool] = False  # whether the solver integrates it out, so it has no features

    variables: tuple[Variable, ...]
    features: Floats  # F: slots by features. A `diagonal` term keeps no column of it
    blocks: tuple[int, ...]  # how many features each has

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def credited(self) -> tuple[str, ...]:
        """The names among which `explain` divides its effect."""
        return self.columns

    @property
    def diagonal(self) -> bool:
        """Whether its features are its slots, in one block, and each is an indicator of some rows.

        No row is in two, so its products are a vector. The solve eliminates the largest such term.
        """
        return False

    def to_features(self, array: Floats) -> Floats:
        """Fᵀ @ array."""
        return array if self.diagonal else self.features.T @ array

    @property
    @abstractmethod
    def unit(self) -> Floats:
        """The slots' coefficients of the constant 1."""

    @abstractmethod
    def strips(self, x: Encoded) -> Strips:
        """Return B on these rows, as the kernel reads it."""

    @abstractmethod
    def grid(self, points: int) -> dict[str, Floats]:
        """Return values of its columns at which to show it."""

    @abstractmethod
    def describe(self, effect: "Effect") -> str:
        """Describe a clear effect in a few words, such as 'falls, close to log'."""

    def shown(self, effect: "Effect", x: Encoded, points: int) -> Floats:
        """The values of its one column at which to draw it. Of many levels, the most extreme."""
        at = self.grid(points)
        order = np.argsort(effect(at), kind="stable")
        return at[self.name][np.delete(order, np.s_[_MOST_NAMES // 2 : -_MOST_NAMES // 2])]

    def picture(
        self, at: Floats, band: Floats, label: str, x: Encoded, dots: Floats | None
    ) -> Panel:
        """Of any function of its one column, with a height for each of the rows x."""
        (column,), size = self.variables, len(self.variables[0].labels)
        note = f"the {len(at)} most extreme of {size:,}" if len(at) < size else ""
        return Panel(self.name, label, note, [Estimates([*map(column.show, at)], *band)])

    def panel(
        self, effect: "Effect", label: str, x: Encoded, left: Floats | None, level: float
    ) -> Panel:
        """The picture of its effect. `left` is what the model missed on the rows x."""
        at, dots = self.shown(effect, x, 150), None if left is None else effect(x) + left
        return self.picture(at, effect.band({self.name: at}, level), label, x, dots)

    @property
    def period(self) -> float:
        """That of its one column, or 0."""
        return 0.0

    def folded(self, x: Floats) -> Floats:
        """Values of its one column, moved by whole periods into its picture."""
        return x

    @property
    def wants_log(self) -> bool:
        return False

    def closest(self, effect: "Effect") -> str | None:
        """The simple function that a clear effect is near, if any."""
        return None

    @property
    def factors(self) -> tuple["MainEffect", ...]:
        """For an export: the terms of one column whose slots multiply to give its own."""
        raise InputError(f"The term {self.name!r}, of the kind {self.kind!r}, cannot be exported.")

    def landmarks(self) -> Floats:
        """Values of its one column at which a few rows may move it, and no others."""
        return np.zeros(0)

    def constraints(self) -> Floats:
        """Rows A such that w must satisfy A w ≥ 0."""
        return np.zeros((0, sum(self.blocks)))

    def block_variances(self) -> Floats:
        """How large an effect each block has on a typical row, where its prior precision is 1."""
        return np.ones(len(self.blocks))

    def new_value_variance(self, variance: float) -> float:
        """That of f at a value never met, from that of f over the training rows."""
        return variance

    def with_variables(self, variables: Mapping[str, Variable]) -> Self:
        """The same function, of columns whose ranges and levels have grown."""
        return replace(self, variables=tuple(variables.get(v.name, v) for v in self.variables))

    def grown(self) -> Self:
        """With new features, after the old, for whatever its columns have gained."""
        return self

    def record(self) -> Record:
        """What the model file holds of it."""
        named = {"kind": self.kind, "columns": self.columns}
        return named | {"features": self.features, "blocks": self.blocks}

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        """From its record. `term` restores any term inside it."""
        return cls(*common)


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column's distinct values in the sample, their weights, and what the user said of it."""

    variable: Variable
    values: Floats
    mass: Floats
    straight: bool = False
    direction: int = 0
    period: float = 0.0


class RandomTerm(Term):
    """A term whose effects are integrated out of the sums, so that their number costs little.

    It has no features. Its parameters are variances, which the evidence sets.
    """

    random = True

    @property
    def unit(self) -> Floats:
        return np.zeros(0)

    def strips(self, x: Encoded) -> Strips:
        raise TypeError(f"The term {self.name!r} has no basis, since it is integrated out.")


class MainEffect(Term):
    """A term of one column. Any two can be the margins of a pair."""

    smooth: ClassVar[bool] = True  # whether some of its functions are simpler than others

    @classmethod
    def suits(cls, column: Covariate) -> bool:
        return True

    @classmethod
    @abstractmethod
    def of(cls, column: Covariate, intervals: int, main: bool) -> Self: ...

    @property
    def variable(self) -> Variable:
        return self.variables[0]

    @property
    def factors(self) -> tuple["MainEffect", ...]:
        return (self,)

    def expressed(self, x: Symbols, name: str, slots: Floats) -> Node:
        """For an export: the function that has these coefficients of the slots."""
        raise InputError(f"The term {self.name!r}, of the kind {self.kind!r}, cannot be exported.")

    def plotted(self, x: Floats) -> Any:
        """Where rows stand on the axis of its picture."""
        return self.variable.decode(self.folded(x))


@dataclass(frozen=True, eq=False)
class Effect:
    """A fitted term, less `centre` so that it has mean 0 over the training rows."""

    term: Term
    centre: Floats  # the mean of each feature
    coefficients: Floats  # w
    covariance: Arrowhead  # for the band: of w or, for a diagonal term, of f in each slot
    variance: float  # of f over the training rows
    importance: float
    dof: float
    pvalue: float  # of the test that f is 0; NaN where there is none

    @cached_property
    def centred(self) -> Floats:
        return self.term.features - np.outer(self.term.unit, self.centre)

    def to_slots(self, array: Floats) -> Floats:
        """From coefficients of the features to those of the slots, less the mean effect."""
        return array - self.centre @ array if self.term.diagonal else self.centred @ array

    def __call__(self, x: Encoded) -> Floats:
        return linear_form([self.term.strips(x)], self.to_slots(self.coefficients))

    def band(self, x: Encoded, level: float = 0.95) -> Floats:
        """f, and the lower and upper ends of its pointwise interval."""
        value, variance = self.moments(x)
        lower, upper = np.outer(
            stdtrit(self.dof, tails(level)), np.sqrt(variance + self.unseen_variance(x))
        )
        return np.array([value, value + lower, value + upper])

    def unseen_variance(self, x: Encoded) -> Floats:
        """The variance that each row gains from a value that the fit never met."""
        unknown = np.any([v.unknown(x[v.name]) for v in self.term.variables], axis=0)
        return np.asarray(unknown * self.term.new_value_variance(self.variance))

    def stands_out(self, x: Encoded) -> bool:
        """Whether f is somewhere two standard errors from 0, and its importance shows as over 0."""
        value, variance = self.moments(x)
        return bool(np.any(value**2 > 4 * variance)) and self.importance > 1e-4

    @cached_property
    def missing(self) -> float | None:
        """f where its one number or date is missing, if some training row was so."""
        first, *others = self.term.variables
        if others or first.labels or not first.has_missing:
            return None
        return float(self({first.name: np.array([np.nan])})[0])

    @cached_property
    def missing_is_clear(self) -> bool:
        return self.missing is not None and self.stands_out({self.term.name: np.array([np.nan])})

    @cached_property
    def is_clear(self) -> bool:
        points = 15 if self.term.columns[1:] else 50
        return self.missing_is_clear or self.stands_out(self.term.grid(points))

    def moments(self, x: Encoded) -> Floats:
        """f and its variance."""
        covariance = self.covariance
        if not self.term.diagonal:
            covariance = Arrowhead.of(self.to_slots(self.to_slots(covariance.dense).T))
        return both_forms([self.term.strips(x)], self.to_slots(self.coefficients), covariance)
