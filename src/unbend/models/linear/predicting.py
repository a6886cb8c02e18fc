"""Run a linear model over new rows."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.errors import counted, warn
from unbend.models.linear.inputs import sigmas
from unbend.models.linear.learning import sigma_for
from unbend.passes.threads import merged
from unbend.predictive.scores import Scores
from unbend.predictive.student import Predictive
from unbend.tables.applying import Encoded, watched
from unbend.tables.roles import with_roles
from unbend.tables.source import Source
from unbend.tables.table import Chunk, Table

if TYPE_CHECKING:
    from unbend.models.linear.model import LinearModel

Out = TypeVar("Out")

TYPICAL_SIGMA = (
    "Each training row had its own sigma, and none is given for these, so a typical one is used. "
    "Give `sigma` for the new readings."
)


def _over(
    model: "LinearModel", source: Source, task: Callable[[list[Floats], Chunk], Out], ranges: bool
) -> Iterator[Out]:
    inputs, variables = model._inputs, model._inputs.ranged(model._record)

    def run(x: Encoded, chunk: Chunk) -> tuple[Out, list[int]]:
        return task(inputs.expand(x), chunk), [int(np.isnan(each).sum()) for each in x.values()]

    missing = np.zeros(len(variables))
    for out, gaps in watched(source, variables, inputs.encode, run, ranges and model.n_rows > 0):
        missing += gaps
        yield out
    warn(
        [
            f"Column {v.name!r} is missing in {counted(n, 'row')}, which the model cannot predict. "
            "Results there are NaN, and scores leave them out."
            for v, n in zip(variables, missing, strict=True)
            if n
        ]
    )


def on_rows(
    model: "LinearModel", x: Any, function: Callable[[list[Floats]], Floats], ranges: bool = False
) -> Floats:
    """A function of the features, with the rows along its last axis."""
    source = model._inputs.schema.source(model._inputs.table(x))
    return np.concatenate([*_over(model, source, lambda f, _: function(f), ranges)], axis=-1)


def _sigma(model: "LinearModel", table: Table, sigma: Any) -> tuple[Any, float | None]:
    model._require_noise()
    column, number = sigma_for(model, table, sigma)
    if column is None and number is None:
        warn([TYPICAL_SIGMA])
        number = model._typical_sigma
    return column, number


def _locate(model: "LinearModel", features: list[Floats], sigma: Floats | float) -> Floats:
    centre, variance = model._solution.at(features)
    slopes = model._solution.coef[int(model._record.basis.intercept) :]
    variance = variance + model._inputs.unseen_variance(features, slopes)
    return np.array([centre, np.sqrt(variance + model._solution.variance * sigma**2)])


def located(model: "LinearModel", x: Any, noise: bool, sigma: Any) -> Iterator[Floats]:
    """The centre and the scale, for each chunk of rows."""
    table = model._inputs.table(x)
    column, number = _sigma(model, table, sigma) if noise else (None, 0.0)
    model._require_noise()
    table, roles = with_roles(table, sigma=column)
    source = Source(
        table, model._inputs.schema.kinds(table) | dict.fromkeys(roles.values(), "number")
    )

    def task(features: list[Floats], chunk: Chunk) -> Floats:
        return _locate(model, features, sigmas(chunk, roles.get("sigma"), number))

    return _over(model, source, task, ranges=True)


def scored(model: "LinearModel", x: Any, y: Any, level: float, weights: Any, sigma: Any) -> Scores:
    tails(level)
    schema, table = model._inputs.schema, model._inputs.table(x)
    column, number = _sigma(model, table, sigma)
    source, roles = schema.labelled(table, y, weights, sigma=column)

    def task(features: list[Floats], chunk: Chunk) -> Scores:
        centre, scale = _locate(model, features, sigmas(chunk, roles.get("sigma"), number))
        repeats = source.screen.weights_of(chunk)
        repeats = np.ones(len(chunk)) if repeats is None else repeats
        whole = ~np.isnan(centre)
        predicted = Predictive(centre[whole], scale[whole], model.dof)
        return Scores.of(predicted, chunk[roles["target"]].values[whole], repeats[whole], level)

    return merged(_over(model, source, task, ranges=True))
