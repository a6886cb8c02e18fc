"""Double-double arithmetic: each number is two floats, for about 32 digits on any processor.

The sums are Knuth's and the products Dekker's: each gives its own rounding error exactly.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.arrays import Floats


@dataclass(frozen=True)
class DoubleDouble:
    high: Floats
    low: Floats

    @staticmethod
    def of(value: Any) -> "DoubleDouble":
        if isinstance(value, DoubleDouble):
            return value
        return DoubleDouble(np.asarray(value, float), np.zeros(np.shape(value)))

    def __getitem__(self, which: Any) -> "DoubleDouble":
        return DoubleDouble(self.high[which], self.low[which])

    def __add__(self, other: Any) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        total = _exact_sum(self.high, other.high)
        return _exact_sum(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: Any) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        return self + DoubleDouble(-other.high, -other.low)

    def __mul__(self, other: Any) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        (a, b), (c, d), product = _halves(self.high), _halves(other.high), self.high * other.high
        error = a * c - product + a * d + b * c + b * d
        return _exact_sum(product, error + (self.high * other.low + self.low * other.high))

    def __truediv__(self, divisor: float) -> "DoubleDouble":
        rough = self.high / divisor
        return _exact_sum(rough, (self - DoubleDouble.of(rough) * divisor).high / divisor)

    def total(self) -> float:
        """Sum a vector pairwise, and round only at the end."""
        size = 1 << (len(self.high) - 1).bit_length()
        sums = DoubleDouble(*np.pad([self.high, self.low], [(0, 0), (0, size - len(self.high))]))
        while len(sums.high) > 1:
            sums = sums[::2] + sums[1::2]
        return float(sums.high[0])


def _exact_sum(a: Floats, b: Floats) -> DoubleDouble:
    total = a + b
    from_b = total - a
    return DoubleDouble(total, (a - (total - from_b)) + (b - from_b))


def _halves(a: Floats) -> tuple[Floats, Floats]:
    """Split each number into two parts of 26 bits, whose products are exact."""
    spread = a * (2.0**27 + 1)
    head = spread - (spread - a)
    return head, a - head
