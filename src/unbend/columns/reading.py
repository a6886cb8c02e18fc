"""How a model's training table was read, so that new rows and exports are read in the same way."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unbend.columns.column import Column
from unbend.columns.labels import Label, spelled
from unbend.columns.missing import SURELY_MISSING
from unbend.errors import listed

TEXT, NUMBERS = "text", "numbers"  # two spellings: labels as written, and labels by their values

Codes = Mapping[str, tuple[Label, ...]]  # what stands for missing, by column


@dataclass(frozen=True)
class Reading:
    remarks: list[str] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)  # by column
    na: tuple[str, ...] = ()  # the user's codes for missing, in every column
    ignore_case: bool = False
    codes: Codes = field(default_factory=dict)
    as_written: tuple[str, ...] = ()  # the columns in which nothing is taken for a code or a slip
    first_year: int | None = None  # that two digits can stand for
    percents: dict[str, float] = field(default_factory=dict)  # by column: what 100% was read as

    def with_codes(self, codes: Codes) -> Self:
        more = {k: (*dict.fromkeys((*self.codes.get(k, ()), *codes[k])),) for k in codes}
        return replace(self, codes={**self.codes, **more})

    def missing_numbers(self, name: str) -> list[float]:
        numbers = [code for code in self.codes.get(name, ()) if isinstance(code, float)]
        for text in self.na:
            with suppress(ValueError):
                number = float(text.replace(",", "."))
                numbers += [number, float(np.float32(min(max(number, -3e38), 3e38)))]
        return [*dict.fromkeys(numbers)]

    def missing_labels(self, name: str) -> set[Label]:
        words = {""} if name in self.as_written else SURELY_MISSING
        return {*words, *self.na, *self.codes.get(name, ()), *self.missing_numbers(name)}

    def lowers(self, name: str) -> bool:
        return self.ignore_case and self.spellings.get(name, TEXT) == TEXT

    def cleaned(self, name: str, column: Column) -> Column:
        """Return the column with its codes as missing, and its labels as they were learned."""
        if column.kind == "level":
            return self._relabelled(name, column)
        if column.kind == "date" or not (codes := self.missing_numbers(name)):
            return column
        if not np.any(column.values <= max(codes)):  # which is quicker than looking for each
            return column
        coded = np.isin(column.values, codes)
        return replace(column, values=np.where(coded, np.nan, column.values))

    def _relabelled(self, name: str, column: Column) -> Column:
        gone, how, lowers = self.missing_labels(name), self.spellings.get(name), self.lowers(name)
        if not (how or lowers) and gone.isdisjoint(column.labels):
            return column

        def learned(label: Label) -> Label:
            label = label.strip() if how and isinstance(label, str) else label
            if label in gone or not isinstance(label, str):
                return None if label in gone else label
            return spelled(label) if how == NUMBERS else label.lower() if lowers else label

        if (labels := tuple(map(learned, column.labels))) == column.labels:
            return column
        index = {k: j for j, k in enumerate(k for k in dict.fromkeys(labels) if k is not None)}
        codes = (np.nan if label is None else index[label] for label in labels)
        return Column("level", column.recode(codes), tuple(index))


def code_remarks(codes: Codes) -> list[str]:
    """Say which codes were taken as missing, in one sentence for each set of them."""
    columns = defaultdict[str, list[str]](list)
    for name, found in codes.items():
        texts = (repr(code) if isinstance(code, str) else f"{code:.7g}" for code in found)
        columns[" and ".join(texts)].append(name)
    return [
        f"Read {listed(names, 20)} with {texts} as missing, since that looks like a code. If it is "
        "a true value, name the column in --as-written or, in a data frame, change its units or "
        "its spelling."
        for texts, names in columns.items()
        if texts
    ]
