"""The prior and the noise of a regression."""

from dataclasses import dataclass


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
