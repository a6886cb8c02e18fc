"""Choose each block's prior precision λ by the evidence, together with the response.

    log evidence = value(Q) + log(|Λ| / |XᵀX + Λ|) / 2

`value` is the response's own best log likelihood for the misfit Q. A few fixed-point steps
(MacKay 1992) find the right orders of magnitude, and Newton's method on log λ finishes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from unbend.arrays import Bools, Floats, Ints
from unbend.solve.ridge import Centred, Ridge

# From Q and the residual degrees of freedom: γ, scaled to unit noise, and its log likelihood.
Respond = Callable[[Floats, float], tuple[Floats, float]]

# A useless block keeps this many degrees of freedom, where the evidence alone would send its λ
# to infinity. The optimum is then finite, and Newton's method converges to it quickly.
_KEPT = 0.02
_KEPT_BY_GROUPS = 0.3  # or with few groups their variance would often be 0, and be forgotten
_UNSEEN = 8.0  # an effect that can hide, as a squared multiple of its standard error
_ROUNDING = 1e-12  # a variance that cannot be told from 0, in a feature of order 1
_GONE = 1e5  # times a block's sum of squares: a precision at which it is as good as gone
_FEW_BLOCKS = 100  # as in about 30 columns: past this and the rows, `tempering` goes on growing
_CAUTION = 2.0  # how fast it grows: more keeps out chance effects, and weak real ones too
_FIXED_POINT_STEPS = 4  # they are quick far from the optimum, and slow near it
_LONGEST_STEP = 4.0  # in log λ: longer steps arrive sooner, but overshoot more
_TRIED = np.geomspace(1e-7, 10, 25)[:, None]  # precisions in `promise`, as shares of the data's


@dataclass(frozen=True)
class Tuned:
    precision: Floats  # one for each block
    ridge: Ridge
    mix: Floats
    log_evidence: float
    kept: Floats | float = _KEPT  # degrees of freedom, by each block

    @property
    def tempering(self) -> float:
        """The factor by which the log likelihood is divided when the precisions are chosen.

        With nearly as many precisions as rows, the evidence alone finds some that pass through
        every row, and leaves no noise. With more, the best of the useless blocks gains with the log
        of their number. With many rows this is 1.
        """
        blocks, count = len(self.precision), self.ridge.data.count
        excess = max(1.0, blocks / max(count, _FEW_BLOCKS))
        return 1 + min(1.0, blocks / count) ** 2 + _CAUTION * float(np.log(excess))

    @property
    def objective(self) -> float:
        occam, kept = self.ridge.log_occam, float(np.sum(self.kept * np.log(self.precision))) / 2
        return (self.log_evidence - occam) / self.tempering + occam - kept


def one_response(misfit: Floats, dof: float) -> tuple[Floats, float]:
    """Maximise the likelihood of a fixed θ over the variance of its noise."""
    variance = float(misfit[0, 0]) / dof
    return np.array([variance**-0.5]), -dof / 2 * (1 + float(np.log(variance)))


def known_noise(misfit: Floats, dof: float) -> tuple[Floats, float]:
    """Give the likelihood of a fixed θ whose noise has variance 1."""
    return np.ones(1), -float(misfit[0, 0]) / 2


def is_delicate(count: float, blocks: Ints) -> bool:
    """Whether rows are so few for each precision that a held-out fit must tune them again."""
    return count < 50 * len(blocks)  # a higher bar would be safer, and slower


def at(data: Centred, blocks: Ints, precision: Floats, respond: Respond = one_response) -> Tuned:
    """Return the fit at the given precisions."""
    ridge = Ridge(data, np.repeat(precision, blocks))
    mix, value = respond(ridge.misfit, data.count - 1)
    return Tuned(precision, ridge, mix, value + ridge.log_occam)


def tune(
    data: Centred,
    blocks: Ints,
    respond: Respond = one_response,
    start: Floats | None = None,
    tolerance: float = 1e-3,
    floor: Floats | float = 0.0,
    drawn: Bools | bool = False,
) -> Tuned:
    """Maximise the log evidence to within `tolerance`, over precisions of at least `floor`.

    Blocks for which `start` is NaN or absent begin lightly smoothed. `drawn` marks those of groups.
    """
    if not len(blocks):
        return at(data, blocks, np.zeros(0), respond)
    size = _block_squares(data, blocks).clip(1e-6 * data.mass)  # a block may have no rows
    # The lower bound keeps the matrix definite under rounding; features are of order 1.
    rounding = _ROUNDING * max(data.mass, data.gross)
    least = np.maximum(np.maximum(1e-10 * size / blocks, rounding), floor)
    bounds = least, np.maximum(_GONE * size, least)
    fresh = np.ones(len(blocks), bool) if start is None else np.isnan(start)
    begin = np.where(fresh, 3 * size / min(data.count, 1e4) ** 0.75, 0 if start is None else start)
    kept = np.where(drawn, _KEPT_BY_GROUPS, _KEPT)
    fit = replace(at(data, blocks, begin.clip(*bounds), respond), kept=kept)
    for iteration in range(100):  # a backstop
        gradient, curvature, jump = _derivatives(fit, blocks)
        stuck = np.where(gradient < 0, fit.precision <= bounds[0], fit.precision >= bounds[1])
        step = np.zeros(len(blocks))
        step[~stuck] = _newton(gradient[~stuck], curvature[np.ix_(~stuck, ~stuck)])
        if gradient @ step < tolerance:
            break
        steps = [jump] if fresh.any() and iteration < _FIXED_POINT_STEPS else []
        for move in [*steps, step, step / 3, step / 10, gradient.clip(-1, 1) / 10]:
            trial = at(data, blocks, (fit.precision * np.exp(move)).clip(*bounds), respond)
            if (trial := replace(trial, kept=kept)).objective > fit.objective:
                fit = trial
                break
        else:
            break
    return fit


def _block_squares(data: Centred, blocks: Ints) -> Floats:
    return np.add.reduceat(data.squares, np.cumsum(blocks) - blocks)


def without_unused(tuned: Tuned, blocks: Ints) -> Floats:
    """Return the precisions, with a huge one for each block whose features are constant.

    The evidence says nothing of such a block, so `tune` leaves it free to take any size.
    """
    data = tuned.ridge.data
    unused = _block_squares(data, blocks) < _ROUNDING * data.mass
    return np.where(unused, _GONE * data.mass, tuned.precision)


def worth(tuned: Tuned, features: slice) -> float:
    """Return the log evidence that these features add to the rest, at the same precisions."""
    log_size, explained = tuned.ridge.marginal(tuned.ridge.coefficients(tuned.mix), features)
    cost = -(log_size + np.log(tuned.ridge.precision[features]).sum()) / 2
    dof = tuned.ridge.data.count - 1
    return float(dof / 2 * np.log1p(explained / dof) - cost)


def promise(xx: Floats, xr: Floats) -> float:
    """Return the most log evidence that features could add on residuals r of variance 1."""
    eigenvalues, axes = np.linalg.eigh(xx)
    totals = eigenvalues.clip(0) + _TRIED * max(eigenvalues[-1], 1e-300)
    ratios = totals / (totals[:, :1] - max(eigenvalues[0], 0))
    return float(np.max(np.sum((xr @ axes) ** 2 / totals - np.log(ratios), axis=1)) / 2)


def cautious(ridge: Ridge, blocks: Ints) -> Ridge:
    """Refit for the covariance, with no block shrunk further than the data can rule out.

    The evidence drops an effect that is too weak to see. A band must still hold it.
    """
    size = _block_squares(ridge.data, blocks)
    most = np.repeat(size.clip(1e-6 * ridge.data.mass) / _UNSEEN, blocks)
    return Ridge(ridge.data, np.minimum(ridge.precision, most))


def _derivatives(tuned: Tuned, blocks: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the gradient in log λ, minus the Hessian, and the fixed-point step."""
    precision, firsts = tuned.precision, np.cumsum(blocks) - blocks
    w = tuned.ridge.coefficients(tuned.mix) / np.sqrt(tuned.tempering)
    used = precision * np.add.reduceat(w**2, firsts)
    unused = precision * np.add.reduceat(tuned.ridge.variances, firsts)
    gradient = (blocks - unused - used - tuned.kept) / 2

    coupling = np.outer(precision, precision) * tuned.ridge.coupling(w, blocks)
    coupling += np.outer(used, used) * tuned.tempering / (tuned.ridge.data.count - 1)
    curvature = (np.diag(unused + used) - coupling) / 2
    jump = np.log((blocks - unused).clip(1e-9) / (used + tuned.kept))
    return gradient, curvature, jump.clip(-2 * _LONGEST_STEP, _LONGEST_STEP)


def _newton(gradient: Floats, curvature: Floats) -> Floats:
    """Return Newton's step, turned uphill and kept short along each axis of the curvature."""
    if len(gradient) > _FEW_BLOCKS:
        return _newton_by_blocks(gradient, curvature)
    eigenvalues, axes = np.linalg.eigh(curvature)
    slopes = axes.T @ gradient
    return np.asarray(axes @ (slopes / _damped(eigenvalues, slopes)))


def _newton_by_blocks(gradient: Floats, curvature: Floats) -> Floats:
    """Damp the step along each block, since with many the axes take longer to find than the fit."""
    diagonal = _damped(np.diag(curvature), gradient)
    for coupling in (1, 0.5, 0.25):  # less of it, until the matrix is definite
        matrix = coupling * curvature
        np.fill_diagonal(matrix, diagonal)
        _, step, failed = lapack.dposv(matrix.T, gradient, overwrite_a=True)
        if not failed:
            return np.asarray(step.clip(-_LONGEST_STEP, _LONGEST_STEP))
    return gradient / diagonal


def _damped(curvatures: Floats, slopes: Floats) -> Floats:
    return np.hypot(np.hypot(curvatures, slopes / _LONGEST_STEP), 1e-4)  # never 0 if flat
