"""Expression trees as steps, in which whatever is used twice is worked out once."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

from unbend.bases.building import BLANK, Cells, Lookup, below, labelled
from unbend.bases.expression import Node
from unbend.columns.column import Label
from unbend.errors import InputError
from unbend.tables.variable import Variable

LEAVES = "value", "missing", "level"
MISSING = "", "nan", "na", "n/a", "null", "none", "nat", "<na>"  # in lower case
_PLAIN = "number", "name", "blank"
_REPEATING = "min", "max", "find", "cell"  # a printer may write their arguments more than once
_LARGEST = 80  # nodes in a step: a spreadsheet's formula holds only 8,192 characters
_BINDING = {"negative": 0, "sum": 1, "+": 1, "-": 1, "*": 2, "/": 2, "^": 3}


@dataclass(frozen=True)
class Program:
    """A "name" in a tree is the number of an earlier step."""

    target: str
    inputs: Sequence[Variable]
    optional: Sequence[str]  # the inputs that a row may lack
    notes: Sequence[str]  # what a reader should know. They quote nothing of the user's
    steps: list[Node] = field(default_factory=list)
    outputs: dict[str, Node] = field(default_factory=dict)

    def computing(self, trees: Mapping[str, Node]) -> Self:
        uses, steps, done = Counter[int](), list[Node](), dict[int, tuple[Node, int]]()
        order, waiting = list[Node](), [(tree, False) for tree in [*trees.values()][::-1]]
        while waiting:  # each node after its arguments. Recursion could not go so deep
            tree, ready = waiting.pop()
            uses[id(tree)] += not ready
            if ready:
                order.append(tree)
            elif uses[id(tree)] == 1:
                waiting += [(tree, True), *((arg, False) for arg in tree.args[::-1])]
        uses.update(id(arg) for tree in order if tree.op in _REPEATING for arg in tree.args)
        for tree in order:
            step = replace(tree, args=tuple(done[id(arg)][0] for arg in tree.args))
            size = 1 + sum(done[id(arg)][1] for arg in tree.args)
            alone = uses[id(tree)] > 1 or tree.label or tree.op in LEAVES or size > _LARGEST
            if alone and tree.op not in _PLAIN:
                steps.append(step)
                step, size = Node("name", value=len(steps) - 1), 1
            done[id(tree)] = step, size
        outputs = {name: done[id(tree)][0] for name, tree in trees.items()}
        return replace(self, steps=steps, outputs=outputs)

    def nodes(self) -> Iterable[Node]:
        return chain(*self.steps, *self.outputs.values())


def lookups(*programs: Program) -> dict[Lookup, list[Cells]]:
    """Return each table that the programs look up, with the columns that they use."""
    tables = dict[Lookup, dict[Cells, None]]()
    for tree in chain.from_iterable(program.nodes() for program in programs):
        if tree.op == "cell":
            tables.setdefault(tree.value.table, {})[tree.value] = None
        elif tree.op in ("find", "quadratic", "level"):
            tables.setdefault(tree.value[1] if tree.op == "level" else tree.value, {})
    return {table: [*columns] for table, columns in tables.items()}


def blank_where(faults: Node, trees: Mapping[str, Node]) -> dict[str, Node]:
    """Return the outputs, left empty in the rows where `faults` is above 0."""
    return {
        name: below(0, faults, BLANK, tree if tree.op == "cell" else labelled(tree, name))
        for name, tree in trees.items()
    }


def spellings(labels: Sequence[Label]) -> dict[str, int]:
    """Return each level's row, by every text that stands for it. A missing level's is empty."""
    rows = dict[str, int]()
    for row, label in enumerate(labels, 1):
        if isinstance(label, bool):
            rows |= dict.fromkeys([str(label).lower(), str(label).upper()], row)
        if isinstance(label, int):
            rows |= dict.fromkeys([f"{label:d}", f"{label:d}.0"], row)
        if isinstance(label, float):  # SQLite writes fifteen digits, and always a point
            rows[re.sub(r"^(-?\d+)(e|$)", r"\1.0\2", f"{label:.15g}")] = row
        if label is None:
            rows |= dict.fromkeys(["", "nan", "NaN"], row)
    return rows | {str(label): row for row, label in enumerate(labels, 1) if label is not None}


class Printer:
    """Writes a tree in infix. A language gives a template or a method for each other operation."""

    language: str
    templates: Mapping[str, str]
    space = " "

    def __call__(self, tree: Node, least: int = 0) -> str:
        """Write a tree, in brackets if it binds less tightly than `least`.

        A spreadsheet reads -x^2 as (-x)^2, and a^b^c as (a^b)^c, so those get brackets too.
        """
        op, binding = tree.op, _BINDING.get(tree.op, 4)
        if op in self.templates:
            text, binding = self.templates[op].format(*map(self, tree.args)), 4
        elif op == "number":
            text, binding = self.number(tree.value), 4 * (tree.value >= 0)
        elif op == "negative":
            text = "-" + self(tree.args[0], 4)
        elif op in _BINDING:
            first, *rest = tree.args
            bare = first.op == "number" and op != "^"
            text = self(first, 0 if bare else binding + (op == "^"))
            text += "".join(self._then("+" if op == "sum" else op, arg) for arg in rest)
        elif write := getattr(self, f"write_{op}", None):
            text = write(tree.value, *tree.args)
            binding = 4 * (op != "name" or bool(re.fullmatch(r"[\w$.!]+|\[.*\]", text)))
        else:
            raise InputError(f"{self.language} has no function {op!r}. Export in another form.")
        return f"({text})" if binding < least else str(text)

    def number(self, value: Any) -> str:
        return repr(float(value))

    def _then(self, op: str, tree: Node) -> str:
        text = self(tree, 0 if op == "+" and tree.op in ("number", "sum") else _BINDING[op] + 1)
        if text[0] == "-":  # two dashes would begin a comment in SQL
            op, text = ("-", text[1:]) if op == "+" else (op, f"({text})")
        return f"{self.space}{op}{self.space}{text}"
