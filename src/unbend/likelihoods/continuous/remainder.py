"""A continuous target with a remainder: what the sum of terms leaves, learned from nearby rows."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Ints, Record
from unbend.bases.expression import Node
from unbend.driver.family import Asked, Family
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.posterior import LinearPredictor
from unbend.errors import InputError
from unbend.fitting.additive.nearest import Field, Process, Shape, Sites
from unbend.fitting.checks.validation import Folds, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.continuous.width import optimism, width
from unbend.moments.folds import N_FOLDS
from unbend.predictive.student import Predictive
from unbend.solve import student
from unbend.tables.survey import SAMPLE_ROWS
from unbend.terms.coordinates import Coordinates

_CHECKED = 1500  # rows of each fold: together they tell the width to 1%
_FEWEST_ROWS = 50
_WILD = 6.0  # spreads: a neighbour's residual counts as no more


@dataclass(frozen=True, kw_only=True)
class Remainder(Continuous):
    """θ(y) = origin + η + g(x) + noise, where g is a Gaussian process on the kept rows' residuals.

    Its other fields are the readable model's. With no `process`, nothing was found, and g is 0.
    """

    kind, takes = "continuous with remainder", ()  # it is never chosen, only added to

    coordinates: Coordinates
    kept: Rows  # whose target is θ(y) - origin, less any drift
    process: Process | None = None
    own_width: float = 1.0
    own_dof: float = np.inf
    share: float = 0.0  # of the noise's variance, that g explained on held-out rows
    _fields: dict[int, Any] = field(default_factory=dict, init=False, compare=False)

    @property
    def readable(self) -> Continuous:
        return Continuous(**{own.name: getattr(self, own.name) for own in fields(Continuous)})

    @classmethod
    def learned(
        cls, readable: Any, frame: ModelFrame, fit: Fit[Family], final: Etas, folds: Folds | None
    ) -> tuple[Self, HeldOut | None]:
        """And what it says of held-out rows, if the rows are independent and it was kept."""
        found, rows, eta = fit.regressions[MEAN], frame.sample, final[MEAN]
        z = found.eta.sum(rows.x) + found.sample.z - found.fitted
        own = cls(
            **vars(readable),
            coordinates=Coordinates.of(eta.effects[: len(eta.design.terms)], rows.x),
            kept=Rows(np.arange(len(z)), rows.x, z, None),
        )
        nothing = replace(own, kept=own.kept.take(slice(0))), None
        if len(rows) < _FEWEST_ROWS:
            return nothing
        unit, splits, tested = np.sqrt(eta.dispersion), [], []
        for k, (inside, weights) in enumerate(_folds(frame, folds)):
            step = slice(None, None, len(inside) // _CHECKED + 1)
            some, without = (
                rows.take(inside[step], weights[step]),
                folds.etas[k] if folds else final,
            )
            sites = own._sites(without, eta)
            doubts = without[MEAN].forecast(some.x).variance / unit**2
            wanted = sites.take(inside[step])._replace(doubts=doubts)
            if folds is None:  # as if each had been left out
                sizes = np.sqrt(found.squares[inside[step]]) / unit
                wanted = wanted._replace(residuals=np.copysign(sizes, wanted.residuals))
            others = np.delete(np.arange(len(rows)), inside)
            splits.append((_tamed(sites.take(others)), wanted, some.repeats))
            tested.append(some)
        process = Process.fitted(splits, frame.seed)
        means, variances = np.hstack([Field(process, known)(wanted) for known, wanted, _ in splits])
        wanted = Sites(*map(np.concatenate, zip(*(each for _, each, _ in splits), strict=True)))
        repeats, errors = (
            np.concatenate([some.repeats for some in tested]),
            wanted.residuals - means,
        )
        if not _helps(wanted, means, repeats):
            return nothing
        factor, dof = width(errors**2 / variances, repeats, np.inf, readable.request.heavy_tails)
        chosen = readable.n_choices(fit, folds) + len(process.scales) + len(process.shape)
        factor *= optimism(chosen, rows.repeats.sum())
        share = 1 - repeats @ errors**2 / (repeats @ wanted.residuals**2)
        own = replace(own, process=process, own_width=factor, own_dof=dof, share=max(share, 0))
        if folds is None:
            return own, None
        some = Rows.stack(tested)
        located = np.array([own.link(some.y) - unit * errors, unit * np.sqrt(variances)])
        predicted = own.distribution(located, final)
        return own, HeldOut.of(some, predicted, own.noted(some, predicted))

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        if self.process is None:
            return super().locate(x, eta)
        found, unit = eta[MEAN].forecast(x), np.sqrt(eta[MEAN].dispersion)
        sites = self._placed(x, eta, eta[MEAN])._replace(doubts=found.variance / unit**2)
        mean, variance = self._field(eta)(sites)
        # What a new group or a long forecast adds is as wide as it was.
        further = self._noise(x, found, eta) - (unit * sites.spreads) ** 2 * np.minimum(
            found.noise, 1
        )
        variance = unit**2 * variance + further.clip(0) * (self.width / self.own_width) ** 2
        return np.array([self.origin + found.mean + unit * mean, np.sqrt(variance)])

    def distribution(self, located: Floats, eta: Etas, classes: object = ()) -> Predictive:
        found = super().distribution(located, eta)
        if self.process is None:
            return found
        dof = max(min(eta[MEAN].dof, self.own_dof), student.FEWEST_DOF)
        return replace(found, scale=self.own_width * located[1], dof=dof)

    def taught(self, rows: Rows, n_old: int, n_new: int, old: Etas) -> Self:
        if self.process is None:
            return self
        z = self.link(rows.y) - self.origin - old[MEAN](rows.x) + old[MEAN].sum(rows.x)
        kept = self.kept.mixed(n_old, replace(rows, y=z), n_new, SAMPLE_ROWS)
        return replace(self, kept=kept)

    @property
    def n_kept(self) -> int:
        return len(self.kept)

    @property
    def remainder(self) -> float:
        return self.share

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        raise InputError(
            "The remainder cannot be exported, since it is a search among the training rows. "
            "Fit without `remainder` to export the sum of curves."
        )

    def record(self) -> Record:
        own, process = self.coordinates, self.process
        return super().record() | {
            "coordinates": {key.name: getattr(own, key.name) for key in fields(own)},
            "rows": {"predictors": list(self.kept.x.items()), "target": self.kept.y},
            "process": process and {"scales": process.scales, **process.shape._asdict()},
            "remainder": {"width": self.own_width, "tail_dof": self.own_dof, "share": self.share},
        }

    @classmethod
    def restored(cls, record: Record) -> Self:
        held, rows, own = record["process"], record["rows"], record["remainder"]
        return cls(
            **vars(Continuous.restored(record)),
            coordinates=Coordinates(**record["coordinates"]),
            kept=Rows(
                np.arange(len(rows["target"])), dict(rows["predictors"]), rows["target"], None
            ),
            process=held and Process(held["scales"], Shape(*(held[key] for key in Shape._fields))),
            own_width=own["width"],
            own_dof=own["tail_dof"],
            share=own["share"],
        )

    def _placed(self, x: Encoded, eta: Etas, whole: LinearPredictor) -> Sites:
        """The sum of the terms is one more coordinate. The fit to the `whole` sets the units."""
        total, size = eta[MEAN].sum(x), np.sqrt(whole.variances.sum() + whole.dispersion)
        points = np.column_stack([self.coordinates(x), (total / size).clip(-1e3, 1e3)])
        return Sites(points, np.sqrt(self._ratio(x, total, eta)), -total, 0 * total)

    def _sites(self, eta: Etas, whole: LinearPredictor) -> Sites:
        found = self._placed(self.kept.x, eta, whole)
        left = (self.kept.y + found.residuals) / np.sqrt(whole.dispersion)
        return found._replace(residuals=left)

    def _field(self, eta: Etas) -> Field:
        """Made at first use. It holds on to its η, so that no other can have that id."""
        assert self.process is not None
        if (key := id(eta[MEAN])) not in self._fields:
            self._fields[key] = Field(self.process, _tamed(self._sites(eta, eta[MEAN]))), eta[MEAN]
        return self._fields[key][0]  # type: ignore[no-any-return]


def _tamed(sites: Sites) -> Sites:
    most = _WILD * sites.spreads
    return sites._replace(residuals=sites.residuals.clip(-most, most))


def _folds(frame: ModelFrame, folds: Folds | None) -> list[tuple[Ints, Floats]]:
    """Rows of one group, or of one stretch of time, must not be each other's neighbours."""
    rows = frame.sample
    if folds:
        return [*rows.folds(frame.seed)]
    if frame.index.time:
        which = np.arange(len(rows)) * N_FOLDS // len(rows)
    else:
        assert frame.index.groups is not None
        which = np.unique(rows.x[frame.index.groups.name], return_inverse=True)[1] % N_FOLDS
    each = (np.flatnonzero(which == k) for k in np.unique(which))
    return [(own, rows.repeats[own]) for own in each]


def _helps(wanted: Sites, means: Floats, repeats: Floats) -> bool:
    """Whether held-out errors fell by three standard errors: the scales were fitted on them."""
    before, after = (
        np.hypot(own / wanted.spreads, 1) for own in (wanted.residuals, wanted.residuals - means)
    )
    gains, weights = np.log(before / after), repeats / repeats.sum()
    gain = weights @ gains
    return bool(gain > max(3 * np.sqrt(weights**2 @ (gains - gain) ** 2), 0.002))
