"""Many curves of one law, with their rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.driver.conjugate.posterior import Settings
from unbend.fitting.curves import feet
from unbend.fitting.curves.kept import row_likelihood
from unbend.frames.features import Features
from unbend.frames.rows import Rows
from unbend.laws.along import Span
from unbend.laws.batch import Batch, Local, put
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.law import Law
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.glm import MeanGlm
from unbend.passes import cluster, threads
from unbend.passes.progress import announce
from unbend.tables.observation import CURVE
from unbend.tables.variable import Variable

Out = TypeVar("Out")

_FEW = 200
_CELLS = 2**17  # rows in a block: enough that the few slow curves in each cost little


class Population(NamedTuple):
    """Each subject's coordinates are its level's typical ones, plus its own of covariance Ψ."""

    typical: Floats  # coordinates by levels
    covariance: Floats  # Ψ
    levels: Ints  # each subject's code in `by`, or 0
    subjects: Ints  # and in `groups`

    @property
    def varying(self) -> Bools:
        return np.diag(self.covariance) > 0


class Parallelism(NamedTuple):
    """The test of what is shared, against curves that share nothing."""

    statistic: float  # F, or where the noise is known, χ² over its degrees of freedom
    dof: float
    noise_dof: float
    pvalue: float


@dataclass(frozen=True)
class Request:
    """What the user asked for, besides the law."""

    by: Variable | None
    groups: Variable | None
    shared: tuple[str, ...]
    spread: bool | None
    robust: bool


@dataclass(frozen=True)
class Many:
    """A row's weight is its repeats times its `precision`, over its curve's `variance`."""

    features: Features
    settings: Settings
    request: Request
    coordinates: LawCoordinates
    family: MeanGlm
    rows: Rows  # in order of their curves
    precision: Floats
    points: Floats  # coordinates by curves; NaN for a curve that has no fit
    variance: Floats
    dof: Floats
    population: Population | None = None
    parallelism: Parallelism | None = None
    outlying_curves: Ints = field(
        default_factory=lambda: np.zeros(0, np.int64)
    )  # one for each outlier
    n_dropped: int = 0
    notes: tuple[str, ...] = ()  # warnings
    remote: bool = field(default=False, compare=False)  # whether to work on Dask

    @property
    def law(self) -> Law:
        return self.coordinates.law

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.family, Gaussian)

    @property
    def are_few(self) -> bool:
        """Whether the curves can be followed to many digits at no cost that matters."""
        return self.n_curves <= _FEW

    @property
    def tolerance(self) -> float:
        """The share of a curve's deviance that its descent may leave."""
        return 1e-13 if self.are_few else 2e-8

    @property
    def n_curves(self) -> int:
        return len(self.variance)

    @cached_property
    def shared(self) -> Bools:
        return np.isin(self.coordinates.names, self.request.shared)

    @cached_property
    def curve_of(self) -> Ints:
        return self.rows.x[CURVE].astype(np.int64)

    @cached_property
    def firsts(self) -> Ints:
        """Each curve's first row, and then the number of rows."""
        return np.searchsorted(self.rows.x[CURVE], np.arange(self.n_curves + 1))

    @cached_property
    def counts(self) -> Floats:
        """How many rows each curve counts as."""
        return np.bincount(self.curve_of, self.rows.weights, self.n_curves).astype(float)

    @property
    def set_aside(self) -> Ints:
        """How many of each curve's rows were outliers."""
        return np.bincount(self.outlying_curves, minlength=self.n_curves)

    @cached_property
    def fitted(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.points).all(axis=0))

    @cached_property
    def x(self) -> Floats:
        """Inputs by rows."""
        return np.array(self.features.expand(self.rows.x))

    @cached_property
    def local(self) -> Local:
        """Each curve's own deviance, with its slopes and curvature. They are 0 without a fit."""
        size = len(self.points)
        empty = (np.zeros((*shape, self.n_curves)) for shape in [(), (size,), (size, size)])
        whole = Local(self.points.copy(), *empty)
        for curves in self.blocks(self.fitted):
            put(whole, curves, self.batch(curves).local(self.points[:, curves]))
        return whole

    @cached_property
    def span(self) -> Span:
        largest = Span.of(self.x[:, self.curve_of == np.diff(self.firsts).argmax()])
        sizes = np.diff(self.firsts)
        low, high, means = (
            np.full(shape, np.nan) for shape in (*[self.n_curves] * 2, (len(self.x), self.n_curves))
        )
        firsts, x = self.firsts[:-1][sizes > 0], self.x[largest.along]
        low[sizes > 0], high[sizes > 0] = (
            np.minimum.reduceat(x, firsts),
            np.maximum.reduceat(x, firsts),
        )
        means[:, sizes > 0] = np.add.reduceat(self.x, firsts, axis=1) / sizes[sizes > 0]
        return replace(largest, low=low, high=high, inputs=means)

    def blocks(self, curves: Ints) -> list[Ints]:
        """Deal curves into blocks in which they have about as many rows each."""
        sizes = np.diff(self.firsts)[curves]
        order = np.argsort(sizes, kind="stable")
        classes = np.log2(sizes[order].clip(8)).astype(int)
        alike = np.split(order, np.flatnonzero(np.diff(classes)) + 1) if len(order) else []
        counts = [min(-(-sizes[some].sum() // _CELLS), len(some)) or 1 for some in alike]
        return [
            curves[part]
            for some, n in zip(alike, counts, strict=True)
            for part in np.array_split(some, n)
        ]

    def places(self, curves: Ints) -> tuple[Ints, Bools]:
        """Return these curves' rows, as rows by curves, and which of them are not padding."""
        first, size = self.firsts[curves], np.diff(self.firsts)[curves]
        steps = np.arange(size.max())[:, None]
        return first + steps * (steps < size), steps < size

    def batch(self, curves: Ints) -> Batch:
        places, real = self.places(curves)
        rows, likelihood = (
            feet.adjusted(self.rows.take(places), self.features),
            row_likelihood(self.family),
        )
        weights = real * (1.0 if rows.weights is None else rows.weights)
        if likelihood is None:
            weights = weights * self.precision[places] / self.variance[curves]
        x, marks = np.array(self.features.expand(rows.x)), rows.x if likelihood else {}
        return Batch(self.coordinates, x, rows.y, np.sqrt(weights), likelihood, marks)

    def mean(self, x: Any, curves: Ints) -> Floats:
        """Return each row's value on its own curve."""
        with np.errstate(all="ignore"):
            return self.coordinates.at(x, self.points.take(curves, axis=1), False)[0]

    def without(self, left_out: Bools) -> Self:
        return replace(self, rows=self.rows.take(~left_out), precision=self.precision[~left_out])

    def with_points(self, curves: Ints, points: Floats) -> Self:
        whole = self.points.copy()
        whole[:, curves] = points
        return replace(self, points=whole)

    def run(
        self, work: str, task: Callable[[Any], Out], blocks: list[Ints], items: Iterable[Any]
    ) -> Iterator[tuple[Ints, Out]]:
        """Yield each block with the task's result for its item, from all the cores or from Dask."""
        runner = cluster.in_order if self.remote else threads.in_order
        for done, pair in enumerate(zip(blocks, runner(task, items), strict=True), 1):
            announce(work, done / len(blocks))
            yield pair
