"""The record of a maximal correlation."""

import numpy as np

from unbend.arrays import Record
from unbend.dependence.correlation import Correlation, History, Strength
from unbend.dependence.crosstab import Axis, Crosstab
from unbend.storage.columns import column_record, restored_column


def correlation_record(pair: Correlation) -> Record:
    counts, history, strength = pair.table.counts, pair.history, pair.strength
    common = strength and {
        "singular_value": strength.r,
        "n_functions": strength.sizes,
        "total": strength.n,
        "pvalue": strength.pvalue,
        "fourth_moments": strength.moments,
        "multiplicity": strength.multiplicity,
    }
    dense = isinstance(counts, np.ndarray)
    return {
        "kind": "maximal_correlation",
        "x": _axis_record(pair.table.x) | {"scores": pair.scores[0], "scores_by_step": history.f},
        "y": _axis_record(pair.table.y) | {"scores": pair.scores[1], "scores_by_step": history.g},
        "counts": counts if dense else {"csr": [counts.data, counts.indices, counts.indptr]},
        "singular_values": pair.spectrum,
        "solver": {"method": pair.method, "converged": pair.converged, "rho_by_step": history.rho},
        "pvalue": pair.independence,
        "common_levels": common,
        "plotted_rows": pair.plotted,
        "n_rows": pair.n_rows,
        "n_dropped": pair.n_dropped,
        "warnings": pair.warnings,
        "remarks": pair.remarks,
    }


def restored_correlation(record: Record) -> Correlation:
    x, y, counts, solver = record["x"], record["y"], record["counts"], record["solver"]
    if not isinstance(counts, np.ndarray):
        from scipy.sparse import csr_array

        counts = csr_array(tuple(counts["csr"]), shape=(len(x["scores"]), len(y["scores"])))
        counts.check_format(full_check=True)  # an index out of range would read outside the arrays
    return Correlation(
        table=Crosstab(_restored_axis(x), _restored_axis(y), counts),
        spectrum=record["singular_values"],
        scores=(x["scores"], y["scores"]),
        method=solver["method"],
        converged=solver["converged"],
        history=History(solver["rho_by_step"], x["scores_by_step"], y["scores_by_step"]),
        independence=record["pvalue"],
        strength=record["common_levels"] and _restored_strength(record["common_levels"]),
        plotted=record["plotted_rows"],
        n_rows=record["n_rows"],
        n_dropped=record["n_dropped"],
        warnings=record["warnings"],
        remarks=record["remarks"],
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
    r, sizes, n = record["singular_value"], tuple(record["n_functions"]), record["total"]
    return Strength(r, sizes, n, record["pvalue"], record["fourth_moments"], record["multiplicity"])
