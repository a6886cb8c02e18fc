"""Format 1's maximal correlation."""

from collections.abc import Callable
from typing import Any

from unbend.arrays import Record
from unbend.storage.format1.columns import column


def _correlation(old: Any) -> Record:
    counts, history = old.table.counts, old.history
    sparse = isinstance(counts, list)  # values, their columns, each row's start, and the shape
    return {
        "kind": "maximal_correlation",
        "x": _axis(old.table.x, old.scores[0], history.f),
        "y": _axis(old.table.y, old.scores[1], history.g),
        "counts": {"csr": counts[:3]} if sparse else counts,
        "singular_values": old.spectrum,
        "solver": {"method": old.method, "converged": old.converged, "rho_by_step": history.rho},
        "pvalue": old.pvalue,
        "common_levels": old.strength and _common_levels(old.strength),
        "plotted_rows": old.dots,
        "n_rows": old.n_rows,
        "n_dropped": old.n_dropped,
        "warnings": old.warnings,
        "remarks": old.remarks,
    }


def _axis(old: Any, scores: Any, by_step: Any) -> Record:
    bins = old.bins
    return {
        "column": column(old.variable),
        "bins": bins and {"edges": bins.lows, "medians": bins.middles, "discrete": bins.discrete},
        "scores": scores,
        "scores_by_step": by_step,
    }


def _common_levels(old: Any) -> Record:
    return {
        "singular_value": old.r,
        "n_functions": old.sizes,
        "total": old.n,
        "pvalue": old.pvalue,
        "fourth_moments": old.moments,
        "multiplicity": old.rivals,
    }


READERS: dict[str, Callable[[Any], Record]] = {"MaximalCorrelation": _correlation}
