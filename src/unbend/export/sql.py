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
from unbend.export.inputs import Input
from unbend.export.program import Printer, Program, lookups
from unbend.export.sql_cells import NUMBER, is_gap, level_keys, literal, quoted, reading
from unbend.tables.variable import Variable

_MOST_COLUMNS = 1600  # in a stage or a table: PostgreSQL's limit
_MOST_JOINS = 40  # in a stage: SQLite's limit is 64
_MOST_BYTES = 63  # in a name: PostgreSQL cuts off the rest
_GRAIN = 1e-134  # added and taken away, it leaves nothing whose square would underflow
_FUNCTIONS = "exp", "sqrt", "abs", "floor", "sin", "cos", "tan", "asin", "acos", "atan"


def _balanced(parts: Sequence[str], op: str = " + ") -> str:
    """Join the parts in bracketed runs, since a database limits an expression's depth."""
    if len(parts) <= 16:
        return op.join(parts)
    runs = [f"({op.join(parts[k : k + 16])})" for k in range(0, len(parts), 16)]
    return _balanced(runs, op)


def _coarse(text: str) -> str:
    return f"({text} + {_GRAIN} - {_GRAIN})"


class _Sql(Printer):
    language = "SQL"
    templates = {name: f"{name.upper()}({{}})" for name in _FUNCTIONS} | {
        "log": "LN({})",
        "log2": "(LN({}) / LN(2e0))",
        "log10": "(LN({}) / LN(10e0))",
        "rounded": "({0} + {1} - {1})",
        "min": "CASE WHEN {0} < {1} THEN {0} ELSE {1} END",
        "max": "CASE WHEN {0} < {1} THEN {1} ELSE {0} END",
        "below": "CASE WHEN {} < {} THEN {} ELSE {} END",
        "blank": "NULL",
    }

    def __init__(self, program: Program) -> None:
        self.keys = {name: f"k{k}" for k, name in enumerate(program.inputs)}
        self.inputs = program.inputs
        self.columns = lookups(program)
        self.tables = {table: f"unbend_table{k}" for k, table in enumerate(self.columns)}
        self.joins: dict[tuple[str, str], str] = {}  # of the stage that is being written

    def number(self, value: Any) -> str:
        return literal(value)

    def joined(self, table: str, on: str) -> str:
        return self.joins.setdefault((table, on), f"j{len(self.joins)}")

    def write_name(self, step: int) -> str:
        return f"s{step}"

    def write_missing(self, column: Variable) -> str:
        return f"CASE WHEN {self.is_missing(self.inputs[column.name])} THEN 1 ELSE 0 END"

    def is_missing(self, column: Input) -> str:
        key = self.keys[column.name]
        return " OR ".join([is_gap(column, key), *self.is_code(column)])

    def is_code(self, column: Input) -> list[str]:
        codes = ", ".join(map(literal, column.codes))
        return [f"{self.keys[column.name]}v IN ({codes})"] if codes else []

    def write_value(self, column: Variable) -> str:
        value, codes = f"{self.keys[column.name]}v", self.is_code(self.inputs[column.name])
        return f"CASE WHEN {codes[0]} THEN 0 ELSE {value} END" if codes else value

    def write_level(self, both: tuple[Variable, Lookup]) -> str:
        column, table = both
        keys = level_keys(self.inputs[column.name], self.keys[column.name])
        rows = (f"{self.joined(f'{self.tables[table]}_levels', key)}.c0" for key in keys)
        return f"COALESCE({', '.join(rows)}, 0)"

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
        along = _balanced([f"m.c{k} * {_coarse(self(arg))}" for k, arg in enumerate(args)])
        return f"(SELECT SUM(m.i * POWER({_coarse(along)}, 2)) FROM {self.tables[table]} AS m)"

    def values(self, name: str, keys: Sequence[str], columns: Any) -> str:
        rows = zip(keys, *map(self.literals, columns), strict=True)
        header = ", ".join(["i", *(f"c{k}" for k in range(len(columns)))])
        body = ",\n".join(f"  ({', '.join(row)})" for row in rows)
        return f"{name}({header}) AS MATERIALIZED (VALUES\n{body})"

    def literals(self, values: Any) -> list[str]:
        if isinstance(values, np.ndarray):
            values = np.where(np.abs(values) > 1e-150, values, 0)
            return [NUMBER.format(self.number(values[0])), *map(self.number, values[1:])]
        text = any(isinstance(label, str) for label in values)
        return [quoted(str(label)) if text else str(label).upper() for label in values]


def select(program: Program, table: str, dialect: str | None) -> str:
    for name, count in Counter(name.lower() for name in program.inputs).items():
        if count > 1:
            raise InputError(
                f"Two columns are called {name!r} but for their case, which most databases ignore. "
                "Rename one, and fit again."
            )
    write, name = _Sql(program), quoted(table, '"')
    # In PostgreSQL, only JSON writes a time in one way whatever the session's settings.
    as_text = "TO_JSON(d.{}) #>> '{{}}'" if dialect == "postgres" else "CAST(d.{} AS TEXT)"
    cells = [f"COALESCE({as_text.format(quoted(k, chr(34)))}, '')" for k in program.inputs]
    keys = [*write.keys.values()]
    distinct = ", ".join(f"{cell} AS {key}" for cell, key in zip(cells, keys, strict=True))
    first = (
        f"unbend_cells0 AS MATERIALIZED (SELECT {', '.join(keys)},\n"
        "  CASE WHEN MAX(COUNT(*)) OVER () = 1 THEN MIN(place) ELSE 0 END AS place\n"
        f"  FROM (SELECT {distinct}, ROW_NUMBER() OVER () AS place FROM {name} AS d) AS e\n"
        f"  GROUP BY {', '.join(keys)})"
    )
    stages = [*_stages(program, write)]
    added = (quoted(heading, '"') for heading in program.headings(_MOST_BYTES))
    columns = "".join(
        f",\n  p.s{k} AS {alias}" for k, alias in enumerate(added, len(program.steps))
    )
    match = [f"{cell} = p.{key}" for cell, key in zip(cells, keys, strict=True)]
    notes = "".join(
        fill(k, 96, initial_indent="-- ", subsequent_indent="-- ") + "\n" for k in program.notes
    )
    return (
        f"SELECT d.*{columns}\n{notes}FROM {name} AS d LEFT JOIN (WITH\n"
        + ",\n".join([*_tables(program, write), first, *_values(write), *stages])
        + f"\nSELECT * FROM unbend_stage{len(stages)}) AS p\nON {_balanced(match, ' AND ')}\n"
        + "ORDER BY p.place\n"
    )


def _values(write: _Sql) -> Iterator[str]:
    """Read the numbers and the dates. A row with a bad cell goes no further, and so gets NULL."""
    columns = [column for column in write.inputs.values() if column.kind != "level"]
    plans = [reading(column, write.keys[column.name]) for column in columns]
    for at in range(3):
        new = [f"\n  {text} AS {name}" for plan in plans for name, text in plan[at].items()]
        _check_width(len(wanted := [*write.keys.values(), "place", *new]))
        source = f"unbend_cells{at}"
        yield f"unbend_cells{at + 1} AS MATERIALIZED (SELECT {', '.join(wanted)}\n  FROM {source})"
    sizes = ((f"ABS({write.keys[k.name]}v) <= {literal(k.limit)}", k) for k in columns)
    valid = [f"({' OR '.join([size, *write.is_code(k)])})" for size, k in sizes] or ["1 = 1"]
    valid_rows = f"unbend_cells3 WHERE CASE WHEN {_balanced(valid, ' AND ')} THEN 1 END = 1"
    yield f"unbend_stage0 AS MATERIALIZED (SELECT * FROM {valid_rows})"


def _tables(program: Program, write: _Sql) -> Iterator[str]:
    read = {tree.value[1]: tree.value[0].name for tree in program.steps if tree.op == "level"}
    forms = {tree.value for tree in program.nodes() if tree.op == "quadratic"}
    for table, columns in write.columns.items():
        if table in read:
            rows = program.inputs[read[table]].levels or {"": 0}
            keys, numbers = [*map(quoted, rows)], [[*rows.values()]]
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
        wanted |= {(step.value[1], k) for k in ("text", "number")} if step.op == "level" else set()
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
            f"\n  {(NUMBER if k < len(program.steps) else '{}').format(write(steps[k]))} AS s{k}"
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
