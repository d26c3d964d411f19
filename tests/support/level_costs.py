"""What the levels of an inter block's luma cost, and a slow search for cheap ones, in NumPy."""

import numpy as np

from vp9gpu._native.writer import default_rates
from vp9gpu._vp9.quantizer import coded_steps
from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

TOKEN_BITS = default_rates(False)["token"] / const.RATE_ONE_BIT
TOKEN_STARTS = (0, 1, 2, 3, 4, 5, 7, 11, 19, 35, 67)
LAMBDA_PER_SQUARED_STEP = 0.09


class LevelCosts:
    """Of one square of residual: squared error plus lambda times bits, at default probabilities."""

    def __init__(self, residual, qindex):
        n = len(residual)
        k, x = np.mgrid[:n, :n]
        dct = np.cos(np.pi * k * (x + 0.5) / n) * np.sqrt((1 + (k > 0)) / n)
        self._coefficients = dct @ residual @ dct.T
        # The format's steps are eight times an orthonormal transform's.
        dc_step, ac_step = coded_steps(qindex, 8)
        self._steps = np.full((n, n), ac_step / 8)
        self._lambda = LAMBDA_PER_SQUARED_STEP * self._steps[0, 1] ** 2
        self._steps[0, 0] = dc_step / 8
        self._scan = table(f"default_scan_{n}x{n}")
        self._bands = table("coefband_4x4" if n == 4 else "coefband_8x8plus")[: n * n]
        self._token_bits = TOKEN_BITS[n.bit_length() - 3, 0, 1]

    def cost(self, levels):
        error = self._coefficients - levels * self._steps
        return (error**2).sum() + self._lambda * self._bits(levels)

    def _bits(self, levels):
        """The first token's context lies in other blocks, so the middle one stands in."""
        tokens = np.searchsorted(TOKEN_STARTS, np.abs(levels), "right") - 1
        classes = table("energy_class")[tokens]
        above, left = np.roll(classes, 1, 0), np.roll(classes, 1, 1)
        above[0], left[:, 0] = left[0], above[:, 0]
        contexts = (1 + above + left) >> 1
        contexts[0, 0] = 1
        tokens, bits = (
            tokens.flat[self._scan],
            self._token_bits[self._bands, contexts.flat[self._scan]],
        )
        eob = np.flatnonzero(tokens).max(initial=-1) + 1
        may_end = np.append(True, tokens != 0)[:eob]
        total = bits[np.arange(eob), tokens[:eob]].sum() + bits[:eob, const.RATE_MORE] @ may_end
        return total + bits[eob : eob + 1, const.RATE_END].sum()

    def rounded(self, rounding):
        """Plain quantisation, where a `rounding` of a half takes the nearest level."""
        sizes = np.abs(self._coefficients) / self._steps + rounding
        return (np.sign(self._coefficients) * sizes).astype(int)

    def searched(self):
        """From the nearest levels, lowers one or ends the block earlier while that pays."""
        best = self.rounded(0.5)
        least, before = self.cost(best), np.inf
        while least < before:
            before = least
            for index in np.flatnonzero(best.flat[self._scan])[::-1]:
                lowered, ended = best.copy(), best.copy()
                lowered.flat[self._scan[index]] -= np.sign(best.flat[self._scan[index]])
                ended.flat[self._scan[index:]] = 0
                for levels in (lowered, ended):
                    if (cost := self.cost(levels)) < least:
                        best, least = levels, cost
        return best
