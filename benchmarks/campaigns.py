"""`suggest` beside BoTorch: on real campaigns, on test functions, and for speed.

    campaigns.py replay|functions|speed [SEEDS] [unbend|botorch]

`replay` needs the public tables. BoTorch is not among the extras, since it brings PyTorch.
"""

import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import best_time, compare

import unbend

CAMPAIGNS = {"direct_arylation": "max", "crossed_barrel": "max", "agnp": "min", "p3ht": "max"}
HARTMANN = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(u):
    a, b = 15 * u[..., 0] - 5, 15 * u[..., 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.397887


def hartmann(u):
    return 3.32237 - np.exp(-np.sum(HARTMANN * (u[..., None, :] - CENTRES) ** 2, -1)) @ [
        1,
        1.2,
        3,
        3.2,
    ]


def by_unbend(x, y, seed):
    runs = {f"x{j}": column for j, column in enumerate(x.T)}
    found = unbend.suggest(
        runs | {"y": y}, "y", goal="min", bounds=dict.fromkeys(runs, (0.0, 1.0)), seed=seed
    )
    return np.array([found[name][0] for name in runs])


def by_botorch(x, y, seed):
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    model = SingleTaskGP(torch.tensor(x), -torch.tensor(y)[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    box = torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, x.shape[1])
    worth = LogExpectedImprovement(model, best_f=-y.min())
    return optimize_acqf(worth, box, q=1, num_restarts=10, raw_samples=512)[0].numpy()[0]


def replayed(name, seed):
    """Five rows at random, and then 25 chosen one at a time. Return the mean regret."""
    table = pl.read_csv(Path(os.environ["UNBEND_DATA"]) / "experiments" / f"{name}.csv")
    *features, target = table.columns
    gains = table[target].to_numpy() * (1 if CAMPAIGNS[name] == "max" else -1)
    places = {row: k for k, row in enumerate(table[features].rows())}
    done, regrets = np.random.default_rng(seed).choice(len(table), 5, False).tolist(), []
    for _ in range(25):
        found = unbend.suggest(
            table[done], target, goal=CAMPAIGNS[name], candidates=table[features], seed=seed
        )
        done.append(places[tuple(found[k].tolist()[0] for k in features)])
        regrets.append((gains.max() - gains[done].max()) / (gains.max() - gains.mean()))
    return np.mean(regrets)


def minimised(function, size, noise, method, seed):
    """Ten runs at random, and then 40 chosen. Return how far the best run is from the least."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    x, errors = rng.random((10, size)), noise * rng.normal(size=50)
    while len(x) < 50:
        x = np.vstack([x, method(x, function(x) + errors[: len(x)], seed)])
    return function(x).min()


def replay(pool, seeds, method):
    regrets = np.array([[*pool.map(partial(replayed, name), seeds)] for name in CAMPAIGNS])
    print(*(f"{name} {k.mean():.3f}" for name, k in zip(CAMPAIGNS, regrets, strict=True)), sep="; ")
    print(
        f"mean regret {regrets.mean():.3f} ± {regrets.mean(axis=0).std() / len(seeds) ** 0.5:.3f}"
    )


def functions(pool, seeds, method):
    for function, size, noise in [
        (branin, 2, 0),
        (branin, 2, 3),
        (hartmann, 6, 0),
        (hartmann, 6, 0.1),
    ]:
        gaps = [*pool.map(partial(minimised, function, size, noise, method), seeds)]
        print(
            f"{function.__name__}, noise {noise}: median {np.median(gaps):.3g}, mean "
            f"{np.mean(gaps):.3g}",
            flush=True,
        )


def speed(pool, seeds, method):
    for function, size in [(branin, 2), (hartmann, 6)]:
        x = np.random.default_rng(0).random((30, size))
        ours, theirs = (
            best_time(partial(k, x, function(x), 0))[0] for k in (by_unbend, by_botorch)
        )
        compare(f"one run after 30, in {size} columns", ours, "BoTorch", theirs)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    part, count, method = [*sys.argv[1:], *["replay", "60", "unbend"][len(sys.argv) - 1 :]]
    with ProcessPoolExecutor(int(os.environ.get("UNBEND_THREADS", "2"))) as pool:
        globals()[part](pool, range(int(count)), globals()[f"by_{method}"])
