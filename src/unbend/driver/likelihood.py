"""What the driver needs of a likelihood: a working response and a weight for each row."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from unbend.driver.predictor import Etas, Working
from unbend.frames.rows import Rows


@dataclass(frozen=True)
class Scale:
    """What a likelihood knows of the sizes in its regression."""

    # None to estimate the variance of z at weight 1. Where the weights are exact, it is instead
    # the variance of a latent noise on the scale of η, which the importances are set against.
    dispersion: float | None = None
    largest_effect: float = np.inf  # the most that a block's prior sd may be, on a typical row
    # Whether the parts share one noise, so that each one's errors are smaller than its weights say.
    # A random term's variance is then judged against the errors.
    shared: bool = False


class Likelihood(Protocol):
    """A *part* is one of the likelihood's predictors, such as one class's, or the spread's."""

    @abstractmethod
    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        """Return z = η + ℓ'/W and W = E[-ℓ''], for the log likelihood ℓ as a function of η."""

    def workings(self, parts: Iterable[str], rows: Rows, eta: Etas) -> dict[str, Working]:
        """Return `working` for several parts, which may share the arithmetic."""
        return {part: self.working(part, rows, eta) for part in parts}

    def scale(self, part: str) -> Scale:
        return Scale()

    def tolerance(self, part: str, eta: Etas) -> float:
        """Return how far η may move before z and W must be worked out again."""
        return 0.0
