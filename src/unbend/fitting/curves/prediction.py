"""Run a curve over new rows, which may come as bare values and bring their own sigma."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from unbend.arguments import whole
from unbend.arrays import Encoded, Floats
from unbend.columns.column import Kind
from unbend.columns.table import Chunk, Table
from unbend.driver.conjugate.posterior import CurvePosterior
from unbend.errors import counted, listed, warn
from unbend.fitting.curves.state import CurveState
from unbend.fitting.evaluation import encoder
from unbend.frames.features import sigmas
from unbend.passes.threads import merged
from unbend.predictive.scores import Scores
from unbend.predictive.student import Predictive, of_scales
from unbend.tables.applying import watched
from unbend.tables.observation import SIGMA
from unbend.tables.roles import with_roles
from unbend.tables.source import Source, refuse

Out = TypeVar("Out")

TYPICAL_SIGMA = (
    "Each training row had its own sigma, and none is given for these, so a typical one is used. "
    "Give `sigma` for the new readings."
)


def by_chunk(
    state: CurveState,
    data: Any,
    task: Callable[[Encoded], Out],
    sigma: Any = False,
    ranges: bool = True,
) -> Iterator[Out]:
    """Yield the task's result for each chunk. Rows have a sigma, unless that is False."""
    if sigma is not False:
        state.require_noise()
    return over_table(state, state.features.table(data), lambda x, _: task(x), sigma, {}, ranges)


def over_table(
    state: CurveState,
    table: Table,
    task: Callable[[Encoded, Chunk], Out],
    sigma: Any,
    more: Mapping[str, Kind],
    ranges: bool = True,
) -> Iterator[Out]:
    """The task also gets the chunk, which has the `more` columns."""
    schema = state.features.schema
    column, number = (None, None) if sigma is False else _sigma(state, table, sigma)
    table, roles = with_roles(table, sigma=column)
    sizes = [name for name in schema.observation.sizes.values() if name in table.names]
    kinds = dict.fromkeys([*sizes, *roles.values()], "number") | schema.kinds(table) | {**more}
    source = Source(table, kinds)  # type: ignore[arg-type]
    return _over(state, source, task, roles.get("sigma"), number, ranges)


def on_rows(
    state: CurveState, data: Any, task: Callable[[Encoded], Floats], **options: Any
) -> Floats:
    """Return a function of the rows, which run along its last axis."""
    return np.concatenate([*by_chunk(state, data, task, **options)], axis=-1)


def band_moments(state: CurveState, x: Encoded) -> Floats:
    """Return η's mean and its variance, or one for each side of a lopsided band."""
    moments, sides = state.eta.moments(x), state.eta.sides(x)
    return moments if sides is None else np.vstack([moments[0], sides])


def of_curve(state: CurveState, moments: Floats) -> Predictive:
    """Return the posterior of the curve itself, from `band_moments`."""
    curve = of_scales(moments[0], np.sqrt(moments[1:]), state.posterior.dof)
    return replace(curve, response=state.family.link)


def scores(state: CurveState, data: Any, y: Any, level: float, weights: Any, sigma: Any) -> Scores:
    state.require_noise()
    table, model = state.features.table(data), state.model
    column, number = _sigma(state, table, sigma)
    source, roles = state.features.schema.labelled(table, y, weights, sigma=column)
    encode = encoder(model.schema, model.family, roles)

    def task(x: Encoded, chunk: Chunk) -> Scores:
        rows = replace(encode(chunk), x=x)
        rows = rows.take(~np.isnan(state.eta(x)))
        return Scores.of(model.predictive(rows.x), rows.y, rows.repeats, level)

    return merged(_over(state, source, task, roles.get("sigma"), number, ranges=True))


def deviations(
    posterior: CurvePosterior, root: Floats, size: int, generator: np.random.Generator
) -> Floats:
    """Return draws from the posterior less its mean, by the coefficients of its own basis."""
    draws = generator.standard_normal((whole("size", size), root.shape[1]))
    if np.isfinite(posterior.dof):
        draws /= np.sqrt(generator.chisquare(posterior.dof, (size, 1)) / posterior.dof)
    return np.asarray(np.sqrt(posterior.variance) * draws @ root.T)


def curves(state: CurveState, data: Any, size: int, rng: Any) -> Floats:
    """Return draws by rows. A law is linearised, and some draws follow its rivals."""
    state.require_noise()
    generator, best = np.random.default_rng(rng), state.posterior
    fits = [best, *(rival for _, rival in best.rivals)]
    draws, which = (
        [deviations(fit, fit.root, size, generator) for fit in fits],
        np.zeros(size, np.int64),
    )
    if chances := [chance for chance, _ in best.rivals]:
        which = generator.choice(len(fits), size, p=[1 - sum(chances), *chances])

    def drawn(x: Encoded) -> Floats:
        columns, pairs = state.features.expand(x), zip(fits, draws, strict=True)
        by_fit = [fit.curve(columns) + moves @ fit.gradient(columns) for fit, moves in pairs]
        chosen = np.array(by_fit)[which, np.arange(size)]
        return np.where(np.isnan(chosen), by_fit[0], chosen).clip(*state.eta.limits)

    return on_rows(state, data, drawn, ranges=False)


def _sigma(state: CurveState, table: Table, sigma: Any) -> tuple[Any, float | None]:
    column, number = state.sigma_for(sigma, table.names)
    if column is None and number is None:
        warn([TYPICAL_SIGMA])
    return column, number


def _over(
    state: CurveState,
    source: Source,
    task: Callable[[Encoded, Chunk], Out],
    column: str | None,
    sigma: float | None,
    ranges: bool,
) -> Iterator[Out]:
    features, variables = state.features, state.schema.variables

    def run(x: Encoded, chunk: Chunk) -> tuple[Out, Floats]:
        gaps = np.isnan([x[v.name] for v in variables])
        if state.law:
            fault = f"The law is not defined for {listed(features.names)}"
            refuse(chunk, np.isnan(state.eta(x)) & ~gaps.any(axis=0), fault, "Leave that row out.")
        if column or sigma:
            x = {**x, SIGMA: sigmas(chunk, column) if column else np.full(len(chunk), sigma)}
        return task(x, chunk), gaps.sum(axis=1)

    missing = np.zeros(len(variables))
    for out, gaps in watched(source, variables, features.encode, run, ranges and state.n_rows > 0):
        missing += gaps
        yield out
    warn(
        f"Column {v.name!r} is missing in {counted(n, 'row')}, which the model cannot predict. "
        "Results there are NaN, and scores leave them out."
        for v, n in zip(variables, missing, strict=True)
        if n
    )
