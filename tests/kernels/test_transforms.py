"""The kernels' transforms, against the reference and against the ideal ones."""

import numpy as np
import pytest
from kernel_rig import Rig
from reference import (
    ADST_COLUMNS,
    ADST_ROWS,
    SAFE_VALUE,
    InverseTransform,
    dequantize,
    inverse_walsh_hadamard,
)

from vp9gpu._vp9.quantizer import coded_steps

COUNT = 256
each_transform = pytest.mark.parametrize(
    ("n", "kind"), [(n, kind) for n in (4, 8, 16) for kind in range(4)] + [(32, 0)]
)


def basis(n, is_adst):
    """Orthonormal, as [frequency, sample]."""
    k, i = np.mgrid[:n, :n]
    if not is_adst:
        return np.sqrt(np.where(k, 2, 1) / n) * np.cos(np.pi * k * (2 * i + 1) / (2 * n))
    if n == 4:
        return 2 / 3 * np.sin(np.pi * (2 * k + 1) * (i + 1) / 9)
    return np.sqrt(2 / n) * np.sin(np.pi * (2 * k + 1) * (2 * i + 1) / (4 * n))


def ideal_coefficients(residuals, kind):
    n = residuals.shape[1]
    down, across = basis(n, kind & ADST_COLUMNS), basis(n, kind & ADST_ROWS)
    return (4 if n == 32 else 8) * down @ residuals @ across.T


def residuals_for(rng, n, kind):
    """Noise of every strength, and the signs of basis functions, which are the worst case."""
    strengths = rng.integers(1, 256, (COUNT, 1, 1))
    residuals = rng.integers(-strengths, strengths + 1, (COUNT, n, n))
    down, across = basis(n, kind & ADST_COLUMNS), basis(n, kind & ADST_ROWS)
    for index in range(COUNT // 2):
        row, column = (0, 0) if index < 2 else rng.integers(n, size=2)
        strength = 255 if index < COUNT // 4 else strengths[index]
        signs = np.sign(np.outer(down[row], across[column]).round(9))
        residuals[index] = (-1) ** index * strength * signs
    return residuals


def forward(residuals, kind, lossless=False):
    rig, n = Rig(), residuals.shape[1]
    rig.frame["lossless"] = lossless
    source, prediction = (np.maximum(sign * residuals, 0).astype(np.uint8) for sign in (1, -1))
    coefficients = np.zeros(residuals.shape, np.int16)
    arrays = (source, prediction, coefficients)
    rig.run("probe_forward", COUNT * n // 32, *arrays, n.bit_length() - 3, kind)
    return coefficients.astype(int)


def assert_inverse(rng, levels, kind, qindex):
    """Returns which blocks were safe, which the kernel must tell as the reference does."""
    rig, n = Rig(), levels.shape[1]
    steps = coded_steps(qindex, 8)
    rig.frame["quantizers"]["step"] = steps
    prediction = rng.integers(0, 256, levels.shape, np.uint8)
    samples, verdicts = prediction.copy(), np.full((COUNT, n), 2, np.uint8)
    arrays = (levels.astype(np.int16, order="C"), samples, verdicts)
    rig.run("probe_inverse", COUNT * n // 32, *arrays, n.bit_length() - 3, kind)
    expected = InverseTransform(dequantize(levels, *steps), kind)
    is_safe = expected.peak <= SAFE_VALUE
    np.testing.assert_array_equal(verdicts, np.repeat(is_safe[:, None], n, axis=1))
    sums = np.clip(prediction + expected.residual, 0, 255)
    np.testing.assert_array_equal(samples[is_safe], sums[is_safe])
    return is_safe


@each_transform
@pytest.mark.parametrize("qindex", [1, 92, 255])
def test_inverse_of_quantized_residuals(n, kind, qindex):
    rng = np.random.default_rng(qindex)
    units = dequantize(np.full((1, n, n), 2), *coded_steps(qindex, 8)) / 2
    levels = np.rint(ideal_coefficients(residuals_for(rng, n, kind), kind) / units).astype(int)
    assert assert_inverse(rng, levels, kind, qindex).mean() > 0.5


@each_transform
def test_inverse_on_both_sides_of_the_safe_range(n, kind):
    rng = np.random.default_rng(n + kind)
    strengths = np.geomspace(1, 8000, COUNT).astype(int)[:, None, None]
    is_coded = rng.random((COUNT, n, n)) < rng.choice([2 / n**2, 0.1, 1], (COUNT, 1, 1))
    levels = rng.integers(-strengths, strengths + 1, (COUNT, n, n)) * is_coded
    assert 0.3 < assert_inverse(rng, levels, kind, 2).mean() < 0.99


@each_transform
def test_forward_is_near_the_ideal_and_the_inverse_undoes_it(n, kind):
    residuals = residuals_for(np.random.default_rng(n), n, kind)
    coefficients = forward(residuals, kind)
    error = coefficients - ideal_coefficients(residuals, kind)
    assert np.sqrt(np.mean(error**2)) < 1.5
    assert np.abs(error).max() < 32  # a thousandth of the largest coefficient
    assert np.abs(InverseTransform(coefficients, kind).residual - residuals).max() <= 1


def test_the_lossless_transform_is_undone_exactly():
    residuals = residuals_for(np.random.default_rng(0), 4, 0)
    coefficients = forward(residuals, 0, lossless=True)
    assert not (coefficients % coded_steps(0, 8)[1]).any()
    np.testing.assert_array_equal(inverse_walsh_hadamard(coefficients), residuals)
