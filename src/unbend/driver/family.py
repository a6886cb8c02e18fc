"""What `fit` needs of a kind of target. Each file in `likelihoods/` has one such class."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.expression import Node
from unbend.columns.column import Label
from unbend.display.page import Panel, Section
from unbend.driver.irls import MEAN, Etas, Fit, Likelihood
from unbend.driver.regression import Learned
from unbend.errors import InputError
from unbend.fitting.checks.validation import Checks, Folds, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Fault, Rows
from unbend.predictive.distribution import Distribution
from unbend.tables.symbols import Symbols
from unbend.tables.variable import Variable
from unbend.terms.design import Design


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that are about the target."""

    response: str = "auto"
    spread: bool = True
    heavy_tails: bool = True
    remainder: "Learner | None" = None  # what learns it, if it was asked for


# From the readable family and its fit: the family with a remainder, and any checks of that.
Learner = Callable[
    ["Family", ModelFrame, Fit["Family"], Etas, Folds | None], tuple["Family", HeldOut | None]
]


class Written(NamedTuple):
    """A `Forecast`, as formulas."""

    mean: Node
    variance: Node
    between: Node


@dataclass(frozen=True)
class Asked:
    """What an export asks of a family, and what it has to work with."""

    x: Symbols
    forecast: Callable[[str, Symbols], Written]  # of a part
    quantiles: Mapping[str, float]
    classes: tuple[Label, ...]

    def __call__(self, part: str) -> Written:
        return self.forecast(part, self.x)


class Family(Likelihood):
    """How the target arises from η. Its fields are its own parameters, and it never changes."""

    name: ClassVar[str]  # as in `family=`
    kind: ClassVar[str] = ""  # in the model file, if another class has the same name
    expects: ClassVar[Literal["level", "number", "any"]] = "any"  # how to read the target
    takes: ClassVar[tuple[str, ...]] = ("",)  # the facts of an `Observation`, with "" for none
    discrete: ClassVar[bool] = True  # whether rows may agree by chance, and not only as copies
    may_have_remainder: ClassVar[bool] = False
    drifts: ClassVar[bool] = False  # whether its `working` allows for noise that drifts in time
    keeps_total: ClassVar[bool] = (
        False  # whether people add up its means, so no value is an outlier
    )

    link: Any  # what users get as `response`: it is callable, and has `inverse` and `closest`
    origin: float = 0.0  # added to η before `link.inverse`
    tail_dof: float = np.inf

    @property
    def parts(self) -> tuple[str, ...]:
        """The linear predictors that go on learning."""
        return (MEAN,)

    def origin_of(self, part: str) -> float:
        return self.origin

    # Choosing it

    @classmethod
    @abstractmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        """Why "auto" may choose it, as in 'has two values'; None if it may not."""

    @classmethod
    @abstractmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        """The target as this family reads it, or an InputError if it cannot."""

    @classmethod
    def faults(cls, rows: Rows) -> Iterable[Fault]:
        return ()

    # Fitting it

    @classmethod
    @abstractmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        """A first fit to the sample."""

    def relinked(self, frame: ModelFrame, fit: Fit[Self]) -> Fit[Self]:
        """The fit with its link chosen anew, now that pairs or weights have come."""
        return fit

    def refitted(self, frame: ModelFrame, fit: Fit[Self]) -> Fit[Self]:
        """The fit with this family's other parameters estimated anew from the sample."""
        return fit

    def log_evidence(self, rows: Rows, fit: Fit[Self]) -> float:
        """Laplace's approximation, up to a constant."""
        total = 0.0
        for part, working in self.workings(self.parts, rows, fit.eta).items():
            found, deviance = fit.regressions[part], working.deviance
            total += found.log_occam - (deviance + found.penalty(fit.eta[part])) / 2
        return total

    @property
    def inflation(self) -> float:
        """The posterior's variance, as a multiple of what the working weights imply."""
        return 1.0

    def including(self, old: Variable, new: Variable, place: str) -> Self:
        """For an update. The target's range has grown, and `place` has its lowest new value."""
        return self

    def taught(self, rows: Rows, n_old: int, n_new: int, old: Etas) -> Self:
        """For an update, with a sample of the new rows, if it keeps any."""
        return self

    @property
    def n_kept(self) -> int:
        """How many training rows it keeps."""
        return 0

    @property
    def remainder(self) -> float | None:
        """The share of the noise that its remainder explains; None if it has none."""
        return None

    @property
    def readable(self) -> "Family":
        """Itself, without any remainder."""
        return self

    # Predicting with it

    @property
    def n_parameters(self) -> int:
        return 2

    @abstractmethod
    def locate(self, x: Encoded, eta: Etas) -> Floats:
        """The `n_parameters` of each row's distribution, by rows."""

    @abstractmethod
    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Distribution:
        """Without `classes`, it knows the target's levels by their codes."""

    def calibrated(
        self, fit: Fit[Self], final: Etas, folds: Folds | None
    ) -> tuple[Self, list[Distribution]]:
        """Itself, having learned from its errors; and each fold's distribution, owing it nothing.

        There are no `folds` for rows in groups or in time, which are checked by true refits.
        """
        return self, [self.distribution(each, fit.eta) for each in folds.located] if folds else []

    def totalled(self, actual: float, predicted: float) -> Self:
        """With some more rows' total target and total mean, where it `keeps_total`."""
        return self

    @property
    def centre(self) -> Literal["mean", "median"]:
        """What an effect is an effect on, where there are no classes."""
        return "mean"

    @property
    def unconstrained(self) -> Self:
        """Itself, if its distribution depends on the columns only through each η."""
        return self

    def doubted(self, count: float) -> Iterable[Self]:
        """With each own parameter that bears on the mean moved by about its standard error."""
        return ()

    def noted(self, rows: Rows, predicted: Distribution) -> Floats:
        """Rows by whatever else `scores` needs to know of held-out rows."""
        return np.zeros((len(rows), 0))

    def scores(self, held: HeldOut) -> Record:
        """Those that only this kind of target has."""
        return {}

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        """For an export: `locate`, and then the columns that `unbend predict` writes."""
        raise InputError(f"A model of the family {self.name!r} cannot be exported.")

    # Telling of it

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        """Warnings, from the sample and from the held-out rows."""
        return []

    @abstractmethod
    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        """The summary's sentences before those on the terms, and after."""

    @abstractmethod
    def axis(self, part: str, target: Variable) -> str:
        """The name of the scale on which this part's terms add up."""

    def reported(self, eta: Etas, learned: Mapping[str, Learned]) -> Etas:
        """The linear predictors whose terms users see. They give the same predictions."""
        return eta

    def title(self, part: str, target: Variable) -> Label:
        """The part's key in a model's `parts`."""
        return part

    def ratio(self, part: str) -> str:
        """What exp(f(a) - f(b)) is, such as 'odds ratio'; empty if it is nothing."""
        return ""

    def classes(self, target: Variable) -> tuple[Label, ...]:
        return target.labels

    def overview(
        self, target: Variable, shown: Rows, eta: Etas
    ) -> tuple[list[Panel], Floats | None]:
        """Pictures to put before the terms', and residuals of the shown rows to draw on those."""
        return [], None

    @abstractmethod
    def checked(self, target: Variable, checks: Checks) -> Section:
        """The report's section on the held-out rows."""

    def record(self) -> Record:
        """Its own parameters, for the model file."""
        return {}

    @classmethod
    @abstractmethod
    def restored(cls, record: Record) -> Self: ...
