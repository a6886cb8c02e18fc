"""A table of readings, replicates among them, as the rows that `unbend invert` writes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from unbend.arrays import Floats
from unbend.curves.design import sigmas
from unbend.curves.diagnostics import FALSE_ALARMS
from unbend.curves.inversion import Unknowns, invert
from unbend.curves.regression import Regression
from unbend.errors import listed, warn
from unbend.tables.column import Kind
from unbend.tables.source import Source, refuse
from unbend.tables.table import Chunk, Table

Columns = dict[str, Any]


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
