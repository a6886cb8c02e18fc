"""True refits: the whole fit is run again without some groups, or without the future."""

from collections.abc import Callable, Iterator

import numpy as np

from unbend.arrays import Bools, Ints
from unbend.columns.table import Chunk
from unbend.errors import InputError
from unbend.fitting.checks.validation import HeldOut
from unbend.frames.frame import ModelFrame
from unbend.moments.folds import N_FOLDS
from unbend.passes.progress import announce, unheard
from unbend.passes.threads import in_order
from unbend.tables.ordering import RUN, spread_evenly

# So many rows, in so many groups, tell an error to within about 2%, so later folds are left out.
_ENOUGH_ROWS, _ENOUGH_GROUPS = 10_000, 1_000
_MOST_TAUGHT = 2**14  # rows for a refit: more would lower its error by well under 1%


def are_needed(frame: ModelFrame) -> bool:
    return bool(frame.index.time or frame.index.groups)


def held_out(frame: ModelFrame, refit: Callable[[ModelFrame, Chunk], HeldOut]) -> HeldOut | None:
    """`refit` fits a frame, and predicts some other rows. None if no fold had enough to fit."""
    sample, splits = frame.survey.sample, [*_splits(frame)]

    def one(k: int) -> HeldOut | None:
        taught, tested = splits[k]
        try:
            with unheard():
                # It knows which values the target can take, or it might rule out a held-out row.
                part = frame.within(sample.take(_thinned(taught, frame))).targeting(frame.target)
                found = refit(part, sample.take(tested))
        except InputError:  # as when these rows are too few, or have one value of the target
            return None
        if frame.index.time is None and frame.index.groups:
            return found.in_units(frame.sample.x[frame.index.groups.name][tested])
        return found.in_units(np.full(len(found.y), k))

    found = []
    announce("Checking by fitting again", 0)
    for done, each in enumerate(in_order(one, range(len(splits))), 1):
        announce("Checking by fitting again", done / len(splits))
        found += [each] if each else []
    return HeldOut.stack(found) if found else None


def _splits(frame: ModelFrame) -> Iterator[tuple[Bools, Bools]]:
    """The sample's rows to learn from, and those to predict."""
    rows, index = frame.sample, frame.index
    if index.time:  # each tenth of the later half, from all that came before
        time = rows.x[index.time.name]
        cuts = np.unique(np.quantile(time, 0.5 + np.arange(N_FOLDS) / 10, method="higher"))
        for cut, end in zip(cuts, [*cuts[1:], np.inf], strict=True):
            yield time < cut, (cut <= time) & (time < end)
        return
    assert index.groups is not None
    folds, groups = rows.folds(frame.seed).first, rows.x[index.groups.name]
    for fold in np.unique(folds):
        yield folds != fold, folds == fold
        done = groups[folds <= fold]
        if len(done) >= _ENOUGH_ROWS and len(np.unique(done)) >= _ENOUGH_GROUPS:
            return


def _thinned(taught: Bools, frame: ModelFrame) -> Ints:
    """Evenly. In time, that is in runs within each series, and the latest run stays."""
    rows, index = np.flatnonzero(taught), frame.index
    if len(rows) <= _MOST_TAUGHT:
        return rows
    back = np.arange(len(rows) - 1, -1, -1)  # how many rows of its series follow each
    if index.time and index.groups:
        order = np.argsort(series := frame.sample.x[index.groups.name][rows], kind="stable")
        ends = np.searchsorted(series[order], series[order], "right")
        back[order] = ends - 1 - np.arange(len(rows))
    return rows[spread_evenly(back // RUN if index.time else back) < _MOST_TAUGHT / len(rows)]
