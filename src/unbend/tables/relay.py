"""A table that a fresh process reads for us, where a fork has left Polars unusable in this one."""

import copy
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Self

from unbend.tables.column import Kind
from unbend.tables.table import Part, Reading, Table

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from unbend.tables.relay import serve; serve()"


class Relay(Table):
    def __init__(self, opener: Callable[[], Table]) -> None:
        command = [sys.executable, "-c", _SERVE, *sys.path]
        self._process: Any = subprocess.Popen(command, stdin=-1, stdout=-1)
        self._lock, self._fitting = threading.Lock(), Reading()
        weakref.finalize(self._lock, self._process.communicate)  # the copies share the lock
        self.names, self.unnamed = self._ask("open", opener)

    def _ask(self, name: str, *arguments: Any) -> Any:
        with self._lock:
            pickle.dump((name, self._fitting, arguments), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    @cached_property
    def n_rows(self) -> int:
        return int(self._ask("n_rows"))

    def as_at(self, fitting: Reading) -> Self:
        table = copy.copy(self)
        table._fitting = fitting
        return table

    def kind(self, name: str) -> Kind:
        found: Kind = self._ask("kind", name)
        return found

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        reader = self._ask("start", dict(kinds))
        while (chunk := self._ask("next", reader)) is not None:
            yield partial(copy.copy, chunk)

    def place(self, row: int) -> str:
        return str(self._ask("place", row))

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        return list(self._ask("notes", dict(kinds)))

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        found: Reading = self._ask("reading", dict(kinds))
        return found


class _Server:
    table: Table

    def __init__(self) -> None:
        self.readers: list[Iterator[Part]] = []

    def answer(self, name: str, fitting: Reading, arguments: tuple[Any, ...]) -> Any:
        if name == "open":
            self.table = arguments[0]()
            return self.table.names, self.table.unnamed
        if name == "next":
            return next((part() for part in self.readers[arguments[0]]), None)
        table = self.table.as_at(fitting)
        if name == "start":
            self.readers.append(table.parts(*arguments))
            return len(self.readers) - 1
        return table.n_rows if name == "n_rows" else getattr(table, name)(*arguments)


def serve() -> None:
    """Answer a Relay, until it goes."""
    server, questions, answers = _Server(), os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that is printed may pass for an answer
    while questions.peek():
        try:
            answer = server.answer(*pickle.load(questions))
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()
