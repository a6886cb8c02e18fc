"""`scan`: the maximal correlation of many pairs, from a few passes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from unbend.arguments import Names, names, whole
from unbend.arrays import Floats
from unbend.errors import InputError, counted, listed, warn
from unbend.limits import MOST_LEVELS
from unbend.models.dependence import cautions
from unbend.models.dependence.crosstab import SAMPLE_ROWS, Axis, Crosstab, tabulate
from unbend.models.dependence.measure import Gauge
from unbend.models.dependence.scan import RATE, Scan
from unbend.moments.counts import LARGEST_DENSE, PairSums
from unbend.passes.threads import in_order, serial_blas
from unbend.solve.independence import DRAWS, qvalues
from unbend.tables.column import Kind
from unbend.tables.roles import predictors, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.survey import Survey, plotted_rows
from unbend.tables.table import Chunk
from unbend.tables.usable import unusable
from unbend.tables.variable import Variable

_CELLS_A_PASS = 2**23
_AXES_A_PASS = 256
_SAMPLE_CELLS = 2**23
_PICTURES = 5

Pair = tuple[str, str]


def scan(
    data: Any,
    target: Any = None,
    *,
    features: Names | None = None,
    exclude: Names | None = None,
    categorical: Names = (),
    weights: Any = None,
    seed: int = 0,
) -> Scan:
    """Find what depends on what: ρ = max corr(f(X), g(Y)) for every pair of columns.

    Missing values are left out pair by pair. A column that cannot be used is listed in `skipped`.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array. If given, only pairs with it are measured.
        features, exclude, categorical, weights: As in `fit`.
        seed: Sets the random tables behind a p-value, and a large table's sample.

    Example:
        >>> import numpy as np, unbend
        >>> x, z = np.random.default_rng(0).normal(size=(2, 500))
        >>> found = unbend.scan({"x": x, "y": x**2, "z": z})
        >>> found.matrix.round(1)
        array([[1., 1., 0.],
               [1., 1., 0.],
               [0., 0., 1.]])
        >>> found.pearson_misses
        [('x', 'y')]
    """
    seed = whole("seed", seed)
    table, roles = with_roles(data, target=target, weights=weights)
    aim, levels = roles.get("target"), names(categorical)
    table.require(levels)
    wanted = predictors(table, roles, features, exclude) + ([] if aim is None else [aim])
    kinds: dict[str, Kind] = {}
    skipped: dict[str, str] = {}
    for name in wanted:
        try:
            kinds[name] = "level" if name in levels else table.kind(name)
        except InputError as error:
            skipped[name] = f"cannot be read ({error})"
    if weights is not None:
        kinds[roles["weights"]] = "number"
    source = Source(table, kinds, Screen(() if aim not in kinds else (aim,), roles.get("weights")))
    with serial_blas():
        size = int(np.clip(_SAMPLE_CELLS / max(len(kinds), 1), 2**14, SAMPLE_ROWS))
        columns = _Columns(source, source.survey(seed, MOST_LEVELS, size), wanted, skipped)
        if aim in skipped:
            raise InputError(f"The target {aim!r} {skipped[str(aim)]}. Choose another target.")
        found = _scan(columns, aim, skipped, seed)
    warn(found.warnings)
    return found


class _Columns:
    """The usable columns, and their sample. Reasons for the rest go into `skipped`."""

    def __init__(
        self, source: Source, survey: Survey, wanted: list[str], skipped: dict[str, str]
    ) -> None:
        if survey.n_rows < 2:
            raise InputError(f"Too few rows: {counted(survey.n_rows, 'usable row')}. Give more.")
        self.survey, sample = survey, survey.sample
        self.weights = source.screen.weights_of(sample)
        self.x: dict[str, Floats] = {}
        variables = []
        for name in (name for name in wanted if name not in skipped):
            if fault := unusable(name, survey, sample, source.screen, missing_counts=False):
                skipped[name] = fault
            elif survey.tallies[name].levels is None:
                skipped[name] = f"has more levels than the limit of {MOST_LEVELS:,}"
            else:
                variable = Variable(name, source.kinds[name]).seeing(survey.tallies[name])
                x = variable.encode(sample[name])
                self.x[name] = np.where(np.isnan(sample[name].values), np.nan, x)
                variables.append(variable)
        axes = in_order(lambda v: Axis.of(v, self.x[v.name], self.weights), variables)
        self.axes = {axis.name: axis for axis in axes}
        kept = {k: v for k, v in source.kinds.items() if k in (*self.axes, source.screen.weights)}
        self.source, self.notes = replace(source, kinds=kept), source.notes(survey)

    def axis(self, name: str, beside: str) -> Axis:
        """Binned afresh where the other column's gaps make a difference to the ranks."""
        axis, x = self.axes[name], self.x[name]
        if axis.bins is None or not self.axes[beside].variable.has_missing:
            return axis
        both = ~np.isnan(self.x[beside]) & ~np.isnan(x)
        n_both, whole_table = np.count_nonzero(both), len(x) == self.survey.n_rows
        if n_both > max(1e4, 0.8 * len(x)) or n_both < (2 if whole_table else 1000):
            return axis
        x, weights = x[both], None if self.weights is None else self.weights[both]
        return Axis.of(replace(axis.variable, low=x.min(), high=x.max()), x, weights)

    def tables(self, pairs: Sequence[Pair]) -> Iterator[Crosstab]:
        """As many pairs to a pass as fit in a bounded memory."""
        batch: list[tuple[Axis, Axis]] = []
        cells, axes = 0, set[Axis]()
        for count, (x, y) in enumerate(pairs, 1):
            batch.append((self.axis(x, y), self.axis(y, x)))
            axes.update(batch[-1])
            cells += min(len(batch[-1][0].points) * len(batch[-1][1].points), 16 * LARGEST_DENSE)
            if cells > _CELLS_A_PASS or len(axes) > _AXES_A_PASS or count == len(pairs):
                used = {axis.name for axis in axes} | {*self.source.screen.needed}
                used.add(self.source.screen.weights or x)
                kinds = {name: kind for name, kind in self.source.kinds.items() if name in used}
                yield from tabulate(replace(self.source, kinds=kinds), batch)
                batch, cells, axes = [], 0, set()

    def dots(self, x: str, y: str) -> Floats:
        both = np.array([self.x[x], self.x[y]])
        both = both[:, ~np.isnan(both).any(axis=0)]
        return both[:, plotted_rows(both.shape[1])]


def _scan(columns: _Columns, aim: str | None, skipped: dict[str, str], seed: int) -> Scan:
    notes = [f"Column {name!r} {fault}, so it is left out." for name, fault in skipped.items()]
    if len(columns.axes) < 2:
        raise InputError(" ".join(["A scan needs at least two usable columns.", *notes]))
    used = [name for name in columns.axes if name != aim]
    pairs = list(combinations(used, 2)) if aim is None else [(name, aim) for name in used]
    rho, adjusted, pvalue = _measured(columns, pairs, Gauge(seed))

    sums = columns.source.total(
        partial(_pair_sums, columns.source.screen, [*columns.axes.values()])
    )
    place = {name: k for k, name in enumerate(columns.axes)}
    i, j = np.array([[place[x], place[y]] for x, y in pairs]).T
    numeric = np.array([axis.bins is not None for axis in columns.axes.values()])
    found = {
        "x": np.array([x for x, _ in pairs], object),
        "y": np.array([y for _, y in pairs], object),
        "rho": rho,
        "rho_adjusted": adjusted,
        "pearson": np.where(numeric[i] & numeric[j] & ~np.isnan(rho), sums.pearson()[i, j], np.nan),
        "pvalue": pvalue,
        "qvalue": qvalues(pvalue),
        "n_rows": sums.sums[0, i, j].round().astype(np.int64),
    }
    order = np.lexsort([-rho, pvalue, -adjusted])
    shown = [pairs[k] for k in order if found["qvalue"][k] <= RATE and adjusted[k]][:_PICTURES]
    if untested := [f"{x} with {y}" for (x, y), r in zip(pairs, rho, strict=True) if np.isnan(r)]:
        notes.append(
            f"In {counted(len(untested), 'pair')}, too few rows have both values, or one column is "
            f"constant there, so the result is NaN: {listed(untested)}."
        )
    for name, axis in columns.axes.items():
        if axis.bins is None and (levels := columns.survey.tallies[name].levels):
            notes += cautions.rare_levels(axis, np.array([levels[k] for k in axis.variable.labels]))
    return Scan(
        columns=used,
        target=aim,
        pairs={key: values[order] for key, values in found.items()},
        skipped=skipped,
        n_rows=columns.survey.n_rows,
        n_dropped=columns.source.table.n_rows - columns.survey.n_rows,
        warnings=columns.notes + notes,
        remarks=columns.source.reading.remarks,
        _shown=[(t, columns.dots(t.x.name, t.y.name)) for t in columns.tables(shown)],
    )


def _measured(columns: _Columns, pairs: list[Pair], gauge: Gauge) -> Floats:
    """rho, rho_adjusted and the p-value, each for every pair."""
    found, floored = np.full((3, len(pairs)), np.nan), []
    for k, table in enumerate(columns.tables(pairs)):
        if table.varies:
            top = gauge.top_mode(table)
            verdict, strength = gauge.judge(table, top, level=0.05)
            found[:, k] = top.values[0], strength.adjusted if strength else 0, verdict.pvalue
            floored += [k] * verdict.at_floor
    # A few real pairs among many need smaller p-values than the usual draws can show.
    if (
        floored
        and (draws := 100 * len(pairs) // np.sum(found[2] <= found[2, floored].max())) > DRAWS
    ):
        for k, table in zip(floored, columns.tables([pairs[k] for k in floored]), strict=True):
            found[2, k] = gauge.judge(table, gauge.top_mode(table), int(draws))[0].pvalue
    return found


def _pair_sums(screen: Screen, axes: list[Axis], chunk: Chunk) -> PairSums:
    x = np.array([chunk[axis.name].values for axis in axes])
    for k, axis in enumerate(axes):
        if axis.bins is not None:
            x[k] -= axis.points[len(axis.points) // 2]
            x[k] /= axis.variable.high - axis.variable.low
    return PairSums.of(x, screen.weights_of(chunk))
