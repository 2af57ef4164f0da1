"""Runs a model's graphs under the import trace, which makes its IR."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamina.core.dispatch import state
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.formats.importing.building import at_node, traced
from lamina.formats.importing.limits import ModelError
from lamina.formats.importing.tracing import constant, current
from lamina.formats.mindir.control import Caller
from lamina.formats.mindir.graphs import CALL, Graph, Node, Program, Token
from lamina.formats.mindir.values import Choice, Closure, Writes, as_staged, leaves, mapped
from lamina.ir import Array, Function, TensorType, dtypes
from lamina.numpy import where
from lamina.source import FileLocation
from lamina.transforms.staging import Staged


class Builder:
    """Makes a function of the main graph for each set of input types.

    Types beyond those of the inputs stand for `float_weights`, which are then arguments too.
    """

    def __init__(
        self, path: Path, program: Program, inputs: list[str], outputs: list[str], weight_bytes: int
    ) -> None:
        self._path, self._program, self._weight_bytes = path, program, weight_bytes
        self._inputs, self._outputs = tuple(inputs), tuple(outputs)

    def float_weights(self) -> dict[str, Array]:
        """The weights that can be trained, by their names in a checkpoint."""
        return {name: self._program.weights[key].array for name, key in self._float_keys().items()}

    def _float_keys(self) -> dict[str, str]:
        weights = self._program.weights.items()
        return {name: key for key, (name, array) in weights if array.dtype in dtypes.FLOATS}

    def __call__(self, types: Sequence[TensorType], values: Mapping[int, Array]) -> Function:
        count, declared = len(self._inputs), len(self._outputs)
        keys = list(self._float_keys().values())[: len(types) - count]

        def run(inputs: list[Staged]) -> list[Staged]:
            given = dict(zip(keys, inputs[count:], strict=True))
            for name, staged in zip(self._inputs, inputs, strict=False):
                staged.value.name = name
            results = _Run(self._path, self._program, given).results(inputs[:count])
            if len(results) != declared:
                raise ModelError(f"it declares {declared} outputs, but gives {len(results)}")
            return results

        region = traced(self._path, run, self._inputs, types, values, self._weight_bytes)
        names = (*self._inputs, *(self._program.weights[key].name for key in keys))
        return Function("main", region, input_names=names, output_names=self._outputs)


class _Run:
    """One pass through a program."""

    def __init__(self, path: Path, program: Program, given: Mapping[str, Staged]) -> None:
        self._path, self._program, self._writes = path, program, Writes()
        self._caller = Caller(program, self._graph, self._writes)
        self._weights = {
            key: given.get(key) or _staged(weight.array) for key, weight in program.weights.items()
        }
        self._weight_values = {staged.value for staged in self._weights.values()}
        self._taken = set[str]()

    def results(self, inputs: Sequence[Staged]) -> list[Staged]:
        self._taken.update(str(each.value.name) for each in inputs)
        for key, weight in self._program.weights.items():
            self._name(self._weights[key], weight.name)
        result = self._caller.call(Closure(self._program.main, ()), inputs)
        return [as_staged(leaf) for leaf in leaves(result) if leaf is not None]

    def _name(self, tensor: Staged, name: str) -> None:
        if not tensor.value.name and name not in self._taken:
            tensor.value.name = name
            self._taken.add(name)

    def _graph(self, graph: Graph, arguments: Sequence[Any]) -> tuple[Any, Sequence[Any] | None]:
        if len(arguments) != len(graph.inputs):
            raise ModelError(
                f"{graph.name!r} takes {len(graph.inputs)} inputs, not {len(arguments)}"
            )
        current().budget.count_node()
        names, place = dict(zip(graph.inputs, arguments, strict=True)), state.location
        tail, ending = graph.tail_call(), None
        try:
            for node in graph.nodes.values():
                state.location = FileLocation(f"{self._path}, {node.label}", node.number)
                result = self._result(node, names, node is tail)
                if node is tail:
                    ending, result = result, Token.STATE
                names[node.name] = result
                # In a function, one name stands for many tensors.
                if graph is self._program.main and node.operator and isinstance(result, Staged):
                    self._name(result, node.name.removeprefix(f"{graph.name}:"))
        finally:
            state.location = place
        return ending or (self._value(graph.output, names), None)

    def _value(self, name: str, names: Mapping[str, Any]) -> Any:
        if name in names:
            return mapped(self._writes.latest, names[name])
        if name in self._weights:
            return self._weights[name]
        if name in self._program.constants:
            return mapped(_staged, self._program.constants[name])
        return Closure(self._program.graphs[name], ())

    def _result(self, node: Node, names: Mapping[str, Any], is_tail: bool) -> Any:
        with at_node(node.label, AttributeError, is_call=node.kind == CALL):
            if node.kind == "UpdateState":
                return Token.STATE
            used = node.inputs[:1] if node.kind in ("Depend", "Load") else node.inputs
            inputs = [self._value(name, names) for name in used]
            if node.kind == CALL:
                callee, *arguments = inputs
                return (callee, arguments) if is_tail else self._caller.call(callee, arguments)
            result = (
                self._applied(node, inputs) if node.operator else _structural(node.kind, inputs)
            )
            # Counting them bounds the work that any later node spends on a tuple.
            for _ in range(len(leaves(result)) // 16):
                current().budget.count_node()
        return result

    def _applied(self, node: Node, inputs: list[Any]) -> Any:
        assert node.operator is not None
        arguments = [mapped(_tensor, each) for each in inputs if each is not Token.STATE]
        result = mapped(_staged, node.operator(arguments, node.attributes))
        if node.kind.startswith("Inplace"):
            if inputs[0].value in self._weight_values:
                raise ModelError("it changes a Parameter, and a loaded model holds no state")
            self._writes.note_write(inputs[0], result)
        elif node.kind.endswith("View"):
            for view in leaves(result):
                self._writes.note_view(inputs[0], view)
        return result


def _tensor(leaf: Any) -> Any:
    return wrap(leaf) if isinstance(leaf, Staged) else leaf


def _staged(leaf: Any) -> Any:
    leaf = constant(leaf) if isinstance(leaf, np.ndarray) else leaf
    if isinstance(leaf, np.generic):
        return leaf.item()
    return current().lift(read(leaf)) if isinstance(leaf, Tensor) else leaf


def _structural(kind: str, inputs: list[Any]) -> Any:
    first = inputs[0] if inputs else None
    if kind == "Depend":
        return first
    if kind == "Load":  # It keeps what the tensor holds now, whatever is written later.
        return Staged(first.trace, first.value) if isinstance(first, Staged) else first
    if kind == "Partial":
        if not isinstance(first, Closure):
            raise ModelError("its first input is not a function")
        return Closure(first.graph, (*first.arguments, *inputs[1:]))
    if kind == "Switch":
        return _switch(_tensor(first), inputs[1], inputs[2])
    if kind in ("SwitchLayer", "switch_layer"):
        return _chosen(_tensor(first) % len(inputs[1]), inputs[1])
    return tuple(inputs)


def _switch(condition: Any, then: Any, otherwise: Any) -> Any:
    if not isinstance(condition, Tensor) or current().is_known(condition):
        return then if condition else otherwise
    flag = condition.reshape(()).astype(dtypes.BOOL, copy=False)
    if isinstance(then, Closure | Choice):
        return Choice(_staged(flag), then, otherwise)
    sides = [wrap(as_staged(each)) for each in (then, otherwise)]
    return _staged(where(flag, *sides))


def _chosen(index: Any, options: Sequence[Any], first: int = 0) -> Any:
    """The option at an index, by halves."""
    if len(options) == 1:
        return options[0]
    half = len(options) // 2
    sides = _chosen(index, options[:half], first), _chosen(index, options[half:], first + half)
    return _switch(index < first + half, *sides)
