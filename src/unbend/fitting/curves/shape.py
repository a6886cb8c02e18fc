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


def is_too_stiff(state: CurveState) -> bool:
    at_the_limit = not state.law and state.posterior.basis.size == state.learned.basis.size
    return at_the_limit or likeness(state, 0.2, 3.0) > 0


def is_better(spline: CurveState, other: CurveState) -> bool:
    ours, theirs = (np.mean((other.sample.y - s.eta(other.sample.x)) ** 2) for s in (spline, other))
    spent = (other.count - other.posterior.edf) / max(spline.count - spline.posterior.edf, 1)
    return bool(ours * spent**2 < _SPLINE_GAIN**2 * theirs)
