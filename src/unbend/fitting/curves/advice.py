"""Quick looks at a curve's sample, for what would suit it better: a law, or a spread."""

import numpy as np

from unbend.arrays import Floats
from unbend.fitting.curves.ranking import degree_prior, log_evidence
from unbend.fitting.curves.state import CurveState
from unbend.laws.law import Law
from unbend.laws.search import glance, spread_rows, squares_of
from unbend.likelihoods.gaussian import Gaussian, PowerSpread
from unbend.tables.observation import SIGMA

_FAR_BETTER = 5.0  # in log evidence: "very strong" (Kass and Raftery 1995)
_STRONG = 3.0  # the same authors' "strong"
_ROWS = 100
_REMEDY = "Give law='auto' to find the law that they follow."


def better_law(state: CurveState) -> list[str]:
    """Advise on a polynomial of a chosen degree. One up to a parabola is as simple as any law."""
    settings, fit, target = state.settings, state.posterior, state.features.target
    if not settings.choose_degree or settings.forgetting < 1:
        return []
    if fit.basis.size < 3 or np.isnan(fit.variance):
        return []
    sample = state.sample
    sample = sample.take(np.argsort(sample.x[name := state.features.names[0]], kind="stable"))
    x, y = sample.x[name], sample.y
    fitted, dense = fit.curve([x]), fit.curve([np.linspace(x[0], x[-1], 200)])
    sigma = np.sqrt(state.noise_variance(fitted, sample.x[SIGMA]) / fit.variance)
    least = max(3 * state.noise_sd, np.ptp(fitted) / 20)
    if _turn(dense) > least + _turn(fitted) and _turn(fitted) < least:
        way = "rise" if fitted[-1] > fitted[0] else "fall"
        return [
            f"The polynomial turns over between the rows, though the values of {target!r} only "
            f"{way}. {_REMEDY}"
        ]
    if fit.basis.size < 4:
        return []
    # Only the laws of the curve's own shape are tried, to keep this cheap.
    peak = int(np.abs(fitted - (fitted[0] + fitted[-1]) / 2).argmax())
    tried = ["exponential", "4pl" if x[0] >= 0 else "logistic"]
    if _turn(fitted) > np.ptp(fitted) / 3:
        single = max(_turn(fitted[: peak + 1]), _turn(fitted[peak:])) < np.ptp(fitted) / 3
        tried = ["gaussian", "lorentzian"] if single else []
    x, y, sigma, fitted = (column[spread_rows(x, _ROWS)] for column in (x, y, sigma, fitted))
    whole = float(np.sum((y / sigma) ** 2))
    for law in map(Law.of, tried):
        rss = np.array(
            [glance(squares_of(law, x, y, 1 / sigma)) * whole, np.sum(((y - fitted) / sigma) ** 2)]
        )
        if np.isfinite(rss[0]) and rss[1] > 1e-20 * whole:
            sizes = np.array([len(law.names), fit.basis.size])
            ours, theirs = log_evidence(rss + 1e-24 * whole, sizes, len(x), not settings.relative)
            if ours - theirs - degree_prior(fit.basis.size - 1) > _FAR_BETTER:
                return [
                    f"The law {law.name!r} fits these rows far better than a polynomial. {_REMEDY}"
                ]
    return []


def _turn(values: Floats) -> float:
    """Return how far the values turn back, in whichever direction they do so least."""
    falls, rises = np.maximum.accumulate(values) - values, values - np.minimum.accumulate(values)
    return float(min(falls.max(), rises.max()))


def uneven_noise(state: CurveState) -> list[str]:
    """Judge by the evidence, and by ranks too, so that one or two outliers do not decide it."""
    fit, family, sample = state.posterior, state.family, state.sample
    if (
        state.settings.stated
        or not isinstance(family, Gaussian)
        or family.spread
        or not fit.dof >= 4
    ):
        return []
    x = state.features.expand(sample.x)
    mean, leverage = fit.curve(x), fit.leverage(x).clip(0, 0.99)
    errors = sample.y - mean
    if not np.std(errors) > 1e-4 * np.std(sample.y):  # so little is misfit, and no noise
        return []
    sizes = np.abs([mean, errors / np.sqrt(1 - leverage)])
    first, second = sizes.argsort().argsort() - (len(sample) - 1) / 2
    if first @ second / (first @ first) * np.sqrt(len(sample) - 1) < 2:
        return []
    spread, gain = PowerSpread.fitted(mean, errors, leverage, np.ones(len(sample)))
    if gain <= _STRONG or (ratio := spread(mean).max() / spread(mean).min()) <= 2:
        return []
    return [
        f"The noise in {state.features.target!r} grows with its mean, about {ratio:.0f}-fold, "
        "so the intervals are too wide at one end and too narrow at the other. Give spread=True."
    ]
