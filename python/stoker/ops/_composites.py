"""What the operations on dense tensors do with ragged and sparse ones."""

import functools
from collections.abc import Callable
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops import bitwise, math, ragged
from stoker.ops._boxes import RaggedTensor, SparseTensor, rows
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.elementwise import saturate_cast
from stoker.ops._tracing.values import composite_forms

_KEEP_ZEROS = "abs erf negative sign sqrt square tanh"
_POINTWISE = (
    "acos add asin atan atan2 ceil clip_by_value cos cosh divide divide_no_nan equal exp expm1 "
    "floor floordiv floormod greater greater_equal is_finite is_inf is_nan less less_equal log "
    "log1p logical_and logical_not logical_or logical_xor maximum minimum multiply not_equal pow "
    "reciprocal relu round rsqrt sigmoid sin sinh softplus squared_difference subtract tan"
)


def _on_values(function: Callable[..., Any], keeps_zeros: bool = False) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if keeps_zeros and isinstance(given[0], SparseTensor):
            return given[0].with_values(function(given[0].values))
        models = [x for x in given if isinstance(x, RaggedTensor)]
        if not models:
            raise TypeError(f"{function.__name__} takes no sparse tensor; see sparse.to_dense")
        flat = models[0]._values_of
        values = function(*map(flat, args), **{key: flat(x) for key, x in kwargs.items()})
        return models[0].with_flat_values(values)

    return run


def _ragged_only(function: Callable[..., Any], form: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        first, *_ = *args, *kwargs.values()
        if isinstance(first[0] if isinstance(first, list | tuple) else first, SparseTensor):
            raise TypeError(f"{function.__name__} takes no sparse tensor; see tf.sparse")
        return form(*args, **kwargs)

    return run


def _size(input: Any, out_type: Any = dtypes.int32) -> Any:
    if isinstance(input, RaggedTensor):
        return shapes.size(input.flat_values, out_type)
    return math.reduce_prod(shapes.shape(input, out_type))


def _reverse(tensor: Any, axis: Any) -> Any:
    every = range(len(tensor.shape))
    axes = [every[at] for at in shapes.fixed_integers(axis, "axis")]
    return tensor[tuple(slice(None, None, -1 if at in axes else None) for at in every)]


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return slicing.boolean_mask(condition._coordinates(), condition.flat_values)
    return _on_values(slicing.where)(condition, x, y)


def _one_hot(indices: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("axis", args[3] if len(args) > 3 else None) not in (None, -1):
        raise ValueError("one_hot of a ragged tensor adds the last axis")
    return ragged.map_flat_values(shapes.one_hot, indices, *args, **kwargs)


def register() -> None:
    pointwise = [getattr(math, name) for name in _POINTWISE.split()]
    pointwise += [getattr(bitwise, name) for name in bitwise.__all__]
    pointwise += [saturate_cast, shapes.ones_like, shapes.zeros_like]
    forms: dict[Any, Callable[..., Any]] = {
        shapes.concat: rows.concat,
        shapes.expand_dims: rows.expand_dims,
        shapes.one_hot: _one_hot,
        shapes.stack: rows.stack,
        slicing.gather: rows.gather,
        slicing.reverse: _reverse,
        slicing.where: _where,
    }
    for combiner in ("all", "any", "max", "mean", "min", "prod", "sum"):
        forms[getattr(math, f"reduce_{combiner}")] = functools.partial(rows.reduce, combiner)
    composite_forms.update({key: _ragged_only(key, form) for key, form in forms.items()})
    composite_forms.update({function: _on_values(function) for function in pointwise})
    for name in _KEEP_ZEROS.split():
        composite_forms[getattr(math, name)] = _on_values(getattr(math, name), keeps_zeros=True)
    composite_forms[shapes.size] = _size
    composite_forms[shapes.rank] = lambda input: shapes.constant(len(input.shape))
