"""The `planned` stage: every buffer is an argument, an output, a constant or part of one arena.

All writes are explicit, so the interpreter runs it on the same addresses as the target does.
"""

from collections.abc import Iterator
from dataclasses import replace

from lamina import primitives
from lamina.compiler.arena import Lifetime, assign_offsets
from lamina.compiler.planning.storage import Block, Copy, Kind, Label, Place, Planner, Step, Steps
from lamina.ir import Function, Region, TensorType, Value, dtypes


def plan_addresses(function: Function) -> Function:
    """One function that updates its arguments in place. Only host subnets remain as calls."""
    planner = Planner()
    arguments = [planner.block(type, Kind.ARGUMENT) for type in function.body.argument_types]
    outputs = [planner.block(value.type, Kind.OUTPUT) for value in function.outputs]
    updated = [arguments[position] for position in function.updates]
    steps = planner.plan(function.body, arguments, [*outputs, *updated])

    temporaries = [block for block in planner.blocks if block.needs_address]
    lifetimes = [Lifetime(block.type.nbytes, block.first, block.last) for block in temporaries]
    offsets, size = assign_offsets(lifetimes)
    arena = planner.block(TensorType((size,), dtypes.UINT8), Kind.OUTPUT)

    writer = _Writer(arena, dict(zip(temporaries, offsets, strict=True)))
    region = writer.region
    writer.bases |= {block: region.add_argument(block.type) for block in arguments}
    for source, argument in zip(function.body.arguments, region.arguments, strict=True):
        argument.name = source.name
    for block in [*outputs, arena]:
        writer.bases[block] = region.append(primitives.allocate, [], {"type": block.type}).result
    writer.write(steps)
    region.results = [writer.bases[block] for block in outputs]
    return replace(function, body=region, updates=())


class _Writer:
    """Turns the steps of one region into ops."""

    def __init__(self, arena: Block, offsets: dict[Block, int]) -> None:
        self.region = Region()
        self.bases: dict[Block, Value] = {}
        self._arena, self._offsets = arena, offsets
        self._views: dict[Place, Value] = {}

    def write(self, steps: Steps) -> None:
        for step in steps.steps:
            if isinstance(step, Copy):
                self.region.append(primitives.copy, map(self._view, step), {})
            elif isinstance(step, Label):
                self._label(*step)
            elif step.regions:
                self._control(step)
            else:
                op = step.op
                new = self.region.append(
                    op.primitive, map(self._view, step.operands), op.attrs, op.location
                )
                for result, place in zip(new.results, step.results, strict=True):
                    self.region.append(
                        primitives.copy, [result, self._view(place)], {}, op.location
                    )
        self.region.results = [self._view(place) for place in steps.results]

    def _label(self, place: Place, name: str) -> None:
        """A buffer holds many values in turn, so each name goes to a view of its own."""
        attrs = {"shape": place.type.shape}
        self.region.append(primitives.reshape, [self._view(place)], attrs).result.name = name

    def _view(self, place: Place) -> Value:
        block, type = place.block.final, place.type
        key = Place(block, type)
        if key in self._views:
            return self._views[key]
        append = self.region.append
        if block.kind is Kind.TEMPORARY:
            attrs = {"offset": self._offsets[block], "type": type, "block": block.number}
            view = append(primitives.buffer, [self.bases[self._arena]], attrs).result
        elif type != block.type:
            whole = self._view(Place(block, block.type))
            view = append(primitives.reshape, [whole], {"shape": type.shape}).result
        elif block.kind is Kind.CONSTANT:
            view = append(primitives.constant, [], {"value": block.contents}).result
        else:
            view = self.bases[block]
        self._views[key] = view
        return view

    def _control(self, step: Step) -> None:
        """A branch or loop receives the buffers that it touches, and returns nothing."""
        touched = [block for inner in step.regions for block in _touched(inner)]
        named = [block for block in touched if block.kind in (Kind.ARGUMENT, Kind.OUTPUT)]
        passed = list(dict.fromkeys([self._arena, *named]))
        regions = []
        for inner in step.regions:
            writer = _Writer(self._arena, self._offsets)
            writer.bases = {block: writer.region.add_argument(block.type) for block in passed}
            writer.write(inner)
            regions.append(writer.region)
        operands = [*map(self._view, step.operands), *(self.bases[block] for block in passed)]
        self.region.append(
            step.op.primitive, operands, {"regions": tuple(regions)}, step.op.location
        )


def _touched(steps: Steps) -> Iterator[Block]:
    yield from (place.block.final for place in steps.results)
    for step in steps.steps:
        if isinstance(step, Copy):
            yield from (place.block.final for place in step)
        elif isinstance(step, Step):
            yield from (place.block.final for place in step.operands + step.results)
            for inner in step.regions:
                yield from _touched(inner)
        else:
            yield step.place.block.final
