"""The helpers that TIK operators import from `tbe`, `te` and `topi`."""
