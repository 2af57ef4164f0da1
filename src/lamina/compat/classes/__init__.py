"""Objects that hold settings or user functions. `jit` watches this code as it does a layer."""
