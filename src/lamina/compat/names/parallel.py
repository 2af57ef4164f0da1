"""`mindspore.parallel`: private readers of the parallel settings, which public programs use."""

from functools import partial
from typing import Any

from lamina.context import get_auto_parallel_context

__all__ = [
    "_get_device_num",
    "_get_enable_parallel_optimizer",
    "_get_global_rank",
    "_get_gradients_mean",
    "_get_parallel_mode",
    "_get_pipeline_stages",
    "auto_parallel_context",
    "reset_algo_parameters",
    "set_algo_parameters",
]

_get_device_num = partial(get_auto_parallel_context, "device_num")
_get_enable_parallel_optimizer = partial(get_auto_parallel_context, "enable_parallel_optimizer")
_get_global_rank = partial(get_auto_parallel_context, "global_rank")
_get_gradients_mean = partial(get_auto_parallel_context, "gradients_mean")
_get_parallel_mode = partial(get_auto_parallel_context, "parallel_mode")
_get_pipeline_stages = partial(get_auto_parallel_context, "pipeline_stages")


class _ParallelContext:
    """`get_NAME()` reads the setting NAME."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("get_"):
            raise AttributeError(f"Lamina's auto_parallel_context() has no {name}")
        return partial(get_auto_parallel_context, name.removeprefix("get_"))

    def get_device_num_is_set(self) -> bool:
        """It is always known: it defaults to the size of the job."""
        return True

    def set_all_reduce_fusion_split_indices(self, indices: Any, group: str = "") -> None:
        """No effect: Lamina forms its own buckets of gradients."""


def auto_parallel_context() -> _ParallelContext:
    """The parallel settings as an object."""
    return _ParallelContext()


def set_algo_parameters(**settings: Any) -> None:
    """No effect: it steers the search for a way to shard a model."""


reset_algo_parameters = set_algo_parameters
