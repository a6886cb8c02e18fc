"""What a model needs of a kind of target. Each file in `likelihoods/` has one such class."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.columns.labels import Label
from unbend.driver.correction import Correction
from unbend.driver.irls import Fit
from unbend.driver.likelihood import Likelihood
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Fault, Rows
from unbend.predictive.distribution import Distribution
from unbend.tables.variable import Variable
from unbend.terms.design import Design


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that are about the target."""

    response: str = "auto"
    spread: bool = True
    heavy_tails: bool = True


class Fold(NamedTuple):
    """Some held-out rows, the fit that was made without them, and the parameters it gave them."""

    rows: Rows
    eta: Etas
    parameters: Floats


class Family(Likelihood):
    """How the target arises from η. Its fields are its own parameters, and it never changes."""

    name: ClassVar[str]  # as in `family=`
    kind: ClassVar[str] = ""  # in the model file, if another class has the same name
    expects: ClassVar[Literal["level", "number", "any"]] = "any"  # how to read the target
    takes: ClassVar[tuple[str, ...]] = ("",)  # of "trials", "exposure", "censoring"; "" is none
    discrete: ClassVar[bool] = True  # False for a measurement, whose equal rows must be copies

    link: Any  # what users get as `response`: it is callable, and has `inverse` and `closest`
    origin: float = 0.0  # added to η before `link.inverse`
    tail_dof: float = np.inf
    correction: Correction | None = None  # of its means, where they needed one

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the predictors that go on learning in an update."""
        return (MEAN,)

    def origin_of(self, part: str) -> float:
        return self.origin

    # Reading the target

    @classmethod
    def n_shares(cls, target: Variable) -> int:
        """Return among how many free predictors the rows' information is divided."""
        return 1

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        """Return the target as this family reads it, or raise an InputError if it cannot."""
        if target.kind != "number":
            raise InputError(
                f"The family {cls.name!r} is for a target that holds numbers, and {target.name!r} "
                "does not. Give it as numbers, or give another `family`."
            )
        return target

    @classmethod
    def faults(cls, rows: Rows) -> Iterable[Fault]:
        """Yield the rows whose target is impossible, with the cause and the remedy."""
        return ()

    def classes(self, target: Variable) -> tuple[Label, ...]:
        return target.labels

    # Estimating its parameters

    @classmethod
    @abstractmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self, Regression]:
        """Return a first fit of a sum of terms to the sample."""

    def reestimated(self, frame: ModelFrame, fit: Fit[Self, Regression]) -> Fit[Self, Regression]:
        """Return the fit with this family's own parameters estimated again from the sample."""
        return fit

    def relinked(self, frame: ModelFrame, fit: Fit[Self, Regression]) -> Fit[Self, Regression]:
        """Return the fit with its link chosen again, now that it has new pairs or weights."""
        return fit

    def log_evidence(self, rows: Rows, fit: Fit[Self, Any]) -> float:
        """Return Laplace's approximation, up to a constant."""
        total = 0.0
        for part, working in self.workings(self.parts, rows, fit.eta).items():
            solution = fit.solutions[part]
            total += solution.log_occam - (working.deviance + solution.penalty(fit.eta[part])) / 2
        return total

    @property
    def inflation(self) -> float:
        """The posterior's variance, as a multiple of what the working weights imply."""
        return 1.0

    def calibrated(self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]) -> Self:
        """Return the family with its predictions calibrated for the `final` fit.

        Rows in groups or in time have no `folds`, since they are checked by true refits.
        """
        return self

    def fold_distributions(
        self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]
    ) -> list[Distribution]:
        """Return each fold's predictions, calibrated without that fold."""
        return [self.distribution(fold.parameters, final) for fold in folds]

    def recalibrated(self, fit: Fit[Self, Regression]) -> Self:
        """Return the family with its noise estimated again, for an update that has changed it."""
        return self

    def for_range(self, old: Variable, new: Variable) -> Self | None:
        """Return the family for a target whose range has grown, or None if its link forbids it."""
        return self

    def perturbed(self, count: float) -> Iterable[Self]:
        """Yield it with each parameter that bears on the mean moved by about its standard error."""
        return ()

    # Predicting

    @property
    def n_parameters(self) -> int:
        return 2

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """Return the parameters of each row's distribution: by default, η's mean and variance."""
        return eta[MEAN].moments(x)

    @abstractmethod
    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Distribution:
        """Without `classes`, the distribution knows the target's levels by their codes."""

    def predictive(self, x: Encoded, eta: Etas) -> Distribution:
        return self.corrected(self.distribution(self.parameters(x, eta), eta), x, eta)

    def corrected(self, predicted: Distribution, x: Encoded, eta: Etas) -> Distribution:
        if self.correction is None:
            return predicted
        return predicted.with_mean(self.correction(x, predicted, eta), self.correction.rescales)

    def mode_shift(self, part: str, variance: Floats) -> Floats | float:
        """Return how far the mean of η's posterior lies from its mode, as predictions take it."""
        return 0.0

    @property
    def centre(self) -> Literal["mean", "median"]:
        """What an effect is an effect on, where there are no classes."""
        return "mean"

    @property
    def unconstrained(self) -> Self:
        """The family whose distribution depends on the columns only through each η."""
        return self
