"""Dtypes, aliasing, errors, static shapes and the size of traced graphs."""

import inspect

import numpy
import pytest
from numpy_api.tables import DATA, assert_same, function_of, tensors

import lamina as lm
import lamina.numpy as np
from lamina import errors
from lamina.ir import TensorType
from lamina.transforms.staging import stage


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return (lambda function: function) if request.param == "eager" else lm.jit


DTYPES = {
    "int32": "np.array([1]), np.arange(3), np.full(2, 1), np.where(mask, 1, 0), np.floor(i)",
    "int64": "np.sum(i), np.cumsum(mask), np.argmax(v), np.argsort(v), np.array(numpy.arange(2))",
    "uint64": "np.sum(i.astype(np.uint8)), np.prod(i.astype(np.uint32))",
    "float32": "np.zeros(2), np.mean(i), np.exp(i), i / i, i + 0.5, np.dot(v.astype('f2'), v)",
    "float16": "v.astype('f2') * 2.5, i + v.astype('f2'), np.var(v.astype('f2'))",
    "float64": "np.array(numpy.ones(2)), np.linspace(numpy.float64(0), 1), v + numpy.ones(7)",
    "complex64": "np.array(1j), np.fft.fft(i), np.linalg.eigvals(definite)",
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtype_rules(dtype):
    results = eval(
        DTYPES[dtype], {"np": np, "numpy": numpy, **dict(zip(DATA, tensors(), strict=True))}
    )
    assert [result.dtype for result in results] == [dtype] * len(results)


@pytest.mark.parametrize("dtype", [np.float16, np.bfloat16])
def test_half_types_compute_in_float32(run, dtype):
    def measures(pair, many):
        deviation = np.std(np.concatenate([pair, -pair]))
        return np.norm(pair), deviation, np.mean(many), np.vecdot(many / 256, many / 256) / 64

    results = run(measures)(np.array([300, 400], dtype), np.full(4096, 256, dtype))
    assert [result.dtype for result in results] == [dtype] * 4
    assert list(map(float, results)) == [500, float(dtype(353.553)), 256, 64]


ALIASING = """
np.reshape(t, (6, 4))
np.reshape(t.T, -1)
np.ravel(t)
t.flatten()
np.moveaxis(t, 0, 2)
np.squeeze(t)
np.expand_dims(t, 1)
np.atleast_3d(t)
np.flip(t, 1)
np.rot90(t)
np.split(t, 2, 2)[1]
np.unstack(t)[0]
np.einsum("ijk->kji", t)
np.asarray(t)
np.real(t)
np.array(t)
np.concatenate([t])
np.stack([t])
np.tile(t, 1)
np.repeat(t, 1)
np.roll(t, 0)
np.pad(t, 0, "edge")
np.take(t, 1, 0)
np.sum(t, ())
np.clip(t, None, None)
np.full((2, 3, 4), t)
np.sort(t)
"""


def test_views_and_copies_are_those_of_numpy(run):
    def overwrite_result(np):
        def function(*data):
            written = []
            for expression in ALIASING.strip().splitlines():
                source = data[list(DATA).index("t")] * 1
                eval(expression, {"np": np, "t": source})[...] = -7
                written.append(source)
            return written

        return function

    found = run(overwrite_result(np))(*tensors())
    expected = overwrite_result(numpy)(*DATA.values())
    for expression, ours, theirs in zip(
        ALIASING.strip().splitlines(), found, expected, strict=True
    ):
        assert_same(expression, ours, theirs)


def test_functions_that_write_in_place(run):
    def edits(np):
        def function(m, k, mask):
            a, b, c, d, e, f, g, h = (m * 1 for _ in range(8))
            np.put(a.T, [0, -1, 5], [7, 8])
            np.put_along_axis(b, k[:, :1], 9, 1)
            np.putmask(c, mask, [1, 2, 3, 4, 5])
            np.copyto(d, k, where=mask)
            np.fill_diagonal(e, 0)
            np.add.at(f, (k[0], 1), 10)
            np.sum(m, 0, out=g[1])
            h.sort(0)
            return a, b, c, d, e, f, g, h

        return function

    arrays = [DATA[name] for name in ("m", "k", "mask")]
    assert_same("edits", run(edits(np))(*map(lm.Tensor, arrays)), edits(numpy)(*arrays))


@pytest.mark.parametrize(
    ("expression", "error", "words"),
    [
        ("np.dot(m, t)", errors.ShapeError, ["dot", "(3, 4)", "(2, 3, 4)"]),
        ("np.add(m, n)", errors.ShapeError, ["add", "(3, 4)", "(4, 5)"]),
        ("np.concatenate([m, n])", errors.ShapeError, ["concatenate", "(3, 4)", "(4, 5)"]),
        ("np.stack([m, n])", errors.ShapeError, ["stack", "(3, 4)", "(4, 5)"]),
        ("np.reshape(m, (5, -1))", errors.ShapeError, ["reshape", "(3, 4)", "(5, -1)"]),
        ("np.einsum('ij,jk', m, m)", errors.ShapeError, ["einsum", "(3, 4)", "j stands"]),
        ("np.einsum('ij->k', m)", errors.ArgumentError, ["einsum", "after ->"]),
        ("np.tensordot(m, n)", errors.ShapeError, ["tensordot", "(3, 4)", "(4, 5)"]),
        ("np.sum(m, 2)", errors.OutOfRangeError, ["sum", "axis 2", "(3, 4)"]),
        ("np.max(none, 0)", errors.ShapeError, ["max", "(0, 3)"]),
        ("np.split(v, 2)", errors.ShapeError, ["split", "(7,)", "array_split"]),
        ("np.squeeze(m, 0)", errors.ShapeError, ["squeeze", "(3, 4)"]),
        ("np.take(v, j)", errors.OutOfRangeError, ["out of bounds", "length 7"]),
        ("np.take_along_axis(m, i, 1)", errors.LaminaError, []),
        ("np.quantile(v, -s)", errors.OutOfRangeError, ["out of bounds"]),
        ("np.zeros((2, 1.5))", errors.DTypeError, ["zeros", "1.5"]),
        ("np.zeros(2, 3)", errors.DTypeError, ["3 is not a dtype"]),
        ("np.arange(2**31, 2**31 + 2)", OverflowError, ["int64"]),
        ("np.exp(None)", errors.DTypeError, ["exp", "None"]),
        ("np.bitwise_and(v, w)", errors.DTypeError, ["bitwise_and", "float32"]),
        ("np.pad(m, -1)", errors.ArgumentError, ["pad", "-1"]),
        ("np.pad(m, 1, 'mirror')", errors.ArgumentError, ["'mirror'", "'reflect'"]),
        ("np.linalg.inv(m)", numpy.linalg.LinAlgError, ["inv", "square", "(3, 4)"]),
        ("np.linalg.inv(square * 0)", np.linalg.LinAlgError, ["Singular", "pinv"]),
        ("np.linalg.cholesky(-definite)", np.linalg.LinAlgError, ["positive definite"]),
    ],
)
def test_mistakes_name_the_op_the_shapes_and_the_line(run, expression, error, words):
    function = function_of(expression, np)
    with pytest.raises(error) as caught:
        run(function)(*tensors())
    assert all(word in str(caught.value) for word in words), caught.value
    assert caught.value.location == (function.__code__.co_filename, 1)


@pytest.mark.parametrize(
    ("dynamic", "advice", "static", "expected"),
    [
        ("np.nonzero(i)", "size=", "np.nonzero(i, size=6, fill_value=-1)", [[0, 2, 3, 4, 6, -1]]),
        ("np.argwhere(i)", "size=", "np.argwhere(i.reshape(1, 7), size=2)", [[0, 0], [0, 2]]),
        ("np.unique(i)", "size=", "np.unique(i, size=5, fill_value=9)", [0, 1, 3, 5, 9]),
        ("np.unique_counts(i)", "size=", "np.unique_counts(i, size=3).counts", [2, 1, 3]),
        ("np.setdiff1d(i, j)", "size=", "np.setdiff1d(i, j, size=3)", [3, 5, 0]),
        ("np.extract(i, j)", "size=", "np.extract(i > 3, j, size=2)", [15, 0]),
        ("np.bincount(i)", "length=", "np.bincount(i, length=4)", [2, 1, 0, 3]),
        ("np.arange(i[0])", "start + arange", "i[0] + np.arange(2)", [3, 4]),
    ],
)
def test_a_dynamic_shape_is_refused_with_a_rewrite_that_works(dynamic, advice, static, expected):
    with pytest.raises(errors.TraceError) as caught:
        lm.jit(function_of(dynamic, np))(*tensors())
    assert advice in str(caught.value)
    function = function_of(static, np)
    for each in (function, lm.jit(function)):
        assert numpy.asarray(each(*tensors())).tolist() == expected


def test_python_floats_that_are_run_time_values_stay_weak():
    def function(x, number):
        return np.clip(x, 0, number), np.where(x > 1, number, x), np.full_like(x, number)

    compiled, x = lm.jit(function), np.arange(4, dtype=np.float16)
    for number in (1.5, 2.5):
        assert_same("weak", compiled(x, number), function(x, number))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("np.zeros((1000, 1000))", "broadcast"),
        ("np.arange(1000)", "iota"),
        ("np.sum(t, 1, keepdims=True)", "reduce_sum"),
        ("np.mean(t, -1, keepdims=True)", "reduce_sum divide"),
        ("np.pad(t, 1)", "broadcast update_slice"),
        ("np.flip(t, 1)", "slice"),
        ("np.roll(t, 1, 2)", "slice slice concatenate"),
        ("np.dot(t, n)", "matmul"),
        ("np.einsum('bij,jk->bik', t, n)", "matmul"),
        ("np.einsum('bij,bkj->bik', t, t)", "transpose matmul"),
        ("np.einsum('jk,ij->ik', n, m)", "matmul"),
        ("np.einsum('bij,bij->bi', t, t)", "multiply reduce_sum"),
    ],
)
def test_graphs_are_lean(expression, expected):
    function = function_of(expression, np)
    types = [TensorType(array.shape, array.dtype) for array in DATA.values()]
    region = stage(lambda *data: [function(*data)], types)
    assert all(op.result.type.size == 1 for op in region.ops if op.primitive.name == "constant")
    names = [op.primitive.name for op in region.ops if op.primitive.name != "constant"]
    assert names == expected.split()


@pytest.mark.parametrize(
    "module", [np, np.linalg, np.fft, np.random], ids=lambda each: each.__name__
)
def test_every_public_function_is_listed_and_documented(module):
    public = {name for name in vars(module) if not name.startswith("_")}
    assert public == {name for name in module.__all__ if not name.startswith("_")}
    assert all(
        member.__doc__ for member in map(vars(module).get, public) if inspect.isroutine(member)
    )


def test_names_that_numpy_has_dropped_or_lacks():
    v, i, j = DATA["v"], DATA["i"], DATA["j"]
    assert np.in1d(i, j).tolist() == numpy.isin(i, j).tolist()
    assert np.trapz(v).item() == pytest.approx(numpy.trapezoid(v))
    assert np.asfarray(i).dtype == np.float_ == np.float32
    assert np.sometrue(i)
    assert np.array_str(v, precision=2) == numpy.array_str(v, precision=2)
    assert np.nanargmax(DATA["holes"], 1).tolist() == [2, -1, 1]
    assert_same("matvec", np.matvec(DATA["t"], v[:4]), DATA["t"] @ v[:4])
    assert_same("vecmat", np.vecmat(v[:3], DATA["t"]), v[:3] @ DATA["t"])
    assert np.argsort([1, 2, 1, 2], descending=True).tolist() == [1, 3, 0, 2]
