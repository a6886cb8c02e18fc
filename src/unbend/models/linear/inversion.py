"""`Curve.invert`: from readings back to x."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.display.page import Line, Page, Panel, Section, Table
from unbend.errors import InputError, counted, warn
from unbend.models.linear.learning import check_takes_sigma
from unbend.models.linear.page import curve_layers
from unbend.models.linear.predicting import TYPICAL_SIGMA
from unbend.models.result import Result
from unbend.predictive.student import Predictive
from unbend.solve import calibration
from unbend.tables.variable import Variable

if TYPE_CHECKING:
    from unbend.models.linear.model import LinearModel

_NOTES = {
    "beyond": "beyond the curve over the range of the data, so there is no estimate. "
    "Calibrate over a wider range, or bring the sample into this one.",
    "extrapolated": "outside the range of the data, so the curve is extrapolated.",
    "ambiguous": "matched by several separate values of x. The estimate and interval are for "
    "the one nearest the middle of the data; `roots` and `intervals` list them all.",
    "unbounded": "matched by an unbounded interval: the curve is too flat or too uncertain there.",
}


@dataclass(repr=False, eq=False)
class Inversion(Result):
    """For one reading each attribute is one answer, and for several it has one for each.

    Where x holds dates, so do the answers, and an unbounded end is NaT.

    Attributes:
        estimate: The root nearest the middle of the data, or NaN where there is none.
        lower, upper: The ends of the interval that holds the estimate.
        roots: Every x at which the curve equals the reading.
        intervals: Every (lower, upper) in which the true x may lie.
    """

    level: float
    warnings: list[str]
    remarks: list[str]
    _curve: "LinearModel"
    _y: Floats
    _found: list[calibration.Found]
    _chosen: Floats  # estimate, lower and upper, by readings
    _notes: list[list[str]]
    _alone: bool

    @property
    def n_rows(self) -> int:
        return len(self._y) - self.n_dropped

    @property
    def n_dropped(self) -> int:
        return int(np.isnan(self._y).sum())

    @property
    def estimate(self) -> Any:
        return self._shaped(self._as_x(self._chosen[0]))

    @property
    def lower(self) -> Any:
        return self._shaped(self._as_x(self._chosen[1]))

    @property
    def upper(self) -> Any:
        return self._shaped(self._as_x(self._chosen[2]))

    @property
    def roots(self) -> Any:
        return self._shaped([self._as_x(roots) for roots, _ in self._found])

    @property
    def intervals(self) -> Any:
        return self._shaped([[(*self._as_x(ends),) for ends in its] for _, its in self._found])

    def _as_x(self, values: Any) -> Any:
        x = self._curve._inputs.schema.variables[0]
        return x.decode(np.where(np.isinf(values), np.nan, values)) if x.kind == "date" else values

    def _shaped(self, values: Any) -> Any:
        return values[0] if self._alone else values

    def _facts(self) -> dict[str, Any]:
        names = ("estimate", "lower", "upper", "roots", "intervals", "level")
        return {name: getattr(self, name) for name in names}

    def page(self) -> Page:
        curve, x = self._curve, self._curve._inputs.schema.variables[0]

        def shown(value: float) -> str:
            return x.show(value) if np.isfinite(value) else "" if np.isnan(value) else f"{value}"

        rows = [
            [f"{y:.6g}", *map(shown, chosen), ", ".join(notes)]
            for y, chosen, notes in zip(self._y, self._chosen.T, self._notes, strict=True)
        ]

        def panels() -> list[Panel]:
            ends = np.r_[curve._record.low, curve._record.high, self._chosen[0, :20]]
            layers = curve_layers(curve, np.nanmin(ends), np.nanmax(ends))
            floor = curve._solution.at([ends[:2]])[0].min()
            for y, at in zip(self._y[:20], self._chosen[0], strict=False):
                path = x.decode(np.array([np.nanmin(ends), at, at]))
                layers.append(Line(path, np.array([y, y, min(y, floor)]), faint=True))
            return [Panel("Readings on the curve", x.name, curve.target, layers, wide=True)]

        header = [curve.target, x.name, f"{self.level:.0%} from", "to", "note"]
        return Page(
            f"From {curve.target} back to {x.name}",
            counted(len(self._y), "reading"),
            [f"Each interval holds the true {x.name} with probability {self.level:.0%}."],
            self.warnings,
            [Section("Estimates", [], [Table(header, rows, (0, 1, 2, 3))], panels)],
            [f"The curve was fitted to {counted(curve.n_rows, 'row')}."],
        )


def invert(
    curve: "LinearModel", given: Any, replicates: Any, level: float, sigma: Any
) -> Inversion:
    curve._require_noise()
    solution, record, warnings = curve._solution, curve._record, []
    reach = float(Predictive(np.zeros(1), np.ones(1), solution.dof).ppf(tails(level)[1])[0])
    y = Variable("y", "number").read(given)
    if sigma is not None:
        check_takes_sigma(curve)
    elif curve._settings.sigma is None:
        warnings.append(TYPICAL_SIGMA)
    sigma = _for_each("sigma", curve._typical_sigma if sigma is None else sigma, y)
    noise = solution.variance * sigma**2 / _for_each("replicates", replicates, y)
    basis, low, high = solution.basis, record.low[0], record.high[0]
    if isinstance(basis, Polynomial) and basis.degree == 0:
        raise InputError(
            "The curve is flat (degree 0), so a reading says nothing of x. Fit degree 1."
        )
    if isinstance(basis, Polynomial) and basis.degree == 1:
        found = [_on_line(curve, basis, *each, reach) for each in zip(y, noise, strict=True)]
    elif low < high:
        found = calibration.on_curve(lambda x: solution.at([x]), low, high, y, noise, reach)
    else:
        raise InputError("The curve has no range of x to search yet. Give it rows with `update`.")

    chosen, notes = np.full((3, len(y)), np.nan), [list[str]() for _ in y]
    middle = np.median(record.sample[:, 0]) if record.n_rows else 0.0
    for k in np.flatnonzero(~np.isnan(y)):
        roots, intervals = found[k]
        if not len(roots):
            notes[k].append("beyond")
            continue
        root = roots[np.abs(roots - middle).argmin()]
        ends = min(
            intervals or [(root, root)], key=lambda ends: max(ends[0] - root, root - ends[1])
        )
        chosen[:, k] = root, *ends
        notes[k] += ["extrapolated"] * bool(max(low - root, root - high) > 1e-9 * (high - low))
        notes[k] += ["ambiguous"] * (max(len(roots), len(intervals)) > 1)
        notes[k] += ["unbounded"] * bool(np.isinf(intervals).any())
    for note, text in _NOTES.items():
        if which := [k for k, its in enumerate(notes) if note in its]:
            more = f" (and {len(which) - 1:,} more)" * (len(which) > 1)
            warnings.append(f"The reading {y[which[0]]:g}{more} is {text}")
    warn(warnings)
    alone = np.ndim(given) == 0
    return Inversion(level, warnings, [], curve.copy(), y, found, chosen, notes, alone)


def _on_line(
    curve: "LinearModel", basis: Polynomial, y: float, noise: float, reach: float
) -> calibration.Found:
    if np.isnan(y):
        return np.zeros(0), []
    solution, zero = curve._solution, int(not basis.intercept)
    line, root = np.pad(solution.mean, (zero, 0)), np.pad(solution.root, [(zero, 0), (0, 0)])
    covariance = solution.variance * root @ root.T
    roots, intervals = calibration.on_line(line, covariance, y - solution.origin, noise, reach)
    centre, radius = (basis.centre, basis.radius) if basis.intercept else (0.0, 1.0)
    ends = [(float(centre + radius * a), float(centre + radius * b)) for a, b in intervals]
    return centre + radius * roots, ends


def _for_each(name: str, given: Any, y: Floats) -> Floats:
    values = Variable(name, "number").read(given)
    if len(values) not in (1, len(y)):
        raise InputError(f"`{name}` has {len(values)} values for {counted(len(y), 'reading')}.")
    values = np.broadcast_to(values, len(y))
    if not np.all((values >= 1 if name == "replicates" else values > 0) | np.isnan(y)):
        raise InputError(f"`{name}` must be {'1 or more' if name == 'replicates' else 'above 0'}.")
    return values
