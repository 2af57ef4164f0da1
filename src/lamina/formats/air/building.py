"""Runs a graph under the import trace, which makes its IR."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lamina import primitives
from lamina.core.dispatch import bind_all, state, tracing
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.errors import FileError, LaminaError
from lamina.formats.air.graphs import Graph, Node, Source
from lamina.formats.onnx.limits import LimitError, ModelError
from lamina.formats.onnx.tracing import Budget, ImportTrace, constant, current
from lamina.ir import Array, Function, TensorType
from lamina.source import FileLocation

# A damaged node can hand any number to NumPy or Python.
_REFUSALS = (LaminaError, ValueError, TypeError, LookupError, ArithmeticError)


class Builder:
    """Makes a function of the main graph for each set of input types."""

    def __init__(self, path: Path, graph: Graph, weight_bytes: int) -> None:
        self._path, self._graph, self._weight_bytes = path, graph, weight_bytes

    def __call__(self, types: Sequence[TensorType], values: Mapping[int, Array]) -> Function:
        graph, outer = self._graph, state.location
        names = tuple(port.name for port in graph.ports)
        with tracing(None):
            trace = ImportTrace(Budget(self._weight_bytes + sum(each.nbytes for each in types)))
        inputs = [wrap(trace.model_input(type, values.get(at))) for at, type in enumerate(types)]
        try:
            with tracing(trace), np.errstate(all="ignore"):
                region = trace.finish(map(read, self._run(graph, inputs)))
        except (ModelError, LimitError) as error:
            given = ", ".join(map("{} {}".format, names, types)) or "no inputs"
            problem = f"cannot be run on {given}: {error.problem}"
            raise FileError(self._path, problem, error.fix) from None
        finally:
            state.location = outer
        return Function("main", region, input_names=names, output_names=(*graph.output_names(),))

    def _run(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        tensors: dict[Source, Tensor] = {}
        place = state.location

        def define(source: Source, tensor: Tensor) -> None:
            tensors[source] = tensor = wrap(read(tensor))
            # In a loop one name stands for many tensors.
            if graph is self._graph:
                value = current().value_of(read(tensor))
                value.name = value.name or str(source)

        def fetch(source: Source) -> Tensor:
            if source not in tensors:
                raise ModelError(f"output {source.slot} of {source.node!r} is not supported")
            return tensors[source]

        for port, tensor in zip(graph.ports, inputs, strict=True):
            define(Source(port.name, 0), tensor)
        for node in graph.nodes:
            state.location = FileLocation(f"{self._path}, {node.label}", node.number)
            results = self._results(node, [source and fetch(source) for source in node.inputs])
            for slot, position in enumerate(node.result_positions):
                if position < len(results):
                    define(Source(node.name, slot), results[position])
        state.location = place
        return [fetch(source) for source in graph.outputs]

    def _subgraph(self, graph: Graph, parent_inputs: Sequence[Tensor]) -> list[Tensor]:
        if not all(0 <= at < len(parent_inputs) for at in graph.parent_indices):
            raise ModelError(f"its subgraph takes the inputs {graph.parent_indices}")
        return self._run(graph, [parent_inputs[at] for at in graph.parent_indices])

    def _results(self, node: Node, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        try:
            current().budget.count_node()
            return self._apply(node, inputs)
        except _REFUSALS as error:
            kind = LimitError if isinstance(error, LimitError) else ModelError
            problem, fix = getattr(error, "problem", error), getattr(error, "fix", "")
            raise kind(f"{node.label}: {problem}", fix) from error

    def _apply(self, node: Node, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        meaning, attributes = node.meaning, dict(node.attributes)
        if isinstance(meaning, np.ndarray):
            return [constant(meaning)]
        if isinstance(meaning, Function):
            for function in meaning.with_callees():
                for value in (value for op in function.body.walk() for value in op.results):
                    current().budget.count_op()
                    current().budget.check(value.type)
            operands = [read(tensor) for tensor in inputs if tensor is not None]
            return [*map(wrap, bind_all(primitives.call, *operands, callee=meaning))]
        if "graphs" in attributes:
            attributes["graphs"] = [partial(self._subgraph, each) for each in attributes["graphs"]]
        results = meaning(inputs, attributes)
        return [results] if isinstance(results, Tensor) else list(results)
