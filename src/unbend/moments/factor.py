"""The triangular factor R of weighted rows [Φ t], for which RᵀR is their Gram matrix.

Unlike the Gram matrix itself, it keeps every digit that the rows determine.
"""

from collections.abc import Callable, Sequence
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
        cls,
        columns: Floats,
        weights: Floats | None,
        sigma: Floats | float,
        forgetting: float,
        hard: bool = False,
    ) -> Self:
        """Factorise the rows, given as the transpose of [Φ t], which is overwritten.

        With `hard`, Cholesky is already known not to do.
        """
        (size, n_rows), upper = columns.shape, None
        roots, sums = _weighed(n_rows, weights, sigma, forgetting)
        if len(roots):
            columns *= roots
        if not hard and n_rows >= max(_MANY_ROWS, 4 * size):
            upper = _cholesky(
                columns @ columns.T, lambda b: np.sum((columns[-1] - b @ columns[:-1]) ** 2)
            )
        return cls(_householder(columns) if upper is None else upper, sums, forgetting)

    @classmethod
    def in_place(
        cls,
        columns: Sequence[Floats],
        centres: Floats,
        weights: Floats | None,
        sigma: Floats | float,
        forgetting: float,
    ) -> tuple[Self | None, Floats]:
        """Return the factor of the columns less their centres, and their ranges, with no copy.

        There is no factor if some value is not finite, or if Cholesky would lose digits.
        """
        from unbend.moments.dense import products

        roots, sums = _weighed(len(columns[0]), weights, sigma, forgetting)
        gram, ends = products(columns, centres, roots, np.zeros(0))
        upper = _cholesky(gram, lambda b: products(columns, centres, roots, b)[0][-1, -1])
        return None if upper is None else cls(upper, sums, forgetting), ends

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


def _weighed(
    n_rows: int, weights: Floats | None, sigma: Floats | float, forgetting: float
) -> tuple[Floats, Floats]:
    """Return what to multiply each row by, which is empty if that is 1, and `Factor.sums`."""
    if weights is None and forgetting == 1 and np.all(sigma == 1):
        return np.zeros(0), np.array([n_rows, 0.0, n_rows, n_rows, n_rows])
    faded = np.ones(n_rows) if weights is None else weights
    steps = float(faded.sum())
    if forgetting < 1:  # a weight counts as that many rows, one after another
        later = np.cumsum(faded[::-1])[::-1] - faded
        faded = forgetting**later * -np.expm1(faded * np.log(forgetting)) / (1 - forgetting)
    sums = [faded.sum(), np.sum(faded * 2 * np.log(sigma)), np.sum(faded * sigma**2)]
    return np.sqrt(faded) / sigma, np.array([*sums, steps, n_rows])


def _cholesky(gram: Floats, misfit: Callable[[Floats], float]) -> Floats | None:
    """Return the factor, if it is as good as Householder's, which is several times as slow.

    `misfit` sums the squared residuals of some coefficients over the rows themselves.
    """
    lengths = np.sqrt(np.diag(gram)[:-1]).clip(1 / LARGEST)
    scaled, failed = lapack.dpotrf(gram[:-1, :-1] / np.outer(lengths, lengths))
    if failed or not np.isfinite(gram).all() or np.linalg.cond(scaled) >= _WELL_CONDITIONED:
        return None
    upper = np.zeros(gram.shape)
    upper[:-1, :-1] = scaled * lengths
    coefficients = lapack.dpotrs(upper[:-1, :-1], gram[:-1, -1])[0]
    upper[:-1, -1] = upper[:-1, :-1] @ coefficients
    residual = gram[-1, -1] - upper[:-1, -1] @ upper[:-1, -1]
    upper[-1, -1] = np.sqrt(misfit(coefficients) if residual < _CLOSE * gram[-1, -1] else residual)
    return upper


def _householder(columns: Floats) -> Floats:
    size, n_rows = columns.shape
    upper = np.zeros((size, size))
    packed = lapack.dgeqrt(min(size, n_rows, 32), columns.T, overwrite_a=True)[0]  # 32 a block
    upper[:n_rows] = np.triu(packed[:size])
    return upper
