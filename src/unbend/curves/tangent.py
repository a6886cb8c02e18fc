"""A law near its best fit, as a basis: its slope in each coefficient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unbend.arrays import Floats
from unbend.errors import InputError
from unbend.laws.law import Law


@dataclass(frozen=True)
class Tangent:
    law: Law
    point: Floats
    intercept = False

    @property
    def size(self) -> int:
        return len(self.point)

    def columns(self, x: Sequence[Floats]) -> Iterator[Floats]:
        return (own[0] for own in self.law.at(x[0], self.point[None], range(self.size))[1])

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        raise InputError("A law is not linear in its coefficients, so it has no design matrix.")

    def in_raw(self) -> Iterator[Floats]:
        return iter(np.eye(self.size))
