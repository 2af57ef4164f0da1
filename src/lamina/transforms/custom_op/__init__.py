"""Custom operators: kernels in the tile language, and opaque Python callbacks."""
