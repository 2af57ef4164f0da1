"""Helpers that write small kernels, and run them in each way."""

import numpy as np

from lamina.compat import tik
from lamina.compat.custom.operator import Custom
from lamina.compat.tik.functions import function_of
from lamina.core.kernels import compile_function
from lamina.ir import TensorType, interpreter
from lamina.ir.verifier import verify

GM, UB = tik.scope_gm, tik.scope_ubuf


def built(body, inputs, outputs):
    """`body(t, *inputs, *outputs)` gets global tensors like the arrays."""
    t = tik.Tik()
    given = [t.Tensor(x.dtype.name, x.shape, GM, f"in{at}") for at, x in enumerate(inputs)]
    results = [t.Tensor(x.dtype.name, x.shape, GM, f"out{at}") for at, x in enumerate(outputs)]
    body(t, *given, *results)
    return t.BuildCCE("kernel", given, results)


def debugged(t, inputs, interactive=False):
    return t.tikdb.start_debug({f"in{at}": x for at, x in enumerate(inputs)}, interactive)


def function(t, inputs, outputs):
    types = [[TensorType(x.shape, x.dtype) for x in arrays] for arrays in (inputs, outputs)]
    return function_of(t._kernel.program, "kernel", *types)


def check(body, inputs, expected, tolerance=0, native=False):
    """The debugger and the IR both give `expected`. Returns the IR."""
    t = built(body, inputs, expected)
    made = function(t, inputs, expected)
    verify(made)
    runs = [debugged(t, inputs), interpreter.run(made, inputs)]
    if native:
        runs.append(compile_function(made).executable.run(*inputs))
    for results in runs:
        for result, wanted in zip(results, expected, strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(result, wanted, tolerance, tolerance)
    return made


def in_ub(body, count=1):
    """A body whose tensors are in UB. The last `count` inputs go out again as the outputs."""

    def outer(t, *tensors):
        local = [t.Tensor(x.dtype, x.shape, UB, f"ub{at}") for at, x in enumerate(tensors[:-count])]
        for copy, tensor in zip(local, tensors, strict=False):
            t.h_data_move(copy, tensor)
        body(t, *local)
        for tensor, copy in zip(tensors[-count:], local[-count:], strict=True):
            t.h_data_move(tensor, copy)

    return outer


def operator(body, **options):
    """An `ops.Custom` whose result has the type of its first input."""

    def kernel(*described, kernel_name):
        *inputs, output = (np.empty(each["shape"], each["dtype"]) for each in described)
        built(body, inputs, [output])

    return Custom(kernel, func_type="tbe", **options)


def tiled_add(t, x, y, z):
    """Four cores, each with double-buffered tiles of 128 float32."""
    tiles = x.size // 512
    with t.for_range(0, 4, block_num=4) as core, t.for_range(0, tiles, thread_num=2) as tile:
        a, b = (t.Tensor("float32", (128,), UB, name) for name in "ab")
        start = (core * tiles + tile) * 128
        t.data_move(a, x[start], 0, 1, 16, 0, 0)
        t.data_move(b, y[start], 0, 1, 16, 0, 0)
        t.vec_add(64, a, a, b, 2, 8, 8, 8)
        t.data_move(z[start], a, 0, 1, 16, 0, 0)


def running_rows(t, x, order, z):
    """Row i of z is the sum of the rows order[0] to order[i] of x, which have 64 float32."""
    picks, total = (
        t.Tensor("int32", order.shape, UB, "picks"),
        t.Tensor("float32", (64,), UB, "sum"),
    )
    t.h_data_move(picks, order)
    t.vec_dup(64, total, 0, 1, 8)
    with t.for_range(0, order.size) as i:
        row, pick = t.Tensor("float32", (64,), UB, "row"), t.Scalar("int32", init_value=picks[i])
        with t.if_scope(pick >= 0):
            t.data_move(row, x[pick, 0], 0, 1, 8, 0, 0)
            t.vec_add(64, total, total, row, 1, 8, 8, 8)
        t.data_move(z[i, 0], total, 0, 1, 8, 0, 0)
