"""Inverse prediction: from readings back to x, one by one or as a table with replicates."""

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
from unbend.curves.design import sigmas
from unbend.curves.diagnostics import FALSE_ALARMS
from unbend.curves.fit import Fit
from unbend.curves.prediction import TYPICAL_SIGMA
from unbend.curves.regression import Regression
from unbend.curves.tangent import Tangent
from unbend.errors import InputError, counted, listed, warn
from unbend.predictive.student import Predictive
from unbend.solve.inverse_prediction import ROUNDING, Region, on_curve, on_line
from unbend.tables.source import Source, refuse
from unbend.tables.variable import Variable

Columns = dict[str, Any]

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

    regression: Regression
    level: float
    readings: Floats
    regions: list[Region]
    chosen: Floats  # estimate, lower and upper, by readings
    notes: list[list[str]]
    warnings: list[str]
    remarks: list[str] = field(default_factory=list)

    def as_x(self, values: Any) -> Any:
        x = self.regression.design.schema.variables[0]
        return x.decode(np.where(np.isinf(values), np.nan, values)) if x.kind == "date" else values


def invert(regression: Regression, given: Any, repeats: Any, level: float, sigma: Any) -> Unknowns:
    regression.require_noise()
    fit, statistics, warnings = regression.fit, regression.statistics, []
    reach = float(Predictive(np.zeros(1), np.ones(1), fit.dof).ppf(tails(level)[1])[0])
    y = Variable("y", "number").read(given)
    if all(each is None for each in regression.sigma_for(sigma, [])):
        warnings.append(TYPICAL_SIGMA)
    sigma = _for_each("sigma", regression.typical_sigma if sigma is None else sigma, y)
    noise = regression.noise_variance(y, sigma) / (repeats := _for_each("replicates", repeats, y))
    basis, low, high = fit.basis, statistics.low[0], statistics.high[0]
    if isinstance(basis, Polynomial) and basis.degree == 0:
        raise InputError(
            "The curve is flat (degree 0), so a reading says nothing of x. Fit degree 1."
        )
    if isinstance(basis, Polynomial) and basis.degree == 1 and not fit.rivals:
        found = [_on_line(fit, basis, *each, reach) for each in zip(y, noise, strict=True)]
    elif low < high:
        onward = isinstance(basis, Tangent) and is_calibration(regression)
        found = on_curve(lambda x: fit.at([x]), low, high, y, noise, reach, onward)
    else:
        raise InputError("The curve has no range of x to search yet. Give it rows with `update`.")

    chosen, notes = np.full((3, len(y)), np.nan), [list[str]() for _ in y]
    middle = np.median(statistics.sample[:, 0]) if statistics.n_rows else 0.0
    for k in np.flatnonzero(~np.isnan(y)):
        roots, intervals = found[k]
        if not len(roots):
            notes[k].append("beyond")
            if isinstance(basis, Tangent) and len(intervals) == 1:  # as for a faint sample
                chosen[1:, k] = intervals[0]
            continue
        root = roots[np.abs(roots - middle).argmin()]
        nearest = min(intervals or [(root, root)], key=lambda at: max(at[0] - root, root - at[1]))
        chosen[:, k] = root, *nearest
        notes[k] += ["extrapolated"] * bool(max(low - root, root - high) > ROUNDING * (high - low))
        notes[k] += ["ambiguous"] * (max(len(roots), len(intervals)) > 1)
        notes[k] += ["unbounded"] * bool(np.isinf(intervals).any())
    if is_calibration(regression):
        _note_limits(Limits(regression, level, repeats, sigma), y, chosen[0], notes)
    for note, text in _NOTES.items():
        if which := [k for k, its in enumerate(notes) if note in its]:
            more = f" (and {len(which) - 1:,} more)" * (len(which) > 1)
            warnings.append(f"The reading {y[which[0]]:g}{more} is {text}")
    warn(warnings)
    kept = deepcopy(regression)  # a later update may write to the original
    return Unknowns(kept, level, y, found, chosen, notes, warnings)


def _note_limits(limits: Limits, y: Floats, x: Floats, notes: list[list[str]]) -> None:
    """A reading past the blank has no x, and one near the top may be as vague as a faint one."""
    high = limits.regression.statistics.high[0]
    blank, top = limits.regression.fit.alone([np.array([0, high])])[0]
    share = (y - blank) / (top - blank)
    _, detected, measured = limits.margins(np.nan_to_num(x).clip(0)) > 0
    for k in np.flatnonzero((share < 0.5) & ~(detected & measured)):
        notes[k].append("below-quantitation" if detected[k] else "below-detection")


def _on_line(fit: Fit, basis: Polynomial, y: float, noise: float, reach: float) -> Region:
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
    curve: Regression, table: Table, y: str, by: str | None, repeats: int, level: float, sigma: Any
) -> tuple[Unknowns, Columns, Columns]:
    """The unknowns, the samples if rows were grouped `by` a column, and the answers' columns."""
    table = curve.design.schema.table(table)
    if sigma is None and curve.design.sigma in table.names:
        sigma = curve.design.sigma
    kinds: dict[str, Kind] = {y: "number"}
    kinds |= {sigma: "number"} if isinstance(sigma, str) else {}
    kinds |= {by: "level"} if by else {}

    def checked(chunk: Chunk) -> Chunk:
        read = chunk.take(~np.isnan(chunk[y].values))
        if by:
            refuse(read, np.isnan(read[by].values), f"Column {by!r} is empty", "Name the sample.")
        if isinstance(sigma, str):
            sigmas(read, sigma, None)
        return chunk.take(~np.isnan(chunk[by].values)) if by else chunk

    source = Source(table, kinds)
    rows, notes = source.gathered(checked), source.notes()
    readings, samples, counts = rows[y].values, {}, np.ones(len(rows))
    if isinstance(sigma, str):
        sigma = rows[sigma].values
    if by:
        _, first, which = np.unique(rows[by].values, return_index=True, return_inverse=True)
        which, read = first.argsort().argsort()[which], ~np.isnan(readings)  # in the file's order
        weights = np.where(read, sigma**-2.0 if np.ndim(sigma) else 1.0, 0)
        counts, mass = (np.bincount(which, each).astype(float) for each in (read, weights))
        mass[mass == 0] = np.nan
        each, readings = readings, np.bincount(which, weights * np.nan_to_num(readings)) / mass
        squares = np.bincount(which, weights * np.nan_to_num(each - readings[which]) ** 2)
        squares = squares / (1.0 if np.ndim(sigma) else (sigma or curve.typical_sigma) ** 2)
        squares = squares * curve.fit.variance / curve.noise_variance(readings, 1.0)
        sigma = np.sqrt(counts / mass) if np.ndim(sigma) else sigma
        labels = [str(rows[by].labels[int(k)]) for k in rows[by].values[np.sort(first)]]
        samples = {by: labels, "replicates": counts.astype(int) * repeats, y: readings}
        notes += _scattered(curve, labels, squares * repeats, counts)
    warn(notes)
    found = invert(curve, readings, counts * repeats, level, sigma)
    found = replace(found, warnings=notes + found.warnings, remarks=source.reading.remarks)
    x = curve.design.names[0]
    answers = [*map(found.as_x, found.chosen), [" ".join(its) or None for its in found.notes]]
    names = [f"{x}_{name}" for name in ("estimate", "lower", "upper", "note")]
    return found, samples, dict(zip(names, answers, strict=True))


def _scattered(curve: Regression, labels: list[str], squares: Any, counts: Floats) -> list[str]:
    """An F test of each sample's squares about its mean, in units of sigma², against the noise."""
    dof = np.maximum(counts - 1, 1)
    noise_dof = min(curve.fit.dof, 1e9)  # fdtrc needs a finite number
    chance = fdtrc(dof, noise_dof, squares / dof / curve.fit.variance)
    odd = [name for name, p in zip(labels, chance, strict=True) if p < FALSE_ALARMS / len(labels)]
    if not odd:
        return []
    return [
        f"The replicates of {listed(odd)} disagree by more than the curve's noise allows, so the "
        "interval is too narrow. Check those readings."
    ]
