"""How much a model file may unpack to, so that a small one cannot fill the memory.

No one ceiling would do: the largest model within the limits holds over 1 GB, much of it zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from zipfile import ZipInfo

from unbend.limits import MOST_COEFFICIENTS

_RATIO = 50  # names and measured numbers deflate by less than this, and zeros by 200 to 1,000
_SPARE = 2_000  # on a side: for plotted rows, an iteration's steps, and slots that are no feature
_SQUARES = 5  # the covariance and the products, and the terms' features, bands and products


@dataclass(frozen=True)
class Allowance:
    """What the file's own size explains, and then square matrices of the side that it declares."""

    file_size: int
    side: int = 0

    @classmethod
    def of(cls, file_size: int, model: Any) -> Self:
        return cls(file_size, _declared(model))

    def check(self, entries: Sequence[ZipInfo]) -> None:
        side, widest = self.side + _SPARE, min(self.side, MOST_COEFFICIENTS) + _SPARE
        packed, sizes = _RATIO * self.file_size, [entry.file_size for entry in entries]
        # Past the limit on coefficients, a longer side means more matrices, and not larger ones.
        if (
            max(sizes) > packed + 8 * widest**2
            or sum(sizes) > packed + 8 * _SQUARES * side * widest
        ):
            raise ValueError(f"it unpacks to {sum(sizes):,} bytes, more than its model could need")


def _declared(value: Any, key: str = "") -> int:
    """A bound on a model's coefficients and levels, from its JSON in any format.

    Each column and level is a value there, and each term gives the sizes of its blocks.
    """
    if isinstance(value, dict):
        return sum(_declared(item, key if key == "blocks" else k) for k, item in value.items())
    if isinstance(value, list):
        return sum(_declared(item, key) for item in value)
    return min(abs(value), MOST_COEFFICIENTS) if key == "blocks" and isinstance(value, int) else 1
