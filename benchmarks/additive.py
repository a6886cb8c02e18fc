"""`fit` against mgcv's bam on a million rows by ten columns, and prediction."""

import os
from functools import partial

import numpy as np
from harness import PLAIN, best_time, compare, in_r, wang_murphy

import unbend

BAM = """
suppressMessages(library(mgcv));
terms <- reformulate(sprintf("s(x%d, k = 20, bs = 'cr')", 0:9), "y");
invisible(bam(terms, data = d[1:20000, ], discrete = TRUE));
n <- as.integer(Sys.getenv("THREADS"));
seconds <- system.time(found <- bam(terms, data = d, discrete = TRUE, nthreads = n))[["elapsed"]];
cat(seconds, sqrt(mean((fitted(found) - d$truth)^2)))
"""


def of_bam(table):
    """Its time and error. The cores go to its own threads or to BLAS's, whichever is quicker."""
    cores = str(os.cpu_count())
    return min(
        in_r(BAM, table, THREADS=own, OPENBLAS_NUM_THREADS=blas)
        for own, blas in [(cores, "1"), ("1", cores)]
    )


def main():
    x, truth, y = wang_murphy(1_000_000)
    peer_seconds, peer_error = of_bam(x | {"y": y, "truth": truth})
    for name, options in [("default fit", {}), ("plain fit", PLAIN)]:
        seconds, model = best_time(partial(unbend.fit, x, y, **options), 3)
        compare(name, seconds, "bam", peer_seconds)
        error = np.sqrt(np.mean((model.predict(x) - truth) ** 2))
        print(f"  error from the true mean: unbend {error:.5f}, bam {peer_error:.5f}")

    for response, target in [("identity", y), ("log", np.exp(y))]:
        model = unbend.fit(x, target, response=response, **PLAIN)

        def predict(model=model):
            predicted = model.predict_dist(x)
            return predicted.mean(), predicted.interval(0.95)

        print(f"means and intervals, {response}: {1e6 / best_time(predict)[0]:,.0f} rows a second")


if __name__ == "__main__":
    main()
