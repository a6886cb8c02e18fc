"""`fit_curve`, `fit_linear`, and the same two before any data."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unbend.arguments import Names, flag, names, one_of, positive, whole
from unbend.bases.polynomial import Affine, Polynomial
from unbend.columns.column import Kind
from unbend.columns.table import Table
from unbend.driver.conjugate.posterior import Settings
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import Basis
from unbend.errors import InputError, listed, no_such, warn
from unbend.fitting.curves import pipeline, sums
from unbend.fitting.curves.ranking import POLYNOMIAL
from unbend.fitting.curves.state import CurveState
from unbend.fitting.many import pipeline as many
from unbend.fitting.many.state import Request
from unbend.frames.features import Features, Roles, training_source, usable_variables
from unbend.laws.law import Law
from unbend.laws.named import polynomial
from unbend.likelihoods import able_to_take
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.limits import MOST_COLUMNS, MOST_DEGREE, MOST_FEATURES
from unbend.models.linear.curve import Curve
from unbend.models.linear.many import Curves
from unbend.models.linear.model import LinearModel
from unbend.tables.codes import without_codes
from unbend.tables.roles import namesake, pair_table, predictors, with_roles
from unbend.tables.schema import Schema
from unbend.tables.source import Source
from unbend.tables.sources import is_table, open_table
from unbend.tables.variable import Variable
from unbend.tables.weights import weighed
from unbend.tables.wide import Stacked

AUTO_DEGREE = 10  # the highest that degree="auto" tries; a shape that needs more suits a spline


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
    relative_weights: bool | None = None,
    forgetting: float = 1.0,
    mean: Any = 0,
    data: Any = None,
    law: str | None = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    spread: bool | str = "auto",
    heavy_tails: bool | str = "auto",
    family: str | None = None,
    trials: Any = None,
    event: Any = None,
    below_limit: Any = None,
    by: Any = None,
    shared: Names = (),
    groups: Any = None,
    sigma_x: Any = None,
) -> Any:
    """Fit y = wᵀφ(x) + noise of precision β, with the prior w ~ N(mean, α⁻¹I); or fit a law.

    Args:
        x, y: Arrays, or the names of columns in `data`. Rows that lack either are dropped. For a
            law of several columns, x is a list of their names, and the formula uses those.
            For a table with a column for each curve, y is a list of their names.
        degree: That of the polynomial. "auto" takes the most probable, up to 10.
        basis: "polynomial", or "spline" for a shape that no polynomial fits.
        intercept: False makes the curve pass through the origin.
        alpha: The prior precision of the raw coefficients. 0 is least squares. "auto" chooses
            one by evidence, in a way that the units and offsets of x and y do not change.
        beta: The precision of the noise, if it is known.
        sigma: The known standard deviation of a reading: a number, an array or a column.
        relative_sigma: Trust only the ratios of `sigma`, and take its size from the residuals.
        weights, relative_weights: As in `fit`.
        forgetting: Each row scales the weight of all before it by this, at most 1.
        mean: The prior mean, for a numeric `alpha`: a number, or one for each coefficient.
        data: A table or a file's path, where x and y are names.
        law: A formula in x, such as "a*exp(-x/tau)+c"; a law's name, such as "4pl"; "auto",
            which ranks the named laws and the polynomials; or "polynomial". With none of `law`,
            `degree`, `basis`, `alpha`, `beta` and `forgetting`, the curve is a polynomial unless a
            named law or a spline is clearly better.
        start: A guess for any of a law's coefficients, by name. None is needed.
        bounds: (lowest, highest) for any of them, with None for no bound. Equal ones fix it.
        spread: Let the noise follow the mean. "auto" does so where the rows clearly show it.
        heavy_tails: Set aside and name any row that a fit without it misses by far more than the
            others. Neither "auto" acts if `alpha`, `beta` or `forgetting` asks for the exact
            conjugate model. With both False, a law is fitted by plain least squares.
        family: "continuous", "count" or "binary". A law gives the mean count, or the chance.
        trials, event, below_limit: As in `fit`: successes out of so many, lifetimes, and readings
            that are only an upper bound. A law gives the chance, or the mean of the true value.
        by: A column or an array of labels. Each level gets its own curve of the law.
        shared: The coefficients that those curves have in common.
        groups: Labels of subjects drawn from a population. The evidence chooses which coefficients
            vary among them.
        sigma_x: The standard deviation of the error in x: a number, an array or a column.

    Returns:
        A `Curve`; or with `by`, `groups` or several y, `Curves`.

    Example:
        >>> import unbend
        >>> curve = unbend.fit_curve([1, 2, 3, 4, 5, 6], [2.1, 4.9, 10.1, 16.9, 26.1, 36.9])
        >>> curve.degree, curve.coef.round(1)
        (2, array([ 1.1, -0. ,  1. ]))
        >>> decay = unbend.fit_curve([0, 1, 2, 3, 4], [8, 4.1, 2, 1, 0.5], law="a*2^(-x/half_life)")
        >>> decay.coef_names, decay.coef.round(1)
        (['a', 'half_life'], array([8., 1.]))
        >>> dose, dead = [1, 2, 4, 8], [10, 17, 25, 33]
        >>> unbend.fit_curve(dose, dead, trials=[50] * 4, law="x/(ld50 + x)").coef.round(1)
        array([4.])
    """
    spline = one_of("basis", basis, ("polynomial", "spline")) == "spline"
    auto = isinstance(degree, str) and one_of("degree", degree, ["auto"]) == "auto"
    if spline and not (auto and intercept):
        raise InputError("A spline takes neither `degree` nor `intercept=False`. Leave them out.")
    settings = checked_settings(alpha, beta, mean, forgetting, sigma, relative_sigma)
    settings = replace(settings, choose_degree=auto and not spline)
    conjugate, free_shape = not settings.guarded, auto and intercept and not spline
    plain, law = law is None and free_shape and not conjugate, None if _is(law, POLYNOMIAL) else law
    uneven, robust = _chosen("spread", spread), _chosen("heavy_tails", heavy_tails)
    _check_law(law, start, bounds, bool(uneven), settings, free_shape)
    if robust and forgetting < 1:
        raise InputError(
            "With `forgetting`, old rows may fit badly and be no outliers. Give only one."
        )
    robust = not conjugate if robust is None else robust
    uneven = False if uneven is None and (conjugate or settings.stated) else uneven
    settings = replace(settings, guarded=not conjugate or law is not None)
    functions: Basis = _polynomial(AUTO_DEGREE if auto else degree, intercept)
    observed = {"trials": trials, "event": event, "below_limit": below_limit}
    observed |= {"weights": weights, "sigma": _per_row(sigma), "sigma_x": _per_row(sigma_x)}
    if data is not None and _are_names(y):
        data, y, by = _stacked(data, x, y, by, [groups, *observed.values()])
    if (by is not None or groups is not None) and law is None:
        law = _law_of_many(None if free_shape else degree, intercept, spline or conjugate)
    uneven = uneven if sigma_x is None else False
    if law is not None:
        settings = replace(settings, alpha=0.0, choose_degree=False)
    table, inputs, target = _opened(x, y, data)
    if inputs[1:] and (law is None or _is(law, "auto")):
        raise InputError(
            f"`x` has several columns, {listed(inputs)}, which only a formula can use. Give one in "
            "`law`, or use `fit` or `fit_linear`."
        )
    if sigma_x is not None and (inputs[1:] or spread is True or forgetting < 1):
        raise InputError(
            "`sigma_x` is for a curve in one column, with no `spread` and no `forgetting`. Leave "
            "one or the other out."
        )
    if law is not None and not _is(law, "auto"):
        law = Law.of(law, inputs, start, bounds, table.names if data is not None else ())  # type: ignore[assignment]
    table, roles = with_roles(table, target=target, by=by, groups=groups, **observed)
    labels = {
        role: Variable(roles.pop(role), "level") for role in ("by", "groups") if role in roles
    }
    if both := [v.name for v in labels.values() if v.name in inputs]:
        raise InputError(f"{both[0]!r} is in `x`, so it cannot label the curves too. Name another.")
    kinds: dict[str, Kind] = {
        name: "date" if table.kind(name) == "date" else "number" for name in inputs
    }
    kinds |= {v.name: "level" for v in labels.values()}
    source = training_source(table, roles, kinds, two_classes=family == "binary" and trials is None)
    source = weighed(
        without_codes(source), relative_weights, ask=not (conjugate or settings.stated)
    )
    features = Features.of(source, roles, [Variable(name, kinds[name]) for name in inputs])
    if sigma_x is not None:
        features = replace(features, sigma_x=roles.get("sigma_x") or positive("sigma_x", sigma_x))
    is_given = bool(uneven or settings.stated or features.sigma_x)
    kind = _family(family, features.schema.observation.facts, law, is_given)
    if spline:
        functions = SplineBasis.of(source, source.survey(0, 0), inputs[0], settings.alpha is None)
    empty = sums.prior(features, functions, settings)
    empty = replace(empty, robust=robust and kind is Gaussian, plain=plain)
    if isinstance(law, Law) and issubclass(kind, Binary):
        law = law.of_chances()
    form, common = pipeline.Form(law, kind, uneven), _shared(shared, law, bool(labels))
    if labels:
        request = Request(labels.get("by"), labels.get("groups"), common, uneven, empty.robust)
        curve: Curve | Curves = Curves(many.fitted(empty, source, form, request))
    else:
        curve = Curve(pipeline.fitted(empty, source, form))
    warn(curve.warnings)
    return curve


def _opened(x: Any, y: Any, data: Any) -> tuple[Table, list[str], str]:
    """Return the table, the names of the curve's inputs, and that of its target."""
    if data is None and is_table(x):
        table, roles = with_roles(x, target=y)
        return table, [name for name in table.names if name != roles["target"]], roles["target"]
    if data is None or not _are_names(x):
        table, name, target = pair_table(x, y, data)
        return table, [name], target
    table, roles = with_roles(data, target=y)
    table.require(inputs := names(x))
    if roles["target"] in inputs:
        raise InputError(f"{roles['target']!r} is the target, so it cannot be in `x`. Take it out.")
    return table, inputs, roles["target"]


def _are_names(given: Any) -> bool:
    return (
        isinstance(given, list | tuple)
        and bool(given)
        and all(isinstance(k, str) for k in given)
        and len({*given}) == len(given)
    )


def _stacked(data: Any, x: Any, y: Any, by: Any, roles: list[Any]) -> tuple[Any, Any, Any]:
    """Return the table, the target and `by`, where y may name a column for each curve."""
    table = open_table(data)
    if len(y) == table.n_rows and not {*y} & {*table.names}:  # they are readings, such as "<0.05"
        return table, y, by
    others = [
        *names(x if isinstance(x, str) or _are_names(x) else ()),
        *(k for k in roles if isinstance(k, str)),
    ]
    table.require([*y, *others])
    if len(y) == 1:
        return table, y[0], by
    if by is not None or {*y} & {*others}:
        raise InputError(
            "With several columns in `y`, each is a curve. Leave `by` out, and give none of them "
            "another role."
        )
    return (long := Stacked(table, y, others)), long.target, long.by


def _law_of_many(degree: Any, intercept: bool, is_special: bool) -> str:
    """Many curves follow a law, so a polynomial is written as one."""
    if is_special or _is(degree, "auto"):
        raise InputError(
            "With `by` or `groups`, the curves follow a `law`, or a polynomial of a given "
            "`degree`. Leave `basis`, `alpha`, `beta` and `forgetting` out. For free "
            "shapes, use `fit`."
        )
    return "auto" if degree is None else polynomial(whole("degree", degree, 1, 8), intercept)


def _shared(given: Names, law: Any, are_many: bool) -> tuple[str, ...]:
    if not (shared := names(given)):
        return ()
    if not (are_many and isinstance(law, Law)):
        raise InputError(
            "`shared` names coefficients of a `law`, for the curves of `by`. Give both."
        )
    for name in shared:
        if name not in law.names:
            raise InputError(f"In `shared`: {no_such('coefficient', name, law.names)}")
    return tuple(name for name in shared if law.free[law.names.index(name)])


def _chosen(name: str, given: Any) -> bool | None:
    """Read True, False or "auto", which is None."""
    if isinstance(given, str):
        one_of(name, given, ["auto"])
        return None
    return flag(name, given)


def _family(
    name: str | None, facts: frozenset[str], law: Any, noise_is_given: bool
) -> type[MeanGlm]:
    if name is not None:
        one_of("family", name, ["continuous", "count", "binary"])
    if not facts and name in (None, "continuous"):
        return Gaussian
    kind = next(kind for kind in able_to_take(facts, name) if issubclass(kind, MeanGlm))
    if law is None:
        raise InputError(
            "Any target but a plain measurement needs a `law` for its mean or its chance. Give a "
            "formula, a law's name or 'auto'. For a free shape, use `fit`."
        )
    if noise_is_given:
        raise InputError(
            "The noise of this target follows from its family. Leave `sigma`, `sigma_x`, `beta` "
            "and `spread` out."
        )
    return kind


def _is(given: Any, word: str) -> bool:
    return isinstance(given, str) and given == word


def _check_law(
    law: Any, start: Any, bounds: Any, spread: bool, given: Settings, plain: bool
) -> None:
    if (start is not None or bounds is not None) and (law is None or _is(law, "auto")):
        raise InputError("`start` and `bounds` are for one law's coefficients. Name it in `law`.")
    if law is not None and (given.alpha or not plain):
        raise InputError(
            "`degree`, `basis`, `intercept`, `alpha` and `mean` are for polynomials, and a `law` "
            "takes none of them. Leave them out."
        )
    if (law is not None or spread) and given.forgetting < 1:
        raise InputError("A `law` or a `spread` keeps all its rows. Leave `forgetting` out.")
    if spread and given.stated:
        raise InputError(
            f"`spread` learns the noise, and `{given.stated}` gives it. Give only one."
        )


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
    relative_weights: bool | None = None,
    forgetting: float = 1.0,
    mean: Any = 0,
) -> LinearModel:
    """Fit y = w₀ + Σ wⱼxⱼ + noise. Text columns become an indicator for each level.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array. Rows with any value missing are dropped.
        features, exclude, categorical, weights, relative_weights: As in `fit`.
        intercept, alpha, beta, sigma, relative_sigma, forgetting, mean: As in `fit_curve`.

    Example:
        >>> import unbend
        >>> data = {"a": [0, 1, 2, 3, 4], "b": [1, 0, 1, 0, 2], "y": [4, 3, 8, 7, 15]}
        >>> line = unbend.fit_linear(data, "y", alpha=0)
        >>> line.coef_names, line.coef
        (['intercept', 'a', 'b'], array([1., 2., 3.]))
    """
    settings = checked_settings(alpha, beta, mean, forgetting, sigma, relative_sigma)
    if target is None:
        raise InputError("`target` is missing. Give a column's name or an array.")
    table, roles = with_roles(data, target=target, weights=weights, sigma=_per_row(sigma))
    columns = predictors(table, roles, features, exclude)
    form = intercept, settings, relative_weights
    empty, source = empty_linear(table, roles, columns, categorical, *form)
    empty = replace(empty, notes=(*namesake(target, columns), *empty.notes))
    empty.robust = settings.guarded
    uneven = None if settings.guarded and not settings.stated else False
    model = LinearModel(pipeline.fitted(empty, source, pipeline.Form(spread=uneven)))
    warn(model.warnings)
    return model


def empty_linear(
    table: Table,
    roles: Roles,
    columns: list[str],
    levels: Names,
    intercept: bool,
    given: Settings,
    relative_weights: bool | None,
) -> tuple[CurveState, Source]:
    """Return a linear model for this table, before any row, and the rows that it can use."""
    intercept = flag("intercept", intercept)
    table.require(levels := names(levels))
    kinds: dict[str, Kind] = {c: "level" if c in levels else table.kind(c) for c in columns}
    table, variables, left_out = usable_variables(table, roles, kinds)
    source = training_source(table, roles, {v.name: v.kind for v in variables})
    source = weighed(source, relative_weights, ask=given.guarded and not given.stated)
    features = Features.of(source, roles, variables).contrasted(intercept, prior=given.alpha != 0)
    if len(features.columns) > MOST_FEATURES:
        raise InputError(
            f"The levels make {len(features.columns):,} features, and the limit is "
            f"{MOST_FEATURES:,}. Exclude some columns, or pool rare levels."
        )
    basis = Affine(np.zeros(len(features.columns)), intercept)
    return replace(sums.prior(features, basis, given), notes=(*left_out,)), source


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
    settings = checked_settings(alpha, beta, mean, forgetting)
    return Curve(_prior(["x"], _polynomial(degree, intercept), settings))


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
    settings = checked_settings(alpha, beta, mean, forgetting)
    given: Any = features
    if isinstance(given, Real):
        given = [f"x{j}" for j in range(whole("features", given, 1, MOST_COLUMNS))]
    given = [given] if isinstance(given, str) else list(given)
    if len(columns := names(given)) != whole("the number of features", len(given), 1, MOST_COLUMNS):
        raise InputError("`features` names a column twice. Give each name once.")
    basis = Affine(np.zeros(len(columns)), flag("intercept", intercept))
    return LinearModel(_prior(columns, basis, settings))


def _polynomial(degree: Any, intercept: bool) -> Polynomial:
    intercept = flag("intercept", intercept)
    return Polynomial(whole("degree", degree, int(not intercept), MOST_DEGREE), intercept)


def _per_row(sigma: Any) -> Any:
    return None if isinstance(sigma, Real) else sigma


def _prior(columns: list[str], basis: Basis, settings: Settings) -> CurveState:
    target = Variable("y_" if "y" in columns else "y", "number")
    features = Features(Schema(target, tuple(Variable(name, "number") for name in columns)))
    return sums.prior(features, basis, settings)


def checked_settings(
    alpha: Any, beta: Any, mean: Any, forgetting: Any, sigma: Any = None, relative: bool = False
) -> Settings:
    if isinstance(alpha, str) and alpha != "auto":
        raise InputError(f"`alpha` must be 'auto' or a number, 0 or more; it is {alpha!r}.")
    alpha = None if isinstance(alpha, str) else positive("alpha", alpha, zero=True)
    if beta is not None and sigma is not None:
        raise InputError("`beta` and `sigma` both give the noise, as β = 1/σ². Give only one.")
    if relative and sigma is None:
        raise InputError("`relative_sigma` says how to read `sigma`. Give `sigma` too.")
    if positive("forgetting", forgetting) > 1:
        raise InputError(f"`forgetting` must be at most 1, such as 0.99; it is {forgetting!r}.")
    stated = "beta" if beta is not None else "sigma" if sigma is not None else None
    if stated == "sigma":
        sigma = positive("sigma", sigma) if isinstance(sigma, Real) else None
    else:
        sigma = positive("beta", beta) ** -0.5 if stated else 1.0
    relative = flag("relative_sigma", relative) or not stated
    guarded = alpha is None and beta is None and forgetting == 1
    return Settings(
        alpha, _mean(mean, alpha), sigma, relative, stated, float(forgetting), guarded=guarded
    )


def _mean(given: Any, alpha: float | None) -> tuple[float, ...]:
    try:
        mean = np.atleast_1d(np.asarray(given, float))
    except (TypeError, ValueError):
        mean = np.array([np.nan])
    if mean.ndim > 1 or not mean.size or not np.isfinite(mean).all():
        raise InputError(f"`mean` must be a finite number, or a list of them; it is {given!r}.")
    if mean.any() and not alpha:
        raise InputError("A prior `mean` needs a prior precision. Give `alpha` a number above 0.")
    return tuple(mean.tolist())
