"""Cross-validation: which rows are held out, and what a fit without them says of them.

Every check takes its `splits` from here. Where rows are independent, a solver can take a fold out
of its sums. Otherwise the whole fit is run again without the fold.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.display import page
from unbend.driver.family import Family
from unbend.errors import InputError
from unbend.frames.rows import Rows
from unbend.moments.folds import N_FOLDS
from unbend.passes.threads import in_order
from unbend.predictive.discrete import Discrete
from unbend.predictive.distribution import Distribution
from unbend.predictive.scores import LEVEL
from unbend.predictive.skewed import SHARES
from unbend.tables.index import Index
from unbend.tables.marks import BOUND
from unbend.tables.observation import TRIALS
from unbend.tables.ordering import RUN, spread_evenly

LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
SHOWN = [*LEVELS].index(page.LEVEL)  # the place of the level that a page reports
WORST = 10  # rows to name
# So many rows, in so many groups, tell an error to within about 2%, so later folds are left out.
_ENOUGH_ROWS, _ENOUGH_GROUPS = 10_000, 1_000
_FEW_GROUPS, _REFITTED = 12, 50_000  # and the rows of all their refits, which bounds the time
_MOST_TRAINING = 2**14  # rows for a refit: more would lower its error by well under 1%


class Split(NamedTuple):
    """The places of the rows to fit and of those to predict, and the latter's repeats."""

    training: Ints
    test: Ints
    repeats: Floats
    units: Floats | float = np.nan  # test rows that share one are alike: of a group, or a period


def splits(rows: Rows, seed: int, index: Index | None = None) -> list[Split]:
    """Hold out the future if there is a time, whole groups if they have an effect, or else rows."""
    if index and index.time:
        return [*_forward(rows, rows.x[index.time.name])]
    folds = [*rows.folds(seed)]
    others = (np.concatenate([f[0] for f in folds if f is not fold]) for fold in folds)
    plain = [
        Split(np.flatnonzero(np.bincount(rest, minlength=1)), *fold)
        for rest, fold in zip(others, folds, strict=True)
    ]
    if index is None or not index.named:
        return plain
    return [*_by_group(rows, plain, rows.x[index.named[0].variable.name])]


def _forward(rows: Rows, time: Floats) -> Iterator[Split]:
    """Predict each tenth of the later half from all that came before."""
    cuts = np.unique(np.quantile(time, 0.5 + np.arange(N_FOLDS) / 10, method="higher"))
    for k, (cut, end) in enumerate(zip(cuts, [*cuts[1:], np.inf], strict=True)):
        test = np.flatnonzero((cut <= time) & (time < end))
        yield Split(np.flatnonzero(time < cut), test, rows.repeats[test], float(k))


def _by_group(rows: Rows, plain: list[Split], groups: Floats) -> Iterator[Split]:
    """Few groups are held out one by one, since a fit may lean on any one of them."""
    if len(codes := np.unique(groups)) <= min(_FEW_GROUPS, _REFITTED / len(rows)) and codes[0] >= 0:
        apart = ((np.flatnonzero(groups != k), np.flatnonzero(groups == k)) for k in codes)
        plain = [Split(training, test, rows.repeats[test]) for training, test in apart]
    tested = np.zeros(0)
    for split in plain:
        yield split._replace(units=np.where(groups >= 0, groups, np.nan)[split.test])
        tested = np.r_[tested, groups[split.test]]
        if len(tested) >= _ENOUGH_ROWS and len(np.unique(tested)) >= _ENOUGH_GROUPS:
            return


def thinned(training: Ints, rows: Rows, index: Index) -> Ints:
    """Keep enough for a refit, evenly. In time they stay in runs, and the latest run is kept."""
    if len(training) <= _MOST_TRAINING:
        return training
    later = np.arange(len(training) - 1, -1, -1)  # how many rows of its series follow each
    if index.time and index.groups:
        order = np.argsort(series := rows.x[index.groups.name][training], kind="stable")
        ends = np.searchsorted(series[order], series[order], "right")
        later[order] = ends - 1 - np.arange(len(training))
    share = _MOST_TRAINING / len(training)
    return training[spread_evenly(later // RUN if index.time else later) < share]


@dataclass(frozen=True)
class HeldOut:
    """Some rows, and what a fit that had not seen them said of each."""

    numbers: Ints
    y: Floats
    repeats: Floats
    sizes: Floats  # each row's trials or, for a censored target, the side on which it is a bound
    mean: Floats
    median: Floats
    lower: Floats  # of the interval at LEVEL
    upper: Floats
    shown: (
        Floats  # rows by the two ends of the interval at a page's level, for the `largest` errors
    )
    inside: Floats  # rows by LEVELS. A bound is inside by some probability
    errors: Floats  # over the size that was expected
    squares: Floats  # of the errors in the target's units; NaN for a bound
    log_density: Floats
    measured: Floats  # the target, or an indicator of each class
    chances: Floats  # rows by classes; for an amount, the chance of 0; with bounds, at the SHARES
    units: Floats  # as in `Split`

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, family: Family, rows: Rows, predicted: Distribution, units: Any = np.nan) -> Self:
        y, chances = rows.y, predicted.probabilities
        if BOUND in rows.x:
            chances = predicted.quantiles(SHARES)
        elif family.discrete and not chances.shape[1]:
            chances = predicted.cdf(0)[:, None]
        given = rows.numbers, y, rows.repeats, rows.x.get(BOUND, rows.x.get(TRIALS, 1 + 0 * y))
        said = predicted.mean(), predicted.median(), *predicted.interval(LEVEL)
        judged = predicted.holds(y, LEVELS), predicted.residuals(y), predicted.squared_errors(y)
        shown = _shown(predicted, largest(judged[1]))
        more = predicted.logpdf(y), predicted.measured(y), chances, units + np.zeros(len(y))
        return cls(*given, *said, shown, *judged, *more)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def average(self, values: Any) -> float:
        return float(np.average(values, weights=self.repeats))

    @property
    def covered(self) -> Floats:
        """Whether each row is inside its interval at LEVEL."""
        return self.inside[:, [*LEVELS].index(LEVEL)]

    @property
    def n_units(self) -> float:
        """How many independent trials these rows are."""
        alone = np.isnan(self.units)
        return float(self.repeats[alone].sum() + len(np.unique(self.units[~alone])))


def largest(errors: Floats) -> Ints:
    """Return the places of the largest errors: enough, though a weighted row is in every fold."""
    return np.argsort(-np.abs(errors), kind="stable")[: N_FOLDS * WORST]


def _shown(predicted: Distribution, which: Ints) -> Floats:
    """A count's quantiles take a search, so they are found only for these rows."""
    if not (isinstance(predicted, Discrete) and is_dataclass(predicted)):
        return np.column_stack(predicted.interval(page.LEVEL))
    ends = np.full((len(predicted), 2), np.nan)
    ends[which] = np.column_stack(_taken(predicted, which).interval(page.LEVEL))
    return ends


def _taken(predicted: Any, which: Ints) -> Any:
    """Return the distribution of some rows. Each of its arrays has a line for each row."""
    parts = {field.name: getattr(predicted, field.name) for field in fields(predicted)}
    arrays = {k: v[which] for k, v in parts.items() if isinstance(v, np.ndarray) and v.ndim}
    inner = {k: _taken(v, which) for k, v in parts.items() if isinstance(v, Distribution)}
    return replace(predicted, **arrays, **inner)


def held_out(folds: Sequence[Split], predict: Callable[[Split], HeldOut]) -> HeldOut | None:
    """Return what `predict` says of each split's test rows, or None if it can fit none of them."""

    def attempt(split: Split) -> HeldOut | None:
        try:
            return predict(split) if len(split.test) else None
        except InputError:  # as when the other rows are too few, or have one value of the target
            return None

    parts = [part for part in in_order(attempt, folds) if part]
    return HeldOut.stack(parts) if parts else None
