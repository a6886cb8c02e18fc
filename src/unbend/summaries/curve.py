"""A curve or a linear model in words and tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import chdtrc

from unbend.answers import quantities
from unbend.answers.detection import is_calibration
from unbend.bases.polynomial import Affine, Polynomial
from unbend.display.page import Page, Section, Table, figures, to_error
from unbend.driver.conjugate.spline import SplineBasis
from unbend.errors import counted
from unbend.export.spreadsheet import terms_of
from unbend.fitting.checks.checks import Checks
from unbend.fitting.curves.kept import coef_interval
from unbend.fitting.curves.state import CurveState
from unbend.frames.features import Features
from unbend.laws.law import Law
from unbend.laws.quantity import Quantity
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.summaries import checks, curve_pictures, targets

_RANKED = 5  # laws in the ranking
_CURVE = (
    "The dark band holds the curve itself, and any light band a new reading, each with probability "
    "95%. If the shape is right, the residuals show no pattern."
)
_SEVERAL = (
    "Each curve runs along one column, with the others at a value that they have in the data. Its "
    "band holds the curve with probability 95%. If the law is right, the residuals show no pattern."
)
_LINEAR = (
    "A coefficient times half its feature's range shows how much that feature matters, with its "
    "95% interval. If the model is right, the residuals show no pattern."
)


def page(state: CurveState, warnings: list[str], held: Checks | None) -> Page:
    features, rows = state.features, counted(state.n_rows, "row")
    title, guide = f"A linear model of {features.target}", _LINEAR
    if state.is_curve:
        title = f"{features.target} against {' and '.join(features.names)}"
        guide = _CURVE if state.has_one_input else _SEVERAL
    if reason := state.why_unsolved:
        return Page(title, rows, [reason], [], [Section("Fit", [], [])], [])
    pictures = partial(curve_pictures.panels, state)
    sections = [Section("The fit", [guide], [*_tables(state)], pictures)]
    findings = [*_findings(state)]
    if held:
        headline, held_out = checks.described(state.family, state.schema.target, held)
        findings.append(headline)
        sections.append(held_out)
    subtitle = f"{rows}, {counted(len(state.posterior.coef), 'coefficient')}"
    return Page(title, subtitle, findings, warnings, sections, [*_handling(state)])


def _findings(state: CurveState) -> Iterator[str]:
    fit, settings = state.posterior, state.settings
    if state.kept and (chances := state.kept.probabilities):
        (best, chance), *others = chances.items()
        favoured = f"the law {best}, with probability {chance:.0%}"
        yield f"The evidence favours {favoured} among those tried."
        if fit.rivals:
            near = [name for name, other in others if other > chance / 20] or ["other degrees"]
            yield (
                f"Nearly as good: {', '.join(near)}. Predictions and readings allow for that, but "
                "the coefficients' intervals take the law as right."
            )
    yield from _equation(state)
    shrunk = fit.edf < 0.95 * fit.basis.size  # by over 5%, which shows in the second digit
    if not state.is_curve and settings.alpha is None and shrunk:
        yield "The prior pulls weak coefficients toward 0, which helps prediction. " + (
            "It may understate a strong one among them."
            if fit.wide_root is None
            else "Their errors allow for that."
        )
    if settings.choose_degree and not state.law:
        by_degree = fit.degree_probabilities
        yield (
            f"The evidence favours degree {by_degree.argmax()}, with probability "
            f"{by_degree.max():.0%} among the degrees up to {len(by_degree) - 1}."
        )
    if not np.isnan(fit.variance):
        yield from _noise(state)
    # A curve that falls from its blank is more often a response to a dose than a calibration.
    if is_calibration(state) and np.diff(fit.curve([state.ranges[:, 0]]))[0] > 0:
        yield from curve_pictures.limits(state)


def equation(law: Law, features: Features, family: MeanGlm) -> str:
    target, x = features.target, features.names[0]
    if isinstance(family, Binary):
        target = f"The probability that {targets.event(features.schema.target)}"
    elif not isinstance(family, Gaussian):
        target = f"The mean of {target}"
    where = f", where x is {x}" if law.inputs[0] != x else ""
    return f"{target} = {law.text.rpartition('=')[2].strip()}{where}"


def _equation(state: CurveState) -> Iterator[str]:
    fit, names, target = state.posterior, state.features.names, state.features.target
    if law := state.law:
        yield equation(law, state.features, state.family)
    elif isinstance(fit.basis, SplineBasis):
        yield f"The curve is a spline with {fit.edf:.1f} effective coefficients."
    elif isinstance(fit.basis, Polynomial) or fit.basis.size <= 12:  # a longer one is hard to read
        terms = [*zip(fit.coef, ["", *names] if fit.basis.intercept else names, strict=False)]
        terms = terms if isinstance(fit.basis, Affine) else terms_of(state, names[0])
        written = " + ".join(f"{value:.6g} {factor}".strip() for value, factor in terms)
        yield f"{target} = {written.replace('+ -', '- ')}"


def _noise(state: CurveState) -> Iterator[str]:
    if not isinstance(family := state.family, Gaussian):
        yield from targets.noise(state.model)
        return
    fit, settings = state.posterior, state.settings
    how = f"estimated on {fit.dof:,.1f} degrees of freedom" if settings.relative else "given"
    typically = "typically " if settings.sigma is None or family.spread else ""
    yield f"The noise has a standard deviation of {typically}{figures(state.noise_sd, 4)} ({how})."
    if settings.stated == "sigma" and (dof := state.count - fit.edf) > 0:
        yield (
            f"χ² = {figures(fit.residual, 4)} on {dof:,.1f} degrees of freedom "
            f"(chance of as much or more: {chdtrc(dof, fit.residual):.2g})."
        )
    if family.spread:
        mean = state.eta(state.sample.x)
        ends = mean[family.spread(mean).argsort()[[0, -1]]]
        least, most = np.sqrt(state.noise_variance(ends))
        yield (
            f"The noise changes with the mean: its standard deviation is {figures(least, 2)} where "
            f"that is {figures(ends[0])}, and {figures(most, 2)} where it is {figures(ends[1])}."
        )


def _tables(state: CurveState) -> Iterator[Table]:
    if isinstance((fit := state.posterior).basis, SplineBasis):
        return  # its coefficients mean nothing one by one
    lower, upper = coef_interval(state, 0.95)
    columns = zip(state.coef_names, fit.coef, fit.coef_sd, lower, upper, strict=False)
    rows = [[name, *(f"{number:.6g}" for number in numbers)] for name, *numbers in columns]
    yield Table(["coefficient", "estimate", "error", "95% from", "to"], rows, (1, 2, 3, 4))
    if (derived := quantities.usual([], state.law)) and not np.isnan(fit.variance):
        asked = [Quantity.of(name, state.coef_names, state.law) for name in derived]
        found = zip(asked, *quantities.of_curve(state, asked, 0.95)[:3], strict=True)
        rows = [
            [quantity.text, *to_error(*(k[0] for k in numbers))] for quantity, *numbers in found
        ]
        yield Table(["width or area", "estimate", "95% from", "to"], rows, (1, 2, 3))
    if state.kept and (chances := state.kept.probabilities):
        best = max(chances.values())
        rows = [
            [name, f"{chance:.1%}", f"{np.log(best / chance):.1f}" if chance else "over 700"]
            for name, chance in [*chances.items()][:_RANKED]
        ]
        yield Table(["law", "probability", "log evidence behind"], rows, (1, 2))


def _handling(state: CurveState) -> Iterator[str]:
    settings = state.settings
    yield f"{counted(state.n_fitted, 'row')} took part."
    if state.n_dropped:
        yield f"{counted(state.n_dropped, 'row')} with a value missing or no weight did not."
    if state.n_outliers:
        yield f"Set aside as outliers: {counted(state.n_outliers, 'row')}."
    if settings.alpha is None and not state.law:
        yield "The prior's precision was chosen by evidence."
    elif settings.alpha:
        yield f"The prior's precision is {settings.alpha:g}."
    else:
        method = "least squares" if isinstance(state.family, Gaussian) else "likelihood"
        yield f"The fit is by {method}."
    if state.kept:
        yield "The curve and its file keep every row, since an update must fit them again."
    if settings.forgetting < 1:
        yield f"Older rows fade by {settings.forgetting:g} with each new row."
    if dates := [v.name for v in state.features.schema.variables if v.kind == "date"]:
        yield f"Counted in days from 1970-01-01: {', '.join(dates)}."
