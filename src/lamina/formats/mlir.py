"""A compiler stage as MLIR text, with its weights beside it in a safetensors file."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lamina import primitives
from lamina.errors import FileError
from lamina.files import PathLike, reading, replacing
from lamina.formats.model import TENSOR_STAGES, LoadedModel, model_of
from lamina.ir import Array, Family, Function, TensorType, dtypes
from lamina.ir.printer import Printer, digest_of
from lamina.transforms.control_flow.performing import function_for_action

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_STAGES = (*TENSOR_STAGES, "groups", "planned")


def write(function: Function, path: PathLike, stage: str) -> None:
    """Write the text to `path`, and its weights, if it has any, into the same folder.

    The weight file is named after its contents. So stages with equal weights share one, and a
    text never meets the weights of another.
    """
    printer = Printer(function)
    weight_file = _write_weights(printer.weights, Path(path).parent) if printer.weights else ""
    text = printer.module({"lamina.stage": stage, "lamina.weights": weight_file})
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def read(path: Path) -> LoadedModel:
    """The model in a file of Lamina's or of TPU-MLIR's."""
    from lamina.ir import parsing

    with reading(path):
        text = path.read_text("utf-8")
    module = parsing.parse_module(text, path)
    names = {parsing.name_of(op) for op in module.walk()}
    if "module.state" in module.attributes or (
        "lamina.version" not in module.attributes
        and any(name.startswith(("top.", "tpu.")) for name in names)
    ):
        model: LoadedModel = import_module("lamina.formats.tpu_mlir.reader").read_module(
            module, path
        )
        return model
    return model_of(path, *_function_and_stage(module, path, None))


def from_text(text: str, weights: Mapping[str, Array], path: Path) -> tuple[Function, str]:
    """The function and the stage that `to_mlir` printed. `path` is only for messages."""
    from lamina.ir import parsing

    return _function_and_stage(parsing.parse_module(text, path), path, weights)


def _function_and_stage(
    module: ModuleOp, path: Path, weights: Mapping[str, Array] | None
) -> tuple[Function, str]:
    from lamina.ir import parsing, reader

    reader.check_version(module, path)
    facts = parsing.attributes_of(module)
    holder = "the weights that come with the text"
    if weights is None and "lamina.weights" in facts:
        holder = str(facts["lamina.weights"])
        weights = _read_weights(_beside(path, holder))

    def weight(name: str, type: TensorType) -> Array:
        if weights is None:
            fix = 'name a safetensors file in the module\'s attribute lamina.weights = "..."'
            raise ValueError(f"the weight {name!r} is needed, but there is no weight file", fix)
        if name not in weights:
            raise ValueError(f"the weight {name!r} is missing from {holder}", "write both again")
        array = _restored(weights[name], type)
        if (found := TensorType(array.shape, array.dtype)) != type:
            raise ValueError(f"the weight {name!r} must be {type}, but is {found} in {holder}")
        return array

    vocabulary = reader.Vocabulary(primitives.all_primitives(), weight, function_for_action)
    function = reader.read_function(module, path, vocabulary)
    evident = _evident_stage(function)
    stage = facts.get("lamina.stage", evident)
    if not isinstance(stage, str) or stage not in _STAGES:
        raise parsing.error_at(path, module, f"lamina.stage must be one of {', '.join(_STAGES)}")
    if stage in TENSOR_STAGES and evident not in TENSOR_STAGES:
        problem = f"lamina.stage is {stage!r}, but there are buffers or tile loops"
        raise parsing.error_at(path, module, problem, f"change it to {evident!r}")
    return function, stage


def _evident_stage(function: Function) -> str:
    """The earliest stage that has all that the function uses."""
    used = {op.primitive for each in function.with_callees() for op in each.body.walk()}
    if primitives.buffer in used or primitives.copy in used:
        return "planned"
    if any(primitive.family is Family.MEMORY for primitive in used):
        return "groups"
    return "subnets" if function.device else "graph"


def _beside(path: Path, name: str) -> Path:
    """Links are followed only on opening: caches and archives keep files as links."""
    if not name or "\0" in name or Path(name).anchor or ".." in Path(name).parts:
        raise FileError(
            path,
            f"names the weight file {name!r}, which is not in its folder",
            "put the weights beside it, and give lamina.weights their file's name",
        )
    return path.parent / name


def _stored(array: Array) -> Array:
    """safetensors lacks complex128, so that is kept as pairs of float64."""
    array = np.ascontiguousarray(array)
    return array[..., None].view(np.float64) if array.dtype == dtypes.COMPLEX128 else array


def _restored(array: Array, type: TensorType) -> Array:
    as_pairs = ((*type.shape, 2), dtypes.FLOAT64)
    is_pairs = type.dtype == dtypes.COMPLEX128 and (array.shape, array.dtype) == as_pairs
    return array.view(np.complex128)[..., 0] if is_pairs else array


def _file_name(weights: Mapping[str, Array]) -> str:
    contents = sorted((name, digest_of(array)) for name, array in weights.items())
    return f"weights-{hashlib.sha256(repr(contents).encode()).hexdigest()[:16]}.safetensors"


def _write_weights(weights: Mapping[str, Array], folder: Path) -> str:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    stored = {name: _stored(array) for name, array in weights.items()}
    path = folder / _file_name(stored)
    with suppress(FileError):
        if _file_name(_read_weights(path)) == path.name:
            return path.name
    with replacing(path) as partial:
        try:
            save_file(stored, partial)
        except SafetensorError as error:
            raise FileError(path, f"cannot be written: {error}") from None
    return path.name


def _read_weights(path: Path) -> dict[str, Array]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    with reading(path):
        if not path.is_file():
            raise FileError(
                path, "is missing", "keep the weight file beside the text that names it"
            )
        try:
            return load_file(path)
        except (SafetensorError, TypeError, ValueError, AttributeError) as error:
            raise FileError(path, f"is damaged: {error}", "write the stage again") from None
