"""Which law the data follow: the named ones and the polynomials, by their evidence."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import lgamma
from typing import Any

import numpy as np
from scipy.special import softmax

from unbend.arrays import Floats
from unbend.driver.conjugate.posterior import CurvePosterior, nested_polynomials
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

POLYNOMIAL = "polynomial"
_WINDOW = 20.0  # Occam's (Madigan and Raftery 1994): a law this much less likely is no rival
_GLANCED, _MOST_GLANCED = 4.0, 4  # how far behind the best a law may look, and how many may
_GLANCE_ROWS, _GLANCE_STEPS = 200, 12
_TRIES = 4  # descents of each law in a careful glance, which misses about one best fit in 50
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
        statistics, most_powers = self.exact.statistics(working), max(most, min(values, 2))
        if not (polynomials := [*nested_polynomials(statistics, self.exact.settings, most_powers)]):
            raise InputError(_TOO_FEW)
        problem = _Problem(x, working, known, polynomials, self.quick)
        if self.earlier:
            fits = problem.fits(
                [law for law in _laws(most) if law.name in self.earlier], self.earlier
            )
            out = [name for name, chance in self.probabilities.items() if not chance]
        else:
            # A second search has a spread's weights, under which the valleys are narrower.
            tries = 1 if self.quick and not self.probabilities else _TRIES
            fits, out = problem.searched(_laws(most), tries)
        every = [*fits, *polynomials]
        _, posterior, probabilities = _chosen(every, _scored(every, working, known), values)
        probabilities |= {name: 0.0 for name in out if name not in probabilities}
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


@dataclass(frozen=True)
class _Problem:
    """Some weighted rows, on which to spend no more search than it takes to rank the laws."""

    x: Floats
    working: Working
    known: bool
    polynomials: list[CurvePosterior]
    quick: bool

    def fits(self, laws: list[Law], starts: Mapping[str, Floats]) -> list[LawPosterior]:
        """A law that has no start is searched for."""
        x, working, known = self.x, self.working, self.known
        each = (LawPosterior.of(law, x, working, known, starts.get(law.name)) for law in laws)
        return [fit for fit in each if fit and not (self.quick and _is_misnamed(fit, x))]

    def searched(self, laws: list[Law], tries: int) -> tuple[list[LawPosterior], list[str]]:
        """Return the fits of the laws that promise well. Unless it is quick, name those ruled out.

        A glance will do, if the best fit then leaves nothing to search for.
        """
        out = []
        if not self.quick and len(self.working.z) > 10 * SEARCH_ROWS:
            promising = self._promising(laws)
            laws, out = promising, [law.name for law in laws if law not in promising]
        starts, behind = self._at_a_glance(laws, tries)
        fits = self.fits([law for law in laws if law.name in starts], starts)
        every = [*fits, *self.polynomials]
        if self._is_adequate(every[int(_scored(every, self.working, self.known).argmax())]):
            return fits, [] if self.quick else out + behind
        if self.quick:
            starts = self._at_a_glance(laws, _TRIES)[0] if tries < _TRIES else starts
            laws = [law for law in laws if law.name in starts]
        return self.fits(laws, {}), out

    def _is_adequate(self, fit: CurvePosterior) -> bool:
        x, y, size = self.x, self.working.z, _size(fit)
        roots = np.sqrt(self.working.rows.repeats * self.working.precision)
        if isinstance(fit, LawPosterior):
            return is_adequate(squares_of(fit.law, x, y, roots), fit.coef)
        return size <= _PLAIN and leaves_noise(x[0], y, roots, fit.curve(x), size)

    def _at_a_glance(self, laws: list[Law], tries: int) -> tuple[dict[str, Floats], list[str]]:
        """Return the coefficients of the laws that come near the best, and the others' names."""
        which, working = spread_rows(self.x[0], _GLANCE_ROWS), self.working
        x, y, repeats = self.x[:, which], working.z[which], working.rows.repeats[which]
        roots = np.sqrt(repeats * working.precision[which])
        whole, problems = np.sum((y * roots) ** 2), [squares_of(law, x, y, roots) for law in laws]
        ends = [glance(squares, _GLANCE_STEPS, 1e-2, tries) for squares in problems]
        rss = [whole * end.rss for end in ends]
        rss += [np.sum(((y - fit.curve(x)) * roots) ** 2) for fit in self.polynomials]
        sizes = np.array([*(len(law.names) for law in laws), *map(_size, self.polynomials)])
        least = 1e-24 * whole + 1e-300
        logs = log_evidence(np.clip(rss, least, 1e300), sizes, repeats.sum(), self.known)
        best = np.argsort(-logs[: len(laws)])[: _MOST_GLANCED if self.quick else None]
        near = [k for k in best if logs[k] > logs.max() - (_GLANCED if self.quick else _OUT)]
        behind = [laws[k].name for k in best if k not in near and ends[k].rss < np.inf]
        return {laws[k].name: plainest(problems[k], ends[k].point) for k in near}, behind

    def _promising(self, laws: list[Law]) -> list[Law]:
        which, working = spread_rows(self.x[0], 5 * SEARCH_ROWS), self.working
        some = Working(working.rows.take(which), working.z[which], working.precision[which])
        fits = replace(self, x=self.x[:, which], working=some).fits(laws, {})
        logs = _scored(fits, some, self.known)
        return [fit.law for fit, log in zip(fits, logs, strict=True) if log > logs.max() - _OUT]
