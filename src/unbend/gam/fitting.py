"""A whole fit: choose the model's form on the sample, pass over all rows, and check it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.gam.copies import tempered
from unbend.gam.family import Family, Request
from unbend.gam.frame import ModelFrame
from unbend.gam.irls import Etas, Fit, Stream, irls
from unbend.gam.knots import with_knots
from unbend.gam.outliers import screened
from unbend.gam.pairs import LEAST_GAIN, Pair, PairSearch
from unbend.gam.posterior import LinearPredictor
from unbend.gam.regression import Learned, Regression
from unbend.gam.rows import Rows
from unbend.gam.validation import Checks, held_out, worst_rows
from unbend.limits import check_coefficients
from unbend.passes.progress import announce
from unbend.predictive.distribution import Distribution
from unbend.tables.schema import Schema
from unbend.tables.survey import plotted_rows
from unbend.terms.design import Design

_ROUNDS = 4  # enough to add 25 pairs, and then to settle


@dataclass(frozen=True)
class Gam:
    """A fitted model."""

    schema: Schema
    family: Family
    eta: Etas
    learned: Mapping[str, Learned]  # for each of the family's parts
    checks: Checks
    shown: Rows  # a few training rows, to draw
    n_rows: int
    n_dropped: int
    warnings: list[str]
    reason: str = ""  # why this family, if it was chosen for the user

    def locate(self, x: Encoded) -> Floats:
        return self.family.locate(x, self.eta)

    def distribution(self, located: Floats) -> Distribution:
        return self.family.distribution(located, self.eta, self.schema.target.labels)


def fitted(
    given: ModelFrame, kind: type[Family], request: Request, named: list[Pair], most_pairs: int
) -> Gam:
    kind.reads(given.target, given.sample.y)  # or it refuses the target
    kept = screened(given, kind, request)
    frame = kept.frame.read_by(kind.reads)
    shown = frame.sample.take(plotted_rows(len(frame.sample)))
    sample, divisor = (frame.sample, 1.0) if kind.discrete else tempered(frame.sample, frame.seed)
    frame = replace(frame, sample=sample)
    search = PairSearch(frame, most_pairs)
    design = Design((*frame.main_effects().terms, *map(search.named, named)))
    check_coefficients(design.n_features)
    first = with_knots(lambda finer: kind.start(frame, finer, request), design)
    fit = whole = _selected(frame, search, first)
    family = fit.likelihood
    if len(sample) < frame.survey.n_rows:
        stream = Stream(frame.source, replace(frame.encode, divisor=divisor))
        whole = irls(stream, fit, _designs(fit))
    final = {part: _finished(whole.regressions[part], divisor) for part in family.parts}
    eta = posteriors(family, final)
    eta |= {k: found.posterior(banded=True) for k, found in fit.regressions.items() if k not in eta}

    announce("Checking on held-out rows")
    held = held_out(frame, fit, family.parts, family.locate)
    family, predicted, scores = family.calibrated(held, fit, eta)
    checks = replace(Checks.of(frame, held.rows, predicted, scores), n_rows=given.survey.n_rows)
    if kept.aside:
        rows = frame.rows_of(kept.aside)
        with np.errstate(all="ignore"):
            worst = worst_rows(frame, rows, family.distribution(family.locate(rows.x, eta), eta))
        checks = replace(checks, worst=(worst + checks.worst)[: len(checks.worst)])
    return Gam(
        frame.schema,
        family,
        eta,
        {part: Learned(found.sums, found.tuned.precision) for part, found in final.items()},
        checks,
        shown,
        given.survey.n_rows,
        given.n_dropped,
        frame.warnings + kept.warnings + family.cautions(frame, fit, held.rows, predicted),
    )


def posteriors(family: Family, regressions: Mapping[str, Regression]) -> dict[str, LinearPredictor]:
    return {k: r.posterior(banded=True).scaled(family.inflation) for k, r in regressions.items()}


def _selected(frame: ModelFrame, search: PairSearch, fit: Fit[Family]) -> Fit[Family]:
    """In turn: the family's own parameters, new pairs, the link, and which pairs stay."""
    rows, parts = frame.sample, fit.likelihood.parts
    for step in range(_ROUNDS):
        announce("Refining the model", step / _ROUNDS)
        before = fit.likelihood.log_evidence(rows, fit)
        fit = fit.likelihood.refitted(frame, fit)
        designs, settled = {}, True
        for part in parts:
            found, working = fit.regressions[part], fit.likelihood.working(part, rows, fit.eta)
            more = search.proposed(found, working)
            designs[part] = Design((*found.design.terms, *more))
            settled &= not more and np.allclose(working.precision, found.sample.precision, 0.01)
        if settled:
            return fit
        fit = fit.likelihood.relinked(frame, irls(rows, fit, designs, steps=1))
        fit = fit.having({part: search.pruned(fit.regressions[part]) for part in parts})
        if step and fit.likelihood.log_evidence(rows, fit) - before < 3 * LEAST_GAIN * search.mass:
            break
    return irls(rows, fit.likelihood.refitted(frame, fit), _designs(fit))


def _designs(fit: Fit[Family]) -> dict[str, Design]:
    return {part: fit.eta[part].design for part in fit.likelihood.parts}


def _finished(found: Regression, divisor: float) -> Regression:
    """Tuned closely. Copies of a row have no say in the smoothness, but the bands count them."""
    design, scale = found.design, found.scale
    found = Regression.of(design, found.sums, scale, found.tuned.precision, 1e-3)
    if divisor == 1:
        return found
    sums, precision = found.sums.times(divisor), divisor * found.tuned.precision
    return Regression.of(design, sums, scale, precision, None)
