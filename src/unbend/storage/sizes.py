"""The sizes that a model file may have: what it unpacks to, and the shapes of its arrays.

No one ceiling would do for the first: a model within the limits can hold over 1 GB.
"""

from collections.abc import Sequence
from typing import Any
from zipfile import ZipInfo

import numpy as np

from unbend.arrays import Floats, Record
from unbend.limits import MOST_COEFFICIENTS

_RATIO = 50  # names and measured numbers deflate by less than this, and zeros by 200 to 1,000
_SPARE = 2_000  # on a side: for plotted rows, an iteration's steps, and slots that are no feature
_SQUARES = 5  # the covariance and the products, and the terms' features, bands and products


def check_unpacked(entries: Sequence[ZipInfo], file_size: int, model: Any) -> None:
    """A file may unpack to a multiple of its size, plus the square matrices that `model` needs."""
    side, sizes = _declared(model) + _SPARE, [entry.file_size for entry in entries]
    # Past the limit on coefficients, a longer side means more matrices, and not larger ones.
    widest, packed = min(side, MOST_COEFFICIENTS + _SPARE), _RATIO * file_size
    if max(sizes) > packed + 8 * widest**2 or sum(sizes) > packed + 8 * _SQUARES * side * widest:
        raise ValueError(f"it unpacks to {sum(sizes):,} bytes, more than its model could need")


def _declared(value: Any, key: str = "") -> int:
    """Return a bound on a model's coefficients and levels, from its JSON in any format.

    Each column and level is a value there, and each term gives the sizes of its blocks.
    """
    if isinstance(value, dict):
        return sum(_declared(item, key if key == "blocks" else k) for k, item in value.items())
    if isinstance(value, list):
        return sum(_declared(item, key) for item in value)
    return min(abs(value), MOST_COEFFICIENTS) if key == "blocks" and isinstance(value, int) else 1


def check_shapes(record: Record) -> None:
    """The arrays of each linear predictor, and its sums, must have the sizes of its terms."""
    for name, part in [*record.get("parts", {}).items(), *enumerate(record.get("modes", []))]:
        fixed = [term for term in part["terms"] if term["blocks"]]
        sizes = [sum(term["blocks"]) for term in fixed]
        p, sums = sum(sizes), record.get("sums", {}).get(name)
        wanted = [
            (part["coefficients"], (p + 1,)),
            (part["covariance"], (p + 1, p + 1)),
            (part["feature_means"], (p,)),
            (part["term_variances"], (len(sizes),)),
        ]
        for term, band, size in zip(fixed, part["band_covariances"], sizes, strict=True):
            wanted.append((band, (size, size)))
            if term["features"].size:
                wanted.append((term["features"], (len(term["features"]), size)))
        if sums:
            wanted += [(sums["products"], (p + 2, p + 2)), (sums["feature_sums"], (p,))]
            wanted.append((sums["precisions"], (sum(len(t["blocks"]) for t in part["terms"]),)))
            wanted += zip(sums["feature_products"], ((k, k) for k in sizes), strict=True)
            wanted += _of_groups_and_drift(part, sums, p + 2)
        for array, shape in wanted:
            _check_shape(array, shape)


def _of_groups_and_drift(part: Record, sums: Record, width: int) -> list[tuple[Any, Any]]:
    wanted = list[tuple[Any, Any]]()
    terms = {term["kind"]: term for term in part["terms"]}
    if term := terms.get("group"):
        count, q = len(effects := part["groups"]["effects"]), 1 + len(term["slopes"])
        wanted += [(effects, (count, q)), (term["covariance"], (q, q))]
        wanted.append((sums["group_products"], (count, q, width := width + q)))
    for states in (sums["filter"][key] for key in ("latest", "earlier") if "drift" in terms):
        count = len(states["times"])
        wanted += [(states["series"], (count,)), (states["covariance_removed"], (count, 6))]
        wanted.append((states["levels"], (count, 3, width)))
    return wanted


def _check_shape(array: Any, shape: tuple[int, ...]) -> None:
    if isinstance(array, dict):  # a square with a diagonal block
        inside = len(array["diagonal"])
        outside = shape[0] - inside
        _check_shape(array["dense"], (outside, outside))
        _check_shape(array["cross"], (inside, outside))
    elif isinstance(array, np.ndarray):
        shaped(array, *shape)


def shaped(array: Any, *shape: int) -> Floats:
    """Refuse an array of another shape, since the kernels do not check their bounds."""
    if np.shape(array) != shape:
        raise ValueError(f"an array has the shape {np.shape(array)}, where {shape} belongs")
    return np.asarray(array, float)
