"""What a plain curve is: a polynomial, unless a named law or a spline is clearly better."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from unbend.errors import InputError
from unbend.fitting.curves import kept
from unbend.fitting.curves.cautions import likeness
from unbend.fitting.curves.ranking import POLYNOMIAL
from unbend.fitting.curves.state import QUICK, CurveState, Kept
from unbend.frames.rows import Rows
from unbend.likelihoods.gaussian import Gaussian

_ODDS = 20.0  # by which the best law must be likelier than all the polynomials
_ENOUGH_ROWS = 30  # among which a bend that a line has missed shows in its residuals
_SPLINE_GAIN = 0.9  # the most that a spline's noise may be, as a share of the other curve's
_UNCHECKED = 0.95  # a leverage at which the curve goes through a row, whatever the others say


def as_law(polynomial: CurveState, rows: Rows, spread: bool | None) -> CurveState | None:
    """Return the fit of a named law to these rows, if one is clearly better than a polynomial."""
    family = Gaussian(known=not polynomial.settings.relative, learns_spread=spread)
    state = replace(polynomial, learned=Kept(rows, polynomial.learned.basis, QUICK, family))
    with suppress(InputError):  # there are too few rows to choose by
        state = kept.refitted(state)
        assert state.kept
        assert state.kept.probabilities
        chances = state.kept.probabilities
        if state.law and chances[state.law.name] > _ODDS * chances[POLYNOMIAL]:
            return state
    return None


def may_be_law(polynomial: CurveState) -> bool:
    """A line that leaves no pattern is as simple as any law."""
    if np.isnan(polynomial.posterior.variance):
        return False
    bends = polynomial.posterior.basis.size > 2
    return bends or polynomial.n_fitted < _ENOUGH_ROWS or likeness(polynomial, 0.0, 2.0) > 0


def may_be_spline(state: CurveState) -> bool:
    at_the_limit = not state.law and state.posterior.basis.size == state.learned.basis.size
    return at_the_limit or _hangs_on_a_row(state) or likeness(state, 0.2, 3.0) > 0


def is_better(spline: CurveState, other: CurveState) -> bool:
    ours, theirs = (np.mean((other.sample.y - s.eta(other.sample.x)) ** 2) for s in (spline, other))
    spent = (other.count - other.posterior.edf) / max(spline.count - spline.posterior.edf, 1)
    gain = 1 / _SPLINE_GAIN if _hangs_on_a_row(other) else _SPLINE_GAIN
    return bool(ours * spent**2 < gain**2 * theirs)


def _hangs_on_a_row(state: CurveState) -> bool:
    """Such a polynomial swings beside that row, and beyond it. A spline goes on straight."""
    if state.law or (size := state.posterior.basis.size) <= 4:
        return False
    x = state.sample.x[state.features.names[0]]
    powers = np.polynomial.chebyshev.chebvander(2 * (x - x.min()) / np.ptp(x) - 1, size - 1)
    return bool(np.sum(np.linalg.qr(powers)[0] ** 2, axis=1).max() > _UNCHECKED)
