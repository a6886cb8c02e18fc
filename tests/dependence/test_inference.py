"""P-values hold their level, the test has power, and intervals cover."""

import numpy as np
import pytest
from scipy.stats import binom

from unbend import maximal_correlation

pytestmark = pytest.mark.filterwarnings("ignore:.* rare levels?, with fewer than")

NULLS = {
    "numbers": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: np.maximum(rng.normal(size=n), 0.3),
    "sparse": lambda rng, n: rng.geometric(0.3, n).astype(str),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* looks like an identifier")
@pytest.mark.filterwarnings("ignore:The table falls into")
@pytest.mark.parametrize("kind", NULLS)
@pytest.mark.parametrize("n", [20, 200, 2000])
def test_independence_is_rarely_rejected(kind, n):
    rng, draw, tries = np.random.default_rng(n), NULLS[kind], 200
    pairs = [pair for _ in range(tries) if len(set((pair := draw(rng, 2 * n))[:n])) > 1]
    pvalues = np.array([maximal_correlation(p[:n], p[n:]).pvalue for p in pairs])
    for level in (0.05, 0.25):
        assert np.sum(pvalues <= level) <= binom(tries, level).ppf(0.995)
    assert np.sum(pvalues <= 0.5) > tries / 4


@pytest.mark.parametrize(
    ("pattern", "least"),
    [
        (lambda x, e: x + 1.3 * e, 0.7),
        (lambda x, e: np.sin(8 * np.pi * x) + 1.8 * e, 0.5),
        (lambda x, e: (0.7 + x) * e, 0.5),
    ],
)
def test_power(pattern, least):
    rng = np.random.default_rng(0)
    rows = zip(rng.random((200, 200)), rng.normal(size=(200, 200)), strict=True)
    assert np.mean([maximal_correlation(x, pattern(x, e)).pvalue <= 0.05 for x, e in rows]) > least


@pytest.mark.slow
@pytest.mark.parametrize("n", [200, 2000])
@pytest.mark.parametrize("rho", [0, 0.2, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["normal", "table"])
def test_intervals_cover(kind, rho, n):
    rng, found = np.random.default_rng(1), []
    for _ in range(120):
        if kind == "normal":
            x, e = rng.normal(size=(2, n))
            pair = maximal_correlation(x, rho * x + np.sqrt(1 - rho**2) * e)
        else:  # y copies x with probability rho, so every mode has that value
            p = rho * np.eye(4) / 4 + (1 - rho) / 16
            pair = maximal_correlation(counts=rng.multinomial(n, p.ravel()).reshape(4, 4))
        found.append(pair.interval())
    lower, upper = np.transpose(found)
    assert np.mean((lower <= rho) & (rho <= upper)) >= 0.9
    assert np.mean(upper - lower) < 6 / np.sqrt(n)
