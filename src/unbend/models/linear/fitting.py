"""`fit_curve`, `fit_linear`, and the same two before any data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from unbend.arguments import Names, flag, names, one_of, whole
from unbend.bases.affine import Affine
from unbend.bases.polynomial import Polynomial
from unbend.bases.quantiles import distinct
from unbend.errors import InputError, counted, warn
from unbend.limits import MOST_COLUMNS, MOST_DEGREE, MOST_FEATURES, MOST_LEVELS
from unbend.models.linear import learning, polish
from unbend.models.linear.curve import Curve
from unbend.models.linear.inputs import Inputs
from unbend.models.linear.model import LinearModel
from unbend.models.linear.record import Batch, Features, Record
from unbend.models.linear.settings import Settings, is_number
from unbend.models.linear.smooth import Smooth
from unbend.tables.column import Kind
from unbend.tables.roles import namesake, pair_table, predictors, with_roles
from unbend.tables.schema import Schema
from unbend.tables.source import Screen, Source
from unbend.tables.table import Chunk, Table
from unbend.tables.usable import unusable
from unbend.tables.variable import Variable

AUTO_DEGREE = 10  # the highest that degree="auto" tries

Batcher = Callable[[Chunk], Batch]
Fitted = TypeVar("Fitted", bound=LinearModel)


def fit_curve(
    x: Any,
    y: Any,
    *,
    degree: int | str = "auto",
    basis: str = "polynomial",
    intercept: bool = True,
    alpha: float | str = "auto",
    beta: float | None = None,
    sigma: Any = None,
    relative_sigma: bool = False,
    weights: Any = None,
    forgetting: float = 1.0,
    mean: Any = 0,
    data: Any = None,
) -> Curve:
    """Fit y = wᵀφ(x) + noise of precision β, with the prior w ~ N(mean, α⁻¹I).

    Args:
        x, y: Arrays, or the names of columns in `data`. Rows that lack either are dropped.
        degree: That of the polynomial. "auto" takes the most probable, up to 10.
        basis: "polynomial", or "spline" for a shape that no polynomial fits.
        intercept: False makes the curve pass through the origin.
        alpha: The prior precision of the raw coefficients. 0 is least squares. "auto" chooses
            one by evidence, in a way that the units and offsets of x and y do not change.
        beta: The precision of the noise, if it is known.
        sigma: The known standard deviation of a reading: a number, an array or a column.
        relative_sigma: Trust only the ratios of `sigma`, and take its size from the residuals.
        weights: How many times each row counts: an array or a column.
        forgetting: Each row scales the weight of all before it by this, at most 1.
        mean: The prior mean, for a numeric `alpha`: a number, or one for each coefficient.
        data: A table or a file's path, where x and y are names.

    Example:
        >>> import unbend
        >>> curve = unbend.fit_curve([1, 2, 3, 4, 5, 6], [2.1, 4.9, 10.1, 16.9, 26.1, 36.9])
        >>> curve.degree, curve.coef.round(1)
        (2, array([ 1.1, -0. ,  1. ]))
    """
    spline = one_of("basis", basis, ("polynomial", "spline")) == "spline"
    auto = isinstance(degree, str) and one_of("degree", degree, ["auto"]) == "auto"
    if spline and not (auto and intercept):
        raise InputError("A spline takes neither `degree` nor `intercept=False`. Leave them out.")
    settings = Settings.of(
        alpha, beta, sigma, relative_sigma, mean, forgetting, auto and not spline
    )
    features: Features = _polynomial(AUTO_DEGREE if auto else degree, intercept)
    table, name, target = pair_table(x, y, data)
    table, roles = with_roles(table, target=target, weights=weights, sigma=_per_row(sigma))
    kind: Kind = "date" if table.kind(name) == "date" else "number"
    source = _source(table, roles, {name: kind})
    if spline:
        features = _spline(source, name, settings)
    inputs = _inputs(source, roles, [Variable(name, kind)])
    return _solved(*_read(Curve, source, roles, inputs, features, settings, []))


def fit_linear(
    data: Any,
    target: Any,
    *,
    features: Names | None = None,
    exclude: Names | None = None,
    categorical: Names = (),
    intercept: bool = True,
    alpha: float | str = "auto",
    beta: float | None = None,
    sigma: Any = None,
    relative_sigma: bool = False,
    weights: Any = None,
    forgetting: float = 1.0,
    mean: Any = 0,
) -> LinearModel:
    """Fit y = w₀ + Σ wⱼxⱼ + noise. Text columns become an indicator for each level.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array. Rows with any value missing are dropped.
        features, exclude, categorical: As in `fit`.
        intercept, alpha, beta, sigma, relative_sigma, weights, forgetting, mean: As in `fit_curve`.

    Example:
        >>> import unbend
        >>> data = {"a": [0, 1, 2, 3, 4], "b": [1, 0, 1, 0, 2], "y": [4, 3, 8, 7, 15]}
        >>> line = unbend.fit_linear(data, "y", alpha=0)
        >>> line.coef_names, line.coef
        (['intercept', 'a', 'b'], array([1., 2., 3.]))
    """
    settings = Settings.of(alpha, beta, sigma, relative_sigma, mean, forgetting)
    if target is None:
        raise InputError("`target` is missing. Give a column's name or an array.")
    table, roles = with_roles(data, target=target, weights=weights, sigma=_per_row(sigma))
    columns = predictors(table, roles, features, exclude)
    notes = namesake(target, columns)
    return _solved(*begin_linear(table, roles, columns, categorical, intercept, settings, notes))


def begin_linear(
    table: Table,
    roles: dict[str, str],
    columns: list[str],
    categorical: Names,
    intercept: bool,
    settings: Settings,
    notes: Sequence[str] = (),
) -> tuple[LinearModel, Source, Batcher]:
    """A linear model that has read its first rows, which may not yet determine it."""
    intercept = flag("intercept", intercept)
    table.require(levels := names(categorical))
    kinds: dict[str, Kind] = {
        name: "level" if name in levels else table.kind(name) for name in columns
    }
    variables, left_out = _variables(table, roles, kinds)
    source = _source(table, roles, {v.name: v.kind for v in variables})
    inputs = _inputs(source, roles, variables).contrasted(intercept, prior=settings.alpha != 0)
    if len(inputs.features) > MOST_FEATURES:
        raise InputError(
            f"The levels make {len(inputs.features):,} features, and the limit is "
            f"{MOST_FEATURES:,}. Exclude some columns, or pool rare levels."
        )
    basis = Affine(np.zeros(len(inputs.features)), intercept)
    return _read(LinearModel, source, roles, inputs, basis, settings, [*notes, *left_out])


def curve_prior(
    degree: int,
    *,
    alpha: float,
    beta: float,
    mean: Any = 0,
    intercept: bool = True,
    forgetting: float = 1.0,
) -> Curve:
    """A polynomial with the prior w ~ N(mean, α⁻¹I) and no rows yet, to teach with `update`.

    The arguments are those of `fit_curve`.

    Example:
        >>> import unbend
        >>> curve = unbend.curve_prior(0, alpha=1, beta=1)
        >>> curve.update(0.5, 4.0)
        >>> curve.coef.round(6), curve.coef_cov.round(6)
        (array([2.]), array([[0.5]]))
    """
    settings = Settings.of(alpha, beta, None, False, mean, forgetting)
    return _prior(Curve, ["x"], _polynomial(degree, intercept), settings)


def linear_prior(
    features: int | Names,
    *,
    alpha: float,
    beta: float,
    mean: Any = 0,
    intercept: bool = True,
    forgetting: float = 1.0,
) -> LinearModel:
    """A linear model with the prior w ~ N(mean, α⁻¹I) and no rows yet, to teach with `update`.

    Args:
        features: Their names, or how many there are.
        alpha, beta, mean, intercept, forgetting: As in `fit_curve`.

    Example:
        >>> import unbend
        >>> line = unbend.linear_prior(["dose"], alpha=1, beta=1, intercept=False)
        >>> line.update({"dose": 1.0}, 3.0)
        >>> line.coef.round(6)
        array([1.5])
    """
    settings = Settings.of(alpha, beta, None, False, mean, forgetting)
    given: Any = features
    if is_number(given):
        given = [f"x{j}" for j in range(whole("features", given, 1, MOST_COLUMNS))]
    given = [given] if isinstance(given, str) else list(given)
    if len(columns := names(given)) != whole("the number of features", len(given), 1, MOST_COLUMNS):
        raise InputError("`features` names a column twice. Give each name once.")
    basis = Affine(np.zeros(len(columns)), flag("intercept", intercept))
    return _prior(LinearModel, columns, basis, settings)


def _polynomial(degree: Any, intercept: bool) -> Polynomial:
    intercept = flag("intercept", intercept)
    return Polynomial(whole("degree", degree, int(not intercept), MOST_DEGREE), intercept)


def _per_row(sigma: Any) -> Any:
    return None if is_number(sigma) else sigma


def _source(table: Table, roles: dict[str, str], kinds: dict[str, Kind]) -> Source:
    screen = Screen((roles["target"], *kinds), roles.get("weights"))
    return Source(table, kinds | dict.fromkeys(roles.values(), "number"), screen)


def _inputs(source: Source, roles: dict[str, str], variables: list[Variable]) -> Inputs:
    target, width = Variable(roles["target"], "number"), source.table.array_width
    schema = Schema(target, tuple(variables), roles.get("weights"), width, source.reading)
    return Inputs(schema, roles.get("sigma"))


def _variables(
    table: Table, roles: dict[str, str], kinds: dict[str, Kind]
) -> tuple[list[Variable], list[str]]:
    """Only levels need a pass of their own, to be listed."""
    variables, notes = {name: Variable(name, kind) for name, kind in kinds.items()}, []
    if levels := [name for name, kind in kinds.items() if kind == "level"]:
        source = _source(table, roles, dict.fromkeys(levels, "level"))
        source = replace(source, screen=replace(source.screen, needed=(roles["target"],)))
        survey = source.survey(0, MOST_LEVELS)
        for name in levels:
            tally = replace(survey.tallies[name], n_missing=0)
            fault = unusable(name, survey, survey.sample, source.screen, missing_counts=False)
            if fault == "is constant":  # kept, as a number is, so that an update cannot ignore it
                fault = None
            if fault := fault or ("has too many levels" if tally.levels is None else None):
                notes.append(f"Column {name!r} {fault}, so it is left out.")
                del variables[name]
            else:
                variables[name] = variables[name].seeing(tally)
    if not variables:
        raise InputError(f"There is no feature to use for {roles['target']!r}. {' '.join(notes)}")
    return list(variables.values()), notes


def _spline(source: Source, name: str, settings: Settings) -> Smooth:
    survey = source.survey(0, 0)
    sample, tally = survey.sample, survey.tallies[name]
    values, mass = distinct(sample[name].values, source.screen.weights_of(sample))
    if len(values) < 4:
        raise InputError(
            f"A spline needs at least 4 different values of {name!r}, and there are "
            f"{len(values)}. Use basis='polynomial'."
        )
    values[[0, -1]] = tally.lowest[0], tally.highest[0]
    return Smooth.of(name, values, mass, tuned=settings.alpha is None)


def _prior(kind: type[Fitted], columns: list[str], basis: Features, settings: Settings) -> Fitted:
    settings.check_size(basis.size)
    target = Variable("y" + "_" * ("y" in columns), "number")
    inputs = Inputs(Schema(target, tuple(Variable(name, "number") for name in columns)))
    return kind(0, [], inputs, settings, Record.empty(basis, settings.forgetting))


def _read(
    kind: type[Fitted],
    source: Source,
    roles: dict[str, str],
    inputs: Inputs,
    basis: Features,
    settings: Settings,
    notes: list[str],
) -> tuple[Fitted, Source, Batcher]:
    settings.check_size(basis.size)
    batch = partial(inputs.batch, roles, settings.sigma, False)
    record, more = learning.read(source, batch, basis, settings.forgetting)
    n_dropped, target = source.table.n_rows - record.n_rows, roles["target"]
    if not record.n_rows:
        raise InputError(
            f"Too few rows: none of the {counted(n_dropped, 'row')} has a value in {target!r} and "
            "in every feature. Fill the gaps, or exclude the columns that are empty."
        )
    return kind(n_dropped, notes + more, inputs, settings, record), source, batch


def _solved(model: Fitted, source: Source, batch: Batcher) -> Fitted:
    record, settings, basis = model._record, model._settings, model._record.basis
    if settings.relative and record.n_rows > 1 and record.seen[0, -2] == record.seen[1, -2]:
        raise InputError(
            f"The target {model.target!r} is constant, so it shows neither a curve nor its "
            "noise. Choose another target, or give `beta` or `sigma`."
        )
    needs_slope = isinstance(model, Curve) and basis.intercept and basis.size > 1
    if needs_slope and not settings.alpha and record.low == record.high:
        raise InputError(
            f"{model._inputs.names[0]!r} is constant, so it determines no curve. Give it two "
            "values or more, or give `alpha` a number above 0."
        )
    solution = model._solution
    small = (
        source.table.n_rows * solution.basis.size <= polish.MOST_CELLS and not source.table.remote
    )
    if settings.alpha == 0 and settings.forgetting == 1 and small and not isinstance(basis, Smooth):
        model._solved = polish.polished(solution, batch(source.gathered()))
    warn(model.warnings)
    return model
