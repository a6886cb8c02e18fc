"""A fitted mean as a spreadsheet formula."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from unbend.bases.expression import Node
from unbend.bases.polynomial import Polynomial
from unbend.curves.fit import Fit, to_raw
from unbend.curves.regression import Regression, powers_of
from unbend.curves.spline import SplineBasis
from unbend.curves.tangent import Tangent
from unbend.errors import InputError, counted
from unbend.tables.variable import Variable

_SPREADSHEET_1970 = 25569  # the day number of 1970-01-01
_MOST_CANCELLING = 1e3  # terms this many times the target lose three of its digits
_BINDING = {"negative": 0, "+": 1, "-": 1, "*": 2, "/": 2, "^": 3}
_SPELLED = {"log": "LN({})", "log2": "LOG({},2)"}
_RESERVED = re.compile(r"TRUE|FALSE|[A-Z]{1,3}0*[1-9]\d*", re.IGNORECASE)  # CO2 is a cell's address


def formula(regression: Regression, cells: Sequence[str]) -> str:
    fit, design = regression.fit, regression.design
    basis, variables = fit.basis, design.schema.variables
    bare = design.schema.array_width  # then x0, x1 and so on are our own placeholders
    names = [v.name if bare else _reference(v.name) for v in variables]
    cells = cells or (["x"] if regression.is_curve else names)
    if len(cells) != len(variables):
        wanted = counted(len(variables), "cell")
        raise InputError(f"The formula takes {wanted}: one for each column.")
    named = {
        v.name: f"({cell}-{_SPREADSHEET_1970})" if v.kind == "date" else cell
        for v, cell in zip(variables, cells, strict=True)
    }
    x = named[variables[0].name]
    if isinstance(basis, Tangent):
        numbers = {
            k: Node("number", value=own) for k, own in zip(basis.law.names, fit.coef, strict=True)
        }
        return "=" + _written(basis.law.tree, numbers | {basis.law.x: Node("name", value=x)})
    if isinstance(basis, SplineBasis):
        return "=" + _sum(_pieces(fit, basis, x))
    if isinstance(basis, Polynomial):
        return "=" + _sum(powers(regression, x))
    factors = [""] * basis.intercept
    for v, code in design.features:
        factors.append(named[v.name] if code is None else _indicator(named[v.name], v, code))
    return "=" + _sum(zip(fit.coef, factors, strict=True))


def _written(node: Node, values: Mapping[str, Node], least: int = 0) -> str:
    """In brackets if it binds less tightly than `least`. A spreadsheet reads -x^2 as (-x)^2, and
    a^b^c as (a^b)^c, so those get brackets too.
    """
    node = values.get(node.value, node) if node.op == "name" else node
    binding = _BINDING.get(node.op, 4)
    match node.op:
        case "name":
            text, binding = node.value, 4 * bool(re.fullmatch(r"[\w$.]+|\([^()]*\)", node.value))
        case "number":
            text, binding = repr(float(node.value)), 4 * (node.value >= 0)
        case "negative":
            text = "-" + _written(node.args[0], values, 4)
        case "+" | "-" | "*" | "/" | "^":
            left, right = node.args
            text = (
                _written(left, values, binding + (node.op == "^"))
                + node.op
                + _written(right, values, binding + 1)
            )
        case _:
            inner = ",".join(_written(arg, values) for arg in node.args)
            text = _SPELLED.get(node.op, node.op.upper() + "({})").format(inner)
    return f"({text})" if binding < least else str(text)


def _reference(name: str) -> str:
    """A plain name as it is. Any other would be run, so it is quoted as a table's column."""
    if re.fullmatch(r"[^\W\d][\w.]*", name) and not _RESERVED.fullmatch(name):
        return name
    return "[@[" + re.sub(r"[][#'@]", r"'\g<0>", name) + "]]"


def _indicator(cell: str, column: Variable, code: int) -> str:
    label = column.labels[code]
    if not isinstance(label, str):
        return f"({cell}={str(label).upper()})"
    text = '"' + label.replace('"', '""') + '"'
    return f"EXACT({cell},{text})" if _case_matters(column.labels) else f"({cell}={text})"


@lru_cache(maxsize=1)  # a column's levels come one after another
def _case_matters(labels: tuple[Any, ...]) -> bool:
    """Whether a spreadsheet's =, which ignores case, would confuse two of the levels."""
    return len({str(label).casefold() for label in labels}) < len(labels)


def powers(regression: Regression, x: str) -> list[tuple[float, str]]:
    """A polynomial's terms: in x, or about the middle of the data where those would cancel."""
    fit, basis, statistics = regression.fit, regression.fit.basis, regression.statistics
    assert isinstance(basis, Polynomial)
    coef, factors = fit.coef, [""] * basis.intercept + powers_of(x, basis.degree)
    far, largest, _ = np.abs(statistics.seen[:2]).max(axis=0) if statistics.n_rows else np.zeros(3)
    terms = np.abs(coef) @ basis.raw_columns([np.array([far])])[:, 0]
    if statistics.n_rows and terms > _MOST_CANCELLING * largest and basis.size > 1:
        coef = to_raw(replace(basis, centre=0.0)) @ fit.mean
        coef[0] += fit.origin
        factors = ["", *powers_of(f"({x}{-basis.centre:+.17g})", basis.size - 1)]
        factors = factors if basis.intercept else [f"{x}*{f}".rstrip("*") for f in factors]
    return list(zip(coef, factors, strict=True))


def _pieces(fit: Fit, basis: SplineBasis, x: str) -> list[tuple[float, str]]:
    """Each piece adds what it has risen by x, so no large terms cancel."""
    spline, slots = basis.spline, basis.features @ fit.coef[1:]
    origin, scale, start, cubics = spline.pieces
    local = np.einsum("kpf,kf->kp", cubics[:-1], slots[start[:-1, None] + np.arange(4)])
    terms = [(fit.coef[0] + local[1, 0], "")]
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
