"""Errors, memory and the end of threads."""

import gc
import itertools
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest
from dataset.pipelines import column, numbers

from lamina import dataset as ds
from lamina.dataset import _threads


@pytest.fixture(autouse=True, scope="module")
def no_iterators_of_other_tests():
    gc.collect()


def our_threads():
    return [each for each in threading.enumerate() if each.name.startswith("lamina-dataset")]


def fails_at_70(x):
    if x == 70:
        raise KeyError("the user's own error")
    return x


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    ("make", "stage"),
    [
        (lambda: numbers(200).map(fails_at_70), "map(fails_at_70)"),
        (
            lambda: ds.GeneratorDataset(lambda: map(fails_at_70, range(200)), "x"),
            "GeneratorDataset",
        ),
    ],
)
def test_an_error_comes_in_order_with_its_traceback_and_row(make, stage, workers):
    ds.config.set_num_parallel_workers(workers)
    rows = []
    with pytest.raises(KeyError) as caught:
        rows.extend(int(x) for (x,) in make().map(abs))
    assert rows == list(range(70))
    shown = "".join(traceback.format_exception(caught.value))
    assert "in fails_at_70" in shown
    assert f"row 70 of {stage}" in shown
    assert not our_threads()


def test_workers_run_at_once():
    barrier = threading.Barrier(3, timeout=30)

    def meet(x):
        barrier.wait()
        return x

    assert column(numbers(3).map(meet, num_parallel_workers=3)) == [0, 1, 2]


@pytest.mark.parametrize("prefetch", [0, 4])
def test_an_abandoned_iterator_leaves_no_thread(prefetch):
    ds.config.set_prefetch_size(prefetch)
    endless = ds.GeneratorDataset(itertools.count, "x").map(abs, num_parallel_workers=3)
    # After the first row, the filter searches for ever.
    for data in (endless.batch(2), endless.filter(lambda x: x == 0)):
        for _ in data:
            assert our_threads()
            break
        assert not our_threads()
    assert endless.output_shapes() == [[]]
    assert not our_threads()


def test_a_finished_epoch_does_not_keep_another_iterator_alive():
    def train():
        left_open = iter(numbers(100))
        next(left_open)
        list(numbers(2))

    gc.disable()
    try:
        train()
        assert not our_threads()
    finally:
        gc.enable()


def test_a_process_ends_while_an_iterator_is_open():
    script = (
        "import itertools, lamina.dataset as ds;"
        "rows = iter(ds.GeneratorDataset(itertools.count, 'x').map(abs, num_parallel_workers=2));"
        "next(rows)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("limit", "most_ahead"), [(2**30, 16), (2**21, 2)])
@pytest.mark.parametrize("workers", [1, 2])
def test_reading_ahead_is_bounded(limit, most_ahead, workers, monkeypatch):
    monkeypatch.setattr(_threads, "PREFETCH_BYTES", limit)
    made = []

    def blocks():
        for number in range(40):
            made.append(number)
            yield np.zeros(2**20, np.uint8)

    data = ds.GeneratorDataset(blocks, "x").map(np.copy, num_parallel_workers=workers)
    for taken, _ in enumerate(data.create_tuple_iterator(), 1):
        column(numbers(20))  # The consumer is the slower one.
        assert len(made) - taken <= most_ahead + 2 * workers
