"""What a model says of rows that are alike: which question its checks answer, groups and drift."""

import numpy as np

from unbend.display.page import Line, Panel, Section, Table, figures
from unbend.driver.posterior import LinearPredictor
from unbend.errors import counted
from unbend.fitting.additive.pipeline import AdditiveFit
from unbend.fitting.checks.validation import LEVEL, Checks
from unbend.tables import calendar
from unbend.tables.variable import Variable

_FEW = 30  # groups or stretches of time: with fewer, an error is often off by a fifth
_LISTED = 500  # groups in the report; `terms[name].table()` has them all
_PARTS = 6  # whose groups are told of
_SERIES = 8  # to draw
_SPANS = (1, "day"), (1 / 24, "hour"), (1 / 1440, "minute"), (1 / 86_400, "second")


def checks(gam: AdditiveFit) -> list[str]:
    """The sentences that follow the figures."""
    own, time = gam.checks, gam.schema.index.time
    if own.question == "future" and time:
        found = [
            f"These checks answer for the future: each tenth of the later half of {time.name} was "
            "forecast from all that came before it."
        ]
    elif own.question == "new group":
        found = [f"These checks answer for a new group: a {own.groups} that the fit has not seen."]
    else:
        found = ["These checks answer for a new row, like these and independent of them."]
    return found + _doubts(own)


def _doubts(checks: Checks) -> list[str]:
    scores, found = checks.scores, []
    if checks.question != "new row" and scores.get("n_trials", _FEW) < _FEW:
        low, high = map(figures, scores["rmse_interval"])
        trials = "period" if checks.question == "future" else "group"
        found.append(
            f"The checks rest on only {counted(scores['n_trials'], trials)}, so they are unsure: "
            f"the RMSE may well be anywhere from {low} to {high} ({LEVEL:.0%} interval)."
        )
    if wild := scores.get("wild_rows"):
        places = "; ".join(place.partition(" (")[0] for place in wild[:3])
        found.append(
            f"The RMSE leaves out {counted(len(wild), 'wild row')} ({places}"
            f"{'; …' * (len(wild) > 3)}), which would make it {figures(scores['rmse_of_all'])}."
        )
    return found


def findings(gam: AdditiveFit) -> list[str]:
    eta, time, found = gam.eta[gam.family.parts[0]], gam.schema.index.time, []
    if groups := eta.design.groups:
        several, target = len(gam.family.parts) > 1, gam.schema.target
        each = [
            _differences(gam.eta[part]) + f" for {gam.family.title(part, target)}" * several
            for part in gam.family.parts[:_PARTS]
        ]
        found.append(
            f"The {counted(groups.n_groups, 'group')} of {gam.schema.index.column} differ by "
            f"{'; by '.join(each)}. A known one is predicted with its own effect, and a new one "
            "with a wider interval."
        )
    if time is None:
        return found
    names = {term.name for part in gam.family.parts for term in gam.eta[part].design.terms}
    names &= {v.name for v in gam.schema.index.cycles}
    if words := [cycle.word for name, cycle in calendar.cycles(time).items() if name in names]:
        found.append(f"{gam.schema.target.name} has a {' and a '.join(words)} cycle.")
    if (drift := eta.design.drift) is None:
        return [
            *found,
            f"The noise of this {gam.family.name} model does not drift, so {time.name} gives only "
            "the cycles and the forward checks. The bands take it to be independent in time.",
        ]
    if groups and drift.process.slow > groups.covariance[0, 0]:
        found.append(
            "Each group also drifts far by itself, so most of what sets it apart is in its drift, "
            "and not in its effect."
        )
    if (wider := sum(drift.process[:3]) ** 0.5) < 1.05:  # which shows as 1.0
        return [
            *found,
            "The noise hardly drifts, so a forecast is about as wide far ahead as near.",
        ]
    return [
        *found,
        f"The noise drifts, with a correlation time of {_span(drift.correlation_time, time)}. A "
        f"forecast starts from {time.show(time.high)}, and far ahead its noise is "
        f"{figures(wider, 2)} times as wide as one step ahead.",
    ]


def _differences(eta: LinearPredictor) -> str:
    assert eta.design.groups is not None
    first, *slopes = eta.design.groups.standard_deviations(eta.unit).items()
    more = "".join(f", and their slopes in {name} by {figures(sd)}" for name, sd in slopes)
    where = f" at {' = '.join(eta.design.groups.slopes)} = 0" * bool(slopes)
    return f"an sd of {figures(first[1])}{where}{more}"


def _groups(gam: AdditiveFit, part: str) -> Section:
    eta, axis = gam.eta[part], gam.family.axis(part, gam.schema.target)
    title = "Groups" + f", for {gam.family.title(part, gam.schema.target)}" * (
        len(gam.family.parts) > 1
    )
    groups = eta.design.groups
    assert groups is not None
    effect, x = eta.effects[-1], groups.grid(0)
    guide = (
        f"Each group's effect on {axis}, with its {LEVEL:.0%} interval. That of a group with few "
        "rows is drawn toward 0."
        + " It is at the mean of each column with a slope."
        * bool(groups.slopes)
    )
    band, slopes = (
        effect.band(x, LEVEL),
        effect.coefficients[:, 1:] / [sd for _, sd in groups.scaling],
    )
    order = np.argsort(-band[0], kind="stable")
    gap = [[f"({len(order) - _LISTED:,} more)", *[""] * (3 + len(groups.slopes))]]
    rows = [
        [groups.variables[0].show(k), *map(figures, np.r_[band[:, k], slopes[k]])]
        for k in np.r_[order[: _LISTED // 2], order[_LISTED // 2 :][-_LISTED // 2 :]]
    ]
    rows[_LISTED // 2 : _LISTED // 2] = gap * (len(order) > _LISTED)
    header = [groups.name, "effect", "from", "to", *(f"slope in {k}" for k in groups.slopes)]
    table = Table(header, rows, range(1, len(header)), brief=False)
    return Section(title, [guide], [table], folded=True)


def sections(gam: AdditiveFit) -> list[Section]:
    part, time = gam.family.parts[0], gam.schema.index.time
    eta, axis = gam.eta[part], gam.family.axis(part, gam.schema.target)
    found = [_groups(gam, own) for own in gam.family.parts[:_PARTS] if eta.design.groups]
    if time and eta.state:
        states = eta.state.earlier.joined(eta.state.latest)
        states = states.take(np.flatnonzero(np.isfinite(states.time)))
        level, longest = eta.level(states), np.argsort(-np.bincount(states.series))[:_SERIES]
        each = [np.flatnonzero(states.series == series) for series in longest]
        lines = [Line(time.decode(states.time[own]), level[own]) for own in each]
        panel = Panel("Drift", time.name, f"level of {axis}", lines, wide=True)
        guide = "What the terms leave, as the model followed it. A forecast starts from its end."
        found.append(Section("Drift", [guide], [], lambda: [panel]))
    return found


def _span(length: float, time: Variable) -> str:
    if time.kind != "date":
        return f"{figures(length, 2)} in {time.name}"
    size, unit = next((each for each in _SPANS if length >= each[0]), _SPANS[-1])
    return f"{figures(length / size, 2)} {unit}s"
