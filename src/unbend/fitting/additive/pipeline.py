"""A whole fit: choose the model's form on the sample, pass over all rows, and check it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from unbend.arrays import Encoded
from unbend.columns.table import Chunk
from unbend.driver.correction import CORRECTION
from unbend.driver.family import Family, Fold, Request
from unbend.driver.irls import Stream, irls
from unbend.driver.penalised.inference import finished
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import LEAST_GAIN, Learned, Regression
from unbend.driver.predictor import MEAN
from unbend.errors import InputError
from unbend.fitting.additive import drifting, experiment, means, neighbours
from unbend.fitting.additive.bends import with_bends
from unbend.fitting.additive.cautions import cautions
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.additive.pairs import MOST_PAIRS, Pair, PairSearch
from unbend.fitting.additive.remainder import Remainder
from unbend.fitting.additive.retesting import retested
from unbend.fitting.additive.screening import screened
from unbend.fitting.additive.structure import (
    SampleFit,
    averaged,
    started,
    with_structure,
    without_weak_cycles,
)
from unbend.fitting.additive.unnamed import with_common_shocks, with_knots_or_groups
from unbend.fitting.checks.checks import Checks, worst_rows
from unbend.fitting.checks.holdout import HeldOut, Split, held_out, splits, thinned
from unbend.frames.copies import held_together, tempered
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.continuous.family import Continuous
from unbend.limits import check_coefficients
from unbend.passes.progress import announce, unheard
from unbend.passes.threads import in_order
from unbend.tables.survey import plotted_rows
from unbend.tables.variable import UNSEEN, Variable, are_counts
from unbend.terms.design import Design
from unbend.terms.spline import SplineTerm

_ROUNDS = 4  # enough to add 25 pairs, and then to settle
_SETTLED = 500  # rows, which tell the drift and the noise nearly as well as twice so many
_MOST_OUTSIDE = 0.02  # the share of rows that may lie past a column's knots, in a form that is kept
_TRIAL_ROWS, _TRIAL_RUN = 2**14, 2**11
_UNCHECKED = "Too few rows are left to fit once some are held out by `{0}`. Leave `{0}` out."
_TIMED = (
    "The rows drift along {0}, so it is taken as their `time`. To keep it as a predictor, name it "
    "in `features`."
)


@dataclass(frozen=True)
class Form:
    """What the user asked of the model's form."""

    family: type[Family]
    request: Request
    pairs: tuple[Pair, ...] = ()
    most_pairs: int = 0  # to look for
    remainder: bool = False
    drifts: bool = True  # whether a `time` does
    finds_groups: bool = True

    @property
    def weighs_all(self) -> bool:
        """Whether a table of few runs may have any number of pairs, and nothing besides."""
        return self.most_pairs >= MOST_PAIRS and not self.remainder


@dataclass(frozen=True)
class _Unchecked:
    """A fit, before its checks."""

    frame: ModelFrame
    fit: SampleFit
    final: Mapping[str, Regression]  # to all the rows
    family: Family
    eta: Mapping[str, LinearPredictor]
    by_folds: HeldOut | None  # where the rows are taken to be independent
    remainder: Remainder | None = None
    with_remainder: HeldOut | None = None  # the same, for some of the rows
    reason: str = ""
    warnings: Sequence[str] = ()

    @property
    def names(self) -> set[tuple[str, str]]:
        """Each part's terms. The spread's are left out, since they matter little to an error."""
        return {(k, term.name) for k in self.family.parts for term in self.eta[k].design.terms}

    def carried_on(self, chunk: Chunk) -> "_Unchecked | None":
        """Return the same form fitted to more rows, unless those have values that it has not."""
        rows, parts = self.frame.rows_of(chunk), self.family.parts
        groups = (grouping.variable for grouping in self.frame.index.groupings)
        for v in (*self.frame.encode.variables, *groups):
            if v.unknown(x := rows.x[v.name]).any() or v.outside(x).mean() > _MOST_OUTSIDE:
                return None
        fit = irls(rows, self.fit, _designs(self.fit))
        eta = {**self.eta, **{k: finished(fit.solutions[k], self.family.inflation) for k in parts}}
        return replace(self, family=self.family.calibrated(fit, eta, []), eta=eta)

    @np.errstate(all="ignore")
    def on(self, chunk: Chunk, units: object = np.nan) -> HeldOut:
        """Return what it says of some rows of the survey."""
        rows, family, remainder = self.frame.rows_of(chunk), self.family, self.remainder
        if remainder and remainder.process:
            parameters = remainder.parameters(family, rows.x, self.eta)
            predicted = remainder.distribution(family, parameters, self.eta)
            return HeldOut.of(family, rows, family.corrected(predicted, rows.x, self.eta), units)
        return HeldOut.of(family, rows, family.predictive(rows.x, self.eta), units)


def trial(family: type[Family], frame: ModelFrame, request: Request) -> HeldOut:
    """Try a family quickly: on some rows, with no pairs or groups.

    In a single series, each of the latest rows is forecast from those before it.
    """
    drifts = bool(frame.index.time and not frame.index.named)
    sample = frame.in_time_order().survey.sample if drifts else frame.survey.sample
    step = -(-len(sample) // _TRIAL_ROWS)
    frame = frame.within(
        sample.take(slice(-_TRIAL_RUN, None) if drifts else slice(None, None, step))
    )
    frame = frame.indexed(replace(frame.index, groupings=())).checked_by(family.faults)
    frame = screened(frame, family, request).frame
    model = _unchecked(Form(family, request, drifts=drifts, finds_groups=False), frame)
    return model.by_folds or model.on(frame.survey.sample)


def fitted(given: ModelFrame, form: Form) -> AdditiveFit:
    kind = form.family
    kind.reads(given.target, given.sample.y)  # or it refuses the target
    given = given.checked_by(kind.faults)
    kept = screened(given.in_time_order(), kind, form.request)
    model = _unchecked(form, kept.frame)
    frame, family, place = model.frame, model.family, given.source.table.place
    if (date := neighbours.drifting_date(frame, model.fit)) and date.name not in chain(*form.pairs):
        with suppress(InputError):  # as for a file too large to sort. Its bands allow for the drift
            timed = fitted(given.timed(date.name), form)
            return replace(timed, reason=_TIMED.format(date.name))
    are_alike = frame.index.time or frame.index.groups
    held = _by_refits(form, kept.frame, model) if are_alike else model.by_folds
    if held is None:
        raise InputError(_UNCHECKED.format("time" if frame.index.time else "groups"))
    question = "future" if frame.index.time else "new group" if frame.encode.groups else "new row"
    first = model.eta[family.parts[0]]
    if question == "new row":
        alike = neighbours.replicates(frame, first)
    else:
        alike = neighbours.shared_shocks(frame, model.fit.solutions[family.parts[0]])
    checked = model.with_remainder or held
    checks = Checks.of(family, checked, place, given.survey.n_rows, question, frame.encode.groups)
    if isinstance(family, Continuous) and not (form.remainder or frame.options.monotone):
        checks.scores["remainder_would_help"] = not model.reason and neighbours.are_alike(
            frame, first, held
        )
    worst = worst_rows(model.on(kept.aside), place) if kept.aside else []
    checks = replace(checks, worst=(worst + checks.worst)[: len(checks.worst)])
    sample = replace(frame.sample, weights=kept.frame.sample.weights)
    counts = (
        replace(v, whole=v.kind == "number" and are_counts(sample.x[v.name]))
        for v in frame.schema.variables
    )
    return AdditiveFit(
        replace(frame.schema, variables=(*counts,)),
        family,
        model.eta,
        sample.take(plotted_rows(len(sample))),
        given.survey.n_rows,
        {part: Learned(last.sums, last.tuned.precision) for part, last in model.final.items()},
        checks.with_columns(frame.rows_of(kept.aside) if kept.aside else None, frame.sample),
        given.n_dropped,
        [
            *frame.warnings,
            *kept.warnings,
            *cautions(family, frame, model.fit, checked),
            *alike,
            *model.warnings,
        ],
        model.remainder,
        model.reason,
    ).familiar_with(frame.sample)


def _unchecked(form: Form, given: ModelFrame) -> _Unchecked:
    kind, frame = form.family, given.read_by(form.family.reads)
    sample = frame.sample
    if frame.index.groups:  # they have an effect, so the width is set within them
        sample = replace(sample, group_folds=None)
    sample, divisor = held_together(sample, frame.seed), 1.0
    if not kind.discrete:
        sample, divisor = tempered(sample)
    frame = frame if sample is frame.sample else replace(frame, sample=sample)
    design = frame.main_effects(kind.n_shares(frame.target))
    design = design.with_terms(*map(PairSearch(frame, 0).named, form.pairs))
    check_coefficients(design.n_features)
    design = design.with_terms(drifting.guess(sample, frame.index) if form.drifts else None)
    start = partial(started, kind, form.request)
    first = with_structure(frame, partial(start, frame), with_bends(partial(start, frame), design))
    frame, first = with_common_shocks(frame, start, first)
    frame, first = with_knots_or_groups(frame, start, first, form.finds_groups)
    sample = frame.sample
    fit = _selected(frame, PairSearch(frame, form.most_pairs, kind.n_shares(frame.target)), first)
    fit = whole = averaged(frame, _reduced(sample, fit, partial(without_weak_cycles, frame)))
    family = fit.likelihood
    if (
        form.weighs_all
        and isinstance(family, Continuous)
        and (small := experiment.surface(frame, fit, form.pairs))
    ):
        final = dict(small.fit.solutions)
        fitted = small.fit, final, small.fit.likelihood, {MEAN: small.eta}, small.held
        return _Unchecked(frame, *fitted, reason=experiment.REASON, warnings=small.warnings)
    every: Rows | Stream = sample
    if len(sample) < frame.survey.n_rows:
        every = Stream(frame.ordered, replace(frame.encode, divisor=frame.encode.divisor * divisor))
        whole = irls(every, fit, _designs(fit))
    final = dict(in_order(lambda k: (k, _tuned(whole.solutions[k], divisor)), family.parts))
    eta = {
        k: finished(final[k], family.inflation, neighbours.inflations(frame, fit, k)) for k in final
    }
    eta = {k: retested(fit, k, sample, eta[k]) for k in eta}
    eta |= {k: finished(solution) for k, solution in fit.solutions.items() if k not in eta}
    if not family.link.is_identity:
        eta |= {part: _held_past_tails(eta[part]) for part in family.parts}
    folds = _by_downdates(frame, fit) if design.independent else []
    family = family.calibrated(fit, eta, folds)
    predicted = family.fold_distributions(fit, eta, folds)
    family, eta, deltas = means.corrected(frame, family, eta, every)

    def judged(k: int) -> HeldOut:
        rows, delta = folds[k].rows, {CORRECTION: deltas[k]} if deltas else eta
        return HeldOut.of(family, rows, family.corrected(predicted[k], rows.x, delta))

    held = [*in_order(judged, range(len(folds)))]
    model = _Unchecked(frame, fit, final, family, eta, HeldOut.stack(held) if held else None)
    if not form.remainder:
        return model
    apart = splits(sample, frame.seed) if folds else splits(given.sample, frame.seed, frame.index)
    remainder, better = Remainder.fitted(family, fit, eta, folds, apart, frame.seed)
    return replace(model, remainder=remainder, with_remainder=better)


def _selected(frame: ModelFrame, search: PairSearch, fit: SampleFit) -> SampleFit:
    """Choose in turn: the family's own parameters, new pairs, the link, and which pairs stay."""
    rows, parts = frame.sample, fit.likelihood.parts
    for step in range(_ROUNDS):
        announce("Refining the model", step / _ROUNDS)
        before = fit.likelihood.log_evidence(rows, fit)
        fit = fit.likelihood.reestimated(frame, fit)
        designs, settled = {}, True
        for part, working in fit.likelihood.workings(parts, rows, fit.eta).items():
            solution = fit.solutions[part]
            more = search.proposed(solution, working)
            design = drifting.retuned(solution)[0] if step else solution.design
            designs[part] = design.with_terms(*more)
            settled &= not more and np.allclose(working.precision, solution.sample.precision, 0.01)
        if settled:
            return fit
        fit = fit.likelihood.relinked(frame, irls(rows, fit, designs, steps=1))
        fit = _reduced(rows, fit, search.pruned)
        if step and fit.likelihood.log_evidence(rows, fit) - before < 3 * LEAST_GAIN * search.mass:
            break
    designs = {part: drifting.retuned(fit.solutions[part])[0] for part in parts}
    return irls(rows, fit.likelihood.reestimated(frame, fit), designs)


def _reduced(rows: Rows, fit: SampleFit, pruned: Callable[[Regression], Regression]) -> SampleFit:
    """Drop some terms. That is a Newton step too, so where one can overshoot, more follow."""
    parts = fit.likelihood.parts
    smaller = zip(parts, in_order(pruned, (fit.solutions[part] for part in parts)), strict=True)
    changed = {part: new for part, new in smaller if new is not fit.solutions[part]}
    fit = fit.having(changed)
    if any(np.isfinite(solution.sample.deviance) for solution in changed.values()):
        return irls(rows, fit, _designs(fit), steps=0)
    return fit


def _held_past_tails(eta: LinearPredictor) -> LinearPredictor:
    """Through a curved link, a line that went on past a long tail would grow without bound."""
    terms = (t.held_past_tails() if isinstance(t, SplineTerm) else t for t in eta.design.terms)
    return replace(eta, design=Design(tuple(terms)))


def _designs(fit: SampleFit) -> dict[str, Design]:
    return {part: fit.eta[part].design for part in fit.likelihood.parts}


def _tuned(rough: Regression, divisor: float) -> Regression:
    """Tune closely. Copies of a row have no say in the smoothness, but the bands count them."""
    design, scale = rough.design, rough.scale
    close = Regression.of(design, rough.sums, scale, rough.tuned.precision, 1e-3)
    if divisor == 1 or not design.independent:
        return close
    sums, precision = close.sums.times(divisor), divisor * close.tuned.precision
    return Regression.of(design, sums, scale, precision, None)


def _by_downdates(frame: ModelFrame, fit: SampleFit) -> list[Fold]:
    """For independent rows, each fold's fit is one IRLS step from the whole's."""
    announce("Checking on held-out rows")
    sample, parts = frame.sample, fit.likelihood.parts
    retune = fit.solutions[parts[0]].retunes_folds
    without = {
        part: [*solution.without_each_fold(frame.seed, retune and part in parts)]
        for part, solution in fit.solutions.items()
    }

    def fold(numbered: tuple[int, Split]) -> Fold:
        k, split = numbered
        rows, eta = sample.take(split.test, split.repeats), {p: without[p][k] for p in without}
        x, variables = _as_new(frame.variables, sample, split)
        unaware = {part: eta[part].with_variables(variables) for part in eta}
        return Fold(rows, eta, fit.likelihood.parameters(x, unaware))

    return [*in_order(fold, enumerate(splits(sample, frame.seed)))]


def _as_new(
    variables: Iterable[Variable], sample: Rows, split: Split
) -> tuple[Encoded, dict[str, Variable]]:
    """Return the test rows, and their columns, as a fit to the training rows would read them.

    A level or a missing value that the training rows lack is one that such a fit never met.
    """
    x, changed = dict(sample.take(split.test).x), {}
    for v in variables:
        if v.labels:
            met = np.bincount(
                sample.x[v.name][split.training].astype(np.int64), None, len(v.labels)
            )
            x[v.name] = np.where(met[x[v.name].astype(np.int64)], x[v.name], UNSEEN)
        elif v.has_missing and not np.isnan(sample.x[v.name][split.training]).any():
            changed[v.name] = replace(v, has_missing=False)
    return x, changed


def _by_refits(form: Form, frame: ModelFrame, whole: _Unchecked) -> HeldOut | None:
    """For rows in groups or in time, the whole fit is run again without each fold.

    If a long series' first half already gives the terms of the whole, later folds keep its form.
    """
    sample, folds = frame.survey.sample, splits(frame.sample, frame.seed, frame.index)

    def training(split: Split) -> Chunk:
        return sample.take(thinned(split.training, frame.sample, frame.index))

    def afresh(split: Split) -> _Unchecked:
        # It knows which values the target can take, or it might rule out a held-out row.
        return _unchecked(form, frame.within(training(split)).targeting(frame.target))

    def refitted(split: Split) -> HeldOut:
        with unheard():
            model = first if split is folds[0] else None
            if first and not model and first.names == whole.names:
                model = first.carried_on(training(split))
            return (model or afresh(split)).on(sample.take(split.test), split.units)

    announce("Checking by fitting again")
    first = None
    if frame.index.time and not form.remainder and len(folds[0].training) >= _SETTLED:
        with unheard(), suppress(InputError):
            first = afresh(folds[0])
    return held_out(folds, refitted)
