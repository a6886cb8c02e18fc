"""What `fit_curve` returns with `by` or `groups`."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.answers.inversion import invert, invert_each
from unbend.answers.listing import Listing
from unbend.arguments import flag, tails
from unbend.arrays import Bools, Floats, Record
from unbend.display.explorer import Explorer
from unbend.display.page import LEVEL, Page
from unbend.errors import InputError, warn
from unbend.export import many as exported
from unbend.export.program import Program
from unbend.fitting.curves.state import CurveState
from unbend.fitting.many import applying
from unbend.fitting.many.posterior import Posterior
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.many.state import Many
from unbend.models.linear.curve import Curve, Inversion
from unbend.models.linear.quantities import Comparison, Derived
from unbend.models.result import Predictor
from unbend.passes.threads import serial_blas
from unbend.predictive.distribution import Distribution
from unbend.predictive.scores import Scores
from unbend.predictive.student import Predictive
from unbend.storage.many import MANY
from unbend.summaries import many as summaries
from unbend.summaries.explorer import of_curves
from unbend.tables.observation import CURVE, TRIALS
from unbend.tables.source import Source
from unbend.tables.sources import is_table

# What a population answers as its typical curve does, and what needs one level of `by`.
_OF_ONE = "effect", "profile", "optimize", "formula", "detection_limits", "sample", "sample_coef"


class Curves(Predictor):
    """One law, with a curve for each level of `by`, or for each subject of `groups`.

    `curves[label]` is one of them, as a curve of its own. With both, it is a level's typical curve,
    and `curves[level, subject]` is a subject's.

    With `by`, `coef` and its kin have a row for each of `levels`. With `groups` alone they are the
    typical subject's.

    Example:
        >>> import unbend
        >>> data = {"lot": [*"AAAABBBB"], "x": [0, 1, 2, 3] * 2}
        >>> data["y"] = [8, 4.1, 2, 1, 8.1, 2, 0.5, 0.1]
        >>> both = unbend.fit_curve("x", "y", data=data, law="a*2^(-x/half)", by="lot", shared="a")
        >>> both.table()["half"].round(1), both["B"].coef.round(1)
        (array([1. , 0.5]), array([8.1, 0.5]))
    """

    def __init__(self, fit: Many) -> None:
        self._fit = fit

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self._fit.features.target

    @property
    def law(self) -> str:
        """Its name or formula."""
        return self._fit.law.name

    @property
    def family(self) -> str:
        """One of "continuous", "binary" and "count"."""
        return self._fit.family.name

    @property
    def n_rows(self) -> int:
        return len(self._fit.rows) + len(self._fit.outlying_curves)

    @property
    def n_dropped(self) -> int:
        return self._fit.n_dropped

    @property
    def warnings(self) -> list[str]:
        return [*self._fit.notes, *summaries.cautions(self._fit)]

    @property
    def remarks(self) -> list[str]:
        return self._fit.features.schema.reading.remarks

    @property
    def levels(self) -> list[Any]:
        """The curves' labels, in the order of the table's rows."""
        return [*self._listing.column.labels]

    @property
    def coef_names(self) -> list[str]:
        return [*self._fit.law.names]

    @property
    def coef(self) -> Floats:
        """The best fit's coefficients, even where the table withholds them."""
        return self._shaped(
            self._fit.coordinates.coef(self._listing.posterior.points[:, self._listing.headline])
        )

    @property
    def coef_cov(self) -> Floats:
        """Their covariance, from the slopes at the best fit."""
        fit, units = self._fit, self._listing.headline
        slopes, size = (
            fit.coordinates.slopes(self._listing.posterior.points[:, units]),
            len(fit.law.names),
        )
        covariance = np.zeros((size, size, len(units)))
        covariance[np.ix_(fit.law.free, fit.law.free)] = (
            self._listing.posterior.covariance[..., units] * slopes * slopes[:, None]
        )
        return self._shaped(covariance)

    @property
    def coef_sd(self) -> Floats:
        """Their standard errors."""
        return np.asarray(np.sqrt(np.einsum("...ii->...i", self.coef_cov).clip(0)))

    @property
    def noise_sd(self) -> float:
        """The standard deviation of a reading, on a usual curve."""
        return summaries.noise_sd(self._eta)

    @property
    def group_sd(self) -> dict[str, float] | None:
        """Each coefficient's standard deviation among the subjects, or None without `groups`.

        It is 0 for one that does not vary. For one that varies by a factor, as a rate or a scale
        does, it is that of its natural log.
        """
        return summaries.group_sd(self._fit) if self._fit.population else None

    @property
    def shared_pvalue(self) -> float | None:
        """The chance of so poor a fit if the curves do share `shared`: the test of parallelism."""
        return self._fit.parallelism and self._fit.parallelism.pvalue

    @property
    def typical(self) -> Curve:
        """With `groups` alone, the typical subject's curve."""
        if self._fit.request.by:
            raise InputError(
                f"Each level of {self._listing.column.name!r} has its own curve. Take one, as in "
                f"curve[{self.levels[0]!r}], or use `table` or `compare`."
            )
        return Curve(self._listing.member(self._fit.n_curves))

    @property
    def diagnostics(self) -> dict[str, Any] | None:
        """How the curves do on held-out rows, with the keys that a model from `fit` has."""
        return deepcopy(self._diagnostics)

    def __getitem__(self, label: Any) -> Curve:
        return Curve(self._listing.member(self._listing.unit(label)))

    def __len__(self) -> int:
        return len(self._listing.column.labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listing.column.labels)

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_ONE:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

        def of_typical(*given: Any, **named: Any) -> Any:
            return getattr(self.typical, name)(*given, **named)

        return of_typical

    def coef_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of the profile interval of each of `coef`."""
        found = self._listing.measured(self._listing.headline, self.coef_names, level)
        return self._shaped(found.lower), self._shaped(found.upper)

    def table(self, *more: str, level: float = 0.95) -> dict[str, Any]:
        """A dict of columns, with a row for each curve.

        They are its label; each coefficient or quantity c, with "c_lower" and "c_upper"; "n_rows";
        and "note". What a curve does not determine is NaN, and its note says why.

        Args:
            more: Quantities, as for `derive`, to list after the coefficients.
            level: The probability that an interval holds the true value.
        """
        return self._listing.table(more, level)

    def derive(self, quantity: str, *, level: float = 0.95) -> Derived:
        """As for one curve. It is of each level of `by`, or else of the typical subject."""
        found, estimates, notes = self._listing.judged(self._listing.headline, [quantity], level)
        if self._fit.request.by:
            return Derived(
                estimates[0], found.lower[0], found.upper[0], notes, quantity, level, self.levels
            )
        estimate, lower, upper = (float(column[0, 0]) for column in found[:3])
        return Derived(estimate, lower, upper, notes[0], quantity, level)

    @serial_blas()
    def compare(
        self, quantity: str, first: Any, second: Any, *, ratio: bool = False, level: float = 0.95
    ) -> Comparison:
        """A quantity on the second curve less that on the first, with its profile interval.

        Args:
            quantity: As for `derive`.
            first, second: Two of `levels`.
            ratio: Divide the second by the first, as for a relative potency.
            level: The probability that the interval holds the true contrast.

        Example:
            >>> import unbend
            >>> data = {"lot": [*"AAAABBBB"], "x": [0, 1, 2, 3] * 2}
            >>> data["y"] = [8, 4.1, 2, 1, 8.1, 2, 0.5, 0.1]
            >>> both = unbend.fit_curve("x", "y", data=data, law="a*2^(-x/half)", by="lot")
            >>> round(both.compare("half", "B", "A", ratio=True).estimate, 1)
            2.0
        """
        units, about = (
            np.array([self._listing.unit(first), self._listing.unit(second)]),
            (quantity, first, second, flag("ratio", ratio), level),
        )
        if units[0] == units[1]:
            raise InputError(f"`compare` needs two curves, and both are {first!r}. Name another.")
        found, _, notes = self._listing.judged(units, [quantity], level)
        if np.isnan(found.estimate).any():
            each = zip((first, second), found.estimate[0], notes, strict=True)
            why = " ".join(f"{label}: {note}." for label, value, note in each if np.isnan(value))
            return Comparison(np.nan, np.nan, np.nan, np.nan, *about, why)
        numbers, pvalue = self._listing.posterior.pair(units).contrast(
            self._listing.asked([quantity])[0], ratio, level
        )
        estimate, lower, upper = numbers.tolist()
        return Comparison(estimate, lower, upper, pvalue, *about)

    def predict(self, x: Any) -> Floats:
        """Each row's mean, on the curve of its label. A new subject's is the typical one."""
        return self._on_rows(x, lambda rows: self._eta.mean(rows) * rows.get(TRIALS, 1.0))

    def predict_dist(self, x: Any, noise: bool = True, *, sigma: Any = None) -> Distribution:
        """As for one curve. A new subject's interval takes in how the subjects vary."""
        eta = self._eta
        if noise:
            return eta.model.distribution(self._on_rows(x, eta.model.parameters, sigma))
        mean, variance = self._on_rows(x, eta.moments)
        return Predictive(mean, np.sqrt(variance), eta.dof, eta.link)

    def predict_quantiles(self, x: Any, quantiles: Any, *, sigma: Any = None) -> Floats:
        """Rows by quantiles, for probabilities such as [0.1, 0.5, 0.9]."""
        return self.predict_dist(x, sigma=sigma).quantiles(quantiles)

    def forecasts(self, data: Any, sigma: Any = None) -> Iterator[Distribution]:
        model = self._eta.model
        return map(model.distribution, applying.by_chunk(self._fit, data, model.parameters, sigma))

    def outside(self, x: Any, *, joint: bool = False) -> Bools:
        """For each row, whether an input is outside the data's range, or its level has no curve."""
        fit, table = self._fit, self._fit.features.table(x)
        beyond = Curve(applying.as_one(fit)).outside(table, joint=joint)
        if not fit.request.by:
            return beyond
        units = Source(table, applying.labels_needed(fit, table)).map(
            lambda chunk: applying.units_of(fit, chunk)
        )
        return beyond | ~applying.has_curve(fit, np.concatenate([*units]))

    def evaluate(
        self, x: Any, y: Any = None, *, level: float = 0.95, weights: Any = None, sigma: Any = None
    ) -> dict[str, float]:
        """Score the curves on rows with a known target, as for one curve."""
        tails(level)
        rows, chunk, *_ = applying.labelled(self._fit, x, y, weights, sigma)
        units = applying.units_of(self._fit, chunk)
        rows = replace(rows, x={**rows.x, CURVE: units}).take(applying.has_curve(self._fit, units))
        return Scores.of(self._eta.model.predictive(rows.x), rows.y, rows.repeats, level).value()

    def invert(
        self, y: Any, *, by: Any = None, replicates: Any = 1, level: float = 0.95, sigma: Any = None
    ) -> Inversion:
        """From readings back to x, each on its own curve.

        Args:
            y: The readings; or a table that has them in the target's column, and their labels.
            by: Each reading's label, or one for all. A population may leave it out.
            replicates, level, sigma: As for one curve.
        """
        if is_table(y):
            table, name = self._fit.features.schema.table(y), self._listing.column.name
            rows = Source(table, {self.target: "number", name: "level"}).gathered()
            y, by = rows[self.target].values, rows[name].texts()
        if by is None and self._fit.request.by:
            raise InputError(
                f"Each reading needs its level of {self._listing.column.name!r}. Give them in `by`."
            )
        if by is None:
            return Inversion(
                invert(self.typical.state, y, replicates, level, sigma), np.ndim(y) == 0
            )
        labels = [by] * np.size(y) if np.ndim(by) == 0 else [*by]
        codes = self._listing.column.read(labels).astype(int)
        texts = [
            str(self.levels[k] if k >= 0 else label) for k, label in zip(codes, labels, strict=True)
        ]
        return Inversion(
            invert_each(texts, self._state_of, y, replicates, level, sigma), np.ndim(y) == 0
        )

    def calibrations(self, columns: list[str]) -> tuple[CurveState, Any]:
        """Return what `invert_table` reads from, for a table that has these columns."""
        if self._listing.column.name not in columns and not self._fit.request.by:
            return self.typical.state, None
        first = Curve(
            self._listing.member(
                self._listing.listed[0] if self._fit.population else self._fit.fitted[0]
            )
        )
        return first.state, (self._listing.column.name, self._state_of)

    def _state_of(self, label: str) -> CurveState | None:
        try:
            return self[label].state
        except InputError:
            return None

    def update(self, x: Any, y: Any = None, *, weights: Any = None, sigma: Any = None) -> None:
        """Fit again with these rows too, in place. They may bring new levels or subjects."""
        after, warnings = applying.updated(self._fit, x, y, weights, sigma)
        warn(warnings)
        kept = {
            name: value for name, value in vars(self).items() if name in ("_origin", "_keeps_rows")
        }
        vars(self).clear()
        vars(self).update(kept, _fit=after)

    def copy(self) -> Self:
        """A model that learns apart from this one."""
        return type(self)(self._fit).came_from(self._origin, self._keeps_rows)

    def explorer(self) -> Explorer:
        return of_curves(self._eta)

    def programs(self, level: float, outside: bool) -> dict[str, Program]:
        return {"Predict": exported.program(self._eta, level, outside)}

    def page(self) -> Page:
        typical = None
        if self._fit.population and not self._fit.request.by:
            typical = self._listing.measured(self._listing.headline, self.coef_names, LEVEL)
        return summaries.page(self._eta, self.table(level=LEVEL), typical, self.warnings)

    def record(self, rows: bool) -> Record:
        """A law keeps its points."""
        return MANY.write(self._fit) | {"kind": "curves"}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(MANY.read(record))

    def _facts(self) -> dict[str, Any]:
        names = (
            "target",
            "law",
            "family",
            "coef_names",
            "coef",
            "coef_sd",
            "noise_sd",
            "group_sd",
            "shared_pvalue",
        )
        by, groups = self._fit.request.by, self._fit.request.groups
        return {name: getattr(self, name) for name in names} | {
            "by": by and by.name,
            "groups": groups and groups.name,
            "shared": self._fit.request.shared,
            "table": self.table(),
        }

    @cached_property
    def _listing(self) -> Listing:
        return Listing(Posterior.of(self._fit))

    @cached_property
    def _eta(self) -> ManyPredictor:
        return ManyPredictor(self._listing.posterior)

    @cached_property
    def _diagnostics(self) -> dict[str, Any] | None:
        return checks.diagnostics() if (checks := applying.checks(self._fit)) else None

    def _shaped(self, by_unit: Floats) -> Floats:
        return np.moveaxis(by_unit, -1, 0).copy() if self._fit.request.by else by_unit[..., 0]

    def _on_rows(self, x: Any, task: Any, sigma: Any = False) -> Floats:
        return np.concatenate([*applying.by_chunk(self._fit, x, task, sigma)], axis=-1)
