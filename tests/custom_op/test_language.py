"""Each form of the tile language gives NumPy's result: compiled, in debug mode and derived."""

import numpy
import pytest

import lamina as lm
import lamina.numpy as np

N, M = 37, 11
RANDOM = numpy.random.default_rng(7)
X = RANDOM.standard_normal((N, M)).astype(numpy.float32)
TABLE = RANDOM.standard_normal((N, M)).astype(numpy.float32)
ORDER = RANDOM.permutation(N)
CASES = {}


def case(expected, loops=1):
    """`loops` is how many tile loops the `groups` stage has, where that is promised."""

    def add(kernel):
        CASES[kernel.__name__] = kernel, numpy.asarray(expected, numpy.float32), loops
        return kernel

    return add


@case(X * 2)
def two_axes(x, out):
    for i, j in lm.tiles(x.shape, (8, 4)):
        out[i, j] = x[i, j] * 2


@case(X - X.mean(1, keepdims=True))
def nested(x, out):
    for i in lm.tiles(N, 8):
        mean = x[i, :].mean(axis=1)
        for j in lm.tiles(M, 4):
            out[i, j] = x[i, j] - mean[:, None]


@case(X.T)
def transposed(x, out):
    for i, j in lm.tiles(x.shape, 4):
        out[j, i] = x[i, j].T


@case(X[::-1])
def backwards(x, out):
    for t in lm.tiles(N, 8):
        out[N - t.stop : N - t.start] = x[t][::-1]


@case(X[:, 3, None] * X[None, 2, :])
def ints_and_none(x, out):
    for t in lm.tiles(N, 8):
        out[t, ...] = x[t, 3, None] * x[None, 2]


@case(X[:-2] + X[1:-1] + X[2:])
def halo(x, out):
    for t in lm.tiles(N - 2, 8):
        wide = x[t.start : t.stop + 2]
        out[t] = wide[:-2] + x[t.start + 1 : t.stop + 1] + x[t + 2]


@case([X[max(i - 1, 0) : i + 2].sum(0) for i in range(N)])
def clipped_halo(x, out):
    for t in lm.tiles(N, 4):
        low, high = max(t.start - 1, 0), min(t.stop + 1, N)
        wide = np.pad(x[low:high], ((int(t.start == 0), int(t.stop == N)), (0, 0)))
        out[t] = wide[:-2] + wide[1:-1] + wide[2:]


@case(numpy.concatenate([X[:1], X[2:] - X[:-2], X[-1:]]), loops=None)
def edges_outside_the_loop(x, out):
    out[0], out[-1] = x[0], x[-1]
    for t in lm.tiles(N - 2, 8):
        out[t.start + 1 : t.stop + 1] = x[t.start + 2 : t.stop + 2] - x[t]


@case(numpy.tril(X))
def masked(x, out):
    for i, j in lm.tiles(x.shape, (8, 4)):
        rows, columns = np.arange(i.start, i.stop), j.start + np.arange(j.size)
        out[i, j] = np.where(rows[:, None] >= columns, x[i, j], 0)


@case(X + (numpy.arange(N) // 8)[:, None] + (numpy.arange(N) // 8 * 4)[:, None])
def position_as_a_number(x, out):
    for t in lm.tiles(N, 8):
        out[t] = x[t] + t.index + t.start * 0.5


@case(X @ X.T)
def accumulator_over_range(x, out):
    for i, j in lm.tiles((N, N), (16, 16)):
        total = np.zeros((i.size, j.size))
        for k in range(0, M, 4):
            total += x[i, k : k + 4] @ x[j, k : k + 4].T
        out[i, j] = total


@case(X @ X[:M])
def accumulator_in_the_output(x, out):
    for i in lm.tiles(N, 16):
        for j in lm.tiles(M, 8):
            out[i, j] = np.zeros_like(out[i, j])
            for k in lm.tiles(M, 2):
                out[i, j] += x[i, k] @ x[k, j]


@case(X.sum(1), loops=None)
def zeroed_then_added(x, out):
    out[:] = 0
    for i in lm.tiles(N, 8):
        for k in lm.tiles(M, 2):
            out[i] += x[i, k].sum(axis=1)


@case(X.cumsum(1))
def running_state(x, out):
    for i in lm.tiles(N, 8):
        carry = np.zeros((i.size, 1))
        for k in lm.tiles(M, 2):
            part = x[i, k].cumsum(axis=1) + carry
            out[i, k], carry = part, part[:, -1:]


@case(X.cumsum(0))
def bound_from_the_tile(x, out):
    for i in lm.tiles(N, 16):
        total = 0
        for k in range(0, i.stop, 16):
            seen = np.arange(i.start, i.stop)[:, None] >= k + np.arange(x[k : k + 16].shape[0])
            total = total + seen.astype(x.dtype) @ x[k : k + 16]
        out[i] = total


@case(X.cumsum(0))
def tiles_up_to_the_tile(x, out):
    for i in lm.tiles(N, 16):
        total = np.zeros((i.size, M))
        for k in lm.tiles(i.stop, 12):
            seen = np.arange(i.start, i.stop)[:, None] >= np.arange(k.start, k.stop)
            total += seen.astype(x.dtype) @ x[k]
        out[i] = total


@case(X.sum(), loops=None)
def state_in_the_outermost_loop(x, out):
    total = 0
    for t in lm.tiles(N, 8):
        total += x[t].sum()
    out[...] = total


@case([X[at : at + 4].sum() for at in range(0, N, 4)], loops=None)
def enumerated(x, out):
    for number, t in enumerate(lm.tiles(N, 4)):
        out[number] = x[t].sum()


@case(numpy.where(numpy.arange(N)[:, None] // 4 == 5, 0, X), loops=None)
def counted_by_python(x, out):
    count = 0
    for t in lm.tiles(N, 4):
        out[t] = 0 if count == 5 else x[t]
        count += 1  # noqa: SIM113


@case(numpy.where(numpy.arange(N)[:, None] < 8, X, -X), loops=None)
def left_early(x, out):
    out[...] = -x
    for t in lm.tiles(N, 4):
        if t.start >= 8:
            break
        out[t] = x[t]


@case(X / abs(X).max(), loops=None)
def scratch_between_loops(x, out):
    peaks = np.zeros(len(lm.tiles(N, 8)))
    for t in lm.tiles(N, 8):
        peaks[t.index] = abs(x[t]).max()
    peak = peaks.max()
    for t in lm.tiles(N, 5):
        out[t] = x[t] / peak


@case(X * 2 + 1, loops=2)
def two_loops(x, out):
    for t in lm.tiles(N, 8):
        out[t] = x[t] * 2
    for t in lm.tiles(M, 3):
        out[:, t] += 1


@case(numpy.stack([X.min(1), X.max(1), X.argmax(1)], 1))
def local_scratch(x, out):
    for t in lm.tiles(N, 8):
        found = np.empty((t.size, 3))
        found[:, 0], found[:, 1], found[:, 2] = x[t].min(1), x[t].max(1), x[t].argmax(1)
        out[t] = found


@case(numpy.where(numpy.arange(M) % 2, -X, X))
def interleaved(x, out):
    for t in lm.tiles(N, 8):
        out[t, 0::2] = x[t, 0::2]
        out[t, 1::2] = -x[t, 1::2]


@case(numpy.where(numpy.arange(M) == 2, 0, X))
def overwritten_in_part(x, out):
    for t in lm.tiles(N, 8):
        out[t, 1:4] = 5
        out[t] = x[t]
        out[t, 2] = 0


@case(numpy.concatenate([p if p.sum() > 0 else p * p for p in numpy.split(X, range(4, N, 4))]))
def branch_on_values(x, out):
    for t in lm.tiles(N, 4):
        if x[t].sum() > 0:
            out[t] = x[t]
        else:
            out[t, :3] = x[t, :3] ** 2
            out[t, 3:] = x[t, 3:] ** 2


@case(numpy.where(numpy.arange(N)[:, None] // 4 == numpy.arange(M) // 4, X, 0))
def branch_on_position(x, out):
    for i, j in lm.tiles(x.shape, 4):
        if i.start == j.start:
            out[i, j] = x[i, j]
        else:
            out[i, j] = 0


@case(numpy.maximum(X[:, 0], 0))
def element_by_element(x, out):
    for t in lm.tiles(N, 3):
        for row in range(t.start, t.stop):
            out[row] = x[row, 0] if x[row, 0] > 0 else 0.0


@case(X + TABLE + TABLE[0])
def captured(x, out):
    for t in lm.tiles(N, 8):
        out[t] = x[t] + np.asarray(TABLE)[t] + TABLE[0]


@case(X[ORDER])
def gathered(x, out):
    for t in lm.tiles(N, 8):
        out[t] = x[np.asarray(ORDER)[t]]


@case(X[numpy.argsort(ORDER)], loops=None)
def scattered(x, out):
    for t in lm.tiles(N, 8):
        out[np.asarray(ORDER)[t]] = x[t]


@case(numpy.sort(X), loops=None)
def on_the_host(x, out):
    for t in lm.tiles(N, 8):
        out[t] = np.sort(x[t])


@case(X.reshape(-1) + 1)
def view_of_an_input(x, out):
    for t in lm.tiles(x.size, 64):
        tile = x.reshape(-1)[t]
        tile += 1
        out[t] = tile


@case(X + numpy.arange(M))
def range_around_tiles(x, out):
    for column in range(M):
        for t in lm.tiles(N, 8):
            out[t, column] = x[t, column] + column


@case(X.cumsum(1), loops=None)
def steps_around_tiles(x, out):
    out[:, 0] = x[:, 0]
    for column in range(1, M):
        for t in lm.tiles(N, 32):
            out[t, column] = out[t, column - 1] + x[t, column]


@case(numpy.where(numpy.arange(N)[:, None] % 8, X * 2, 1))
def write_through_a_local_view(x, out):
    for t in lm.tiles(N, 8):
        rows = x[t] * 2
        for c in lm.tiles(M, 3):
            rows[:, c][0] = 1
        out[t] = rows


@case(numpy.where(X[:, :1] > 0, X * 2, X - 1))
def output_read_in_a_branch(x, out):
    for t in lm.tiles(N, 1):
        out[t] = x[t]
        if x[t.start, 0] > 0:
            kept = out[t]
            out[t] += kept
        else:
            kept = out[t] - 1
        if x[t.start, 0] <= 0:
            out[t] = kept


@case(numpy.exp(X))
def no_loop(x, out):
    out[:] = np.exp(x)


def swaps_tensors(x, out):
    front, back = x, -x
    for t in lm.tiles(12, 2):
        out[t] = front[t]
        front, back = back, front


def replaces_a_tensor(x, out):
    source, later = x[:2], x[2:4]
    for t in lm.tiles(12, 2):
        out[t] = source
        source = later


def swaps_between_steps(x, out):
    pair = (x, x * 2)
    for step in range(3):
        for t in lm.tiles(4, 2):
            out[t + 4 * step] = pair[0][t]
        pair = pair[::-1]


def counts_in_a_dict(x, out):
    state = {"turns": 0}
    for t in lm.tiles(12, 2):
        state["turns"] += 1
        out[t] = x[t] * (state["turns"] // 4)


def counts_in_an_array(x, out):
    turns = numpy.zeros(1, int)
    for t in lm.tiles(12, 2):
        turns += 1
        out[t] = x[t] * int(turns[0] // 4)


def draws_from_an_iterator(x, out):
    factors = iter([1, 1, 1, 2, 2, 2])
    for t in lm.tiles(12, 2):
        out[t] = x[t] * next(factors)


def counts_tiles_that_all_differ(x, out):
    turns = 0
    for i, j in lm.tiles((2, 6), (1, 4)):
        turns += 2
        out[j + 6 * int(i.start)] = x[j] * turns


def sets_a_number_for_each_row(x, out):
    for i, j in lm.tiles((3, 4), 1):
        if j.index == 0:
            factor = int(i.index)
        out[j + 4 * i.start] = x[j] * factor


@pytest.mark.parametrize(
    "kernel",
    [
        sets_a_number_for_each_row,
        swaps_tensors,
        replaces_a_tensor,
        swaps_between_steps,
        counts_in_a_dict,
        counts_in_an_array,
        draws_from_an_iterator,
        counts_tiles_that_all_differ,
    ],
)
def test_state_in_python_reaches_the_next_tile(kernel):
    x = np.arange(1.0, 13)
    found = lm.compile(lm.custom_op(kernel, out=x), x).stages["graph"].run(x)
    assert found.tolist() == lm.custom_op(kernel, out=x, debug=True)(x).tolist()


@pytest.mark.parametrize("name", CASES)
def test_kernel_matches_numpy(name, recwarn):
    kernel, expected, loops = CASES[name]
    x = lm.Tensor(X)
    program = lm.compile(lm.custom_op(kernel, out=expected), x)
    debugged = lm.custom_op(kernel, out=expected, debug=True)(x)
    interpreted = [program.stages[stage].run(x) for stage in ("graph", "planned")]
    for result in (program(x), debugged, *interpreted):
        assert result.shape == expected.shape
        numpy.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-5, atol=1e-5)
    assert ["values decide" in str(each.message) for each in recwarn] == [True] * (
        name == "scattered"
    )
    if loops is not None:
        assert str(program.stages["groups"]).count('"lamina.tile_loop"') == loops
        assert name == "no_loop" or "lamina.tiles" in str(program.stages["simplified"])
