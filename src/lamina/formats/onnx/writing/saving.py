"""Names a draft's tensors, and writes it as a file."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from lamina._version import __version__
from lamina.files import replacing
from lamina.formats.importing import limits
from lamina.formats.onnx.writing.draft import Graph, Node, Wire
from lamina.ir import Array, Function

# The first opset with Gelu, and the IR version that came with it in ONNX 1.15.
OPSET, IR_VERSION = 20, 9
_DOMAIN = "lamina"
_OPSETS = [helper.make_opsetid("", OPSET), helper.make_opsetid(_DOMAIN, 1)]
# In bytes. A smaller constant is merged with its equals, and is never external.
_SMALL_CONSTANT = 1024
# External tensors start at page boundaries, so that a runtime can map them.
_PAGE = 4096


def save(graph: Graph, function: Function, path: Path) -> None:
    """Write the draft of a function. If it passes 2 GiB, its weights go to a file beside it."""
    ports = [*function.names_of_inputs(), *function.names_of_outputs()]
    model = helper.make_model(
        onnx.GraphProto(),
        ir_version=IR_VERSION,
        opset_imports=_OPSETS[: 1 + any(node.function for node in graph.walk())],
        producer_name="Lamina",
        producer_version=__version__,
    )
    scope = _Scope(model, {})
    scope.name_ports(graph, ports)
    model.graph.CopyFrom(scope.graph(graph, function.name or "main"))
    large = []
    for name, array in scope.constants.items():
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=_code(array))
        if array.nbytes < _SMALL_CONSTANT:
            tensor.raw_data = array.tobytes()
        else:
            large.append((tensor, array))
    # A tensor's bytes take a few more to say how many they are.
    if model.ByteSize() + sum(array.nbytes + 16 for _, array in large) >= limits.LARGEST_FILE - 16:
        _save_beside(path, large)
    else:
        for tensor, array in large:
            tensor.raw_data = array.tobytes()
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())


def _code(typed: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(typed.dtype))


def _save_beside(path: Path, tensors: Sequence[tuple[onnx.TensorProto, Array]]) -> None:
    """The file is named for its contents, so a model that it replaces is whole until then."""
    contents = [np.ravel(array).view(np.uint8).data for _, array in tensors]
    digest = hashlib.sha256(str([len(each) for each in contents]).encode())
    for each in contents:
        digest.update(each)
    name = f"{path.name}.{digest.hexdigest()[:12]}.data"
    with replacing(path.with_name(name)) as partial, partial.open("wb") as file:
        for (tensor, _), each in zip(tensors, contents, strict=True):
            file.write(bytes(-file.tell() % _PAGE))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {
                "location": name,
                "offset": file.tell(),
                "length": len(each),
            }.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(each)


class _Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._numbers = count(1)

    def unused(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            name = f"{wanted}_{next(self._numbers)}"
        self.taken.add(name)
        return name


class _Scope:
    """The main graph or a function, with its subgraphs. They share their names and constants."""

    def __init__(self, model: onnx.ModelProto, functions: dict[bytes, str]) -> None:
        self.constants: dict[str, Array] = {}
        self._model, self._functions = model, functions
        self._tensors, self._nodes = _Names(), _Names()
        self._known: dict[Hashable, str] = {}

    def name_ports(self, graph: Graph, names: Sequence[str]) -> None:
        """These and the weights have the first choice of names."""
        self._known.update(zip([*graph.inputs, *graph.outputs], names, strict=True))
        self._tensors.taken.update(names)
        for node in graph.walk():
            for wire in node.inputs:
                if wire and wire.array is not None and wire.name:
                    self._name(wire)

    def _name(self, wire: Wire | None, hint: str = "constant") -> str:
        if wire is None:
            return ""
        array = wire.array
        key: Hashable = wire
        if array is not None:
            contents = array.tobytes() if array.nbytes < _SMALL_CONSTANT else id(array)
            key = wire.name, array.dtype, array.shape, contents
        if key not in self._known:
            self._known[key] = self._tensors.unused(wire.name or hint)
            if array is not None:
                self.constants[self._known[key]] = array
        return self._known[key]

    def graph(self, graph: Graph, name: str) -> onnx.GraphProto:
        ports = [
            helper.make_tensor_value_info(self._name(wire, name), _code(wire), shape)
            for wire, shape in zip([*graph.inputs, *graph.outputs], graph.declared, strict=True)
        ]
        nodes = [self._node(node) for node in graph.nodes]
        # A model that was loaded may name one of its inputs as an output.
        nodes = [node for node in nodes if node.op_type != "Identity" or node.input != node.output]
        split = len(graph.inputs)
        return helper.make_graph(nodes, name, ports[:split], ports[split:])

    def _node(self, node: Node) -> onnx.NodeProto:
        inputs = [self._name(wire) for wire in node.inputs]
        outputs = [self._name(wire, node.op_type.lower()) for wire in node.outputs]
        name = self._nodes.unused(node.failure or node.op_type)
        if node.function:
            op_type = self._function(node.function, node.op_type)
            return helper.make_node(op_type, inputs, outputs, name, domain=_DOMAIN)
        attrs = {key: self._attribute(key, value) for key, value in node.attrs.items()}
        return helper.make_node(node.op_type, inputs, outputs, name, **attrs)

    def _attribute(self, key: str, value: Any) -> Any:
        if isinstance(value, Graph):
            return self.graph(value, key)
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    def _function(self, body: Graph, wanted: str) -> str:
        """Define a custom operator, once for each body that it has, and return its name."""
        scope = _Scope(self._model, self._functions)
        proto = scope.graph(body, "port")
        constants = [
            helper.make_node("Constant", [], [each], value=onnx.numpy_helper.from_array(array))
            for each, array in scope.constants.items()
        ]
        inputs, outputs = ([port.name for port in side] for side in (proto.input, proto.output))
        nodes = [*constants, *proto.node]
        function = helper.make_function(_DOMAIN, wanted, inputs, outputs, nodes, _OPSETS)
        key = function.SerializeToString()
        if key not in self._functions:
            function.name = self._functions[key] = _Names(self._functions.values()).unused(wanted)
            self._model.functions.append(function)
        return self._functions[key]
