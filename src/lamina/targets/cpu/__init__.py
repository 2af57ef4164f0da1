"""The CPU target: LLVM through llvmlite, with explicit vectors."""
