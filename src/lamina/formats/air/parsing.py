"""Checks a ModelDef, and turns it into graphs. All that Lamina lacks is reported at once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lamina.formats import mlir
from lamina.formats.air import schema
from lamina.formats.air.graphs import Graph, Node, Source, needed_nodes
from lamina.formats.air.operators import CONVERTERS
from lamina.formats.air.prototypes import PROTOTYPES, UNDECLARED, port_names
from lamina.formats.air.tensors import TensorReader, checked_shape
from lamina.formats.importing import limits
from lamina.formats.importing.converters import Converter
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.unsupported import Unsupported
from lamina.formats.model import TENSOR_STAGES, Port
from lamina.ir import Function

_CONSTANTS = ("Const", "Constant", "FileConstant")
_LAYOUT_LISTS = {"input_layout_info", "output_layout_info"}
"""TorchAir notes layouts in these attributes, and later copies them to the descriptors."""


class Parser:
    """Reads the graphs of one model."""

    def __init__(self, path: Path, model: Any) -> None:
        self._path, self._model, self._tensors = path, model, TensorReader(path)
        self._unused_subgraphs = {graph.name: graph for graph in model.graph[1:]}
        self._kernels: dict[str, Function] = {}
        self._unsupported = Unsupported()

    @property
    def weight_bytes(self) -> int:
        return self._tensors.total_bytes

    def main_graph(self) -> Graph:
        """The first graph, with its subgraphs among the attributes of its nodes."""
        if sum(len(graph.op) for graph in self._model.graph) > limits.MOST_NODES:
            raise LimitError(f"it has more than {limits.MOST_NODES:,} nodes")
        graph = self._graph(self._model.graph[0], depth=0)
        self._unsupported.refuse("export the model without these, or as ONNX")
        return graph

    def _graph(self, graph: Any, depth: int) -> Graph:
        slots: dict[str, int] = {}
        for op in graph.op:
            if op.name in slots:
                raise ModelError(f"two of its nodes are named {op.name!r}")
            slots[op.name] = 0 if op.type in ("NetOutput", "NoOp") else len(op.output_desc)
        nodes = {}
        for number, op in enumerate(graph.op, 1):
            with _blaming(op):
                node = self._node(op, number, _sources(op.input, slots), depth)
            if node:
                nodes[op.name] = node
        data = [op for op in graph.op if op.type == "Data"]
        if sorted(op.attr["index"].i for op in data) == list(range(len(data))):
            data.sort(key=lambda op: op.attr["index"].i)
        if depth and not all(schema.PARENT_INDEX in op.attr for op in data):
            raise ModelError(f"its subgraph {graph.name!r} does not say which inputs it takes")
        outputs = _outputs(graph, slots)
        parent_indices = [op.attr[schema.PARENT_INDEX].i for op in data]
        return Graph(list(map(_port, data)), parent_indices, needed_nodes(nodes, outputs), outputs)

    def _node(self, op: Any, number: int, inputs: list[Source | None], depth: int) -> Node | None:
        layouts = [schema.layout_of(each) for each in [*op.input_desc, *op.output_desc]]
        listed = op.attr["input_layout_info"].list
        for slot, text in zip(listed.i, listed.s, strict=False):
            if 0 <= slot < len(op.input_desc):
                layouts[slot] = text.decode(errors="replace")
        for layout in sorted(set(layouts) - set(schema.LAYOUTS.values())):
            self._unsupported.add(f"the layout {layout}", f"node {op.name!r}")
        if op.type in ("Data", "NetOutput", "NoOp"):
            return None
        if op.type in _CONSTANTS:
            return Node(op.name, op.type, number, self._tensors.constant(op))
        if schema.KERNEL in op.attr:
            kernel = self._kernel(op.attr[schema.KERNEL].s.decode(errors="replace"))
            return Node(op.name, op.type, number, kernel, inputs, {}, range(len(op.output_desc)))
        if op.type not in CONVERTERS:
            self._unsupported.add(f"the operator {op.type}", f"node {op.name!r}")
            return None
        converter, prototype = CONVERTERS[op.type], PROTOTYPES[op.type]
        places = _places(op, "input", prototype.inputs, max(len(inputs), len(op.input_desc)))
        fed = {place: source for place, source in zip(places, inputs, strict=False) if source}
        inputs = [fed.get(at) for at in range(max(fed, default=-1) + 1)]
        self._check_inputs(op, inputs)
        attributes = self._attributes(op, converter)
        if "layouts" in converter.parameters:
            names = port_names(prototype.inputs, len(places))
            pairs = zip(places, layouts[: len(op.input_desc)], strict=False)
            attributes["layouts"] = {names[at]: layout for at, layout in pairs if at in fed}
        if "graphs" in converter.parameters:
            attributes["graphs"] = [self._subgraph(name, depth + 1) for name in op.subgraph_name]
        positions = _places(op, "output", prototype.outputs, len(op.output_desc))
        return Node(op.name, op.type, number, converter, inputs, attributes, positions)

    def _check_inputs(self, op: Any, inputs: Sequence[Source | None]) -> None:
        ports = PROTOTYPES[op.type].inputs
        for at, port in enumerate(ports):
            is_fed = at < len(inputs) and inputs[at] is not None
            if not is_fed and not port.endswith(("?", "*")):
                raise ModelError(f"its input {port!r} is not connected")
            if is_fed and port == "offset_w?":
                self._unsupported.add(f"{op.type} with offset_w", f"node {op.name!r}")

    def _attributes(self, op: Any, converter: Converter) -> dict[str, Any]:
        """Those that the converter takes. The others must have their defaults."""
        declared = {**PROTOTYPES[op.type].attributes, **UNDECLARED.get(op.type, {})}
        # GE keeps notes of its own under names that start with an underscore.
        unknown = set(op.attr) - set(declared) - _LAYOUT_LISTS
        if op.type == "Reshape":  # MindSpore repeats the second input.
            unknown.discard("shape")
        for name in sorted(name for name in unknown if not name.startswith("_")):
            self._unsupported.add(f"{op.type} with the attribute {name}", f"node {op.name!r}")
        attributes = {}
        for name, default in declared.items():
            value = _attribute(op, name, default)
            is_taken = name in converter.parameters
            choices = converter.choices(name) if is_taken else (default,)
            if choices and value not in choices:
                self._unsupported.add(f"{op.type} with {name} = {value!r}", f"node {op.name!r}")
            if is_taken:
                attributes[name] = value
        return attributes

    def _subgraph(self, name: str, depth: int) -> Graph:
        if depth > limits.DEEPEST_NESTING:
            raise LimitError(f"its subgraphs nest more than {limits.DEEPEST_NESTING} deep")
        if name not in self._unused_subgraphs:
            raise ModelError(f"its subgraph {name!r} is missing, or belongs to another node")
        return self._graph(self._unused_subgraphs.pop(name), depth)

    def _kernel(self, key: str) -> Function:
        if key not in self._kernels:
            if key not in self._model.attr:
                raise ModelError(f"its kernel {key!r} is not in the file")
            parts = self._model.attr[key].func.attr
            weights = {
                each.desc.name: self._tensors.inline(each) for each in parts["weights"].list.t
            }
            text = parts["text"].s.decode(errors="replace")
            kernel, stage = mlir.from_text(text, weights, self._path)
            if stage not in TENSOR_STAGES or kernel.updates:
                raise ModelError(f"its kernel {key!r} is not a function of tensors")
            self._kernels[key] = kernel
        return self._kernels[key]


@contextmanager
def _blaming(op: Any) -> Iterator[None]:
    try:
        yield
    except (ModelError, LimitError) as error:
        raise type(error)(f"{op.type} {op.name!r}: {error.problem}", error.fix) from None


def _sources(entries: Sequence[str], slots: Mapping[str, int]) -> list[Source | None]:
    """One for each slot. A control edge takes none, and only orders what has no effect here."""
    sources: list[Source | None] = []
    for entry in entries:
        name, colon, slot = entry.rpartition(":")
        if not colon:
            sources.append(None)
        elif name not in slots:
            raise ModelError(f"{entry!r} names a node that is not in the graph")
        elif slot.isdecimal() and len(slot) < 10 and int(slot) < slots[name]:
            sources.append(Source(name, int(slot)))
        elif slot != "-1":
            raise ModelError(f"{entry!r} is not one of the {slots[name]} outputs of that node")
    return sources


def _outputs(graph: Any, slots: Mapping[str, int]) -> list[Source]:
    ends = [op for op in graph.op if op.type == "NetOutput"]
    sources = _sources(ends[0].input if ends else graph.output, slots)
    outputs = [source for source in sources if source]
    if len(ends) > 1 or not outputs or len(outputs) < len(sources):
        raise ModelError(f"the graph {graph.name!r} lacks outputs, or has two NetOutput nodes")
    descriptors = ends[0].input_desc if ends else ()
    order = [d.attr[schema.PARENT_INDEX].i for d in descriptors if schema.PARENT_INDEX in d.attr]
    if order and sorted(order) != list(range(len(outputs))):
        raise ModelError(f"the subgraph {graph.name!r} gives its node's outputs {order}")
    return [source for _, source in sorted(zip(order, outputs, strict=True))] if order else outputs


def _port(op: Any) -> Port:
    with _blaming(op):
        if len(op.output_desc) != 1:
            raise ModelError(f"it has {len(op.output_desc)} outputs, and must have one")
        (descriptor,) = op.output_desc
        dtype, lengths = schema.descriptor_dtype(descriptor.dtype), descriptor.shape.dim
        if tuple(lengths) == schema.UNKNOWN_RANK:
            return Port(op.name, None, dtype)
        return Port(op.name, tuple(None if n < 0 else n for n in checked_shape(lengths, -1)), dtype)


def _places(op: Any, side: str, ports: Sequence[str], count: int) -> list[int]:
    """For each slot, its place in the prototype: by its name, or if it has none, its position."""
    known = {name: at for at, name in enumerate(port_names(ports, count))}
    if count > len(known):
        raise ModelError(f"it has {count} {side}s, and its prototype has {len(known)}")
    places = list(range(count))
    for stem in (f"_{side}_name_idx", f"_{side}_name"):
        names, slots = op.attr[f"{stem}_key"].list.s, op.attr[f"{stem}_value"].list.i
        for name, slot in zip(names, slots, strict=False):
            if 0 <= slot < count:
                places[slot] = known.get(name.decode(errors="replace"), slot)
    if len(set(places)) < count:
        raise ModelError(f"its {side}s are not named {', '.join(known)}")
    return places


def _attribute(op: Any, name: str, default: Any) -> Any:
    is_required = isinstance(default, type)
    if name not in op.attr:
        if is_required:
            raise ModelError(f"it lacks the attribute {name!r}")
        return default
    value = schema.stored(op.attr[name])
    if isinstance(default, np.dtype) or default is np.dtype:
        value = schema.attribute_dtype(value) if type(value) is int else value
        if isinstance(value, np.dtype):
            return value
    if type(value) is not (default if is_required else type(default)):
        raise ModelError(f"its attribute {name!r} is not of the kind that the prototype gives")
    # A float is stored in 32 bits, so it only rounds to its default.
    return default if isinstance(default, float) and value == np.float32(default) else value
