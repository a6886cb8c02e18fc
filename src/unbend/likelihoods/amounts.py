"""What counts and costs share: they are never negative, often 0, and people add them up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.arrays import Floats, Record
from unbend.display.page import Section, Table, figures
from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.errors import InputError
from unbend.fitting.checks.validation import LEVEL, Checks, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Fault, Rows
from unbend.likelihoods import classes
from unbend.predictive.distribution import Distribution
from unbend.tables.observation import EXPOSURE
from unbend.tables.variable import Variable

_OFTEN = 0.05  # of the rows: a smaller share of zeros fits in the tail of a 90% interval
_FEWEST_ZEROS = 3


def numbers_only(target: Variable, what: str) -> Variable:
    if target.kind != "number":
        raise InputError(
            f"The target {target.name!r} should be {what}, and it does not hold numbers. Give it "
            "as numbers, or give another `family`."
        )
    return target


def often_zero(frame: ModelFrame) -> str | None:
    """Why it is a count or an amount, as the end of a sentence; None if it is neither."""
    rows, exposure = frame.sample, frame.encode.observation.columns.get("exposure")
    if frame.target.kind != "number" or frame.target.low < 0:
        return None
    if (share := rows.mean(rows.y == 0)) >= max(_OFTEN, _FEWEST_ZEROS / rows.repeats.sum()):
        return f"is never negative, and is exactly 0 in {share:.0%} of the rows"
    return exposure and f"grows with the exposure {exposure}"


def _far_exposure(frame: ModelFrame, held: HeldOut) -> list[str]:
    """Of an exposure far above the others, whose row has nothing like the target to match."""
    sample = frame.sample
    if EXPOSURE not in sample.x:
        return []
    high = np.quantile(sample.x[EXPOSURE], 0.99, method="lower")
    far = np.isin(held.numbers, sample.numbers[sample.x[EXPOSURE] > 5 * high])
    unmatched = held.numbers[far & (held.mean > 5 * (held.y + held.average(held.y)))]
    return [
        f"The exposure {frame.encode.observation.columns['exposure']!r} is far above its other "
        f"values at {frame.source.table.place(row)}, and the target does not bear it out. Such a "
        "row lowers every rate. Check its units."
        for row in unmatched[:1].tolist()
    ]


@dataclass(frozen=True, kw_only=True)
class Amounts(Family):
    """Its means are scaled so that those of the training rows add up to the real total."""

    takes, expects, keeps_total = ("", "exposure"), "number", True

    totals: tuple[float, float] = (0.0, 0.0)  # the actual one, and that of the unscaled means

    @property
    def factor(self) -> float:
        return self.totals[0] / self.totals[1] if all(self.totals) else 1.0

    def totalled(self, actual: float, predicted: float) -> Self:
        return replace(
            self, totals=(self.totals[0] + actual, self.totals[1] + predicted / self.factor)
        )

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        return numbers_only(target, "a count or an amount")

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        yield rows.y < 0, "is negative", "Correct it, or give family='continuous'."
        if EXPOSURE in rows.x:
            remedy = "Correct the exposure, or leave the target empty."
            yield (rows.y > 0) & (rows.x[EXPOSURE] == 0), "is above 0 with an exposure of 0", remedy

    def noted(self, rows: Rows, predicted: Distribution) -> Floats:
        return predicted.cdf(0)[:, None]

    def scores(self, held: HeldOut) -> Record:
        repeats, zero = held.repeats, held.noted[:, 0]
        each = repeats, repeats * held.mean, repeats * held.y
        n, predicted, actual = classes.by_tenths(held.mean, repeats, *each)
        return {
            "log_loss": -held.average(held.log_density),
            "zeros": {"predicted": held.average(zero), "actual": held.average(held.y == 0)},
            "total": {"predicted": float(predicted.sum()), "actual": float(actual.sum())},
            "reliability": classes.reliability(zero, repeats * (held.y == 0), repeats, repeats),
            "means": {"predicted": predicted / n, "actual": actual / n, "n": n},
        }

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        name, sample = frame.target.name, frame.sample
        if found := classes.few_events(frame, "above 0", sample.y > 0):
            return found
        if found := _far_exposure(frame, held):
            return found
        zero, actual = held.average(held.noted[:, 0]), held.average(held.y == 0)
        return held.shortfall(name) + [
            f"On held-out rows the model expects {name!r} to be 0 in {zero:.0%}, and it is in "
            f"{actual:.0%}. Give family='hurdle', which has a part for the zeros."
        ] * bool(abs(zero - actual) > 0.03 + 1 / np.sqrt(held.n_units) and self.name != "hurdle")

    def headline(self, target: Variable, checks: Checks) -> str:
        scores, (total, zeros) = checks.scores, (checks.scores[k] for k in ("total", "zeros"))
        return (
            f"On {checks.scope} the predictions of {target.name} add up to "
            f"{figures(total['predicted'])}, against a real {figures(total['actual'])}, and expect "
            f"0 in {zeros['predicted']:.1%} of rows, against {zeros['actual']:.1%}. The typical "
            f"error (RMSE) is {figures(scores['rmse'])}, and the {LEVEL:.0%} intervals hold "
            f"{scores['coverage']:.0%} of those rows."
        )

    def checked(self, target: Variable, checks: Checks) -> Section:
        guide = (
            f"{checks.method} Each dot stands for about a tenth of the rows, and lies near the "
            "line if their predictions were right. The table lists the largest surprises."
        )
        keys = "actual", "mean", "lower", "upper"
        rows = [[at, *(target.show(row[key], 4) for key in keys)] for at, row in checks.listed]
        header = ["fits worst", target.name, "predicted", f"{LEVEL:.0%} from", "to"]
        panels = [
            classes.agreement("Totals", f"mean of {target.name}", checks.scores["means"], 1),
            classes.agreement("Zeros", f"{target.name} is 0", checks.scores["reliability"]),
        ]
        return Section("Checks", [guide], [Table(header, rows, (1, 2, 3, 4))], lambda: panels)
