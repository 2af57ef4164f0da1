"""Runs a test in both modes."""

import pytest

from lamina import context


@pytest.fixture(params=[context.PYNATIVE_MODE, context.GRAPH_MODE], ids=["eager", "graph"])
def both_modes(request):
    context.set_context(mode=request.param)
    yield
    context.set_context(mode=context.PYNATIVE_MODE)


@pytest.fixture
def graph_mode():
    context.set_context(mode=context.GRAPH_MODE)
    yield
    context.set_context(mode=context.PYNATIVE_MODE)


@pytest.fixture
def compiled_names(monkeypatch):
    """The name of each function that goes to the compiler."""
    from lamina.core import kernels

    names, compile_function = [], kernels.compile_function
    monkeypatch.setattr(
        kernels,
        "compile_function",
        lambda function, *rest: names.append(function.name) or compile_function(function, *rest),
    )
    return names
