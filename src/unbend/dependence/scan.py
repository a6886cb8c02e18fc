"""The maximal correlation of many pairs, from a few passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.columns.table import Chunk
from unbend.dependence.correlation import SIGNIFICANCE, inference, top_mode
from unbend.dependence.crosstab import Axis, Crosstab, Pair, SurveyedColumns
from unbend.dependence.independence import DRAWS, is_smooth, null_distribution
from unbend.dependence.margins import best_sizes
from unbend.tables.source import Screen

_STACK = 32  # tables: a megabyte, which stays in the cache


@dataclass(frozen=True, repr=False, eq=False)
class PairwiseDependence:
    """The result of a scan."""

    columns: list[str]
    target: str | None
    pairs: dict[str, Any]
    skipped: dict[str, str]
    plotted: list[tuple[Crosstab, Floats]]  # the pairs to draw, each with a few of its rows
    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]

    def arranged(self, values: Floats, diagonal: float) -> Floats:
        """Lay out a value for each pair as columns by columns or, with a target, as one row."""
        place = {name: k for k, name in enumerate(self.columns)}
        i = [place[name] for name in self.pairs["x"]]
        if self.target is not None:
            return values[None, np.argsort(i)]
        j, matrix = [place[name] for name in self.pairs["y"]], diagonal * np.eye(len(place))
        matrix[i, j] = matrix[j, i] = values
        return matrix


def discoveries(pairs: dict[str, Any]) -> Bools:
    return np.asarray((pairs["qvalue"] <= SIGNIFICANCE) & (pairs["rho_adjusted"] > 0))


def missed_by_pearson(pairs: dict[str, Any]) -> Bools:
    """Flag the discoveries where |Pearson| falls short by half the strength.

    A shortfall under 0.1 is too small to name, and one of 0.25 is always enough.
    """
    strength, linear = pairs["rho_adjusted"], np.abs(pairs["pearson"])
    return np.asarray(discoveries(pairs) & (strength - linear > np.clip(strength / 2, 0.1, 0.25)))


def measure_pairs(
    columns: SurveyedColumns, pairs: list[Pair], seed: int, inflations: dict[Pair, float]
) -> dict[str, Any]:
    """Return a dict of columns, strongest pair first. A pair that does not vary has NaN."""
    from scipy.stats import false_discovery_control

    rho, adjusted, pvalue = _correlations(columns, pairs, seed, inflations)
    qvalue, tested = pvalue.copy(), ~np.isnan(pvalue)
    qvalue[tested] = false_discovery_control(pvalue[tested])
    axes = list(columns.axes.values())
    sums = np.asarray(sum(columns.source.map(partial(_pair_sums, columns.source.screen, axes))))
    place = {name: k for k, name in enumerate(columns.axes)}
    i, j = np.array([[place[x], place[y]] for x, y in pairs]).T
    numeric = np.array([axis.scale != "levels" for axis in axes])
    measures = {
        "x": np.array([x for x, _ in pairs], object),
        "y": np.array([y for _, y in pairs], object),
        "rho": rho,
        "rho_adjusted": adjusted,
        "pearson": np.where(numeric[i] & numeric[j] & ~np.isnan(rho), _pearson(sums)[i, j], np.nan),
        "pvalue": pvalue,
        "qvalue": qvalue,
        "n_rows": sums[0, i, j].round().astype(np.int64),
    }
    order = np.lexsort([-rho, pvalue, -adjusted])
    return {key: values[order] for key, values in measures.items()}


def _correlations(
    columns: SurveyedColumns, pairs: list[Pair], seed: int, inflations: dict[Pair, float]
) -> Floats:
    """Return three rows, of rho, rho_adjusted and the p-value, with a column for each pair."""
    measures, floored = np.full((3, len(pairs)), np.nan), []
    varied = (numbered for numbered in enumerate(columns.crosstabs(pairs)) if numbered[1].varies)
    for _, run in groupby(varied, lambda numbered: (numbered[1].margins(), numbered[0] // _STACK)):
        places, tables = zip(*run, strict=True)
        measures[:, places] = _measure_unrelated(tables).T
        for k, table in zip(places, tables, strict=True):
            if np.isnan(measures[0, k]) or pairs[k] in inflations:
                top, inflation = top_mode(table, seed), inflations.get(pairs[k], 1.0)
                pvalue, strength = inference(table, top, seed, DRAWS, SIGNIFICANCE, inflation)
                measures[:, k] = top.values[0], strength.adjusted if strength else 0, pvalue.value
                if pvalue.at_floor:
                    floored.append(k)
    # A few real pairs among many need more draws: enough for the floor's q-value to reach 0.01.
    rank = np.count_nonzero(measures[2] <= measures[2, floored].max(initial=0))
    if floored and (draws := int(100 * len(pairs) // rank)) > DRAWS:
        for k, table in zip(floored, columns.crosstabs([pairs[k] for k in floored]), strict=True):
            measures[2, k] = inference(table, top_mode(table, seed), seed, draws)[0].value
    return measures


def _measure_unrelated(tables: Sequence[Crosstab]) -> Floats:
    """Return rho, rho_adjusted and p for tables with equal margins, or NaN if one may be related.

    Most pairs of a wide table are unrelated numbers, which are far quicker to measure as a stack.
    """
    measures, (x, y) = np.full((len(tables), 3), np.nan), tables[0].margins()
    if x.functions is None or y.functions is None or not is_smooth(x, y):
        return measures
    null, stack = null_distribution(x, y), np.array([table.counts for table in tables])
    pvalues = null.pvalue(null.statistic(stack))
    if (kept := pvalues > SIGNIFICANCE).any():
        stack = stack[kept]
        i, j = (size[:, None, None] for size in best_sizes(stack, x, y))
        f = x.functions[:, : i.max()] * (np.arange(i.max()) < i)
        g = y.functions[:, : j.max()] * (np.arange(j.max()) < j)
        rho = np.linalg.matrix_norm(f.mT @ stack @ g, ord=2) / x.counts.sum()
        measures[kept] = np.column_stack([rho.clip(0, 1), np.zeros(len(rho)), pvalues[kept]])
    return measures


def _pair_sums(screen: Screen, axes: list[Axis], chunk: Chunk) -> Floats:
    """Return the count, weight, Σx, Σx² and Σxy, for each x and y over the rows that have both."""
    x, weights = np.array([chunk[axis.name].values for axis in axes]), screen.weights_of(chunk)
    for k, axis in enumerate(axes):
        if axis.scale != "levels":  # move it near 0, so that its squares do not cancel
            x[k] -= axis.points[len(axis.points) // 2]
            x[k] /= axis.variable.high - axis.variable.low
    missing = np.isnan(x)
    gaps = bool(missing.any())
    present = ~missing * 1.0 if gaps else np.ones((1, x.shape[1]))
    x = np.where(missing, 0, x) if gaps else x
    counted, weighted = (present, x) if weights is None else (present * weights, x * weights)
    products, sums = weighted @ x.T, [left @ present.T for left in (present, counted, weighted)]
    squares = (weighted * x) @ present.T if gaps else products.diagonal()[:, None]
    return np.array(np.broadcast_arrays(*sums, squares, products))


@np.errstate(divide="ignore", invalid="ignore")
def _pearson(sums: Floats) -> Floats:
    _, weight, x, xx, xy = sums
    spread = np.sqrt(xx - x**2 / weight)
    return np.asarray((xy - x * x.T / weight) / (spread * spread.T)).clip(-1, 1)
