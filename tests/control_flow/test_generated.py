"""Random programs: NumPy, eager mode, jit, grad and vmap must agree, or Lamina must refuse.

LAMINA_TEST_PROGRAMS=500 runs more of them.
"""

import os

import numpy as np
import pytest
from control_flow.checks import assert_close, outcome, slope
from control_flow.generator import program_text

import lamina as lm

COUNT = int(os.environ.get("LAMINA_TEST_PROGRAMS", "24"))
# The generator is meant to reach these limits now and then, and no others.
REFUSALS = ("shares memory with a view", "can catch that only")


def load(seed, folder, depth=2):
    path = folder / f"program_{seed}.py"
    path.write_text(program_text(seed, depth))
    names = {}
    exec(compile(path.read_text(), str(path), "exec"), names)
    return names["program"]


def compare(program, seed, jit=lm.jit):
    random = np.random.default_rng(seed)
    cases = [[*random.normal(size=(2, 3)), np.int32(n)] for n in (0, 1, 2, 3, 4)]
    compiled, gradient = jit(program), jit(lm.grad(lambda *given: program(*given).sum()))
    passing = []
    for case in cases:
        expected, arguments = outcome(program, case, np.array)
        if getattr(expected, "__context__", None):
            continue  # A `finally` clause failed too, and compiled code stops at the first error.
        for form in (program, compiled):
            found, after = outcome(form, case)
            assert_close(found, expected, 1e-9)
            assert_close(after, arguments, 1e-9)
        if not isinstance(expected, Exception):
            passing.append((case, expected))
            assert_close(outcome(gradient, case)[0], slope(program, case), 1e-4)
    if passing:
        batch = [np.stack(column) for column in zip(*[case for case, _ in passing], strict=True)]
        rows = np.stack([expected for _, expected in passing])
        assert_close(outcome(lm.vmap(program), batch)[0], rows, 1e-9)


@pytest.mark.parametrize("seed", range(COUNT))
def test_modes_agree(seed, tmp_path):
    try:
        compare(load(seed, tmp_path), seed)
    except lm.errors.TraceError as error:
        assert any(text in error.problem for text in REFUSALS), error
        pytest.skip(error.problem.splitlines()[0])
