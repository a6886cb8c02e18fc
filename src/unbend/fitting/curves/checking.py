"""A curve's held-out checks. They cost more than the fit, so they are made when asked for."""

import numpy as np

from unbend.fitting.checks.checks import Checks
from unbend.fitting.checks.holdout import HeldOut, Split, held_out, splits
from unbend.fitting.curves import kept
from unbend.fitting.curves.state import CurveState
from unbend.frames.copies import held_together
from unbend.passes.threads import serial_blas

_MOST_ROWS = 2**13  # which tell an error to about 1%


@serial_blas()
def checks(state: CurveState) -> Checks | None:
    """Return None if the rows are too few to hold any out."""
    if (
        state.why_unsolved
        or state.borrows
        or state.n_fitted < 2
        or np.isnan(state.posterior.variance)
    ):
        return None
    rows = state.kept.rows.thinned(_MOST_ROWS) if state.kept else state.sample
    rows = held_together(rows, 0)
    # Under forgetting, a row now counts for about the mean share that rows have kept.
    share = min(state.count / state.n_fitted, 1) if state.settings.forgetting < 1 else 1

    def predicted(split: Split) -> HeldOut:
        test = rows.take(split.test, split.repeats)
        if state.kept:
            left = rows.repeats - np.bincount(split.test, split.repeats, len(rows))
            rest = kept.refitted(state, rows.take(left > 0, left[left > 0]), near=True)
            rest.require_noise()
            test = kept.at_feet(rest, test) if state.features.sigma_x else test
        else:
            x, repeats = state.features.expand(test.x), share * test.repeats
            weights = repeats / state.family.sd(state.eta(test.x), test.x) ** 2  # type: ignore[attr-defined]
            rest = state.with_posterior(state.posterior.without(x, test.y, weights, repeats.sum()))
        return HeldOut.of(rest.family, test, rest.model.predictive(test.x))

    if (held := held_out(splits(rows, 0), predicted)) is None:
        return None
    return Checks.of(state.family, held, "row {} (counting from 0)".format, state.n_rows)
