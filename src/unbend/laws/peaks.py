"""The search for a sum of peaks: they are added one at a time, and then each is tried elsewhere.

Random starts seldom place several peaks at once, and end with two that cancel each other.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from unbend.arrays import Floats
from unbend.laws.law import Law
from unbend.laws.squares import Squares

_PLACES, _WIDTHS = 200, 12  # of the grid on which a new peak is sought
_TRIED = 5  # places from that grid
_CANCELLING = 4.0  # times the range of y: a higher peak is only there to offset another
_ROUNDS = 3

Peak = tuple[float, float]  # its centre, and its half width


def found(whole: Squares, search: Callable[[Squares], Floats | None]) -> Floats | None:
    """Return the coefficients. `search` finds the background's, before there is any peak."""
    law = whole.law
    assert law.named
    count, terms, positive = len(law.named.peaks), law.named.terms, law.named.positive

    @cache
    def with_peaks(n: int) -> Squares:
        """The bounds wait until the last, since the peaks have no order yet."""
        part = Law("", " + ".join(["0*x", *terms[:n], *terms[count:]]), law.inputs)
        own = law.names[: _first(law, count)]
        ends = {k: pair for k, pair in law.bounds.items() if k not in own}
        part = replace(part, bounds=ends | dict.fromkeys(positive, (0.0, np.inf)))
        return replace(whole, law=part, linear=part.solvable)

    def settled(options: list[list[Peak]], background: Floats) -> tuple[float, list[Peak], Floats]:
        n = len(options[0])
        points = np.array([np.r_[_written(law, peaks), background] for peaks in options])
        points, rss = with_peaks(n).descended(points, 15, 1e-3)
        points, rss = with_peaks(n).descended(
            points[np.argsort(rss * _odds(whole, points, n))[:3]], 60, 1e-7
        )
        k = int(np.argmin(rss := rss * _odds(whole, points, n)))
        return float(rss[k]), _read(law, points[k], n), points[k, _first(law, n) :]

    def with_one_more(peaks: list[Peak], background: Floats) -> list[list[Peak]]:
        point = np.r_[_written(law, peaks), background]
        options = [[*peaks, new] for new in _promising(with_peaks(len(peaks)), point)]
        for k, (centre, width) in enumerate(peaks):
            halves = [(centre - width / 2, width * 0.7), (centre + width / 2, width * 0.7)]
            options.append([*peaks[:k], *halves, *peaks[k + 1 :]])
        return options

    if (background := search(with_peaks(0))) is None:
        return None
    rss, peaks = np.inf, list[Peak]()
    for _ in range(count):
        rss, peaks, background = settled(with_one_more(peaks, background), background)
    for _ in range(_ROUNDS if count > 1 else 0):
        options = [
            k for j in range(count) for k in with_one_more(peaks[:j] + peaks[j + 1 :], background)
        ]
        if len({*law.named.peaks}) > 1:  # which peak has which shape is open too
            options += [_exchanged(peaks, i, j) for j in range(count) for i in range(j)]
        if not (other := settled(options, background))[0] < rss * (1 - 1e-4):
            break
        rss, peaks, background = other
    point = np.r_[_written(law, _in_order(law, peaks)), background]
    given = np.array([law.start.get(name, np.nan) for name in law.names])
    points = np.array([point, np.where(np.isnan(given), point, given)]).clip(*law.ends)
    points, ends = whole.descended(points, 100)
    return (
        np.asarray(points[int(ends[1] <= ends[0] * (1 + 1e-6))])
        if np.isfinite(ends).any()
        else None
    )


def _first(law: Law, peak: int) -> int:
    """Return the place of a peak's first coefficient. Its height, centre and widths are in turn."""
    assert law.named
    return sum(3 + (shape == "voigt") for shape in law.named.peaks[:peak])


def _written(law: Law, peaks: list[Peak]) -> list[float]:
    assert law.named
    shares = {"gaussian": [0.85], "lorentzian": [1.0], "voigt": [0.55, 0.55]}
    each = zip(peaks, law.named.peaks, strict=False)
    return [
        v for (at, width), shape in each for v in (1.0, at, *(k * width for k in shares[shape]))
    ]


def _read(law: Law, point: Floats, count: int) -> list[Peak]:
    unit = np.array(_written(law, [(0.0, 1.0)] * count))
    places = [(_first(law, k), _first(law, k + 1)) for k in range(count)]
    return [(point[a + 1], point[a + 2 : b].sum() / unit[a + 2 : b].sum()) for a, b in places]


def _odds(squares: Squares, points: Floats, count: int) -> Floats:
    """Count against a fit in which peaks cancel, lie outside the data, or hang on one row."""
    law, x = squares.law, squares.x[0]
    firsts = np.array([_first(law, k) for k in range(count)])
    heights, centres = points[:, firsts], points[:, firsts + 1]
    widths = np.array([[width for _, width in _read(law, point, count)] for point in points])
    near = np.sum(np.abs(x - centres[..., None]) < 2 * widths[..., None], axis=2)
    is_odd = (np.abs(heights) > _CANCELLING * np.ptp(squares.y)) | (near < 2)
    # Peaks mostly go one way, and a dip inside a wider peak can pass for two that overlap.
    mixed = (heights.min(axis=1) < 0) & (heights.max(axis=1) > 0)
    return np.asarray((1 + is_odd.any(axis=1)) * (1 + mixed * 6 / len(x)))


@np.errstate(all="ignore")
def _promising(squares: Squares, point: Floats) -> list[Peak]:
    """Return a few separate bells that would explain the most of what this fit leaves."""
    x, now = squares.x[0], squares.projected(point[None])
    values = np.unique(x)
    centres = np.interp(np.linspace(0, len(values) - 1, _PLACES), range(len(values)), values)
    finest = np.median(np.diff(values)) if len(values) > 1 else 1.0
    widths = np.geomspace(finest, max(np.ptp(x) / 4, 2 * finest), _WIDTHS)
    centres, widths = (k.ravel() for k in np.meshgrid(centres, widths))
    bells = np.exp2(-(((x - centres[:, None]) / widths[:, None]) ** 2).clip(max=60)) * squares.roots
    sizes = np.sum(bells**2, axis=1) - np.sum((bells @ now.axes[0].T) ** 2, axis=1)
    gains, peaks = np.nan_to_num((bells @ now.left[0]) ** 2 / sizes, posinf=0), []
    for _ in range(_TRIED):
        k = int(gains.argmax())
        peaks.append((float(centres[k]), float(widths[k])))
        alike = np.abs(np.log(widths / widths[k])) < 1
        gains[alike & (np.abs(centres - centres[k]) < 1.5 * widths[k])] = -1
    return peaks


def _exchanged(peaks: list[Peak], i: int, j: int) -> list[Peak]:
    return [peaks[{i: j, j: i}.get(k, k)] for k in range(len(peaks))]


def _in_order(law: Law, peaks: list[Peak]) -> list[Peak]:
    """Number the peaks of each shape from left to right."""
    assert law.named
    shapes = law.named.peaks
    by_shape = {
        s: iter(sorted(p for p, k in zip(peaks, shapes, strict=True) if k == s)) for s in shapes
    }
    return [next(by_shape[shape]) for shape in shapes]
