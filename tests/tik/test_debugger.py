import inspect
import io

import numpy as np
import pytest
from tik.kernels import UB, built, debugged

from lamina.compat.tik.faults import KernelError

X = np.arange(24, dtype="f4").reshape(3, 8)


def double(t, x, z, rows=3):
    ub = t.Tensor("float32", (8,), UB, "local")
    with t.for_range(0, rows) as i:
        t.data_move(ub, x[i, 0], 0, 1, 1, 0, 0)
        t.vec_muls(8, ub, ub, 2, 1, 8, 8)
        t.data_move(z[i, 0], ub, 0, 1, 1, 0, 0)


MULTIPLY = inspect.getsourcelines(double)[1] + 4


@pytest.fixture
def session(monkeypatch, capsys):
    def run(*commands, body=double):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{each}\n" for each in commands)))
        results = debugged(built(body, [X], [X]), [X], interactive=True)
        return results, [each.strip() for each in capsys.readouterr().out.split("[TIK]>")[1:]]

    return run


def test_breakpoints_and_printing(session):
    prints = ["p i", "print ub[1] + rows", "p x[2, 1:3]", "p local[0]", "p x.shape"]
    commands = [f"b test_debugger.py:{MULTIPLY}", "c", "continue", *prints, "n", "p ub[1]"]
    (result,), answers = session(*commands, "disable 1", "c")
    assert answers[0].startswith("Breakpoint 1") and "vec_muls" in answers[1]
    assert answers[3:8] == ["1", "12.0", "[17. 18.]", "8.0", "(3, 8)"]
    assert "z[i, 0]" in answers[8] and answers[9] == "18.0"
    np.testing.assert_array_equal(result, 2 * X)


def test_looking_around_and_quitting(session):
    results, answers = session("next", "w", "l", "b 1", "b", "fly", "p i", "q")
    assert "for_range" in answers[1] and "->     with t.for_range" in answers[2]
    assert "no TIK statement" in answers[3] and "no breakpoints" in answers[4]
    assert "no command 'fly'" in answers[5] and "no i here" in answers[6]
    assert results == []


@pytest.mark.parametrize(
    "text", ["print(1)", "x.__class__", "9 ** 9 ** 9", "'a' * 9", "x[99]", "1 +", "1 // 0", "ub"]
)
def test_print_runs_no_code(session, text):
    assert session(f"p {text}", "q")[1][0].startswith("cannot evaluate")


def test_the_end_of_the_input_lets_the_kernel_finish(session):
    np.testing.assert_array_equal(session()[0][0], 2 * X)


def test_a_fault_opens_the_prompt(session, capsys):
    with pytest.raises(KernelError, match="element 31"):
        session("c", "p i", "c", "q", body=lambda t, x, z: double(t, x, z, rows=4))
    assert "[TIK]> 3\n[TIK]> the kernel has failed" in capsys.readouterr().out


def test_debug_print(capsys):
    def body(t, x, z):
        with t.for_range(0, 2) as i:  # noqa: F841
            t.tikdb.debug_print("x[i, 1] * 2")
        double(t, x, z)

    debugged(built(body, [X], [X]), [X])
    assert capsys.readouterr().out.split() == ["2.0", "18.0"]


@pytest.mark.parametrize(
    ("feed", "message"),
    [({"x": X}, r"inputs are \['in0'\]"), ({"in0": X[0]}, "fed float32"), ({"in0": X > 0}, "bool")],
)
def test_a_wrong_feed(feed, message):
    with pytest.raises(KernelError, match=message):
        built(double, [X], [X]).tikdb.start_debug(feed, interactive=False)
