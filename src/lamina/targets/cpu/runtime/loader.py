"""Turns the generator's LLVM text into callable addresses."""

from collections.abc import Callable, Sequence

from lamina.targets.cpu.machine import Machine
from lamina.targets.cpu.runtime import pool
from lamina.targets.cpu.runtime.backend import Library, assembly, compile_object, link, link_objects

__all__ = ["Library", "assembly", "compile_object", "imports_of", "load", "load_objects"]


def imports_of(llvm_text: str) -> tuple[str, ...]:
    """The functions of the thread pool that the text calls."""
    return tuple(name for name in pool.SYMBOLS if f"@{name}" in llvm_text)


def load(llvm_text: str, machine: Machine) -> Library:
    """Compile, or fetch from the disk cache, and link with libc, libm, Python and the pool."""
    return link(llvm_text, machine, _addresses(imports_of(llvm_text)))


def load_objects(
    objects: Sequence[bytes], machine: Machine, imports: Sequence[str], text: Callable[[], str]
) -> Library:
    """Link code that is already compiled in the same way."""
    return link_objects(objects, machine, _addresses(imports), text)


def _addresses(imports: Sequence[str]) -> dict[str, int]:
    return {name: pool.library().address(name) for name in imports}
