"""Tensors as text, and in the hands of NumPy and Python's own library."""

import copy
import pickle

import numpy
import pytest

import lamina as lm
import lamina.numpy as np


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (lm.Tensor(0.25), "Tensor(shape=[], dtype=Float32, value= 0.25)"),
        (lm.Tensor([7, -20], lm.int8), "Tensor(shape=[2], dtype=Int8, value= [  7, -20])"),
        (lm.Tensor([True, False]), "Tensor(shape=[2], dtype=Bool, value= [ True, False])"),
        (lm.Tensor([], lm.uint8), "Tensor(shape=[0], dtype=UInt8, value= [])"),
        (lm.Tensor([3], lm.bfloat16), "Tensor(shape=[1], dtype=BFloat16, value= [ 3.0000e+00])"),
        (
            lm.Tensor([[1.5], [-30]]),
            "Tensor(shape=[2, 1], dtype=Float32, value=\n[[ 1.50000000e+00],\n [-3.00000000e+01]])",
        ),
        (
            np.arange(14).reshape(2, 7),
            "Tensor(shape=[2, 7], dtype=Int32, value=\n"
            "[[ 0,  1,  2 ...  4,  5,  6],\n [ 7,  8,  9 ... 11, 12, 13]])",
        ),
    ],
    ids=range(7),
)
def test_repr(tensor, text):
    assert repr(tensor) == text


def test_repr_of_a_large_tensor_is_short():
    assert len(repr(np.broadcast_to(np.ones(()), (10**5, 10**5)))) < 1000
    assert len(repr(np.zeros(10**6))) < 200


def test_numpy_takes_tensors():
    array = numpy.arange(6, dtype=numpy.float32).reshape(2, 3)
    x = lm.Tensor(array)
    for function in [numpy.asarray, numpy.sum, numpy.mean, numpy.std, numpy.max, numpy.argmax,
                     numpy.transpose, numpy.exp, numpy.sort, numpy.cumsum, numpy.any]:  # fmt: skip
        numpy.testing.assert_allclose(function(x), function(array), rtol=1e-6)
    assert isinstance(array + x, lm.Tensor)
    assert isinstance(array @ x.T, lm.Tensor)


def test_dlpack_shares_memory_both_ways():
    x = np.zeros(3)
    assert numpy.shares_memory(numpy.from_dlpack(x), x.asnumpy())
    array = numpy.zeros((2, 2))
    shared, copied = np.from_dlpack(array), np.from_dlpack(array, copy=True)
    array[0, 1] = 5
    assert (shared[0, 1], copied[0, 1], np.from_dlpack(array.T)[1, 0]) == (5, 0, 5)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_are_independent(clone):
    x = np.arange(6, dtype=np.bfloat16).reshape(2, 3).T
    other = clone(x)
    x[...] = 0
    assert other.dtype == np.bfloat16
    assert other.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_array_api_entry_points():
    namespace = np.ones(1).__array_namespace__(api_version="2024.12")
    assert namespace is np
    assert namespace.__array_namespace_info__().default_dtypes()["real floating"] == np.float32
    with pytest.raises(ValueError, match="api_version"):
        np.ones(1).__array_namespace__(api_version="1999.12")
