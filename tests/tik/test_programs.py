"""Moves, scalars, control flow and the matrix unit."""

import numpy as np
import pytest
from tik.kernels import GM, UB, built, check, debugged, function, in_ub, running_rows, tiled_add

from lamina.compat import tik
from lamina.compiler.simplify import simplify
from lamina.ir import interpreter

rng = np.random.default_rng(1)


def normal(size, dtype="float32"):
    return rng.standard_normal(size).astype(dtype)


def primitives_of(made):
    return [op.primitive.name for op in made.body.walk()]


@pytest.mark.parametrize("tiles", [1, 3, 60])
def test_a_tiled_add_is_one_add(tiles):
    x, y = normal(512 * tiles), normal(512 * tiles)
    made = function(built(tiled_add, [x, y], [x]), [x, y], [x])
    assert set(primitives_of(made)) <= {"add", "reshape"}
    assert primitives_of(simplify(made)).count("add") == 1
    if tiles < 10:
        check(tiled_add, [x, y], [x + y], native=True)


def test_a_clipped_last_tile_needs_no_loop_either():
    def body(t, x, z):
        tile, length = t.Tensor("float32", (64,), UB, "tile"), t.Scalar("int32")
        with t.for_range(0, 47) as i:
            t.scalar_min(length, 64, 3000 - i * 64)
            t.h_data_move(tile[:length], x[i * 64 : i * 64 + length])
            t.h_mul(tile[:length], tile[:length], 2.0)
            t.h_data_move(z[i * 64 : i * 64 + length], tile[:length])

    x = normal(3000)
    check(body, [x], [2 * x], native=True)


def test_the_program_does_not_grow_with_the_trip_count():
    sizes = []
    for rows in (40, 4000):
        arrays = [np.zeros((rows, 64), "f4"), np.zeros(rows, "i4")]
        sizes.append(
            len(
                primitives_of(function(built(running_rows, arrays, arrays[:1]), arrays, arrays[:1]))
            )
        )
    assert sizes[1] <= sizes[0] + 10


def test_addresses_and_branches_that_depend_on_the_data():
    x, order = normal((40, 64)), rng.integers(-9, 40, 40).astype("i4")
    expected = np.cumsum(np.where(order[:, None] >= 0, x[order], 0), 0, dtype="f4")
    check(running_rows, [x, order], [expected], 1e-5, native=True)


@pytest.mark.parametrize("is_computed", [False, True])
def test_bursts_and_gaps(is_computed):
    x, out, numbers = normal((12, 8)), normal((12, 8)), np.int32([3, 2, 1, 2])
    expected = out.copy()
    for burst in range(3):
        expected[4 * burst : 4 * burst + 2] = x[3 * burst : 3 * burst + 2]

    def body(t, held, a, b):
        t.data_move(b, a, 0, *(held if is_computed else numbers))

    check(in_ub(body), [numbers, x, out], [expected])


def test_a_last_block_may_pass_the_end_of_global_memory():
    def body(t, x, z):
        ub = t.Tensor("float16", (21,), UB, "ub")
        t.data_move(ub, x, 0, 1, 2, 0, 0)
        t.vec_muls(32, ub, ub, 2, 1, 8, 8)
        t.data_move(z, ub, 0, 1, 2, 0, 0)

    x = normal(21, "f2")
    check(body, [x], [x * 2], native=True)


def test_moves_of_bytes():
    def body(t, x, z):
        ub = t.Tensor("float32", (3, 8), UB, "ub")
        t.data_move_pad(ub, x, 3, 20, 0, 8)
        t.data_move_pad(z, ub, 3, 20, 0, 0)

    x = normal((3, 7))
    check(body, [x], [x[:, :5]])


def test_views_of_other_types_and_shapes():
    x = normal(16)

    def body(t, a, b):
        t.h_data_move(b, a.reinterpret_cast_to("uint8").reshape((8, 8))[:, 2:6])
        a.reinterpret_cast_to("int64")[1] = 0

    expected = [np.r_[x[:2], 0, 0, x[4:]].astype("f4"), x.view("u1").reshape(8, 8)[:, 2:6]]
    check(in_ub(body, 2), [x, np.zeros((8, 4), "u1")], expected, native=True)


def test_scalars_and_branches():
    def body(t, a, b):
        counts, small = (
            t.ScalarArray("int32", 3, init_value=0),
            t.Scalar("int8", init_value=a[0] + 200),
        )
        with t.for_range(1, a[0]) as i:
            with t.if_scope(tik.all(a[i] > 0, tik.negate(a[i] % 2 == 1))):
                counts[0].set_as(counts[0] + a[i] // 2)
            with t.elif_scope(tik.any(a[i] < -3, a[i] == 1)):
                counts[1] = counts[1] + a[i] / 2
            with t.else_scope():
                counts[a[i] * 0 + 2] = counts[2] + (1 << i)
        ones, root, rounded = t.Scalar("uint64"), t.Scalar("float32"), t.Scalar("int32")
        t.scalar_countbit1(ones, counts[2])
        t.scalar_sqrt(root, 30.0)
        t.scalar_conv("ceil", rounded, root)
        for at, value in enumerate([*counts, small, ones, rounded]):
            b[at] = value

    inputs = [np.int32([6, 8, -7, 3, 1, -2, 100, 100]), np.zeros(6, "i4")]
    check(in_ub(body), inputs, [np.int32([4, -3, 8 + 32, 206 - 256, 2, 6])], native=True)


def test_each_core_starts_from_what_came_before_the_loop():
    def body(t, x, z):
        ub = t.Tensor("float32", (8,), UB, "ub")
        t.h_data_move(ub, x)
        with t.for_range(0, 50, block_num=50) as core:
            t.h_add(ub, ub, 1.0)
            t.h_data_move(z[core, :], ub)

    x = normal(8)
    check(body, [x], [np.tile(x + 1, (50, 1))])


def test_atomic_additions_from_many_cores():
    x, t = normal((30, 8)), tik.Tik()
    rows, total = (
        t.Tensor("float32", x.shape, GM, "in0"),
        t.Tensor("float32", (8,), GM, "z", is_atomic_add=True),
    )
    with t.for_range(0, 30, block_num=30) as core:
        ub = t.Tensor("float32", (8,), UB, "ub")
        t.data_move(ub, rows[core, 0], 0, 1, 1, 0, 0)
        t.set_atomic_add(1)
        t.data_move(total, ub, 0, 1, 1, 0, 0)
        t.set_atomic_add(0)
    t.BuildCCE("total", [rows], [total])
    for (result,) in (debugged(t, [x]), interpreter.run(function(t, [x], [x[0]]), [x])):
        np.testing.assert_allclose(result, x.sum(0), 1e-5, 1e-5)


def test_input_scalars():
    t = tik.Tik()
    z, count = t.Tensor("int32", (8,), GM, "z", init_value=9), t.InputScalar("int32", "count")
    with t.for_range(0, count) as i:
        z[i] = i * count
    t.BuildCCE("fill", [], z, flowtable=[count])
    assert t.tikdb.start_debug({"count": 3}, False)[0].tolist() == [0, 3, 6, 9, 9, 9, 9, 9]


def columns(matrix):
    unit = 32 // matrix.itemsize
    return matrix.reshape(len(matrix), -1, unit).transpose(1, 0, 2).copy()


def loaded(t, tensor):
    copy = t.Tensor(tensor.dtype, tensor.shape, tik.scope_cbuf, "l1")
    t.data_move(copy, tensor, 0, 1, tensor.size * np.dtype(tensor.dtype).itemsize // 32, 0, 0)
    return copy


@pytest.mark.parametrize(("dtype", "wide"), [("float16", "float32"), ("int8", "int32")])
def test_matmul_accumulates_and_fixpipe_drops_the_padding(dtype, wide):
    a, b = (rng.integers(-5, 5, (rows, 64)).astype(dtype) for rows in (32, 48))
    bias = rng.integers(-9, 9, 48).astype(wide)

    def body(t, a, b, bias, z):
        a, b, bias = (loaded(t, each) for each in (a, b, bias))
        product = t.Tensor(wide, (3, 32, 16), tik.scope_cbuf_out, "product")
        t.matmul(product, a, b, 20, 64, 48)
        t.matmul(product, a, b, 20, 64, 48, init_l1out=False)
        t.fixpipe(z, product, 3, 40, 0, 0, {"bias": bias})

    expected = (2 * a[:20].astype(wide) @ b.T.astype(wide) + bias).reshape(20, 3, 16)
    check(body, [columns(a), columns(b), bias], [expected.transpose(1, 0, 2)], native=True)


def test_the_older_matrix_instructions():
    a, b = (rng.integers(-5, 5, shape).astype("f2") for shape in [(32, 48), (48, 32)])

    def tiles(matrix):
        return matrix.reshape(-1, 16, matrix.shape[1] // 16, 16).transpose(0, 2, 1, 3).copy()

    def body(t, a, b, z):
        left = t.Tensor("float16", a.shape, tik.scope_ca, "left")
        right = t.Tensor("float16", b.shape, tik.scope_cb, "right")
        product = t.Tensor("float32", z.shape, tik.scope_cc, "product")
        ub = t.Tensor("float32", z.shape, UB, "ub")
        t.load2dv1(left, loaded(t, a), 0, 6, 1, 0)
        t.load2dv1(right, loaded(t, b), 0, 6, 1, 0, True)
        t.mmad(product, left, right, 32, 48, 32, 0)
        t.data_move(ub, product, 0, 1, 4, 0, 0)
        t.h_data_move(z, ub)

    check(body, [tiles(a), tiles(b)], [tiles(a.astype("f4") @ b).transpose(1, 0, 2, 3)])


def test_convolution_and_its_patches():
    image, weight = (
        rng.integers(-3, 3, s).astype("f2") for s in [(2, 8, 4, 16), (2, 3, 3, 16, 16)]
    )
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2]

    def body(t, image, weight, z, patches):
        image, product = loaded(t, image), t.Tensor("float32", (1, 16, 16), tik.scope_cbuf_out, "p")
        t.conv2d(
            product, image, loaded(t, weight), image.shape, weight.shape, [2, 1], [1] * 4, [1, 1]
        )
        options = {"quantize_params": {"mode": "fp322fp16", "mode_param": None}, "relu": True}
        t.fixpipe(z, product, 1, 32, 0, 0, options)
        ub = t.Tensor("float16", patches.shape, UB, "ub")
        t.load3dv1(ub, image, [1] * 4, 8, 4, 0, 0, 0, -1, -1, 1, 2, 3, 3, 1, 1, 1, 0, 18)
        t.h_data_move(patches, ub)

    result = np.einsum("chwkij,cijok->hwo", windows.astype("f4"), weight).clip(0).astype("f2")
    check(body, [image, weight], [result, windows.transpose(0, 4, 5, 1, 2, 3)])


def test_a_stride_of_zero_repeats_a_tile():
    x = normal((16, 16), "f2")
    body = in_ub(lambda t, a, b: t.vec_trans(b, a, 3, 1, 0))
    check(body, [x, np.zeros((3, 16, 16), "f2")], [np.stack([x.T] * 3)])


def test_a_bias_spread_over_tiles():
    def body(t, bias, out):
        product = t.Tensor("float32", out.shape, tik.scope_cc, "product")
        t.broadcast_ub_to_l0c(product, bias, 1, 2, 0, 0)
        t.tensor_mov(out, product, "m", 1, 2, 0, 0)

    bias = normal((2, 1, 16))
    check(in_ub(body), [bias, np.zeros((2, 16, 16), "f4")], [bias.repeat(16, 1)])


def test_break_and_continue():
    def body(t, a, totals):
        with t.for_range(0, 8) as i:
            with t.for_range(0, 40) as j:
                with t.if_scope(j % 3 == 0):
                    t.tik_continue()
                with t.elif_scope(j > a[i]):
                    t.tik_break()
                totals[i] = totals[i] + j
            totals[i] = -totals[i]

    limits = np.int32([0, 1, 3, 4, 10, 39, 50, -1])
    expected = [-sum(j for j in range(min(each + 1, 40)) if j % 3) for each in limits]
    check(in_ub(body), [limits, np.zeros(8, "i4")], [np.int32(expected)], native=True)
