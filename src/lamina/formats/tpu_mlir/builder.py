"""Records a Program as functions of Lamina's IR."""

import math
from collections.abc import Callable, Sequence

import lamina.numpy as np
from lamina import primitives
from lamina.core.dispatch import Raw, bind, bind_all, state, type_of
from lamina.core.promotion import to_raw
from lamina.core.tensor import Tensor, wrap
from lamina.formats.tpu_mlir import arithmetic, groups, ops
from lamina.formats.tpu_mlir.chips import Chip
from lamina.formats.tpu_mlir.global_memory import Arena, is_in_place
from lamina.formats.tpu_mlir.ops.definition import Operand, tensor_of
from lamina.formats.tpu_mlir.program import Block, Node, Term, refusal, whole
from lamina.formats.tpu_mlir.slices import Slicing
from lamina.ir import Array, Function, Region, TensorType, dtypes
from lamina.transforms.staging import Staged, stage


class Context:
    """What all functions of one program share."""

    def __init__(
        self,
        weights: dict[Term, Array],
        chip: Chip | None,
        arena: Arena,
        slicings: dict[Node, Slicing],
    ) -> None:
        self.weights, self.chip, self.arena, self.slicings = weights, chip, arena, slicings
        self.functions: dict[Block, Function] = {}


def input_type(term: Term) -> TensorType:
    """Inputs are real numbers in float32, but for plain integers such as token ids."""
    is_plain_integer = arithmetic.is_integer(term.element) and term.element.scale is None
    return TensorType(term.shape, term.element.dtype if is_plain_integer else dtypes.FLOAT32)


def build_main(main: Block, context: Context) -> Region:
    """The region that takes the model's inputs, and gives its outputs as real numbers."""

    def run(*inputs: Tensor) -> list[Tensor]:
        state.location = main.place
        size = context.arena.size
        frame = _Frame(context, _allocate(TensorType((size,), dtypes.UINT8)) if size else None)
        for term, x in zip(main.arguments, inputs, strict=True):
            frame.put(term, arithmetic.quantised(x, term.element))
        frame.outputs.update(main.results)
        frame.run(main.nodes)
        return [arithmetic.real(frame.get(term), term.element) for term in main.results]

    outer = state.location
    try:
        return stage(run, [input_type(term) for term in main.arguments])
    finally:
        state.location = outer


def _allocate(type: TensorType) -> Tensor:
    return wrap(bind(primitives.allocate, type=type))


def _name(x: Tensor, term: Term) -> None:
    """Give the tensor's name to a value that holds its real numbers."""
    if not term.name:
        return
    raw = to_raw(arithmetic.real(x, term.element))
    if (
        not isinstance(raw, Staged)
        or raw.value.op is None
        or raw.value.name not in (None, term.name)
    ):
        raw = bind(primitives.reshape, raw, shape=raw.shape)
    if isinstance(raw, Staged):
        raw.value.name = term.name


class _Frame:
    """One region being recorded. A tensor with an address is in the arena, others are values."""

    def __init__(self, context: Context, arena: Tensor | None) -> None:
        self._context, self._arena = context, arena
        self._values: dict[Term, Tensor] = {}
        self._scratch: set[Term] = set()
        self.outputs: set[Term] = set()

    def _buffer(self, term: Term) -> Tensor | None:
        offset = self._context.arena.offset(term)
        if offset is None or self._arena is None:
            return None
        return wrap(bind(primitives.buffer, to_raw(self._arena), offset=offset, type=term.type))

    def _is_passed(self, term: Term) -> bool:
        """Whether it enters and leaves a region as a value."""
        return self._context.arena.offset(term) is None

    def get(self, term: Term) -> Tensor:
        if term in self._scratch:
            raise refusal(term.place, f"{term.name!r} is a scratch buffer, but is used as data")
        if term.is_weight:
            return tensor_of(self._context.weights[term])
        buffer = None if term in self._values else self._buffer(term)
        return self._values[term] if buffer is None else groups.load(buffer, whole(term.shape))

    def put(self, term: Term, x: Tensor) -> None:
        buffer = self._buffer(term)
        if buffer is None:
            self._values[term] = x
        else:
            groups.store(x, buffer, whole(term.shape))

    def run(self, nodes: Sequence[Node]) -> None:

        handlers: dict[str, Callable[[Node], None]] = {
            "Weight": lambda node: None,
            "Buffer": lambda node: self._scratch.add(node.output),
            "Input": self._input,
            "call": self._call,
            "Group": self._group,
            "If": self._branch,
            "Loop": self._loop,
        }
        for node in nodes:
            state.location = node.place
            handlers.get(node.kind, self._compute)(node)

    def _input(self, node: Node) -> None:
        source, term = node.input(), node.output
        x = self.get(source)
        if source.element != term.element:
            x = arithmetic.quantised(arithmetic.real(x, source.element), term.element)
        if x.shape != (term.declared or x.shape):
            raise node.refusal(
                f"declares the shape {term.declared}, but its argument has {x.shape}"
            )
        _name(x, term)
        self.put(term, x)

    def _operand(self, term: Term | None) -> Operand:
        if term is None or term in self._scratch:
            return None
        return self._context.weights[term] if term.is_weight else self.get(term)

    def _compute(self, node: Node) -> None:
        results = ops.apply(node, [*map(self._operand, node.inputs)], self._context.chip)
        is_written = not is_in_place(node)
        for term, x in results.items():
            _name(x, term)
            if is_written:
                self.put(term, x)

    def _region(
        self, block: Block, given: list[Term], targets: list[Term]
    ) -> Callable[..., list[Tensor]]:
        """Runs a block on the arena and the `given` values, and puts its results in `targets`."""

        def run(*arguments: Tensor) -> list[Tensor]:
            has_arena = self._arena is not None
            frame = _Frame(self._context, arguments[0] if has_arena else None)
            frame._values.update(zip(given, arguments[has_arena:], strict=True))
            frame.run(block.nodes)
            passed = []
            for result, target in zip(block.results, targets, strict=True):
                if self._is_passed(target):
                    passed.append(frame.get(result))
                elif result.address != target.address:
                    frame.put(target, frame.get(result))
            return passed

        return run

    def _arguments(self, terms: Sequence[Term]) -> list[Tensor]:
        return [*([] if self._arena is None else [self._arena]), *map(self.get, terms)]

    def _receive(self, terms: Sequence[Term], raws: Sequence[Raw]) -> None:
        passed = [term for term in terms if self._is_passed(term)]
        self._values.update(zip(passed, map(wrap, raws), strict=True))

    def _call(self, node: Node) -> None:
        callee: Block = node.attributes["callee"]
        pairs = zip(filter(None, node.inputs), callee.arguments, strict=True)
        passed = [(outer, inner) for outer, inner in pairs if self._is_passed(inner)]
        raws = [to_raw(x) for x in self._arguments([outer for outer, _ in passed])]
        functions = self._context.functions
        if callee not in functions:
            run = self._region(callee, [inner for _, inner in passed], callee.results)
            functions[callee] = Function(callee.name, stage(run, [*map(type_of, raws)]))
        state.location = node.place
        results = list(filter(None, node.outputs))
        self._receive(results, bind_all(primitives.call, *raws, callee=functions[callee]))
        # An output is delivered when its subnet ends, and later subnets may reuse its address.
        self._values.update({term: self.get(term) for term in results if term in self.outputs})

    def _branch(self, node: Node) -> None:
        captured = dict.fromkeys(term for block in node.blocks for term in block.captured())
        given = [term for term in captured if self._is_passed(term) and not term.is_weight]
        raws = [to_raw(x) for x in self._arguments(given)]
        results = list(filter(None, node.outputs))
        regions = tuple(
            stage(self._region(block, given, results), [*map(type_of, raws)])
            for block in node.blocks
        )
        state.location = node.place
        if regions[0].result_types != regions[1].result_types:
            raise node.refusal("has branches whose results differ in type")
        flag = to_raw(self.get(node.input()).reshape(-1)[0] != 0)
        self._receive(results, bind_all(primitives.cond, flag, *raws, regions=regions))
        for term in results:
            _name(self.get(term), term)

    def _loop(self, node: Node) -> None:
        if self._arena is not None:
            raise node.refusal("is not implemented in a file with addresses")
        body = node.blocks[0]
        given = [term for term in body.captured() if not term.is_weight]
        limit, condition = (
            self.get(node.input(at)).reshape(1).astype(dtypes.FLOAT32)
            if node.has(at)
            else np.full(1, math.inf, dtypes.FLOAT32)
            for at in (0, 1)
        )
        carried = [np.zeros_like(limit), condition, *map(self.get, filter(None, node.inputs[2:]))]

        def test(count: Tensor, flag: Tensor, *others: Tensor) -> list[Tensor]:
            return [((count < others[-1]) & ((flag != 0) | (not node.has(1)))).reshape(())]

        def step(*values: Tensor) -> list[Tensor]:
            run = self._region(body, [*body.arguments, *given], body.results)
            flag, *rest = run(*values[:-1])
            return [values[0] + 1, flag.reshape(1).astype(dtypes.FLOAT32), *rest]

        raws = [to_raw(x) for x in (*carried, *map(self.get, given), limit)]
        regions = tuple(stage(each, [*map(type_of, raws)]) for each in (test, step))
        state.location = node.place
        if regions[1].result_types != regions[1].argument_types[: len(carried)]:
            raise node.refusal("changes the shape of what it carries")
        results = list(filter(None, node.outputs))
        self._receive(results, bind_all(primitives.while_loop, *raws, regions=regions)[2:])
        for term in results:
            _name(self.get(term), term)

    def _group(self, node: Node) -> None:
        body, slicing = node.blocks[0], self._context.slicings[node]
        loaded = (each.input() for each in body.nodes if each.kind == "Load")
        sources = dict.fromkeys(term for term in loaded if not term.is_weight)
        # Local tensors are gathered too, so that they can be compared with other stages.
        names = {term.name for term in body.results}
        local = [
            slicing.original[each.output]
            for each in slicing.nodes
            if each.kind not in ("Load", "Store")
            and each.output.name not in names
            and slicing.is_covered(each.output)
        ]
        buffers = {}
        for term in [*sources, *body.results, *local]:
            buffer = self._buffer(term)
            if buffer is None:
                buffer = self.get(term) if term in sources else _allocate(term.type)
            buffers[term] = buffer
        groups.run_slices(node, slicing, buffers, self._context.weights, self._context.chip)
        places = dict(zip(body.results, node.outputs, strict=True))
        for each in body.nodes:
            if (term := each.output) in buffers:
                state.location = term.place
                x = groups.load(buffers[term], whole(term.shape))
                _name(x, term)
                if (result := places.get(term)) and self._is_passed(result):
                    self._values[result] = x
