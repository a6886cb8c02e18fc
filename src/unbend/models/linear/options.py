"""Checks on the arguments that give the prior and the noise."""

from numbers import Real
from typing import Any

import numpy as np

from unbend.arguments import flag, positive
from unbend.curves.settings import Settings
from unbend.errors import InputError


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
    return Settings(alpha, _mean(mean, alpha), sigma, relative, stated, float(forgetting))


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
