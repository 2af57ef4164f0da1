"""What the code generator needs to know about a processor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    """One kind of processor: its LLVM names, vector registers and caches."""

    triple: str
    cpu: str
    features: str
    isa: str
    """"avx512", "avx2", "sse" or "neon"."""
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int
    cores: int
    """Of the machine, not of this process, so that tiles do not depend on the thread count."""
