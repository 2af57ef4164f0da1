"""Turns a function's source into code whose control flow goes through a `Frame`."""
