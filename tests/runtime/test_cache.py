"""The disk cache."""

import os

import pytest
from runtime.programs import finish_script, start_script

from lamina.compiler import cache

KEY = cache.key_for("some", "text")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("LAMINA_CACHE", raising=False)
    return tmp_path / "cache" / "compiled"


def is_cached(key):
    return cache.fetch(key, lambda: b"built again") != b"built again"


def test_an_entry_is_built_once_and_private(folder):
    assert cache.fetch(KEY, lambda: b"first") == b"first"
    assert cache.fetch(KEY, lambda: b"second") == b"first"
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


def test_keys_tell_parts_and_versions_apart(monkeypatch):
    assert cache.key_for("so", "metext") != KEY
    monkeypatch.setattr(cache, "__version__", "another")
    assert cache.key_for("some", "text") != KEY


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: b"",
        lambda entry: entry[:10],
        lambda entry: entry[:-1],
        lambda entry: entry + b"\0",
        lambda entry: entry.replace(b"content", b"contenu"),
        lambda entry: bytes(len(entry)),
    ],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    cache.fetch(KEY, lambda: b"content")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.fetch(KEY, lambda: b"new") == b"new"
    assert cache.fetch(KEY, lambda: b"newer") == b"new"


def test_a_sound_entry_under_another_name_is_a_miss(folder):
    cache.fetch(KEY, lambda: b"content")
    (path,) = folder.iterdir()
    path.rename(path.with_stem(cache.key_for("other")))
    assert not is_cached(cache.key_for("other"))


def test_a_failed_write_leaves_nothing_behind(folder):
    cache.fetch(KEY, lambda: b"content")
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert cache.fetch(KEY, lambda: b"new") == b"new"
    assert list(folder.iterdir()) == [path]


def test_an_unusable_folder_only_turns_caching_off(folder):
    folder.parent.write_text("a file in the way")
    assert cache.fetch(KEY, lambda: b"content") == b"content"
    assert not is_cached(KEY)


def test_a_folder_that_others_can_write_is_not_trusted(folder):
    cache.fetch(KEY, lambda: b"content")
    folder.chmod(0o777)
    assert not is_cached(KEY)


def test_the_cache_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE", "0")
    assert cache.fetch(KEY, lambda: b"content") == b"content"
    assert not folder.parent.exists()


def test_the_size_is_bounded_by_rare_sweeps_that_spare_what_is_in_use(folder, monkeypatch):
    sweeps, sweep = [], cache._sweep
    monkeypatch.setattr(cache, "SIZE_LIMIT", 2**21)
    monkeypatch.setattr(cache, "_sweep", lambda folder: sweeps.append(sweep(folder)))
    cache.fetch(KEY, lambda: b"in use")
    for index in range(800):
        key = cache.key_for(str(index))
        cache.fetch(key, lambda: bytes(8000))
        for path in folder.glob(f"{key}.*"):
            os.utime(path, (index, index))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 1.5 * 2**21
    assert len(sweeps) < 200
    assert is_cached(KEY) and is_cached(key) and not is_cached(cache.key_for("0"))


def test_concurrent_writers_and_sweepers_only_ever_read_whole_entries(folder):
    script = """
    from lamina.compiler import cache
    cache.SIZE_LIMIT = 2**19
    contents = [bytes([index]) * 50_000 for index in range(20)] * 15
    print(all(cache.fetch(cache.key_for(str(c[0])), lambda: c) == c for c in contents))
    """
    processes = [start_script(script) for _ in range(4)]
    assert [finish_script(process) for process in processes] == ["True"] * 4
    assert not list(folder.glob("partial-*"))
