"""Text files whose size is out of proportion to the job: unused columns, and blank lines."""

import resource
import tempfile
from pathlib import Path

import numpy as np
from harness import peak_memory


def table(n_rows, n_columns):
    values = np.random.default_rng(0).random((n_rows, n_columns)).round(4).tolist()
    rows = [[f"c{j}" for j in range(n_columns)], *values]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def curve(task, text, last=1):
    """A fresh Python fits a curve to the first column and another."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "table.csv").write_text(text)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        peak = peak_memory(f"import unbend; unbend.fit_curve('c0', 'c{last}', data={str(path)!r})")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{task}: {seconds:.1f} s of CPU, {1000 * peak:.0f} MB", flush=True)


for n_columns in (2, 2_000, 10_000):
    curve(f"10 rows by {n_columns:,} columns", table(10, n_columns), n_columns - 1)
for count in (10**6, 10**7):
    curve(f"300 rows, then {count:,} blank lines", table(300, 2) + "\n" * count)
    curve(f"300 rows, then {count:,} lines of empty cells", table(300, 2) + ",\r\n" * count)
