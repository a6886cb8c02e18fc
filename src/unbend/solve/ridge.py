"""The posterior of θ = b + Xw + noise, with a flat prior on b and w ~ N(0, Λ⁻¹).

    S = (XᵀX + Λ)⁻¹      w = S XᵀY γ      Q = YᵀY - YᵀX S XᵀY

X and Y are centred, θ = Yγ, and Λ and S are in units of the noise. The misfit left is γᵀQγ.

A diagonal block E of XᵀX + Λ is eliminated first. With C its rows in the other columns and A those
columns' own products, only the Schur complement A - CᵀE⁻¹C is factorised. Centring would fill the
block, so its features stay as they are, and the intercept is one of the other columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from unbend.arrays import Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.passes.threads import shared_blas

# Below this share of the response's variance, the misfit is rounding error.
_LEAST_MISFIT = 1e-12


@dataclass(frozen=True)
class Centred:
    """Products about the means. `mass` is the total weight, and `count` the number of rows."""

    shifted: Arrowhead  # the products of [X - origin, 1]
    xy: Floats
    yy: Floats
    x_mean: Floats
    y_mean: Floats
    mass: float
    count: float
    gross: float = 0.0  # the mass before groups were integrated out, which sets the rounding

    @classmethod
    def of(cls, products: Arrowhead, count: float, response: Floats) -> "Centred":
        """Centre the products of [X R], where R @ response is the constant 1 and then Y."""
        dense, q = products.dense, len(products.dense) - len(response)
        cross = products.joined(dense[:q, q:], products.cross[:, q:]) @ response
        tail = response.T @ dense[q:, q:] @ response
        mass = float(tail[0, 0])
        x_mean, y_mean = cross[:, 0] / mass, tail[0, 1:] / mass
        origin, sums = products.split(x_mean)[0], cross[products.span, 0]
        inner = np.zeros((q + 1, q + 1))
        inner[:q, :q], inner[q, q] = dense[:q, :q] - np.outer(origin * mass, origin), mass
        border = np.column_stack([products.cross[:, :q] - np.outer(sums, origin), sums])
        # Centring a constant target leaves rounding error, of either sign.
        yy = tail[1:, 1:] - np.outer(y_mean * mass, y_mean)
        np.fill_diagonal(yy, np.maximum(np.diag(yy), 1e-15 * np.diag(tail)[1:]))
        return cls(
            shifted=replace(products, dense=inner, cross=border),
            xy=cross[:, 1:] - np.outer(x_mean * mass, y_mean),
            yy=yy,
            x_mean=x_mean,
            y_mean=y_mean,
            mass=mass,
            count=count,
        )

    @cached_property
    def origin(self) -> Floats:
        """The mean of X, but 0 in the diagonal block."""
        outside, inside = self.shifted.split(self.x_mean)
        return self.shifted.joined(outside, np.zeros(len(inside)))

    @cached_property
    def squares(self) -> Floats:
        """The diagonal of XᵀX."""
        return self.shifted.diag()[:-1] - self.mass * (self.x_mean - self.origin) ** 2

    def square(self, w: Floats) -> float:
        """‖Xw‖²."""
        both = np.append(w, (self.origin - self.x_mean) @ w)
        return float(both @ self.shifted @ both)

    def square_y(self, mix: Floats) -> float:
        """‖Yγ‖²."""
        return float(mix @ self.yy @ mix)

    def along(self, mix: Floats) -> "Centred":
        """Return the products for the responses Y @ mix."""
        return replace(self, xy=self.xy @ mix, yy=mix.T @ self.yy @ mix, y_mean=self.y_mean @ mix)


class Ridge:
    """One factorisation of XᵀX + Λ, and what follows from it."""

    def __init__(self, data: Centred, precision: Floats) -> None:
        self.data, self.precision, products = data, precision, data.shifted
        outside, inside = products.split(np.append(precision, 0))
        self._pivots = products.diagonal + inside  # E
        self._slopes = products.cross / self._pivots[:, None]  # M = E⁻¹C
        matrix = products.dense.copy().T  # Fortran order, so LAPACK works in place
        matrix.T.flat[:: len(matrix) + 1] += outside
        if len(inside):
            matrix -= products.cross.T @ self._slopes
        # LAPACK is called directly, since SciPy's checks take longer than a small model's solve.
        with shared_blas(len(matrix) ** 3 / 3):
            self._lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The penalised products are not positive definite.")
        self._half = self.whitened(np.vstack([data.xy, np.zeros(len(data.yy))]))

    def whitened(self, right: Floats) -> Floats:
        """Return L⁻¹ right, where L is the Cholesky factor with the diagonal block first."""
        outside, inside = self.data.shifted.split(right)
        outside -= self._slopes.T @ inside
        outside = lapack.dtrtrs(self._lower, outside, lower=True)[0]
        return self.data.shifted.joined(outside, (inside.T / np.sqrt(self._pivots)).T)

    def coloured(self, white: Floats) -> Floats:
        """Return L⁻ᵀ white, which turns standard normals into errors of w and the intercept."""
        outside, inside = self.data.shifted.split(white)
        outside = lapack.dtrtrs(self._lower, outside, lower=True, trans=1)[0]
        inside = (inside.T / np.sqrt(self._pivots)).T - self._slopes @ outside
        return self.data.shifted.joined(outside, inside)

    def solve(self, weights: Floats) -> Floats:
        """Return the covariance of w and the intercept with their sum under these weights."""
        return self.coloured(self.whitened(weights))

    @cached_property
    def misfit(self) -> Floats:
        """Q, kept positive definite where the fit is exact to rounding."""
        scale = np.sqrt(np.maximum(np.diag(self.data.yy), 1e-300))
        relative = (self.data.yy - self._half.T @ self._half) / np.outer(scale, scale)
        sizes, axes = np.linalg.eigh(relative)
        return np.asarray((axes * sizes.clip(_LEAST_MISFIT)) @ axes.T * np.outer(scale, scale))

    @cached_property
    def log_occam(self) -> float:
        """log(|Λ| / |XᵀX + Λ|) / 2: what the features cost the evidence."""
        logs = np.log(self.precision).sum() - np.log(self._pivots).sum() + np.log(self.data.mass)
        return float(logs / 2 - np.log(np.diag(self._lower)).sum())

    @cached_property
    def covariance(self) -> Arrowhead:
        """The posterior covariance of w, which is S, and of the intercept at the `origin`.

        It leaves out the covariances within the diagonal block. They are not 0, but no row's
        variance needs them, since no row has two of those features.
        """
        with shared_blas(len(self._lower) ** 3 / 3):
            lower = lapack.dpotri(self._lower, lower=True)[0]
        dense = lower + lower.T
        np.fill_diagonal(dense, np.diag(lower))
        cross = self._slopes @ -dense if len(self._pivots) else self._slopes
        variances = 1 / self._pivots - np.einsum("ij,ij->i", cross, self._slopes)
        return Arrowhead(dense, cross, variances, self.data.shifted.start)

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of S."""
        return self.covariance.diag()[:-1]

    @property
    def edf(self) -> float:
        """The effective number of parameters, the intercept among them."""
        return float(1 + np.sum(1 - self.precision * self.variances))

    def coupling(self, w: Floats, blocks: Ints) -> Floats:
        """Return Σ Sᵢⱼ(Sᵢⱼ + 2wᵢwⱼ) for each pair of blocks, with i in one and j in the other."""
        covariance, starts = self.covariance, np.cumsum(blocks) - blocks
        (outside, inside), dense = covariance.split(w), covariance.dense[:-1, :-1]
        diagonal = (starts >= covariance.start) & (starts < covariance.span.stop)
        firsts = np.cumsum(blocks[~diagonal]) - blocks[~diagonal]
        pairs = np.outer(2 * outside, outside)
        pairs += dense
        pairs *= dense
        pairs = np.add.reduceat(np.add.reduceat(pairs, firsts, axis=1), firsts, axis=0)
        if not diagonal.any():
            return pairs
        cross = covariance.cross[:, :-1]
        border = np.einsum("ij,ij->j", cross, cross) + 2 * outside * (inside @ cross)
        # In the block S = E⁻¹ + M D Mᵀ, for the dense part D, so a trace gives its sum of squares.
        shared, moved = covariance.cross.T @ self._slopes, inside @ self._slopes
        within = np.sum(shared * shared.T) + 2 * moved @ covariance.dense @ moved
        within += np.sum((2 * (covariance.diagonal + inside**2) - 1 / self._pivots) / self._pivots)
        border, place = np.add.reduceat(border, firsts)[None], int(diagonal.argmax())
        return Arrowhead(pairs, border, np.array([within]), place) @ np.eye(len(blocks))

    def marginal(self, w: Floats, features: slice) -> tuple[float, float]:
        """Return log|S| and wᵀS⁻¹w, with S and w restricted to one term's features."""
        products, w = self.data.shifted, w[features]
        if features != products.span:
            lower = np.linalg.cholesky(self.covariance.block(features))
            return 2 * np.log(np.diag(lower)).sum(), np.sum(np.linalg.solve(lower, w) ** 2)
        # Here S⁻¹ = E - CA⁻¹Cᵀ, and |S| = |A| / |the whole matrix|.
        outside = products.split(np.append(self.precision, 0))[0]
        lower = np.linalg.cholesky(products.dense + np.diag(outside))
        size = 2 * np.log(np.diag(lower) / np.diag(self._lower)).sum() - np.log(self._pivots).sum()
        return size, self._pivots @ w**2 - np.sum(np.linalg.solve(lower, w @ products.cross) ** 2)

    def coefficients(self, mix: Floats, constraints: Floats | None = None) -> Floats:
        """Return the most probable w for γ = `mix`, subject to `constraints` @ w ≥ 0."""
        white = self._half @ mix
        if constraints is not None and len(constraints):
            from scipy.optimize import nnls

            # The dual of projecting onto the constraints, in the posterior's own metric.
            normals = self.whitened(np.pad(constraints.T, [(0, 1), (0, 0)]))
            normals /= np.linalg.norm(normals, axis=0) + 1e-300
            white = white + normals @ nnls(normals, -white, maxiter=100 * len(constraints))[0]
        return self.coloured(white)[:-1]

    def residual(self, mix: Floats, w: Floats) -> float:
        """‖Yγ - Xw‖²."""
        total = self.data.square_y(mix)
        squares = total - 2 * w @ self.data.xy @ mix + self.data.square(w)
        return max(float(squares), _LEAST_MISFIT * total)
