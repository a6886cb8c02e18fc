"""A whole fit of many curves: read the rows, fit them, set any outliers aside, and fit again."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arrays import Ints
from unbend.columns.column import Column
from unbend.columns.labels import label_order
from unbend.columns.table import Chunk
from unbend.driver import outliers
from unbend.errors import InputError, counted
from unbend.fitting.curves import kept
from unbend.fitting.curves.pipeline import Form
from unbend.fitting.curves.state import CurveState
from unbend.fitting.many import choice, noise, population, separate, sharing
from unbend.fitting.many.outliers import outlying
from unbend.fitting.many.state import Many, Request
from unbend.frames.features import Features
from unbend.frames.rows import Rows
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.law import Law
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.passes.threads import serial_blas
from unbend.tables.observation import CURVE, SIGMA
from unbend.tables.source import Screen, Source
from unbend.tables.variable import UNSEEN, Variable

LEVEL, SUBJECT = "\0level", "\0subject"  # a row's codes, until its curve is known

_TURNS = 12  # between the curves and their noise: a backstop
_ROUNDS = 2  # of setting aside one row of each curve


@serial_blas()
def fitted(empty: CurveState, source: Source, form: Form, request: Request) -> Many:
    rows, state, chunk = kept.read(empty, source, form.family)
    rows, request = with_labels(rows, chunk, request, source)
    features = _ranged(state.features, rows)
    wary = features.schema.wary([features.schema.target, *features.schema.variables])
    features = replace(features, schema=wary)
    some = rows.thinned(2048)
    x = np.array(features.expand(some.x))
    family = kept.family_for(form.family, rows, state.settings, form.spread)
    space = LawCoordinates.natural(
        form.law if isinstance(form.law, Law) else Law.of("a*x"), x, family.initial_means(some)
    )
    none = np.zeros((0, 0))
    fit = Many(features, state.settings, request, space, family, rows, none, none, none, none)
    fit = replace(fit, n_dropped=state.n_dropped, notes=state.notes, remote=source.table.remote)
    if not isinstance(form.law, Law):  # subjects may have few rows each, so they choose together
        pooled = _empty(replace(fit, request=replace(request, groups=None)), rows)[0]
        fit = replace(
            fit, coordinates=choice.best_law(replace(pooled, family=_families(pooled)[0]))
        )
    fit, far = refitted(fit, rows)
    return noting(fit, far, source.table.place)


def with_labels(rows: Rows, chunk: Chunk, request: Request, source: Source) -> tuple[Rows, Request]:
    """Give each row the codes of its level and its subject. New labels join the old ones."""
    x, columns = dict(rows.x), list[Variable | None]()
    for key, known in [(LEVEL, request.by), (SUBJECT, request.groups)]:
        column = known and _including(known, chunk, source, needs_rows=bool(request.groups))
        x[key] = column.encode(chunk[column.name]) if column else np.zeros(len(rows))
        columns.append(column)
    return replace(rows, x=x), replace(request, by=columns[0], groups=columns[1])


def _including(column: Variable, chunk: Chunk, source: Source, needs_rows: bool) -> Variable:
    """Unless it `needs_rows`, a level whose every reading is missing is listed too."""
    name = column.name
    if not needs_rows and len(chunk) < source.table.n_rows:
        chunk = Source(source.table, {name: "level"}, Screen((name,))).gathered()
    used = np.flatnonzero(np.bincount(chunk[name].values.astype(np.int64)))
    new = used[column.encode(Column("level", used.astype(float), chunk[name].labels)) == UNSEEN]
    places = {label: k for k, label in enumerate(source.table.order(name))}
    labels = sorted(
        (chunk[name].labels[k] for k in new.tolist()),
        key=lambda label: (places.get(label, 0), label_order(label)),
    )
    return replace(column, labels=(*column.labels, *labels))


@serial_blas()
def refitted(like: Many, rows: Rows, judged: int = 0) -> tuple[Many, Ints]:
    """Fit these rows afresh, and return the numbers of any outliers from that of `judged` on."""
    empty, levels, subjects = _empty(like, rows)
    fits = [_fitted(replace(empty, family=k), levels, subjects, judged) for k in _families(empty)]
    fit, far = min(fits, key=lambda both: both[0].local.deviance.sum())
    if not len(fit.fitted):
        raise InputError(
            f"No curve could be fitted. {like.law.text!r} needs "
            f"{counted(int(np.sum(~fit.shared)), 'row')} in each, and must be finite there. "
            "Look for a log or a power of a negative number, or a division by 0."
        )
    return fit, far


def _empty(like: Many, rows: Rows) -> tuple[Many, Ints, Ints]:
    """Sort the rows into curves that have no fit yet. For subjects, also return their codes."""
    request, x = like.request, dict(rows.x)
    levels, subjects = x.pop(LEVEL).astype(np.int64), x.pop(SUBJECT).astype(np.int64)
    curves, count = levels, len(request.by.labels) if request.by else 1
    if request.groups:
        width = len(request.groups.labels)
        keys, curves = np.unique(levels * width + subjects, return_inverse=True)
        (levels, subjects), count = np.divmod(keys, width), len(keys)
        _check_subjects(request, count)
    rows = replace(rows, x=x | {CURVE: curves.astype(float)})
    rows = rows if np.all(np.diff(curves) >= 0) else rows.take(np.argsort(curves, kind="stable"))
    empty = replace(
        like,
        features=_ranged(like.features, rows),
        rows=rows,
        precision=rows.x[SIGMA] ** -2.0,
        points=np.full((len(like.coordinates.names), count), np.nan),
        variance=np.ones(count),
        dof=np.full(count, np.inf),
        population=None,
    )
    return empty, levels, subjects


def noting(fit: Many, far: Ints, place: Any) -> Many:
    if not len(far):
        return fit
    note = outliers.warning(fit.features.target, sorted(far.tolist()), place, outliers.SET_ASIDE)
    return replace(fit, notes=(*fit.notes, note))


def labelled(fit: Many) -> Rows:
    """Return the rows as `refitted` takes them."""
    x, curves = {k: v for k, v in fit.rows.x.items() if k != CURVE}, fit.curve_of
    codes = (k[curves] for k in fit.population[2:]) if fit.population else (curves, 0 * curves)
    return replace(
        fit.rows, x=x | {k: v + 0.0 for k, v in zip((LEVEL, SUBJECT), codes, strict=True)}
    )


def _ranged(features: Features, rows: Rows) -> Features:
    each = ((v, rows.x[v.name]) for v in features.schema.variables)
    variables = (replace(v, low=x.min(), high=x.max(), has_missing=True) for v, x in each)
    return replace(features, schema=replace(features.schema, variables=(*variables,)))


def _families(fit: Many) -> list[MeanGlm]:
    if not isinstance(fit.family, Gaussian):
        return list(fit.family.for_law(fit.rows))
    typical = fit.settings.sigma or float(np.sqrt(fit.rows.mean(fit.rows.x[SIGMA] ** 2)))
    return [replace(fit.family, sigma=typical, spread=None)]


def _fitted(fit: Many, levels: Ints, subjects: Ints, judged: int) -> tuple[Many, Ints]:
    """Outliers are sought before anything is shared, or a wrong sharing would make some."""
    sizes, far = np.diff(fit.firsts), np.zeros(0, np.int64)
    if fit.request.groups:
        fit = _calmed(population.started(fit, levels, subjects), True)
    else:
        fit = _calmed(separate.searched(fit, np.flatnonzero(sizes >= len(fit.points))), False)
    curves = fit.fitted
    for _ in range(_ROUNDS if fit.request.robust else 0):
        if not (left_out := outlying(fit, curves) & (fit.rows.numbers >= judged)).any():
            break
        far, curves = np.r_[far, fit.rows.numbers[left_out]], fit.curve_of[left_out]
        fit = replace(fit.without(left_out), outlying_curves=np.r_[fit.outlying_curves, curves])
        if fit.population:
            fit = _calmed(population.started(fit, levels, subjects), True)
        else:
            fit = _calmed(
                separate.searched(fit, curves, np.zeros(len(fit.points), bool), True), False
            )
    fit = fit if fit.population else separate.aligned(fit)
    if fit.population or not fit.shared.any():
        return fit, far
    tied = sharing.tied(fit, np.flatnonzero(sizes >= max(np.sum(~fit.shared), 1)))
    tied = _calmed(sharing.settled(noise.with_variances(tied, True)), True)
    return replace(tied, parallelism=sharing.parallelism(tied, fit)), far


def _calmed(fit: Many, together: bool) -> Many:
    """Fit the noise and the curves in turn, until the noise stands still."""
    again = population.chosen if fit.population else sharing.settled if together else separate.moved
    for _ in range(_TURNS):
        fit, moved = noise.reweighted(noise.with_variances(fit, together))
        if not moved:
            return fit
        fit = again(fit)
    return noise.with_variances(fit, together)


def _check_subjects(request: Request, count: int) -> None:
    assert request.groups
    if count < (least := 2 + (len(request.by.labels) if request.by else 1)):
        raise InputError(
            f"{request.groups.name!r} has {counted(count, 'subject')}, and a population needs "
            f"{least} to show how they vary. For a curve each, name the column in `by`."
        )
