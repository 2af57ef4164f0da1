"""Code generators, each behind the `Target` interface."""

from lamina.compiler.target import Target
from lamina.errors import ArgumentError


def find_target(name: str) -> Target:
    """The target of that name, set up for this machine."""
    if name != "cpu":
        raise ArgumentError(f"there is no target {name!r}", "use target='cpu'")
    from lamina.targets.cpu.machine import host_machine
    from lamina.targets.cpu.target import CpuTarget

    return CpuTarget(host_machine())
