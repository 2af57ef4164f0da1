"""Rewrites a function's statements, so that a `Frame` decides what runs.

The body of each branch, loop and handler becomes a nested function, a block, that shares the
variables of the function around it. `return`, `break` and `continue` tell the frame and end their
block; what follows a statement that holds one is a block too, which runs only if none was reached:

    while x > 1:              def body():
        if x % 2: break           nonlocal x
        x = x // 2                def then(): return frame.leave("break")
                                  def otherwise(): nonlocal x; x = x // 2
                                  frame.branch(dead, x % 2, then, otherwise)()
                              frame.repeat(dead, lambda: x > 1, body)
"""

import ast
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from lamina.source import BLOCK
from lamina.transforms.control_flow.rewrite import syntax
from lamina.transforms.control_flow.rewrite.expressions import Expressions
from lamina.transforms.control_flow.rewrite.liveness import Live, Liveness
from lamina.transforms.control_flow.rewrite.syntax import constant, load, on_frame, placed, thunk

_INSPECTS_FRAME = {"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe"}
_MAX_FOLDED_RETURNS = 8
_ITEM = "<item>"
Statements = list[ast.stmt]


def rewrite(node: syntax.Function, class_name: str, outer: Iterable[str] = ()) -> bool:
    """Rewrite a function in place, unless it depends on how Python lays out its frame."""
    if any(map(_needs_own_frame, syntax.walk_scope(node.body))):
        return False
    node.body = _Function(node, class_name, set(outer)).body()
    return True


def _needs_own_frame(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _INSPECTS_FRAME:
            if name in ("eval", "exec"):
                return isinstance(node.func, ast.Name) and len(node.args) == 1
            return name == "_getframe" or not node.args
        case ast.Try():
            return bool(syntax.exits(node.finalbody)) or syntax.pauses(node.finalbody)
    return isinstance(node, ast.TryStar)


def _fold_early_exits(statements: Statements, depth: int = 0) -> None:
    """Move what follows `if c: return` into its else, so that the two make one branch."""
    for at, node in enumerate(statements):
        if not isinstance(node, ast.If):
            continue
        leaves = isinstance(node.body[-1], ast.Return | ast.Break | ast.Continue)
        if leaves and depth < _MAX_FOLDED_RETURNS:
            node.orelse += statements[at + 1 :]
            del statements[at + 1 :]
        _fold_early_exits(node.body, depth + 1)
        _fold_early_exits(node.orelse, depth + 1)


class _Function:
    """The rewrite of one function. Nested functions get one each."""

    def __init__(self, node: syntax.Function, class_name: str, outer: set[str]) -> None:
        self._node, self._class_name = node, class_name
        nodes = list(syntax.walk_scope(node.body))
        self._globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        self._nonlocals = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        self._locals = syntax.bound_names(node.body) - self._globals - self._nonlocals
        self._variables = (outer | self._locals) - self._globals
        self._is_generator = isinstance(node, ast.AsyncFunctionDef) or syntax.pauses(node.body)
        positional = [*node.args.posonlyargs, *node.args.args]
        receiver = positional[0].arg if class_name and positional else None
        self._expressions = Expressions(self._variables, self._locals | self._nonlocals, receiver)
        if not self._is_generator:
            for holder in [node, *(each for each in nodes if isinstance(each, syntax.LOOPS))]:
                _fold_early_exits(holder.body)
        self._liveness = Liveness(node.body)
        self._numbers = count()
        self._in_block = False
        self._in_python_loop = False
        self._in_try = False

    def body(self) -> Statements:
        node = self._node
        start = self._declarations(self._nonlocals)
        # An annotation makes a variable local even if only blocks assign it.
        for name in sorted(self._locals - set(syntax.parameters(node.args))):
            start.append(ast.AnnAssign(ast.Name(name, ast.Store()), constant(0), None, 1))
        variables = thunk(syntax.tuple_of(map(load, sorted(self._locals))))
        start.append(
            syntax.assign(syntax.FRAME, ast.Call(load(syntax.FRAME_CLASS), [variables], []))
        )
        docstring = node.body[:1] if ast.get_docstring(node) is not None else []
        last = node.body[-1]
        body = self._statements(node.body[len(docstring) :])
        if not self._is_generator:
            body.append(placed(ast.Return(on_frame("result")), last))
        return [*docstring, *(placed(each, node) for each in start), *body]

    def _statements(self, statements: Statements) -> Statements:
        runs: list[Statements] = [[]]
        for node in statements:
            runs[-1].append(node)
            if self._may_leave(node):
                runs.append([])
        result = self._run(runs[0])
        for run in filter(None, runs[1:]):
            dead = self._dead(run, self._liveness.after[run[-1]])
            rest = self._block(run, self._run)
            call = ast.Call(on_frame("resume", dead, load(rest.name)), [], [])
            result += [placed(each, run[0]) for each in (rest, ast.Expr(call))]
        return result

    def _run(self, statements: Statements) -> Statements:
        return [placed(new, old) for old in statements for new in self._statement(old)]

    def _may_leave(self, node: ast.stmt) -> bool:
        """Whether the frame may have an exit pending after this statement."""
        if isinstance(node, ast.Return | ast.Break | ast.Continue) or self._stays_python(node):
            return False
        branches = (ast.If, ast.While, ast.For, ast.Try, ast.With, ast.Match, ast.Assert)
        return bool(syntax.exits([node])) or (self._in_try and isinstance(node, branches))

    def _stays_python(self, node: ast.stmt) -> bool:
        """A generator cannot yield or return from a block, nor a block end its loops."""
        if not self._is_generator:
            return False
        exits = syntax.exits([node])
        return (
            syntax.pauses([node]) or ast.Return in exits or (self._in_python_loop and bool(exits))
        )

    def _statement(self, node: ast.stmt) -> Sequence[ast.stmt]:
        if self._stays_python(node):
            return [self._python(node)]
        match node:
            case ast.If():
                return self._branch(node, node.test, node.body, node.orelse)
            case ast.Assert():
                return self._assert(node)
            case ast.While() | ast.For():
                return self._loop(node)
            case ast.Try():
                return self._try(node)
            case ast.With():
                return self._with(node)
            case ast.Return():
                value = self._expressions.kept(node.value) if node.value else constant(None)
                ends = on_frame("leave", constant("return"), value)
                return [ast.Return(ends if self._in_block else on_frame("result", ends))]
            case ast.Break() | ast.Continue():
                return [ast.Return(on_frame("leave", constant(type(node).__name__.lower())))]
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Delete():
                return self._assignment(node)
            case ast.Expr():
                return [ast.Expr(self._expressions.kept(node.value))]
            case ast.Global() | ast.Nonlocal():
                return [ast.Pass()]
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.decorator_list = [*map(self._expressions.expression, node.decorator_list)]
                node.args = self._expressions.visit(node.args)
                rewrite(node, self._class_name, self._variables)
                return [node]
            case ast.ClassDef():
                return [node]
        return [self._python(node)]

    def _python(self, node: ast.stmt) -> ast.stmt:
        """A statement that Python runs itself, with its parts rewritten."""
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and node.value:
            node = ast.Assign([node.target], node.value)
        was_in_loop = self._in_python_loop
        self._in_python_loop |= isinstance(node, syntax.LOOPS)
        self._rewrite_parts(node)
        self._in_python_loop = was_in_loop
        return node

    def _rewrite_parts(self, node: ast.AST) -> None:
        for field, value in ast.iter_fields(node):
            first = value[0] if isinstance(value, list) and value else value
            if isinstance(first, ast.stmt):
                setattr(node, field, self._statements(value))
            elif isinstance(first, ast.withitem | ast.ExceptHandler | ast.match_case):
                for part in value:
                    self._rewrite_parts(part)
            elif isinstance(first, ast.expr) and isinstance(value, list):
                setattr(node, field, [*map(self._expressions.visit, value)])
            elif isinstance(first, ast.expr):
                setattr(node, field, self._expressions.visit(value))
        if isinstance(node, ast.ExceptHandler):
            node.body.insert(0, placed(ast.Expr(on_frame("check_caught")), node.body[0]))

    def _assignment(
        self, node: ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Delete
    ) -> Statements:
        if isinstance(node, ast.AnnAssign):
            return (
                self._assignment(ast.Assign([node.target], node.value))
                if node.value
                else [ast.Pass()]
            )
        targets = [node.target] if isinstance(node, ast.AugAssign) else node.targets
        names = tuple(self._mangled(name for each in targets for name in _last_names(each)))
        note = ast.Expr(on_frame("note", constant(names)))
        to_locals = all(isinstance(each, ast.Name) and each.id in self._locals for each in targets)
        if isinstance(node, ast.Assign) and to_locals:
            node.value = self._expressions.kept(node.value)
            return [node, note]
        self._rewrite_parts(node)
        match node:
            case ast.AugAssign(target=ast.Name(id=name)) if name in self._variables:
                return [syntax.assign(name, on_frame("use", load(name))), node, note]
        return [node, note]

    def _branch(
        self, node: ast.stmt, test: ast.expr, body: Statements, orelse: Statements
    ) -> Statements:
        dead = self._dead([node], self._liveness.after[node])
        blocks = [self._block(body), self._block(orelse)]
        names = [load(block.name) for block in blocks]
        chosen = on_frame("branch", dead, self._expressions.test(test), *names)
        return [*blocks, placed(ast.Expr(ast.Call(chosen, [], [])), test)]

    def _assert(self, node: ast.Assert) -> Statements:
        if sys.flags.optimize:
            return [ast.Pass()]
        if isinstance(node.test, ast.Constant):
            return [self._python(node)]
        return self._branch(node, node.test, [], [placed(ast.Assert(constant(0), node.msg), node)])

    def _loop(self, node: ast.While | ast.For) -> Statements:
        head = node.test if isinstance(node, ast.While) else node.target
        dead = self._dead([head, *node.body], self._liveness.inside[node])
        ending = self._dead(node.orelse, self._liveness.after[node])
        was_in_loop, self._in_python_loop = self._in_python_loop, False
        if isinstance(node, ast.While):
            body = self._block(node.body)
            call = on_frame("repeat", dead, thunk(self._expressions.test(head)), load(body.name))
        else:
            leaves = bool(syntax.exits(node.body) - {ast.Continue})
            is_named = not isinstance(node.iter, ast.Call | ast.GeneratorExp)
            body = self._block([placed(ast.Assign([head], load(_ITEM)), node), *node.body])
            body.args = syntax.signature([_ITEM])
            items = self._expressions.iterable(node.iter)
            facts = constant(leaves), constant(is_named)
            call = on_frame("for_each", dead, items, load(body.name), *facts)
        self._in_python_loop = was_in_loop
        if not node.orelse:
            return [body, ast.Expr(call), ast.Expr(on_frame("end_loop"))]
        orelse = self._block(node.orelse)
        return [
            body,
            ast.Expr(call),
            orelse,
            ast.Expr(on_frame("end_loop", ending, load(orelse.name))),
        ]

    def _try(self, node: ast.Try) -> Statements:
        if not node.finalbody:
            return self._handled(node)
        was_in_try, self._in_try = self._in_try, True
        body = self._block([node], lambda _: self._protected(node))
        self._in_try = was_in_try
        final, dead = self._block(node.finalbody), self._dead([], self._liveness.after[node])
        return [body, final, ast.Expr(on_frame("protect", dead, load(body.name), load(final.name)))]

    def _protected(self, node: ast.Try) -> Statements:
        return self._handled(node) if node.handlers else self._statements(node.body)

    def _with(self, node: ast.With) -> Statements:
        self._python(node)
        items = []
        for item in node.items:
            source = item.context_expr
            item.context_expr = placed(on_frame("entering", source), source)
            items += [item, ast.withitem(placed(on_frame("entered"), source), None)]
        node.items = items
        return [node]

    def _handled(self, node: ast.Try) -> Statements:
        dead = self._dead([*node.handlers, *node.orelse], self._liveness.after[node])

        was_in_try, self._in_try = self._in_try, True
        body = self._block(node.body)
        self._in_try = was_in_try
        again = ast.Try([placed(ast.Raise(load(_ITEM), None), node)], node.handlers, [], [])
        handle = self._block([again], lambda _: [self._python(again)])
        handle.args = syntax.signature([_ITEM])
        kinds = thunk(syntax.tuple_of(each.type or load("BaseException") for each in node.handlers))
        blocks = [body, handle, self._block(node.orelse)]
        call = on_frame("attempt", dead, kinds, *[load(block.name) for block in blocks])
        return [*blocks, ast.Expr(call)]

    def _block(
        self,
        statements: Statements,
        rewrite_body: Callable[[Statements], Statements] | None = None,
    ) -> ast.FunctionDef:
        shared = self._declarations(syntax.bound_names(statements))
        was_in_block, self._in_block = self._in_block, True
        body = (rewrite_body or self._statements)(statements)
        self._in_block = was_in_block
        name = f"{BLOCK}{next(self._numbers)}"
        return syntax.define(name, syntax.signature(), [*shared, *body, ast.Pass()])

    def _declarations(self, shared: set[str]) -> Statements:
        kinds = (ast.Global, self._globals), (ast.Nonlocal, shared - self._globals)
        return [kind(sorted(names)) for kind, names in kinds if names]

    def _dead(self, nodes: Sequence[ast.AST], live: Live) -> ast.Constant:
        """For each way of leaving `nodes`, the variables that they assign and nothing will read."""
        unread = (syntax.bound_names(nodes) & self._locals) - live.always
        needed = live.running, live.after_break, live.after_continue, live.always
        return constant(tuple(frozenset(self._mangled(unread - names)) for names in needed))

    def _mangled(self, names: Iterable[str]) -> list[str]:
        return [syntax.mangle(name, self._class_name) for name in names]


def _last_names(target: ast.expr) -> list[str]:
    """What a message would call each thing that is assigned: `b` for `a.b` and for `a.b[0]`."""
    match target:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return [name]
        case ast.Subscript() | ast.Starred():
            return _last_names(target.value)
        case ast.Tuple() | ast.List():
            return [name for item in target.elts for name in _last_names(item)]
    return []
