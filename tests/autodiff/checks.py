"""Finite differences, and sample operands for the primitives."""

import numpy as np

import lamina as lm
from lamina import primitives
from lamina.core.dispatch import bind_all
from lamina.core.storage import detached, read
from lamina.core.tensor import as_tensor, wrap
from lamina.ir import TensorType
from lamina.ir.interpreter import run_region
from lamina.transforms import trees
from lamina.transforms.staging import stage

# Where a primitive is smooth and finite. The rest take any value.
DOMAINS = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "power"], (0.3, 2.0)),
    **dict.fromkeys(["arcsin", "arccos", "arctanh", "tan"], (-0.8, 0.8)),
    "arccosh": (1.3, 3.0),
}


def random(rng, shape, dtype=np.float64, domain=None):
    """Values that stay clear of zero, unless `domain` says otherwise."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(0, 5, shape).astype(dtype)
    values = rng.uniform(*domain, shape) if domain else rng.uniform(0.4, 1.6, shape)
    values = values * (1 if domain else rng.choice([-1, 1], shape))
    if dtype.kind == "c":
        values = values + 1j * rng.uniform(0.2, 0.7, shape)
    return np.asarray(values, dtype)


def operands_of(primitive, sample, dtype, rng):
    """Arrays for a sample's operands."""
    domain = DOMAINS.get(primitive.name)
    return [
        each if isinstance(each, np.ndarray) else random(rng, each, dtype, domain)
        for each in sample.operands
    ]


def bound(primitive, *operands, **attrs):
    """A primitive's results, as a tuple of Tensors."""
    raws = [read(as_tensor(operand)) for operand in operands]
    return tuple(wrap(detached(raw)) for raw in bind_all(primitive, *raws, **attrs))


def types_of(values):
    return [TensorType(value.shape, value.dtype) for value in map(as_tensor, values)]


def cond(flag, then, otherwise, *operands):
    regions = tuple(stage(branch, types_of(operands)) for branch in (then, otherwise))
    return bound(primitives.cond, flag, *operands, regions=regions)


def while_loop(test, body, *operands):
    types = types_of(operands)
    regions = (stage(lambda *state: [test(*state)], types), stage(body, types))
    return bound(primitives.while_loop, *operands, regions=regions)


def scan(body, carry, stacks, fixed=(), reverse=False):
    rows = [type._replace(shape=type.shape[1:]) for type in types_of(stacks)]
    region = stage(body, [*types_of(carry), *rows, *types_of(fixed)])
    counts = {"length": stacks[0].shape[0], "carried": len(carry), "scanned": len(stacks)}
    operands = (*carry, *stacks, *fixed)
    return bound(primitives.scan, *operands, regions=(region,), reverse=reverse, **counts)


def logged(log, *operands):
    """A host call that appends the operands' values to `log`."""

    def append(*arrays):
        log.append(tuple(array.tolist() for array in arrays))
        return ()

    bound(primitives.host_call, *operands, function=append, types=())


def arrays(values):
    return [np.asarray(each) for each in (values if isinstance(values, tuple | list) else [values])]


def assert_close(found, expected, tolerance=1e-9):
    for a, b in zip(arrays(found), arrays(expected), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a.astype(complex), b.astype(complex), tolerance, tolerance)


def difference(function, inputs, directions, step=1e-6):
    """The derivative along `directions`, by central differences."""
    ahead, behind = (
        arrays(
            function(
                *[lm.Tensor(x + sign * step * d) for x, d in zip(inputs, directions, strict=True)]
            )
        )
        for sign in (1, -1)
    )
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def inner(left, right):
    return sum(np.vdot(a, b).real for a, b in zip(arrays(left), arrays(right), strict=True))


def check_derivatives(function, inputs, order=1, seed=0, tolerance=2e-6):
    """Compare both modes with finite differences; for higher orders, each mode over each mode."""
    rng = np.random.default_rng(seed)
    inputs = arrays(inputs)
    directions = [random(rng, x.shape, x.dtype) for x in inputs]
    expected = difference(function, inputs, directions)
    out, tangent = lm.jvp(function, inputs, directions)
    assert_close(out, function(*map(lm.Tensor, inputs)))
    assert_close(tangent, expected, tolerance)
    assert [x.dtype for x in arrays(tangent)] == [x.dtype for x in arrays(out)]

    seeds = [random(rng, y.shape, y.dtype) for y in arrays(out)]
    gradients = arrays(lm.vjp(function, *inputs)[1](*seeds))
    assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in inputs]
    size = 1 + sum(np.abs(each).sum() for each in expected)
    assert abs(inner(gradients, directions) - inner(seeds, expected)) < tolerance * size

    if order > 1:
        count = len(inputs)

        def pushed(*both):
            return lm.jvp(function, both[:count], both[count:])[1]

        def pulled(*both):
            return lm.vjp(function, *both[:count])[1](*both[count:])

        check_derivatives(pushed, inputs + directions, order - 1, seed + 1, 10 * tolerance)
        check_derivatives(pulled, inputs + seeds, order - 1, seed + 1, 10 * tolerance)


def traced(function, *inputs):
    """The region of a function of tensors."""
    return stage(lambda *xs: trees.flatten(function(*xs))[0], types_of(inputs))


def interpreted(function):
    """The function, traced to a region and run by the interpreter."""

    def run(*inputs):
        with np.errstate(all="ignore"):
            return run_region(traced(function, *inputs), arrays(inputs))

    return run
