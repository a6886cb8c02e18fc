"""What a model says of rows that are alike: which question its checks answer, groups and drift."""

from collections.abc import Iterator

import numpy as np

from unbend.answers import variation
from unbend.answers.question import Question
from unbend.display.page import Line, Panel, Section, Table, figures
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.moments.kalman import Filter
from unbend.predictive.scores import LEVEL
from unbend.summaries import targets
from unbend.tables import calendar
from unbend.tables.variable import Variable
from unbend.terms.group import GroupEffect
from unbend.terms.term import Effect

_FEW = 30  # groups or stretches of time: with fewer, an error is often off by a fifth
_LISTED = 500  # groups in the report; `terms[name].table()` has them all
_PARTS = 6  # whose groups are described
_SERIES = 8  # to draw
_SPANS = (
    (365.25, "year"),
    (1, "day"),
    (1 / 24, "hour"),
    (1 / 1440, "minute"),
    (1 / 86_400, "second"),
)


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
    yield from _variation(model)
    factors = (eta.serial.max(initial=1) for eta in model.eta.values() if eta.serial is not None)
    if (factor := max(factors, default=1)) > 1.5:  # less widens no band by a quarter
        yield (
            "Neighbouring rows are alike, so the p-values and the bands allow for that, and are up "
            f"to {figures(factor**0.5, 2)} times as wide. To forecast, give `time`. If the rows "
            "come in batches, give `groups`."
        )
    if time is None:
        return
    names = {term.name for part in model.family.parts for term in model.eta[part].design.terms}
    names &= {v.name for v in model.schema.index.cycles}
    if words := [cycle.word for name, cycle in calendar.cycles(time).items() if name in names]:
        yield f"{model.schema.target.name} has a {' and a '.join(words)} cycle."
    if (drift := design.drift) is None:
        return
    if design.groups and drift.process.slow > design.groups.covariance[0, 0]:
        yield (
            "Each group also drifts far by itself, so most of what sets it apart is in its drift, "
            "and not in its effect."
        )
    noise = model.eta[model.family.parts[0]].dispersion
    lasting, start = _span(drift.correlation_time, time), time.show(time.high)
    wider = (drift.process.white + drift.process.fast + drift.process.slow) ** 0.5
    if drift.latent and drift.process.fast + drift.process.slow / 5 < 0.1**2 * noise:
        yield f"{model.schema.target.name} hardly drifts."
    elif drift.latent:
        yield (
            f"Its {targets.scale(model, model.family.parts[0]).axis} drifts by an sd of "
            f"{figures(drift.process.fast**0.5, 2)}, with a correlation time of {lasting}. A "
            f"forecast starts from {start}."
        )
    elif wider < 1.05 and not drift.process.slope:  # which shows as 1.0
        yield "The noise hardly drifts, so a forecast is about as wide far ahead as near."
    else:
        ahead = f", and far ahead its noise is {figures(wider, 2)} times as wide as one step ahead"
        yield (
            f"The noise drifts, with a correlation time of {lasting}. A forecast starts from "
            f"{start}{'' if drift.process.slope else ahead}."
        )
    if drift.process.slope:
        half = _span(np.log(2) / drift.process.slope_rate, time)
        yield f"The trend changes too. A forecast goes on with the latest, which halves in {half}."


def sections(model: AdditiveFit) -> Iterator[Section]:
    """Yield a section for each random term."""
    for part in model.family.parts[:_PARTS]:
        eta, axis = model.eta[part], targets.scale(model, part).axis
        drawn = [effect for effect in eta.effects if effect.term.drawn]
        for effect in drawn:
            title = f"Groups of {effect.term.name}" if drawn[1:] else "Groups"
            yield _groups(effect, title + _for(model, part), axis)
        if isinstance(eta, MixedPredictor) and eta.state and model.schema.index.time:
            yield _drift(eta, eta.state, model.schema.index.time, axis)


def _for(model: AdditiveFit, part: str) -> str:
    return f" for {model.title(part)}" if model.family.parts[1:] else ""


def _variation(model: AdditiveFit) -> Iterator[str]:
    """Say how much the groups of each kind differ, in the target's units."""
    size, groupings = len(model.classes), {g.column: g for g in model.schema.index.groupings}
    question = Question(model, (1,) if size == 2 else tuple(range(size)))
    factor, unit = (100, " percentage points") if size else (1, "")
    what = "a class's probability" if size > 2 else f"the {question.name()}"
    parts = model.family.parts[:_PARTS]
    by_part = {part: variation.in_units(question, part) for part in parts}
    for column in by_part[parts[0]]:
        grouping = groupings[column]
        groups = f"{counted(len(grouping.variable.labels), 'group')} of {column}"
        groups += f" within {grouping.path[-2]}" if grouping.path[1:] else ""
        sds = [
            figures(factor * by_part[k][column]) + unit + _for(model, k) + _slopes(model, k, column)
            for k in parts
        ]
        yield f"Between the {groups}, {what} differs by an sd of {'; '.join(sds)}."
        if grouping.role == "found" and (time := model.schema.index.time) and time.name == column:
            yield f"The groups' series may move together, so each {column} has an effect on all."
        elif grouping.role == "found":
            yield (
                f"Rows with the same {column} are alike, beyond any curve in it, so it is taken to "
                "hold groups. To keep it only as a number, name it in `linear` or `monotone`."
            )
    if by_part[parts[0]] and not size:
        yield f"Within a group, rows differ by an sd of {figures(variation.noise_in_units(model))}."
    if by_part[parts[0]]:
        yield "A known group is predicted with its own effect, and a new one with a wider interval."


def _slopes(model: AdditiveFit, part: str, column: str) -> str:
    _, *slopes = variation.group_sds(model, part)[column].items()
    axis = targets.scale(model, part).axis
    return "".join(f", and the slope of {axis} in {name} by {figures(sd)}" for name, sd in slopes)


def _groups(effect: Effect, title: str, axis: str) -> Section:
    term, band = effect.term, effect.band(effect.term.grid(0), LEVEL)
    what = "slope, less the common one," if getattr(term, "slope", "") else "effect"
    guide = (
        f"Each group's {what} on {axis}, with its {LEVEL:.0%} interval. That of a group with few "
        "rows is drawn toward 0."
    )
    names, slopes = tuple[str, ...](), np.zeros((band.shape[1], 0))
    if isinstance(effect, GroupEffect) and (names := effect.term.slopes):
        guide += " It is at the mean of each column with a slope."
        slopes = effect.coefficients[:, 1:] / [sd for _, sd in effect.term.scaling]
    order = np.argsort(-band[0], kind="stable")
    rows = [
        [term.variables[0].show(k), *map(figures, np.r_[band[:, k], slopes[k]])]
        for k in np.r_[order[: _LISTED // 2], order[_LISTED // 2 :][-_LISTED // 2 :]]
    ]
    header = [term.name, "effect", "from", "to", *(f"slope in {k}" for k in names)]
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
