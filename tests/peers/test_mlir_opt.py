"""Upstream MLIR accepts every stage, and we read what it prints. Debian has it in mlir-19-tools."""

import shutil
import subprocess
from pathlib import Path

import pytest
from compiler.random_programs import random_program
from ir.test_reading import named_program
from ir.varied_programs import awkward_constants, every_sample, varied_programs
from stage_checks import cramped_target

from lamina.compiler.pipeline import run_passes
from lamina.formats import mlir
from lamina.ir.printer import to_mlir

MLIR_OPT = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
pytestmark = pytest.mark.skipif(MLIR_OPT is None, reason="mlir-opt is not installed")


def reprinted(text, *options):
    command = [MLIR_OPT, "--allow-unregistered-dialect", *options]
    done = subprocess.run(command, input=text, encoding="utf-8", capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_both_forms(function, stage="graph"):
    text, weights = to_mlir(function, stage)
    canonical = reprinted(text)
    for options in ([], ["--mlir-print-op-generic"]):
        theirs = reprinted(text, "--mlir-print-debuginfo", *options)
        read, found = mlir.from_text(theirs, weights, Path("reprinted.mlir"))
        assert reprinted(to_mlir(read, found)[0]) == canonical


@pytest.mark.parametrize("seed", range(12))
def test_every_stage_of_random_programs(seed):
    for name, stage in run_passes(random_program(seed)[0], cramped_target()).items():
        assert f'lamina.stage = "{name}"' in reprinted(to_mlir(stage, name)[0])


def test_every_stage_reads_back_from_both_forms():
    for graph, _ in varied_programs():
        for name, stage in run_passes(graph, cramped_target()).items():
            check_both_forms(stage, name)


@pytest.mark.parametrize("make", [awkward_constants, every_sample, named_program])
def test_constants_attributes_and_names(make):
    check_both_forms(make())


@pytest.mark.parametrize("options", [[], ["--mlir-print-elementsattrs-with-hex-if-larger=2"]])
def test_constants_keep_their_bits(options):
    function = awkward_constants()
    text, weights = to_mlir(function)
    read, _ = mlir.from_text(reprinted(text, *options), weights, Path("reprinted.mlir"))
    for before, after in zip(function.body.ops, read.body.ops, strict=True):
        assert before.attrs["value"].tobytes() == after.attrs["value"].tobytes()
