"""What every kind of term does, and a term with its posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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
_RUNS = 4096  # of a column's values, which is plenty to place a few knots by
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
    simplified: ClassVar[bool] = False  # whether a richer form of it was tested, and left out
    drawn: ClassVar[bool] = False  # whether its levels are drawn from a population, of mean 0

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
    def is_simple(self) -> bool:
        """Whether it is the effect of one column alone, and has that column's name."""
        return self.columns == (self.name,)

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

    def grid(self, points: int) -> dict[str, Floats]:
        """Return values of its columns at which to show it. By default they are all the levels."""
        return {self.name: np.arange(float(len(self.variables[0].labels)))}

    def describe(self, effect: "Effect") -> str:
        """Describe a clear effect in a few words. By default they name the extreme levels."""
        values, show = effect(self.grid(0)), self.variables[0].show
        return f"highest for {show(int(values.argmax()))}, lowest for {show(int(values.argmin()))}"

    def shown(self, effect: "Effect", x: Encoded, points: int) -> Floats:
        """Return the values at which to draw its one column: of many levels, the most extreme."""
        at = self.grid(points)
        order = np.argsort(effect(at), kind="stable")
        return at[self.columns[0]][np.delete(order, np.s_[_MOST_NAMES // 2 : -_MOST_NAMES // 2])]

    def picture(
        self, at: Floats, band: Floats, label: str, x: Encoded, dots: Floats | None
    ) -> Panel:
        """Draw a function of its one column, with a dot at the height `dots` for each row of x."""
        (column,), size = self.variables, len(self.variables[0].labels)
        note = f"the {len(at)} most extreme of {size:,}" if len(at) < size else ""
        return Panel(self.name, label, note, [Estimates([*map(column.show, at)], *band)])

    def panel(
        self, effect: "Effect", label: str, x: Encoded, left: Floats | None, level: float
    ) -> Panel:
        """Draw its effect. `left` holds the model's residuals on the rows x."""
        at = self.shown(effect, x, 150)
        dots = None if left is None else effect(x) + left
        return self.picture(at, effect.band({self.columns[0]: at}, level), label, x, dots)

    @property
    def period(self) -> float:
        """The period of its one column, or 0 if it has none."""
        return 0.0

    def folded(self, x: Floats) -> Floats:
        """Move values of its one column by whole periods, into the range that is drawn."""
        return x

    @property
    def wants_log(self) -> bool:
        return False

    def closest(self, effect: "Effect") -> str | None:
        """Name the simple function that a clear effect is close to, if there is one."""
        return None

    @property
    def factors(self) -> tuple["MainEffect", ...]:
        """The terms of one column whose slots multiply to give its slots, for an export."""
        raise InputError(f"The term {self.name!r}, of the kind {self.kind!r}, cannot be exported.")

    def landmarks(self) -> Floats:
        """Return its knots or levels, at which convergence and a monotone mean are checked."""
        return np.zeros(0)

    def constraints(self) -> Floats:
        """Return the rows A for which w must satisfy A w ≥ 0."""
        return np.zeros((0, sum(self.blocks)))

    def block_variances(self) -> Floats:
        """Return the prior variance of each block's effect on a typical row, at precision 1."""
        return np.ones(len(self.blocks))

    def unseen(self, x: Encoded) -> Floats:
        """Return how much of a new value's variance each row has: 1 if it has such a value."""
        return np.asarray(np.any([v.unknown(x[v.name]) for v in self.variables], axis=0), float)

    def new_value_variance(self, variance: float) -> float:
        """Return the variance of f at a value never met, given its variance over the rows."""
        return variance

    def simplification_variance(self, x: Encoded, covariance: Arrowhead) -> Floats | float:
        """Return the variance of what a `simplified` term leaves out, given that of its w."""
        return 0.0

    def with_variables(self, variables: Mapping[str, Variable]) -> Self:
        """Return the same function of columns whose ranges and levels have grown."""
        return replace(self, variables=tuple(variables.get(v.name, v) for v in self.variables))

    def grown(self) -> Self:
        """Return the term with features appended for any new levels or missing values."""
        return self

    def record(self) -> Record:
        """Return the term's entry in the model file."""
        return {key: getattr(self, key) for key in ("kind", "columns", "features", "blocks")}

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        """Rebuild the term from its record. `term` rebuilds any term inside it."""
        return cls(*common)


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column's distinct values in the sample, their weights, and the user's options for it."""

    variable: Variable
    values: Floats
    mass: Floats
    straight: bool = False
    direction: int = 0
    period: float = 0.0

    @cached_property
    def coarse(self) -> "Covariate":
        """The column with its values in runs, if they are many. Each run stands at its heaviest."""
        size = len(self.values) // _RUNS
        if size < 2 or self.variable.labels:
            return self
        end = 1 + (len(self.values) - 2) // size * size  # the first and the last stay
        runs = self.mass[1:end].reshape(-1, size)
        places = np.r_[0, np.arange(1, end, size) + runs.argmax(axis=1), end : len(self.values)]
        mass = np.r_[self.mass[0], runs.sum(axis=1), self.mass[end:]]
        return replace(self, values=self.values[places], mass=mass)


class RandomTerm(Term):
    """A term whose effects are integrated out of the sums, so that their number costs little.

    It has no features. Its parameters are variances, which the evidence sets.
    """

    random, drawn = True, True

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
    def of(cls, column: Covariate, intervals: int, main: bool) -> Self:
        """Build it on about so many intervals. Unless `main`, it is for a pair or the spread."""

    @property
    def variable(self) -> Variable:
        return self.variables[0]

    @property
    def factors(self) -> tuple["MainEffect", ...]:
        return (self,)

    def expressed(self, x: Symbols, name: str, slots: Floats) -> Node:
        """Return the function with these coefficients of the slots, as a tree to export."""
        raise InputError(f"The term {self.name!r}, of the kind {self.kind!r}, cannot be exported.")

    def plotted(self, x: Floats) -> Any:
        """Return the positions of these values on the axis of its picture."""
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
    shrinkage: Floats | None = field(default=None, kw_only=True)  # from w to the band's centre

    @cached_property
    def centred(self) -> Floats:
        return self.term.features - np.outer(self.term.unit, self.centre)

    def to_slots(self, array: Floats) -> Floats:
        """Turn coefficients of the features into those of the slots, less the mean effect."""
        return array - self.centre @ array if self.term.diagonal else self.centred @ array

    def __call__(self, x: Encoded) -> Floats:
        return linear_form([self.term.strips(x)], self.to_slots(self.coefficients))

    def band(self, x: Encoded, level: float = 0.95) -> Floats:
        """Return f, and the lower and upper ends of its pointwise interval."""
        value, variance = self.moments(x)
        left_out = self.term.simplification_variance(x, self.covariance)
        sd = np.sqrt(variance + left_out + self.unseen_variance(x))
        lower, upper = np.outer(stdtrit(self.dof, tails(level)), sd)
        centre = value
        if self.shrinkage is not None:
            centre = value + replace(self, coefficients=self.shrinkage)(x)
        return np.array([value, centre + lower, centre + upper])

    def unseen_variance(self, x: Encoded) -> Floats:
        """Return the variance that each row gains from a value that the fit never met."""
        return self.term.unseen(x) * self.term.new_value_variance(self.variance)

    def stands_out(self, x: Encoded) -> bool:
        """Whether f is somewhere two standard errors from 0, and its importance shows as over 0."""
        value, variance = self.moments(x)
        return bool(np.any(value**2 > 4 * variance)) and self.importance > 1e-4

    @cached_property
    def missing(self) -> float | None:
        """The value of f at a missing number or date, or None if no training row had one."""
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
        """Return the posterior mean and variance of f."""
        covariance = self.covariance
        if not self.term.diagonal:
            covariance = Arrowhead.of(self.to_slots(self.to_slots(covariance.dense).T))
        return both_forms([self.term.strips(x)], self.to_slots(self.coefficients), covariance)
