"""Writes, aliases and state across branches and loops."""

import numpy as np
import pytest
from control_flow.checks import check, floats, library, line_of, refusal

import lamina as lm
import lamina.numpy as lnp
from lamina import nn

VECTORS = floats(1.1, 7.2, 3.3), floats(-1.2, -0.3, 0.4), floats(6.1, 2.2, -1.3)


def view_sees_a_write(x):
    a = x * 1
    b = a[0:1]
    a[0] = a[0] * 2
    if a[0] < 5:
        a[0] = a[1]
    return b


def alias_sees_a_write(x):
    v = library(x).zeros_like(x)
    w = v
    while w.sum() < 3:
        v[1] += abs(x[0])
    return (w * x).sum()


def alias_on_one_path(x):
    a, b = x * 2, x * 3
    chosen = a if x[0] > 0 else b
    chosen[1] = x[2]
    a[2] = 9
    return a * b + chosen


def argument_on_one_path(x):
    if x[0] > 2:
        x = x * 2
    x += 1
    return x * x


def fresh_aliases(x):
    if x[0] > 0:
        a = b = x * 2
    else:
        a, b = x * 3, x * 4
    a[0] = x[1]
    return a * b


def double_buffering(x):
    first = old = x * 1
    new = x * 0
    while abs(old).sum() < 40:
        new[:] = old * 1.7 + old[::-1]
        old, new = new, old
    return old + new * first


def row_views(x):
    table = library(x).stack([x, x * 2, x * x])
    i = 0
    while i < 3 and x[i] > 0:
        row = table[i]
        row[0] = x[i]
        table[i][1] *= 3
        table[:, i] += 1
        row *= row
        i += 1
    return table


def rows_of_a_long_loop(x):
    table = library(x).stack([x] * 20)
    for i, row in enumerate(table):
        row += table[i - 1] * 0.5
    return table


def insertion_sort(x):
    x = x * 1
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key
    return x * x[0]


def identity(x):
    y = x if x[0] > 0 else x * 2
    return y * 3 if y is x else y


@pytest.mark.parametrize(
    "function",
    [
        *(view_sees_a_write, alias_sees_a_write, alias_on_one_path, argument_on_one_path),
        *(fresh_aliases, double_buffering, row_views, rows_of_a_long_loop, insertion_sort),
        identity,
    ],
)
def test_program(function):
    check(function, *VECTORS)


def test_the_reported_view():
    @lm.jit
    def function(x):
        a = x * 1
        b = a[0:1]
        a[0] = 0
        if a[0] < 5:
            a[0] = 2
        return b

    assert function(lm.Tensor([1.0, 7.0])).tolist() == [2]


def test_augmented_assignment_to_a_scalar_argument():
    def collatz(n):
        steps, first = 0, n
        while n != 1:
            if n % 2 == 0:
                n //= 2
            else:
                n = 3 * n + 1
            steps += 1
        return steps, first + 0

    check(
        collatz, np.int32(12), np.int32(27), np.int32(1), np.int32(8), gradient=False, mapped=False
    )


def test_a_view_on_one_path_is_refused_at_the_write():
    def function(x):
        table = library(x).stack([x, x * 2])
        row = table[0] if x[0] > 0 else table[1]
        row[0] = 5
        return table

    error = refusal(function, VECTORS[0])
    assert error.location.line == line_of(function, "row[0] = 5")
    assert "table[0] if" in str(error) and "by index" in error.fix

    def rewritten(x):
        table = library(x).stack([x, x * 2])
        table[0 if x[0] > 0 else 1][0] = 5
        return table

    check(rewritten, *VECTORS)


def test_a_list_that_is_shared_on_one_path_is_refused():
    def function(x):
        a = [x]
        b = a if x[0] > 0 else [-x]
        b[0] = x * 2
        return a[0]

    assert "same list" in str(refusal(function, VECTORS[0]))


def test_writes_that_depend_on_which_memory_was_chosen_are_refused():
    def transposed(x):
        table = x[:, None] * x
        y = (table + 1).T if x[0] > 0 else table * 2
        y.reshape(9)[0] = 5
        return y

    def arrays(x):
        a, b = np.ones(3), np.zeros(3)
        chosen = a if x[0] > 0 else b
        chosen[0] = 5
        return x + a

    assert "view on only some paths" in refusal(transposed, VECTORS[0]).problem
    assert "same ndarray" in refusal(arrays, VECTORS[0]).problem


def test_a_list_of_one_variable_may_be_replaced_and_changed():
    def function(x):
        state = [x, 0]
        while abs(state[0]).sum() < 12:
            state[1] += 1
            state = [state[0] * 2, state[1]]
        state.append(x)
        return state[0] * state[1] + state[2]

    check(function, *VECTORS)


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = lm.Parameter(np.zeros(3, np.float32))
        self.calls, self.last = 0, lm.Tensor(np.zeros(3, np.float32))

    def construct(self, x):
        if x[0] > 0:
            self.calls += 1
            self.last = x * 2
            while self.total.sum() < x.sum() * self.calls:
                self.total += x
        return self.total + self.last + self.calls


def test_parameters_and_attributes_follow_the_path_taken():
    compiled = lm.jit(cell := Counter())
    total, last, calls = np.zeros(3, np.float32), 0, 0
    for x in VECTORS * 3:
        if x[0] > 0:
            calls, last = calls + 1, x * 2
            while total.sum() < x.sum() * calls:
                total += x
        np.testing.assert_allclose(compiled(lm.Tensor(x)), total + last + calls, rtol=1e-6)
        assert cell.calls == calls
    assert len(lm.recompile_reasons(compiled)) <= 2


SEEN = 0


def test_a_global_is_merged():
    @lm.jit
    def function(x):
        global SEEN
        if x > 0:
            SEEN += 1

    before = SEEN
    for value in 1.0, -1.0, 2.0, -1.0, 3.0:
        function(lm.Tensor(value))
    assert before + 3 == SEEN


def test_random_state_advances_only_on_the_path_taken():
    def function(x):
        while x.sum() < 4:
            if x[0] > 0:
                x = x + lnp.random.rand(3)
            x = x + 0.5
        return x + lnp.random.rand(3)

    results = []
    for form in function, lm.jit(function):
        lnp.random.seed(3)
        results.append([form(lm.Tensor(x)).asnumpy() for x in VECTORS])
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_what_is_read_in_a_branch_is_guarded():
    class Settings:
        scale = 1

    def scaled(x):
        return x * Settings.scale * getattr(Settings, "extra", 1)

    compiled = lm.jit(lambda x: scaled(x) if x > 0 else x)
    assert compiled(lm.Tensor(4.0)).item() == 4
    Settings.scale = 10
    assert compiled(lm.Tensor(4.0)).item() == 40
    Settings.extra = 2
    assert compiled(lm.Tensor(4.0)).item() == 80
