"""A module that is compiled in parts, on several threads."""

import threading

import numpy as onp
import pytest
from runtime.programs import run_script

import lamina as lm
import lamina.numpy as np
from lamina.targets.cpu import module
from lamina.targets.cpu.machine import host_machine
from lamina.targets.cpu.runtime import backend, pool
from lamina.targets.cpu.runtime.parts import PartCompiler

PART = "define i64 @f{0}() {{\n ret i64 {0}\n}}"


@pytest.fixture(autouse=True)
def four_threads_and_no_cache(monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE", "0")
    pool.ensure_workers()
    monkeypatch.setattr(pool, "thread_count", lambda: 4)


def test_any_division_gives_the_same_bits(monkeypatch):
    def function(np, x):
        for _ in range(3):
            x = np.sin(x @ x.T / 100)[:-1] * 1000
        return np.sin(x / 1000).sum(0)

    x, results = onp.random.default_rng(0).normal(size=(9, 20)), []
    for size in (1, 10**9):
        monkeypatch.setattr(module, "_SMALLEST_PART_BYTES", size)
        results.append(lm.jit(lambda x: function(np, x))(x).asnumpy())
    onp.testing.assert_array_equal(*results)
    onp.testing.assert_allclose(results[0], function(onp, x), atol=1e-3)


@pytest.mark.parametrize("where", ["writing", "compiling"])
def test_an_interruption_reaches_the_caller_and_leaves_no_thread(where, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    if where == "compiling":
        monkeypatch.setattr(backend.Parsed, "emit_unlocked", interrupt)
    with pytest.raises(KeyboardInterrupt), PartCompiler(host_machine()) as compiler:
        for number in range(8):
            compiler.add(PART.format(number), False)
        if where == "writing":
            interrupt()
    assert "lamina-compiler" not in [each.name for each in threading.enumerate()]


def test_a_child_forked_while_parts_are_compiled_can_compile():
    script = f"""
    import os, signal, threading
    os.environ.update(LAMINA_CACHE="0", LAMINA_NUM_THREADS="3")
    from lamina.targets.cpu.machine import host_machine
    from lamina.targets.cpu.runtime.parts import PartCompiler

    def compile_once():
        with PartCompiler(host_machine()) as compiler:
            for number in range(6):
                compiler.add({PART!r}.format(number), number == 5)
        return compiler.objects

    expected = compile_once()
    other = threading.Thread(target=lambda: [compile_once() for _ in range(20)])
    other.start()
    for _ in range(5):
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(compile_once() != expected)
        print(os.wait()[1])
    """
    assert run_script(script).split() == ["0"] * 5
