"""Which variables may still be read after each statement.

A variable that nothing reads again is not merged after a branch or carried by a loop, so its shape
and dtype are free to differ.
"""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from lamina.transforms.control_flow.rewrite import syntax

Names = frozenset[str]


class Live(NamedTuple):
    """The variables that are needed, for each way of leaving a statement."""

    running: Names
    after_break: Names
    after_continue: Names
    always: Names
    """Needed by closures, handlers and `finally`, which may run at any time."""


class Liveness:
    """The analysis of one function's body."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Live] = {}
        self.inside: dict[ast.stmt, Live] = {}
        """For a loop, what is needed at the end of its body."""
        late = (*syntax.SCOPES, ast.GeneratorExp)
        captured = _reads(node for node in syntax.walk_scope(body) if isinstance(node, late))
        self._before(body, Live(Names(), Names(), Names(), captured))

    def _before(self, statements: list[ast.stmt], live: Live) -> Names:
        for statement in reversed(statements):
            self.after[statement] = live
            live = live._replace(running=self._statement(statement, live))
        return live.running

    def _statement(self, node: ast.stmt, live: Live) -> Names:
        match node:
            case ast.Return() | ast.Raise():
                return _reads([node])
            case ast.Break():
                return live.after_break
            case ast.Continue():
                return live.after_continue
            case ast.If():
                branches = self._before(node.body, live) | self._before(node.orelse, live)
                return _reads([node.test]) | branches
            case ast.While() | ast.For() | ast.AsyncFor():
                return self._loop(node, live)
            case ast.Try():
                return self._try(node, live)
            case ast.With() | ast.AsyncWith():
                # A context manager may swallow an exception from anywhere in its body.
                inner = live._replace(always=live.always | live.running)
                return _reads(node.items) | self._before(node.body, inner)
            case ast.Match():
                bodies = [self._before(case.body, live) for case in node.cases]
                return _reads([node]).union(live.running, *bodies)
            case ast.Assign():
                return (live.running - _targets(node.targets)) | _reads([node])
            case ast.FunctionDef():
                return (live.running - {node.name}) | _reads([node])
        return live.running | _reads([node])

    def _loop(self, node: ast.While | ast.For | ast.AsyncFor, live: Live) -> Names:
        done = self._before(node.orelse, live)
        if isinstance(node, ast.While):
            endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
            once, targets = Names(), Names()
            head = _reads([node.test]) | (Names() if endless else done)
        else:
            once, targets = _reads([node.iter]), _targets([node.target])
            head = _reads([node.target]) | done
        # What the body reads before it assigns does not depend on what follows it.
        head |= self._before(node.body, Live(Names(), live.running, Names(), live.always)) - targets
        self.inside[node] = Live(head, live.running, head, live.always)
        self._before(node.body, self.inside[node])
        return head | once

    def _try(self, node: ast.Try, live: Live) -> Names:
        self._before(node.finalbody, live._replace(running=Names().union(*live)))
        live = live._replace(always=live.always | _reads(node.finalbody))
        handled = Names().union(*[self._before(each.body, live) for each in node.handlers])
        handled |= _reads(each.type for each in node.handlers if each.type)
        inner = live._replace(running=self._before(node.orelse, live), always=live.always | handled)
        return self._before(node.body, inner) | handled | _reads(node.finalbody)


def _reads(nodes: Iterable[ast.AST]) -> Names:
    return Names(syntax.read_names(nodes))


def _targets(targets: list[ast.expr]) -> Names:
    """The variables that an assignment to these targets is sure to replace."""
    plain = [target for target in targets if isinstance(target, ast.Name | ast.Tuple | ast.List)]
    return Names(syntax.bound_names(plain))
