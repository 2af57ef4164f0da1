"""Metrics by MindSpore's names for them."""

from collections.abc import Callable, Mapping
from typing import Any

from lamina.errors import DTypeError
from lamina.nn._training import classification
from lamina.nn._training.checks import choice
from lamina.nn._training.metrics import MAE, MSE, Loss, Metric

_BY_NAME: dict[str, Callable[..., Metric]] = {
    "F1": classification.F1,
    "acc": classification.Accuracy,
    "accuracy": classification.Accuracy,
    "confusion_matrix": classification.ConfusionMatrix,
    "loss": Loss,
    "mae": MAE,
    "mse": MSE,
    "precision": classification.Precision,
    "recall": classification.Recall,
    "top_1_accuracy": classification.Top1CategoricalAccuracy,
    "top_5_accuracy": classification.Top5CategoricalAccuracy,
    "topk": classification.TopKCategoricalAccuracy,
}


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Metric:
    """A new metric of the kind that has this name."""
    return _BY_NAME[choice(name, "a metric's name", tuple(_BY_NAME))](*args, **kwargs)


def get_metrics(metrics: Any) -> dict[str, Metric]:
    """The metrics by name, from a set or list of names or from a dict of Metrics."""
    if metrics is None:
        return {}
    if isinstance(metrics, set | frozenset | list | tuple):
        return {name: get_metric_fn(name) for name in sorted(metrics, key=str)}
    if isinstance(metrics, Mapping) and all(isinstance(x, Metric) for x in metrics.values()):
        return dict(metrics)
    raise DTypeError(
        f"metrics needs a set of names or a dict of Metrics, got {metrics!r}",
        'pass {"accuracy"} or {"accuracy": nn.Accuracy()}, for example',
    )
