"""The passes that take a traced graph to a planned program, for any target."""
