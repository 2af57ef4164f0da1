import pytest

import lamina as lm
from lamina.compat import as_mindspore
from lamina.compat.tik.chips import Selection


@pytest.fixture
def ms():
    """The module `mindspore`, with `tbe` and `te` beside it."""
    chip = Selection.chip
    with as_mindspore():
        import mindspore

        yield mindspore
    Selection.chip = chip
    lm.set_context(mode=lm.PYNATIVE_MODE)
