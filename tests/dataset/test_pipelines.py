"""What sources and stages give."""

import itertools

import numpy as np
import pytest
from dataset.pipelines import column, numbers

import lamina as lm
from lamina import dataset as ds
from lamina.dataset import _sources
from lamina.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError


def three():
    yield from range(3)


class Rewinding:
    def __iter__(self):
        self.position = -1
        return self

    def __next__(self):
        self.position += 1
        if self.position == 3:
            raise StopIteration
        return (self.position,)


class Backwards(ds.Sampler):
    def __iter__(self):
        return reversed(range(self.dataset_size))


@pytest.mark.parametrize("make", [lambda: three, three, Rewinding, lambda: [0, 1, 2]])
def test_each_kind_of_source_serves_several_epochs(make):
    data = ds.GeneratorDataset(make(), "x", shuffle=False)
    assert (data.output_shapes(), data.output_types(), len(data)) == ([[]], [np.int64], 3)
    assert column(data) == column(data) == [0, 1, 2]


def test_a_long_one_shot_source_serves_one_epoch_and_says_so(monkeypatch):
    monkeypatch.setattr(_sources, "REPLAY_BYTES", 1000)
    data = ds.GeneratorDataset(iter(range(50)), "x")
    assert column(data) == list(range(50))
    with pytest.raises(ArgumentError, match="pass the generator function itself"):
        column(data)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (numbers(5).batch(2), [[0, 1], [2, 3], [4]]),
        (numbers(5).batch(2, True).repeat(2), [[0, 1], [2, 3]] * 2),
        (numbers(3).repeat().batch(2).take(3), [[0, 1], [2, 0], [1, 2]]),
        (numbers(5).batch(lambda info: info.get_batch_num() + 1, True), [[0], [1, 2]]),
        (numbers(4).batch(2, per_batch_map=lambda x, info: (x[::-1],)), [[1, 0], [3, 2]]),
        (numbers().skip(7).take(-1) + numbers().take(1), [7, 8, 9, 0]),
        (numbers().filter(lambda x: x % 4 == 0).map([np.negative, lambda x: x - 1]), [-1, -5, -9]),
        (numbers(2).apply(lambda data: data.repeat(2)), [0, 1, 0, 1]),
        (ds.zip((numbers(2, "y").repeat(), numbers(3))), [0, 1, 0]),
        (ds.GeneratorDataset(itertools.count, "x").take(2), [0, 1]),
        (ds.GeneratorDataset(three, "x", num_samples=2), [0, 1]),
        (numbers(0).repeat().batch(2), []),
        (numbers(sampler=Backwards(3)), [9, 8, 7]),
        (numbers(sampler=ds.SequentialSampler(8)), [8, 9]),
        (numbers(sampler=iter([4, 1])), [4, 1]),
        (numbers(3, sampler=ds.WeightedRandomSampler([0, 2, 0])), [1, 1, 1]),
        (numbers(shuffle=False, num_shards=3, shard_id=1), [1, 4, 7, 0]),
        (numbers(sampler=ds.DistributedSampler(3, 1, False, offset=0)), [1, 4, 7]),
        (sum([numbers(1)] * 1500, numbers(0)), [0] * 1500),
    ],
)
def test_rows_and_size(data, expected):
    assert (len(data), column(data)) == (len(expected), expected)


def test_columns():
    data = ds.NumpySlicesDataset({"a": [1], "b": [2], "c": [3]})

    def first(changed):
        return [(name, int(value)) for name, value in next(changed.create_dict_iterator()).items()]

    assert first(data.map(lambda b: b * 10, "b", "x")) == [("a", 1), ("x", 20), ("c", 3)]
    assert first(data.map(np.add, ["b", "c"], "x")) == [("x", 5), ("a", 1)]
    assert first(data.map(lambda a: (a, -a), "a", ["x", "y"], column_order="y")) == [("y", -1)]
    assert first(data.rename(["a", "b"], ["b", "a"]).project(["a", "c"])) == [("a", 2), ("c", 3)]
    assert list(data.create_tuple_iterator(["c"], output_numpy=True)) == [[3]]


def test_tensors_text_and_dicts():
    rows = [(lm.Tensor([1.0]), "a", {"id": 1}), (lm.Tensor([2.0]), "bcd", {"id": 2})]
    ((x, text, extra),) = ds.GeneratorDataset(rows, ["x", "text", "extra"], shuffle=False).batch(2)
    assert (type(x), x.dtype, x.tolist()) == (lm.Tensor, np.float32, [[1], [2]])
    assert (text.tolist(), extra["id"].tolist()) == (["a", "bcd"], [1, 2])


def test_padding():
    data = ds.NumpySlicesDataset(([[1], [1, 2, 3]],), "x", shuffle=False)
    assert column(data.padded_batch(2)) == [[[1, 0, 0], [1, 2, 3]]]
    assert column(data.padded_batch(2, pad_info={"x": ([2], -1)})) == [[[1, -1], [1, 2]]]
    with pytest.raises(ShapeError, match=r"column 'x', got \[\(1,\), \(3,\)\]"):
        column(data.batch(2))


def test_user_code_may_reuse_and_change_arrays():
    def reusing():
        buffer = np.zeros(1)
        for buffer[0] in range(3):
            yield buffer

    assert column(ds.GeneratorDataset(reusing, "x").batch(3)) == [[[0], [1], [2]]]
    data = ds.NumpySlicesDataset(np.zeros((1, 1))).map(lambda x: np.add(x, 1, out=x))
    assert column(data) == column(data) == [[1]]


def test_getters():
    data = numbers().batch(4).repeat(3).map(lambda x: x.astype(np.float32))
    assert (data.get_batch_size(), data.get_repeat_count(), data.get_dataset_size()) == (4, 3, 9)
    assert (data.output_shapes(), data.output_types()) == ([[4]], [np.float32])
    assert (data.get_col_names(), data.num_classes()) == (["x"], None)
    assert (numbers().repeat().get_repeat_count(), len(numbers().repeat())) == (-1, 10)


def test_an_iterator_serves_its_epochs():
    iterator = numbers(2).create_tuple_iterator(num_epochs=2, output_numpy=True)
    assert list(iterator) == list(iterator) == [[0], [1]]
    with pytest.raises(ArgumentError, match="made for 2 epochs"):
        next(iterator)


def test_shuffle_without_random_access_is_not_silently_dropped():
    with pytest.warns(UserWarning, match="keep their order"):
        ds.GeneratorDataset(three, "x", shuffle=True)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: numbers().map(abs, "y"), ArgumentError, r"no column 'y'"),
        (lambda: numbers().map(lambda x: None), DTypeError, "got NoneType"),
        (lambda: numbers().map(lambda x: (x, x)), ArgumentError, "2 values for the 1 columns"),
        (lambda: numbers().map(ds.vision.HWC2CHW), DTypeError, r"pass HWC2CHW\(...\)"),
        (lambda: numbers().filter(lambda x: None), DTypeError, "returned None"),
        (lambda: numbers().batch(0), ArgumentError, "at least 1"),
        (lambda: numbers().zip(numbers()), ArgumentError, "two columns of one name"),
        (lambda: numbers() + numbers(1, "y"), ArgumentError, "concat got the columns"),
        (lambda: numbers().split([0.5, 0.4]), ArgumentError, "do not add up"),
        (lambda: numbers().split([0.99, 0.01]), ArgumentError, "leave a part empty"),
        (lambda: numbers(num_shards=2), ArgumentError, "go together"),
        (lambda: numbers(num_shards=2, shard_id=2), ArgumentError, "from 0 to 1"),
        (lambda: numbers(sampler=[10]), OutOfRangeError, "row 10 of 10"),
        (lambda: numbers(sampler=[1], shuffle=True), ArgumentError, "cannot be combined"),
        (lambda: ds.NumpySlicesDataset(([1], [1, 2])), ShapeError, "differ in length"),
        (lambda: ds.GeneratorDataset([1, 0.5], "x").batch(2), DTypeError, "one dtype"),
        (lambda: ds.GeneratorDataset(three, "x", [lm.float32]), DTypeError, "column_types says"),
        (lambda: ds.GeneratorDataset(three, "x", sampler=[0]), ArgumentError, "random access"),
        (lambda: ds.GeneratorDataset(3, "x"), DTypeError, "cannot read rows from int"),
    ],
)
def test_mistakes(make, error, message):
    with pytest.raises(error, match=message):
        column(make())
