"""The record of a maximal correlation."""

from dataclasses import astuple

import numpy as np

from unbend.arrays import Record
from unbend.dependence.correlation import Correlation, History, Strength
from unbend.dependence.crosstab import Axis, Crosstab
from unbend.storage.columns import column_record, restored_column

# Each key of the file, and the field that it holds as it is.
_CORRELATION = {
    "singular_values": "spectrum",
    "pvalue": "independence",
    "plotted_rows": "plotted",
    **{name: name for name in ("n_rows", "n_dropped", "warnings", "remarks")},
}
_STRENGTH = "singular_value", "n_functions", "total", "pvalue", "fourth_moments", "multiplicity"


def correlation_record(pair: Correlation) -> Record:
    counts, history, strength = pair.table.counts, pair.history, pair.strength
    dense = isinstance(counts, np.ndarray)
    return {
        "kind": "maximal_correlation",
        "x": _axis_record(pair.table.x) | {"scores": pair.scores[0], "scores_by_step": history.f},
        "y": _axis_record(pair.table.y) | {"scores": pair.scores[1], "scores_by_step": history.g},
        "counts": counts if dense else {"csr": [counts.data, counts.indices, counts.indptr]},
        "solver": {"method": pair.method, "converged": pair.converged, "rho_by_step": history.rho},
        "common_levels": strength and dict(zip(_STRENGTH, astuple(strength), strict=True)),
        **{key: getattr(pair, name) for key, name in _CORRELATION.items()},
    }


def restored_correlation(record: Record) -> Correlation:
    x, y, counts, solver = record["x"], record["y"], record["counts"], record["solver"]
    if not isinstance(counts, np.ndarray):
        from scipy.sparse import csr_array

        counts = csr_array(tuple(counts["csr"]), shape=(len(x["scores"]), len(y["scores"])))
        counts.check_format(full_check=True)  # an index out of range would read outside the arrays
    return Correlation(
        table=Crosstab(_restored_axis(x), _restored_axis(y), counts),
        scores=(x["scores"], y["scores"]),
        method=solver["method"],
        converged=solver["converged"],
        history=History(solver["rho_by_step"], x["scores_by_step"], y["scores_by_step"]),
        strength=record["common_levels"] and _restored_strength(record["common_levels"]),
        **{name: record[key] for key, name in _CORRELATION.items()},
    )


def _axis_record(axis: Axis) -> Record:
    column = column_record(axis.variable)
    bins = {"edges": axis.lows, "medians": axis.points, "discrete": axis.scale == "steps"}
    return {"column": column, "bins": None if axis.scale == "levels" else bins}


def _restored_axis(record: Record) -> Axis:
    column, bins = restored_column(record["column"]), record["bins"]
    if bins is None:
        return Axis.of(column)
    return Axis(column, "steps" if bins["discrete"] else "bins", bins["edges"], bins["medians"])


def _restored_strength(record: Record) -> Strength:
    r, sizes, *rest = (record[key] for key in _STRENGTH)
    return Strength(r, tuple(sizes), *rest)
