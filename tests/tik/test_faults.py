"""Each mistake is reported at the user's line."""

import linecache

import numpy as np
import pytest
from tik.kernels import UB, built, debugged, operator, running_rows

import lamina as lm
from lamina.compat import tik
from lamina.compat.tik.faults import KernelError, KernelWarning
from lamina.errors import LaminaError

X = np.ones(256, "f4")


def line_of(error):
    assert error.location.file == __file__
    return linecache.getline(*error.location)


def nested(t, **options):
    with t.for_range(0, 2, **options):
        t.Tensor("float32", (40000,), UB, "large")


def half(t, dtype="float16"):
    return t.Tensor(dtype, (128,), UB, "half")


def escaped(t, ub):
    with t.new_stmt_scope():
        inner = t.Tensor("float32", (64,), UB, "inner")
    t.vec_abs(64, ub, inner, 1, 8, 8)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t, gm, ub: t.vec_abs(65, ub, ub, 1, 8, 8), "mask is 65, but must be from 1 to 64"),
        (lambda t, gm, ub: t.vec_abs([1, 0], ub, ub, 1, 8, 8), "sets bit 64 of 64"),
        (lambda t, gm, ub: t.vec_abs([0, 0], ub, ub, 1, 8, 8), "sets no bit"),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub, 256, 0, 0), "repeat_times is 256"),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub, 0, 8, 8), "repeat_times is 0"),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub, 1, 256, 8), "dst_rep_stride is 256"),
        (lambda t, gm, ub: t.vec_abs(64, ub[4], ub, 1, 8, 8), "element 4, which is not on a 32"),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub, 5, 8, 8), "element 319 of ub, but it has 256"),
        (
            lambda t, gm, ub: t.vec_abs(64, ub, gm, 1, 8, 8),
            "in scope_gm, but must be in scope_ubuf",
        ),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub.reinterpret_cast_to("int32"), 1, 8, 8), "is int32"),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub, 1), "it takes mask, dst, src"),
        (lambda t, gm, ub: t.vec_abs(64, ub, X, 1, 8, 8), "must be a Tensor, not ndarray"),
        (lambda t, gm, ub: t.vec_abs(64, ub, ub, 1.5, 8, 8), "must be an integer"),
        (lambda t, gm, ub: t.vec_conv(64, "up", ub, ub, 1, 8, 8), "round_mode is 'up'"),
        (lambda t, gm, ub: t.data_move(ub, gm[8], 0, 1, 32, 0, 0), "element 263 of in0"),
        (lambda t, gm, ub: t.vec_dup(8, half(t, "int16"), 70000, 1, 8), "does not fit in int16"),
        (lambda t, gm, ub: t.data_move(gm, gm, 0, 1, 1, 0, 0), "must be in scope_ubuf or"),
        (lambda t, gm, ub: t.data_move(ub, gm, 0, 4096, 1, 0, 0), "nburst is 4096"),
        (lambda t, gm, ub: t.h_data_move(ub[:8], gm[:9]), r"\(8,\) against \(9,\)"),
        (lambda t, gm, ub: t.h_abs(ub.reshape((16, 16))[:2, 8:24], ub[:32]), "leaves its axis"),
        (lambda t, gm, ub: t.Scalar("float32", init_value=ub[256]), "no element 256"),
        (lambda t, gm, ub: t.Tensor("float32", (65536,), UB, "more"), "needs 263168 bytes"),
        (lambda t, gm, ub: t.Tensor("float33", (8,), UB, "odd"), "no dtype"),
        (lambda t, gm, ub: nested(t, thread_num=2), "needs 321024 bytes"),
        (lambda t, gm, ub: nested(t, block_num=3), "from 0 to block_num"),
        (lambda t, gm, ub: nested(t, block_num=2, thread_num=2), "both"),
        (lambda t, gm, ub: escaped(t, ub), "inner is used outside"),
        (lambda t, gm, ub: t.else_scope().__enter__(), "straight after"),
        (lambda t, gm, ub: bool(t.Scalar() > 0), "if_scope"),
        (lambda t, gm, ub: range(t.Scalar()), "for_range"),
        (lambda t, gm, ub: t.vec_ad, "nearest are vec_add"),
        (lambda t, gm, ub: sum([t.Scalar()] * 999), "operations deep"),
    ],
)
def test_rules_that_are_known_while_writing(mistake, message):
    with pytest.raises(LaminaError, match=message) as caught:
        built(lambda t, x, z: mistake(t, x, t.Tensor("float32", (256,), UB, "ub")), [X], [X])
    assert "t." in line_of(caught.value)


@pytest.mark.parametrize(
    ("doubtful", "message"),
    [
        (lambda t, ub: t.vec_abs(64, ub[8], ub, 2, 8, 8), "overlap in part of ub"),
        (lambda t, ub: t.vec_reduce_add(64, ub[128], ub, ub, 2, 8), "work_tensor is the source"),
        (lambda t, ub: t.vec_muls(64, ub, ub, 3e38, 2, 0, 0), "vec_muls: a result is too large"),
        (lambda t, ub: t.vec_conv(64, "", half(t), ub, 1, 4, 8), "vec_conv: a result is too large"),
    ],
)
def test_what_a_card_may_do_otherwise_gets_a_warning(doubtful, message):
    def body(t, x, z):
        ub = t.Tensor("float32", (256,), UB, "ub")
        t.data_move(ub, x, 0, 1, 32, 0, 0)
        t.vec_max(64, ub, ub, ub[64], 1, 8, 8, 8)
        doubtful(t, ub)
        t.data_move(z, ub, 0, 1, 32, 0, 0)

    with pytest.warns(KernelWarning, match=message) as caught:
        debugged(built(body, [X], [X]), [X * 1e5])
    assert [message in linecache.getline(w.filename, w.lineno) for w in caught] == [True]


def test_the_chip_decides_the_room():
    tik.Tik(tik.Dprofile("v100", "cloud")).Tensor("int8", (256 * 1024,), UB, "all")
    with pytest.raises(KernelError, match="Ascend310 has 253952"):
        tik.Tik(tik.Dprofile("v100", "mini")).Tensor("int8", (256 * 1024,), UB, "all")


def copy(trips=4, shift=0, local=0, load=8, pitch=64, cores=False):
    def body(t, x, z):
        with t.for_range(0, trips, block_num=trips if cores else 1) as i:
            ub = t.Tensor("float32", (128,), UB, "ub")
            t.data_move(ub[i * local], x[i * 64 + shift], 0, 1, load, 0, 0)  # load
            t.vec_adds(64, ub, ub, t.Scalar("float32", init_value=i), 1, 8, 8)  # compute
            t.data_move(z[i * pitch], ub, 0, 1, 8, 0, 0)  # store

    return body


RUN_TIME_FAULTS = [
    (copy(shift=8), "element 263 of in0", "# load"),
    (copy(local=4), "element 4, which is not on a 32-byte", "# load"),
    (copy(pitch=60, cores=True), "core 0 also writes element 60 of out0", "# store"),
    (copy(load=7), "32 of the 256 .* unwritten memory of ub", "# compute"),
]


@pytest.mark.parametrize(("body", "message", "mark"), RUN_TIME_FAULTS)
@pytest.mark.parametrize("wrap", [lambda f: f, lm.jit], ids=["eager", "jit"])
def test_an_operator_is_checked_before_it_runs(body, message, mark, wrap):
    with pytest.raises(KernelError, match=message) as caught:
        wrap(operator(body))(X)
    assert mark in line_of(caught.value)


def test_an_output_left_unwritten():
    with pytest.raises(KernelError, match=r"64 of the 256 .* from element 192, are never written"):
        operator(copy(trips=3))(X)
    with pytest.warns(KernelWarning, match="never written"):
        debugged(built(copy(trips=3), [X], [X]), [X])
    with pytest.raises(KernelError, match="never written"):
        debugged(built(copy(trips=0), [X], [X]), [X])


def test_a_fault_in_the_last_of_many_trips():
    with pytest.raises(KernelError, match="element 64007 of in0"):
        operator(copy(trips=1000, shift=8))(np.ones(1000 * 64, "f4"))


def test_unwritten_memory_as_an_address():
    def body(t, x, z):
        z[t.Scalar("int32", "index")] = 1.0

    with pytest.raises(KernelError, match="unwritten memory of index"):
        debugged(built(body, [X], [X]), [X])


def test_a_fault_that_depends_on_the_data():
    x, order, rows = np.ones((8, 64), "f4"), np.arange(8, dtype="i4"), operator(running_rows)
    assert rows(x, order).asnumpy()[7, 0] == 8
    with pytest.raises(KernelError, match="element 575 of in0, but it has 512"):
        rows(x, order + 1)
    with pytest.raises(LaminaError, match=r"(?s)x\[pick, 0\].*reaches element N of in0"):
        lm.jit(rows)(x, order + 1)


def test_a_core_cannot_rely_on_what_another_wrote():
    def body(t, x, z):
        with t.for_range(0, 2, block_num=2) as core:
            ub = t.Tensor("float32", (128,), UB, "ub")
            with t.if_scope(core == 0):
                t.data_move(ub, x, 0, 1, 16, 0, 0)
            with t.else_scope():
                t.data_move(ub, z, 0, 1, 16, 0, 0)
            t.data_move(z[core * 128], ub, 0, 1, 16, 0, 0)

    with pytest.raises(KernelError, match="from element 128, come from unwritten memory of out0"):
        operator(body)(X)
