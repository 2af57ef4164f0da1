"""All use of LLVM: text to object code, and object code to addresses in this process."""

import ctypes
import os
import re
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Self

from lamina.compiler import cache as disk_cache
from lamina.targets.cpu.machine import Machine, machine_for, runnable_isas

# The generator writes its own vectors, unrolling and FMAs, so only a clean-up runs before the back
# end, which itself hoists invariants and removes common instructions.
_PASSES = ("always_inliner", "sroa", "instruction_combine", "simplify_cfg")
_BACK_END_LEVEL = 2
_ANCHOR = "lamina.anchor"
_LIBRARY_NAME = "lamina"
_runtime_libraries: dict[str, "Library"] = {}

# A fork waits for this lock, so that no child inherits LLVM in the middle of a call.
_llvm_lock = threading.RLock()
os.register_at_fork(
    before=_llvm_lock.acquire, after_in_parent=_llvm_lock.release, after_in_child=_llvm_lock.release
)


class Library:
    """Machine code in this process. Its addresses are valid for as long as this object lives."""

    def __init__(self, engine: Any, code: Any) -> None:
        self._engine = engine
        # Each look-up gives a tracker, and closing any one of them unloads all the code.
        self._trackers = {_ANCHOR: code}
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _unload, engine, self._trackers).atexit = False

    def address(self, symbol: str) -> int:
        """Where a function or global with external linkage is."""
        with _llvm_lock:
            if symbol not in self._trackers:
                try:
                    self._trackers[symbol] = self._engine.lookup(_LIBRARY_NAME, symbol)
                except RuntimeError:
                    raise LookupError(f"the compiled code has no symbol {symbol!r}") from None
            return int(self._trackers[symbol][symbol])


class Parsed:
    """A module that is ready for the back end. Leaving `with` frees it."""

    def __init__(self, llvm_text: str, machine: Machine, is_anchored: bool = True) -> None:
        """The text names no triple or data layout. One module of each library is anchored."""
        self._machine = machine
        with _llvm_lock, ExitStack() as stack:
            llvm, target = _llvm(), _target_machine(machine)
            with target.target_data as layout:
                # All on the first line, so that LLVM's messages give the lines of `llvm_text`.
                header = f'target triple = "{machine.triple}" target datalayout = "{layout}" '
            anchor = f"@{_ANCHOR} = constant i8 0\n" if is_anchored else ""
            # A context keeps every constant and type it has seen, so each module gets its own.
            context = stack.enter_context(llvm.create_context())
            text = f"{header}{llvm_text}\n{anchor}"
            self.module = stack.enter_context(llvm.parse_assembly(text, context))
            self.module.verify()
            _run_passes(self.module, target)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _llvm_lock:
            self._resources.close()

    def emit_unlocked(self, desk: int) -> bytes:
        """The object file. The caller keeps forks, and other users of this `desk`, waiting."""
        with _llvm_lock:
            library, target = _llvm().ffi.lib, _target_machine(self._machine, desk)
            # The C function itself. llvmlite's wrapper would hold one lock for all threads.
            emit = library.LLVMPY_TargetMachineEmitToMemory._cfn
        problem = ctypes.c_char_p()
        buffer = emit(target, self.module, 1, ctypes.byref(problem))
        if not buffer:
            raise RuntimeError(f"LLVM cannot generate this code: {problem.value!r}")
        with _llvm_lock, ExitStack() as stack:
            stack.callback(library.LLVMPY_DisposeMemoryBuffer, buffer)
            start = library.LLVMPY_GetBufferStart(buffer)
            return ctypes.string_at(start, library.LLVMPY_GetBufferSize(buffer))


def compile_object(llvm_text: str, machine: Machine) -> bytes:
    """The object file for `llvm_text`."""
    with _llvm_lock, Parsed(llvm_text, machine) as parsed:
        return bytes(_target_machine(machine).emit_object(parsed.module))


def assembly(llvm_text: str, machine: Machine) -> str:
    """The code of `compile_object`, to be read."""
    with _llvm_lock, Parsed(llvm_text, machine) as parsed:
        return str(_target_machine(machine).emit_assembly(parsed.module))


def identity(machine: Machine) -> str:
    """All that object code depends on, apart from its text."""
    with _llvm_lock:
        options = (_llvm().llvm_version_info, _PASSES, _BACK_END_LEVEL)
    return repr((machine.triple, machine.cpu, machine.features, options))


def object_key(llvm_text: str, machine: Machine, is_anchored: bool = True) -> str:
    """Where the disk cache has its code."""
    return disk_cache.key_for(llvm_text, identity(machine), str(is_anchored))


def link(llvm_text: str, machine: Machine, imports: Mapping[str, int]) -> Library:
    """Load `llvm_text` through the disk cache. It may call `imports` and what the process has."""
    key = object_key(llvm_text, machine)
    objects = [disk_cache.fetch(key, lambda: compile_object(llvm_text, machine))]
    return link_objects(objects, machine, imports, lambda: llvm_text)


def link_objects(
    objects: Sequence[bytes], machine: Machine, imports: Mapping[str, int], text: Callable[[], str]
) -> Library:
    """Load object files as one library. Their `text` is needed only to explain a failure."""
    if machine.isa not in runnable_isas():
        raise RuntimeError(
            f"this processor cannot run {machine.isa} code. Unset LAMINA_CPU_ISA, or set it to one "
            f"of {', '.join(runnable_isas())}."
        )
    with _llvm_lock:
        llvm = _llvm()
    builder = llvm.JITLibraryBuilder().add_current_process()
    for each in objects:
        builder.add_object_img(each)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    # Linking is lazy. Asking for one symbol makes it happen now, where a failure can be reported.
    builder.export_symbol(_ANCHOR)
    with _llvm_lock:
        # An engine never forgets a library that it has held, so each library gets its own.
        engine = llvm.create_lljit_compiler(
            _target_machine(machine), use_jit_link=True, suppress_errors=True
        )
        try:
            return Library(engine, builder.link(engine, _LIBRARY_NAME))
        except RuntimeError as error:
            engine.close()
            missing = ", ".join(_unresolved(text(), imports)) or f"one that LLVM added ({error})"
            raise RuntimeError(f"compiled code needs an undefined symbol: {missing}") from None


@cache
def runtime_text(*file_names: str, appendix: str = "") -> str:
    """This package's .ll files and `appendix`, as one module."""
    folder = Path(__file__).parent
    return "".join(folder.joinpath(name).read_text("utf-8") for name in file_names) + appendix


def runtime_machine() -> Machine:
    """What the runtime is compiled for, whatever LAMINA_CPU_ISA says."""
    return machine_for(runnable_isas()[0])


def link_runtime(text: str, setup: Callable[[Library], None] = lambda _: None) -> Library:
    """A module of the runtime, loaded and set up once a process."""
    with _llvm_lock:
        if text not in _runtime_libraries:
            library = link(text, runtime_machine(), {})
            # Native threads and arrays use this code even after Python has cleared its modules.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
            setup(library)
            _runtime_libraries[text] = library
        return _runtime_libraries[text]


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm


@cache
def _target_machine(machine: Machine, desk: int | None = None) -> Any:
    """The one without a desk is used only under the lock."""
    target = _llvm().Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=_BACK_END_LEVEL, reloc="pic", codemodel="small"
    )


def _run_passes(module: Any, target: Any) -> None:
    llvm = _llvm()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    with (
        llvm.create_pipeline_tuning_options() as options,
        llvm.create_pass_builder(target, options) as builder,
    ):
        passes.run(module, builder)
    # In llvmlite 0.50 `close` finds an empty `_dispose` first, and would leak the passes.
    llvm.NewPassManager._dispose(passes)
    passes.detach()


def _unresolved(llvm_text: str, imports: Mapping[str, int]) -> list[str]:
    functions = re.findall(r"^\s*declare [^@]*@([\w.]+)", llvm_text, re.MULTILINE)
    variables = re.findall(r"^\s*@([\w.]+) = external", llvm_text, re.MULTILINE)
    process = ctypes.CDLL(None)
    return [
        name
        for name in functions + variables
        if not (name.startswith("llvm.") or name in imports or hasattr(process, name))
    ]


def _unload(engine: Any, trackers: Mapping[str, Any]) -> None:
    with _llvm_lock:
        for tracker in trackers.values():
            tracker.close()
        engine.close()
