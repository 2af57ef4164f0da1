"""The text of one LLVM module. Functions with the same body are defined once."""

from collections.abc import Hashable

from lamina.targets.cpu.builder import Builder
from lamina.targets.cpu.machine import Machine


class Module:
    """Collects functions and constant tables."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.known: dict[Hashable, str] = {}
        """Functions by a description, which spares writing the text of one that is here."""
        self._declarations: set[str] = set()
        self._names: dict[tuple[str, str], str] = {}

    def define(self, kind: str, parameters: str, builder: Builder) -> str:
        """The name of a function without a result, which is added if it is new."""
        builder.statement("ret void")
        self._declarations |= builder.declarations
        text = f"({parameters}) nounwind noinline {{\n{builder.text()}\n}}"
        return self._name(kind, "define internal void @", text)

    def table(self, numbers: list[int]) -> str:
        """The name of a constant array of 64-bit integers."""
        items = ", ".join(f"i64 {number}" for number in numbers)
        return self._name("table", "@", f" = private constant [{len(numbers)} x i64] [{items}]")

    def _name(self, kind: str, before: str, after: str) -> str:
        return "@" + self._names.setdefault((before, after), f"{kind}{len(self._names)}")

    def text(self, signature: str, entry: Builder) -> str:
        """The whole module, with `entry` as the body of its one exported function."""
        parts = sorted(self._declarations | entry.declarations)
        parts += [f"{before}{name}{after}" for (before, after), name in self._names.items()]
        return "\n".join([*parts, f"define {signature} nounwind {{\n{entry.text()}\n}}", ""])
