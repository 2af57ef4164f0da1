"""Python state is neither stale nor lost: each scenario runs eagerly and compiled, from scratch.

A scenario is source text, so that it also runs where Python has no source to show.
"""

import textwrap
import threading

import numpy as np
import pytest

import lamina as lm
from lamina import Tensor
from lamina.errors import TraceError

PRELUDE = """
import collections, copy, dataclasses, functools, operator, os, types
import numpy
import lamina as lm
from lamina import Tensor, nn
class Cfg: k = 1
class Box:
    def __init__(self, **fields): self.__dict__.update(fields)
def seen(): return None
"""

# Each defines f(x), and change(n), which runs between calls.
READS = {
    "global": "k = 1\ndef f(x): return x * k\ndef change(n): global k; k = n",
    "class": "def f(x): return x * Cfg.k\ndef change(n): Cfg.k = n",
    "inherited": "c = Cfg()\ndef f(x): return x * c.k\ndef change(n): Cfg.k = n",
    "shadowed": "c = Cfg()\ndef f(x): return x * c.k\ndef change(n): c.k = n",
    "fresh instance": "def f(x): return x * Cfg().k\ndef change(n): Cfg.k = n",
    "module": "m = types.ModuleType('m'); m.k = 1\ndef f(x): return x * m.k\ndef change(n): m.k = n",
    "closure": """
        def make():
            k = 1
            def f(x): return sum([x * k for _ in range(2)])
            def change(n): nonlocal k; k = n
            return f, change
        f, change = make()""",
    "closure of an operator": """
        def make():
            k = 1
            class Scale:
                def __mul__(self, x): return x * k
            def change(n): nonlocal k; k = n
            return Scale(), change
        s, change = make()
        def f(x): return s * x""",
    "default": "def g(x, k=1): return x * k\ndef f(x): return g(x)\ndef change(n): g.__defaults__ = (n,)",
    "mutable default": "d = [1]\ndef f(x, d=d): return x * d[0]\ndef change(n): d[0] = n",
    "rebound function": "def g(x): return x\ndef f(x): return g(x)\ndef change(n): global g; g = lambda x: x * n",
    "shadowed builtin": "def f(x): return abs(x)\ndef change(n): global abs; abs = lambda x: x * n",
    "replaced method": """
        class A:
            def g(self, x): return x
        a = A()
        def f(x): return a.g(x)
        def change(n): A.g = lambda self, x: x * n""",
    "property": """
        class A:
            _k = 1
            @property
            def k(self): return self._k
        a = A()
        def f(x): return x * a.k
        def change(n): a._k = n""",
    "class and static methods": """
        class A:
            k = 1
            @classmethod
            def g(cls): return cls.k
            @staticmethod
            def h(): return Cfg.k
        def f(x): return x * A().g() + A.h()
        def change(n): setattr(A if n > 3 else Cfg, 'k', n)""",
    "slots": "class A: __slots__ = ('k',)\na = A(); a.k = 1\ndef f(x): return x * a.k\ndef change(n): a.k = n",
    "__getattr__": """
        class A(dict):
            def __getattr__(self, name): return self[name]
        a = A(k=1)
        def f(x): return x * a.k
        def change(n): a['k'] = n""",
    "getattr": "b = Box()\ndef f(x): return x * getattr(b, 'k', 1)\ndef change(n): b.k = n",
    "hasattr": "b = Box()\ndef f(x): return x * hasattr(b, 'k')\ndef change(n): b.k = n",
    "computed name": "b = Box(k1=1)\ndef f(x): return x * getattr(b, 'k' + str(len(x)))\ndef change(n): b.k1 = n",
    "getattr of a result": "bs = [Box(), Box(k=1)]\ndef f(x): return x * getattr(bs[len(x) + 0], 'k')\ndef change(n): bs[1].k = n",
    "attrgetter": "b = Box(k=1)\ndef f(x): return x * operator.attrgetter('k')(b)\ndef change(n): b.k = n",
    "vars": "b = Box(k=1)\ndef f(x): return x * sum(vars(b).values())\ndef change(n): b.j = n",
    "globals()": "k = 1\ndef f(x): return x * globals()['k']\ndef change(n): global k; k = n",
    "returned object": "b = Box(k=1)\ndef g(): return b\ndef f(x): return x * g().k\ndef change(n): b.k = n",
    "nested entries": "d = {'a': [0, (1, Box(k=1))]}\ndef f(x): return x * d['a'][-1][1].k\ndef change(n): d['a'][1][1].k = n",
    "last entry": "h = [1]\ndef f(x): return x * h[-1]\ndef change(n): h.append(n)",
    "get": "d = {}\ndef f(x): return x * d.get('k', 1)\ndef change(n): d['k'] = n",
    "set": "s = {1}\ndef f(x): return x * max(s)\ndef change(n): s.add(n)",
    "long list": "h = list(range(100))\ndef f(x): return x * sum(h)\ndef change(n): h[50] = n",
    "loop over objects": "bs = [Box(k=1), Box(k=1)]\ndef f(x): return sum(x * b.k for b in bs)\ndef change(n): bs[1].k = n",
    "computed index": "bs = [Box(k=1), Box(k=1)]\ndef f(x): return x * bs[len(x) + 0].k\ndef change(n): bs[1].k = n",
    "partial": "b = Box(k=1)\ng = functools.partial(lambda b, x: x * b.k, b)\ndef f(x): return g(x)\ndef change(n): b.k = n",
    "bound method": "class A:\n    k = 1\n    def g(self): return self.k\na = A(); g = a.g\ndef f(x): return x * g()\ndef change(n): a.k = n",
    "copy": "b = Box(k=1)\ndef f(x): return x * copy.copy(b).k\ndef change(n): b.k = n",
    "dataclass": """
        @dataclasses.dataclass
        class A:
            k: int = 1
            j: int = 1
        a = A()
        def f(x): return x * dataclasses.replace(a, j=2).k
        def change(n): a.k = n""",
    "array": "a = numpy.ones(1, 'f')\ndef f(x): return x * (a * 2)\ndef change(n): a[0] = n",
    "array entry": "a = numpy.ones(3, 'f')[::2]\ndef f(x): return x * a[1]\ndef change(n): a[1] = n",
    "tensor shape": "t = Tensor([1])\ndef f(x): return x * len(t)\ndef change(n): global t; t = Tensor([1] * n)",
    "through grad": "def g(x): return (x * x * Cfg.k).sum()\nf = lm.grad(g)\ndef change(n): Cfg.k = n",
    "through jit": "g = lm.jit(lambda x: x * Cfg.k)\ndef f(x): return g(x)\ndef change(n): Cfg.k = n",
    "child cell": """
        class Gate(nn.Cell):
            off = False
            def construct(self, x): return x * x if self.off else x * x + 1
        f = nn.SequentialCell(Gate(), Gate())
        def change(n): f[1].off = n > 2""",
    "frozen parameter": """
        net = nn.Cell(); net.a = lm.Parameter([1.0]); net.b = lm.Parameter([2.0])
        def f(x): return x * sum(net.trainable_params())
        def change(n): net.b.requires_grad = n < 3""",
    "import inside": "import sys\nm = sys.modules['scenario_settings'] = types.ModuleType('scenario_settings'); m.k = 1\ndef f(x):\n    from scenario_settings import k\n    return x * k\ndef change(n): m.k = n",
    "environment": "os.environ['SCENARIO_K'] = '1'\ndef f(x): return x * int(os.getenv('SCENARIO_K'))\ndef change(n): os.environ['SCENARIO_K'] = str(n)",
}

# Each defines f(x), and seen(), which tells the state after a call.
EFFECTS = {
    "append and length": "b = Box(h=[])\ndef f(x): b.h.append(x); return x * len(b.h)\ndef seen(): return b.h",
    "log": "h = []\ndef f(x): h.append({'y': x * 2})\ndef seen(): return [e['y'] for e in h]",
    "counter": "b = Box(n=0)\ndef f(x): b.n += 1; return x * b.n\ndef seen(): return b.n, type(b.n)",
    "counter as index": "b = Box(n=0, t=Tensor([0.0] * 9))\ndef f(x): b.t[b.n] = x[0]; b.n += 1\ndef seen(): return b.t",
    "counter as bound": "b = Box(n=1)\ndef f(x): b.n += 1; return sum(x for _ in range(b.n))",
    "decay": "k = 1.0\ndef f(x): global k; k *= 0.9; return x * k\ndef seen(): return k, type(k)",
    "nonlocal": """
        def make():
            n = 0
            def f(x): nonlocal n; n += 2; return x * n
            return f, lambda: n
        f, seen = make()""",
    "class counter": "def f(x): Cfg.k += 1; return x * Cfg.k\ndef seen(): return Cfg.k",
    "recurrent state": "b = Box(h=None)\ndef f(x): b.h = x if b.h is None else b.h * 2 + x; return b.h\ndef seen(): return b.h",
    "tuple state": "b = Box(s=(Tensor([0.0]), Tensor([1.0])))\ndef f(x): h, c = b.s; b.s = (c, h + c + x)\ndef seen(): return list(b.s)",
    "new attribute": "b = Box()\ndef f(x): b.last = x + 1\ndef seen(): return b.__dict__.pop('last')",
    "same value again": "b = Box(on=True)\ndef f(x): b.on = True\ndef seen(): was, b.on = b.on, False; return was",
    "setattr": "b = Box()\ndef f(x): setattr(b, 'y' + str(len(x)), x + 1)\ndef seen(): return b.y1",
    "entry": "d = {'n': 0}\ndef f(x): d['y'] = x + 1; d['n'] += 1\ndef seen(): return d['y'], d['n']",
    "pop": "h = [1, 2, 3, 4, 5, 6]\ndef f(x): return x * h.pop()\ndef seen(): return h",
    "delete": "d = dict.fromkeys('abcdef')\ndef f(x): del d[next(iter(d))]\ndef seen(): return list(d)",
    "deque": "q = collections.deque(maxlen=2)\ndef f(x): q.append(x * 2); return sum(q)\ndef seen(): return list(q)",
    "defaultdict": "d = collections.defaultdict(list)\ndef f(x): d['a'].append(x + 1)\ndef seen(): return d['a']",
    "lazy parameter": """
        b = Box(w=None)
        def f(x):
            if b.w is None: b.w = lm.Parameter([1.0], name='w')
            b.w += x
        def seen(): return b.w, type(b.w), b.w.name""",
    "cached property": """
        class A:
            @functools.cached_property
            def t(self): return Tensor([2.0]) * 2
        a = A()
        def f(x): return x * a.t
        def seen(): return a.t""",
    "parameter assignment": """
        class Mean(nn.Cell):
            def __init__(self): self.m = lm.Parameter([0.0]); self.first = self.m
            def construct(self, x): self.m = self.m * 0.5 + x
        f = Mean()
        def seen(): return f.m, f.m is f.first""",
    "in a branch": """
        b = Box(n=0, lr=1.0)
        def f(x):
            if x.sum() > 2:
                b.n += 1
                b.lr *= 0.5
            return x * b.lr
        def seen(): return b.n, b.lr""",
}


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return (value.dtype, value.tolist()) if isinstance(value, Tensor) else value


def load(text, folder):
    source, names = PRELUDE + textwrap.dedent(text), {"__name__": "scenario"}
    file = "<string>"
    if folder:
        file = str(folder / "scenario.py")
        (folder / "scenario.py").write_text(source)
    exec(compile(source, file, "exec"), names)
    return names


def history(names, function):
    record = []
    for turn in range(1, 6):
        record.append(plain(function(Tensor([float(turn)]))))
        record.append(plain(names["seen"]()))
        if turn > 1 and "change" in names:
            names["change"](turn)
    return record


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("name", [*READS, *EFFECTS])
def test_compiled_history_is_the_eager_one(name, has_source, tmp_path, monkeypatch):
    if name == "in a branch" and not has_source:
        pytest.skip("branching on a tensor needs source")
    monkeypatch.setenv("SCENARIO_K", "1")
    text, folder = (READS | EFFECTS)[name], tmp_path if has_source else None
    eager = load(text, folder)
    expected = history(eager, eager["f"])
    fresh = load(text, folder)
    assert history(fresh, lm.jit(fresh["f"])) == expected


@pytest.mark.parametrize(
    ("name", "most"),
    [
        *[("log", 0), ("tuple state", 0), ("new attribute", 0), ("parameter assignment", 0)],
        *[("counter", 1), ("counter as index", 1), ("decay", 1), ("nonlocal", 1)],
        *[("recurrent state", 2), ("in a branch", 2)],
    ],
)
def test_steady_effects_stop_compiling(name, most, tmp_path):
    names = load(EFFECTS[name], tmp_path)
    compiled = lm.jit(names["f"])
    history(names, compiled)
    assert len(lm.recompile_reasons(compiled)) <= most


class Settings:
    rate = 0.5
    unrelated = 0
    weights = None


def test_rebound_tensors_and_unread_state_do_not_recompile():
    settings, table = Settings(), {"used": 2, "unused": 0}
    f = lm.jit(lambda x: x * settings.weights[0]["w"] * table["used"])
    for turn in range(4):
        settings.weights, settings.unrelated = [{"w": Tensor([[turn, 1.0]])[0]}], turn
        table["unused"] = table[turn] = turn
        assert f(Tensor(1.0)).tolist() == [2 * turn, 2]
    assert lm.recompile_reasons(f) == []


def test_a_float_attribute_becomes_a_run_time_value():
    settings = Settings()
    f = lm.jit(lambda x: x * (1 - settings.rate))
    for rate in (0.5, 0.25, 0.125, 0.75):
        Settings.rate = rate
        assert float(f(Tensor(1.0))) == 1 - rate
        assert vars(settings) == {} and Settings.rate is rate
    assert lm.recompile_reasons(f) == ["settings.rate was 0.5, and is now 0.25"]


def test_another_thread_sees_the_number_during_a_trace():
    settings, seen = Settings(), []

    def look():
        seen.append((settings.rate * 2, (Tensor([1.0]) * settings.rate).tolist()))

    def f(x):
        y = x * settings.rate
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return y

    compiled = lm.jit(f)
    for settings.rate in (1.0, 2.0):
        compiled(Tensor(1.0))
    assert seen[-1] == (4.0, [2.0]) and type(seen[-1][0]) is float


def test_containers_passed_in_are_changed_for_the_caller():
    @lm.jit
    def f(cache, log):
        cache["k"] = cache["k"] + cache["step"]
        log.append(cache["k"])

    cache, log = {"k": np.zeros(1, np.float32), "step": 0.5}, []
    f(cache, log), f(cache, log)
    assert [each.tolist() for each in log] == [[0.5], [1]] and cache["k"] is log[-1]
    assert type(cache["step"]) is float


REFUSED = {
    "numpy.random.rand()": "lamina.numpy.random",
    "rand()": "lamina.numpy.random",
    "rng.normal()": "lamina.numpy.random",
    "[rng][0].normal()": "lamina.numpy.random",
    "numpy.random.default_rng().normal()": "without a seed",
    "random.randint(0, 9)": "lamina.numpy.random",
    "gauss(0, 1)": "lamina.numpy.random",
    "time.time()": "time.time",
    "datetime.datetime.now().second": "now",
    "next(numbers)": "iterator numbers",
    "logging.getLogger('scenario').error('once') or 1": "logging",
    "array.fill(2) or 1": "NumPy array array",
}


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("expression", REFUSED)
def test_what_would_freeze_is_an_error_at_its_line(expression, has_source, tmp_path):
    text = f"""
        import datetime, logging, random, time
        from numpy.random import rand
        from random import gauss
        rng, numbers, array = numpy.random.default_rng(0), iter(range(9)), numpy.ones(1)
        def f(x):
            y = x * ({expression})
            return y"""
    names = load(text, tmp_path if has_source else None)
    with pytest.raises(TraceError, match=REFUSED[expression]) as caught:
        lm.jit(names["f"])(Tensor(1.0))
    assert caught.value.location.line == names["f"].__code__.co_firstlineno + 1
    assert names["array"].tolist() == [1]


def test_a_seeded_generator_made_inside_is_a_constant():
    def f(x):
        return x + np.random.default_rng(0).normal(size=2) + np.random.RandomState(1).rand(2)

    assert lm.jit(f)(Tensor(1.0)).tolist() == pytest.approx(f(Tensor(1.0)).tolist())


def test_a_refusal_cannot_be_caught_and_hidden():
    def f(x):
        try:
            return x * np.random.rand()
        except TypeError:
            return x

    with pytest.raises(TraceError, match="lamina.numpy.random"):
        lm.jit(f)(Tensor(1.0))
