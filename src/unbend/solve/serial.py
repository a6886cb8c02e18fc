"""Whether neighbouring rows are alike, by von Neumann's ratio."""

import numpy as np

from unbend.arrays import Floats

EXACT = 1e-4  # of the target's variance: what a curve with no noise may leave, all of it smooth
_LEAST = 0.2  # a correlation that leaves a mean's variance half as large again as it seems
_BEYOND_CHANCE = 4.0  # standard errors
_NEAR = 8  # rows


def likeness(values: Floats, locally: bool = False, errors: float = _BEYOND_CHANCE) -> float:
    """Return the lag-one correlation 1 - E(vᵢ - vᵢ₋₁)² / 2 var v, or 0 if it is small or chance.

    With `locally`, neighbours are compared with rows a little farther apart. That ignores a slow
    trend, which independent rows show too if they were sorted by a column. Past chance means by so
    many standard `errors`.
    """
    values = values[~np.isnan(values)]
    if len(values) <= 2 * _NEAR or not np.ptp(values):
        return 0.0
    values = (values - values.mean()) / np.ptp(values)
    apart = np.mean((values[_NEAR:] - values[:-_NEAR]) ** 2) if locally else 2 * values.var()
    correlation = 1 - np.mean(np.diff(values) ** 2) / (apart or np.nan)
    # A few large values that happen to meet say little, so the error counts the rows that matter.
    count = min(len(values), 3 * np.sum(squares := values**2) ** 2 / (squares @ squares))
    return float(correlation) if correlation > max(_LEAST, errors / np.sqrt(count)) else 0.0


def is_sorted(values: Floats, levels: bool = False) -> bool:
    """Whether the rows were sorted by these values: nearly every change goes the same way."""
    values = values[~np.isnan(values)]
    if levels:  # number them as they first appear
        _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
        values = firsts[which].astype(float)
    up, down = (np.count_nonzero(way(values[1:], values[:-1])) for way in (np.greater, np.less))
    return bool(abs(up - down) >= 0.9 * (up + down) > 0)


def of_errors(errors: Floats, y: Floats) -> float:
    """Return the likeness of a fit's errors, or 0 if sorting by the target made them rise.

    A run of copies counts once, as it would if its length were given as a weight.
    """
    return 0.0 if is_sorted(y) else likeness(errors[np.diff(errors, prepend=np.inf) != 0])


def warning(likeness: float, remedy: str, order: str = "") -> list[str]:
    if not likeness:
        return []
    return [
        f"Neighbouring rows{order} have errors that are alike (they correlate by {likeness:.2f}), "
        "so the intervals, bands and checks claim too much, unless the rows were only sorted by "
        f"the target. {remedy}"
    ]


def autocorrelations(values: Floats) -> Floats:
    """Return those at the lags up to a fifth of the rows. From the first below 0, they are 0."""
    n, values = len(values), np.nan_to_num(values - np.nanmean(values))
    power = np.abs(np.fft.rfft(values / (np.abs(values).max() or 1), 2 * n)) ** 2
    sums = np.fft.irfft(power)[: n // 5 + 1]
    shares = sums[1:] / (sums[0] or 1) * n / (n - np.arange(1, len(sums)))
    return np.asarray(shares * np.minimum.accumulate(shares > 0))


def inflation(first: Floats, second: Floats) -> Floats:
    """Return 1 + 2 Σ rₖsₖ, for two series' autocorrelations along the last axis.

    It is the factor on the variance of their correlation, if they are unrelated (Bartlett 1935).
    """
    return np.asarray(1 + 2 * np.inner(first, second))


def persistence(errors: Floats) -> float:
    """Return a z for errors being like the few before them, or 0 if that is too slight to matter.

    One lag would not do, since yes or no hides most of a drift under its noise.
    """
    if len(errors) <= 2 * _NEAR or not errors.any():
        return 0.0
    errors = errors / np.abs(errors).max()
    errors = errors - errors.mean()
    products = errors[1:] * np.convolve(errors, 0.8 ** np.arange(1, 2 * _NEAR))[: len(errors) - 1]
    if products.sum() < _LEAST / 2 * errors @ errors:
        return 0.0
    return float(products.sum() / np.sqrt(products @ products))
