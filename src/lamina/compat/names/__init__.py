"""Names that MindSpore programs use and Lamina itself does not have, by namespace."""
