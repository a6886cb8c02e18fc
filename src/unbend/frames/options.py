"""How the user wants each column treated."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from unbend.arguments import Names, names, positive, several
from unbend.columns.column import Kind
from unbend.columns.labels import Label, plain
from unbend.columns.table import Table
from unbend.errors import InputError


@dataclass(frozen=True)
class Options:
    features: Names | None
    exclude: Names | None
    categorical: list[str]
    linear: list[str]
    monotone: dict[str, int]
    periodic: dict[str, float]
    order: dict[str, tuple[Label, ...]]
    relative_weights: bool | None
    groupings: tuple[tuple[str, ...], ...] = ()  # each column of groups, after its parents

    @classmethod
    def of(cls, *given: Any, relative_weights: bool | None = None) -> Self:
        """From the user's arguments, in the order of the fields."""
        features, exclude, categorical, linear, monotone, periodic, order = given
        dicts = (
            ("monotone", monotone, 1),
            ("periodic", periodic, 24),
            ("order", order, ["lo", "hi"]),
        )
        for option, value, example in dicts:
            if value is not None and not isinstance(value, Mapping):
                raise InputError(f"`{option}` must be a dict, such as {{'x': {example}}}.")
        for name, direction in (monotone or {}).items():
            if direction not in (1, -1):
                raise InputError(
                    f"`monotone` gives {direction!r} for {name!r}. Give +1 to rise or -1 to fall."
                )
        return cls(
            features,
            exclude,
            names([*names(categorical), *(order or {})]),
            names(linear),
            {str(name): int(direction) for name, direction in (monotone or {}).items()},
            {str(name): _period(name, period) for name, period in (periodic or {}).items()},
            {str(name): (*map(plain, several(levels)),) for name, levels in (order or {}).items()},
            relative_weights,
        )

    @property
    def named(self) -> list[str]:
        """The columns that were asked for as predictors."""
        return names(self.features)

    def kinds(self, table: Table, used: list[str]) -> dict[str, Kind]:
        """How to read each used column, once the options are known to fit the table."""
        shaped = {"linear": self.linear, "monotone": self.monotone, "periodic": self.periodic}
        table.require([*self.categorical, *self.linear, *self.monotone, *self.periodic])
        kinds: dict[str, Kind] = {
            name: "level" if name in self.categorical else table.kind(name) for name in used
        }
        for option, chosen in shaped.items():
            for name in chosen:
                ranked = option == "monotone" and (name in self.order or table.order(name))
                if kinds.get(name) == "level" and not ranked:
                    kinds[name] = "number"
                    if name in self.categorical or not spells_numbers(table, name):
                        remedy = "its `order`" if option == "monotone" else "it as numbers"
                        raise InputError(
                            f"Column {name!r} holds levels, so it cannot be `{option}`. Give "
                            f"{remedy}, or take it out of `{option}`."
                        )
                if name in self.periodic and option != "periodic":
                    raise InputError(f"{name!r} cannot be both periodic and {option}. Choose one.")
        return kinds


def spells_numbers(table: Table, name: str) -> bool:
    """Whether a column of levels could be numbers, as the hours 00 to 23 could."""
    try:
        return not table.order(name) and bool(table.ranges([name]))
    except InputError:
        return False


def _period(name: str, period: Any) -> float:
    days = period / dt.timedelta(days=1) if isinstance(period, dt.timedelta) else period
    return positive(f"periodic[{name!r}]", days)
