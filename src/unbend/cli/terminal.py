"""Messages and progress, on stderr."""

import sys
import threading
from contextlib import ExitStack

from unbend.errors import printable
from unbend.passes.progress import listener

_PATIENCE = 1.0  # seconds of work, before progress is worth showing
_showing = ExitStack()


def say(sort: str, message: object) -> None:
    print(f"{sort}: {printable(str(message))}", file=sys.stderr)


def end_progress() -> None:
    """Clear the line for results."""
    _showing.close()


def progress() -> ExitStack:
    """Return a context that shows how far long work is, on a terminal and nowhere else."""
    if not sys.stderr.isatty():
        return _showing

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True, highlight=False, markup=False, emoji=False)
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task, timer = bar.add_task("Reading", total=1), threading.Timer(_PATIENCE, bar.start)

    def listen(work: str, share: float | None) -> None:
        bar.update(task, description=work, completed=min(share or 0, 0.999))  # 1 stops the clock

    def stop() -> None:
        timer.cancel()
        timer.join()
        bar.live.stop()

    _showing.callback(listener.reset, listener.set(listen))
    timer.start()
    _showing.callback(stop)
    return _showing
