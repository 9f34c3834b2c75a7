"""Choosing and drawing boxes, each of which is top, left, bottom and right."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import dtypes, ops
from stoker.ops._tracing.values import checked, operand, operation

_Detections = collections.namedtuple(
    "_Detections", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"
)


def _overlaps_with(boxes: Any) -> Callable[[Any], Any]:
    """From a box's number to its intersection over union with each."""
    low, high = ops.minimum(boxes[:, :2], boxes[:, 2:]), ops.maximum(boxes[:, :2], boxes[:, 2:])
    areas = ops.reduce_prod(high - low, 1)

    def overlaps(i: Any) -> Any:
        sides = ops.minimum(high, high[i]) - ops.maximum(low, low[i])
        shared = ops.reduce_prod(ops.nn.relu(sides), 1)
        return ops.math.divide_no_nan(shared, areas + areas[i] - shared)

    return overlaps


def _suppress(
    overlaps: Callable[[Any], Any], scores: Any, most: Any, limit: Any, least: Any, sigma: Any = 0.0
) -> Any:
    """The numbers and scores of the chosen boxes, best first."""
    most = ops.ensure_shape(ops.cast(most, dtypes.int32), ())
    limit, least, sigma = (
        ops.ensure_shape(operand(x, scores.dtype), ()) for x in (limit, least, sigma)
    )
    numbers = ops.range(ops.size(scores))

    def goes_on(left: Any, is_open: Any, chosen: Any, kept: Any) -> Any:
        return (ops.size(chosen) < most) & ops.reduce_any(is_open)

    def choose(left: Any, is_open: Any, chosen: Any, kept: Any) -> Any:
        best = ops.argmax(ops.where(is_open, left, -np.inf), output_type=dtypes.int32)
        near = overlaps(best)
        lowered = ops.where(sigma > 0, left * ops.exp(near * near / (-2 * sigma)), left)
        is_open &= (numbers != best) & (lowered > least) & ((sigma > 0) | (near <= limit))
        chosen, kept = ops.concat([chosen, [best]], 0), ops.concat([kept, [left[best]]], 0)
        return lowered, is_open, chosen, kept

    return ops.while_loop(goes_on, choose, (scores, scores > least, numbers[:0], scores[:0]))[2:]


@operation
def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
    soft_nms_sigma: Any = 0.0,
) -> Any:
    corners = ops.ensure_shape(operand(boxes), [None, 4])
    values = ops.ensure_shape(operand(scores, corners.dtype), corners.shape[:1])
    limit = operand(iou_threshold, corners.dtype)
    limit = checked(limit, (limit >= 0) & (limit <= 1), "iou_threshold must lie from 0 to 1")
    options = max_output_size, limit, score_threshold, soft_nms_sigma
    return tuple(_suppress(_overlaps_with(corners), values, *options))


@operation
def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
) -> Any:
    options = max_output_size, iou_threshold, score_threshold
    return non_max_suppression_with_scores(boxes, scores, *options)[0]


@operation
def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
) -> Any:
    values = ops.ensure_shape(operand(scores, dtypes.float32), [None])
    table = ops.ensure_shape(operand(overlaps, dtypes.float32), values.shape + values.shape)
    options = max_output_size, overlap_threshold, score_threshold
    return _suppress(lambda i: table[:, i], values, *options)[0]


@operation
def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
    pad_to_max_output_size: bool = False,
) -> Any:
    """Of one image's boxes. With the numbers comes how many count."""
    chosen = non_max_suppression(boxes, scores, max_output_size, iou_threshold, score_threshold)
    count = ops.size(chosen)
    if pad_to_max_output_size:
        chosen = ops.pad(chosen, [[0, max_output_size - count]])
        chosen = ops.reshape(chosen, [max_output_size])
    return chosen, count


@operation
def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: int,
    max_total_size: int,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> Any:
    """For each image of a batch: boxes, scores and classes, padded with zeros, and their number."""
    scores = ops.ensure_shape(operand(scores, dtypes.float32), [None] * 3)
    boxes = ops.broadcast_to(operand(boxes, dtypes.float32), [*ops.shape(scores), 4])
    each, total = int(max_output_size_per_class), int(max_total_size)
    if not 0 < total < 2**31:
        raise ValueError(f"max_total_size must be a positive int32, not {total}")

    def of_class(pair: Any) -> Any:
        chosen = non_max_suppression(*pair, each, iou_threshold, score_threshold)
        marks = ops.ones_like(pair[1])[:, None]
        rows = ops.gather(ops.concat([pair[0], pair[1][:, None], marks], 1), chosen)
        return ops.reshape(ops.pad(rows, [[0, each - ops.size(chosen)], [0, 0]]), [each, 6])

    def of_image(pair: Any) -> Any:
        by_class = ops.transpose(pair[0], [1, 0, 2]), ops.transpose(pair[1])
        rows = ops.reshape(ops.map_fn(of_class, by_class), [-1, 6])
        size = ops.minimum(total, ops.shape(rows)[0]) if pad_per_class else total
        order = ops.argsort(ops.where(rows[:, 5] > 0, -rows[:, 4], np.inf))[:size]
        classes = ops.cast(order // each, dtypes.float32)[:, None]
        rows = ops.gather(rows, order)
        rows = ops.pad(
            ops.concat([rows, classes * rows[:, 5:]], 1), [[0, size - ops.size(order)], [0, 0]]
        )
        corners = ops.clip_by_value(rows[:, :4], 0, 1) if clip_boxes else rows[:, :4]
        return corners, rows[:, 4], rows[:, 6], ops.cast(ops.reduce_sum(rows[:, 5]), dtypes.int32)

    return _Detections(*ops.map_fn(of_image, (boxes, scores)))


@operation
def draw_bounding_boxes(images: Any, boxes: Any, colors: Any) -> Any:
    """Lines of one pixel. The boxes take the colours in turn, and later ones lie on top."""
    x = ops.ensure_shape(operand(images), [None] * 4)
    dims, corners = ops.shape(x), ops.ensure_shape(operand(boxes, dtypes.float32), [None, None, 4])
    sizes = ops.cast(ops.tile(dims[1:3], [2]) - 1, dtypes.float32)
    top, left, bottom, right = ops.unstack(ops.cast(corners * sizes, "int32")[:, None, None], 4, -1)
    row, column = ops.range(dims[1])[:, None, None], ops.range(dims[2])[:, None]
    inside = (row >= top) & (row <= bottom) & (column >= left) & (column <= right)
    on_edge = inside & ((row == top) | (row == bottom) | (column == left) | (column == right))
    last = ops.reduce_max(ops.where(on_edge, ops.range(ops.shape(corners)[1]), -1), -1)
    palette = ops.cast(colors, x.dtype)[:, : dims[3]]
    return ops.where(last[..., None] < 0, x, ops.gather(palette, last % ops.shape(palette)[0]))
