"""Long work says how far it is. Only the command line listens."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

# Called with what is being done, and the share that is done if that is known.
listener: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("", default=None)


def announce(work: str, share: float | None = None) -> None:
    if listen := listener.get():
        listen(work, share)


def tracked(work: str, items: Iterable[Item], count: int) -> Iterator[Item]:
    announce(work, 0)
    for done, item in enumerate(items, 1):
        announce(work, min(done / max(count, 1), 1))
        yield item
