"""`fit`: learn the model's form on the sample, sum the moments of all rows, and solve."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arguments import Names, flag, one_of
from unbend.errors import InputError, warn
from unbend.models.additive.cautions import cautions
from unbend.models.additive.checks import calibrated
from unbend.models.additive.copies import tempered
from unbend.models.additive.draft import Draft, centred
from unbend.models.additive.interactions import wanted
from unbend.models.additive.learning import Form, Learner
from unbend.models.additive.model import AdditiveModel
from unbend.models.additive.predictor import Predictor
from unbend.models.additive.regression import Regression, Sums, sums
from unbend.models.shapes.layout import Layout
from unbend.models.shapes.options import Options
from unbend.models.shapes.pictures import Glimpse
from unbend.models.shapes.study import Study, open_study
from unbend.models.shapes.surface import Surface
from unbend.moments.gram import Gram
from unbend.passes.threads import serial_blas
from unbend.solve import evidence
from unbend.tables.schema import Schema
from unbend.tables.variable import Variable

_MOST_PASSES = 3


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
    interactions: str | int | Sequence[Sequence[str]] = "auto",
    spread: bool = True,
    heavy_tails: bool = True,
    seed: int = 0,
) -> AdditiveModel:
    """Fit θ(y) = b + Σ fⱼ(xⱼ) + Σ fⱼₖ(xⱼ, xₖ) + σ(x) T, with θ rising, to predict y.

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
        interactions: "auto" adds the pairs of columns that the evidence supports. Or give the most
            to add, or a list of pairs of names.
        spread: Let σ vary with the columns, where the evidence supports it.
        heavy_tails: Let T be Student's t, so that outliers do not bend the curves.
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
    form = Form(
        one_of("response", response, ("auto", "identity", "log")),
        *wanted(interactions),
        flag("spread", spread),
        flag("heavy_tails", heavy_tails),
    )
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
        model = _fit(study, form)
    warn(model.warnings)
    return model


def _fit(study: Study, form: Form) -> AdditiveModel:
    sample, divisor = tempered(study.sample, study.seed)
    layout = Layout(replace(study, sample=sample))
    learner = Learner(layout, form).run()
    draft, noise, design = learner.draft, learner.noise, learner.draft.design
    tails = noise.dof if learner.form.heavy_tails else None
    predictor = Predictor(learner.response, learner.origin, study.target.high, noise.spread, tails)
    if study.sample_is_all and divisor == 1:
        total = Sums.of(design, draft.gram, study.sample, draft.weights is not None)
        regression = _solved(draft, total, divisor, tails)
    else:
        regression = _on_all_rows(study, draft, predictor, divisor)
    predictor, checks = calibrated(learner, predictor)
    if divisor != 1:  # the bands count every copy, but the intervals stay as they were checked
        x = sample.thinned(1000).x
        checked, final = (
            predictor.locate(mean, study.variables, x)[1]
            for mean in (draft.surface, regression.surface)
        )
        ratio = np.average(checked / final, weights=sample.thinned(1000).repeats)
        predictor = replace(predictor, width=predictor.width * float(ratio))
    weights, width = study.encode.weights, study.source.table.array_width
    return AdditiveModel(
        n_rows=study.survey.n_rows,
        n_dropped=study.n_dropped,
        warnings=study.warnings + cautions(learner, checks),
        _schema=Schema(study.target, study.variables, weights, width, study.source.reading),
        _regression=regression,
        _predictor=predictor,
        _checks=checks,
        _marks={v.name: layout.marks[v.name] for v in study.variables if v.kind != "level"},
        _glimpse=Glimpse.of(study.sample),
    )


def _on_all_rows(study: Study, draft: Draft, predictor: Predictor, divisor: float) -> Regression:
    """Rows of a kind that the sample missed look like outliers to it, and get another hearing."""
    pilot = draft.surface
    for _ in range(_MOST_PASSES):
        total = study.source.total(partial(sums, study.encode, draft.design, predictor, pilot))
        regression = _solved(draft, total, divisor, predictor.tails)
        if predictor.tails is None or not _moved(pilot, regression.surface, study.variables):
            break
        pilot = regression.surface
    return regression


def _solved(draft: Draft, total: Sums, divisor: float, tails: float | None) -> Regression:
    design = draft.design
    data = centred(Gram(total.gram.matrix / divisor, total.gram.count / divisor), design)
    precision = divisor * evidence.tune(data, design.blocks, start=draft.tuned.precision).precision
    return Regression.solve(design, total, precision, tails)


def _moved(before: Surface, after: Surface, variables: Sequence[Variable]) -> bool:
    """Whether some level, or an end of some range, has moved by more than the noise."""
    for j, v in enumerate(variables):
        ends = np.arange(float(len(v.labels))) if v.labels else np.array([v.low, v.high, np.nan])
        if (
            np.max((after.term(j, {v.name: ends}) - before.term(j, {v.name: ends})) ** 2)
            > after.noise
        ):
            return True
    return False
