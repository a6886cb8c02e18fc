"""Random effects of groups: a linear mixed model, with the covariance of the effects by REML.

Group g adds Z b to its rows, with b ~ N(0, D) in units of the noise. Let A = ZᵀWZ and C = ZᵀW[X y]
be its own sums, and K = (A + D⁻¹)⁻¹. Integrating b out takes CᵀKC from the products of [X y], and
leaves an ordinary regression. So the cost grows only in step with the groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.arrays import Floats
from unbend.solve import thin

# The prior |D|^(1/4), a milder form of that of Chung et al. (2013). REML alone often puts D at 0
# when groups are few, and the bands then forget the grouping.
_AWAY_FROM_ZERO = 0.25
_LONGEST_STEP = 20.0  # a factor on a variance
_STEPS = 30  # a backstop: Fisher's scoring needs under ten


@dataclass(frozen=True)
class Mixed:
    """The groups' sums at one covariance D. `sums` is groups by Z's columns by those of [X y Z]."""

    sums: Floats
    covariance: Floats

    @property
    def zz(self) -> Floats:
        """Each group's A = ZᵀWZ."""
        return self.sums[:, :, -len(self.covariance) :]

    @property
    def cross(self) -> Floats:
        """Each group's C = ZᵀW[X y]."""
        return self.sums[:, :, : -len(self.covariance)]

    @cached_property
    def root(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self.covariance), float)

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of each A, in the coordinates in which D is the identity."""
        scaled = np.einsum("ia,gij,jb->gab", self.root, self.zz, self.root, optimize=True)
        if len(self.root) == 1:
            return scaled[:, 0].clip(0), np.ones_like(scaled)
        eigenvalues, axes = np.linalg.eigh(scaled)
        return eigenvalues.clip(0), axes

    @property
    def _reliabilities(self) -> Floats:
        """The share of each effect, along those eigenvectors, that survives the shrinkage."""
        return self._scaled[0] / (1 + self._scaled[0])

    @cached_property
    def half(self) -> Floats:
        """H, such that K = HᵀH."""
        sizes, axes = self._scaled
        return np.asarray(np.einsum("ia,gak->gki", self.root, axes / np.sqrt(1 + sizes)[:, None]))

    @cached_property
    def taken(self) -> Floats:
        """HC, with the groups' rows end to end."""
        by_group = np.einsum("gki,gic->gkc", self.half, self.cross)
        return np.reshape(by_group, (-1, self.cross.shape[2]))

    @property
    def log_occam(self) -> float:
        """What the groups' effects cost the evidence."""
        return float(-np.log1p(self._scaled[0]).sum() / 2)

    @property
    def edf(self) -> float:
        """The effective number of the groups' parameters."""
        return float(self._reliabilities.sum())

    def effects(self, residual: Floats) -> Floats:
        """Return each group's b, where [X y] @ residual is what the other terms leave."""
        inner = np.einsum("gki,gi->gk", self.half, self.cross @ residual)
        return np.asarray(np.einsum("gki,gk->gi", self.half, inner))

    def score_covariances(self, covariance: Floats) -> Floats:
        """Return CSCᵀ for each group, given the covariance S of the coefficients of X."""
        moved = self.moved(covariance)
        return np.asarray(np.einsum("gic,gjc->gij", moved, self.cross[:, :, : len(covariance)]))

    def moved(self, covariance: Floats) -> Floats:
        """Return CS for each group."""
        cross = self.cross[:, :, : len(covariance)]
        return thin.times(cross.reshape(-1, len(covariance)), covariance).reshape(cross.shape)

    def dof(self, score_covariances: Floats) -> float:
        """Return Satterthwaite's degrees of freedom for one of D's variances."""
        shares = self._reliabilities  # of which the other terms have spent a part
        spent = np.trace(self._effect_squares(score_covariances)) / (shares.sum() + 1e-300)
        return float(np.sum(shares**2) * max(1 - spent, 1 / len(shares)) / len(self.root))

    def _effect_squares(self, squares: Floats) -> Floats:
        """Return Σ bbᵀ where D is the identity, from each group's square of ZᵀW(residuals)."""
        sizes, axes = self._scaled
        maps = np.einsum("gak,gki->gai", axes, self.half / np.sqrt(1 + sizes)[:, :, None])
        return np.asarray(np.einsum("gaj,gbj->ab", np.einsum("gai,gij->gaj", maps, squares), maps))

    def scoring_step(self, squares: Floats, count: float) -> Floats:
        """Return Fisher's step in D, as a change to the identity, with the noise variance free."""
        axes, q = self._scaled[1], len(self.root)
        shares = np.einsum("gak,gbk->gab", axes * self._reliabilities[:, None], axes)
        total, flat = shares.sum(axis=0), shares.reshape(len(shares), -1)
        gradient = self._effect_squares(squares) - total + 2 * _AWAY_FROM_ZERO * np.eye(q)
        information = (flat.T @ flat).reshape(q, q, q, q).swapaxes(1, 2).reshape(q * q, -1)
        information -= np.outer(total, total) / count
        information += 2 * _AWAY_FROM_ZERO * np.eye(q * q)
        step = np.linalg.solve(information, gradient.ravel()).reshape(q, q)
        return np.asarray((step + step.T) / 2)


def tuned(
    start: Mixed,
    residual: Floats,
    score_covariances: Floats,
    misfit: float,
    dof: float,
    most: float,
) -> tuple[Floats, float]:
    """Return a better D, with no variance above `most`, and a lower bound on the evidence gained.

    The other terms are held fixed. They leave the residuals [X y] @ residual, with this `misfit` on
    `dof` degrees of freedom, and `score_covariances` carries their uncertainty. Infinite `dof`
    means that the noise has variance 1.
    """
    scores = start.cross @ residual
    sums, squares = np.dstack([scores, start.zz]), scores[:, :, None] * scores[:, None]
    current = Mixed(sums, start.covariance)
    whole = misfit + float(np.sum(current.taken**2))

    def lower_bound(mixed: Mixed) -> tuple[float, float]:
        """Return a bound on the log evidence that is exact at the start, and the noise variance."""
        rest = max(whole - float(np.sum(mixed.taken**2)), 1e-12 * whole, 1e-300)
        fit = -rest / 2 if np.isinf(dof) else -dof / 2 * np.log(rest)
        fit += np.sum(np.einsum("gki,gkj->gij", mixed.half, mixed.half) * score_covariances) / 2
        prior = _AWAY_FROM_ZERO * np.linalg.slogdet(mixed.covariance)[1]
        return float(fit + mixed.log_occam + prior), 1.0 if np.isinf(dof) else rest / dof

    first = best, noise = lower_bound(current)
    for _ in range(_STEPS):
        step = current.scoring_step(squares / noise + score_covariances, dof + 1)
        changes, axes = np.linalg.eigh(step)
        axes, before = current.root @ axes, best
        for share in (1, 0.3):
            factors = (1 + changes).clip(1 / _LONGEST_STEP, _LONGEST_STEP) ** share
            variances, turn = np.linalg.eigh(axes * factors @ axes.T)
            least = 1e-10 * min(variances[-1], most)  # so that D stays definite under rounding
            trial = Mixed(sums, turn * variances.clip(least, most) @ turn.T)
            if (tried := lower_bound(trial))[0] > best:
                current, (best, noise) = trial, tried
                break
        if best - before < 1e-3:
            break
    return current.covariance, best - first[0]
