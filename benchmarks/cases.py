"""Every piece of work that is measured, by name, with each engine's job for it."""

import runpy
from functools import cache, partial

import eager
from models import files
from programs import PROGRAMS
from timing import Case, Job, Worker
from worker import ROOT


def _program_jobs(program):
    jobs = {
        "lamina": Job("engines:with_lamina", (program,)),
        "jax": Job("engines:with_jax", (program,)),
        "torch": Job("engines:with_torch", (program,)),
        "torch.compile": Job("engines:with_torch", (program, True)),
    }
    return (
        jobs if program.differentiated else jobs | {"numpy": Job("engines:with_numpy", (program,))}
    )


def _eager_jobs(name):
    return {engine: Job(f"eager:with_{engine}", (name,)) for engine in ("lamina", "numpy")}


def _onnx_jobs(path, inputs, in_jax):
    return {
        "lamina": Job("models.with_lamina:onnx_model", (path, inputs)),
        "jax": in_jax,
        "onnxruntime": Job("models.with_onnxruntime:onnx_model", (path, inputs)),
    }


def _resnet18_jobs():
    arguments = (files.resnet18_weights(), files.image())
    return {e: Job(f"models.with_{e}:resnet18", arguments) for e in ("lamina", "jax", "torch")}


def _resnet18_onnx_jobs():
    path = str(files.scratch() / "resnet18.onnx")
    with Worker("torch") as exporter:
        exporter.ask("evaluate", Job("onnx_import.networks:export_resnet18", (path,)))
    return _onnx_jobs(path, [files.image()], _resnet18_jobs()["jax"])


def _minilm_jobs(length):
    inputs = files.sentence(length)
    in_jax = Job("models.with_jax:minilm", (files.minilm_weights(), inputs))
    return _onnx_jobs(files.minilm_onnx(), inputs, in_jax)


def _decoding_jobs():
    arguments = (files.gpt2_folder(), files.gpt2_tokens())
    return {e: Job(f"models.with_{e}:decoding", arguments) for e in ("lamina", "jax", "torch")}


def _training_jobs(name):
    with Worker("lamina") as maker:
        start = maker.ask("evaluate", Job("training.with_lamina:starting_point", (name,)))
    return {e: Job(f"training.with_{e}:{name}", start) for e in ("lamina", "jax", "torch")}


def _operator(name, shapes):
    jobs = {
        "Custom operator": Job("operators:by_hand", (name,)),
        "Compiler": Job("operators:by_compiler", (name,)),
    }
    about = ", ".join("x".join(map(str, shape)) for shape in shapes)
    return Case(f"custom_{name}", about, lambda: jobs)


def _model(name, about, jobs, *arguments):
    return Case(name, about, cache(partial(jobs, *arguments)))


def _training(name, about):
    # The later losses show that the gradients and the update agree too.
    return Case(name, about, cache(partial(_training_jobs, name)), checked_calls=3)


EAGER = [Case(name, f"`{code}`", partial(_eager_jobs, name)) for name, code in eager.OPS.items()]
ONNX = [
    _model("resnet18_onnx", "ResNet-18, one image of 224x224", _resnet18_onnx_jobs),
    _model("minilm_16", "MiniLM-L6, 16 tokens", _minilm_jobs, 16),
    _model("minilm_128", "MiniLM-L6, 128 tokens", _minilm_jobs, 128),
]
RESNET18 = _model("resnet18", "`examples/resnet18.py`, one image of 224x224", _resnet18_jobs)
DECODING = Case(
    "distilgpt2", f"One token, after {files.PROMPT} in the cache", _decoding_jobs, checked_calls=2
)
TRAINING = [
    _training("convlstm", "2 layers of 32 channels, 10 frames of 32x32, batch 4; Adam"),
    _training("transformer", "The demo's: 2 layers of width 96, 16 rows of 32 tokens; Adam"),
    _training("small_resnet", "3 blocks with batch norm, 32 images of 32x32; momentum"),
]
OPERATORS = [
    _operator(name, shapes)
    for name, (_, _, shapes) in runpy.run_path(ROOT / "examples/custom_ops.py")["CASES"].items()
]
CASES = {
    name: Case(name, program.about, partial(_program_jobs, program))
    for name, program in PROGRAMS.items()
} | {case.name: case for case in [*EAGER, *ONNX, RESNET18, DECODING, *TRAINING, *OPERATORS]}
