"""Quick looks at a curve's sample, for what would suit it better: a law, or a spread."""

import numpy as np

from unbend.arrays import Floats
from unbend.curves.ranking import degree_prior, log_evidence
from unbend.curves.regression import Regression
from unbend.curves.spread import Spread
from unbend.laws.law import Law
from unbend.laws.search import glance, spread_rows, squares_of

_FAR_BETTER = 5.0  # in log evidence: "very strong" (Kass and Raftery 1995)
_STRONG = 3.0  # the same authors' "strong"
_ROWS = 100
_REMEDY = "Give law='auto' to find the law that they follow."


def better_law(regression: Regression) -> list[str]:
    """For a polynomial of a chosen degree. One up to a parabola is as simple as any law."""
    settings, statistics = regression.settings, regression.statistics
    if not settings.choose_degree or settings.forgetting < 1 or regression.why_unsolved:
        return []
    fit, target = regression.fit, regression.design.target
    if fit.basis.size < 3 or np.isnan(fit.variance):
        return []
    x, y, sigma = statistics.sample[np.argsort(statistics.sample[:, 0], kind="stable")].T
    fitted, dense = fit.alone([x])[0], fit.alone([np.linspace(x[0], x[-1], 200)])[0]
    least = max(3 * regression.noise_sd, np.ptp(fitted) / 20)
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
    x, y, sigma, fitted = (own[spread_rows(x, _ROWS)] for own in (x, y, sigma, fitted))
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
    """How far they go back, against the way in which they go back least."""
    falls, rises = np.maximum.accumulate(values) - values, values - np.minimum.accumulate(values)
    return float(min(falls.max(), rises.max()))


def uneven_noise(regression: Regression) -> list[str]:
    """By the evidence, and by ranks too, so that one or two outliers do not decide it."""
    fit, (x, y, _) = regression.fit, regression.statistics.sample.T
    if (
        regression.settings.stated
        or (regression.kept and regression.kept.has_spread)
        or not fit.dof >= 4
    ):
        return []
    mean, variance = fit.alone([x])
    if not np.std(y - mean) > 1e-4 * np.std(y):  # so little is the basis's misfit, and no noise
        return []
    spare = (1 - variance / fit.variance).clip(0.01, 1)
    first, second = (
        np.abs(own).argsort().argsort() - (len(x) - 1) / 2
        for own in (mean, (y - mean) / spare**0.5)
    )
    if first @ second / (first @ first) * np.sqrt(len(x) - 1) < 2:
        return []
    spread, gain = Spread.fitted(mean, y - mean, spare, np.ones(len(x)))
    ratio = spread(mean).max() / spread(mean).min()
    return [
        f"The noise in {regression.design.target!r} grows with its mean, about {ratio:.0f}-fold, "
        "so the intervals are too wide at one end and too narrow at the other. Give spread=True."
    ] * bool(gain > _STRONG and ratio > 2)
