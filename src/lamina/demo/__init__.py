"""What `lamina demo` runs: a character-level transformer, written with the public API alone."""
