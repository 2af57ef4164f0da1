"""`lamina demo`."""

from typing import Annotated

import typer


def demo(
    steps: Annotated[int, typer.Option(min=1, help="How many training steps to take.")] = 2500,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the weights, batches and sample.")] = 0,
) -> None:
    """Train a small transformer on built-in text, eager beside compiled."""
    from lamina.demo.report import run_demo

    if not run_demo(steps, seed):
        raise typer.Exit(1)
