"""Which law the data follow: the named ones and the polynomials, by their evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import lgamma

import numpy as np
from scipy.special import softmax

from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.curves.fit import Fit, Settings, solve
from unbend.curves.law import LawFit
from unbend.curves.statistics import Batch, Statistics
from unbend.errors import InputError
from unbend.laws.law import NAMED, Law
from unbend.laws.search import SEARCH_ROWS, spread_rows
from unbend.moments.factor import LOG_VARIANCE
from unbend.solve.posterior import keeping

POLYNOMIAL = "polynomial"
_WINDOW = 20.0  # Occam's (Madigan and Raftery 1994): a law this much less likely is no rival
_SWING = 3.0  # times the noise: the most that a polynomial may be in doubt between the rows
_OUT = 30.0  # in log evidence on a sample: a law this far behind is not fitted to the other rows
_SPARE = 2  # rows beyond its coefficients, without which a law's fit says nothing


def log_evidence(rss: Floats, sizes: Floats, count: float, known: bool) -> Floats:
    """Of fits with so many coefficients, under a prior that holds one row's information.

    With known noise that is Schwarz's rule. Otherwise the noise is integrated out, and the prior
    takes it from the best fit by AICc. A fit that leaves few rows then gains little by chance.
    """
    if known:
        return np.asarray(-(rss + count * np.log(2 * np.pi) + sizes * np.log(count)) / 2)
    dof = (count - sizes).clip(0.5)
    best = np.argmin(np.log(rss) + (count + sizes) / (dof - 2).clip(0.5))
    fit = np.array([*map(lgamma, dof / 2)]) - dof / 2 * np.log(np.pi * rss)
    return np.asarray(fit - sizes / 2 * np.log(2 * np.pi * count * rss[best] / dof[best]))


def scored(fits: Sequence[Fit], statistics: Statistics, settings: Settings) -> Floats:
    count = statistics.factor.count
    sizes = np.array([np.sum(f.law.free) if isinstance(f, LawFit) else f.basis.size for f in fits])
    # Fits that agree to twelve digits are both exact, and the simpler is then the better.
    exact = count * (1e-12 * np.abs(statistics.sample[:, 1] / statistics.sample[:, 2]).max()) ** 2
    rss = np.array([f.residual for f in fits]) + (exact + 1e-300) * settings.relative
    sigmas = float(statistics.factor.sums[LOG_VARIANCE]) / 2  # the rows were divided by them
    return log_evidence(rss, sizes, count, not settings.relative) - sigmas


def degree_prior(degree: int) -> float:
    """Up to a parabola, each degree is as likely as a named law. Each past it is half the last."""
    return float(-np.log(2) * max(degree - 2, 0))


def ranked(
    rows: Batch, statistics: Statistics, settings: Settings, earlier: Mapping[str, Floats]
) -> tuple[Fit, dict[str, float], dict[str, Floats]]:
    """The best fit, with its rivals; each law's probability; and each law's coefficients."""
    values = len(np.unique(rows.x[0]))
    most = min(values - 1, int(statistics.factor.count) - _SPARE * settings.relative)
    laws = [law for law in map(Law.of, NAMED) if len(law.names) <= most]
    tried = [law.name for law in laws]
    if len(rows.y) > 10 * SEARCH_ROWS:
        laws = _promising(laws, rows.take(spread_rows(rows.x[0], 5 * SEARCH_ROWS)), settings)
    fits: list[Fit] = [
        f for law in laws if (f := LawFit.of(law, rows, settings, earlier.get(law.name)))
    ]
    found = {f.law.name: f.coef for f in fits if isinstance(f, LawFit)}
    polynomials = _polynomials(statistics, settings, max(most, min(values, 2)))
    if not polynomials or np.isnan(polynomials[0].variance):
        raise InputError("There are too few rows to choose a law by. Give more, or name the law.")
    polynomials = [fit for fit in polynomials if not np.isnan(fit.variance)]
    names = [*found, *[POLYNOMIAL] * len(polynomials)]
    evidence = scored(fits := fits + polynomials, statistics, settings)
    # A wave may have any of about as many frequencies as there are values of x.
    priors = [-np.log(values / 2) * Law.of(name).is_periodic for name in found]
    logs = evidence + np.r_[priors, [*map(degree_prior, range(len(polynomials)))]]
    chances, best = softmax(logs), int(logs.argmax())
    by_name = {name: float(chances[np.equal(names, name)].sum()) for name in names}
    by_name |= {name: 0.0 for name in tried if name not in {law.name for law in laws}}
    if max(by_name, key=lambda name: by_name[name]) == POLYNOMIAL:
        best = len(found) + int(logs[len(found) :].argmax())
    near = np.flatnonzero(chances > chances[best] / _WINDOW)
    rivals = tuple((float(chances[k] / chances[near].sum()), fits[k]) for k in near if k != best)
    fit = replace(fits[best], rivals=rivals, log_evidence=float(evidence[best]))
    if names[best] == POLYNOMIAL:
        fit = replace(fit, by_degree=logs[len(found) :])
    return fit, dict(sorted(by_name.items(), key=lambda both: -both[1])), found


def _promising(laws: list[Law], some: Batch, settings: Settings) -> list[Law]:
    fits = [fit for law in laws if (fit := LawFit.of(law, some, settings))]
    rss, sizes = np.array([(fit.residual + 1e-300, fit.basis.size) for fit in fits]).T
    logs = log_evidence(rss, sizes, some.repeats.sum(), not settings.relative)
    return [fit.law for fit, own in zip(fits, logs, strict=True) if own > logs.max() - _OUT]


def _polynomials(statistics: Statistics, settings: Settings, most: int) -> list[Fit]:
    """By least squares, with up to `most` coefficients."""
    basis, found = statistics.basis, []
    assert isinstance(basis, Polynomial)
    between, noisiest = (
        np.linspace(statistics.low[0], statistics.high[0], 100),
        statistics.seen[1, -1] ** 2,
    )
    for size in range(1, min(most, basis.size) + 1):
        factor = replace(statistics.factor, upper=keeping(statistics.factor.upper, np.arange(size)))
        nested = replace(statistics, basis=replace(basis, degree=size - 1), factor=factor)
        try:
            fit = solve(nested, settings, [""] * size)
        except InputError:  # these values of x fix no higher degree
            break
        # The evidence sees only the rows, and not how wildly a curve may swing between them.
        if size > 3 and fit.alone([between])[1].max() > _SWING**2 * noisiest * fit.variance:
            break
        found.append(fit)
    return found
