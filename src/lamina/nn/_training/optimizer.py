"""The base class of optimizers: learning rates, weight decay, loss scale and groups."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy

from lamina import numpy as np
from lamina.core.dispatch import state
from lamina.core.parameter import Parameter, ParameterTuple
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError
from lamina.ir import dtypes
from lamina.nn._cell import Cell
from lamina.nn._training.checks import positive
from lamina.nn._training.groups import as_decay, as_list, as_rate, members_of
from lamina.nn._training.schedules import StoredRate
from lamina.primitives.elementwise import out_of_range
from lamina.transforms.control_flow import traceable

Gradients = Sequence[Tensor]
Params = Iterable[Parameter] | Iterable[Mapping[str, Any]]
Rule = Callable[..., Sequence[Tensor]]
"""From a weight, its gradient, its settings and its state, to the new weight and state."""


def hyper_map(function: Callable[..., Any], *nests: Any) -> Any:
    """Apply a function to the matching leaves of tuples or lists that are nested alike."""
    if not isinstance(nests[0], tuple | list):
        return traceable(function)(*nests)
    return tuple(hyper_map(function, *parts) for parts in zip(*nests, strict=True))


def scalar(value: float) -> Tensor:
    """A float32 setting that a compiled step reads at run time."""
    return Tensor(numpy.float32(value))


def widened(x: Tensor) -> Tensor:
    """Half types as float32, in which updates are computed."""
    return x.astype(dtypes.accumulator(x.dtype), copy=False)


class Optimizer(Cell):
    """Called with a gradient for each of `parameters`, which it updates in place.

    `learning_rate` is a number, a list or Tensor with a rate for each step, or a schedule.
    `parameters` may be groups: dicts of `params` and any of `lr`, `weight_decay` and
    `grad_centralization`. Without groups, names with "beta" or "gamma" in them do not decay.
    """

    use_parallel = False
    hyper_map = hyper_map_reverse = map_ = map_reverse = staticmethod(hyper_map)

    def __init__(
        self,
        learning_rate: Any,
        parameters: Params,
        weight_decay: float | Cell = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.loss_scale = positive(loss_scale, "loss_scale")
        self.need_scale = self.loss_scale != 1
        self.reciprocal_scale = scalar(1 / self.loss_scale)
        self.global_step = Parameter(numpy.zeros(1, numpy.int32), "global_step")
        self.global_step_increase_tensor = Tensor(numpy.ones(1, numpy.int32))
        listed = as_list(parameters, "the optimizer")
        self.is_group = isinstance(listed[0], Mapping)
        groups = listed if self.is_group else [{"params": listed}]
        members = members_of(
            groups, as_rate(learning_rate, "learning_rate"), as_decay(weight_decay)
        )
        weights, rates, decays, self.grad_centralization_flags = zip(*members, strict=True)
        self.is_group_lr = any("lr" in group for group in groups)
        self._set_rates(rates)
        self.parameters = self._parameters = ParameterTuple(weights)
        self.param_length = len(weights)
        self.optim_filter = (True,) * len(weights)
        self._set_decays(decays)

    def _set_rates(self, rates: tuple[Any, ...]) -> None:
        self.dynamic_lr = any(isinstance(rate, Cell) for rate in rates)
        if self.dynamic_lr:
            cells = {id(x): x if isinstance(x, Cell) else StoredRate(x) for x in rates}
            rates = tuple(cells[id(rate)] for rate in rates)
        self.learning_rate: Any = rates if self.is_group_lr else rates[0]

    def _set_decays(self, decays: tuple[Any, ...]) -> None:
        decaying = tuple(isinstance(decay, Cell) or decay > 0 for decay in decays)
        self.exec_weight_decay = any(decaying)
        self.dynamic_weight_decay = any(isinstance(decay, Cell) for decay in decays)
        # Decay is added to gradients that are still scaled. Equal decays are one input of a step.
        scaled = {x: x if isinstance(x, Cell) else scalar(x * self.loss_scale) for x in decays}
        self.weight_decay: Any = (
            tuple(map(scaled.get, decays)) if self.is_group else scaled[decays[0]]
        )
        names = [parameter.name for parameter in self.parameters]
        by_name = tuple("beta" not in name and "gamma" not in name for name in names)
        self.decay_flags = decaying if self.is_group else by_name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (self.dynamic_lr or self.dynamic_weight_decay):
            return super().__call__(*args, **kwargs)
        step = self.global_step.value()
        try:
            result = super().__call__(*args, **kwargs)
        except OutOfRangeError as error:
            explain_last_rate(error, self)
            raise
        # Subclasses written for MindSpore 1 leave the counting to this class; later ones count.
        self.global_step.set_data(np.where(self.global_step == step, step + 1, self.global_step))
        return result

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Put `prefix` before the names of the state. The weights keep theirs."""
        weights = set(map(id, self.parameters))
        for parameter in self.get_parameters(recurse):
            if id(parameter) not in weights:
                parameter.name = prefix + parameter.name

    def _at_this_step(self, setting: Any, factor: float = 1) -> Any:
        """The value of a setting, or of a tuple of them. A schedule that is shared runs once."""
        if isinstance(setting, tuple):
            distinct = {each: self._at_this_step(each, factor) for each in dict.fromkeys(setting)}
            return tuple(distinct[each] for each in setting)
        if not isinstance(setting, Cell):
            return setting
        return as_tensor(setting(self.global_step), "a schedule's result").reshape(()) * factor

    def get_lr(self) -> Any:
        """The rate for the coming step; if groups have their own, a tuple for the Parameters."""
        return self._at_this_step(self.learning_rate) if self.dynamic_lr else self.learning_rate

    def get_weight_decay(self) -> Any:
        """The decay for the coming step, times `loss_scale`; with groups, a tuple of them."""
        if not self.dynamic_weight_decay:
            return self.weight_decay
        return self._at_this_step(self.weight_decay, self.loss_scale)

    def get_lr_parameter(self, param: Parameter | list[Parameter]) -> Any:
        """The Parameter or schedule that holds the rate of a weight, or a list for a list."""
        if isinstance(param, list):
            return [self.get_lr_parameter(each) for each in param]
        for weight, rate in zip(self.parameters, self._for_each(self.learning_rate), strict=True):
            if weight is param:
                return rate.learning_rate if isinstance(rate, StoredRate) else rate
        raise ArgumentError(f"this optimizer does not train {param!r}")

    def _for_each(self, setting: Any) -> tuple[Any, ...]:
        return setting if isinstance(setting, tuple) else (setting,) * len(self.parameters)

    def _decays(self) -> tuple[Tensor | None, ...]:
        """For each Parameter, None if it does not decay."""
        if not self.exec_weight_decay:
            return self._for_each(None)
        decays = zip(self._for_each(self.get_weight_decay()), self.decay_flags, strict=True)
        return tuple(decay if flag else None for decay, flag in decays)

    def decay_weight(self, gradients: Gradients) -> Gradients:
        """The gradients, plus those of the L2 penalty."""
        triples = zip(gradients, self.parameters, self._decays(), strict=True)
        return tuple(
            g if decay is None else (g + w * decay).astype(g.dtype, copy=False)
            for g, w, decay in triples
        )

    def gradients_centralization(self, gradients: Gradients) -> Gradients:
        """Take from each output channel its mean, where its group asks for that.

        As in MindSpore, only a weight whose second axis is a multiple of 16 takes part.
        """
        return tuple(
            g - np.mean(g, tuple(range(1, g.ndim)), keepdims=True)
            if flag and g.ndim > 1 and g.shape[1] % 16 == 0
            else g
            for g, flag in zip(gradients, self.grad_centralization_flags, strict=True)
        )

    def scale_grad(self, gradients: Gradients) -> Gradients:
        """The gradients, divided by `loss_scale`."""
        if not self.need_scale:
            return gradients
        return tuple((g * self.reciprocal_scale).astype(g.dtype, copy=False) for g in gradients)

    def flatten_gradients(self, gradients: Gradients) -> Gradients:
        """The gradients as they are, since Lamina never joins Parameters into one buffer."""
        return gradients

    @staticmethod
    def assignadd(parameter: Parameter, value: Any) -> Parameter:
        """Add to a Parameter in place."""
        return parameter.set_data(parameter + value)

    def _checked(self, gradients: Any) -> Gradients:
        count = len(self.parameters)
        if not isinstance(gradients, tuple | list) or len(gradients) != count:
            length = f" of {len(gradients)}" if isinstance(gradients, tuple | list) else ""
            raise DTypeError(
                f"{type(self).__name__} needs a tuple of {count} gradients, "
                f"got a {type(gradients).__name__}{length}",
                "take them with value_and_grad(function, None, optimizer.parameters)",
            )
        tensors = tuple(widened(as_tensor(each, "an optimizer")) for each in gradients)
        for weight, gradient in zip(self.parameters, tensors, strict=True):
            if gradient.shape != weight.shape:
                raise ShapeError(
                    f"{weight.name} has shape {weight.shape}, but its gradient {gradient.shape}",
                    "pass the gradients in the order of optimizer.parameters",
                )
        return tensors

    def _prepared(self, gradients: Any) -> Gradients:
        """Checked, decayed, centralized and unscaled."""
        decayed = self.decay_weight(self._checked(gradients))
        return self.scale_grad(self.gradients_centralization(decayed))

    def _next_rate(self) -> Any:
        """`get_lr()`, after which the step counts as begun."""
        rate = self.get_lr()
        self.assignadd(self.global_step, 1)
        return rate

    def _apply(
        self, rule: Rule, gradients: Gradients, settings: Sequence[Any], *states: ParameterTuple
    ) -> bool:
        """Run the rule on each weight. A setting is one value for all, or a tuple of them."""
        columns = zip(*map(self._for_each, settings), strict=True)
        stores = zip(self.parameters, *states, strict=True)
        for stored, gradient, own in zip(stores, gradients, columns, strict=True):
            weight, *kept = map(widened, stored)
            for parameter, new in zip(stored, rule(weight, gradient, *own, *kept), strict=True):
                parameter.set_data(new)
        return True


def explain_last_rate(error: OutOfRangeError, optimizer: Optimizer) -> None:
    """Reword the error, if the optimizer has come to the end of a list of rates."""
    if state.trace is not None or not isinstance(optimizer, Optimizer):
        return
    for _, cell in optimizer.cells_and_names():
        if not (isinstance(cell, StoredRate) and cell.learning_rate.ndim):
            continue
        steps = len(cell.learning_rate)
        if optimizer.global_step >= steps and error.problem == out_of_range(steps, steps).problem:
            error.problem = f"the list of learning rates has ended, after {steps} steps"
            error.fix = "give a rate for each step: epochs times batches"
