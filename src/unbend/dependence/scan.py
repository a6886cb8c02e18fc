"""The maximal correlation of many pairs, from a few passes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.columns.table import Chunk
from unbend.dependence.correlation import SIGNIFICANCE, inference, top_mode
from unbend.dependence.crosstab import Axis, Crosstab, Pair, SurveyedColumns
from unbend.dependence.independence import DRAWS, is_smooth, null_distribution
from unbend.dependence.margins import best_sizes
from unbend.passes.threads import in_order
from unbend.tables.source import Screen

_STACK = 32  # tables: a megabyte, which stays in the cache
_FEW_FUNCTIONS = 4  # most unrelated pairs keep no more, and are spared the others' larger SVD

Run = dict[int, Crosstab]  # by the pair's place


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

    def finish(run: Run, unrelated: Floats) -> None:
        measures[:, [*run]] = unrelated.T
        for k, table in run.items():
            if np.isnan(measures[0, k]) or pairs[k] in inflations:
                top, inflation = top_mode(table, seed), inflations.get(pairs[k], 1.0)
                pvalue, strength = inference(table, top, seed, DRAWS, SIGNIFICANCE, inflation)
                measures[:, k] = top.values[0], strength.adjusted if strength else 0, pvalue.value
                if pvalue.at_floor:
                    floored.append(k)

    def long_runs() -> Iterator[Run]:
        """Yield those that are worth a thread, and finish the others on the way."""
        varied = ((k, table) for k, table in enumerate(columns.crosstabs(pairs)) if table.varies)
        for _, numbered in groupby(varied, lambda each: (each[1].margins(), each[0] // _STACK)):
            if len(run := dict(numbered)) > _STACK / 2:
                yield run
            else:
                finish(*_measure_unrelated(run))

    for measured in in_order(_measure_unrelated, long_runs()):
        finish(*measured)
    # A few real pairs among many need more draws: enough for the floor's q-value to reach 0.01.
    rank = np.count_nonzero(measures[2] <= measures[2, floored].max(initial=0))
    if floored and (draws := int(100 * len(pairs) // rank)) > DRAWS:
        for k, table in zip(floored, columns.crosstabs([pairs[k] for k in floored]), strict=True):
            measures[2, k] = inference(table, top_mode(table, seed), seed, draws)[0].value
    return measures


def _measure_unrelated(run: Run) -> tuple[Run, Floats]:
    """Give rho, rho_adjusted and p to tables with equal margins, or NaN if one may be related.

    Most pairs of a wide table are unrelated numbers, which are far quicker to measure as a stack.
    """
    measures, (x, y) = np.full((len(run), 3), np.nan), next(iter(run.values())).margins()
    if x.functions is None or y.functions is None or not is_smooth(x, y):
        return run, measures
    n, stack = x.counts.sum(), np.array([table.counts for table in run.values()])
    correlations = x.functions.T / n @ (stack @ y.functions)

    def squares(i: Ints, j: Ints) -> Floats:
        rows, columns = np.arange(x.size) < i[:, None], np.arange(y.size)[:, None] < j
        return np.asarray(n * rows @ correlations**2 @ columns.astype(float))

    pvalues = null_distribution(x, y).pvalue(squares(x.blocks, y.blocks))
    i, j = (size[:, None, None] for size in best_sizes(squares, x, y))
    correlations *= (np.arange(x.size)[:, None] < i) & (np.arange(y.size) < j)
    few = np.maximum(i, j).ravel() <= _FEW_FUNCTIONS
    for kept in few & (pvalues > SIGNIFICANCE), ~few & (pvalues > SIGNIFICANCE):
        if kept.any():
            rho = np.linalg.matrix_norm(correlations[kept, : i[kept].max(), : j[kept].max()], ord=2)
            measures[kept] = np.column_stack([rho.clip(0, 1), np.zeros_like(rho), pvalues[kept]])
    return run, measures


def _pair_sums(screen: Screen, axes: list[Axis], chunk: Chunk) -> Floats:
    """Return the count, weight, Σx, Σx² and Σxy, for each x and y over the rows that have both."""
    x, weights = np.empty((len(axes), len(chunk))), screen.weights_of(chunk)
    for k, axis in enumerate(axes):
        # Move it near 0, so that its squares do not cancel.
        np.subtract(chunk[axis.name].values, axis.points[len(axis.points) // 2], out=x[k])
        if axis.scale != "levels":
            x[k] /= axis.variable.high - axis.variable.low
    present = np.ones((1, len(chunk)))
    if gaps := any(axis.variable.has_missing for axis in axes):
        present, x = ~(missing := np.isnan(x)) * 1.0, np.where(missing, 0, x)
    counted, weighted = (present, x) if weights is None else (present * weights, x * weights)
    products, sums = weighted @ x.T, [left @ present.T for left in (present, counted, weighted)]
    squares = (weighted * x) @ present.T if gaps else products.diagonal()[:, None]
    return np.array(np.broadcast_arrays(*sums, squares, products))


@np.errstate(divide="ignore", invalid="ignore")
def _pearson(sums: Floats) -> Floats:
    _, weight, x, xx, xy = sums
    spread = np.sqrt(xx - x**2 / weight)
    return np.asarray((xy - x * x.T / weight) / (spread * spread.T)).clip(-1, 1)
