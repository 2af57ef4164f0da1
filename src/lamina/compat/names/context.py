"""MindSpore's other ways to choose a device or a mode."""

from typing import Any

from lamina import context
from lamina.compat.missing import UnsupportedError

__all__ = ["get_ps_context", "reset_ps_context", "set_device", "set_ps_context"]


def set_device(device_target: str, device_id: int | None = None) -> None:
    """The newer spelling of `set_context(device_target=...)`."""
    context.set_context(device_target=device_target, device_id=device_id or 0)


def set_ps_context(enable_ps: bool = False, **settings: Any) -> None:
    """There is no parameter server, so only leaving it off is accepted."""
    if enable_ps:
        raise UnsupportedError("Lamina has no parameter server", "use ParallelMode.DATA_PARALLEL")


def get_ps_context(attr_key: str) -> bool:
    """Whatever is asked about the parameter server, it is off."""
    return False


def reset_ps_context() -> None:
    """There is nothing to reset."""
