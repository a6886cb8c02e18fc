"""From a user's table to a study: which columns take part, and a sample of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.arguments import Names, whole
from unbend.errors import InputError, counted, listed
from unbend.limits import MOST_LEVELS
from unbend.models.shapes.options import Options
from unbend.models.shapes.rows import Encoder, Rows
from unbend.moments.folds import N_FOLDS
from unbend.tables.column import Column, Label, label_order
from unbend.tables.roles import namesake, predictors, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.survey import Survey
from unbend.tables.usable import unusable
from unbend.tables.variable import Variable

FEWEST_ROWS = 5


@dataclass(frozen=True)
class Study:
    source: Source
    survey: Survey
    encode: Encoder
    sample: Rows
    options: Options
    seed: int
    warnings: list[str]

    @property
    def target(self) -> Variable:
        return self.encode.target

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.encode.variables

    @property
    def n_dropped(self) -> int:
        return self.source.table.n_rows - self.survey.n_rows

    @property
    def sample_is_all(self) -> bool:
        return len(self.sample) == self.survey.n_rows


def open_study(
    data: Any,
    target: Any,
    *,
    features: Names | None,
    exclude: Names | None,
    options: Options,
    weights: Any,
    groups: Any,
    seed: int,
    numeric_target: bool,
    sample_rows: int | None = None,
) -> Study:
    if target is None:
        raise InputError("`target` is missing. Give a column's name or an array.")
    table, roles = with_roles(data, target=target, weights=weights, groups=groups)
    name, names = roles["target"], predictors(table, roles, features, exclude)
    kinds = options.kinds(table, [*names, name])
    if numeric_target and kinds[name] != "number":
        raise InputError(
            f"The target {name!r} holds {'dates' if kinds[name] == 'date' else 'text or levels'}, "
            "and `fit` predicts numbers. Give it as numbers, or use `ace`, which takes any target."
        )
    if "weights" in roles:
        kinds[roles["weights"]] = "number"
    if "groups" in roles:
        kinds.setdefault(roles["groups"], "level")
    source = Source(table, kinds, Screen((name,), roles.get("weights")))
    survey = source.survey(whole("seed", seed), MOST_LEVELS, sample_rows)
    _check_size(survey, name)

    sample, warnings = survey.sample, source.notes(survey) + namesake(target, names)
    variables = {}
    for column in [name, *names]:
        fault = unusable(column, survey, sample, source.screen, missing_counts=True)
        if fault and column == name:
            raise InputError(f"The target {name!r} {fault}. Choose another target.")
        if fault:
            warnings.append(f"Column {column!r} {fault}, so it is left out.")
        elif survey.tallies[column].levels is None:
            raise InputError(
                f"Column {column!r} has more levels than the limit of {MOST_LEVELS:,}. "
                "Pool its rare levels, or exclude it."
            )
        else:
            unseen = Variable(column, kinds[column], periodic=column in options.periodic)
            variables[column] = unseen.seeing(survey.tallies[column])
    if len(variables) == 1:
        reasons = " ".join(warnings) or "Give the table a column besides the target."
        raise InputError(f"There is no predictor to use for {name!r}. {reasons}")

    by = roles.get("groups")
    dealt = None if by is None else _deal_groups(by, sample[by].as_kind("level", by), seed)
    encode = Encoder(variables.pop(name), (*variables.values(),), roles.get("weights"), by, dealt)
    rows = encode(sample)
    return Study(source, survey, encode, rows, options, seed, warnings + _twins(encode, rows))


def _check_size(survey: Survey, target: str) -> None:
    if survey.mass >= FEWEST_ROWS:
        return
    if survey.n_rows >= FEWEST_ROWS:
        raise InputError(
            f"The weights count repeats, and add up to {survey.mass:.3g}: too few rows. "
            "Scale them so that they add up to the number of rows."
        )
    raise InputError(
        f"Too few rows: {counted(survey.n_rows, 'row')} with a value for {target!r}, "
        f"and at least {FEWEST_ROWS} are needed."
    )


def _deal_groups(name: str, groups: Column, seed: int) -> dict[Label, int]:
    """Deal groups round the folds in a random order. Rows without a group form one together."""
    codes = np.unique(groups.values)
    labels = sorted(
        (None if np.isnan(k) else groups.labels[int(k)] for k in codes), key=label_order
    )
    if len(labels) < 2:
        raise InputError(f"{name!r} holds one group, so none can be held out. Leave `groups` out.")
    order = np.random.default_rng(seed).permutation(len(labels)) % N_FOLDS
    return {None: 0} | dict(zip(labels, order.tolist(), strict=True))


def _twins(encode: Encoder, rows: Rows) -> list[str]:
    """Warn of columns that say the same thing, up to units or the names of levels."""
    variables = [*encode.variables, encode.target]

    def alike(which: list[int], rows: Rows) -> Any:
        columns = [rows.x.get(variables[k].name, rows.y) for k in which]
        for j, k in enumerate(which):
            if variables[k].kind == "level":  # recode by the first row in which each level stands
                _, first, codes = np.unique(columns[j], return_index=True, return_inverse=True)
                columns[j] = first.argsort().argsort()[codes].astype(float)
        x = np.array(columns)
        x = np.nan_to_num(x - np.nansum(x, 1)[:, None] / np.isfinite(x).sum(1).clip(1)[:, None])
        x /= np.abs(x).max(axis=1, keepdims=True) + 1e-300
        x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-300
        return np.abs(x @ x.T) > 1 - 1e-9

    warnings, told = [], set[int]()
    suspects = alike(list(range(len(variables))), rows.thinned(1000))
    for first, row in enumerate(np.triu(suspects)):
        which = np.flatnonzero(row).tolist()
        if first in told or len(which) < 2:
            continue
        same = [k for k, twin in zip(which, alike(which, rows)[0], strict=True) if twin]
        told.update(same)
        names = listed(variables[k].name for k in same)
        if len(same) > 1 and variables[same[-1]] is encode.target:
            warnings.append(
                f"Columns {names} are duplicates, and one is the target. Exclude its copy."
            )
        elif len(same) > 1:
            warnings.append(
                f"Columns {names} are duplicates (perfectly collinear), so they share one effect "
                "between them. Exclude all but one."
            )
    return warnings
