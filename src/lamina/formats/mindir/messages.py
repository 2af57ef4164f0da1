"""MindIR's protobuf messages, and the numbers that it gives to types."""

import functools
from enum import IntEnum
from typing import Any

import numpy as np

from lamina.formats.schema import build_messages
from lamina.ir import DType, dtypes

VERSION = 3
"""The newest `mind_ir_version`. Its operators may take their settings as inputs."""

_SCHEMA = {
    "Model": """1 ir_version string; 2 producer_name string; 5 model_version string
        7 graph Graph; 8 functions* Graph; 10 little_endian bool; 12 primitives* Primitive
        13 mind_ir_version int64; 14 user_info map<string,string>""",
    "Graph": """1 node* Node; 2 name string; 3 parameter* Tensor; 5 input* Value; 6 output* Value
        10 map_parameter* bytes""",
    "Node": """1 input* string; 2 output* string; 3 name string; 4 op_type string
        5 attribute* Attribute; 7 domain string""",
    "Primitive": "1 name string; 2 op_type string; 3 attribute* Attribute; 5 prim_type enum",
    "Value": "1 name string; 2 tensor* Tensor; 4 denotation string; 5 attr_info Attribute",
    "Tensor": """1 dims* int64; 2 data_type int32; 7 name string; 9 raw_data bytes
        12 external_data External; 13 ref_key string; 16 compression_type enum
        17 quant_params* bytes""",
    "External": "1 location string; 2 offset int64; 3 length int64",
    "Attribute": """1 name string; 2 f float; 3 i int64; 4 d double; 5 s bytes; 6 t Tensor
        8 floats* float; 9 doubles* double; 10 ints* int64; 11 strings* bytes; 12 tensors* Tensor
        15 ref_attr_name string; 16 type enum; 17 values* Attribute""",
}


class Kind(IntEnum):
    """What an attribute holds. Below 17 the numbers are those of the element types."""

    FLOAT = 1
    INT64 = 7
    STRING = 8
    BOOL = 9
    DOUBLE = 11
    TENSOR = 17
    TENSORS = 19
    TUPLE = 20
    LIST = 21
    UMONAD = 23
    IOMONAD = 24
    NONE = 25


def _numbered(text: str) -> dict[int, DType]:
    pairs = (each.split() for each in text.split(","))
    return {int(number): np.dtype(name) for number, name in pairs}


ELEMENT_TYPES = {16: dtypes.BFLOAT16} | _numbered(
    "1 float32, 2 uint8, 3 int8, 4 uint16, 5 int16, 6 int32, 7 int64, 9 bool, 10 float16, "
    "17 float64, 11 float64, 12 uint32, 13 uint64, 14 complex64, 15 complex128"
)
"""By a tensor's `data_type`."""
TYPE_IDS = {45: dtypes.BFLOAT16} | _numbered(
    "30 bool, 32 int8, 33 int16, 34 int32, 35 int64, 37 uint8, 38 uint16, 39 uint32, 40 uint64, "
    "42 float16, 43 float32, 44 float64, 48 complex64, 49 complex128"
)
"""By the number that an operator such as Cast takes."""
OUTPUT_NAMES = "lamina.output_names"
"""The key in `user_info` of a JSON list. MindIR itself has one output, which may be a tuple."""


@functools.cache
def messages() -> dict[str, Any]:
    """The message classes by name."""
    return build_messages("mindir", _SCHEMA)
