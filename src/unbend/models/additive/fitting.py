"""`fit`: learn θ on the sample, sum the moments of all rows, and solve."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Design
from unbend.errors import InputError, warn
from unbend.models.additive.checks import Checks
from unbend.models.additive.model import AdditiveModel
from unbend.models.additive.predictor import Predictor
from unbend.models.additive.regression import Regression, centred, moments
from unbend.models.additive.response import Candidates, named_response
from unbend.models.arguments import Names, one_of
from unbend.models.schema import Schema
from unbend.models.shapes.layout import Layout
from unbend.models.shapes.options import Options
from unbend.models.shapes.pictures import Glimpse
from unbend.models.shapes.rows import dense
from unbend.models.shapes.study import Study, open_study
from unbend.models.shapes.surface import Surface, Usage
from unbend.moments.gram import Gram
from unbend.moments.passes import serial_blas
from unbend.solve import evidence


def fit(
    data: Any,
    target: Any,
    *,
    features: Names | None = None,
    exclude: Names | None = None,
    categorical: Names = (),
    linear: Names = (),
    monotone: Mapping[str, int] | None = None,
    periodic: Mapping[str, Any] | None = None,
    weights: Any = None,
    groups: Any = None,
    response: str = "auto",
    seed: int = 0,
) -> AdditiveModel:
    """Fit θ(y) = b + Σ fⱼ(xⱼ) + noise, with θ rising, and predict y with intervals.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array of numbers. Rows without it are dropped.
        features: The columns to use; by default, all that have no other role.
        exclude: Columns to leave out.
        categorical: Numeric columns to treat as levels.
        linear: Columns whose effect is a straight line.
        monotone: For each named column, +1 if its effect must rise, or -1 if it must fall.
        periodic: For each named column, its period. For dates, in days.
        weights: How many times each row counts: a column's name or an array.
        groups: Rows of one group are held out together when the model is checked.
        response: θ. "auto" learns it; "identity" and "log" fix it.
        seed: Sets the folds, and the sample of a large table.

    Example:
        >>> import numpy as np, unbend
        >>> rng = np.random.default_rng(0)
        >>> x = rng.uniform(1, 10, 500)
        >>> model = unbend.fit({"x": x, "y": x**2 * rng.lognormal(0, 0.2, 500)}, "y")
        >>> model.response.closest, model.terms["x"].closest
        ('log', 'log')
        >>> model.predict_quantiles({"x": [3]}, [0.05, 0.5, 0.95]).round()
        array([[ 6.,  9., 12.]])
    """
    one_of("response", response, ("auto", "identity", "log"))
    options = Options.of(categorical, linear, monotone, periodic)
    with serial_blas():
        study = open_study(
            data,
            target,
            features=features,
            exclude=exclude,
            options=options,
            weights=weights,
            groups=groups,
            seed=seed,
            numeric_target=True,
        )
        if (name := study.target.name) in [*options.linear, *options.monotone, *options.periodic]:
            raise InputError(f"{name!r} is the target. Set its shape with `response` instead.")
        model = _fit(study, response)
    warn(model.warnings)
    return model


def _fit(study: Study, scale: str) -> AdditiveModel:
    layout, sample = Layout(study), study.sample
    design, start = layout.main_effects(), None
    if scale == "auto":
        response, start = Candidates(study.target, sample).choose(design, sample)
    else:
        response = named_response(scale, study.target)
    z = response(sample.y)
    predictor = Predictor(response, float(np.average(z, weights=sample.weights)))
    folds = sample.gram(design, dense(z - predictor.origin), folds=sample.folds(study.seed))
    gram = folds.total()
    if not study.sample_is_all:
        gram = study.source.total(partial(moments, study.encode, design, predictor))
    data = centred(gram, design)
    precision = evidence.tune(data, design.blocks, start=start).precision
    regression = Regression.solve(design, gram, Usage.of(design, data), precision)
    predictor, checks = _check(study, design, folds, precision, predictor, regression.surface)
    weights, width = study.encode.weights, study.source.table.array_width
    return AdditiveModel(
        n_rows=study.survey.n_rows,
        n_dropped=study.n_dropped,
        warnings=list(study.warnings),
        _schema=Schema(study.target, study.variables, weights, width),
        _regression=regression,
        _predictor=predictor,
        _checks=checks,
        _marks=layout.marks,
        _glimpse=Glimpse.of(sample),
    )


def _check(
    study: Study,
    design: Design,
    folds: Gram,
    precision: Floats,
    predictor: Predictor,
    mean: Surface,
) -> tuple[Predictor, Checks]:
    """Predict each fold from the others, and widen the intervals to what those errors need."""
    sample, held = study.sample, list(study.sample.folds(study.seed))
    located = []
    for fold, (which, _) in enumerate(held):
        rest = centred(folds.without(fold), design)
        if evidence.is_delicate(rest.count, design.blocks):
            tuned = evidence.tune(rest, design.blocks, tolerance=0.05)
        else:
            tuned = evidence.at(rest, design.blocks, precision)
        surface = Surface.of(design, tuned.ridge, np.ones(1))
        located.append(predictor.locate(surface, study.variables, sample.take(which).x))
    rows = sample.take(*map(np.concatenate, zip(*held, strict=True)))
    centre, scale = np.hstack(located)
    squares = ((predictor.response(rows.y) - centre) / scale) ** 2
    width = float(np.sqrt(np.average(squares, weights=rows.weights) * (1 - 2 / max(mean.dof, 3))))
    predictor = replace(predictor, width=max(1.0, width))
    predicted = predictor.distribution(mean, np.array([centre, predictor.width * scale]))
    return predictor, Checks.of(rows, predicted, study.survey.n_rows)
