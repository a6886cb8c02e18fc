"""A whole fit: choose the model's form on the sample, pass over all rows, and check it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.columns.column import Label
from unbend.columns.table import Chunk
from unbend.driver.family import Family, Request
from unbend.driver.inference import finished, rescored
from unbend.driver.irls import Etas, Fit, Stream, irls
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Learned, Regression
from unbend.errors import InputError
from unbend.fitting.additive import drifting, neighbours
from unbend.fitting.additive.knots import with_knots
from unbend.fitting.additive.outliers import screened
from unbend.fitting.additive.pairs import LEAST_GAIN, Pair, PairSearch
from unbend.fitting.additive.structure import with_structure, without_weak_cycles
from unbend.fitting.additive.totals import totalled
from unbend.fitting.checks import refits
from unbend.fitting.checks.validation import Checks, HeldOut, by_folds
from unbend.frames.copies import tempered
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.limits import check_coefficients
from unbend.passes.progress import announce
from unbend.passes.threads import in_order
from unbend.predictive.distribution import Distribution
from unbend.tables.familiar import Familiar
from unbend.tables.schema import Schema
from unbend.tables.survey import plotted_rows
from unbend.terms.design import Design

_ROUNDS = 4  # enough to add 25 pairs, and then to settle
_TRIAL_ROWS = 2**14
_UNCHECKED = "Too few rows are left to fit once some are held out by `{0}`. Leave `{0}` out."


@dataclass(frozen=True)
class AdditiveFit:
    """A fitted model."""

    schema: Schema
    family: Family
    eta: Etas
    learned: Mapping[str, Learned]  # for each of the family's parts
    checks: Checks
    shown: Rows  # a few training rows: to draw, to average over, and to compare new ones with
    n_rows: int
    n_dropped: int
    warnings: list[str]
    reason: str = ""  # why this family, if it was chosen for the user
    farthest: float = 0.0  # as in `Familiar`

    def locate(self, x: Encoded) -> Floats:
        return self.family.locate(x, self.eta)

    def distribution(self, located: Floats) -> Distribution:
        return self.family.distribution(located, self.eta, self.classes)

    @cached_property
    def reported(self) -> Etas:
        return self.family.reported(self.eta, self.learned)

    @cached_property
    def familiar(self) -> Familiar:
        worth = Counter[str]()
        for effect in (own for part in self.family.parts for own in self.eta[part].effects):
            worth.update(dict.fromkeys(effect.term.columns, effect.importance))
        ranked = sorted(self.schema.variables, key=lambda v: -worth[v.name])
        return Familiar.of(ranked, self.shown.x, self.farthest)

    def knowing(self, rows: Rows) -> "AdditiveFit":
        """So that prediction does not call any of these training rows far."""
        if len(self.shown) >= self.n_rows:
            return self
        found = self.familiar.strangeness(rows.x)[0].max(initial=self.farthest)
        return replace(self, farthest=float(found))

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.family.classes(self.schema.target)


@dataclass(frozen=True)
class _Modelled:
    """A fit, before its checks."""

    frame: ModelFrame
    fit: Fit[Family]  # to the sample
    final: Mapping[str, Regression]  # to all the rows
    family: Family
    eta: Etas
    by_folds: HeldOut | None  # where the rows are taken to be independent
    with_remainder: HeldOut | None  # the same, for some of them, if there is a remainder

    def on(self, chunk: Chunk) -> HeldOut:
        """What it says of some rows of the survey."""
        rows = self.frame.rows_of(chunk)
        with np.errstate(all="ignore"):
            located = self.family.locate(rows.x, self.eta)
            return _held(self.family, rows, self.family.distribution(located, self.eta))


def _held(family: Family, rows: Rows, predicted: Distribution) -> HeldOut:
    return HeldOut.of(rows, predicted, family.noted(rows, predicted))


def tried(kind: type[Family], frame: ModelFrame, request: Request) -> HeldOut:
    """A quick trial of a family: on some rows, with no pairs, and with any groups held out."""
    sample = frame.survey.sample
    some = frame.within(sample.take(slice(None, None, -(-len(sample) // _TRIAL_ROWS))))
    some = some.indexed(replace(some.index, groups=None))
    found = _modelled(kind, replace(request, remainder=None), [], 0, some).by_folds
    assert found is not None
    return found


def fitted(
    given: ModelFrame, kind: type[Family], request: Request, named: list[Pair], most_pairs: int
) -> AdditiveFit:
    kind.reads(given.target, given.sample.y)  # or it refuses the target
    given = given.checked_by(kind.faults)
    kept = screened(given.in_time_order() if kind.drifts else given, kind, request)
    modelled = partial(_modelled, kind, request, named, most_pairs)
    found = modelled(kept.frame)
    frame, family, held, told = found.frame, found.family, None, []
    question = "future" if frame.index.time else "new group" if frame.encode.groups else "new row"
    if refits.are_needed(frame):
        held = refits.held_out(kept.frame, lambda taught, tested: modelled(taught).on(tested))
        if held is None:
            raise InputError(_UNCHECKED.format("time" if frame.index.time else "groups"))
    held = held or found.by_folds
    assert held is not None
    if question == "new row":
        head = found.on(frame.source.head()) if len(frame.sample) < frame.survey.n_rows else None
        told = neighbours.warnings(
            frame, found.eta[family.parts[0]].design, held, head, kind.discrete
        )
        told = told or neighbours.replicates(frame, found.eta[family.parts[0]])
    elif frame.index.groups and (first := found.fit.regressions[family.parts[0]]).design.drift:
        told = neighbours.shared_shocks(frame, first)
    more = {}
    if kind.may_have_remainder and not (request.remainder or frame.options.monotone):
        more["remainder_would_help"] = neighbours.are_alike(frame, found.eta[family.parts[0]], held)
    held = found.with_remainder or held
    checks = Checks.of(frame, held, question, family.scores(held) | more)
    worst = found.on(kept.aside).worst(frame.source.table.place) if kept.aside else []
    worst = (worst + checks.worst)[: len(checks.worst)]
    return AdditiveFit(
        frame.schema,
        family,
        found.eta,
        {part: Learned(own.sums, own.tuned.precision) for part, own in found.final.items()},
        replace(checks, worst=worst, n_rows=given.survey.n_rows),
        replace(frame.sample, weights=kept.frame.sample.weights).take(
            plotted_rows(len(frame.sample))
        ),
        given.survey.n_rows,
        given.n_dropped,
        frame.warnings + kept.warnings + family.cautions(frame, found.fit, held) + told,
    ).knowing(frame.sample)


def _modelled(
    kind: type[Family], request: Request, named: list[Pair], most_pairs: int, frame: ModelFrame
) -> _Modelled:
    frame = frame.read_by(kind.reads)
    sample, index = frame.sample, frame.index
    if index.groups:  # they have an effect, so the width is set within them
        sample = replace(sample, group_folds=None)
    sample, divisor = (sample, 1.0) if kind.discrete else tempered(sample, frame.seed)
    frame = frame if sample is frame.sample else replace(frame, sample=sample)
    design = frame.main_effects()
    design = design.having([*design.terms, *map(PairSearch(frame, 0).named, named)])
    check_coefficients(design.n_features)
    if index.time and kind.drifts:
        series = index.groups.name if index.groups else None
        design = replace(design, drift=drifting.guess(sample, index.time.name, series))
    first = with_structure(frame, lambda own: kind.start(frame, own, request), design)
    first = with_knots(lambda finer: kind.start(frame, finer, request), first)
    fit = _selected(frame, PairSearch(frame, most_pairs), first)
    family, folds = fit.likelihood, None
    fit = whole = _reduced(sample, fit, partial(without_weak_cycles, frame))
    every: Rows | Stream = sample
    if len(sample) < frame.survey.n_rows:
        every = Stream(frame.ordered, replace(frame.encode, divisor=divisor))
        whole = irls(every, fit, _designs(fit))
    final = dict(in_order(lambda k: (k, _finished(whole.regressions[k], divisor)), family.parts))
    eta = {k: rescored(fit, k, sample, own) for k, own in posteriors(family, final).items()}
    eta |= {k: finished(found) for k, found in fit.regressions.items() if k not in eta}
    if design.independent:
        announce("Checking on held-out rows")
        folds = by_folds(frame, fit, family.parts, family.locate)
    family, predicted = family.calibrated(fit, eta, folds)
    if family.keeps_total:
        family = totalled(family, eta, every)
        predicted = [family.distribution(each, eta) for each in folds.located] if folds else []
    each = zip(folds.rows if folds else [], predicted, strict=True)
    held = HeldOut.stack([*in_order(lambda fold: _held(family, *fold), each)]) if folds else None
    family, better = (
        request.remainder(family, frame, fit, eta, folds) if request.remainder else (family, None)
    )
    return _Modelled(frame, fit, final, family, eta, held, better)


def posteriors(family: Family, regressions: Mapping[str, Regression]) -> dict[str, LinearPredictor]:
    return {part: finished(found, family.inflation) for part, found in regressions.items()}


def _selected(frame: ModelFrame, search: PairSearch, fit: Fit[Family]) -> Fit[Family]:
    """In turn: the family's own parameters, new pairs, the link, and which pairs stay."""
    rows, parts = frame.sample, fit.likelihood.parts
    for step in range(_ROUNDS):
        announce("Refining the model", step / _ROUNDS)
        before = fit.likelihood.log_evidence(rows, fit)
        fit = fit.likelihood.refitted(frame, fit)
        designs, settled = {}, True
        for part, working in fit.likelihood.workings(parts, rows, fit.eta).items():
            found = fit.regressions[part]
            more = search.proposed(found, working)
            design = drifting.retuned(found)[0] if step else found.design
            designs[part] = design.having([*design.terms, *more])
            settled &= not more and np.allclose(working.precision, found.sample.precision, 0.01)
        if settled:
            return fit
        fit = fit.likelihood.relinked(frame, irls(rows, fit, designs, steps=1))
        fit = _reduced(rows, fit, search.pruned)
        if step and fit.likelihood.log_evidence(rows, fit) - before < 3 * LEAST_GAIN * search.mass:
            break
    designs = {part: drifting.retuned(fit.regressions[part])[0] for part in parts}
    return irls(rows, fit.likelihood.refitted(frame, fit), designs)


def _reduced(
    rows: Rows, fit: Fit[Family], pruned: Callable[[Regression], Regression]
) -> Fit[Family]:
    """Without some terms. That is a Newton step too, so where one can overshoot, more follow."""
    each = in_order(pruned, (fit.regressions[part] for part in fit.likelihood.parts))
    both = zip(fit.likelihood.parts, each, strict=True)
    changed = {part: own for part, own in both if own is not fit.regressions[part]}
    fit = fit.having(changed)
    if any(np.isfinite(own.sample.deviance) for own in changed.values()):
        return irls(rows, fit, _designs(fit), steps=0)
    return fit


def _designs(fit: Fit[Family]) -> dict[str, Design]:
    return {part: fit.eta[part].design for part in fit.likelihood.parts}


def _finished(found: Regression, divisor: float) -> Regression:
    """Tuned closely. Copies of a row have no say in the smoothness, but the bands count them."""
    design, scale = found.design, found.scale
    found = Regression.of(design, found.sums, scale, found.tuned.precision, 1e-3)
    if divisor == 1 or not design.independent:
        return found
    sums, precision = found.sums.times(divisor), divisor * found.tuned.precision
    return Regression.of(design, sums, scale, precision, None)
