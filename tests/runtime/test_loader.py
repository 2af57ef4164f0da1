"""Compiling and loading LLVM text."""

import ctypes
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from runtime.programs import run_script

from lamina.targets.cpu.machine import host_machine, machine_for, runnable_isas
from lamina.targets.cpu.runtime import backend, loader

MULTIPLY_ADD = """
define void @multiply_add(ptr %p, ptr %q) {
  %a = load <16 x float>, ptr %p
  %b = load <16 x float>, ptr %q
  %product = fmul <16 x float> %a, %b
  %sum = fadd <16 x float> %product, %a
  store <16 x float> %sum, ptr %p
  ret void
}
"""


def cosine_plus(number):
    return f"""
    declare double @cos(double)
    define double @f(double %x) {{
      %cosine = call double @cos(double %x)
      %sum = fadd double %cosine, {number}.0
      ret double %sum
    }}
    """


def evaluate(text, machine=None):
    library = loader.load(text, machine or host_machine())
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library.address("f"))(0.5)


@pytest.mark.parametrize("isa", runnable_isas())
def test_code_runs_and_calls_libm(isa):
    assert evaluate(cosine_plus(2), machine_for(isa)) == math.cos(0.5) + 2


def test_a_machine_may_claim_wider_vectors_than_it_has():
    assert evaluate(cosine_plus(2), replace(host_machine(), vector_bytes=64)) == math.cos(0.5) + 2


def test_threads_load_the_same_names_at_once():
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda number: evaluate(cosine_plus(number)), range(40)))
    assert results == [math.cos(0.5) + number for number in range(40)]


@pytest.mark.parametrize(
    ("isa", "register", "multiplies"),
    [("avx512", "%zmm", 1), ("avx2", "%ymm", 2), ("sse", "%xmm", 4), ("neon", ".4s", 4)],
)
def test_full_registers_are_used_and_nothing_is_contracted(isa, register, multiplies):
    lines = loader.assembly(MULTIPLY_ADD, machine_for(isa)).splitlines()
    instructions = [line.split()[0] for line in lines if register in line]
    assert sum("mul" in name for name in instructions) == multiplies
    assert sum("add" in name for name in instructions) == multiplies
    assert b"multiply_add" in loader.compile_object(MULTIPLY_ADD, machine_for(isa))


@pytest.mark.parametrize("cpu", ["skylake-avx512", "sapphirerapids", "znver4"])
def test_no_processor_model_halves_the_512_bit_registers(cpu):
    assert "%zmm" in loader.assembly(MULTIPLY_ADD, replace(machine_for("avx512"), cpu=cpu))


def test_mistakes_are_exceptions(capfd):
    with pytest.raises(RuntimeError, match="undefined symbol: no_such_function"):
        evaluate(cosine_plus(1).replace("@cos", "@no_such_function"))
    with pytest.raises(RuntimeError, match="<string>:5:"):
        evaluate(cosine_plus(1).replace("fadd", "fudge"))
    with pytest.raises(RuntimeError, match="does not dominate"):
        evaluate(cosine_plus(1).replace("(double %x)\n", "(double %sum)\n"))
    with pytest.raises(LookupError, match="no symbol 'f'"):
        evaluate(MULTIPLY_ADD)
    assert capfd.readouterr().err == ""


def test_code_for_another_processor_is_refused():
    foreign = machine_for("avx2" if "neon" in runnable_isas() else "neon")
    with pytest.raises(RuntimeError, match=r"cannot run .* LAMINA_CPU_ISA"):
        loader.load(MULTIPLY_ADD, foreign)


def test_a_second_load_compiles_only_if_the_entry_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("LAMINA_CACHE", raising=False)
    compiled = []

    def compile_object(text, machine):
        compiled.append(text)
        return loader.compile_object(text, machine)

    monkeypatch.setattr(backend, "compile_object", compile_object)
    assert evaluate(cosine_plus(3)) == evaluate(cosine_plus(3))
    assert len(compiled) == 1
    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:200])
    assert evaluate(cosine_plus(3)) == math.cos(0.5) + 3
    assert len(compiled) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dead_libraries_give_their_memory_back():
    script = f"""
    from pathlib import Path
    from lamina.targets.cpu.machine import host_machine
    from lamina.targets.cpu.runtime import loader

    def pages_after(loads):
        for _ in range(loads):
            loader.load({MULTIPLY_ADD!r}, host_machine()).address("multiply_add")
        return int(Path("/proc/self/statm").read_text().split()[1])

    before = pages_after(50)
    print(pages_after(1000) - before)
    """
    assert int(run_script(script)) < 250  # A leaked library holds at least a page.


def test_a_child_forked_during_a_compilation_can_compile():
    script = f"""
    import os, signal, threading
    from lamina.targets.cpu.machine import host_machine
    from lamina.targets.cpu.runtime import loader

    def compile_once():
        return loader.compile_object({MULTIPLY_ADD!r}, host_machine())

    expected = compile_once()
    compiler = threading.Thread(target=lambda: [compile_once() for _ in range(60)])
    compiler.start()
    for _ in range(5):
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(compile_once() != expected)
        print(os.wait()[1])
    """
    assert run_script(script).split() == ["0"] * 5
