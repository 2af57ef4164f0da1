"""Control flow on tensor values: Python's own statements, and the functions underneath them."""

from lamina.transforms.control_flow.entry import call_compiled, call_traceable, traceable
from lamina.transforms.control_flow.functional import cond, scan, while_loop

__all__ = ["call_compiled", "call_traceable", "cond", "scan", "traceable", "while_loop"]
