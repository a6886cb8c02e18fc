"""A column as it was in the training data, so that new data is encoded in the same way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import bulk
from unbend.columns import clock
from unbend.columns.column import Column, Kind, date_labels, dates
from unbend.columns.labels import Label, label_order, plain, spelled
from unbend.columns.values import to_column
from unbend.errors import InputError, listed
from unbend.tables.survey import Tally

UNSEEN = -1.0


@dataclass(frozen=True)
class Variable:
    """A column's name, kind and range or levels. Among levels, None is the missing one."""

    name: str
    kind: Kind
    labels: tuple[Label, ...] = ()
    low: float = np.inf
    high: float = -np.inf
    has_missing: bool = False
    periodic: bool = False
    ordered: bool = False  # whether its levels are in an order that the table or the user gave
    zone: clock.Zone = None  # of dates: whose clock their cycles follow
    whole: bool = False  # whether it counts something, so that a setting must be a whole number

    def including(self, tally: Tally) -> Self:
        """Extend the range or levels to these rows. Old levels keep their codes."""
        missing = self.has_missing or tally.n_missing > 0
        if self.kind != "level":
            low, high = min(self.low, tally.lowest[0]), max(self.high, tally.highest[0])
            zone = tally.zone if self.low > self.high else self.zone
            return replace(self, low=low, high=high, has_missing=missing, zone=zone)
        labels = sorted(tally.levels or (), key=label_order) + ([None] if missing else [])
        new = [k for k, code in zip(labels, self._codes(labels), strict=True) if code == UNSEEN]
        return replace(self, labels=(*self.labels, *new), has_missing=missing)

    def encode(self, column: Column) -> Floats:
        """Return numbers as they are, and levels as their codes or UNSEEN."""
        if self.kind != "level":
            return self.local(column) if self.periodic else column.values
        labels, codes = self._last[0]
        if labels is not column.labels:
            codes = np.array(self._codes([*column.labels, None]), float)
            self._last[0] = column.labels, codes
        return column.recode(codes[:-1], codes[-1])

    def local(self, column: Column) -> Floats:
        """Return dates by the local clock. In a zone with no name, a row's own offset counts."""
        if self.zone is None:
            return column.values
        ahead = clock.ahead(self.zone, column.values)
        if column.offsets is not None and not isinstance(self.zone, str):
            ahead = np.where(column.offsets != 0, column.offsets, ahead)
        return np.round((column.values + ahead) * 86_400e3) / 86_400e3  # so that midnight is exact

    def in_order(self, order: Sequence[Label]) -> Self:
        """Return the column with its levels in this order. The missing one stays last."""
        column = Column("level", np.arange(float(len(order))), tuple(order))
        codes = [*dict.fromkeys(int(k) for k in self.encode(column) if k != UNSEEN)]
        rest = [label for k, label in enumerate(self.labels) if k not in codes]
        if unplaced := [label for label in rest if label is not None]:
            raise InputError(
                f"`order` does not place {listed(unplaced)} among the levels of {self.name!r}. "
                "Give them all, from the lowest to the highest."
            )
        return replace(self, labels=(*(self.labels[k] for k in codes), *rest), ordered=True)

    def read(self, values: Any) -> Floats:
        """Encode values that a user passes without a table."""
        column = to_column(values, self.name, self.kind)
        if np.isinf(column.values).any():
            raise InputError(f"{self.name!r} holds infinity. Give finite values.")
        return self.encode(column)

    def is_missing(self, values: Any) -> Any:
        return np.isnan(to_column(values, self.name, self.kind).values)

    def decode(self, x: Floats) -> Any:
        if self.kind == "level":
            return np.array(self.labels, object)[x.astype(np.int64)]
        return dates(x) if self.kind == "date" else x

    def show(self, x: float, digits: int = 6) -> str:
        if self.kind == "level":
            label = self.labels[int(x)]
            return "(missing)" if label is None else str(label)
        if self.kind == "date":
            return str(date_labels(np.array([x]))[0])
        return f"{x:.0f}" if 10**digits <= abs(x) < 1e9 else f"{x:.{digits}g}"

    def unknown(self, x: Floats) -> Any:
        """Mark the encoded values unseen in training: a new level, or a first missing value."""
        if self.kind == "level":
            return (x == UNSEEN) | (x >= len(self.labels))  # the latter occurs in an update
        return np.zeros(len(x), bool) if self.has_missing else np.isnan(x)

    def outside(self, x: Floats) -> Any:
        """Mark the encoded values that lie outside the training range."""
        if self.kind == "level" or self.periodic:
            return np.zeros(len(x), bool)
        return (x < self.low) | (x > self.high)

    def wants_log(self, typical: Floats) -> bool:
        """Whether an even axis would crowd half the rows into its first twentieth."""
        positive = self.kind == "number" and self.low > 0
        return positive and bool(np.median(typical) < bulk(typical)[1] / 20)

    @cached_property
    def _last(self) -> list[tuple[Any, Floats]]:
        """The labels last encoded, and their codes. The next chunk often has the same."""
        return [(None, np.zeros(0))]

    @cached_property
    def _lookup(self) -> tuple[dict[Label, int], dict[Label, int]]:
        exact = {label: code for code, label in enumerate(self.labels)}
        # An older model may hold its labels in another Unicode form.
        exact = {plain(k): code for k, code in exact.items() if isinstance(k, str)} | exact
        # A file spells as text what a data frame held as a number or a boolean.
        return exact, {spelled(k): code for k, code in exact.items() if isinstance(k, str)}

    def _codes(self, labels: Sequence[Label]) -> list[float]:
        exact, by_value = self._lookup

        def respelled(label: Label) -> float:
            if not isinstance(label, str):
                return by_value.get(label, UNSEEN)
            # 4.0 is how pandas writes 4 beside a gap. But 07 is not 7, nor is 1.10 the label 1.1.
            value, text = spelled(label), re.sub(r"\.0+$", "", label).lower()
            return exact.get(value, UNSEEN) if str(value).lower() == text else UNSEEN

        return [exact[label] if label in exact else respelled(label) for label in labels]


def are_counts(values: Floats) -> bool:
    """Whole numbers are not, if they are the few levels of a design, such as -1, 0 and 1."""
    if not len(values := values[~np.isnan(values)]) or np.any(values != np.floor(values)):
        return False
    values = np.unique(values)
    return len(values) >= (4 if values[0] >= 0 else 6) or values.tolist() == [0, 1]
