"""Turns the messages into checked graphs, and gathers all that is not supported."""

from pathlib import Path
from typing import Any

from lamina.formats.importing import limits
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.unsupported import Unsupported
from lamina.formats.mindir import operators  # noqa: F401  (It fills the table.)
from lamina.formats.mindir.constants import ConstantReader, text
from lamina.formats.mindir.graphs import CALL, Graph, Node, Program, Weight
from lamina.formats.mindir.table import OPERATORS, UNKNOWN, is_note, settings_of

MOST_GRAPHS = 2000
_REFERENCE = "REF::"
# With the least number of inputs of each.
_STRUCTURAL = {"UpdateState": 0, "Depend": 1, "Load": 1, "Partial": 1, "Switch": 3}
_STRUCTURAL |= {"SwitchLayer": 2, "switch_layer": 2, "MakeTuple": 0, "MakeList": 0, "make_list": 0}
_STATE = "which changes a Parameter, while a loaded model holds no state"
_PYTHON = "which needs the Python interpreter that exported it"
_WHY_NOT = dict.fromkeys(("Assign", "AssignAdd", "AssignSub"), _STATE)
_WHY_NOT |= dict.fromkeys(("PyExecute", "PyInterpret", "PyFunc"), _PYTHON)
_WHY_NOT |= dict.fromkeys(("StandardNormal", "UniformInt", "UniformReal"), "which is random")
_WHY_NOT |= dict.fromkeys(
    ("GetTupleIndexInfo", "SliceToIndices"), "which an export with fixed shapes does not need"
)


def local_name(name: str, graph: Any) -> str:
    """Names begin with that of their graph."""
    return name.removeprefix(f"{text(graph.name)}:") or name


class Parser:
    """Reads the graphs of one model."""

    def __init__(self, path: Path, model: Any) -> None:
        self.reader = ConstantReader(path)
        self._model = model
        self._primitives = {text(each.name): each for each in model.primitives}
        self._settings: dict[str, dict[str, Any]] = {}
        self._constants: dict[str, Any] = {}
        self._unsupported = Unsupported()

    def lacks(self, what: str, user: str) -> None:
        """Note something for the one report."""
        self._unsupported.add(what, user)

    def program(self) -> Program:
        """The graphs, if all in them is supported."""
        protos = [self._model.graph, *self._model.functions]
        if len(protos) > MOST_GRAPHS or sum(len(each.node) for each in protos) > limits.MOST_NODES:
            raise LimitError(f"it has over {MOST_GRAPHS:,} graphs or {limits.MOST_NODES:,} nodes")
        if len({each.name for each in protos}) < len(protos):
            raise ModelError("two of its graphs have one name")
        for proto in protos:
            self._read_constants(proto)
        graphs = [self._graph(proto) for proto in protos]
        self._unsupported.refuse(
            "export the network without these, or run its source with `lamina run`"
        )
        weights = {
            text(each.name): Weight(
                text(each.ref_key) or local_name(text(each.name), proto), self.reader.tensor(each)
            )
            for proto in protos
            for each in proto.parameter
        }
        return Program(graphs, self._constants, weights)

    def _read_constants(self, graph: Any) -> None:
        if graph.map_parameter:
            self.lacks("a MapParameter", f"graph {text(graph.name)!r}")
        for node in graph.node:
            if node.op_type != "Constant":
                continue
            name = _name_of(node)
            if len(node.attribute) != 1:
                raise ModelError(f"the constant {name!r} has {len(node.attribute)} values")
            self._constants[name] = self._value(node.attribute[0], f"node {name!r}")

    def _value(self, attribute: Any, user: str) -> Any:
        try:
            return self.reader.value(attribute)
        except ModelError as error:
            self.lacks(error.problem, user)
            return UNKNOWN

    def _graph(self, graph: Any) -> Graph:
        name = text(graph.name)
        if len(graph.output) != 1:
            raise ModelError(f"the graph {name!r} has {len(graph.output)} outputs, and needs one")
        nodes: dict[str, Node] = {}
        for number, proto in enumerate(graph.node, 1):
            if proto.op_type == "Constant":
                continue
            node = self._node(proto, number, graph)
            if nodes.setdefault(node.name, node) is not node:
                raise ModelError(f"{node.label} defines its name a second time")
        inputs = [text(each.name) for each in graph.input]
        return Graph(name, inputs, nodes, text(graph.output[0].name))

    def _node(self, node: Any, number: int, graph: Any) -> Node:
        name, kind, inputs = _name_of(node), text(node.op_type), tuple(map(text, node.input))
        user, key = f"node {local_name(name, graph)!r}", kind.removeprefix(_REFERENCE)
        if key == kind:
            # The result's type is among the attributes, and is found again from the inputs.
            own = [each for each in node.attribute if not _is_result_type(each)]
            attributes = self._attributes(own, user)
        elif key in self._primitives:
            kind = text(self._primitives[key].op_type)
            if key not in self._settings:
                self._settings[key] = self._attributes(self._primitives[key].attribute, user)
            attributes = self._settings[key]
        else:
            return Node(name, f"{CALL} {user}", number, CALL, (key, *inputs), {}, None)
        operator = OPERATORS.get(kind)
        if kind in _STRUCTURAL:
            if len(inputs) < _STRUCTURAL[kind]:
                raise ModelError(f"{kind} {user} has only {len(inputs)} inputs")
        elif operator is None:
            self.lacks(_unknown(kind, attributes), user)
        else:
            known = [self._constants.get(each, UNKNOWN) for each in inputs]
            if kind.startswith("Inplace") or kind.endswith("View"):
                known = known[:-1]  # A token may follow, and is known as one only when it runs.
            for lack in operator.lacks(known, attributes):
                self.lacks(f"{kind} {lack}", user)
        return Node(name, f"{kind} {user}", number, kind, inputs, attributes, operator)

    def _attributes(self, attributes: Any, user: str) -> dict[str, Any]:
        named = {text(each.name): each for each in attributes if not is_note(text(each.name))}
        return settings_of({name: self._value(each, user) for name, each in named.items()})


def _name_of(node: Any) -> str:
    if len(node.output) != 1:
        raise ModelError(f"node {text(node.name)!r} has {len(node.output)} outputs, and needs one")
    return text(node.output[0])


def _is_result_type(attribute: Any) -> bool:
    return attribute.name in ("shape", "") or text(attribute.ref_attr_name).startswith("shape:")


def _unknown(kind: str, attributes: dict[str, Any]) -> str:
    if kind != "Custom":
        return f"the operator {kind}" + (f", {_WHY_NOT[kind]}" if kind in _WHY_NOT else "")
    if str(attributes.get("func_type")) == "pyfunc":
        return (
            "a Custom operator of type pyfunc, of which the file holds no code, only a Python "
            "function's address in the process that exported it (write it with lamina.custom_op, "
            "which is exported whole)"
        )
    return "a Custom operator, whose code is outside the file and is never run by loading"
