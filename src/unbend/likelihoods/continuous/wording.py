"""A continuous target in words and pictures, and what about one the model cannot do justice to."""

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import bulk, distinct
from unbend.bases.response import Response
from unbend.display.page import Line, Panel, Points, Section, Table, figures
from unbend.driver.irls import MEAN, Etas
from unbend.errors import counted
from unbend.fitting.checks.validation import LEVEL, LEVELS, Checks, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.amounts import often_zero
from unbend.likelihoods.continuous.spread import SPREAD, Noise
from unbend.solve.closest import scale_sentence
from unbend.tables.variable import Variable


class Wording:
    """The methods of `Continuous` that tell of it."""

    link: Response
    origin: float
    noise: Noise
    tail_dof: float

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        name, r2, after = target.name, checks.scores["r2"], []
        error, alone = checks.scores["rmse"], "no better than its mean does"
        if 0.005 <= r2 < 1 - 1e-12:
            alone = f"against {figures(error / np.sqrt(1 - r2))} for guessing its mean"
        does = f"predicts {name} with a typical error (RMSE) of {figures(error)}"
        does += f", {alone}" * (not r2 >= 1 - 1e-12)
        if SPREAD in eta:
            leading = max(eta[SPREAD].effects, key=lambda effect: effect.importance).term.name
            after.append(
                f"The noise is not even: its spread varies {np.exp(np.ptp(self.noise.limits)):.1f}"
                f"-fold, most of all with {leading}. The intervals follow it."
            )
        if self.tail_dof <= 10:  # with more, t is hard to tell from the normal
            after.append(
                f"The errors have heavy tails (t with {self.tail_dof:g} degrees of freedom): a few "
                "rows miss by much more than the rest."
            )
        return [
            f"On {checks.scope} the model {does}. Its {LEVEL:.0%} intervals hold "
            f"{checks.scores['coverage']:.0%} of those rows.",
            scale_sentence(name, self.link.closest),
        ], after

    def axis(self, part: str, target: Variable) -> str:
        if part == SPREAD:
            return "log(sd)"
        forms = {1.0: "{}", 0.0: "log({})", 0.5: "sqrt({})", -1.0: "-1/{}"}
        power = getattr(self.link.core, "power", np.nan)
        return forms.get(power, "transformed {}").format(target.name)

    def overview(self, target: Variable, shown: Rows, eta: Etas) -> tuple[list[Panel], Floats]:
        low, high = bulk(self.link(shown.y))
        z = np.linspace(low, high, 200)
        labels = f"The scale for {target.name}", target.name, self.axis(MEAN, target)
        panel = Panel(*labels, [Line(self.link.inverse(z), z)], target.wants_log(shown.y))
        return [panel], self.link(shown.y) - self.origin - eta[MEAN](shown.x)

    def checked(self, target: Variable, checks: Checks) -> Section:
        name, keys = target.name, ("actual", "median", "lower", "upper")
        y, median, errors = checks.dots
        guide = (
            f"{checks.method} A scaled error is the error over the size that the model expected "
            "of it. The table lists the largest. A cross at the edge is a row far beyond it."
        )
        rows = [[place, *(figures(row[key], 4) for key in keys)] for place, row in checks.listed]
        header = ["fits worst", name, "predicted", f"{LEVEL:.0%} from", "to"]
        log, across = target.wants_log(y) and median.min() > 0, f"predicted {name}"
        ends, whole = np.exp(bulk(np.log(median))) if log else bulk(median), np.array([0.0, 100.0])
        held = Line(whole, whole, faint=True), Points(100 * LEVELS, 100 * checks.held)
        fit = Points(median, y), Line(ends, ends)
        left = Points(median, errors), Line(ends, 0 * ends)
        panels = [
            Panel("Actual against predicted", across, name, fit, log, log),
            Panel("Residuals", across, "scaled error", left, log),
            Panel("Calibration", "interval (%)", "rows that it held (%)", held),
        ]
        return Section("Checks", [guide], [Table(header, rows, (1, 2, 3, 4))], lambda: panels)


def far_errors(name: str, places: list[str], count: int, discounted: bool) -> list[str]:
    more = f", and in {counted(count - len(places), 'other row')}" * (count > len(places))
    return [
        f"The model misses {name!r} at {'; '.join(places)}{more} by over five times as much as "
        "anywhere else. "
        + ("Such a row has next to no say in it." if discounted else "That may have bent it.")
        + " Check the values there."
    ] * bool(count)


def cautions(frame: ModelFrame, rows: HeldOut) -> list[str]:
    """From the sample, and from the held-out rows."""
    name, (values, mass) = frame.target.name, distinct(frame.sample.y, frame.sample.weights)
    if len(values) == 2:  # the choice of family has told of that
        return []
    n, errors = rows.n_units, rows.mean - rows.y
    # The choice of family has told of many zeros too.
    found = [] if often_zero(frame) else _ties(name, values, mass) or rows.shortfall(name)
    # This needs a fault that matters, and is two standard errors past chance.
    bias, mean = rows.average(errors), rows.average(rows.y)
    if abs(bias) > max(
        0.15 * rows.average(np.abs(rows.y)), 2 * np.sqrt(rows.average(errors**2) / n)
    ):
        found.append(
            f"On held-out rows, the predicted means of {name!r} average "
            f"{figures(mean + bias)}, and the actual values {figures(mean)}. Use the "
            "quantiles. For totals, give family='hurdle', or response='identity' and "
            "heavy_tails=False."
        )
    return found


def _ties(name: str, values: Floats, mass: Floats) -> list[str]:
    """Of an end that holds five rows or more and far more than its neighbour, and of counts."""
    found, shares = [], mass / mass.sum()
    for end, beside, what in [(0, 1, "floor"), (-1, -2, "cap")]:
        zero = values[end] == 0 and not end
        least = min(max(0.03, 3 * shares[beside]), 0.1 if zero else np.inf)
        if mass[end] < 5 or shares[end] < least:
            continue
        tie = f"The target {name!r} is exactly {values[end]:g} in {shares[end]:.0%} of the rows"
        found.append(
            f"{tie}. Intervals stop at 0, but the model cannot tell the chance of a zero, and its "
            "means may run low. For those, give family='hurdle'."
            if zero
            else f"{tie}, which looks like a {what}. The model cannot tell how far past it those "
            f"rows would be, and intervals may pass it. Clip them at {values[end]:g}, or mark "
            f"those rows with `{'event' if end else 'below_limit'}`."
        )
    whole = not np.any(values % 1) and values[0] >= 0
    if whole and len(values) <= mass.sum() / 5 and shares.max() >= 0.2:  # twice an interval's tails
        found.append(
            f"The target {name!r} takes a few whole numbers, as counts and ratings do, and the "
            "model is continuous. Its densities are not probabilities. For those, give "
            "family='count' or family='ordinal'."
        )
    return found
