"""Upstream MLIR accepts the text of every stage. Debian's package is mlir-19-tools."""

import shutil
import subprocess

import numpy as np
import pytest
from compiler.random_programs import random_program
from stage_checks import cramped_target

from lamina import primitives
from lamina.compiler.pipeline import run_passes
from lamina.ir import Function, Region, dtypes
from lamina.ir.printer import to_mlir

MLIR_OPT = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
pytestmark = pytest.mark.skipif(MLIR_OPT is None, reason="mlir-opt is not installed")


def accept(function):
    command = [MLIR_OPT, "--allow-unregistered-dialect"]
    done = subprocess.run(command, input=to_mlir(function)[0], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", range(25))
def test_every_stage(seed):
    for stage in run_passes(random_program(seed)[0], cramped_target()).values():
        accept(stage)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_constants_of_every_dtype():
    body = Region()
    for dtype in dtypes.ALL:
        for numbers in ([], 1, [[-3, 0.1], [np.nan, -np.inf]]):
            attrs = {"value": np.array(numbers).astype(dtype)}
            body.results += body.append(primitives.constant, [], attrs).results
    accept(Function("constants", body))
