"""Faulty kernels are refused at their line, in debug mode and outside it."""

import linecache
import warnings

import numpy
import pytest

import lamina as lm
import lamina.numpy as np
from lamina.errors import ArgumentError, DTypeError, LaminaError, NonFiniteError
from lamina.ir import TensorType
from lamina.transforms.staging import stage


def past_the_end(x, out):
    for t in lm.tiles(10, 4):
        out[t] = x[t.start + 1 : t.stop + 1]  # here


def before_the_start(x, out):
    for t in lm.tiles(10, 4):
        out[t] = x[t - 1]  # here


def stores_past_the_end(x, out):
    for t in lm.tiles(12, 4):
        out[t] = 1  # here


def reads_unwritten(x, out):
    for t in lm.tiles(10, 4):
        out[t] += x[t]  # here


def reads_empty_scratch(x, out):
    for t in lm.tiles(10, 4):
        scratch = np.empty(t.size)
        scratch[0] = 1
        out[t] = x[t] + scratch  # here


def leaves_the_edge(x, out):
    for t in lm.tiles(8, 4):
        out[t] = x[t]  # here


def leaves_gaps(x, out):
    for t in lm.tiles(10, 4):
        out[t.start : t.stop : 2] = 1  # here


def overlaps(x, out):
    for t in lm.tiles(9, 3):
        out[t.start : t.stop + 1] = 1  # here


def overlaps_in_an_inner_loop(x, out):
    for i in lm.tiles(10, 5):
        for k in lm.tiles(10, 2):
            out[i] = x[k].sum()  # here


def reads_its_neighbour(x, out):
    out[:] = x
    for t in lm.tiles(9, 3):
        before = out[t]  # here
        out[t + 1] = before


def writes_an_input(x, out):
    for t in lm.tiles(10, 4):
        x[t] = out[t] = 0  # here


def writes_a_view_of_an_input(x, out):
    x[:2][0] = 1  # here
    out[:] = x


def writes_a_copy(x, out):
    for t in lm.tiles(10, 4):
        out[t] = x[t]
        out[t][0] = 1  # here


def hoards(x, out):
    for t in lm.tiles(10, 4):
        large = x[t][:, None] * np.ones(1000)  # here
        out[t] = large.sum(axis=1)


FAULTS = {
    past_the_end: "out of bounds: tile 2 reaches element 10 along axis 0 of x",
    before_the_start: "out of bounds: tile 0 reaches element -1 along axis 0 of x",
    stores_past_the_end: "out of bounds: tile 2 reaches element 10 along axis 0 of out",
    reads_unwritten: "unwritten memory: tile 0 reads out[0]",
    reads_empty_scratch: "unwritten memory: tile 0 reads element [1]",
    leaves_the_edge: "left unwritten: no tile writes out[8]",
    leaves_gaps: "left unwritten: no tile writes out[1]",
    overlaps: "tile 0 and tile 1 both write out[3]",
    overlaps_in_an_inner_loop: "tile (0, 0) and tile (0, 1) both write out[0]",
    reads_its_neighbour: "tile 1 reads out[3], and tile 0 writes it",
    writes_an_input: "writes to x",
    writes_a_view_of_an_input: "writes to x",
    writes_a_copy: "gives a copy",
    hoards: "local memory exceeded: tile 0 holds 16,016 bytes",
}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("kernel", FAULTS)
def test_fault_is_reported_at_its_line(kernel, debug):
    operator = lm.custom_op(kernel, out=lambda x: x, debug=debug, local_bytes=4096)
    x = np.ones(10)
    with pytest.raises(LaminaError) as caught:
        operator(x)
    assert FAULTS[kernel] in str(caught.value)
    assert caught.value.location.quote().endswith("# here")
    assert x.tolist() == [1] * 10


def writes_on_one_side(x, out):
    for t in lm.tiles(10, 2):
        if x[t].sum() > 0:
            out[t] = x[t]  # here


def writes_half_on_the_other_side(x, out):
    out[:2] = 0
    for t in lm.tiles(8, 2):
        if x[t].sum() > 0:
            out[t + 2] = x[t]  # here
        else:
            out[t.start + 2] = 0


def writes_by_index(x, out):
    for t in lm.tiles(10, 4):
        out[(x[t] > 0).astype(lm.int32)] = 1  # here


def skips_single_elements(x, out):
    for i in range(10):
        if x[i] > 0:
            out[i] = 1  # here


@pytest.mark.parametrize(
    "kernel",
    [writes_on_one_side, writes_half_on_the_other_side, writes_by_index, skips_single_elements],
)
def test_writes_that_values_decide_get_a_warning(kernel):
    def cleared_first(x, out):
        out[...] = 0
        kernel(x, out)

    def traced(kernel):
        operator = lm.custom_op(kernel, out=lambda x: x)
        stage(lambda x: [operator(x)], [TensorType((10,), numpy.dtype("f4"))])

    with pytest.warns(UserWarning, match="values decide which elements of out") as caught:
        traced(kernel)
    assert [linecache.getline(w.filename, w.lineno)[-7:] for w in caught] == ["# here\n"]
    with warnings.catch_warnings(action="error"):
        traced(cleared_first)


@pytest.mark.parametrize("wide", [False, True])
def test_float16_overflow_names_the_tile_and_element(wide):
    @lm.custom_op(out=lambda x: x, debug=True)
    def square(x, out):
        for t in lm.tiles(10, 4):
            out[t] = (x[t].astype(lm.float32) if wide else x[t]) * x[t]  # here

    x = numpy.ones(10, numpy.float16)
    x[0] = numpy.inf
    assert square(x).tolist() == x.tolist()
    x[6] = 300
    with pytest.raises(NonFiniteError, match=r"overflow: in tile 1.* 90000 for element \[2\]") as e:
        square(x)
    assert e.value.location.quote().endswith("# here")


def test_debug_mode_runs_each_tile_in_python(capsys):
    @lm.custom_op(out=lambda x: x)
    def double(x, out):
        for t in lm.tiles(5, 2):
            print(t, x[t].asnumpy().tolist())
            out[t] = x[t] * 2

    lm.set_context(debug_kernels=True)
    try:
        for run in (double, lm.jit(double)):
            assert run(np.arange(5)).tolist() == [0, 2, 4, 6, 8]
            lines = capsys.readouterr().out.splitlines()
            assert lines == ["slice(0, 2) [0, 1]", "slice(2, 4) [2, 3]", "slice(4, 5) [4]"]
    finally:
        lm.set_context(debug_kernels=False)


def test_mistakes_in_a_definition_are_explained():
    def copy(x, out):
        out[:] = x

    with pytest.raises(ArgumentError, match="needs out="):
        lm.custom_op(copy)
    with pytest.raises(DTypeError, match=r"gave \(3,\)"):
        lm.custom_op(copy, out=lambda x: x.shape)(np.ones(3))
    with pytest.raises(ArgumentError, match="got 2 tensors"):
        lm.custom_op(copy, out=lambda x: x)(np.ones(3), np.ones(3))
    with pytest.raises(ArgumentError, match="2 outputs"):
        lm.custom_op(copy, out=lambda x: (x, x))(np.ones(3))
    with pytest.raises(DTypeError, match="returns a value"):
        lm.custom_op(lambda x, out: x, out=lambda x: x)(np.ones(3))
    with pytest.raises(ArgumentError, match="at least 1"):
        lm.tiles(10, 0)
