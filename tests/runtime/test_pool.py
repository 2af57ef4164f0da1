"""The thread pool. Its size is fixed for a process, so most tests start their own."""

import sys

import pytest
from runtime.programs import run_script, run_tiles

from lamina.targets.cpu.runtime import pool

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets affinity")

PRELUDE = """
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
from programs import ArraySpec, launcher, pool, run_tiles

def workers():
    return [int(task) for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]

def status(task):
    lines = Path(f"/proc/self/task/{task}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}

def wait_until_asleep():
    while any(not status(task)["State"].startswith("S") for task in workers()):
        time.sleep(0.001)

def in_child(function):
    child = os.fork()
    if child == 0:
        signal.alarm(100)
        try:
            function()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1]
"""


def run(script, threads=None):
    environment = {"LAMINA_NUM_THREADS": str(threads)} if threads else {}
    return run_script(PRELUDE + script.replace("\n    ", "\n"), **environment)


@pytest.mark.parametrize("tiles", [0, 1, 2, 3, 64, 1001])
def test_each_tile_runs_once(tiles):
    assert run_tiles(tiles, launches=2000)[:, 1].sum() == 2000 * tiles


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_each_tile_runs_once_while_workers_fall_asleep_and_wake(threads):
    script = """
    rng = np.random.default_rng(0)
    for _ in range(300):
        run_tiles(int(rng.integers(0, 40)), launches=int(rng.integers(1, 200)))
        time.sleep(rng.uniform(0, 400e-6))
    print(pool.thread_count())
    """
    assert run(script, threads) == str(threads)


def test_every_thread_wakes_and_starts_on_its_own_share():
    script = """
    for pause in (0, 0, 0.02, 0.02):
        time.sleep(pause)
        print(run_tiles(23, quorum=7)[:, 2].tolist())
    """
    assert run(script, threads=7).splitlines() == [str([0, 4, 8, 11, 14, 17, 20])] * 4


def test_threads_without_a_tile_stay_out():
    assert run("print(run_tiles(2, launches=500)[2:].any())", threads=4) == "False"


def test_several_python_threads_launch_at_once():
    script = """
    with ThreadPoolExecutor(4) as executor:
        rows = executor.map(lambda tiles: run_tiles(tiles, launches=2000), range(2, 42))
        print(sum(int(row[:, 1].sum()) for row in rows))
    """
    assert run(script, threads=3) == str(2000 * sum(range(2, 42)))


def test_while_a_thread_holds_the_pool_others_work_alone_and_a_fork_gets_new_workers():
    script = """
    run_tiles(4)
    control = np.zeros(4, np.int64)
    holder = threading.Thread(target=run_tiles, args=(9, 1, 4, control))
    holder.start()
    while control[2] < 3:
        time.sleep(0.001)
    print(run_tiles(10)[:, 1].tolist(), in_child(lambda: run_tiles(9, quorum=3)))
    control[2] = 4
    holder.join()
    """
    assert run(script, threads=3) == "[10, 0, 0] 0"


def test_children_and_grandchildren_get_workers():
    script = """
    def child():
        run_tiles(30, quorum=3)
        assert in_child(lambda: run_tiles(30, quorum=3)) == 0

    for pause in (0, 0.02):  # With spinning workers, then with sleeping ones.
        run_tiles(30, quorum=3)
        time.sleep(pause)
        print(in_child(child))
    """
    assert run(script, threads=3).split() == ["0", "0"]


@linux_only
def test_workers_start_lazily_block_signals_and_sleep_when_idle():
    script = """
    pool.library()
    print(len(workers()))
    run_tiles(30, quorum=3)
    wait_until_asleep()
    time.sleep(0.05)
    before = [status(task) for task in workers()]
    time.sleep(0.1)
    for task, earlier in zip(workers(), before):
        now = status(task)
        never_ran = all(now[name] == earlier[name] for name in now if "ctxt_switches" in name)
        print(now["State"][0], never_ran, int(now["SigBlk"], 16) >> (signal.SIGINT - 1) & 1)
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """
    assert run(script, threads=3).splitlines() == ["0", "S True 1", "S True 1", "set()"]


@linux_only
def test_thread_count_follows_affinity():
    script = """
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    run_tiles(30)
    print(pool.thread_count(), workers())
    """
    assert run(script) == "1 []"


@linux_only
@pytest.mark.parametrize("cores", [1, 2])
def test_waking_leaves_the_affinity_of_workers_as_it_was(cores):
    script = f"""
    allowed = set(sorted(os.sched_getaffinity(0))[:{cores}])
    os.sched_setaffinity(0, allowed)
    for _ in range(5):
        run_tiles(30, quorum=3)
        time.sleep(0.01)
    while [os.sched_getaffinity(task) for task in workers()] != [allowed] * 2:
        time.sleep(0.001)
    print(os.sched_getaffinity(0) == allowed)
    """
    assert run(script, threads=3) == "True"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/", {"cpu.max": "50000 100000"}, [1]),
        ("0::/elsewhere", {}, []),
        (
            "4:memory:/m\n3:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [2],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_control_group_quotas(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert pool._cpu_quotas(tmp_path / "membership", tmp_path) == expected


@pytest.mark.parametrize("release_gil", [True, False])
def test_ctrl_c_stops_a_native_loop(release_gil):
    script = f"""
    import mmap
    run_tiles(30, quorum=2)
    flag = np.frombuffer(mmap.mmap(-1, 8), np.int64)
    endless = launcher("endless", [ArraySpec((1,), flag.dtype, True)], {release_gil})
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parent = os.getpid()
    if os.fork() == 0:
        signal.alarm(100)
        while not flag[0]:
            time.sleep(0.001)
        os.kill(parent, signal.SIGINT)
        os._exit(0)
    try:
        endless(flag)
    except KeyboardInterrupt:
        print("interrupted", run_tiles(30, quorum=2)[:, 1].sum())
    """
    assert run(script, threads=2) == "interrupted 30"


def test_exit_is_clean_while_daemon_threads_run_native_code():
    script = """
    control, flag = np.zeros(4, np.int64), np.zeros(1, np.int64)
    endless = launcher("endless", [ArraySpec((1,), flag.dtype, True)])
    threading.Thread(target=run_tiles, args=(50, 10**15, 0, control), daemon=True).start()
    threading.Thread(target=endless, args=(flag,), daemon=True).start()
    while not (flag[0] and control[2]):
        time.sleep(0.001)
    print("leaving")
    """
    assert run(script, threads=3) == "leaving"
