"""Run a task on each part of a table, on threads, and merge the results in a fixed order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Protocol, Self, TypeVar

from unbend.errors import InputError


class Merges(Protocol):
    def merge(self, other: Self) -> Self: ...


Item = TypeVar("Item")
Out = TypeVar("Out")
Moments = TypeVar("Moments", bound=Merges)

_MUCH_WORK = 2e8  # multiplications: on fewer, BLAS's threads gain less than they cost to wake

_local = threading.local()
_chosen = SimpleNamespace(threads=None)


def set_threads(threads: int | None) -> None:
    """Limit the threads of every later call. Results do not depend on it.

    Polars, which reads files, fixes its own limit when it is imported: call this before that.

    Args:
        threads: The most to use. None goes back to UNBEND_THREADS, or else to all the cores.

    Example:
        >>> import unbend
        >>> unbend.set_threads(1)
        >>> unbend.set_threads(None)
    """
    _chosen.threads = None if threads is None else _checked("`threads`", threads)


def limit() -> int | None:
    """Return the limit on threads that the user set, if any."""
    setting = os.environ.get("UNBEND_THREADS")
    return _chosen.threads or (_checked("UNBEND_THREADS", setting) if setting else None)


def _checked(name: str, given: object) -> int:
    if not str(given).isdecimal() or not int(str(given)):
        raise InputError(f"{name} must be a whole number, 1 or more; it is {given!r}.")
    return int(str(given))


def is_pooled() -> bool:
    """Whether other threads may be at the same task."""
    return getattr(_local, "in_pool", False)


def n_threads() -> int:
    if is_pooled():
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(limit() or cores or 1, cores or 1)


@contextmanager
def alone() -> Iterator[None]:
    """Use only the current thread, as a task must when something else shares out the cores."""
    before, _local.in_pool = is_pooled(), True
    try:
        with serial_blas():
            yield
    finally:
        _local.in_pool = before


def in_order(task: Callable[[Item], Out], items: Iterable[Item]) -> Iterator[Out]:
    """Like `map`, on all cores, with only a few items in hand at once."""
    items, threads = iter(items), n_threads()
    first = list(islice(items, 2))
    if threads == 1 or len(first) < 2:
        yield from map(task, chain(first, items))
        return
    # A pool for each call leaves no threads behind, so a fork is safe.
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(_local, "in_pool", True))
    pending: deque[Future[Out]] = deque()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(task, item))
            if len(pending) > threads + 1:  # each thread is busy, and one more item is ready
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def merged(results: Iterable[Moments]) -> Moments:
    return reduce(lambda total, more: total.merge(more), results)


class _Blas:
    """A count of the callers that hold BLAS to one thread. The last restores the global setting."""

    lock = threading.Lock()
    users = 0
    limit: Any = None


if hasattr(os, "register_at_fork"):  # another thread may hold the lock at that moment
    os.register_at_fork(after_in_child=lambda: setattr(_Blas, "lock", threading.Lock()))


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its own threads spin against ours, and slow small solves.

    threadpoolctl cannot reach Apple's Accelerate, which is left as it is.
    """
    with _Blas.lock:
        if not _Blas.users:
            _Blas.limit = _controller().limit(limits=1)
        _Blas.users += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limit.restore_original_limits()


@contextmanager
def shared_blas(work: float) -> Iterator[None]:
    """Let BLAS use all cores if `work`, in multiplications, is large and no pool has them."""
    if work < _MUCH_WORK or n_threads() == 1:
        yield
        return
    with serial_blas(), _controller().limit(limits=n_threads()):
        yield
