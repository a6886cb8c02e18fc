"""A curve or a linear model in words and pictures."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from unbend.bases.affine import Affine
from unbend.bases.polynomial import Polynomial
from unbend.display.page import (
    Band,
    Bars,
    Estimates,
    Layer,
    Line,
    Page,
    Panel,
    Points,
    Section,
    Table,
    figures,
)
from unbend.errors import counted
from unbend.models.linear import words
from unbend.models.linear.formula import powers
from unbend.predictive.student import Predictive

if TYPE_CHECKING:
    from unbend.models.linear.model import LinearModel

_CURVE = (
    "The dark band holds the curve itself, and the light band a new reading, each with probability "
    "95%. If the shape is right, the residuals show no pattern."
)
_LINEAR = (
    "A coefficient times half its feature's range shows how much that feature matters, with its "
    "95% interval. If the model is right, the residuals show no pattern."
)


def page(model: "LinearModel") -> Page:
    is_curve = not isinstance(model._record.basis, Affine)
    x = model._inputs.names[0]
    title = f"{model.target} against {x}" if is_curve else f"A linear model of {model.target}"
    if reason := words.not_ready(model):
        return Page(title, counted(model.n_rows, "row"), [reason], [], [Section("Fit", [], [])], [])
    section = Section(
        "The fit",
        [_CURVE if is_curve else _LINEAR],
        _tables(model),
        lambda: _curve_panels(model) if is_curve else _linear_panels(model),
    )
    subtitle = f"{counted(model.n_rows, 'row')}, {counted(len(model.coef), 'coefficient')}"
    return Page(title, subtitle, _findings(model), model.warnings, [section], _handling(model))


def _findings(model: "LinearModel") -> list[str]:
    solution, settings, found = model._solution, model._settings, []
    basis, terms = solution.basis, None
    if isinstance(basis, Polynomial):
        terms = powers(solution, model._record, model._inputs.names[0])
    elif isinstance(basis, Affine) and basis.size <= 12:
        terms = list(zip(model.coef, [""] * basis.intercept + model._inputs.names, strict=True))
    elif not isinstance(basis, Affine):
        found.append(f"The curve is a spline with {solution.edf:.1f} effective coefficients.")
    if terms:
        equation = " + ".join(f"{value:.6g} {factor}".strip() for value, factor in terms)
        found.append(f"{model.target} = {equation.replace('+ -', '- ')}")
    if isinstance(basis, Affine) and settings.alpha is None and solution.edf < 0.95 * basis.size:
        found.append(
            "The prior pulls the coefficients toward 0. That helps prediction, but understates a "
            "strong effect among weak ones: to report coefficients, fit with alpha=0."
        )
    if settings.choose_degree:
        chances = solution.degree_probabilities
        found.append(
            f"The evidence favours degree {chances.argmax()}, with probability {chances.max():.0%} "
            f"among the degrees up to {len(chances) - 1}."
        )
    if not np.isnan(solution.variance):
        how = (
            f"estimated on {solution.dof:,.1f} degrees of freedom" if settings.relative else "given"
        )
        typical = "typically " * (settings.sigma is None)
        found.append(
            f"The noise has a standard deviation of {typical}{figures(model.noise_sd, 4)} ({how})."
        )
    if settings.stated == "sigma" and (dof := words.chi2_dof(model)) > 0:
        found.append(
            f"χ² = {figures(solution.residual, 4)} on {dof:,.1f} degrees of freedom "
            f"(chance of as much or more: {chdtrc(dof, solution.residual):.2g})."
        )
    return found


def _tables(model: "LinearModel") -> list[Table]:
    if not isinstance(model._solution.basis, Polynomial | Affine):
        return []  # a spline's coefficients mean nothing one by one
    lower, upper = Predictive(model.coef, model.coef_sd, model.dof).interval()
    columns = zip(model.coef_names, model.coef, model.coef_sd, lower, upper, strict=True)
    rows = [[name, *(f"{number:.6g}" for number in numbers)] for name, *numbers in columns]
    return [Table(["coefficient", "estimate", "error", "95% from", "to"], rows, (1, 2, 3, 4))]


def _handling(model: "LinearModel") -> list[str]:
    settings, notes = model._settings, [f"{counted(model.n_rows, 'row')} took part."]
    if model.n_dropped:
        notes.append(
            f"{counted(model.n_dropped, 'row')} with a value missing or no weight did not."
        )
    if settings.alpha is None:
        notes.append("The prior's precision was chosen by evidence.")
    else:
        notes.append(
            f"The prior's precision is {settings.alpha:g}."
            if settings.alpha
            else "The fit is by least squares."
        )
    if settings.forgetting < 1:
        notes.append(f"Older rows fade by {settings.forgetting:g} with each new row.")
    if dates := [v.name for v in model._inputs.schema.variables if v.kind == "date"]:
        notes.append(f"Counted in days from 1970-01-01: {', '.join(dates)}.")
    return notes


def curve_layers(model: "LinearModel", low: float, high: float) -> list[Layer]:
    """The bands, the mean and the data, between two values of x."""
    solution, variable = model._solution, model._inputs.schema.variables[0]
    grid, sample = np.linspace(low, high, 300), model._record.sample
    (mean, variance), x = solution.at([grid]), variable.decode(grid)
    layers: list[Layer] = []
    if not np.isnan(solution.variance):
        for label, noise in [("a new reading", model.noise_sd**2), ("the curve", 0)]:
            ends = Predictive(mean, np.sqrt(variance + noise), solution.dof).interval()
            layers.append(Band(x, *ends, label, faint=bool(noise)))
    return [*layers, Line(x, mean), Points(variable.decode(sample[:, 0]), sample[:, 1])]


def _curve_panels(model: "LinearModel") -> list[Panel]:
    record, solution, name = model._record, model._solution, model._inputs.names[0]
    low, high = (float(end[0]) for end in record.span()) if record.n_rows else (0.0, 0.0)
    room = (high - low) / 30 or 1.0
    layers = curve_layers(model, low - room, high + room)
    panels = [Panel("The curve, with its 95% bands", name, model.target, layers, wide=True)]
    if record.n_rows:
        x = model._inputs.schema.variables[0].decode(record.sample[:, 0])
        panels.append(_residuals(model, x, name))
    if model._settings.choose_degree:
        bars = Bars(np.arange(len(solution.by_degree)), solution.degree_probabilities)
        panels.append(Panel("Evidence by degree", "degree", "probability", [bars]))
    return panels


def _linear_panels(model: "LinearModel") -> list[Panel]:
    record, first = model._record, int(model._record.basis.intercept)
    reach = (record.high - record.low) / 2 if record.n_rows > 1 else 1.0
    effect = Predictive(model.coef[first:] * reach, model.coef_sd[first:] * reach, model.dof)
    layer = Estimates(model._inputs.names, effect.centre, *effect.interval())
    panels = [Panel("Effects", "coefficient × half the range", "", [layer], wide=True)]
    if record.n_rows:
        fitted = model._solution.at(record.sample[:, :-2].T)[0]
        ends = np.array([fitted.min(), fitted.max()])
        layers: list[Layer] = [Points(fitted, record.sample[:, -2]), Line(ends, ends)]
        panels += [
            Panel("Fit", "predicted", model.target, layers),
            _residuals(model, fitted, "predicted"),
        ]
    return panels


def _residuals(model: "LinearModel", x: np.ndarray, label: str) -> Panel:
    sample, scaled = model._record.sample, model._settings.sigma is None
    left = sample[:, -2] - model._solution.at(sample[:, :-2].T)[0]
    zero = Line(np.array([x.min(), x.max()]), np.zeros(2), faint=True)
    dots = Points(x, left / sample[:, -1] if scaled else left)
    return Panel("Residuals", label, "residual / sigma" if scaled else "residual", [zero, dots])
