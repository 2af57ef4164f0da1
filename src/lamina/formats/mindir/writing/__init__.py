"""Turns a function into MindSpore's operators, and those into a file."""
