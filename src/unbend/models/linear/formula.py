"""A fitted mean as a spreadsheet formula."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from unbend.bases.polynomial import Polynomial
from unbend.errors import InputError, counted
from unbend.models.linear.inputs import Inputs
from unbend.models.linear.record import Record
from unbend.models.linear.smooth import Smooth
from unbend.models.linear.solution import Solution, to_raw

_SPREADSHEET_1970 = 25569  # the day number of 1970-01-01
_MOST_CANCELLING = 1e3


def formula(solution: Solution, inputs: Inputs, record: Record, cells: Sequence[str]) -> str:
    basis, variables = solution.basis, inputs.schema.variables
    if not cells:
        cells = ["x"] if isinstance(basis, Polynomial | Smooth) else [v.name for v in variables]
    if len(cells) != len(variables):
        raise InputError(
            f"The formula takes {counted(len(variables), 'cell')}: one for each column."
        )
    named = {
        v.name: f"({cell}-{_SPREADSHEET_1970})" if v.kind == "date" else cell
        for v, cell in zip(variables, cells, strict=True)
    }
    x = named[variables[0].name]
    if isinstance(basis, Smooth):
        return "=" + _sum(_pieces(solution, basis, x))
    if isinstance(basis, Polynomial):
        return "=" + _sum(powers(solution, record, x))
    factors = [""] * basis.intercept
    for v, code in inputs.features:
        label = None if code is None else v.labels[code]
        text = (
            '"' + label.replace('"', '""') + '"' if isinstance(label, str) else str(label).upper()
        )
        factors.append(named[v.name] if code is None else f"({named[v.name]}={text})")
    return "=" + _sum(zip(solution.coef, factors, strict=True))


def powers(solution: Solution, record: Record, x: str) -> list[tuple[float, str]]:
    """A polynomial's terms: in x, or about the middle of the data where those would cancel."""
    basis, coef, u = solution.basis, solution.coef, x
    assert isinstance(basis, Polynomial)
    far = (
        np.abs(np.r_[record.low, record.high]).max(keepdims=True) if record.n_rows else np.zeros(1)
    )
    terms = np.abs(coef) @ basis.raw_columns([far])[:, 0]
    if terms > _MOST_CANCELLING * np.abs(record.seen[:2, -2]).max() and basis.size > 1:
        coef = to_raw(replace(basis, centre=0.0)) @ solution.mean
        coef[0] += solution.origin
        u = f"({x}{-basis.centre:+.17g})"
    if u == x:
        factors = ["", x, *(f"{x}^{k}" for k in range(2, basis.degree + 1))][1 - basis.intercept :]
    else:
        factors = ["", u, *(f"{u}^{k}" for k in range(2, basis.size))]
        factors = factors if basis.intercept else [f"{x}*{f}".rstrip("*") for f in factors]
    return list(zip(coef, factors, strict=False))


def _pieces(solution: Solution, basis: Smooth, x: str) -> list[tuple[float, str]]:
    """Each piece adds what it has risen by x, so no large terms cancel."""
    spline, slots = basis.spline, basis.component.features @ solution.coef[1:]
    origin, scale, start, cubics = spline.pieces
    local = np.einsum("kpf,kf->kp", cubics[:-1], slots[start[:-1, None] + np.arange(4)])
    terms = [(solution.coef[0] + local[1, 0], "")]
    for k, (_, first, second, third) in enumerate(local):
        u = f"({x}{-origin[k]:+.17g})*{float(scale[k])!r}"
        if k in (0, len(local) - 1):
            terms.append((first, f"{'MAX' if k else 'MIN'}(0,{u})"))
        else:
            u = f"MAX(0,MIN(1,{u}))"
            terms += [(first, u), (second, f"{u}^2"), (third, f"{u}^3")]
    return terms


def _sum(terms: Iterable[tuple[float, str]]) -> str:
    parts = (f"{float(value)!r}*{factor}".removesuffix("*") for value, factor in terms)
    return "".join(part if part[0] == "-" else "+" + part for part in parts).removeprefix("+")
