"""Writes the part of a script that rebuilds the function's result around the program's outputs."""

import copy
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lamina.core.dispatch import Raw, Tracer, concrete, escaped_tracer, state
from lamina.core.storage import Step, origin_of, read, root_of
from lamina.core.tensor import Tensor, apply, as_tensor, is_mutable
from lamina.core.weak import wrap_weak
from lamina.errors import TraceError
from lamina.source import Author, author_of_object
from lamina.transforms.control_flow.scalars import ArrayOrScalar
from lamina.transforms.control_flow.text import RunTimeText
from lamina.transforms.jit import values
from lamina.transforms.jit.outside import Outside
from lamina.transforms.jit.places import StandIn, attribute_value
from lamina.transforms.jit.values import MISSING
from lamina.transforms.staging import Staged, enclosing


def derive(root: Any, steps: list[Step]) -> Tensor:
    """The view that eager mode would have returned."""
    view = as_tensor(root)
    for step in steps:
        view = apply(step.primitive, view, **step.attrs)
    return view


def fill_text(fill: Callable[..., str], raws: Sequence[Raw]) -> str:
    """Text that shows what tensors hold, now that they are known."""
    return fill(concrete(raw, "text") for raw in raws)


def python_number(raw: Raw) -> Any:
    """The number that a program gave. Only under vmap may it have to stay traced."""
    try:
        return concrete(raw, "a Python number").item()
    except TraceError:
        return wrap_weak(raw)


def rebuild(template: Any, items: Any, attributes: dict[str, Any]) -> Any:
    """An object like `template` with other contents. Its constructor does not run again."""
    if isinstance(template, tuple):
        return tuple.__new__(type(template), items)
    kind: Any = type(template)
    is_container = isinstance(template, values.CONTAINERS)
    made = copy.copy(template) if is_container else kind.__new__(kind)
    if is_container:
        values.refill(made, items)
    for name, value in attributes.items():
        values.set_attribute(made, name, value)
    return made


def stored_attributes(value: Any) -> dict[str, Any]:
    """What an object holds in its slots and its dict."""
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    named = {name: attribute_value(value, name) for name in slots if not name.startswith("__")}
    named |= values.instance_dict(value)
    return {name: each for name, each in named.items() if each is not MISSING}


def _is_rebuilt(value: Any) -> bool:
    """Whether it is a plain Python object, which its attributes describe in full."""
    kind: Any = type(value)
    if isinstance(value, type | ModuleType | FunctionType):
        return False
    if kind.__name__ == "SimpleNamespace":
        return True
    is_ours_or_users = author_of_object(kind) in (Author.USER, Author.LAYERS)
    has_plain_new = (
        kind.__new__ is object.__new__ or author_of_object(kind.__new__) is Author.LAYERS
    )
    return is_ours_or_users and has_plain_new


def _rebuild_function(template: Any, cells: Any, attributes: dict[str, Any]) -> Any:
    """A function with the code of `template` and another closure."""
    function = FunctionType(template.__code__, template.__globals__, template.__name__, None, cells)
    function.__qualname__ = template.__qualname__
    for name, value in attributes.items():
        setattr(function, name, value)
    return function


def _rebuild_partial(function: Any, args: Any, keywords: Any, attributes: Any) -> Any:
    made = partial(function, *args, **keywords)
    vars(made).update(attributes)
    return made


class ResultWriter:
    """Collects the outputs while it writes expressions. Use it while the trace is current."""

    def __init__(self, outside: Outside) -> None:
        self._outside, self._script = outside, outside.script
        self.outputs: list[Raw] = []
        self.returned: list[tuple[Raw, list[Step]]] = []
        """What the caller gets, once `lines` has run: an output, or a view that `derive` takes."""
        self._containers: list[str] = []
        self._tensors: list[tuple[str, Tensor]] = []
        self._variables: dict[int, tuple[str, Any]] = {}
        self._open: set[int] = set()

    def expression(self, value: Any) -> str:
        """What stands for `value` once the lines have run."""
        if id(value) in self._variables:
            return self._variables[id(value)][0]
        node = self._outside.nodes.get(id(value))
        if node is not None:
            is_lenient = node.is_argument and isinstance(value, Tensor)
            return f"as_tensor({node.variable})" if is_lenient else node.variable
        if isinstance(value, Tensor):
            variable = self._remember(value)
            self._tensors.append((variable, value))
            return variable
        if isinstance(value, np.ndarray):
            return self._assign(value, f"{self._script.constant(value.copy())}.copy()")
        if isinstance(value, values.CONTAINERS) or _is_rebuilt(value):
            return self._container(value)
        if type(value) in (MethodType, partial) or values.is_local_function(value):
            return self._callable(value)
        if isinstance(value, RunTimeText):
            fill, raws, _ = value.template
            start = len(self.outputs)
            self.outputs += raws
            part = f"outputs[{start}:{len(self.outputs)}]"
            return self._assign(value, f"fill_text({self._script.constant(fill)}, {part})")
        if isinstance(value, Iterator):
            raise TraceError(
                f"a compiled function cannot hand out a {type(value).__name__}, whose work would "
                "be done later",
                "make a list or a tuple of it",
            )
        return self._script.constant(value)

    def keep_as_passed(self, entries: Any) -> None:
        """From here on, arrays among the entries of an argument do not become Tensors."""
        for entry in entries.values() if isinstance(entries, dict) else entries:
            node = self._outside.nodes.get(id(entry))
            if node is not None:
                self._variables[id(entry)] = (node.variable, entry)

    def _callable(self, value: Any) -> str:
        """One that the trace made holds this call's tensors, so each call needs its own."""
        constant = self._script.constant
        if type(value) is MethodType:
            maker, parts = MethodType, [constant(value.__func__), self.expression(value.__self__)]
            return self._assign(value, f"{constant(maker)}({', '.join(parts)})")
        if type(value) is partial:
            held = value.func, value.args, value.keywords, vars(value)
            arguments = ", ".join(map(self.expression, held))
            return self._assign(value, f"{constant(_rebuild_partial)}({arguments})")
        cells = value.__closure__ or ()
        own = [
            each
            for each in cells
            if id(each) not in self._variables and not self._outside.has_cell(each)
        ]
        for cell in own:
            self._assign(cell, f"{constant(CellType)}()")
        closure = "".join(f"{self.expression(cell)}, " for cell in cells)
        defaults = {name: getattr(value, name) for name in ("__defaults__", "__kwdefaults__")}
        attributes = self._dict(defaults | vars(value))
        text = f"{constant(_rebuild_function)}({constant(value)}, ({closure}), {attributes})"
        variable = self._assign(value, text)
        # The cells are filled last, since a function may refer to itself.
        for cell in own:
            if (held := attribute_value(cell, "cell_contents")) is not MISSING:
                contents = self.expression(held)
                self._containers.append(f"{self.expression(cell)}.cell_contents = {contents}")
        return variable

    def _container(self, value: Any) -> str:
        if id(value) in self._open:
            raise TraceError("a compiled function cannot hand out a value that contains itself")
        self._open.add(id(value))
        if isinstance(value, dict):
            text = self._dict(value)
        elif isinstance(value, tuple | list | set | deque):
            listed = "".join(f"{self.expression(item)}, " for item in value)
            text = f"[{listed}]" if type(value) is list else f"({listed})"
        else:
            text = "None"
        if type(value) not in (tuple, list, dict):
            attributes = self._dict(stored_attributes(value))
            text = f"rebuild({self._script.constant(value)}, {text}, {attributes})"
        return self._assign(value, text)

    def _dict(self, items: dict[Any, Any]) -> str:
        pairs = (f"{self.expression(key)}: {self.expression(item)}" for key, item in items.items())
        return f"{{{', '.join(pairs)}}}"

    def _remember(self, value: Any) -> str:
        variable = self._script.variable()
        self._variables[id(value)] = (variable, value)
        return variable

    def _assign(self, value: Any, text: str) -> str:
        variable = self._remember(value)
        self._containers.append(f"{variable} = {text}")
        return variable

    def lines(self) -> list[str]:
        """The statements that the expressions need. They find the outputs in `outputs`."""
        lines: list[str] = []
        sharers = Counter(id(root_of(tensor)) for _, tensor in self._tensors)
        views = []
        self.returned = [(raw, []) for raw in self.outputs]
        for variable, tensor in list(self._tensors):
            origin = origin_of(tensor)
            steps = origin.steps() if origin else []
            root = root_of(tensor)
            is_shared = sharers[id(root)] > 1 or not self._outside.trace.owns(root._data)
            if steps and is_shared and not any(step.indices for step in steps):
                views.append((variable, root, steps))
                if origin and isinstance(origin.source, Staged):
                    self.returned.append((self._outside.trace.read(root), steps))
            else:
                count = len(self.outputs)
                lines += self._output(variable, tensor)
                self.returned += [(raw, []) for raw in self.outputs[count:]]
        for variable, root, steps in views:
            count, source = len(self._tensors), self.expression(root)
            if len(self._tensors) > count:
                lines += self._output(*self._tensors[-1])
            lines.append(f"{variable} = derive({source}, {self._script.constant(steps)})")
        return [*lines, *self._containers]

    def _output(self, variable: str, tensor: Tensor) -> list[str]:
        data = tensor._data
        if not isinstance(data, Tracer) and type(tensor) is not StandIn and not origin_of(tensor):
            # From outside, by a way that no guard follows.
            return [f"{variable} = {self._script.constant(tensor)}"]
        raw = read(tensor)
        if not isinstance(raw, Tracer) or raw.trace not in enclosing(state.trace):
            raise escaped_tracer()
        self.outputs.append(raw)
        output = f"outputs[{len(self.outputs) - 1}]"
        if tensor._weak:
            return [f"{variable} = python_number({output})"]
        kind = Tensor if isinstance(tensor, ArrayOrScalar) else type(tensor)
        lines = [
            f"{variable} = new({self._script.constant(kind)})",
            f"{variable}._data = {output}",
            f"{variable}._origin = None",
        ]
        if not tensor.shape and is_mutable(tensor):
            lines.append(f"{variable}._is_array = True")
        if values.instance_dict(tensor):
            lines.append(f"vars({variable}).update({self._script.constant(vars(tensor))})")
        return lines
