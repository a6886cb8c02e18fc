"""Find the columns that a model cannot learn from."""

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.columns.labels import is_identifier
from unbend.columns.table import Chunk
from unbend.tables.source import Screen
from unbend.tables.survey import Survey

ROUNDING = "is constant but for rounding"

# The relative spread that arithmetic may leave. More would catch longer sums, and lose real
# variation on a large offset. Single precision has fewer digits to spare.
_DOUBLE_ROUNDING = 64 * 2.0**-52
_SINGLE_ROUNDING = 8 * 2.0**-23
_RESIDUE = 100 * _DOUBLE_ROUNDING  # what is left of 0, where shares or percentages cancel


@np.errstate(over="ignore", invalid="ignore")
def is_constant(low: Floats, high: Floats, sample: Floats) -> Bools:
    """Whether each column is constant, or is so but for rounding. `sample` is rows by columns."""
    constant, size = ~(low < high), np.maximum(abs(low), abs(high))
    close = (low >= high - _SINGLE_ROUNDING * size) | (size < _RESIDUE)
    for k in np.flatnonzero(close & ~constant):
        values = np.unique(np.r_[low[k], high[k], sample[:, k]])
        constant[k] = _differ_by_rounding(values[~np.isnan(values)], size[k])
    return constant


def _differ_by_rounding(values: Floats, size: float) -> bool:
    """Whether sorted, distinct values that are known to be close differ only by rounding."""
    if size < 2**53 and not np.any(values % 1):  # whole numbers are exact
        return False
    if np.ptp(values) <= _DOUBLE_ROUNDING * size:
        return True
    if size < _RESIDUE:  # cancelling leaves a few binary digits, and a small measurement has all
        return not np.any(values % 2.0**-60)
    single = values.astype(np.float32)
    # A text file holds them as printed. Past a percentage, such digits are likelier to be meant.
    printed = size < 101 and np.array_equal(single.astype(str).astype(float), values)
    neighbours = np.diff(single).min() <= np.spacing(abs(single).max())
    return bool((printed or np.array_equal(single, values)) and neighbours)


def unusable(
    name: str, survey: Survey, sample: Chunk, screen: Screen, missing_counts: bool
) -> str | None:
    """Say why the column cannot be used, as the end of a sentence, or return None if it can.

    With `missing_counts`, being missing is a value too.
    """
    tally, column = survey.tallies[name], sample[name]
    if tally.n_missing == survey.n_rows:
        return "is empty"
    low, high = np.array([[tally.lowest[0]], [tally.highest[0]]])
    if np.isinf([low, high]).any() or {np.inf, -np.inf} & {*(tally.levels or ())}:
        return "holds infinity"
    if column.kind == "level":
        constant = tally.levels is not None and len(tally.levels) == 1
    elif not (constant := low[0] == high[0]) and is_constant(low, high, column.values[:, None]):
        return ROUNDING
    if constant and not (missing_counts and tally.n_missing):
        return "is constant"
    if column.kind == "level":
        present, weights = ~np.isnan(column.values), screen.weights_of(sample)
        n_rows = present.sum() if weights is None else np.ceil(weights[present]).sum()
        n_levels = len(np.unique(column.values[present]))
        if is_identifier(n_levels, n_rows):
            return f"looks like an identifier ({n_levels:,} different values in {n_rows:,.0f} rows)"
    return None
