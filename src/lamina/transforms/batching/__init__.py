"""vmap. A batched value keeps its batch along the first axis, whatever the user's axes are."""
