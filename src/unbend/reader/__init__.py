"""One reader for every file. Cells are read as text, counted, and then cast on purpose.

opening ─► decoding, delimited | workbook ─► layout ─► cells ─► profile ─► inference ─► text
        └► columnar
"""

import os

from unbend.passes.threads import limit

if threads := limit():  # Polars reads this once, when it is imported
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
