"""Runs the demo and shows what happens."""

import statistics
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import chain, islice
from typing import NamedTuple

import numpy
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

import lamina as lm
from lamina import Tensor
from lamina.demo.model import Sizes, Transformer
from lamina.demo.text import Corpus, help_text
from lamina.demo.training import Trainer, learning_rate, sample

BATCH_ROWS = 16
COMPARED_STEPS = 12
LOSS_TOLERANCE = 1e-3
LOSS_LINES = 10
PROMPT = "The "
SAMPLE_LENGTH = 320
LONGEST_LOSS_BAR = 40

Batch = tuple[Tensor, Tensor, float]
"""Tokens, targets and the learning rate."""


class Step(NamedTuple):
    """What one training step gave and took."""

    loss: float
    seconds: float


def run_demo(steps: int, seed: int) -> bool:
    """Train, sample and report. False if eager and compiled steps give different losses."""
    console = Console(highlight=False)
    generator = numpy.random.default_rng(seed)
    corpus = Corpus(help_text())
    model = Transformer(generator, Sizes(vocabulary=len(corpus.alphabet)))
    weights = sum(each.size for each in model.trainable_params())
    console.print(
        f"[bold]Training a transformer of {weights:,} weights[/], one character at a time,"
    )
    console.print(f"on {len(corpus.tokens):,} characters of Python's help topics.\n")

    batches = _batches(corpus, generator, model.sizes.context, steps)
    first_batches = list(islice(batches, COMPARED_STEPS))
    with console.status("Compiling the training step"):
        start = time.perf_counter()
        compiled_step = lm.compile(Trainer(model).step, *first_batches[0])
        compile_seconds = time.perf_counter() - start
    with console.status("Taking the first steps eagerly, on a copy of the model"):
        eager = list(_timed(Trainer(deepcopy(model)).step, first_batches))
    compiled = _train(console, _timed(compiled_step, chain(first_batches, batches)), steps)

    text = corpus.decode(sample(model, corpus.encode(PROMPT).tolist(), SAMPLE_LENGTH, generator))
    console.print("\n[bold]What it writes now[/]")
    lines = textwrap.fill(text, min(console.width, 80), initial_indent="  ", subsequent_indent="  ")
    console.print(lines, style="green", markup=False, emoji=False)
    _show_times(console, eager, compiled, compile_seconds)
    return _check_losses(console, eager, compiled)


def _batches(
    corpus: Corpus, generator: numpy.random.Generator, length: int, steps: int
) -> Iterator[Batch]:
    for step in range(steps):
        tokens, targets = corpus.batch(generator, BATCH_ROWS, length)
        yield Tensor(tokens), Tensor(targets), learning_rate(step, steps)


def _timed(step: Callable[..., Tensor], batches: Iterable[Batch]) -> Iterator[Step]:
    for batch in batches:
        start = time.perf_counter()
        loss = float(step(*batch))
        yield Step(loss, time.perf_counter() - start)


def _train(console: Console, pending: Iterable[Step], steps: int) -> list[Step]:
    """Take the steps under a progress bar. The lines of the loss chart also serve a pipe."""
    progress = Progress(
        "  training",
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    charted = {1, *(steps * line // LOSS_LINES for line in range(1, LOSS_LINES + 1))}
    done: list[Step] = []
    shown = 0
    console.print("[bold]   step   loss[/]  (mean since the line above)")
    with progress:
        task = progress.add_task("", total=steps)
        for step in pending:
            done.append(step)
            progress.update(task, advance=1, description=f"loss {step.loss:.2f}")
            if len(done) in charted:
                loss = statistics.fmean(each.loss for each in done[shown:])
                bar = "#" * round(LONGEST_LOSS_BAR * min(1, loss / done[0].loss))
                console.print(f"{len(done):7}  {loss:.3f}  [cyan]{bar}[/]")
                shown = len(done)
    return done


def _show_times(
    console: Console, eager: list[Step], compiled: list[Step], compile_seconds: float
) -> None:
    eager_ms, compiled_ms = (
        1000 * statistics.median(step.seconds for step in run) for run in (eager, compiled)
    )
    console.print("\n[bold]Median time of a step[/]  (forward, backward and Adam)")
    console.print(f"  eager     {eager_ms:6.1f} ms")
    console.print(
        f"  compiled  {compiled_ms:6.1f} ms  [bold]{eager_ms / compiled_ms:.1f}x[/] as fast, "
        f"after {compile_seconds:.1f} s to compile"
    )


def _check_losses(console: Console, eager: list[Step], compiled: list[Step]) -> bool:
    pairs = zip(eager, compiled, strict=False)
    gap = numpy.max([abs(first.loss - second.loss) for first, second in pairs])
    agree = bool(gap <= LOSS_TOLERANCE)
    verdict = "agree" if agree else "[bold red]DIFFER[/]"
    console.print(f"  The two losses {verdict} up to step {len(eager)}: largest gap {gap:.1e}.")
    return agree
