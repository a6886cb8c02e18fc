"""Long work says how far it is. Only the command line listens."""

from collections.abc import Callable
from contextvars import ContextVar

# Called with what is being done, and the share that is done if that is known.
listener: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("", default=None)


def announce(work: str, share: float | None = None) -> None:
    if listen := listener.get():
        listen(work, share)
