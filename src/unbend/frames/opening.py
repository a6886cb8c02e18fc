"""Open a table for a fit: give its columns their roles, survey it, and make the model frame."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from unbend.arguments import whole
from unbend.columns.column import Column, Kind
from unbend.columns.labels import Label, is_identifier, label_order, look_alikes
from unbend.columns.reading import Reading
from unbend.columns.table import Table
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame, check_size, framed
from unbend.frames.options import Options, spells_numbers
from unbend.frames.rows import Encoder
from unbend.limits import FEWEST_ROWS, MOST_GROUP_SUMS, MOST_LEVELS
from unbend.moments.folds import N_FOLDS
from unbend.tables.codes import surveyed
from unbend.tables.groupings import Grouping, paths
from unbend.tables.index import Index
from unbend.tables.observation import ROLES, Observation, marks_in
from unbend.tables.roles import namesake, predictors, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.sources import open_table
from unbend.tables.survey import Survey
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
    nests = paths(groups := roles.get("groups"), table := open_table(data))
    if nests or (isinstance(groups, list | tuple) and not groups):
        roles = roles | {"groups": None}
        roles |= {f"groups {k + 1}" if k else "groups": path[-1] for k, path in enumerate(nests)}
    table, roles = with_roles(table, **roles)
    nests = nests or [(roles[role],) for role in roles if role == "groups"]
    options = replace(options, groupings=(*nests,))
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
    if time and kinds[time] == "level":  # any other text can only be dates, such as 2024-05-15
        kinds[time] = "number" if spells_numbers(table, time) else "date"
    if expected == "number" and kinds[name] == "level" and name in table.reading(kinds).spellings:
        kinds[name] = "number" if spells_numbers(table, name) else "level"
    if "weights" in roles:
        kinds[roles["weights"]] = "number"
    by = roles.get("groups")  # the first, whose groups the checks hold out
    kinds |= {path[-1]: kinds.get(path[-1], "level") for path in nests}
    needed = name, *([time] if time else []), *observed
    source = Source(table, kinds, Screen(needed, roles.get("weights"), marks=marks))
    source = weighed(source, options.relative_weights)
    source, survey = surveyed(source, whole("seed", seed), MOST_LEVELS, sample_rows)
    options = replace(options, order=_orders(options, table, kinds))
    if dates := [k for k in names if k not in options.categorical and _are_dates(k, survey)]:
        dated = replace(source, kinds=kinds | dict[str, Kind].fromkeys(dates, "date"))
        with suppress(InputError):  # some cell outside the sample is no date
            survey, source = dated.survey(seed, MOST_LEVELS, sample_rows), dated
    check_size(survey, name)
    index, notes = Index(), source.notes(survey) + namesake(target, names)
    if time:
        index = Index(time=Variable(time, kinds[time]).including(survey.tallies[time]))
        if fault := unusable(time, survey, survey.sample, source.screen, missing_counts=False):
            raise InputError(f"The time {time!r} {fault}. Name another, or leave `time` out.")
    dealt = None if by is None else _deal_groups(by, survey.sample[by].as_kind("level", by), seed)
    like = Encoder(Variable(name, kinds[name]), (), None, by, dealt, observation=observation)
    frame = framed(source, survey, [name, *names], options, seed, index, like)
    _check_classes(frame.target, source.reading)
    return replace(frame, warnings=notes + frame.warnings)


def _are_dates(name: str, survey: Survey) -> bool:
    """Whether a column is of dates as text, too many to be levels."""
    column = survey.sample[name]
    if column.kind != "level" or not is_identifier(len(column.labels), len(column)):
        return False
    try:
        column.as_kind("date", name)
    except InputError:
        return False
    return not any(str(label).isdecimal() for label in column.labels)


def _orders(options: Options, table: Table, kinds: dict[str, Kind]) -> dict[str, tuple[Label, ...]]:
    """Return the order of each column's levels, where the user or the table gives one."""
    declared = {name: table.order(name) for name in kinds if kinds[name] == "level"}
    orders = {name: order for name, order in (declared | options.order).items() if order}
    if table.reading({}).ignore_case:
        return {k: tuple(x.lower() if isinstance(x, str) else x for x in orders[k]) for k in orders}
    return orders


def _check_classes(target: Variable, reading: Reading) -> None:
    """Refuse classes that may be one class typed in two ways, or no class at all."""
    if target.name in reading.as_written or target.ordered:
        return
    if "NA" in target.labels and target.name in reading.spellings:
        raise InputError(
            f"The target {target.name!r} holds 'NA', which could be a class or a missing value. "
            "For a class, name the column in --as-written. For a missing value, give --na NA."
        )
    # Single letters and pairs of them often differ by case alone, as genotypes do.
    if pair := look_alikes(k for k in target.labels if isinstance(k, str) and len(k) > 2):
        raise InputError(
            f"The target {target.name!r} has the classes {pair[0]!r} and {pair[1]!r}, which look "
            "like one. Spell them alike. If they differ, list the classes in `order`."
        )


def with_groups(frame: ModelFrame) -> ModelFrame:
    """With each grouping ready to have an effect, if its groups have rows enough."""
    groupings, least = list[Grouping](), sum(len(v.labels) or 6 for v in frame.variables)
    for path in frame.options.groupings:
        tally = (grouping := frame.grouping(path)).tally(frame.source, frame.survey)
        count = len((grouping := grouping.including(tally)).variable.labels)
        if tally.levels is None:
            return _only_held_out(frame, grouping)
        # Otherwise nothing could tell a group's effect from the noise.
        if count > 1 and frame.survey.n_rows - tally.n_missing - count >= FEWEST_ROWS:
            groupings.append(grouping)
    if not groupings:
        return frame
    *others, largest = sorted(groupings, key=lambda grouping: len(grouping.variable.labels))
    sizes = [len(grouping.variable.labels) for grouping in others]
    if (
        sum(sizes) > MOST_LEVELS
        or len(largest.variable.labels) * (least + sum(sizes)) > MOST_GROUP_SUMS
    ):
        return _only_held_out(frame, largest)
    groupings[groupings.index(largest)] = replace(largest, role="largest")
    return frame.grouped(*groupings)


def _only_held_out(frame: ModelFrame, largest: Grouping) -> ModelFrame:
    if frame.options.groupings[1:]:
        raise InputError(
            f"The groups are too many. Besides those of {largest.column!r} there may be "
            f"{MOST_LEVELS:,}, and the two numbers may multiply to {MOST_GROUP_SUMS:,}. Pool some "
            "groups, or name fewer columns in `groups`."
        )
    return replace(frame, warnings=[*frame.warnings, _TOO_MANY.format(largest.column)])


def _deal_groups(name: str, groups: Column, seed: int) -> dict[Label, int]:
    """Deal groups round the folds in a random order. Rows without a group form one together."""
    codes = np.unique(groups.values)
    labels = [None if np.isnan(k) else groups.labels[int(k)] for k in codes]
    if len(labels) < 2:
        raise InputError(f"{name!r} holds one group, so none can be held out. Leave `groups` out.")
    order = np.random.default_rng(seed).permutation(len(labels)) % N_FOLDS
    return {None: 0} | dict(zip(sorted(labels, key=label_order), order.tolist(), strict=True))
