"""Code generators, each behind the `Target` interface."""
