"""Which law the data follow: the named ones and the polynomials, by their evidence."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import lgamma
from typing import Any

import numpy as np
from scipy.special import softmax

from unbend.arrays import Floats
from unbend.driver.conjugate.posterior import CurvePosterior, solve, swings
from unbend.driver.curve import ConjugateSolver, CurvePredictor, CurveSolution
from unbend.driver.irls import Fit
from unbend.driver.likelihood import Scale
from unbend.driver.nonlinear import LawPosterior
from unbend.driver.predictor import MEAN, Assumed, Forecast, Working
from unbend.errors import InputError
from unbend.frames.rows import Rows
from unbend.laws.glance import glance, is_adequate, leaves_noise
from unbend.laws.law import Law
from unbend.laws.named import RANKED
from unbend.laws.search import SEARCH_ROWS, plainest, spread_rows, squares_of
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.solve.posterior import keeping

POLYNOMIAL = "polynomial"
_WINDOW = 20.0  # Occam's (Madigan and Raftery 1994): a law this much less likely is no rival
_GLANCED, _MOST_GLANCED = 4.0, 4  # how far behind the best a law may look, and how many may
_GLANCE_ROWS = 200
_TRIES = 4  # descents of each law in a second glance, which then misses under one best fit in 25
_PLAIN = 3  # coefficients: no law has so many fewer as to gain 20 to 1 on a polynomial that fits
_OUT = 30.0  # in log evidence on a sample: a law this far behind is not fitted to the other rows
_SPARE = 2  # rows beyond its coefficients, without which a law's fit says nothing
_TOO_FEW = "There are too few rows to choose a law by. Give more, or name the law."

CurveFit = Fit[MeanGlm, CurveSolution]


def log_evidence(rss: Floats, sizes: Floats, count: float, known: bool) -> Floats:
    """Return that of fits with so many coefficients, under a prior worth one row.

    With known noise that is Schwarz's rule. Otherwise the noise is integrated out, and the prior
    takes it from the best fit by AICc. A fit that leaves few rows then gains little by chance.
    """
    if known:
        return np.asarray(-(rss + count * np.log(2 * np.pi) + sizes * np.log(count)) / 2)
    dof = (count - sizes).clip(0.5)
    best = np.argmin(np.log(rss) + (count + sizes) / (dof - 2).clip(0.5))
    fit = np.array([*map(lgamma, dof / 2)]) - dof / 2 * np.log(np.pi * rss)
    return np.asarray(fit - sizes / 2 * np.log(2 * np.pi * count * rss[best] / dof[best]))


def degree_prior(degree: int) -> float:
    """Up to a parabola, each degree is as likely as a named law. Each past it is half the last."""
    return float(-np.log(2) * max(degree - 2, 0))


def evidence_of(rows: Rows, fit: CurveFit) -> float:
    """Return the log evidence of one law. Unless its noise is normal, that is by Schwarz's rule."""
    family, solution = fit.likelihood, fit.solutions[MEAN]
    if isinstance(family, Gaussian):
        return float(_scored([solution.eta.posterior], solution.sample, family.known)[0])
    exact: Any = {MEAN: Assumed(solution.eta, Forecast(solution.fitted, 0 * rows.y))}
    likelihood = rows.repeats @ family.predictive(rows.x, exact).logpdf(rows.y)
    return float(likelihood - _size(solution.eta.posterior) * np.log(rows.repeats.sum()) / 2)


def best(
    rows: Rows,
    family: MeanGlm,
    exact: ConjugateSolver,
    fit_of: Callable[[Law], CurveFit],
    quick: bool,
) -> tuple[CurveFit, dict[str, float]]:
    """Return the best fit with its rivals, and each law's probability."""
    if isinstance(family, Gaussian):  # one set of weights serves all the laws
        fit = family.fitted_by(rows, _Ranking(exact, quick))
        return fit, fit.solutions[MEAN].design.probabilities
    (x,), fits = exact.features.expand(rows.x), []
    for law in _laws(min(len(np.unique(x)) - 1, int(rows.repeats.sum()) - _SPARE)):
        with suppress(InputError):  # it is not defined in every row
            fits.append(fit_of(law))
    if not fits:
        raise InputError(_TOO_FEW)
    posteriors = [fit.eta[MEAN].posterior for fit in fits]
    evidence = np.nan_to_num([evidence_of(rows, fit) for fit in fits], nan=-np.inf)
    k, posterior, probabilities = _chosen(posteriors, evidence, len(np.unique(x)))
    eta = replace(fits[k].eta[MEAN], posterior=posterior)
    return replace(fits[k], eta={MEAN: eta}), probabilities


@dataclass(frozen=True)
class _Ranking:
    """A solver that fits every law, and the polynomials, and gives the best."""

    exact: ConjugateSolver
    quick: bool  # whether to fit only the laws that promise well at a glance
    earlier: Mapping[str, Floats] = field(default_factory=dict)  # each law's coefficients
    probabilities: dict[str, float] = field(default_factory=dict)

    def solve(self, working: Working, scale: Scale) -> CurveSolution:
        rows, known = working.rows, scale.dispersion is not None
        x = np.array(self.exact.features.expand(rows.x))
        values = len(np.unique(x))
        most = min(values - 1, int(rows.repeats.sum()) - (0 if known else _SPARE))
        laws = tried = _laws(most)
        polynomials = _polynomials(self.exact, working, max(most, min(values, 2)))
        if self.quick and not self.earlier:
            laws, fits = _glanced(laws, x, working, known, polynomials)
            tried = laws
        else:
            if self.quick:
                laws = tried = [law for law in laws if law.name in self.earlier]
            elif len(rows) > 10 * SEARCH_ROWS:
                laws = _promising(laws, x, working, known)
            fits = _fits(laws, x, working, known, self.earlier, self.quick)
        every = [*fits, *polynomials]
        _, posterior, probabilities = _chosen(every, _scored(every, working, known), values)
        probabilities |= {law.name: 0.0 for law in tried if law not in laws}
        # The first weights may change which valley is deepest, and later ones will not.
        earlier = {fit.law.name: fit.coef for fit in fits} if self.probabilities else {}
        eta = CurvePredictor(self.exact.features, posterior)
        return CurveSolution(_Ranking(self.exact, self.quick, earlier, probabilities), eta, working)


def _laws(most: int) -> list[Law]:
    return [law for law in map(Law.of, RANKED) if len(law.names) <= most]


def _size(fit: CurvePosterior) -> int:
    return int(np.sum(fit.law.free) if isinstance(fit, LawPosterior) else fit.basis.size)


def _scored(fits: Sequence[CurvePosterior], working: Working, known: bool) -> Floats:
    repeats, sizes = working.rows.repeats, np.array([*map(_size, fits)])
    # Fits that agree to twelve digits are both exact, and the simpler is then the better.
    exact = repeats.sum() * (1e-12 * np.abs(working.z * np.sqrt(working.precision)).max()) ** 2
    rss = np.array([fit.residual for fit in fits]) + (0 if known else exact + 1e-300)
    jacobian = repeats @ np.log(working.precision) / 2  # the rows were divided by their sigmas
    return np.asarray(log_evidence(rss, sizes, repeats.sum(), known) + jacobian)


def _chosen(
    fits: Sequence[CurvePosterior], evidence: Floats, n_values: int
) -> tuple[int, CurvePosterior, dict[str, float]]:
    """Return the best fit's place, that fit with its rivals, and each law's probability."""
    laws = [fit.law for fit in fits if isinstance(fit, LawPosterior)]
    degrees = range(len(fits) - len(laws))
    names = np.array([*(law.name for law in laws), *(POLYNOMIAL for _ in degrees)])
    # A wave may have any of about as many frequencies as there are values of x.
    priors = [-np.log(n_values / 2) * law.is_periodic for law in laws]
    logs = evidence + np.r_[priors, [*map(degree_prior, degrees)]]
    chances, k = softmax(logs), int(logs.argmax())
    by_name = {str(name): float(chances[names == name].sum()) for name in names}
    if max(by_name, key=lambda name: by_name[name]) == POLYNOMIAL:
        k = len(laws) + int(logs[len(laws) :].argmax())
    near = np.flatnonzero(chances > chances[k] / _WINDOW).tolist()
    rivals = tuple((float(chances[j] / chances[near].sum()), fits[j]) for j in near if j != k)
    fit = replace(fits[k], rivals=rivals, log_evidence=float(evidence[k]))
    if names[k] == POLYNOMIAL:
        fit = replace(fit, by_degree=logs[len(laws) :])
    return k, fit, dict(sorted(by_name.items(), key=lambda both: -both[1]))


def _is_misnamed(fit: LawPosterior, x: Floats) -> bool:
    """A law may fit by running to a limit of itself, or by one side of its peak or its wave."""
    if fit.tangled.any():
        return True
    if fit.law.name not in ("gaussian", "lorentzian", "sine"):
        return False
    curve = fit.curve([np.linspace(x.min(), x.max(), 200)])
    return bool(np.abs(np.diff(curve)).sum() < 1.2 * np.ptp(curve))


def _fits(
    laws: list[Law],
    x: Floats,
    working: Working,
    known: bool,
    starts: Mapping[str, Floats],
    quick: bool,
) -> list[LawPosterior]:
    each = (LawPosterior.of(law, x, working, known, starts.get(law.name)) for law in laws)
    return [fit for fit in each if fit and not (quick and _is_misnamed(fit, x))]


def _glanced(
    laws: list[Law], x: Floats, working: Working, known: bool, polynomials: list[CurvePosterior]
) -> tuple[list[Law], list[LawPosterior]]:
    """Return the laws that promise well, and their fits.

    One descent of each law will do, if the best fit then leaves nothing to search for.
    """
    starts = _at_a_glance(laws, x, working, known, polynomials, 1)
    near = [law for law in laws if law.name in starts]
    every = [*(fits := _fits(near, x, working, known, starts, True)), *polynomials]
    best = every[int(_scored(every, working, known).argmax())]
    roots = np.sqrt(working.rows.repeats * working.precision)
    if isinstance(best, LawPosterior):
        if is_adequate(squares_of(best.law, x, working.z, roots), best.coef):
            return near, fits
    elif _size(best) <= _PLAIN and leaves_noise(x[0], working.z, roots, best.curve(x), _size(best)):
        return near, fits
    starts = _at_a_glance(laws, x, working, known, polynomials, _TRIES)
    near = [law for law in laws if law.name in starts]
    return near, _fits(near, x, working, known, {}, True)


def _at_a_glance(
    laws: list[Law],
    x: Floats,
    working: Working,
    known: bool,
    polynomials: list[CurvePosterior],
    tries: int,
) -> dict[str, Floats]:
    """Return the coefficients of the few laws that come near the best fit at a glance."""
    which = spread_rows(x[0], _GLANCE_ROWS)
    y, repeats = working.z[which], working.rows.repeats[which]
    roots = np.sqrt(repeats * working.precision[which])
    whole = np.sum((y * roots) ** 2)
    problems = [squares_of(law, x[:, which], y, roots) for law in laws]
    ends = [glance(squares, 12, 1e-2, tries) for squares in problems]
    rss = [whole * end.rss for end in ends]
    rss += [np.sum(((y - fit.curve(x[:, which])) * roots) ** 2) for fit in polynomials]
    sizes = np.array([*(len(law.names) for law in laws), *map(_size, polynomials)])
    logs = log_evidence(np.clip(rss, 1e-24 * whole + 1e-300, 1e300), sizes, repeats.sum(), known)
    best = np.argsort(-logs[: len(laws)])[:_MOST_GLANCED]
    near = [k for k in best if logs[k] > logs.max() - _GLANCED]
    return {laws[k].name: plainest(problems[k], ends[k].point) for k in near}


def _promising(laws: list[Law], x: Floats, working: Working, known: bool) -> list[Law]:
    which = spread_rows(x[0], 5 * SEARCH_ROWS)
    some = Working(working.rows.take(which), working.z[which], working.precision[which])
    fits = [fit for law in laws if (fit := LawPosterior.of(law, x[:, which], some, known))]
    logs = _scored(fits, some, known)
    return [fit.law for fit, log in zip(fits, logs, strict=True) if log > logs.max() - _OUT]


def _polynomials(exact: ConjugateSolver, working: Working, most: int) -> list[CurvePosterior]:
    """Fit them by least squares, with up to `most` coefficients."""
    statistics, fits = exact.statistics(working), list[CurvePosterior]()
    basis: Any = statistics.basis
    for size in range(1, min(most, basis.size) + 1):
        factor = replace(statistics.factor, upper=keeping(statistics.factor.upper, np.arange(size)))
        nested = replace(statistics, basis=replace(basis, degree=size - 1), factor=factor)
        try:
            fit = solve(nested, exact.settings, [""] * size)
        except InputError:  # these values of x fix no higher degree
            break
        if (size > 3 and swings(fit, fit.basis, statistics)) or np.isnan(fit.variance):
            break
        fits.append(fit)
    if not fits:
        raise InputError(_TOO_FEW)
    return fits
