"""True refits: the whole fit is run again without some groups, or without the future."""

from collections.abc import Callable, Iterator

import numpy as np

from unbend.arrays import Bools
from unbend.errors import InputError
from unbend.gam.frame import ModelFrame
from unbend.gam.validation import HeldOut
from unbend.moments.folds import N_FOLDS
from unbend.passes.progress import announce, unheard
from unbend.passes.threads import in_order
from unbend.tables.table import Chunk

# So many rows, in so many groups, tell an error to within about 2%, so later folds are left out.
_ENOUGH_ROWS, _ENOUGH_GROUPS = 10_000, 1_000


def are_needed(frame: ModelFrame) -> bool:
    return bool(frame.index.time or frame.index.groups)


def held_out(frame: ModelFrame, refit: Callable[[ModelFrame, Chunk], HeldOut]) -> HeldOut | None:
    """`refit` fits a frame, and predicts some other rows. None if no fold had enough to fit."""
    sample, splits = frame.survey.sample, [*_splits(frame)]

    def one(k: int) -> HeldOut | None:
        taught, tested = splits[k]
        try:
            with unheard():
                found = refit(frame.within(sample.take(taught)), sample.take(tested))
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
