"""A whole fit of a curve: read the rows, fit them, set any outliers aside, and fit again."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unbend.arrays import Bools
from unbend.columns.table import Chunk
from unbend.driver import outliers
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import Statistics
from unbend.driver.outliers import Errors
from unbend.errors import InputError
from unbend.fitting.curves import kept, shape, sums
from unbend.fitting.curves.cautions import neighbours
from unbend.fitting.curves.state import CurveState, Kept
from unbend.frames.rows import Rows
from unbend.laws.law import Law
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.limits import MOST_KEPT, check_range
from unbend.passes.threads import serial_blas
from unbend.tables.codes import without_codes
from unbend.tables.schema import Schema
from unbend.tables.source import Source
from unbend.tables.usable import is_constant

_WORST = 50  # rows of each chunk of a large table, among which to look for outliers
_EXCESS = 1.25  # all rows' mean square over the sample's: chance gives that at 4 standard errors


@dataclass(frozen=True)
class Form:
    """What the user asked for, besides the basis and the prior that an empty state holds."""

    law: Law | str | None = None
    family: type[MeanGlm] = Gaussian
    spread: bool | None = False  # None to learn one only where the rows show it


@serial_blas()
def fitted(empty: CurveState, source: Source, form: Form) -> CurveState:
    """These rows must determine the fit. A linear model finds any codes after its first pass."""
    state = _fitted(empty, source, form)
    ends = dict(zip([*state.features.names, state.features.target], state.ranges.T, strict=True))
    if not state.is_curve and (clean := without_codes(source, ends)) is not source:
        source, empty = (
            clean,
            _read_as(empty, replace(empty.features.schema, reading=clean.reading)),
        )
        state = _fitted(empty, source, form)
    if far := _outliers(state, source):
        state = _fitted(empty, source := _without(source, far), form)
        note = outliers.warning(state.features.target, far, source.table.place, outliers.SET_ASIDE)
        state.notes, state.n_dropped = (*state.notes, note), state.n_dropped - len(far)
        state.n_outliers = len(far)
    state = kept.profiled(state) if state.kept else sums.refined(state, source)
    state.notes = (*state.notes, *neighbours(state, source))
    target = replace(state.schema.target, low=state.ranges[0, -1], high=state.ranges[1, -1])
    wary = state.features.schema.wary([target, *state.schema.variables])
    return _read_as(state, wary).with_posterior(state.posterior)


def _read_as(state: CurveState, schema: Schema) -> CurveState:
    return replace(state, features=replace(state.features, schema=schema))


def _fitted(empty: CurveState, source: Source, form: Form) -> CurveState:
    if form.law is None:
        state = sums.with_first_rows(empty, source)
        _check_varies(state)
        empty, state = sums.with_knots(empty, state, source)
        if not (form.spread or empty.features.sigma_x):
            state = state.with_posterior(state.posterior)
            state = state if form.spread is False else _with_spread(state, source)
            return _reshaped(state, empty, source, form) if empty.plain else state
    rows, state, _ = kept.read(empty, source, form.family)
    family = kept.family_for(form.family, rows, state.settings, form.spread)
    state = replace(state, learned=Kept(rows, empty.learned.basis, form.law, family))
    _check_varies(state)
    state = kept.refitted(state)
    return _orthogonal(state) if form.law is None and state.features.sigma_x else state


def _orthogonal(state: CurveState) -> CurveState:
    """With errors in x, the evidence only chooses the shape. A prior would flatten it again."""
    learned = state.kept
    assert learned
    plain, state = state.plain, replace(state, plain=False).with_posterior(state.posterior)
    if plain and shape.may_be_law(state) and (law := shape.as_law(state, learned.rows, False)):
        return law
    if state.settings.alpha is not None or isinstance(state.learned.basis, SplineBasis):
        return state
    settings = replace(state.settings, alpha=0.0, choose_degree=False)
    learned = replace(learned, basis=state.posterior.basis)
    return kept.refitted(replace(state, settings=settings, learned=learned))


def _with_spread(state: CurveState, source: Source) -> CurveState:
    """Sum the rows again with weights, if the sample shows that the noise is uneven."""
    if (pilot := kept.with_spread(state)) is None:
        return state
    return replace(sums.again(pilot, source), notes=state.notes)


def _reshaped(state: CurveState, empty: CurveState, source: Source, form: Form) -> CurveState:
    """Return a law or a spline in place of the polynomial, if one is clearly better."""
    law = shape.as_law(state, state.sample, form.spread) if shape.may_be_law(state) else None
    if law and state.n_fitted > law.n_fitted:
        fits = source.table.n_rows <= MOST_KEPT
        law = (
            shape.as_law(state, kept.read(empty, source, Gaussian)[0], form.spread)
            if fits
            else None
        )
    if not shape.may_be_spline(state := law or state):
        return state
    with suppress(InputError):  # x has too few values
        basis = SplineBasis.of(source, source.survey(0, 0), state.features.names[0], tuned=True)
        settings, learned = replace(empty.settings, choose_degree=False), Statistics.empty(basis, 1)
        bare = replace(empty, settings=settings, learned=learned, plain=False)
        if shape.is_better(spline := _fitted(bare, source, form), state):
            return replace(spline, plain=True).with_posterior(spline.posterior)
    return state


def _check_varies(state: CurveState) -> None:
    features, basis, (low, high) = state.features, state.learned.basis, state.ranges
    if state.settings.relative and state.n_rows > 1 and low[-1] == high[-1]:
        raise InputError(
            f"The target {features.target!r} is constant, so it shows neither a curve nor its "
            "noise. Choose another target, or give `beta` or `sigma`."
        )
    if state.has_one_input and basis.intercept and basis.size > 1 and not state.settings.alpha:
        x = state.sample.x[features.names[0]]
        if is_constant(low[:1], high[:1], x[:, None])[0]:
            raise InputError(
                f"{features.names[0]!r} is constant, so it determines no curve. Give it two "
                "values or more, or give `alpha` a number above 0."
            )
    for name, span in zip([*features.names, features.target], high - low, strict=True):
        check_range(name, span)


def _outliers(state: CurveState, source: Source) -> list[int]:
    """Return their numbers. Sums keep only a sample, so the worst of the other rows may join it."""
    if not state.robust or not state.posterior.dof >= 2:
        return []
    if state.kept:
        return kept.outlying(state, state.kept.rows)
    rows, posterior = state.sample, state.posterior
    if len(rows) == state.n_fitted:
        return kept.outlying(state, rows)
    if posterior.residual / state.count > _EXCESS * rows.mean(state.residuals(rows) ** 2):
        worst = source.gathered(partial(_worst, state))
        worst = worst.take(~np.isin(worst.rows, rows.numbers))
        rows = Rows.stack([rows, sums.rows_of(state, worst)])

    def without(left_out: Bools) -> Errors:
        rest = sums.again(state, _without(source, rows.numbers[left_out].tolist()))
        return kept.errors(rest, rows, left_out)

    return kept.judged(state, kept.errors(state, rows, np.zeros(len(rows), bool)), rows, without)


def _worst(state: CurveState, chunk: Chunk) -> Chunk:
    return chunk.take(np.argsort(-np.abs(state.residuals(sums.rows_of(state, chunk))))[:_WORST])


def _without(source: Source, rows: list[int]) -> Source:
    return replace(source, screen=replace(source.screen, outliers=(*rows,)))
