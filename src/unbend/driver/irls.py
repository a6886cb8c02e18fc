"""The driver: penalised iteratively reweighted least squares (IRLS).

The likelihood turns each row and the current η into a working response z and a weight W. One pass
sums XᵀWX and XᵀWz, and one small solve gives the next η. This is the only loop that reweights
rows: it serves the sample, the passes over a large table, and `update`.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from unbend.arrays import Floats
from unbend.columns.table import Chunk
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import ROUGH, Learned, Regression, Scale, Sums, Working
from unbend.frames.rows import Encoder, Rows
from unbend.passes.threads import in_order
from unbend.tables.source import Source
from unbend.terms.design import Design

MEAN = "mean"  # the name of the linear predictor, where there is only one
# Backstops. Newton's method needs under ten steps, and separated classes about twice that.
_MOST_STEPS, _MOST_TUNINGS, _MOST_HALVINGS = 200, 12, 12
_CALM = 2.0  # a gain in deviance that is as good as none; so is a quarter for each parameter
_ROUNDING = 1e-9

Etas = Mapping[str, LinearPredictor]


class Likelihood(Protocol):
    """All that the driver knows of a target. A *part* is one of its linear predictors."""

    @abstractmethod
    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        """z = η + ℓ'/W and W = E[-ℓ''], for the log likelihood ℓ as a function of this part."""

    def workings(self, parts: Iterable[str], rows: Rows, eta: Etas) -> dict[str, Working]:
        """For several parts at once, which may share the work."""
        return {part: self.working(part, rows, eta) for part in parts}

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
    """Rows that are read a chunk at a time. Under drift, each series is in time order."""

    source: Source
    encode: Encoder


def irls(
    data: Rows | Stream, fit: Fit[Own], designs: Mapping[str, Design], steps: int = _MOST_TUNINGS
) -> Fit[Own]:
    """Refit the parts in `designs` until η stands still. At most `steps` retune the smoothness.

    z and W hold only near the η that gave them. So where there is a deviance, a step that raises it
    is halved, and the smoothness is held until the steps gain little. Otherwise both can run away.
    """
    eta, accepted, calm, halvings = fit.eta, None, steps > 0, 0
    sums = _PartSums()
    for _ in range(_MOST_STEPS):
        working = fit.likelihood.workings(designs, data, eta) if isinstance(data, Rows) else {}
        if isinstance(data, Stream):
            sums = _streamed(data, fit, eta, designs, sums)
        deviances = {part: own.deviance for part, own in (sums or working).items()}
        if accepted:
            gain = (before := _loss(fit, *accepted)) - _loss(fit, eta, deviances)
            if gain < -_ROUNDING * abs(before) and (halvings := halvings + 1) <= _MOST_HALVINGS:
                eta = {**eta, **{k: _halfway(accepted[0][k], eta[k]) for k in designs}}
                continue
            calm = not halvings and gain < _CALM + fit.regressions[next(iter(designs))].edf / 4
        guarded, tune = np.isfinite([*deviances.values()]).all(), calm and steps > 0
        each = ((fit, k, designs[k], sums.get(k), working.get(k), tune) for k in designs)
        solved = dict(zip(designs, in_order(lambda own: _solved(*own), each), strict=True))
        fit, steps = fit.having(solved), steps - tune
        still = (_moved(eta[k], solved[k]) <= fit.likelihood.tolerance(k, fit.eta) for k in solved)
        spent = not steps and (not guarded or (calm and not tune))
        if spent or (tune and all(still)):
            break
        accepted, halvings = (eta, deviances) if guarded else None, 0
        eta, designs = fit.eta, {k: found.design for k, found in solved.items()}
    return fit


class _PartSums(dict[str, Sums]):
    def merge(self, other: Self) -> Self:
        return type(self)({part: sums.merge(other[part]) for part, sums in self.items()})


def _streamed(
    data: Stream, fit: Fit[Likelihood], eta: Etas, designs: Mapping[str, Design], last: _PartSums
) -> _PartSums:
    """The features' own sums do not change with η, so they are taken from any `last` pass."""
    if not any(design.drift for design in designs.values()):
        task = partial(_summed, data.encode, fit.likelihood, eta, designs, not last)
        found = data.source.total(task)
        return _PartSums(
            {k: replace(own, features=last.get(k, own).features) for k, own in found.items()}
        )
    # The filter takes the chunks in turn, each from the state in which the last one left it.
    total, states = None, {part: own.sums.gram.state for part, own in fit.earlier.items()}
    for working in data.source.map(partial(_working, data.encode, fit.likelihood, eta, designs)):
        sums = _PartSums({k: Sums.of(designs[k], own, states.get(k)) for k, own in working.items()})
        total = sums if total is None else total.merge(sums)
        states = {part: own.gram.state for part, own in sums.items()}
    assert total is not None
    return total


def _working(
    encode: Encoder, likelihood: Likelihood, eta: Etas, designs: Mapping[str, Design], chunk: Chunk
) -> dict[str, Working]:
    return likelihood.workings(designs, encode(chunk), eta)


def _summed(
    encode: Encoder,
    likelihood: Likelihood,
    eta: Etas,
    designs: Mapping[str, Design],
    features: bool,
    chunk: Chunk,
) -> _PartSums:
    working = _working(encode, likelihood, eta, designs, chunk)
    return _PartSums(
        {part: Sums.of(designs[part], own, None, features) for part, own in working.items()}
    )


def _solved(
    fit: Fit[Likelihood],
    part: str,
    design: Design,
    sums: Sums | None,
    working: Working | None,
    tune: bool,
) -> Regression:
    if sums is None:
        assert working is not None
        sums = Sums.of(design, working)
    scale = fit.likelihood.scale(part)
    if earlier := fit.earlier.get(part):
        return Regression.of(design, earlier.sums.merge(sums), scale, earlier.precision, None)
    start = fit.regressions[part].start(design) if part in fit.regressions else None
    return Regression.of(design, sums, scale, start, ROUGH if tune else None, working)


def _loss(fit: Fit[Likelihood], eta: Etas, deviances: Mapping[str, float]) -> float:
    """The penalised deviance at an η that gave these. Earlier rows count by their squares."""
    total = 0.0
    for part, deviance in deviances.items():
        total += deviance + fit.regressions[part].penalty(eta[part])
        if part in fit.earlier:
            gram, design = fit.earlier[part].sums.gram, fit.regressions[part].design
            w = np.r_[eta[part].uncentred(design), -1]
            total += w @ gram.matrix @ w
            if gram.by_group is not None:
                b = _effects(eta[part], gram.by_group.shape[:2])
                both = np.hstack([np.broadcast_to(2 * w, (len(b), len(w))), b])
                total += np.einsum("gi,gic,gc->", b, gram.by_group, both)
    return total


def _effects(eta: LinearPredictor, shape: tuple[int, ...]) -> Floats:
    """The groups' effects, with 0 for any group or slope that has come since."""
    effects = np.zeros(shape)
    if eta.groups:
        effects[tuple(map(slice, eta.groups.effects.shape))] = eta.groups.effects
    return effects


def _halfway(old: LinearPredictor, new: LinearPredictor) -> LinearPredictor:
    w = (old.uncentred(new.design) + new.uncentred(new.design)) / 2
    if groups := new.groups:
        groups = replace(groups, effects=(_effects(old, groups.effects.shape) + groups.effects) / 2)
    return replace(new, coefficients=np.r_[w[:-1], w[-1] + new.centre @ w[:-1]], groups=groups)


def _moved(old: LinearPredictor, new: Regression) -> float:
    """The change in η: its root mean square or, if that is more, its most at one knot or level."""
    step, products = new.eta.uncentred(new.design) - old.uncentred(new.design), new.sums.gram.matrix
    step = np.append(step, 0)  # for z
    # The constant's square is the total weight, but the filter of a drift leaves little of it.
    mass = new.sums.gram.count if new.design.drift else float(products.dense[-2, -2])
    moves = [np.sqrt(max(float(step @ products @ step) / mass, 0))]
    for effect, own in zip(new.eta.effects, new.design.features, strict=False):
        if len(at := effect.term.landmarks()):
            moves += [np.abs(replace(effect, coefficients=step[own])({effect.term.name: at})).max()]
    if groups := new.eta.groups:
        moves.append(np.abs(groups.effects - _effects(old, groups.effects.shape)).max())
    return float(max(moves))
