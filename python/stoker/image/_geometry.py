"""Resizing, cropping and turning an image, or a batch of them."""

from typing import Any

from stoker import dtypes
from stoker.ops import math
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.control import switch_case
from stoker.ops._functions.elementwise import cast
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import checked, fixed_value, operand, operation


class ResizeMethod:
    NEAREST_NEIGHBOR = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_METHODS = [value for name, value in vars(ResizeMethod).items() if name.isupper()]  # as in resize.c


def as_images(image: Any) -> Traced:
    """One of unknown rank is taken for a single image."""
    x = operand(image)
    if x.shape.rank not in (None, 3, 4):
        raise ValueError(f"expected an image of 3 axes or a batch of 4, found {x}")
    return x if x.shape else shapes.checked_shape(x, [None] * 3)


def _with_pixels(image: Any) -> Traced:
    x = as_images(image)
    if 0 in x.shape[-3:]:
        raise ValueError(f"{x} has no pixels")
    return x


def _size(x: Traced) -> Any:
    return shapes.shape(x)[-3:-1]


@operation
def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Any:
    """Gives float32, except that "nearest" keeps the type."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    return resize_on_grid(images, size, method, preserve_aspect_ratio, antialias)


def resize_on_grid(
    images: Any,
    size: Any,
    method: str,
    preserve_aspect_ratio: bool,
    antialias: bool = False,
    grid: int | None = None,
) -> Traced:
    """`grid` is as in resize.c."""
    x, target = as_images(images), shapes.checked_shape(shapes.integers(size, "size"), [2])
    if preserve_aspect_ratio:
        old = cast(_size(x), dtypes.float32)
        target = cast(
            math.round(old * math.reduce_min(cast(target, old.dtype) / old)), dtypes.int32
        )
    dims = x.shape[:-3] + shapes.described(target) + x.shape[-1:]
    dtype = x.dtype if method == ResizeMethod.NEAREST_NEIGHBOR else dtypes.float32
    return apply_one(
        "resize",
        [x, target],
        dims,
        dtype,
        method=_METHODS.index(method),
        antialias=bool(antialias),
        grid=grid,
    )


@operation
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    x = _with_pixels(image)
    for size in (target_height, target_width):  # to `slice`, -1 would mean all the rest
        x = checked(x, shapes.integers(size, "a size") > 0, "a crop must have a positive size")
    batch = len(x.shape) - 3
    begin = [0] * batch + [offset_height, offset_width, 0]
    return slicing.slice(x, begin, [-1] * batch + [target_height, target_width, -1])


@operation
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    x = _with_pixels(image)
    before = cast(shapes.integers([offset_height, offset_width], "offsets"), dtypes.int32)
    target = shapes.integers([target_height, target_width], "sizes")
    after = cast(target, dtypes.int32) - before - _size(x)
    amounts = [[0, 0]] * (len(x.shape) - 3) + [[before[i], after[i]] for i in (0, 1)] + [[0, 0]]
    dims = x.shape[:-3] + shapes.described(target) + x.shape[-1:]
    return shapes.checked_shape(shapes.pad(x, amounts), dims)


@operation
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    """Crops or pads with zeros around the centre."""
    x = _with_pixels(image)
    target = cast(shapes.integers([target_height, target_width], "sizes"), dtypes.int32)
    excess = _size(x) - target
    x = crop_to_bounding_box(x, *math.maximum(excess // 2, 0), *math.minimum(_size(x), target))
    return pad_to_bounding_box(x, *math.maximum(-excess // 2, 0), target_height, target_width)


@operation
def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Any:
    """Resizes without distortion, and pads with zeros around the centre."""
    return padded_resize(
        image, target_height, target_width, lambda *args: resize(*args, method, antialias=antialias)
    )


def padded_resize(image: Any, target_height: Any, target_width: Any, resizer: Any) -> Any:
    x = as_images(image)
    old = cast(_size(x), dtypes.float32)
    target = cast(shapes.integers([target_height, target_width], "sizes"), dtypes.float32)
    new = old / math.reduce_max(old / target)
    offsets = cast(math.maximum((target - new) / 2, 0), dtypes.int32)
    x = resizer(x, cast(new, dtypes.int32))
    return pad_to_bounding_box(x, *offsets, target_height, target_width)


@operation
def central_crop(image: Any, central_fraction: Any) -> Any:
    if not isinstance(central_fraction, Traced) and not 0 < central_fraction <= 1:
        raise ValueError(f"central_fraction must be in (0, 1], not {central_fraction}")
    x = as_images(image)
    old = cast(_size(x), dtypes.float64)
    share = (
        cast(central_fraction, old.dtype)
        if isinstance(central_fraction, Traced)
        else float(central_fraction)
    )
    if isinstance(share, Traced):
        share = checked(share, (share > 0) & (share <= 1), "central_fraction must be in (0, 1]")
    margins = cast((old - old * share) / 2, dtypes.int32)
    return crop_to_bounding_box(x, *margins, *(_size(x) - 2 * margins))


@operation
def flip_left_right(image: Any) -> Any:
    return slicing.reverse(as_images(image), [-2])


@operation
def flip_up_down(image: Any) -> Any:
    return slicing.reverse(as_images(image), [-3])


@operation
def transpose(image: Any) -> Any:
    x = as_images(image)
    return shapes.transpose(x, [1, 0, 2] if x.shape.rank == 3 else [0, 2, 1, 3])


@operation
def rot90(image: Any, k: Any = 1) -> Any:
    """`k` quarter turns, anticlockwise."""
    x, turns = as_images(image), shapes.integers(k, "k") % 4
    ways = [
        lambda: x,
        lambda: transpose(flip_left_right(x)),
        lambda: flip_up_down(flip_left_right(x)),
        lambda: flip_left_right(transpose(x)),
    ]
    fixed = fixed_value(turns)
    return switch_case(turns, ways) if fixed is None else ways[fixed]()
