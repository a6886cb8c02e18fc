"""The page of a model from `fit`."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import bulk
from unbend.display.page import LEVEL, Line, Page, Panel, Section, Table
from unbend.driver.correction import CORRECTION
from unbend.driver.predictor import MEAN
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.passes.threads import serial_blas
from unbend.summaries import alike, checks, survival, targets, terms
from unbend.summaries.answers import MOST_CLASSES, Answers
from unbend.tables.variable import Variable

_TO_FIND = 3  # columns beside each of the rows that fit worst
_MOST_PRINTED = 6  # parts in the printed summary; the report has the rest
_PAIRS = (
    "A map shows what two columns do together, on top of their own effects. Trust it where there "
    "are dots."
)
_ALWAYS = (
    "The model tells how rows with other values differ. Changing a value on purpose may do "
    "something else, unless the data came from an experiment."
)


@serial_blas()
def page(model: AdditiveFit) -> Page:
    target, family = model.schema.target, model.family
    question, *caveats = alike.checks(model)
    if newer := model.n_rows - model.checks.n_rows:  # in a file from an earlier release
        rows = counted(newer, "row")
        caveats.append(f"The held-out checks predate the last {rows}, which came by update.")
    opening, residuals = _transform(model) if isinstance(family, Continuous) else ([], None)
    answers, in_units = Answers(model, residuals), len(model.classes) <= MOST_CLASSES
    additive = _additive_scale(model, opening, residuals, folded=in_units)
    headline, held_out = checks.described(family, target, model.checks, _landmarks(model, answers))
    sections = [held_out, *alike.sections(model)]
    if in_units:
        sections = [answers.shapes(), *answers.small(), *sections, additive]
    else:
        sections.insert(0, additive)
    findings = [*answers.trend(), *answers.findings()] if in_units else _leading(model)
    if isinstance(family, Censored) and family.lifetime:
        curve = survival.Survival(model)
        findings, sections[0] = [curve.finding(), *findings], _with_survival(sections[0], curve)
    further = [part for part in model.eta if part not in (*family.parts, CORRECTION)]
    scale = targets.scale(model, family.parts[0])
    details = [terms.IMPORTANCE, model.reason, scale.sentence, scale.ratio and terms.RATIOS]
    details.append(_remainder(model))
    return Page(
        f"A model of {target.name}",
        f"{counted(model.n_rows, 'row')}, {counted(len(answers.importances), 'term')}",
        [*findings, f"{headline} {question}"],
        model.warnings,
        [*sections, *(_further(model, part) for part in further)],
        terms.handling(model.schema, model.n_rows, model.n_dropped),
        opening=answers.opening() if in_units else None,
        caveats=[*caveats, *answers.doubts(), *answers.twins(), _ALWAYS],
        details=[*filter(None, details), *alike.findings(model), *targets.noise(model)],
    )


def _landmarks(model: AdditiveFit, answers: Answers) -> list[Variable]:
    """Return the columns by which to know a row: its groups and time, then the leading ones."""
    index, predictors = model.schema.index, {v.name: v for v in model.schema.variables}
    given = [*(grouping.variable for grouping in index.named), *filter(None, [index.time])]
    ranked = [predictors[name] for name in answers.importances if name in predictors]
    columns = {v.name: v for v in (*given, *ranked)}
    return [*columns.values()][: max(_TO_FIND, len(given) + 1)]


def _with_survival(shapes: Section, curve: survival.Survival) -> Section:
    guide = [survival.GUIDE, *(k.replace("Each picture", "Each other one") for k in shapes.guide)]
    tables = [curve.table(), *shapes.tables]
    return Section("Survival, and shapes", guide, tables, lambda: [curve.panel(), *shapes.panels()])


def _transform(model: AdditiveFit) -> tuple[list[Panel], Floats | None]:
    """Return the picture of θ, and the residuals on its scale if the rows are real."""
    target, rows, link = model.schema.target, model.rows, model.family.link
    low, high = bulk(link(rows.y.clip(target.low, target.high)))
    z = np.linspace(low, high, 200)
    labels = f"The scale for {target.name}", target.name, targets.scale(model, MEAN).axis
    panel = Panel(*labels, [Line(link.inverse(z), z)], target.wants_log(rows.y))
    if not rows.are_real:
        return [panel], None
    return [panel], link(rows.y) - model.family.origin - model.eta[MEAN](rows.x)


def _remainder(model: AdditiveFit) -> str:
    if model.checks.scores.get("remainder_would_help"):
        return (
            "Rows that are alike in several columns at once have errors that are alike too, so "
            "remainder=True would predict better."
        )
    if (remainder := model.remainder) is None:
        return ""
    if remainder.process is None:
        return (
            f"The remainder is 0: in the {counted(model.checks.n_rows, 'row')} it was fitted to, "
            "it found nothing that the sum of curves leaves. With many more, fit again."
        )
    return (
        f"The remainder takes {remainder.share:.0%} off the squared error that the sum of curves "
        "leaves. It is in the predictions, the checks, the effects and the shapes. "
        f"For it the model keeps {counted(len(remainder.kept), 'training row')}, and its file "
        "holds them."
    )


def _leading(model: AdditiveFit) -> list[str]:
    return [
        f"For {model.title(part)}: {terms.leading(model.reported[part].effects)[0]}"
        for part in model.family.parts[:_MOST_PRINTED]
    ]


def _additive_scale(
    model: AdditiveFit, opening: list[Panel], residuals: Floats | None, folded: bool
) -> Section:
    """Once the shapes have been drawn in the target's units, only the pairs are drawn again."""
    parts, x = model.family.parts, model.rows.x
    titles = {part: str(model.title(part)) if parts[1:] else "" for part in parts}
    scales = {part: targets.scale(model, part) for part in parts}

    def pictures() -> list[Panel]:
        panels, most = [*opening], max(terms.MOST_PANELS // len(parts), 1)
        for part, title in titles.items():
            effects = terms.ranked(model.reported[part].effects)
            label = f"effect on {scales[part].axis}"
            effects = [effect for effect in effects if effect.term.columns[1:] or not folded][:most]
            panels += terms.panels(effects, label, x, residuals, LEVEL, title and f"{title}: ")
        return panels[: 12 if folded else terms.MOST_PANELS + 1]

    guides = {
        terms.SHAPES.format(LEVEL): not folded,
        terms.IMPORTANCE: True,
        terms.RATIOS: any(scale.ratio for scale in scales.values()),
        _PAIRS: any(model.reported[part].design.pairs for part in parts),
    }
    rest = "(remainder and noise)" if model.remainder else terms.NOISE
    tables = [
        terms.table(model.reported[k].effects, titles[k], scales[k].ratio, rest) for k in parts
    ]
    tables[_MOST_PRINTED:] = (replace(table, brief=False) for table in tables[_MOST_PRINTED:])
    guide = [text for text in guides if guides[text]]
    return Section("The terms, on the scale where they add up", guide, tables, pictures, folded)


def _further(model: AdditiveFit, part: str) -> Section:
    """Describe another linear predictor, such as the spread."""
    effects, title = model.eta[part].effects, part.capitalize()
    axis = targets.scale(model, part).axis
    guide = f"Each picture shows how the {part} changes with one column, on the scale of {axis}."
    rows = [[effect.term.name, terms.shape(effect)] for effect in terms.ranked(effects)]
    label, x = f"effect on {axis}", model.rows.x
    pictures = partial(terms.panels, effects, label, x, None, LEVEL, f"{title} with ")
    return Section(title, [guide], [Table([f"{part} with", "shape"], rows)], pictures, folded=True)
