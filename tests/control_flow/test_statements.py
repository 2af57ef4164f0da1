"""Branches and loops on tensor values, against real NumPy: values, gradients and vmap."""
# ruff: noqa: RET503, C419

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from control_flow.checks import check, floats, library, op_names

import lamina as lm

SCALARS = 3.1, -2.3, 0.4, 7.7
VECTORS = floats(1.1, -2.2, 3.3), floats(-1.2, -0.3, 0.4), floats(4.1, 2.2, 1.3)


def early_return(x):
    if x > 1:
        return x * x
    y = x + 1
    if y < 0:
        return y * 3
    return y * y


def elif_chain(x):
    if x > 5:
        y = x
    elif x > 1:
        y = x * 2
    elif x > 0:
        y = x * x
    else:
        y = -x
    return y * y


def newton(a):
    a = abs(a)
    r = a
    while abs(r * r - a) > 1e-5:
        r = (r + a / r) / 2
    return r


def break_and_continue(x):
    total = 0
    for i in range(6):
        if x * i > 9:
            break
        if x + i < 0:
            continue
        total = total + x * i
    return total + x


def while_else(x):
    turns = 0
    while x < 6:
        x = x + 1.7
        turns += 1
        if turns == 3:
            break
    else:
        x = x * x
    return x * turns


def for_else(x):
    for k in (1, 2, 4):
        if x < k:
            found = x * k
            break
    else:
        found = -x
    return found


def return_from_nested_loops(x):
    y = x
    while y < 5:
        step = 0
        while step < 3:
            step += 1
            y = y + 0.45 + x * x / 16
            if 3.5 < y < 4.2:
                return y * step
    return -y


def endless_with_break(x):
    while True:
        y = x * x
        if y > 20:
            break
        x = x * 1.9
    return y


def zero_becomes_tensor(x):
    total, n = 0, x
    while n > 0:
        total += n * x
        n = n - 1
    return total + x


def none_becomes_tensor(x):
    best, n = None, abs(x)
    while n > 0:
        value = (n - 1.3) * (n - 1.3)
        if best is None or value < best:
            best = value
        n = n - 1
    return best


def none_with_known_entry(x):
    state, go = None, True
    while go:
        state = x if state is None else state * x
        go = 0.1 < abs(state) < 30
    return state


def bound_in_one_branch(x):
    if x > 1:
        y = x * x
    if x > 2:
        return y
    return x


def bound_in_the_loop_only(x):
    while x < 5:
        last = x * x
        x = x + 2
    return last


def temporaries_may_differ(x):
    if x > 1:
        parts = library(x).stack([x, x * x])
        y = parts.sum()
    else:
        parts = "unused"
        y = x
    return y


def python_numbers(x):
    scale, sign = 1, 1.0
    while x * x * scale < 50:
        scale *= 2
        sign = -sign
    return x * scale * sign


def containers(x):
    state = {"a": x, "b": [x * 2, 1]}
    while state["a"] < 5:
        state = {"a": state["a"] + 2, "b": [state["b"][0] * x, state["b"][1] + 1]}
    return state["b"][0] * state["b"][1]


@dataclass
class Point:
    x: object
    steps: int


def records(x):
    point = Point(x, 0)
    while point.x < 5:
        point = Point(point.x + 1 + x * x, point.steps + 1)
    if x > 1:
        point.steps += 10
    return point.x * point.steps


def entries_are_merged(x):
    table, items = {"kept": x}, [x, x]
    if x > 1:
        table["new"], items[0] = x * x, x * 3
        items.append(x)
    else:
        table["new"] = -x
        items.append(x * 5)
    return table["new"] + items[0] * items[2]


def fixed_loop_with_append(x):
    items = []
    for i in range(3):
        items.append(x * i if x > i else x * x)
    return library(x).stack(items).sum()


def recursion_with_a_limit(x, depth=4):
    if depth == 0 or x > 6:
        return x
    return recursion_with_a_limit(x * 1.5 + 1, depth - 1) * 2


def logic(x):
    inside = x > 0 and not x > 5
    y = x * x if inside or x < -2 else x
    return y if 0 < x < 1 else y * 2


def and_or_give_operands(x):
    clipped = x * (x > 1)
    return (clipped or x * x) + (clipped and x * 5)


def builtins_that_branch(x):
    values = [x, x * x - 3, 1 - x]
    chosen = max(values) + min(x, 2) + max(values, key=abs) + min(abs(v) for v in values)
    if any(v > 8 for v in values) or all([v < 1 for v in values]):
        chosen = chosen * 2
    return chosen * (2 if bool(x > 1) else 3)


def walrus(x):
    while (y := x * x) < 20:
        x = x * 2
    if x > 0 and (y := y + x) > 40:
        return y * 2
    return y


def shared_variable(x):
    total = x

    def add(value):
        nonlocal total
        if value > 0:
            total = total * value

    add(x)
    if x < 5:
        add(x * x)
    return total


def python_list_ends_the_loop(x):
    layers, i = [lambda v: v * 2, lambda v: v * v, lambda v: v + 1], 0
    while i < len(layers):
        x = layers[i](x)
        if x > 10:
            break
        i += 1
    return x


def counting_for_ever(x):
    for n in itertools.count(1):
        x = x * 1.5 + 2 * x / abs(x)
        if abs(x) > 40:
            return x * n


def chosen_text(x):
    mode = "square" if x > 1 else "negate"
    return x * x if mode == "square" else -x


def optional_result(x):
    def positive(v):
        if v > 0:
            return v * v

    found = positive(x)
    if found is None:
        return -x
    return found


def membership(x):
    turns = 0
    while x < 6:
        x, turns = x + 2, turns + 1
    return x * 2 if turns in (2, 3) else x


def matching(x, kind="square"):
    match kind:
        case "square":
            if x > 1:
                return x * x
        case _:
            return x
    return -x


@pytest.mark.parametrize(
    "function",
    [
        *(early_return, elif_chain, newton, break_and_continue, while_else, for_else),
        *(return_from_nested_loops, endless_with_break, zero_becomes_tensor, none_becomes_tensor),
        *(none_with_known_entry, bound_in_one_branch, bound_in_the_loop_only, python_numbers),
        *(temporaries_may_differ, containers, records, entries_are_merged, fixed_loop_with_append),
        *(recursion_with_a_limit, logic, and_or_give_operands, builtins_that_branch, walrus),
        *(shared_variable, python_list_ends_the_loop, counting_for_ever, chosen_text),
        *(optional_result, membership, matching),
    ],
)
def test_program(function):
    check(function, *SCALARS)


def test_square_root_and_its_gradient():
    def root(a):
        r = a
        while abs(r * r - a) > 1e-4:
            r = (r + a / r) / 2
        return r

    value, gradient = lm.jit(lm.value_and_grad(root))(lm.Tensor(4.0))
    np.testing.assert_allclose([value.item(), gradient.item()], [2, 0.25], rtol=1e-4)
    np.testing.assert_allclose(lm.grad(lm.jit(root))(lm.Tensor(4.0)), 0.25, rtol=1e-4)


def up_to(x, n):
    for i in range(n):
        x = x * 0.5 + i
    return x


def start_and_step(x, n):
    for i in range(n, -3, -2):
        x = x * 1.1 + i
    for i in reversed(range(1, 9, n + 2)):
        x = x * 0.9 - i
    return x


def indexed(x, n):
    out = library(x).zeros_like(x)
    for i, (j, value) in enumerate(zip(range(n), x, strict=False), start=1):
        out[j] = value * x[-i] * i
    return out


@pytest.mark.parametrize("function", [up_to, start_and_step, indexed])
def test_range_of_a_tensor(function):
    counts = np.int32(2), np.int32(0), np.int32(5)
    check(function, *zip(VECTORS, counts, strict=True))
    assert "while" in op_names(function, VECTORS[0], counts[0])


def test_step_of_zero():
    def function(x, n):
        for _ in range(0, 4, n):
            x = x * 2
        return x

    check(function, (1.5, np.int32(3)), (1.5, np.int32(0)))


def recurrence(x):
    h = x[0] * 0
    for row in x:
        h = h * 0.5 + row if h.sum() > 0 else h * row - row
    return h


def search(x):
    for at, row in enumerate(x):
        if row.sum() > 1.5:
            return row * at
    return x[0]


@pytest.mark.parametrize("function", [recurrence, search])
def test_loop_over_a_tensor_does_not_grow_with_its_length(function):
    random = np.random.default_rng(0)
    check(function, *random.normal(size=(2, 20, 2)).astype(np.float32))
    short, long = (op_names(function, np.ones((n, 2), np.float32)) for n in (50, 5000))
    assert short == long


def test_long_python_loops_are_rolled():
    def function(x):
        for i in range(100_000):
            x = x * 0.5 + i % 2
        return x

    assert len(op_names(function, 1.0)) < 40
    assert lm.jit(function)(lm.Tensor(1.0)).item() == pytest.approx(function(1.0))


def test_long_loops_that_need_python_are_unrolled():
    def function(x):
        rows, count, weights = [], 0, iter(range(100))
        for row in x:
            rows.append(row * 2)
        for row in x:
            rows[0], count = rows[0] + row, count + 1
        for row in x:
            rows[1] = rows[1] + row * next(weights)
        return library(x).stack(rows).reshape(count, 2)

    check(function, np.arange(40, dtype=np.float32).reshape(20, 2), mapped=False)


def test_loop_on_a_constant_tensor_is_not_unrolled_for_ever():
    def function(x):
        i = lm.Tensor(0)
        while i < 100_000:
            x, i = x + 1, i + 1
        return x

    assert len(op_names(function, 1.0)) < 1000
    assert lm.jit(function)(lm.Tensor(1.0)).item() == 100_001


def test_short_circuit_skips_an_index_that_is_out_of_range():
    def function(x):
        i = 0
        while i < 3 and x[i] > 0:
            i += 1
        return x * i

    check(function, *VECTORS)


def test_numbers_made_from_tensors():
    def function(x):
        n, y = int(x), x.item()
        assert isinstance(n, int) and isinstance(y, float)
        return x * n + float(x > 1) + y * float(x)

    check(function, *SCALARS, float("nan"), gradient=False)


def test_run_time_numbers_are_pythons():
    def function(x):
        n = 0
        while n < x:
            n += 1
        kind = 1 if type(n) is int else 2
        return x * (1 / n) + 2**-n + math.sqrt(n) + round(n / 2) + math.log(n) * kind + 3**n

    check(function, *SCALARS)


def test_an_int_that_outgrows_64_bits_is_an_error():
    @lm.jit
    def factorial(n):
        product = 1
        for k in range(1, n + 1):
            product *= k
        return product

    assert factorial(lm.Tensor(20)) == math.factorial(20)
    with pytest.raises(OverflowError, match="64 bits"):
        factorial(lm.Tensor(21))


def test_a_long_loop_keeps_pythons_large_ints():
    def function(x):
        for i in range(140):
            x = x + 1 / 2**i
        return x

    check(function, 1.5, gradient=False, mapped=False)


def test_conditions_that_python_knows_leave_no_branch():
    def function(x, flag=True):
        limit = lm.Tensor(3) * 2
        while flag and limit > 4:
            x, limit = (x * 2 if x.ndim == 1 else None), limit - 1
        return x

    names = op_names(function, VECTORS[0])
    assert not {"cond", "while", "select"} & set(names)


def test_float_arguments_do_not_recompile_a_loop():
    @lm.jit
    def halve(x, tolerance, rate):
        time = 0.0
        while time < rate:
            time += 0.25
        while x > tolerance:
            x = x * rate if rate < 0.6 else x / 2
        return x + time + math.sqrt(rate) * int(rate + 1)

    for tolerance, rate in (1.0, 0.5), (0.1, 0.25), (0.3, 0.9):
        expected = halve.__wrapped__(8.0, tolerance, rate)
        assert halve(lm.Tensor(8.0), tolerance, rate).item() == pytest.approx(expected)
    assert lm.recompile_reasons(halve) == []
