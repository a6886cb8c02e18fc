"""The few rows that a result keeps to draw as dots, and the axis to draw them on."""

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.tables.variable import Variable

_DOTS = 1000


def glimpse_rows(n_rows: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:_DOTS])


def wants_log(variable: Variable, typical: Floats) -> bool:
    """Whether an even axis would crowd most of the rows into its first few percent."""
    return (
        variable.kind == "number"
        and variable.low > 0
        and float(np.median(typical)) < variable.high / 20
    )
