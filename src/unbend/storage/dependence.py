"""The record of a maximal correlation."""

import numpy as np

from unbend.arrays import Record
from unbend.dependence.correlation import Correlation, History, Strength
from unbend.dependence.crosstab import Axis, Crosstab
from unbend.storage.columns import COLUMN
from unbend.storage.layout import INLINE, TUPLE, Layout, optional
from unbend.storage.sizes import shaped

_HISTORY = Layout(History, rho="solver.rho_by_step", f="x.scores_by_step", g="y.scores_by_step")
_STRENGTH = Layout(
    Strength,
    "pvalue",
    "multiplicity",
    r="singular_value",
    sizes=("n_functions", TUPLE),
    n="total",
    moments="fourth_moments",
)
_CORRELATION = Layout(
    Correlation,
    *("n_rows", "n_dropped", "warnings", "remarks"),
    spectrum="singular_values",
    independence="pvalue",
    plotted="plotted_rows",
    method="solver.method",
    converged="solver.converged",
    history=(INLINE, _HISTORY),
    strength=("common_levels", optional(_STRENGTH)),
)


def correlation_record(pair: Correlation) -> Record:
    record, counts = _CORRELATION.write(pair), pair.table.counts
    record["x"] |= _axis_record(pair.table.x) | {"scores": pair.scores[0]}
    record["y"] |= _axis_record(pair.table.y) | {"scores": pair.scores[1]}
    dense = isinstance(counts, np.ndarray)
    stored = counts if dense else {"csr": [counts.data, counts.indices, counts.indptr]}
    return record | {"kind": "maximal_correlation", "counts": stored, "totals": pair.table.totals}


def restored_correlation(record: Record) -> Correlation:
    x, y, counts = record["x"], record["y"], record["counts"]
    if not isinstance(counts, np.ndarray):
        from scipy.sparse import csr_array

        counts = csr_array(tuple(counts["csr"]), shape=(len(x["scores"]), len(y["scores"])))
        counts.check_format(full_check=True)  # an index out of range would read outside the arrays
    table = Crosstab(_restored_axis(x), _restored_axis(y), counts)
    if "totals" in record:
        table.with_totals(*map(shaped, record["totals"], counts.shape))
    return _CORRELATION.read(record, table=table, scores=(x["scores"], y["scores"]))


def _axis_record(axis: Axis) -> Record:
    bins = {"edges": axis.lows, "medians": axis.points, "discrete": axis.scale == "steps"}
    return {"column": COLUMN.write(axis.variable), "bins": None if axis.scale == "levels" else bins}


def _restored_axis(record: Record) -> Axis:
    column, bins = COLUMN.read(record["column"]), record["bins"]
    if bins is None:
        return Axis.of(column)
    return Axis(column, "steps" if bins["discrete"] else "bins", bins["edges"], bins["medians"])
