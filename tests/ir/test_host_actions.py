"""`print`, `assert` and `raise` do from a stage's file what they do in eager mode."""

import collections
import io
import sys
import warnings

import numpy as np
import pytest

import lamina as lm
from lamina.errors import FileError, LaminaError
from lamina.formats import mlir
from lamina.ir.printer import to_mlir

X = np.array([1.5, -2.0], np.float32)
Pair = collections.namedtuple("Pair", "first second")


def from_file(function, folder, stage="planned", edit=lambda text: text):
    path = folder / "stage.mlir"
    mlir.write(lm.compile(function, lm.Tensor(X)).stages[stage].function, path, stage)
    path.write_text(edit(path.read_text()))
    return lm.load(path)


def talk(x):
    total = x.sum()
    print('é\n"', x, [x, 2, None], {"k": (total,)}, sep=" | ", end="!\n")
    print(f"{total:8.3f} {x!r} {float(total)} {x.dtype}", file=sys.stderr)
    print("%s %.2f %d %d" % (x.dtype, total, np.int8(3), 2**70))  # noqa: UP031
    print("{} {n:.1f}".format(x, n=total) + ", ".join([str(x), "end"]))  # noqa: UP032
    print("large" if total > 0 else "small")
    print("no values")
    return x


@pytest.mark.parametrize("stage", ["graph", "subnets", "planned"])
def test_printing(stage, tmp_path, capsys):
    talk(lm.Tensor(X))
    expected = capsys.readouterr()
    model = from_file(talk, tmp_path, stage)
    model(X)
    assert capsys.readouterr() == expected
    if stage != "planned":
        lm.jit(model)(lm.Tensor(X))
        assert capsys.readouterr() == expected


class TooLargeError(ValueError):
    pass


def guarded(x):
    assert x[0] > 0, f"the first is {x[0]:.1f}"
    assert x[1] != 0
    if x[1] > 100:
        raise TooLargeError("past", 100)
    if x[1] > 10:
        warnings.warn("rather large", RuntimeWarning, stacklevel=1)
    return x * int(x[0])


@pytest.mark.parametrize("stage", ["graph", "planned"])
def test_errors_keep_their_kind_message_and_line(stage, tmp_path):
    model, first = from_file(guarded, tmp_path, stage), guarded.__code__.co_firstlineno
    np.testing.assert_array_equal(model(X), X)
    for values, kind, text in [
        ([-3, 1], AssertionError, rf"(?s)the first is -3\.0.*line {first + 1}$"),
        ([1, 0], AssertionError, rf"line {first + 2}$"),
        ([1, 200], ValueError, rf"(?s)TooLargeError: \('past', 100\).*line {first + 4}$"),
        ([1e30, 1], OverflowError, rf"(?s)beyond 2\*\*63.*line {first + 7}\b"),
    ]:
        with pytest.raises(kind, match=text) as caught:
            model(np.float32(values))
        assert isinstance(caught.value, LaminaError)
    with pytest.warns(RuntimeWarning, match="rather large"):
        model(np.float32([1, 20]))


def test_actions_read_back_to_the_same_text(tmp_path):
    for function in (talk, guarded):
        text, weights = to_mlir(lm.compile(function, lm.Tensor(X)).stages["graph"].function)
        assert to_mlir(mlir.from_text(text, weights, tmp_path)[0])[0] == text


LOG = io.StringIO()


def logged(x):
    print(x, file=LOG)
    return x


def paired(x):
    print(Pair(x, x))
    return x


@pytest.mark.parametrize("function", [logged, paired])
def test_a_call_that_needs_the_users_objects_is_refused_at_its_line(function, tmp_path):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(FileError, match=rf"a file cannot hold.*test_host_actions.py, line {line}"):
        from_file(function, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"repr"', '"eval"', "is no action"),
        ('["tensor"]', '["add", ["tensor"], ["tensor"]]', "shows 2 values"),
        ('"stdout"', '"out.txt"', "action fails"),
        ('["repr", ["tensor"]]', '["format", 1, "999999999"]', "9,999"),
        (
            '["repr", ["tensor"]]',
            '["fill", "{0.__class__}", ["tuple", 1], unit]',
            "reads an attribute",
        ),
    ],
)
def test_an_edited_action(old, new, message, tmp_path):
    def show(x):
        print(repr(x))
        return x

    with pytest.raises(LaminaError, match=message):
        from_file(show, tmp_path, "graph", lambda text: text.replace(old, new))(X)
