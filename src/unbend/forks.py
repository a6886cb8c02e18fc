"""Whether Polars can be used. Its threads do not survive a fork, and it would wait for them."""

import os
import sys


class _Process:
    inherited_polars = False


def polars_would_hang() -> bool:
    return _Process.inherited_polars


def _note_fork() -> None:
    _Process.inherited_polars = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
