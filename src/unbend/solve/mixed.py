"""Random effects of groups: a linear mixed model, with the covariance of the effects by REML.

Group g adds Z b to its rows, with b ~ N(0, D) in units of the noise. Let A = ZᵀWZ and C = ZᵀW[X y]
be its own sums, and K = (A + D⁻¹)⁻¹. Integrating b out takes CᵀKC from the products of [X y], and
leaves an ordinary regression. So the cost grows only in step with the groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.arrays import Floats
from unbend.passes.threads import shared_blas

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
    def own(self) -> Floats:
        """A."""
        return self.sums[:, :, -len(self.covariance) :]

    @property
    def cross(self) -> Floats:
        """C."""
        return self.sums[:, :, : -len(self.covariance)]

    @cached_property
    def root(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self.covariance), float)

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of each A, in the coordinates in which D is the identity."""
        own = np.einsum("ia,gij,jb->gab", self.root, self.own, self.root, optimize=True)
        sizes, axes = (own[:, 0], np.ones_like(own)) if len(self.root) == 1 else np.linalg.eigh(own)
        return sizes.clip(0), axes

    @cached_property
    def half(self) -> Floats:
        """H, such that K = HᵀH."""
        sizes, axes = self._scaled
        return np.asarray(np.einsum("ia,gak->gki", self.root, axes / np.sqrt(1 + sizes)[:, None]))

    @cached_property
    def taken(self) -> Floats:
        """HC, with the groups' rows end to end."""
        return np.reshape(
            np.einsum("gki,gic->gkc", self.half, self.cross), (-1, self.cross.shape[2])
        )

    @property
    def log_occam(self) -> float:
        """What the groups' effects cost the evidence."""
        return float(-np.log1p(self._scaled[0]).sum() / 2)

    @property
    def edf(self) -> float:
        """The effective number of the groups' parameters."""
        return float(np.sum(self._scaled[0] / (1 + self._scaled[0])))

    def effects(self, residual: Floats) -> Floats:
        """Each group's b, where [X y] @ residual is what the other terms leave."""
        inner = np.einsum("gki,gi->gk", self.half, self.cross @ residual)
        return np.asarray(np.einsum("gki,gk->gi", self.half, inner))

    def score_covariances(self, covariance: Floats) -> Floats:
        """CSCᵀ for each group, given the covariance S of the coefficients of X."""
        cross = self.cross[:, :, : len(covariance)]
        with shared_blas(cross.size * len(covariance)):
            moved = (cross.reshape(-1, len(covariance)) @ covariance).reshape(cross.shape)
        return np.asarray(np.einsum("gic,gjc->gij", moved, cross))

    def dof(self, score_covariances: Floats) -> float:
        """Satterthwaite's degrees of freedom for one of D's variances."""
        shares = self._scaled[0] / (1 + self._scaled[0])
        spent = np.trace(self._shrunk(score_covariances)) / (
            shares.sum() + 1e-300
        )  # by the other terms
        return float(np.sum(shares**2) * max(1 - spent, 1 / len(shares)) / len(self.root))

    def _shrunk(self, squares: Floats) -> Floats:
        """Σ bbᵀ where D is the identity, from each group's square of ZᵀW times its residuals."""
        sizes, axes = self._scaled
        maps = np.einsum("gak,gki->gai", axes, self.half / np.sqrt(1 + sizes)[:, :, None])
        return np.asarray(np.einsum("gaj,gbj->ab", np.einsum("gai,gij->gaj", maps, squares), maps))

    def scoring_step(self, squares: Floats, count: float) -> Floats:
        """Fisher's step in D, as a change to the identity, with the noise's variance free."""
        (sizes, axes), q = self._scaled, len(self.root)
        shares = np.einsum("gak,gbk->gab", axes * (sizes / (1 + sizes))[:, None], axes)
        total, flat = shares.sum(axis=0), shares.reshape(len(shares), -1)
        gradient = self._shrunk(squares) - total + 2 * _AWAY_FROM_ZERO * np.eye(q)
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
    """A better D, with no variance above `most`, and the log evidence that it gains at least.

    The other terms are held: they leave [X y] @ residual, with this `misfit` on `dof` degrees of
    freedom, and are in doubt as `Mixed.score_covariances` says. Infinite `dof` means noise of variance 1.
    """
    left = start.cross @ residual
    sums, squares = np.dstack([left, start.own]), left[:, :, None] * left[:, None]
    now = Mixed(sums, start.covariance)
    whole = misfit + float(np.sum(now.taken**2))

    def judged(mixed: Mixed) -> tuple[float, float]:
        """A lower bound on the log evidence, which touches it at the start; and the noise."""
        rest = max(whole - float(np.sum(mixed.taken**2)), 1e-12 * whole, 1e-300)
        fit = -rest / 2 if np.isinf(dof) else -dof / 2 * np.log(rest)
        fit += np.sum(np.einsum("gki,gkj->gij", mixed.half, mixed.half) * score_covariances) / 2
        prior = _AWAY_FROM_ZERO * np.linalg.slogdet(mixed.covariance)[1]
        return float(fit + mixed.log_occam + prior), 1.0 if np.isinf(dof) else rest / dof

    first = best, noise = judged(now)
    for _ in range(_STEPS):
        sizes, axes = np.linalg.eigh(now.scoring_step(squares / noise + score_covariances, dof + 1))
        axes, before = now.root @ axes, best
        for share in (1, 0.3):
            factors = (1 + sizes).clip(1 / _LONGEST_STEP, _LONGEST_STEP) ** share
            variances, turn = np.linalg.eigh(axes * factors @ axes.T)
            least = 1e-10 * min(variances[-1], most)  # so that D stays definite under rounding
            trial = Mixed(sums, turn * variances.clip(least, most) @ turn.T)
            if (found := judged(trial))[0] > best:
                now, (best, noise) = trial, found
                break
        if best - before < 1e-3:
            break
    return now.covariance, best - first[0]
