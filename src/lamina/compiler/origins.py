"""Tells the source lines that were traced in this process from those that a model file names.

A file may name any path, and a page that quotes source lines gets passed around.
"""

from lamina.ir import Function
from lamina.source import Location

_named_by_files: set[Location] = set()


def _locations(function: Function) -> set[Location]:
    bodies = (each.body for each in function.with_callees())
    return {op.location for body in bodies for op in body.walk() if op.location}


def note_loaded(function: Function) -> None:
    """Record that a function came from a file. Its ops may later join a traced program."""
    _named_by_files.update(_locations(function))


def traced_locations(function: Function) -> set[Location]:
    """The places of its ops that no loaded file has named."""
    return _locations(function) - _named_by_files
