"""Guards a call's arguments, and makes the ones that the traced function receives."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.core.promotion import as_dtype
from lamina.core.storage import root_of
from lamina.core.tensor import Tensor, wrap
from lamina.core.weak import wrap_weak
from lamina.ir import dtypes
from lamina.transforms.jit import values
from lamina.transforms.jit.outside import Outside
from lamina.transforms.jit.places import Node, Place
from lamina.transforms.jit.results import rebuild, stored_attributes
from lamina.transforms.jit.script import Guard


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "construct", function)).parameters
    except (TypeError, ValueError):
        parameters = {}  # type: ignore[assignment]
    names = [each.name for each in parameters.values() if each.kind < each.VAR_POSITIONAL]
    return [*names, *(f"args[{at}]" for at in range(len(names), count))][:count]


class ArgumentReader:
    """Walks the arguments. Arrays become Tensors and floats become run-time numbers."""

    def __init__(self, outside: Outside, floats_are_inputs: bool) -> None:
        self._outside, self._script = outside, outside.script
        self._floats_are_inputs = floats_are_inputs
        self._passed: dict[int, Any] = {}
        self.data_variables: dict[int, str] = {}
        """By the id of a tensor argument, the variable that holds its array."""

    def read(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments to call the function with."""
        script = self._script
        variables = [script.variable() for _ in args]
        load = f"({''.join(f'{variable}, ' for variable in variables)}) = args"
        names = f"tuple(kwargs) == {script.constant(tuple(kwargs))}" if kwargs else "not kwargs"
        script.guards += [
            Guard("the positional arguments", load, "", "args", values.describe(args), True),
            Guard("the keyword arguments", "", names, "kwargs", f"{list(kwargs)}", True),
        ]
        labels = _positional_names(function, len(args))
        positional = [self._leaf(*each) for each in zip(args, variables, labels, strict=True)]
        return positional, {
            name: self._leaf(value, f"kwargs[{script.constant(name)}]", name)
            for name, value in kwargs.items()
        }

    def _leaf(self, value: Any, expression: str, name: str) -> Any:
        outside = self._outside
        if id(value) in self._passed:
            passed = self._passed[id(value)]
            outside.reach(passed, expression, name, is_argument=True)
            return passed
        if isinstance(value, Tensor) or _is_numeric_array(value):
            passed = self._passed[id(value)] = self._tensor(value, expression, name)
            return passed
        if self._floats_are_inputs and (type(value) is float or isinstance(value, np.inexact)):
            return self._number(value, expression, name)
        is_new = id(value) not in outside.nodes
        outside.reach(value, expression, name, is_argument=True)
        if is_new and isinstance(value, tuple | list | dict) and not _is_bulk(value):
            passed = self._passed[id(value)] = self._container(outside.nodes[id(value)])
            return passed
        if is_new and _holds_arrays(value):
            passed = self._passed[id(value)] = self._record(outside.nodes[id(value)])
            return passed
        outside.escape(value)
        return value

    def _held(self, expression: str) -> tuple[str, str]:
        """A variable with the expression's value, and the statement that sets it, if any."""
        if expression.isidentifier():
            return expression, ""
        variable = self._script.variable()
        return variable, f"{variable} = {expression}\n"

    def _number(self, value: Any, expression: str, name: str) -> Any:
        variable, load = self._held(expression)
        condition = f"type({variable}) is {self._script.constant(type(value))}"
        was = f"a {type(value).__name__}"
        self._script.guards.append(Guard(name, load, condition, variable, was, True))
        if type(value) is float:
            return wrap_weak(self._outside.trace.number(value, dtypes.FLOAT64, variable, name))
        return wrap(self._outside.trace.number(value, as_dtype(value.dtype), variable, name))

    def _tensor(self, value: Any, expression: str, name: str) -> Tensor:
        """One specialisation takes a Tensor or an array in this place."""
        outside, script = self._outside, self._script
        tensor = value if isinstance(value, Tensor) else wrap(native_array(value))
        variable, load = self._held(expression)
        data, kind = script.variable(), script.constant(type(tensor))
        other = f"{variable} if type({variable}) is ndarray else array({variable})"
        load += f"{data} = {variable}._data if type({variable}) is {kind} else {other}"
        script.guards.append(Guard(name, load, "", variable, values.describe(value), True))
        node = outside.nodes[id(tensor)] = Node(tensor, variable, name, is_argument=True)
        node.attributes = dict(values.instance_dict(tensor))
        self.data_variables[id(tensor)] = data
        outside.add_tensor(node)
        outside.escape(tensor)
        outside.trace.read(tensor if id(tensor) in outside.own_roots else root_of(tensor))
        return tensor

    def _container(self, node: Node) -> Any:
        """The container itself; or a copy, if it holds arrays or floats."""
        outside, original = self._outside, node.value
        node.escaped = True
        outside.require_keys(node)
        keys = list(node.items) if isinstance(original, dict) else range(len(original))
        passed = {}
        for key in keys:
            name = f"{node.name}[{values.describe(key)}]"
            entry = f"{node.variable}[{self._script.constant(key)}]"
            passed[key] = self._leaf(node.items[key], entry, name)
            node.places[False, key] = Place(node, key, False, name, passed[key])
        if all(passed[key] is node.items[key] for key in keys):
            return original
        node.items = passed if isinstance(original, dict) else tuple(passed.values())
        node.value = rebuild(original, node.items, {})
        outside.nodes[id(node.value)] = outside.nodes.pop(id(original))
        return node.value

    def _record(self, node: Node) -> Any:
        """A copy of a dataclass, with Tensors for its arrays."""
        outside, original = self._outside, node.value
        fields = stored_attributes(original)
        for key, value in fields.items():
            if _is_numeric_array(value) or _holds_arrays(value):
                name = f"{node.name}.{key}"
                fields[key] = self._leaf(
                    value, f"{node.variable}.{self._script.attribute(key)}", name
                )
                node.places[True, key] = Place(node, key, True, name, fields[key])
        node.value = rebuild(original, None, fields)
        node.attributes = dict(values.instance_dict(node.value))
        outside.nodes[id(node.value)] = outside.nodes.pop(id(original))
        outside.escape(node.value)
        return node.value


def _holds_arrays(value: Any) -> bool:
    """Whether it is a dataclass with an array among its fields."""
    is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return is_dataclass and any(map(_is_numeric_array, stored_attributes(value).values()))


def _is_bulk(container: Any) -> bool:
    return values.is_bulk(container.values() if isinstance(container, dict) else container)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OSUMm"


def native_array(value: Any) -> Any:
    """An array as a program takes it. Raises for anything else, which fails a guard."""
    if not isinstance(value, np.ndarray):
        raise TypeError
    return np.asarray(value, None if value.dtype.isnative else as_dtype(value.dtype))
