"""The chips that a kernel can be written for, and the rules that all of them share."""

from typing import NamedTuple

from lamina.errors import ArgumentError

BLOCK_BYTES = 32
REPEAT_BYTES = 256
MOST_REPEATS = 255

GM, UB, L1 = "global", "local.UB", "local.L1"
L0A, L0B, L0C = "local.L0A", "local.L0B", "local.L0C"
REGISTER = "local.REG"
"""Holds Scalars. It has no limit here."""
SCOPE_NAMES = {
    GM: "scope_gm",
    UB: "scope_ubuf",
    L1: "scope_cbuf",
    L0A: "scope_ca",
    L0B: "scope_cb",
    L0C: "scope_cbuf_out",
    REGISTER: "a register",
}


class Chip(NamedTuple):
    """The buffers are those of one core, in KiB."""

    name: str
    cores: int
    ub: int
    l1: int
    l0c: int
    l2: int

    def capacity(self, scope: str) -> int:
        """In bytes."""
        return {UB: self.ub, L1: self.l1, L0A: 64, L0B: 64, L0C: self.l0c}[scope] * 1024


# Names, then the figures of CANN's platform files.
_FAMILIES = (
    ("Ascend310", 2, 248, 1024, 256, 8192),
    ("Ascend310B Ascend310B1 Ascend310B4", 1, 248, 1024, 128, 4096),
    ("Ascend310P Ascend310P1 Ascend310P3 Ascend710 Ascend610 BS9SX1AA", 8, 256, 1024, 256, 16384),
    ("Ascend910 Ascend910A Ascend910ProA Ascend910PremiumA", 32, 256, 1024, 256, 32768),
    ("Ascend910B Ascend910ProB", 30, 256, 1024, 256, 32768),
    ("Ascend910B1 Ascend910B2 Ascend910_9382", 48, 192, 512, 128, 196608),
    ("Ascend910B3", 40, 192, 512, 128, 196608),
    ("Ascend910B4", 40, 192, 512, 128, 98304),
)
CHIPS = {name: Chip(name, *sizes) for names, *sizes in _FAMILIES for name in names.split()}
_PRODUCTS = {"mini": "Ascend310", "cloud": "Ascend910", "aic": "Ascend310P3", "vec": "Ascend310P3"}


class Selection:
    """The chip of a `Tik` that names none."""

    chip = CHIPS["Ascend910"]


def chip_named(name: str) -> Chip:
    """The chip of a SoC version, or of one of `Dprofile`'s product names."""
    known = _PRODUCTS.get(str(name).lower(), name)
    if known not in CHIPS:
        raise ArgumentError(f"there is no chip {name!r}", f"use one of {', '.join(CHIPS)}")
    return CHIPS[known]


class Dprofile:
    """Chooses a chip as older programs do: `Dprofile("v100", "mini")`."""

    def __init__(
        self,
        ai_core_arch: str | None = None,
        ai_core_version: str | None = None,
        ddk_version: str | None = None,
    ) -> None:
        self.chip = Selection.chip if ai_core_version is None else chip_named(ai_core_version)

    def get_aicore_num(self) -> int:
        return self.chip.cores

    def get_unified_buffer_size(self) -> int:
        return self.chip.capacity(UB)

    def get_l1_buffer_size(self) -> int:
        return self.chip.capacity(L1)

    def get_l0a_buffer_size(self) -> int:
        return self.chip.capacity(L0A)

    def get_l0b_buffer_size(self) -> int:
        return self.chip.capacity(L0B)

    def get_l0c_buffer_size(self) -> int:
        return self.chip.capacity(L0C)

    def get_product_name(self) -> str:
        """The older name of the chip's family."""
        products = (each for each, name in _PRODUCTS.items() if CHIPS[name][1:] == self.chip[1:])
        return next(products, "cloud")
