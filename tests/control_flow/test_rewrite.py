"""The rewrite keeps the rest of Python as it is, and runs only the code that is really loaded."""
# ruff: noqa: RET503, RET504, F821

import functools
import importlib.util
import linecache
import traceback

import pytest
from control_flow.checks import check, line_of, refusal

import lamina as lm
from lamina import nn

SCALARS = 3.1, -2.3


class Base:
    def apply(self, x):
        return x * x if x > 0 else x


class Derived(Base):
    __scale = 3

    def apply(self, x):
        __local = 2
        if x < 5:
            __local += 1
            x = super().apply(x) * self.__scale
        return x * __local

    def __call__(self, x, *more, shift=1, **named):
        return self.apply(x) + shift if x > 1 else self.helper(x) * self.twice(x)

    @staticmethod
    def helper(x):
        return -x if x < 0 else x

    @classmethod
    def twice(cls, x):
        return cls.helper(x) * cls.__scale


class Clipped:
    def __init__(self, x):
        self.value = x if x < 1 else x / 2


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        return result * 2 if result > 0 else result

    return wrapper


@doubled
@doubled
def decorated(x, power=lambda v: v * v if v > 0 else v, *, shift=0.5):
    """A docstring."""
    y: float = power(x)
    return y + shift


def generator(x):
    for i in range(3):
        if x > i:
            x = x * 2
        sent = yield x
        if sent is None and i == 1:
            continue
        yield -x if x > 0 else x
    return x


def uses_a_generator(x):
    return sum(generator(x))


def comprehensions(x):
    table = {k: (last := x * k) if x > 0 else (last := x) for k in (1, 2) if k}
    return sum(v if v > 4 else -v for v in table.values()) * last


def late_binding(x):
    getters = []
    for i in range(3):
        getters.append(lambda: i)  # noqa: B023
    if x > 0:
        import math as maths

        def inner(v, k=getters[0]()):  # noqa: B008
            return v * k * maths.pi

        x = inner(x)
        del inner
    return x


def local_class(x):
    scale = 2

    class Local:
        factor = scale

        def apply(self, v):
            return v * self.factor if v > 0 else v * v

    return Local().apply(x)


first, second = (lambda x: x * 2 if x > 0 else x), (lambda x: x * 3 if x > 0 else -x)
curried = lambda k: lambda x: x * k if x > 0 else x  # noqa: E731


@pytest.mark.parametrize(
    "function",
    [
        *(Derived(), Derived().apply, decorated, uses_a_generator, comprehensions, late_binding),
        *(local_class, first, second, curried(4), functools.partial(decorated, shift=2)),
        lambda x: Clipped(x).value,
        lambda x: sum(map(Derived.helper, [x, x * x])),
        lambda x: lm.jit(first)(x) if isinstance(x, lm.Tensor) else first(x),
    ],
)
def test_program(function):
    check(function, *SCALARS)


def test_cells_in_graph_mode():
    class Gate(nn.Cell):
        def construct(self, x):
            return x * x if x > 0 else -x

    net = nn.SequentialCell([Gate(), Gate()])
    lm.set_context(mode=lm.GRAPH_MODE)
    try:
        assert [net(lm.Tensor(x)).item() for x in (2.0, -3.0)] == [16, 9]
        assert [lm.grad(net)(lm.Tensor(x)).item() for x in (2.0, -3.0)] == [32, -6]
    finally:
        lm.set_context(mode=lm.PYNATIVE_MODE)


def test_a_function_that_reads_its_own_frame_is_left_alone():
    def function(x, k=3):
        if k > 2:
            return x * locals()["k"]

    assert lm.jit(function)(lm.Tensor(2.0)).item() == 6


def test_tracebacks_show_the_users_lines_once():
    def function(x, n=2):
        for i in range(n):
            if i == 1:
                return x * missing
        missing = 1
        return missing

    with pytest.raises(UnboundLocalError) as caught:
        lm.jit(function)(lm.Tensor(1.0))
    frames = [f for f in traceback.extract_tb(caught.value.__traceback__) if f.name == "function"]
    assert [frame.lineno for frame in frames] == [line_of(function, "x * missing")]


def test_ops_keep_their_lines():
    def function(x):
        while x < 9:
            x = x * x
        return x

    body = lm.compile(function, lm.Tensor(2.0)).stages["graph"].function.body
    lines = {op.primitive.name: op.location for op in body.walk()}
    assert lines["while"] == (__file__, line_of(function, "while"))
    assert lines["multiply"] == (__file__, line_of(function, "x * x"))


def test_without_source_only_branching_on_a_tensor_is_refused():
    names = {"first": first, "lm": lm}
    exec("def plain(x, n=2):\n    for _ in range(n): x = x * 2\n    return x", names)
    exec("def branching(x):\n    return x if x > 0 else -x", names)
    exec("def explicit(x):\n    return lm.cond(x > 0, first, lambda v: -v, x)", names)
    assert lm.jit(names["plain"])(lm.Tensor(1.0)).item() == 4
    assert "lamina.cond or lamina.while_loop" in refusal(names["branching"], 1.0).fix
    assert lm.jit(names["explicit"])(lm.Tensor(-3.0)).item() == 3


SOURCE = "import math\ndef f(x):\n    if x > 0:\n        return x * math.floor(2.5)\n    return x\n"


def load(path, text):
    path.write_text(text)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("edited", path))
    exec(compile(text, str(path), "exec"), vars(module))
    return module.f


def test_an_edited_function_does_not_run_its_new_source(tmp_path):
    function = load(tmp_path / "edited.py", SOURCE)
    (tmp_path / "edited.py").write_text(SOURCE.replace("2.5", "7.5"))
    assert "edited since import" in refusal(function, 1.0).fix


def test_an_edit_elsewhere_in_the_file_does_no_harm(tmp_path):
    function = load(tmp_path / "edited.py", SOURCE)
    (tmp_path / "edited.py").write_text("# A note.\n\n" + SOURCE)
    assert lm.jit(function)(lm.Tensor(1.0)).item() == 2


def test_a_reloaded_module_runs_its_new_source(tmp_path):
    assert lm.jit(load(tmp_path / "edited.py", SOURCE))(lm.Tensor(1.0)).item() == 2
    reloaded = load(tmp_path / "edited.py", SOURCE.replace("2.5", "17.5"))
    assert lm.jit(reloaded)(lm.Tensor(1.0)).item() == 17


def test_a_notebook_cell(monkeypatch):
    """IPython puts a cell in linecache, and compiles each of its statements alone."""
    import ast

    name, names = "<ipython-input-1-0123>", {}
    monkeypatch.setitem(linecache.cache, name, (len(SOURCE), None, SOURCE.splitlines(True), name))
    for statement in ast.parse(SOURCE).body:
        exec(compile(ast.Module([statement], []), name, "exec"), names)
    assert lm.jit(names["f"])(lm.Tensor(1.0)).item() == 2


def test_a_timed_notebook_cell():
    names = {"_ih": ["", f"get_ipython().run_cell_magic('time', '', {SOURCE!r})"]}
    exec(compile(SOURCE, "<timed exec>", "exec"), names)
    assert lm.jit(names["f"])(lm.Tensor(1.0)).item() == 2


def test_long_chains_of_branches(tmp_path):
    chain = "".join(f"    elif x < {n}: y = x * {n}\n" for n in range(1, 40))
    returns = "".join(f"    if y < {n}: return y + {n}\n" for n in range(0, 900, 30))
    text = f"def f(x):\n    if x < 0: y = x\n{chain}    else: y = -x\n{returns}    return y\n"
    check(load(tmp_path / "chains.py", text), 20.5, 38.5, gradient=False, mapped=False)
