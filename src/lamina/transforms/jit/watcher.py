"""Follows the user's code as it is traced, to see what it reads and writes outside itself.

Python reports each instruction before it runs. For each frame we keep what is known of the top of
its stack, through loads of variables, attributes and entries. Any other instruction may do
anything with those values, so they escape, and the stack is unknown again. An instruction that a
later Python adds therefore costs precision, not correctness. No source text is needed.
"""

import ast
import builtins
import dis
import logging
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from lamina.core.dispatch import state
from lamina.core.tensor import Tensor
from lamina.source import Author, Location, author_of_frame
from lamina.transforms.control_flow.substitutes import substitute
from lamina.transforms.jit import refusals
from lamina.transforms.jit.computed_names import ACCESSORS, GETTERS, ComputedNames
from lamina.transforms.jit.instructions import actions_of
from lamina.transforms.jit.interruptions import is_interruption, noting_collections
from lamina.transforms.jit.outside import UNKNOWN, Outside, is_followed, is_library, is_state
from lamina.transforms.jit.places import Node, Place, attribute_value, is_slot, owns
from lamina.transforms.jit.values import MISSING, class_attribute, stored_attribute

# Standard modules that read and write their arguments on the user's behalf.
_FOLLOWED_MODULES = {
    "collections",
    "collections.abc",
    "configparser",
    "contextlib",
    "copy",
    "dataclasses",
    "os",
}
_ARRAY_LAYOUT = ("shape", "dtype", "ndim", "size")
_OUR_FILES = {ast.walk.__code__.co_filename, dis.get_instructions.__code__.co_filename}
"""Those met so far, and the two with which we read the user's code. Most calls during a trace are
into them, and must be let go quickly."""
_IDENTITY = ("Is", "IsNot")
_Stack = list[Any]


class Watcher:
    """Tells `outside` what the running code touches."""

    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self._names = ComputedNames(outside)
        self._paused = False
        self._lent: dict[str, Any] | None = None
        """The globals that hold our `print`, for the length of one instruction."""
        self._followed: set[FrameType] = set()
        self.error: BaseException | None = None
        """Python stops reporting once we raise, so the trace is void even if it is caught."""
        self.saw_everything = True
        """False if a debugger took over."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch this thread. A debugger or coverage tool is suspended meanwhile."""
        earlier, hook = sys.gettrace(), self._enter
        # Python 3.12 reports instructions only if some frame asked for them before settrace.
        sys._getframe().f_trace_opcodes = True
        try:
            with noting_collections():
                sys.settrace(hook)
                yield
        finally:
            self.saw_everything = sys.gettrace() is hook
            if self.saw_everything or sys.gettrace() is None:
                sys.settrace(earlier)
            self._followed.clear()
            self._take_back_print()
        if self.error is not None:
            raise self.error

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Callable[..., Any] | None:
        if frame.f_code.co_filename in _OUR_FILES or self._paused:
            return None
        author = author_of_frame(frame)
        if author is Author.LAMINA:
            _OUR_FILES.update({frame.f_code.co_filename} - {"<string>"})
            return None
        # A module's first import happens once in eager mode too.
        if frame.f_code.co_name == "_find_and_load" or is_interruption(frame, self._outside.nodes):
            return self._pause()
        if not is_followed(author) and not self._follows_library(frame):
            return None
        instructions, stack = actions_of(frame.f_code), list[Any]()

        def step(frame: FrameType, event: str, argument: Any) -> Callable[..., Any]:
            if event == "opcode" and frame.f_lasti in instructions:
                action, operand = instructions[frame.f_lasti]
                self._take_back_print()
                try:
                    getattr(self, action)(frame, stack, operand)
                except Exception as error:
                    self.error = error
                    raise
            elif event == "return":
                self._followed.discard(frame)
            return step

        self._followed.add(frame)
        frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = step, False, True
        return step

    def _follows_library(self, frame: FrameType) -> bool:
        if frame.f_code is logging.Logger._log.__code__:
            self.error = refusals.frozen_call("a logging call")
            raise self.error
        module = frame.f_globals.get("__name__")
        return module in _FOLLOWED_MODULES and frame.f_back in self._followed

    def _pause(self) -> Callable[..., Any]:
        """Until this frame returns, code is not watched and its ops run eagerly."""
        trace = state.trace

        def resume(frame: FrameType, event: str, argument: Any) -> Callable[..., Any]:
            if event == "return":
                self._paused, state.trace = False, trace
            return resume

        self._paused, state.trace = True, None
        return resume

    def other(self, frame: FrameType, stack: _Stack, operand: Any) -> None:
        outside = self._outside
        self._names.before_escape(frame, stack)
        for value, following in pairwise(stack):
            # Rewritten code passes the names of a comparison's operators, then its left side.
            if type(value) is tuple and value and type(value[0]) is str and value[0] in _IDENTITY:
                self._note_compared([following])
        for value in stack:
            node = outside.nodes.get(id(value))
            refusals.check_use(value, node.name if node else None)
            if node is not None:
                node.location = _here(frame)
                outside.escape(value)
        stack.clear()
        self._names.after_escape()

    def call(self, frame: FrameType, stack: _Stack, count: int) -> None:
        if stack:
            refusals.check_call(stack)
        callee, *arguments = stack[-count - 1 :] if len(stack) > count else [UNKNOWN]
        if len(arguments) > 1 and type(arguments[1]) is str and id(callee) in ACCESSORS:
            holder = [arguments[0]]
            if id(callee) in GETTERS:
                self.load_attribute(frame, holder, arguments[1])
            else:
                self.store_attribute(frame, holder, arguments[1])
            stack[-count - 1 :] = [*holder, *arguments[2:]]
        elif len(stack) <= count:
            _mark_stored(frame, self._names.at_unknown_call(frame, stack, count))
        self.other(frame, stack, None)

    def compare_identity(self, frame: FrameType, stack: _Stack, operand: Any) -> None:
        """Asking whether a value is None does not consume it."""
        if len(stack) > 1 and stack[-1] is not None:
            self._note_compared(stack[-2:])
        if stack and isinstance(stack[-1], Iterator | np.ndarray | list | dict):
            stack.pop()
        self.other(frame, stack, None)

    def _note_compared(self, operands: _Stack) -> None:
        for operand in operands:
            if isinstance(operand, Tensor) and id(operand) in self._outside.nodes:
                self._outside.compared.add(self._outside.nodes[id(operand)])

    def match_class(self, frame: FrameType, stack: _Stack, operand: Any) -> None:
        """The stack ends with the subject, the class and the names that the pattern reads."""
        self._names.all_of(stack[-3] if len(stack) > 2 else UNKNOWN)
        self.other(frame, stack, None)

    def load_constant(self, frame: FrameType, stack: _Stack, value: Any) -> None:
        stack.append(value)

    def load_local(self, frame: FrameType, stack: _Stack, names: str | tuple[str, ...]) -> None:
        variables = frame.f_locals
        stack += [
            variables.get(name, UNKNOWN) for name in ([names] if type(names) is str else names)
        ]

    def load_cell(self, frame: FrameType, stack: _Stack, name: str) -> None:
        value = frame.f_locals.get(name, MISSING)
        if name in frame.f_code.co_freevars and self._outside.cells(name, value):
            # The cell may hold a stand-in now. Reading f_locals again also renews the copy that
            # Python, before 3.13, writes back into the cells when we return.
            value = frame.f_locals.get(name, MISSING)
        stack.append(value)

    def store_cell(self, frame: FrameType, stack: _Stack, name: str) -> None:
        self.load_cell(frame, stack, name)
        if name in frame.f_code.co_freevars:
            _mark_stored(frame, self._outside.cells(name, stack[-1]))
        self.other(frame, stack, None)

    def load_global(self, frame: FrameType, stack: _Stack, name: str) -> None:
        if author_of_frame(frame) is Author.USER:
            self._global(frame.f_globals, name, name)
            if name == "print" and name not in frame.f_globals:
                # Code without source is not rewritten, and would print only while it is traced.
                self._lent, frame.f_globals[name] = frame.f_globals, substitute(print)
        stack.append(frame.f_globals.get(name, vars(builtins).get(name, UNKNOWN)))

    def _take_back_print(self) -> None:
        if self._lent is not None:
            self._lent.pop("print", None)
            self._lent = None

    def store_global(self, frame: FrameType, stack: _Stack, name: str) -> None:
        _mark_stored(frame, [self._global(frame.f_globals, name, name)])
        self.other(frame, stack, None)

    def _global(self, names: dict[str, Any], name: str, label: str) -> Place:
        return self._outside.item(self._outside.constant(names, "globals()"), name, label)

    def import_module(self, frame: FrameType, stack: _Stack, name: str) -> None:
        self.other(frame, stack, None)
        stack.append(sys.modules.get(name, UNKNOWN))
        self._outside.escape(stack[-1])

    def import_name(self, frame: FrameType, stack: _Stack, name: str) -> None:
        self.load_attribute(frame, stack, name)
        self.other(frame, stack, None)

    def load_attribute(self, frame: FrameType, stack: _Stack, name: str) -> None:
        holder = stack.pop() if stack else UNKNOWN
        if name in ("__dict__", "__reduce_ex__", "__getstate__"):
            self._names.all_of(holder)
        if holder is UNKNOWN:
            for generator in self._outside.generators:
                if hasattr(type(generator.value), name):
                    refusals.check_attribute(generator.value, name, generator.name)
            self._outside.attribute_of_any(name)
            stack.append(UNKNOWN)
            return
        node = self._outside.node(holder)
        if node is None:
            self._names.before_escape(frame, [holder] if name == "format" else [])
            self._load_from_class(holder, name)
            stack.append(UNKNOWN)
            return
        refusals.check_attribute(holder, name, node.name)
        node.location = _here(frame)
        stack.append(self._attribute(node, name))

    def _load_from_class(self, holder: Any, name: str) -> None:
        """An object made during the call may still inherit from a class that was not."""
        kind = self._outside.nodes.get(id(type(holder)))
        if kind is not None and not owns(holder, name) and is_state(kind.value, name):
            self._outside.escape(self._outside.attribute(kind, name).before)

    def _attribute(self, node: Node, name: str) -> Any:
        outside, holder = self._outside, node.value
        if holder is np and name == "random":  # NumPy imports it at its first use.
            return np.random
        if is_library(holder):
            found = stored_attribute(holder, name)
            return UNKNOWN if found is MISSING else found
        if isinstance(holder, ModuleType):
            found = self._global(vars(holder), name, f"{node.name}.{name}").get()
            return UNKNOWN if found is MISSING else found
        if isinstance(holder, np.ndarray) and name in _ARRAY_LAYOUT:
            return UNKNOWN
        if type(holder) is list and name in ("append", "extend"):
            node.appended = True
            return UNKNOWN
        found = attribute_value(holder, name)
        if found is not MISSING and not is_state(holder, name):
            outside.escape(holder)
            return UNKNOWN
        place = outside.attribute(node, name)
        found = place.get()
        is_stored = is_slot(holder, name) or (owns(holder, name) and not isinstance(holder, type))
        if found is not MISSING and (is_stored or not hasattr(type(found), "__get__")):
            return found
        if type(found).__name__ == "cached_property":
            place.stored_at = node.location
        outside.escape(holder)
        outside.escape(found)
        return UNKNOWN

    def store_attribute(self, frame: FrameType, stack: _Stack, name: str) -> None:
        holder = stack.pop() if stack else UNKNOWN
        node = self._outside.node(holder)
        self.other(frame, stack, None)
        if holder is UNKNOWN:
            _mark_stored(frame, self._outside.attribute_of_any(name, stores=True))
        elif isinstance(holder, ModuleType):
            _mark_stored(frame, [self._global(vars(holder), name, f"{holder.__name__}.{name}")])
        elif node is not None:
            place = self._outside.attribute(node, name)
            _mark_stored(frame, [place])
            self._outside.escape(holder)
            # A `__setattr__` may look at the old value, as a Cell's does at a Parameter.
            if isinstance(place.before, Tensor | property):
                self._outside.escape(place.before)

    def load_item(self, frame: FrameType, stack: _Stack, operand: Any) -> None:
        place = self._entry(stack)
        if place is None or (place.get() is MISSING and type(place.node.value) is not dict):
            operands = stack[-2:]
            del stack[-2:]
            self.other(frame, operands, None)
            stack.append(UNKNOWN)
        else:
            stack[-2:] = [place.get()]

    def store_item(self, frame: FrameType, stack: _Stack, operand: Any) -> None:
        place = self._entry(stack)
        if place is not None and type(place.node.value) is dict:
            _mark_stored(frame, [place])
            del stack[-2:]
        self.other(frame, stack, None)

    def _entry(self, stack: _Stack) -> Place | None:
        """The place that `stack[-2][stack[-1]]` names, if no code of the user's decides it."""
        node = self._outside.nodes.get(id(stack[-2])) if len(stack) > 1 else None
        if node is None or node.escaped:
            return None
        key, getter = stack[-1], class_attribute(type(node.value), "__getitem__")
        if getter is dict.__getitem__:
            return self._outside.item(node, key) if type(key) in (str, int) else None
        is_sequence = getter in (list.__getitem__, tuple.__getitem__, deque.__getitem__)
        if not is_sequence or type(key) is not int or node.appended:
            return None
        if not -len(node.items) <= key < len(node.items):
            return None
        if key < 0:
            self._outside.require(node, f"len({node.variable}) == {len(node.items)}")
        return self._outside.item(node, key % len(node.items))


def _here(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno)


def _mark_stored(frame: FrameType, places: list[Place]) -> None:
    for place in places:
        place.stored_at = _here(frame)
