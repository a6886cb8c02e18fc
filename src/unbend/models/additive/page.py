"""An additive model in words and pictures."""

from dataclasses import replace

import numpy as np

from unbend.display.page import Line, Page, Panel, Points, Section, Table, figures
from unbend.errors import counted
from unbend.models.additive.checks import LEVEL, LEVELS
from unbend.models.additive.model import AdditiveModel
from unbend.models.shapes import pictures, words

_LISTED = 5


def page(model: AdditiveModel) -> Page:
    name, terms, checks = model.target, model.terms, model._checks
    held_out = f"held-out groups of {checks.groups}" if checks.groups else "held-out rows"
    findings = [
        f"On {held_out} the model {_verdict(checks.scores['r2'], name)}, with a typical error "
        f"(RMSE) of {figures(checks.scores['rmse'])}. Its "
        f"{LEVEL:.0%} intervals hold {checks.scores['coverage']:.0%} of those rows.",
        words.response_sentence(name, model.response.closest),
        *words.leading_terms(terms),
        *_noise_sentences(model),
    ]
    if newer := model.n_rows - checks.n_rows:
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

    guide = [words.SHAPES, *[words.PAIRS] * bool(model.interactions)]
    sections = [Section("Shapes", guide, [words.term_table(terms)], shapes)]
    return Page(
        f"A model of {name}",
        f"{counted(model.n_rows, 'row')}, {counted(len(terms), 'term')}",
        findings,
        model.warnings,
        [*sections, *([_spread(model)] if model.spread else []), _checks(model)],
        words.handling(model._schema, model.n_rows, model.n_dropped),
    )


def _verdict(r2: float, name: str) -> str:
    if r2 < 0.005:
        return f"predicts {name} no better than its mean does"
    share = "over 99.9%" if r2 > 0.999 else f"{r2:.1%}" if r2 > 0.99 else f"{r2:.0%}"
    return f"explains {share} of the variance of {name}"


def _noise_sentences(model: AdditiveModel) -> list[str]:
    found = []
    if spread := model._predictor.spread:
        found.append(
            f"The noise is not even: its spread varies {np.exp(np.ptp(spread.limits)):.1f}-fold, "
            f"most of all with {model.spread.ranked()[0].name}. The intervals follow it."
        )
    if model.tail_dof <= 10:
        found.append(
            f"The errors have heavy tails (t with {model.tail_dof:g} degrees of freedom): a few "
            "rows miss by much more than the rest."
        )
    return found


def _spread(model: AdditiveModel) -> Section:
    rows = [[term.name, words.shape(term)] for term in model.spread.ranked()]
    return Section(
        "Spread",
        [
            "Each picture shows how the noise's standard deviation (sd) changes with one column. "
            "A rise of 0.7 doubles it."
        ],
        [Table(["spread with", "shape"], rows)],
        lambda: [
            replace(panel, title=f"Spread with {term.name}")
            for term, panel in zip(
                model.spread.ranked(),
                pictures.term_panels(model.spread, model._glimpse, None, "effect on log(sd)"),
                strict=False,
            )
        ],
    )


def _checks(model: AdditiveModel) -> Section:
    name, checks = model.target, model._checks
    together = f", with each group of {checks.groups} kept together" if checks.groups else ""
    guide = (
        f"Each of {counted(checks.n_checked, 'row')} was predicted by a fit that had not seen "
        f"it{together}. The intervals' width was set on these errors. A scaled error is the "
        "error over the size that the model expected of it. The table lists the largest."
    )
    keys = "actual", "median", "lower", "upper"
    rows = [
        [row["place"].partition(" (")[0], *(figures(row[key], 4) for key in keys)]
        for row in checks.worst[:_LISTED]
    ]
    header = ["fits worst", name, "predicted", f"{LEVEL:.0%} from", "to"]

    def panels() -> list[Panel]:
        y, median, errors = checks.dots
        log = model._schema.target.wants_log(y) and median.min() > 0
        ends, whole = np.array([median.min(), median.max()]), np.array([0.0, 100.0])
        return [
            Panel(
                "Actual against predicted",
                f"predicted {name}",
                name,
                [Points(median, y), Line(ends, ends)],
                log_x=log,
                log_y=log,
            ),
            Panel(
                "Residuals",
                f"predicted {name}",
                "scaled error",
                [Points(median, errors), Line(ends, 0 * ends)],
                log_x=log,
            ),
            Panel(
                "Calibration",
                "interval (%)",
                "rows that it held (%)",
                [Line(whole, whole, faint=True), Points(100 * LEVELS, 100 * checks.held)],
            ),
        ]

    return Section("Checks", [guide], [Table(header, rows, numeric=(1, 2, 3, 4))], panels)


def _scale(model: AdditiveModel) -> str:
    """The name of θ(y)."""
    names = {1.0: "{}", 0.0: "log({})", 0.5: "sqrt({})", -1.0: "-1/{}"}
    return names.get(getattr(model.response.core, "power", np.nan), "transformed {}").format(
        model.target
    )


def _response_panel(model: AdditiveModel) -> Panel:
    target, response = model._schema.target, model.response
    z = np.linspace(response(target.low), response(target.high), 200)
    log_x = target.wants_log(model._glimpse.y)
    return Panel(
        f"The scale for {model.target}",
        model.target,
        _scale(model),
        [Line(response.inverse(z), z)],
        log_x,
    )
