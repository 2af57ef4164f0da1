"""Small MindIR files made by hand, and the check of a file against recorded results."""

from pathlib import Path

import numpy as np
from stage_checks import assert_close

import lamina as lm
from lamina.formats.mindir.messages import messages
from lamina.formats.model import staged
from lamina.ir import interpreter

FIXTURES = Path(__file__).parents[1] / "fixtures"


def interpreted(model, inputs):
    with np.errstate(all="ignore"):
        return interpreter.run(*staged(model, inputs))


def check_recorded(path, run=interpreted):
    """NAME.mindir gives what NAME.npz holds. MindSpore computes float16 products less exactly."""
    recorded, model = np.load(path.with_suffix(".npz")), lm.load(path)
    inputs = [recorded[f"x_{name}"] for name in model.input_names]
    expected = [recorded[name] for name in recorded if name.startswith("y")]
    for at, pair in enumerate(zip(run(model, inputs), expected, strict=True)):
        assert_close(*pair, f"{path.name}, output {at}", 1e-3 if pair[1].itemsize == 2 else 1e-4)


def sample(name):
    """The message of one of MindSpore's files."""
    return messages()["Model"].FromString((FIXTURES / f"mindspore/{name}.mindir").read_bytes())


def _fill(attribute, value):
    if isinstance(value, str):
        attribute.type, attribute.s = 8, value.encode()
    elif isinstance(value, tuple):
        attribute.type = 20
        for item in value:
            attribute.values.add(type=7, ints=[item])
    else:
        attribute.type, attribute.i = 9 if isinstance(value, bool) else 7, int(value)


def add_graph(graph, name, inputs, nodes):
    """A node is (name, operator, inputs, attributes), and the last one is the output."""
    graph.name = name
    for each in inputs:
        graph.input.add(name=each).tensor.add(dims=(2, 2), data_type=1)
    for output, kind, uses, *attributes in nodes:
        node = graph.node.add(name=output, output=[output], op_type=kind, input=uses.split())
        for key, value in dict(*attributes).items():
            _fill(node.attribute.add(name=key), value)
    graph.output.add(name=nodes[-1][0])


def model_of(*nodes, version=3):
    """A model of one float32 input `x` of shape (2, 2)."""
    model = messages()["Model"](ir_version="1.1", mind_ir_version=version)
    add_graph(model.graph, "main", ["x"], nodes)
    return model


def saved(model, folder):
    path = folder / "model.mindir"
    path.write_bytes(model.SerializeToString())
    return path
