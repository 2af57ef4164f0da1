"""The sources of the operator package that ATC needs for a custom node.

No text of the user's enters a source, other than as an identifier made here.
"""

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lamina.files import replacing
from lamina.formats.air.schema import DTYPE_NAMES
from lamina.formats.air.writing.nodes import Graph
from lamina.ir import Array, DType, Function, dtypes, stage_files
from lamina.ir.printer import digest_of, to_mlir

_LONGEST_NAME = 64
_TEMPLATES = {
    "prototype.h.jinja": "op_proto/{}.h",
    "inference.cc.jinja": "op_proto/{}.cc",
    "information.ini.jinja": "op_info_cfg/{}.ini",
}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A custom operator for one set of types and attributes."""

    type: str
    function: Function
    text: str
    weights: Mapping[str, Array]

    @property
    def stem(self) -> str:
        """The name of its files: GE looks for the type in snake case."""
        return re.sub(r"(?<=.)(?=[A-Z])", "_", self.type).lower()


def kernels_of(graph: Graph) -> dict[Function, Kernel]:
    """The kernel for the function of each custom node. Equal functions share one."""
    kernels: dict[Function, Kernel] = {}
    by_contents: dict[tuple[str, ...], Kernel] = {}
    for function in dict.fromkeys(node.kernel for node in graph.walk() if node.kernel):
        whole = replace(function, tiles=None)
        text, weights = to_mlir(whole, "graph")
        contents = text, *map(digest_of, weights.values())
        if contents not in by_contents:
            type = _type_name(function.operator, {each.type for each in by_contents.values()})
            by_contents[contents] = Kernel(type, whole, text, weights)
        kernels[function] = by_contents[contents]
    return kernels


def _type_name(operator: str, taken: set[str]) -> str:
    """With MindSpore's prefix, so that a kernel named "add" cannot become GE's own Add."""
    words = re.findall(r"[A-Za-z0-9]+", operator)
    name = "".join(word[0].upper() + word[1:] for word in words)[:_LONGEST_NAME] or "Kernel"
    name = name if name.startswith("Cus") else f"Cus{name}"
    numbered = (f"{name}V{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)


def write(kernel: Kernel, folder: Path) -> None:
    """Write the prototype, the operator information, the kernel's source and its IR."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["enum"] = lambda dtype: f"DT_{DTYPE_NAMES[dtype]}"
    environment.filters["spelling"] = _spelling
    body, (source, entry) = kernel.function.body, _source(kernel.function)
    facts = {"type": kernel.type, "stem": kernel.stem, "entry": entry or kernel.stem}
    texts = {
        place.format(kernel.stem): environment.get_template(template).render(
            facts, inputs=body.argument_types, outputs=body.result_types
        )
        for template, place in _TEMPLATES.items()
    }
    for place, text in (texts | ({f"impl/{kernel.stem}.py": source} if source else {})).items():
        with replacing(folder / place) as partial:
            partial.write_bytes(text.encode())
    stage_files.write(kernel.function, folder / "ir" / f"{kernel.stem}.mlir", "graph")


def _spelling(dtype: DType) -> str:
    return {dtypes.FLOAT32: "float", dtypes.FLOAT64: "double"}.get(dtype, dtype.name)


def _source(function: Function) -> tuple[str, str]:
    """The file that defines the kernel and its name there, if they can still be found."""
    if function.definition is not None:
        with suppress(OSError, TypeError, AttributeError):
            defined = inspect.unwrap(function.definition)
            lines, _ = inspect.findsource(defined)
            return "".join(lines), defined.__name__ if defined.__name__.isidentifier() else ""
    return "", ""
