"""The triangular factor R of weighted rows [Φ t], for which RᵀR is their Gram matrix.

Unlike the Gram matrix itself, it keeps every digit that the rows determine.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from unbend.arrays import Floats

# The entries of `Factor.sums`. The first three fade with the rows.
COUNT, LOG_VARIANCE, VARIANCE, STEPS, N_ROWS = range(5)

LARGEST = 1e150  # of an entry, so that its square does not overflow
_CLOSE = 1e-3  # a fit that leaves a smaller share has lost its residual's digits in the Gram matrix
_MANY_ROWS = 4096  # with fewer, Cholesky saves too little to pay for its check
_WELL_CONDITIONED = 300.0  # its square times the rounding error still leaves eleven digits


@dataclass(frozen=True)
class Factor:
    """The factor of rows that are divided by their sigma, and fade by `forgetting` at each row.

    `sums` holds Σw, Σw log σ² and Σwσ² over the faded weights w; then the weights' sum unfaded,
    and the number of rows. It is one array so that a kernel can update it in place.
    """

    upper: Floats
    sums: Floats
    forgetting: float = 1.0

    @classmethod
    def empty(cls, size: int, forgetting: float) -> Self:
        return cls(np.zeros((size, size)), np.zeros(5), forgetting)

    @classmethod
    def of(
        cls, columns: Floats, weights: Floats | None, sigma: Floats | float, forgetting: float
    ) -> Self:
        """Factorise the rows, given as the transpose of [Φ t], which is overwritten."""
        n_rows = columns.shape[1]
        faded = np.ones(n_rows) if weights is None else weights
        steps = float(faded.sum())
        if forgetting < 1:  # a weight counts as that many rows, one after another
            later = np.cumsum(faded[::-1])[::-1] - faded
            faded = forgetting**later * -np.expm1(faded * np.log(forgetting)) / (1 - forgetting)
        if weights is not None or forgetting < 1 or np.any(sigma != 1):
            columns *= np.sqrt(faded) / sigma
        sums = [faded.sum(), np.sum(faded * 2 * np.log(sigma)), np.sum(faded * sigma**2)]
        return cls(_upper(columns), np.array([*sums, steps, n_rows]), forgetting)

    @property
    def count(self) -> float:
        return float(self.sums[COUNT])

    @property
    def n_rows(self) -> int:
        return int(self.sums[N_ROWS])

    def merge(self, later: Self) -> Self:
        fade = self.forgetting ** later.sums[STEPS]
        upper = _householder(np.hstack([self.upper.T * np.sqrt(fade), later.upper.T]))
        sums = self.sums * np.where(np.arange(5) < STEPS, fade, 1) + later.sums
        return type(self)(upper, sums, self.forgetting)

    def times(self, change: Floats) -> Self:
        """Return the factor of [Φ t] M, for an upper triangular M."""
        return type(self)(self.upper @ change, self.sums.copy(), self.forgetting)


def _upper(columns: Floats) -> Floats:
    """Cholesky is several times as fast as Householder, and is used where it is as good."""
    size, n_rows = columns.shape
    if n_rows >= max(_MANY_ROWS, 4 * size):
        gram = columns @ columns.T
        lengths = np.sqrt(np.diag(gram)[:-1]).clip(1 / LARGEST)
        scaled, failed = lapack.dpotrf(gram[:-1, :-1] / np.outer(lengths, lengths))
        if not failed and np.isfinite(gram).all() and np.linalg.cond(scaled) < _WELL_CONDITIONED:
            upper = np.zeros((size, size))
            upper[:-1, :-1] = scaled * lengths
            coefficients = lapack.dpotrs(upper[:-1, :-1], gram[:-1, -1])[0]
            upper[:-1, -1] = upper[:-1, :-1] @ coefficients
            residual = gram[-1, -1] - upper[:-1, -1] @ upper[:-1, -1]
            if residual < _CLOSE * gram[-1, -1]:
                residual = np.sum((columns[-1] - coefficients @ columns[:-1]) ** 2)
            upper[-1, -1] = np.sqrt(residual)
            return upper
    return _householder(columns)


def _householder(columns: Floats) -> Floats:
    size, n_rows = columns.shape
    upper = np.zeros((size, size))
    packed = lapack.dgeqrt(min(size, n_rows, 32), columns.T, overwrite_a=True)[0]  # 32 a block
    upper[:n_rows] = np.triu(packed[:size])
    return upper
