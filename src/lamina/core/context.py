"""The process-wide mode, device and debugging switches."""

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


def in_graph_mode() -> bool:
    """Whether Cells and gradients compile themselves."""
    return current.mode == GRAPH_MODE


def target_name() -> str:
    """The target that `jit` compiles for."""
    return "cpu"
