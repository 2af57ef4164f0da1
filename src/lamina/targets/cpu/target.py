"""The CPU behind the `Target` interface."""

from lamina import primitives, settings
from lamina.compiler.target import Executable, Hardware, TakeTimings
from lamina.ir import Family, Function, Op, dtypes
from lamina.targets.cpu.elementwise import SUPPORTED
from lamina.targets.cpu.executable import CpuExecutable
from lamina.targets.cpu.kernels.products import MOST_UNPACKED_ROWS, deepest_pass, register_block
from lamina.targets.cpu.machine import Machine
from lamina.targets.cpu.stopwatch import Stopwatch


class CpuTarget:
    """Generates code for one kind of processor."""

    name = "cpu"

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        rows, vectors = register_block(machine)
        self.hardware = Hardware(
            cores=machine.cores,
            vector_bytes=machine.vector_bytes,
            local_bytes=machine.l2_bytes,
            spills=True,
            uses_winograd=settings.winograd_enabled(),
            fastest_bytes=machine.l1_bytes,
            matmul_rows=rows,
            matmul_column_bytes=vectors * machine.vector_bytes,
            matmul_unpacked_rows=MOST_UNPACKED_ROWS,
            matmul_depth=deepest_pass(machine),
        )

    def supports(self, op: Op) -> bool:
        family = op.primitive.family
        if family is Family.HOST or any(
            x.dtype in dtypes.COMPLEXES for x in op.operands + op.results
        ):
            return False
        if family is Family.ELEMENTWISE:
            return op.primitive.name in SUPPORTED or op.primitive is primitives.wrap_index
        return True

    def build(self, planned: Function) -> Executable:
        return CpuExecutable(planned, self.machine)

    def build_timed(self, planned: Function) -> tuple[Executable, TakeTimings]:
        stopwatch = Stopwatch()
        return CpuExecutable(planned, self.machine, stopwatch), stopwatch.take
