"""Compares model-zoo networks under real MindSpore and under Lamina. One script serves both:

    .venv-mindspore/bin/python tools/check_zoo.py record MODELS WORK [NAME ...]
    lamina run tools/check_zoo.py compare MODELS WORK [NAME ...]

MODELS is a checkout of mindspore-ai/models, which needs PyYAML, SciPy and easydict. `record` gives
each network random weights, and saves them and its eager outputs in WORK. `compare` loads them and
prints, for eager and graph mode, the largest error as a share of the largest output.
"""

import importlib
import os
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

import mindspore as ms
import numpy as np
from zoo_networks import NETWORKS

TOLERANCE = 1e-3


def build(models, name):
    """Every project calls its package `src`, and may parse the command line as it is imported."""
    folder, module, expression, _ = NETWORKS[name]
    for path in [path for path in sys.modules if path.split(".")[0] in ("src", "model_utils")]:
        del sys.modules[path]
    os.chdir(models / folder)
    sys.path[0], sys.argv[1:] = os.getcwd(), []
    names = vars(importlib.import_module(module)) | {"ms": ms, "settings": SimpleNamespace}
    return eval(expression, names).set_train(False)


def inputs_of(name):
    rng = np.random.default_rng(0)
    return [
        ms.Tensor(rng.integers(0, each[1], each[0], np.int32))
        if isinstance(each[0], tuple)
        else ms.Tensor(rng.standard_normal(each, np.float32))
        for each in NETWORKS[name][3]
    ]


def arrays_of(result):
    if isinstance(result, tuple | list):
        return [array for item in result for array in arrays_of(item)]
    return [result.asnumpy()]


def randomise(network):
    """Initial values hide mistakes: biases are 0, statistics trivial, and signals die out."""
    rng = np.random.default_rng(1)
    for parameter in network.get_parameters():
        shape, dtype = parameter.shape, ms.dtype_to_nptype(parameter.dtype)
        if not np.issubdtype(dtype, np.floating):
            continue
        if parameter.name.endswith(("gamma", "variance")):
            values = rng.uniform(0.7, 1.3, shape)
        else:
            scale = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
            values = rng.standard_normal(shape, np.float32) * scale
        parameter.set_data(ms.Tensor(np.asarray(values, dtype)))


def restore_removed_names():
    """MindSpore 2.10 has lost names that some of the networks use."""

    def resize(size, align_corners=False):
        return lambda x: ms.ops.ResizeBilinearV2(align_corners)(x, tuple(size))

    def layer(x, size=None, scale_factor=None, align_corners=False):
        return resize(size or [side * scale_factor for side in x.shape[2:]], align_corners)(x)

    ms.ops.ResizeBilinear = ms.ops.operations.ResizeBilinear = resize
    ms.nn.ResizeBilinear = lambda: layer
    lookup = ms.nn.layer.EmbeddingLookup
    ms.nn.EmbeddingLookup = lambda *args, vocab_cache_size, **options: lookup(*args, **options)


def record(models, work, name):
    restore_removed_names()
    network = build(models, name)
    randomise(network)
    ms.save_checkpoint(network, str(work / f"{name}.ckpt"))
    np.savez(work / f"{name}.npz", *arrays_of(network(*inputs_of(name))))
    return True, "recorded"


def error_of(got, expected):
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        raise ValueError(f"got {got.dtype} {got.shape}, expected {expected.dtype} {expected.shape}")
    return np.abs(got.astype(float) - expected).max() / np.abs(expected).max()


def compare(models, work, name):
    expected, errors = list(np.load(work / f"{name}.npz").values()), []
    for mode in (ms.PYNATIVE_MODE, ms.GRAPH_MODE):
        ms.set_context(mode=mode)
        network, saved = build(models, name), ms.load_checkpoint(str(work / f"{name}.ckpt"))
        if any(unmatched := ms.load_param_into_net(network, saved)):
            raise ValueError(f"the names of the parameters differ: {unmatched}")
        pairs = zip(arrays_of(network(*inputs_of(name))), expected, strict=True)
        errors.append(np.max([error_of(*pair) for pair in pairs]))
    return np.max(errors) <= TOLERANCE, f"eager {errors[0]:.1e}  graph {errors[1]:.1e}"


def main(action, models, work, *names):
    models, work, passed = Path(models).resolve(), Path(work).resolve(), 0
    work.mkdir(exist_ok=True)
    for name in names or NETWORKS:
        start = time.process_time()
        try:
            is_good, text = {"record": record, "compare": compare}[action](models, work, name)
        except Exception:
            is_good, text = False, traceback.format_exc(limit=-3)
        passed += is_good
        seconds = time.process_time() - start
        print(f"{name:14} {seconds:4.0f} s  {'ok  ' if is_good else 'FAIL'} {text}", flush=True)
    print(f"{passed} of {len(names or NETWORKS)}")
    return passed != len(names or NETWORKS)


if __name__ == "__main__":
    sys.exit(int(main(*sys.argv[1:])))
