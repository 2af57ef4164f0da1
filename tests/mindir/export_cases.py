"""Run under real MindSpore: writes N.mindir and N.npz for line N of a file of cases.

A case that MindSpore's CPU build cannot run is printed and left out.
"""

import importlib
import re
import sys
from pathlib import Path

import mindspore as ms
import numpy as np

SHAPES = {"x": (2, 4, 6, 6), "y": (2, 4, 6, 6), "s": (2, 5, 8), "a": (4, 8), "b": (4, 8)}
SHAPES |= {"v": (2, 2, 4, 5, 6), "i": (2, 5)}

HEADER = """
import mindspore as ms
from mindspore import Tensor, mint, nn, ops

def written(a, b):
    c = a * 1
    c[1] = b[0]
    c[:, 2:4] = 0
    c[c > 1] = 1
    c += b
    return c

def nested_branches(a, b):
    if a.sum() > 0:
        if b.sum() > 0:
            return a + b, a
        return a - b, b
    elif b.max() > 1:
        return a * b, a
    return a, b

def branch_then_more(a, b):
    if a.sum() > 0:
        a = a * 2
    if a.mean() > b.mean():
        b = b + a
    else:
        b = b - a
    return ops.tanh(a) + b

def nested_loops(a, b):
    total = a.abs()
    while total.sum() < 500:
        step = b.abs()
        while step.sum() < total.sum():
            step = step * 2
        if step.max() > 3:
            total = total + step
        else:
            total = total * 2
    return total - b

def loop_with_break(a, b):
    count = Tensor(0, ms.int32)
    while count < 10:
        a = a * 1.5 + b
        if a.abs().max() > 20:
            break
        count = count + 1
    return a, count

def loop_with_continue(a, b):
    count = Tensor(0, ms.int32)
    while count < 6:
        count = count + 1
        if count % 2 == 0:
            continue
        if a.max() > 100:
            return b
        a = a + b
    return a

def counted_loop(a, i):
    count = 0
    while count < i.max():
        a = a * 0.5 + count
        count += 1
    return a

def rows_loop(s):
    total = s[0]
    for row in range(s.shape[0]):
        total = total * 0.5 + s[row]
    return total

def layer_loop(m, a):
    count = Tensor(0)
    while count < 3:
        a = ops.tanh(m(a))
        count += 1
    return a

def layer_branch(m, a):
    if a.sum() > 0:
        a = m(a)
    return m(a)
"""

NETWORK = """
class Net{number}(nn.Cell):
    def __init__(self):
        super().__init__()
        self.m = {layer}

    def construct(self, {names}):
        m = self.m
        return {result}
"""


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for each in value for leaf in leaves(each)]
    return [value.asnumpy() if isinstance(value, ms.Tensor) else np.asarray(value)]


def example(name, random):
    if name == "i":
        return random.integers(0, 7, SHAPES[name], np.int32)
    return random.standard_normal(SHAPES[name], np.float32)


def export(net, names, number, is_open):
    random = np.random.default_rng(number)
    for parameter in net.get_parameters():
        low = 0.5 if "var" in parameter.name else -0.5
        parameter.set_data(ms.Tensor(random.uniform(low, low + 1, parameter.shape), ms.float32))
    arrays = {name: example(name, random) for name in names}
    inputs = [ms.Tensor(array) for array in arrays.values()]
    ms.set_context(mode=ms.PYNATIVE_MODE)
    results = {f"y{at}": each for at, each in enumerate(leaves(net(*inputs)))}
    if is_open:
        inputs = [ms.Tensor(shape=(None, *each.shape[1:]), dtype=each.dtype) for each in inputs]
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.export(net, *inputs, file_name=str(number), file_format="MINDIR")
    np.savez(f"{number}.npz", **{f"x_{name}": each for name, each in arrays.items()}, **results)


def main(cases_file):
    source, cases = HEADER, []
    for number, line in enumerate(Path(cases_file).read_text().splitlines(), 1):
        if line.startswith("#"):
            continue
        layer, _, result = line.removeprefix("open ").rpartition(" ; ")
        names = [name for name in SHAPES if re.search(rf"(?<![\w.]){name}\b", result)]
        fields = {"layer": layer or None, "names": ", ".join(names), "result": result}
        source += NETWORK.format(number=number, **fields)
        cases.append((names, number, line.startswith("open ")))
    # Graph mode reads a function's source, so the networks have to be in a file.
    Path("networks.py").write_text(source)
    sys.path.insert(0, ".")
    networks = importlib.import_module("networks")
    for names, number, is_open in cases:
        try:
            export(getattr(networks, f"Net{number}")(), names, number, is_open)
        except (RuntimeError, TypeError, ValueError, AttributeError) as error:
            print(number, " ".join(str(error).split())[:200], flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
