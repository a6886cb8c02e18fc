"""What a model says of rows that are alike: which question its checks answer, groups and drift."""

from collections.abc import Iterator

import numpy as np

from unbend.display.page import LEVEL, Line, Panel, Section, figures
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.moments.kalman import Filter
from unbend.summaries import groups, targets, worst
from unbend.tables import calendar
from unbend.tables.variable import Variable

_FEW = 30  # groups or stretches of time: with fewer, an error is often off by a fifth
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
            "These checks answer for the future: the later half of the rows was forecast in five "
            f"stretches of {time.name}, each from all that came before it."
        )
    elif held.question == "new group":
        yield f"These checks answer for a new {held.groups}, which the fit has not seen."
    else:
        yield "These checks answer for a fresh row from the same source."
    if held.question != "new row" and scores.get("n_trials", _FEW) < _FEW:
        low, high = (figures(end, 2) for end in held.rmse_interval(LEVEL))
        trials = counted(scores["n_trials"], "period" if held.question == "future" else "group")
        yield (
            f"The checks rest on only {trials}, so they are unsure: the typical error may be "
            f"anywhere from {low} to {high} ({LEVEL:.0%} interval)."
        )
    if wild := scores.get("wild_rows"):
        named, note = worst.places(wild[:3])
        places = "; ".join([*named, "…"] if wild[3:] else named)
        yield (
            f"The typical error leaves out {counted(len(wild), 'wild row')}, at {places}{note}, "
            "which would make it "
            f"{figures(scores['rmse_of_all'])}."
        )


def findings(model: AdditiveFit) -> Iterator[str]:
    design, time = model.eta[model.family.parts[0]].design, model.schema.index.time
    yield from groups.findings(model)
    factors = (eta.serial.max(initial=1) for eta in model.eta.values() if eta.serial is not None)
    if (factor := max(factors, default=1)) > 1.5:  # less widens no band by a quarter
        yield (
            "Neighbouring rows are alike, so the p-values and the bands allow for that, and are up "
            f"to {figures(factor**0.5, 2)} times as wide. To forecast, fit again with `time`, or "
            "if the rows come in batches, with `groups`."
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
        what = groups.asked(model)[1]
        sd = groups.in_units(model, model.family.parts[0], drift.process.fast**0.5)
        yield (
            f"{what[0].upper()}{what[1:]} drifts by an sd of {sd}, and most of a swing fades "
            f"in {lasting}. A forecast starts from {start}."
        )
    elif wider < 1.05 and not drift.process.slope:  # which shows as 1.0
        yield "The noise hardly drifts, so a forecast is about as wide far ahead as near."
    else:
        ahead = f", and far ahead its noise is {figures(wider, 2)} times as wide as one step ahead"
        yield (
            f"The noise drifts, and most of a swing fades in {lasting}. A forecast starts from "
            f"{start}{'' if drift.process.slope else ahead}."
        )
    if drift.process.slope:
        half = _span(np.log(2) / drift.process.slope_rate, time)
        yield f"The trend changes too. A forecast goes on at the latest rate, halved after {half}."


def sections(model: AdditiveFit) -> Iterator[Section]:
    """Yield a section for each random term."""
    yield from groups.sections(model)
    for part in model.family.parts[: groups.PARTS]:
        eta, axis = model.eta[part], targets.scale(model, part).axis
        if isinstance(eta, MixedPredictor) and eta.state and model.schema.index.time:
            yield _drift(eta, eta.state, model.schema.index.time, axis)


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
