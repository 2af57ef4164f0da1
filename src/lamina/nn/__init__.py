"""Cells: the parts that a model is built from."""

from lamina.nn._cell import Cell
from lamina.nn._containers import CellList, SequentialCell

__all__ = ["Cell", "CellList", "SequentialCell"]
