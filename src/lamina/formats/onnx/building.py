"""Runs a model's graph under the import trace, which makes its IR."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx.defs import OpSchema

from lamina.core.dispatch import Raw, state
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.formats.importing.building import at_node, traced
from lamina.formats.importing.converters import Converter, described
from lamina.formats.importing.limits import ModelError
from lamina.formats.importing.tracing import Narrow, current, held
from lamina.formats.onnx.graphs import Definition, Graph, Node
from lamina.formats.onnx.operators.constants import stored
from lamina.formats.onnx.parsing import Parser
from lamina.formats.onnx.tensors import TensorReader
from lamina.ir import Array, DType, Function, TensorType
from lamina.source import FileLocation
from lamina.transforms.staging import Staged

_Names = ChainMap[str, Any]
# ONNX's own functions raise these at a damaged node.
_ONNX_ERRORS = (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


class Builder:
    """Makes a function of the main graph for each set of input types."""

    def __init__(
        self, path: Path, graph: Graph, output_dtypes: Sequence[DType | None], weight_bytes: int
    ) -> None:
        self._path, self._graph = path, graph
        self._output_dtypes, self._weight_bytes = output_dtypes, weight_bytes
        self._definitions: dict[tuple[Any, ...], Graph] = {}

    def __call__(self, types: Sequence[TensorType], values: Mapping[int, Array]) -> Function:
        graph = self._graph

        def run(inputs: list[Staged]) -> list[Raw]:
            results = self._run(graph, [*map(wrap, inputs)], ChainMap())
            self._check_outputs(results)
            return [*map(read, results)]

        region = traced(self._path, run, graph.inputs, types, values, self._weight_bytes)
        names = tuple(graph.inputs), tuple(graph.outputs)
        return Function("main", region, input_names=names[0], output_names=names[1])

    def _check_outputs(self, results: Sequence[Any]) -> None:
        for name, dtype, result in zip(
            self._graph.outputs, self._output_dtypes, results, strict=True
        ):
            if not isinstance(result, Tensor) or not (dtype is None or dtype == result.dtype):
                needed = "a tensor" if dtype is None else dtype
                raise ModelError(f"output {name!r} must be {needed}, but is {described(result)}")

    def _run(self, graph: Graph, inputs: Sequence[Any], outer: _Names) -> list[Any]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(f"its subgraph takes {len(graph.inputs)} inputs, not {len(inputs)}")
        current().budget.count_node()
        names, place = outer.new_child(), state.location

        def define(name: str, value: Any) -> None:
            names[name] = wrap(read(value)) if isinstance(value, Tensor) else value
            # In a loop or a function one name stands for many tensors.
            if graph is self._graph and isinstance(value, Tensor | Narrow):
                made = current().value_of(read(held(value)))
                made.name = made.name or name

        for name, value in zip(graph.inputs, inputs, strict=True):
            define(name, value)
        for name, array in graph.constants.items():
            define(name, stored(array))
        try:
            for node in graph.nodes:
                within = self._path if graph is self._graph or place is None else place.file
                state.location = FileLocation(f"{within}, {node.label}", node.number)
                for name, value in zip(node.outputs, self._results(node, names), strict=False):
                    if name:
                        define(name, value)
        finally:
            state.location = place
        return [names[name] for name in graph.outputs]

    def _results(self, node: Node, names: _Names) -> Sequence[Any]:
        inputs = [names[name] if name else None for name in node.inputs]
        with at_node(node.label, *_ONNX_ERRORS):
            if node.schema:
                _check_dtypes(node.schema, inputs)
            results = self._apply(node, inputs, names)
            if len(results) < len(node.outputs):
                raise ModelError(f"it has {len(node.outputs)} outputs, but gives {len(results)}")
        return results

    def _apply(self, node: Node, inputs: list[Any], names: _Names) -> Sequence[Any]:
        meaning = node.meaning
        if isinstance(meaning, Converter):
            attributes = {
                key: self._callable(value, names) if isinstance(value, Graph) else value
                for key, value in node.attributes.items()
            }
            result = meaning(inputs, attributes)
            return result if type(result) is tuple else (result,)
        if isinstance(meaning, Definition):
            meaning = self._defined(node.schema, meaning, inputs)
        assert meaning is not None
        absent = [None] * (len(meaning.inputs) - len(inputs))
        return self._run(meaning, inputs + absent, ChainMap())

    def _callable(self, graph: Graph, names: _Names) -> Any:
        return lambda *inputs: self._run(graph, inputs, names)

    def _defined(self, schema: Any, definition: Definition, inputs: Sequence[Any]) -> Graph:
        types = [_type_proto(value) for value in inputs]
        encoded = [type.SerializeToString() for type in types]
        key = (definition, *encoded)
        if key in self._definitions:
            return self._definitions[key]
        call = onnx.NodeProto.FromString(definition.node)
        # The definitions take for granted what inference checks.
        named = {name: type for name, type in zip(call.input, types, strict=True) if name}
        onnx.shape_inference.infer_node_outputs(schema, call, named)
        if schema.has_context_dependent_function:
            version = _nearest(schema.context_dependent_function_opset_versions, definition.opset)
            make = schema.get_context_dependent_function_with_opset_version
            body = make(version, definition.node, encoded)
        else:
            version = _nearest(schema.function_opset_versions, definition.opset)
            body = schema.get_function_with_opset_version(version)
        if not body:
            raise ModelError("ONNX defines no result for these attributes and input types")
        parser = Parser(TensorReader(self._path, len(body)))
        function = onnx.FunctionProto.FromString(body)
        graph = parser.definition(function, call, schema, definition.main_opset)
        return self._definitions.setdefault(key, graph)


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((each for each in versions if each <= opset), default=min(versions))


def _type_proto(value: Any) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    if not isinstance(value, Tensor):
        raise ModelError(f"an input cannot be {described(value)}")
    code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_type_proto(code, value.shape)


def _check_dtypes(schema: OpSchema, inputs: Sequence[Any]) -> None:
    """ONNX never promotes: the inputs that share a type variable have one dtype."""
    if len(inputs) < 2:
        return
    formals = schema.inputs
    seen: dict[str, DType] = {}
    for at, value in enumerate(inputs):
        formal = formals[min(at, len(formals) - 1)]
        if not isinstance(value, Tensor) or not formal.is_homogeneous:
            continue
        dtype = seen.setdefault(formal.type_str, value.dtype)
        if dtype != value.dtype:
            raise ModelError(f"its input {formal.name!r} must be {dtype}, but is {value.dtype}")
