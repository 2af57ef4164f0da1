"""Transforms of functions: compilation, derivatives, batching and control flow."""
