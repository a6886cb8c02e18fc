"""Levels and intervals, as the pages of curves and decisions write them."""

from unbend.display.page import LEVEL, to_error


def percent(level: float = LEVEL) -> str:
    """Write a level in full, since 99.9% must not round to certainty."""
    return f"{100 * level:.10g}%"


def cells(estimate: float, lower: float, upper: float) -> tuple[str, str]:
    """Return an estimate and its interval, as two cells of a table."""
    value, low, high = to_error(estimate, lower, upper)
    return value, f"{low} to {high}" if low and lower != upper else ""


def with_interval(estimate: float, lower: float, upper: float, level: float = LEVEL) -> str:
    value, interval = cells(estimate, lower, upper)
    return f"{value} ({percent(level)} interval {interval})" if interval else value
