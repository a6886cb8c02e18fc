"""A curve's equation, with the digits that it needs and with its names explained."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.driver.conjugate.posterior import CurvePosterior, to_raw
from unbend.driver.conjugate.spline import SplineBasis
from unbend.fitting.curves.state import CurveState
from unbend.frames.features import Features
from unbend.laws.law import Law
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.summaries import targets

_MOST_TERMS = 12  # a longer sum is hard to read
_PLAIN_DIGITS = 6  # a polynomial that needs more is written about its centre
_UNKNOWN_DIGITS = 10  # for a coefficient that has no error to be rounded to
_MEANINGS = {
    "bottom": "the lower plateau",
    "top": "the upper plateau",
    "ec50": "the {x} at which the curve is halfway between its plateaus",
    "log_ec50": "the {x} at which the curve is halfway between its plateaus",
    "hill": "the steepness (negative if the curve falls)",
    "asymmetry": "how unlike the two bends are (1 if they are alike)",
    "vmax": "the height that the curve approaches",
    "km": "the {x} at which it reaches half of that",
    "capacity": "the height of the plateau",
    "asymptote": "the height of the plateau",
    "midpoint": "the {x} at which the curve has half that height",
    "inflection": "the {x} at which the curve is steepest",
    "rate": "how fast it changes, per unit of {x}",
    "offset": "the level about or toward which it moves",
    "tau": "the span of {x} over which a part falls to 37%",
    "centre": "the {x} at a peak",
    "sigma": "a peak's Gaussian width (a standard deviation)",
    "gamma": "a peak's Lorentzian width (half the width at half height)",
    "phase": "the wave's shift in radians",
    "activation_energy": "in joules per mole if {x} is in kelvin",
}


def of_law(law: Law, features: Features, family: MeanGlm) -> str:
    target, x = features.target, features.names[0]
    if isinstance(family, Binary):
        target = f"The probability that {targets.event(features.schema.target)}"
    elif not isinstance(family, Gaussian):
        target = f"The mean of {target}"
    where = f", where x is {x}" if law.inputs[0] != x else ""
    return f"{target} = {law.text.rpartition('=')[2].strip()}{where}"


def meanings(law: Law, x: str) -> Iterator[str]:
    """Explain a named law's coefficients. The user's own names need no explaining."""
    stems = dict.fromkeys(k if k in _MEANINGS else k.rstrip("0123456789") for k in law.names)
    told = [f"{k} is {_MEANINGS[k].format(x=x)}" for k in stems if k in _MEANINGS]
    if law.named and told:
        yield f"Here {'; '.join(told)}."


def fitted(state: CurveState) -> Iterator[str]:
    fit, features = state.posterior, state.features
    if law := state.law:
        numbers = _written(fit.coef, _digits(fit.coef, fit.root * np.sqrt(fit.variance)))
        values = ", ".join(map(" = ".join, zip(law.names, numbers, strict=True)))
        yield f"{of_law(law, features, state.family)}, with {values}."
        yield from meanings(law, features.names[0])
    elif isinstance(fit.basis, SplineBasis):
        yield (
            "The curve is a spline: a smooth line of no set shape, about as flexible as a formula "
            f"with {fit.edf:.1f} coefficients."
        )
    elif isinstance(fit.basis, Polynomial):
        yield _sum(features, *_powers(fit, _factor(features.names[0])))
    elif fit.basis.size <= _MOST_TERMS:
        factors = [*map(_factor, features.names)]
        factors = ["", *factors] if fit.basis.intercept else factors
        root = to_raw(fit.basis) @ fit.root * np.sqrt(fit.variance)
        yield _sum(features, _written(fit.coef, _digits(fit.coef, root)), factors)
        if levels := [k for k, (_, code) in enumerate(features.columns) if code is not None]:
            example = _factor(features.names[levels[0]])
            yield f"A term such as {example} is 1 in the rows where that holds, and 0 elsewhere."


def _factor(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"[{name}]"


def _sum(features: Features, numbers: list[str], factors: list[str]) -> str:
    terms = (f"{number} {factor}".strip() for number, factor in zip(numbers, factors, strict=False))
    first, *rest = terms
    written = first + "".join(f" - {k[1:]}" if k[0] == "-" else f" + {k}" for k in rest)
    dates = [v.name for v in features.schema.variables if v.kind == "date"]
    days = f", with {' and '.join(dates)} in days from 1970-01-01" if dates else ""
    return f"{features.target} = {written}{days}"


def _powers(fit: CurvePosterior, x: str) -> tuple[list[str], list[str]]:
    """Write a polynomial in powers of x, or of x less a round centre if that saves many digits."""
    basis, root = fit.basis, fit.root * np.sqrt(fit.variance)
    coef, digits, base = fit.coef, _digits(fit.coef, to_raw(basis) @ root), x
    centre = round(float(basis.centre), 1 - int(np.floor(np.log10(basis.radius))))
    if centre and digits.max() > _PLAIN_DIGITS and np.isfinite(fit.variance):
        change = to_raw(replace(basis, centre=basis.centre - centre))
        moved = change @ fit.mean + fit.origin * np.eye(basis.size)[0]
        if (fewer := _digits(moved, change @ root)).max() < digits.max() - 1:
            coef, digits = moved, fewer
            base = f"({x} {'-' if centre > 0 else '+'} {abs(centre):.15g})"
    # With no intercept, every term has one factor of x itself.
    extra = int(not basis.intercept and base == x)
    powers = ["", base, *(f"{base}^{k}" for k in range(2, basis.size + 1))][extra:]
    if not basis.intercept and base != x:
        powers = [f"{x} {power}".strip() for power in powers]
    return _written(coef, digits), powers


@np.errstate(all="ignore")
def _digits(coef: Floats, root: Floats) -> Floats:
    """Return the significant digits that keep a curve within a quarter of its standard error.

    With covariance Σ = root rootᵀ, a change d in coefficient j moves the curve, at any x, by at
    most d √(Σ⁻¹)ⱼⱼ of its standard error there. So correlated coefficients need more digits than
    their own errors suggest.
    """
    sds, digits = np.hypot.reduce(root, axis=1, initial=0), np.full(len(coef), _UNKNOWN_DIGITS)
    if not (np.isfinite(sds).all() and 0 < (free := sds > 0).sum() <= root.shape[1]):
        return digits
    axes, sizes, _ = np.linalg.svd(root[free] / sds[free, None], full_matrices=False)
    steps = sds[free] / np.hypot.reduce(axes / sizes, axis=1) / (2 * free.sum())
    needed = np.floor(np.log10(np.abs(coef[free]))) - np.floor(np.log10(steps)) + 1
    digits[free] = np.nan_to_num(needed, nan=15).clip(2, 15)
    return digits


def _written(coef: Floats, digits: Floats) -> list[str]:
    """Round, and then write with no exponent at everyday sizes."""
    rounded = (float(f"{value:.{int(k)}g}") for value, k in zip(coef, digits, strict=True))
    return [repr(value + 0.0).removesuffix(".0") for value in rounded]
