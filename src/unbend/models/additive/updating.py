"""`update`: one more merge."""

from dataclasses import replace
from functools import partial

from unbend.bases.design import Design
from unbend.bases.response import IDENTITY, Response
from unbend.errors import InputError, counted
from unbend.limits import MOST_COEFFICIENTS, MOST_LEVELS
from unbend.models.additive.model import AdditiveModel
from unbend.models.additive.regression import sums
from unbend.models.shapes.rows import Encoder
from unbend.tables.source import Source
from unbend.tables.survey import Tally


def updated(model: AdditiveModel, source: Source, roles: dict[str, str]) -> AdditiveModel:
    """A new model that has also seen these rows. The old one is not touched."""
    survey, schema = source.survey(0, MOST_LEVELS, size=1), model._schema
    target, n_dropped = survey.tallies[roles["target"]], source.table.n_rows - survey.n_rows
    if not survey.n_rows:
        if n_dropped and source.screen.weights is None:
            raise InputError(
                f"The target {model.target!r} is NaN in every new row. Give it values."
            )
        return replace(model, n_dropped=model.n_dropped + n_dropped)
    variables = {v.name: v.seeing(survey.tallies[v.name]) for v in schema.variables}
    for name, variable in variables.items():
        if survey.tallies[name].levels is None or len(variable.labels) > MOST_LEVELS:
            raise InputError(
                f"{name!r} would pass the limit of {MOST_LEVELS:,} levels. Pool the rare ones."
            )
    schema = replace(schema, target=schema.target.seeing(target), variables=(*variables.values(),))
    design = Design(
        tuple(
            part.grown(len(variables[part.name].labels), variables[part.name].has_missing)
            if len(part.columns) == 1
            else part
            for part in model._regression.surface.design.components
        )
    )
    if design.n_features > MOST_COEFFICIENTS:
        raise InputError(
            f"New levels would pass the limit of {MOST_COEFFICIENTS:,} coefficients. Pool some."
        )
    predictor = replace(
        model._predictor, response=_reaching(model, target, source), highest=schema.target.high
    )
    regression, encode = model._regression, Encoder.of(schema, roles)
    # A row that surprises the old fit may suit the new one.
    for _ in range(1 if predictor.tails is None else 3):
        more = source.total(partial(sums, encode, design, predictor, regression.surface))
        regression = model._regression.adding(design, more, predictor.tails)
    warnings = source.notes(survey)
    if n_dropped:
        warnings.append(
            f"The update left out {counted(n_dropped, 'row')} with no {model.target!r} or weight."
        )
    for old, new in zip(model._schema.variables, schema.variables, strict=True):
        reach = (old.high - old.low) / 10
        if (
            old.kind != "level"
            and not old.periodic
            and (new.low < old.low - reach or new.high > old.high + reach)
        ):
            warnings.append(
                f"The new rows take {old.name!r} well outside its range ({old.show(old.low)} to "
                f"{old.show(old.high)}), where its shape can only go on straight. "
                "Fit again to let it bend."
            )
    new_model = replace(
        model,
        n_rows=model.n_rows + survey.n_rows,
        n_dropped=model.n_dropped + n_dropped,
        warnings=model.warnings + warnings,
        _schema=schema,
        _regression=regression,
        _predictor=predictor,
    )
    new_model.warnings += _surprise(new_model, model._regression.surface.noise, source, encode)
    return new_model


def _surprise(model: AdditiveModel, old_noise: float, source: Source, encode: Encoder) -> list[str]:
    """Heavy tails, or a wider noise, would absorb a change in the process without a word."""
    narrower = min(1.0, old_noise / model._regression.surface.noise) ** 0.5
    predictor = replace(model._predictor, width=model._predictor.width * narrower)
    model = replace(model, _predictor=predictor)
    scores = source.total(
        lambda chunk: model._score(encode, 0.99, model._schema.encode(chunk), chunk)
    )
    missed = 1 - scores.value()["coverage"]
    if missed < 0.2 or missed * scores.count < 3:
        return []
    return [
        f"Even after the update, {missed:.0%} of the new rows have {model.target!r} outside a 99% "
        "interval of the old width. If the process has changed, fit again on the recent rows."
    ]


def _reaching(model: AdditiveModel, target: Tally, source: Source) -> Response:
    """The response, with its floor at 0 lifted if the new rows go below it and θ allows."""
    response, (low, row) = model.response, target.lowest
    if low > 0 or not response.positive:
        return replace(response, censored=response.censored and low >= 0)
    if response.is_identity and model._schema.target.low >= response.ends[0]:
        return replace(IDENTITY, censored=low == 0)
    raise InputError(
        f"{model.target!r} is {low:g} at {source.table.place(row)}, and the model's response is "
        "for a positive target. Correct the row, or fit again with all the rows."
    )
