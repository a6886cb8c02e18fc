"""A program as one SELECT that SQLite, DuckDB and PostgreSQL all run.

The steps are worked out in stages on the table's distinct rows, each as its cells' text. Those are
then joined back to the table, so that the result has the table's own columns and none of the steps.
That join may shuffle the rows. Where they are all distinct, their places put them back in order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from textwrap import fill
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.building import Cells, Lookup
from unbend.bases.expression import Node
from unbend.errors import InputError
from unbend.export.program import MISSING, Printer, Program, lookups, spellings
from unbend.tables.variable import Variable

_MOST_COLUMNS = 1600  # in a stage or a table: PostgreSQL's limit
_MOST_JOINS = 40  # in a stage: SQLite's limit is 64
_NUMBER = "CAST({} AS DOUBLE PRECISION)"
_FUNCTIONS = "exp", "sqrt", "abs", "floor", "sin", "cos", "tan", "asin", "acos", "atan"


def _quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise InputError(
            f"SQL cannot hold the null character in {text!r}. Rename it, and fit again."
        )
    return mark + text.replace(mark, 2 * mark) + mark


def _balanced(parts: Sequence[str], op: str = " + ") -> str:
    """Join the parts in bracketed runs, since a database limits an expression's depth."""
    if len(parts) <= 16:
        return op.join(parts)
    runs = [f"({op.join(parts[k : k + 16])})" for k in range(0, len(parts), 16)]
    return _balanced(runs, op)


class _Sql(Printer):
    language = "SQL"
    templates = {name: f"{name.upper()}({{}})" for name in _FUNCTIONS} | {
        "log": "LN({})",
        "log2": "(LN({}) / LN(2e0))",
        "log10": "(LN({}) / LN(10e0))",
        "sinh": "((EXP({0}) - EXP(-({0}))) / 2e0)",
        "cosh": "((EXP({0}) + EXP(-({0}))) / 2e0)",
        "tanh": "(1e0 - 2e0 / (1e0 + EXP(2e0 * ({}))))",
        "^": "POWER({}, {})",
        "min": "CASE WHEN {0} < {1} THEN {0} ELSE {1} END",
        "max": "CASE WHEN {0} < {1} THEN {1} ELSE {0} END",
        "below": "CASE WHEN {} < {} THEN {} ELSE {} END",
        "blank": "NULL",
    }

    def __init__(self, program: Program) -> None:
        self.keys = {v.name: f"k{k}" for k, v in enumerate(program.inputs)}
        self.columns = lookups(program)
        self.tables = {table: f"unbend_table{k}" for k, table in enumerate(self.columns)}
        self.joins: dict[tuple[str, str], str] = {}  # of the stage that is being written

    def number(self, value: Any) -> str:
        """Write it with an exponent, or DuckDB would take it for a decimal of few digits."""
        text = repr(float(value) if abs(value) > 1e-150 else 0.0)
        return text if "e" in text else text.removesuffix(".0") + "e0"

    def joined(self, table: str, on: str) -> str:
        return self.joins.setdefault((table, on), f"j{len(self.joins)}")

    def write_name(self, step: int) -> str:
        return f"s{step}"

    def write_missing(self, column: Variable) -> str:
        return f"CASE WHEN {self.is_missing(column)} THEN 1 ELSE 0 END"

    def is_missing(self, column: Variable) -> str:
        if column.kind == "level":
            return f"{self.keys[column.name]} = ''"
        return f"LOWER(TRIM({self.keys[column.name]})) IN {MISSING!r}"

    def is_valid(self, column: Variable) -> str:
        """Test for a number, a date or a missing value. SQLite would read other text as 0."""
        key = self.keys[column.name]
        number, date = f"LTRIM({key}, '0123456789.+-eE ') = ''", f"{key} LIKE '____-__-__%'"
        return f"({date if column.kind == 'date' else number} OR {self.is_missing(column)})"

    def write_value(self, column: Variable) -> str:
        value = _NUMBER.format(key := self.keys[column.name])
        if column.kind == "date":  # years begin in March, so that a leap day comes last
            year, month, day, hour, minute, second = (
                _NUMBER.format(f"SUBSTR({key} || ' 00:00:00', {at}, {4 if at == 1 else 2})")
                for at in (1, 6, 9, 12, 15, 18)
            )
            early = f"CASE WHEN {month} < 3 THEN 1 ELSE 0 END"
            value = f"FLOOR(365.25e0 * ({year} - {early})) - FLOOR(({year} - {early}) / 100)"
            value += f" + FLOOR(({year} - {early}) / 400) + {day} - 719469"
            value += f" + FLOOR((153 * ({month} + 12 * {early} - 3) + 2) / 5)"
            value += f" + ({hour} + ({minute} + {second} / 60) / 60) / 24"
            zone = f"LTRIM(SUBSTR({key}, 20), '.0123456789 ')"  # such as -04, or +05:30
            hours, minutes = (f"SUBSTR({zone} || ':00', {at}, 2)" for at in (2, 5))
            ahead = f"({_NUMBER.format(hours)} + {_NUMBER.format(minutes)} / 60) / 24"
            value += f" + CASE SUBSTR({zone}, 1, 1) WHEN '+' THEN -{ahead} WHEN '-' THEN {ahead}"
            value += " ELSE 0 END"
        return f"CASE WHEN {self.is_missing(column)} THEN 0 ELSE {value} END"

    def write_level(self, both: tuple[Variable, Lookup]) -> str:
        column, table = both
        alias = self.joined(f"{self.tables[table]}_levels", self.keys[column.name])
        return f"COALESCE({alias}.c0, 0)"

    def write_find(self, table: Lookup, x: Node) -> str:
        def among(low: int, high: int) -> str:
            """Search in runs of ten, since SQLite limits how deep a CASE is."""
            if high == low + 1:
                return str(low)
            ends = [*range(low, high, -(-(high - low) // 10)), high]
            *runs, last = (among(a, b) for a, b in pairwise(ends))
            keys = zip((self.number(table.keys[end]) for end in ends[1:-1]), runs, strict=True)
            tests = "".join(f"WHEN {self(x)} < {key} THEN {run} " for key, run in keys)
            return f"CASE {tests}ELSE {last} END"

        return among(0, len(table.keys))

    def write_cell(self, cells: Cells, row: Node) -> str:
        alias = self.joined(self.tables[cells.table], f"CAST({self(row)} AS INTEGER)")
        return f"{alias}.c{self.columns[cells.table].index(cells)}"

    def write_quadratic(self, table: Lookup, *args: Node) -> str:
        """Sum over a table of M's axes. Written out, the form would take minutes to compile."""
        along = _balanced([f"m.c{k} * {self(arg)}" for k, arg in enumerate(args)])
        return f"(SELECT SUM(m.i * POWER({along}, 2)) FROM {self.tables[table]} AS m)"

    def values(self, name: str, keys: Sequence[str], columns: Any) -> str:
        rows = zip(keys, *map(self.literals, columns), strict=True)
        header = ", ".join(["i", *(f"c{k}" for k in range(len(columns)))])
        body = ",\n".join(f"  ({', '.join(row)})" for row in rows)
        return f"{name}({header}) AS MATERIALIZED (VALUES\n{body})"

    def literals(self, values: Any) -> list[str]:
        if isinstance(values, np.ndarray):
            return [_NUMBER.format(self.number(values[0])), *map(self.number, values[1:])]
        text = any(isinstance(label, str) for label in values)
        return [_quoted(str(label)) if text else str(label).upper() for label in values]


def select(program: Program, table: str) -> str:
    for name, count in Counter(v.name.lower() for v in program.inputs).items():
        if count > 1:
            raise InputError(
                f"Two columns are called {name!r} but for their case, which most databases ignore. "
                "Rename one, and fit again."
            )
    write, name = _Sql(program), _quoted(table, '"')
    cells = [f"COALESCE(CAST(d.{_quoted(v.name, chr(34))} AS TEXT), '')" for v in program.inputs]
    keys = [*write.keys.values()]
    distinct = ", ".join(f"{cell} AS {key}" for cell, key in zip(cells, keys, strict=True))
    valid = [write.is_valid(v) for v in program.inputs if v.kind != "level"] or ["1 = 1"]
    first = (
        f"unbend_stage0 AS MATERIALIZED (SELECT {', '.join(keys)},\n"
        "  CASE WHEN MAX(COUNT(*)) OVER () = 1 THEN MIN(place) ELSE 0 END AS place\n"
        f"  FROM (SELECT {distinct}, ROW_NUMBER() OVER () AS place FROM {name} AS d) AS e\n"
        f"  GROUP BY {', '.join(keys)} HAVING CASE WHEN {_balanced(valid, ' AND ')} THEN 1 END = 1)"
    )
    stages = [first, *_stages(program, write)]
    added = (_quoted(f"{program.target}_{output}", '"') for output in program.outputs)
    columns = "".join(
        f",\n  p.s{k} AS {alias}" for k, alias in enumerate(added, len(program.steps))
    )
    match = [f"{cell} = p.{key}" for cell, key in zip(cells, keys, strict=True)]
    notes = "".join(
        fill(k, 96, initial_indent="-- ", subsequent_indent="-- ") + "\n" for k in program.notes
    )
    return (
        f"SELECT d.*{columns}\n{notes}FROM {name} AS d LEFT JOIN (WITH\n"
        + ",\n".join([*_tables(program, write), *stages])
        + f"\nSELECT * FROM unbend_stage{len(stages) - 1}) AS p\nON {_balanced(match, ' AND ')}\n"
        + "ORDER BY p.place\n"
    )


def _tables(program: Program, write: _Sql) -> Iterator[str]:
    read = {tree.value[1] for tree in program.steps if tree.op == "level"}
    forms = {tree.value for tree in program.nodes() if tree.op == "quadratic"}
    for table, columns in write.columns.items():
        if table in read:
            rows = spellings(table.keys)
            keys, numbers = [*map(_quoted, rows)], [[*rows.values()]]
            yield write.values(f"{write.tables[table]}_levels", keys, numbers)
        if table in forms:
            _check_width(len(table.keys))
            scales = _scales(table.keys)
            sizes, axes = np.linalg.eigh(table.keys / scales / scales[:, None])
            yield write.values(write.tables[table], write.literals(sizes), scales[:, None] * axes)
        elif columns:
            _check_width(len(columns))
            keys = [*map(str, range(len(columns[0].values)))]
            yield write.values(write.tables[table], keys, [cells.values for cells in columns])


def _scales(matrix: Floats) -> Floats:
    """Return scales that put a form's arguments in like units, even where the diagonal is 0."""
    scales = np.sqrt(np.abs(np.diag(matrix)))
    crossed = np.abs(matrix[:, scales > 0] / scales[scales > 0]).max(axis=1, initial=0)
    return np.asarray(np.maximum(scales, crossed) + 1e-150)


def _stages(program: Program, write: _Sql) -> Iterator[str]:
    """Each step comes in the first stage after those that it needs, and is kept while needed."""
    steps = [*program.steps, *program.outputs.values()]
    stage, needed = list[int](), dict[int, int]()
    seen = defaultdict[int, set[Any]](set)
    for step in steps:
        uses = [tree.value for tree in step if tree.op == "name"]
        wanted = {(k.value.table, k.args[0].value) for k in step if k.op == "cell"}
        wanted |= {step.value[1]} if step.op == "level" else set()
        at = 1 + max((stage[k] for k in uses), default=0)
        while seen[at] and len(seen[at] | wanted) > _MOST_JOINS:
            at += 1
        seen[at] |= wanted
        stage.append(at)
        needed |= {k: max(at, needed.get(k, 0)) for k in uses}
    needed |= dict.fromkeys(range(len(program.steps), len(steps)), max(stage) + 1)
    for at in range(1, max(stage) + 1):
        write.joins = {}
        kept = [f"s{k}" for k, made in enumerate(stage) if made < at < needed[k]]
        new = [
            f"\n  {(_NUMBER if k < len(program.steps) else '{}').format(write(steps[k]))} AS s{k}"
            for k, made in enumerate(stage)
            if made == at
        ]
        _check_width(len(columns := [*write.keys.values(), "place", *kept, *new]))
        joined = (f"\n  LEFT JOIN {t} AS {j} ON {j}.i = {on}" for (t, on), j in write.joins.items())
        source = f"unbend_stage{at - 1}{''.join(joined)}"
        yield f"unbend_stage{at} AS MATERIALIZED (SELECT {', '.join(columns)}\n  FROM {source})"


def _check_width(columns: int) -> None:
    if columns > _MOST_COLUMNS:
        raise InputError(
            f"In SQL this model needs {columns:,} columns at once, and the limit is "
            f"{_MOST_COLUMNS:,}. Fit fewer columns, pairs or classes, or export it to Python."
        )
