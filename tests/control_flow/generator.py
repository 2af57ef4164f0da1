"""Writes small random programs with branches, loops, exits, aliases and views.

They use only operators and methods that NumPy and Lamina share, so NumPy can run them as they are.
"""

import random

VECTORS, SCALARS, NUMBERS = ("a", "b", "c"), ("s", "t"), ("k", "j")

HEAD = """\
def squash(v):
    return v / (1 + abs(v))

def helper(v, w):
    if w > 0.3:
        v[0] = squash(w)
        return v
    return v * w

def program(x, y, n):
    a, b, c = x * 1, y, x * y
    m = x[:, None] * y
    s, t, k, j, maybe, box = x[0] * y[1], 0, 1, 0, None, {"v": x * 2, "s": y[2]}
"""
RESULT = "a + b * 2 + c * s + m.sum(axis=0) + box['v'] * box['s'] + t + k * 0.5 - j"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0
        self.indices = []

    def pick(self, *options):
        """One of the options, with each {field} filled by the method of that name."""
        return self.random.choice(options).format_map(self)

    def __getitem__(self, field):
        return getattr(self, field)()

    def v(self):
        return self.pick(*VECTORS)

    def s(self):
        return self.pick(*SCALARS)

    def k(self):
        return self.pick(*NUMBERS)

    def number(self):
        return f"{self.random.uniform(-1, 1):.3f}"

    def index(self):
        return self.pick("0", "1", "-1", "{k} % 3", *[f"{each} % 3" for each in self.indices])

    def scalar(self):
        return self.pick(
            *("{v}[{index}]", "{v}.sum()", "m[{index}, {index}]", "squash({s} * {v}[1])"),
            *("({s} + x[{index}])", "box['s']", "max({v}[0], {v}[2] * {number})", "y[{index}]"),
        )

    def vector(self):
        return self.pick(
            *("squash({v} * {v})", "({v} * {scalar})", "({v} + {number})", "({v}[::-1] - x)"),
            *("squash(m[{index}] + {k})", "squash(m @ {v})", "(box['v'] * {number})"),
        )

    def comparison(self):
        return self.pick(
            *["{scalar} > {number}"] * 4,
            *("{s} < {number}", "{k} % 2 == 0", "n > {k}", "-0.7 < {scalar} < 0.6"),
            *("maybe is None", "(maybe is not None and maybe > {number})"),
        )

    def test(self):
        return self.pick(
            *["{comparison}"] * 4,
            *("{comparison} and {comparison}", "{comparison} or not {comparison}"),
        )

    def simple(self):
        return self.pick(
            *("{v} = {vector}", "{v} = {vector}", "{s} = {scalar}", "{s} += {scalar}"),
            *("{k} += 1", "{k} = ({k} * 2 + 1) % 5", "{s} = {number}", "maybe = {scalar}"),
            *("{v}[{index}] = {scalar}", "{v} += {vector}", "{v}[1:] *= squash({scalar})"),
            *("m[{index}] = {vector}", "m[{index}][{index}] = {scalar}", "box['s'] = {scalar}"),
            *("{v} = {v}", "a, b = b, a", "box['v'] = {v}", "{v} = {v} if {test} else {vector}"),
            *("{v} = helper({v}, {scalar})", "{s} = {scalar} if {test} else {s}"),
            *("extra = {scalar}", self.pick("{v} = m[{index}]", "{v} = {v}[::-1]", "t += extra")),
        )

    def exit(self):
        leaves = ["return {v} * {s} + {k}", "raise ValueError(f'stopped at {{{k}}}')"]
        return self.pick(*leaves, leaves[0], *["break", "continue"] * 3 * bool(self.loops))

    def block(self, depth, most=3):
        count = self.random.randint(1, most)
        return ["    " + line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        kinds = ["if", "if", "exit", "while", "for", "try"] if depth else []
        kind = self.random.choice(["simple"] * 7 + kinds)
        if kind == "simple":
            return [self.simple()]
        if kind == "exit":
            return [f"if {self.test()}:", *self.block(0, 2), "    " + self.exit()]
        if kind == "try":
            body = [*self.block(depth - 1), f"    if {self.test()}: raise KeyError", *self.block(0)]
            return [
                "try:",
                *body,
                self.pick("except (KeyError, ValueError):", "finally:"),
                *self.block(0),
            ]
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1)]
            if self.random.random() < 0.2:
                lines += [f"elif {self.test()}:", *self.block(depth - 1)]
        else:
            lines = self.loop(kind, depth)
        return lines + ["else:", *self.block(depth - 1)] * (self.random.random() < 0.4)

    def loop(self, kind, depth):
        i = f"i{self.loops}"
        if kind == "while":
            test = self.pick(f"{i} < n", f"{i} < 3 and ({{test}})", f"({{test}}) and {i} < 4")
            head = [f"{i} = 0", f"while {test}:", f"    {i} += 1"]
        else:
            items = "range(n)", "range(n, 0, -2)", "range(2)", "range(1, n + {k} % 2)"
            rows = f"for {i}, t in enumerate({{v}}):"
            head = [self.pick(*[f"for {i} in {each}:" for each in items], rows)]
        self.loops += 1
        self.indices.append(i)
        body = self.block(depth - 1)
        self.loops -= 1
        self.indices.pop()
        return head + body


def program_text(seed, depth=2):
    """A module whose `program` takes two float64 vectors of length 3 and an integer."""
    writer = Writer(seed)
    lines = [*writer.block(depth, 2), *writer.block(depth, 3), f"    return {RESULT}"]
    return HEAD + "\n".join(lines) + "\n"
