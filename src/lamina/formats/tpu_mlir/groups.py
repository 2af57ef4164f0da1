"""A `tpu.Group` as a tile loop, with one region for each slice."""

from collections.abc import Mapping
from functools import partial

from lamina import primitives
from lamina.core.dispatch import bind, bind_all, state, type_of
from lamina.core.promotion import to_raw
from lamina.core.tensor import Tensor, wrap
from lamina.formats.tpu_mlir import ops
from lamina.formats.tpu_mlir.chips import Chip
from lamina.formats.tpu_mlir.ops.definition import Operand, tensor_of
from lamina.formats.tpu_mlir.program import Box, Node, Term, sizes, whole
from lamina.formats.tpu_mlir.slices import Slicing
from lamina.ir import Array, Shape
from lamina.transforms.staging import stage


def load(buffer: Tensor, box: Box) -> Tensor:
    """A copy of one part of a buffer."""
    starts = tuple(span.start for span in box)
    return wrap(bind(primitives.load, to_raw(buffer), sizes=sizes(box), starts=starts, steps=()))


def store(tile: Tensor, buffer: Tensor, box: Box) -> None:
    """Write one part of a buffer."""
    starts = tuple(span.start for span in box)
    bind_all(primitives.store, to_raw(tile), to_raw(buffer), starts=starts, steps=())


def _cropped(tile: Tensor | Array, held: Box, wanted: Box) -> Tensor | Array:
    if held == wanted:
        return tile
    pairs = zip(held, wanted, strict=True)
    return tile[tuple(slice(part.start - has.start, part.stop - has.start) for has, part in pairs)]


def run_slices(
    group: Node,
    slicing: Slicing,
    buffers: Mapping[Term, Tensor],
    weights: Mapping[Term, Array],
    chip: Chip | None,
) -> None:
    """Record the tile loop.

    `buffers` has one for each tensor that the group loads or stores, and for each local one that
    is to be gathered from its slices.
    """
    raws = [to_raw(buffer) for buffer in buffers.values()]
    regions = tuple(
        stage(
            partial(_run_slice, slicing, steps, list(buffers), weights, chip), [*map(type_of, raws)]
        )
        for steps in slicing.slices()
    )
    state.location = group.place
    grids = ((),) * len(regions)
    bind_all(primitives.tile_loop, *raws, regions=regions, grids=grids, parallel=False)


def _run_slice(
    slicing: Slicing,
    steps: Shape,
    terms: list[Term],
    weights: Mapping[Term, Array],
    chip: Chip | None,
    *arguments: Tensor,
) -> list[Tensor]:
    buffers = dict(zip(terms, arguments, strict=True))
    tiles: dict[Term, Tensor | Array] = {}

    def part_of(term: Term, shape: Shape, box: Box) -> Tensor | Array:
        if term in tiles:
            return _cropped(tiles[term], slicing.box(term, steps), box)
        if term in weights:
            return _cropped(weights[term].reshape(shape), whole(shape), box)
        return load(_viewed(buffers[term], shape), box)

    for node in slicing.nodes:
        state.location = node.place
        _, box, needs = slicing.step(node, steps)
        result = node.output
        if node.kind in ("Load", "Store"):
            tiles[result] = part_of(node.input(), result.shape, box)
        else:
            operands: list[Operand] = [
                part_of(term, term.shape, needs.operands[at])
                if term and at in needs.operands
                else None
                for at, term in enumerate(node.inputs)
            ]
            is_whole = slicing.count == 1 and box == whole(result.shape)
            computed = ops.apply(node, operands, chip, None if is_whole else needs.result)
            tiles[result] = _cropped(computed[result], needs.result, box)
        fresh = slicing.fresh(result, steps)
        if fresh and (target := slicing.original[result]) in buffers:
            part = tensor_of(_cropped(tiles[result], box, fresh))
            store(part, _viewed(buffers[target], result.shape), fresh)
    return []


def _viewed(buffer: Tensor, shape: Shape) -> Tensor:
    if buffer.shape == shape:
        return buffer
    return wrap(bind(primitives.reshape, to_raw(buffer), shape=shape))
