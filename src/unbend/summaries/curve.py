"""A curve or a linear model in words and tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import chdtrc

from unbend.answers import quantities
from unbend.display.page import LEVEL, Page, Section, Table, figures
from unbend.driver.conjugate.spline import SplineBasis
from unbend.errors import counted
from unbend.fitting.checks.checks import Checks
from unbend.fitting.curves.kept import coef_interval
from unbend.fitting.curves.state import CurveState
from unbend.laws.quantity import Quantity
from unbend.likelihoods.gaussian import Gaussian
from unbend.summaries import checks, curve_pictures, equations, landmarks, targets
from unbend.summaries.numbers import cells, percent

_RANKED = 5  # laws in the ranking
_CURVE = (
    "The inner band holds the curve itself, and any outer one a new reading, each with probability "
    f"{percent()}."
)
_SEVERAL = (
    "Each curve runs along one column, with the others at a value that they have in the data. Its "
    f"band holds the curve with probability {percent()}."
)
_LINEAR = (
    "A coefficient times half its column's range shows how much that column matters, with its "
    f"{percent()} interval."
)
_RESIDUALS = (
    "A residual is a reading less the fit. If the shape is right, the residuals show no pattern. "
    "Where they are divided by sigma, the noise expected of each, about 19 in 20 lie within ±2."
)
_ERRORS = "A standard error is how far an estimate would typically move with fresh data."
_CHOICE = (
    "Each shape's probability weighs how closely it fits against how many coefficients it needs. "
    "It compares only the shapes that were tried."
)


def page(state: CurveState, warnings: list[str], held: Checks | None) -> Page:
    features, rows = state.features, counted(state.n_rows, "row")
    title, guide = f"A linear model of {features.target}", _LINEAR
    if state.is_curve:
        title = f"{features.target} against {' and '.join(features.names)}"
        guide = _CURVE if state.has_one_input else _SEVERAL
    if reason := state.why_unsolved:
        return Page(title, rows, [reason], [], [Section("Fit", [], [])], [])
    tables = [*_tables(state)]
    guides = [guide, _RESIDUALS, _ERRORS] if tables else [guide, _RESIDUALS]
    sections = [Section("The fit", guides, tables, partial(curve_pictures.panels, state))]
    if ranking := [*_ranking(state)]:
        sections.append(Section("How the law was chosen", [_CHOICE], ranking))
    findings = [*_findings(state)]
    if held:
        headline, held_out = checks.described(state.family, state.schema.target, held)
        findings.append(headline)
        sections.append(held_out)
    subtitle = f"{rows}, {counted(len(state.posterior.coef), 'coefficient')}"
    return Page(
        title,
        subtitle,
        findings,
        warnings,
        sections,
        [*_handling(state)],
        details=[*_choice(state)],
    )


def _findings(state: CurveState) -> Iterator[str]:
    yield from (sentence for _, sentence in landmarks.halfway(state))
    yield from equations.fitted(state)
    if landmarks.rises_from_blank(state):
        at = landmarks.limits(state, LEVEL)
        yield from landmarks.limit_sentences(at, state.features.names[0], LEVEL)
    if not np.isnan(state.posterior.variance):
        yield from _noise(state)


def _choice(state: CurveState) -> Iterator[str]:
    fit, settings = state.posterior, state.settings
    weighed = "Weighing closeness of fit against simplicity favours"
    if state.kept and (chances := state.kept.probabilities):
        (best, chance), *others = chances.items()
        yield f"{weighed} the law {_law(best)}, with probability {chance:.0%} among those tried."
        if fit.rivals:
            near = [_law(name) for name, other in others if other > chance / 20]
            yield (
                f"Nearly as good: {', '.join(near) or 'other degrees'}. Predictions and readings "
                "allow for that, but the coefficients' intervals take the law as right."
            )
    if settings.choose_degree and not state.law:
        by_degree = fit.degree_probabilities
        yield (
            f"{weighed} degree {by_degree.argmax()} (the highest power of "
            f"{state.features.names[0]}), with probability {by_degree.max():.0%} among the degrees "
            f"up to {len(by_degree) - 1}."
        )
    shrunk = fit.edf < 0.95 * fit.basis.size  # by over 5%, which shows in the second digit
    if not state.is_curve and settings.alpha is None and shrunk:
        yield "Weak coefficients are pulled toward 0, which helps prediction. " + (
            "That may understate a strong one among them."
            if fit.wide_root is None
            else "Their errors allow for that."
        )


def _law(name: str) -> str:
    spelled = {"4pl": "four", "4pl_log": "four", "5pl": "five"}.get(name)
    return f"{name} (an S-shaped curve with {spelled} coefficients)" if spelled else name


def _noise(state: CurveState) -> Iterator[str]:
    if not isinstance(family := state.family, Gaussian):
        yield from targets.noise(state.model)
        return
    fit, settings = state.posterior, state.settings
    # An sd that rests on ν degrees of freedom has a relative error of 1 / √(2ν).
    doubt = 1 / np.sqrt(2 * fit.dof)
    digits = 2 if doubt > 0.02 else 3
    how = f"give or take {figures(100 * doubt, 2)}%" if doubt else "as given"
    typically = "typically " if settings.sigma is None or family.spread else ""
    yield (
        f"The noise, or scatter about the fit, has a standard deviation of {typically}"
        f"{figures(state.noise_sd, digits)}, {how}."
    )
    if settings.stated == "sigma" and (dof := state.count - fit.edf) > 0:
        yield (
            f"The squared misses, in units of the given sigma, add up to χ² = "
            f"{figures(fit.residual)}. If sigma and the shape are right, about {figures(dof)} is "
            f"expected, and the chance of as much or more is {chdtrc(dof, fit.residual):.2g}."
        )
    if family.spread:
        mean = state.eta(state.sample.x)
        ends = mean[family.spread(mean).argsort()[[0, -1]]]
        least, most = np.sqrt(state.noise_variance(ends))
        yield (
            f"The noise changes with the mean: its standard deviation is {figures(least, 2)} where "
            f"{state.features.target} is {figures(ends[0])}, and {figures(most, 2)} where "
            f"it is {figures(ends[1])}."
        )


def _tables(state: CurveState) -> Iterator[Table]:
    if isinstance((fit := state.posterior).basis, SplineBasis):
        return  # its coefficients mean nothing one by one
    lower, upper = coef_interval(state, LEVEL)
    rows, interval = [], f"{percent()} interval"
    for name, sd, *ends in zip(state.coef_names, fit.coef_sd, fit.coef, lower, upper, strict=False):
        value, between = cells(*ends)
        rows.append([name, value, _error(sd), between])
    yield Table(["coefficient", "estimate", "standard error", interval], rows, (1, 2, 3))
    if (derived := quantities.usual([], state.law)) and not np.isnan(fit.variance):
        asked = [Quantity.of(name, state.coef_names, state.law) for name in derived]
        found = zip(asked, *quantities.of_curve(state, asked, LEVEL)[:3], strict=True)
        rows = [[quantity.text, *cells(*(k[0] for k in numbers))] for quantity, *numbers in found]
        yield Table(["area, or width at half height", "estimate", interval], rows, (1, 2))


def _error(sd: float) -> str:
    if not np.isfinite(sd):
        return "" if np.isnan(sd) else "∞"
    return figures(float(f"{sd:.2g}"), 2) if sd else "fixed"


def _ranking(state: CurveState) -> Iterator[Table]:
    if state.kept and (chances := state.kept.probabilities):
        rows = [
            [name, f"{chance:.1%}" if chance >= 0.001 else "under 0.1%"]
            for name, chance in [*chances.items()][:_RANKED]
        ]
        yield Table(["law", "probability"], rows, (1,))


def _handling(state: CurveState) -> Iterator[str]:
    settings = state.settings
    yield f"{counted(state.n_fitted, 'row')} took part."
    if state.n_dropped:
        yield f"{counted(state.n_dropped, 'row')} with a value missing or no weight did not."
    if state.n_outliers:
        yield f"Set aside as outliers: {counted(state.n_outliers, 'row')}."
    if settings.alpha is None and not state.law:
        yield "The data chose how strongly the coefficients are pulled toward 0."
    elif settings.alpha:
        yield f"The coefficients are pulled toward 0 with the given strength, {settings.alpha:g}."
    else:
        yield (
            "The fit is by least squares: it makes the sum of the squared misses smallest."
            if isinstance(state.family, Gaussian)
            else "The fit is by likelihood: it makes the readings as probable as they can be."
        )
    if state.kept:
        yield "The curve and its file keep every row, since an update must fit them again."
    if settings.forgetting < 1:
        yield f"Older rows fade by {settings.forgetting:g} with each new row."
    if dates := [v.name for v in state.features.schema.variables if v.kind == "date"]:
        yield f"Counted in days from 1970-01-01: {', '.join(dates)}."
