"""WAV files, with the names of tf.audio."""

from typing import Any, NamedTuple

from stoker import _dtypes as dtypes
from stoker.ops import math
from stoker.ops._functions import control, shapes, slicing
from stoker.ops._spec import TensorSpec
from stoker.ops._tracing.recording import apply
from stoker.ops._tracing.values import operand, operation

__all__ = ["decode_wav"]


class DecodeWav(NamedTuple):
    audio: Any
    sample_rate: Any


def _with_channels(audio: Any, count: int) -> Any:
    found = shapes.shape(audio)[1]
    fitted = control.cond(
        found == count,
        lambda: audio,
        lambda: slicing.gather(audio, math.minimum(shapes.range(count), found - 1), axis=1),
    )
    return shapes.checked_shape(fitted, [None, count])


@operation
def decode_wav(contents: Any, desired_channels: int = -1, desired_samples: int = -1) -> DecodeWav:
    """16-bit PCM as float32, samples by channels. Missing channels repeat the last one, and missing
    samples are zeros."""
    if min(desired_channels, desired_samples) < -1:
        raise ValueError("desired_channels and desired_samples cannot be below -1")
    specs = [TensorSpec([None, None]), TensorSpec((), dtypes.int32)]
    audio, rate = apply("decode_wav", [operand(contents, dtypes.string)], specs)
    samples = shapes.shape(audio)[0]
    if desired_channels >= 0:
        audio = _with_channels(audio, desired_channels)
    if desired_samples >= 0:
        audio = shapes.pad(audio, [[0, math.maximum(desired_samples - samples, 0)], [0, 0]])
        audio = slicing.window(audio, 0, 0, desired_samples)
    return DecodeWav(audio, rate)
