"""Keeps a user's gradient rule in the IR, for derivatives that are taken after tracing.

The function becomes a call of a RuledFunction. Every tensor that it or its rule captures becomes an
operand, so the rule's Python code can run later, in whatever trace meets the call.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

from lamina import primitives
from lamina.core import storage
from lamina.core.dispatch import Raw, Tracer, bind_all, escaped_tracer, tracing, type_of
from lamina.core.storage import Storage, read
from lamina.core.tensor import Tensor
from lamina.errors import TraceError
from lamina.transforms import raw_ops, trees
from lamina.transforms.autodiff import custom_live
from lamina.transforms.autodiff.custom_live import Rule, call_on, covered_inputs
from lamina.transforms.boundary import name_of
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.layered import Backward, Layer, LayeredTrace
from lamina.transforms.regions import RuledFunction, record
from lamina.transforms.staging import StagingTrace, is_staging


class _Surveys(threading.local):
    running: tuple[Callable[..., Any], ...] = ()
    """A rule may call its own function. That call captures nothing new."""


_surveys = _Surveys()


def apply_rule(rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a function with its own gradient, under any transforms."""
    raws = [*map(read, covered_inputs(args).values())]
    level = custom_live.differentiating(raws)
    if level is not None:
        return custom_live.run_rule(level, rule, args, kwargs, raws)
    if not raws or not is_staging() or rule.function in _surveys.running:
        return call_traceable(rule.function, args, kwargs)
    return _ClosedCall(rule, args, kwargs).bind(raws)


class _Scope(LayeredTrace):
    """Gives the captured tensors the contents that were passed for them."""

    def __init__(self, roots: Sequence[Storage], raws: Sequence[Raw]) -> None:
        super().__init__()
        for root, raw in zip(roots, raws, strict=True):
            self.assume(root, Layer(self, raw))

    def read_outside(self, root: Storage) -> Raw:
        if id(root) in self._seen:
            return super().read_outside(root)
        if isinstance(root._data, Tracer):
            raise escaped_tracer()
        return self.lift(root._data)


class _ClosedCall:
    """One call of a function, with what it and its rule capture."""

    def __init__(self, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._rule, self._args, self._kwargs = rule, args, kwargs
        self._covered = len(covered_inputs(args))
        trace = StagingTrace()
        inputs = [trace.argument(type_of(each._data)) for each in covered_inputs(args).values()]
        earlier, _surveys.running = _surveys.running, (*_surveys.running, rule.function)
        try:
            with tracing(trace):
                self._out = self._output(call_on(rule.function, args, kwargs, inputs))
                # A rule that cannot be traced is an error only once its gradient is needed.
                with contextlib.suppress(TraceError):
                    self._survey_rule(inputs, trace)
        finally:
            _surveys.running = earlier
        captured = [capture.root for capture in trace.captures if capture.root is not None]
        self._roots = list({id(root): root for root in (*captured, *self._written)}.values())

    def _survey_rule(self, inputs: Sequence[Raw], trace: StagingTrace) -> None:
        self._written = [root for root, _ in trace.written()]
        pair = call_on(self._rule.forward, self._args, self._kwargs, inputs)
        self._written = [root for root, _ in trace.written()]
        if isinstance(pair, tuple) and len(pair) == 2:
            call_traceable(self._rule.backward, (pair[1], self._output(pair[0])), {})

    @staticmethod
    def _output(out: Any) -> Any:
        return trees.map_leaves(custom_live.as_output, out)

    def bind(self, raws: Sequence[Raw]) -> Any:
        """Bind the call, carry out its writes, and return the function's result."""
        operands = [*raws, *map(read, self._roots)]
        leaves, structure = trees.flatten(self._out)
        places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
        ruled = [custom_live.is_ruled(leaves[at]) for at in places]
        callee = RuledFunction(
            name_of(self._rule.function),
            record(self._run, map(type_of, operands)),
            with_rule=self._run,
            covered=self._covered,
            ruled_results=(*ruled, *[False] * len(self._written)),
        )
        results = bind_all(primitives.call, *operands, callee=callee)
        outputs, updates = raw_ops.split(results, len(places))
        for root, raw in zip(self._written, updates, strict=True):
            storage.write(root, raw)
        for at, raw in zip(places, outputs, strict=True):
            leaves[at] = custom_live.like(leaves[at], raw)
        return trees.unflatten(structure, leaves)

    def _run(self, operands: Sequence[Raw]) -> list[Raw]:
        """The outputs and updates; by the rule, if a derivative passes through the inputs."""
        inputs, captured = raw_ops.split(operands, self._covered)
        scope = _Scope(self._roots, captured)
        rule, args, kwargs = self._rule, self._args, self._kwargs
        with tracing(scope):
            raws = [*map(scope.lift, inputs)]
            level = custom_live.differentiating(raws)
            if level is None:
                out = self._output(call_on(rule.function, args, kwargs, raws))
            else:
                out = custom_live.run_rule(level, rule, args, kwargs, raws, self._saving)
            tensors = self._checked(out)
            return [scope.lift(read(each)).value for each in (*tensors, *self._written)]

    def _checked(self, out: Any) -> list[Tensor]:
        found, needed = (
            [leaf for leaf in trees.flatten(tree)[0] if isinstance(leaf, Tensor)]
            for tree in (out, self._out)
        )
        types = [[str(type_of(each._data)) for each in side] for side in (found, needed)]
        if types[0] != types[1]:
            raise TraceError(
                f"the forward rule of {name_of(self._rule.function)} gives {types[0]}, "
                f"but the function gives {types[1]}",
                "let both return the same output",
            )
        return found

    def _saving(self, backward: Backward, residuals: list[Raw]) -> tuple[Backward, list[Raw]]:
        roots, count = self._roots, len(residuals)

        def scoped(saved: Sequence[Raw], cotangents: Sequence[Raw]) -> list["Raw | None"]:
            scope = _Scope(roots, saved[count:])
            with tracing(scope):
                found = backward([*map(scope.lift, saved[:count])], [*map(scope.lift, cotangents)])
            if scope.overrides:
                raise TraceError(
                    "a backward rule cannot write to a tensor from within a compiled call, "
                    "branch or loop",
                    "return the value as the gradient of an extra argument",
                )
            return [None if raw is None else scope.lift(raw).value for raw in found]

        return scoped, [*residuals, *map(read, roots)]
