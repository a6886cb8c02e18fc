"""Progress reports from long work. Only the command line listens to them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Called with what is being done, and the share that is done if that is known.
listener: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("", default=None)


def announce(work: str, share: float | None = None) -> None:
    if listen := listener.get():
        listen(work, share)


@contextmanager
def unheard() -> Iterator[None]:
    """Silence the reports of work that runs inside other work, which reports for both."""
    token = listener.set(None)
    try:
        yield
    finally:
        listener.reset(token)
