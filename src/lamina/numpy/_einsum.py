"""Einstein summation, as a chain of pairwise products in the order that opt_einsum finds."""

import re
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from lamina.core.promotion import as_dtype
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Shape, dtypes
from lamina.numpy._arguments import DTypeLike, as_type, deliver, promoted
from lamina.numpy._contraction import Labels, Term, contract
from lamina.numpy._diagonals import diagonal
from lamina.numpy._shapes import reshape, transpose

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
_Labels = tuple[Hashable, ...]


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and operands of the form einsum(a, [0, 1], b, [1, 2], [0, 2])."""
    letters = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase)) | {...: "..."}
    paired = len(arguments) // 2 * 2
    try:
        terms = [
            "".join(letters[label] for label in each)
            for each in (*arguments[1:paired:2], *arguments[paired:])
        ]
    except (KeyError, TypeError):
        raise ArgumentError(
            "einsum needs subscripts first, or a list of labels from 0 to 51 after each operand"
        ) from None
    output = f"->{terms.pop()}" if len(arguments) % 2 else ""
    return ",".join(terms) + output, arguments[:paired:2]


def _labels(term: str, rank: int | None, spare: int = 0) -> _Labels | None:
    """A label for each axis. Those under an ellipsis are numbered from its end."""
    match = _TERM.fullmatch(term)
    if not match:
        return None
    head, ellipsis, tail = match.groups()
    spare = spare if rank is None else rank - len(head) - len(tail)
    if spare < 0 or (spare and not ellipsis and rank is not None):
        return None
    return (*head, *range(-spare if ellipsis else 0, 0), *tail)


@lru_cache(maxsize=1024)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[_Labels], _Labels]:
    problem = f"einsum cannot apply {subscripts!r} to shapes {' and '.join(map(str, shapes))}"
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    found = [_labels(term, len(shape)) for term, shape in zip(terms, shapes, strict=False)]
    inputs = [labels for labels in found if labels is not None]
    if not len(inputs) == len(terms) == len(shapes):
        raise ShapeError(problem, "give each operand one letter for each axis, or ... for several")
    uses = Counter(label for labels in inputs for label in labels)
    spare = sum(isinstance(label, int) for label in uses)
    single = sorted(label for label, count in uses.items() if isinstance(label, str) and count == 1)
    output = _labels(right if arrow else "..." + "".join(single), None, spare)
    if output is None or len(set(output)) < len(output) or not uses.keys() >= set(output):
        raise ArgumentError(problem, "after -> name letters of the operands, each at most once")
    if spare and -1 not in output:
        raise ArgumentError(problem, "write ... after -> as well")
    lengths: dict[Hashable, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own = dict(zip(labels, shape, strict=True))
        for label, length in zip(labels, shape, strict=True):
            if own[label] != length or (
                length != 1 and lengths.setdefault(label, length) != length
            ):
                name = label if isinstance(label, str) else "..."
                raise ShapeError(f"{problem}: {name} stands for axes of different lengths")
    return inputs, output


def _term(x: Tensor, labels: Labels, stretched: set[Hashable]) -> Term:
    """An operand with repeated labels turned into diagonals, and without axes that broadcast."""
    labels = list(labels)
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            x = diagonal(x, 0, first, second)
            labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label]
    pairs = zip(labels, x.shape, strict=True)
    kept = {label: length for label, length in pairs if length != 1 or label not in stretched}
    return Term(x if len(kept) == x.ndim else reshape(x, tuple(kept.values())), tuple(kept))


@lru_cache(maxsize=1024)
def _path(inputs: tuple[Labels, ...], shapes: tuple[Shape, ...], output: _Labels) -> Any:
    """Which terms to multiply at each step. Each product goes to the end of the list."""
    if len(inputs) <= 2:
        return [tuple(range(len(inputs)))]
    import opt_einsum

    labels = dict.fromkeys(label for each in inputs for label in each)
    symbols = {label: opt_einsum.get_symbol(number) for number, label in enumerate(labels)}
    *terms, result = ("".join(map(symbols.__getitem__, each)) for each in (*inputs, output))
    return opt_einsum.contract_path(f"{','.join(terms)}->{result}", *shapes, shapes=True)[0]


def einsum(
    *operands: Any, out: Any = None, dtype: DTypeLike = None, optimize: Any = True
) -> Tensor:
    """A sum of products over lettered axes, such as einsum("bij,bjk->bik", a, b).

    The cheapest order of products is always looked for, whatever `optimize` says.
    """
    if operands and isinstance(operands[0], str):
        subscripts, values = operands[0], operands[1:]
    else:
        subscripts, values = _from_sublists(operands)  # type: ignore[assignment]
    tensors = promoted("einsum", *values)
    inputs, output = _parse(subscripts, tuple([x.shape for x in tensors]))
    wanted = tensors[0].dtype if dtype is None else as_dtype(dtype)
    working = dtypes.accumulator(wanted) if len(tensors) > 2 else wanted
    pairs = list(zip(tensors, inputs, strict=True))
    stretched = {
        label for x, labels in pairs for label, n in zip(labels, x.shape, strict=True) if n != 1
    }
    terms = [_term(as_type(x, working, "einsum"), labels, stretched) for x, labels in pairs]
    shapes = tuple([term.tensor.shape for term in terms])
    for step in _path(tuple([term.labels for term in terms]), shapes, output):
        chosen = [terms[position] for position in sorted(step)]
        terms = [term for position, term in enumerate(terms) if position not in step]
        product = chosen.pop(0)
        while chosen:
            factor = chosen.pop(0)
            needed = [*output, *(label for term in (*chosen, *terms) for label in term.labels)]
            product = contract(product, factor, list(dict.fromkeys(needed)))
        terms.append(product)
    result = terms[0].summed(output).arranged(output)
    if result is tensors[0]:
        result = transpose(result, range(result.ndim))
    return deliver(as_type(result, wanted, "einsum"), out)
