"""The named laws, and sums of named shapes such as "3*gaussian + line"."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from unbend.errors import InputError, no_such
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
    "4pl": ("bottom + (top - bottom)*(1 - 1/(1 + (x/ec50)^hill))", "ec50"),
    "4pl_log": ("bottom + (top - bottom)/(1 + 10^((log_ec50 - x)*hill))", ""),
    "5pl": (
        "bottom + (top - bottom)*(1 - (1 + (x/ec50)^hill*(2^(1/asymmetry) - 1))^-asymmetry)",
        "ec50 asymmetry",
    ),
    "gaussian": ("height*exp(-((x - centre)/sigma)^2/2) + baseline", "sigma"),
    "lorentzian": ("height/(1 + ((x - centre)/gamma)^2) + baseline", "gamma"),
    "voigt": (
        "height*voigt((x - centre)/sigma, gamma/sigma)/voigt(0, gamma/sigma) + baseline",
        "sigma gamma",
    ),
    "sine": ("amplitude*sin(2*pi*x/period + phase) + offset", "period"),
    "arrhenius": ("prefactor*exp(-activation_energy/(8.314462618*x))", ""),
}

# Voigt's profile holds both of the other peaks, so it could only tie with one of them.
RANKED = [name for name in NAMED if name != "voigt"]

# Each peak's full width at half its height, and its area. Voigt's width is Olivero and
# Longbothum's (1977), which is right to 0.02%.
_PEAKS = {
    "gaussian": {"fwhm": "sigma*sqrt(8*log(2))", "area": "height*sigma*sqrt(2*pi)"},
    "lorentzian": {"fwhm": "2*gamma", "area": "pi*height*gamma"},
    "voigt": {
        "fwhm": "1.0692*gamma + sqrt(0.8664*gamma^2 + 8*log(2)*sigma^2)",
        "area": "height*sigma*sqrt(2*pi)/voigt(0, gamma/sigma)",
    },
}
_DERIVED = _PEAKS | {"4pl_log": {"ec50": "10^log_ec50"}}
_BACKGROUNDS = {
    "constant": "baseline",
    "line": "intercept + slope*x",
    "parabola": "intercept + slope*x + curvature*x^2",
}
_SHAPES = *_PEAKS, "exponential", "sine", "power", "michaelis_menten", "logistic", "gompertz"
_TERM = re.compile(r"\s*(?:([1-9][0-9]{0,5})\s*\*)?\s*([a-z_]{4,})\s*")
_COEFFICIENT = re.compile(r"\b(?!x\b|pi\b)[a-z]\w*\b(?!\()")


class Named(NamedTuple):
    name: str
    terms: tuple[str, ...]  # whose sum is the formula; a sum's peaks come first
    positive: tuple[str, ...]
    derived: Mapping[str, str]  # formulas in the coefficients
    peaks: tuple[str, ...] = ()  # the shape of each peak of a sum

    @property
    def text(self) -> str:
        return " + ".join(self.terms)


def named(given: str, columns: Collection[str] = ()) -> Named | None:
    """Return the law of this name, or this sum of shapes. For a formula, return None."""
    if (name := given.strip().lower().replace("-", "_").replace(" ", "_")) in NAMED:
        text, positive = NAMED[name]
        return Named(name, (text,), (*positive.split(),), _DERIVED.get(name, {}))
    terms = [_TERM.fullmatch(term) for term in given.lower().split("+")]
    counted = [(int(term[1] or 1), term[2]) for term in terms if term]
    words, known = [shape for _, shape in counted], [*_SHAPES, *_BACKGROUNDS]
    if None in terms or not {*words} & {*known} or {*words} & {k.lower() for k in columns}:
        return None
    for word in words:
        if word not in known:
            raise InputError(f"In the sum {given!r}: {no_such('shape', word, known)}")
    if sum(count for count, _ in counted) > MOST_UNKNOWNS:
        raise InputError(f"The sum {given!r} passes the limit of {MOST_UNKNOWNS} coefficients.")
    name = " + ".join(f"{count}*{shape}" if count > 1 else shape for count, shape in counted)
    return _summed(name, [shape for count, shape in counted for _ in range(count)])


def polynomial(degree: int, intercept: bool = True) -> str:
    powers = ["b0", "b1*x", *(f"b{k}*x^{k}" for k in range(2, degree + 1))]
    return " + ".join(powers[not intercept :])


def _summed(name: str, shapes: list[str]) -> Named:
    """The shapes share one background. Like shapes number their coefficients from 1."""
    backgrounds = [shape for shape in _BACKGROUNDS if shape in shapes] or ["constant"]
    shapes = sorted((k for k in shapes if k in _SHAPES), key=lambda shape: shape not in _PEAKS)
    totals, seen = Counter(shape in _PEAKS for shape in shapes), Counter[bool]()
    terms, positive, derived = list[str](), list[str](), dict[str, str]()
    for shape in shapes:
        seen[is_peak := shape in _PEAKS] += 1
        number = str(seen[is_peak]) if totals[is_peak] > 1 else ""
        text, above_zero = NAMED[shape]
        numbered = rf"\g<0>{number}"
        terms.append(_COEFFICIENT.sub(numbered, re.sub(r" \+ (baseline|offset)$", "", text)))
        positive += [k + number for k in above_zero.split()]
        for quantity, formula in _PEAKS.get(shape, {}).items():
            derived[quantity + number] = _COEFFICIENT.sub(numbered, formula)
    peaks = tuple(shape for shape in shapes if shape in _PEAKS)
    return Named(name, (*terms, _BACKGROUNDS[backgrounds[-1]]), (*positive,), derived, peaks)
