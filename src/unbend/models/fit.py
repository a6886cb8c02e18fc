"""`fit` and `ace`: check the arguments, call down, and return the result."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any

from unbend.arguments import Names, flag, one_of, whole
from unbend.dependence.ace import SAMPLE_ROWS, alternated
from unbend.driver.family import Request
from unbend.errors import InputError, warn
from unbend.fitting.additive.choice import chosen, expected
from unbend.fitting.additive.pairs import MOST_PAIRS, Pair
from unbend.fitting.additive.pipeline import Form, fitted
from unbend.frames.opening import model_frame, with_groups
from unbend.frames.options import Options
from unbend.likelihoods.continuous.family import Continuous
from unbend.models.ace import AceResult
from unbend.models.additive import AdditiveModel
from unbend.passes.threads import alone, serial_blas

_FEW_ROWS = 2048  # on so few, threads spend more on taking turns at Python than they share out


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
    order: Mapping[str, Sequence[Any]] | None = None,
    weights: Any = None,
    relative_weights: bool | None = None,
    groups: Any = None,
    time: Any = None,
    family: str | None = "auto",
    trials: Any = None,
    exposure: Any = None,
    event: Any = None,
    below_limit: Any = None,
    response: str = "auto",
    interactions: str | int | Sequence[Sequence[str]] = "auto",
    spread: bool = True,
    heavy_tails: bool = True,
    remainder: bool = False,
    seed: int = 0,
) -> AdditiveModel:
    """Fit θ(y) = b + Σ fⱼ(xⱼ) + Σ fⱼₖ(xⱼ, xₖ) + σ(x) T, with θ rising, to predict y.

    For classes the same sum is a log odds, and for counts a log rate.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array: numbers or classes. Rows without it are dropped. A
            cell such as "<0.05" or ">100" is a bound on the true value.
        features: The columns to use; by default, all that have no other role.
        exclude: Columns to leave out.
        categorical: Numeric columns to treat as levels.
        linear: Columns whose effect is a straight line.
        monotone: For each named column, +1 if its effect must rise, or -1 if it must fall.
        periodic: For each named column, its period. For dates, in days.
        order: For each named column, its levels from the lowest to the highest. A target is then
            ordinal, and a predictor may be `monotone`. An ordered categorical brings its own.
        weights: A column's name or an array. Whole numbers count repeats of a row. Others are
            relative: they say how much a row matters, and add no certainty.
        relative_weights: True or False says which of the two they are.
        groups: A column's name or an array, such as the well or the patient. Each group gets an
            effect, and a new one gets a wider interval. A list of names crosses them, and
            "lot/wafer" nests wafers within lots. The checks hold out whole groups of the first.
        time: A column of dates or numbers, by name or as an array. The target may then drift,
            forecasts start from the latest rows, and the checks run forward in time.
        family: "continuous", "binary", "categorical", "ordinal", "count", "hurdle" (an amount that
            is often 0), or "auto", which chooses and says why. None means the same.
        trials: A column's name or an array. The target counts successes out of so many.
        exposure: Likewise. The mean of a count or a hurdle is proportional to it.
        event: Likewise. True where the target was seen, and false where it is a lower bound.
        below_limit: Likewise. True where the target is an upper bound.
        response: θ. "auto" learns it; "identity" and "log" fix it.
        interactions: "auto" adds the pairs of columns that the evidence supports. Or give the most
            to add, or a list of pairs of names.
        spread: Let σ vary with the columns, where the evidence supports it.
        heavy_tails: Keep outliers from bending the curves. A lone far row that nothing bears out is
            set aside, and T is Student's t, unless over half the rows share one target.
        remainder: Also learn what the sum of curves leaves, from each row's nearest neighbours.
            The model then keeps up to 65,536 training rows, and so does its file.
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
    observed = {"trials": trials, "exposure": exposure, "event": event, "below_limit": below_limit}
    family = "auto" if family is None else family
    reading = expected(family, any(given is not None for given in observed.values()))
    one_of("response", response, ("auto", "identity", "log"))
    named, most_pairs = _pairs(interactions)
    request = Request(response, flag("spread", spread), flag("heavy_tails", heavy_tails))
    columns = features, exclude, categorical, linear, monotone, periodic, order
    options = Options.of(*columns, relative_weights=relative_weights)
    if flag("remainder", remainder) and options.monotone:
        raise InputError(
            "A `remainder` could undo the direction of a `monotone` column. Give only one."
        )
    with serial_blas():
        roles = {"target": target, "weights": weights, "groups": groups, "time": time}
        frame = model_frame(data, roles | observed, options, seed, expected=reading)
        frame = with_groups(frame)
        if (name := frame.target.name) in [*options.linear, *options.monotone, *options.periodic]:
            raise InputError(f"{name!r} is the target. Set its shape with `response` instead.")
        with alone() if frame.survey.n_rows <= _FEW_ROWS else nullcontext():
            kind, reason = chosen(family, frame, request, remainder)
        if remainder and kind is not Continuous:
            raise InputError(
                f"A `remainder` is for a continuous target that is not censored, and {name!r} is "
                f"taken as {kind.kind or kind.name}. Leave `remainder` out."
            )
        with alone() if frame.survey.n_rows <= _FEW_ROWS else nullcontext():
            state = fitted(frame, Form(kind, request, (*named,), most_pairs, remainder))
    model = AdditiveModel(
        replace(state.forgetting_the_past(), reason=f"{reason} {state.reason}".strip())
    )
    warn(model.warnings)
    return model


def ace(
    data: Any,
    target: Any,
    *,
    modes: int = 1,
    features: Names | None = None,
    exclude: Names | None = None,
    categorical: Names = (),
    linear: Names = (),
    monotone: Mapping[str, int] | None = None,
    periodic: Mapping[str, Any] | None = None,
    order: Mapping[str, Sequence[Any]] | None = None,
    weights: Any = None,
    relative_weights: bool | None = None,
    groups: Any = None,
    seed: int = 0,
) -> AceResult:
    """Find θ and fⱼ that minimise E[θ(y) - Σ fⱼ(xⱼ)]², where θ has mean 0 and variance 1.

    θ is any smooth function, or a score for each level, so it need not have an inverse.
    To predict, use `fit`.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array: numbers, dates or levels.
        modes: How many solutions to find, each with a θ uncorrelated with those before.
        weights, relative_weights, seed: As in `fit`.
        features, exclude, categorical, linear, monotone, periodic, order, groups:
            As in `fit`. Here `categorical`, `linear`, `monotone` and `periodic` may also
            name the target, and `groups` are only held out together.

    Example:
        >>> import numpy as np, unbend
        >>> x = np.linspace(1, 3, 200)
        >>> shapes = unbend.ace({"x": x, "y": np.exp(x)}, "y", linear=["x"])
        >>> round(shapes.r2, 3), shapes.response.closest
        (1.0, 'log')
    """
    modes = whole("modes", modes, 1)
    columns = features, exclude, categorical, linear, monotone, periodic, order
    options = Options.of(*columns, relative_weights=relative_weights)
    with serial_blas():
        roles = {"target": target, "weights": weights, "groups": groups}
        frame = model_frame(data, roles, options, seed, SAMPLE_ROWS)
        result = AceResult(alternated(frame, modes))
    warn(result.warnings)
    return result


def _pairs(given: Any) -> tuple[list[Pair], int]:
    """Read the `interactions` argument: the named pairs, and how many to look for."""
    if isinstance(given, str) and given == "auto":
        return [], MOST_PAIRS
    if isinstance(given, Integral) and given is not True and int(given) >= 0:
        return [], int(given)
    pairs = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(p, tuple | list) and len(p) == len(set(map(str, p))) == 2 for p in pairs):
        raise InputError(
            "`interactions` must be 'auto', the most to add (0 or more), or a list of pairs of "
            f"different columns, such as [('a', 'b')]; it is {given!r}."
        )
    return [*{frozenset(map(str, p)): (str(p[0]), str(p[1])) for p in pairs}.values()], 0
