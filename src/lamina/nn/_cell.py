"""The base class of models and layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from lamina.core.context import GRAPH_MODE, current
from lamina.core.dispatch import state
from lamina.core.none_source import note_cell_returned_none, present_with_none
from lamina.core.parameter import DEFAULT_NAME, Parameter
from lamina.core.storage import was_made_in_trace
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError
from lamina.transforms.autodiff.custom import call_with_bprop
from lamina.transforms.control_flow import traceable
from lamina.transforms.jit.dispatcher import call_cell


class Cell:
    """A function with Parameters. Subclasses define `construct`, and are called as functions.

    Parameters and Cells are found in its attributes, and in lists, tuples and dicts held there.
    A method `bprop(self, *inputs, out, dout)` replaces the gradients of the inputs.
    """

    # The compiled programs live outside __dict__, which is all that a copy or a pickle takes.
    __slots__ = ("__dict__", "__weakref__", "_dispatcher")

    training = False
    requires_grad = False
    auto_prefix = True
    _float_type: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        cell = super().__new__(cls)
        object.__setattr__(cell, "_dispatcher", None)
        return cell

    def __init__(self, auto_prefix: bool = True) -> None:
        """With `auto_prefix`, a child's Parameters are renamed to their dotted paths."""
        if not auto_prefix:
            self.auto_prefix = False

    @property
    def cls_name(self) -> str:
        """The name of its class."""
        return type(self).__name__

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """The computation."""
        raise DTypeError(
            f"{type(self).__name__} has no construct method, so it cannot be called",
            "define construct(self, ...); forward is not used",
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if current.mode == GRAPH_MODE and not (state.trace and state.trace.is_staging):
                result = call_cell(self, args, kwargs)
            elif state.trace is not None and hasattr(type(self), "bprop"):
                result = call_with_bprop(traceable(self.construct), self.bprop, args, kwargs)  # type: ignore[attr-defined]
            else:
                result = traceable(self.construct)(*args, **kwargs)
        except Exception as error:
            present_with_none(error)
            raise
        if result is None:
            note_cell_returned_none(self)
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning a Tensor to a Parameter's attribute updates that Parameter."""
        if isinstance(value, Tensor) and not isinstance(value, Parameter):
            earlier = getattr(self, name, None)
            if isinstance(earlier, Parameter):
                earlier.set_data(value)
                return
        elif state.trace is None or _is_new(value):
            self._adopt(name, value)
        object.__setattr__(self, name, value)

    def _adopt(self, name: str, value: Any) -> None:
        for path, member in _members(name, value):
            if isinstance(member, Parameter) and member.name == DEFAULT_NAME:
                member.name = path
            elif isinstance(member, Cell) and self.auto_prefix:
                member.update_parameters_name(f"{path}.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _children(self) -> Iterator[tuple[str, Cell | Parameter]]:
        for name, value in list(vars(self).items()):
            yield from _members(name, value)

    def name_cells(self) -> dict[str, Cell]:
        """The direct children by name, each once."""
        first_names: dict[int, tuple[str, Cell]] = {}
        for name, child in self._children():
            if isinstance(child, Cell):
                first_names.setdefault(id(child), (name, child))
        return dict(first_names.values())

    def cells(self) -> list[Cell]:
        """The direct children."""
        return list(self.name_cells().values())

    def cells_and_names(self, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """This Cell and all below it, parents first, each once, with dotted names."""
        seen, pending = set(), [(name_prefix, self)]
        while pending:
            path, cell = pending.pop()
            if id(cell) not in seen:
                seen.add(id(cell))
                yield path, cell
                children = reversed(cell.name_cells().items())
                pending += [(_join(path, name), child) for name, child in children]

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its dotted path. Without `expand`, only this Cell's own."""
        seen = set()
        for path, cell in self.cells_and_names(name_prefix) if expand else [(name_prefix, self)]:
            for name, member in cell._children():
                if isinstance(member, Parameter) and id(member) not in seen:
                    seen.add(id(member))
                    yield _join(path, name), member

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Each Parameter once."""
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The Parameters that require a gradient."""
        return [each for each in self.get_parameters(recurse) if each.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The Parameters that do not."""
        return [each for each in self.get_parameters(recurse) if not each.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        """The Parameters by dotted path."""
        return dict(self.parameters_and_names(expand=recurse))

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each Parameter `prefix` plus its dotted path."""
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path
        for path, cell in self.cells_and_names() if recurse else [("", self)]:
            cell._placed_at(prefix + (path and f"{path}."))

    def _placed_at(self, prefix: str) -> None:
        """Learn the prefix of this Cell's Parameters, for those that are added later."""

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        """Add a child under a computed name."""
        check_cell(child_cell, "insert_child_to_cell")
        setattr(self, _checked_name(child_name), child_cell)

    def insert_param_to_cell(self, param_name: str, param: Parameter) -> None:
        """Add a Parameter under a computed name."""
        if not isinstance(param, Parameter):
            raise DTypeError(
                f"insert_param_to_cell needs a Parameter, got {type(param).__name__}",
                "wrap it: Parameter(value)",
            )
        setattr(self, _checked_name(param_name), param)

    def set_train(self, mode: bool = True) -> Self:
        """Set `training` here and in every Cell below."""
        for _, cell in self.cells_and_names():
            cell.training = bool(mode)
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`. Gradients do not need it: any Cell can be differentiated."""
        self.requires_grad = requires_grad
        return self

    def extend_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _settings(self, *names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def __repr__(self) -> str:
        lines = [f"({name}): {cell!r}" for name, cell in self.name_cells().items()]
        if not lines:
            return f"{type(self).__name__}({self.extend_repr()})"
        body = "\n".join(filter(None, [self.extend_repr(), *lines])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _members(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Cell | Parameter]]:
    """The Cells and Parameters in an attribute, down to lists of lists of lists."""
    if isinstance(value, Cell | Parameter):
        yield name, value
    elif isinstance(value, list | tuple | dict) and depth < 3:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, Cell | Parameter | list | tuple | dict):
                yield from _members(f"{name}.{key}", item, depth + 1)


def _is_new(value: Any) -> bool:
    """Whether it is a Parameter, or a Cell with some, that the running transform has seen made."""
    if isinstance(value, Cell):
        return any(map(was_made_in_trace, value.get_parameters()))
    return isinstance(value, Parameter) and was_made_in_trace(value)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name or "." in name:
        raise ArgumentError(f"{name!r} cannot name a part of a Cell", "use a string without dots")
    return name


def check_cell(value: Any, name: str) -> None:
    """Refuse anything but a Cell. `name` is what needed one."""
    if not isinstance(value, Cell):
        given = f"the class {value.__name__}" if isinstance(value, type) else repr(value)
        raise DTypeError(
            f"{name} needs a Cell, got {given}",
            "pass an instance of a subclass of nn.Cell",
        )
