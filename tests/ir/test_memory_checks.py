"""The interpreter reports each misuse of memory, whatever numbers the memory holds."""

import numpy as np
import pytest
from stage_checks import cramped_target, traced

import lamina.numpy as lnp
from lamina import primitives as p
from lamina.compiler.pipeline import run_passes
from lamina.errors import VerificationError
from lamina.ir import Function, Region, TensorType, dtypes, shadow
from lamina.ir.interpreter import run
from lamina.primitives.memory import TILE_INDEX, local_bytes_needed
from lamina.source import Location

VECTOR = TensorType((8,), dtypes.INT32)
X = np.arange(8, dtype=np.int32)


class Program:
    """A planned function of one vector, with an arena of 128 bytes."""

    def __init__(self):
        self.body = Region()
        self.x = self.body.add_argument(VECTOR)
        self.arena = self.allocate(TensorType((128,), dtypes.UINT8))

    def allocate(self, type=VECTOR):
        return self.body.append(p.allocate, [], {"type": type}).result

    def buffer(self, name, offset, type=VECTOR, **block):
        attrs = {"offset": offset, "type": type, **block}
        value = self.body.append(p.buffer, [self.arena], attrs).result
        value.name = name
        return value

    def negate(self, source, output, line, tiles=4, size=2, step=2, shift=0, **attrs):
        """Each tile stores `size` elements at `index * step`, which it reads `shift` further on."""
        tile, place = Region(), Location("model.py", line)
        index, read, written = map(tile.add_argument, [TILE_INDEX, source.type, output.type])
        steps = {"steps": ((step,),)}
        loaded = tile.append(
            p.load, [read, index], {"sizes": (size,), "starts": (shift,), **steps}, place
        )
        negated = tile.append(p.negative, loaded.results, {}, place).result
        tile.append(p.store, [negated, written, index], {"starts": (0,), **steps}, place)
        attrs |= {"regions": (tile,), "grids": ((tiles,),), "parallel": False}
        self.body.append(p.tile_loop, [source, output], attrs, place)
        return output

    def run(self, result, observe=None):
        self.body.results = [result]
        return run(Function("f", self.body, output_names=("y",)), [X.copy()], observe)[0]

    def fault(self, result):
        with pytest.raises(VerificationError) as caught:
            self.run(result)
        return caught.value


def test_a_result_may_take_the_place_of_its_operand():
    f = Program()
    a = f.negate(f.x, f.buffer("a", 0), 1)
    b = f.negate(a, f.buffer("b", 0), 2)
    np.testing.assert_array_equal(f.run(f.negate(b, b, 3)), -X)


def test_a_read_of_unwritten_memory():
    f = Program()
    a = f.negate(f.x, f.buffer("a", 64), 1, tiles=3)
    error = f.fault(f.negate(a, f.allocate(), 2))
    assert error.location == Location("model.py", 2)
    assert "element [6] (byte 88) of buffer 'a' (int32 (8,), bytes 64 to 96)" in error.problem
    assert "unwritten memory (2 of the 2 elements)" in error.problem


def test_what_a_dead_buffer_left_counts_as_unwritten():
    f = Program()
    f.negate(f.x, f.buffer("dead", 0, block=0), 1)
    error = f.fault(f.negate(f.buffer("a", 0, block=1), f.allocate(), 2))
    assert "unwritten" in error.problem and "buffer 'dead'" in error.problem


def test_an_output_with_a_hole():
    f = Program()
    error = f.fault(f.negate(f.x, f.allocate(), 5, size=1))
    assert "output 'y'" in error.problem and "element [1] " in error.problem
    assert error.location == Location("model.py", 5)


@pytest.mark.parametrize("offset", [0, 28, 31])
@pytest.mark.parametrize("blocks", [({}, {}), ({"block": 0}, {"block": 1})])
def test_live_buffers_that_overlap_even_with_equal_numbers(offset, blocks):
    f = Program()
    a = f.negate(f.x, f.buffer("a", 0, **blocks[0]), 1)
    f.negate(f.x, f.buffer("b", offset, **blocks[1]), 2)
    error = f.fault(f.negate(a, f.allocate(), 3))
    assert f"element [{offset // 4}]" in error.problem and "overlap" in error.problem
    assert f"buffer 'b' (int32 (8,), bytes {offset} to {offset + 32})" in error.problem
    assert error.location.line == 3 and '"model.py", line 2' in error.cause


def test_a_buffer_with_no_block_may_be_a_view_of_another():
    f = Program()
    f.negate(f.x, f.buffer("a", 0), 1)
    half = f.buffer("half", 16, TensorType((2, 2), dtypes.INT32))
    np.testing.assert_array_equal(f.run(half), -X[4:].reshape(2, 2))


def test_ops_outside_tile_loops_are_checked_through_views():
    def summed(start):
        f = Program()
        a = f.negate(f.x, f.allocate(), 1, tiles=2)
        part = f.body.append(p.slice, [a], {"starts": (start,), "sizes": (2,), "steps": (2,)})
        return f, f.body.append(p.negative, part.results, {}).result

    np.testing.assert_array_equal(Program.run(*summed(1)), [1, 3])
    assert "negative reads element [1]" in Program.fault(*summed(2)).problem


def test_an_unwritten_condition():
    f = Program()
    flag = f.buffer("flag", 0, TensorType((), dtypes.BOOL))
    f.body.append(p.cond, [flag], {"regions": (Region(), Region())}, Location("model.py", 9))
    assert f.fault(f.x).location == Location("model.py", 9)


@pytest.mark.parametrize("into_argument", [False, True])
def test_two_tiles_write_one_element(into_argument):
    f = Program()
    source = f.negate(f.x, f.allocate(), 1)
    error = f.fault(f.negate(source, f.x if into_argument else f.allocate(), 2, tiles=3, size=3))
    assert "two tiles write element [2]" in error.problem
    assert "tile [0] of region 0 and tile [1] of region 0" in error.problem


def test_a_halo_cannot_be_written_in_place():
    """In this order of tiles the numbers would be right."""
    f = Program()
    a = f.negate(f.x, f.buffer("a", 0), 1)
    assert "depends on the tiles' order" in f.fault(f.negate(a, a, 2, tiles=3, shift=1)).problem


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_tile_that_leaves_its_buffer(shift):
    f = Program()
    error = f.fault(f.negate(f.x, f.allocate(), 4, shift=shift))
    assert "a load of shape (2,)" in error.problem and error.location.line == 4


def test_local_memory_overflow():
    def squared_sums(limit):
        f, tile = Program(), Region()
        read, written = map(tile.add_argument, [VECTOR, VECTOR])
        whole = {"starts": (0,), "steps": ()}
        x = tile.append(p.load, [read], {"sizes": (8,), **whole}).result
        sums = tile.append(p.cumsum, [x], {"axis": 0}).result
        tile.append(p.store, [tile.append(p.multiply, [sums, x], {}).result, written], whole)
        attrs = {"regions": (tile,), "grids": ((),), "parallel": False, "local_bytes": limit}
        output = f.allocate()
        f.body.append(p.tile_loop, [f.x, output], attrs, Location("model.py", 6))
        return f, output

    np.testing.assert_array_equal(Program.run(*squared_sums(32)), X.cumsum() * X)
    error = Program.fault(*squared_sums(31))
    assert "needs 32 bytes, and there are 31" in error.problem and error.location.line == 6


def test_local_bytes_are_the_peak_of_live_tiles():
    tile = Region()
    x = tile.add_argument(VECTOR)
    for _ in range(5):
        in_registers = tile.append(p.negative, [x], {}).result
        x = tile.append(p.cumsum, [in_registers], {"axis": 0}).result
    assert local_bytes_needed(tile) == 2 * 32


def test_the_planner_tells_unnamed_buffers_apart():
    x = np.ones((16, 16), np.float32)
    graph = traced(lambda x: (x @ x).T @ lnp.sort(x + 1) @ lnp.sort(x + 2), x)
    planned = run_passes(graph, cramped_target())["planned"]
    for op in planned.body.ops:
        if op.primitive is p.buffer:
            op.attrs = {**op.attrs, "offset": 0}
    with pytest.raises(VerificationError, match="overlap"):
        run(planned, [x])


def test_an_observer_sees_a_tile_loop_as_one_op():
    f, seen = Program(), []
    f.run(
        f.negate(f.x, f.allocate(), 1),
        lambda op, operands, _: seen.append((op.primitive.name, [x.copy() for x in operands])),
    )
    assert [name for name, _ in seen] == ["allocate", "allocate", "tile_loop"]
    np.testing.assert_array_equal(seen[-1][1], [X, -X])


def test_shadows_go_with_their_arrays():
    before, f = set(shadow.followed), Program()
    f.run(f.negate(f.x, f.buffer("a", 0), 1))
    assert set(shadow.followed) <= before
