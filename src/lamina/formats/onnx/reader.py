"""Reads an ONNX file. Its IR is made at the call, when the shapes are known."""

import stat
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from lamina.errors import FileError
from lamina.files import reading
from lamina.formats.model import LoadedModel, Port
from lamina.formats.onnx import limits
from lamina.formats.onnx.building import Builder
from lamina.formats.onnx.limits import LimitError, ModelError
from lamina.formats.onnx.parsing import Parser, opsets_of
from lamina.formats.onnx.tensors import TensorReader, element_dtype, text
from lamina.ir import DType, dtypes

_GET_IT_AGAIN = "check that it is an ONNX file, and export or download it again"


def read(path: Path) -> LoadedModel:
    """The model in a file, with all of its operators known to be supported."""
    proto, size = _decode(path)
    try:
        return _model(path, proto, size)
    except (ModelError, LimitError) as error:
        raise FileError(path, f"cannot be loaded: {error.problem}", error.fix) from None


def _decode(path: Path) -> tuple[onnx.ModelProto, int]:
    with reading(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(path, "is not a regular file")
        if status.st_size > limits.LARGEST_FILE:
            raise FileError(path, "is larger than the 2 GiB that ONNX allows", "use external data")
        try:
            proto = onnx.ModelProto.FromString(path.read_bytes())
        except DecodeError:
            problem = "is truncated, damaged, nested too deeply, or not an ONNX model"
            raise FileError(path, problem, _GET_IT_AGAIN) from None
    if not status.st_size:
        raise FileError(path, "is empty", _GET_IT_AGAIN)
    if proto.ir_version < 1 or not proto.graph.output or not proto.opset_import:
        problem = "is truncated or not an ONNX model: it lacks an IR version, outputs or an opset"
        raise FileError(path, problem, _GET_IT_AGAIN)
    return proto, status.st_size


def _model(path: Path, proto: onnx.ModelProto, size: int) -> LoadedModel:
    newest = min(limits.NEWEST_IR_VERSION, onnx.IR_VERSION)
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
