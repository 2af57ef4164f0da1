"""Turns a function into GE's nodes, and those into a ModelDef."""
