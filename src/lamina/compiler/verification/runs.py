"""What one stage computes, and the part of it that leads to one value."""

from collections.abc import Container, Sequence

from lamina import primitives
from lamina.compiler.copying import copy_op, original_name
from lamina.compiler.verification.naming import definitions, name_the_rest
from lamina.compiler.verification.walk import Recording, Steps, Walk, key_of
from lamina.ir import Array, Function, Op, Region, Shape, Value


class StageRun:
    """A stage, and all that it computes from the arguments."""

    def __init__(self, function: Function, stage: str, before: "StageRun | None" = None) -> None:
        if stage != "planned":  # There, an unnamed value may be memory that is not yet written.
            name_the_rest(function, stage)
        self.function, self.stage = function, stage
        self.updates: Sequence[int] = before.updates if before else function.updates
        self.walk = Recording(before.most_steps if before else None)
        self.results: list[Array] = []
        self.producers = dict(definitions(function))
        self.position = {value: at for at, value in enumerate(self.producers)}
        self.values: dict[str | None, Value] = {}
        self.origins: dict[str | None, Op] = dict(before.origins) if before else {}
        """For each name, the op that made it at the earliest stage."""
        for value, op in self.producers.items():
            self.values.setdefault(value.name, value)
            if op is not None and value.name is not None:
                origin = self.origins.get(original_name(value.name)[0], op)
                self.origins.setdefault(value.name, origin)

    def run(self, arguments: Sequence[Array]) -> None:
        self.results = self.walk.function(self.function, arguments, self.updates)

    @property
    def most_steps(self) -> int:
        """Where to cut short a loop that a fault, or rounding, keeps from ending."""
        return 2 * self.walk.longest_loop + 16

    def counterpart(self, name: str | None) -> tuple[Value, Shape | None] | None:
        """The value that a later stage calls `name`, and the order that its axes have there."""
        if name is None:
            return None
        original, order = (name, None) if name in self.values else original_name(name)
        value = self.values.get(original)
        if value is None or (order and sorted(order) != [*range(len(value.shape))]):
            return None
        return value, order

    def passed_on(self, value: Value) -> list[Value]:
        """The results of regions that become this value: of a branch, a callee or a loop's body."""
        for op in dict.fromkeys(self.producers.values()):
            if op is None or op.primitive is primitives.tile_loop:
                continue
            regions = [op.attrs["callee"].body] if "callee" in op.attrs else op.regions
            bodies = regions if op.primitive is primitives.cond else regions[-1:]
            if value in op.results:
                return [body.results[op.results.index(value)] for body in bodies]
            is_loop = op.primitive in (primitives.while_loop, primitives.scan)
            for region in regions if is_loop else ():
                carried = region.arguments[: op.attrs.get("carried", len(op.results))]
                if value in carried:
                    return [bodies[0].results[carried.index(value)]]
        return []

    def feeding(self, value: Value, stops: Container[str | None]) -> tuple[list[Value], list[Op]]:
        """The values from which `value` is computed, back to names in `stops`, and by which ops."""
        inputs, inner, pending, seen = [], [], [value], {value}
        while pending:
            each = pending.pop()
            op = self.producers.get(each)
            is_constant = op is not None and op.primitive is primitives.constant
            if op is None or (each is not value and each.name in stops and not is_constant):
                inputs.append(each)
                continue
            inner.append(each)
            # A tile loop's operands include the buffers that it writes.
            read = [x for x in dict.fromkeys(op.operands) if self.producers.get(x) is not op]
            pending += [operand for operand in read if operand not in seen]
            seen.update(read)
        ops = (self.producers[each] for each in sorted(inner, key=self.position.__getitem__))
        return inputs, [op for op in dict.fromkeys(ops) if op is not None]


class Excerpt:
    """The ops of a stage that lead to one value, as a function with its recorded arguments."""

    def __init__(
        self, run: StageRun, value: Value, stops: Container[str | None], steps: Steps
    ) -> None:
        inputs, self.ops = run.feeding(value, stops)
        region = Region()
        new = {each: region.add_argument(each.type) for each in inputs}
        self.arguments = [run.walk.arrays[key_of(each.name or "", steps)] for each in inputs]
        for op in self.ops:
            for buffer in op.operands:
                if buffer not in new:
                    attrs = {"type": buffer.type}
                    new[buffer] = region.append(primitives.allocate, [], attrs).result
            made = copy_op(region, op, [new[operand] for operand in op.operands])
            new.update(zip(op.results, made.results, strict=True))
        region.results = [new[value]]
        self.function = Function(run.function.name, region, device=run.function.device)

    def rerun(self, walk: Walk) -> Array:
        return walk.function(self.function, self.arguments)[0]
