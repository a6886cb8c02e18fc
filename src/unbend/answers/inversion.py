"""Inverse prediction: from readings back to x, one by one or as a table with replicates."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from unbend.answers.detection import Limits, is_calibration
from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.columns.column import Kind
from unbend.columns.table import Chunk, Table
from unbend.driver.conjugate.posterior import CurvePosterior
from unbend.driver.nonlinear import Tangent
from unbend.errors import InputError, counted, listed, warn
from unbend.fitting.curves.cautions import FALSE_ALARMS
from unbend.fitting.curves.prediction import TYPICAL_SIGMA
from unbend.fitting.curves.state import CurveState
from unbend.frames.features import sigmas
from unbend.solve import student
from unbend.solve.inverse_prediction import ROUNDING, Region, on_curve, on_line
from unbend.tables.source import Source, refuse
from unbend.tables.variable import Variable

Columns = dict[str, Any]

_MOST_WARNINGS = 10  # that are raised for many curves; `warnings` has them all
_NOTES = {
    "beyond": "beyond the curve over the range of the data, so there is no estimate. "
    "Calibrate over a wider range, or bring the sample into this one.",
    "extrapolated": "outside the range of the data, so the curve is extrapolated.",
    "ambiguous": "matched by several separate values of x. The estimate and interval are for "
    "the one nearest the middle of the data; `roots` and `intervals` list them all.",
    "unbounded": "matched by an unbounded interval: the curve is too flat or too uncertain there.",
    "below-detection": "below the detection limit, so its x cannot be told from 0 with any "
    "certainty. `detection_limits` gives the limits.",
}


@dataclass(frozen=True)
class Unknowns:
    """What a curve says of the x behind each reading."""

    state: CurveState
    level: float
    readings: Floats
    regions: list[Region]
    chosen: Floats  # estimate, lower and upper, by readings
    notes: list[list[str]]
    warnings: list[str]
    remarks: list[str] = field(default_factory=list)
    curves: list[str] | None = None  # each reading's, if they were read from several

    def as_x(self, values: Any) -> Any:
        x = self.state.features.schema.variables[0]
        return x.decode(np.where(np.isinf(values), np.nan, values)) if x.kind == "date" else values


def invert(state: CurveState, given: Any, repeats: Any, level: float, sigma: Any) -> Unknowns:
    warn((unknowns := _inverted(state, given, repeats, level, sigma)).warnings)
    return unknowns


def invert_each(
    curves: Sequence[str],
    state_of: Callable[[str], CurveState | None],
    given: Any,
    repeats: Any,
    level: float,
    sigma: Any,
) -> Unknowns:
    """Read each reading from its own curve. `state_of` gives None for a label that has none."""
    y = Variable("y", "number").read(given)
    if len(curves) != len(y):
        raise InputError(f"`by` has {len(curves)} labels for {counted(len(y), 'reading')}.")
    repeats, sigma = (
        _for_each("replicates", repeats, y),
        sigma if sigma is None else _for_each("sigma", sigma, y),
    )
    regions: list[Region] = [(np.zeros(0), []) for _ in y]
    chosen, notes = np.full((3, len(y)), np.nan), [["no-curve"] for _ in y]
    labels, codes = np.unique(np.array(curves, str), return_inverse=True)
    states, warnings = [state_of(label) for label in labels.tolist()], []
    for code, state in enumerate(states):
        some = np.flatnonzero(codes == code)
        if state is None:
            warnings.append(f"{curves[some[0]]!r} has no curve, so its readings have no estimate.")
            continue
        part = _inverted(
            state, y[some], repeats[some], level, sigma if sigma is None else sigma[some]
        )
        chosen[:, some] = part.chosen
        warnings += [f"On the curve of {curves[some[0]]!r}: {text}" for text in part.warnings]
        for k, region, its in zip(some, part.regions, part.notes, strict=True):
            regions[k], notes[k] = region, its
    if (first := next(filter(None, states), None)) is None:
        raise InputError(
            f"None of the labels {listed(labels.tolist())} has a curve. Check their spelling."
        )
    warn(warnings[:_MOST_WARNINGS])
    return Unknowns(first, level, y, regions, chosen, notes, warnings, curves=[*curves])


def _inverted(state: CurveState, given: Any, repeats: Any, level: float, sigma: Any) -> Unknowns:
    state.require_noise()
    check_one_input(state, "`invert`")
    tails(level)
    fit, warnings = state.posterior, []
    reach = student.critical_value(level, fit.dof)
    y = Variable("y", "number").read(given)
    if all(source is None for source in state.sigma_for(sigma, [])):
        warnings.append(TYPICAL_SIGMA)
    sigma = _for_each("sigma", state.typical_sigma if sigma is None else sigma, y)
    noise = state.noise_variance(y, sigma) / (repeats := _for_each("replicates", repeats, y))
    basis, low, high = fit.basis, *state.ranges[:, 0]
    if isinstance(basis, Polynomial) and basis.degree == 0:
        raise InputError(
            "The curve is flat (degree 0), so a reading says nothing of x. Fit degree 1."
        )
    if isinstance(basis, Polynomial) and basis.degree == 1 and not fit.rivals:
        regions = [_on_line(fit, basis, *reading, reach) for reading in zip(y, noise, strict=True)]
    elif low < high:
        onward = isinstance(basis, Tangent) and is_calibration(state)
        regions = on_curve(lambda x: fit.sides([x]), low, high, y, noise, reach, onward)
    else:
        raise InputError("The curve has no range of x to search yet. Give it rows with `update`.")

    chosen, notes = np.full((3, len(y)), np.nan), [list[str]() for _ in y]
    middle = np.median(state.sample.x[state.features.names[0]]) if state.n_rows else 0.0
    for k in np.flatnonzero(~np.isnan(y)):
        roots, intervals = regions[k]
        if not len(roots):
            notes[k].append("beyond")
            if isinstance(basis, Tangent) and len(intervals) == 1:  # as for a faint sample
                chosen[1:, k] = intervals[0]
            continue
        root = roots[np.abs(roots - middle).argmin()]
        nearest = min(intervals or [(root, root)], key=lambda at: max(at[0] - root, root - at[1]))
        chosen[:, k] = root, *nearest
        applies = {
            "extrapolated": max(low - root, root - high) > ROUNDING * (high - low),
            "ambiguous": max(len(roots), len(intervals)) > 1,
            "unbounded": np.isinf(intervals).any(),
        }
        notes[k] = [note for note in applies if applies[note]]
    if is_calibration(state):
        _note_limits(Limits(state, level, repeats, sigma), y, chosen[0], notes)
    for note, text in _NOTES.items():
        if which := [k for k, its in enumerate(notes) if note in its]:
            more = f" (and {len(which) - 1:,} more)" if which[1:] else ""
            warnings.append(f"The reading {y[which[0]]:g}{more} is {text}")
    kept = deepcopy(state)  # a later update may write to the original
    return Unknowns(kept, level, y, regions, chosen, notes, warnings)


def check_one_input(state: CurveState, what: str) -> None:
    if not state.has_one_input:
        raise InputError(
            f"{what} needs a curve in one column, and this law has {listed(state.features.names)}. "
            "Give `invert` a `column`, and the others in `given`."
        )


def _note_limits(limits: Limits, y: Floats, x: Floats, notes: list[list[str]]) -> None:
    """A reading past the blank has no x, and one near the top may be as vague as a faint one."""
    high = limits.state.ranges[1, 0]
    blank, top = limits.state.posterior.curve([np.array([0, high])])
    share = (y - blank) / (top - blank)
    _, detected, measured = limits.margins(np.nan_to_num(x).clip(0)) > 0
    for k in np.flatnonzero((share < 0.5) & ~(detected & measured)):
        notes[k].append("below-quantitation" if detected[k] else "below-detection")


def _on_line(
    fit: CurvePosterior, basis: Polynomial, y: float, noise: float, reach: float
) -> Region:
    if np.isnan(y):
        return np.zeros(0), []
    zero = int(not basis.intercept)
    line, root = np.pad(fit.mean, (zero, 0)), np.pad(fit.root, [(zero, 0), (0, 0)])
    covariance = fit.variance * root @ root.T
    roots, intervals = on_line(line, covariance, y - fit.origin, noise, reach)
    centre, radius = (basis.centre, basis.radius) if basis.intercept else (0.0, 1.0)
    ends = [(float(centre + radius * a), float(centre + radius * b)) for a, b in intervals]
    return centre + radius * roots, ends


def _for_each(name: str, given: Any, y: Floats) -> Floats:
    values = Variable(name, "number").read(given)
    if len(values) not in (1, len(y)):
        raise InputError(f"`{name}` has {len(values)} values for {counted(len(y), 'reading')}.")
    values = np.broadcast_to(values, len(y))
    if not np.all((values >= 1 if name == "replicates" else values > 0) | np.isnan(y)):
        raise InputError(f"`{name}` must be {'1 or more' if name == 'replicates' else 'above 0'}.")
    return values


def invert_table(
    curve: CurveState,
    table: Table,
    y: str,
    by: str | None,
    repeats: int,
    level: float,
    sigma: Any,
    among: tuple[str, Callable[[str], CurveState | None]] | None = None,
) -> tuple[Unknowns, Columns, Columns]:
    """Return the unknowns, the samples if rows are grouped `by` a column, and the answers.

    `among` is the column that names each row's curve, and the function that gives that curve. A
    sample is then its rows on one curve.
    """
    plate, by = among[0] if among else None, None if among and by == among[0] else by
    table = curve.features.schema.table(table)
    if sigma is None and curve.features.sigma in table.names:
        sigma = curve.features.sigma
    kinds: dict[str, Kind] = {y: "number"}
    kinds |= {sigma: "number"} if isinstance(sigma, str) else {}
    kinds |= {name: "level" for name in (by, plate) if name}

    def checked(chunk: Chunk) -> Chunk:
        read = chunk.take(~np.isnan(chunk[y].values))
        if by:
            refuse(read, np.isnan(read[by].values), f"Column {by!r} is empty", "Name the sample.")
        if isinstance(sigma, str):
            sigmas(read, sigma)
        return chunk.take(~np.isnan(chunk[by].values)) if by else chunk

    source = Source(table, kinds)
    rows, notes = source.gathered(checked), source.notes()
    readings, samples, counts = rows[y].values, {}, np.ones(len(rows))
    if isinstance(sigma, str):
        sigma = rows[sigma].values
    curves = rows[plate].texts() if plate else []
    if by:
        keys = rows[by].values + len(rows[by].labels) * (
            np.nan_to_num(rows[plate].values, nan=-1) if plate else 0
        )
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        which, read = first.argsort().argsort()[which], ~np.isnan(readings)  # in the file's order
        weights = np.where(read, sigma**-2.0 if np.ndim(sigma) else 1.0, 0)
        counts, mass = (np.bincount(which, column).astype(float) for column in (read, weights))
        mass[mass == 0] = np.nan
        singles, readings = readings, np.bincount(which, weights * np.nan_to_num(readings)) / mass
        squares = np.bincount(which, weights * np.nan_to_num(singles - readings[which]) ** 2)
        squares = squares / (1.0 if np.ndim(sigma) else (sigma or curve.typical_sigma) ** 2)
        squares = squares * curve.posterior.variance / curve.noise_variance(readings, 1.0)
        sigma = np.sqrt(counts / mass) if np.ndim(sigma) else sigma
        labels = [str(rows[by].labels[int(k)]) for k in rows[by].values[np.sort(first)]]
        samples = {by: labels, "replicates": counts.astype(int) * repeats, y: readings}
        notes += _scattered(curve, labels, squares * repeats, counts)
        if plate:
            curves = [curves[k] for k in np.sort(first)]
            samples = {plate: curves} | samples
    warn(notes)
    asked = readings, counts * repeats, level, sigma
    unknowns = invert_each(curves, among[1], *asked) if among else invert(curve, *asked)
    unknowns = replace(
        unknowns, warnings=notes + unknowns.warnings, remarks=table.reading(kinds).remarks
    )
    x = curve.features.names[0]
    answers = [
        *map(unknowns.as_x, unknowns.chosen),
        [" ".join(its) or None for its in unknowns.notes],
    ]
    names = [f"{x}_{name}" for name in ("estimate", "lower", "upper", "note")]
    return unknowns, samples, dict(zip(names, answers, strict=True))


def _scattered(curve: CurveState, labels: list[str], squares: Any, counts: Floats) -> list[str]:
    """An F test of each sample's squares about its mean, in units of sigma², against the noise."""
    dof = np.maximum(counts - 1, 1)
    noise_dof = min(curve.posterior.dof, 1e9)  # fdtrc needs a finite number
    chance = fdtrc(dof, noise_dof, squares / dof / curve.posterior.variance)
    odd = [name for name, p in zip(labels, chance, strict=True) if p < FALSE_ALARMS / len(labels)]
    if not odd:
        return []
    return [
        f"The replicates of {listed(odd)} disagree by more than the curve's noise allows, so the "
        "interval is too narrow. Check those readings."
    ]
