"""How groups differ, in the target's own units: as a whole, and each with its own slopes."""

from collections.abc import Iterator

import numpy as np

from unbend.answers import variation
from unbend.answers.averages import Averages, Averaging
from unbend.answers.question import Question
from unbend.arrays import Floats
from unbend.display.page import LEVEL, Section, Table, figures, to_error
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.solve import student
from unbend.summaries import terms
from unbend.tables.variable import Variable
from unbend.terms.term import Effect

PARTS = 6  # whose groups are described
_LISTED = 500  # groups in the report; `terms[name].table()` has them all
_ROWS, _AT_ONCE = 200, 50  # rows to average over, and groups to ask about together


def asked(model: AdditiveFit) -> tuple[Question, str, int, str]:
    """Return what is asked of a model, its name, and the factor and unit of a change in it."""
    size = len(model.classes)
    question = Question(model, (1,) if size == 2 else tuple(range(size)))
    what = "a class's probability" if size > 2 else f"the {question.name()}"
    return (question, what, 100, " percentage points") if size else (question, what, 1, "")


def in_units(model: AdditiveFit, part: str, sd: float) -> str:
    """Write a small sd on the scale of η in the target's units, by the mean slope between them."""
    question, _, factor, unit = asked(model)
    rows = model.rows.thinned(_ROWS)
    now = (forecasts := question.forecasts(rows.x))[part]
    step = 1e-4 * (np.abs(now.mean).max() or 1)
    ends = (forecasts | {part: now._replace(mean=now.mean + move)} for move in (-step, step))
    low, high = (question.at(rows.x, moved) for moved in ends)
    return figures(factor * sd * max(map(rows.mean, np.abs(high - low))) / (2 * step), 2) + unit


def findings(model: AdditiveFit) -> Iterator[str]:
    """Say how much the groups of each kind differ."""
    question, what, factor, unit = asked(model)
    groupings, parts = (
        {g.column: g for g in model.schema.index.groupings},
        model.family.parts[:PARTS],
    )
    by_part = {part: variation.in_units(question, part) for part in parts}
    for column in by_part[parts[0]]:
        grouping = groupings[column]
        groups = f"{counted(len(grouping.variable.labels), 'group')} of {column}"
        groups += f" within {grouping.path[-2]}" if grouping.path[1:] else ""
        sds = [
            figures(factor * by_part[k][column], 2)
            + unit
            + (f" for {model.title(k)}" if parts[1:] else "")
            + "".join(
                f", and its slope in {name} by {in_units(model, k, sd)}"
                for name, sd in [*variation.group_sds(model, k)[column].items()][1:]
            )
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
    if not by_part[parts[0]]:
        return
    if not model.classes:
        noise = figures(variation.noise_in_units(model), 2)
        yield f"Within a group, rows differ by an sd of {noise}."
    yield (
        "An sd is a typical distance from the average. A known group is predicted with its own "
        "effect, and a new one with a wider interval."
    )


def sections(model: AdditiveFit) -> Iterator[Section]:
    """Yield a section for each grouping, with a table for each answer."""
    by_column = dict[str, list[Effect]]()
    for part in model.family.parts[:PARTS]:
        for effect in model.eta[part].effects:
            if effect.term.drawn:
                by_column.setdefault(effect.term.columns[0], []).append(effect)
    for name, effects in by_column.items():
        named = {
            k for e in effects for k in getattr(e.term, "slopes", [getattr(e.term, "slope", "")])
        }
        slopes = [v for v in model.schema.variables if v.name in named]
        guide = (
            "Each line is what the model predicts on average, if every row were in that group. A "
            "group with few rows is drawn toward the others."
        )
        if slopes:
            guide += (
                " A slope is the group's whole slope, the common part included: the change for "
                "each unit of the column, or each day of a date, between the two values named."
            )
        title = f"Groups of {name}" if len(by_column) > 1 else "Groups"
        yield Section(title, [guide], [*_tables(model, effects[0], slopes)], folded=True)


def _ends(column: Variable, x: Floats) -> Floats:
    """Return the values between which to take a slope: two levels, or most of a number's range."""
    if column.labels:
        return np.array([0.0, 1.0])
    middle = terms.round_values(column, x, np.array([0.05, 0.95]))
    return np.where(np.ptp(middle) > 0, middle, [column.low, column.high])


def _tables(model: AdditiveFit, effect: Effect, slopes: list[Variable]) -> Iterator[Table]:
    (question, _, factor, _), column = asked(model), effect.term.variables[0]
    order = np.argsort(-effect(effect.term.grid(0)), kind="stable")
    codes = np.r_[order[: _LISTED // 2], order[_LISTED // 2 :][-_LISTED // 2 :]].astype(float)
    # The time goes as groups times rows, so many groups are averaged over fewer rows.
    averaging = Averaging(question, min(_ROWS, _ROWS * _AT_ONCE // len(codes)))
    t, answers = (
        student.critical_value(LEVEL, effect.dof),
        range(len(question.classes[:PARTS]) or 1),
    )
    ranges = [(v, _ends(v, model.rows.x[v.name])) for v in slopes]

    def cells(some: Floats) -> Floats:
        """Return answers, by groups, by the level and each slope, by the estimate and its ends."""
        levels = averaging({column.name: some})
        columns = [[averaging.band(levels, t, k).T for k in answers]]
        for v, at in ranges:
            ends = averaging({column.name: some.repeat(2), v.name: np.tile(at, len(some))})
            spans = (slice(j, j + 2) for j in range(0, 2 * len(some), 2))
            pairs = [Averages(ends.values[:, j], ends.deviations[:, j], 1.0) for j in spans]
            changes = [np.array([averaging.change(p, t, k=k) for p in pairs]) for k in answers]
            columns.append([change / np.ptp(at) for change in changes])
        return np.asarray(factor * np.moveaxis(np.array(columns), 0, 2))

    lines = np.hstack([*map(cells, np.array_split(codes, -(-len(codes) // _AT_ONCE)))])
    for k in answers:
        what = question.name(k) + (", %" if question.classes else "")
        header = [column.name, f"{what} ({LEVEL:.0%} interval)"]
        header += [
            f"slope in {v.name}, {terms.shown(v, a)} to {terms.shown(v, b)}" for v, (a, b) in ranges
        ]
        rows = [
            [column.show(code), *("{} ({} to {})".format(*to_error(*cell)) for cell in numbers)]
            for code, numbers in zip(codes, lines[k], strict=True)
        ]
        if more := len(order) - len(codes):
            rows.insert(_LISTED // 2, [f"({more:,} more)", *("" for _ in header[1:])])
        yield Table(header, rows, range(1, len(header)), False)
