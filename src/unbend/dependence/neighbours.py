"""The warning for two columns that both drift down the rows, which fools a test of independence."""

from collections.abc import Iterable

import numpy as np

from unbend.arrays import Floats
from unbend.dependence.crosstab import SurveyedColumns
from unbend.errors import counted, listed
from unbend.solve import serial

# The product r of two columns' likenesses widens a correlation's variance by (1 + r) / (1 - r).
_LEAST = 0.1
_ROWS = 2**13  # of the sample, which is plenty to see a slow drift


def warnings(columns: SurveyedColumns, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Warn of such pairs. A sample has no close neighbours, so the first rows are tried too."""
    step = -(-len(next(iter(columns.sample.values()))) // _ROWS)
    samples = [{name: x[::step] for name, x in columns.sample.items()}]
    levels = {name for name, axis in columns.axes.items() if axis.variable.kind == "level"}
    sorted_by = {k for k, x in columns.sample.items() if serial.is_sorted(x, k in levels)}
    if step > 1:
        head = columns.source.head()
        samples.append({k: axis.variable.encode(head[k]) for k, axis in columns.axes.items()})
    samples = [*map(_without_copies, samples)]
    alike = {
        name: max(serial.likeness(_ranks(x[name]), bool(sorted_by)) for x in samples)
        for name in columns.axes.keys() - sorted_by
    }
    fooled = [f"{x} with {y}" for x, y in pairs if alike.get(x, 0) * alike.get(y, 0) > _LEAST]
    if not fooled:
        return []
    return [
        f"In {counted(len(fooled), 'pair')}, neighbouring rows are alike in both columns, so the "
        f"p-value is too small: {listed(fooled)}. Columns that drift, or come in batches, look "
        "related by chance. To test them, use `fit` with `time` or `groups`."
    ]


def _without_copies(x: dict[str, Floats]) -> dict[str, Floats]:
    """Keep one row from each run of copies, as if the run's length were given as a weight."""
    bits = np.array([*x.values()], float).view(np.int64)  # so that NaN equals NaN
    new = np.r_[True, np.any(bits[:, 1:] != bits[:, :-1], axis=0)][: bits.shape[1]]
    return {name: column[new] for name, column in x.items()}


def _ranks(x: Floats) -> Floats:
    x = x[~np.isnan(x)]
    _, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[which])
