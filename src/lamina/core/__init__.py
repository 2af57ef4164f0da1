"""Tensor, Parameter, the one dispatch point, and the context."""
