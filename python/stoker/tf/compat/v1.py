"""TensorFlow 1's spellings. A name that meant the same then is that of `stoker.tf`."""

import contextlib
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _arrays
from stoker.image._geometry import padded_resize, resize_on_grid
from stoker.ops._tracing.values import operand, operation
from stoker.tf import _names as v2

__all__ = [
    "SparseTensorValue",
    "image",
    "name_scope",
    "sparse_to_dense",
    "string_split",
    "strings",
    "to_float",
    "to_int32",
    "to_int64",
    "where",
    "while_loop",
]

_MOVED = {
    "io": "FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_csv "
    "decode_raw parse_example parse_single_example parse_single_sequence_example parse_tensor "
    "read_file",
    "math": "ceil cumprod floordiv floormod is_finite is_inf is_nan log log1p mod "
    "rsqrt squared_difference",
    "debugging": "assert_greater_equal assert_less_equal assert_none_equal check_numerics",
}
_RENAMED = {
    "py_func": v2.ops.numpy_function,
    "python_io": v2.io,
    "random_crop": v2.image.random_crop,
    "random_normal": v2.ops.random.normal,
    "random_shuffle": v2.ops.random.shuffle,
    "random_uniform": v2.ops.random.uniform,
    "regex_replace": v2.ops.strings.regex_replace,
    "set_random_seed": v2.ops.random.set_seed,
    "sparse_tensor_to_dense": v2.ops.sparse.to_dense,
    "string_join": v2.ops.strings.join,
    "string_to_hash_bucket_fast": v2.ops.strings.to_hash_bucket_fast,
    "string_to_number": v2.ops.strings.to_number,
    "truncated_normal": v2.ops.random.truncated_normal,
    "where_v2": v2.ops.where,
    **{
        name: getattr(getattr(v2, home), name)
        for home, names in _MOVED.items()
        for name in names.split()
    },
}


def __getattr__(name: str) -> Any:
    if name in _RENAMED:
        return _RENAMED[name]
    return getattr(v2, name) if name in v2.__all__ else v2.missing(f"compat.v1.{name}")


def _like(module: types.ModuleType, *without: str, **changed: Any) -> types.SimpleNamespace:
    kept = {name: getattr(module, name) for name in module.__all__ if name not in without}
    return types.SimpleNamespace(**kept | changed)


def name_scope(
    name: str | None, default_name: str | None = None, values: Any = None
) -> contextlib.AbstractContextManager[str]:
    return v2.ops.name_scope(name or default_name or "")


@operation
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """A vector of conditions chooses whole rows."""
    flags = operand(condition)
    if x is not None and flags.shape.rank == 1:
        flags = flags[(..., *[None] * (len(operand(x).shape) - 1))]
    return v2.ops.where(flags, x, y)


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    *more: Any,
    return_same_structure: bool = False,
    **options: Any,
) -> Any:
    state = v2.ops.while_loop(cond, body, loop_vars, *more, **options)
    return state if return_same_structure or len(state) > 1 else state[0]


def _caster(dtype: Any) -> Callable[..., Any]:
    return lambda x, name=None: v2.ops.cast(x, dtype)


to_float, to_int32, to_int64 = map(_caster, (v2.float32, v2.int32, v2.int64))


class _ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_METHODS = ("bilinear", "nearest", "bicubic", "area")


@operation
def _resize(
    images: Any,
    size: Any,
    method: Any = 0,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
) -> Any:
    """The old and the new pixels share their top left one, or with `align_corners` all corners."""
    kind = _METHODS[method] if method in range(4) else method
    if kind not in _METHODS or (kind == "area" and align_corners):
        raise ValueError(f"cannot resize by {method!r} with align_corners={align_corners}")
    return resize_on_grid(images, size, kind, preserve_aspect_ratio, grid=1 + bool(align_corners))


def _resize_by(method: str) -> Callable[..., Any]:
    def run(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Any:
        if half_pixel_centers and align_corners:
            raise ValueError("half_pixel_centers and align_corners exclude each other")
        if half_pixel_centers:
            return v2.image.resize(images, size, method)
        return _resize(images, size, method, align_corners)

    return run


@operation
def _resize_with_pad(
    image: Any, target_height: Any, target_width: Any, method: Any = 0, align_corners: bool = False
) -> Any:
    return padded_resize(
        image, target_height, target_width, lambda x, size: _resize(x, size, method, align_corners)
    )


def _sample_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = None,
    seed2: Any = None,
    *more: Any,
    **options: Any,
) -> Any:
    both = (seed or 0) + ((seed2 or 0) << 32)
    return v2.image.sample_distorted_bounding_box(
        image_size, bounding_boxes, both, *more, **options
    )


image = _like(
    v2.image,
    "resize_with_pad",
    ResizeMethod=_ResizeMethod,
    resize=_resize,
    resize_images=_resize,
    resize_area=_resize_by("area"),
    resize_bicubic=_resize_by("bicubic"),
    resize_bilinear=_resize_by("bilinear"),
    resize_nearest_neighbor=_resize_by("nearest"),
    resize_image_with_pad=_resize_with_pad,
    resize_image_with_crop_or_pad=v2.image.resize_with_crop_or_pad,
    sample_distorted_bounding_box=_sample_box,
)
SparseTensorValue = v2.ops.SparseTensor  # which holds values too


def _as_result(pieces: Any, result_type: str) -> Any:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type is SparseTensor or RaggedTensor, not {result_type!r}")
    return pieces.to_sparse() if result_type == "SparseTensor" else pieces


@operation
def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
) -> Any:
    """At each byte of `sep`; if that is empty, into bytes."""
    texts = v2.ops.ensure_shape(operand(source, v2.string), [None])
    given = next((x for x in (sep, delimiter) if x is not None), " ")
    gaps = _arrays.as_bytes(np.asarray(given, object)[()])
    if not gaps:
        return _as_result(v2.ops.strings.bytes_split(texts), result_type)
    first, letters = gaps[:1], v2.ops.strings.bytes_split(texts)
    is_gap = v2.ops.reduce_any(letters.values[:, None] == [bytes([x]) for x in gaps], 1)
    letters = letters.with_values(v2.ops.where(is_gap, first, letters.values))
    pieces = v2.ops.strings.split(v2.ops.strings.reduce_join(letters, 1), first)
    wanted = v2.ops.gather(texts, pieces.value_rowids()) if not skip_empty else pieces.values
    kept = v2.ops.ragged.boolean_mask(pieces, pieces.with_values(wanted != b""))
    return _as_result(kept, result_type)


@operation
def _split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
) -> Any:
    texts = source if input is None else input
    if not isinstance(texts, v2.ops.RaggedTensor):
        texts = operand(texts, v2.string)
        texts = texts if texts.shape.rank else texts[None]
    return _as_result(v2.ops.strings.split(texts, sep, maxsplit), result_type)


@operation
def sparse_to_dense(
    sparse_indices: Any, output_shape: Any, sparse_values: Any, default_value: Any = 0
) -> Any:
    places, values = v2.ops.cast(sparse_indices, v2.int64), operand(sparse_values)
    places = places if places.shape.rank == 2 else v2.ops.reshape(places, [-1, 1])
    values = v2.ops.broadcast_to(values, v2.ops.shape(places)[:1])
    return v2.ops.sparse.to_dense(v2.ops.SparseTensor(places, values, output_shape), default_value)


# These two took their arguments in another order.
strings = _like(v2.ops.strings, "length", "substr", split=_split)
