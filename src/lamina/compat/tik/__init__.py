"""`tbe.tik`: the language of Ascend's older custom operators, recorded into Lamina's IR."""

from lamina.compat.tik import chips
from lamina.compat.tik.chips import Dprofile
from lamina.compat.tik.expressions import Expr, negate
from lamina.compat.tik.expressions import all_of as all
from lamina.compat.tik.expressions import any_of as any
from lamina.compat.tik.instance import Tik
from lamina.compat.tik.tensors import InputScalar, Scalar, ScalarArray, Tensor

scope_gm, scope_ubuf, scope_cbuf = chips.GM, chips.UB, chips.L1
scope_ca, scope_cb, scope_cc, scope_cbuf_out = chips.L0A, chips.L0B, chips.L0C, chips.L0C

__all__ = [
    "Dprofile",
    "Expr",
    "InputScalar",
    "Scalar",
    "ScalarArray",
    "Tensor",
    "Tik",
    "all",
    "any",
    "negate",
    "scope_ca",
    "scope_cb",
    "scope_cbuf",
    "scope_cbuf_out",
    "scope_cc",
    "scope_gm",
    "scope_ubuf",
]
