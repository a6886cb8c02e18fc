"""Turn subfolders such as year=2024 into columns of the files in them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from unbend.reader.cells import Block, Cells, RawTable
from unbend.reader.layout import Layout

Partition = Mapping[str, str | None]  # the value of each column that a file's folders name

_MISSING = "__HIVE_DEFAULT_PARTITION__"  # as Hive, Spark and Arrow write it


def partition_of(path: Path, folder: Path) -> Partition:
    if not folder.is_dir():
        return {}
    pairs = (name.split("=", 1) for name in path.relative_to(folder).parts[:-1] if "=" in name[1:])
    return {unquote(k): None if text == _MISSING else unquote(text) or None for k, text in pairs}


def typed_partitions(partitions: Sequence[Partition]) -> list[dict[str, pl.Series]]:
    """Return each file's values as series of one item, in a type that suits all the files."""
    columns = {}
    for name in dict.fromkeys(chain(*partitions)):
        text = pl.DataFrame({"value": [part.get(name) for part in partitions]}).write_csv().encode()
        column = pl.read_csv(text, try_parse_dates=True, infer_schema_length=None)["value"]
        columns[name] = column.alias(name)
    return [{name: columns[name][k : k + 1] for name in part} for k, part in enumerate(partitions)]


def with_partition(table: RawTable, partition: Partition) -> RawTable:
    """Add the partition's columns, except any that the file already has."""
    if not (added := {k: text for k, text in partition.items() if k not in table.names}):
        return table
    layout = replace(table.layout, names=[*table.names, *added])
    return replace(table, layout=layout, blocks=partial(_blocks, table, added))


def _blocks(table: RawTable, added: Partition) -> list[Block]:
    return [partial(_cells, block, table.layout, added) for block in table.blocks()]


def _cells(
    block: Block, layout: Layout, added: Partition, _: list[str], numbers: Collection[str]
) -> Cells:
    cells = block(layout.names, numbers)
    blank = pl.Series(cells.padding(layout.heading))  # these rows must still look like padding
    columns = [
        pl.repeat(text, len(cells), dtype=pl.String, eager=True).set(blank, None).alias(name)
        for name, text in added.items()
    ]
    ragged = {line: count + len(added) for line, count in cells.ragged.items()}
    return replace(cells, frame=cells.frame.hstack(columns), ragged=ragged, reread=None)
