"""Cells that join a network to its loss, its gradients and its optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina.communication import get_group_size
from lamina.context import get_auto_parallel_context
from lamina.core.parameter import ParameterTuple
from lamina.core.tensor import Tensor
from lamina.errors import DTypeError, OutOfRangeError
from lamina.ir import dtypes
from lamina.nn._cell import Cell, check_cell
from lamina.nn._training.checks import positive
from lamina.nn._training.optimizer import Gradients, Optimizer, explain_last_rate
from lamina.nn._training.reducer import DistributedGradReducer, broadcast_if_asked, is_data_parallel
from lamina.ops._gradient import GradOperation
from lamina.transforms import trees
from lamina.transforms.autodiff.gradient import value_and_grad
from lamina.transforms.control_flow import traceable
from lamina.transforms.jit.function import check_callable

_Function = Callable[..., Any]


def halves_as_float32(nest: Any) -> Any:
    """The same nest, with float16 and bfloat16 tensors in float32."""

    def converted(leaf: Any) -> Any:
        is_half = isinstance(leaf, Tensor) and leaf.dtype in dtypes.HALVES
        return leaf.astype(dtypes.FLOAT32) if is_half else leaf

    return trees.map_leaves(converted, nest)


def _check_function(function: Any, name: str) -> None:
    check_callable(function, name)
    if isinstance(function, type):
        check_cell(function, name)


class Float32Results(Cell):
    """A network in mixed precision, whose results are float32 again."""

    def __init__(self, backbone: Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return halves_as_float32(self._backbone(*args, **kwargs))


class WithLossCell(Cell):
    """Takes data and labels, and gives `loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: _Function, loss_fn: _Function) -> None:
        super().__init__(auto_prefix=False)
        _check_function(backbone, "WithLossCell")
        _check_function(loss_fn, "loss_fn")
        self._backbone, self._loss_fn = backbone, loss_fn

    @property
    def backbone_network(self) -> _Function:
        return self._backbone

    def construct(self, data: Any, label: Any) -> Any:
        return traceable(self._loss_fn)(traceable(self._backbone)(data), label)


class WithEvalCell(Cell):
    """Takes data and labels, and gives the loss, the network's output and the labels."""

    def __init__(self, network: _Function, loss_fn: _Function, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        _check_function(network, "WithEvalCell")
        _check_function(loss_fn, "loss_fn")
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        outputs = traceable(self._network)(data)
        if self.add_cast_fp32:
            outputs, label = halves_as_float32((outputs, label))
        return traceable(self._loss_fn)(outputs, label), outputs, label


def _unreduced(gradients: Gradients) -> Gradients:
    return gradients


class TrainOneStepCell(Cell):
    """Runs a network that gives a loss, updates its weights, and returns the loss from before.

    `sens` multiplies the gradients; an optimizer's `loss_scale` divides them again. With
    `return_grad`, the result is the loss and a dict of the gradients by name.
    """

    def __init__(
        self,
        network: Cell,
        optimizer: Optimizer,
        sens: float | None = None,
        return_grad: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        check_callable(network, "TrainOneStepCell")
        if not isinstance(getattr(optimizer, "parameters", None), tuple | list):
            raise DTypeError(
                f"TrainOneStepCell needs an optimizer, got {type(optimizer).__name__}",
                "pass one such as nn.Adam(net.trainable_params())",
            )
        self.network = network.set_grad() if isinstance(network, Cell) else network
        self.optimizer = optimizer
        self.weights: ParameterTuple = optimizer.parameters
        self.sens = 1.0 if sens is None else positive(sens, "sens")
        self.return_grad = return_grad
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_no_sens = GradOperation(get_by_list=True)
        self.parallel_mode = get_auto_parallel_context("parallel_mode")
        self.reducer_flag = is_data_parallel()
        self.grad_reducer: _Function = _unreduced
        if self.reducer_flag:
            self.mean, self.degree = get_auto_parallel_context("gradients_mean"), get_group_size()
            self.grad_reducer = DistributedGradReducer((), self.mean, self.degree)
            broadcast_if_asked(self.get_parameters())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return Cell.__call__(self, *args, **kwargs)
        except OutOfRangeError as error:
            explain_last_rate(error, self.optimizer)
            raise

    def _loss_and_gradients(self, inputs: Sequence[Any], scale: Any) -> tuple[Any, Gradients]:
        """From one forward pass: the loss, and the gradients of `scale` times the loss."""
        if not isinstance(scale, Tensor) and scale == 1:
            loss, gradients = value_and_grad(self.network, None, self.weights)(*inputs)
            return loss, gradients

        def scaled_loss(*inputs: Any) -> tuple[Any, Any]:
            loss = traceable(self.network)(*inputs)
            return trees.map_leaves(lambda each: each * scale, loss), loss

        (_, loss), gradients = value_and_grad(scaled_loss, None, self.weights, True)(*inputs)
        return loss, gradients

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, self.sens)
        gradients = traceable(self.grad_reducer)(gradients)
        self.optimizer(gradients)
        if self.return_grad:
            return loss, {w.name: g for w, g in zip(self.weights, gradients, strict=True)}
        return loss
