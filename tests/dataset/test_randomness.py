"""Batches depend on the seed, the epoch and the row, and on nothing else."""

import itertools

import numpy as np
import pytest
from dataset.pipelines import column, numbers

import lamina as lm
from lamina import dataset as ds


def noisy(x):
    return x + ds.row_generator().random()


def streamed():
    return ds.GeneratorDataset(lambda: map(noisy, range(11)), "x")


PIPELINES = {
    "sampled": lambda: numbers(11, shuffle=True).map(noisy).batch(3),
    "buffered": lambda: streamed().shuffle(4).map(noisy).batch(2, True),
    "repeated": lambda: numbers(5, shuffle=True).repeat(2).map(noisy).batch(3).repeat(2),
    "repeated stream": lambda: streamed().take(3).repeat(2),
    "endless": lambda: numbers(5, shuffle=True).map(noisy).batch(2).repeat(),
    "filtered": lambda: numbers(shuffle=True).filter(lambda x: x != 3).map(noisy).batch(4),
    "joined": lambda: (streamed().take(2) + numbers(3, shuffle=True) + streamed()).skip(1).take(7),
    "zipped": lambda: numbers(4, "y", shuffle=True).map(noisy).zip(streamed()),
    "sharded": lambda: numbers(num_shards=2, shard_id=1).map(noisy),
    "split": lambda: numbers(shuffle=True).map(noisy).split([4, 6])[0],
    "growing": lambda: numbers(shuffle=True).batch(lambda info: info.get_batch_num() + 1),
}


def steps(data, count):
    rows = itertools.chain.from_iterable(itertools.repeat(data))
    return [row[0].tolist() for row in itertools.islice(rows, count)]


@pytest.mark.parametrize("name", PIPELINES)
def test_a_resumed_run_sees_the_same_batches(name):
    unbroken = steps(PIPELINES[name](), 18)
    for stop in (1, 2, 4, 5, 8, 13):
        resumed = PIPELINES[name]()
        resumed.set_init_step(stop)
        assert steps(resumed, 18 - stop) == unbroken[stop:]


@pytest.mark.parametrize("name", PIPELINES)
def test_threads_change_nothing_and_the_seed_does(name):
    ds.config.set_prefetch_size(0)
    alone = steps(PIPELINES[name](), 18)
    ds.config.set_prefetch_size(2)
    ds.config.set_num_parallel_workers(3)
    assert steps(PIPELINES[name](), 18) == alone
    lm.set_seed(1)
    assert steps(PIPELINES[name](), 18) != alone


def test_the_later_seed_holds():
    ds.config.set_seed(5)
    assert ds.config.get_seed() == 5
    own = column(numbers(shuffle=True))
    lm.set_seed(6)
    assert ds.config.get_seed() == 6
    lm.set_seed(5)
    assert column(numbers(shuffle=True)) == own


@pytest.mark.parametrize("set_seed", [lm.set_seed, ds.config.set_seed])
def test_eager_draws_differ_and_repeat(set_seed):
    set_seed(3)
    first = [noisy(0), noisy(0)]
    set_seed(3)
    assert [noisy(0), noisy(0)] == first
    assert first[0] != first[1]


@pytest.mark.parametrize("data", [numbers(50, shuffle=None), numbers(50).shuffle(20)])
def test_each_epoch_and_round_is_a_new_permutation(data):
    rounds = [column(data), column(data), *np.split(np.array(column(data.repeat(2))), 2)]
    assert all(sorted(each) == list(range(50)) for each in rounds)
    assert len({tuple(each) for each in rounds}) == 4


def test_rows_stages_epochs_and_shards_draw_their_own_numbers():
    def draw(_):
        return ds.row_generator().random()

    drawn = []
    for shard in (0, 1):
        once = numbers(num_shards=2, shard_id=shard).map(draw)
        drawn += column(once) + column(once) + column(once.map(draw))
    assert len(set(drawn)) == 30


def test_shards_share_out_the_rows_even_if_their_seeds_differ():
    shards, epochs = [numbers(12, num_shards=3, shard_id=rank) for rank in range(3)], []
    for _ in range(2):
        rows = []
        for rank, shard in enumerate(shards):
            lm.set_seed(rank)
            rows += column(shard)
        assert sorted(rows) == list(range(12))
        epochs.append(set(rows[:4]))
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("randomize", [False, True])
@pytest.mark.parametrize("data", [numbers(20, shuffle=True), numbers(20).shuffle(9).map(noisy)])
def test_no_row_moves_between_the_parts_of_a_split(data, randomize):
    train, test = data.split([0.8, 0.2], randomize)
    seen = [{int(x) for _ in range(3) for x in column(part)} for part in (train, test)]
    assert (len(seen[0]), len(seen[1]), len(seen[0] | seen[1])) == (16, 4, 20)


def test_a_part_of_a_split_can_be_sharded():
    rows = []
    for shard in (0, 1):
        train, test = numbers().split([8, 2])
        train.add_sampler(ds.DistributedSampler(2, shard))
        rows += column(train)
    assert sorted(rows + column(test)) == list(range(10))
