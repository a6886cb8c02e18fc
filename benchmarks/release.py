"""A small table and a wide one, beside an earlier commit of this repository.

python benchmarks/release.py [COMMIT]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
TIMED = """
import unbend; from harness import PLAIN, best_time, wang_murphy
x, _, y = wang_murphy({rows}, {columns})
print(best_time(lambda: unbend.fit(x, y, **{options}), {repeats})[0])
"""
CASES = {
    "default fit of 1,000 rows by 10": TIMED.format(rows=1000, columns=10, options={}, repeats=10),
    "plain fit of 100,000 rows by 100": TIMED.format(
        rows=100_000, columns=100, options="PLAIN", repeats=1
    ),
}


def seconds(folder, code):
    settings = os.environ | {"PYTHONPATH": str(Path(folder) / "src")}
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=HERE, env=settings))


if __name__ == "__main__":
    commit = sys.argv[1] if sys.argv[1:] else "5f0ecaa"
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        for name, code in CASES.items():
            now, then = seconds(HERE.parent, code), seconds(earlier, code)
            print(
                f"{name}: {now:.2f} s, and {then:.2f} s at {commit}: {now / then:.2f} of the time"
            )
