"""The operators of object detection. A box is (left, top, right, bottom), in whole pixels."""

import math
from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.compat.classes.primitive import Kernel
from lamina.compat.operations.effects import joined_seed
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.numpy._arguments import check_option
from lamina.transforms.autodiff.gradient import stop_gradient
from lamina.transforms.control_flow import scan

_Four = tuple[float, float, float, float]


def _wide(x: Any) -> Tensor:
    """Areas overflow float16."""
    return np.astype(x, np.promote_types(x.dtype, np.float32), copy=False)


def _overlaps(rows: Tensor, columns: Tensor, border: int) -> tuple[Tensor, Tensor, Tensor]:
    """The areas that pairs share, and those of the rows' and the columns' boxes."""
    a, b = _wide(rows)[:, None, :4], _wide(columns)[None, :, :4]

    def area(start: Tensor, end: Tensor) -> Tensor:
        sides = np.maximum(end - start + border, 0)
        return sides[..., 0] * sides[..., 1]

    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    return shared, area(a[..., :2], a[..., 2:]), area(b[..., :2], b[..., 2:])


def _iou(anchor_boxes: Tensor, gt_boxes: Tensor, *, mode: str = "iou") -> Tensor:
    """For each true box and each anchor, the shared area over the union or over the true box's."""
    check_option("IOU", "mode", mode, ("iou", "iof"))
    shared, of_truth, of_anchor = _overlaps(gt_boxes, anchor_boxes, border=1)
    whole = of_truth + of_anchor - shared if mode == "iou" else of_truth
    return (shared / (whole + 1e-10)).astype(anchor_boxes.dtype)


def _suppress(bboxes: Tensor, *, iou_threshold: float = 0.5) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes by falling score, their places, and which no better kept box overlaps."""
    ordered = bboxes[np.argsort(-bboxes[:, 4], stable=True)]
    places = np.arange(len(ordered))
    shared, first, second = _overlaps(ordered, ordered, border=0)
    covers = (shared > iou_threshold * (first + second - shared)) & (places[:, None] < places)

    def visit(kept: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        place, covered = row
        return kept & ~(covered & kept[place]), None

    kept, _ = scan(visit, np.ones(len(ordered), np.bool_), (places, covers))
    return ordered, places, kept


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    start, end = _wide(boxes)[:, :2], _wide(boxes)[:, 2:4]
    return (start + end) / 2, end - start + 1


def _encode(
    anchor_box: Tensor,
    groundtruth_box: Tensor,
    *,
    means: _Four = (0.0, 0.0, 0.0, 0.0),
    stds: _Four = (1.0, 1.0, 1.0, 1.0),
) -> Tensor:
    """The shift, in anchor sizes, and the log of the scale that take an anchor to its box."""
    (centre, size), (goal, goal_size) = map(_centres_and_sizes, (anchor_box, groundtruth_box))
    deltas = np.concatenate([(goal - centre) / size, np.log(goal_size / size)], axis=1)
    return ((deltas - np.array(means)) / np.array(stds)).astype(anchor_box.dtype)


def _decode(
    anchor_box: Tensor,
    deltas: Tensor,
    *,
    max_shape: tuple[int, int],
    means: _Four = (0.0, 0.0, 0.0, 0.0),
    stds: _Four = (1.0, 1.0, 1.0, 1.0),
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    """Undoes BoundingBoxEncode, and clips to an image of (height, width) `max_shape`."""
    centre, size = _centres_and_sizes(anchor_box)
    deltas = _wide(deltas) * np.array(stds) + np.array(means)
    limit = abs(math.log(wh_ratio_clip))
    centre = centre + size * deltas[:, :2]
    reach = (size * np.exp(np.clip(deltas[:, 2:], -limit, limit)) - 1) / 2
    last = np.array([max_shape[1], max_shape[0]] * 2)
    boxes = np.concatenate([centre - reach, centre + reach], axis=1)
    return np.clip(boxes, 0, last).astype(anchor_box.dtype)


def _check_valid(bboxes: Tensor, img_metas: Tensor) -> Tensor:
    """Whether each box lies in an image of (height, width, scale) `img_metas`."""
    last = img_metas[1::-1] * img_metas[2] - 1
    return np.all((bboxes[:, :2] >= 0) & (bboxes[:, 2:] <= last), axis=1)


def _choose(
    input_x: Tensor, *, count: int = 256, seed: int = 0, seed2: int = 0
) -> tuple[Tensor, Tensor]:
    """The places of up to `count` true elements, drawn at random, and which rows hold one."""
    flat = np.concatenate([input_x.ravel(), np.zeros(max(count - input_x.size, 0), np.bool_)])
    drawn = np.argsort(np.where(flat, ops.rand(flat.size, seed=joined_seed(seed, seed2)), 2))[
        :count
    ]
    is_true = flat[drawn]
    places = np.unravel_index(np.where(is_true, drawn, 0), input_x.shape)
    return np.stack(places, axis=1).astype(np.int32), is_true


def _sample(images: Tensor, which: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Bilinear samples of (image, row, column, channel) on one grid for each of `which`."""

    def neighbours(at: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
        at = np.clip(at, 0, length - 1)
        low = np.floor(at).astype(np.int32)
        return [(low, 1 - (at - low)), (np.minimum(low + 1, length - 1), at - low)]

    corners = [
        images[which[:, None, None], row, column] * (down * across)[..., None]
        for row, down in neighbours(rows[:, :, None], images.shape[1])
        for column, across in neighbours(columns[:, None, :], images.shape[2])
    ]
    return corners[0] + corners[1] + corners[2] + corners[3]


def _roi_align(
    features: Tensor,
    rois: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
    roi_end_mode: int = 1,
) -> Tensor:
    """Each region (image, *box) cut into bins, and each bin the mean of a grid of samples."""
    if sample_num < 1:
        raise ArgumentError(
            f"ROIAlign needs a fixed number of samples, got sample_num={sample_num}", "use 2"
        )
    rois = stop_gradient(_wide(rois))
    start = rois[:, 1:3] * spatial_scale
    size = (rois[:, 3:5] + roi_end_mode) * spatial_scale - start
    size = size if roi_end_mode else np.maximum(size, 1)
    columns, rows = (
        start[:, [axis]] + size[:, [axis]] * ((np.arange(count) + 0.5) / count)
        for axis, count in enumerate((pooled_width * sample_num, pooled_height * sample_num))
    )
    samples = _sample(features.transpose(0, 2, 3, 1), rois[:, 0].astype(np.int32), rows, columns)
    is_near = _within(rows, columns, -1, features.shape[2], features.shape[3])
    bins = (len(rois), pooled_height, sample_num, pooled_width, sample_num, features.shape[1])
    pooled = np.where(is_near, samples, 0).reshape(bins).mean(axis=(2, 4))
    return np.transpose(pooled, (0, 3, 1, 2)).astype(features.dtype)


def _within(rows: Tensor, columns: Tensor, first: int, last_row: int, last_column: int) -> Tensor:
    down = (rows >= first) & (rows <= last_row)
    across = (columns >= first) & (columns <= last_column)
    return down[:, :, None, None] & across[:, None, :, None]


def _crop_and_resize(
    x: Tensor,
    boxes: Tensor,
    box_index: Tensor,
    crop_size: tuple[int, int],
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Crops of channels-last images. Here a box is (top, left, bottom, right), from 0 to 1."""
    check_option("CropAndResize", "method", method, ("bilinear", "nearest"))

    def grid(axis: int) -> Tensor:
        count, last = crop_size[axis], x.shape[axis + 1] - 1
        start, end = boxes[:, [axis]], boxes[:, [axis + 2]]
        if count == 1:
            return (start + end) / 2 * last
        return start * last + np.arange(count) * ((end - start) * last / (count - 1))

    rows, columns = grid(0), grid(1)
    is_inside = _within(rows, columns, 0, x.shape[1] - 1, x.shape[2] - 1)
    if method == "nearest":
        rows, columns = np.floor(rows + 0.5), np.floor(columns + 0.5)
    samples = _sample(x.astype(np.float32, copy=False), box_index, rows, columns)
    crops: Tensor = np.where(is_inside, samples, extrapolation_value)
    return crops


OPERATIONS: dict[str, Kernel] = {
    "BoundingBoxDecode": _decode,
    "BoundingBoxEncode": _encode,
    "CheckValid": _check_valid,
    "CropAndResize": _crop_and_resize,
    "IOU": _iou,
    "NMSWithMask": _suppress,
    "ROIAlign": _roi_align,
    "RandomChoiceWithMask": _choose,
}
