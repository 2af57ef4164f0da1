"""Every case of tests/nn/cases.py under real MindSpore and under Lamina, from the same weights."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from nn import cases

import lamina as lm

# MindSpore 2.10 has no CPU kernel for these, or refuses them. NumPy references test them.
REFUSED = (
    *("nn.AdaptiveAvgPool1d(3)", "nn.AdaptiveMaxPool1d(3)", "nn.PSNR", "nn.SSIM"),
    *("nn.SoftMarginLoss", "nn.TripletMarginLoss", "ops.layer_norm"),
)
# What its CPU kernels get wrong: this gradient is not the slope of the output, and these rows
# do not end up with the norm that was asked for.
WRONG = {"nn.SeLU()": "eval gradient", "nn.ClipByNorm(1)": "eval"}
# Its CPU tanh is a rougher approximation.
ROUGH = ("nn.Tanh()", "nn.Mish()")


def observe(ms, case):
    """Outputs, gradients and Parameters by name, in evaluation and then in training."""
    function, args = cases.build(ms, case)
    parameters, seen = cases.parameters_of(function), {}
    weights = [each for each in parameters.values() if each.requires_grad]
    names = [name for name, each in parameters.items() if each.requires_grad]
    # The later inputs of a loss are labels, for which MindSpore's gradient is often a zero.
    inputs = args[:1] if "Loss" in case[0] or "_loss" in case[0] or "Entropy" in case[0] else args
    positions = [at for at, each in enumerate(inputs) if cases.is_float(each)]

    def total(*floats):
        given = dict(zip(positions, floats, strict=True))
        return cases.weighted_sum(ms, function(*[given.get(at, x) for at, x in enumerate(args)]))

    for phase in ("eval", "train") if "moving_mean" in "".join(parameters) else ("eval",):
        if phase == "train":
            function.set_train()
        outputs = cases.leaves(function(*args))
        seen.update({f"{phase} output {at}": x.asnumpy().copy() for at, x in enumerate(outputs)})
        if any(map(cases.is_float, outputs)) and (positions or weights):
            wanted = tuple(range(len(positions))) or None
            gradients = ms.grad(total, wanted, weights or None)(*[args[at] for at in positions])
            for key, x in zip([*positions, *names], cases.leaves(gradients), strict=True):
                seen[f"{phase} gradient {key}"] = x.asnumpy().copy()
        seen.update({f"{phase} {name}": x.asnumpy().copy() for name, x in parameters.items()})
    seen["order"] = np.array(list(parameters), str)
    return seen


SCRIPT = f"""
import sys
sys.path.insert(0, {str(Path(cases.__file__).parent)!r})
import cases, mindspore, numpy as np

{inspect.getsource(observe)}
mindspore.runtime.launch_blocking()
for at, case in enumerate(cases.CASES):
    try:
        np.savez(f"{{at}}.npz", **observe(mindspore, case))
    except Exception as error:
        np.savez(f"{{at}}.npz", error=repr(error)[:400])
"""


@pytest.fixture(scope="module")
def folder(run_mindspore, tmp_path_factory):
    path = tmp_path_factory.mktemp("layers")
    run_mindspore(SCRIPT, path)
    return path


@pytest.mark.parametrize("at", range(len(cases.CASES)), ids=map(cases.name_of, cases.CASES))
def test_case_matches_mindspore(folder, at):
    theirs, ours = np.load(folder / f"{at}.npz"), observe(lm, cases.CASES[at])
    text = cases.CASES[at][0]
    if any(name in text for name in REFUSED):
        assert "error" in theirs, "MindSpore runs this now: take it out of REFUSED"
        return
    assert "error" not in theirs, str(theirs["error"])
    assert sorted(ours) == sorted(theirs)
    assert ours.pop("order").tolist() == theirs["order"].tolist()
    for key, value in ours.items():
        if text in WRONG and key.startswith(WRONG[text]):
            continue
        tolerance = 1e-3 if text in ROUGH else 1e-4
        np.testing.assert_allclose(value, theirs[key], 2e-4, tolerance, err_msg=key, strict=True)
