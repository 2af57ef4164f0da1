"""Turns the generator's LLVM text into callable addresses."""

from lamina.targets.cpu.machine import Machine
from lamina.targets.cpu.runtime import pool
from lamina.targets.cpu.runtime.backend import Library, assembly, compile_object, link

__all__ = ["Library", "assembly", "compile_object", "load"]


def load(llvm_text: str, machine: Machine) -> Library:
    """Compile, or fetch from the disk cache, and link with libc, libm, Python and the pool."""
    needed = [name for name in pool.SYMBOLS if f"@{name}" in llvm_text]
    return link(llvm_text, machine, {name: pool.library().address(name) for name in needed})
