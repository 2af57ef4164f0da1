"""Work grows in step with the program. It is counted in calls, which no clock disturbs."""

import cProfile
from pathlib import Path

import numpy as np
import pytest
from ir import large_programs
from ir.large_programs import SHAPES, large_program
from stage_checks import fixed_target

from lamina.compiler.pipeline import passes_for, run_passes
from lamina.formats.mlir import from_text
from lamina.ir.interpreter import run
from lamina.ir.printer import to_mlir
from lamina.ir.verifier import verify

X = np.eye(4, dtype=np.float32)


def calls_in_each_step(function):
    counts = {}

    def counted(name, step, *arguments):
        profile = cProfile.Profile()
        result = profile.runcall(step, *arguments)
        counts[name] = sum(entry.callcount for entry in profile.getstats())
        return result

    counted("reading", from_text, *counted("printing", to_mlir, function), Path("large.mlir"))
    counted("verifying", verify, function)
    counted("interpreting", run, function, [X])
    for name, rewrite in passes_for(fixed_target()).items():
        function = counted(name, rewrite, function)
    counted("interpreting the plan", run, function, [X])
    return counts


@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_ops_take_about_four_times_the_calls(shape):
    # A concatenation joins no group once it has more than 160 operands.
    least = 330 if shape is large_programs.fan_in else 120
    small, large = (calls_in_each_step(large_program(shape, n)) for n in (least, 4 * least))
    # Quadratic work would give 16. Where groups happen to end moves the figure a little.
    assert [step for step in small if large[step] > 7 * small[step]] == []


@pytest.mark.parametrize("shape", [large_programs.chain, large_programs.views])
def test_a_chain_longer_than_pythons_stack(shape):
    function = large_program(shape, 2400)
    planned = run_passes(function, fixed_target())["planned"]
    np.testing.assert_allclose(run(planned, [X]), run(function, [X]), atol=1e-5)
