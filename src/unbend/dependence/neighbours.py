"""The warning for two columns that both drift down the rows, which fools a test of independence."""

from collections.abc import Iterable

import numpy as np

from unbend.arrays import Floats
from unbend.dependence.crosstab import SurveyedColumns
from unbend.errors import counted, listed
from unbend.solve import serial

_LEAST = (
    0.1  # of the product r: a correlation's variance grows by (1 + r) / (1 - r) (Bartlett 1935)
)
_ROWS = 2**13  # of the sample, which is plenty to see a slow drift


def warnings(columns: SurveyedColumns, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """A large table's sample has no close neighbours, so its first rows are tried too."""
    step = -(-len(next(iter(columns.sample.values()))) // _ROWS)
    samples = [{name: x[::step] for name, x in columns.sample.items()}]
    in_order = {name for name, x in columns.sample.items() if serial.is_sorted(x)}
    if step > 1:
        head = columns.source.head()
        samples.append({k: axis.variable.encode(head[k]) for k, axis in columns.axes.items()})
    alike = {
        name: max(serial.likeness(_ranks(x[name]), bool(in_order)) for x in samples)
        for name in columns.axes.keys() - in_order
    }
    fooled = [f"{x} with {y}" for x, y in pairs if alike.get(x, 0) * alike.get(y, 0) > _LEAST]
    return [
        f"In {counted(len(fooled), 'pair')}, neighbouring rows are alike in both columns, so the "
        f"p-value is too small: {listed(fooled)}. Columns that drift, or come in batches, look "
        "related by chance. To test them, use `fit` with `time` or `groups`."
    ] * bool(fooled)


def _ranks(x: Floats) -> Floats:
    x = x[~np.isnan(x)]
    _, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[which])
