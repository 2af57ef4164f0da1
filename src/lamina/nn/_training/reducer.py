"""Data-parallel training: gradients summed over the ranks, and Parameters copied from the first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from lamina import numpy as np
from lamina.communication import (
    GlobalComm,
    all_reduce,
    broadcast,
    get_group_size,
    get_process_group_ranks,
    get_rank,
)
from lamina.context import ParallelMode, get_auto_parallel_context
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError
from lamina.ir import DType
from lamina.nn._cell import Cell
from lamina.nn._training.checks import count
from lamina.nn._training.optimizer import widened

BUCKET_BYTES = 16 << 20
"""Bounds the extra memory that one message takes. A larger tensor travels alone."""


def is_data_parallel() -> bool:
    """Whether the parallel mode says so. A job that departs from the context is refused."""
    if get_auto_parallel_context("parallel_mode") != ParallelMode.DATA_PARALLEL:
        return False
    for name, actual in (("device_num", get_group_size()), ("global_rank", get_rank())):
        if (wanted := get_auto_parallel_context(name)) != actual:
            raise ArgumentError(
                f"{name} is set to {wanted}, but this is rank {get_rank()} of {get_group_size()}",
                f"start one process for each device with `mpiexec -n`, or leave {name} out",
            )
    return True


def _buckets(tensors: Sequence[Tensor]) -> Iterator[list[int]]:
    """The positions of the tensors that travel together. A bucket holds one dtype."""
    filling: dict[DType, tuple[list[int], int]] = {}
    for at, tensor in enumerate(tensors):
        size = tensor.size * tensor.dtype.itemsize
        members, total = filling.get(tensor.dtype, ([], 0))
        if members and total + size > BUCKET_BYTES:
            yield members
            members, total = [], 0
        members.append(at)
        filling[tensor.dtype] = members, total + size
    yield from (members for members, _ in filling.values())


def _in_buckets(collective: Callable[[Tensor], Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    results = list(tensors)
    for bucket in _buckets(tensors):
        joined = collective(np.concatenate([np.ravel(tensors[at]) for at in bucket]))
        for at, end in zip(bucket, accumulate(tensors[at].size for at in bucket), strict=True):
            results[at] = joined[end - tensors[at].size : end].reshape(tensors[at].shape)
    return results


def broadcast_if_asked(
    parameters: Iterable[Parameter], group: str = GlobalComm.WORLD_COMM_GROUP
) -> None:
    """With `parameter_broadcast`, give the Parameters the values they have on the first rank."""
    if not get_auto_parallel_context("parameter_broadcast") or get_group_size(group) == 1:
        return
    listed = list(parameters)
    from_first = partial(broadcast, src=get_process_group_ranks(group)[0], group=group)
    for parameter, value in zip(listed, _in_buckets(from_first, listed), strict=True):
        parameter.set_data(value)


class DistributedGradReducer(Cell):
    """Sums a tuple of gradients over the ranks, and with `mean` divides them by `degree`.

    `mean` defaults to the context's `gradients_mean`, and `degree` to the number of ranks.
    """

    def __init__(
        self,
        parameters: Iterable[Parameter],
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = GlobalComm.WORLD_COMM_GROUP,
    ) -> None:
        super().__init__(auto_prefix=False)
        is_data_parallel()
        self.mean = get_auto_parallel_context("gradients_mean") if mean is None else bool(mean)
        self.degree = get_group_size(group) if degree is None else count(degree, "degree")
        self.group = group
        broadcast_if_asked(parameters, group)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        given = [as_tensor(each, "DistributedGradReducer") for each in grads]
        totals = [widened(each) for each in given]
        if get_group_size(self.group) > 1:
            totals = _in_buckets(partial(all_reduce, group=self.group), totals)
        if self.mean and self.degree > 1:
            totals = [each / self.degree for each in totals]
        return tuple(
            x.astype(like.dtype, copy=False) for x, like in zip(totals, given, strict=True)
        )
