"""Builds a model at other lengths than its example's, and chooses those lengths."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from lamina.errors import FileError
from lamina.formats.lengths.drafting import Drafter, Outline
from lamina.formats.model import LoadedModel, function_of_types, ports_of
from lamina.ir import Function, Shape, TensorType

Point: TypeAlias = tuple[int, ...]
"""A value for each open length."""

# Most trials lie near the first of these that the model takes. Small tensors are folded, broadcast
# and squeezed in ways of their own.
_CENTRES = (72, 20, 6)
_FAR_LENGTHS = (1031, 65537)
_SMALL_LENGTHS = (1, 2, 3)
# In bytes: the inputs of a trial, and how much its constants may have grown for a further one.
_LARGEST_INPUTS, _LARGEST_GROWTH = 2**32, 2**20


@dataclass(eq=False)
class Trial:
    """The model at one point."""

    point: Point
    function: Function
    draft: Any
    """None if the format lacks something at these lengths."""
    outline: Outline
    constant_bytes: int

    def has_outline_of(self, other: "Trial") -> bool:
        return [key for key, _ in self.outline] == [key for key, _ in other.outline]

    @property
    def shapes(self) -> list[Shape]:
        """Of the inputs, then of the outputs."""
        body = self.function.body
        return [type.shape for type in (*body.argument_types, *body.result_types)]


class Trials:
    """The open lengths of a model, and what it became at each point that was tried."""

    def __init__(self, model: LoadedModel, function: Function, drafter: Drafter[Any]) -> None:
        self._drafter = drafter
        self._model, self._types = model, function.body.argument_types
        self.shapes = [
            [
                f"{name}_axis{axis}" if size is None else size
                for axis, size in enumerate(shape or ())
            ]
            for name, shape, _ in ports_of(model)
        ]
        examples = {
            name: size
            for shape, type in zip(self.shapes, self._types, strict=True)
            for name, size in zip(shape, type.shape, strict=False)
            if isinstance(name, str)
        }
        self.names, self.example = tuple(examples), tuple(examples.values())
        # A custom operator needs more trials that fit in one tile.
        has_operators = any(each.operator for each in function.with_callees())
        self._small_lengths = (*_SMALL_LENGTHS, *((4, 5) if has_operators else ()))
        self.errors: dict[Point, Exception] = {}
        self._built: dict[Point, Trial | None] = {}

    def described(self, point: Point) -> str:
        return ", ".join(f"{name} = {size}" for name, size in zip(self.names, point, strict=True))

    def at(self, point: Point) -> Trial | None:
        """None if the model itself does not take these lengths."""
        if point not in self._built:
            self._built[point] = self._build(point) if min(point) > 0 else None
        return self._built[point]

    def _build(self, point: Point) -> Trial | None:
        sizes: dict[int | str, int] = dict(zip(self.names, point, strict=True))
        types = [
            TensorType(tuple(sizes[n] if isinstance(n, str) else n for n in shape), type.dtype)
            for shape, type in zip(self.shapes, self._types, strict=True)
        ]
        if point != self.example and sum(type.nbytes for type in types) > _LARGEST_INPUTS:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                function = function_of_types(self._model, types)
        except Exception as error:  # The user's code may refuse a length in any way.
            self.errors[point] = error
            return None
        try:
            draft = self._drafter.draft(function)
        except FileError:
            return Trial(point, function, None, [], 0)
        size = sum(array.nbytes for array in self._drafter.constants(draft))
        return Trial(point, function, draft, self._drafter.outline(draft), size)

    def centre(self) -> Point:
        """Multiples of the example's lengths, since the model may need them to divide."""
        point = self.example
        for axis, example in enumerate(self.example):
            step = max(example, 1)
            wanted = [-(-(size + 2 * axis) // step) * step for size in _CENTRES]
            moved = (_moved(point, axis, size) for size in wanted)
            point = next((each for each in moved if self.at(each)), point)
        return point

    def near(self, centre: Point, axis: int) -> list[Trial]:
        """Neighbours along one axis, enough to show a remainder of up to 4."""
        size, step = centre[axis], self.example[axis]
        sizes = [size + 1, size + 2, size + 3, size - 1, size + step, size - step, size + 2 * step]
        sizes += [2 * size, size - 2, size - 3, size - 2 * step, 3 * size]
        found: list[Trial] = []
        for each in dict.fromkeys(sizes):
            is_wanted = len(found) < 5 and each > max(_SMALL_LENGTHS) and each != size
            if is_wanted and (trial := self.at(_moved(centre, axis, each))):
                found.append(trial)
        return found

    def diagonal(self, centre: Point) -> list[Trial]:
        """All lengths moved at once, which tells their product from their sum."""
        pairs = list(enumerate(zip(centre, self.example, strict=True)))
        points = [
            tuple(size + way * (at + 1) * step for at, (size, step) in pairs) for way in (1, -1)
        ]
        wanted = [point for point in points if len(point) > 1 and min(point) > max(_SMALL_LENGTHS)]
        return [trial for point in wanted if (trial := self.at(point))]

    def far(self, centre: Trial, axis: int) -> Iterator[Trial]:
        """Ever greater lengths, which show a slice that stops growing or a loop that starts."""
        taken, step = centre.point[axis], max(self.example[axis], 1)
        for size in _FAR_LENGTHS:
            # Towards the model's own limit, if it has one below this length.
            sizes = [size, *((taken + (size - taken) // 3**k) // step * step for k in range(5))]
            trials = (self.at(_moved(centre.point, axis, each)) for each in sizes if each > taken)
            if trial := next((x for x in trials if x and not _is_vast(x.function)), None):
                yield trial
                taken = trial.point[axis]
                if (
                    taken <= size - step
                    or trial.constant_bytes > centre.constant_bytes + _LARGEST_GROWTH
                ):
                    return

    def small(self) -> list[Trial]:
        """The example, and each length at 1, 2 and 3 while the others are modest."""
        modest = tuple(max(size, 4 + at) for at, size in enumerate(self.example))
        base = modest if len(modest) == 1 or self.at(modest) else self.example
        points = [_moved(base, at, size) for at in range(len(base)) for size in self._small_lengths]
        points += [self.example, (1,) * len(base)]
        return [trial for point in dict.fromkeys(points) if (trial := self.at(point))]


def _is_vast(function: Function) -> bool:
    """Whether a tensor has more elements than an int32 counts, for which a format may change."""
    return any(value.type.size >= 2**31 for op in function.body.walk() for value in op.results)


def _moved(point: Point, axis: int, size: int) -> Point:
    return (*point[:axis], size, *point[axis + 1 :])
