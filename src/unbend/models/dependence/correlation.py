"""`maximal_correlation`: count the pairs, then find the table's modes."""

from functools import partial
from typing import Any

import numpy as np

from unbend.arguments import one_of, positive, whole
from unbend.arrays import Floats
from unbend.dependence import neighbours, spectrum
from unbend.dependence.correlation import History, inference, top_mode
from unbend.dependence.crosstab import SAMPLE_ROWS, Crosstab, SurveyedColumns
from unbend.dependence.margins import Margin, smoothed
from unbend.errors import InputError, counted, warn
from unbend.limits import MOST_PAIR_LEVELS
from unbend.models.dependence.counts import read_counts
from unbend.models.dependence.pair import MaximalCorrelation
from unbend.passes.threads import serial_blas
from unbend.summaries.crosstab import disconnected_blocks, rare_levels
from unbend.tables.codes import surveyed
from unbend.tables.roles import pair_table, with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.usable import ROUNDING, unusable
from unbend.tables.weights import weighed


def maximal_correlation(
    x: Any = None,
    y: Any = None,
    *,
    data: Any = None,
    counts: Any = None,
    modes: int = 1,
    categorical: bool | tuple[bool, bool] = False,
    weights: Any = None,
    relative_weights: bool | None = None,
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
        weights, relative_weights: As in `fit`.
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
    tol, max_iter = positive("tol", tol, zero=True), whole("max_iter", max_iter, 1)
    method = one_of("method", method, ("auto", "svd", "power", "ace"))
    iterated = method in ("power", "ace")  # they take the same steps
    if start is not None and not iterated:
        raise InputError("`start` is for an iteration. Give method='power' or method='ace' too.")
    if counts is None and (x is None or y is None):
        raise InputError("Give two columns as `x` and `y`, or a table as `counts=`.")
    if counts is not None and any(given is not None for given in (x, y, data, weights)):
        raise InputError("`counts` stands in place of x, y, `data` and `weights`. Give one form.")
    with serial_blas():
        if counts is None:
            columns, names = _surveyed(x, y, data, categorical, weights, relative_weights, seed)
            (table,) = columns.crosstabs([names])
            plotted = columns.plotted(*names)
            source, n_rows = columns.source, columns.survey.n_rows
            notes, remarks = source.notes(columns.survey), source.reading.remarks
            inflations = neighbours.inflations(columns, [names])
            remarks, inflation = (
                remarks + neighbours.remarks(inflations),
                inflations.get(names, 1.0),
            )
            n_dropped = source.table.n_rows - n_rows
        else:
            table, n_rows, notes, remarks = read_counts(counts)
            n_dropped, plotted, inflation = 0, None, 1.0
        _check_size(table, modes)
        margins = smoothed(table.counts, *table.margins(modes), modes)
        solution = best = spectrum.decompose(table.counts, *margins, modes, seed)
        if iterated:
            run = partial(spectrum.iterate, table.counts, *margins, tol, max_iter)
            first = None if start is None else _start_coordinates(start, margins[0])
            solution, stalled = spectrum.iterate_to_best(run, first, best, tol, seed)
            if stalled is not None:
                notes.append(
                    f"`start` has no part in a stronger mode, and stalled at {stalled:.6g}. "
                    "The iteration went on from a random start. Leave `start` out to begin there."
                )
        solution = spectrum.oriented(solution, *margins)
        pvalue = strength = None
        if n_rows:
            top = top_mode(table, seed) if modes > 1 and "bins" in table.scales else best
            pvalue, strength = inference(table, top, seed, inflation=inflation)
            notes += rare_levels(table.x, table.totals[0]) + rare_levels(table.y, table.totals[1])
    if not solution.converged:
        remedy = "Raise `max_iter`, or use method='svd'" if iterated else "Pool some levels"
        notes.append(
            "The iteration has not converged, so rho may be too low, and f and g may mix modes of "
            f"nearly equal strength. {remedy}."
        )
    notes += disconnected_blocks(table, best.values[0])
    warn(notes)
    return MaximalCorrelation(
        table=table,
        spectrum=solution.values[:modes],
        scores=(solution.f, solution.g),
        method="svd" if method == "auto" else method,
        converged=solution.converged,
        history=History(*map(np.array, zip(*solution.steps, strict=True))),
        independence=pvalue.value if pvalue else None,
        strength=strength,
        plotted=plotted,
        n_rows=n_rows,
        n_dropped=n_dropped,
        warnings=notes,
        remarks=remarks,
    )


def _surveyed(
    x: Any, y: Any, data: Any, categorical: Any, weights: Any, relative: Any, seed: int
) -> tuple[SurveyedColumns, tuple[str, str]]:
    flags = categorical if isinstance(categorical, tuple | list) else [categorical] * 2
    if len(flags) != 2 or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise InputError("`categorical` must be True, False, or a pair of them for x and y.")
    table, *names = pair_table(x, y, data)
    table, roles = with_roles(table, x=names[0], y=names[1], weights=weights)
    kinds = {k: "level" if flag else table.kind(k) for k, flag in zip(names, flags, strict=True)}
    if weights is not None:
        kinds[roles["weights"]] = "number"
    source = weighed(Source(table, kinds, Screen(tuple(names), roles.get("weights"))), relative)
    source, survey = surveyed(source, seed, MOST_PAIR_LEVELS, SAMPLE_ROWS)
    if survey.n_rows < 2:
        raise InputError(
            f"Too few rows: {counted(survey.n_rows, 'row')} with both {names[0]!r} and "
            f"{names[1]!r}. Give at least 2."
        )
    sample = survey.sample
    for name in names:
        if survey.tallies[name].levels is None:
            raise InputError(
                f"{name!r} has more levels than the limit of {MOST_PAIR_LEVELS:,}. Pool some."
            )
        if unusable(name, survey, sample, source.screen, missing_counts=False) == ROUNDING:
            raise InputError(f"{name!r} {ROUNDING}, so it has no correlation. Choose another.")
    return SurveyedColumns.of(source, survey, sample, names), (names[0], names[1])


def _check_size(table: Crosstab, modes: int) -> None:
    if not table.varies:
        name = table.x.name if table.counts.shape[0] < 2 else table.y.name
        raise InputError(f"{name!r} is constant, so it has no correlation. Choose another.")
    if modes > (most := min(table.counts.shape) - 1):
        raise InputError(
            f"This pair has only {counted(most, 'mode')}, one fewer than its smaller side has "
            f"levels, and `modes` asks for {modes}. Ask for fewer."
        )


def _start_coordinates(given: Any, x: Margin) -> Floats:
    try:
        f = np.asarray(given, float)
    except (TypeError, ValueError):
        f = np.zeros(0)
    if f.ndim not in (1, 2) or len(f) != len(x.counts) or not np.isfinite(f).all():
        raise InputError(f"`start` must give f as {len(x.counts):,} numbers, one a level of x.")
    coordinates = x.coordinates(x.root * f.reshape(len(f), -1))
    if np.abs(coordinates).max() <= 1e-12 * np.abs(f).max():  # only rounding is left
        raise InputError("`start` is constant, so nothing is left once it is centred. Vary it.")
    return coordinates
