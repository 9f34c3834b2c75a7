"""Frames, Fourier transforms and mel spectra, with the names of tf.signal."""

import math as plain
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops import math
from stoker.ops._functions import control, products, segments, shapes, slicing
from stoker.ops._functions.elementwise import FLOATS, cast, typed
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import term
from stoker.ops._tracing.values import checked, computed, operand, operation, resolve_axis

__all__ = [
    "fft",
    "frame",
    "hamming_window",
    "hann_window",
    "ifft",
    "inverse_stft",
    "irfft",
    "linear_to_mel_weight_matrix",
    "mfccs_from_log_mel_spectrograms",
    "overlap_and_add",
    "rfft",
    "stft",
]

_FFT, _IFFT, _RFFT, _IRFFT = range(4)  # as in src/ir/ops.h


def _size(value: Any, name: str) -> int:
    (size,) = shapes.fixed_integers(value, name)
    if size < 1:
        raise ValueError(f"{name} must be positive, not {size}")
    return size


def _fitted(x: Traced, length: int) -> Any:
    """Cut or padded along the last axis."""
    if x.shape[-1] == length:
        return x
    if x.shape.is_fully_defined() and x.shape[-1] < length:  # a term fuses with its neighbours
        zeros = operand(np.zeros([*x.shape[:-1], length - x.shape[-1]], x.dtype.dtype))
        return term("concat", [x, zeros], x.shape[:-1] + [length], x.dtype, [len(x.shape) - 1])
    missing = math.maximum(length - shapes.shape(x)[-1], 0)
    return slicing.window(
        shapes.pad(x, [[0, 0]] * (len(x.shape) - 1) + [[0, missing]]), -1, 0, length
    )


def _each_line(function: Callable[[Any], Any], x: Traced) -> Any:
    """Line by line, so that signals of every length share one compiled program."""
    if x.shape.is_fully_defined() or x.shape[-1] is None or x.shape.rank == 1:
        return function(x)
    lines = control.map_fn(function, shapes.reshape(x, [-1, x.shape[-1]]))
    return shapes.reshape(lines, [*shapes.shape(x)[:-1], lines.shape[-1]])


@operation
def fft(input: Any) -> Any:
    (x,) = typed("fft", "c", input)
    return term("fft", [x], x.shape, x.dtype, [_FFT, 0])


@operation
def ifft(input: Any) -> Any:
    (x,) = typed("ifft", "c", input)
    return term("fft", [x], x.shape, x.dtype, [_IFFT, 0])


@operation
def rfft(input_tensor: Any, fft_length: Any = None) -> Any:
    (x,) = typed("rfft", FLOATS, input_tensor)
    length = _size([x.shape[-1]] if fft_length is None else fft_length, "fft_length")
    dtype = dtypes.as_dtype(f"complex{16 * x.dtype.size}")
    return term(
        "fft", [_fitted(x, length)], x.shape[:-1] + [length // 2 + 1], dtype, [_RFFT, length]
    )


@operation
def irfft(input_tensor: Any, fft_length: Any = None) -> Any:
    (x,) = typed("irfft", "c", input_tensor)
    length = _size(
        2 * (shapes.shape(x)[-1] - 1) if fft_length is None else fft_length, "fft_length"
    )
    spectrum = _fitted(x, length // 2 + 1)
    return term("fft", [spectrum], x.shape[:-1] + [length], x.dtype.real_dtype, [_IRFFT, length])


def _cosine_window(name: str, mean: float) -> Callable[..., Any]:
    def run(window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32) -> Any:
        length = _size(window_length, "window_length")
        if not dtypes.as_dtype(dtype).is_floating:
            raise ValueError(f"a window holds floats, not {dtype}")
        if length == 1:
            return shapes.ones([1], dtype)
        period = length - 1 + (periodic and length % 2 == 0)
        angles = cast(shapes.range(length), dtypes.float64) * (2 * plain.pi / period)
        return cast(mean - (1 - mean) * math.cos(angles), dtype)

    run.__name__ = name
    return operation(run)


hann_window = _cosine_window("hann_window", 0.5)
hamming_window = _cosine_window("hamming_window", 0.54)


def _places(frames: Any, length: int, step: int) -> Any:
    """Of each value of each frame, flat."""
    number = shapes.range(frames * length)
    return number + number // length * (step - length)


@operation
def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
) -> Any:
    x = operand(signal)
    length, step = _size(frame_length, "frame_length"), _size(frame_step, "frame_step")
    at, dims = resolve_axis(axis, len(x.shape)), list(shapes.shape(x))
    frames = (
        (dims[at] + step - 1) // step
        if pad_end
        else math.maximum((dims[at] - length) // step + 1, 0)
    )
    # Whole pieces are copied, as large as divide both a frame and a step.
    piece = plain.gcd(length, step)
    used = math.maximum((frames - 1) * step + length, 0)
    amounts = [[0, math.maximum(used - dims[at], 0) if a == at else 0] for a in range(len(dims))]
    x = slicing.window(shapes.pad(x, amounts, constant_values=pad_value), at, 0, used)
    pieces = shapes.reshape(x, [*dims[:at], used // piece, piece, *dims[at + 1 :]])
    picked = slicing.gather(pieces, _places(frames, length // piece, step // piece), axis=at)
    return shapes.reshape(picked, [*dims[:at], frames, length, *dims[at + 1 :]])


@operation
def overlap_and_add(signal: Any, frame_step: Any) -> Any:
    x, step = operand(signal), _size(frame_step, "frame_step")
    *outer, frames, _ = shapes.shape(x)
    length = _size([x.shape[-1]], "the length of a frame")
    values = shapes.transpose(shapes.reshape(x, [*outer, frames * length]))
    places, total = _places(frames, length, step), (frames - 1) * step + length
    return shapes.transpose(segments.unsorted_segment_sum(values, places, total))


def _fft_length(given: Any, frame_length: int) -> int:
    return 1 << (frame_length - 1).bit_length() if given is None else _size(given, "fft_length")


@operation
def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Callable[..., Any] | None = hann_window,
    pad_end: bool = False,
) -> Any:
    frames = frame(*typed("stft", FLOATS, signals), frame_length, frame_step, pad_end)
    length = _size(frame_length, "frame_length")
    window = 1 if window_fn is None else computed(window_fn(length, dtype=frames.dtype))
    return _each_line(lambda x: rfft(x * window, [_fft_length(fft_length, length)]), frames)


@operation
def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Callable[..., Any] | None = hann_window,
) -> Any:
    length = _size(frame_length, "frame_length")
    frames = _fitted(irfft(stfts, [_fft_length(fft_length, length)]), length)
    window = 1 if window_fn is None else window_fn(length, dtype=frames.dtype)
    return overlap_and_add(frames * window, frame_step)


@operation
def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
) -> Any:
    """Triangles that are evenly spaced on HTK's mel scale."""
    if not 0 <= lower_edge_hertz < upper_edge_hertz:
        raise ValueError(f"[{lower_edge_hertz}, {upper_edge_hertz}] is not a range of frequencies")

    def mels(hertz: Any) -> Any:
        return 1127 * math.log(1 + cast(hertz, dtype) / 700)

    highest = cast(sample_rate, dtype) / 2
    highest = checked(
        highest, highest >= upper_edge_hertz, "upper_edge_hertz is above half the rate"
    )
    bins = mels(shapes.linspace(0, highest, num_spectrogram_bins))[1:, None]
    count = _size(num_mel_bins, "num_mel_bins")
    edges = shapes.linspace(mels(lower_edge_hertz), mels(upper_edge_hertz), count + 2)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    weights = math.minimum((bins - low) / (peak - low), (high - bins) / (high - peak))
    return shapes.pad(math.maximum(weights, 0), [[1, 0], [0, 0]])


@operation
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any) -> Any:
    (x,) = typed("mfccs_from_log_mel_spectrograms", FLOATS, log_mel_spectrograms)
    count = _size([x.shape[-1]], "the number of mel bins")
    angles = np.outer(np.arange(count) + 0.5, np.arange(count)) * (np.pi / count)
    return products.tensordot(x, np.cos(angles) * (2 / count) ** 0.5, 1)
