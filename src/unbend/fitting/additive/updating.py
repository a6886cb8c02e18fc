"""`update`: the driver runs over the new rows alone, and their sums join the model's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unbend.columns.table import Chunk
from unbend.driver.family import Family
from unbend.driver.irls import Fit, Stream, irls
from unbend.driver.outliers import RECURRING
from unbend.driver.penalised.inference import finished
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Learned, Regression
from unbend.errors import InputError, counted, listed
from unbend.fitting.additive import means, surprises
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.additive.retesting import with_earlier_tests
from unbend.fitting.additive.screening import screened_update
from unbend.fitting.checks.holdout import HeldOut, Split, held_out, splits
from unbend.fitting.evaluation import encoder
from unbend.frames.rows import Rows
from unbend.limits import MOST_LEVELS, check_coefficients
from unbend.moments.folds import N_FOLDS
from unbend.passes.progress import unheard
from unbend.tables.ordering import InMemory, ordered
from unbend.tables.source import Source, naming_rows
from unbend.tables.survey import PLOTTED, Survey
from unbend.tables.variable import UNSEEN
from unbend.tables.weights import joining
from unbend.terms.design import Design

_CHECKED = 2**13  # new rows, which tell an error to about 1%
_SURPRISE = 4.0  # standard errors, by which the new rows' errors must differ from those expected


def updated(old: AdditiveFit, source: Source, roles: dict[str, str]) -> AdditiveFit:
    """Return a model that has also seen these rows. Its new warnings follow the old."""
    if time := old.schema.index.time:
        if time.name not in source.kinds:
            raise InputError(
                f"The new rows have no {time.name!r}, and the model is in time. Add it."
            )
        needed = *source.screen.needed, time.name
        source = replace(source, screen=replace(source.screen, needed=needed))
    source = joining(source, old.schema.weight_unit)
    survey = _surveyed(old, source)
    n_new, n_dropped = survey.n_rows, source.table.n_rows - survey.n_rows
    if not n_new and n_dropped and source.screen.weights is None:
        others = "".join(f" or {name!r}" for name in source.screen.needed[1:])
        raise InputError(
            f"The target {old.schema.target.name!r}{others} is NaN in every new row. Fill it in."
        )
    new, warnings = old, source.notes(survey)
    if n_new:
        with naming_rows(source.table):
            encode = encoder(old.schema, old.family, roles, source.screen.unit)
            source, far = screened_update(old, source, survey, encode)
        survey, warnings = _surveyed(old, source) if far else survey, warnings + far
    if survey.n_rows:
        new, more = _checked(old, source, survey, roles)
        warnings += more
    if n_dropped and n_new:
        warnings.append(
            f"The update left out {counted(n_dropped, 'row')} with no "
            f"{listed(source.screen.needed)} or weight."
        )
    new = new.forgetting_the_past()
    checks = replace(new.checks, n_rows=old.checks.n_rows + n_new)
    counts = {"n_rows": old.n_rows + n_new, "n_dropped": old.n_dropped + n_dropped}
    return replace(new, checks=checks, warnings=old.warnings + warnings, **counts)  # type: ignore[arg-type]


def _surveyed(old: AdditiveFit, source: Source) -> Survey:
    keeps_rows = old.remainder and old.remainder.process
    return source.survey(0, MOST_LEVELS, None if keeps_rows else _CHECKED)


def _checked(
    old: AdditiveFit, source: Source, survey: Survey, roles: dict[str, str]
) -> tuple[AdditiveFit, list[str]]:
    """Return the new model with its checks and its noise brought up to date, and any warnings."""
    new, solved, warnings = _learned(old, source, survey, roles)
    held, place = _held_out(old, source, survey, roles), source.table.place
    warnings += surprises.stretched(old, new) + surprises.missed(old, held, place)
    checks = old.checks.joined(new.family, held, place, survey.n_rows / new.n_rows)
    if not _has_changed(old, held):
        return replace(new, checks=checks), warnings
    # The rows that the model keeps are a fair sample of the old and the new together.
    mass = solved[new.family.parts[0]].sums.gram.count / new.rows.repeats.sum()
    rows = new.rows.take(slice(None), new.rows.repeats * mass)
    if time := new.schema.index.time:
        rows = rows.take(np.argsort(rows.x[time.name], kind="stable"))
    working = new.family.workings(solved, rows, new.eta)
    on_rows = {part: replace(solved[part], working=working[part]) for part in solved}
    family = new.family.recalibrated(Fit(new.family, new.eta, on_rows))
    if family.discrete:  # its weights follow from its parameters
        new = _learned(replace(old, family=_like(family, old.family)), source, survey, roles)[0]
    else:
        new = replace(new, family=family)
    checks = checks.with_coverage(HeldOut.of(family, new.rows, new.predictive(new.rows.x)))
    return replace(new, checks=checks), warnings


def _like(family: Any, old: Family) -> Any:
    return replace(family, correction=old.correction) if old.correction else family


def _has_changed(old: AdditiveFit, held: HeldOut) -> bool:
    """Return whether the new rows' scaled errors are clearly larger or smaller than the old."""
    before, now = np.abs(old.checks.dots[2]).clip(max=4), np.abs(held.errors).clip(max=4)
    error = before.std() * np.sqrt(1 / len(before) + 1 / len(now))
    return len(now) >= RECURRING and bool(
        abs(held.average(now) - before.mean()) > _SURPRISE * error
    )


def _held_out(old: AdditiveFit, source: Source, survey: Survey, roles: dict[str, str]) -> HeldOut:
    """Predict a sample of the new rows from fits that have not seen them."""
    sample, index = survey.sample, old.schema.index
    sample = sample.take(slice(None, None, -(-len(sample) // _CHECKED)))

    @np.errstate(all="ignore")
    def predicted(model: AdditiveFit, chunk: Chunk) -> HeldOut:
        rows = encoder(model.schema, model.family, roles, source.screen.unit)(chunk)
        if old.checks.question == "new group":
            new = (g.variable.name for g in index.named if old.checks.groups in g.path)
            rows = replace(rows, x={**rows.x, **dict.fromkeys(new, np.full(len(rows), UNSEEN))})
        return HeldOut.of(model.family, rows, model.predictive(rows.x))

    def refitted(split: Split) -> HeldOut:
        some = replace(source, table=InMemory(source.table, sample.take(split.training)))
        return predicted(
            _learned(old, some, _surveyed(old, some), roles)[0], sample.take(split.test)
        )

    # A fold's fit would see four fifths of the rows, and the old model may have seen as many.
    if survey.n_rows > old.n_rows / (N_FOLDS - 1) and len(sample) >= 2 * N_FOLDS:
        rows = Rows(sample.rows, index.encode(sample), np.zeros(len(sample)), None)
        if index.named and not index.time and {*index.named[0].path} <= sample.columns.keys():
            labels = index.named[0].read(sample).values
            rows = replace(rows, group_folds=np.nan_to_num(labels).astype(np.int64) % N_FOLDS)
        folds = [
            split for split in splits(rows, 0, replace(index, groupings=())) if len(split.training)
        ]
        with unheard():
            if held := held_out(folds, refitted):
                return held
    return predicted(old, sample)


def _learned(
    old: AdditiveFit, source: Source, survey: Survey, roles: dict[str, str]
) -> tuple[AdditiveFit, Mapping[str, Regression], list[str]]:
    """Return the model with these rows in its sums, each part's solution, and any warnings."""
    target, tally = old.schema.target, survey.tallies[roles["target"]]
    variables = {v.name: v.including(survey.tallies[v.name]) for v in old.schema.variables}
    for name, variable in variables.items():
        if survey.tallies[name].levels is None or len(variable.labels) > MOST_LEVELS:
            raise InputError(
                f"{name!r} would pass the limit of {MOST_LEVELS:,} levels. Pool the rare ones."
            )
    target = target if target.labels else target.including(tally)  # the classes stay as they are
    if (family := old.family.for_range(old.schema.target, target)) is None:
        raise InputError(
            f"{target.name!r} is {target.low:g} at {source.table.place(tally.lowest[1])}, and the "
            "model's response is for a positive target. Correct the row, or fit again with all "
            "the rows."
        )
    index = old.schema.index.including(source, survey)
    seen = variables | {g.variable.name: g.variable for g in index.groupings}
    eta = {part: old.eta[part].with_variables(seen) for part in old.eta}
    designs = {k: Design(tuple(term.grown() for term in eta[k].design.terms)) for k in family.parts}
    earlier = {k: _carried(old.learned[k], eta[k], design) for k, design in designs.items()}
    schema = replace(old.schema, target=target, variables=(*variables.values(),), index=index)
    encode, in_order, warnings = encoder(schema, family, roles, source.screen.unit), source, []
    if any(design.drift for design in designs.values()):
        in_order, warnings = ordered(source, index), surprises.late(old, source, encode)
    start: Fit[Family, Regression] = Fit(family, old.eta, earlier=earlier)
    try:
        solved = irls(Stream(in_order, encode), start, designs).solutions
    except np.linalg.LinAlgError:  # one row's weight has swamped all the others
        raise surprises.refusal(old, source, encode) from None
    if family.discrete and any(_is_far(old, k, earlier[k], solved[k].eta) for k in solved):
        warnings += surprises.overreach(old, source, encode)
    eta |= {
        k: with_earlier_tests(finished(solved[k], family.inflation, old.eta[k].serial), old.eta[k])
        for k in solved
    }
    sample, counts = encode(survey.sample), (old.n_rows, survey.n_rows)
    before = old.rows.take(slice(None), old.rows.repeats * old.n_rows / len(old.rows))
    family, eta, _ = means.updated(family, eta, Stream(source, encode), sample, before)
    new = replace(
        old,
        schema=schema,
        family=family,
        eta=eta,
        learned={part: Learned(solved[part].sums, earlier[part].precision) for part in solved},
        remainder=old.remainder and old.remainder.with_rows(family, old.eta, sample, *counts),
        rows=old.rows.mixed(old.n_rows, sample, survey.n_rows, PLOTTED),
        n_rows=sum(counts),
    )
    return new, solved, warnings


def _is_far(old: AdditiveFit, part: str, earlier: Learned, new: LinearPredictor) -> bool:
    """Return whether η has moved on the old rows by a whole unit, and by many standard errors.

    Their sums are of a parabola in η, which is their likelihood only near where it was.
    """
    products, unit = earlier.sums.gram.matrix, 20 * old.family.tolerance(part, old.eta)
    step = np.append(new.uncentred(new.design) - old.eta[part].uncentred(new.design), 0)
    return bool(
        step @ products @ step > max(unit**2 * products.dense[-2, -2], 10 * len(step) + 100)
    )


def _carried(old: Learned, eta: LinearPredictor, design: Design) -> Learned:
    """Move it into a grown design. A first missing value gets a block as free as its term."""
    check_coefficients(design.n_features)
    blocks = [len(term.blocks) for term in design.fixed]
    free = np.repeat(eta.unit / (eta.dispersion + eta.variances), blocks)
    known = design.carried(eta.design, old.precision, np.nan, by_block=True)
    return Learned(old.sums.carried(eta.design, design), np.where(np.isnan(known), free, known))
