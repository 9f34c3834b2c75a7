"""Sparse tensors, with the names of tf.sparse."""

from collections.abc import Callable, Sequence
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops._boxes import SparseTensor
from stoker.ops._functions import reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import cast, pointwise, select
from stoker.ops._tracing.values import (
    checked,
    distinct_axes,
    operand,
    operation,
    required,
    resolve_axis,
)

__all__ = [
    "SparseTensor",
    "add",
    "concat",
    "expand_dims",
    "eye",
    "fill_empty_rows",
    "from_dense",
    "map_values",
    "maximum",
    "minimum",
    "reduce_max",
    "reduce_sum",
    "reorder",
    "reset_shape",
    "reshape",
    "retain",
    "slice",
    "sparse_dense_matmul",
    "to_dense",
    "to_indicator",
    "transpose",
]


def _parts(sparse: Any) -> tuple[Any, Any, Any]:
    if not isinstance(sparse, SparseTensor):
        raise TypeError(f"expected a SparseTensor, found {sparse!r}")
    return operand(sparse.indices), operand(sparse.values), operand(sparse.dense_shape)


def _wide(value: Any, what: str) -> Any:
    return cast(shapes.integers(value, what), dtypes.int64)


def _without_repeats(sparse: SparseTensor) -> SparseTensor:
    """Of two entries in one place, only one reads its own number back."""
    numbers = shapes.range(shapes.size(sparse.values))
    kept = slicing.gather_nd(sparse.with_values(numbers)._dense(None), sparse.indices)
    values = required(operand(sparse.values), kept == numbers, "to_dense: an index is repeated")
    return sparse.with_values(values)


@operation
def to_dense(sp_input: Any, default_value: Any = None, validate_indices: bool = True) -> Any:
    """A parsed feature is decoded straight into the result. Indices may be in any order. One
    outside the shape is an error, and with `validate_indices` so is one that is repeated."""
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"expected a SparseTensor, found {sp_input!r}")
    if validate_indices and not sp_input._is_listed:
        sp_input = _without_repeats(sp_input)
    return sp_input._dense(default_value)


@operation
def from_dense(tensor: Any) -> SparseTensor:
    x = operand(tensor)
    indices = slicing.where(x != shapes.zero(x.dtype))
    return SparseTensor(indices, slicing.gather_nd(x, indices), shapes.shape(x))


@operation
def reorder(sp_input: Any) -> Any:
    """With its entries in the order of the dense tensor's values."""
    indices, values, dims = _parts(sp_input)
    for axis in reversed(range(len(dims))):
        order = reductions.argsort(indices[:, axis])
        indices, values = slicing.gather(indices, order), slicing.gather(values, order)
    return SparseTensor(indices, values, dims)


@operation
def retain(sp_input: Any, to_retain: Any) -> Any:
    indices, values, dims = _parts(sp_input)
    flags = shapes.checked_shape(operand(to_retain, dtypes.bool), [None])
    indices, values = (slicing.boolean_mask(x, flags) for x in (indices, values))
    return SparseTensor(indices, values, dims)


@operation
def reshape(sp_input: Any, shape: Any) -> Any:
    indices, values, dims = _parts(sp_input)
    places, count = segments.flat_places(indices, dims)
    wanted = _wide(shape, "a shape")
    stated = reductions.reduce_prod(select(wanted == -1, 1, wanted))
    wanted = select(wanted == -1, count // select(stated == 0, 1, stated), wanted)
    fits = (reductions.reduce_prod(wanted) == count) & (wanted >= 0)
    wanted = checked(wanted, fits, "reshape: the sparse tensor cannot take that shape")
    return SparseTensor(shapes.transpose(segments.unravel_index(places, wanted)), values, wanted)


@operation
def reset_shape(sp_input: Any, new_shape: Any = None) -> Any:
    """A larger shape, or by default the smallest that holds the entries."""
    indices, values, dims = _parts(sp_input)
    if new_shape is None:
        return SparseTensor(
            indices, values, reductions.reduce_max(shapes.pad(indices + 1, [[1, 0], [0, 0]]), 0)
        )
    wanted = shapes.checked_shape(_wide(new_shape, "a shape"), dims.shape)
    return SparseTensor(
        indices, values, checked(wanted, wanted >= dims, "the new shape is smaller")
    )


@operation
def expand_dims(sp_input: Any, axis: int | None = None) -> Any:
    indices, values, dims = _parts(sp_input)
    at = resolve_axis(-1 if axis is None else axis, len(dims) + 1)
    places = shapes.concat([shapes.pad(indices[:, :at], [[0, 0], [0, 1]]), indices[:, at:]], 1)
    return SparseTensor(places, values, shapes.concat([dims[:at], [1], dims[at:]], 0))


@operation
def transpose(sp_input: Any, perm: Any = None) -> Any:
    indices, values, dims = _parts(sp_input)
    every = list(range(len(dims)))
    order = every[::-1] if perm is None else shapes.fixed_integers(perm, "perm")
    if sorted(order) != every:
        raise ValueError(f"{order} does not order the axes of {sp_input}")
    return reorder(
        SparseTensor(slicing.gather(indices, order, axis=1), values, slicing.gather(dims, order))
    )


@operation
def slice(sp_input: Any, start: Any, size: Any) -> Any:
    indices, values, dims = _parts(sp_input)
    first, sizes = (
        shapes.checked_shape(_wide(x, "start and size"), dims.shape) for x in (start, size)
    )
    sizes = pointwise("minimum", sizes, select(dims < first, 0, dims - first))
    inside = reductions.reduce_all((indices >= first) & (indices < first + sizes), 1)
    return retain(SparseTensor(indices - first, values, sizes), inside)


@operation
def concat(axis: int, sp_inputs: Sequence[Any], expand_nonconcat_dims: bool = False) -> Any:
    indices, values, dims = zip(*map(_parts, sp_inputs), strict=True)
    table, rank = shapes.stack(dims), len(dims[0])
    is_joined = shapes.range(rank) == resolve_axis(axis, rank)
    if not expand_nonconcat_dims:
        table = checked(table, is_joined | (table == table[0]), "concat: the shapes differ")
    offsets = select(is_joined, reductions.cumsum(table, exclusive=True), 0)
    whole = select(is_joined, reductions.reduce_sum(table, 0), reductions.reduce_max(table, 0))
    places = shapes.concat([x + offsets[i] for i, x in enumerate(indices)], 0)
    return reorder(SparseTensor(places, shapes.concat(values, 0), whole))


@operation
def eye(num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32) -> Any:
    dims = _wide([num_rows, num_rows if num_columns is None else num_columns], "the sizes")
    places = shapes.range(reductions.reduce_min(dims))
    return SparseTensor(shapes.stack([places, places], 1), shapes.ones_like(places, dtype), dims)


@operation
def fill_empty_rows(sp_input: Any, default_value: Any) -> tuple[Any, Any]:
    """A matrix with an entry at the start of each row that had none, and which rows those were."""
    indices, values, dims = _parts(sp_input)
    rows = shapes.checked_shape(indices, [None, 2])[:, 0]
    is_empty = segments.unsorted_segment_sum(shapes.ones_like(rows), rows, dims[0]) == 0
    added = shapes.pad(slicing.where(is_empty), [[0, 0], [0, 1]])
    fillers = shapes.fill(shapes.shape(added)[:1], operand(default_value, values.dtype))
    indices, values = shapes.concat([indices, added], 0), shapes.concat([values, fillers], 0)
    order = reductions.argsort(indices[:, 0])
    return SparseTensor(
        slicing.gather(indices, order), slicing.gather(values, order), dims
    ), is_empty


@operation
def to_indicator(sp_input: Any, vocab_size: Any) -> Any:
    """Along the last axis, whether each id below `vocab_size` is among the values."""
    indices, ids, dims = _parts(sp_input)
    places = shapes.concat([indices[:, :-1], _wide(ids, "ids")[:, None]], 1)
    whole = shapes.concat([dims[:-1], _wide([vocab_size], "vocab_size")], 0)
    return SparseTensor(places, shapes.ones_like(ids, dtypes.bool), whole)._dense(None)


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` on the values of the sparse arguments, which must have the same entries."""
    model: Any = next((x for x in (*args, *kwargs.values()) if isinstance(x, SparseTensor)), None)
    if model is None:
        raise ValueError("map_values needs a SparseTensor")

    @operation
    def values(x: Any) -> Any:
        same = shapes.stack([x.indices, model.indices]) == operand(model.indices)
        return checked(operand(x.values), same, "map_values: the entries differ")

    def flat(x: Any) -> Any:
        return values(x) if isinstance(x, SparseTensor) else x

    return model.with_values(op(*map(flat, args), **{k: flat(x) for k, x in kwargs.items()}))


def _merged(combiner: str, sparse: Any) -> Any:
    """With one entry for all those in one place."""
    indices, values, dims = _parts(reorder(sparse))
    before = shapes.pad(indices, [[1, 0], [0, 0]], constant_values=-1)[:-1]
    is_first = reductions.reduce_any(indices != before, 1)
    kept, ids = (
        slicing.boolean_mask(indices, is_first),
        reductions.cumsum(cast(is_first, dtypes.int64)) - 1,
    )
    return SparseTensor(kept, segments.combined(combiner, values, ids, shapes.shape(kept)[0]), dims)


def _summed(a: Any, b: Any, keeps: tuple[bool, bool] = (True, True)) -> Any:
    """On the entries of both, the sum of those that it keeps."""
    indices, values, dims = zip(_parts(a), _parts(b), strict=True)
    whole = checked(dims[0], shapes.stack(dims) == dims[0], "the sparse tensors' shapes differ")
    kept = [x if keep else shapes.zeros_like(x) for x, keep in zip(values, keeps, strict=True)]
    return _merged("sum", SparseTensor(shapes.concat(indices, 0), shapes.concat(kept, 0), whole))


@operation
def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """The sum of two sparse tensors is sparse, and loses what is smaller than `threshold`."""
    if isinstance(a, SparseTensor) and isinstance(b, SparseTensor):
        total = _summed(a, b)
        return retain(total, ~(abs(total.values) < threshold))
    sparse, dense = (a, b) if isinstance(a, SparseTensor) else (b, a)
    indices, values, dims = _parts(sparse)
    x = operand(dense, values.dtype)
    x = checked(x, shapes.stack([shapes.shape(x, dtypes.int64), dims]) == dims, "the shapes differ")
    return segments.tensor_scatter_nd_add(x, indices, values)


def _extreme(name: str) -> Callable[..., Any]:
    def run(sp_a: Any, sp_b: Any) -> Any:
        x, y = _summed(sp_a, sp_b, (True, False)), _summed(sp_a, sp_b, (False, True))
        return x.with_values(pointwise(name, x.values, y.values))

    run.__name__ = name
    return operation(run)


maximum, minimum = _extreme("maximum"), _extreme("minimum")


def _reduction(combiner: str) -> Callable[..., Any]:
    def run(
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        output_is_sparse: bool = False,
    ) -> Any:
        indices, values, dims = _parts(sp_input)
        every = range(len(dims))
        gone = (
            every
            if axis is None
            else distinct_axes(shapes.fixed_integers(axis, "axis"), len(every))
        )
        is_kept = [at not in gone for at in every]
        x = _merged(
            combiner, SparseTensor(select(is_kept, indices, 0), values, select(is_kept, dims, 1))
        )
        kept = [at for at in every if keepdims or is_kept[at]]
        whole = slicing.gather(x.dense_shape, kept)
        if output_is_sparse:
            return SparseTensor(slicing.gather(x.indices, kept, axis=1), x.values, whole)
        return shapes.reshape(x._dense(None), whole)

    run.__name__ = f"reduce_{combiner}"
    return operation(run)


reduce_sum, reduce_max = _reduction("sum"), _reduction("max")


@operation
def sparse_dense_matmul(sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False) -> Any:
    indices, values, dims = _parts(transpose(sp_a) if adjoint_a else sp_a)
    x = shapes.checked_shape(operand(b, values.dtype), [None, None])
    x = shapes.transpose(x) if adjoint_b else x
    x = checked(x, shapes.shape(x, dtypes.int64)[0] == dims[1], "the matrices do not fit together")
    rows, columns = slicing.unstack(indices, 2, 1)
    return segments.unsorted_segment_sum(
        values[:, None] * slicing.gather(x, columns), rows, dims[0]
    )
