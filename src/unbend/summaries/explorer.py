"""Each model's explorer: its controls, what it shows, and what it leaves out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.answers.detection import is_calibration
from unbend.answers.question import Question
from unbend.display.explorer import Calculation, Control, Explorer
from unbend.display.page import LEVEL
from unbend.errors import InputError, counted
from unbend.export import additive, curves, javascript, many
from unbend.export.inverse import inverse
from unbend.export.program import Program
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.curves.state import CurveState
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.model import FittedModel
from unbend.likelihoods.censored import Censored
from unbend.summaries import controls
from unbend.summaries.controls import MOST_LEVELS

_MOST_CHARACTERS = 1_200_000  # of script, which leaves a page under 2 MB with its pictures
_ENDED = np.r_[0.001, 0.003, np.arange(1, 100) / 100, 0.997, 0.999]  # shares, for a survival curve


def of_additive(model: AdditiveFit) -> Explorer:
    notes, index = list[str](), model.schema.index
    if model.remainder and model.remainder.process:
        notes.append(
            "It leaves out the remainder, which needs the training rows. These are the predictions "
            "of the sum of curves alone, so they differ from the model's and are less accurate."
        )
    program = additive.ahead(replace(model, remainder=None), LEVEL, _chances(model))
    columns = [*controls.of_columns(program, model, additive.times_ahead(model))]
    weights = dict.fromkeys(program.inputs, 0.0)
    for effect in (effect for part in model.family.parts for effect in model.eta[part].effects):
        for name in weights.keys() & effect.term.columns if not effect.term.drawn else ():
            weights[name] += effect.importance
    columns.sort(key=lambda control: -np.inf if control.ahead else -weights[control.name])
    if index.time:
        notes.append(
            f"It forecasts from the latest rows, so {index.time.name} starts after "
            f"{index.time.show(index.time.high)}. It leaves out the past."
        )
    return _explorer(model, program, columns, notes)


def of_curve(state: CurveState) -> Explorer:
    if state.why_unsolved or not state.n_rows or np.isnan(state.posterior.variance):
        raise InputError("The model has too few rows to give an interval.")
    program = curves.program(state, LEVEL, True, _chances(state.model))
    explorer = _explorer(state.model, program, [*controls.of_columns(program, state.model)], [])
    if not (is_calibration(state) and (back := inverse(state, LEVEL))):
        return explorer
    (column,) = explorer.predict.controls
    means = state.posterior.curve([np.array([column.low, column.start, column.high])])
    signal = controls.of_signal(explorer.target, means)
    return replace(explorer, read_back=_calculation(back, [signal]))


def of_curves(eta: ManyPredictor) -> Explorer:
    fit, notes = eta.posterior.fit, list[str]()
    if fit.request.by and fit.request.groups:
        notes.append(
            f"It leaves out each {fit.request.groups.name}'s own curve, and predicts for a new one."
        )
    program = many.of_one_label(eta, LEVEL, True, _chances(eta.model))
    menu = controls.menu(program, many.label(fit).name, 0, new=not fit.request.by)
    if fit.request.by:  # start at a level that has a curve
        first = 0 if fit.request.groups else int(fit.fitted[0])
        menu = replace(menu, start=min(first + 1, MOST_LEVELS))
    return _explorer(eta.model, program, [*controls.of_columns(program, eta.model), menu], notes)


def _explorer(
    model: FittedModel, program: Program, columns: Sequence[Control], notes: list[str]
) -> Explorer:
    target, family = model.schema.target, model.family
    if target.labels:
        answers = [(f"p_{label}", str(label)) for label in model.classes]
    else:
        answers = [(family.centre, Question(model).name())]
    for control in columns:
        if (size := len(program.inputs[control.name].variable.labels)) > MOST_LEVELS:
            notes.append(
                f"The menu for {control.name} leaves out {counted(size - MOST_LEVELS, 'level')} "
                f"after the first {MOST_LEVELS:,}."
            )
    explorer = Explorer(
        _calculation(program, columns),
        target.name,
        answers,
        bool(target.labels),
        [*notes, *program.cautions],
    )
    if not (isinstance(family, Censored) and family.lifetime):
        return explorer
    surviving = [(name, 1 - share) for name, share in _chances(model).items()]
    never = family.bend.never if family.bend else None
    return replace(explorer, surviving=surviving, longest=target.high, never=never)


def _chances(model: FittedModel) -> dict[str, float]:
    """Return the further quantiles to export, by their names."""
    is_lifetime = isinstance(model.family, Censored) and model.family.lifetime
    return {f"{share:.1%}": share for share in _ENDED.tolist()} if is_lifetime else {}


def _calculation(program: Program, columns: Sequence[Control]) -> Calculation:
    if len(source := javascript.function(program, MOST_LEVELS)) > _MOST_CHARACTERS:
        raise InputError(
            f"The model's formulas take {len(source) / 1e6:.1f} MB, which is too much for a page."
        )
    return Calculation(source, len(program.inputs), columns)
