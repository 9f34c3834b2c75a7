"""Dataset: a plan in C, and the structure and shapes of its elements."""

from __future__ import annotations

import builtins
import operator
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from stoker import _arrays, _core, _nest, _seeds, dtypes, errors, ops
from stoker._identity import identity
from stoker.data import (
    _arguments,
    _explain,
    _generator,
    _groups,
    _options,
    _padding,
    _saving,
    _scans,
    _sharing,
    _stages,
    _values,
)
from stoker.data._devices import OnDevice
from stoker.data._iterator import Iterator
from stoker.data._options import Options
from stoker.data._stages import integers, label
from stoker.ops import _boxes
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Composite
from stoker.ops._tracing import recording
from stoker.ops._tracing import values as traced_values
from stoker.ops._tracing.values import as_tensor

_Applied = TypeVar("_Applied")

AUTOTUNE = _stages.AUTOTUNE
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

_INT64 = TensorSpec((), dtypes.int64)


def _as_dataset(last: _stages.Stage) -> Dataset:
    dataset = object.__new__(Dataset)
    vars(dataset).update(vars(last))
    return dataset


def stage(kind: str, inputs: Sequence[Dataset], spec: Any, /, **settings: Any) -> Dataset:
    return _as_dataset(_stages.stage(kind, inputs, spec, **settings))


def from_argument(values: Any) -> Dataset:
    return _as_dataset(_stages.from_argument(values))


def _is_traced_composite(value: Any) -> bool:
    return isinstance(value, Composite) and bool(_arguments.captured([], [value._column()]))


def _has_traced(structure: Any) -> bool:
    leaves = _nest.flatten(structure)
    return any(traced_values.is_traced(leaf) or _is_traced_composite(leaf) for leaf in leaves)


def _slices(arrays: Any, spec: Any = None, **settings: Any) -> Dataset:
    spec = spec or _nest.map_leaves(lambda array: TensorSpec(array.shape[1:], array.dtype), arrays)
    settings |= {f"tensor.{i}": array for i, array in enumerate(_nest.flatten(arrays))}
    return stage("slices", [], spec, **settings)


def _stored(value: Any, whole: bool) -> tuple[Any, TensorSpec]:
    """An array with the value's rows, or whose one row is the `whole` value; and their spec."""
    datasets = [value] if whole else value
    if isinstance(datasets, list) and datasets and all(isinstance(x, Dataset) for x in datasets):
        return np.arange(len(datasets), dtype=np.int64), _groups.ChoiceSpec.of(datasets)
    if not isinstance(value, Composite):
        array = _arrays.as_array(value)[None if whole else ...]
        return array, TensorSpec(array.shape[1:], array.dtype)
    column = value._column() if whole else value._rows()
    array = _arrays.as_array(traced_values.evaluate([column])[0])
    return (array[None], column._spec) if whole else (array, column._spec._unbatched())


def _from_values(values: Any, whole: bool, **settings: Any) -> Dataset:
    pairs, pack = [_stored(leaf, whole) for leaf in _nest.flatten(values)], _nest.packer(values)
    return _slices(pack([x for x, _ in pairs]), pack([spec for _, spec in pairs]), **settings)


def _cast(dataset: Dataset, dtype: Any) -> Dataset:
    if dtypes.as_dtype(dtype) is dtypes.int64:
        return dataset
    return dataset.map(lambda value: ops.cast(value, dtype))


def _batched(source: Dataset, row: Any, size: Any, drop: bool, **settings: Any) -> Dataset:
    sized = integers(batch_size=size)
    rows = max(sized.get("batch_size") or 0, 0) or None if drop else None
    spec = _nest.map_leaves(lambda leaf: leaf._batched(rows), row)
    return stage("batch", [source], spec, **sized, drop_remainder=bool(drop), **settings)


def _draws(inputs: Sequence[Dataset], seed: int | None, anew: bool | None, **more: Any) -> Dataset:
    per_pipeline = not anew and seed is None and not _seeds.is_set()
    more |= {"reshuffle": bool(anew) or per_pipeline, "_per_pipeline": per_pipeline or None}
    return stage("draws", inputs, _INT64, **_seeds.of_stage(seed), **more)


def _matches(pattern: bytes) -> list[tuple[bytes, bytes]]:
    """Each path, after its plain form. Saved states hold places in the order of those."""
    added = b"file://" if pattern.startswith(b"file://") else b"" if pattern[:2] == b"./" else b"./"
    return [(path.removeprefix(added), path) for path in _core.glob(pattern)]


class Dataset(_stages.Stage):
    """An immutable recipe for a stream of elements, with the methods of tf.data.Dataset.

    The order of elements depends on seeds alone, never on threads; so `deterministic=False`, which
    permits another order, changes nothing. A `name` appears in `explain`.
    """

    def __init__(self) -> None:
        raise TypeError("start a dataset with TFRecordDataset, list_files or from_tensor_slices")

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of an array, or of a structure of arrays. They are copied once."""
        if _has_traced(tensors):
            return from_argument(tensors)._unbatch(
                _is_source=1, **label("from_tensor_slices", name)
            )
        return _from_values(tensors, False, **label("from_tensor_slices", name))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One element."""
        if _has_traced(tensors):
            return from_argument(tensors)
        return _from_values(tensors, True, **label("from_tensors", name))

    @staticmethod
    def from_generator(
        generator: Callable[..., Any],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. It is called for each pass, and runs on other threads,
        no further ahead than a `prefetch` or `num_parallel_calls` asks for."""
        if not callable(generator):
            raise TypeError(
                f"generator must be a function that returns an iterable, not {generator!r}"
            )
        spec = _generator.signature(output_signature, output_types, output_shapes)
        settings: dict[str, Any] = {"function": identity(generator)}
        given = () if args is None else args
        for index, value in enumerate(given):
            if traced_values.is_traced(value):
                settings[f"{index}.argument"] = _arguments.column(as_tensor(value))
            else:
                settings[str(index)] = _arrays.as_array(value).copy()

        def arguments(argument: Sequence[Any]) -> list[Any]:
            return [
                settings[str(i)].copy()[()]
                if str(i) in settings
                else argument[settings[f"{i}.argument"]]
                for i in builtins.range(len(given))
            ]

        dataset = stage(
            "generator", [], spec, **settings, **label("from_generator", name, generator)
        )
        _core.attach_generator(dataset._plan, _generator.source(generator, spec, arguments))
        return dataset

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        """Takes (stop), (start, stop) or (start, stop, step)."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes one to three numbers, not {len(args)}")
        names = ("stop",) if len(args) == 1 else ("start", "stop", "step")
        if any(value is None for value in args):
            raise TypeError("range takes integers, not None")
        bounds = integers(**dict(builtins.zip(names, args, strict=False)))
        return _cast(stage("range", [], _INT64, **bounds, **label("range", name)), output_type)

    @staticmethod
    def counter(
        start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: str | None = None
    ) -> Dataset:
        """Counts without end."""
        bounds = integers(start=start, step=step)
        return _cast(stage("range", [], _INT64, **bounds, **label("counter", name)), dtype)

    @staticmethod
    def random(
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Random int64 values below 2**32, without end."""
        return _draws([], seed, rerandomize_each_iteration, **label("random", name))

    @staticmethod
    def list_files(
        file_pattern: Any,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The names that match one or more patterns: shuffled, or sorted if `shuffle` is False."""
        patterns = _arrays.as_array(file_pattern).ravel().tolist()
        found = sorted(match for pattern in patterns for match in _matches(pattern))
        if not found:
            shown = ", ".join(map(_core.show_path, patterns))
            raise errors.InvalidArgumentError(f"no files match {shown}")
        paths = [path for _, path in found]
        prefixes = np.array([len(path) - len(plain) for plain, path in found], np.int64)
        names = _slices(
            _arrays.as_array(paths),
            _prefixes=prefixes if prefixes.any() else None,
            **label("list_files", name),
        )
        return (
            names.shuffle(len(paths), seed, name="of list_files")
            if shuffle is None or shuffle
            else names
        )

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Takes one element of each dataset, in the structure that they are given in."""
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes datasets as its arguments, or one structure of them")
        structure = datasets if not args else args[0] if len(args) == 1 else args
        spec = _nest.map_leaves(lambda dataset: getattr(dataset, "element_spec", None), structure)
        return stage("zip", _nest.flatten(structure), spec, **label("zip", name))

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Takes each element from a dataset drawn by `weights`: a list, or a dataset of lists."""
        datasets = list(datasets)
        if not datasets:
            raise ValueError("sample_from_datasets needs a dataset")
        if isinstance(weights, Dataset):
            rows = weights.map(lambda row: ops.cast(row, dtypes.float64))
            choices = _draws([rows], seed, rerandomize_each_iteration)
        else:
            odds = np.ones(len(datasets)) if weights is None else np.asarray(weights, np.float64)
            if odds.shape != (len(datasets),):
                raise ValueError(f"there are {len(datasets)} datasets, and {odds.size} weights")
            if odds.any():  # one that is never drawn would never be seen to end
                datasets, odds = [datasets[i] for i in np.flatnonzero(odds)], odds[odds != 0]
            choices = _draws([], seed, rerandomize_each_iteration, weights=odds)
        return Dataset.choose_from_datasets(datasets, choices, stop_on_empty_dataset)

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """For each int64 of `choice_dataset`, the next element of the dataset with that index."""
        if not datasets:
            raise ValueError("choose_from_datasets needs a dataset")
        if choice_dataset.element_spec != _INT64:
            raise TypeError(f"each choice must be one int64, not {choice_dataset.element_spec}")
        datasets = _stages.in_one_form(datasets)
        spec, stops = _stages.common_spec(datasets), bool(stop_on_empty_dataset)
        return stage("choose", [choice_dataset, *datasets], spec, stop_on_empty=stops)

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a TensorSpec for each tensor."""
        return self._spec

    def cardinality(self) -> int:
        """The number of elements, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return _values.Count(_core.cardinality(self._plan))

    def __len__(self) -> int:
        count = self.cardinality()
        if count < 0:
            endless = count == INFINITE_CARDINALITY
            raise TypeError(f"the dataset's length is {'infinite' if endless else 'unknown'}")
        return count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator:
        """Its values also have a `numpy()` method."""
        return Iterator(self._plan, self._spec, _plain=False)

    def as_numpy_iterator(self) -> Iterator:
        """Its values have exactly NumPy's types, and `bytes`."""
        if any(isinstance(leaf, _groups.DatasetSpec) for leaf in _nest.flatten(self._spec)):
            raise TypeError("elements that hold datasets have no NumPy form; use flat_map or iter")
        return Iterator(self._plan, self._spec)

    def get_single_element(self, name: str | None = None) -> Any:
        elements = list(self.take(2, name))
        if len(elements) != 1:
            found = "more than one element" if elements else "no element"
            raise errors.InvalidArgumentError(f"get_single_element: the dataset has {found}")
        return elements[0]

    def explain(self, seconds: float = 1.0) -> _explain.Explanation:
        """Runs the pipeline for a while, and says where the time went and what to change."""
        trial = _explain.run_trial(self._plan, seconds)
        return _explain.explain(trial.iterator, trial.since)

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self._spec}>"

    def apply(self, transformation_func: Callable[[Dataset], _Applied]) -> _Applied:
        dataset = transformation_func(self)
        if not isinstance(dataset, Dataset | OnDevice):
            raise TypeError(f"the function must return a Dataset, not {dataset!r}")
        return dataset

    def options(self) -> Options:
        """A copy of what `with_options` has set."""
        return Options().merge(self._options or Options())

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """Sets options for the whole pipeline. Later ones take precedence."""
        if not isinstance(options, Options):
            raise TypeError(f"expected Options, found {options!r}")
        merged = self.options().merge(options)
        dataset = stage("options", [self], self._spec, **_options.budgets(merged))
        dataset._options = merged
        return dataset

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Applies a function, which is traced now and runs in C, by default on all cores."""
        if use_unbounded_threadpool:
            warnings.warn("use_unbounded_threadpool has no effect on Stoker", stacklevel=2)
        calls = 1 if synchronous else _stages.parallelism(num_parallel_calls)
        traced = _stages.trace(self, map_func)
        returned = tuple(traced.returned) if isinstance(traced.returned, list) else traced.returned
        settings = {
            "parallelism": calls,
            "_ahead": None if synchronous else _stages.integer(num_parallel_calls),
        }
        return _as_dataset(
            _stages.mapped(self, traced, returned, **settings, **label("map", name, map_func))
        )

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """Keeps the elements for which the traced function is true."""
        return _as_dataset(_stages.filtered(self, predicate, **label("filter", name)))

    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """Ends at the first element for which the traced function is false."""
        return _as_dataset(_stages.filtered(self, predicate, stops=1, **label("take_while", name)))

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Makes a dataset of each element, and takes `block_length` (1) elements in turn from each
        of `cycle_length` (8) of them. The function is traced now."""
        cycle = _stages.unless_automatic(cycle_length)
        calls = _stages.parallelism(num_parallel_calls)
        if calls and cycle and calls > cycle:
            raise errors.InvalidArgumentError(
                f"num_parallel_calls ({calls}) must not exceed cycle_length ({cycle})"
            )
        settings = {"cycle_length": cycle, "block_length": _stages.integer(block_length)}
        settings["_is_parallel"] = num_parallel_calls is not None or None
        return _as_dataset(
            _stages.interleaved(
                self, map_func, **settings, open_ahead=calls, **label("interleave", name)
            )
        )

    def flat_map(self, map_func: Callable[..., Dataset], name: str | None = None) -> Dataset:
        """Makes a dataset of each element, and reads these one after another."""
        return _as_dataset(
            _stages.interleaved(self, map_func, cycle_length=1, **label("flat_map", name))
        )

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draws each element at random from a buffer of the next `buffer_size`."""
        is_traced = traced_values.is_traced(seed)
        seeded = _seeds.of_stage(seed, is_traced=is_traced)
        seeded |= integers(seed=seed) if is_traced else {}
        return stage(
            "shuffle",
            [self],
            self._spec,
            **integers(buffer_size=_required(buffer_size, "buffer_size")),
            **seeded,
            reshuffle=reshuffle_each_iteration is None or bool(reshuffle_each_iteration),
            **label("shuffle", name, buffer_size),
        )

    def global_shuffle(
        self,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
        *,
        index_dir: Any = None,
    ) -> Dataset:
        """All the records of a reader's uncompressed files, in a random order and without a buffer.
        It indexes the files now, unless `index_dir` has their indexes from an earlier run."""
        raise TypeError(
            "global_shuffle must directly follow a TFRecordDataset, TextLineDataset or "
            "FixedLengthRecordDataset of all the files. What fits in memory can use "
            "shuffle(dataset.cardinality())"
        )

    def batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stacks elements of one shape. That takes one thread, within any `num_parallel_calls`."""
        _stages.parallelism(num_parallel_calls)
        return _batched(
            self, self._spec, batch_size, drop_remainder, **label("batch", name, batch_size)
        )

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Pads each axis at its end, to a given size or else to the batch's longest, and stacks."""
        row, settings = _padding.plan(self._spec, padded_shapes, padding_values)
        settings |= label("padded_batch", name, batch_size)
        return _batched(self, row, batch_size, drop_remainder, **settings)

    def ragged_batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        row_splits_dtype: Any = dtypes.int64,
        name: str | None = None,
    ) -> Dataset:
        """As `batch`, but tensors whose shape is not fixed become the rows of a RaggedTensor."""
        rows = _groups.as_ragged_rows(self, dtypes.as_dtype(row_splits_dtype))
        return _batched(
            rows, rows._spec, batch_size, drop_remainder, **label("ragged_batch", name, batch_size)
        )

    def sparse_batch(self, batch_size: Any, row_shape: Any, name: str | None = None) -> Dataset:
        """Tensors that fit within `row_shape`, as the rows of a SparseTensor."""
        rows = _groups.as_sparse_rows(self, row_shape)
        return _batched(rows, rows._spec, batch_size, False, **label("sparse_batch", name))

    def rebatch(
        self, batch_size: Any, drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """The rows of all batches in batches of another size, or of each size of a list in turn."""
        if not np.ndim(batch_size):
            return self.unbatch().batch(batch_size, drop_remainder, name=name)
        sizes = list(map(operator.index, batch_size))
        return _as_dataset(
            _groups.rebatch(
                self, sizes, drop_remainder=bool(drop_remainder), **label("rebatch", name)
            )
        )

    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """For each tensor of an element, datasets of `size` values that lie `stride` apart. A new
        one starts every `shift` elements. Read them in a flat_map, an interleave or a loop."""
        sizes = map(operator.index, (size, size if shift is None else shift, stride))
        return _as_dataset(
            _groups.window(
                self,
                next(sizes),
                next(sizes),
                next(sizes),
                bool(drop_remainder),
                **label("window", name, size),
            )
        )

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[[Any, Dataset], Dataset],
        window_size: Any = None,
        window_size_func: Callable[[Any], Any] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Collects the elements with one int64 key. Once there are enough, or at the end, gives
        the elements of `reduce_func(key, dataset)`."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("give either window_size or window_size_func")
        size_func = window_size_func or (lambda key: window_size)
        return _as_dataset(
            _groups.group_by_window(
                self, key_func, reduce_func, size_func, **label("group_by_window", name)
            )
        )

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of the elements whose lengths lie between the same two boundaries."""
        padding = None if no_padding else (padded_shapes, padding_values)
        return _as_dataset(
            _groups.buckets(
                self,
                element_length_func,
                bucket_boundaries,
                bucket_batch_sizes,
                padding,
                pad_to_bucket_boundary,
                drop_remainder=bool(drop_remainder),
                **label("bucket_by_sequence_length", name),
            )
        )

    def scan(
        self, initial_state: Any, scan_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Dataset:
        """A map with a state: `scan_func(state, element)` gives the next state and a result."""
        return _as_dataset(
            _scans.scan(self, initial_state, scan_func, False, **label("scan", name, scan_func))
        )

    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        """Reads the whole dataset, and returns the last of `reduce_func(state, element)`."""
        if recording.tracing():
            raise TypeError(
                "reduce cannot run inside a dataset's function; batch, and reduce the tensor"
            )
        last = _scans.scan(
            self,
            initial_state,
            lambda state, x: (reduce_func(state, x), ()),
            True,
            **label("reduce", name),
        )
        return next(iter(_as_dataset(last)))

    def unique(self, name: str | None = None) -> Dataset:
        """Drops the integers or strings that it has seen before, which it keeps in memory."""
        spec = self._spec
        if (
            type(spec) is not TensorSpec
            or spec.shape.rank
            or not (spec.dtype.is_integer or spec.dtype is dtypes.string)
        ):
            raise TypeError(f"unique takes elements of one integer or string, not {spec}")
        return self._then("unique", spec, **label("unique", name))

    def rejection_resample(
        self,
        class_func: Callable[..., Any],
        target_dist: Any,
        initial_dist: Any = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs of a class and an element. It drops some, so that classes have `target_dist`."""
        return _as_dataset(
            _scans.rejection_resample(self, class_func, target_dist, initial_dist, seed, name)
        )

    def _then(self, kind: str, spec: Any, **settings: Any) -> Dataset:
        return stage(kind, [self], spec, **settings)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element."""
        return self._unbatch(**label("unbatch", name))

    def _unbatch(self, **settings: Any) -> Dataset:
        shapes = [leaf.shape for leaf in _nest.flatten(self._spec)]
        rows = {shape[0] for shape in shapes if shape.rank} - {None}
        if len(rows) > 1 or any(shape.rank == 0 for shape in shapes):
            raise ValueError(f"the tensors need a first axis, of one length: {self._spec}")
        is_split = all(_boxes.has_rows(leaf) for leaf in _nest.flatten(self._spec))
        source = self if is_split else _groups.each_leaf(self, traced_values.as_rows)
        spec = _nest.map_leaves(lambda leaf: leaf._unbatched(), source._spec)
        settings |= _boxes.unbatch_settings(source._spec)
        return stage("unbatch", [source], spec, _rows=min(rows, default=None), **settings)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """Reads the dataset `count` times, or without end."""
        return stage(
            "repeat", [self], self._spec, **integers(count=count), **label("repeat", name, count)
        )

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """The first `count` elements; all, if it is -1."""
        bounds = integers(stop=_required(count, "count"))
        return stage("select", [self], self._spec, **bounds, **label("take", name, count))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """All but the first `count` elements; none, if it is -1."""
        bounds = integers(first=_required(count, "count"))
        return stage("select", [self], self._spec, **bounds, **label("skip", name, count))

    def shard(self, num_shards: int, index: Any, name: str | None = None) -> Dataset:
        """Elements index, index + num_shards, and so on. Where there are several processes, an
        order without a seed is refused: they would each have another."""
        if operator.index(num_shards) > 1:
            _sharing.check_shard(self._shares)
        return self._shard(num_shards, index, name)

    def _shard_together(self, count: int, index: int) -> Dataset:
        """The share of one of `count` processes that all make this call, whatever their orders."""
        return self._shard(count, index, None, _agreement=_sharing.next_agreement())

    def _shard(self, num_shards: int, index: Any, name: str | None, **more: int) -> Dataset:
        step, bounds = operator.index(num_shards), integers(first=_required(index, "index"))
        if not 0 <= (bounds.get("first") or 0) < step:
            raise errors.InvalidArgumentError(f"shard: index {index} is not one of {step} shards")
        return stage(
            "select", [self], self._spec, **bounds, step=step, **more, **label("shard", name, step)
        )

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"expected a Dataset, found {dataset!r:.200}")
        both = _stages.in_one_form([self, dataset])
        return stage("concatenate", both, _stages.common_spec(both), **label("concatenate", name))

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        """Pairs of an int64 and an element."""
        inputs, spec = [Dataset.counter(start), self], (_INT64, self._spec)
        return stage("zip", inputs, spec, _counts_first=1, **label("enumerate", name))

    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Keeps the elements of the first pass for later ones: in memory, or in a file whose name
        is `filename` and the pipeline's fingerprint."""
        if not os.fsencode(filename):
            return stage("cache", [self], self._spec, **label("cache", name))
        return self._cached_in(filename, **label("cache", name))

    def _cached_in(self, filename: Any, **settings: Any) -> Dataset:
        path = os.fsencode(filename)
        if b"://" not in path:
            path = os.path.join(os.getcwdb(), path)
            if not os.path.isdir(folder := os.path.dirname(path)):
                raise errors.NotFoundError(f"cache: there is no folder {os.fsdecode(folder)}")
        return stage("file_cache", [self], self._spec, _path=path, **settings)

    def snapshot(
        self,
        path: Any,
        compression: str | None = "AUTO",
        reader_func: Callable[[Dataset], Dataset] | None = None,
        shard_func: None = None,
        name: str | None = None,
    ) -> Dataset:
        """As `cache`, with the file in a folder that is made if need be."""
        return _as_dataset(_saving.snapshot(self, path, compression, reader_func, shard_func, name))

    def save(
        self,
        path: Any,
        compression: str | None = None,
        shard_func: Callable[..., Any] | None = None,
    ) -> None:
        """Writes all the elements to a folder, each to the shard that `shard_func` numbers."""
        _saving.save(self, path, compression, shard_func)

    @staticmethod
    def load(
        path: Any,
        element_spec: Any = None,
        compression: str | None = None,
        reader_func: Callable[[Dataset], Dataset] | None = None,
    ) -> Dataset:
        """What `save` wrote, here or in TensorFlow. `reader_func` is given a dataset of the shards'
        datasets; by default they take turns."""
        return _as_dataset(_saving.load(Dataset, path, element_spec, compression, reader_func))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Skips what cannot be read or mapped. `Iterator.ignored_errors` counts it."""
        settings = {"_log_warning": bool(log_warning), **label("ignore_errors", name)}
        return stage("ignore_errors", [self], self._spec, **settings)

    def prefetch(self, buffer_size: int, name: str | None = None) -> Dataset:
        """Keeps at least this many elements ready."""
        size = _stages.unless_automatic(buffer_size)
        return stage(
            "prefetch", [self], self._spec, buffer_size=size, **label("prefetch", name, size)
        )


def _required(value: Any, name: str) -> Any:
    if value is None:
        raise TypeError(f"{name} must be an integer, not None")
    return value


def benchmark(
    dataset: Dataset, seconds: float | None = 5.0, *, elements: int | None = None
) -> _explain.Benchmark:
    """Reads the dataset until its end or either limit, and gives records and bytes a second."""
    return _explain.measure(_explain.run_trial(dataset._plan, seconds, elements))
