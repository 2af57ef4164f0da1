"""GE's protobuf messages, its numberings, and attributes as Python values."""

from typing import Any

import numpy as np

from lamina.formats.importing.limits import ModelError
from lamina.formats.schema import build_messages
from lamina.ir import DType, dtypes

# Only the fields that Lamina reads or writes. Protobuf skips the others.
_MESSAGES = {
    "ModelDef": "1 name string; 2 version uint32; 7 graph* GraphDef; 11 attr map<string,AttrDef>",
    "GraphDef": """1 name string; 4 input* string; 5 output* string; 6 op* OpDef
        11 attr map<string,AttrDef>""",
    "OpDef": """1 name string; 2 type string; 5 input* string; 10 attr map<string,AttrDef>
        33 input_desc* TensorDescriptor; 34 output_desc* TensorDescriptor
        35 subgraph_name* string""",
    "TensorDescriptor": """1 name string; 2 dtype enum; 3 shape ShapeDef; 4 layout string
        5 attr map<string,AttrDef>; 14 device_type string""",
    "ShapeDef": "1 dim* int64",
    "TensorDef": "1 desc TensorDescriptor; 2 data bytes",
    "AttrDef": """1 list ListValue oneof=value; 2 s bytes oneof=value; 3 i int64 oneof=value
        4 f float oneof=value; 5 b bool oneof=value; 10 func NamedAttrs oneof=value
        12 t TensorDef oneof=value; 14 list_list_int ListListInt oneof=value
        15 dt int64 oneof=value""",
    "ListValue": "2 s* bytes; 3 i* int64; 4 f* float; 9 t* TensorDef; 20 val_type enum",
    "ListListInt": "1 list_list_i* ListInt",
    "ListInt": "1 list_i* int64",
    "NamedAttrs": "1 name string; 2 attr map<string,AttrDef>",
}
ModelDef = build_messages("ge.proto", _MESSAGES, "proto3")["ModelDef"]

# A descriptor numbers a dtype in one way, and an attribute in another.
_DTYPES = [
    (dtypes.FLOAT32, 1, 0, "FLOAT"),
    (dtypes.FLOAT16, 2, 1, "FLOAT16"),
    (dtypes.BFLOAT16, 27, 27, "BF16"),
    (dtypes.FLOAT64, 12, 11, "DOUBLE"),
    (dtypes.INT8, 3, 2, "INT8"),
    (dtypes.INT16, 5, 6, "INT16"),
    (dtypes.INT32, 7, 3, "INT32"),
    (dtypes.INT64, 8, 9, "INT64"),
    (dtypes.UINT8, 4, 4, "UINT8"),
    (dtypes.UINT16, 6, 7, "UINT16"),
    (dtypes.UINT32, 9, 8, "UINT32"),
    (dtypes.UINT64, 10, 10, "UINT64"),
    (dtypes.BOOL, 11, 12, "BOOL"),
    (dtypes.COMPLEX64, 16, 16, "COMPLEX64"),
    (dtypes.COMPLEX128, 17, 17, "COMPLEX128"),
]
DESCRIPTOR_NUMBERS = {dtype: number for dtype, number, _, _ in _DTYPES}
ATTRIBUTE_NUMBERS = {dtype: number for dtype, _, number, _ in _DTYPES}
DTYPE_NAMES = {dtype: name for dtype, _, _, name in _DTYPES}

LAYOUTS = {0: "NCHW", 1: "NHWC", 2: "ND", 16: "HWCN", 27: "NDHWC", 30: "NCDHW", 40: ""}
"""The layouts that only name a tensor's axes. The others are blocked for the chip."""
STRING_LIST, INT_LIST, TENSOR_LIST = 1, 2, 7
UNKNOWN_RANK = (-2,)

PARENT_INDEX = "_parent_node_index"
"""In a subgraph, which input or output of the calling node a tensor is."""
KERNEL = "_lamina_kernel"
"""On a custom node, the name of the model's attribute that holds its IR. GE ignores it."""


def descriptor_dtype(number: int) -> DType:
    """The dtype that a descriptor's number stands for."""
    return _dtype(DESCRIPTOR_NUMBERS, number)


def attribute_dtype(number: int) -> DType:
    """The dtype that an attribute's number stands for."""
    return _dtype(ATTRIBUTE_NUMBERS, number)


def _dtype(numbers: dict[DType, int], number: int) -> DType:
    for dtype, own in numbers.items():
        if own == number:
            return dtype
    raise ModelError(f"the element type {number} is not one that Lamina has")


def layout_of(descriptor: Any) -> str:
    """The layout, or "" if there is none. A number among the attributes overrides the text."""
    if "format_for_int" in descriptor.attr:
        number = descriptor.attr["format_for_int"].i
        return LAYOUTS.get(number, f"number {number}")
    return "" if descriptor.layout == "FORMAT_RESERVED" else str(descriptor.layout)


def store(attribute: Any, value: Any) -> None:
    """Set an AttrDef. GE drops one with no member set, and a list with no `val_type`."""
    if isinstance(value, bool):
        attribute.b = value
    elif isinstance(value, int):
        attribute.i = value
    elif isinstance(value, float):
        attribute.f = value
    elif isinstance(value, str):
        attribute.s = value.encode()
    elif isinstance(value, np.dtype):
        attribute.dt = ATTRIBUTE_NUMBERS[value]
    elif value and isinstance(value[0], str):
        attribute.list.val_type = STRING_LIST
        attribute.list.s.extend(each.encode() for each in value)
    else:
        attribute.list.val_type = INT_LIST
        attribute.list.i.extend(value)


def stored(attribute: Any) -> Any:
    """The value of an AttrDef, or None if it is of a kind that no operator here takes."""
    kind = attribute.WhichOneof("value")
    if kind in ("b", "i", "f"):
        return getattr(attribute, kind)
    if kind == "s":
        return attribute.s.decode(errors="replace")
    if kind == "dt":
        return attribute_dtype(attribute.dt)
    if kind == "list" and attribute.list.val_type == INT_LIST:
        return tuple(attribute.list.i)
    if kind == "list_list_int":
        return [tuple(row.list_i) for row in attribute.list_list_int.list_list_i]
    return None
