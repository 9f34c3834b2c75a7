"""Adding up the gradients of several steps before the weights change."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


def check_count(name: str, count: Any, least: int = 1) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral):
        raise TypeError(f"{name} must be a Python integer, not {count!r}")
    if not least <= int(count) < 2**31:
        raise ValueError(f"{name} must be at least {least} and fit an int32, but is {count}")
    return int(count)


def sum_dtype(choice: Any, value: Any) -> Any:
    """`choice` is a dtype, a function of the value that gives one, or None for the value's own."""
    if callable(choice) and not isinstance(choice, type):
        choice = choice(value)
    return jax.dtypes.canonicalize_dtype(value.dtype if choice is None else choice)


def is_differentiable(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.inexact))


def gradient_dtype(choice: Any, parameter: Any) -> Any:
    if not is_differentiable(parameter):
        return parameter.dtype
    dtype = sum_dtype(choice, parameter)
    if not jnp.issubdtype(dtype, jnp.inexact):
        raise TypeError(f"gradients cannot be accumulated as {dtype}")
    return dtype


def add_into(totals: Any, values: Any) -> Any:
    return jax.tree.map(lambda total, value: total + value.astype(total.dtype), totals, values)


def with_types_of(old: Any, new: Any) -> Any:
    """Wider gradients must not change the types that a loop carries."""
    return jax.tree.map(lambda before, after: jnp.asarray(after, jnp.result_type(before)), old, new)


class Optimizer(NamedTuple):
    """Has the form of Optax's GradientTransformation."""

    init: Callable[..., Any]
    update: Callable[..., Any]


class AccumulationState(NamedTuple):
    pending: Any  # how many gradients are in `totals`
    totals: Any
    inner: Any


def _accumulate_in_keras(optimizer: Any, count: int, dtype: Any) -> Any:
    """Keras's own accumulation takes the mean."""
    if optimizer.built or optimizer.gradient_accumulation_steps or dtype is not None:
        raise ValueError("a Keras optimiser must be new, not accumulate yet, and have no dtype")
    apply = optimizer.apply

    def apply_scaled(grads: Any, trainable_variables: Any = None) -> Any:
        from keras import ops

        scaled = [None if x is None else ops.multiply(x, count) for x in grads]
        return apply(scaled, trainable_variables)

    if count > 1:
        optimizer.gradient_accumulation_steps = count
        vars(optimizer)["apply"] = apply_scaled
    return optimizer


def accumulate_gradients(
    optimizer: Any, gradient_accumulation_count: int, gradient_accumulation_dtype: Any = None
) -> Any:
    """Wraps an Optax optimiser, which then gets the sum of each so many gradients.

    The steps between give updates of zero. A Keras optimiser is changed, and returned.
    """
    count = check_count("gradient_accumulation_count", gradient_accumulation_count)
    if hasattr(optimizer, "stateless_apply"):
        return _accumulate_in_keras(optimizer, count, gradient_accumulation_dtype)

    def init(parameters: Any) -> AccumulationState:
        def zeros(leaf: Any) -> Any:
            array = jnp.asarray(leaf)
            return jnp.zeros(array.shape, gradient_dtype(gradient_accumulation_dtype, array))

        totals = jax.tree.map(zeros, parameters)
        return AccumulationState(jnp.zeros((), jnp.int32), totals, optimizer.init(parameters))

    def update(
        gradients: Any, state: AccumulationState, params: Any = None, **extra: Any
    ) -> tuple[Any, AccumulationState]:
        def apply(totals: Any) -> tuple[Any, AccumulationState]:
            updates, inner = optimizer.update(totals, state.inner, params, **extra)
            pending, emptied = jax.tree.map(jnp.zeros_like, (state.pending, totals))
            inner = with_types_of(state.inner, inner)
            return with_types_of(totals, updates), AccumulationState(pending, emptied, inner)

        def wait(totals: Any) -> tuple[Any, AccumulationState]:
            updates = jax.tree.map(jnp.zeros_like, totals)
            return updates, AccumulationState(state.pending + 1, totals, state.inner)

        is_due = state.pending + 1 >= count
        updates, after = jax.lax.cond(is_due, apply, wait, add_into(state.totals, gradients))
        return updates, after

    return Optimizer(init, update)
