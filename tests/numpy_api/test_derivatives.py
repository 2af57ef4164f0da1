"""Derivatives of composed functions, of factorizations and of the FFT, by finite differences."""

import re

import numpy
import pytest
from autodiff.checks import check_derivatives, random
from numpy_api.tables import each_line

import lamina as lm
import lamina.numpy as np
from lamina import ops

SHAPES = {"v": (6,), "square": (2, 3, 3), "tall": (4, 3), "wide": (2, 4)}

REAL = """
np.sort(tall, 0), np.median(v), np.quantile(tall, 0.3, 1), np.unique(v, size=7)
np.pad(v, 8, "reflect"), np.roll(wide, 3), np.repeat(v, 2), np.tile(v, 2), np.diag(v, 1)
np.interp(v, np.arange(-3, 3), v**2), np.convolve(v, v[:3]), np.gradient(tall)[0]
np.logaddexp(v, v[::-1]), np.logaddexp(v, v), np.sinc(v), np.std(tall, 0), np.corrcoef(wide)
np.einsum("bii,ji,kj->bk", square, tall, wide), np.take_along_axis(wide, np.argsort(wide))
ops.softmax(wide), ops.log_softmax(tall, 0), ops.logsumexp(v), ops.gelu(v), ops.softplus(v)
np.fft.rfft(v), np.fft.rfft(tall, 3, 0, "ortho"), np.fft.irfft(np.fft.rfft(v) ** 2)
np.linalg.norm(tall, axis=1), np.linalg.norm(v, 3), np.linalg.norm(wide, "nuc")
np.linalg.eigh(square)[1], *np.linalg.svd(tall, False), *np.linalg.svd(wide, False)
"""

REAL_OR_COMPLEX = """
np.linalg.solve(square, tall.T), np.linalg.inv(square), np.linalg.solve(square[0], v[:3])
np.linalg.det(square), *np.linalg.slogdet(square)
np.linalg.cholesky(square + 9 * np.eye(3)), np.linalg.cholesky(square + 9 * np.eye(3), upper=True)
np.linalg.eigvalsh(square), abs(np.linalg.eigh(square, "U")[1])
np.linalg.eigvals(square).real ** 2 @ np.ones(3), abs(np.linalg.eig(np.triu(square))[1]) ** 2
*np.linalg.qr(tall), *np.linalg.qr(wide), *np.linalg.qr(square)
abs(np.linalg.qr(tall, "complete")[0]), np.linalg.qr(tall, "complete")[1]
np.linalg.svdvals(square), abs(np.linalg.svd(tall)[0]), np.linalg.pinv(wide), np.linalg.pinv(tall)
np.fft.fft(v), np.fft.ifft(tall, 5, 0), np.fft.irfft(wide), np.fft.irfft(wide, 7, norm="forward")
"""


def check(expression, dtype):
    names = [name for name in SHAPES if re.search(rf"\b{name}\b", expression)]
    function = eval(f"lambda {', '.join(names)}: ({expression},)", {"np": np, "ops": ops})
    rng = numpy.random.default_rng(3)
    check_derivatives(function, [random(rng, SHAPES[name], dtype) for name in names], order=2)


@each_line(REAL, REAL_OR_COMPLEX)
def test_real(expression):
    check(expression, numpy.float64)


@each_line(REAL_OR_COMPLEX)
def test_complex(expression):
    check(expression, numpy.complex128)


@pytest.fixture(params=["eager", "compiled"])
def gradient(request):
    return lm.grad if request.param == "eager" else lambda function: lm.jit(lm.grad(function))


def test_norm_has_gradient_zero_at_zero(gradient):
    for function in [np.linalg.norm, lambda x: np.norm(x) ** 2, lambda x: np.norm(x, 3)]:
        assert gradient(function)(np.zeros(2)).tolist() == [0, 0]


def test_determinant_of_a_singular_matrix(gradient):
    found = gradient(np.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]]))
    numpy.testing.assert_allclose(found, [[4, -2], [-2, 1]], rtol=1e-5)


def test_repeated_eigenvalues_do_not_spoil_the_gradient_of_their_sum(gradient):
    for values in [lambda x: np.linalg.eigh(x)[0], lambda x: np.linalg.svd(x)[1]]:
        found = gradient(lambda x, values=values: values(x).sum())(np.eye(3))
        numpy.testing.assert_allclose(found, numpy.eye(3), atol=1e-6)


def test_ignored_nan_reaches_no_gradient(gradient):
    x = np.array([1.0, np.nan, 3.0])
    assert gradient(np.nanmean)(x).tolist() == [0.5, 0, 0.5]
    assert gradient(np.nanvar)(x).tolist() == [-1, 0, 1]


def test_relu_has_gradient_zero_at_zero(gradient):
    assert gradient(lambda x: ops.relu(x).sum())(np.array([-1.0, 0, 2])).tolist() == [0, 0, 1]
