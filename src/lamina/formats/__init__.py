"""Model and checkpoint files. Every model format is read into the one IR."""
