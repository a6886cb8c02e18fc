"""Format 1's maximal correlation."""

from collections.abc import Callable
from typing import Any

from unbend.arrays import Record

READERS: dict[str, Callable[[Any], Record]] = {}
