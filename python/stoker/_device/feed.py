"""A dataset running behind an infeed, without JAX. Queues, Keras and benchmarks build on it."""

from __future__ import annotations

import math
import operator
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from stoker import _arrays, _core, _nest, dtypes
from stoker._arrays import Layout
from stoker._device import synthetic
from stoker.data import Dataset
from stoker.ops import TensorSpec

DEFAULT_DEPTH = 3
NO_STAGING = 0  # runs the dataset as it is, so that its state is an iterator's
_DEEPEST = 255
TENSORFLOW_STAGE = "TensorFlow's tf.data"  # by which `stoker report` knows it


def check_depth(depth: int | None) -> int:
    if depth is None:
        return DEFAULT_DEPTH
    if not 1 <= operator.index(depth) <= _DEEPEST:
        raise ValueError(f"prefetch_depth must be from 1 to {_DEEPEST}, not {depth}")
    return operator.index(depth)


def check_dataset(dataset: Any) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a stoker.data.Dataset, not {type(dataset).__name__}")


def from_tensorflow(elements: Callable[[], Iterable[Any]], element_spec: Any) -> Dataset:
    """A dataset of what TensorFlow reads."""
    tf = sys.modules["tensorflow"]

    def own(spec: Any) -> TensorSpec:
        if not isinstance(spec, tf.TensorSpec):
            raise TypeError(f"only dense numbers can go to the device, not {spec}")
        return TensorSpec(None if spec.shape.rank is None else list(spec.shape), spec.dtype.name)

    signature = _nest.map_leaves(own, element_spec)
    return Dataset.from_generator(elements, output_signature=signature, name=TENSORFLOW_STAGE)


def adopt(dataset: Any) -> Any:
    """Stoker's form of TensorFlow's dataset. Anything else comes back as it is."""
    tf = sys.modules.get("tensorflow")
    if tf is None or not isinstance(dataset, tf.data.Dataset):
        return dataset
    return from_tensorflow(lambda: iter(dataset), dataset.element_spec)


def is_numeric(spec: Any) -> bool:
    """Whether the device can hold a tensor of this spec: dense, and not of strings."""
    return type(spec) is TensorSpec and spec.dtype is not dtypes.string


def _is_static(spec: Any) -> bool:
    return spec.shape.rank is not None and None not in spec.shape


def check_numeric(dataset: Dataset) -> None:
    for spec in _nest.flatten(dataset.element_spec):
        if not is_numeric(spec):
            raise TypeError(f"only dense numbers can go to the device, not {spec}: parse it first")


def static_layout(dataset: Dataset) -> Layout:
    """The layout that all elements have. Raises if there is none that a program could take."""
    check_dataset(dataset)
    check_numeric(dataset)
    specs = _nest.flatten(dataset.element_spec)
    for spec in specs:
        if not _is_static(spec):
            raise ValueError(
                f"an infeed needs static shapes, not {spec}: batch with drop_remainder=True, and "
                "reshape what decode_raw returns"
            )
    return tuple((spec.dtype.dtype, tuple(spec.shape)) for spec in specs)


def bytes_of(layout: Layout) -> int:
    return sum(dtype.itemsize * math.prod(shape) for dtype, shape in layout)


class Feed:
    """An infeed queue of the runtime, and the dataset that fills it."""

    def __init__(self, dataset: Dataset, depth: int, device: int) -> None:
        self.dataset = dataset
        self.depth = depth
        self._device = device
        self._specs = _nest.flatten(dataset.element_spec)
        self.handle = _core.infeed(len(self._specs))
        self.number = _core.queue_number(self.handle)

    def twin(self) -> Feed:
        """Another queue like this one, not yet started."""
        return Feed(self.dataset, self.depth, self._device)

    def peek(self) -> Layout | None:
        """The layout of the next element, or None at the end. A dataset's error is raised."""
        shapes = _core.infeed_peek(self.handle)
        if shapes is None:
            return None
        return tuple(zip((spec.dtype.dtype for spec in self._specs), shapes, strict=True))

    def start(self, synthetic_count: int = -1) -> None:
        """Starts an iteration. Synthetic data, if a flag asks for it, ends after that count."""
        if not synthetic.replaces("infeed"):
            self.start_dataset()
            return
        layout = self._known_layout() or self._first_layout()
        element = tuple(_arrays.export(synthetic.array(shape, dtype)) for dtype, shape in layout)
        _core.infeed_start_constant(self.handle, element, synthetic_count if layout else 0)

    def start_dataset(self, state: bytes | None = None) -> None:
        """Starts an iteration of the dataset itself, whatever the flags, or resumes one."""
        size = bytes_of(self._known_layout())
        plan = self.dataset._plan
        if not _core.infeed_start(self.handle, plan, self._device, self.depth, size, state):
            warnings.warn(
                f"{self.depth} elements of {size} bytes exceed the staging budget of the I/O "
                "tiles, so the compute tiles run this input; lower prefetch_depth, or raise "
                "io_tiles.staging_bytes",
                stacklevel=4,
            )

    def close(self) -> None:
        _core.infeed_stop(self.handle)

    def _known_layout(self) -> Layout:
        known = all(is_numeric(spec) and _is_static(spec) for spec in self._specs)
        return static_layout(self.dataset) if known else ()

    def _first_layout(self) -> Layout:
        self.start_dataset()
        return self.peek() or ()
