"""The survival curve of a model of lifetimes: the share of its rows that outlast each time."""

from dataclasses import dataclass

import numpy as np

from unbend.answers.averages import Averaging
from unbend.answers.question import Question
from unbend.arrays import Floats
from unbend.display.page import LEVEL, Band, Line, Panel, Points, Table, to_error
from unbend.fitting.additive.model import AdditiveFit
from unbend.predictive.distribution import Distribution
from unbend.solve import student
from unbend.summaries import terms
from unbend.tables.marks import BOUND

GUIDE = (
    f"The large picture shows the share of rows like these that are still going, with its "
    f"{LEVEL:.0%} band. Its dots are that share counted with no model, allowing for the rows that "
    "were not seen to end (Kaplan-Meier)."
)
_ROWS = 500  # whose average is close enough to draw
_LISTED = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # quantiles of the times


@dataclass(frozen=True)
class _Outlasting(Question):
    """Each answer is the probability of a class: the rows that outlast one of the times."""

    times: tuple[float, ...] = ()

    def answers(self, predicted: Distribution) -> Floats:
        return np.array([1 - predicted.cdf(time) for time in self.times])


class Survival:
    def __init__(self, model: AdditiveFit) -> None:
        self.target, self.counted = model.schema.target, model.checks.scores["survival"]
        self.listed = np.unique(terms.round_values(self.target, self.counted["at"], _LISTED))
        self.times = np.union1d(self.counted["at"], self.listed)
        each = range(len(self.times))
        averaging = Averaging(_Outlasting(model, (*each,), times=(*self.times,)), _ROWS)
        averages = averaging({BOUND: np.zeros(1)})  # which sets no predictor
        t = student.critical_value(LEVEL, model.eta[model.family.parts[0]].dof)
        self.band = 100 * np.hstack([averaging.band(averages, t, k) for k in each])

    def finding(self) -> str:
        """Give the median if its whole interval is among the times seen, or else the last share."""
        name, band = self.target.name, self.band
        if band[1, 0] > 50 > band[2, -1]:
            falling = np.minimum.accumulate(band, axis=1)
            half, low, high = to_error(*(np.interp(-50, -k, self.times) for k in falling))
            return (
                f"Half of the rows are still going at {name} = {half} ({LEVEL:.0%} interval {low} "
                f"to {high})."
            )
        share, low, high = self._share(last := self.listed[-1])
        return (
            f"At {name} = {terms.shown(self.target, last)}, {share}% of the rows are still going "
            f"({LEVEL:.0%} interval {low} to {high})."
        )

    def table(self) -> Table:
        rows = [
            [terms.shown(self.target, time), "{} ({} to {})".format(*self._share(time))]
            for time in self.listed
        ]
        return Table([self.target.name, f"still going, % ({LEVEL:.0%} interval)"], rows, (0, 1))

    def panel(self) -> Panel:
        layers = (
            Band(self.times, self.band[1], self.band[2]),
            Line(self.times, self.band[0]),
            Points(self.counted["at"], 100 * self.counted["actual"]),
        )
        log = self.target.wants_log(self.times)
        return Panel("Survival", self.target.name, "still going (%)", layers, log, wide=True)

    def _share(self, time: float) -> tuple[str, str, str]:
        return to_error(*self.band[:, np.searchsorted(self.times, time)])
