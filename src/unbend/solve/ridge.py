"""The posterior of θ = b + Xw + noise, with a flat prior on b and w ~ N(0, Λ⁻¹).

    S = (XᵀX + Λ)⁻¹      w = S XᵀY γ      Q = YᵀY - YᵀX S XᵀY

X and Y are centred, θ = Yγ, and Λ and S are in units of the noise. The misfit left is γᵀQγ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from unbend.arrays import Floats

# Below this share of the response's variance, the misfit is rounding error.
_LEAST_MISFIT = 1e-12


@dataclass(frozen=True)
class Centred:
    """Products about the means. `mass` is the total weight, and `count` the number of rows."""

    xx: Floats
    xy: Floats
    yy: Floats
    x_mean: Floats
    y_mean: Floats
    mass: float
    count: float

    @classmethod
    def of(cls, products: Floats, count: float, response: Floats) -> "Centred":
        """From the products of [X R], where R @ response is the constant 1 and then Y."""
        p = len(products) - len(response)
        cross, tail = products[:p, p:] @ response, response.T @ products[p:, p:] @ response
        mass = float(tail[0, 0])
        x_mean, y_mean = cross[:, 0] / mass, tail[0, 1:] / mass
        return cls(
            xx=products[:p, :p] - np.outer(x_mean * mass, x_mean),
            xy=cross[:, 1:] - np.outer(x_mean * mass, y_mean),
            yy=tail[1:, 1:] - np.outer(y_mean * mass, y_mean),
            x_mean=x_mean,
            y_mean=y_mean,
            mass=mass,
            count=count,
        )

    def along(self, mix: Floats) -> "Centred":
        """The same for the responses Y @ mix."""
        return replace(self, xy=self.xy @ mix, yy=mix.T @ self.yy @ mix, y_mean=self.y_mean @ mix)


class Ridge:
    """One factorisation of XᵀX + Λ, and what follows from it."""

    def __init__(self, data: Centred, precision: Floats) -> None:
        self.data, self.precision = data, precision
        matrix = data.xx.copy().T  # Fortran order, so LAPACK works in place
        matrix[np.diag_indices_from(matrix)] += precision
        self._lower = cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        self._half = self._solve(data.xy)

    def _solve(self, right: Floats, transposed: bool = False) -> Floats:
        return solve_triangular(
            self._lower, right, "T" if transposed else "N", lower=True, check_finite=False
        )

    @cached_property
    def misfit(self) -> Floats:
        """Q, kept positive definite where the fit is exact to rounding."""
        scale = np.sqrt(np.maximum(np.diag(self.data.yy), 1e-300))
        relative = (self.data.yy - self._half.T @ self._half) / np.outer(scale, scale)
        sizes, axes = np.linalg.eigh(relative)
        return np.asarray((axes * sizes.clip(_LEAST_MISFIT)) @ axes.T * np.outer(scale, scale))

    @property
    def log_occam(self) -> float:
        """log(|Λ| / |XᵀX + Λ|) / 2: what the features cost the evidence."""
        return float(np.log(self.precision).sum() / 2 - np.log(np.diag(self._lower)).sum())

    @cached_property
    def covariance(self) -> Floats:
        """S."""
        if not len(self._lower):
            return self._lower
        lower = lapack.dpotri(self._lower, lower=True)[0]
        full: Floats = lower + lower.T
        np.fill_diagonal(full, np.diag(lower))
        return full

    @property
    def edf(self) -> float:
        """The effective number of parameters, the intercept among them."""
        return float(1 + np.sum(1 - self.precision * np.diag(self.covariance)))

    def coefficients(self, mix: Floats, constraints: Floats | None = None) -> Floats:
        """The most probable w for γ = `mix`, among those with `constraints` @ w ≥ 0."""
        white = self._half @ mix
        if constraints is not None and len(constraints):
            from scipy.optimize import nnls

            # The dual of projecting onto the constraints, in the posterior's own metric.
            normals = self._solve(constraints.T)
            normals /= np.linalg.norm(normals, axis=0) + 1e-300
            white = white + normals @ nnls(normals, -white, maxiter=100 * len(constraints))[0]
        return self._solve(white, transposed=True)

    def residual(self, mix: Floats, w: Floats) -> float:
        """‖Yγ - Xw‖²."""
        total = mix @ self.data.yy @ mix
        left = total - 2 * w @ self.data.xy @ mix + w @ self.data.xx @ w
        return float(max(left, _LEAST_MISFIT * total))
