"""Inference with trained models: one module for each engine."""
