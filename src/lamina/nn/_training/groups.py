"""Reads an optimizer's parameter groups into settings for each Parameter."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError
from lamina.nn._cell import Cell
from lamina.nn._training.checks import number
from lamina.nn._training.schedules import StoredRate

_KEYS = ("params", "lr", "weight_decay", "grad_centralization", "order_params")


class Member(NamedTuple):
    """One Parameter, and how it is trained."""

    parameter: Parameter
    rate: Parameter | Cell
    decay: float | Cell
    is_centralized: bool


def as_rate(rate: Any, name: str) -> Parameter | Cell:
    """A number as a Parameter called `name`; anything that changes with the step as a Cell."""
    if isinstance(rate, Cell):
        return rate
    is_array, is_0d = isinstance(rate, Tensor | numpy.ndarray), getattr(rate, "shape", None) == ()
    if is_0d or isinstance(rate, str) or not isinstance(rate, Iterable):
        return Parameter(numpy.float32(number(rate, "learning_rate")), name)
    rates = numpy.asarray(rate if is_array else list(rate), numpy.float32)
    if rates.ndim != 1 or not rates.size or not numpy.isfinite(rates).all():
        raise ArgumentError(
            f"learning_rate needs one finite rate for each step, got shape {rates.shape}",
            "pass a number, a flat list or a LearningRateSchedule",
        )
    return StoredRate(Parameter(rates, name))


def as_decay(decay: Any) -> float | Cell:
    """A weight decay: a number, or a Cell that computes one from the step."""
    return decay if isinstance(decay, Cell) else number(decay, "weight_decay")


def as_list(given: Any, name: str) -> list[Any]:
    """The Parameters or groups that were passed, of which there must be some."""
    if isinstance(given, Cell | Tensor | Mapping) or not isinstance(given, Iterable):
        raise DTypeError(
            f"{name} needs a list of Parameters, got {type(given).__name__}",
            "pass net.trainable_params()",
        )
    listed = list(given)
    if not listed:
        raise ArgumentError(f"{name} has no Parameters to train", "pass net.trainable_params()")
    return listed


def members_of(groups: list[Any], rate: Parameter | Cell, decay: float | Cell) -> list[Member]:
    """In the order of the gradients. `rate` and `decay` hold where a group names none."""
    members: dict[int, Member] = {}
    order = None
    for at, group in enumerate(groups):
        _check_keys(group, at)
        if "order_params" in group:
            order = [id(each) for each in group["order_params"]]
            continue
        settings = (
            as_rate(group["lr"], f"learning_rate_group_{at}") if "lr" in group else rate,
            as_decay(group.get("weight_decay", decay)),
            bool(group.get("grad_centralization")),
        )
        for parameter in as_list(group["params"], f"group {at}"):
            if not isinstance(parameter, Parameter):
                raise DTypeError(
                    f"an optimizer trains Parameters, got {type(parameter).__name__}",
                    "pass net.trainable_params()",
                )
            if id(parameter) in members:
                raise ArgumentError(f"the optimizer is given {parameter.name} twice")
            members[id(parameter)] = Member(parameter, *settings)
    if order is not None and sorted(order) != sorted(members):
        raise ArgumentError(
            f"the {len(order)} Parameters of order_params are not the groups' {len(members)}",
            "put each Parameter of order_params in exactly one group",
        )
    return [members[key] for key in order or members]


def _check_keys(group: Any, at: int) -> None:
    if not isinstance(group, Mapping):
        raise DTypeError(
            f"group {at} needs to be a dict, got {type(group).__name__}",
            "pass only Parameters, or only groups",
        )
    is_whole = len(group) == 1 if "order_params" in group else "params" in group
    if not is_whole or group.keys() - _KEYS:
        raise ArgumentError(
            f"group {at} cannot have the keys {list(group)}",
            "use params with lr, weight_decay or grad_centralization; or order_params alone",
        )
