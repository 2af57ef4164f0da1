"""The figures of each chip that decide how its weights are packed."""

from typing import NamedTuple

from lamina.formats.tpu_mlir.program import Program, refusal


class Chip(NamedTuple):
    """Channel `c` lives in lane `c % lanes`."""

    lanes: int
    lane_bytes: int
    vector_bytes: int
    block_bytes: int
    """Of the input channels that a convolution takes at once. 0: filters are channels last."""
    requant_words: int
    """The 32-bit words that hold one channel's multiplier, shift and zero point."""
    packs_by_group: bool = False
    """Whether a grouped 8-bit filter has a layout of its own."""


_BM1688 = Chip(32, 128 * 1024, 16, 32, 2)
_BM1690 = Chip(64, 256 * 1024, 64, 64, 2)
_CV184X = Chip(8, 64 * 1024, 16, 16, 2, packs_by_group=True)
_CHIPS = {
    "bm1684": Chip(64, 512 * 1024, 128, 0, 3),
    "bm1684x": Chip(64, 256 * 1024, 64, 64, 3),
    "bm1688": _BM1688,
    "cv186x": _BM1688,
    "bm1690": _BM1690,
    "cv184x": _CV184X,
}
_PACKED_STATES = ("TPU_REORDERED", "TPU_DIVIDED", "TPU_ADDRESSED")
_PLAIN_STATES = ("TOP_F32", "TOP_CALIBRATED", "TOP_QUANTIZED", "TPU_LOWERED")


def packing_chip(program: Program) -> Chip | None:
    """The chip for which the weights are packed, or None if they are still plain."""
    state = program.facts.get("state", "TOP_F32")
    if state not in (*_PLAIN_STATES, *_PACKED_STATES):
        known = ", ".join((*_PLAIN_STATES, *_PACKED_STATES))
        raise refusal(program.main.place, f"module.state is {state!r}, but must be one of {known}")
    name = str(program.facts.get("chip", "bm1684x")).lower()
    is_packed = state in _PACKED_STATES
    # The CV180x to CV183x round differently, even before their weights are packed.
    if name not in _CHIPS and (is_packed or (state == "TPU_LOWERED" and name.startswith("cv18"))):
        raise refusal(
            program.main.place,
            f"a {state} file for the chip {name} cannot be run, only for {', '.join(_CHIPS)}",
            "run the model's top file, or deploy it for one of those",
        )
    return _CHIPS[name] if is_packed else None
