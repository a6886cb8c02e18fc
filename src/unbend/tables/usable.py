"""Which columns have nothing to teach."""

import numpy as np

from unbend.tables.source import Screen
from unbend.tables.survey import Survey
from unbend.tables.table import Chunk

_FEWEST_IDENTIFIERS = 8  # with fewer levels, it may just be a small table


def is_identifier(n_levels: int, n_rows: float) -> bool:
    """Whether a level has under two rows on average, which is too few to learn its effect."""
    return n_levels >= _FEWEST_IDENTIFIERS and n_levels > n_rows / 2


def unusable(
    name: str, survey: Survey, sample: Chunk, screen: Screen, missing_counts: bool
) -> str | None:
    """Why the column cannot be used, as the end of a sentence; None if it can.

    With `missing_counts`, being missing is a value too.
    """
    tally, column = survey.tallies[name], sample[name]
    if tally.n_missing == survey.n_rows:
        return "is empty"
    if column.kind == "level":
        constant = tally.levels is not None and len(tally.levels) == 1
    else:
        constant = tally.lowest[0] == tally.highest[0]
    if constant and not (missing_counts and tally.n_missing):
        return "is constant"
    if column.kind == "level":
        present, weights = ~np.isnan(column.values), screen.weights_of(sample)
        n_rows = present.sum() if weights is None else np.ceil(weights[present]).sum()
        n_levels = len(np.unique(column.values[present]))
        if is_identifier(n_levels, n_rows):
            return f"looks like an identifier ({n_levels:,} different values in {n_rows:,.0f} rows)"
    return None
