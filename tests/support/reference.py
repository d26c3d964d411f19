"""The format's normative arithmetic in plain NumPy. It shares only tables with the kernels."""

import numpy as np
from writer_frames import PROFILE_0, plane_tx_size

from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

ADST_COLUMNS, ADST_ROWS = 1, 2
COS = table("cos64_lookup")
SIN = COS[::-1]
SAFE_VALUE = 23170  # 32768 / sqrt(2); past it inside a transform, decoders may differ


class InverseTransform:
    """Of blocks [block, row, column]. `peak` is each block's largest value at any stage."""

    def __init__(self, coefficients, kind):
        self.peak = np.abs(coefficients).max(axis=(1, 2))
        values = coefficients.astype(np.int64)
        for is_adst in (kind & ADST_ROWS, kind & ADST_COLUMNS):
            lines = list(np.moveaxis(values, 2, 0))
            values = np.stack(self._adst(lines) if is_adst else self._dct(lines), axis=1)
        shift = {4: 4, 8: 5, 16: 6, 32: 6}[values.shape[1]]
        self.residual = (values + (1 << shift - 1)) >> shift

    def _held(self, value):
        self.peak = np.maximum(self.peak, np.abs(value).max(axis=1))
        return value

    def _round(self, value):
        return self._held((value + 8192) >> 14)

    def _dct(self, inputs):
        n, m = len(inputs), len(inputs) // 2
        if n == 2:
            return [self._round((inputs[0] + sign * inputs[1]) * COS[16]) for sign in (1, -1)]

        def odd_index(size, j):
            bits = size.bit_length() - 1
            return sum((size // 2 + j >> bit & 1) << bits - 1 - bit for bit in range(bits))

        def turn(j, k, formula):
            t[j], t[-1 - j] = map(self._round, formula(t[j], t[-1 - j], COS[k], SIN[k]))

        t = [inputs[odd_index(n, j)] for j in range(m)]
        for j in range(m // 2):
            turn(j, odd_index(n, j) * 32 // n, lambda x, y, c, s: (x * s - y * c, x * c + y * s))
        for g in (g for g in (2, 4, 8) if g <= m // 2):
            for start in range(0, m, g):
                for i in range(g // 2):
                    a, b = t[start + i], t[start + g - 1 - i]
                    pair = (b - a, a + b) if start // g % 2 else (a + b, a - b)
                    t[start + i], t[start + g - 1 - i] = map(self._held, pair)
            for j in range(m // 2):
                k = odd_index(n // (2 * g), j // (2 * g)) * 64 * g // n
                quarter = j % (2 * g) // (g // 2)
                if quarter == 1:
                    turn(j, k, lambda x, y, c, s: (y * s - x * c, x * s + y * c))
                elif quarter == 2:
                    turn(j, k, lambda x, y, c, s: (-x * s - y * c, y * s - x * c))
        pairs = list(zip(self._dct(inputs[::2]), t[::-1], strict=True))
        return [self._held(e + o) for e, o in pairs] + [self._held(e - o) for e, o in pairs[::-1]]

    def _adst(self, inputs):
        n = len(inputs)
        if n == 4:
            indices = np.array([(1, 3, 4, 2), (2, 3, -1, -4), (3, 0, -3, 3), (4, -3, 2, -1)])
            matrix = np.sign(indices) * table("sinpi_9")[np.abs(indices)]
            return [self._round(line) for line in np.tensordot(matrix, inputs, 1)]

        def twist(x, y, k):
            return [x * COS[k] + y * SIN[k], x * SIN[k] - y * COS[k]]

        def fold(values, finish):
            first, second = np.split(np.array(values), 2)
            return [finish(value) for value in (*(first + second), *(first - second))]

        t = []
        for i in range(n // 2):
            t += twist(inputs[n - 1 - 2 * i], inputs[2 * i], (4 * i + 1) * 16 // n)
        t = fold(t, self._round)
        for g in (16, 8)[n == 8 :]:
            for start in range(0, n, g):
                middle, twisted = start + g // 2, []
                for i in range(g // 4):
                    x, y = t[middle + 2 * i], t[middle + 2 * i + 1]
                    u, v = twist(x, y, (4 * (i % (g // 8)) + 1) * 64 // g)
                    twisted += [-v, u] if i >= g // 8 else [u, v]
                t[start:middle] = fold(t[start:middle], self._held)
                t[middle : start + g] = fold(twisted, self._round)

        def scaled(*values):
            return [self._round(value * COS[16]) for value in values]

        if n == 8:
            a, b, c, d = scaled(t[6] + t[7], t[2] + t[3], t[2] - t[3], t[6] - t[7])
            return [t[0], -t[4], a, -b, c, -d, t[5], -t[1]]
        first = scaled(t[6] + t[7], -t[14] - t[15], t[10] + t[11], -t[2] - t[3])
        second = scaled(t[2] - t[3], t[11] - t[10], t[14] - t[15], t[7] - t[6])
        return [t[0], -t[8], t[12], -t[4], *first, *second, t[5], -t[13], t[9], -t[1]]


def dequantize(levels, dc_step, ac_step):
    steps = np.full(levels.shape[1:], ac_step)
    steps[0, 0] = dc_step
    return np.sign(levels) * (np.abs(levels) * steps // (2 if levels.shape[1] == 32 else 1))


def inverse_walsh_hadamard(coefficients):
    values = coefficients.astype(np.int64) >> 2
    for _ in range(2):
        a, c, d, b = np.moveaxis(values, 2, 0)
        a, d = a + c, d - b
        e = (a - d) >> 1
        b, c = e - b, e - c
        values = np.stack([a - b, b, c, d + c], axis=1)
    return values


def predict_inter(plane, x, y, size, sixteenths, filter_type):
    """The square at (x, y) of a true-size plane, displaced by (across, down)."""
    (left, across), (top, down) = (divmod(each, 16) for each in sixteenths)
    reach = np.arange(-3, size + 4)
    rows = np.clip(y + top + reach, 0, plane.shape[0] - 1)
    columns = np.clip(x + left + reach, 0, plane.shape[1] - 1)
    samples = plane[np.ix_(rows, columns)].astype(int)
    for phase in (across, down):
        windows = np.lib.stride_tricks.sliding_window_view(samples, 8, axis=1)
        sums = windows @ table("subpel_filters")[filter_type, phase]
        samples = np.clip((sums + 64) >> 7, 0, 255).T
    return samples


def predict_intra(grid, left, top, n, mode, has_left, has_above_right):
    """The transform block at (left, top) of a plane that ends with the grid."""
    steps, real = np.arange(2 * n), 2 * n if has_above_right else n
    columns = np.minimum(left + np.minimum(steps, real - 1), grid.shape[1] - 1)
    rows = np.minimum(top + np.minimum(steps, n - 1), grid.shape[0] - 1)
    above = grid[top - 1, columns].astype(int) if top else np.full(2 * n, 127)
    beside = grid[rows, left - 1].astype(int) if has_left else np.full(2 * n, 129)
    corner = 127 if not top else int(grid[top - 1, left - 1]) if has_left else 129
    y, x = np.mgrid[:n, :n]

    def e(i):
        return np.array([*beside[::-1], corner, *above])[np.clip(2 * n + i, 0, 4 * n)]

    def a(i):
        return (e(i) + e(i + 1) + 1) >> 1

    def b(i):
        return (e(i - 1) + 2 * e(i) + e(i + 1) + 2) >> 2

    match mode:
        case const.DC_PRED:
            known = [*(above[:n] if top else ()), *(beside[:n] if has_left else ())] or [128]
            return np.full((n, n), (sum(known) + len(known) // 2) // len(known))
        case const.V_PRED:
            return above[x]
        case const.H_PRED:
            return beside[y]
        case const.TM_PRED:
            return np.clip(above[x] + beside[y] - corner, 0, 255)
        case const.D45_PRED:
            return np.where(x + y == 2 * n - 2, e(2 * n), b(x + y + 2))
        case const.D135_PRED:
            return b(x - y)
        case const.D63_PRED:
            return np.where(y % 2, b(x + y // 2 + 2), a(x + y // 2 + 1))
        case const.D207_PRED:
            return np.where(x % 2, b(-y - x // 2 - 2), a(-y - x // 2 - 2))
        case const.D117_PRED:
            k = x - y // 2
            return np.where(k < 0, b(2 * x - y + 1), np.where(y % 2, b(k), a(k)))
        case const.D153_PRED:
            k = y - x // 2
            return np.where(k < 0, b(x - 2 * y - 1), np.where(x % 2, b(-k), a(-k - 1)))


class LoopFilter:
    """Filters planes in the format's own order. `widths` are those that changed a sample."""

    def __init__(self, units, level, sharpness):
        """`units` holds a Block for each unit of the grid."""
        self._units, self._level, self._sharpness = units, level, sharpness
        self.widths = set()

    def apply(self, plane, is_chroma):
        """In place, on a plane that covers whole superblocks."""
        rows, columns = self._units[:: 1 + is_chroma, :: 1 + is_chroma].shape
        side = 4 if is_chroma else 8
        for top in range(0, rows, side):
            for left in range(0, columns, side):
                for is_vertical in (True, False):
                    for row in range(top, min(top + side, rows)):
                        for column in range(left, min(left + side, columns)):
                            self._filter_8x8(plane, row, column, is_chroma, is_vertical)

    def _filter_8x8(self, plane, row, column, is_chroma, is_vertical):
        block = self._units[row << is_chroma, column << is_chroma]
        size, tx_size, reference = (int(block[name]) for name in ("size", "tx_size", "reference"))
        if is_chroma:
            tx_size = plane_tx_size(PROFILE_0, 1, size, tx_size)
        is_whole = block["skip"] and reference != const.REF_INTRA
        half_high = is_chroma and 2 * row + 1 == self._units.shape[0]
        half_wide = is_chroma and 2 * column + 1 == self._units.shape[1]
        if is_vertical:
            lines, at, is_half = plane[8 * row : 8 * row + 8], 8 * column, half_wide
            extent = table("num_8x8_blocks_wide_lookup")[size] * 8 >> is_chroma
        else:
            lines, at, is_half = plane[:, 8 * column : 8 * column + 8].T, 8 * row, half_high
            extent = table("num_8x8_blocks_high_lookup")[size] * 8 >> is_chroma
        if at and (at % extent == 0 or (not is_whole and at % (4 << tx_size) == 0)):
            width = min(4 << tx_size, 16)
            if (width == 4 and at % 32 == 0) or (width == 16 and is_half):
                width = 8
            self._filter_edge(lines, at, width)
        if tx_size == const.TX_4X4 and not (is_whole or is_half or half_wide):
            self._filter_edge(lines, at + 4, 4)

    def _filter_edge(self, lines, at, width):
        level = self._level
        limit = level >> (0 if self._sharpness == 0 else 1 if self._sharpness <= 4 else 2)
        limit = max(min(limit, 9 - self._sharpness) if self._sharpness else limit, 1)
        reach = 8 if width == 16 else 4
        for line in lines[:, at - reach : at + reach]:
            before = line.tolist()
            p, q = before[reach - 1 :: -1], before[reach:]
            if max(abs(side[i] - side[i + 1]) for side in (p, q) for i in range(3)) > limit:
                continue
            if 2 * abs(p[0] - q[0]) + abs(p[1] - q[1]) // 2 > 2 * (level + 2) + limit:
                continue
            is_flat = [abs(p[i] - p[0]) <= 1 and abs(q[i] - q[0]) <= 1 for i in range(reach)]
            used = 16 if width == 16 and all(is_flat) else min(width, 8) if all(is_flat[:4]) else 4
            half = used // 2
            part = before[reach - half : reach + half]
            new = _narrow(*part, level >> 4) if used == 4 else _box_mean(part)
            line[reach - half : reach + half] = new
            if new != part:
                self.widths.add(used)


def _narrow(p1, p0, q0, q1, threshold):
    def saturate(value):
        return min(max(value, -128), 127)

    is_busy = max(abs(p1 - p0), abs(q1 - q0)) > threshold
    f = saturate(3 * (q0 - p0) + (saturate(p1 - q1) if is_busy else 0))
    a = saturate(f + 4) >> 3
    outer = 0 if is_busy else (a + 1) >> 1
    moved = (p1 + outer, p0 + (saturate(f + 3) >> 3), q0 - a, q1 - outer)
    return [min(max(sample, 0), 255) for sample in moved]


def _box_mean(samples):
    n, reach = len(samples), len(samples) // 2 - 1
    padded = samples[:1] * reach + samples + samples[-1:] * reach
    means = [(sum(padded[i : i + n - 1]) + samples[i] + n // 2) // n for i in range(1, n - 1)]
    return [samples[0], *means, samples[-1]]
