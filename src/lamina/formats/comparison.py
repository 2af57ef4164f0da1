"""Compares two .npz files as TPU-MLIR's `npz_tool compare` does, without its blind spots."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lamina.compiler.verification.similarity import Difference, chunks, difference, widened
from lamina.files import PathLike
from lamina.formats.arrays import opened
from lamina.ir import Array, dtypes

Tolerance = tuple[float, float]
"""The cosine and the Euclidean similarity that two tensors must exceed."""

_DEFAULT_TOLERANCE = (0.99, 0.99)
_CLOSE_RELATIVE, _CLOSE_ABSOLUTE = 1e-3, 1e-8


class Verdict(NamedTuple):
    passed: bool
    reason: str
    difference: Difference | None = None


def judge(expected: Array, actual: Array, tolerance: Tolerance | None) -> Verdict:
    """Integers must be equal unless a tolerance is given, and int8 even then."""
    if expected.shape != actual.shape:
        return Verdict(False, f"the shapes differ: {actual.shape} against {expected.shape}")
    if not expected.size:
        return Verdict(True, "empty")
    found = difference(expected, actual)
    if any(np.isnan(part).any() for pair in chunks(expected, actual) for part in pair):
        return Verdict(False, "there is NaN", found if found.cosine != 1 else None)
    if found.expected == found.actual:
        return Verdict(True, "equal")
    kinds = {expected.dtype, actual.dtype}
    if kinds == {dtypes.INT8} or (tolerance is None and kinds.isdisjoint(dtypes.INEXACT)):
        return Verdict(False, "the integers differ", found)
    wide_chunks = ((widened(a), widened(b)) for b, a in chunks(expected, actual))
    with np.errstate(all="ignore"):
        if all(np.allclose(a, b, _CLOSE_RELATIVE, _CLOSE_ABSOLUTE) for a, b in wide_chunks):
            return Verdict(True, "close", found)
    return by_similarity(found, tolerance or _DEFAULT_TOLERANCE)


def by_similarity(found: Difference, tolerance: Tolerance) -> Verdict:
    """Whether both measures are above the tolerance."""
    if found.cosine > tolerance[0] and found.euclidean > tolerance[1]:
        return Verdict(True, "similar", found)
    return Verdict(False, f"the similarity is not above {tolerance[0]}, {tolerance[1]}", found)


def compare_files(
    first: PathLike, second: PathLike, tolerance: Tolerance | None, say: Callable[[str], None]
) -> bool:
    """Whether the files have names in common, and agree on all of them. `second` is expected."""
    with opened(first) as actual, opened(second) as expected:
        shared = [name for name in actual if name in expected]
        if not shared:
            say("FAILED: the files have no name in common.")
            say(f"  {first} holds {actual.listing()}\n  {second} holds {expected.listing()}")
            return False
        failures = 0
        for name in shared:
            verdict = judge(expected[name], actual[name], tolerance)
            failures += not verdict.passed
            say(_described(name, verdict))
        unshared = len(actual) + len(expected) - 2 * len(shared)
    note = f" Names in one file only: {unshared}." if unshared else ""
    outcome = "FAILED" if failures else "PASSED"
    say(f"{outcome}: {len(shared) - failures} of {len(shared)} agree.{note}")
    return not failures


def _described(name: str, verdict: Verdict) -> str:
    details = verdict.difference.describe() if verdict.difference else []
    if verdict.passed:
        return ", ".join([f"ok       {name}: {verdict.reason}", *details[1:]])
    return "\n         ".join([f"DIFFERS  {name}: {verdict.reason}", *details])
