"""Seeded random programs: every stage and the native code equal the interpreted graph."""

import random
from contextlib import contextmanager
from unittest import mock

from compiler.random_programs import random_program
from hypothesis import given, settings
from hypothesis import strategies as st
from stage_checks import avx2_target, check_stages, cramped_target, host_target, wide_target

from lamina.compiler.groups.search import Tiling, TilingSearch
from lamina.compiler.pipeline import run_passes
from lamina.targets.cpu.machine import machine_for
from lamina.targets.cpu.program import write_program
from lamina.targets.cpu.runtime.loader import assembly
from lamina.targets.cpu.target import CpuTarget

SEEDS = st.integers(0, 2**32 - 1)
TOLERANCE = 1e-4


@contextmanager
def arbitrary_tilings(seed):
    """Any merge and any cut must be right, not only those that the cost model happens to like."""
    choose = random.Random(seed)

    def search(self, group, may_split_sums):
        usable = [
            (at, choose.randint(max(each.units // 6, 1), each.units - 1))
            for at, each in enumerate(group.dimensions)
            if may_split_sums or not each.splits_sum
        ]
        cuts = choose.sample(usable, min(len(usable), choose.choice([1, 1, 2])))
        return Tiling(tuple(cuts), choose.random() < 0.5, choose.uniform(1, 2.5))

    with mock.patch.object(TilingSearch, "_search", search):
        yield


@settings(max_examples=60)
@given(SEEDS)
def test_on_the_host(seed):
    check_stages(*random_program(seed), host_target(), TOLERANCE)


@settings(max_examples=40)
@given(SEEDS)
def test_with_avx2_forced(seed):
    check_stages(*random_program(seed + 1), avx2_target(), TOLERANCE)


@settings(max_examples=40)
@given(SEEDS)
def test_with_sixteen_lanes(seed):
    check_stages(*random_program(seed + 2), wide_target(), TOLERANCE)


@settings(max_examples=30)
@given(SEEDS)
def test_with_little_local_memory(seed):
    check_stages(*random_program(seed + 3), cramped_target(), TOLERANCE)


@settings(max_examples=80)
@given(SEEDS)
def test_under_any_tiling(seed):
    with arbitrary_tilings(seed):
        check_stages(*random_program(seed + 4), host_target(), TOLERANCE)


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([("neon", "aarch64"), ("avx512", "x86_64")]))
def test_other_processors_compile(seed, kind):
    isa, architecture = kind
    target = CpuTarget(machine_for(isa))
    planned = run_passes(random_program(seed)[0], target)["planned"]
    assert target.machine.triple.startswith(architecture)
    assert "main:" in assembly(write_program(planned, target.machine).text, target.machine)
