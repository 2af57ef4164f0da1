"""Metrics of classifiers. Scores have the classes on axis 1; labels are numbers or one-hot."""

from typing import Any

import numpy as np

from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Array
from lamina.nn._training.checks import choice, count, number, positive
from lamina.nn._training.metrics import Mean, Metric, arrays_of, check_updated

_EVAL_TYPES = ("classification", "multilabel")


def _is_binary(x: Array) -> bool:
    return bool(((x == 0) | (x == 1)).all())


def _scores_and_labels(metric: Metric, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
    """A row of scores and a class number for each sample."""
    scores, labels = arrays_of(metric, inputs, "scores", "labels")
    if scores.ndim > 1 and labels.shape == scores.shape:
        if _is_binary(labels) and (labels.sum(axis=1) == 1).all():
            labels = labels.argmax(axis=1)
    elif labels.ndim == scores.ndim > 1 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if scores.ndim < 2 or labels.shape != (scores.shape[0], *scores.shape[2:]):
        raise ShapeError(
            f"{type(metric).__name__} cannot pair scores of shape {scores.shape} "
            f"with labels of shape {labels.shape}",
            "for scores of shape (samples, classes), give each sample a class or a one-hot row",
        )
    return np.moveaxis(scores, 1, -1).reshape(-1, scores.shape[1]), labels.ravel()


def _label_sets(metric: Metric, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
    """For each sample, a row of the predicted and a row of the true classes."""
    predicted, actual = arrays_of(metric, inputs, "predictions", "labels")
    name = type(metric).__name__
    if predicted.ndim < 2 or predicted.shape != actual.shape:
        raise ShapeError(
            f"a multilabel {name} needs two arrays of shape (samples, classes), "
            f"got {predicted.shape} and {actual.shape}"
        )
    if not (_is_binary(predicted) and _is_binary(actual)):
        raise ArgumentError(f"a multilabel {name} takes only 0 and 1", "apply a threshold first")
    rows = [np.moveaxis(x, 1, -1).reshape(-1, x.shape[1]) == 1 for x in (predicted, actual)]
    return rows[0], rows[1]


def _class_numbers(metric: Metric, labels: Array, classes: int) -> Array:
    outside = labels[(labels < 0) | (labels >= classes)]
    if outside.size:
        raise ArgumentError(
            f"{type(metric).__name__} got class {outside[0]}, but there are {classes} classes",
            "classes count from 0",
        )
    return labels.astype(np.int64).ravel()


def _ratio(part: Array, whole: Array) -> Array:
    """0 where the whole is."""
    ratio: Array = part / np.where(whole == 0, 1, whole)
    return ratio


class Accuracy(Mean):
    """The share of samples whose best score is the label's; if "multilabel", that match whole."""

    def __init__(self, eval_type: str = "classification") -> None:
        self._type = choice(eval_type, "eval_type", _EVAL_TYPES)
        super().__init__()

    def update(self, *inputs: Any) -> None:
        if self._type == "multilabel":
            is_right = np.asarray(np.equal(*_label_sets(self, inputs)).all(axis=1))
        else:
            scores, labels = _scores_and_labels(self, inputs)
            is_right = scores.argmax(axis=1) == labels
        self._add(is_right, is_right.size)


class TopKCategoricalAccuracy(Mean):
    """The share of samples whose label has one of the `k` best scores."""

    def __init__(self, k: int) -> None:
        self.k = count(k, "k")
        super().__init__()

    def update(self, *inputs: Any) -> None:
        scores, labels = _scores_and_labels(self, inputs)
        best = np.argsort(-scores.astype(np.float64), axis=1, kind="stable")[:, : self.k]
        self._add(best == labels[:, None], len(labels))


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """The share of samples whose label has the best score."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """The share of samples whose label has one of the five best scores."""

    def __init__(self) -> None:
        super().__init__(5)


class _FromCounts(Metric):
    """Counts hits, predictions and labels: for each class, or if "multilabel", for each sample."""

    def __init__(self, eval_type: str = "classification") -> None:
        self._type = choice(eval_type, "eval_type", _EVAL_TYPES)
        self.clear()

    def clear(self) -> None:
        self._counts: list[Array] = []

    def update(self, *inputs: Any) -> None:
        if self._type == "multilabel":
            predicted, actual = _label_sets(self, inputs)
            self._counts.append(np.sum([predicted & actual, predicted, actual], axis=2))
            return
        scores, labels = _scores_and_labels(self, inputs)
        classes = scores.shape[1]
        if self._counts and self._counts[0].shape[1] != classes:
            raise ShapeError(
                f"{type(self).__name__} got {classes} classes after {self._counts[0].shape[1]}",
                "call clear between evaluations",
            )
        predicted, actual = scores.argmax(axis=1), _class_numbers(self, labels, classes)
        kinds = actual[predicted == actual], predicted, actual
        counts = np.stack([np.bincount(each, minlength=classes) for each in kinds])
        self._counts = [sum(self._counts, counts)]

    def _weighted(self, of_predicted: float, of_actual: float, average: bool) -> Any:
        """The hits, over a weighted mean of the predictions and the labels."""
        check_updated(self, self._counts)
        hits, predicted, actual = np.concatenate(self._counts, axis=1)
        whole = of_predicted * predicted + of_actual * actual
        ratio = _ratio(hits * (of_predicted + of_actual), whole)
        return ratio.mean() if average else ratio


class Precision(_FromCounts):
    """For each class, the share of its predictions that are right; their mean with `average`."""

    def eval(self, average: bool = False) -> Any:
        return self._weighted(1, 0, average)


class Recall(_FromCounts):
    """For each class, the share of its samples that are found; their mean with `average`."""

    def eval(self, average: bool = False) -> Any:
        return self._weighted(0, 1, average)


class Fbeta(_FromCounts):
    """For each class, the harmonic mean of precision and recall, with recall's weight `beta**2`."""

    def __init__(self, beta: float) -> None:
        self.beta = positive(beta, "beta")
        super().__init__()

    def eval(self, average: bool = False) -> Any:
        return self._weighted(1, self.beta**2, average)


class F1(Fbeta):
    """For each class, the harmonic mean of precision and recall."""

    def __init__(self) -> None:
        super().__init__(1.0)


class ConfusionMatrix(Metric):
    """The samples by true class (rows) and predicted class (columns).

    Predictions are scores, class numbers, or floats that count as class 1 from `threshold` on.
    """

    def __init__(
        self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5
    ) -> None:
        self.num_classes = count(num_classes, "num_classes")
        self.normalize = choice(normalize, "normalize", ("no_norm", "target", "prediction", "all"))
        self.threshold = number(threshold, "threshold", -np.inf)
        self.clear()

    def clear(self) -> None:
        self.confusion_matrix = np.zeros((self.num_classes, self.num_classes))

    def update(self, *inputs: Any) -> None:
        predicted, actual = arrays_of(self, inputs, "predictions", "labels")
        has_scores = self.num_classes > 2 and predicted.shape[1:2] == (self.num_classes,)
        if predicted.shape != actual.shape or (has_scores and predicted.dtype.kind == "f"):
            scores, actual = _scores_and_labels(self, inputs)
            predicted = scores.argmax(axis=1)
        elif predicted.dtype.kind == "f":
            predicted = predicted >= self.threshold
        rows, columns = (_class_numbers(self, x, self.num_classes) for x in (actual, predicted))
        np.add.at(self.confusion_matrix, (rows, columns), 1)

    def eval(self) -> Array:
        matrix = self.confusion_matrix
        check_updated(self, matrix.any())
        if self.normalize == "no_norm":
            return matrix.copy()
        axes = {"target": (1,), "prediction": (0,), "all": (0, 1)}[self.normalize]
        return _ratio(matrix, matrix.sum(axes, keepdims=True))
