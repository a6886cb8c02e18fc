"""From a formula's text to its tree, by recursive descent. An error points at its place."""

import re
from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from unbend.bases.expression import FUNCTIONS, Node
from unbend.errors import InputError, listed, printable
from unbend.limits import MOST_DEPTH, MOST_FORMULA

_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[^\W\d]\w*|\*\*|\S")
_SPELLINGS = {"**": "^", "−": "-", "×": "*", "·": "*", "π": "pi"}
_ALSO = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_ARGUMENTS = dict.fromkeys(FUNCTIONS, 1) | {"min": 2, "max": 2, "voigt": 2}


def parse(text: str, more: Mapping[str, int] | None = None) -> Node:
    """A leading "y =" is left out. As in mathematics, -x^2 is -(x^2), and 2^3^4 is 2^(3^4).

    `more` gives further functions, and how many arguments each takes.
    """
    if len(text) > MOST_FORMULA:
        raise InputError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_FORMULA:,}. "
            "Shorten it."
        )
    parser = _Parser(text, {**_ARGUMENTS, **(more or {})})
    tree = parser.sum(0)
    if parser.next:
        parser.fail("an operator such as * or + should be")
    return tree


class _Parser:
    """Each method's `depth` is that of the tree so far, which bounds every walk over it."""

    def __init__(self, text: str, functions: Mapping[str, int]) -> None:
        parts = [
            (_SPELLINGS.get(match[0], match[0]), match.start()) for match in _TOKEN.finditer(text)
        ]
        self.text, self.tokens, self.functions = text, [*parts, ("", len(text))], functions
        self.place = 2 * (len(parts) > 1 and parts[1][0] in ("=", "~"))

    @property
    def next(self) -> str:
        return self.tokens[self.place][0]

    def take(self) -> str:
        self.place += 1
        return self.tokens[self.place - 1][0]

    def fail(self, wanted: str, remedy: str = "Correct it.") -> NoReturn:
        token, at = self.tokens[self.place]
        shown = printable(
            f"{self.text[max(at - 30, 0) : at]} >>> {self.text[at : at + 30]}".strip()
        )
        what = f"has {token!r}" if token else "ends"
        raise InputError(
            f"The formula {what} at character {at + 1}, where {wanted}: {shown}. {remedy}"
        )

    def sum(self, depth: int) -> Node:
        tree = self.product(depth)
        while self.next in ("+", "-"):
            tree = Node(self.take(), (tree, self.product(depth := depth + 1)))
        return tree

    def product(self, depth: int) -> Node:
        tree = self.signed(depth)
        while self.next in ("*", "/"):
            tree = Node(self.take(), (tree, self.signed(depth := depth + 1)))
        return tree

    def signed(self, depth: int) -> Node:
        if depth > MOST_DEPTH:
            self.fail(f"it passes the limit of {MOST_DEPTH} operations in depth", "Simplify it.")
        if self.next in ("+", "-"):
            sign, tree = self.take(), self.signed(depth + 1)
            return tree if sign == "+" else Node("negative", (tree,))
        tree = self.atom(depth)
        return Node(self.take(), (tree, self.signed(depth + 1))) if self.next == "^" else tree

    def atom(self, depth: int) -> Node:
        token = self.next
        if token == "(":
            return self.arguments(1, depth)[0]
        if re.match(r"\.?[0-9]", token) and np.isfinite(float(token)):
            return Node("number", value=float(self.take()))
        if not token.isidentifier():
            self.fail("a number, a name or a bracket should be")
        name = _ALSO.get(token.lower(), token.lower())
        if self.tokens[self.place + 1][0] != "(":
            if token in FUNCTIONS or token in ("min", "max"):
                self.fail("it names a function", f"Put its argument in brackets: {token}(x).")
            return Node("number", value=np.pi) if self.take() == "pi" else Node("name", value=token)
        if name not in self.functions:
            functions = listed(self.functions, 30)
            known = f"To multiply, write {token}*(...). The functions are {functions}."
            self.fail("a function should be", known)
        self.take()
        return Node(name, self.arguments(self.functions[name], depth))

    def arguments(self, count: int, depth: int) -> tuple[Node, ...]:
        parts = []
        for closing in [*"," * (count - 1), ")"]:
            self.take()
            parts.append(self.sum(depth + 1))
            if self.next != closing:
                self.fail(f"an operator or {closing!r} should be")
        self.take()
        return tuple(parts)
