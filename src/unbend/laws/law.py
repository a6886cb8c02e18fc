"""A law: a formula in x, and bounds on its coefficients. The named ones are no more than that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.expression import Node
from unbend.errors import InputError, no_such
from unbend.laws.parsing import parse
from unbend.limits import MOST_UNKNOWNS

# Each formula, and the coefficients that are above 0.
NAMED = {
    "exponential": ("amplitude*exp(-rate*x) + offset", ""),
    "biexponential": ("a1*exp(-x/tau1) + a2*exp(-x/tau2)", "tau1 tau2"),
    "power": ("scale*x^exponent", ""),
    "logarithm": ("intercept + slope*log(x)", ""),
    "michaelis_menten": ("vmax*x/(km + x)", "km"),
    "logistic": ("capacity/(1 + exp(-rate*(x - midpoint)))", ""),
    "gompertz": ("asymptote*exp(-exp(-rate*(x - inflection)))", ""),
    "4pl": ("bottom + (top - bottom)*(1 - 1/(1 + (x/ec50)^hill))", "ec50 hill"),
    "5pl": (
        "bottom + (top - bottom)*(1 - (1 + (x/ec50)^hill*(2^(1/asymmetry) - 1))^-asymmetry)",
        "ec50 hill asymmetry",
    ),
    "gaussian": ("height*exp(-((x - centre)/sigma)^2/2) + baseline", "sigma"),
    "lorentzian": ("height/(1 + ((x - centre)/gamma)^2) + baseline", "gamma"),
    "sine": ("amplitude*sin(2*pi*x/period + phase) + offset", "period"),
    "arrhenius": ("prefactor*exp(-activation_energy/(8.314462618*x))", ""),
}


@dataclass(frozen=True)
class Law:
    name: str  # or the formula itself
    text: str
    x: str = "x"  # what the formula calls x
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    start: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any, column: str = "x", start: Any = None, bounds: Any = None) -> Self:
        """From the user's arguments. A formula with no x may use the column's own name."""
        if not isinstance(given, str):
            raise InputError(f"`law` must be text, such as 'a*exp(-x/tau)+c'; it is {given!r}.")
        name = given.strip().lower().replace("-", "_").replace(" ", "_")
        name, (text, positive) = (name, NAMED[name]) if name in NAMED else (given, (given, ""))
        if name not in NAMED and given.replace("_", "").strip().isalnum():
            absent = no_such("law", given, ["auto", *NAMED]).partition(" The laws")[0]
            raise InputError(
                f"{absent} Give 'auto', a formula in x, or one of: {', '.join(NAMED)}."
            )
        used = {node.value for node in parse(text) if node.op == "name"}
        if not (x := next((each for each in ("x", column) if each in used), "")):
            raise InputError(f"The formula {given!r} has no x. Write it in x, as in 'a*x^b'.")
        if not 1 <= len(used) - 1 <= MOST_UNKNOWNS:
            raise InputError(
                f"The formula has {len(used) - 1} coefficients, and must have from 1 to "
                f"{MOST_UNKNOWNS}. Give a name to each number that is to be fitted."
            )
        names = cls(name, text, x).names
        ends = {k: _ends(k, own) for k, own in _by_name("bounds", bounds, names).items()}
        ends = dict.fromkeys(positive.split(), (0.0, np.inf)) | ends
        starts = {k: _within(k, own, ends) for k, own in _by_name("start", start, names).items()}
        if not (law := cls(name, text, x, ends, starts)).free.any():
            raise InputError(
                "`bounds` fix every coefficient, so there is nothing to fit. Free one."
            )
        return law

    @cached_property
    def tree(self) -> Node:
        return parse(self.text)

    @cached_property
    def names(self) -> list[str]:
        """The coefficients, in order of first appearance."""
        found = (node.value for node in self.tree if node.op == "name" and node.value != self.x)
        return list(dict.fromkeys(found))

    @cached_property
    def ends(self) -> Floats:
        """The lowest values of the coefficients, and the highest."""
        return np.array([self.bounds.get(name, (-np.inf, np.inf)) for name in self.names], float).T

    @cached_property
    def free(self) -> Bools:
        return np.asarray(self.ends[0] < self.ends[1])

    @cached_property
    def is_periodic(self) -> bool:
        waves = (node for node in self.tree if node.op in ("sin", "cos", "tan"))
        return any(node.degree([self.x]) and node.degree(self.names) for node in waves)

    def linear(self, among: Bools) -> Bools:
        """Some of these coefficients, in which together the formula is linear."""
        chosen: list[str] = []
        for name in np.array(self.names)[among].tolist():
            chosen += [name] * (self.tree.degree([*chosen, name]) == 1)
        return np.isin(self.names, chosen)

    @np.errstate(all="ignore")
    def at(self, x: Floats, points: Floats, wanted: Any = ()) -> tuple[Floats, list[Floats]]:
        """For each row of coefficients: the values at x, and the slopes in those `wanted`.

        A slope that is not finite, as on a plateau that overflows, has the limit 0.
        """
        values = dict(zip(self.names, points.T[:, :, None], strict=True)) | {self.x: x}
        names = [self.names[j] for j in wanted]
        value, slopes = self.tree.at(values, names)
        each = (np.broadcast_to(slopes[name], value.shape) for name in names)
        return value, [
            own if np.isfinite(own.sum()) else np.where(np.isfinite(own), own, 0) for own in each
        ]


def _by_name(argument: str, given: Any, names: list[str]) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"`{argument}` must be a dict, by the coefficients' names: {names}.")
    for name in given or {}:
        if name not in names:
            raise InputError(f"In `{argument}`: {no_such('coefficient', str(name), names)}")
    return given or {}


def _ends(name: str, given: Any) -> tuple[float, float]:
    try:
        low, high = given
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low <= high and low < np.inf and high > -np.inf):
        raise InputError(
            f"`bounds` gives {given!r} for {name!r}. Give (lowest, highest), with None for no "
            "bound, or the same number twice to fix it."
        )
    return low, high


def _within(name: str, given: Any, ends: Mapping[str, tuple[float, float]]) -> float:
    low, high = ends.get(name, (-np.inf, np.inf))
    if not (isinstance(given, Real) and np.isfinite(float(given)) and low <= float(given) <= high):
        raise InputError(
            f"`start` gives {given!r} for {name!r}. Give a finite number from {low:g} to {high:g}."
        )
    return float(given)
