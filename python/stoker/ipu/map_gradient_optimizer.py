"""An optimiser that first passes each gradient through a function."""

from collections.abc import Callable
from typing import Any

import jax

from stoker._keras import private

__all__ = ["MapGradientOptimizer"]


def MapGradientOptimizer(
    opt: Any, gradient_mapping_function: Callable[[Any, Any], Any], name: str | None = None
) -> Any:
    """The function takes a gradient and its variable. Keras's optimiser is changed in place."""
    if not hasattr(opt, "stateless_apply"):

        def update(gradients: Any, state: Any, params: Any = None, **extra: Any) -> Any:
            weights = jax.tree.map(lambda _: None, gradients) if params is None else params
            mapped = jax.tree.map(gradient_mapping_function, gradients, weights)
            return opt.update(mapped, state, params, **extra)

        return opt._replace(update=update)
    apply = opt.apply

    def apply_mapped(grads: Any, trainable_variables: Any = None) -> Any:
        from keras import ops

        pairs = zip(grads, trainable_variables or private.variables_of_optimizer(opt), strict=True)
        mapped = [
            None
            if g is None
            else gradient_mapping_function(ops.convert_to_tensor(g, sparse=False), v)
            for g, v in pairs
        ]
        return apply(mapped, trainable_variables)

    vars(opt)["apply"] = apply_mapped
    return opt
