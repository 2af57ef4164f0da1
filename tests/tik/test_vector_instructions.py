"""Vector instructions, against NumPy and against loops over single elements."""

import numpy as np
import pytest
from tik.kernels import check, in_ub

rng = np.random.default_rng(0)


def normal(size, dtype="float32"):
    return rng.standard_normal(size).astype(dtype)


def address(start, block_stride, repeat_stride, repeat, lane, per_block):
    block, within = divmod(lane, per_block)
    return start + (repeat * repeat_stride + block * block_stride) * per_block + within


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.filterwarnings("ignore:.*overlap in part")
def test_masks_repeats_and_strides(seed):
    """All operands share one buffer, so that later repeats may read what earlier ones wrote."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(["float16", "float32", "int32"][seed % 3])
    per_block, lanes = 32 // dtype.itemsize, 256 // dtype.itemsize
    kind, is_computed = seed // 3 % 3, seed // 9 % 2
    repeats, count = int(rng.integers(1, 5)), int(rng.integers(1, lanes + 1))
    chosen = rng.random(lanes) < 0.5 if kind == 1 else np.arange(lanes) < count
    bits = sum(1 << lane for lane in range(lanes) if chosen[lane])
    total = (repeats - 1) * lanes + count
    operands = [
        (int(rng.integers(12)) * per_block, int(rng.integers(at == 0, 3)), int(rng.integers(10)))
        for at in range(3)
    ]
    memory = rng.integers(-9, 9, 64 * per_block).astype(dtype)
    expected = memory.copy()
    for repeat in range(repeats):
        before = expected.copy()
        for lane in range(lanes):
            if repeat * lanes + lane < total if kind == 2 else chosen[lane]:
                to, a, b = (address(*each, repeat, lane, per_block) for each in operands)
                expected[to] = before[a] - before[b]
    numbers = [count, bits >> 64, bits % 2**64, total, repeats, *np.transpose(operands).flat]
    table = np.array([int(each) for each in numbers], np.uint64)

    def body(t, held, ub):
        scalars = [t.Scalar("uint64", init_value=each) for each in held]
        count, high, low, total, repeats, *rest = scalars if is_computed else table.tolist()
        mask, mode = [count, [high, low], total][kind], "counter" if kind == 2 else "normal"
        t.vsub(mask, *(ub[start] for start in rest[:3]), repeats, *rest[3:], mask_mode=mode)

    check(in_ub(body), [table, memory], [expected], native=seed in (10, 15))


UNARY = {
    "abs": np.abs,
    "exp": np.exp,
    "ln": np.log,
    "rec": np.reciprocal,
    "relu": lambda x: x,
    "rsqrt": lambda x: x**-0.5,
    "sqrt": np.sqrt,
}
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
BINARY |= {"max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("name", UNARY)
def test_unary_forms(name):
    x = 0.5 + rng.random(128, np.float32)
    for body in (
        lambda t, a: getattr(t, f"vec_{name}")(64, a, a, 2, 8, 8),
        lambda t, a: getattr(t, f"v{name}")(64, a, a, 2, 1, 1, 8, 8),
        lambda t, a: getattr(t, f"h_{name}")(a, a),
    ):
        check(in_ub(body), [x], [UNARY[name](x)], 1e-6)


@pytest.mark.parametrize("name", BINARY)
def test_binary_forms(name):
    x, y = normal(128), normal(128)
    for body in (
        lambda t, a, b: getattr(t, f"vec_{name}")(64, b, a, b, 2, 8, 8, 8),
        lambda t, a, b: getattr(t, f"h_{name}")(b, a, b),
    ):
        check(in_ub(body), [x, y], [BINARY[name](x, y)], 1e-6)


def test_instructions_with_a_scalar_or_the_old_result():
    x, y, z = normal(64), normal(64), normal(64)
    for body, expected in [
        (lambda t, a, b, c: t.vec_adds(64, c, a, 1.5, 1, 8, 8), x + 1.5),
        (
            lambda t, a, b, c: t.vmuls(64, c, a, t.Scalar("float32", "s", b[3]), 1, 1, 1, 8, 8),
            x * y[3],
        ),
        (lambda t, a, b, c: t.vec_axpy(64, c, a, 2.0, 1, 8, 8), 2 * x + z),
        (lambda t, a, b, c: t.vmla(64, c, a, b, 1, 1, 1, 1, 8, 8, 8), x * y + z),
        (lambda t, a, b, c: t.vmadd(64, c, a, b, 1, 1, 1, 1, 8, 8, 8), x * z + y),
        (lambda t, a, b, c: t.vec_dup([0, 5], c, 7, 1, 8), np.r_[7, z[1], 7, z[3:]].astype("f4")),
    ]:
        check(in_ub(body), [x, y, z], [expected], 1e-6)


HALVES = [-2.5, -1.5, -0.5, -0.2, 0.5, 1.5, 2.5, 2.7]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("round", [-2, -2, 0, 0, 0, 2, 2, 3]),
        ("floor", [-3, -2, -1, -1, 0, 1, 2, 2]),
        ("ceil", [-2, -1, 0, 0, 1, 2, 3, 3]),
        ("to-zero", [-2, -1, 0, 0, 0, 1, 2, 2]),
        ("away-zero", [-3, -2, -1, 0, 1, 2, 3, 3]),
    ],
)
def test_rounding_to_integers(mode, expected):
    body = in_ub(lambda t, a, b: t.vec_conv(8, mode, b, a, 1, 8, 4))
    check(body, [np.float16(HALVES), np.zeros(8, "i4")], [np.int32(expected)])


@pytest.mark.parametrize("mode", ["", "floor", "ceil", "to-zero", "odd", "away-zero"])
def test_rounding_to_float16(mode):
    x = np.r_[normal(124), 1 + 2**-11, -1 - 2**-11, 0, 3].astype("f4")
    grid = np.sort(np.arange(0x7C00, dtype="u2").view("f2"))
    inward = grid[np.searchsorted(grid, np.abs(x), "right") - 1]
    outward = grid[np.searchsorted(grid, np.abs(x))]
    is_outward = {
        "floor": x < 0,
        "ceil": x > 0,
        "to-zero": False,
        "odd": inward.view("u2") % 2 == 0,
        "away-zero": outward - np.abs(x) <= np.abs(x) - inward,
    }.get(mode)
    expected = np.copysign(np.where(is_outward, outward, inward), x) if mode else x
    body = in_ub(lambda t, a, b: t.vec_conv(64, mode, b, a, 2, 4, 8))
    check(body, [x, np.zeros(128, "f2")], [expected.astype("f2")])


def test_conversions_saturate_and_scale():
    x = np.float16([-300, 300, 5] + [0] * 29)
    body = in_ub(lambda t, a, b: t.vec_conv(32, "", b, a, 1, 4, 8))
    check(body, [x, np.zeros(32, "i1")], [np.int8([-128, 127, 5] + [0] * 29)])
    body = in_ub(lambda t, a, b: t.vec_conv(16, "", b, a, 1, 4, 8, deqscale=0.5))
    check(body, [np.arange(16, dtype="i4"), np.zeros(16, "f2")], [np.arange(16, dtype="f2") / 2])


@pytest.mark.parametrize(
    ("name", "compare"),
    [("lt", np.less), ("le", np.less_equal), ("gt", np.greater), ("ge", np.greater_equal)],
)
def test_compare_and_select(name, compare):
    x, y = (rng.integers(0, 4, 256).astype("f2") for _ in "xy")
    flags = compare(x, y)

    def body(t, a, b, bits, out):
        getattr(t, f"vec_cmpv_{name}")(bits, a, b, 2, 8, 8)
        t.vec_sel(128, 2, out, bits, a, b, 2, 8, 8, 8)

    words = np.packbits(flags, bitorder="little").view("u2")
    inputs = [x, y, np.zeros(16, "u2"), np.zeros(256, "f2")]
    check(in_ub(body, 2), inputs, [words, np.where(flags, x, y)], native=name == "lt")


def test_select_modes_and_the_compare_register():
    x, y = normal(128), normal(128)

    def shared(t, a, b):
        t.vsel(64, 0, b, t.vcmp_eq(64, a, a, 1, 1), a, b, 1, 1, 1, 1)
        t.vsel(64, 0, b[64], t.vcmp_ne(64, a, a, 1, 1), a, b[64], 1, 1, 1, 1)

    check(in_ub(shared), [x, y], [np.r_[x[:64], y[64:]]])

    def with_scalar(t, bits, a):
        t.vcmpvs_gt(bits, a, 0.0, 2, 1, 8)
        t.vec_sel(64, 1, a, bits, a, -1.0, 2, 8, 8)

    check(in_ub(with_scalar), [np.zeros(2, "u8"), x], [np.where(x > 0, x, -1).astype("f4")])


def test_reductions():
    x, z = normal((4, 64)), np.zeros(128, "f4")
    part = x[:, :20]
    pairs = np.stack([part.max(1), part.argmax(1).astype("u4").view("f4")], 1)
    for body, values in [
        (lambda t, a, b: t.vcadd(20, b, a, 4, 1, 1, 8), part.sum(1)),
        (lambda t, a, b: t.vcmax(20, b, a, 4, 1, 1, 8), pairs),
        (lambda t, a, b: t.vcgmin(64, b, a, 4, 1, 1, 8), x.reshape(-1, 8).min(1)),
        (lambda t, a, b: t.vcgadd(12, b, a, 1, 1, 1, 8), [x[0, :8].sum(), x[0, 8:12].sum()]),
        (lambda t, a, b: t.vcpadd(64, b, a, 4, 1, 1, 8), x.reshape(-1, 2).sum(1)),
        (lambda t, a, b: t.vec_reduce_add(20, b, a, b[64], 4, 8), part.sum()),
        (lambda t, a, b: t.h_reduce_sum(b[:20], a[:, :20], 0), part.sum(0)),
        (lambda t, a, b: t.h_reduce_max(b[:4], a, -1), x.max(1)),
        (lambda t, a, b: t.h_reduce_min(b[0], a), x.min()),
    ]:
        flat = np.ravel(values)
        check(in_ub(body), [x, z], [np.r_[flat, z[flat.size :]].astype("f4")], 1e-5)


def test_positions_of_extremes_are_integer_bits():
    x = normal((3, 128), "f2")

    def body(t, a, b, positions):
        t.vec_reduce_min(128, b, a, b[16], 3, 8, cal_index=True)
        t.vcmax(128, b[2], a, 3, 1, 1, 8)
        t.h_data_move(positions, b.reinterpret_cast_to("uint16")[1:8:2])

    expected = np.uint16([x.argmin(), *x.argmax(1)])
    check(in_ub(body), [x, np.zeros(32, "f2"), np.zeros(4, "u2")], [expected], native=True)


def test_transposes():
    x = normal((2, 16, 16), "f2")
    check(in_ub(lambda t, a: t.vec_trans(a, a, 2, 1, 1)), [x], [x.transpose(0, 2, 1)])

    def body(t, a, b):
        rows, columns = [a[i, 0] for i in range(16)], [b[i, 0] for i in range(16)]
        t.vec_trans_scatter(False, False, columns, rows, 2, 16, 1)

    check(in_ub(body), [x.reshape(16, 32), np.zeros((32, 16), "f2")], [x.reshape(16, 32).T])


def test_gather_and_compaction():
    x, picks = normal(64), rng.integers(0, 64, 64).astype("i4")
    body = in_ub(lambda t, a, at, b: t.vgather(64, b, a, at, 1, 8))
    check(body, [x, picks * 4, np.zeros(64, "f4")], [x[picks]])

    def compact(t, a, bits, b):
        found = t.Scalar("uint32")
        t.vcmpvs_gt(bits, a, 0.0, 1, 1, 8)
        t.vreduce(50, b, a, bits, 1, 1, 8, 1, 0, found, "counter")
        b[63] = found

    kept = x[:50][x[:50] > 0]
    expected = np.r_[kept, np.zeros(63 - kept.size), kept.size].astype("f4")
    check(in_ub(compact), [x, np.zeros(8, "u4"), np.zeros(64, "f4")], [expected])
