"""A loaded model as a Cell."""

from collections.abc import Mapping
from typing import Any

from lamina.core.parameter import Parameter, ParameterTuple
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.nn._cell import Cell

_STATISTICS = ("moving_mean", "moving_variance")


class GraphCell(Cell):
    """Runs what `lamina.load` returned.

    The floating-point weights of a MindIR file become its Parameters, under their checkpoint
    names, and `params_init` gives some of them other values. Other formats' weights stay fixed.
    """

    def __init__(self, graph: Any, params_init: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        if not callable(graph) or not hasattr(graph, "input_names"):
            raise ArgumentError(
                f"GraphCell needs a loaded model, got {type(graph).__name__}",
                "pass what lamina.load(path) returns",
            )
        self.graph = graph
        opened: Any = getattr(graph, "_with_weights_as_inputs", lambda: (graph, {}))
        self._model, arrays = opened()
        weights = {
            name: Parameter(array, name, requires_grad=not name.endswith(_STATISTICS))
            for name, array in arrays.items()
        }
        for name, value in (params_init or {}).items():
            if name not in weights:
                raise ArgumentError(
                    f"params_init has {name!r}, but the model's Parameters are {list(weights)}",
                    "key it by those names",
                )
            weights[name].set_data(value)
        self.weights = ParameterTuple(weights.values())

    def construct(self, *inputs: Any) -> Any:
        if len(inputs) != len(self.graph.input_names):
            return self.graph(*inputs)  # It says which inputs it takes.
        return self._model(*inputs, *self.weights)
