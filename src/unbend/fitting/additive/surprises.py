"""What an update must warn of: rows that come late, lie far out, or that the model misses."""

from functools import partial
from typing import Any

import numpy as np

from unbend.columns.table import Chunk
from unbend.display.page import figures
from unbend.driver.outliers import RECURRING, lone
from unbend.errors import InputError, counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.checks.checks import Place
from unbend.fitting.checks.holdout import HeldOut
from unbend.frames.rows import Encoder
from unbend.tables.source import Source

_TOO_FAR = "The new rows move the model too far for an update to follow"


def late(old: AdditiveFit, source: Source, encode: Encoder) -> list[str]:
    """The filter cannot go back, so rows from before the latest stand alone."""
    if not (count := sum(source.map(partial(_n_late, old.eta[old.family.parts[0]], encode)))):
        return []
    return [
        f"The update has {counted(count, 'row')} from before the latest that the model had. Such "
        "rows count for little, and do not move the forecast. Fit again to use them fully."
    ]


def _n_late(eta: Any, encode: Encoder, chunk: Chunk) -> int:
    series, time = eta.design.drift.of_rows(encode(chunk).x)
    latest = np.append(eta.state.latest.time, -np.inf)
    return int(np.sum(time < latest[series.clip(max=len(latest) - 1)]))


def stretched(old: AdditiveFit, new: AdditiveFit) -> list[str]:
    """Warn of a range that grew by over a tenth, as rows from one source seldom make it."""
    return [
        f"The new rows take {was.name!r} well outside its range ({was.show(was.low)} to "
        f"{was.show(was.high)}), where its shape can only go on straight. Fit again to let it bend."
        for was, now in zip(old.schema.variables, new.schema.variables, strict=True)
        if not (was.labels or was.periodic)
        and max(was.low - now.low, now.high - was.high) > (was.high - was.low) / 10
    ]


def missed(old: AdditiveFit, held: HeldOut, place: Place) -> list[str]:
    """Name a new row that is missed by far, or say that the process seems to have changed."""
    name, sizes = old.schema.target.name, np.abs(held.errors)
    outside = 1 - held.average(held.inside[:, -1])
    if outside >= 0.2 and outside * len(sizes) >= RECURRING:
        return [
            f"{outside:.0%} of the new rows have {name!r} outside the model's 99% interval. Its "
            "intervals and checks are now those of the old and new rows together. If the process "
            "has changed for good, fit again on the recent rows."
        ]
    if not lone(sizes > _far(old), held.errors).any():
        return []
    return [
        f"The model misses {name!r} at {place(int(held.numbers[sizes.argmax()]))} by "
        f"{figures(sizes.max(), 2)} times its usual error. Check the values there."
    ]


@np.errstate(all="ignore")
def _judged(model: AdditiveFit, encode: Encoder, chunk: Chunk) -> tuple[float, int]:
    """Return the largest scaled error, and its row."""
    rows = encode(chunk)
    errors = np.abs(model.predictive(rows.x).residuals(rows.y))
    return max(zip(errors.tolist(), rows.numbers.tolist(), strict=True), default=(0.0, 0))


def _far(old: AdditiveFit) -> float:
    """Return a scaled error past all that the fit met. A discrete family's are normal scores."""
    largest = float(np.abs(old.checks.dots[2]).max())
    return max(1.5 * largest, 6) if old.family.discrete else 5 * largest


def _worst(old: AdditiveFit, source: Source, encode: Encoder) -> tuple[float, int]:
    return max(source.map(partial(_judged, old, encode)))


def refusal(old: AdditiveFit, source: Source, encode: Encoder) -> InputError:
    place = source.table.place(_worst(old, source, encode)[1])
    return InputError(
        f"{_TOO_FAR}, and {place} is the most surprising. Correct it, or fit again with all the "
        "rows."
    )


def overreach(old: AdditiveFit, source: Source, encode: Encoder) -> list[str]:
    """For an update that has moved the model far. Where one row is to blame, it is refused."""
    if _worst(old, source, encode)[0] > _far(old):
        raise refusal(old, source, encode)
    return [f"{_TOO_FAR} closely. Fit again with all the rows, or with the recent ones."]
