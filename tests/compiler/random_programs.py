"""Builds random, well-conditioned programs out of primitives."""

import math
import random

import numpy as np

from lamina import primitives as p
from lamina.ir import Function, Region, TensorType, dtypes

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 33, 40, 67]
MOST_ELEMENTS = 6000


class Generator:
    """Grows one region, op by op. Values stay near 1, so that rounding errors stay small."""

    def __init__(self, seed, dtype=None, depth=0):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.dtype = dtype or self.random.choice([dtypes.FLOAT32] * 4 + [dtypes.FLOAT64])
        self.depth = depth
        self.region, self.arrays, self.values = Region(), [], []

    def emit(self, primitive, *operands, **attrs):
        return self.region.append(primitive, operands, attrs).result

    def number(self, number, dtype=None):
        return self.emit(p.constant, value=np.array(number, dtype or self.dtype))

    def fresh(self, array):
        if self.depth or self.random.random() < 0.1:
            return self.emit(p.constant, value=array)
        self.arrays.append(array)
        return self.region.add_argument(TensorType(array.shape, array.dtype))

    def data(self, shape):
        return self.fresh(np.array(self.numbers.normal(size=shape), self.dtype))

    def indices(self, shape, size):
        array = np.array(self.numbers.integers(-size, size, shape), np.int64)
        return self.emit(p.wrap_index, self.fresh(array), size=size)

    def like(self, shape):
        known = [value for value in self.values if value.shape == tuple(shape)]
        reuse = known and self.random.random() < 0.75
        return self.random.choice(known) if reuse else self.data(tuple(shape))

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def unary(self, x):
        if self.random.random() < 0.3:
            return self.emit(p.multiply, x, self.number(0.75))
        return self.emit(self.random.choice([p.tanh, p.negative, p.absolute, p.logistic]), x)

    def binary(self, x):
        shape = [size if self.random.random() < 0.8 else 1 for size in x.shape]
        other = self.like(shape[self.random.choice([0, 0, 1]) :])
        return self.emit(self.random.choice([p.add, p.subtract, p.multiply, p.maximum]), x, other)

    def mask(self, x):
        axis = self.axis(x)
        places = self.emit(p.iota, size=x.shape[axis], dtype=dtypes.INT32)
        places = self.emit(
            p.reshape, places, shape=(x.shape[axis], *[1] * len(x.shape[axis + 1 :]))
        )
        early = self.emit(p.less, places, self.number(x.shape[axis] // 2, dtypes.INT32))
        return self.emit(p.select, early, x, self.like(x.shape))

    def reduce(self, x):
        count = self.random.choice([1, 1, len(x.shape), min(2, len(x.shape))])
        axes = tuple(sorted(self.random.sample(range(len(x.shape)), count)))
        kind = self.random.choice([p.reduce_sum, p.reduce_sum, p.reduce_max, p.reduce_min])
        keepdims = self.random.random() < 0.6
        result = self.emit(kind, x, axes=axes, keepdims=keepdims)
        if kind is p.reduce_sum and self.random.random() < 0.7:
            count = math.prod(x.shape[axis] for axis in axes)
            result = self.emit(p.divide, result, self.number(math.sqrt(count)))
        return (
            self.emit(p.subtract, x, result) if keepdims and self.random.random() < 0.6 else result
        )

    def running(self, x):
        return self.emit(p.cumsum, self.emit(p.multiply, x, self.number(0.25)), axis=self.axis(x))

    def transpose(self, x):
        order = tuple(self.random.sample(range(len(x.shape)), len(x.shape)))
        return self.emit(p.transpose, x, permutation=order)

    def reshape(self, x):
        left, shape = x.type.size, []
        for _ in range(self.random.randrange(4)):
            natural = [size for size in x.shape if left % size == 0]
            divisors = [size for size in range(1, min(left, 70) + 1) if left % size == 0]
            shape.append(self.random.choice(natural * 5 + divisors))
            left //= shape[-1]
        return self.emit(p.reshape, x, shape=(*shape, left))

    def broadcast(self, x):
        shape = [self.random.choice(SIZES[:6]) if size == 1 else size for size in (1, *x.shape)]
        return self.emit(p.broadcast, x, shape=tuple(shape[-4:]))

    def window(self, shape):
        ranges = []
        for size in shape:
            start = self.random.choice([0, 0, 1, 2, size // 2]) % size
            stop = max(size - self.random.choice([0, 0, 1, 2, size // 3]), start + 1)
            ranges.append(range(start, stop)[:: self.random.choice([1] * 8 + [2, 5, -1, -3])])
        starts, steps = (tuple(getattr(r, name) for r in ranges) for name in ("start", "step"))
        return {"starts": starts, "steps": steps}, tuple(map(len, ranges))

    def slice(self, x):
        attrs, sizes = self.window(x.shape)
        return self.emit(p.slice, x, sizes=sizes, **attrs)

    def stencil(self, x):
        sizes = tuple(max(size - 2, 1) for size in x.shape)
        parts = []
        for _ in range(2):
            starts = tuple(
                self.random.randint(0, n - m) for n, m in zip(x.shape, sizes, strict=True)
            )
            parts.append(self.emit(p.slice, x, starts=starts, sizes=sizes, steps=(1,) * len(sizes)))
        return self.emit(p.subtract, *parts)

    def update(self, x):
        attrs, sizes = self.window(x.shape)
        piece = self.like(sizes)
        if self.random.random() < 0.4:
            starts = self.random.choice(
                [attrs, {"starts": (0,) * len(sizes), "steps": (1,) * len(sizes)}]
            )
            piece = self.emit(p.add, piece, self.emit(p.slice, x, sizes=sizes, **starts))
        return self.emit(p.update_slice, x, piece, **attrs)

    def pad(self, x):
        starts = tuple(self.random.choice([0, 1, 3]) for _ in x.shape)
        shape = tuple(
            n + at + self.random.choice([0, 1]) for n, at in zip(x.shape, starts, strict=True)
        )
        zeros = self.emit(p.broadcast, self.number(0), shape=shape)
        return self.emit(p.update_slice, zeros, x, starts=starts, steps=(1,) * len(shape))

    def concatenate(self, x):
        axis, pieces = self.axis(x), [x]
        for _ in range(self.random.randint(1, 2)):
            size = self.random.choice([x.shape[axis], 1, 5])
            pieces.append(self.like((*x.shape[:axis], size, *x.shape[axis + 1 :])))
        self.random.shuffle(pieces)
        return self.emit(p.concatenate, *pieces, axis=axis)

    def index(self, x):
        axis = self.axis(x)
        shape = self.random.choice([(), (3,), (19,), (2, 5)])
        count = self.random.choice([1, 1, 2])
        indices = [self.indices(shape, size) for size in x.shape[axis : axis + count]]
        taken = self.emit(p.gather, x, *indices, axis=axis)
        if self.random.random() < 0.5:
            return taken
        updates = self.random.choice([self.like(taken.shape), self.emit(p.tanh, taken)])
        accumulate = self.random.random() < 0.5
        return self.emit(p.scatter, x, updates, *indices, axis=axis, accumulate=accumulate)

    def matmul(self, x):
        if len(x.shape) < 2:
            x = self.emit(p.reshape, x, shape=(1, *x.shape))
        batch = self.random.choice([(), x.shape[:-2]])
        size, flipped = self.random.choice(SIZES), self.random.random() < 0.3
        on_right = self.random.random() < 0.75
        depth = x.shape[-1 if on_right else -2]
        other = self.like((*batch, *((depth, size) if on_right != flipped else (size, depth))))
        if flipped:
            order = (*range(len(batch)), len(batch) + 1, len(batch))
            other = self.emit(p.transpose, other, permutation=order)
        product = self.emit(p.matmul, *((x, other) if on_right else (other, x)))
        return self.emit(p.divide, product, self.number(math.sqrt(depth)))

    def _same_shapes(self, arguments, carried):
        """A region that turns `carried` of its arguments into new values of the same types."""
        inner = Generator(self.random.getrandbits(32), self.dtype, self.depth + 1)
        given = [inner.region.add_argument(value.type) for value in arguments]
        inner.values = [value for value in given if value.dtype == self.dtype]
        inner.grow(self.random.randint(0, 4))
        for value in given[carried]:
            fitting = [each for each in inner.values if each.type == value.type]
            inner.region.results.append(inner.random.choice(fitting + fitting[-1:] * 2))
        return inner

    def control(self, x):
        operands = [x, self.like(x.shape), self.random.choice(self.values)]
        if self.random.random() < 0.5:
            regions = tuple(self._same_shapes(operands, slice(2)).region for _ in range(2))
            flag = self.fresh(np.array(self.random.random() < 0.5))
            op = self.region.append(p.cond, [flag, *operands], {"regions": regions})
        else:
            body = self._same_shapes(operands, slice(2))
            body.region.results.append(body.random.choice(body.values))
            length = self.random.randint(0, 3)
            attrs = {"length": length, "carried": 2, "scanned": 0, "reverse": length == 2}
            op = self.region.append(p.scan, operands, {"regions": (body.region,), **attrs})
        self.values += [result for result in op.results[1:] if result.type.size]
        return op.results[0]

    def grow(self, count):
        steps = [self.unary, self.binary, self.reduce, self.matmul] * 2 + [
            *(self.mask, self.running, self.transpose, self.reshape, self.broadcast, self.slice),
            *(self.stencil, self.update, self.pad, self.concatenate, self.index),
        ]
        steps += [self.control] * (self.depth < 2)
        for _ in range(count):
            fitting = [x for x in self.values if x.shape and x.type.size <= MOST_ELEMENTS]
            fitting = [x for x in fitting if len(x.shape) <= 4]
            if fitting:
                x = fitting[-1] if self.random.random() < 0.7 else self.random.choice(fitting)
                self.values.append(self.random.choice(steps)(x))


def random_program(seed):
    """A function, which may update some arguments, and arguments for it."""
    generator = Generator(seed)
    choose = generator.random
    shape = [choose.choice(SIZES) for _ in range(choose.choice([1, 2, 2, 2, 3, 3]))]
    while math.prod(shape) > MOST_ELEMENTS:
        shape.pop()
    generator.values.append(generator.data(tuple(shape)))
    generator.grow(choose.randint(2, 10))
    region, values = generator.region, generator.values
    region.results = [values[-1], *choose.sample(values, choose.choice([0, 0, 1, 2]))]
    updates = []
    for position, argument in enumerate(region.arguments):
        fitting = [value for value in values if value.type == argument.type]
        if fitting and choose.random() < 0.4:
            updates.append(position)
            region.results.append(choose.choice(fitting + fitting[-1:]))
    return Function(f"random{seed}", region, tuple(updates)), generator.arrays
