"""Shapes, numbers and tuples. They are Python's own, and so leave no ops behind."""

import operator as python
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.importing.limits import ModelError
from lamina.formats.importing.tracing import current
from lamina.formats.mindir.table import Meaning, count, dtype_of, number, operator, operators
from lamina.ir import dtypes

_ON_NUMBERS: dict[str, Meaning] = {
    "ScalarAdd scalar_add": python.add,
    "ScalarDiv scalar_div": python.truediv,
    "ScalarEq scalar_eq": python.eq,
    "ScalarFloorDiv ScalarFloordiv scalar_floordiv": python.floordiv,
    "ScalarGe scalar_ge": python.ge,
    "ScalarGt scalar_gt": python.gt,
    "ScalarLe scalar_le": python.le,
    "ScalarLt scalar_lt": python.lt,
    "ScalarMax": lambda x, y: np.maximum(x, y) if Tensor in (type(x), type(y)) else max(x, y),
    "ScalarMin": lambda x, y: np.minimum(x, y) if Tensor in (type(x), type(y)) else min(x, y),
    "ScalarMod scalar_mod": python.mod,
    "ScalarMul scalar_mul": python.mul,
    "ScalarNe scalar_ne": python.ne,
    "ScalarPow scalar_pow": lambda x, y: x ** (count(y) if type(y) is int else y),
    "ScalarSub scalar_sub": python.sub,
    "bit_and bool_and": python.and_,
    "bit_or bool_or": python.or_,
}


def _on_numbers(function: Meaning) -> Meaning:
    def meaning(x: Any, y: Any) -> Any:
        if not all(isinstance(each, Tensor | int | float) for each in (x, y)):
            raise ModelError("its inputs must be numbers")
        result = function(x, y)
        if isinstance(result, int) and abs(result) > 2**63:
            raise ModelError("its result does not fit in 64 bits")
        return result

    return meaning


operators({names: _on_numbers(function) for names, function in _ON_NUMBERS.items()})


@operator("TensorToScalar")
def _as_number(x: Tensor) -> Any:
    if current().is_known(x):
        return number(x)
    return x.reshape(()).astype(dtypes.INT64 if x.dtype in dtypes.INTEGERS else x.dtype, copy=False)


@operator("ScalarToTensor TupleToTensor ListToTensor")
def _as_tensor(value: Any, dtype: Any = None) -> Tensor:
    first = value[0] if isinstance(value, tuple) and value else value
    own = dtypes.FLOAT32 if isinstance(first, float) else getattr(first, "dtype", dtypes.INT64)
    return np.array(value, dtype_of(dtype, own))


@operator("ScalarCast")
def _scalar_cast(x: Any, dtype: Any) -> Any:
    return _as_number(_as_tensor(x, dtype))


def _truth(x: Any) -> Any:
    return x.astype(dtypes.BOOL) if isinstance(x, Tensor) else bool(x)


def _numbers(sequence: Any) -> tuple[Any, ...]:
    return tuple(map(number, sequence))


@operator("TupleSetItem tuple_setitem list_setitem ListSetItem")
def _with_item(sequence: tuple[Any, ...], index: Any, item: Any) -> list[Any]:
    items = list(sequence)
    items[number(index)] = item
    return items


@operator("raise")
def _raise(*parts: Any) -> None:
    words = [part for part in parts if isinstance(part, str) and part != "None"]
    raise ModelError(f"the model raises {': '.join(words)}")


@operator("SequenceMul")
def _repeated(sequence: tuple[Any, ...], times: Any) -> tuple[Any, ...]:
    count(len(sequence) * count(times))
    return tuple(sequence) * count(times)


@operator("make_range")
def _range(*bounds: Any) -> tuple[int, ...]:
    numbers = range(*_numbers(bounds))
    count(len(numbers))
    return tuple(numbers)


@operator("TensorToTuple TensorToList")
def _items(x: Tensor) -> list[Any]:
    return [_as_number(x[at]) for at in range(count(len(x)))]


operators(
    {
        "BoolNot bool_not": lambda x: np.logical_not(x) if isinstance(x, Tensor) else not x,
        "DType": lambda x: x.dtype,
        "InSequence": lambda x, sequence: number(x) in _numbers(sequence),
        "JoinedStr": lambda *parts: "".join(
            f"{part!s:.200}" for part in parts if not isinstance(part, Tensor)
        ),
        "ListAppend": lambda sequence, item: (*sequence, item),
        "ListToTuple TupleToList": lambda sequence: tuple(sequence),
        "mutable": lambda x, dynamic_len=False: x,
        "Rank": lambda x: x.ndim,
        "ScalarBool": _truth,
        "ScalarUadd": lambda x: +x,
        "ScalarUsub": lambda x: -x,
        "SequenceAdd": lambda x, y: (*x, *y),
        "SequenceMax": lambda sequence: max(_numbers(sequence)),
        "SequenceMin": lambda sequence: min(_numbers(sequence)),
        "SequenceSlice": lambda sequence, start, stop, step: sequence[
            slice(*_numbers((start, stop, step)))
        ],
        "Shape": lambda x: x.shape,
        "Size": lambda x: x.size,
        "TensorShape DynamicShape": lambda x: np.array(x.shape, dtypes.INT64),
        "TupleGetItem RealTupleGetItem ListGetItem list_getitem": lambda sequence, index: sequence[
            number(index)
        ],
        "array_len sequence_len": lambda x: len(x),
        "is_": lambda x, y: x is y if y is None else number(x) is y,
        "is_not": lambda x, y: x is not y if y is None else number(x) is not y,
        "tuple_equal list_equal": lambda x, y: _numbers(x) == _numbers(y),
    }
)
