"""A table of readings, replicates among them, as the rows that `unbend invert` writes."""

from typing import Any

import numpy as np

from unbend.models.linear.curve import Curve
from unbend.models.linear.inputs import sigmas
from unbend.models.linear.inversion import Inversion
from unbend.models.source import Source, refuse
from unbend.tables.column import Kind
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

    rows = Source(table, kinds).gathered(checked)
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
        readings = np.bincount(which, weights * np.nan_to_num(readings)) / mass
        sigma = np.sqrt(counts / mass) if np.ndim(sigma) else sigma
        labels = [str(rows[by].labels[int(k)]) for k in rows[by].values[np.sort(first)]]
        samples = {by: labels, "replicates": counts.astype(int) * replicates, y: readings}
    found = curve.invert(readings, replicates=counts * replicates, level=level, sigma=sigma)
    x = curve._inputs.schema.variables[0]
    answers = zip(("estimate", "lower", "upper"), found._chosen, strict=True)
    columns = {
        f"{x.name}_{name}": x.decode(np.where(np.isinf(at) & (x.kind == "date"), np.nan, at))
        for name, at in answers
    }
    return found, samples, columns | {f"{x.name}_note": [" ".join(n) or None for n in found._notes]}
