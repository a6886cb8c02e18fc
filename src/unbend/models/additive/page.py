"""An additive model in words and pictures."""

import numpy as np

from unbend.display.page import Line, Page, Panel, Section, figures
from unbend.errors import counted
from unbend.models.additive.checks import LEVEL
from unbend.models.additive.model import AdditiveModel
from unbend.models.glimpse import wants_log
from unbend.models.shapes import pictures, words


def page(model: AdditiveModel) -> Page:
    name, terms, scores = model.target, model.terms, model._checks.scores
    findings = [
        f"On held-out rows the model explains {max(scores['r2'], 0):.0%} of the variance of "
        f"{name}, with a typical error (RMSE) of {figures(scores['rmse'])}. Its {LEVEL:.0%} "
        f"intervals hold {scores['coverage']:.0%} of those rows.",
        words.response_sentence(name, model.response.closest),
        *words.leading_terms(terms),
    ]
    if newer := model.n_rows - model._checks.n_rows:
        findings.append(
            f"The held-out checks predate the last {counted(newer, 'row')}, which came by update."
        )

    def shapes() -> list[Panel]:
        shown = model._glimpse
        left = model.response(shown.y) - model._locate(shown.x)[0]
        return [
            _response_panel(model),
            *pictures.term_panels(terms, shown, left, f"effect on {_scale(model)}"),
        ]

    return Page(
        f"A model of {name}",
        f"{counted(model.n_rows, 'row')}, {counted(len(terms), 'term')}",
        findings,
        model.warnings,
        [Section("Shapes", [words.SHAPES], [words.term_table(terms)], shapes)],
        words.handling(model._schema, model.n_rows, model.n_dropped),
    )


def _scale(model: AdditiveModel) -> str:
    """The name of θ(y)."""
    names = {1.0: "{}", 0.0: "log({})", 0.5: "sqrt({})", -1.0: "-1/{}"}
    return names.get(getattr(model.response.core, "power", np.nan), "transformed {}").format(
        model.target
    )


def _response_panel(model: AdditiveModel) -> Panel:
    target, response = model._schema.target, model.response
    z = np.linspace(response(target.low), response(target.high), 200)
    log_x = wants_log(target, model._glimpse.y)
    return Panel(
        f"The scale for {model.target}",
        model.target,
        _scale(model),
        [Line(response.inverse(z), z)],
        log_x,
    )
