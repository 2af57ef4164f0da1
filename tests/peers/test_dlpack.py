"""Tensors go to PyTorch and come back through DLPack, without a copy."""

import pytest
import torch

import lamina as lm
import lamina.numpy as np


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "complex64"])
def test_memory_is_shared_both_ways(dtype):
    ours, theirs = np.zeros((2, 3), dtype), torch.zeros((2, 3), dtype=getattr(torch, dtype))
    exported, imported = torch.from_dlpack(ours.T), np.from_dlpack(theirs)
    assert (exported.dtype, imported.dtype) == (theirs.dtype, ours.dtype)
    exported[2, 1] = theirs[1, 2] = 1
    assert ours.tolist() == imported.tolist() == [[0, 0, 0], [0, 0, 1]]


def test_a_strided_tensor_is_copied():
    theirs = torch.arange(6.0).reshape(2, 3).T
    assert np.from_dlpack(theirs).tolist() == theirs.tolist()


def test_a_later_call_leaves_an_exported_result_alone():
    double = lm.jit(lambda x: x * 2)
    first = torch.from_dlpack(double(np.from_dlpack(torch.ones(3))))
    double(np.zeros(3))
    assert first.tolist() == [2, 2, 2]
