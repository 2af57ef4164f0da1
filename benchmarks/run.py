"""Times Lamina beside JAX, PyTorch, torch.compile and NumPy. `make bench` runs this.

Each engine has a process of its own. They take turns for several rounds, and an engine scores the
median of its best round. A time counts only if the engine's results agree with the others'.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time

import numpy
from engines import ENGINES
from programs import AWKWARD, PROGRAMS, STANDARD
from rich.console import Console
from rich.table import Table

from lamina.targets.cpu.machine import host_machine
from lamina.targets.cpu.runtime.pool import thread_count

ROUND_SECONDS = 0.15
# Long enough for the previous engine's spinning workers to go to sleep.
PAUSE_SECONDS = 0.15
TOLERANCE = 2e-3
TARGETS = {"geometric mean": 1.0, "matmul": 0.8}


def serve(engine, connection):
    """In an engine's process: a name prepares that program, None times a round, False ends."""
    for name in iter(connection.recv, False):
        if name is not None:
            generator = numpy.random.default_rng(0)
            shapes = PROGRAMS[name].shapes
            arrays = [generator.standard_normal(shape, numpy.float32) for shape in shapes]
            call = ENGINES[engine](PROGRAMS[name], arrays)
        connection.send(call and (first_call(call) if name else one_round(call)))


def first_call(call):
    start = time.perf_counter()
    results = call()
    seconds = time.perf_counter() - start
    return seconds, [numpy.asarray(x) for x in (results if type(results) is tuple else [results])]


def one_round(call):
    """The median time of a call. Quick calls are timed in batches, to hide the clock's own cost."""
    times, batch, deadline = [], 1, time.perf_counter() + ROUND_SECONDS
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        elapsed = time.perf_counter() - start
        times.append(elapsed / batch)
        batch *= 2 if elapsed < 2e-4 else 1
    return statistics.median(times)


def ask(connection, message):
    connection.send(message)
    return connection.recv()


def check(name, results):
    """Compare every engine with the last one, which is NumPy where NumPy can run the program."""
    *_, expected = results.values()
    for engine, arrays in results.items():
        for actual, wanted in zip(arrays, expected, strict=True):
            error = numpy.abs(actual - wanted).max() / numpy.abs(wanted).max()
            if not error <= TOLERANCE:
                sys.exit(f"{engine} is wrong on {name}: relative error {error:.2g}")


def measure(name, connections, rounds):
    """Each engine's time for a call, and for its first call."""
    first = {engine: ask(connection, name) for engine, connection in connections.items()}
    first = {engine: outcome for engine, outcome in first.items() if outcome}
    check(name, {engine: arrays for engine, (_, arrays) in first.items()})
    best = dict.fromkeys(first, float("inf"))
    for _ in range(rounds):
        for engine in first:
            time.sleep(PAUSE_SECONDS)
            best[engine] = min(best[engine], ask(connections[engine], None))
    return best, {engine: seconds for engine, (seconds, _) in first.items()}


def report(title, names, connections, rounds):
    """Print a table, and return Lamina's speed against the fastest peer on each program."""
    table = Table("program", *connections, "speed-up", "first call, s\nlamina / jax", title=title)
    ratios = {}
    for name in names:
        print(f"timing {name}", file=sys.stderr)
        best, first = measure(name, connections, rounds)
        ratios[name] = min(t for engine, t in best.items() if engine != "lamina") / best["lamina"]
        times = [f"{best[engine] * 1e3:.3g}" if engine in best else "" for engine in connections]
        starts = " / ".join(f"{first[each]:.2f}" for each in ("lamina", "jax") if each in first)
        table.add_row(name, *times, f"{ratios[name]:.2f}x", starts)
    ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
    table.add_row("geometric mean", *[""] * len(connections), f"{ratios['geometric mean']:.2f}x")
    Console(width=120).print(table)
    return ratios


def start(engine):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(engine, theirs), daemon=True).start()
    return ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"by default all: {', '.join(PROGRAMS)}")
    parser.add_argument("--peers", nargs="+", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no program named {', '.join(sorted(unknown))}")

    # JAX has no setting for its threads, so all engines get the same cores instead.
    threads = thread_count()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    os.environ |= {"LAMINA_CACHE": "0", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    print(f"{host_machine().cpu}, {host_machine().isa}, {threads} threads")

    connections = {engine: start(engine) for engine in ["lamina", *options.peers]}
    missed = []
    for title, programs in [("Standard programs, ms", STANDARD), ("Awkward shapes, ms", AWKWARD)]:
        names = [name for name in programs if name in options.programs or not options.programs]
        ratios = report(title, names, connections, options.rounds) if names else {}
        if names == list(STANDARD):
            missed = [f"{key} is below {low}x" for key, low in TARGETS.items() if ratios[key] < low]
    for connection in connections.values():
        connection.send(False)
    sys.exit("; ".join(missed) or 0)


if __name__ == "__main__":
    main()
