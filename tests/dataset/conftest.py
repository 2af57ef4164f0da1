import pytest

import lamina as lm
from lamina.dataset import config


@pytest.fixture(autouse=True)
def default_settings():
    lm.set_seed(0)
    yield
    config.set_prefetch_size(16)
    config.set_num_parallel_workers(1)
    lm.set_seed(1234)
    config.get_seed()  # Notices that a seed of the datasets' own no longer holds.
