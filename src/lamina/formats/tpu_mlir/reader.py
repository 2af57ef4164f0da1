"""The entry point: checks a TPU-MLIR module, and imports it."""

from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from lamina.errors import FileError
from lamina.formats.model import LoadedModel, model_of
from lamina.formats.tpu_mlir import ops
from lamina.formats.tpu_mlir.builder import Context, build_main
from lamina.formats.tpu_mlir.chips import packing_chip
from lamina.formats.tpu_mlir.global_memory import Arena, check_addresses
from lamina.formats.tpu_mlir.local_memory import check_local_addresses
from lamina.formats.tpu_mlir.program import Block, Node, Program, Term
from lamina.formats.tpu_mlir.slices import Slicing
from lamina.formats.tpu_mlir.syntax import read_program
from lamina.formats.tpu_mlir.weights import read_weights
from lamina.ir import Function

_STRUCTURAL = ("Input", "Weight", "Buffer", "Group", "Load", "Store", "If", "Loop")
# They would change what a transfer or a weight holds.
_NOT_IMPLEMENTED = (
    "indexing_map_s2l",
    "indexing_map_l2s",
    "paddings",
    "inline_bytes",
    "do_compress",
)
_MOST_LINES_SHOWN = 5


def read_module(module: ModuleOp, path: Path) -> LoadedModel:
    """The model in a file of any stage.

    Raises FileError if the file cannot be run, and VerificationError if its slices or addresses
    are wrong.
    """
    program = read_program(module, path)
    chip = packing_chip(program)
    _check_known(program, path)
    slicings = {node: Slicing(node) for node in program.walk() if node.kind == "Group"}
    grouped = {node for group in slicings for node in group.blocks[0].nodes}
    for node in program.walk():
        _check_form(node, node in grouped)
    weights, arena = read_weights(program, path), Arena(program)
    check_addresses(program, weights)
    body = build_main(program.main, Context(weights, chip, arena, slicings))
    if chip:
        for group, slicing in slicings.items():
            check_local_addresses(group, slicing.count, chip)
    inputs, outputs = _port_names(program)
    function = Function("main", body, input_names=inputs, output_names=outputs)
    return model_of(path, function, "planned" if arena.size else "groups" if slicings else "graph")


def _check_known(program: Program, path: Path) -> None:
    unknown: dict[str, list[int]] = {}
    for node in program.walk():
        is_known = node.dialect in ("top", "tpu") and (
            node.kind in ops.OPS or node.kind in _STRUCTURAL
        )
        if not is_known and (node.dialect, node.kind) != ("func", "call"):
            unknown.setdefault(f"{node.dialect}.{node.kind}", []).append(node.place.line)
    if not unknown:
        return
    rows = [
        f"  {name} at line {', '.join(map(str, sorted(lines)[:_MOST_LINES_SHOWN]))}"
        + (" and more" if len(lines) > _MOST_LINES_SHOWN else "")
        for name, lines in unknown.items()
    ]
    raise FileError(
        path,
        "\n".join(["has unknown ops, which cannot be run:", *rows]),
        "cut the model before them with --output_names, or run its ONNX file",
    )


def _check_form(node: Node, is_in_group: bool) -> None:
    if node.kind in ops.OPS:
        ops.check_attributes(node)
    elif unknown := [
        key for key in _NOT_IMPLEMENTED if node.attributes.get(key) not in (None, False, ())
    ]:
        raise node.refusal(f"has {unknown[0]}, which is not implemented")
    if node.kind == "Weight":
        node.choice("store_mode", ("1N",), "1N")
    if node.kind in ("Load", "Store") and not is_in_group:
        raise node.refusal("is outside any group")
    if len(node.blocks) != (needed := {"Group": 1, "If": 2, "Loop": 1}.get(node.kind, 0)):
        raise node.refusal(f"needs {needed} regions, but has {len(node.blocks)}")
    results = list(filter(None, node.outputs))
    if node.kind == "Loop":
        _check_loop(node, results)
        return
    if any(block.arguments for block in node.blocks):
        raise node.refusal("has a region with arguments")
    if node.kind == "call":
        callee: Block = node.attributes["callee"]
        _check_types(node, f"passes @{callee.name}", [*filter(None, node.inputs)], callee.arguments)
        _check_types(node, f"expects of @{callee.name}", results, callee.results)
    for block in node.blocks:
        _check_types(node, "declares", results, block.results)


def _check_loop(node: Node, results: list[Term]) -> None:
    """As in ONNX, the body takes (count, condition, *state) and gives (condition, *state)."""
    body, state = node.blocks[0], [*filter(None, node.inputs[2:])]
    if node.dialect != "top" or len(body.results) != 1 + len(state) or len(body.arguments) < 2:
        raise node.refusal("is implemented only in `top` files, and without scan outputs")
    for terms in (body.arguments[2:], body.results[1:], results):
        _check_types(node, "carries", state, terms)


def _check_types(node: Node, verb: str, found: list[Term], needed: list[Term]) -> None:
    pairs = zip(found, needed, strict=False)
    if len(found) != len(needed) or any(
        a.element.dtype != b.element.dtype
        or (None not in (a.declared, b.declared) and a.shape != b.shape)
        for a, b in pairs
    ):
        texts = [
            [f"{term.element.dtype} {term.declared}" for term in terms] for terms in (found, needed)
        ]
        raise node.refusal(f"{verb} {texts[0]}, but {texts[1]} is needed")


def _port_names(program: Program) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """An input is named by its `top.Input`, and an output by the op that computes it."""
    main = program.main
    named = {node.input(): node.output.name for node in main.nodes if node.kind == "Input"}
    inputs = [
        named.get(term) or term.name or f"input{at}" for at, term in enumerate(main.arguments)
    ]
    names: dict[Term | None, str] = {}
    # Callees come before their callers.
    for node in program.walk():
        bodies = [node.attributes["callee"]] if node.kind == "call" else node.blocks
        if node.kind in ("call", "Group"):
            pairs = zip(filter(None, node.outputs), bodies[0].results, strict=True)
            names |= {outer: names.get(inner, inner.name) for outer, inner in pairs}
    outputs = [names.get(term, term.name) or f"output{at}" for at, term in enumerate(main.results)]
    return tuple(inputs), tuple(outputs)
