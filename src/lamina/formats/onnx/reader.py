"""Reads an ONNX file. Its IR is made at the call, when the shapes are known."""

from pathlib import Path

import onnx

from lamina.formats.importing.decoding import ONNX, decoded, loading
from lamina.formats.importing.limits import ModelError
from lamina.formats.model import LoadedModel, Port
from lamina.formats.onnx.building import Builder
from lamina.formats.onnx.parsing import Parser, opsets_of
from lamina.formats.onnx.tensors import TensorReader, element_dtype, text
from lamina.ir import DType, dtypes

NEWEST_IR_VERSION = 14


def read(path: Path) -> LoadedModel:
    """The model in a file, with all of its operators known to be supported."""
    proto = decoded(path, ONNX, onnx.ModelProto, _is_whole)
    with loading(path):
        return _model(path, proto, path.stat().st_size)


def _is_whole(proto: onnx.ModelProto) -> bool:
    return bool(proto.ir_version >= 1 and proto.graph.output and proto.opset_import)


def _model(path: Path, proto: onnx.ModelProto, size: int) -> LoadedModel:
    newest = min(NEWEST_IR_VERSION, onnx.IR_VERSION)
    if proto.ir_version > newest:
        raise ModelError(
            f"it has IR version {proto.ir_version}, and the newest that is supported is {newest}",
            "export it for an older version, or upgrade Lamina and onnx",
        )
    tensors = TensorReader(path, size)
    parser = Parser(tensors, proto.functions)
    graph = parser.main_graph(proto.graph, opsets_of(proto.opset_import))
    declared = [each for each in proto.graph.input if each.name not in graph.constants]
    ports = [_port(each, parser) for each in declared]
    output_dtypes = [_dtype(each, "output", parser) for each in proto.graph.output]
    parser.check_support()
    if len(set(graph.inputs)) < len(ports):
        raise ModelError(f"two of its inputs {graph.inputs} have one name")
    build = Builder(path, graph.closed(), output_dtypes, tensors.decoded_bytes)
    return LoadedModel(path, ports, graph.outputs, build)


def _present(type: onnx.TypeProto) -> onnx.TypeProto:
    """An optional input or output has to be there."""
    return type.optional_type.elem_type if type.HasField("optional_type") else type


def _dtype(info: onnx.ValueInfoProto, role: str, parser: Parser) -> DType | None:
    type, user = _present(info.type), f"{role} {text(info.name)!r}"
    kind = type.WhichOneof("value") or "tensor_type"
    if kind != "tensor_type":
        parser.lacks(f"an {role} of {kind.replace('_', ' ')}", user)
    elif type.tensor_type.elem_type or role == "input":
        try:
            return element_dtype(type.tensor_type.elem_type)
        except ModelError as error:
            parser.lacks(error.problem, user)
    return None


def _port(info: onnx.ValueInfoProto, parser: Parser) -> Port:
    dtype, tensor = _dtype(info, "input", parser), _present(info.type).tensor_type
    shape = tuple(map(_length, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Port(text(info.name), shape, dtypes.FLOAT32 if dtype is None else dtype)


def _length(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    name = text(dimension.dim_param)
    # Exporters write "?" and the like for lengths that have nothing to do with each other.
    return name if name.isidentifier() and name != "None" else None
