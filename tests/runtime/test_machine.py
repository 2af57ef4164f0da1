"""Settings, and the description of the host."""

import re
from importlib import resources
from pathlib import Path

import pytest
from runtime.programs import run_script

from lamina import settings
from lamina.targets.cpu import machine
from lamina.targets.cpu.runtime import loader, pool


@pytest.mark.parametrize(
    ("name", "read", "text", "expected"),
    [
        ("LAMINA_NUM_THREADS", settings.num_threads, " 12", 12),
        ("LAMINA_NUM_THREADS", settings.num_threads, "", None),
        ("LAMINA_CACHE", settings.cache_enabled, "0", False),
        ("LAMINA_CACHE", settings.cache_enabled, "", True),
        ("LAMINA_CPU_ISA", settings.cpu_isa, "AVX2", "avx2"),
        ("LAMINA_CACHE_DIR", settings.cache_dir, "~/code", Path.home() / "code"),
    ],
)
def test_settings_are_read(monkeypatch, name, read, text, expected):
    monkeypatch.setenv(name, text)
    assert read() == expected


@pytest.mark.parametrize(
    ("name", "read", "text"),
    [
        *(("LAMINA_NUM_THREADS", settings.num_threads, n) for n in ("0", "-1", "2.5", "1025")),
        ("LAMINA_CACHE", settings.cache_enabled, "maybe"),
        ("LAMINA_CPU_ISA", settings.cpu_isa, "avx"),
    ],
)
def test_a_bad_setting_is_named_with_its_value(monkeypatch, name, read, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(ValueError, match=re.escape(f"{name} is '{text}', but must be")):
        read()


def test_the_instruction_set_can_be_forced():
    script = """
    from lamina.targets.cpu.machine import host_machine
    print(host_machine().isa, host_machine().vector_bytes, host_machine().vector_registers)
    """
    assert run_script(script, LAMINA_CPU_ISA="avx512") == "avx512 64 32"


def test_private_caches_are_divided_between_cores_but_not_hardware_threads(tmp_path):
    (tmp_path / "topology").mkdir()
    (tmp_path / "topology/thread_siblings").write_text("00000001,00000001\n")
    caches = [
        ("Data", 1, "48K", "00000001,00000001"),
        ("Instruction", 1, "64K", "00000001,00000001"),
        ("Unified", 2, "4096K", "0000000f,0000000f"),
        ("Unified", 3, "30720K", "ffffffff,ffffffff"),
        ("Unified", 4, "unreadable", "0"),
    ]
    for index, values in enumerate(caches):
        folder = tmp_path / f"cache/index{index}"
        folder.mkdir(parents=True)
        for name, value in zip(("type", "level", "size", "shared_cpu_map"), values, strict=True):
            (folder / name).write_text(f"{value}\n")
    assert machine._cache_bytes(tmp_path) == {1: 48 * 2**10, 2: 2**20, 3: 30 * 2**20}


@pytest.mark.parametrize("isa", ["sse", "neon"])
@pytest.mark.parametrize("placement", ["placement_linux.ll", "placement_other.ll"])
def test_the_pool_compiles_for_other_systems(monkeypatch, isa, placement):
    monkeypatch.setattr(pool, "runnable_isas", lambda: (isa,))
    folder = resources.files(pool.__package__)
    text = "".join((folder / name).read_text() for name in ("pool.ll", "workers.ll", placement))
    text += pool._system_text()
    assert b"lamina_parallel" in loader.compile_object(text, machine.machine_for(isa))
