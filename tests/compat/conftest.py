import pytest

import lamina as lm
from lamina.compat import as_mindspore


@pytest.fixture
def ms():
    """The module `mindspore`, as `lamina run` provides it."""
    with as_mindspore():
        import mindspore

        yield mindspore
    lm.set_context(mode=lm.PYNATIVE_MODE)
