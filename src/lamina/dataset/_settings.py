"""The values behind `lamina.dataset.config`."""


class Settings:
    """Read when an epoch starts."""

    prefetch_size = 16
    num_parallel_workers = 1
    shared_memory = True
    numa = False
    automatic_workers = False
    watchdog = True
