"""A curve or a linear model, and readings taken back to x, in words and pictures."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from unbend.answers.inversion import Unknowns
from unbend.arrays import Floats
from unbend.bases.polynomial import Affine, Polynomial
from unbend.curves.prediction import coef_interval
from unbend.curves.regression import Regression
from unbend.curves.tangent import Tangent
from unbend.display import page
from unbend.display.page import Band, Layer, Line, Page, Panel, Points, Section, Table, figures
from unbend.errors import counted
from unbend.export.spreadsheet import terms_of
from unbend.predictive.student import Predictive
from unbend.summaries import laws

_MOST_DRAWN = 20  # readings; more lines would hide the curve
_CURVE = (
    "The dark band holds the curve itself, and the light band a new reading, each with probability "
    "95%. If the shape is right, the residuals show no pattern."
)
_LINEAR = (
    "A coefficient times half its feature's range shows how much that feature matters, with its "
    "95% interval. If the model is right, the residuals show no pattern."
)


def regression_page(regression: Regression, warnings: list[str]) -> Page:
    design, rows = regression.design, counted(regression.statistics.n_rows, "row")
    title, guide, panels = f"A linear model of {design.target}", _LINEAR, _linear_panels
    if regression.is_curve:
        title, guide, panels = f"{design.target} against {design.names[0]}", _CURVE, _curve_panels
    if reason := regression.why_unsolved:
        return Page(title, rows, [reason], [], [Section("Fit", [], [])], [])
    section = Section("The fit", [guide], _tables(regression), lambda: panels(regression))
    subtitle = f"{rows}, {counted(len(regression.fit.coef), 'coefficient')}"
    return Page(title, subtitle, _findings(regression), warnings, [section], _handling(regression))


def _findings(regression: Regression) -> list[str]:
    fit, settings, found = regression.fit, regression.settings, []
    basis, names, terms = fit.basis, regression.design.names, None
    if isinstance(basis, Polynomial):
        terms = terms_of(regression, names[0])
    elif isinstance(basis, Affine) and basis.size <= 12:  # a longer equation is hard to read
        terms = list(zip(fit.coef, [""] * basis.intercept + names, strict=True))
    elif isinstance(basis, Tangent):
        where = f", where x is {names[0]}" * (basis.law.x != names[0])
        found.append(
            f"{regression.design.target} = {basis.law.text.rpartition('=')[2].strip()}{where}"
        )
    elif regression.is_curve:
        found.append(f"The curve is a spline with {fit.edf:.1f} effective coefficients.")
    if terms:
        equation = " + ".join(f"{value:.6g} {factor}".strip() for value, factor in terms)
        found.append(f"{regression.design.target} = {equation.replace('+ -', '- ')}")
    found = laws.choice(regression) + found
    shrunk = fit.edf < 0.95 * basis.size  # by over 5%, which shows in the second digit
    if not regression.is_curve and settings.alpha is None and shrunk:
        found.append(
            "The prior pulls the coefficients toward 0. That helps prediction, but understates a "
            "strong effect among weak ones: to report coefficients, fit with alpha=0."
        )
    if settings.choose_degree:
        chances = fit.degree_probabilities
        found.append(
            f"The evidence favours degree {chances.argmax()}, with probability {chances.max():.0%} "
            f"among the degrees up to {len(chances) - 1}."
        )
    if not np.isnan(fit.variance):
        how = f"estimated on {fit.dof:,.1f} degrees of freedom" if settings.relative else "given"
        size = "typically " * _is_uneven(regression) + figures(regression.noise_sd, 4)
        found.append(f"The noise has a standard deviation of {size} ({how}).")
    if settings.stated == "sigma" and (dof := regression.residual_dof) > 0:
        found.append(
            f"χ² = {figures(fit.residual, 4)} on {dof:,.1f} degrees of freedom "
            f"(chance of as much or more: {chdtrc(dof, fit.residual):.2g})."
        )
    return found + laws.spread(regression) + laws.limits(regression)


def _is_uneven(regression: Regression) -> bool:
    return regression.settings.sigma is None or bool(regression.kept and regression.kept.spread)


def _tables(regression: Regression) -> list[Table]:
    fit = regression.fit
    if not isinstance(fit.basis, Polynomial | Affine | Tangent):
        return []  # a spline's coefficients mean nothing one by one
    lower, upper = coef_interval(regression, 0.95)
    columns = zip(regression.coef_names, fit.coef, fit.coef_sd, lower, upper, strict=False)
    rows = [[name, *(f"{number:.6g}" for number in numbers)] for name, *numbers in columns]
    header = ["coefficient", "estimate", "error", "95% from", "to"]
    return [Table(header, rows, (1, 2, 3, 4)), *laws.ranking(regression)]


def _handling(regression: Regression) -> list[str]:
    settings, n_dropped = regression.settings, regression.n_dropped
    notes = [f"{counted(regression.statistics.n_rows, 'row')} took part."]
    if n_dropped:
        notes.append(f"{counted(n_dropped, 'row')} with a value missing or no weight did not.")
    if settings.alpha is None:
        notes.append("The prior's precision was chosen by evidence.")
    elif settings.alpha:
        notes.append(f"The prior's precision is {settings.alpha:g}.")
    else:
        notes.append("The fit is by least squares.")
    if regression.kept:
        notes.append("The curve and its file keep every row, since an update must fit them again.")
    if settings.forgetting < 1:
        notes.append(f"Older rows fade by {settings.forgetting:g} with each new row.")
    if dates := [v.name for v in regression.design.schema.variables if v.kind == "date"]:
        notes.append(f"Counted in days from 1970-01-01: {', '.join(dates)}.")
    return notes


def _log_floor(regression: Regression) -> float:
    """Where a log axis starts, or 0 unless x is a dilution series. A blank is drawn there."""
    x = np.unique(regression.statistics.sample[:, 0])
    positive = x[x > 0]
    if len(positive) < 4 or x[0] < 0 or positive[-1] < 20 * positive[0]:
        return 0.0
    steps, factors = np.diff(positive / positive[-1]), np.diff(np.log(positive))
    if factors.std() / factors.mean() >= steps.std() / steps.mean():
        return 0.0
    return float(positive[0] / (1.1 if x[0] else 5))


def _curve_panel(
    regression: Regression, title: str, low: float, high: float, *more: Layer
) -> Panel:
    """The bands, the mean and the data, between two values of x."""
    fit, variable, sample = (
        regression.fit,
        regression.design.schema.variables[0],
        regression.statistics.sample,
    )
    floor = _log_floor(regression)
    grid = (
        np.geomspace(floor, high, 300) if floor else np.linspace(low, high, 300)
    )  # 300 look smooth
    (mean, variance), x = fit.at([grid]), variable.decode(grid)
    layers: list[Layer] = []
    if not np.isnan(fit.variance):
        noise = regression.noise_variance(mean, regression.typical_sigma)
        for label, own in [("a new reading", variance + noise), ("the curve", variance)]:
            ends = Predictive(mean, np.sqrt(own), fit.dof).interval()
            layers.append(Band(x, *ends, label, faint=own is not variance))
    dots = Points(variable.decode(_placed(sample[:, 0], floor)), sample[:, 1])
    label = variable.name + " (0 is drawn at the left)" * bool(floor and sample[:, 0].min() == 0)
    layers += [Line(x, mean), dots, *more]
    return Panel(title, label, regression.design.target, layers, log_x=bool(floor), wide=True)


def _placed(x: Floats, floor: float) -> Floats:
    return np.maximum(x, floor) if floor else x


def _curve_panels(regression: Regression) -> list[Panel]:
    statistics, fit, design = regression.statistics, regression.fit, regression.design
    low, high = (float(end[0]) for end in statistics.span()) if statistics.n_rows else (0.0, 0.0)
    x, room = design.schema.variables[0], (high - low) / 30 or 1.0  # a margin for the end points
    # A law may have a pole just outside its data.
    first = low if isinstance(fit.basis, Tangent) else low - room
    panels = [_curve_panel(regression, "The curve, with its 95% bands", first, high + room)]
    if statistics.n_rows:
        at = x.decode(_placed(statistics.sample[:, 0], floor := _log_floor(regression)))
        panels.append(replace(_residuals(regression, at, x.name), log_x=bool(floor)))
    if regression.settings.choose_degree:
        bars = page.Bars(np.arange(len(fit.by_degree)), fit.degree_probabilities)
        panels.append(Panel("Evidence by degree", "degree", "probability", [bars]))
    return panels


def _linear_panels(regression: Regression) -> list[Panel]:
    statistics, fit, first = regression.statistics, regression.fit, regression.fit.basis.intercept
    reach = (statistics.high - statistics.low) / 2 if statistics.n_rows > 1 else 1.0
    effect = Predictive(fit.coef[first:] * reach, fit.coef_sd[first:] * reach, fit.dof)
    layer = page.Estimates(regression.design.names, effect.centre, *effect.interval())
    panels = [Panel("Effects", "coefficient × half the range", "", [layer], wide=True)]
    if statistics.n_rows:
        fitted = fit.at(statistics.sample[:, :-2].T)[0]
        ends = np.array([fitted.min(), fitted.max()])
        layers: list[Layer] = [Points(fitted, statistics.sample[:, -2]), Line(ends, ends)]
        panels.append(Panel("Fit", "predicted", regression.design.target, layers))
        panels.append(_residuals(regression, fitted, "predicted"))
    return panels


def _residuals(regression: Regression, x: np.ndarray, label: str) -> Panel:
    sample, scaled = regression.statistics.sample, _is_uneven(regression)
    left = sample[:, -2] - regression.fit.at(sample[:, :-2].T)[0]
    zero = Line(np.array([x.min(), x.max()]), np.zeros(2), faint=True)
    dots = Points(x, left / sample[:, -1] if scaled else left)
    return Panel("Residuals", label, "residual / sigma" if scaled else "residual", [zero, dots])


def inversion_page(unknowns: Unknowns) -> Page:
    regression, readings, level = unknowns.regression, unknowns.readings, f"{unknowns.level:.0%}"
    statistics, target = regression.statistics, regression.design.target
    x, estimates = regression.design.schema.variables[0], unknowns.chosen[0, :_MOST_DRAWN]

    def shown(value: float) -> str:
        return x.show(value) if np.isfinite(value) else "" if np.isnan(value) else f"{value}"

    def panels() -> list[Panel]:
        ends = np.r_[statistics.low, statistics.high, estimates]
        low, high, floor = np.nanmin(ends), np.nanmax(ends), regression.fit.at([ends[:2]])[0].min()
        paths = [
            Line(
                x.decode(_placed(np.array([low, at, at]), _log_floor(regression))),
                np.array([y, y, min(y, floor)]),
                faint=True,
            )
            for y, at in zip(readings, estimates, strict=False)
        ]
        return [_curve_panel(regression, "Readings on the curve", low, high, *paths)]

    rows = [
        [f"{y:.6g}", *map(shown, chosen), ", ".join(notes)]
        for y, chosen, notes in zip(readings, unknowns.chosen.T, unknowns.notes, strict=True)
    ]
    table = Table([target, x.name, f"{level} from", "to", "note"], rows, (0, 1, 2, 3))
    return Page(
        f"From {target} back to {x.name}",
        counted(len(readings), "reading"),
        [f"Each interval holds the true {x.name} with probability {level}."],
        unknowns.warnings,
        [Section("Estimates", [], [table], panels)],
        [f"The curve was fitted to {counted(statistics.n_rows, 'row')}."],
    )
