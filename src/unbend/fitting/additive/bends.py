"""On a wide table each number starts as a straight line, and a score test admits its bends.

Most columns of such a table do little, and a spline for each would make every solve large.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.driver.penalised.regression import Regression
from unbend.driver.screening import ScoreTest
from unbend.fitting.additive.knots import residuals_of
from unbend.fitting.additive.structure import SampleFit
from unbend.passes.threads import in_order
from unbend.terms.design import Design
from unbend.terms.line import LineTerm
from unbend.terms.spline import SplineTerm

_FEW = 20  # numbers: a spline for each of so few is quick
_PROMISE = 1.0  # in log evidence, which about one useless column in twenty passes
_PLAIN = 8.0  # and which hardly one in ten thousand does
_GLANCE = 2**12  # rows
_AT_FIRST = 8  # at a time, or as many as bend already: columns that are alike promise alike
_ROUNDS = 3  # of the family's own start, whose θ and weights hold only for the terms that it had


def straightened(design: Design) -> Design:
    """Return the design with a line for each plain spline, if those are many."""
    splines = [t for t in design.terms if type(t) is SplineTerm and t.bends and not t.direction]
    if len(splines) <= _FEW:
        return design
    # Past a long tail a spline may hold still, where a line would go on.
    return design.with_terms(*(LineTerm.within(t) for t in splines if not t.long_tails.any()))


def with_bends(start: Callable[[Design], SampleFit], design: Design) -> SampleFit:
    """Return the first fit, with those of the design's splines that the rows call for."""
    lean = straightened(design)
    curves = {t.name: t for t in design.fixed if isinstance(t, SplineTerm) and t.bends}
    fit = start(lean)
    for _ in range(_ROUNDS if lean is not design else 0):
        parts, link = fit.likelihood.parts, fit.likelihood.link
        if not (
            more := [t for k in parts for t in _admitted(fit.solutions[k], curves, len(parts))]
        ):
            break
        fit = start(fit.eta[parts[0]].design.with_terms(*more))
        if link.is_identity and fit.likelihood.link.is_identity:  # the working response has held
            break
    return fit


def _admitted(solution: Regression, curves: dict[str, SplineTerm], tries: int) -> list[SplineTerm]:
    """Admit them in turns, with the working response held, until none is left that promises."""
    admitted = list[SplineTerm]()
    while True:
        lines = (t.name for t in solution.design.fixed if isinstance(t, LineTerm))
        waiting = [curves[name] for name in lines if name in curves]
        gains = _gains(solution, waiting, tries)
        best = np.argsort(-gains)[: max(_AT_FIRST, len(curves) - len(waiting))]
        admitted += (more := [waiting[k] for k in best if gains[k] > 0])
        if gains.max(initial=0) < _PLAIN:  # too little is left to hide anything more
            return admitted
        solution = solution.with_terms(*more)


def _gains(solution: Regression, terms: list[SplineTerm], tries: int) -> Floats:
    """Return a score that is positive where a line leaves a curve, or else a step or a peak.

    Each of so many `tries` has its own chance finds.
    """
    test, residuals = ScoreTest.of(solution, solution.sample), residuals_of(solution)
    if len(test.weights) > 2 * _GLANCE:  # plain curves show in a few rows, and hide the others
        gains = np.array([*in_order(partial(test.thinned(_GLANCE).promise, fitted=1), terms)])
        if gains.max(initial=0) > _PLAIN:
            return np.where(gains > _PLAIN, gains, 0)

    def gain(term: SplineTerm) -> float:
        if (smooth := test.promise(term, fitted=1) - _PROMISE - float(np.log(tries))) > 0:
            return smooth
        return residuals.alarm(term.spline, test.x[term.name], tries * len(terms))

    return np.array([*in_order(gain, terms)])
