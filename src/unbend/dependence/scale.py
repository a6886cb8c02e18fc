"""ACE's θ for a numeric target: y itself, the rising curve of highest likelihood, or a fold.

The θ of highest correlation is no guide to the shapes. Where y has a long tail, the noise is
small beside the gaps there, so that θ lies flat over most rows and spends its variance on the
last few. More rows only make it worse. The likelihood has the term Σ log θ'(yᵢ), which forbids
a flat θ, so it chooses the rising curve; the eigenproblem is kept for a θ that has to fold.
"""

from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.quantiles import quantiles
from unbend.solve import evidence
from unbend.solve.closest import unexplained
from unbend.solve.evidence import Respond, Tuned
from unbend.solve.ridge import Centred
from unbend.solve.rising import RisingBasis

# r2 is taken on the training rows, so chance fits flatter it. Counting the rows 1.4 times fewer
# (Kim and Gu 2004) smooths a little more, and costs nothing on held-out rows.
_DISCOUNT = 1.4
# The share of the rows at each end over which a fold is straight. The first keeps it from
# spending itself on a long tail, and the second lets it turn several times.
_TAILS = 0.2, 0.05
_BULK = slice(20, -20)  # of 200 quantiles: all but a tenth of the rows at each end
# A line misses this share of a θ that is plainly bent over the bulk. Less would follow skewed
# noise more often, and more would miss mild transforms.
_BENT = 0.2
_FOLD_GAIN = 1.25  # a fold loses θ's inverse, so it must tell this many times as much
# With so many rows, the last tenth of a unit of log evidence takes a third of the steps, and moves
# the shapes by a small part of their standard errors.
_MANY_ROWS, _ROUGH = 100_000, 0.1


def whitening(yy: Floats, within: Floats, taken: Floats | None = None) -> Floats:
    """Return B with Bᵀ yy B = I, spanning the mixes `within` uncorrelated with those `taken`."""
    variances, axes = np.linalg.eigh(within.T @ yy @ within)
    kept = variances > 1e-9 * variances[-1]  # the rest is rounding error
    white = within @ axes[:, kept] / np.sqrt(variances[kept])
    if taken is not None:
        white = white @ np.linalg.svd(white.T @ yy @ taken).U[:, taken.shape[1] :]
    return np.asarray(white)


def best_response(white: Floats) -> Respond:
    """Return the rule that picks the γ of least misfit γᵀQγ among the mixes of a `whitening`.

    Breiman and Friedman's alternating iteration converges to this eigenvector.
    """

    def respond(misfit: Floats, dof: float) -> tuple[Floats, float]:
        mix = white @ np.linalg.eigh(white.T @ misfit @ white).eigenvectors[:, 0]
        dof /= _DISCOUNT
        variance = float(mix @ misfit @ mix) / dof
        return mix / np.sqrt(variance), -dof / 2 * float(np.log(variance))

    return respond


def fitted(data: Centred, blocks: Ints, held: Floats | None, respond: Respond, **how: Any) -> Tuned:
    """Return the fit at the precisions `held`, or else at those of highest evidence."""
    if held is None:
        return evidence.tune(data, blocks, respond, **how)
    return evidence.at(data, blocks, held, respond)


class Scale:
    """The choice of θ = Yγ, where Y's columns are the smooth steps of a rising basis."""

    def __init__(self, basis: RisingBasis, line: Floats, n_bends: int) -> None:
        self.basis = basis
        self.line = line  # the γ of y itself
        self.n_bends = n_bends  # that a fold may have; none if θ has to be monotone
        self.y = quantiles(basis.values, basis.mass)
        self.steps = basis.at(self.y)  # Y at those evenly spaced quantiles

    def rising(
        self, data: Centred, blocks: Ints, held: Floats | None
    ) -> tuple[Tuned | None, Floats]:
        """Return the fit of a rising θ, or None if θ should fold, and the mixes for a fold."""
        likeliest = self.basis.likeliest()
        # With a fold held out, a step may have lost all its rows. Half a row keeps it finite.
        stand_in = np.diag((0.5 - np.diag(data.yy)).clip(0))

        def respond(misfit: Floats, dof: float) -> tuple[Floats, float]:
            return likeliest(misfit + stand_in, dof / _DISCOUNT)

        # Tuning for a rising θ would shrink away the terms that a fold needs, so look first.
        curved = fitted(data, blocks, held, respond, tolerance=np.inf)
        folds, bends = self._fold(curved)
        if folds:
            return None, bends
        line = best_response(self.line[:, None])
        if held is not None:  # the same precisions give the same factor
            mix, value = line(curved.ridge.misfit, data.count - 1)
            straight = Tuned(held, curved.ridge, mix, value + curved.ridge.log_occam)
        else:
            tune = partial(evidence.tune, data, blocks)
            tune = partial(tune, tolerance=_ROUGH) if data.count >= _MANY_ROWS else tune
            curved = tune(respond)
            # No tuning can bring y itself up to its unsmoothed fit with the features for free.
            loosest = tune(line, np.zeros(len(blocks)), tolerance=np.inf)
            if self._bending_pays(loosest, curved, -loosest.ridge.log_occam):
                return curved, bends
            straight = tune(line, curved.precision)
        return curved if self._bending_pays(straight, curved) else straight, bends

    def _hinges(self, mix: Floats, tail: float) -> Floats:
        """Return a rising θ and its hinges at even ranks. Every mix of them has straight tails."""
        heights = np.r_[0, np.cumsum(mix)]  # the B-splines' coefficients, which θ follows closely
        corners = np.quantile(self.steps @ mix, np.linspace(tail, 1 - tail, self.n_bends))
        return np.column_stack([mix, np.diff(np.maximum(heights[:, None], corners), axis=0)])

    def _fold(self, curved: Tuned) -> tuple[bool, Floats]:
        """Return whether a fold's ranks are clearly better predicted than y's, and its mixes.

        Ranks give no credit for stretching a tail.
        """
        data, misfit = curved.ridge.data, curved.ridge.misfit

        def information(mix: Floats) -> float:
            heights, ordered = np.r_[0, np.cumsum(mix)], np.sort(self.steps @ mix)
            ranks = np.diff(np.interp(heights, ordered, np.arange(len(ordered))))
            return float(np.log(data.square_y(ranks) / (ranks @ misfit @ ranks)))

        spaces = [self._hinges(curved.mix, tail) for tail in _TAILS]
        best, choice = information(curved.mix), (False, spaces[0])
        for bends in spaces if self.n_bends else []:
            respond = best_response(whitening(data.yy, bends))
            gained = information(respond(misfit, data.count)[0])
            if gained > _FOLD_GAIN * best + 2 * self.n_bends / data.count:  # Akaike's charge
                best, choice = gained, (True, bends)
        return choice

    def _bending_pays(self, straight: Tuned, curved: Tuned, handicap: float = 0.0) -> bool:
        """Whether the curve is clearly likelier than y itself, and not only by taming the noise.

        The likelihood takes the noise as normal, so it also bends θ to draw in long-tailed
        noise. Such a θ is straight over the bulk of the rows, and explains no more than y. So the
        Jacobian counts only as far as θ is bent there, and the rest is ACE's own criterion.
        """
        data = curved.ridge.data

        def evidence_and_jacobian(tuned: Tuned) -> Floats:
            mix = tuned.mix / np.sqrt(data.square_y(tuned.mix))
            fit = tuned.ridge.log_occam - data.count / 2 * np.log(mix @ tuned.ridge.misfit @ mix)
            return np.array([fit, data.count * self.basis.log_jacobian(mix)])

        fit, jacobian = evidence_and_jacobian(curved) - evidence_and_jacobian(straight)
        gain = fit + self._curvature(curved.mix) * jacobian
        return bool(gain - handicap > len(self.line))  # Akaike's charge

    def _curvature(self, mix: Floats) -> float:
        """Score θ from 0, if it is straight over the bulk, to 1, if plainly bent or a log."""
        y, theta = self.y[_BULK], self.steps[_BULK] @ mix
        if np.ptp(y) == 0 or np.ptp(theta) == 0:
            return 0.0
        missed = unexplained(y, theta)
        is_log = self.y[0] > 0 and unexplained(np.log(y / y[0]), theta) < missed / 2
        return 1.0 if is_log else min(1.0, missed / _BENT)
