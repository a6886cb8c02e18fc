"""A linear mixed model, from each subject's sums: its coefficients are Eβ + b, with b ~ N(0, σ²Ψ).

A subject's deviance at the offset d from the present β is `deviance` - 2 scoreᵀd + dᵀ H d. With b
integrated out, H becomes M = (I + HΨ)⁻¹ H, and the subject costs log |I + HΨ|. β and σ² then have
closed forms, and Ψ is found by maximum likelihood. The first axis runs over the subjects.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from unbend.arrays import Bools, Floats, Ints

_CHARGE = 2.0  # Akaike's, in deviance, for a coefficient that varies
_CORRELATED = 0.01  # the chance at which correlations are taken up
_RANGE = -12.0, 14.0  # of a log sd, about the error of one subject's own fit


class Estimate(NamedTuple):
    cost: float  # -2 log likelihood
    covariance: Floats  # Ψ
    shift: Floats  # in β
    effects: Floats  # b
    variance: float  # σ²


@dataclass(frozen=True)
class Subjects:
    information: Floats
    score: Floats
    deviance: Floats
    places: Ints  # of each subject's coefficients in β
    count: float | None  # of the rows, or None where σ² is known to be 1

    def at(self, covariance: Floats) -> tuple[Estimate, Floats]:
        """Return the fit for this Ψ, and the slope of its cost in Ψ."""
        grown = np.eye(len(covariance)) + self.information @ covariance
        both = np.linalg.solve(grown, np.concatenate([self.information, self.score[..., None]], 2))
        marginal, score = both[..., :-1], both[..., -1]
        square, total = (
            summed(marginal, self.places),
            np.bincount(self.places.ravel(), score.ravel()),
        )
        shift = inverted(square) @ total
        squares = self.deviance.sum() - np.sum(self.score @ covariance * score) - shift @ total
        variance = (
            max(squares / self.count, 1e-14 * self.deviance.sum() / self.count, 1e-300)
            if self.count
            else 1.0
        )
        cost = np.linalg.slogdet(grown)[1].sum() + (
            self.count * np.log(variance) if self.count else squares
        )
        left = score - np.einsum("sij,sj->si", marginal, shift[self.places])
        slope = marginal.sum(axis=0) - left.T @ left / variance
        return Estimate(float(cost), covariance, shift, left @ covariance, variance), slope

    def best(
        self, varying: Bools, correlated: bool, start: Floats | None, closely: float = 0.1
    ) -> Estimate:
        """Ψ = LLᵀ, where L is a diagonal of scales times a triangle with 1 on its diagonal.

        It is found to about `closely` standard errors.
        """
        from scipy.optimize import minimize

        size, (places,) = int(varying.sum()), np.nonzero(varying)
        if not size:
            return self.at(np.zeros((len(varying),) * 2))[0]
        usual = np.einsum("sii->i", self.information)[varying].clip(1e-300) / len(self.score)
        below = np.tril_indices(size if correlated else 0, -1)
        first = np.r_[np.ones(size), np.zeros(len(below[0]))]
        if start is not None:
            part = start[np.ix_(places, places)] * np.sqrt(np.outer(usual, usual))
            sds = np.sqrt(np.diag(part)).clip(
                0.05
            )  # the cost is level at 0, which would hold it there
            root = np.linalg.cholesky(
                part / np.outer(sds, sds) * correlated * (1 - np.eye(size)) * 0.999 + np.eye(size)
            )
            first = np.r_[np.log(sds * np.diag(root)), (root / np.diag(root)[:, None])[below]]

        def factor(point: Floats) -> Floats:
            triangle, whole = np.eye(size), np.zeros((len(varying), size))
            triangle[below] = point[size:]
            whole[varying] = (np.exp(point[:size]) / np.sqrt(usual))[:, None] * triangle
            return whole

        def cost(point: Floats) -> tuple[float, Floats]:
            fit, slope = self.at((root := factor(point)) @ root.T)
            slope, root = (2 * slope @ root)[varying], root[varying]
            slopes = np.r_[np.sum(slope * root, axis=1), (slope * np.diag(root)[:, None])[below]]
            return fit.cost / len(self.score), slopes / len(self.score)

        ends: Any = [_RANGE] * size + [(-30, 30)] * len(below[0])
        options: Any = {"gtol": closely / len(self.score) ** 0.5, "ftol": 1e-13, "maxiter": 100}
        root = factor(
            minimize(cost, first, jac=True, method="L-BFGS-B", bounds=ends, options=options).x
        )
        return self.at(root @ root.T)[0]

    def chosen(self, varying: Bools, start: Floats) -> Bools:
        """Drop the coefficients whose variation does not earn its charge, the weakest first."""
        fit = self.best(varying, False, start)
        while varying.any():
            fewer = [varying & (np.arange(len(varying)) != j) for j in np.flatnonzero(varying)]
            fits = [self.best(some, False, fit.covariance) for some in fewer]
            k = int(np.argmin([other.cost for other in fits]))
            if fits[k].cost > fit.cost + _CHARGE:
                break
            varying, fit = fewer[k], fits[k]
        return varying

    def are_correlated(self, varying: Bools, start: Floats) -> bool:
        if (size := int(varying.sum())) < 2 or len(self.score) <= 2 * size:
            return False
        apart, together = (self.best(varying, k, start).cost for k in (False, True))
        return bool(apart - together > chdtri(size * (size - 1) / 2, _CORRELATED))


def summed(squares: Floats, places: Ints) -> Floats:
    """Return Σ Eᵀ square E."""
    if (size := places.max() + 1) == places.shape[1]:
        return np.asarray(squares.sum(axis=0))
    cells = places[:, :, None] * size + places[:, None, :]
    return np.bincount(cells.ravel(), squares.ravel(), size**2).reshape(size, size).astype(float)


def inverted(square: Floats) -> Floats:
    """A direction that the matrix has lost gets a variance that is huge, but finite."""
    sizes = np.sqrt(np.diag(square).clip(1e-200))
    scale = np.outer(sizes, sizes)
    return np.asarray(np.linalg.inv(square / scale + 1e-11 * np.eye(len(square))) / scale)
