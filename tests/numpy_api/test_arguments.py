"""The less usual ways to call a function: MindSpore's forms, `out`, `dtype` and edge inputs."""

import numpy
import pytest
from numpy_api.tables import (
    assert_same,
    check_compiled,
    check_eager,
    each_line,
    function_of,
    in_numpy,
    tensors,
)

import lamina as lm
import lamina.numpy as np
from lamina import errors

# A call with the parameters of mindspore.numpy 2.10, and the same call in NumPy.
MINDSPORE_FORMS = {
    "np.mean(t, 1, True)": "np.mean(t, 1, keepdims=True)",
    "np.mean(t, None, False, 'f2'), t.mean(0, True)": "t.mean().astype('f2'), t.mean(0)[None]",
    "np.sum(t, 0, None, True, 2)": "np.sum(t, 0, keepdims=True, initial=2)",
    "np.amax(m, 1, True, 0.5, mask)": "np.max(m, 1, None, True, 0.5, mask)",
    "np.min(m, 0, False, -1), np.ptp(x=m, axis=1)": "np.min(m, 0, initial=-1), np.ptp(m, 1)",
    "np.sometrue(k, 0, True)": "np.any(k, 0, keepdims=True)",
    "np.count_nonzero(k, 0, True)": "np.count_nonzero(k, 0, keepdims=True)",
    "np.std(t, 1, 1), np.var(t, 0, 0, True)": "np.std(t, 1, ddof=1), np.var(t, 0, keepdims=True)",
    "np.nanmax(holes, 0, np.float16, True)": "np.nanmax(holes, 0, keepdims=True).astype('f2')",
    "np.nanmin(holes, dtype=np.int32)": "np.nanmin(holes).astype('i4')",
    "np.nansum(holes, 0, None, True)": "np.nansum(holes, 0, keepdims=True)",
    "np.nanmean(holes, 0, None, True)": "np.nanmean(holes, 0, keepdims=True)",
    "np.nanstd(holes, 0, None, 1, True)": "np.nanstd(holes, 0, ddof=1, keepdims=True)",
    "np.add(i, j, np.float32), np.exp(x=v)": "(i + j).astype('f4'), np.exp(v)",
    "np.multiply(x1=v, x2=40, dtype=np.int32)": "(v * 40).astype('i4')",
    "np.less(unit, 0.5, np.int32), np.ceil(unit, 'i4')": "(unit < 0.5) * 1, np.ones((3, 4), int)",
    "np.negative(a=v), np.arccos(input=unit), np.logical_not(a=i)": "-v, np.arccos(unit), i == 0",
    "np.matmul(m, n, np.int32)": "(m @ n).astype('i4')",
    "np.divmod(j, 4, np.float32)": "np.divmod(j.astype('f4'), 4)",
    "np.clip(x=v, xmin=0, xmax=1), np.clip(j, 0, 5, 'f4')": "v.clip(0, 1), j.clip(0, 5) * 1.0",
    "np.array(obj=[1, 2]), np.reshape(x=m, new_shape=(4, 3))": "np.array([1, 2]), m.reshape(4, 3)",
    "np.tile(a=v, reps=2), np.split(x=m, indices_or_sections=3)": "np.tile(v, 2), np.split(m, 3)",
    "np.where(condition=mask, x=m, y=0)": "np.where(mask, m, 0)",
    "np.take(v, j, 0, 'wrap')": "np.take(v, j, mode='wrap')",
    "np.choose(j, [v, w], 'clip')": "np.choose(j, [v, w], mode='clip')",
    "np.pad(v, 2, 'constant', None, 7)": "np.pad(v, 2, constant_values=7)",
    "np.pad(arr=v, pad_width=2, mode='edge', constant_values=0)": "np.pad(v, 2, 'edge')",
    "np.histogram(v, 3, None, w)": "np.histogram(v, 3, weights=w)",
    "np.histogram(v, 3, None, None, True)": "np.histogram(v, 3, density=True)",
    "np.bincount(i, None, 0, 6)": "np.bincount(i)",
    "np.corrcoef(v, w, True, np.float32)": "np.corrcoef(v, w)",
    "np.randint(minval=3, maxval=4, shape=(2,))": "np.full(2, 3)",
    "np.fft.fftfreq(4, 0.5, np.float16)": "np.fft.fftfreq(4, 0.5).astype('f2')",
    "np.fft.hfft2(z), np.fft.hfftn(z, axes=[0])": "np.fft.hfft(np.fft.fft(z, axis=0)), "
    "np.fft.hfft(z, axis=0)",
    "np.fft.ihfft2(m), np.fft.ihfftn(m)": "[np.fft.ifft(np.fft.ihfft(m), axis=0)] * 2",
}

NUMPY_FORMS = """
np.sum(s, 0), np.max(s, -1), np.argmin(s, 0), np.any(s, -1), np.nansum(s, 0), np.argsort(s)
np.nansum(holes, 0, initial=2, where=holes < 4), np.nanprod(holes, initial=2, where=holes > 1)
np.nanmax(holes, 1, initial=-9, where=holes < 4), np.nanmin(holes, 1, initial=0)
np.nanmean(holes, where=holes < 4), np.nanvar(holes, where=holes > 0)
np.nanargmax(holes, 0, np.zeros(3, np.int64)), np.add(v, w, out=(np.zeros((2, 7), np.float32),))
np.zeros(2, order="C"), np.full(2, 1, order="C"), np.array(m, order="K"), np.copy(m, "C")
np.reciprocal(np.array([1, 2, 255], np.uint8)), np.reciprocal(j[:5]), np.real(val=z)
np.isin(i.astype(np.int8), 300), np.searchsorted(np.sort(i).astype(np.uint8), -1)
np.isclose(i + 2**30, 2**30, rtol=0), np.allclose(2**24 + 1, 2**24, rtol=0)
np.clip(j, 0, 5, dtype=np.float32)
np.add(k.astype(np.int8), 127, dtype=np.int16), np.abs(z, dtype=np.float32)
"""


@pytest.mark.parametrize("expression", MINDSPORE_FORMS)
def test_mindspore_forms(expression):
    found = function_of(expression, np)(*tensors())
    assert_same(expression, found, in_numpy(MINDSPORE_FORMS[expression]))


def test_mindspore_forms_compile():
    ours, theirs = (
        "".join(f"({each}), " for each in side)
        for side in (MINDSPORE_FORMS.keys(), MINDSPORE_FORMS.values())
    )
    assert_same("", lm.jit(function_of(ours, np))(*tensors()), in_numpy(theirs))


@each_line(NUMPY_FORMS)
def test_numpy_forms(expression):
    check_eager(expression)


def test_numpy_forms_compile():
    check_compiled(NUMPY_FORMS)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("np.sum(m, out=v)", r"out has shape \(7,\)"),
        ("np.add(m, m, out=m[0])", r"\(3, 4\)"),
        ("np.mean(m, 0, True, keepdims=False)", "two values for keepdims"),
        ("np.zeros(2, order='F')", "order='F'"),
        ("np.pad(v, 1, 'edge', constant_values=3)", "does not take constant_values"),
        ("np.count_nonzero(m, 2)", "count_nonzero got axis 2"),
        ("np.histogram(z)", "real numbers"),
        ("np.multi_dot([t, n])", "multi_dot needs a tensor of rank 1 to 2"),
        ("np.where(mask, m)", "both x and y"),
        ("np.random.multinomial(3, [0.9, 0.9, 0])", "add up to 1"),
    ],
)
def test_refusals(expression, words):
    with pytest.raises(errors.LaminaError, match=words):
        function_of(expression, np)(*tensors())


def test_out_may_be_an_ndarray_in_eager_mode_only():
    x, out = np.ones((2, 3)), numpy.zeros(3, numpy.float32)
    assert numpy.sum(x, 0, out=out) is out
    assert out.tolist() == [2, 2, 2]
    with pytest.raises(errors.DTypeError, match="out must be a Tensor"):
        lm.jit(lambda x: np.sum(x, 0, out=out))(x)


def test_methods_and_helpers_take_what_numpy_takes():
    x = np.array([[4, 3], [2, 1]])
    assert x.reshape(shape=(4,)).tolist() == [4, 3, 2, 1]
    assert np.tensordot(x, x, numpy.array([[0], [0]])).tolist() == [[20, 14], [14, 10]]
    assert numpy.compress([0, 1], x, 0, numpy.zeros((1, 2), "i4")).tolist() == [[2, 1]]
    x.sort(stable=True)
    np.fill_diagonal(x, [7, 8, 9])
    assert x.tolist() == [[7, 4], [1, 8]]


def test_correlation_of_halves_does_not_overflow():
    x = np.arange(1000).astype(np.float16)
    result = np.corrcoef(x, -x)
    assert (result.dtype, result.tolist()) == (np.float16, [[1, -1], [-1, 1]])


@pytest.mark.parametrize("spread", [np.std, np.nanstd])
def test_the_spread_of_equal_values_has_a_zero_gradient(spread):
    for gradient in lm.grad(spread), lm.jit(lm.grad(spread)):
        assert gradient(np.ones(4)).tolist() == [0] * 4


def test_the_last_outcome_of_a_multinomial_takes_what_is_left():
    counts = np.random.default_rng(0).multinomial(10000, [0.2, 0.2, 0])
    numpy.testing.assert_allclose(counts, [2000, 2000, 6000], atol=200)


def test_cross_takes_plane_vectors_as_mindspore_does():
    """NumPy 2.5 refuses them, so the reference gives them a third component of zero."""
    assert np.cross([1, 2], [5, 7]) == numpy.cross([1, 2, 0], [5, 7, 0])[2]
    assert np.cross([1, 2], [5, 7, 3]).tolist() == numpy.cross([1, 2, 0], [5, 7, 3]).tolist()
