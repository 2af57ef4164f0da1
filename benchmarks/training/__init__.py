"""Training steps (forward, backward and update): one module for each engine."""
