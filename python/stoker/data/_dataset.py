"""Dataset: a plan in C, and the structure and shapes of its elements."""

from __future__ import annotations

import contextvars
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

from stoker import _arrays, _core, _nest, errors
from stoker.data._iterator import Iterator
from stoker.ops import _trace
from stoker.ops._spec import TensorSpec

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

# While an interleave function is traced: its parameters, and the dataset that stands for them.
_argument: contextvars.ContextVar[tuple[list[_trace.Tensor], Dataset]] = contextvars.ContextVar(
    "argument"
)


def _integer(value: Any) -> int | None:
    return None if value is None else operator.index(value)


def _unless_automatic(value: Any) -> int | None:
    return None if _integer(value) == AUTOTUNE else _integer(value)


def _parallelism(calls: Any, name: str = "num_parallel_calls") -> int | None:
    count = _unless_automatic(calls)
    if count is not None and count < 1:
        raise errors.InvalidArgumentError(f"{name} must be positive or AUTOTUNE, not {count}")
    return count


def _stage(
    kind: str,
    inputs: Sequence[Dataset],
    spec: Any,
    function: _core.MapFn | None = None,
    /,
    **settings: Any,
) -> Dataset:
    """Adds the stage that src/data/stages/KIND.c defines."""
    plans = tuple(dataset._plan for dataset in inputs)
    dataset = object.__new__(Dataset)
    dataset._plan = _core.dataset(kind, plans, _arrays.settings(settings), function)
    dataset._spec = spec
    return dataset


def _mapped(
    source: Dataset, params: list[_trace.Tensor], returned: Any, parallelism: int | None = None
) -> Dataset:
    results = _nest.map_leaves(_trace.as_tensor, returned)
    function = _trace.build(params, _nest.flatten(results))
    spec = _nest.map_leaves(lambda tensor: tensor._spec, results)
    return _stage("map", [source], spec, function, parallelism=parallelism)


def _from_argument(value: _trace.Tensor) -> Dataset:
    """A dataset of one value, computed from the parameters of the interleave function."""
    if _argument.get(None) is None:
        raise TypeError(f"only an interleave function can make a dataset from {value}")
    params, argument = _argument.get()
    return argument if len(params) == 1 and params[0] is value else _mapped(argument, params, value)


class Dataset:
    """An immutable recipe for a stream of elements, with the methods of tf.data.Dataset.

    The order of elements depends on seeds alone, never on threads; so `deterministic=False`, which
    permits another order, changes nothing.
    """

    _plan: _core.Plan
    _spec: Any

    def __init__(self) -> None:
        raise TypeError("start a dataset with TFRecordDataset, list_files or from_tensor_slices")

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """The rows of an array, or of a structure of arrays. They are copied once."""
        arrays = _nest.map_leaves(_arrays.as_array, tensors)
        spec = _nest.map_leaves(lambda array: TensorSpec(array.shape[1:], array.dtype), arrays)
        settings = {f"tensor.{i}": array for i, array in enumerate(_nest.flatten(arrays))}
        return _stage("slices", [], spec, **settings)

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: int | None = None
    ) -> Dataset:
        """The names that match one or more patterns: shuffled, or sorted if `shuffle` is False."""
        patterns = _arrays.as_array(file_pattern).ravel().tolist()
        paths = sorted(path for pattern in patterns for path in _core.glob(pattern))
        if not paths:
            shown = ", ".join(map(os.fsdecode, patterns))
            raise errors.InvalidArgumentError(f"no files match {shown}")
        names = Dataset.from_tensor_slices(paths)
        return names.shuffle(len(paths), seed) if shuffle is None or shuffle else names

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a TensorSpec for each tensor."""
        return self._spec

    def cardinality(self) -> int:
        """The number of elements, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return _core.cardinality(self._plan)

    def __len__(self) -> int:
        count = self.cardinality()
        if count < 0:
            endless = count == INFINITE_CARDINALITY
            raise TypeError(f"the dataset's length is {'infinite' if endless else 'unknown'}")
        return count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator:
        return Iterator(self._plan, self._spec)

    def as_numpy_iterator(self) -> Iterator:
        """The same as `iter(dataset)`."""
        return Iterator(self._plan, self._spec)

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self._spec}>"

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        return transformation_func(self)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Applies a function, which is traced now and runs in C, by default on all cores."""
        element = _nest.map_leaves(_trace.Tensor, self._spec)
        returned = _trace.call(map_func, element)
        if isinstance(returned, list):
            returned = tuple(returned)
        return _mapped(self, _nest.flatten(element), returned, _parallelism(num_parallel_calls))

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Makes a dataset of each element, and takes `block_length` (1) elements in turn from each
        of `cycle_length` (8) of them. The function is traced now."""
        cycle, calls = _unless_automatic(cycle_length), _parallelism(num_parallel_calls)
        if calls and cycle and calls > cycle:
            raise errors.InvalidArgumentError(
                f"num_parallel_calls ({calls}) must not exceed cycle_length ({cycle})"
            )
        element = _nest.map_leaves(_trace.Tensor, self._spec)
        outer = _argument.set((_nest.flatten(element), _stage("argument", [], self._spec)))
        try:
            body = _trace.call(map_func, element)
        finally:
            _argument.reset(outer)
        if not isinstance(body, Dataset):
            raise TypeError(f"an interleave function must return a Dataset, not {body!r}")
        settings = {"cycle_length": cycle, "block_length": _integer(block_length)}
        return _stage("interleave", [self, body], body._spec, **settings, open_ahead=calls)

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
    ) -> Dataset:
        """Draws each element at random from a buffer of the next `buffer_size`."""
        key = int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed)
        return _stage(
            "shuffle",
            [self],
            self._spec,
            buffer_size=operator.index(buffer_size),
            seed=key % 2**63,
            reshuffle=reshuffle_each_iteration is None or bool(reshuffle_each_iteration),
        )

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Stacks elements of one shape. That takes one thread, within any `num_parallel_calls`."""
        _parallelism(num_parallel_calls)
        size, drop = operator.index(batch_size), bool(drop_remainder)
        rows = size if drop and size > 0 else None
        spec = _nest.map_leaves(lambda row: TensorSpec([rows, *row.shape], row.dtype), self._spec)
        return _stage("batch", [self], spec, batch_size=size, drop_remainder=drop)

    def repeat(self, count: int | None = None) -> Dataset:
        """Reads the dataset `count` times, or without end."""
        return _stage("repeat", [self], self._spec, count=_integer(count))

    def prefetch(self, buffer_size: int) -> Dataset:
        """Keeps at least this many elements ready."""
        return _stage("prefetch", [self], self._spec, buffer_size=_unless_automatic(buffer_size))
