"""A million rows by ten columns, in 10,000 groups and in time, beside the fit without either."""

import warnings
from functools import partial

import numpy as np
from harness import PLAIN, best_time, compare, in_r, wang_murphy
from scipy.signal import lfilter

import unbend

LMER = """
suppressMessages(library(lme4));
form <- reformulate(c(sprintf("splines::ns(x%d, 5)", 0:9), "(1 | g)"), "y");
quick <- lmerControl(calc.derivs = FALSE);
invisible(lmer(form, data = d[1:20000, ], control = quick));
seconds <- system.time(found <- lmer(form, data = d, control = quick))[["elapsed"]];
cat(seconds, sqrt(VarCorr(found)$g[1]))
"""


def main():
    warnings.simplefilter("ignore", unbend.DataWarning)  # the fit without `time` asks for it
    x, _, y = wang_murphy(n := 1_000_000)
    rng = np.random.default_rng(1)
    groups, time = rng.integers(0, 10_000, n), np.arange(n)
    targets = {
        "groups": (groups, y + rng.normal(0, 0.1, 10_000)[groups]),
        "time": (time, y + lfilter([0.03], [1, -0.9], rng.normal(size=n))),
    }
    for role, (column, target) in targets.items():
        for name, options in [("default", {}), ("plain", PLAIN)]:
            fit = partial(unbend.fit, x, target, **options)
            without, (seconds, model) = (
                best_time(fit, 2)[0],
                best_time(partial(fit, **{role: column}), 2),
            )
            print(f"{name} fit with {role}: {seconds:.2f} s, {seconds / without:.1f} times as long")
        if role == "groups":  # lme4 gets five terms a column, a third of what unbend takes
            peer_seconds, sd = in_r(LMER, x | {"y": target, "g": column})
            compare("plain fit with groups", seconds, "lme4", peer_seconds)
            print(f"  sd between groups: unbend {model.group_sd['intercept']:.4f}, lme4 {sd:.4f}")


if __name__ == "__main__":
    main()
