"""Expression trees as steps, in which whatever is used twice is worked out once."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any, Self

from unbend.bases.building import BLANK, Cells, Lookup, below, labelled, postorder, total
from unbend.bases.expression import Node, node
from unbend.columns.reading import Reading
from unbend.errors import InputError
from unbend.export.guards import guarded
from unbend.export.inputs import Input
from unbend.tables.symbols import Symbols

LEAVES = "value", "missing", "level"
_PLAIN = "number", "name", "blank"
_REPEATING = "min", "max", "find", "cell"  # a printer may write their arguments more than once
_LARGEST = 80  # nodes in a step: a spreadsheet's formula holds only 8,192 characters
_DEEPEST = 16  # and the nesting in one: SQLite's parser has a short stack
_BINDING = {"negative": 0, "sum": 1, "+": 1, "-": 1, "*": 2, "/": 2, "^": 3}


@dataclass(frozen=True)
class Program:
    """A "name" in a tree is the number of an earlier step."""

    target: str
    inputs: Mapping[str, Input]
    optional: Sequence[str]  # the inputs that a row may lack
    notes: Sequence[str]  # what a reader should know. They quote nothing of the user's
    cautions: Sequence[str] = ()  # where it is too far from the model
    steps: list[Node] = field(default_factory=list)
    outputs: dict[str, Node] = field(default_factory=dict)

    @classmethod
    def reading(
        cls, target: str, x: Symbols, learned: Reading, needed: Collection[str], notes: list[str]
    ) -> Self:
        inputs = {v.name: Input(v, learned) for v in x.read()}
        return cls(target, inputs, [name for name in inputs if name not in needed], notes)

    def computing(self, trees: Mapping[str, Node], faults: Node | float = 0.0) -> Self:
        """A row whose `faults` are above 0 gets no prediction, but is still marked as outside."""
        limits = {name: column.limit for name, column in self.inputs.items()}
        safe, more = guarded({**trees, "": node(faults)}, limits)
        faults = total([safe.pop(""), more])
        for name, tree in safe.items():
            if name != "outside" and faults.op != "number":
                safe[name] = below(
                    0, faults, BLANK, tree if tree.op == "cell" else labelled(tree, name)
                )
        order = [*postorder(safe.values())]
        uses = Counter(map(id, chain(safe.values(), *(tree.args for tree in order))))
        uses.update(id(arg) for tree in order if tree.op in _REPEATING for arg in tree.args)
        steps, done = list[Node](), dict[int, tuple[Node, int, int]]()
        for tree in order:
            step = replace(tree, args=tuple(done[id(arg)][0] for arg in tree.args))
            size = 1 + sum(done[id(arg)][1] for arg in tree.args)
            depth = 1 + max((done[id(arg)][2] for arg in tree.args), default=0)
            alone = uses[id(tree)] > 1 or tree.label or tree.op in LEAVES
            if (alone or size > _LARGEST or depth > _DEEPEST) and tree.op not in _PLAIN:
                steps.append(step)
                step, size, depth = Node("name", value=len(steps) - 1), 1, 1
            done[id(tree)] = step, size, depth
        outputs = {name: done[id(tree)][0] for name, tree in safe.items()}
        return replace(self, steps=steps, outputs=outputs)

    def headings(self, most_bytes: int = 1000) -> list[str]:
        """Name the outputs so that no two columns are alike but for case, or are cut to be."""

        def cut(text: str, size: int) -> str:
            return text.encode(errors="replace")[: max(size, 0)].decode(errors="ignore")

        taken, names = {cut(name, most_bytes).casefold() for name in self.inputs}, []
        for output in self.outputs:
            for suffix in chain([""], (f"_{k}" for k in count(2))):
                end = f"_{cut(output, most_bytes * 2 // 3)}{suffix}"
                name = cut(self.target, most_bytes - len(end.encode())) + end
                if name.casefold() not in taken:
                    break
            taken.add(name.casefold())
            names.append(name)
        return names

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
