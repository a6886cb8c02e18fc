"""Whether Polars can be used. Its threads do not survive a fork, and it would wait for them."""

import os
import sys

_inherited = {"polars": False}


def polars_would_hang() -> bool:
    return _inherited["polars"]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.update(polars="polars" in sys.modules))
