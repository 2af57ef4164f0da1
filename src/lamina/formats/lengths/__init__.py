"""Keeps lengths open in a file of any format, though the IR has static shapes."""
