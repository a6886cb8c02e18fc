"""Format 1's curves and linear models."""

from collections.abc import Callable
from typing import Any

from unbend.arrays import Record

READERS: dict[str, Callable[[Any], Record]] = {}
