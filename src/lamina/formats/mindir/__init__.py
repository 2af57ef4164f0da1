"""MindIR, the format of MindSpore's `export`."""
