"""Rewrites the expressions that branch, call or format, and the reads of local variables."""

import ast
from collections.abc import Iterable, Sequence

from lamina.transforms.control_flow.rewrite import syntax
from lamina.transforms.control_flow.rewrite.syntax import constant, load, on_frame, placed, thunk

_ASKS_PYTHON = (ast.Is, ast.IsNot, ast.In, ast.NotIn)
# jit's guards need to see these called directly. All are Python's or NumPy's.
_WATCHED_FUNCTIONS = {"getattr", "hasattr", "setattr", "delattr", "vars", "dir"}
_WATCHED_ATTRIBUTES = {
    *("__getattribute__", "attrgetter", "methodcaller"),
    *("Random", "RandomState", "default_rng", "SeedSequence"),
}


class Expressions(ast.NodeTransformer):
    """`visit` gives an expression whose value is an ordinary one; see `kept` for the other kind."""

    def __init__(self, variables: set[str], own: set[str], receiver: str | None) -> None:
        self._variables = variables
        """Those that may hold different kinds of value on different paths."""
        self._own = own
        self._receiver = receiver
        """What `super()` takes as its object."""

    def kept(self, node: ast.expr) -> ast.expr:
        """An expression whose value may be a `Choice`, such as None on one path only."""
        result: ast.expr
        match node:
            case ast.Name(ctx=ast.Load()) if node.id in self._variables:
                result = on_frame("keep", node)
            case ast.IfExp() if self._can_wait([node.body, node.orelse]):
                sides = [thunk(self.kept(side)) for side in (node.body, node.orelse)]
                result = on_frame("choose", self.test(node.test), *sides)
            case ast.BoolOp() if self._can_wait(node.values[1:]):
                result = self._short_circuit(node, [self.kept(value) for value in node.values])
            case ast.Call():
                return self._call(node, "call_keeping")
            case _:
                return self.expression(node)
        return placed(result, node)

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and self._can_wait(node.values[1:]):
            tests = [placed(on_frame("truth", self.test(value)), value) for value in node.values]
            return placed(self._short_circuit(node, tests), node)
        return self.kept(node)

    def iterable(self, node: ast.expr) -> ast.expr:
        """What a `for` statement runs over: `zip` and its kin may then give a traced loop."""
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
            return self.expression(node)
        name = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
        if name not in ("enumerate", "zip", "reversed", "count"):
            return self.expression(node)
        node.func = placed(on_frame("call_for_loop", self.visit(node.func)), node)
        node.args = [self.iterable(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def expression(self, node: ast.expr) -> ast.expr:
        result: ast.expr = self.visit(node)
        return result

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self._variables:
            return placed(on_frame("use", node), node)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        return self._settled(node, [node.body, node.orelse])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self._settled(node, node.values[1:])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return placed(on_frame("negate", self.test(node.operand)), node)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        plain = len(node.ops) == 1 and not isinstance(node.ops[0], _ASKS_PYTHON)
        match node:
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
                is_variable = isinstance(node.left, ast.Name) and node.left.id in self._variables
                plain = isinstance(node.left, ast.Name | ast.Attribute) and not is_variable
        if plain or not self._can_wait(node.comparators):
            return self.generic_visit(node)
        identity = all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops)
        operand = self.kept if identity else self.expression
        names = constant(tuple(type(op).__name__ for op in node.ops))
        later = [thunk(operand(each)) for each in node.comparators]
        return placed(on_frame("compare", names, operand(node.left), *later), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self._call(node, "call")

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        value = self.expression(node.value)
        if node.target.id not in self._own:
            node.value = value
            return node
        # This may end up in a lambda, where `:=` would bind a variable of that lambda.
        return placed(on_frame("assign", thunk(load(node.target.id)), value), node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        parts = [self._text_part(part) for part in node.values]
        return placed(on_frame("join", *parts), node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        template = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
        if template and isinstance(node.op, ast.Mod):
            return placed(on_frame("interpolate", node.left, self.visit(node.right)), node)
        return self.generic_visit(node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = self.visit(node.iter)
        node.ifs = [placed(on_frame("passes", self.test(test)), test) for test in node.ifs]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.args = self.visit(node.args)
        node.body = Expressions(self._variables, set(), None).visit(node.body)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        """An annotation may be kept as text."""
        return node

    def _text_part(self, part: ast.expr) -> ast.expr:
        if not isinstance(part, ast.FormattedValue):
            return part
        spec = self.visit(part.format_spec) if part.format_spec else constant("")
        return on_frame("field", self.visit(part.value), constant(part.conversion), spec)

    def _call(self, node: ast.Call, method: str) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id == "super":
            # In a block, `super()` would take the block's first argument.
            if self._receiver and not node.args:
                node.args = [placed(load(name), node) for name in ("__class__", self._receiver)]
            return node
        self.generic_visit(node)
        # `type` takes a new class's module from its caller.
        makes_class = getattr(node.func, "id", "") == "type" and len(node.args) == 3
        if not (makes_class or _is_watched(node.func)):
            node.func = placed(on_frame(method, node.func), node)
        return node

    def _settled(self, node: ast.expr, later: list[ast.expr]) -> ast.AST:
        if self._can_wait(later):
            return placed(on_frame("use", self.kept(node)), node)
        return self.generic_visit(node)

    def _short_circuit(self, node: ast.BoolOp, values: Sequence[ast.expr]) -> ast.expr:
        method = "both" if isinstance(node.op, ast.And) else "either"
        return on_frame(method, values[0], *map(thunk, values[1:]))

    def _can_wait(self, nodes: Iterable[ast.expr]) -> bool:
        """Whether the expressions mean the same inside a lambda."""
        return not syntax.pauses(nodes) and syntax.bound_names(nodes) <= self._own


def _is_watched(function: ast.expr) -> bool:
    match function:
        case ast.Name(id=name):
            return name in _WATCHED_FUNCTIONS | _WATCHED_ATTRIBUTES
        case ast.Attribute(value=ast.Name(id="object")):
            return True
    return isinstance(function, ast.Attribute) and function.attr in _WATCHED_ATTRIBUTES
