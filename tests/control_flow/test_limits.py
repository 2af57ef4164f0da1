"""What static shapes cannot express. Each error's rewrite is run too."""
# ruff: noqa: SIM108

import numpy as np
import pytest
from control_flow.checks import check, floats, library, line_of, refusal

import lamina as lm
import lamina.numpy as lnp

VECTORS = floats(1.1, 2.2, 0.3), floats(-1.2, -0.3, 0.4)


def assert_names_lines(error, function, *texts):
    for text in texts:
        assert f"line {line_of(function, text)}" in str(error), text


def filled(x):
    out, count = library(x).zeros((8, 3), dtype=x.dtype), 0
    while abs(x).sum() < 20:
        out[count] = x
        count += 1
        x = x * 2
    return out.sum() * count


def test_a_tensor_that_grows():
    def function(x):
        out = x * 2
        while out.sum() < 20:
            out = lnp.concatenate([out, x])
        return out

    error = refusal(function, VECTORS[0])
    assert "out is a tensor of shape (3,)" in error.problem and "(6,)" in error.problem
    assert_names_lines(error, function, "out = x * 2", "concatenate")
    assert "out[count] = item" in error.fix
    check(filled, *VECTORS)


@pytest.mark.parametrize("in_loop", [True, False])
def test_append(in_loop):
    def looping(x):
        items = []
        while x.sum() < 20:
            items.append(x)
            x = x * 2
        return lnp.stack(items)

    def branching(x):
        items = []
        if x.sum() < 20:
            items.append(x)
        return len(items)

    function = looping if in_loop else branching
    error = refusal(function, VECTORS[0])
    assert "the length of items" in error.problem and "out[count] = item" in error.fix
    assert error.location.line == line_of(function, "append")
    assert_names_lines(error, function, "x.sum() < 20")


def test_branches_of_different_shape():
    def function(x):
        if x[0] > 0:
            y = x[:2]
        else:
            y = x
        return y.sum()

    error = refusal(function, VECTORS[0])
    assert error.problem.startswith("y is a tensor of shape (2,)")
    assert_names_lines(error, function, "y = x[:2]", "y = x\n", "y.sum()")
    assert "into both branches" in error.fix
    check(lambda x: x[:2].sum() if x[0] > 0 else x.sum(), *VECTORS)


def test_returns_of_different_dtype():
    def function(x):
        if x[0] > 0:
            return x, x * 2
        return x, x.astype("int32")

    error = refusal(function, VECTORS[0])
    assert error.problem.startswith("the result of function[1] is a tensor")
    assert_names_lines(error, function, "x * 2", "int32")
    assert ".astype('float32')" in error.fix
    check(lambda x: x * 2 if x[0] > 0 else x.astype("int32").astype(x.dtype), *VECTORS)


def test_a_dtype_that_changes_in_a_loop():
    def function(n):
        while n > 1:
            n = n / 2
        return n

    assert ".astype('float32')" in refusal(function, 9).fix
    check(lambda n: function(n.astype("float32")), np.int32(9), np.int32(0), gradient=False)


def test_a_number_that_cannot_take_the_tensors_shape():
    @lm.jit
    def function(x):
        y = x if x[0] > 0 else 1.0
        return lnp.sum(y)

    assert function(lm.Tensor(VECTORS[0])).item() == pytest.approx(3.6)
    with pytest.raises(TypeError, match=r"y is 1\.0 for these inputs"):
        function(lm.Tensor(VECTORS[1]))


def test_a_boolean_mask():
    error = refusal(lambda x: x[x > 0].sum(), VECTORS[0])
    assert "where(mask, x, 0)" in str(error)
    check(lambda x: library(x).where(x > 0, x, 0).sum(), *VECTORS)


def test_a_filtered_comprehension():
    assert "if test else 0" in refusal(lambda x: sum(v for v in x if v > 0), VECTORS[0]).fix
    check(lambda x: sum(v if v > 0 else 0 for v in x), *VECTORS)


def test_a_comprehension_over_a_traced_range():
    assert "`for` statement" in refusal(lambda n: [i * 2 for i in range(n)], 3).problem


def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


def test_recursion_on_a_tensor():
    error = refusal(fibonacci, 5)
    assert "fibonacci calls itself" in error.problem and "while loop" in error.fix
    assert_names_lines(error, fibonacci, "if n < 2", "n - 1")

    def rewritten(n):
        a, b = 0, 1
        while n > 0:
            a, b, n = b, a + b, n - 1
        return a

    assert lm.jit(rewritten)(lm.Tensor(10)) == fibonacci(10)


def test_an_attribute_that_exists_on_one_path():
    class Holder:
        pass

    holder = Holder()

    def function(x):
        if x > 0:
            holder.best = x
        return x

    error = refusal(function, 1.0)
    assert "holder.best" in error.problem and not hasattr(holder, "best")
    assert error.location.line == line_of(function, "holder.best")
    holder.best = lm.Tensor(0.0)
    for value in 2.0, -1.0:
        lm.jit(function)(lm.Tensor(value))
    assert holder.best.item() == 2


def changes_an_array(x):
    counts = np.zeros(2)
    if x > 0:
        counts[0] += 1
    return x + counts[0]


def changes_a_set(x):
    seen = set()
    if x > 0:
        seen.add(1)
    return x + len(seen)


def takes_from_an_iterator(x):
    numbers = (n * n for n in range(9))
    while x < 5:
        x = x + next(numbers)
    return x


def leaves_an_iterator(x):
    numbers = iter([1, 2, 3])
    for n in numbers:
        if x > n:
            break
    return x + sum(numbers)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (changes_an_array, "NumPy array counts"),
        (changes_a_set, "set seen"),
        (takes_from_an_iterator, "generator numbers"),
        (leaves_an_iterator, "used elsewhere"),
    ],
)
def test_python_state_that_cannot_be_merged(function, text):
    assert text in refusal(function, 1.0).problem


def test_a_mask_error_shows_where_the_mask_was_made():
    def positives(x):
        keep = x > 0
        return x[keep].sum()

    with pytest.raises(lm.errors.TraceError, match=r"(?s)keep = x > 0.*return x\[keep\]"):
        lm.jit(positives)(lm.Tensor([1.0, -1.0]))
