"""Which module paths exist, and where the names in each come from.

A namespace shows the `__all__` of each of its sources, and the first to have a name wins. So a new
public name of Lamina's appears by itself, and a new module or group of names is one more row.
"""

_NAMES = "lamina.compat.names"
_TRAIN = (f"{_NAMES}.train", "lamina.train", "lamina.formats.checkpoint")
_CONTEXT = (f"{_NAMES}.context", "lamina.context")
_NN = (
    "lamina.compat.classes.containers",
    "lamina.compat.classes.layers",
    "lamina.compat.classes.training",
    "lamina.nn",
)
_OPS = (
    f"{_NAMES}.functional",
    "lamina.compat.classes.composite",
    "lamina.compat.classes.primitive",
    "lamina.compat.custom.operator",
    "lamina.compat.custom.registration",
    "lamina.compat.operations",
    "lamina.ops",
)

SOURCES: dict[str, tuple[str, ...]] = {
    "mindspore": (f"{_NAMES}.common", f"{_NAMES}.dtype", *_CONTEXT, "lamina", *_TRAIN),
    "amp": ("lamina.train.amp", *_TRAIN),
    "communication": ("lamina.communication",),
    "config": ("lamina.dataset.config",),
    "context": _CONTEXT,
    "dataset": ("lamina.dataset",),
    "dtype": (f"{_NAMES}.dtype",),
    "initializer": (f"{_NAMES}.initializer", "lamina.nn.initializer"),
    "log": (f"{_NAMES}.log",),
    "nn": _NN,
    "numpy": ("lamina.numpy",),
    "ops": _OPS,
    "parallel": (f"{_NAMES}.parallel",),
    "train": (*_TRAIN, "lamina.context", "lamina"),
    "transforms": ("lamina.dataset.transforms",),
    "vision": ("lamina.dataset.vision", "lamina.dataset.transforms"),
    "pil_vision": (f"{_NAMES}.pil_vision", "lamina.dataset.vision", "lamina.dataset.transforms"),
    "absent": (),
    "tbe": (),
    "tbe_checks": ("lamina.compat.tbe.checks",),
    "tbe_platform": ("lamina.compat.tbe.platform",),
    "tik": ("lamina.compat.tik",),
}

# A path, its namespace, and the modules below it that show the same names.
_MODULES = (
    ("mindspore", "mindspore", "_extends common common.api common.parameter common.seed"),
    ("mindspore", "mindspore", "common.tensor version"),
    ("mindspore._c_expression", "absent", ""),
    ("mindspore._checkparam", "absent", ""),
    ("mindspore.amp", "amp", ""),
    ("mindspore.boost", "absent", ""),
    ("mindspore.common.dtype", "dtype", ""),
    ("mindspore.common.initializer", "initializer", ""),
    ("mindspore.communication", "communication", "management"),
    ("mindspore.context", "context", ""),
    ("mindspore.dataset", "dataset", "core engine engine.datasets engine.samplers"),
    ("mindspore.dataset.audio", "absent", ""),
    ("mindspore.dataset.config", "config", ""),
    ("mindspore.dataset.core.config", "config", ""),
    ("mindspore.dataset.engine.config", "config", ""),
    ("mindspore.dataset.text", "absent", "transforms utils"),
    ("mindspore.dataset.transforms", "transforms", "c_transforms py_transforms transforms"),
    ("mindspore.dataset.vision", "vision", "c_transforms transforms utils"),
    ("mindspore.dataset.vision.py_transforms", "pil_vision", ""),
    ("mindspore.dataset.vision.py_transforms_util", "absent", ""),
    ("mindspore.dtype", "dtype", ""),
    ("mindspore.log", "log", ""),
    ("mindspore.mindrecord", "absent", ""),
    ("mindspore.nn", "nn", "cell dynamic_lr learning_rate_schedule loss loss.loss metrics"),
    ("mindspore.nn", "nn", "metrics.metric wrap wrap.cell_wrapper wrap.grad_reducer"),
    ("mindspore.nn", "nn", "wrap.loss_scale"),
    ("mindspore.nn.layer", "nn", "activation basic container conv embedding math normalization"),
    ("mindspore.nn.layer", "nn", "pooling rnns"),
    ("mindspore.nn.layer.quant", "absent", ""),
    ("mindspore.nn.optim", "nn", "ada_grad adam ftrl lamb lars momentum optimizer rmsprop sgd"),
    ("mindspore.nn.probability", "absent", "bijector distribution"),
    ("mindspore.nn.transformer", "absent", "loss transformer"),
    ("mindspore.numpy", "numpy", ""),
    ("mindspore.ops", "ops", "C F P composite function functional op_info_register primitive"),
    ("mindspore.ops.operations", "ops", "_inner_ops array_ops comm_ops math_ops nn_ops"),
    ("mindspore.parallel", "parallel", "_auto_parallel_context _cost_model_context _utils"),
    ("mindspore.parallel._transformer", "absent", "layers loss transformer"),
    ("mindspore.profiler", "absent", "profiling"),
    ("mindspore.train", "train", "dataset_helper loss_scale_manager metrics model serialization"),
    ("mindspore.train", "train", "summary summary.summary_record train_thor"),
    ("mindspore.train.amp", "amp", ""),
    ("mindspore.train.callback", "train", "_callback _checkpoint _loss_monitor _time_monitor"),
    ("mindspore.train.serialization.context", "context", ""),
    ("tbe", "tbe", "common common.utils tvm tvm.topi tvm.topi.cce"),
    ("tbe.common.platform", "tbe_platform", "platform_info"),
    ("tbe.common.register", "tbe_checks", ""),
    ("tbe.common.utils.errormgr", "absent", ""),
    ("tbe.common.utils.para_check", "tbe_checks", ""),
    ("tbe.common.utils.shape_util", "absent", ""),
    ("tbe.dsl", "absent", ""),
    ("tbe.tik", "tik", ""),
    ("tbe.tvm.topi.cce.util", "tbe_checks", ""),
    ("tbe.tvm.topi.generic", "absent", ""),
    ("te", "tbe", "utils"),
    ("te.lang", "absent", "cce"),
    ("te.platform", "tbe_platform", "cce_conf cce_intrin cce_params"),
    ("te.tik", "tik", ""),
    ("te.tvm", "absent", ""),
    ("te.utils.error_manager", "absent", "error_manager_vector"),
    ("te.utils.op_utils", "tbe_checks", ""),
    ("te.utils.para_check", "tbe_checks", ""),
    ("topi", "tbe", "cce"),
    ("topi.cce.util", "tbe_checks", ""),
    ("topi.generic", "absent", ""),
)

NAMESPACE_OF_PATH = {
    path: namespace
    for parent, namespace, children in _MODULES
    for path in (parent, *(f"{parent}.{child}" for child in children.split()))
}
ROOTS = frozenset(path.partition(".")[0] for path in NAMESPACE_OF_PATH)
