"""The loops over rows. Most work on *strips*, and never see a design matrix.

A strip holds, for each row, four neighbouring basis functions: `starts[s, i]` is the first one's
slot and `values[s, i]` their values. A spline or a level is one strip, since the rest are zero.
A strip may overhang the last slot with zeros, so arrays of slots carry three spare entries.
"""

import numpy as np

from unbend.arrays import Cubics, Floats, Ints, Slots
from unbend.moments.compiled import fma, kernel, load, splat, splats, store, summing

_RUN = 512  # rows whose search stays in the first-level cache
_States = tuple[Floats, Floats, Floats]  # the `time`, `known` and `levels` of a filter's states


@kernel
def _find_pieces(x: Floats, knots: Floats, pieces: Ints) -> None:
    """Count the knots at or below each x, by bisecting eight at a time in registers.

    That vectorises, and has no branch to mispredict.
    """
    for i in range(len(x)):
        pieces[i] = 0 if x[i] == x[i] else len(knots) + 1
    eight = np.empty(8)
    for first in range(0, len(knots), 8):
        for k in range(8):
            eight[k] = knots[first + k] if first + k < len(knots) else np.nan  # which none reaches
        a, b, c, d = eight[0], eight[1], eight[2], eight[3]
        e, f, g, h = eight[4], eight[5], eight[6], eight[7]
        for i in range(len(x)):
            v = x[i]
            upper = v >= d
            low, middle, high = (e if upper else a), (f if upper else b), (g if upper else c)
            above = v >= middle
            pieces[i] += 4 * upper + 2 * above + (v >= (high if above else low)) + (v >= h)


@kernel
def evaluate_cubics(
    x: Floats, rows: Ints, basis: Cubics, slot: int, starts: Slots, values: Floats
) -> None:
    """Fill one strip, for x[rows], from a basis of piecewise cubics that begins at `slot`."""
    knots, origin, scale, start, cubics = basis
    pieces, held = np.empty(_RUN, np.int64), np.empty(_RUN)
    for first in range(0, len(rows), _RUN):
        wanted, run_starts = rows[first : first + _RUN], starts[first : first + _RUN]
        run = held[: len(wanted)]
        for i in range(len(run)):
            run[i] = x[np.uint64(wanted[i])]
        _find_pieces(run, knots, pieces)
        for i in range(len(run)):
            piece = np.uint64(pieces[i])
            u = splat((run[i] - origin[piece]) * scale[piece] if run[i] == run[i] else 0.0)
            at = 16 * np.int64(piece)
            value = fma(load(cubics, at + 12), u, load(cubics, at + 8))
            value = fma(fma(value, u, load(cubics, at + 4)), u, load(cubics, at))
            store(values, 4 * (first + i), value)
            run_starts[i] = slot + start[piece]


@kernel
def add_curve(x: Floats, basis: Cubics, coefficients: Floats, out: Floats) -> None:
    """out += X c for one basis of piecewise cubics, whose mix is one cubic on each piece."""
    knots, origin, scale, start, cubics = basis
    mix, pieces = np.zeros((len(start), 4)), np.empty(_RUN, np.int64)
    for k, power, j in np.ndindex(cubics.shape):
        mix[k, power] += cubics[k, power, j] * coefficients[start[k] + j]
    for first in range(0, len(x), _RUN):
        run, sums = x[first : first + _RUN], out[first : first + _RUN]
        _find_pieces(run, knots, pieces)
        for i in range(len(run)):
            piece = np.uint64(pieces[i])
            u = (run[i] - origin[piece]) * scale[piece] if run[i] == run[i] else 0.0
            sums[i] += ((mix[piece, 3] * u + mix[piece, 2]) * u + mix[piece, 1]) * u + mix[piece, 0]


@kernel
def multiply(
    slots: Slots, fours: Floats, slot: int, height: int, width: int, starts: Slots, values: Floats
) -> None:
    """Fill a tensor's strips: each of one margin's four functions times the other's strip."""
    for k in range(len(starts)):
        right, out = fours[1], values[k]
        for i in range(slots.shape[1]):
            starts[k, i] = slot + min(slots[0, i] + k, height - 1) * width + slots[1, i]
            store(out, 4 * i, fma(splat(fours[0, i, k]), load(right, 4 * i), splat(0.0)))


@kernel
def copy_columns(x: Floats, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
    """Fill strips with the columns of x[rows], four to a strip."""
    for k in range(len(starts)):
        starts[k], out, count = slot + 4 * k, values[k], min(4, x.shape[1] - 4 * k)
        for i in range(len(rows)):
            store(out, 4 * i, splat(0.0))
            for j in range(count):
                out[i, j] = x[np.uint64(rows[i]), np.uint64(4 * k + j)]


@kernel
def weigh(values: Floats, roots: Floats) -> None:
    """Scale each row of every strip."""
    for strip in values:
        for i in range(len(roots)):
            store(strip, 4 * i, fma(load(strip, 4 * i), splat(roots[i]), splat(0.0)))


@kernel
def add_products(starts: Slots, values: Floats, half: Floats, n_skipped: int) -> None:
    """Add each pair of strips once, so that half + half.T gains XᵀX.

    The pairs among the first `n_skipped` strips may be left out.
    """
    n_strips, n_rows = starts.shape
    width, sums = half.shape[1], half.ravel()
    low, span = np.empty(n_strips, np.int64), np.empty(n_strips, np.int64)
    for a in range(n_strips):
        least = most = starts[a, 0]
        for i in range(n_rows):
            least, most = min(least, starts[a, i]), max(most, starts[a, i])
        low[a], span[a] = least, most - least + 1
    scratch = np.zeros(min((span.max() + 3) * span.max(), 2 * n_rows) * 4)
    for a in range(n_strips):
        for b in range(max(a, n_skipped), n_strips):
            share, height = 0.5 if b == a else 1.0, span[a] + 3
            if span[a] == span[b] == 1:
                _add_block(values[a], values[b], share, sums, low[a] * width + low[b], width)
                continue
            if height * span[b] > 2 * n_rows:
                _scatter(starts[a], values[a], starts[b], values[b], share, sums, 0, width, 1)
                continue
            # In `half`, the updates of neighbouring intervals partly overlap, which stalls the
            # processor. In the scratch each interval of b has lanes of its own.
            zero = -4 * (low[a] + height * low[b])
            _scatter(
                starts[a], values[a], starts[b], values[b], share, scratch, zero, 4, 4 * height
            )
            for k in range(height):
                _gather(scratch[4 * k :], 4 * height, half[low[a] + k, low[b] :], span[b])
            scratch[: 4 * height * span[b]] = 0.0


@kernel
def add_border(starts: Slots, values: Floats, first: int, cross: Floats, diagonal: Floats) -> None:
    """Add the products of the last strip, which is one function wide and begins at slot `first`."""
    last, (n_rows, width) = len(starts) - 1, (starts.shape[1], cross.shape[1])
    for i in range(n_rows):
        level, value = np.int64(starts[last, i]) - first, values[last, i, 0]
        diagonal[level] += value * value
        for a in range(last):
            at, four = level * width + np.int64(starts[a, i]), load(values, 4 * (a * n_rows + i))
            store(cross, at, fma(splat(value), four, load(cross, at)))


@kernel
def _gather(fours: Floats, step: int, sums: Floats, count: int) -> None:
    """Add fours[j · step :][:4] to sums[j:][:4] for each j, and touch each sum once."""
    a = b = c = 0.0
    for j in range(count):
        at = np.uint64(j * step)
        sums[j] += a + fours[at]
        a, b = b + fours[at + np.uint64(1)], c + fours[at + np.uint64(2)]
        c = fours[at + np.uint64(3)]
    sums[count] += a
    sums[count + 1] += b
    sums[count + 2] += c


@kernel
def _scatter(
    rows: Slots,
    left: Floats,
    columns: Slots,
    right: Floats,
    share: float,
    sums: Floats,
    zero: int,
    down: int,
    across: int,
) -> None:
    """Add a share of each row's 4 by 4 outer product to sums[zero + row·down + column·across]."""
    for i in range(len(rows)):
        at = zero + np.int64(rows[i]) * down + np.int64(columns[i]) * across
        # Loads limit this loop, so `left` is read once, and not a number at a time.
        a, b, c, d = splats(fma(load(left, 4 * i), splat(share), splat(-0.0)))
        four = load(right, 4 * i)
        store(sums, at, fma(a, four, load(sums, at)))
        store(sums, at + down, fma(b, four, load(sums, at + down)))
        store(sums, at + 2 * down, fma(c, four, load(sums, at + 2 * down)))
        store(sums, at + 3 * down, fma(d, four, load(sums, at + 3 * down)))


@kernel
def _add_block(left: Floats, right: Floats, share: float, sums: Floats, at: int, down: int) -> None:
    """Do what `_scatter` does for strips that never move, with the sums held in registers."""
    p = q = r = s = splat(0.0)
    for i in range(len(left)):
        (a, b, c, d), four = splats(load(left, 4 * i)), load(right, 4 * i)
        p, q, r, s = fma(a, four, p), fma(b, four, q), fma(c, four, r), fma(d, four, s)
    for k, total in enumerate((p, q, r, s)):
        store(sums, at + k * down, fma(total, splat(share), load(sums, at + k * down)))


@kernel
def add_form(starts: Slots, values: Floats, coefficients: Floats, out: Floats) -> None:
    """out += X c."""
    for a in range(len(starts)):
        slots, four = starts[a], values[a]
        for i in range(len(out)):
            total = 0.0
            for k in range(4):
                total += four[i, k] * coefficients[np.uint64(slots[i] + k)]
            out[i] += total


@kernel
def quadratic_form(starts: Slots, values: Floats, matrix: Floats, out: Floats) -> None:
    """out = diag(X M Xᵀ), for a symmetric M."""
    n_strips, n_rows = starts.shape
    width = matrix.shape[1]
    lanes = np.zeros((n_rows, 4))
    for a in range(n_strips):
        for b in range(a, n_strips):
            rows, left, columns, right = starts[a], values[a], starts[b], values[b]
            share = splat(1.0 if b == a else 2.0)
            for i in range(n_rows):
                at, four = rows[i] * width + columns[i], splat(0.0)
                for k in range(4):
                    four = fma(splat(left[i, k]), load(matrix, at + k * width), four)
                four = fma(four, load(right, 4 * i), splat(0.0))
                store(lanes, 4 * i, fma(four, share, load(lanes, 4 * i)))
    for i in range(n_rows):
        out[i] = lanes[i, 0] + lanes[i, 1] + lanes[i, 2] + lanes[i, 3]


@kernel
def border_form(
    starts: Slots, values: Floats, first: int, cross: Floats, diagonal: Floats, out: Floats
) -> None:
    """out += the part of diag(X M Xᵀ) that involves the last strip, as in `add_border`."""
    last = len(starts) - 1
    for i in range(len(out)):
        level, value, total = np.int64(starts[last, i]) - first, values[last, i, 0], 0.0
        for a in range(last):
            for k in range(4):
                total += values[a, i, k] * cross[level, starts[a, i] + k]
        out[i] += value * (2 * total + value * diagonal[level])


@kernel
def add_forms(starts: Slots, values: Floats, matrix: Floats, first: int, out: Floats) -> None:
    """out[:, first:] += X M, for as many columns as M has."""
    for a in range(len(starts)):
        for i in range(len(out)):
            row, slot = out[i, first : first + matrix.shape[1]], starts[a, i]
            p, q, r, s = matrix[slot], matrix[slot + 1], matrix[slot + 2], matrix[slot + 3]
            t, u, v, w = values[a, i, 0], values[a, i, 1], values[a, i, 2], values[a, i, 3]
            for j in range(len(row)):
                row[j] += t * p[j] + u * q[j] + v * r[j] + w * s[j]


@kernel
def add_by_group(rows: Floats, roots: Floats, codes: Ints, sums: Floats) -> None:
    """Scale each row in place, and add it to its group's sums, times each of its last columns."""
    n_groups, count, width = sums.shape
    for i in range(len(rows)):
        row, root = rows[i], roots[i]
        for j in range(width):
            row[j] *= root
        for k in range(count if 0 <= codes[i] < n_groups else 0):
            factor, group_sums = row[width - count + k], sums[codes[i], k]
            for j in range(width):
                group_sums[j] += factor * row[j]


@kernel
def add_by_level(starts: Slots, values: Floats, codes: Ints, factors: Floats, sums: Floats) -> None:
    """Add each row of X, times each of its factors, to its level's sums. Level -1 has none."""
    (n_levels, count, width), (n_strips, n_rows) = sums.shape, starts.shape
    for i in range(n_rows):
        for k in range(count if 0 <= codes[i] < n_levels else 0):
            offset, factor = (codes[i] * count + k) * width, splat(factors[i, k])
            for a in range(n_strips):
                at, four = offset + np.int64(starts[a, i]), load(values, 4 * (a * n_rows + i))
                store(sums, at, fma(factor, four, load(sums, at)))


@summing
def count(codes: Slots, plan: Ints, weights: Floats, out: Floats) -> None:
    """Count pairs of rows of `codes`. The plan gives both, the table's shape, and its place.

    Each table is followed in `out` by its two margins. A code one past the last is left out.
    """
    for k in range(len(plan)):
        x, y = codes[plan[k, 0]], codes[plan[k, 1]]
        height, width, at = plan[k, 2], plan[k, 3], plan[k, 4]
        # Whole numbers are half the size, so they stay in the nearest cache.
        whole = np.zeros((height + 1, width + 1), np.uint32)
        cells = np.zeros((height + 1, width + 1 if len(weights) else 0))
        for i in range(len(weights)):
            cells[x[i], y[i]] += weights[i]
        for i in range(0 if len(weights) else len(x)):
            whole[x[i], y[i]] += np.uint32(1)
        margins = out[at + height * width :]
        columns = margins[height : height + width]
        for a in range(height):
            row, total = out[at + a * width : at + (a + 1) * width], 0.0
            for b in range(width if len(weights) else 0):
                row[b] = cells[a, b]
            for b in range(0 if len(weights) else width):
                row[b] = whole[a, b]
            for b in range(width):
                columns[b] += row[b]
                total += row[b]
            margins[a] = total


@kernel
def bin_codes(x: Floats, lows: Floats) -> Slots:
    """Return the last bin whose low end x reaches, or else the first. NaN is one past the last."""
    codes, pieces = np.empty(len(x), np.uint32), np.empty(_RUN, np.int64)
    for first in range(0, len(x), _RUN):
        run, run_codes = x[first : first + _RUN], codes[first : first + _RUN]
        _find_pieces(run, lows[1:], pieces)
        for i in range(len(run)):
            run_codes[i] = pieces[i]
    return codes


@kernel
def _carry(process: Floats, gap: float) -> tuple[float, float, float, float]:
    """Return the entries of `Process.carries` that are not 0, row by row."""
    fast, slow, slope = (
        np.exp(-process[3] * gap),
        np.exp(-process[4] * gap),
        np.exp(-process[6] * gap),
    )
    return fast, slow, (slow - slope) / (process[6] - process[4]) if process[5] else 0.0, slope


@kernel
def whiten(
    process: Floats,
    prior: Floats,
    series: Ints,
    time: Floats,
    rows: Floats,
    latest: _States,
    saved: _States,
    marks: Ints,
    variances: Floats,
    gains: Floats,
) -> None:
    """Run the Kalman filter of `moments/kalman.py` over the rows, in place.

    `prior` is the state's covariance with the drift. `variances` come as the rows' white noise, and
    leave as their innovations'. A row that stands alone keeps the `gains` that it came with.
    """
    times, removed, levels = latest
    gap, a, b, c, d = -1.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(rows)):
        s, row = series[i], rows[i]
        if s < 0 or not time[i] >= times[s]:
            variances[i] += prior[0] + prior[1]
            row /= np.sqrt(variances[i])
            continue
        if time[i] - times[s] != gap:  # even steps need the exponentials only once
            gap = time[i] - times[s]
            a, b, c, d = _carry(process, min(gap, 1e300))
        ff, fs, ss, ft, st, tt = removed[s]  # of the fast level, the slow one, and the slope t
        ff, fs, ss = a * a * ff, a * (b * fs + c * ft), b * b * ss + 2 * b * c * st + c * c * tt
        ft, st, tt = a * d * ft, d * (b * st + c * tt), d * d * tt
        with_f, with_s, with_t = prior[0] - ff - fs, prior[1] - fs - ss, prior[2] - ft - st
        variances[i] = variance = variances[i] + max(with_f + with_s, 0.0)
        gain_f, gain_s, gain_t = with_f / variance, with_s / variance, with_t / variance
        first, second, third, scale = levels[s, 0], levels[s, 1], levels[s, 2], variance**-0.5
        for j in range(len(row)):
            u, v, w = a * first[j], b * second[j] + c * third[j], d * third[j]
            error = row[j] - u - v
            first[j], second[j], third[j] = (
                u + gain_f * error,
                v + gain_s * error,
                w + gain_t * error,
            )
            row[j] = scale * error
        times[s], known = time[i], removed[s]
        known[0], known[1], known[2] = (
            ff + gain_f * with_f,
            fs + gain_f * with_s,
            ss + gain_s * with_s,
        )
        known[3], known[4], known[5] = (
            ft + gain_f * with_t,
            st + gain_s * with_t,
            tt + gain_t * with_t,
        )
        if len(gains):
            gains[i, 0], gains[i, 1], gains[i, 2] = gain_f, gain_s, gain_t
        if marks[i] >= 0:
            k = marks[i]
            saved[0][k] = time[i]
            for j in range(6):
                saved[1][k, j] = known[j]
            for j in range(len(row)):
                saved[2][k, 0, j], saved[2][k, 1, j], saved[2][k, 2, j] = (
                    first[j],
                    second[j],
                    third[j],
                )


@kernel
def smooth(
    process: Floats, series: Ints, time: Floats, gains: Floats, scores: Floats, weights: Floats
) -> None:
    """Run the disturbance smoother back over filtered rows (Koopman 1993), in place.

    `scores` come as each innovation over its variance, and `weights` as one over that. They leave
    as the same for each row's error from all the other rows. One with NaN `gains` stands alone.
    """
    later, sums = np.full(series.max() + 1, np.nan), np.zeros((series.max() + 1, 9))
    for i in range(len(series) - 1, -1, -1):
        (x, y, z), s = gains[i], series[i]
        if np.isnan(x):
            continue
        a, b, c, d = _carry(process, 0.0 if np.isnan(later[s]) else later[s] - time[i])
        f, level, t, ff, fs, ss, ft, st, tt = sums[s]
        f, level, t = a * f, b * level, c * level + d * t
        ft, st, tt = (
            a * (c * fs + d * ft),
            b * (c * ss + d * st),
            c * c * ss + 2 * c * d * st + d * d * tt,
        )
        ff, fs, ss = a * a * ff, a * b * fs, b * b * ss
        u, v, w = ff * x + fs * y + ft * z, fs * x + ss * y + st * z, ft * x + st * y + tt * z
        scores[i] = score = scores[i] - x * f - y * level - z * t
        weights[i] = weight = weights[i] + x * u + y * v + z * w
        later[s], now = time[i], sums[s]
        now[0], now[1], now[2] = f + score, level + score, t
        now[3], now[4], now[5] = ff + weight - 2 * u, fs + weight - u - v, ss + weight - 2 * v
        now[6], now[7], now[8] = ft - w, st - w, tt
