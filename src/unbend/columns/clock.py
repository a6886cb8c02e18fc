"""The local clock of timestamps that have a zone. Dates are held in UTC, and cycles follow this."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np

from unbend.arrays import Floats

# A name such as America/New_York or, where the rows gave only their offsets, the lowest, in days.
Zone = str | float | None

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_QUARTERS = 96  # of an hour, in a day: a clock changes only at the start of one


def known(name: object) -> str:
    """Return the name of a zone if it is in the IANA's database and is not UTC, or else ""."""
    try:
        return "" if str(name) == "UTC" else ZoneInfo(str(name)).key
    except (KeyError, ValueError, OSError):
        return ""


def ahead(zone: Zone, days: Floats) -> Floats:
    """Return how far the zone's clock is ahead of UTC at these times, in days."""
    if not isinstance(zone, str):
        return np.full(len(days), zone or 0.0)
    clock, days = ZoneInfo(zone), np.nan_to_num(days).clip(-7e5, 2.9e6)  # the years of a datetime

    def at(times: Floats) -> Floats:
        distinct, which = np.unique(times, return_inverse=True)
        local = ((_EPOCH + dt.timedelta(time)).astimezone(clock) for time in distinct.tolist())
        return np.array([(k.utcoffset() or dt.timedelta()) / dt.timedelta(1) for k in local])[which]

    offsets = at(np.floor(days))
    changes = offsets != at(np.floor(days) + 1)
    offsets[changes] = at((np.floor(days[changes] * _QUARTERS + 1e-6) + 0.5) / _QUARTERS)
    return offsets


def changes(zone: str, first: float, last: float) -> Floats:
    """Return the times between these days at which the zone's clock is changed."""
    days = np.arange(np.floor(first), last)
    turning = days[:-1][np.diff(ahead(zone, days)) != 0]
    times = (turning[:, None] + np.arange(_QUARTERS + 1) / _QUARTERS).ravel()
    return np.asarray(times[1:][np.diff(ahead(zone, times)) != 0])
