"""The sections of the benchmark. Each measures one target, and returns its table."""

from sections import memory, speed, starting
from sections.session import Session

__all__ = ["SECTIONS", "Session"]

SECTIONS = {
    "standard": speed.standard,
    "awkward": speed.awkward,
    "onnx": speed.onnx,
    "layers": speed.layers,
    "decoding": speed.decoding,
    "training": speed.training,
    "call": speed.call,
    "eager": speed.eager,
    "first": starting.first_calls,
    "start": starting.warm_starts,
    "memory": memory.training_memory,
    "threads": speed.two_threads,
    "operators": speed.custom_operators,
}
