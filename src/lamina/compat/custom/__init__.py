"""Operators that a script defines: their registration, and the call of their kernels."""
