"""Quantities of fitted curves, with their intervals, and with the reason where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.display.page import figures
from unbend.driver.conjugate.posterior import CurvePosterior
from unbend.driver.nonlinear import LawPosterior
from unbend.fitting.curves import kept
from unbend.fitting.curves.state import CurveState
from unbend.fitting.many.posterior import Posterior
from unbend.laws.along import Span
from unbend.laws.batch import Batch, Prior, put
from unbend.laws.coordinates import Dual, LawCoordinates
from unbend.laws.fits import Fits
from unbend.laws.law import Law
from unbend.laws.quantity import Quantity
from unbend.passes.threads import serial_blas

NO_EFFECT = "no effect"
_POTENCIES = "ec50", "log_ec50"


class Measured(NamedTuple):
    """The last axis runs over the curves, and any first one over the quantities."""

    estimate: Floats
    lower: Floats
    upper: Floats
    open_below: Bools
    open_above: Bools
    beyond: Floats  # -1 or 1 for a place that lies below or above the curve's data
    is_flat: Bools

    @classmethod
    def empty(cls, size: int, count: int) -> "Measured":
        numbers, flags = np.full((3, size, count), np.nan), np.zeros((2, size, count), bool)
        return cls(*numbers, *flags, np.zeros((size, count)), np.zeros(count, bool))  # type: ignore[call-arg]

    def joined(self, more: "Measured") -> "Measured":
        both: Any = map(np.vstack, zip(self[:-1], more[:-1], strict=True))
        return Measured._make([*both, self.is_flat])


@dataclass(frozen=True, eq=False)
class _Whitened:
    """A polynomial or a spline, in coordinates whose posterior is the standard one."""

    posterior: CurvePosterior
    names: list[str]

    @property
    def linear(self) -> Bools:
        return np.ones(self.posterior.root.shape[1], bool)

    @property
    def logged(self) -> Bools:
        return ~self.linear

    @property
    def ends(self) -> Floats:
        return np.outer([-np.inf, np.inf], self.linear)

    def at(self, x: Any, points: Floats, slopes: bool = True) -> tuple[Floats, list[Any]]:
        fit, values = self.posterior, x[0].ravel()
        finite = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e30, 1e30)
        columns = np.sqrt(fit.variance) * fit.root.T @ fit.gradient([finite])
        columns = columns.reshape(len(points), *x[0].shape)
        mean = (fit.curve([finite]) + 0 * values).reshape(x[0].shape)
        return mean + np.sum(columns * points[:, None], axis=0), [*columns]

    def coefficient(self, name: str, points: Floats) -> Dual:
        k = self.names.index(name)
        root = self.posterior.coef_root[k]
        return self.posterior.coef[k] + root @ points, root[:, None]


@serial_blas()
def of_curve(state: CurveState, quantities: Sequence[Quantity], level: float) -> Measured:
    """Where other laws are nearly as good, an interval along the curve takes in theirs too."""
    state.require_noise()
    posterior = state.posterior
    if isinstance(posterior, LawPosterior):
        fits = kept.fits(state)
        own = np.ones(len(fits.points), bool)
        own = np.diag(posterior.borrowed.precision) == 0 if posterior.borrowed else own
        found = measured(quantities, level, own, fits)
    else:
        found = measured(quantities, level, np.zeros(0, bool), _whitened(state, posterior))
    for _, rival in posterior.rivals:
        fits = _whitened(state, rival)
        if isinstance(rival, LawPosterior):
            fits = kept.fits(state.with_posterior(rival))
        for k, quantity in enumerate(quantities):
            if not quantity.names and np.isfinite(found.estimate[k, 0]):
                other = fits.interval(quantity, level)
                found.lower[k], found.upper[k] = (
                    np.fmin(found.lower[k], other.lower),
                    np.fmax(found.upper[k], other.upper),
                )
    return found


def _whitened(state: CurveState, posterior: CurvePosterior) -> Fits:
    space, size = _Whitened(posterior, state.coef_names), posterior.root.shape[1]
    prior = Prior(np.zeros((size, 1)), np.eye(size)[..., None], np.zeros((size, 1)))
    seen = state.sample.x[state.features.names[0]] if state.n_rows else np.zeros(1)
    span = Span.of(np.r_[seen, state.ranges[:, 0] if state.n_rows else 1][None])
    return Fits(Batch.of_prior(space, 1, prior), prior.centre, np.array([posterior.dof]), span)


@serial_blas()
def of_many(
    posterior: Posterior, units: Ints, quantities: Sequence[Quantity], level: float
) -> Measured:
    fit, whole = posterior.fit, Measured.empty(len(quantities), len(posterior.dof))
    blocks, own = posterior.blocks(units), ~fit.shared
    task = partial(measured, quantities, level, own)
    for block, found in fit.run("Finding the intervals", task, blocks, map(posterior.fits, blocks)):
        put(whole, block, found)
    own_names = {*np.array(fit.coordinates.names)[own]}
    for k, quantity in enumerate(quantities):
        told = np.flatnonzero(~np.isnan(whole.lower[k]))
        # Each curve profiles what is shared with its own rows exact, so the widest interval stands.
        if not (fit.population or quantity.reads_curve or quantity.names & own_names) and len(told):
            widest = (
                np.max,
                np.min,
                np.max,
                np.any,
                np.any,
                lambda beyond: np.sign(beyond.sum()) * np.all(beyond),
            )
            for column, choose in zip(whole, widest, strict=False):
                column[k, fit.fitted] = choose(column[k, told])  # type: ignore[operator]
    return Measured._make(column[..., units] for column in whole)


@np.errstate(all="ignore")
def measured(quantities: Sequence[Quantity], level: float, own: Bools, fits: Fits) -> Measured:
    """A dud is a flat curve of a law that is flat at any value of its nonlinear coefficients."""
    space, found = fits.batch.coordinates, Measured.empty(len(quantities), len(fits.dof))
    law = space.law if isinstance(space, LawCoordinates) else None
    found.is_flat[:] = fits.is_flat(min(int(own.sum()) + 1, len(own)))
    is_dud = found.is_flat & bool(law and law.can_be_level and own.sum() > 1)
    own_names = {*np.array(space.names)[own]} if isinstance(space, LawCoordinates) else set()
    every, real = np.arange(len(is_dud)), np.flatnonzero(~is_dud)
    coefficients = None
    for k, quantity in enumerate(quantities):
        some = (
            real
            if quantity.needs_shape or quantity.names & own_names or (law and quantity.coefficient)
            else every
        )
        if not len(some):
            continue
        if law and quantity.coefficient:
            coefficients = coefficients or fits.take(real).coefficients(level)[0]
            j = law.names.index(quantity.coefficient)
            interval = *(column[j] for column in coefficients[:3]), *coefficients.is_open[:, j]
        else:
            *numbers, is_open = fits.take(some).interval(quantity, level)
            interval = *numbers, *is_open
        put([column[k] for column in found[:5]], some, interval)
        if quantity.is_place or _is_potency(quantity, law):
            is_log = quantity.text == "ec50" and law is not None and "log_ec50" in law.names
            place = np.log10(found.estimate[k]) if is_log else found.estimate[k]
            found.beyond[k] = 1.0 * (place > fits.span.high) - (place < fits.span.low)
    return found


def _is_potency(quantity: Quantity, law: Law | None) -> bool:
    return bool(law and law.plateaus) and quantity.text in _POTENCIES


def judged(
    found: Measured, quantities: Sequence[Quantity], law: Law | None, x: str
) -> tuple[Floats, list[str]]:
    """Return the estimates, with NaN for any that is not determined, and a note on each curve.

    A potency outside the doses gets only its bound, as is the custom in a screen.
    """
    potency = np.array([_is_potency(quantity, law) for quantity in quantities])[:, None]
    withheld = found.open_below | found.open_above | (potency & (found.beyond != 0))
    estimates, notes = np.where(withheld, np.nan, found.estimate), [""] * len(found.is_flat)
    for c in np.flatnonzero((np.isnan(estimates) | (found.beyond != 0)).any(axis=0)).tolist():
        if found.is_flat[c] and np.isnan(estimates[:, c]).any():
            notes[c] = f"{NO_EFFECT}: the response does not change with {x}"
            continue
        each = (
            _note(quantity.text, found, (k, c), withheld[k, c])
            for k, quantity in enumerate(quantities)
        )
        notes[c] = "; ".join(filter(None, each))
    return estimates, notes


def _note(name: str, found: Measured, place: tuple[int, int], withheld: bool) -> str:
    estimate, lower, upper, below, above, beyond = (column[place] for column in found[:6])
    if np.isnan(estimate):
        return f"the curve has no {name}"
    if not withheld:
        return f"{name} is extrapolated" if beyond else ""
    if below and above:
        return f"{name} is not determined"
    bound = (
        f"above {figures(lower)}"
        if above or (beyond > 0 and not below)
        else f"below {figures(upper)}"
    )
    return f"{name} is {bound}" + ("" if below or above else ", and outside the doses")


def columns(
    found: Measured, estimates: Floats, quantities: Sequence[Quantity]
) -> dict[str, Floats]:
    table: dict[str, Floats] = {}
    for k, name in enumerate(quantity.text for quantity in quantities):
        table |= {
            name: estimates[k],
            f"{name}_lower": found.lower[k],
            f"{name}_upper": found.upper[k],
        }
    return {name: column.copy() for name, column in table.items()}


def usual(names: Sequence[str], law: Law | None) -> list[str]:
    """Return what a table always holds: the coefficients, and the widths and areas of any peaks."""
    return [*names, *(law.named.derived if law and law.named and not law.plateaus else ())]
