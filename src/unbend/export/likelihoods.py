"""Each family's predictions as formulas: the columns that `unbend predict` writes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, singledispatch
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from unbend.bases.building import below, clip, exp, tabulated, total
from unbend.bases.expression import Node, apply, node
from unbend.bases.response import IDENTITY, Power
from unbend.driver.correction import CORRECTION, LEVEL_OF_MEAN
from unbend.driver.family import Family
from unbend.driver.predictor import MEAN
from unbend.errors import InputError
from unbend.export import distributions
from unbend.export.distributions import Ppf
from unbend.export.inputs import FAR
from unbend.fitting.model import FittedModel
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.binomial import Binomial
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.continuous.spread import SPREAD
from unbend.likelihoods.count import MOST_LOG, Count
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MOST_VARIANCE
from unbend.likelihoods.hurdle import OCCURRENCE, SIZE, Hurdle
from unbend.likelihoods.ordinal import Ordinal
from unbend.predictive.distribution import LOWEST_MEAN
from unbend.predictive.skewed import SHARES
from unbend.predictive.student import CEILING, Predictive
from unbend.solve import student
from unbend.tables.observation import EXPOSURE, SIGMA, TRIALS
from unbend.tables.symbols import Symbols

_NODES = 6  # of the rule for a mean, where each is a formula

Columns = dict[str, Node]


class Written(NamedTuple):
    """A `Forecast`, as formulas."""

    mean: Node
    variance: Node
    between: Node
    below: Node | None = None  # the variance on the lower side, if the band is lopsided
    noise: Node | float = 1.0  # the variance of a measurement's noise, over the usual one


@dataclass(frozen=True)
class Export:
    """What a family's formulas are built from."""

    model: FittedModel
    x: Symbols
    forecast: Callable[[str, Symbols], Written]  # of a part
    level: float
    chances: Mapping[str, float] = field(default_factory=dict)  # of further quantiles, by name
    _written: dict[str, Written] = field(default_factory=dict)

    def __getitem__(self, part: str) -> Written:
        """Build each part once, so that the formulas which use it share its steps."""
        if part not in self._written:
            self._written[part] = self.forecast(part, self.x)
        return self._written[part]

    def corrected(self, mean: Node) -> Node:
        if (correction := self.model.family.correction) is None:
            return mean
        exposure = clip(self.x[EXPOSURE].value, 1e-300) if EXPOSURE in self.x else node(1)

        def capped(value: Node) -> Node:
            no_ceiling = np.isinf(correction.ceiling)
            return value if no_ceiling else apply("min", value, correction.ceiling * exposure)

        level = (mean := capped(mean)) / exposure
        level = apply("log", clip(level, 1e-300)) if correction.multiplies else level
        delta = self.forecast(CORRECTION, self.x.having(LEVEL_OF_MEAN, level)).mean
        return capped(mean * exp(delta) if correction.multiplies else mean + delta)

    def factor(self, mean: Node) -> Node:
        return self.corrected(mean) / clip(mean, 1e-300)

    def at_quantiles(self, ppf: Ppf) -> Columns:
        chances = {"median": 0.5, "lower": (1 - self.level) / 2, "upper": (1 + self.level) / 2}
        return {name: ppf(q) for name, q in {**chances, **self.chances}.items()}


def too_far(trees: Columns, low: float, high: float) -> Node:
    """Return 1 where a prediction is so large that an exponential may have been held in range."""
    return below(
        FAR * max(abs(low), abs(high)), apply("abs", trees["median"]) + apply("abs", trees["mean"])
    )


@singledispatch
def columns(family: Family, export: Export) -> Columns:
    raise InputError(f"A model of the family {family.name!r} cannot be exported.")


@columns.register
def _of_gaussian(family: Gaussian, export: Export) -> Columns:
    (mean, above, _, lower_side, share), eta = export[MEAN], export.model.eta[MEAN]
    noise = share * eta.dispersion * noise_ratio(family, mean, export.x)
    t = student.critical_value(export.level, eta.dof)
    up = t * apply("sqrt", clip(above + noise, 0))
    down = up if lower_side is None else t * apply("sqrt", lower_side + noise)
    return {"mean": mean, "median": mean, "lower": mean - down, "upper": mean + up}


def noise_ratio(family: Gaussian, mean: Node, x: Symbols) -> Node:
    """Return a reading's variance, at a dispersion of 1."""
    sigma = x[SIGMA].value if SIGMA in x else node(family.sigma)
    if (spread := family.spread) is None:
        return sigma * sigma
    share = (mean - spread.origin) / spread.top
    growth = apply("^", spread.floor**2 + share * share, spread.power)
    return sigma * sigma * growth / spread.typical**2


@columns.register
def _of_continuous(family: Continuous, export: Export) -> Columns:
    """The mean is not made to keep a `monotone` direction."""
    (mean, variance, between, _, ahead), eta, link = export[MEAN], export.model.eta, family.link
    centre, noise = family.origin + mean, node(eta[MEAN].dispersion)
    median = link.expressed(centre)
    if SPREAD in eta:
        log_sd = export.forecast(SPREAD, export.x.having(family.median, median)).mean
        noise = noise / family.noise.typical * exp(2 * clip(log_sd, *family.noise.limits))
    noise = noise * clip(ahead, high=1) + eta[MEAN].dispersion * clip(node(ahead) - 1, 0)
    noise = noise + between / family.widening(eta) ** 2
    scale = clip(family.width * apply("sqrt", variance + noise), family.least_scale)
    like = family.distribution(np.ones((2, 1)), eta)
    standard = distributions.standard_quantile(partial(stdtrit, like.dof))

    def ppf(q: float) -> Node:
        return link.expressed(centre + standard(q) * scale)

    for_mean = family.width * apply("sqrt", noise) if family.monotone else scale
    mean = centre if link == IDENTITY else _mean(like, centre, for_mean, median)
    if family.correction:
        start = mean if family.correction.multiplies else median
        mean = apply("max", export.corrected(start), ppf(LOWEST_MEAN))
    return {"mean": mean} | export.at_quantiles(ppf)


def _mean(like: Predictive, centre: Node, scale: Node, median: Node) -> Node:
    link, (nodes, (weights, _)) = like.response, like.quadrature
    inner = distributions.gauss_rule(nodes[1:-1], weights[1:-1], _NODES)
    rule = [(nodes[0], weights[0]), *zip(*inner, strict=True), (nodes[-1], weights[-1])]
    values = [link.expressed(centre + t * scale) for t, _ in rule]
    if link.core == Power(0.0):
        most = CEILING * clip(median, like.highest)
        values = [apply("min", y, most) for y in values]
    mean = median + total(w * (y - median) for (_, w), y in zip(rule, values, strict=True))
    return clip(mean, 0) if link.censored else mean


@columns.register
def _of_binary(family: Binary, export: Export) -> Columns:
    p = _chance(family, export, MEAN)
    by_class = distributions.by_class([1 - p, p], export.model.classes)
    return {"mean": p} | export.at_quantiles(lambda q: below(1 - p, q)) | by_class


@columns.register
def _of_binomial(family: Binomial, export: Export) -> Columns:
    centre, variance = _log_odds(export[MEAN])
    centre = centre + family.skew * export.model.eta[MEAN].intercept_variance
    p, square = (distributions.chance(centre, variance, power) for power in (1, 2))
    shared, n = clip((square - p * p) / clip(p * (1 - p), 1e-12), 0, 1), export.x[TRIALS].value
    p = _chance(family, export, MEAN) if family.of_law else p
    ppf = distributions.beta_binomial(n, p, 1 - (1 - family.correlation) * (1 - shared))
    return {"mean": n * p} | export.at_quantiles(ppf) | {"p": p}


@columns.register
def _of_ordinal(family: Ordinal, export: Export) -> Columns:
    (centre, variance), classes = _log_odds(export[MEAN]), export.model.classes
    above = [distributions.chance(centre - cut, variance) for cut in family.cuts]
    chances = [more - less for more, less in pairwise([node(1), *above, node(0)])]
    label = distributions.class_labels(classes)
    quantiles = export.at_quantiles(lambda q: label(total(below(1 - p, q) for p in above)))
    return quantiles | distributions.by_class(chances, classes)


@columns.register
def _of_categorical(family: Categorical, export: Export) -> Columns:
    etas = [_log_odds(export[part], MOST_VARIANCE / 2) for part in family.parts]
    shifts = family.shifts(export.model.eta)
    centres = [mean + shift for (mean, _), shift in zip(etas, shifts, strict=True)]
    odds = [[node(1)] for _ in centres]  # of the others, against each class
    for j, k in combinations(range(len(centres)), 2):
        apart, variance = centres[k] - centres[j], etas[j][1] + etas[k][1]
        soft = apart / apply("sqrt", 1 + np.pi / 8 * variance)
        odds[j].append(exp(clip(soft, apart - variance / 2, apart + variance / 2)))
        odds[k].append(1 / odds[j][-1])
    whole = total(chances := [1 / total(against) for against in odds])
    return distributions.by_class([chance / whole for chance in chances], export.model.classes)


@columns.register
def _of_count(family: Count, export: Export) -> Columns:
    mean, overdispersion = _rate(family, export[MEAN])
    mean = mean * export.x[EXPOSURE].value if EXPOSURE in export.x else mean
    mean = export.corrected(mean)
    ppf = distributions.negative_binomial(mean, overdispersion)
    return {"mean": mean} | export.at_quantiles(ppf)


@columns.register
def _of_censored(family: Censored, export: Export) -> Columns:
    mean, ppf = _skewed(family, export[MEAN], export.model.eta[MEAN].dof)
    return {"mean": mean} | export.at_quantiles(ppf)


@columns.register
def _of_hurdle(family: Hurdle, export: Export) -> Columns:
    times = node(1)
    chance = usual = _chance(family.occurrence, export, OCCURRENCE)
    if EXPOSURE in export.x:
        exposure = clip(export.x[EXPOSURE].value / family.exposure, 1e-30)
        chance = _chance(family.occurrence, export, OCCURRENCE, apply("log", exposure))
        times = times * exposure * usual / chance
    if isinstance(family.size, Censored):
        mean, ppf = _skewed(family.size, export[SIZE])
        rescales = family.correction and family.correction.rescales
        times = times * export.factor(chance * times * mean) if rescales else times
        mean, least = times * mean, 0
    else:
        rate, overdispersion = _rate(family.size, export[SIZE])
        mean, rescales = times * (1 + rate), True
        chance, mean = chance * clip(mean, high=1), clip(mean, 1)
        mean = mean * export.factor(chance * mean)
        chance, mean, times, least = chance * clip(mean, high=1), clip(mean, 1), node(1), 1
        ppf = distributions.negative_binomial(mean - 1, overdispersion)

    def quantile(q: float) -> Node:
        within = 1 - (1 - q) / chance
        return below(0, within, least + times * ppf(within))

    mean = chance * mean
    mean = mean if rescales else apply("max", export.corrected(mean), quantile(LOWEST_MEAN))
    return {"mean": mean} | export.at_quantiles(quantile) | {"p_zero": 1 - chance}


def _log_odds(eta: Written, most: float = MOST_VARIANCE) -> tuple[Node, Node]:
    return eta.mean, clip(eta.variance, high=most) + eta.between


def _chance(family: Binary, export: Export, part: str, offset: Node | float = 0.0) -> Node:
    centre, variance = _log_odds(export[part])
    centre = centre + offset + family.skew * export.model.eta[part].intercept_variance
    if family.of_law:
        return family.link.expressed(centre)
    return distributions.chance(centre, variance)


def _rate(family: Count, eta: Written) -> tuple[Node, Node]:
    """Return the mean at an exposure of 1, and the overdispersion."""
    mean = exp(clip(eta.mean + eta.between / 2, high=MOST_LOG))
    variance = clip(eta.variance, high=MOST_VARIANCE) + eta.between
    return mean, family.overdispersion + variance * (1 + family.overdispersion)


def _skewed(family: Censored, eta: Written, dof: float = np.inf) -> tuple[Node, Ppf]:
    """Return the mean, and the function from a probability to its quantile."""
    noise, variance = family.noise, clip(eta.variance, high=family.most_variance)
    within_group = apply("sqrt", family.sigma**2 + variance / noise.variance)
    scale = apply("sqrt", within_group * within_group + eta.between / noise.variance)
    scale = scale * student.widening(dof)
    ppf = distributions.standard_quantile(noise.ppf)
    shift: Callable[[Node], Node] = family.mean_shift
    if family.is_log:
        scales = np.linspace(family.sigma, 6 * max(family.spread, family.sigma), 1000)
        shift = tabulated("the noise's mean", scales, noise.log_moment(scales))
    mean = eta.mean if family.of_law else family.origin + eta.mean + shift(within_group)
    mean = mean + eta.between / 2 if family.is_log else mean
    centre, inverse = mean - shift(scale), family.link.expressed

    def quantile(q: Any) -> Node:
        return inverse(centre + scale * ppf(q))

    return total(map(quantile, SHARES)) / len(SHARES) if family.bend else inverse(mean), quantile
