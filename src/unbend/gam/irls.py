"""The driver: penalised iteratively reweighted least squares (IRLS).

The likelihood turns each row and the current η into a working response z and a weight W. One pass
sums XᵀWX and XᵀWz, and one small solve gives the next η. This is the only loop that reweights
rows: it serves the sample, the passes over a large table, and `update`.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from unbend.gam.posterior import LinearPredictor
from unbend.gam.regression import ROUGH, Learned, Regression, Scale, Sums, Working
from unbend.gam.rows import Encoder, Rows
from unbend.tables.source import Source
from unbend.tables.table import Chunk
from unbend.terms.design import Design

MEAN = "mean"  # the name of the linear predictor, where there is only one
_MOST_STEPS = 30  # Newton's method needs under ten, and separated classes about twice that

Etas = Mapping[str, LinearPredictor]


class Likelihood(Protocol):
    """All that the driver knows of a target. A *part* is one of its linear predictors."""

    @abstractmethod
    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        """z = η + ℓ'/W and W = E[-ℓ''], for the log likelihood ℓ as a function of this part."""

    def scale(self, part: str) -> Scale:
        return Scale()

    def tolerance(self, part: str, eta: Etas) -> float:
        """How far η may move before z and W are stale."""
        return 0.0


Own = TypeVar("Own", bound=Likelihood, covariant=True)


@dataclass(frozen=True)
class Fit(Generic[Own]):
    """The state that each step takes and returns."""

    likelihood: Own
    eta: Etas
    regressions: Mapping[str, Regression] = field(default_factory=dict)
    earlier: Mapping[str, Learned] = field(default_factory=dict)  # what an update's rows join

    def having(self, regressions: Mapping[str, Regression]) -> Self:
        eta = {**self.eta, **{part: found.eta for part, found in regressions.items()}}
        return replace(self, eta=eta, regressions={**self.regressions, **regressions})


@dataclass(frozen=True)
class Stream:
    """Rows that are read a chunk at a time."""

    source: Source
    encode: Encoder


def irls(
    data: Rows | Stream, fit: Fit[Own], designs: Mapping[str, Design], steps: int = _MOST_STEPS
) -> Fit[Own]:
    """Refit the parts in `designs`, until η stands still or `steps` are taken."""
    eta, accepted = fit.eta, None
    for remaining in reversed(range(steps)):
        sums, working = _pass(data, fit.likelihood, eta, designs)
        if accepted and _loss(fit, eta, sums) > _loss(fit, *accepted):  # it overshot
            eta = {**eta, **{k: _halfway(accepted[0][k], eta[k]) for k in designs}}
            continue
        solved = {k: _solved(fit, k, designs[k], sums[k], working.get(k)) for k in designs}
        before, fit = eta, fit.having(solved)
        if not remaining or all(
            _moved(before[k], found) <= fit.likelihood.tolerance(k, fit.eta)
            for k, found in solved.items()
        ):
            break
        if all(before[k].design is designs[k] for k in designs):
            accepted = before, sums
        eta = fit.eta
    return fit


class _PartSums(dict[str, Sums]):
    def merge(self, other: Self) -> Self:
        return type(self)({part: sums.merge(other[part]) for part, sums in self.items()})


def _pass(
    data: Rows | Stream, likelihood: Likelihood, eta: Etas, designs: Mapping[str, Design]
) -> tuple[_PartSums, dict[str, Working]]:
    """Each part's sums; and its working rows, if they are in memory."""
    if isinstance(data, Stream):
        return data.source.total(partial(_summed, data.encode, likelihood, eta, designs)), {}
    working = {part: likelihood.working(part, data, eta) for part in designs}
    return _PartSums({part: Sums.of(designs[part], own) for part, own in working.items()}), working


def _summed(
    encode: Encoder, likelihood: Likelihood, eta: Etas, designs: Mapping[str, Design], chunk: Chunk
) -> _PartSums:
    return _pass(encode(chunk), likelihood, eta, designs)[0]


def _solved(
    fit: Fit[Likelihood], part: str, design: Design, sums: Sums, working: Working | None
) -> Regression:
    scale = fit.likelihood.scale(part)
    if earlier := fit.earlier.get(part):
        return Regression.of(design, earlier.sums.merge(sums), scale, earlier.precision, None)
    start = fit.regressions[part].start(design) if part in fit.regressions else None
    return Regression.of(design, sums, scale, start, ROUGH, working)


def _loss(fit: Fit[Likelihood], eta: Etas, sums: Mapping[str, Sums]) -> float:
    """The penalised deviance at the η that gave these sums. Earlier rows count by their squares."""
    total = 0.0
    for part, own in sums.items():
        if np.isfinite(own.deviance):
            found = fit.regressions[part]
            w = np.r_[eta[part].uncentred(found.design), -1]
            total += own.deviance + found.tuned.ridge.precision @ w[:-2] ** 2
            if part in fit.earlier:
                total += w @ fit.earlier[part].sums.gram.matrix @ w
    return total


def _halfway(old: LinearPredictor, new: LinearPredictor) -> LinearPredictor:
    w = (old.uncentred(new.design) + new.uncentred(new.design)) / 2
    return replace(new, coefficients=np.r_[w[:-1], w[-1] + new.centre @ w[:-1]])


def _moved(old: LinearPredictor, new: Regression) -> float:
    """The change in η: its root mean square or, if that is more, its most at a level or knot."""
    step, products = new.eta.uncentred(new.design) - old.uncentred(new.design), new.sums.gram.matrix
    step = np.append(step, 0)  # for z
    moves = [np.sqrt(max(step @ products @ step / products.dense[-2, -2], 0))]
    for effect, own in zip(new.eta.effects, new.design.features, strict=True):
        if len(at := effect.term.landmarks()):
            moves += [np.abs(replace(effect, coefficients=step[own])({effect.term.name: at})).max()]
    return float(max(moves))
