import pytest

from lamina import context


@pytest.fixture(autouse=True)
def default_context():
    yield
    context.set_context(
        mode=context.PYNATIVE_MODE, debug_nans=False, failed_graph_path=None, full_tracebacks=False
    )
