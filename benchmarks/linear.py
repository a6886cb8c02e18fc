"""`fit_linear` against BayesianRidge, one-row updates against river, and the time to start."""

import subprocess
import sys

import numpy as np
from harness import best_time, compare
from river.linear_model import BayesianLinearRegression
from sklearn.linear_model import BayesianRidge

import unbend

rng = np.random.default_rng(0)
x = rng.normal(size=(1_000_000, 50))
y = x @ rng.normal(size=50) + rng.normal(size=len(x))
ours = best_time(lambda: unbend.fit_linear(x, y).coef_sd)[0]
compare("1,000,000 x 50", ours, "BayesianRidge", best_time(lambda: BayesianRidge().fit(x, y), 2)[0])

rows, targets = list(x[:20_000, :10].copy()), y[:20_000].tolist()
records = [{f"x{j}": value for j, value in enumerate(row.tolist())} for row in rows]


def stream(learn, inputs):
    for row, target in zip(inputs, targets, strict=True):
        learn(row, target)


peer = best_time(lambda: stream(BayesianLinearRegression().learn_one, records))[0]
for form, inputs in [("arrays", rows), ("dicts", records)]:
    line = unbend.linear_prior(10, alpha=1, beta=1)
    ours = best_time(lambda line=line, inputs=inputs: stream(line.update, inputs))[0]
    compare(f"20,000 updates from {form}", ours, "river", peer)

start = "import unbend; print(unbend.fit_curve(range(10), [0, 1, 4, 9, 15, 26, 35, 50, 64, 80]))"
seconds = best_time(lambda: subprocess.check_output([sys.executable, "-c", start]))[0]
print(f"import, and fit ten points: {seconds:.2f} s")
