"""The prior and the noise, as the user gave them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from unbend.arguments import flag, positive
from unbend.errors import InputError, counted


@dataclass(frozen=True)
class Settings:
    """`sigma` is None where each row brings its own. Unknown noise is a `relative` sigma of 1."""

    alpha: float | None  # None for "auto"
    mean: tuple[float, ...]  # of the prior; one number stands for all
    sigma: float | None
    relative: bool
    stated: str | None  # the argument that gave the noise: "beta" or "sigma"
    forgetting: float
    choose_degree: bool = False

    @classmethod
    def of(
        cls,
        alpha: Any,
        beta: Any,
        sigma: Any,
        relative_sigma: bool,
        mean: Any,
        forgetting: Any,
        choose_degree: bool = False,
    ) -> Self:
        if isinstance(alpha, str) and alpha != "auto":
            raise InputError(f"`alpha` must be 'auto' or a number, 0 or more; it is {alpha!r}.")
        alpha = None if isinstance(alpha, str) else positive("alpha", alpha, zero=True)
        if beta is not None and sigma is not None:
            raise InputError("`beta` and `sigma` both give the noise, as β = 1/σ². Give only one.")
        if relative_sigma and sigma is None:
            raise InputError("`relative_sigma` says how to read `sigma`. Give `sigma` too.")
        if positive("forgetting", forgetting) > 1:
            raise InputError(f"`forgetting` must be at most 1, such as 0.99; it is {forgetting!r}.")
        stated = "beta" if beta is not None else "sigma" if sigma is not None else None
        if stated == "sigma":
            sigma = positive("sigma", sigma) if is_number(sigma) else None
        else:
            sigma = positive("beta", beta) ** -0.5 if stated else 1.0
        relative = flag("relative_sigma", relative_sigma) or not stated
        return cls(
            alpha, _mean(mean, alpha), sigma, relative, stated, float(forgetting), choose_degree
        )

    def check_size(self, size: int) -> None:
        if len(self.mean) > 1 and (len(self.mean) != size or self.choose_degree):
            needs = "a fixed `degree`" if self.choose_degree else counted(size, "coefficient")
            raise InputError(
                f"`mean` has {len(self.mean)} values, which needs {needs} to match. "
                "Give one number, or one for each coefficient with the intercept first."
            )

    def differences(self, other: Self) -> list[str]:
        pairs = {
            "alpha": (self.alpha, other.alpha),
            "prior mean": (self.mean, other.mean),
            "noise (beta or sigma)": ((self.sigma, self.relative), (other.sigma, other.relative)),
            "forgetting": (self.forgetting, other.forgetting),
        }
        return [name for name, (mine, theirs) in pairs.items() if mine != theirs]


def is_number(value: Any) -> bool:
    return isinstance(value, Real)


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
