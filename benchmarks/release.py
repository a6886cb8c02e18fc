"""One job of each kind, beside an earlier commit of this repository.

    python benchmarks/release.py [COMMIT]

Each commit runs in its own process, twice in turn, and the best warm time of each job counts.
"""

import json
import os
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
from harness import PLAIN, ROOT, best_time, checked_out, wang_murphy

RELEASE = "609a746"


def jobs():
    import unbend

    rng = np.random.default_rng(0)
    (small, _, y), (large, _, big), (wide, _, long) = (
        wang_murphy(*size) for size in [(1000, 10), (300_000, 10), (20_000, 100)]
    )
    x, many = np.linspace(0, 10, 100), np.linspace(0, 10, 300_000)
    decay, decays = (5 * np.exp(-0.8 * t) + rng.normal(1, 0.05, len(t)) for t in (x, many))
    line = unbend.linear_prior(10, alpha=1, beta=1)
    rows, model = rng.normal(size=(20_000, 10)), unbend.fit(small, y)
    return {
        "fit, 1,000 by 10": partial(unbend.fit, small, y),
        "fit, 300,000 by 10": partial(unbend.fit, large, big),
        "plain fit, 20,000 by 100": partial(unbend.fit, wide, long, **PLAIN),
        "yes or no, 1,000 by 10": partial(unbend.fit, small, y + rng.normal(size=1000) > 5),
        "counts, 1,000 by 10": partial(unbend.fit, small, rng.poisson(y), family="count"),
        "groups, 1,000 by 10": partial(unbend.fit, small, y, groups=np.arange(1000) % 40),
        "time, 1,000 by 10": partial(unbend.fit, small, y, time=np.arange(1000)),
        "predict, 300,000 rows": partial(model.predict, large),
        "ace, 300,000 by 10": partial(unbend.ace, large, big),
        "scan, 300,000 by 10": partial(unbend.scan, large),
        "fit_linear, 300,000 by 10": partial(unbend.fit_linear, large, big),
        "a cubic, 300,000 rows": partial(unbend.fit_curve, many, decays, degree=3),
        "20,000 rank-one updates": lambda: [line.update(row, 1.0) for row in rows],
        "a named law, 100 rows": partial(unbend.fit_curve, x, decay, law="exponential"),
        "a named law, 300,000 rows": partial(unbend.fit_curve, many, decays, law="exponential"),
        "law='auto', 100 rows": partial(unbend.fit_curve, x, decay, law="auto"),
        "a plain curve, 100 rows": partial(unbend.fit_curve, x, decay),
    }


def seconds(folder):
    settings = os.environ | {"PYTHONPATH": str(folder)}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--time"], env=settings))


def compare(commit):
    with checked_out(commit) as earlier:
        runs = [seconds(folder) for folder in [ROOT / "src", earlier] * 2]
    for name in runs[0]:
        now, then = (min(run[name] for run in runs[k::2]) for k in (0, 1))
        print(f"{name}: {now:.3f} s, and {then:.3f} s at {commit}: {now / then:.2f} of the time")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["--time"]:
        print(json.dumps({name: best_time(job, 2)[0] for name, job in jobs().items()}))
    else:
        compare(sys.argv[1] if sys.argv[1:] else RELEASE)
