"""The process-wide mode and device."""

from dataclasses import dataclass

GRAPH_MODE = 0
PYNATIVE_MODE = 1
TARGET_OF_DEVICE = {"CPU": "cpu", "GPU": "cuda", "Ascend": "npu"}


@dataclass
class Context:
    """What `lamina.context.set_context` sets."""

    mode: int = PYNATIVE_MODE
    device_target: str = "CPU"


current = Context()


def target_name() -> str:
    """The target that `jit` compiles for."""
    return "cpu"
