"""The two bases with nothing to learn: an indicator for each level, and columns as they come."""

from dataclasses import dataclass

import numpy as np

from unbend.arrays import Floats


@dataclass(frozen=True)
class Levels:
    """An indicator for each of the codes 0 … size - 1. Any other code gives all zeros."""

    size: int

    @property
    def unit(self) -> Floats:
        """The coefficients of the constant 1."""
        return np.ones(self.size)


@dataclass(frozen=True)
class Dense:
    """The columns of a matrix, of which the first is the constant 1."""

    size: int

    @property
    def unit(self) -> Floats:
        """The coefficients of the constant 1."""
        return np.eye(1, self.size).ravel()
