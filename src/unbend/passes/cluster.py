"""Run a pass on Dask. A lost worker's parts are run again, so no result depends on it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from unbend.errors import InputError
from unbend.passes.threads import alone

_PATIENCE = 10  # seconds to wait for a scheduler, and then for its first worker


def in_order(task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, on the current client, or else on Dask's own threads. Items may be Delayed."""
    from dask import compute, delayed, is_dask_collection
    from dask.core import literal  # or Dask would take a dataclass apart, in search of tasks

    shared = delayed(literal(task))  # one copy for each worker
    given = (x if is_dask_collection(x) else delayed(literal(x)) for x in items)
    work = [delayed(_run)(shared, item) for item in given]
    if (client := _client()) is None:
        yield from map(_raise_if_error, compute(*work))
        return
    pending = deque(client.compute(work))
    try:
        while pending:
            yield _raise_if_error(pending.popleft().result())
    finally:
        client.cancel(list(pending))


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Make a client of this scheduler the current one."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install unbend with its `dask` extra.") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the scheduler {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"The scheduler {address} has no workers. Start some.") from None
        yield


def _client() -> Any:
    try:
        import distributed

        return distributed.get_client()
    except (ImportError, ValueError):
        return None


def _run(task: Any, item: Any) -> Any:
    from dask.core import literal

    try:
        with alone():
            return task.data(item.data if isinstance(item, literal) else item)
    except InputError as error:  # the user's to read, not a fault for the worker to log
        return error


def _raise_if_error(result: Any) -> Any:
    if isinstance(result, InputError):
        raise result
    return result
