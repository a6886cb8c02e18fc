"""Peak memory and time of `unbend fit` on files of 5 and of 50 million rows by ten columns.

    python benchmarks/scale.py [FOLDER]

The files take about 5 GB at a time, in FOLDER or a temporary one.
"""

import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from harness import peak_memory, wang_murphy
from pyarrow import csv, parquet

MILLION = 1_000_000


def write(path, millions):
    writer = None
    for seed in range(millions):
        x, _, y = wang_murphy(MILLION, seed=seed)
        table = pa.table({name: column.round(6) for name, column in (x | {"y": y}).items()})
        opener = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
        (writer := writer or opener(path, table.schema)).write_table(table)
    writer.close()


def main():
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as folder:
        for ending in ("parquet", "csv"):
            for millions in (5, 50):
                write(path := Path(folder) / f"table.{ending}", millions)
                start = time.perf_counter()
                peak = peak_memory(f"import unbend; unbend.fit({str(path)!r}, 'y')")
                seconds = time.perf_counter() - start
                print(f"{ending:8}{millions:3} million rows  {seconds:6.1f} s  {peak:.2f} GB")
                path.unlink()


if __name__ == "__main__":
    main()
