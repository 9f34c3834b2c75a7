"""Sampling an image at places that are computed."""

from typing import Any

from stoker import dtypes
from stoker.ops import math
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.elementwise import cast, select
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import checked, operand, operation

_EDGES = ("CONSTANT", "NEAREST", "REFLECT", "WRAP")  # as in warp.c


@operation
def project(
    images: Any,
    transforms: Any,
    output_shape: Any,
    fill_value: Any,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Any:
    """Each transform is eight numbers, which take a new pixel to its place in the image."""
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in _EDGES:
        raise ValueError(
            f"interpolation must be NEAREST or BILINEAR, and fill_mode one of {', '.join(_EDGES)}"
        )
    x, bilinear = shapes.checked_shape(operand(images), [None] * 4), interpolation == "BILINEAR"
    size = shapes.checked_shape(shapes.integers(output_shape, "output_shape"), [2])
    dtype = dtypes.float32 if bilinear else x.dtype
    filler = cast(cast(fill_value, x.dtype), dtype)
    operands = [cast(x, dtype), operand(transforms, dtypes.float32), size, filler]
    dims = x.shape[:1] + shapes.described(size) + x.shape[3:]
    return cast(
        apply_one("warp", operands, dims, dtype, bilinear=bilinear, edges=_EDGES.index(fill_mode)),
        x.dtype,
    )


@operation
def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0,
) -> Any:
    """A box is top, left, bottom and right, as fractions of the image with its index."""
    if method not in ("bilinear", "nearest"):
        raise ValueError(f"method must be bilinear or nearest, not {method!r}")
    x = shapes.checked_shape(operand(image), [None] * 4)
    corners = shapes.checked_shape(operand(boxes, dtypes.float32), [None, 4])
    corners = checked(corners, math.is_finite(corners), "crop_and_resize: a box is not finite")
    sizes = shapes.checked_shape(shapes.integers(crop_size, "crop_size"), [2])
    area = math.reduce_prod(cast(sizes, dtypes.int64))
    sizes = checked(sizes, (sizes > 0) & (area < 2**30), "crop_and_resize: no such crop_size")

    def places(axis: int) -> tuple[Any, Any]:
        last, gaps = (cast(n - 1, dtypes.float32) for n in (shapes.shape(x)[1 + axis], sizes[axis]))
        start, end = corners[:, axis, None], corners[:, 2 + axis, None]
        steps = cast(shapes.range(sizes[axis]), dtypes.float32)
        at = select(
            gaps > 0, start * last + steps * ((end - start) * last / gaps), (start + end) / 2 * last
        )
        at = at[:, None] if axis else at[..., None]
        inside = (at >= 0) & (at <= last)
        return select(inside, at, 0), inside

    def pixels(rows: Any, columns: Any) -> Any:
        parts = [
            cast(z, dtypes.int32) for z in (operand(box_indices)[:, None, None], rows, columns)
        ]
        blank = 0 * sum(parts)
        return cast(
            slicing.gather_nd(x, shapes.stack([z + blank for z in parts], -1)), dtypes.float32
        )

    def blend(at: Any, read: Any) -> Any:
        if method == "nearest":
            return read(math.floor(at + 0.5))
        low = read(math.floor(at))
        return low + (read(math.ceil(at)) - low) * (at - math.floor(at))[..., None]

    (down, in_rows), (across, in_columns) = places(0), places(1)
    values = blend(down, lambda rows: blend(across, lambda columns: pixels(rows, columns)))
    return select((in_rows & in_columns)[..., None], values, extrapolation_value)
