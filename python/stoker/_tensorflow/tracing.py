"""Traces functions, and runs them with their variables."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import tensorflow as tf

from stoker import _core, errors
from stoker._tensorflow import checks, graphs, lowering, seeds
from stoker._tensorflow.private import context, op_callbacks, record
from stoker.ops._tracing import live

_KEPT = 32
_UNUSED = np.zeros((), np.float32)
_LEAST_SHARED_BYTES = 1 << 14
_NO_ITERATORS = (
    "a tf.function reads an iterator through an infeed, which needs JAX: run `pip install jax`, or "
    "call `next` outside the function and pass it the element"
)
_T = TypeVar("_T")


class _Recent(Generic[_T]):
    """The values of the latest keys."""

    def __init__(self) -> None:
        self._items: collections.OrderedDict[Hashable, _T] = collections.OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        with self._lock:
            if key not in self._items:
                self._items[key] = make()
                if len(self._items) > _KEPT:
                    self._items.popitem(last=False)
            self._items.move_to_end(key)
            return self._items[key]


def _to_array(tensor: Any) -> np.ndarray[Any, Any]:
    """A view; `numpy()` would copy."""
    return np.asarray(tensor._numpy(), object if tensor.dtype == tf.string else None)


def _to_tensor(array: np.ndarray[Any, Any]) -> Any:
    if array.nbytes >= _LEAST_SHARED_BYTES and array.dtype in (np.float32, np.float64):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.convert_to_tensor(array)


_generator_followed: Any = None


def _follow_seed() -> None:
    """Each tf.random.set_seed makes a new generator, and restarts the device's stream."""
    global _generator_followed
    generator = getattr(context.context(), "_rng", None)
    if generator is not _generator_followed:
        _generator_followed = generator
        if (seed := context.global_seed()) is not None:
            _core.seed_rng(int(seed))


class _Program:
    def __init__(self, lowered: lowering.Lowered, device: int) -> None:
        self.params, self.written = lowered.params, lowered.written
        self._bytecode, self._device = lowered.bytecode(), device
        self._compile(_core.applied_options())
        self.types = [
            (tf.as_dtype(name).as_numpy_dtype, shape)
            for name, shape in _core.result_types(self._program)
        ]

    def _compile(self, options: dict[str, str]) -> None:
        self._program = _core.compile_program(self._device, self._bytecode)
        self._options = options

    def run(self, inputs: Sequence[lowering.Input]) -> list[Any]:
        if (options := _core.applied_options()) != self._options:
            self._compile(options)
        _follow_seed()
        args = [_UNUSED, *(inputs[i].value for i in self.params)]
        results = zip(_core.run_program(self._program, args), self.types, strict=True)
        return [_to_tensor(np.ndarray(shape, dtype, data)) for data, (dtype, shape) in results]


class _Trace:
    """A function for one set of shapes and Python values."""

    def __init__(self, concrete: Any, device: int, held: object, first: list[Any]) -> None:
        self._concrete, self._device = concrete, device
        self._held = held  # what the key names by identity
        self._first = first  # functions to call before each run
        self._constants: dict[Hashable, frozenset[int]] = {}
        self._programs: _Recent[_Program] = _Recent()
        self._dtypes = [self._variable_dtype(capture) for capture in concrete.captured_inputs]

    def _nodes(self) -> list[Any]:
        graph = self._concrete.graph.as_graph_def()
        return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]

    def _op_types(self) -> set[str]:
        return {node.op for node in self._nodes()}

    def _variable_dtype(self, capture: Any) -> Any:
        if capture.dtype != tf.resource:
            return None
        found = getattr(capture, "_handle_data", None)
        if not found or len(found.shape_and_type) != 1:
            ops = [op for op in self._op_types() if "Lookup" in op or "Iterator" in op]
            raise errors.UnimplementedError(
                "the function uses a resource that is not a variable, which the device does not "
                f"support: {', '.join(sorted(ops)) or capture}"
            )
        return tf.as_dtype(found.shape_and_type[0].dtype)

    def _read_captures(self) -> list[lowering.Input]:
        read = tf.raw_ops.ReadVariableOp
        return [
            lowering.Input(_to_array(capture))
            if dtype is None
            else lowering.Input(_to_array(read(resource=capture, dtype=dtype)), capture)
            for capture, dtype in zip(self._concrete.captured_inputs, self._dtypes, strict=True)
        ]

    def _program(self, inputs: Sequence[lowering.Input]) -> _Program:
        shapes = tuple(x.value.shape for x in inputs)  # a variable's may change
        first = None
        if shapes not in self._constants:
            first = lowering.lower_with_fewest_constants(self._concrete, inputs)
            self._constants[shapes] = first.constants
        constants = self._constants[shapes]
        return self._programs.get(
            (shapes, *(inputs[i].value.tobytes() for i in constants)),
            lambda: _Program(
                first or lowering.lower(self._concrete, inputs, constants), self._device
            ),
        )

    def run(self, arrays: Sequence[np.ndarray[Any, Any]]) -> Any:
        for prepare in self._first:
            prepare()
        inputs = [*map(lowering.Input, arrays), *self._read_captures()]
        program = self._program(inputs)
        count = len(self._concrete.outputs)
        if len(program.types) != count + len(program.written):
            raise errors.UnimplementedError("the function changes the shape of a variable")
        results = program.run(inputs)
        for i, value in zip(program.written, results[count:], strict=True):
            tf.raw_ops.AssignVariableOp(resource=inputs[i].handle, value=value)
        outputs, structure = iter(results), self._concrete.structured_outputs
        leaves = tf.nest.flatten(structure, expand_composites=True)
        filled = [None if leaf is None else next(outputs) for leaf in leaves]
        return tf.nest.pack_sequence_as(structure, filled, expand_composites=True)


def _as_array(leaf: Any) -> np.ndarray[Any, Any] | None:
    """None for a leaf that is part of the trace."""
    if isinstance(leaf, tf.Tensor):
        return _to_array(leaf)
    if isinstance(leaf, np.ndarray | np.generic):
        array = np.require(leaf, leaf.dtype.newbyteorder("="), ["C", "A", "E"])
        return array.astype(object) if array.dtype.kind in "SU" else array
    if isinstance(leaf, tf.SparseTensor | tf.RaggedTensor | tf.IndexedSlices):
        raise TypeError(f"an argument cannot be a {type(leaf).__name__}: pass its dense parts")
    return None


def _identity(value: Any) -> Any:
    if isinstance(value, float | complex):
        return repr(value)  # tells the zeros apart, and equates NaNs
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def _outline(structure: Any) -> Any:
    if isinstance(structure, Mapping):
        return type(structure), tuple((key, _outline(item)) for key, item in structure.items())
    if isinstance(structure, list | tuple):
        return type(structure), tuple(map(_outline, structure))
    return type(structure) if tf.nest.is_nested(structure) else None


def _mend_op(*args: Any, **kwargs: Any) -> list[Any] | None:
    checks.on_op(*args, **kwargs)
    return seeds.on_op(*args, **kwargs)


@contextlib.contextmanager
def _mending_ops() -> Iterator[None]:
    """For the ops that this thread traces."""
    op_callbacks.add_op_callback(_mend_op)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(_mend_op)


@contextlib.contextmanager
def _refusing_iterators() -> Iterator[None]:
    token = live.iterator_refusal.set(_NO_ITERATORS)
    try:
        yield
    finally:
        live.iterator_refusal.reset(token)


class Traces:
    def __init__(self, device: int, has_jax: bool) -> None:
        self._device = device
        self._extras: Any = None
        if has_jax:
            from stoker._tensorflow import extras

            self._extras = extras
        self._functions: _Recent[Any] = _Recent()
        self._traces: _Recent[_Trace] = _Recent()

    def _trace(self, fn: Any, call: Any, arrays: Sequence[Any], lent: dict[int, Any]) -> _Trace:
        extras = self._extras
        function = fn
        if not isinstance(fn, tf.types.experimental.Callable):
            function = self._functions.get(_identity(fn), lambda: tf.function(fn))
        leaves = zip(tf.nest.flatten(call), arrays, strict=True)
        fixed = {i: leaf for i, (leaf, array) in enumerate(leaves) if array is None}
        if extras:
            fixed |= {i: extras.Passes(x) for i, x in fixed.items() if extras.is_dataset(x)}
        skeleton = tf.nest.map_structure(lambda _: None, call)
        count = len(arrays)

        def flat(*tensors: Any) -> Any:
            rest = iter(tensors)
            filled = [fixed[i] if i in fixed else next(rest) for i in range(count)]
            for i, stream in lent.items():
                filled[i] = extras.Stream(stream, filled[i])
            args, kwargs = tf.nest.pack_sequence_as(skeleton, filled)
            with graphs.own_traces(extras and extras.replicas()):
                return function(*args, **kwargs)

        flat.__name__ = getattr(fn, "__name__", "function")
        specs = [tf.TensorSpec(x.shape, x.dtype) for x in arrays if x is not None]
        # Gradients of loops and branches are traced in another form when they are meant for XLA.
        for_xla = tf.function(flat, autograph=False, jit_compile=True)
        with _mending_ops(), extras.tracing() if extras else _refusing_iterators():
            concrete = for_xla.get_concrete_function(*specs)
        first = extras.preparations(concrete.captured_inputs) if extras else []
        return _Trace(concrete, self._device, (fn, fixed), first)

    def run(self, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not tf.executing_eagerly():
            raise RuntimeError(
                "Strategy.run cannot be called inside a tf.function: pass it the outer function"
            )
        if record.could_possibly_record():
            raise RuntimeError(
                "a GradientTape cannot record Strategy.run: put the tape inside the function"
            )
        call = (tuple(args), dict(kwargs))
        leaves = tf.nest.flatten(call)
        extras = self._extras
        lent = {i: extras.lend(x) for i, x in enumerate(leaves) if extras and extras.is_iterator(x)}
        arrays = [_as_array(lent[i].queue if i in lent else x) for i, x in enumerate(leaves)]
        types = (
            _identity(leaf) if array is None else (array.dtype, array.shape, None)
            for leaf, array in zip(leaves, arrays, strict=True)
        )
        elements = ((i, stream.layout, stream.structure) for i, stream in lent.items())
        key = (_identity(fn), _outline(call), extras and extras.replicas(), *types, *elements)
        trace = self._traces.get(key, lambda: self._trace(fn, call, arrays, lent))
        return trace.run([array for array in arrays if array is not None])
