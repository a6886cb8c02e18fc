"""The driver: penalised iteratively reweighted least squares (IRLS).

The likelihood turns each row and the current η into a working response z and a weight W, and a
solver fits η to those by weighted least squares. This is the only loop that reweights rows. It
serves sums of terms, laws and curves, on a sample, on a pass over a large table, and in `update`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from unbend.arrays import Floats
from unbend.columns.table import Chunk
from unbend.driver.likelihood import Likelihood, Scale
from unbend.driver.penalised.regression import ROUGH, Learned, Regression
from unbend.driver.penalised.sums import Sums
from unbend.driver.predictor import Etas, Working
from unbend.frames.rows import Encoder, Rows
from unbend.passes.threads import in_order
from unbend.tables.source import Source
from unbend.terms.design import Design

# Backstops. Newton's method needs under ten steps, and separated classes about twice that.
_MOST_STEPS, _MOST_TUNINGS, _MOST_HALVINGS = 200, 12, 12
_CALM = 2.0  # a gain in deviance that is as good as none; so is a quarter for each parameter
_LONGEST = 0.4  # of the largest effect, in a step that has no deviance to check it
_ROUNDING = 1e-9


class Solver(Protocol):
    """Fits a form that the user gave, such as a law. A `Design` has the penalised solver."""

    def solve(self, working: Working, scale: Scale) -> "Solution": ...


class Solution(Protocol):
    """One weighted least-squares fit of η to a working response."""

    @property
    def design(self) -> Design | Solver:
        """What the next step should fit."""

    @property
    def eta(self) -> Any:
        """A `Predictor`, which can also go `halfway_from` an earlier one."""

    @property
    def sample(self) -> Working: ...

    @property
    def fitted(self) -> Floats: ...

    @property
    def leverage(self) -> Floats: ...

    @property
    def edf(self) -> float: ...

    @property
    def log_occam(self) -> float:
        """What its coefficients cost the log evidence."""

    def penalty(self, eta: Any) -> float: ...

    def distance(self, old: Any) -> float:
        """Return how far η is from an earlier one, to compare with the likelihood's tolerance."""


L = TypeVar("L", bound=Likelihood, covariant=True)
S = TypeVar("S", bound=Solution, covariant=True)
Designs = Mapping[str, Design | Solver]  # by part


@dataclass(frozen=True)
class Fit(Generic[L, S]):
    """The state that each step takes and returns."""

    likelihood: L
    eta: Mapping[str, Any]  # each part's `Predictor`
    solutions: Mapping[str, S] = field(default_factory=dict)
    earlier: Mapping[str, Learned] = field(default_factory=dict)  # what an update's rows join

    def having(self, solutions: Mapping[str, Any]) -> Self:
        eta = {**self.eta, **{part: solution.eta for part, solution in solutions.items()}}
        return replace(self, eta=eta, solutions={**self.solutions, **solutions})


@dataclass(frozen=True)
class Stream:
    """Rows that are read a chunk at a time. Under drift, each series is in time order."""

    source: Source
    encode: Encoder


def irls(
    data: Rows | Stream,
    fit: Fit[L, S],
    designs: Designs,
    steps: int = _MOST_TUNINGS,
    fine: float = 1.0,
) -> Fit[L, S]:
    """Refit the parts in `designs` until η stands still. At most `steps` retune the smoothness.

    z and W hold only near the η that gave them. So where there is a deviance, a step that raises it
    is halved, and the smoothness is held until the steps gain little. Otherwise both can run away.
    `fine` multiplies the tolerances, for where each step gains only a share of what is left.
    """
    eta, accepted, calm, halvings = fit.eta, None, steps > 0, 0
    summed: Mapping[str, Any] = {}  # each part's working rows, or their sums
    for _ in range(_MOST_STEPS):
        if isinstance(data, Rows):
            summed = fit.likelihood.workings(designs, data, eta)
        else:
            summed = _streamed(data, fit, eta, designs, summed)
        deviances = {part: summed[part].deviance for part in designs}
        if accepted:
            gain = (before := _loss(fit, *accepted)) - _loss(fit, eta, deviances)
            if gain < -_ROUNDING * abs(before) and (halvings := halvings + 1) <= _MOST_HALVINGS:
                eta = {**eta, **{k: eta[k].halfway_from(accepted[0][k]) for k in designs}}
                continue
            calm = not halvings and gain < _CALM + sum(fit.solutions[k].edf for k in designs) / 4
        guarded, tune = np.isfinite([*deviances.values()]).all(), calm and steps > 0
        tasks = (
            (fit, part, designs[part], summed[part], ROUGH * fine if tune else None)
            for part in designs
        )
        solved = dict(zip(designs, in_order(lambda task: _solved(*task), tasks), strict=True))
        fit, steps = fit.having(solved), steps - tune
        still = (
            solved[k].distance(eta[k]) <= fine * fit.likelihood.tolerance(k, fit.eta)
            for k in solved
        )
        spent = not steps and (not guarded or (calm and not tune))
        if spent or (tune and all(still)):
            break
        accepted, halvings = (eta, deviances) if guarded else None, 0
        shorter = {} if guarded else _shortened(fit, eta, solved)
        calm = calm if guarded else not shorter
        eta, designs = (
            {**fit.eta, **shorter},
            {k: solution.design for k, solution in solved.items()},
        )
    return fit


def _shortened(fit: Fit[Any, Any], old: Etas, solved: Mapping[str, Solution]) -> dict[str, Any]:
    """Return a nearer η for each part whose exact weights would not hold as far as it moved."""
    shorter = {}
    for part in solved:
        longest, eta = _LONGEST * fit.likelihood.scale(part).largest_effect, fit.eta[part]
        distance = solved[part].distance(old[part]) if longest < np.inf else 0.0
        while distance > longest:
            shorter[part] = eta = eta.halfway_from(old[part])
            distance /= 2
    return shorter


def _solved(
    fit: Fit[Any, Any], part: str, design: Design | Solver, data: Any, tolerance: float | None
) -> Solution:
    scale = fit.likelihood.scale(part)
    if not isinstance(design, Design):
        return design.solve(data, scale)
    sums, working = (data, None) if isinstance(data, Sums) else (Sums.of(design, data), data)
    if earlier := fit.earlier.get(part):
        return Regression.of(design, earlier.sums.merge(sums), scale, earlier.precision, None)
    start = fit.solutions[part].start(design) if part in fit.solutions else None
    return Regression.of(design, sums, scale, start, tolerance, working)


def _loss(fit: Fit[Any, Any], eta: Mapping[str, Any], deviances: Mapping[str, float]) -> float:
    """Return the penalised deviance. In an update, the earlier rows count by their squares."""
    total = 0.0
    for part, deviance in deviances.items():
        total += deviance + fit.solutions[part].penalty(eta[part])
        if part in fit.earlier:
            total += eta[part].squares(fit.earlier[part].sums.gram, fit.solutions[part].design)
    return total


class _PartSums(dict[str, Sums]):
    def merge(self, other: Self) -> Self:
        return type(self)({part: sums.merge(other[part]) for part, sums in self.items()})


def _streamed(
    data: Stream, fit: Fit[Any, Any], eta: Any, designs: Any, last: Mapping[str, Sums]
) -> Mapping[str, Sums]:
    """Sum one pass. The features' own sums do not change with η, so any `last` pass gives them."""
    if not any(design.drift for design in designs.values()):
        task = partial(_summed, data.encode, fit.likelihood, eta, designs, not last)
        by_part = data.source.total(task).items()
        return {k: replace(sums, features=last.get(k, sums).features) for k, sums in by_part}
    # The filter takes the chunks in turn, each from the state in which the last one left it.
    total, states = None, {part: learned.sums.gram.state for part, learned in fit.earlier.items()}
    for rows in data.source.map(data.encode):
        # While a drift is being fitted, its predictor has no state of its own.
        stateless = (k for k in states if eta[k].state is None)
        going_on = {k: replace(eta[k], state=states[k]) for k in stateless}
        working = fit.likelihood.workings(designs, rows, {**eta, **going_on})
        sums = _PartSums({k: Sums.of(designs[k], working[k], states.get(k)) for k in designs})
        total = sums if total is None else total.merge(sums)
        states = {part: sums[part].gram.state for part in designs}
    assert total is not None
    return total


def _summed(
    encode: Encoder, likelihood: Likelihood, eta: Etas, designs: Any, features: bool, chunk: Chunk
) -> _PartSums:
    working = likelihood.workings(designs, encode(chunk), eta)
    return _PartSums({k: Sums.of(designs[k], working[k], None, features) for k in designs})
