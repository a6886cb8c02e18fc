"""`suggest`: from the table of an experiment's runs so far to the next ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unbend.answers.next_runs import Campaign, Response, suggested
from unbend.answers.space import Factor, Space, by_column, goal_of, limit_of
from unbend.arguments import Names, names, whole
from unbend.arrays import Floats
from unbend.columns.column import Column, Kind
from unbend.columns.labels import label_order, spelled
from unbend.columns.table import Chunk, Table
from unbend.errors import InputError, listed, warn
from unbend.limits import MOST_FACTORS, MOST_RUNS, MOST_SUGGESTED
from unbend.tables.codes import without_codes
from unbend.tables.observation import TRUTH
from unbend.tables.source import Source, naming_rows, refuse
from unbend.tables.sources import open_table
from unbend.tables.variable import UNSEEN, Variable, are_counts

_TRUTH = TRUTH | dict.fromkeys(["pass", "success", "ok"], 1) | dict.fromkeys(["fail", "failure"], 0)
_ADDED = "mean", "lower", "upper"


def suggest(
    data: Any,
    target: str,
    *,
    goal: str | float,
    n: int = 1,
    features: Names | None = None,
    bounds: Mapping[str, Any] | None = None,
    candidates: Any = None,
    limits: Mapping[str, tuple[float | None, float | None]] | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The next runs to try: those of most expected improvement, E max(gain on the best run, 0).

    With fewer than three results, they fill the space evenly instead.

    Args:
        data: The runs so far, or None. A row whose target is empty is a run under way.
        target: The name of the column of results: numbers, or yes and no.
        goal: "max", "min" or a value to hit. For yes and no, it is of the chance of yes.
        n: How many runs.
        features: The columns to set; by default, those of `candidates`, or else all the others.
        bounds: For any of them, (lowest, highest) or a list of values. By default, the data's.
        candidates: A table of the runs that are possible.
        limits: For other columns of results, (lowest, highest), with None for no limit.
        seed: Sets the draws. The same table and seed give the same runs.

    Returns:
        A dict of columns: the settings, and then for the target k, "k_mean", "k_lower" and
        "k_upper". Those are the expected result and its 95% interval.

    Example:
        >>> import unbend
        >>> runs = {"heat": [20, 35, 50, 65, 80], "yield": [41, 66, 75, 65, 40]}
        >>> bool(40 < unbend.suggest(runs, "yield", goal="max")["heat"][0] < 60)
        True
    """
    if not isinstance(target, str):
        raise InputError(f"`target` must be the name of the column of results; it is {target!r}.")
    aim, count, ranges = (
        goal_of(goal),
        whole("n", n, 1, MOST_SUGGESTED),
        by_column("bounds", bounds),
    )
    ends = {name: _limit(name, pair) for name, pair in by_column("limits", limits).items()}
    table, possible = _opened("data", data), _opened("candidates", candidates)
    results = [target, *ends]
    if table:
        table.require([*results])
    cells = _cells(table)
    columns = _settings(table, cells, possible, results, features, ranges)
    offered = _cells(possible, columns)
    space = Space(
        [
            _factor(name, [k[name] for k in (cells, offered) if name in k.columns], ranges)
            for name in columns
        ]
    )
    space = space.bounded(ranges)
    # A row with nothing in it is only a blank line.
    runs = (
        cells.take(np.any([~np.isnan(cells[k].values) for k in (*columns, target)], axis=0))
        if table
        else cells
    )
    responses = [_response(name, runs, ends.get(name)) for name in results]
    if responses[0].is_binary and not (isinstance(aim, str) or 0 < aim < 1):
        raise InputError(f"{target!r} is yes or no, so a `goal` is a chance between 0 and 1.")
    pool = _within(space, _points(space, offered, possible)) if possible else None
    points = _points(space, runs, table)
    campaign = Campaign(space, points, responses[0], aim, responses[1:], pool)
    chosen, expected = suggested(campaign, count, whole("seed", seed))
    return space.table(chosen) | {f"{target}_{k}": v for k, v in zip(_ADDED, expected, strict=True)}


def _limit(name: str, pair: Any) -> tuple[float, float]:
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise InputError(f"`limits` gives {pair!r} for {name!r}. Give (lowest, highest).")
    return limit_of(name, *pair)


def _opened(argument: str, data: Any) -> Table | None:
    """Return None for a table with no rows."""
    if data is None or (isinstance(data, Mapping) and not data):
        return None
    if (table := open_table(data)).n_rows > MOST_RUNS:
        raise InputError(
            f"`{argument}` has {table.n_rows:,} rows, and the limit is {MOST_RUNS:,}. Give a "
            "sample."
        )
    if argument == "candidates" and not table.n_rows:
        raise InputError("`candidates` has no rows. List the runs that are possible.")
    return table if table.n_rows else None


def _cells(table: Table | None, columns: list[str] | None = None) -> Chunk:
    if table is None:
        return Chunk(np.zeros(0, np.int64), {})
    table.require(columns or [])
    kinds: dict[str, Kind] = {name: table.kind(name) for name in columns or table.names}
    source = without_codes(Source(table, kinds))
    warn(source.notes())
    return source.gathered()


def _settings(
    table: Table | None,
    cells: Chunk,
    possible: Table | None,
    results: list[str],
    features: Any,
    bounds: Mapping[str, Any],
) -> list[str]:
    """Return the columns to set. A sheet also gathers run numbers, notes and old forecasts."""
    added = [f"{results[0]}_{k}" for k in _ADDED]
    if features is not None:
        chosen = names(features)
    elif possible:
        chosen = [
            k
            for k in possible.names
            if k not in (*results, *added) and not possible.numbers_rows(k)
        ]
        chosen = [k for k in chosen if not table or k in table.names]
    else:
        others = [k for k in cells.columns if k not in (*results, *added, *bounds)]
        others = [k for k in others if table and not table.numbers_rows(k)]
        if idle := [k for k in others if _is_bookkeeping(cells[k], cells[results[0]])]:
            warn(
                [
                    f"{listed(idle)} looks like a run number, a note or another result, so it is "
                    "not set. To set it, name it in `features`."
                ]
            )
        chosen = [
            k for k in cells.columns or bounds if k in bounds or (k in others and k not in idle)
        ]
    if table:
        table.require([*chosen, *bounds])
    if both := [name for name in chosen if name in results]:
        raise InputError(
            f"{listed(both)} is a result, so it cannot be set. Take it out of `features` and "
            "`bounds`."
        )
    if not 0 < len(chosen) <= MOST_FACTORS:
        raise InputError(
            f"There are {len(chosen)} columns to set, and there must be from 1 to {MOST_FACTORS}. "
            "Name them in `features`, or give their `bounds` or `candidates`."
        )
    return chosen


def _is_bookkeeping(column: Column, target: Column) -> bool:
    values, missing = column.values, np.isnan(column.values)
    waits = np.isnan(target.values).any() and np.all(missing >= np.isnan(target.values))
    if waits or missing.mean() >= 0.5 or column.kind == "date":
        return True
    if column.kind == "level":
        return len(np.unique(values)) == len(values) > 7
    return len(values) > 5 and values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def _factor(name: str, seen: list[Column], bounds: Mapping[str, Any]) -> Factor:
    seen = [column for column in seen if not np.isnan(column.values).all()]
    if not seen:
        if name not in bounds:
            raise InputError(
                f"Nothing says what {name!r} may be. Give its range or its levels in `bounds`."
            )
        return Factor.new(name, bounds[name])
    if all(column.kind != "level" for column in seen):
        values = np.concatenate([column.values for column in seen])
        variable = Variable(name, seen[0].kind, (), np.nanmin(values), np.nanmax(values))
        return Factor.of(variable, are_counts(values))
    labels = [k for column in seen for k in column.as_kind("level", name).labels]
    variable = Variable(name, "level", (*sorted({*labels}, key=label_order),))
    # A level that is not yet tried may be what the experiment is for, unless it is a slip.
    folded = {str(label).casefold() for label in variable.labels}
    asked = Factor.new(name, bounds[name]).variable.labels if name in bounds else ()
    new = [k for k in asked if variable.read([k])[0] == UNSEEN and str(k).casefold() not in folded]
    return Factor.of(replace(variable, labels=(*variable.labels, *new)), False)


def _points(space: Space, cells: Chunk, table: Table | None) -> Floats:
    if table is None:
        return np.zeros((0, len(space.factors)))
    columns = []
    with naming_rows(table):
        for factor in space.factors:
            column, remedy = (
                cells[factor.name],
                "Fill it in, or leave the column out of `features`.",
            )
            refuse(
                cells, np.isnan(column.values), f"The setting {factor.name!r} is missing", remedy
            )
            columns.append(
                factor.variable.encode(column.as_kind(factor.variable.kind, factor.name))
            )
    return np.column_stack(columns)


def _within(space: Space, points: Floats) -> Floats:
    each = zip(space.factors, points.T, strict=True)
    allowed = [
        (k.low <= v) & (v <= k.high) if k.choices is None else np.isin(v, k.choices)
        for k, v in each
    ]
    if not len(points := points[np.all(allowed, axis=0)]):
        raise InputError("None of the `candidates` is within `bounds`. Widen those.")
    return points


def _response(name: str, runs: Chunk, ends: tuple[float, float] | None) -> Response:
    column = runs.columns.get(name, Column("number", np.zeros(0)))
    values, limits = column.values, ends or (-np.inf, np.inf)
    if column.kind != "level":
        return Response(
            name, values, np.unique(values[~np.isnan(values)]).tolist() == [0, 1], *limits
        )
    if odd := [label for label in column.labels if str(label).lower() not in _TRUTH]:
        odd.sort(key=lambda label: not isinstance(spelled(str(label)), str))
        raise InputError(
            f"The results in {name!r} must be numbers, or yes and no, and one is {odd[0]!r}. "
            "Correct "
            "it, or leave it empty if the run is under way."
        )
    return Response(
        name, column.recode(_TRUTH[str(k).lower()] for k in column.labels), True, *limits
    )
