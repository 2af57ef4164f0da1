"""Normalisation layers. Their scale is `gamma` and their shift `beta`."""

from typing import Any, ClassVar

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ShapeError
from lamina.nn._cell import Cell
from lamina.nn._initializers import parameter
from lamina.numpy._arguments import as_axis, as_shape, check_option
from lamina.ops._checks import check_channels, fraction, positive, with_layout
from lamina.ops._normalization import (
    check_trailing,
    group_norm,
    normalized_batch,
    normalized_instances,
    normalized_layer,
    rms_norm,
)


class _BatchNorm(Cell):
    """The argument `momentum` weights the old statistics, and the attribute the new ones."""

    _layouts: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        check_option(self.cls_name, "data_format", data_format, ("NCHW", "NHWC"))
        self.num_features = count = positive(num_features, self.cls_name, "num_features")
        self.eps, self.momentum = eps, 1.0 - fraction(momentum, self.cls_name, "momentum")
        self.use_batch_statistics, self.format = use_batch_statistics, data_format
        self.moving_mean = parameter(moving_mean_init, count, dtype, requires_grad=False)
        self.moving_variance = parameter(moving_var_init, count, dtype, requires_grad=False)
        self.gamma = parameter(gamma_init, count, dtype, affine)
        self.beta = parameter(beta_init, count, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        name, forced = self.cls_name, self.use_batch_statistics
        x = with_layout(x, name, self._layouts)
        axis = x.ndim - 1 if self.format == "NHWC" else 1
        check_channels(x, axis, self.num_features, name)
        running = self.moving_mean, self.moving_variance
        settings = self.training if forced is None else forced, self.momentum, self.eps, axis
        return normalized_batch(name, x, running, self.gamma, self.beta, *settings)

    def extend_repr(self) -> str:
        return f"{self._settings('num_features', 'eps')}, momentum={1 - self.momentum:g}"


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of vectors or sequences."""

    _layouts = ("NC", "NCL")


class BatchNorm2d(_BatchNorm):
    """Normalises each channel: by the batch in training, and otherwise by running statistics."""

    _layouts = ("NCHW",)


class BatchNorm3d(Cell):
    """Batch normalisation of volumes. Its Parameters are those of its child `bn2d`."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        self.bn2d = BatchNorm2d(
            num_features, eps, momentum, affine, *inits, use_batch_statistics, dtype=dtype
        )

    def construct(self, x: Tensor) -> Tensor:
        x = with_layout(x, self.cls_name, ["NCDHW"])
        check_channels(x, 1, self.bn2d.num_features, self.cls_name)
        batch, channels, depth, height, width = x.shape
        images = np.reshape(x, (batch, channels, depth * height, width))
        return np.reshape(self.bn2d(images), x.shape)


class _InstanceNorm(Cell):
    """It always uses a sample's own statistics. Training also records running ones."""

    _layout: ClassVar[str]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.num_features = count = positive(num_features, self.cls_name, "num_features")
        self.eps, self.momentum = eps, fraction(momentum, self.cls_name, "momentum")
        self.moving_mean = parameter("zeros", count, dtype, requires_grad=False)
        self.moving_variance = parameter("ones", count, dtype, requires_grad=False)
        self.gamma = parameter(gamma_init, count, dtype, affine)
        self.beta = parameter(beta_init, count, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        x = with_layout(x, self.cls_name, [self._layout])
        check_channels(x, 1, self.num_features, self.cls_name)
        running = (self.moving_mean, self.moving_variance) if self.training else None
        settings = self.gamma, self.beta, self.momentum, self.eps
        return normalized_instances(self.cls_name, x, running, *settings)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sequence."""

    _layout = "NCL"


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each image."""

    _layout = "NCHW"


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each volume."""

    _layout = "NCDHW"


class LayerNorm(Cell):
    """Normalises the axes from `begin_norm_axis` on. `normalized_shape` is that of gamma."""

    def __init__(
        self,
        normalized_shape: Any,
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.epsilon = as_shape(normalized_shape, self.cls_name), epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self.gamma = parameter(gamma_init, self.normalized_shape, dtype)
        self.beta = parameter(beta_init, self.normalized_shape, dtype)

    def construct(self, input_x: Tensor) -> Tensor:
        name, gamma = self.cls_name, self.gamma
        x = as_tensor(input_x, name)
        check_trailing(name, x, gamma.shape)
        if (scaled := x.shape[self.begin_params_axis :]) != gamma.shape:
            raise ShapeError(
                f"{name} has normalized_shape {gamma.shape}, but from begin_params_axis="
                f"{self.begin_params_axis} on its input has shape {scaled}",
                f"pass begin_norm_axis and begin_params_axis of {x.ndim - gamma.ndim}",
            )
        first = as_axis(self.begin_norm_axis, x.shape, name)
        return normalized_layer(name, x, first, gamma, self.beta, self.epsilon)

    def extend_repr(self) -> str:
        return self._settings("normalized_shape", "begin_norm_axis", "epsilon")


class GroupNorm(Cell):
    """Normalises each group of channels of each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.num_groups = positive(num_groups, self.cls_name, "num_groups")
        self.num_channels = positive(num_channels, self.cls_name, "num_channels")
        if num_channels % num_groups:
            raise ShapeError(
                f"{self.cls_name} cannot split {num_channels} channels into {num_groups} groups",
                "num_groups comes first, and must divide num_channels",
            )
        self.eps, self.affine = eps, affine
        self.gamma = parameter(gamma_init, num_channels, dtype, affine)
        self.beta = parameter(beta_init, num_channels, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        x = as_tensor(x, self.cls_name)
        check_channels(x, 1, self.num_channels, self.cls_name)
        return group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)

    def extend_repr(self) -> str:
        return self._settings("num_groups", "num_channels", "eps")


class RMSNorm(Cell):
    """Divides the last axes by their root mean square, and scales them by gamma."""

    def __init__(
        self,
        normalized_shape: Any,
        epsilon: float = 1e-6,
        gamma_init: Any = "ones",
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.epsilon = as_shape(normalized_shape, self.cls_name), epsilon
        self.gamma = parameter(gamma_init, self.normalized_shape, dtype)

    def construct(self, x: Tensor) -> Tensor:
        check_trailing(self.cls_name, as_tensor(x, self.cls_name), self.gamma.shape)
        return rms_norm(x, self.gamma, self.epsilon)[0]
