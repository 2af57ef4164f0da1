"""Shows the tables on the terminal, and writes them as Markdown."""

import platform
import re
import textwrap
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import chart
import rich.table
from rich.console import Console

from lamina.files import replacing
from lamina.targets.cpu.machine import host_machine

NAMES = {
    "lamina": "Lamina",
    "jax": "JAX",
    "torch": "PyTorch",
    "numpy": "NumPy",
    "onnxruntime": "ONNX Runtime",
}


def describe_setting(threads, rounds, peers):
    """The machine, the versions and the rounds, as a sentence."""
    machine, details = host_machine(), Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    used = {"lamina", *(peer.removesuffix(".compile") for peer in peers)}
    versions = ", ".join(f"{name} {version(key)}" for key, name in NAMES.items() if key in used)
    return (
        f"{named[1] if named else platform.machine()} ({machine.cpu}, {machine.isa}). "
        f"Threads: {threads}. Rounds: {rounds}. {versions}."
    )


def _figure(value):
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _ratio(value, is_missed):
    return f"{value:.2f}x" + (" (missed)" if is_missed else "")


def _cells(table):
    """The heading, then the rows."""
    lines = [["Name", "What", *(NAMES.get(each, each) for each in table.columns), "Ratio"]]
    for row in table.rows:
        figures = [_figure(row.figures.get(column)) for column in table.columns]
        lines.append([row.name, row.about, *figures, _ratio(row.ratio, table.is_missed_by(row))])
    if table.mean_target:
        blanks = [""] * (1 + len(table.columns))
        lines.append(["Geometric mean", *blanks, _ratio(table.mean, table.is_mean_missed)])
    return lines


def _summary_cells(tables):
    lines = [["Measure", "Target", "Geometric mean", "Lowest", "Missed"]]
    for table in tables:
        ratios = [f"{each:.2f}x" for each in (table.mean, min(row.ratio for row in table.rows))]
        lines.append([table.title, table.target_text, *ratios, ", ".join(table.misses())])
    return lines


def _print(title, lines):
    grid = rich.table.Table(*lines[0], title=title, title_justify="left")
    for line in lines[1:]:
        grid.add_row(*line)
    Console(width=120, markup=False, highlight=False).print(grid)


def show(table):
    without_descriptions = [[name, *rest] for name, _, *rest in _cells(table)]
    _print(table.title, without_descriptions)
    print(textwrap.fill(f"{table.method} Target: {table.target_text}.", 100), "\n", flush=True)


def show_summary(tables):
    _print("Summary", _summary_cells(tables))
    print(f"Targets met: {sum(not table.misses() for table in tables)} of {len(tables)}.")


def _markdown(lines):
    heading, *rows = ["| " + " | ".join(line) + " |" for line in lines]
    return "\n".join([heading, "|" + "---|" * len(lines[0]), *rows])


def write_markdown(path, setting, tables, failures):
    """Sections of the second level, to go into a page as they are, and the chart that they show."""
    picture = path.with_suffix(".svg")
    blocks = [
        "## Results",
        textwrap.fill(f"{setting} A ratio above 1 is in Lamina's favour.", 100),
        f"![Each ratio, beside its target]({quote(picture.name)})",
        _markdown(_summary_cells(tables)),
        *(f"Failed: {failure}." for failure in failures),
    ]
    for table in tables:
        method = textwrap.fill(f"{table.method} Target: {table.target_text}.", 100)
        lines = _cells(table)
        for line in lines[1 : 1 + len(table.rows)]:
            line[0] = f"`{line[0]}`"
        blocks += [f"## {table.title}", method, _markdown(lines)]
    for file, text in [(picture, chart.draw(tables)), (path, "\n\n".join(blocks) + "\n")]:
        with replacing(file) as partial:
            partial.write_text(text, "utf-8")
