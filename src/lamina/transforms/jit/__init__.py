"""Compilation of Python functions: tracing, guards on outside state, and the quick call path."""

from lamina.transforms.jit.function import jit, ms_function, recompile_reasons
from lamina.transforms.jit.program import Program, Stage, compile

__all__ = ["Program", "Stage", "compile", "jit", "ms_function", "recompile_reasons"]
