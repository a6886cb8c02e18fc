"""Which one law many curves follow, by Akaike's corrected criterion summed over a few of them."""

from dataclasses import replace

import numpy as np

from unbend.errors import InputError
from unbend.fitting.many import separate
from unbend.fitting.many.state import Many
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.law import Law
from unbend.laws.named import RANKED, polynomial
from unbend.solve.stacked import dot

_CURVES = 48
_NAMED = (
    4.0  # in deviance: what a named law may lose to a polynomial, as its coefficients mean more
)


@np.errstate(all="ignore")
def best_law(empty: Many) -> LawCoordinates:
    """A curve that a constant fits better counts alike for every law, so duds do not choose."""
    some = empty.rows.thinned(2048)
    x, y = np.array(empty.features.expand(some.x)), empty.family.initial_means(some)
    counts, costs = empty.counts, dict[LawCoordinates, float]()
    curves = np.flatnonzero(counts >= np.median(counts))
    curves = curves[:: -(-len(curves) // _CURVES)]
    # On a dilution series the logistic in x would be read as one in its log, so it is left out.
    are_doses = x.min() >= 0 and x.max() > 50 * x[x > 0].min(initial=np.inf)
    ranked = [name for name in RANKED if not (are_doses and name == "4pl_log")]
    for text in [*ranked, *map(polynomial, (1, 2, 3))]:
        law = Law.of(text)
        if (size := len(law.names)) > min(counts[curves].min() - 2, len(np.unique(x)) - 1):
            continue
        space = LawCoordinates.natural(law, x, y)
        fit = replace(empty, coordinates=space, points=np.full((size, empty.n_curves), np.nan))
        fit = separate.searched(fit, curves, np.zeros(size, bool))
        if len(fit.fitted) < len(curves):
            continue
        # As for one curve, a wave may have any of about as many frequencies as there are rows.
        costs[space] = (law.named is None) * _NAMED + law.is_periodic * 2 * np.log(
            counts[curves] / 2
        ).sum()
        for block in fit.blocks(curves):
            batch, n = fit.batch(block), counts[block]
            means = fit.family.initial_means(fit.rows)[fit.places(block)[0]]
            flat = batch.flat_deviance(dot(batch.roots**2, means) / dot(batch.roots, batch.roots))
            both = np.array([flat, fit.local.deviance[block]])
            if fit.is_gaussian and fit.settings.relative:
                both = n * np.log(both + 1e-20 * flat + 1e-300)
            sizes = np.array([[1], [size]])
            costs[space] += np.sum(np.min(both + 2 * sizes * n / (n - sizes), axis=0))
    if not costs:
        raise InputError("The curves have too few rows each to choose a law by. Name one in `law`.")
    return min(costs, key=lambda space: np.nan_to_num(costs[space], nan=np.inf))
