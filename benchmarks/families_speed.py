"""Binary and count fits against mgcv's bam, and against the explainable boosting machine."""

import os
from functools import partial

import numpy as np
from harness import best_time, compare, in_r, wang_murphy
from scipy.special import expit

import unbend

BAM = """
suppressMessages(library(mgcv));
terms <- reformulate(sprintf("s(x%d, k = 20, bs = 'cr')", 0:9), "y");
family <- if (Sys.getenv("FAMILY") == "binary") binomial() else poisson();
invisible(bam(terms, family, d[1:20000, ], discrete = TRUE));
n <- as.integer(Sys.getenv("THREADS"));
seconds <- system.time(found <- bam(terms, family, d, discrete = TRUE, nthreads = n))[["elapsed"]];
cat(seconds, sqrt(mean((fitted(found) - d$truth)^2)))
"""


def drawn(family, n):
    x, eta, _ = wang_murphy(n)
    rng, mean = np.random.default_rng(1), (expit if family == "binary" else np.exp)(eta - 4.8)
    return x, mean, rng.binomial(1, mean) if family == "binary" else rng.poisson(mean)


def against_bam(family):
    """bam is told that the counts are Poisson's, which is its quickest way."""
    (x, truth, y), cores = drawn(family, 1_000_000), str(os.cpu_count())
    table = x | {"y": y, "truth": truth}
    peer_seconds, peer_error = min(
        in_r(BAM, table, FAMILY=family, THREADS=own, OPENBLAS_NUM_THREADS=blas)
        for own, blas in [(cores, "1"), ("1", cores)]
    )
    seconds, model = best_time(partial(unbend.fit, x, y, family=family, interactions=0), 2)
    compare(f"{family} fit", seconds, "bam", peer_seconds)
    error = np.sqrt(np.mean((model.predict(x) - truth) ** 2))
    print(f"  error from the true mean: unbend {error:.5f}, bam {peer_error:.5f}")


def against_boosting():
    from interpret.glassbox import ExplainableBoostingClassifier

    x, _, y = drawn("binary", 5000)
    boosting = partial(ExplainableBoostingClassifier(n_jobs=-1).fit, np.transpose([*x.values()]), y)
    seconds = best_time(partial(unbend.fit, x, y, family="binary"))[0]
    compare("default binary fit of 5,000 rows", seconds, "the EBM", best_time(boosting, 1)[0])


if __name__ == "__main__":
    against_bam("binary")
    against_bam("count")
    against_boosting()
