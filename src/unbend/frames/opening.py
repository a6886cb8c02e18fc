"""Open a table for a fit: give its columns their roles, survey it, and make the model frame."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from unbend.arguments import whole
from unbend.columns.column import Column, Label, label_order
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame, check_size, framed
from unbend.frames.options import Options
from unbend.frames.rows import Encoder
from unbend.limits import FEWEST_ROWS, MOST_GROUP_SUMS, MOST_LEVELS
from unbend.moments.folds import N_FOLDS
from unbend.tables.index import Index, group_tally
from unbend.tables.observation import ROLES, Observation, marks_in
from unbend.tables.roles import namesake, predictors, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.usable import unusable
from unbend.tables.variable import Variable
from unbend.tables.weights import weighed

_TOO_MANY = (
    "Column {!r} has too many groups to give each an effect, so they are only held out together, "
    "and the bands and p-values take the rows to be independent. Pool them, or use fewer columns."
)


def model_frame(
    data: Any,
    roles: dict[str, Any],
    options: Options,
    seed: int,
    sample_rows: int | None = None,
    expected: Literal["level", "number", "any"] | None = None,
) -> ModelFrame:
    """The roles are "target", "weights", "groups", "time", and those of an `Observation`.

    Where the target is `expected` to be a number or anything, its cells may be bounds.
    """
    if (target := roles["target"]) is None:
        raise InputError("`target` is missing. Give a column's name or an array.")
    table, roles = with_roles(data, **roles)
    name, names = roles["target"], predictors(table, roles, options.features, options.exclude)
    shaped, time = {*options.linear, *options.monotone, *options.periodic}, roles.get("time")
    names += [time] if time and time in shaped - {*names} else []
    may_mark = expected in ("number", "any") and name not in options.categorical
    marks = marks_in(table, name, expected == "number") if may_mark else None
    observation = Observation({k: roles[k] for k in ROLES if k in roles}, bool(marks))
    as_given = not marks and expected != "level"
    kinds = options.kinds(table, [*names, *[name] * as_given, *([time] if time else [])])
    kinds.setdefault(name, "number" if marks else "level")
    kinds = (observed := observation.kinds(table, True)) | kinds
    if time in options.categorical:
        raise InputError(f"{time!r} is the time, which has an order. Take it out of `categorical`.")
    if time and kinds[time] == "level":  # text can only be dates, such as 2024-05-15
        kinds[time] = "date"
    if "weights" in roles:
        kinds[roles["weights"]] = "number"
    if by := roles.get("groups"):
        kinds.setdefault(by, "level")
    needed = name, *([time] if time else []), *observed
    source = Source(table, kinds, Screen(needed, roles.get("weights"), marks=marks))
    source = weighed(source, options.relative_weights)
    survey = source.survey(whole("seed", seed), MOST_LEVELS, sample_rows)
    check_size(survey, name)
    index, notes = Index(), source.notes(survey) + namesake(target, names)
    if time:
        index = Index(time=Variable(time, kinds[time]).including(survey.tallies[time]))
        if fault := unusable(time, survey, survey.sample, source.screen, missing_counts=False):
            raise InputError(f"The time {time!r} {fault}. Name another, or leave `time` out.")
    dealt = None if by is None else _deal_groups(by, survey.sample[by].as_kind("level", by), seed)
    like = Encoder(Variable(name, kinds[name]), (), None, by, dealt, observation=observation)
    frame = framed(source, survey, [name, *names], options, seed, index, like)
    return replace(frame, warnings=notes + frame.warnings)


def in_declared_order(frame: ModelFrame) -> ModelFrame:
    """With the target's classes in the order that the data frame gives them, if it does."""
    target = frame.target
    order = frame.source.table.order(target.name) if target.labels else ()
    labels = tuple(label for label in order if label in target.labels)
    if not labels or len(labels) < len(target.labels):
        return frame
    return frame.targeting(replace(target, labels=labels, ordered=True))


def with_groups(frame: ModelFrame) -> ModelFrame:
    """With the groups ready to have an effect, if they have rows enough and are not too many."""
    if (column := frame.encode.groups) is None:
        return frame
    name, taken = column, {v.name for v in frame.variables}
    while name in taken:
        name += " (group)"
    tally = group_tally(frame.source, frame.survey, column)
    groups = Variable(name, "level").including(replace(tally, n_missing=0))
    count, least = len(groups.labels), sum(len(v.labels) or 6 for v in frame.variables)
    if frame.survey.n_rows - tally.n_missing - count < FEWEST_ROWS or (tally.levels and count < 2):
        return frame  # nothing could tell a group's effect from the noise
    if tally.levels is None or count * least > MOST_GROUP_SUMS:
        return replace(frame, warnings=[*frame.warnings, _TOO_MANY.format(column)])
    index = replace(frame.index, column=column, groups=groups)
    sample = replace(frame.sample, x={**frame.sample.x, **index.encode(frame.survey.sample)})
    return replace(frame.indexed(index), sample=sample)


def _deal_groups(name: str, groups: Column, seed: int) -> dict[Label, int]:
    """Deal groups round the folds in a random order. Rows without a group form one together."""
    codes = np.unique(groups.values)
    labels = [None if np.isnan(k) else groups.labels[int(k)] for k in codes]
    if len(labels) < 2:
        raise InputError(f"{name!r} holds one group, so none can be held out. Leave `groups` out.")
    order = np.random.default_rng(seed).permutation(len(labels)) % N_FOLDS
    return {None: 0} | dict(zip(sorted(labels, key=label_order), order.tolist(), strict=True))
