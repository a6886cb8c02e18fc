"""Run a regression over new rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from unbend.arguments import tails, whole
from unbend.arrays import Encoded, Floats
from unbend.columns.table import Chunk, Table
from unbend.curves.design import sigmas
from unbend.curves.fit import Fit
from unbend.curves.law import LEVEL, LawFit
from unbend.curves.regression import Regression
from unbend.errors import counted, warn
from unbend.passes.threads import merged
from unbend.predictive.scores import Scores
from unbend.predictive.student import Predictive
from unbend.tables.applying import watched
from unbend.tables.roles import with_roles
from unbend.tables.source import Source, refuse

Out = TypeVar("Out")

TYPICAL_SIGMA = (
    "Each training row had its own sigma, and none is given for these, so a typical one is used. "
    "Give `sigma` for the new readings."
)


def _over(
    regression: Regression, source: Source, task: Callable[[list[Floats], Chunk], Out], ranges: bool
) -> Iterator[Out]:
    design, variables = regression.design, regression.design.ranged(regression.statistics)

    def run(x: Encoded, chunk: Chunk) -> tuple[Out, list[int]]:
        if regression.kept and regression.kept.law:
            (own,) = x.values()
            fault = f"The law is not defined for {variables[0].name!r}"
            undefined = np.isnan(regression.fit.alone([own])[0]) & ~np.isnan(own)
            refuse(chunk, undefined, fault, "Leave that row out.")
        return task(design.expand(x), chunk), [int(np.isnan(each).sum()) for each in x.values()]

    missing = np.zeros(len(variables))
    ranges = ranges and regression.statistics.n_rows > 0
    for out, gaps in watched(source, variables, design.encode, run, ranges):
        missing += gaps
        yield out
    warn(
        f"Column {v.name!r} is missing in {counted(n, 'row')}, which the model cannot predict. "
        "Results there are NaN, and scores leave them out."
        for v, n in zip(variables, missing, strict=True)
        if n
    )


def on_rows(
    regression: Regression, x: Any, function: Callable[[list[Floats]], Floats], ranges: bool = False
) -> Floats:
    """A function of the features, with the rows along its last axis."""
    source = regression.design.schema.source(regression.design.table(x))
    return np.concatenate([*_over(regression, source, lambda f, _: function(f), ranges)], axis=-1)


def _sigma(regression: Regression, table: Table, sigma: Any) -> tuple[Any, float | None]:
    regression.require_noise()
    column, number = regression.sigma_for(sigma, table.names)
    if column is None and number is None:
        warn([TYPICAL_SIGMA])
        number = regression.typical_sigma
    return column, number


def _locate(regression: Regression, features: list[Floats], sigma: Floats | float) -> Floats:
    fit = regression.fit
    centre, variance = fit.at(features)
    variance += regression.design.unseen_variance(features, fit.coef[fit.basis.intercept :])
    return np.array([centre, np.sqrt(variance + regression.noise_variance(centre, sigma))])


def located(regression: Regression, x: Any, noise: bool, sigma: Any) -> Iterator[Floats]:
    """The centre and the scale, for each chunk of rows."""
    table = regression.design.table(x)
    column, number = _sigma(regression, table, sigma) if noise else (None, 0.0)
    regression.require_noise()
    table, roles = with_roles(table, sigma=column)
    kinds = regression.design.schema.kinds(table)
    kinds.update((name, "number") for name in roles.values())

    def task(features: list[Floats], chunk: Chunk) -> Floats:
        return _locate(regression, features, sigmas(chunk, roles.get("sigma"), number))

    return _over(regression, Source(table, kinds), task, ranges=True)


def scores(regression: Regression, x: Any, y: Any, level: Any, weights: Any, sigma: Any) -> Scores:
    tails(level)
    table = regression.design.table(x)
    column, number = _sigma(regression, table, sigma)
    source, roles = regression.design.schema.labelled(table, y, weights, sigma=column)

    def task(features: list[Floats], chunk: Chunk) -> Scores:
        centre, scale = _locate(regression, features, sigmas(chunk, roles.get("sigma"), number))
        repeats, known = source.screen.weights_of(chunk), ~np.isnan(centre)
        repeats = np.ones(len(chunk)) if repeats is None else repeats
        predicted = Predictive(centre[known], scale[known], regression.fit.dof)
        return Scores.of(predicted, chunk[roles["target"]].values[known], repeats[known], level)

    return merged(_over(regression, source, task, ranges=True))


def coef_interval(regression: Regression, level: float) -> Floats:
    fit, kept = regression.fit, regression.kept
    if not (isinstance(fit, LawFit) and kept):
        return np.array(Predictive(fit.coef, fit.coef_sd, fit.dof).interval(level))
    tails(level)
    if level != LEVEL:
        fit = fit.profiled(replace(kept.rows, sigma=kept.sigma), level)
    return fit.interval.copy()


def deviations(fit: Fit, size: int, generator: np.random.Generator) -> Floats:
    """Draws from the posterior less its mean, by the coefficients of the fit's own basis."""
    draws = generator.standard_normal((whole("size", size), fit.root.shape[1]))
    if np.isfinite(fit.dof):
        draws /= np.sqrt(generator.chisquare(fit.dof, (size, 1)) / fit.dof)
    return np.asarray(np.sqrt(fit.variance) * draws @ fit.root.T)


def curves(regression: Regression, x: Any, size: int, rng: Any) -> Floats:
    """Draws by rows. A law's are straight in its coefficients, and some follow its rivals."""
    regression.require_noise()
    generator, best = np.random.default_rng(rng), regression.fit
    fits = [best, *(rival for _, rival in best.rivals)]
    draws, which = [deviations(fit, size, generator) for fit in fits], np.zeros(size, np.int64)
    if chances := [chance for chance, _ in best.rivals]:
        which = generator.choice(len(fits), size, p=[1 - sum(chances), *chances])

    def drawn(features: list[Floats]) -> Floats:
        each = [
            fit.alone(features)[0] + own @ fit.features(features)
            for fit, own in zip(fits, draws, strict=True)
        ]
        found = np.array(each)[which, np.arange(size)]
        return np.where(np.isnan(found), each[0], found)

    return on_rows(regression, x, drawn)
