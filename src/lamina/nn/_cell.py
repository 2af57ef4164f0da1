"""The base class of models and layers."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

from lamina.core.context import GRAPH_MODE, current
from lamina.core.dispatch import state
from lamina.core.none_source import note_cell_returned_none, present_with_none
from lamina.core.parameter import DEFAULT_NAME, Parameter, ParameterTuple
from lamina.core.promotion import as_dtype
from lamina.core.storage import was_made_in_trace
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError
from lamina.ir import dtypes
from lamina.nn._hooks import Hook, HookHandle, call_with_hooks
from lamina.numpy._arguments import check_option
from lamina.ops._arrays import mixed_precision_cast
from lamina.transforms.autodiff.custom import call_with_bprop
from lamina.transforms.autodiff.earlier_calls import (
    note_staged_call,
    noting_eager_call,
    staged_writes,
)
from lamina.transforms.control_flow import traceable
from lamina.transforms.jit.dispatcher import call_cell

_Value = TypeVar("_Value")
_FLOAT_FLAGS = {"fp16": dtypes.FLOAT16, "bf16": dtypes.BFLOAT16, "fp32": dtypes.FLOAT32}


class _Computed(Generic[_Value]):
    """Like a read-only property, but a model may still give an attribute of its own that name."""

    def __init__(self, getter: Callable[[Any], _Value]) -> None:
        self._getter, self.__doc__ = getter, getter.__doc__

    def __get__(self, cell: Any, owner: type | None = None) -> _Value:
        return self._getter(cell) if cell is not None else self  # type: ignore[return-value]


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
    phase = "train"
    _prefix = ""
    """The prefix of this Cell's Parameters, for those that are added later."""
    _tuple_names: Mapping[str, str] = {}
    """By path, the names that the members of a ParameterTuple had when it was assigned."""
    _declared_inputs: tuple[Any, ...] = ()
    _flags: tuple[str, ...] = ()
    _is_wrapped = False
    """Whether `set_grad` or one of the four below was used, so a plain call guards only this."""
    _float_type: Any = None
    _pre_hooks: tuple[HookHandle, ...] = ()
    _post_hooks: tuple[HookHandle, ...] = ()
    _backward_hooks: tuple[HookHandle, ...] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        cell = super().__new__(cls)
        object.__setattr__(cell, "_dispatcher", None)
        return cell

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        """With `auto_prefix`, a child's Parameters are renamed to their dotted paths."""
        if not auto_prefix:
            self.auto_prefix = False
        if flags:
            self.add_flags(**flags)

    @_Computed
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
        is_graph_mode = current.mode == GRAPH_MODE
        writes = staged_writes() if state.trace is not None else None
        try:
            if is_graph_mode and not (state.trace and state.trace.is_staging):
                result = call_cell(self, args, kwargs)
            elif self._is_wrapped and self.requires_grad and state.trace is None:
                result = noting_eager_call(self, args, kwargs, self._run_with_hooks)
            elif self._is_wrapped:
                result = self._run_with_hooks(args, kwargs)
            elif state.trace is not None and hasattr(type(self), "bprop"):
                result = self._run(args, kwargs)
            else:
                result = traceable(self.construct)(*args, **kwargs)
        except Exception as error:
            present_with_none(error)
            raise
        if writes is not None and (is_graph_mode or (self._is_wrapped and self.requires_grad)):
            note_staged_call(self, args, kwargs, writes)
        if result is None:
            note_cell_returned_none(self)
        return result

    def _run_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return call_with_hooks(self, self._run, args, kwargs)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._float_type is not None:
            args, kwargs = mixed_precision_cast(self._float_type, (args, kwargs))
        if hasattr(type(self), "bprop"):
            return call_with_bprop(traceable(self.construct), self.bprop, args, kwargs)  # type: ignore[attr-defined]
        return traceable(self.construct)(*args, **kwargs)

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
        members = list(_members(name, value))
        has_listed_cells = _is_plain(value) and any(isinstance(x, Cell) for _, x in members)
        paths = {id(x): path for path, x in self.cells_and_names()} if has_listed_cells else {}
        for path, member in members:
            if isinstance(member, Parameter) and member.name == DEFAULT_NAME:
                member.name = self._prefix + path
            elif isinstance(member, Cell) and self.auto_prefix:
                earlier = paths.get(id(member), name)
                if earlier.partition(".")[0] != name:
                    continue  # It keeps the name that it has there.
                member.update_parameters_name(f"{self._prefix}{path}.")
        if isinstance(value, ParameterTuple):
            own = {f"{name}.{at}": each.name for at, each in enumerate(value)}
            own = own if len(set(own.values())) == len(own) else {path: path for path in own}
            self._tuple_names = {**self._tuple_names, **own}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _children(self) -> Iterator[tuple[str, Cell | Parameter]]:
        # A Cell that is also in a plain list goes by its other path, the one that MindSpore sees.
        for name, value in sorted(vars(self).items(), key=lambda item: _is_plain(item[1])):
            renamed = self._tuple_names if isinstance(value, ParameterTuple) else {}
            yield from ((renamed.get(path, path), each) for path, each in _members(name, value))

    @_Computed
    def _cells(self) -> dict[str, Cell]:
        """The children, under the name by which MindSpore programs read and replace them."""
        return _Children(self)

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
        """The Parameters by name. Those that share a name go by their dotted paths."""
        members = list(self.parameters_and_names(expand=recurse))
        uses = Counter(each.name for _, each in members)
        return {each.name if uses[each.name] == 1 else path: each for path, each in members}

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Each Parameter, mapped to itself: all have had their values from the start."""
        return {each: each for each in self.get_parameters()}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each Parameter `prefix` plus its dotted path."""
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path
        for path, cell in self.cells_and_names() if recurse else [("", self)]:
            cell._prefix = prefix + (path and f"{path}.")

    @_Computed
    def param_prefix(self) -> str:
        """This Cell's dotted path in the Cell that last named its Parameters."""
        return self._prefix.removesuffix(".")

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        """Add a child under a computed name."""
        check_cell(child_cell, "insert_child_to_cell")
        setattr(self, checked_name(child_name), child_cell)

    def insert_param_to_cell(
        self, param_name: str, param: Parameter, check_name_contain_dot: bool = True
    ) -> None:
        """Add a Parameter under a computed name."""
        if not isinstance(param, Parameter):
            raise DTypeError(
                f"insert_param_to_cell needs a Parameter, got {type(param).__name__}",
                "wrap it: Parameter(value)",
            )
        setattr(self, checked_name(param_name) if check_name_contain_dot else param_name, param)

    def set_train(self, mode: bool = True) -> Self:
        """Set `training` here and in every Cell below."""
        for _, cell in self.cells_and_names():
            cell.training = bool(mode)
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Let a call and the `grad` that follows it with the same inputs count as one pass.

        Graph mode does that for every Cell. Any Cell can be differentiated without it.
        """
        self.requires_grad, self._is_wrapped = requires_grad, True
        return self

    def to_float(self, dst_type: Any) -> Self:
        """Cast the float inputs of this Cell and of all below. Parameters keep their dtype."""
        dtype = as_dtype(dst_type)
        check_option("to_float", "dst_type", dtype.name, [x.name for x in _FLOAT_FLAGS.values()])
        flag = next(name for name, each in _FLOAT_FLAGS.items() if each == dtype)
        return self.add_flags_recursive(**{name: name == flag for name in _FLOAT_FLAGS})

    def add_flags(self, **flags: Any) -> Self:
        """Set attributes. `fp16`, `bf16` and `fp32` also act as `to_float` does."""
        for name, value in flags.items():
            setattr(self, name, value)
        self._flags = tuple(dict.fromkeys([*self._flags, *flags]))
        for name, dtype in _FLOAT_FLAGS.items():
            if flags.get(name):
                self._float_type, self._is_wrapped = dtype, True
            elif name in flags and self._float_type is dtype:
                self._float_type = None
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        """`add_flags` here and in every Cell below."""
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        """What `add_flags` has set."""
        return {name: getattr(self, name) for name in self._flags}

    def recompute(self, **options: Any) -> None:
        """Accepted, with no effect: the compiler chooses what to compute again."""

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """Accepted, with no effect: gradients are reduced in buckets by their size."""
        return self

    def set_inputs(self, *inputs: Any, **named: Any) -> None:
        """Say which lengths `export` leaves open. A call compiles each new shape as it arrives."""
        parameters = inspect.signature(self.construct).parameters
        self._declared_inputs = inputs or tuple(named.get(name) for name in parameters)

    def apply(self, fn: Callable[[Cell], Any]) -> Self:
        """Call `fn` on every Cell below, children first, and then on this one."""
        for child in self.cells():
            child.apply(fn)
        fn(self)
        return self

    def register_forward_pre_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, inputs)` before each call. It may return other inputs."""
        return HookHandle(self, "_pre_hooks", hook_fn)

    def register_forward_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, inputs, output)` after each call. It may return another output."""
        return HookHandle(self, "_post_hooks", hook_fn)

    def register_backward_hook(self, hook_fn: Hook) -> HookHandle:
        """Eagerly, call `hook_fn(cell, grad_input, grad_output)`. It may replace grad_input."""
        return HookHandle(self, "_backward_hooks", hook_fn)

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


class _Children(dict[str, Cell]):
    """A Cell's children by name. Assigning an item changes the Cell."""

    def __init__(self, parent: Cell) -> None:
        super().__init__(pair for pair in parent._children() if isinstance(pair[1], Cell))  # type: ignore[misc]
        self._parent = parent

    def __setitem__(self, name: str, cell: Cell) -> None:
        self._parent.insert_child_to_cell(name, cell)
        super().__setitem__(name, cell)


def _members(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Cell | Parameter]]:
    """The Cells and Parameters in an attribute, down to lists of lists of lists."""
    if isinstance(value, Cell | Parameter):
        yield name, value
    elif isinstance(value, list | tuple | dict) and depth < 3:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, Cell | Parameter | list | tuple | dict):
                yield from _members(f"{name}.{key}", item, depth + 1)


def _is_plain(value: Any) -> bool:
    return type(value) in (list, tuple, dict)


def _is_new(value: Any) -> bool:
    """Whether it is a Parameter, or a Cell with some, that the running transform has seen made."""
    if isinstance(value, Cell):
        return any(map(was_made_in_trace, value.get_parameters()))
    return isinstance(value, Parameter) and was_made_in_trace(value)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def checked_name(name: Any) -> str:
    """Refuse a name that would make a dotted path ambiguous."""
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
