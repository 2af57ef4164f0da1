"""What rewritten code calls in place of Python's own control flow. Each call has one Frame."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from lamina.core import aliasing
from lamina.core.dispatch import state
from lamina.core.promotion import is_weak
from lamina.core.tensor import Tensor
from lamina.core.weak import WeakNumber, wrap_weak
from lamina.errors import TraceError
from lamina.ir import dtypes
from lamina.source import Author, author_of_frame, user_location
from lamina.transforms.control_flow import conversion, flags, substitutes, values
from lamina.transforms.control_flow.actions import formatted
from lamina.transforms.control_flow.branching import branch, choose
from lamina.transforms.control_flow.containers import is_users
from lamina.transforms.control_flow.exits import Block, Dead, nothing
from lamina.transforms.control_flow.flags import Flag
from lamina.transforms.control_flow.loops import Loops
from lamina.transforms.control_flow.raising import as_python_raises
from lamina.transforms.control_flow.session import Handler, Unreachable, pushed, session
from lamina.transforms.control_flow.steps import FOR_LOOPS
from lamina.transforms.control_flow.text import text_of
from lamina.transforms.control_flow.values import Choice, Exit, Raised, options_of, truth

Thunk = Callable[[], Any]
_GENERATOR_MANAGER = type(pushed([], None))


class Frame(Loops):
    """Where Python can tell a condition, it alone decides, and nothing else is traced."""

    use = staticmethod(values.use)
    keep = staticmethod(values.keep)
    truth = staticmethod(truth)

    def result(self, _: None = None) -> Any:
        """What the function returns. Only a rewritten caller can take a Choice."""
        if self.exit is Exit.NONE:
            return None
        if self.exit is not Exit.RETURN:
            self._lines[self._result_name, id(None)] = user_location()  # type: ignore[assignment]
            self.resume((frozenset(),) * 4, self._fall_off)()
        value = self._result.cell_contents
        caller = sys._getframe(1).f_back
        return value if caller and caller.f_code is _keeping.__code__ else values.use(value)

    def _fall_off(self) -> None:
        self.exit, self._result.cell_contents = Exit.RETURN, None

    def branch(self, dead: Dead, test: Any, then: Block, otherwise: Block) -> Block:
        """What to call for an `if` statement. The caller calls it, which saves a level of stack."""
        flag = truth(test)
        if isinstance(flag, bool):
            return then if flag else otherwise
        branch(self.site(dead, [then, otherwise]), flag, then, otherwise)
        return nothing

    def attempt(
        self, dead: Dead, kinds: Thunk, body: Block, handle: Callable[[Any], None], otherwise: Block
    ) -> None:
        """A `try` statement. `handle` raises its argument under the statement's own handlers."""
        handler = Handler(kinds, self, user_location())
        try:
            with pushed(session.handlers, handler):
                body()
        except (TraceError, Unreachable):
            raise
        except BaseException as error:
            self.start()
            handle(as_python_raises(error))
            return
        self.resume(dead, otherwise)()
        self._hand_over(dead, handler, handle)

    def protect(self, dead: Dead, body: Block, final: Block) -> None:
        """A `try` statement with a `finally` clause. An exception waits for that to run."""
        handler = Handler(lambda: Exception, self, user_location(), only_cleans_up=True)
        try:
            with pushed(session.handlers, handler):
                body()
        finally:
            self._clean_up(final)
        self._hand_over(dead, handler, _raise)

    def entering(self, manager: Any) -> Any:
        """The context manager of a `with` statement, whose next item is `entered()`."""
        self._manager = manager
        return manager

    def entered(self) -> AbstractContextManager[None]:
        """Notes a context manager that an exception at run time would pass unseen."""
        manager, self._manager = self._manager, None
        generator: Any = manager.gen if type(manager) is _GENERATOR_MANAGER else None
        running = generator and generator.gi_frame
        is_users_code = running is not None and author_of_frame(running) is Author.USER
        if not (is_users_code or is_users(type(manager)) or isinstance(manager, suppress)):
            return nullcontext()
        handler = Handler(lambda: Exception, None, user_location(), only_cleans_up=True)
        return pushed(session.handlers, handler)

    def _hand_over(self, dead: Dead, handler: Handler, handle: Callable[[Any], None]) -> None:
        for option in options_of(self.exit):
            if isinstance(option.value, Raised) and option.value.handler is handler:
                self.when(option.value, dead, partial(handle, option.value.error))()

    def _clean_up(self, final: Block) -> None:
        """A `finally` clause runs whatever exit is pending."""
        pending = self.exit, self._result.cell_contents
        self.start()
        final()
        if self.exit is not Exit.NONE:
            raise TraceError(
                "this finally clause raises or not depending on a tensor's value",
                "move that check after the try statement",
            )
        self.exit, self._result.cell_contents = pending

    @staticmethod
    def check_caught() -> None:
        """A handler must not take what eager mode would never have raised."""
        error = sys.exception()
        if isinstance(error, TraceError | Unreachable):
            raise error

    def choose(self, test: Any, then: Thunk, otherwise: Thunk) -> Any:
        return choose(test, then, otherwise, self.expression_site)

    def both(self, first: Any, *rest: Thunk) -> Any:
        """`first and ...`"""
        if not rest:
            return first
        stop = partial(_given_truth, first, False)
        return self.choose(first, lambda: self.both(rest[0](), *rest[1:]), stop)

    def either(self, first: Any, *rest: Thunk) -> Any:
        """`first or ...`"""
        if not rest:
            return first
        stop = partial(_given_truth, first, True)
        return self.choose(first, stop, lambda: self.either(rest[0](), *rest[1:]))

    @staticmethod
    def negate(value: Any) -> Flag:
        return flags.opposite(truth(value))

    def compare(self, names: Sequence[str], left: Any, *rest: Thunk) -> Any:
        """A chain of comparisons, named by their classes in `ast`."""
        right = rest[0]()
        result = _COMPARISONS[names[0]](left, right)
        if len(rest) == 1:
            return result
        return values.use(self.both(result, lambda: self.compare(names[1:], right, *rest[1:])))

    @staticmethod
    def passes(test: Any) -> bool:
        """The `if` of a comprehension."""
        flag = truth(test)
        if isinstance(flag, bool):
            return flag
        raise TraceError(
            "how many items pass this test depends on a tensor's value, but compiled code has "
            "static shapes",
            "keep every item and give the others a neutral value: `a if test else 0 for ...`",
        )

    @staticmethod
    def assign(variable: Any, value: Any) -> Any:
        """`:=`, where `variable` is a function that closes over nothing else."""
        variable.__closure__[0].cell_contents = value
        return value

    @staticmethod
    def field(value: Any, conversion: int, spec: Any) -> Any:
        """One replacement field of an f-string."""
        return text_of(formatted, value, conversion, spec)

    @staticmethod
    def join(*parts: Any) -> Any:
        return text_of("".join, parts)

    @staticmethod
    def interpolate(template: str, value: Any) -> Any:
        return text_of(operator.mod, template, value)

    @staticmethod
    def call(function: Any) -> Any:
        """What to call in place of `function`."""
        if state.trace is None:
            return function
        return substitutes.substitute(function) or conversion.convert(function)

    @staticmethod
    def call_keeping(function: Any) -> Any:
        """Like `call`, for a result that may be a Choice."""
        function = Frame.call(function)
        return partial(_keeping, function) if conversion.is_rewritten(function) else function

    @staticmethod
    def call_for_loop(function: Any) -> Any:
        """Like `call`, for a result that a `for` statement runs over."""
        return FOR_LOOPS.get(id(function)) or Frame.call(function)


def _raise(error: Exception) -> None:
    raise error


def _keeping(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _given_truth(value: Any, outcome: bool) -> Any:
    """A value, on the path where it has been found true or false."""
    if isinstance(value, WeakNumber) and value.dtype == dtypes.BOOL:
        return outcome
    if outcome and isinstance(value, Choice):
        return values.narrowed(value, lambda each: each is not None)
    return value


def _is(a: Any, b: Any) -> Flag:
    a, b = values.keep(a), values.keep(b)
    if isinstance(b, Choice) and not isinstance(a, Choice):
        a, b = b, a
    if isinstance(a, Choice):
        return flags.any_of(flags.all_of([each.flag, _is(each.value, b)]) for each in options_of(a))
    if a is b or state.trace is None:
        return a is b
    if is_weak(a) and is_weak(b) and (isinstance(a, WeakNumber) or isinstance(b, WeakNumber)):
        bools = [type(each) is bool or getattr(each, "dtype", 0) is dtypes.BOOL for each in (a, b)]
        return bools[0] == bools[1] and truth(a == b)
    links = aliasing.partners(state.trace, a) if isinstance(a, Tensor) else ()
    for other, link in links:
        if other is b and link.same is not None:
            return truth(wrap_weak(link.same))
    return False


def _is_not(a: Any, b: Any) -> Flag:
    if isinstance(a, Choice) and b is None:
        # One of the options' own flags tells the branch which option holds.
        return values.flag_of(a, lambda each: each is not None)
    return flags.opposite(_is(a, b))


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": _is,
    "IsNot": _is_not,
    "In": substitutes.contains,
    "NotIn": lambda item, container: flags.opposite(substitutes.contains(item, container)),
}
