"""The verifier refuses each kind of malformed IR."""

import pytest

from lamina import primitives
from lamina.errors import VerificationError
from lamina.ir import Function, Region, TensorType, Value, dtypes
from lamina.ir.verifier import verify
from lamina.source import Location

VECTOR = TensorType((3,), dtypes.FLOAT32)
MATRIX = TensorType((2, 2), dtypes.FLOAT32)


def valid():
    body = Region()
    x = body.add_argument(VECTOR)
    total = body.append(primitives.add, [x, x], {}, Location("model.py", 7)).result
    body.results = [body.append(primitives.exp, [total], {}).result]
    function = Function("f", body)
    verify(function)
    return function


def test_use_before_definition():
    function = valid()
    function.body.ops.reverse()
    with pytest.raises(VerificationError, match="exp in @f uses a value that is not defined"):
        verify(function)


def test_a_broken_type_rule_is_reported_at_its_source_line():
    function = valid()
    add = function.body.ops[0]
    add.operands = (add.operands[0], function.body.add_argument(MATRIX))
    with pytest.raises(VerificationError, match=r'(?s)\(3,\) and \(2, 2\).*"model.py", line 7'):
        verify(function)


def test_a_wrong_result_type():
    function = valid()
    function.body.ops[1].results = (Value(MATRIX),)
    with pytest.raises(VerificationError, match="declares"):
        verify(function)


def test_a_region_cannot_see_outside():
    function = valid()
    leaky = Region(results=[function.body.arguments[0]])
    flag = function.body.add_argument(TensorType((), dtypes.BOOL))
    function.body.append(primitives.cond, [flag], {"regions": (leaky, leaky)})
    with pytest.raises(VerificationError, match="returns a value that it does not define"):
        verify(function)


def test_an_update_of_another_type():
    function = valid()
    function.body.add_argument(MATRIX)
    function.updates = (1,)
    with pytest.raises(VerificationError, match="to argument 1"):
        verify(function)


def test_callees_are_verified():
    callee, body = valid(), Region()
    body.append(primitives.call, [body.add_argument(VECTOR)], {"callee": callee})
    callee.body.ops.pop(0)
    with pytest.raises(VerificationError, match="@f"):
        verify(Function("caller", body))
