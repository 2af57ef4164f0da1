"""Writes a model as an AIR file, with the sources of its custom operators beside it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lamina import primitives
from lamina.errors import FileError, LaminaError
from lamina.files import replacing
from lamina.formats.air.writing import arithmetic, control, layers, movement, package
from lamina.formats.air.writing.emitting import GraphEmitter, Rules
from lamina.formats.air.writing.encoding import Encoder
from lamina.formats.air.writing.nodes import Graph
from lamina.formats.air.writing.open_lengths import OpenLengths
from lamina.formats.lacking import refuse
from lamina.formats.model import LoadedModel, function_of_types, ports_of
from lamina.formats.onnx.limits import LARGEST_FILE
from lamina.formats.patterns import prepared
from lamina.ir import Function, Op, dtypes

_FAMILIES = (arithmetic.RULES, movement.RULES, control.RULES, layers.RULES)
RULES = Rules({key: rule for family in _FAMILIES for key, rule in family.items()}, layers.accepts)
MOST_INLINE_BYTES = LARGEST_FILE - 2**28
"""Of weights in the file itself. The rest of protobuf's 2 GiB is left for the graph."""
_FORMAT = "an AIR file"


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """Write the file last, so that it never lacks its weights or its operator package."""
    lengths = OpenLengths(ports_of(model), function.body.argument_types)
    graph = _open_graph(model, lengths, path) if lengths else _graph(function, path)
    kernels = package.kernels_of(graph)
    size = sum(node.value.nbytes for node in graph.walk() if node.value is not None)
    encoder = Encoder(kernels, f"{path.stem}_weights" if size > MOST_INLINE_BYTES else None)
    encoder.encode(graph, function.names_of_inputs(), function.names_of_outputs())
    data = encoder.model.SerializeToString(deterministic=True)
    for location, weight in encoder.weight_files.items():
        with replacing(path.parent / location) as partial:
            weight.tofile(partial)
    for kernel in dict.fromkeys(kernels.values()):
        package.write(kernel, path.parent / f"{path.stem}_operators")
    with replacing(path) as partial:
        partial.write_bytes(data)


def _graph(function: Function, path: Path) -> Graph:
    body = prepared(function, keeps_scans=False).body
    if not body.results:
        raise FileError(
            path, "was not written, because the model has no outputs", "return a tensor"
        )
    gaps = (op for op in body.walk() if op.primitive in control.GAPS)
    refuse(path, _FORMAT, [(op, control.GAPS[op.primitive]) for op in gaps])
    return GraphEmitter(RULES).graph(body.argument_types, lambda g, inputs: g.inline(body, inputs))


def _open_graph(model: LoadedModel, lengths: OpenLengths, path: Path) -> Graph:
    graphs = [_graph(each, path) for each in _functions(model, lengths, path)]
    if len({len(graph.nodes) for graph in graphs}) == 1:
        for trial in lengths.distant_trials():
            # A model may have a longest length, as one with a table of positions does.
            with suppress(LaminaError):
                graphs.append(_graph(function_of_types(model, lengths.types(trial)), path))
                lengths.trials.append(trial)
    obstacles = list(lengths.open_up(graphs))
    refuse(path, _FORMAT, [(op or _nowhere(), reason) for op, reason in obstacles])
    return graphs[0]


def _nowhere() -> Op:
    """An op without a place, for what no line of the model is to blame for."""
    return Op(primitives.iota, (), {"size": 0, "dtype": dtypes.INT32})


def _functions(model: LoadedModel, lengths: OpenLengths, path: Path) -> Iterator[Function]:
    for trial in lengths.trials:
        types = lengths.types(trial)
        try:
            yield function_of_types(model, types)
        except LaminaError as error:
            raise FileError(
                path,
                "was not written, because the model's open lengths are not free. With inputs of "
                f"{', '.join(map(str, types))}: {error.problem}",
                "export it with fixed shapes, or write -1 where it reshapes an open length",
                error.location,
            ) from error
