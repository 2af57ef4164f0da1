"""Lays a graph out as a ModelDef, in the style that TorchAir writes."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lamina.formats.air import schema
from lamina.formats.air.prototypes import PROTOTYPES, Prototype, port_names
from lamina.formats.air.writing.nodes import Edge, Graph, Node
from lamina.formats.air.writing.package import Kernel
from lamina.ir import Array, Function, TensorType

_DATA = Prototype(("x",), ("y",), {})
_CONSTANT = Prototype((), ("y",), {})
_CUSTOM = Prototype(("x*",), ("y*",), {})
_LENGTH_PORTS = ("input_size", "filter_size")
_SMALLEST_EXTERNAL = 1024
"""In bytes. Smaller constants, such as shapes, stay in the file."""


class Encoder:
    """Builds one model. `weight_folder` is where large constants go, if they are to."""

    def __init__(self, kernels: Mapping[Function, Kernel], weight_folder: str | None) -> None:
        self.model = schema.ModelDef()
        self.weight_files: dict[str, Array] = {}
        self._kernels, self._weight_folder = kernels, weight_folder
        self._names: dict[Node, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def encode(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """GE knows an input or an output by its node's name, so those are given out first."""
        self._names.update(zip(graph.nodes, inputs, strict=False))
        self._taken.update([*inputs, *outputs])
        for at, (edge, name) in enumerate(zip(graph.outputs, outputs, strict=True)):
            if self._names.get(edge.node) == name:
                continue
            if edge.node in self._names or len(edge.node.types) > 1 or edge.node.value is not None:
                graph.nodes.append(Node("Identity", [edge], [edge.type]))
                graph.outputs[at] = Edge(graph.nodes[-1])
            self._names[graph.outputs[at].node] = self._unique(name) if name in inputs else name
        # With two nodes of one name, the last would silently get the edges of both.
        for node in sorted(graph.walk(), key=lambda node: not node.name):
            if node not in self._names:
                stem = self._kernels[node.kernel].type if node.kernel else node.operator
                self._names[node] = self._unique(node.name or stem)
        self._graph(graph, "main", None)
        for kernel in self._kernels.values():
            self._kernel(kernel)

    def _unique(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def _graph(self, graph: Graph, name: str, first_input: int | None) -> None:
        """A subgraph takes its node's inputs from `first_input` on."""
        message = self.model.graph.add(name=name)
        for index, node in enumerate(graph.nodes):
            op = self._node(message, node)
            if node.operator == "Data" and not node.kernel:
                schema.store(op.attr["index"], index)
                if first_input is not None:
                    schema.store(op.attr[schema.PARENT_INDEX], first_input + index)
        end = message.op.add(name=self._unique("Node_Output"), type="NetOutput")
        self._inputs(end, [f"input{at}" for at in range(len(graph.outputs))], graph.outputs, "ND")
        if first_input is not None:
            for at, descriptor in enumerate(end.input_desc):
                schema.store(descriptor.attr[schema.PARENT_INDEX], at)

    def _node(self, graph: Any, node: Node) -> Any:
        type = self._kernels[node.kernel].type if node.kernel else node.operator
        op = graph.op.add(name=self._names[node], type=type)
        own = {"Data": _DATA, "Const": _CONSTANT}
        prototype = _CUSTOM if node.kernel else own.get(type) or PROTOTYPES[type]
        outputs = port_names(prototype.outputs, len(node.types))
        _store_port_names(op, "output", outputs)
        for name, result in zip(outputs, node.types, strict=True):
            _describe(op.output_desc.add(name=name), result, node.layout)
        if prototype is _DATA:
            _store_port_names(op, "input", ["x"])
            _describe(op.input_desc.add(name="x"), node.types[0], node.layout)
        else:
            self._inputs(
                op, port_names(prototype.inputs, len(node.inputs)), node.inputs, node.layout
            )
        for name, value in {**prototype.attributes, **node.attributes}.items():
            schema.store(op.attr[name], value)
        if node.value is not None:
            self._constant(op, node.value)
        if node.kernel:
            schema.store(op.attr[schema.KERNEL], f"{schema.KERNEL}_{type}")
        for subgraph in node.subgraphs:
            op.subgraph_name.append(self._unique(f"{op.name}_subgraph"))
            self._graph(subgraph, op.subgraph_name[-1], first_input=int(type == "If"))
        return op

    def _inputs(
        self, op: Any, names: Sequence[str], edges: Sequence[Edge | None], layout: str
    ) -> None:
        """An optional input that is not fed keeps its slot."""
        _store_port_names(op, "input", names)
        for name, edge in zip(names, [*edges, *[None] * len(names)], strict=False):
            op.input.append(f"{self._names[edge.node]}:{edge.slot}" if edge else "")
            descriptor = op.input_desc.add(name=name, layout="FORMAT_RESERVED")
            is_plain = name in _LENGTH_PORTS or (name, layout) == ("bias", "NCDHW")
            if edge:
                _describe(descriptor, edge.type, "ND" if is_plain else layout)

    def _constant(self, op: Any, array: Array) -> None:
        tensor = op.attr["value"].t
        tensor.desc.CopyFrom(op.output_desc[0])
        if self._weight_folder is None or array.nbytes < _SMALLEST_EXTERNAL:
            tensor.data = array.tobytes()
            return
        # Named by its contents, a weight file never meets the model of another export.
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        location = f"{self._weight_folder}/{hashlib.sha256(data.data).hexdigest()[:32]}"
        self.weight_files[location] = data
        schema.store(op.attr["location"], location)
        schema.store(op.attr["length"], array.nbytes)

    def _kernel(self, kernel: Kernel) -> None:
        parts = self.model.attr[f"{schema.KERNEL}_{kernel.type}"].func.attr
        schema.store(parts["text"], kernel.text)
        parts["weights"].list.val_type = schema.TENSOR_LIST
        for name, array in kernel.weights.items():
            tensor = parts["weights"].list.t.add(data=array.tobytes())
            tensor.desc.name = name
            _describe(tensor.desc, TensorType(array.shape, array.dtype), "ND")


def _store_port_names(op: Any, side: str, names: Sequence[str]) -> None:
    if names:
        schema.store(op.attr[f"_{side}_name_key"], names)
        schema.store(op.attr[f"_{side}_name_value"], range(len(names)))


def _describe(descriptor: Any, type: TensorType, layout: str) -> None:
    descriptor.dtype = schema.DESCRIPTOR_NUMBERS[type.dtype]
    descriptor.shape.SetInParent()
    descriptor.shape.dim.extend(type.shape)
    descriptor.layout, descriptor.device_type = layout, "NPU"
