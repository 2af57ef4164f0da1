"""The sections that time a call once it is compiled."""

from cases import CASES, DECODING, EAGER, ONNX, OPERATORS, RESNET18, TRAINING
from programs import AWKWARD, STANDARD, STREAM
from tables import Table
from timing import Case, Job, Worker, prepare, race

from sections.session import compared

PROGRAM_PEERS = ["jax", "torch", "torch.compile", "numpy"]
AGAINST_FASTEST = "Milliseconds for a call, against the fastest peer."
COMPUTE_BOUND = ["matmul", "attention", "mlp_grad", "resnet18_onnx", "minilm_128"]
DECODING_BYTES = 4 * (50257 * 768 + 6 * 12 * 768**2)
"""distilgpt2's matrices, each of which one token reads whole."""
ENOUGH_BANDWIDTH = 0.85


def standard(session):
    rows = session.speed_rows([CASES[name] for name in STANDARD], PROGRAM_PEERS)
    return Table("Standard programs", AGAINST_FASTEST, 0.95, 2.0, rows)


def awkward(session):
    rows = session.speed_rows([CASES[name] for name in AWKWARD], PROGRAM_PEERS)
    return Table("Awkward shapes", AGAINST_FASTEST, 0.9, 1.5, rows)


def onnx(session):
    method = "Milliseconds for a call. Both engines load the same file."
    return Table("ONNX models", method, 1.15, rows=session.speed_rows(ONNX, ["onnxruntime"]))


def layers(session):
    method = (
        "Milliseconds for a call. PyTorch is eager, with channels last and its batch norms folded. "
        "The target is borrowed from the ONNX models."
    )
    return Table(
        "ResNet-18 from layers", method, 1.15, rows=session.speed_rows([RESNET18], ["torch"])
    )


def decoding(session):
    method = (
        "Milliseconds for a token, against the GPT-2 of transformers. The bandwidth is the best at "
        "which Lamina, PyTorch or NumPy multiplies a vector by a matrix as large as the model. A "
        f"row that reads its weights at {ENOUGH_BANDWIDTH:.0%} of that meets the target too."
    )
    table = Table("Decoding", method, 1.5)
    for row in session.speed_rows([DECODING], ["torch"]):
        bandwidth = _bandwidth(session)
        share = DECODING_BYTES / (row.figures["lamina"] * 1e-3) / bandwidth
        figures = row.figures | {"Bandwidth, GB/s": bandwidth / 1e9, "Used, %": 100 * share}
        table.rows.append(row._replace(figures=figures, is_excused=share >= ENOUGH_BANDWIDTH))
    return table


def _bandwidth(session):
    jobs = {e: Job(f"engines:with_{e}", (STREAM,)) for e in ("lamina", "torch", "numpy")}
    with session.workers() as workers:
        prepare(Case("bandwidth", STREAM.about, lambda: jobs), jobs, workers)
        rows, columns = STREAM.shapes[0]
        return 4 * rows * columns / min(race(workers, session.rounds).values())


def training(session):
    method = (
        "Milliseconds for forward, backward and update, against the faster peer. JAX is one jitted "
        "function with donated state. PyTorch is eager, with fused operators and optimizers. Both "
        "have channels last. All start from the same weights, and their first three losses agree."
    )
    return Table("Training steps", method, 1.3, rows=session.speed_rows(TRAINING, ["jax", "torch"]))


def call(session):
    rows = session.speed_rows([CASES["tiny_mlp"]], ["numpy"], unit=1e-6)
    return Table("A small compiled call", "Microseconds for a call.", 4.0, rows=rows)


def eager(session):
    method = "Microseconds for one op on 8x8 arrays. At 0.25x, it takes four times NumPy's time."
    return Table("Small eager ops", method, 0.25, rows=session.speed_rows(EAGER, ["numpy"], 1e-6))


def _between_ours(session, case, jobs, workers):
    prepare(case, jobs, workers)
    return compared(case, {name: 1e3 * t for name, t in race(workers, session.rounds).items()})


def two_threads(session):
    table = Table("Two threads against one", "Lamina's milliseconds for a call.", 1.8)
    if session.threads < 2:
        print("Two threads against one: left out, since this run has one thread.")
        return table
    with (
        Worker("lamina", LAMINA_NUM_THREADS="2") as two,
        Worker("lamina", LAMINA_NUM_THREADS="1") as one,
    ):
        workers = {"Two threads": two, "One thread": one}
        for case in session.chosen(CASES[name] for name in COMPUTE_BOUND):
            jobs = dict.fromkeys(workers, case.jobs()["lamina"])
            table.rows.append(_between_ours(session, case, jobs, workers))
    return table


def custom_operators(session):
    method = (
        "Milliseconds for an operator of `examples/custom_ops.py`, and for what the compiler makes "
        "of the same in plain array code. At 0.77x, the operator takes 1.3 times as long."
    )
    table = Table("Custom operators", method, 0.77)
    with session.workers() as workers:
        for case in session.chosen(OPERATORS):
            table.rows.append(_between_ours(session, case, case.jobs(), workers))
    return table
