"""The terms of a predictor that errors alone must tell, such as the spread."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.bases.quantiles import distinct
from unbend.driver.predictor import Working
from unbend.driver.screening import ScoreTest
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.tables.variable import Variable
from unbend.terms import term_for
from unbend.terms.design import Design
from unbend.terms.term import Covariate, Term

_FEWEST_IN_LEVEL = 5  # fewer cannot tell a wide spread from a shifted mean
_MOST_COLUMNS, _MOST_LEVELS = 30, 200  # these bound the time


def coarse_design(frame: ModelFrame, scores: Working, rivals: Sequence[str] = ()) -> Design:
    """Return coarser terms than the mean's, with one at most of the `rivals`.

    A column that the rows have and the frame has not, such as their predicted median, gets one too.
    """
    rows, intervals = scores.rows, int(np.clip(0.7 * frame.survey.mass**0.25, 2, 8))
    names = [v.name for v in frame.variables if len(v.labels) <= _MOST_LEVELS and not frame.is_wide]
    common = (_common(frame.term(name, intervals), rows) for name in names)
    terms = [term for term in common if all(term.blocks)]
    if len(terms) > _MOST_COLUMNS or len(rivals) > 1:
        some = replace(rows, y=scores.z).thinned(2**13)
        best = sorted(terms, key=ScoreTest.unfitted(Working(some, some.y)).promise)[::-1]
        best = best[:_MOST_COLUMNS]
        beaten = [term for term in best if term.name in rivals][1:]
        terms = [term for term in terms if term in best and term not in beaten]
    for name in rows.x.keys() - frame.sample.x.keys():
        values, mass = distinct(rows.x[name], rows.weights)
        if len(values) > 1:
            column = Variable(name, "number", low=values[0], high=values[-1])
            terms.append(term_for(Covariate(column, values, mass), intervals, main=False))
    return Design(tuple(terms))


def _common(term: Term, rows: Rows) -> Term:
    """Return the term without its rare levels."""
    if not term.variables[0].labels:
        return term
    mass = np.bincount(rows.x[term.name].astype(np.int64), rows.weights, len(term.features))
    features = term.features[:, mass >= _FEWEST_IN_LEVEL]
    return replace(term, features=features, blocks=features.shape[1:])
