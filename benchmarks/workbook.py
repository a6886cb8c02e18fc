"""Time and memory to read a large workbook, and a small one with a stray cell far away."""

import tempfile
import time
from pathlib import Path

import numpy as np
import xlsxwriter
from harness import peak_memory

READ = """
import resource, unbend
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
def read():
    try:
        return unbend.read_table({!r}).shape
    except unbend.InputError as error:
        return error
print(read(), file=__import__("sys").stderr)"""

for n_rows, stray in [(28, "Z1048576"), (28, "XFD1048576"), (28, "XFD28"), (50_000, None)]:
    with tempfile.TemporaryDirectory() as folder:
        with xlsxwriter.Workbook(path := Path(folder, "book.xlsx")) as book:
            sheet = book.add_worksheet()
            for k, row in enumerate(["abcde", *np.random.default_rng(0).random((n_rows, 5))]):
                sheet.write_row(k, 0, row)
            if stray:
                sheet.write(stray, "oops")
        start = time.perf_counter()
        memory = peak_memory(READ.format(str(path)))
        seconds = time.perf_counter() - start
        print(f"{n_rows:,} rows, stray cell {stray}: {seconds:.1f} s, {memory:.2f} GB", flush=True)
