"""Other ways to decode features, for the `decoders` of `as_dataset` and `load`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from stoker import io, ops
from stoker.tfds.features import FeatureConnector, FeaturesDict, Sequence

__all__ = ["Decoder", "PartialDecoding", "SkipDecoding", "make_decoder"]


class Decoder:
    """Takes the place of one feature's own decoding."""

    feature: FeatureConnector

    def decode_example(self, serialized_example: Any) -> Any:
        raise NotImplementedError

    def decode_batch_example(self, serialized_example: Any) -> Any:
        return ops.map_fn(self.decode_example, serialized_example)


class SkipDecoding(Decoder):
    """Gives what the record holds, such as the bytes of an image's file."""

    def decode_example(self, serialized_example: Any) -> Any:
        return serialized_example

    decode_batch_example = decode_example


@dataclass
class _Function(Decoder):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def decode_example(self, serialized_example: Any) -> Any:
        return self.function(serialized_example, self.feature, *self.args, **self.kwargs)


def make_decoder(output_dtype: Any = None) -> Callable[..., Any]:
    """Decorates a function of an example and its feature. Tracing finds the type of its result."""
    return lambda function: functools.wraps(function)(
        lambda *args, **kwargs: _Function(function, args, kwargs)
    )


@dataclass
class PartialDecoding:
    """Reads only some features: a set of names, or a dict of True or of the same again."""

    features: Any
    decoders: Any = None


def _plan(
    feature: FeatureConnector,
    wanted: Any,
    decoder: Any,
    lengths: tuple[int | None, ...],
    parsers: dict[str, Any],
) -> Callable[[Any], Any]:
    """Adds what must be parsed, and returns the function that decodes the feature from that."""
    if isinstance(feature, Sequence):
        return _plan(feature.feature, wanted, decoder, (*lengths, feature._length), parsers)
    if isinstance(feature, FeaturesDict):
        return _plan_parts(feature, wanted, decoder or {}, lengths, parsers)
    parsers[feature._path] = feature._parser(lengths)
    if decoder is not None:
        decoder.feature = feature
    chosen = decoder or feature
    decode = chosen.decode_batch_example if lengths else chosen.decode_example
    return lambda parsed: decode(ops.cast(parsed[feature._path], feature._stored()[1]))


def _plan_parts(
    feature: FeaturesDict,
    wanted: Any,
    decoders: Any,
    lengths: tuple[int | None, ...],
    parsers: dict[str, Any],
) -> Callable[[Any], Any]:
    if isinstance(decoders, SkipDecoding):
        decoders = dict.fromkeys(feature, decoders)
    if not isinstance(decoders, Mapping):
        raise TypeError(f"the decoders of {', '.join(feature)} must be a dict, not {decoders!r}")
    if not isinstance(wanted, Mapping):
        wanted = dict.fromkeys(wanted if isinstance(wanted, set | list | tuple) else feature, True)
    if unknown := {*wanted, *decoders} - {*feature}:
        raise ValueError(f"there is no feature {min(unknown)!r}; there are {', '.join(feature)}")
    parts = {
        key: _plan(feature[key], wanted[key], decoders.get(key), lengths, parsers)
        for key in sorted(wanted)
        if wanted[key] is not False
    }
    return lambda parsed: {key: part(parsed) for key, part in parts.items()}


def record_decoder(features: FeatureConnector, decoders: Any) -> Callable[[Any], Any]:
    parsers: dict[str, Any] = {}
    partial = decoders if isinstance(decoders, PartialDecoding) else PartialDecoding(True, decoders)
    decode = _plan(features, partial.features, partial.decoders, (), parsers)

    def decode_record(record: Any) -> Any:
        return decode(io.parse_single_example(record, parsers))

    return decode_record
