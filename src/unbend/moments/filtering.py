"""The Kalman filter's loop over rows."""

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.moments.compiled import kernel

Arrays = tuple[Floats, Floats, Floats]  # the `time`, `known` and `levels` of some states


@kernel
def whiten(
    process: Floats,
    series: Ints,
    time: Floats,
    rows: Floats,
    latest: Arrays,
    saved: Arrays,
    marks: Ints,
    variances: Floats,
) -> None:
    white, fast, slow, fast_rate, slow_rate = process
    times, known, levels = latest
    gap, a, b = -1.0, 0.0, 0.0
    for i in range(len(rows)):
        s, row = series[i], rows[i]
        if s < 0 or not time[i] >= times[s]:
            variances[i] = white + fast + slow
            row /= np.sqrt(variances[i])
            continue
        if time[i] - times[s] != gap:  # even steps need the exponentials only once
            gap = time[i] - times[s]
            a, b = np.exp(-fast_rate * gap), np.exp(-slow_rate * gap)
        ff, fs, ss = a * a * known[s, 0], a * b * known[s, 1], b * b * known[s, 2]
        with_fast, with_slow = fast - ff - fs, slow - ss - fs  # each level's covariance with it
        variances[i] = variance = white + max(with_fast + with_slow, 0.0)
        gain_fast, gain_slow, scale = with_fast / variance, with_slow / variance, variance**-0.5
        first, second = levels[s, 0], levels[s, 1]
        for j in range(len(row)):
            u, v = a * first[j], b * second[j]
            left = row[j] - u - v
            first[j], second[j], row[j] = u + gain_fast * left, v + gain_slow * left, scale * left
        times[s], known[s, 0] = time[i], ff + gain_fast * with_fast
        known[s, 1], known[s, 2] = fs + gain_fast * with_slow, ss + gain_slow * with_slow
        if marks[i] >= 0:
            k = marks[i]
            saved[0][k] = time[i]
            for j in range(3):
                saved[1][k, j] = known[s, j]
            for j in range(len(row)):
                saved[2][k, 0, j], saved[2][k, 1, j] = first[j], second[j]
