"""Reads a MindIR file. Its IR is made at the call, when the shapes are known."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lamina.formats.importing.decoding import MINDIR, decoded, loading
from lamina.formats.importing.limits import ModelError
from lamina.formats.mindir import messages
from lamina.formats.mindir.building import Builder
from lamina.formats.mindir.constants import element_type, text
from lamina.formats.mindir.graphs import Program
from lamina.formats.mindir.messages import Kind
from lamina.formats.mindir.parsing import Parser, local_name
from lamina.formats.model import LoadedModel, Port
from lamina.ir import Array, dtypes

_ANY_RANK = [-2]


class MindirModel(LoadedModel):
    """A model whose Parameters `nn.GraphCell` can take over."""

    def __init__(self, path: Path, ports: list[Port], names: list[str], build: Builder) -> None:
        super().__init__(path, ports, names, build)
        self._builder = build

    def _with_weights_as_inputs(self) -> tuple[LoadedModel, Mapping[str, Array]]:
        """A model that takes the floating-point weights after its inputs, and those by name."""
        weights = self._builder.float_weights()
        ports = [Port(f"weight {name}", each.shape, each.dtype) for name, each in weights.items()]
        model = LoadedModel(self._path, [*self._ports, *ports], self.output_names, self._builder)
        return model, weights


def read(path: Path) -> LoadedModel:
    """The model in a file, with all of its operators known to be supported."""
    proto = decoded(path, MINDIR, messages.messages()["Model"], lambda model: model.graph.output)
    with loading(path):
        return _model(path, proto)


def _model(path: Path, proto: Any) -> LoadedModel:
    if proto.mind_ir_version > messages.VERSION:
        raise ModelError(
            f"it has mind_ir_version {proto.mind_ir_version}, and the newest that is supported "
            f"is {messages.VERSION}",
            "export it with MindSpore 2.10 or older, or upgrade Lamina",
        )
    if proto.HasField("little_endian") and not proto.little_endian:
        raise ModelError("its numbers are big-endian", "export it on a little-endian machine")
    parser = Parser(path, proto)
    ports = [_port(each, proto.graph, parser) for each in proto.graph.input]
    program = parser.program()
    input_names = [port.name for port in ports]
    if len(set(input_names)) < len(ports):
        raise ModelError(f"two of its inputs {input_names} have one name")
    names = _output_names(proto, program)
    build = Builder(path, program, input_names, names, parser.reader.decoded_bytes)
    return MindirModel(path, ports, names, build)


def _port(info: Any, graph: Any, parser: Parser) -> Port:
    name = local_name(text(info.name), graph)
    tensors = info.tensor or info.attr_info.tensors
    if len(tensors) != 1 or info.attr_info.type not in (0, Kind.TENSORS):
        parser.lacks("an input that is not one tensor", f"input {name!r}")
        return Port(name, None, dtypes.FLOAT32)
    dims = list(tensors[0].dims)
    shape = None if dims == _ANY_RANK else tuple(each if each >= 0 else None for each in dims)
    return Port(name, shape, element_type(tensors[0].data_type))


def _output_names(proto: Any, program: Program) -> list[str]:
    """One for each tensor or number in the result, which may be a tuple of tuples."""
    declared, last = proto.graph.output[0], program.main.last_node()
    if declared.HasField("attr_info"):
        count = _leaf_count(declared.attr_info)
    else:
        count = len(last.inputs) if last and last.kind == "MakeTuple" else 1
    if messages.OUTPUT_NAMES not in proto.user_info:
        return [f"output{at}" for at in range(count)]
    try:
        names = json.loads(proto.user_info[messages.OUTPUT_NAMES])
    except (ValueError, RecursionError):
        names = None
    is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not is_list or len(names) != count:
        raise ModelError(f"the names of its {count} outputs are damaged")
    return list(names)


def _leaf_count(type: Any) -> int:
    if type.type in (Kind.TUPLE, Kind.LIST):
        return sum(map(_leaf_count, type.values))
    return int(type.type != Kind.NONE)
