"""Imports the `origin`, `top`, `tpu` and `final` files of TPU-MLIR."""
