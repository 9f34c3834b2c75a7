"""Operations on the bytes of strings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _arrays
from stoker import _dtypes as dtypes
from stoker.ops._boxes import RaggedTensor, RaggedTensorSpec
from stoker.ops._boxes import rows as ragged
from stoker.ops._boxes.ragged import runs
from stoker.ops._functions import control, reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import broadcast_together, cast, select
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import checked, distinct_axes, operand, operation, resolve_axis


def _each(op: str, value: Any, result: dtypes.DType, *more: Traced, **settings: Any) -> Traced:
    x = operand(value, dtypes.string)
    return apply_one(op, [x, *more], x.shape, result, **settings)


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operation that takes a ragged tensor too."""

    @functools.wraps(function)
    def run(input: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(input, RaggedTensor):
            return input.with_flat_values(function(input.flat_values, *args, **kwargs))
        return function(input, *args, **kwargs)

    return operation(run)


def _is_utf8(choice: str, plain: str, utf8: str) -> bool:
    if choice not in (plain, utf8):
        raise ValueError(f"expected {plain!r} or {utf8!r}, not {choice!r}")
    return choice == utf8


def _characters(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _on_characters(function: Callable[..., Any], result: dtypes.DType, *values: Traced) -> Any:
    """Unicode is left to Python."""
    each = np.vectorize(function, [result.dtype])
    call = functools.wraps(function)(lambda *arrays: each(*(np.array(x, object) for x in arrays)))
    returned = control.numpy_function(call, values, result, stateful=False)
    return shapes.checked_shape(returned, values[0].shape)


@_elementwise
def length(input: Any, unit: str = "BYTE") -> Any:
    x = operand(input, dtypes.string)
    if _is_utf8(unit, "BYTE", "UTF8_CHAR"):
        return _on_characters(lambda text: len(_characters(text)), dtypes.int32, x)
    return _each("string_length", x, dtypes.int32)


@_elementwise
def strip(input: Any) -> Any:
    return _each("edit_strings", input, dtypes.string, kind=0)


@_elementwise
def lower(input: Any, encoding: str = "") -> Any:
    """Of ASCII letters, unless `encoding` is "utf-8"."""
    x = operand(input, dtypes.string)
    if _is_utf8(encoding, "", "utf-8"):
        return _on_characters(lambda text: _characters(text).lower(), dtypes.string, x)
    return _each("edit_strings", x, dtypes.string, kind=1)


@_elementwise
def upper(input: Any, encoding: str = "") -> Any:
    x = operand(input, dtypes.string)
    if _is_utf8(encoding, "", "utf-8"):
        return _on_characters(lambda text: _characters(text).upper(), dtypes.string, x)
    return _each("edit_strings", x, dtypes.string, kind=2)


def _part_of_text(text: bytes, pos: int, count: int) -> str:
    characters = _characters(text)
    if abs(pos) > len(characters):
        raise ValueError(f"position {pos} is outside the string")
    return characters[pos:][: None if count < 0 else count]


@_elementwise
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE") -> Any:
    x = operand(input, dtypes.string)
    bounds = [shapes.integers(value, "pos and len") for value in (pos, len)]
    utf8 = _is_utf8(unit, "BYTE", "UTF8_CHAR")
    bounds[0].shape.merge_with(bounds[1].shape)
    if not utf8 and not any(bound.shape.rank for bound in bounds):
        return _each("substring", x, dtypes.string, shapes.integers([pos, len], "pos and len"))
    whole = broadcast_together(x, *bounds)
    if utf8:
        return _on_characters(_part_of_text, dtypes.string, *whole)
    parts = control.map_fn(lambda row: substr(*row), tuple(shapes.reshape(z, [-1]) for z in whole))
    return shapes.reshape(parts, shapes.shape(whole[0]))


@_elementwise
def to_number(input: Any, out_type: Any = dtypes.float32) -> Any:
    dtype = dtypes.as_dtype(out_type)
    return _each("to_number", input, dtype, dtype=dtype._code)


@operation
def join(inputs: Sequence[Any], separator: str = "") -> Any:
    if model := next(([x] for x in inputs if isinstance(x, RaggedTensor)), None):
        return model[0].with_flat_values(join(list(map(model[0]._values_of, inputs)), separator))
    parts = [operand(part, dtypes.string) for part in inputs] or [operand("")]
    if any(part.shape.rank != 0 for part in parts):
        parts = broadcast_together(*parts)
    rest = [x for part in parts[1:] for x in (operand(separator), part)]
    return _each("join_strings", parts[0], dtypes.string, *rest)


@_elementwise
def split(input: Any, sep: str | bytes | None = None, maxsplit: int = -1) -> Any:
    """As Python splits. One string gives a vector, and several a RaggedTensor."""
    boxes = _each("split_strings", input, dtypes.string, separator=sep, most_splits=maxsplit)
    return RaggedTensorSpec._of(boxes.shape, dtypes.string)._open(boxes)


def _text(value: Any, name: str) -> bytes:
    if isinstance(value, Traced):
        raise TypeError(f"{name} must be fixed when the function is traced")
    return _arrays.as_bytes(np.asarray(value, object)[()])


@_elementwise
def regex_replace(input: Any, pattern: Any, rewrite: Any, replace_global: bool = True) -> Any:
    """In `rewrite`, a backslash and a digit stand for that group."""
    texts = {"pattern": _text(pattern, "pattern"), "rewrite": _text(rewrite, "rewrite")}
    return _each("regex", input, dtypes.string, **texts, **{"global": bool(replace_global)})


@_elementwise
def regex_full_match(input: Any, pattern: Any) -> Any:
    return _each("regex", input, dtypes.bool, pattern=_text(pattern, "pattern"))


_FARMHASH, _SIPHASH, _MURMUR = range(3)  # as in hashes.c


@_elementwise
def to_hash_bucket_fast(input: Any, num_buckets: int) -> Any:
    """The three hashes are TensorFlow's, bit for bit."""
    return _each("hash_strings", input, dtypes.int64, kind=_FARMHASH, buckets=int(num_buckets))


@_elementwise
def to_hash_bucket_strong(input: Any, num_buckets: int, key: Sequence[int]) -> Any:
    pair = np.array([int(part) % 2**64 for part in key], np.uint64).view(np.int64)
    return _each(
        "hash_strings", input, dtypes.int64, kind=_SIPHASH, buckets=int(num_buckets), key=pair
    )


@_elementwise
def to_hash_bucket(input: Any, num_buckets: int) -> Any:
    return _each("hash_strings", input, dtypes.int64, kind=_MURMUR, buckets=int(num_buckets))


@_elementwise
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Any:
    """As printf does, with %d, %f, %e or for `shortest` %g. `fill` is a space or "0"."""
    x = operand(input)
    if x.dtype.is_complex or fill not in ("", " ", "0") or (scientific and shortest):
        raise ValueError(
            "as_string takes real numbers, one notation, and a space or 0 to fill with"
        )
    if not x.dtype.is_floating and (scientific or shortest or precision >= 0):
        raise ValueError(f"a notation or a precision does not apply to {x.dtype}")
    if x.dtype is dtypes.string or x.dtype.is_bool:
        if width > 0:
            raise ValueError(f"a width does not apply to {x.dtype}")
        return select(x, "true", "false") if x.dtype.is_bool else x
    wide = (
        dtypes.float64
        if x.dtype.is_floating
        else dtypes.uint64
        if x.dtype.is_unsigned
        else dtypes.int64
    )
    return apply_one(
        "format_numbers",
        [cast(x, wide)],
        x.shape,
        dtypes.string,
        style=ord("e" if scientific else "g" if shortest else "f"),
        precision=precision if precision >= 0 else None,
        width=width,
        zeros=fill == "0",
    )


@operation
def reduce_join(inputs: Any, axis: Any = None, keepdims: bool = False, separator: str = "") -> Any:
    """A ragged tensor is joined along its last axis."""
    gap = _text(separator, "separator")

    def joined(values: Any, splits: Any, dims: Any) -> Any:
        operands = [operand(values, dtypes.string), cast(splits, dtypes.int64)]
        return shapes.reshape(
            apply_one("join_rows", operands, [None], dtypes.string, separator=gap), dims
        )

    if isinstance(inputs, RaggedTensor):
        rank = len(inputs.shape)
        if axis is None and not keepdims:
            return reduce_join(inputs.flat_values, separator=separator)
        if axis is None or [resolve_axis(a, rank) for a in shapes.fixed_integers(axis, "axis")] != [
            rank - 1
        ]:
            raise ValueError(f"{inputs} can be joined only along its last axis")
        if inputs.ragged_rank < rank - 1:
            return inputs.with_flat_values(reduce_join(inputs.flat_values, -1, keepdims, separator))
        *outer, splits = inputs.nested_row_splits
        rows = joined(inputs.flat_values, splits, [-1, 1] if keepdims else [-1])
        rows = RaggedTensor.from_nested_row_splits(rows, outer)
        return rows if outer else shapes.checked_shape(rows, inputs.shape[:1] + rows.shape[1:])
    x = operand(inputs, dtypes.string)
    if axis is None and not keepdims:
        return joined(x, shapes.stack([0, shapes.size(x)]), [])
    every = range(len(x.shape))
    axes = (
        list(every)[::-1]
        if axis is None
        else distinct_axes(shapes.fixed_integers(axis, "axis"), len(every))
    )
    kept, dims = [a for a in every if a not in axes], list(shapes.shape(x))
    count, each = (
        functools.reduce(lambda n, a: n * dims[a], side, operand(1)) for side in (kept, axes)
    )
    result = [dims[a] if a in kept else 1 for a in (every if keepdims else kept)]
    return joined(shapes.transpose(x, kept + axes[::-1]), shapes.range(count + 1) * each, result)


_BYTES = np.array([*(bytes([code]) for code in range(256)), b""], object)


@_elementwise
def bytes_split(input: Any) -> Any:
    x = operand(input, dtypes.string)
    whole = reduce_join(x)
    codes = apply_one(
        "decode_raw", [whole], [None], dtypes.uint8, dtype=dtypes.uint8._code, little_endian=True
    )
    pieces = slicing.gather(_BYTES, codes)
    rows = RaggedTensor.from_row_lengths(pieces, shapes.reshape(length(x), [-1]))
    boxes = shapes.reshape(rows._boxes, shapes.shape(x))
    return RaggedTensorSpec._of(x.shape, dtypes.string)._open(boxes)


def _as_rows(x: Any) -> Any:
    """Such that the last axis is ragged. A vector becomes one row."""
    if isinstance(x, RaggedTensor):
        extra = len(x.shape) - x.ragged_rank - 1
        return x.with_flat_values(_as_rows(x.flat_values)) if extra else x
    x = operand(x)
    x = x[None] if len(x.shape) == 1 else x
    return RaggedTensor.from_tensor(x, ragged_rank=len(x.shape) - 1)


def _ngrams_of_rows(
    rows: Any, width: int, separator: str, pads: Sequence[Any], padding: int, keeps_short: bool
) -> Any:
    lengths = cast(rows.row_lengths(), dtypes.int64)
    padded = (
        ragged.concat(
            [
                shapes.fill([rows.nrows(), padding], pads[0]),
                rows,
                shapes.fill([rows.nrows(), padding], pads[1]),
            ],
            1,
        )
        if padding
        else rows
    )
    sizes = lengths + 2 * padding
    counts = select(sizes >= width, sizes - width + 1, 0)
    if keeps_short:
        whole = reduce_join(padded, 1, separator=separator)
        return runs(
            whole,
            shapes.range(shapes.size(whole)),
            cast((counts == 0) & (lengths > 0), dtypes.int64),
        )
    starts = cast(padded.row_starts(), dtypes.int64)
    return join([runs(padded.values, starts + i, counts) for i in range(width)], separator)


@operation
def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
) -> Any:
    """Of each width in turn, along the last axis."""
    widths = shapes.fixed_integers(ngram_width, "ngram_width")
    if min(widths, default=0) < 1:
        raise ValueError(f"ngram_width must be positive, not {ngram_width}")
    if padding_width is not None and (pad_values is None or padding_width < 1):
        raise ValueError("padding_width must be positive, and needs pad_values")
    pads = pad_values if isinstance(pad_values, list | tuple) else [pad_values] * 2
    *outer, splits = (nested := _as_rows(data)).nested_row_splits
    rows = RaggedTensor.from_row_splits(operand(nested.flat_values, dtypes.string), splits)

    def of(width: int, keeps_short: bool = False) -> Any:
        padding = 0 if pad_values is None else min(padding_width or width, width - 1)
        return _ngrams_of_rows(rows, width, separator, pads, padding, keeps_short)

    parts = [of(width) for width in widths] + (
        [of(min(widths), True)] if preserve_short_sequences else []
    )
    grams = RaggedTensor.from_nested_row_splits(ragged.concat(parts, 1), outer)
    if isinstance(data, RaggedTensor):
        return grams
    x = operand(data)
    return (
        grams.values
        if len(x.shape) == 1
        else shapes.checked_shape(grams.to_tensor(), x.shape[:-1] + [None])
    )


@operation
def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = ""
) -> Any:
    x, ids = operand(inputs, dtypes.string), shapes.integers(segment_ids, "segment_ids")
    ids = shapes.shaped_like(ids, x[(..., *[0] * (len(x.shape) - len(ids.shape)))], "segment_ids")
    ids = checked(
        ids, (ids >= 0) & (ids < cast(num_segments, ids.dtype)), "there is no such segment"
    )
    inner = shapes.shape(x, ids.dtype)[len(ids.shape) :]
    width = reductions.reduce_prod(inner)
    places = shapes.reshape(shapes.reshape(ids, [-1, 1]) * width + shapes.range(width), [-1])
    count = cast(num_segments, ids.dtype)
    lengths = segments.unsorted_segment_sum(shapes.ones_like(places), places, count * width)
    ordered = slicing.gather(shapes.reshape(x, [-1]), reductions.argsort(places))
    joined = reduce_join(RaggedTensor.from_row_lengths(ordered, lengths), 1, separator=separator)
    return shapes.reshape(joined, [count, *inner])
