"""Characters. UTF-8 is handled in C; other encodings, and offsets, use Python's codecs."""

import codecs
import itertools
import re
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._boxes import RaggedTensor, RaggedTensorSpec
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.elementwise import cast, select
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import checked, operand, operation
from stoker.ops.strings._bytes import (
    _BYTES,
    _as_rows,
    _each,
    _elementwise,
    _on_characters,
    reduce_join,
)

_RULES = ("replace", "ignore", "strict")  # as in characters.c
# A run of invalid bytes is decoded to a lone surrogate, which tells its length.
_MARK, _MARKS = 0xDC00, "\udc00-\udfff"
codecs.register_error("stoker.mark", lambda e: (chr(_MARK + e.end - e.start), e.end))


def _rule(errors: str) -> int:
    if errors not in _RULES:
        raise ValueError(f"errors must be one of {', '.join(_RULES)}, not {errors!r}")
    return _RULES.index(errors)


def _codec(encoding: str) -> str:
    try:
        b"".decode(encoding), "".encode(encoding)
        return codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"{encoding!r} is no encoding of text") from None


def _output_codec(encoding: str) -> str:
    if encoding not in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
        raise ValueError(f"the output is UTF-8, UTF-16-BE or UTF-32-BE, not {encoding!r}")
    return _codec(encoding)


def _marked(text: bytes, codec: str) -> tuple[str, str, int]:
    """The characters, their codec with its byte order, and the size of any mark that gave that."""
    size = 0
    if codec in ("utf-16", "utf-32"):
        marks = {f"{codec}-{order}": "\ufeff".encode(f"{codec}-{order}") for order in ("be", "le")}
        found = [(name, len(mark)) for name, mark in marks.items() if text.startswith(mark)]
        codec, size = found[0] if found else (f"{codec}-be", 0)
    return text[size:].decode(codec, "stoker.mark"), codec, size


def _invalid(controls: bool) -> re.Pattern[str]:
    return re.compile(f"[{_MARKS}\0-\x1f]" if controls else f"[{_MARKS}]")


@_elementwise
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Any:
    source, target = _codec(input_encoding), _output_codec(output_encoding)
    invalid = _invalid(replace_control_characters)
    filler = "" if _RULES[_rule(errors)] == "ignore" else chr(replacement_char)

    def transcode(text: bytes) -> bytes:
        characters = _marked(text, source)[0]
        if errors == "strict" and invalid.search(characters):
            raise ValueError(f"a string is not valid {input_encoding}")
        return invalid.sub(lambda _: filler, characters).encode(target)

    return _on_characters(transcode, dtypes.string, operand(input, dtypes.string))


def _split_utf8(input: Any, errors: str, replacement: int, dtype: dtypes.DType) -> Any:
    stored = dtype if dtype is dtypes.string else dtypes.int64
    settings = {"errors": _rule(errors), "replacement": chr(replacement).encode()}
    boxes = _each(
        "split_characters", input, dtypes.string, codes=stored is dtypes.int64, **settings
    )
    return RaggedTensorSpec._of(boxes.shape, stored)._replace(dtype=dtype)._open(boxes)


@_elementwise
def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Any:
    if _codec(input_encoding) != "utf-8" or replace_control_characters:
        options = errors, replacement_char, replace_control_characters
        input = unicode_transcode(input, input_encoding, "UTF-8", *options)
    return _split_utf8(input, errors, replacement_char, dtypes.int32)


@_elementwise
def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD
) -> Any:
    if _codec(input_encoding) == "utf-8":
        return _split_utf8(input, errors, replacement_char, dtypes.string)
    utf8 = unicode_transcode(input, input_encoding, "UTF-8", errors, replacement_char)
    return unicode_transcode(unicode_split(utf8, "UTF-8"), "UTF-8", input_encoding)


def _with_offsets(
    characters: Any, input: Any, encoding: str, errors: str, controls: bool = False
) -> tuple[Any, Any]:
    source, invalid = _codec(encoding), _invalid(controls)

    def offsets(text: bytes) -> bytes:
        found, codec, first = _marked(text, source)
        sizes = (
            ord(c) - _MARK if _invalid(False).match(c) else len(c.encode(codec)) for c in found
        )
        pairs = zip(found, itertools.accumulate(sizes, initial=first), strict=False)
        kept = [at for c, at in pairs if errors != "ignore" or not invalid.match(c)]
        return np.array(kept, "<i8").tobytes()

    texts = operand(input.flat_values if isinstance(input, RaggedTensor) else input, dtypes.string)
    packed = reduce_join(shapes.reshape(_on_characters(offsets, dtypes.string, texts), [-1]))
    starts = apply_one(
        "decode_raw", [packed], [None], dtypes.int64, dtype=dtypes.int64._code, little_endian=True
    )
    is_ragged = isinstance(characters, RaggedTensor)
    return characters, characters.with_flat_values(starts) if is_ragged else starts


@operation
def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Any:
    """With the byte at which each character starts."""
    controls = replace_control_characters
    codes = unicode_decode(input, input_encoding, errors, replacement_char, controls)
    return _with_offsets(codes, input, input_encoding, errors, controls)


@operation
def unicode_split_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD
) -> Any:
    characters = unicode_split(input, input_encoding, errors, replacement_char)
    return _with_offsets(characters, input, input_encoding, errors)


@operation
def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD
) -> Any:
    """The code points along the last axis."""
    if _output_codec(output_encoding) != "utf-8":
        texts = unicode_encode(input, "UTF-8", errors, replacement_char)
        return unicode_transcode(texts, "UTF-8", output_encoding)
    _rule(errors)
    nested = _as_rows(input)
    codes = operand(nested.flat_values, dtypes.int32)
    is_valid = (codes >= 0) & (codes <= 0x10FFFF) & (codes >> 11 != 0x1B)
    is_valid &= (codes & 0xFFFE != 0xFFFE) & ((codes < 0xFDD0) | (codes > 0xFDEF))
    if errors == "strict":
        codes = checked(codes, is_valid, "unicode_encode: a code point is not valid")
    codes = select(is_valid, codes, replacement_char)[:, None]
    more = sum(cast(codes >= first, dtypes.int32) for first in (0x80, 0x800, 0x10000))
    left = more - np.arange(4, dtype=np.int32)  # bytes after each
    bits, lead = codes >> 6 * select(left < 0, 0, left), slicing.gather([0, 0xC0, 0xE0, 0xF0], more)
    units = select(left == more, bits | lead, bits & 0x3F | 0x80)
    is_used = (left >= 0) & (is_valid[:, None] | (errors != "ignore"))
    characters = reduce_join(slicing.gather(_BYTES, select(is_used, units, 256)), 1)
    texts = reduce_join(nested.with_flat_values(characters), -1)
    if isinstance(input, RaggedTensor):
        return texts
    flat = texts.flat_values if isinstance(texts, RaggedTensor) else texts
    return shapes.reshape(flat, shapes.shape(input)[:-1])
