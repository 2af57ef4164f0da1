"""The section that measures a training step's memory."""

import sys

from cases import TRAINING
from tables import Table
from timing import Job, Worker, check

from sections.session import compared

ENGINES = ("lamina", "torch")
MEBIBYTE = 2**20


def training_memory(session):
    method = (
        "MiB, in a new process: the peak resident memory over steps two to four, less what the "
        "process held before it built the model, with its libraries loaded by a toy step. That "
        "counts weights, optimizer state, activations, code, and whatever the compiler or the "
        "allocator keeps. The peak of the whole process adds the libraries, compiling and step one."
    )
    table = Table("Peak memory of a training step", method, 1.0)
    if sys.platform != "linux":
        print(f"{table.title}: left out, since it is read from Linux's /proc.")
        return table
    for case in session.chosen(TRAINING if "torch" in session.peers else []):
        grown, whole, results = {}, {}, {}
        for engine in ENGINES:
            with Worker(engine) as worker:
                worker.ask("evaluate", Job(f"training.with_{engine}:load_libraries"))
                before = worker.ask("resident")
                _, results[engine] = worker.ask("prepare", case.jobs()[engine])
                during, whole[engine] = worker.ask("peaks")
            grown[engine] = (during - before) / MEBIBYTE
        check(case.name, results)
        row = compared(case, grown)
        row.figures["Lamina's process"] = whole["lamina"] / MEBIBYTE
        row.figures["PyTorch's process"] = whole["torch"] / MEBIBYTE
        table.rows.append(row)
    return table
