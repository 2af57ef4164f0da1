"""From the body of a tile to LLVM: expressions, loop nests, schedules, and their code."""
