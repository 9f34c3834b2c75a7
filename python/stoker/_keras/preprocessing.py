"""Keras's preprocessing layers in a dataset's function, where they record Stoker's own operations.

A layer's vocabulary or statistics are read when the function is traced.
"""

import collections
import concurrent.futures
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import data, dtypes, image, ops
from stoker._keras import data_layers, private

_PUNCTUATION = r"[!-/:-@\[-`{-~]"


def _asked(method: Callable[[], Any]) -> Any:
    """On another thread, since TensorFlow runs nothing on one that traces a function."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(method).result()


def _refuse(layer: Any, what: str) -> TypeError:
    return TypeError(
        f"a dataset's function cannot call {type(layer).__name__} with {what}; put it in the model"
    )


def _encoded(layer: Any, ids: Any, mode: str, depth: int) -> Any:
    """An id of -1 counts for nothing."""
    if mode == "int":
        return ids
    if mode not in ("one_hot", "multi_hot", "count") or _asked(layer.get_config).get("sparse"):
        raise _refuse(layer, f"output_mode={mode!r}, or with a sparse output")
    ids = ids.to_tensor(-1) if isinstance(ids, ops.RaggedTensor) else ops.convert_to_tensor(ids)
    if mode == "one_hot":
        return ops.one_hot(
            ids[..., 0] if ids.shape.rank and ids.shape[-1] == 1 else ids, depth, dtype=dtypes.int64
        )

    def count(row: Any) -> Any:
        return ops.math.unsorted_segment_sum(ops.ones_like(row), row, depth)

    counts = ops.map_fn(count, ids) if ids.shape.rank == 2 else count(ops.ensure_shape(ids, [None]))
    return counts if mode == "count" else ops.minimum(counts, 1)


def _indexed(layer: Any, tokens: Any, mask: Any, unknown: int) -> Any:
    """The vocabulary starts with any mask, and then `unknown` places for all other tokens."""
    config = _asked(layer.get_config)
    vocabulary = _asked(layer.get_vocabulary)
    mode, is_text = config["output_mode"], tokens.dtype == dtypes.string
    first = int(mask is not None and mode == "int")
    dtype = dtypes.string if is_text else dtypes.int64
    known = vocabulary[first + unknown :]
    if not known:
        raise ValueError(f"{layer.name} has no vocabulary; call adapt or set_vocabulary first")
    numbers = np.arange(first + unknown, len(vocabulary))
    table = ops.lookup.StaticHashTable(
        ops.lookup.KeyValueTensorInitializer(known, numbers, dtype), -1
    )

    def find(x: Any) -> Any:
        x = x if is_text else ops.cast(x, dtype)
        ids = table.lookup(x)
        if unknown > 1:
            place = ops.strings.to_hash_bucket_fast(x, unknown) if is_text else x % unknown
        elif unknown:
            place = np.int64(0)
        else:
            is_known = ids >= 0 if mask is None else (ids >= 0) | (x == mask)
            ops.Assert(
                ops.reduce_all(is_known), [f"{layer.name}: a token is not in the vocabulary"]
            )
        ids = ops.where(ids < 0, first + place, ids) if unknown else ids
        return ids if mask is None else ops.where(x == mask, np.int64(first - 1), ids)

    depth = config["max_tokens"] if config["pad_to_max_tokens"] else len(vocabulary)
    return _encoded(layer, ops.ragged.map_flat_values(find, tokens), mode, depth)


def _lookup(layer: Any, x: Any) -> Any:
    config = _asked(layer.get_config)
    if config.get("oov_method", "floormod") != "floormod" or config.get("salt") is not None:
        raise _refuse(layer, "another hash for unknown tokens")
    if not config["invert"]:
        return _indexed(layer, x, config["mask_token"], config["num_oov_indices"])
    vocabulary = _asked(layer.get_vocabulary)
    dtype = dtypes.string if isinstance(config["oov_token"], str) else dtypes.int64
    entries = ops.lookup.KeyValueTensorInitializer(
        np.arange(len(vocabulary)), vocabulary, None, dtype
    )
    return ops.lookup.StaticHashTable(entries, config["oov_token"]).lookup(
        ops.cast(x, dtypes.int64)
    )


def _tokens(config: dict[str, Any], x: Any) -> Any:
    clean, split, widths = config["standardize"], config["split"], config["ngrams"]
    if callable(clean):
        x = clean(x)
    elif clean:
        x = ops.strings.lower(x) if "lower" in clean else x
        x = ops.strings.regex_replace(x, _PUNCTUATION, "") if "punctuation" in clean else x
    if split is not None and len(x.shape) > 1:
        x = ops.squeeze(x, -1)
    if callable(split):
        x = split(x)
    elif split:
        x = ops.strings.split(x) if split == "whitespace" else ops.strings.unicode_split(x, "UTF-8")
    if widths is None:
        return x
    return ops.strings.ngrams(x, list(range(1, widths + 1)) if isinstance(widths, int) else widths)


def _vectorize(layer: Any, x: Any) -> Any:
    config = _asked(layer.get_config)
    ids, length = _indexed(layer, _tokens(config, x), "", 1), config["output_sequence_length"]
    if config["output_mode"] != "int" or config["ragged"]:
        return ids
    ids = ids.to_tensor() if isinstance(ids, ops.RaggedTensor) else ids
    if length is None:
        return ids
    ids = ids[..., :length]
    ids = ops.pad(ids, [[0, 0]] * (len(ids.shape) - 1) + [[0, length - ops.shape(ids)[-1]]])
    return ops.ensure_shape(ids, [*ids.shape[:-1], length])


def _rescale(layer: Any, x: Any) -> Any:
    scale, offset = (ops.cast(value, layer.compute_dtype) for value in (layer.scale, layer.offset))
    return ops.cast(x, layer.compute_dtype) * scale + offset


def _resize(layer: Any, x: Any) -> Any:
    if (
        layer.crop_to_aspect_ratio
        or layer.pad_to_aspect_ratio
        or layer.data_format != "channels_last"
    ):
        return data_layers.call(layer, x)
    size = layer.height, layer.width
    return ops.cast(
        image.resize(x, size, layer.interpolation, antialias=layer.antialias), layer.compute_dtype
    )


def _hash(layer: Any, x: Any) -> Any:
    masks = int(layer.mask_value is not None and layer.num_bins > 1)

    def place(x: Any) -> Any:
        text = x if x.dtype == dtypes.string else ops.strings.as_string(ops.cast(x, dtypes.int64))
        if layer.strong_hash:
            ids = ops.strings.to_hash_bucket_strong(text, layer.num_bins - masks, layer.salt)
        else:
            ids = ops.strings.to_hash_bucket_fast(text, layer.num_bins - masks)
        return ops.where(x == layer.mask_value, np.int64(0), ids + 1) if masks else ids

    ids = ops.ragged.map_flat_values(place, x)
    return ops.cast(_encoded(layer, ids, layer.output_mode, layer.num_bins), layer.dtype)


_CALLS = {
    "Hashing": _hash,
    "IntegerLookup": _lookup,
    "Rescaling": _rescale,
    "Resizing": _resize,
    "StringLookup": _lookup,
    "TextVectorization": _vectorize,
}


def _adapt_vocabulary(layer: Any, dataset: data.Dataset) -> None:
    """As Keras orders them: the most frequent first, and among equals the greatest."""
    config, counts = _asked(layer.get_config), collections.Counter[Any]()
    if config["output_mode"] == "tf_idf":
        raise TypeError("adapt cannot weigh the tokens of a Stoker dataset; give it an array")

    def flat(x: Any) -> Any:
        x = _tokens(config, x) if "standardize" in config else x
        return x.flat_values if isinstance(x, ops.RaggedTensor) else ops.reshape(x, [-1])

    for tokens in dataset.map(flat).as_numpy_iterator():
        counts.update(tokens.tolist())
    mask = config.get("mask_token", "")
    for special in (mask, config.get("oov_token", "[UNK]")):
        del counts[special.encode() if isinstance(special, str) else special]
    reserved = config.get("num_oov_indices", 1) + (
        mask is not None and config["output_mode"] == "int"
    )
    ranked = sorted(counts, key=lambda token: (counts[token], token), reverse=True)
    kept = ranked[: config["max_tokens"] and config["max_tokens"] - reserved]
    layer.set_vocabulary([x.decode() if isinstance(x, bytes) else x for x in kept])


def _translated(kind: Any, layer: Any, inputs: Any, **options: Any) -> Any:
    is_plain = type(layer).call is kind.call and not isinstance(inputs, dict)
    if not is_plain and isinstance(layer, private.DataLayer):
        return data_layers.call(layer, inputs, **options)
    if not is_plain:
        raise _refuse(layer, "a `call` of its own, or with a dict")
    x = inputs if isinstance(inputs, ops.RaggedTensor) else ops.convert_to_tensor(inputs)
    return _CALLS[kind.__name__](layer, x)


def _patch_adapt(kind: Any) -> None:
    own = kind.adapt

    @functools.wraps(own)
    def adapt(self: Any, *args: Any, **kwargs: Any) -> Any:
        source = args[0] if args else kwargs.get("data")
        if not isinstance(source, data.Dataset):
            return own(self, *args, **kwargs)
        steps = kwargs.get("steps")
        return _adapt_vocabulary(self, source if steps is None else source.take(steps))

    kind.adapt = adapt


def patch(layers: Any) -> None:
    """Takes the module keras.layers."""
    data_layers.divert(private.DataLayer, data_layers.call)
    for kind in (layers.Pipeline, private.Sequential):
        data_layers.divert(kind, data_layers.in_turn)
    for kind in (getattr(layers, name) for name in _CALLS):
        data_layers.divert(kind, functools.partial(_translated, kind))
    for name in ("IntegerLookup", "StringLookup", "TextVectorization"):
        _patch_adapt(getattr(layers, name))
