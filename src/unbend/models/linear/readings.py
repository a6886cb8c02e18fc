"""A table of readings, replicates among them, as the rows that `unbend invert` writes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from unbend.arrays import Floats
from unbend.errors import listed, warn
from unbend.models.linear.curve import Curve
from unbend.models.linear.inputs import sigmas
from unbend.models.linear.inversion import Inversion
from unbend.tables.column import Kind
from unbend.tables.source import Source, refuse
from unbend.tables.table import Chunk, Table

Columns = dict[str, Any]


def invert_table(
    curve: Curve, table: Table, y: str, by: str | None, replicates: int, level: float, sigma: Any
) -> tuple[Inversion, Columns, Columns]:
    """The inversion, the samples if rows were grouped `by` a column, and the answers' columns."""
    table = curve._inputs.schema.table(table)
    if sigma is None and curve._inputs.sigma in table.names:
        sigma = curve._inputs.sigma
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
        counts, mass = (
            np.bincount(which, read).astype(float),
            np.bincount(which, weights).astype(float),
        )
        mass[mass == 0] = np.nan
        each, readings = readings, np.bincount(which, weights * np.nan_to_num(readings)) / mass
        squares = np.bincount(which, weights * np.nan_to_num(each - readings[which]) ** 2)
        squares = squares / (1.0 if np.ndim(sigma) else (sigma or curve._typical_sigma) ** 2)
        sigma = np.sqrt(counts / mass) if np.ndim(sigma) else sigma
        labels = [str(rows[by].labels[int(k)]) for k in rows[by].values[np.sort(first)]]
        samples = {by: labels, "replicates": counts.astype(int) * replicates, y: readings}
        notes += _scattered(curve, labels, squares * replicates, counts)
    warn(notes)
    found = curve.invert(readings, replicates=counts * replicates, level=level, sigma=sigma)
    found = replace(found, warnings=notes + found.warnings, remarks=source.reading.remarks)
    x = curve._inputs.names[0]
    columns = {f"{x}_{name}": getattr(found, name) for name in ("estimate", "lower", "upper")}
    return found, samples, columns | {f"{x}_note": [" ".join(n) or None for n in found._notes]}


def _scattered(curve: Curve, labels: list[str], squares: Any, counts: Floats) -> list[str]:
    """An F test of each sample's squares about its mean, in units of sigma², against the noise."""
    dof = np.maximum(counts - 1, 1)
    chance = fdtrc(dof, min(curve.dof, 1e9), squares / dof / curve._solution.variance)
    if not (
        odd := [label for label, p in zip(labels, chance, strict=True) if p < 1e-3 / len(labels)]
    ):
        return []
    return [
        f"The replicates of {listed(odd)} disagree by more than the curve's noise allows, so the "
        "interval is too narrow. Check those readings."
    ]
