"""A table that a fresh process reads for us, where a fork has left Polars unusable in this one."""

import copy
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial, partialmethod
from importlib.machinery import ModuleSpec
from multiprocessing.managers import SyncManager
from operator import attrgetter, methodcaller
from typing import Any, cast

from unbend.columns.column import Kind
from unbend.columns.reading import Reading
from unbend.columns.table import Chunk, Part, Table
from unbend.forks import polars_would_hang

_starting = threading.Lock()


def fork_safe(opener: Callable[[], Table]) -> Table:
    """Open a table that needs Polars: here if that is safe, or else in a fresh process."""
    if not polars_would_hang():
        return opener()
    # Linux has sockets with no file, so a long TMPDIR does not overflow the address.
    address = f"\0unbend-{os.urandom(16).hex()}" if sys.platform == "linux" else None
    manager: Any = _Manager(address, ctx=multiprocessing.get_context("spawn"))
    process, main = multiprocessing.current_process(), sys.modules["__main__"]
    with _starting:
        before = process.daemon, main.__spec__
        process.daemon = False  # a Pool's worker may otherwise have no children
        main.__spec__ = ModuleSpec("__main__", None)  # or spawn would run the user's script again
        try:
            manager.start(_end_with_parent)
        finally:
            process.daemon, main.__spec__ = before
    reader = manager.Reader()
    reader.open(opener)
    return TableProxy(reader, Reading())


class TableProxy(Table):
    def __init__(self, reader: Any, fitting: Reading) -> None:
        self._reader, self.learned = reader, fitting
        self.names, self.unnamed = reader.apply(attrgetter("names", "unnamed"), fitting)

    def _call(self, method: str, argument: object) -> Any:
        return self._reader.apply(methodcaller(method, argument), self.learned)

    kind: Any = partialmethod(_call, "kind")
    order: Any = partialmethod(_call, "order")
    place: Any = partialmethod(_call, "place")
    notes: Any = partialmethod(_call, "notes")
    ranges: Any = partialmethod(_call, "ranges")
    numbers_rows: Any = partialmethod(_call, "numbers_rows")
    reading: Any = partialmethod(_call, "reading")

    @cached_property
    def n_rows(self) -> int:
        return int(self._reader.apply(attrgetter("n_rows"), self.learned))

    def as_at(self, fitting: Reading) -> Table:
        return TableProxy(self._reader, fitting)

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        return (partial(copy.copy, chunk) for chunk in self._reader.chunks(kinds, self.learned))


class _Reader:
    """Holds the table in the fresh process."""

    def open(self, opener: Callable[[], Table]) -> None:
        self.table = opener()

    def apply(self, function: Callable[[Table], Any], fitting: Reading) -> Any:
        return function(self.table.as_at(fitting))

    def chunks(self, kinds: Mapping[str, Kind], fitting: Reading) -> Iterator[Chunk]:
        return (part() for part in self.table.as_at(fitting).parts(kinds))


class _Manager(SyncManager):
    """A manager whose process ends when the last proxy is dropped."""


_Manager.register("Reader", _Reader, method_to_typeid={"chunks": "Iterator"})


def _end_with_parent() -> None:
    """Exit when the parent does. A Pool kills its workers before they can stop this process."""

    def watch() -> None:
        cast(Any, multiprocessing.parent_process()).join()
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which removes temporary copies
    threading.Thread(target=watch, daemon=True).start()
