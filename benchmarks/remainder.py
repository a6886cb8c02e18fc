"""What `remainder=True` adds to the time of a fit, and how fast it predicts."""

import warnings
from functools import partial

from harness import best_time, wang_murphy

import unbend


def main():
    warnings.simplefilter("ignore", unbend.DataWarning)  # a few new rows lie past the old ones
    new = wang_murphy(20_000, seed=1)[0]
    for n in (1000, 10_000, 100_000, 1_000_000):
        x, _, y = wang_murphy(n)
        fit = partial(unbend.fit, x, y + x["x0"] * x["x1"] * x["x2"])
        without, (seconds, model) = best_time(fit, 2)[0], best_time(partial(fit, remainder=True), 2)
        rate = 20_000 / best_time(partial(model.predict_dist, new), 1)[0]
        print(
            f"{n:9,} rows: {without:.2f} s, and the remainder adds {seconds / without - 1:.1f} "
            f"times that; {rate:,.0f} rows a second"
        )


if __name__ == "__main__":
    main()
