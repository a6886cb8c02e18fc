"""Learn the feature of a discrete input that says most about a label, by all three routes."""

import numpy as np

import unbend

rng = np.random.default_rng(0)
words = np.array(["goal", "match", "coach", "vote", "party", "chart", "album", "today"])
usage = {
    "sport": [6, 6, 4, 0.2, 0.5, 0.5, 0.2, 4],
    "politics": [1, 0.3, 0.2, 7, 6, 0.7, 0.2, 4],
    "music": [0.3, 0.3, 0.5, 0.7, 2, 6, 7, 4],
}
label = np.repeat(list(usage), 1000)
word = np.concatenate([rng.choice(words, 1000, p=np.divide(u, sum(u))) for u in usage.values()])

print(f"{'route':6}{'steps':>6}{'rho':>10}", *(f"{w:>6}" for w in words))
for method in ("svd", "power", "ace"):
    pair = unbend.maximal_correlation(word, label, modes=2, method=method)
    print(f"{method:6}{len(pair.history):6}{pair.rho:10.6f}", *(f"{f:6.2f}" for f in pair.f(words)))

# With all its modes, the features give back the whole conditional distribution:
# P(y | x) = P(y) (1 + sum of rho f(x) g(y)).
lift = sum(
    rho * np.outer(pair.f(words, k), pair.g(pair.y_levels, k))
    for k, rho in enumerate(pair.spectrum)
)
for name, chances in zip(words, pair.py * (1 + lift), strict=True):
    print(f"{name:6} is {pair.y_levels[chances.argmax()]} with probability {chances.max():.2f}")
