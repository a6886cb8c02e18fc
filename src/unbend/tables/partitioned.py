"""A Dask data frame as a Table. Its rows stay on the workers."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from unbend.columns.column import Kind
from unbend.columns.labels import Label
from unbend.columns.table import Chunk, Part, Table
from unbend.columns.values import declared_order, to_column
from unbend.errors import InputError
from unbend.passes import cluster


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "npartitions") and hasattr(type(data), "to_delayed")


class Partitioned(Table):
    remote = True

    def __init__(self, frame: Any, names: list[str]) -> None:
        self.names, self.given, self.frame = names, frame, frame.rename(columns=str)

    @cached_property
    def _firsts(self) -> list[int]:
        lengths = cluster.in_order(len, self.frame[self.names[:1]].to_delayed())
        try:
            return [0, *np.cumsum([*lengths]).tolist()]
        except (OSError, ValueError) as error:
            raise InputError(
                f"Dask cannot read a part of the data frame ({error}). If a file is damaged, give "
                "unbend the folder's path, and it will name the file."
            ) from error

    @cached_property
    def n_rows(self) -> int:
        return self._firsts[-1]

    def joined(self, beside: Mapping[str, Any]) -> Table:
        for name, values in beside.items():
            if not is_dask(values):
                raise InputError(
                    f"With a Dask data frame, give {name!r} as a column's name or a Dask series."
                )
        return Partitioned(self.frame.assign(**beside), [*self.names, *beside]).as_at(self.learned)

    def holds(self, name: str, values: Any) -> bool:
        from dask.base import tokenize

        return name in self.names and tokenize(self.given[name]) == tokenize(values)

    def kind(self, name: str) -> Kind:
        from dask.dataframe.utils import make_meta, meta_nonempty

        if self.frame[name].dtype != object:
            return _kind(meta_nonempty(make_meta(self.frame[name]))) or "level"
        kinds = set(cluster.in_order(_kind, self.frame[name].to_delayed())) - {None}
        return "level" if len(kinds) > 1 else kinds.pop() if kinds else "number"

    def order(self, name: str) -> tuple[Label, ...]:
        series = self.frame[name]
        return declared_order(series.cat.as_known()) if getattr(series.dtype, "ordered", 0) else ()

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        """Yield a Delayed for each partition, which the worker turns into a Part."""
        from dask import delayed
        from dask.dataframe.utils import make_meta

        # Selecting columns must not let Dask's optimiser cut the partitions anew.
        whole = self.frame.optimize()
        select = itemgetter(list(kinds))
        frames = whole.map_partitions(select, meta=select(make_meta(whole)))
        for frame, first in zip(frames.to_delayed(), self._firsts, strict=False):
            yield delayed(partial)(_chunk, frame, first, dict(kinds))


def _kind(series: Any) -> Kind | None:
    column = to_column(series, str(series.name))
    return None if np.isnan(column.values).all() else column.kind


def _chunk(frame: Any, first: int, kinds: Mapping[str, Kind]) -> Chunk:
    columns = {name: to_column(frame[name], name, kind) for name, kind in kinds.items()}
    return Chunk(first + np.arange(len(frame)), columns)
