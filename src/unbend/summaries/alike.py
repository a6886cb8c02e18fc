"""What a model says of rows that are alike: which question its checks answer, groups and drift."""

from collections.abc import Iterator

import numpy as np

from unbend.display.page import Line, Panel, Section, Table, figures
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.moments.kalman import Filter
from unbend.predictive.scores import LEVEL
from unbend.summaries import targets
from unbend.tables import calendar
from unbend.tables.variable import Variable
from unbend.terms.group import GroupEffect

_FEW = 30  # groups or stretches of time: with fewer, an error is often off by a fifth
_LISTED = 500  # groups in the report; `terms[name].table()` has them all
_PARTS = 6  # whose groups are described
_SERIES = 8  # to draw
_SPANS = (1, "day"), (1 / 24, "hour"), (1 / 1440, "minute"), (1 / 86_400, "second")


def checks(model: AdditiveFit) -> Iterator[str]:
    """Yield the question that the checks answer, and then any caveats about them."""
    held, time, scores = model.checks, model.schema.index.time, model.checks.scores
    if held.question == "future" and time:
        yield (
            f"These checks answer for the future: each tenth of the later half of {time.name} was "
            "forecast from all that came before it."
        )
    elif held.question == "new group":
        yield f"These checks answer for a new group of {held.groups}, which the fit has not seen."
    else:
        yield "These checks answer for a new row, like these and independent of them."
    if held.question != "new row" and scores.get("n_trials", _FEW) < _FEW:
        low, high = map(figures, scores["rmse_interval"])
        trials = counted(scores["n_trials"], "period" if held.question == "future" else "group")
        yield (
            f"The checks rest on only {trials}, so they are unsure: the RMSE may well be anywhere "
            f"from {low} to {high} ({LEVEL:.0%} interval)."
        )
    if wild := scores.get("wild_rows"):
        places = "; ".join(place.partition(" (")[0] for place in wild[:3])
        places += "; …" if wild[3:] else ""
        yield (
            f"The RMSE leaves out {counted(len(wild), 'wild row')} ({places}), which would make it "
            f"{figures(scores['rmse_of_all'])}."
        )


def findings(model: AdditiveFit) -> Iterator[str]:
    design, time = model.eta[model.family.parts[0]].design, model.schema.index.time
    if groups := design.groups:
        sizes = (_differences(model.eta[k]) + _for(model, k) for k in model.family.parts[:_PARTS])
        yield (
            f"The {counted(groups.n_groups, 'group')} of {model.schema.index.column} differ by "
            f"{'; by '.join(sizes)}. A known one is predicted with its own effect, and a new one "
            "with a wider interval."
        )
    if time is None:
        return
    names = {term.name for part in model.family.parts for term in model.eta[part].design.terms}
    names &= {v.name for v in model.schema.index.cycles}
    if words := [cycle.word for name, cycle in calendar.cycles(time).items() if name in names]:
        yield f"{model.schema.target.name} has a {' and a '.join(words)} cycle."
    if (drift := design.drift) is None:
        yield (
            f"The noise of this {model.family.name} model does not drift, so {time.name} gives "
            "only the cycles and the forward checks. The bands take it to be independent in time."
        )
        return
    if groups and drift.process.slow > groups.covariance[0, 0]:
        yield (
            "Each group also drifts far by itself, so most of what sets it apart is in its drift, "
            "and not in its effect."
        )
    if (wider := sum(drift.process[:3]) ** 0.5) < 1.05:  # which shows as 1.0
        yield "The noise hardly drifts, so a forecast is about as wide far ahead as near."
    else:
        yield (
            f"The noise drifts, with a correlation time of {_span(drift.correlation_time, time)}. "
            f"A forecast starts from {time.show(time.high)}, and far ahead its noise is "
            f"{figures(wider, 2)} times as wide as one step ahead."
        )


def sections(model: AdditiveFit) -> Iterator[Section]:
    """Yield a section for each random term."""
    for part in model.family.parts[:_PARTS]:
        if isinstance(eta := model.eta[part], MixedPredictor):
            axis = targets.scale(model, part).axis
            if eta.group_effect:
                yield _groups(eta.group_effect, "Groups" + _for(model, part), axis)
            if eta.state and model.schema.index.time:
                yield _drift(eta, eta.state, model.schema.index.time, axis)


def _for(model: AdditiveFit, part: str) -> str:
    return f" for {model.title(part)}" if model.family.parts[1:] else ""


def _differences(eta: LinearPredictor) -> str:
    assert eta.design.groups is not None
    first, *slopes = eta.design.groups.standard_deviations(eta.unit).items()
    more = "".join(f", and their slopes in {name} by {figures(sd)}" for name, sd in slopes)
    where = f" at {' = '.join(eta.design.groups.slopes)} = 0" if slopes else ""
    return f"an sd of {figures(first[1])}{where}{more}"


def _groups(effect: GroupEffect, title: str, axis: str) -> Section:
    term = effect.term
    guide = (
        f"Each group's effect on {axis}, with its {LEVEL:.0%} interval. That of a group with few "
        "rows is drawn toward 0."
    )
    guide += " It is at the mean of each column with a slope." if term.slopes else ""
    band = effect.band(term.grid(0), LEVEL)
    slopes = effect.coefficients[:, 1:] / [sd for _, sd in term.scaling]
    order = np.argsort(-band[0], kind="stable")
    rows = [
        [term.variables[0].show(k), *map(figures, np.r_[band[:, k], slopes[k]])]
        for k in np.r_[order[: _LISTED // 2], order[_LISTED // 2 :][-_LISTED // 2 :]]
    ]
    header = [term.name, "effect", "from", "to", *(f"slope in {k}" for k in term.slopes)]
    if len(order) > _LISTED:
        rows.insert(_LISTED // 2, [f"({len(order) - _LISTED:,} more)", *[""] * len(header[1:])])
    return Section(title, [guide], [Table(header, rows, range(1, len(header)), False)], folded=True)


def _drift(eta: MixedPredictor, state: Filter, time: Variable, axis: str) -> Section:
    states = state.earlier.joined(state.latest)
    states = states.take(np.flatnonzero(np.isfinite(states.time)))
    level, longest = eta.level(states), np.argsort(-np.bincount(states.series))[:_SERIES]
    runs = [np.flatnonzero(states.series == series) for series in longest]
    lines = [Line(time.decode(states.time[run]), level[run]) for run in runs]
    panel = Panel("Drift", time.name, f"level of {axis}", lines, wide=True)
    guide = "What the terms leave, as the model followed it. A forecast starts from its end."
    return Section("Drift", [guide], [], lambda: [panel])


def _span(length: float, time: Variable) -> str:
    if time.kind != "date":
        return f"{figures(length, 2)} in {time.name}"
    size, unit = next((span for span in _SPANS if length >= span[0]), _SPANS[-1])
    return f"{figures(length / size, 2)} {unit}s"
