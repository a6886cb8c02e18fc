"""`maximal_correlation`: count the pairs, then find the table's modes."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arguments import one_of, positive, whole
from unbend.arrays import Floats
from unbend.errors import InputError, counted, warn
from unbend.limits import MOST_PAIR_LEVELS
from unbend.models.dependence import cautions
from unbend.models.dependence.crosstab import SAMPLE_ROWS, Axis, Crosstab, tabulate
from unbend.models.dependence.given import read_counts
from unbend.models.dependence.measure import Gauge
from unbend.models.dependence.pair import History, MaximalCorrelation
from unbend.passes.threads import serial_blas
from unbend.solve import spectrum
from unbend.solve.sides import Side, sides_of, smoothed
from unbend.solve.spectrum import Modes
from unbend.tables.column import Kind
from unbend.tables.roles import pair_table, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.survey import Survey, plotted_rows
from unbend.tables.variable import Variable

_STEPS = {"power": spectrum.multiply, "ace": spectrum.condition}


def maximal_correlation(
    x: Any = None,
    y: Any = None,
    *,
    data: Any = None,
    counts: Any = None,
    modes: int = 1,
    categorical: bool | tuple[bool, bool] = False,
    weights: Any = None,
    method: str = "auto",
    start: Any = None,
    tol: float = 1e-12,
    max_iter: int = 10_000,
    seed: int = 0,
) -> MaximalCorrelation:
    """Find ρ = max E[f(X) g(Y)], over all f and g of mean 0 and variance 1.

    Args:
        x, y: Two columns of numbers, dates or levels, or their names in `data`. Rows that lack
            either are dropped.
        data: A table, if x and y are names.
        counts: In place of x and y, a table of counts or probabilities with x down the rows. It
            may be sparse, or labelled.
        modes: How many pairs of functions to find, each uncorrelated with those before.
        categorical: Treat numbers as levels: on both sides, or as a pair of flags for x and y.
        weights: How many times each row counts.
        method: "svd", "power" (power iteration) or "ace" (alternating conditional expectations).
            "auto" is "svd", which for a large table runs Lanczos's method on the sparse counts.
        start: For "power" and "ace", f to begin from: a value for each of `x_levels`.
        tol, max_iter: They stop when a step changes less than `tol`, or after `max_iter` steps.
        seed: Sets the random start, the random tables behind a p-value, and a large table's sample.

    Example:
        >>> import unbend
        >>> pair = unbend.maximal_correlation(counts=[[45, 5], [5, 45]])
        >>> round(pair.rho, 6), pair.f([0, 1]).round(6)
        (0.8, array([-1.,  1.]))
    """
    modes, seed = whole("modes", modes, 1), whole("seed", seed)
    limits = positive("tol", tol, zero=True), whole("max_iter", max_iter, 1)
    method = one_of("method", method, ("auto", "svd", *_STEPS))
    if start is not None and method not in _STEPS:
        raise InputError("`start` is for an iteration. Give method='power' or method='ace' too.")
    if counts is None and (x is None or y is None):
        raise InputError("Give two columns as `x` and `y`, or a table as `counts=`.")
    if counts is not None and any(given is not None for given in (x, y, data, weights)):
        raise InputError("`counts` stands in place of x, y, `data` and `weights`. Give one form.")
    with serial_blas():
        if counts is None:
            source, survey, table, dots = _from_rows(x, y, data, categorical, weights, seed)
            notes, remarks = source.notes(survey), source.reading.remarks
            n_rows, n_dropped = survey.n_rows, source.table.n_rows - survey.n_rows
        else:
            table, notes, remarks = read_counts(counts)
            n_rows, n_dropped, dots = _total(table, notes), 0, None
        for axis, size in zip((table.x, table.y), table.counts.shape, strict=True):
            if size < 2:
                raise InputError(
                    f"{axis.name!r} is constant, so it has no correlation. Choose another."
                )
        sides, gauge = _sides(table, modes), Gauge(seed)
        found = best = spectrum.decompose(table.counts, *sides, modes, seed)
        if method in _STEPS:
            found = _iterated(table, sides, method, start, limits, seed, best, notes)
        found = spectrum.oriented(found, *sides)
        pvalue = strength = None
        if n_rows:
            top = gauge.top_mode(table) if modes > 1 and "bins" in table.scales else best
            verdict, strength = gauge.judge(table, top)
            pvalue = verdict.pvalue
            for axis, side in zip((table.x, table.y), sides, strict=True):
                notes += cautions.rare_levels(axis, side.counts)
    if not found.converged:
        remedy = "Raise `max_iter`, or use method='svd'" if method in _STEPS else "Pool some levels"
        notes.append(
            "The iteration has not converged, so rho may be too low, and f and g may mix modes of "
            f"nearly equal strength. {remedy}."
        )
    notes += cautions.blocks(table, best.values[0])
    warn(notes)
    return MaximalCorrelation(
        spectrum=found.values[:modes],
        method="svd" if method == "auto" else method,
        converged=found.converged,
        history=History.of(found.steps),
        n_rows=n_rows,
        n_dropped=n_dropped,
        warnings=notes,
        remarks=remarks,
        _table=table,
        _scores=(found.f, found.g),
        _pvalue=pvalue,
        _strength=strength,
        _dots=dots,
    )


def _from_rows(
    x: Any, y: Any, data: Any, categorical: Any, weights: Any, seed: int
) -> tuple[Source, Survey, Crosstab, Floats]:
    flags = categorical if isinstance(categorical, tuple | list) else [categorical] * 2
    if len(flags) != 2 or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise InputError("`categorical` must be True, False, or a pair of them for x and y.")
    table, *names = pair_table(x, y, data)
    table, roles = with_roles(table, x=names[0], y=names[1], weights=weights)
    kinds: dict[str, Kind] = {
        name: "level" if flag else table.kind(name) for name, flag in zip(names, flags, strict=True)
    }
    if weights is not None:
        kinds[roles["weights"]] = "number"
    source = Source(table, kinds, Screen(tuple(names), roles.get("weights")))
    survey = source.survey(seed, MOST_PAIR_LEVELS, SAMPLE_ROWS)
    if survey.n_rows < 2:
        raise InputError(
            f"Too few rows: {counted(survey.n_rows, 'row')} with both {names[0]!r} and "
            f"{names[1]!r}. Give at least 2."
        )
    sample, axes, columns = survey.sample, [], []
    for name in names:
        if survey.tallies[name].levels is None:
            raise InputError(
                f"{name!r} has more levels than the limit of {MOST_PAIR_LEVELS:,}. Pool some."
            )
        variable = Variable(name, kinds[name]).seeing(survey.tallies[name])
        columns.append(variable.encode(sample[name]))
        axes.append(Axis.of(variable, columns[-1], source.screen.weights_of(sample)))
    (counts,) = tabulate(source, [(axes[0], axes[1])])
    dots = np.array(columns)[:, plotted_rows(len(sample))]
    return source, survey, counts, dots


def _total(table: Crosstab, notes: list[str]) -> int:
    """The number of rows behind a given table, or 0 if it holds only proportions."""
    counts = table.counts if isinstance(table.counts, np.ndarray) else table.counts.data
    if not np.any(counts % 1):
        return int(counts.sum())
    if abs(counts.sum() - 1) > 1e-3:
        notes.append(
            f"The table's cells are not whole numbers and add up to {counts.sum():g}, so they were "
            "read as proportions. For a p-value and an interval, give counts."
        )
    return 0


def _sides(table: Crosstab, modes: int) -> tuple[Side, Side]:
    most = min(table.counts.shape) - 1
    if modes > most:
        raise InputError(
            f"This pair has only {counted(most, 'mode')}, one fewer than its smaller side has "
            f"levels, and `modes` asks for {modes}. Ask for fewer."
        )
    return smoothed(table.counts, *sides_of(table.counts, table.scales, modes), modes)


def _iterated(
    table: Crosstab,
    sides: tuple[Side, Side],
    method: str,
    start: Any,
    limits: tuple[float, int],
    seed: int,
    best: Modes,
    notes: list[str],
) -> Modes:
    random = np.random.default_rng(seed).normal(size=(sides[0].size, best.f.shape[1]))
    first = random if start is None else np.hstack([_start(start, sides[0]), random])
    step = _STEPS[method]
    found = spectrum.iterate(table.counts, *sides, step, first[:, : random.shape[1]], *limits)
    if start is None or not found.converged:
        return found
    if np.all(found.values > best.values[: len(found.values)] - max(1e-6, 100 * limits[0])):
        return found
    notes.append(
        f"`start` has no part in a stronger mode, and stalled at {found.values[0]:.6g}. "
        "The iteration went on from a random start. Leave `start` out to begin there."
    )
    again = spectrum.iterate(table.counts, *sides, step, random, *limits)
    return replace(again, steps=found.steps + again.steps)


def _start(given: Any, side: Side) -> Floats:
    try:
        f = np.asarray(given, float)
    except (TypeError, ValueError):
        f = np.zeros(0)
    if f.ndim not in (1, 2) or len(f) != len(side.counts) or not np.isfinite(f).all():
        raise InputError(f"`start` must give f as {len(side.counts):,} numbers, one a level of x.")
    coordinates = side.coordinates(side.root * f.reshape(len(f), -1))
    if np.abs(coordinates).max() <= 1e-12 * np.abs(f).max():
        raise InputError("`start` is constant, so nothing is left once it is centred. Vary it.")
    return coordinates
