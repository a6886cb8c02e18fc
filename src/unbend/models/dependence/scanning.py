"""`scan`, and what it returns."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from unbend.arguments import Names, names, whole
from unbend.arrays import Floats
from unbend.columns.column import Kind
from unbend.columns.table import Chunk
from unbend.dependence import neighbours
from unbend.dependence.crosstab import SAMPLE_ROWS, SurveyedColumns
from unbend.dependence.scan import PairwiseDependence, measure_pairs, missed_by_pearson
from unbend.display.page import Page
from unbend.errors import InputError, counted, warn
from unbend.limits import MOST_LEVELS
from unbend.models.result import Result
from unbend.passes.threads import serial_blas
from unbend.summaries import scan as summary
from unbend.tables.codes import surveyed
from unbend.tables.roles import predictors, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.usable import unusable
from unbend.tables.weights import weighed

_SAMPLE_CELLS = 2**23  # 64 MB, unless that leaves under 256 rows to a bin


class Scan(PairwiseDependence, Result):
    """The dependence between many pairs of columns.

    Attributes:
        columns: The usable columns, without the target.
        target: Its name, or None.
        pairs: A dict of columns, strongest pair first: x, y, rho, rho_adjusted, pearson (NaN for
            levels), pvalue, qvalue (the false discovery rate) and n_rows.
        skipped: Why each other column could not be used.
    """

    @cached_property
    def matrix(self) -> Floats:
        """rho_adjusted, as `columns` by `columns`; with a target, one row."""
        return self.arranged(self.pairs["rho_adjusted"], 1.0)

    @cached_property
    def pvalues(self) -> Floats:
        """Laid out as `matrix` is."""
        return self.arranged(self.pairs["pvalue"], 0.0)

    @property
    def pearson_misses(self) -> list[tuple[str, str]]:
        """The pairs found where |Pearson| falls short by half their strength, or by 0.25."""
        missed = missed_by_pearson(self.pairs)
        return list(zip(self.pairs["x"][missed], self.pairs["y"][missed], strict=True))

    def _facts(self) -> dict[str, Any]:
        keys = "columns", "target", "matrix", "pvalues", "pairs", "pearson_misses", "skipped"
        return {key: getattr(self, key) for key in keys}

    def page(self) -> Page:
        return summary.page(self)


def scan(
    data: Any,
    target: Any = None,
    *,
    features: Names | None = None,
    exclude: Names | None = None,
    categorical: Names = (),
    weights: Any = None,
    relative_weights: bool | None = None,
    seed: int = 0,
) -> Scan:
    """Find what depends on what: ρ = max corr(f(X), g(Y)) for every pair of columns.

    Missing values are left out pair by pair. A column that cannot be used is listed in `skipped`.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array. If given, only pairs with it are measured.
        features, exclude, categorical, weights, relative_weights: As in `fit`.
        seed: Sets the random tables behind a p-value, and a large table's sample.

    Example:
        >>> import numpy as np, unbend
        >>> x, z = np.random.default_rng(0).normal(size=(2, 500))
        >>> result = unbend.scan({"x": x, "y": x**2, "z": z})
        >>> result.matrix.round(1)
        array([[1., 1., 0.],
               [1., 1., 0.],
               [0., 0., 1.]])
        >>> result.pearson_misses
        [('x', 'y')]
    """
    seed = whole("seed", seed)
    table, roles = with_roles(data, target=target, weights=weights)
    y, levels = roles.get("target"), names(categorical)
    table.require(levels)
    wanted = predictors(table, roles, features, exclude) + ([] if y is None else [y])
    kinds: dict[str, Kind] = {}
    skipped: dict[str, str] = {}
    for name in wanted:
        try:
            kinds[name] = "level" if name in levels else table.kind(name)
        except InputError as error:
            skipped[name] = f"cannot be read ({error})"
    if weights is not None:
        kinds[roles["weights"]] = "number"
    needed = (y,) if y in kinds else ()
    source = Source(table, kinds, _RoleScreen(needed, roles.get("weights")))
    source = weighed(source, relative_weights)
    with serial_blas():
        columns, faults = _usable(source, [name for name in wanted if name not in skipped], seed)
        skipped |= faults
        if y in skipped:
            raise InputError(f"The target {y!r} {skipped[str(y)]}. Choose another target.")
        notes = [f"Column {name!r} {fault}, so it is left out." for name, fault in skipped.items()]
        if len(columns.axes) < 2:
            raise InputError(" ".join(["A scan needs at least two usable columns.", *notes]))
        used = [name for name in columns.axes if name != y]
        pairs = list(combinations(used, 2)) if y is None else [(name, y) for name in used]
        inflations = neighbours.inflations(columns, pairs)
        measures = measure_pairs(columns, pairs, seed, inflations)
        drawn = summary.pictured(measures)
        tables = columns.crosstabs([(measures["x"][k], measures["y"][k]) for k in drawn])
        plotted = [(t, columns.plotted(t.x.name, t.y.name)) for t in tables]
    n_rows, remarks = (
        columns.survey.n_rows,
        columns.source.reading.remarks + neighbours.remarks(inflations),
    )
    notes = source.notes(columns.survey) + notes + summary.cautions(columns, measures)
    warn(notes)
    return Scan(used, y, measures, skipped, plotted, n_rows, table.n_rows - n_rows, notes, remarks)


class _RoleScreen(Screen):
    """A screen of the target and weights alone, so that infinity elsewhere reaches the survey."""

    def __call__(self, chunk: Chunk) -> Chunk:
        roles = {k: chunk[k] for k in chunk.columns if k in (*self.needed, self.weights)}
        kept = super().__call__(Chunk(chunk.rows, roles)).rows
        return chunk if len(kept) == len(chunk) else chunk.take(np.isin(chunk.rows, kept))


def _usable(source: Source, wanted: list[str], seed: int) -> tuple[SurveyedColumns, dict[str, str]]:
    """Return the columns that can be used, and what is wrong with each of the others."""
    size = int(np.clip(_SAMPLE_CELLS / max(len(source.kinds), 1), 2**14, SAMPLE_ROWS))
    source, survey = surveyed(source, seed, MOST_LEVELS, size)
    source = replace(source, screen=Screen(**vars(source.screen)))
    if survey.n_rows < 2:
        raise InputError(f"Too few rows: {counted(survey.n_rows, 'usable row')}. Give more.")
    sample, faults = survey.sample, {}
    for name in wanted:
        if fault := unusable(name, survey, sample, source.screen, missing_counts=False):
            faults[name] = fault
        elif survey.tallies[name].levels is None:
            faults[name] = f"has more levels than the limit of {MOST_LEVELS:,}"
    usable = [name for name in wanted if name not in faults]
    return SurveyedColumns.of(source, survey, sample, usable), faults
