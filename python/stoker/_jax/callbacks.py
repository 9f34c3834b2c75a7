"""Python callbacks from compiled code: debug prints, pure and I/O callbacks, and runtime checks."""

import dataclasses
import traceback
import uuid
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from stoker import _core
from stoker._jax import private
from stoker._jax.primitives import PLATFORM, custom_call, is_ours, tensor_types


def _stored_dtype(aval: Any) -> Any:
    return np.dtype(bool) if aval.dtype == jax.dtypes.float0 else aval.dtype


@dataclasses.dataclass(eq=False)
class _Callback:
    function: Callable[..., Sequence[Any]]
    operands: Sequence[Any]
    results: Sequence[Any]

    def __call__(self, operands: list[bytes]) -> list[bytes]:
        arrays = [
            np.frombuffer(data, _stored_dtype(aval)).reshape(aval.shape)
            for data, aval in zip(operands, self.operands, strict=True)
        ]
        # The arrays are on the CPU, so the calling thread's mesh must not apply to them.
        with (
            private._internal_use_concrete_mesh(private.empty_concrete_mesh),
            jax.sharding.use_abstract_mesh(private.empty_abstract_mesh),
        ):
            values = self.function(*arrays)
        if len(values) != len(self.results):
            raise RuntimeError(
                "Mismatched number of outputs from callback. "
                f"Expected: {len(self.results)}, Actual: {len(values)}"
            )
        return [self._result_bytes(i, value) for i, value in enumerate(values)]

    def _result_bytes(self, position: int, value: Any) -> bytes:
        """The messages are those of JAX's own platforms, which programs match on."""
        array, aval = (
            np.asarray(private.canonicalize_value(np.asarray(value))),
            self.results[position],
        )
        for name in ("shape", "dtype"):
            if getattr(array, name) != getattr(aval, name):
                raise RuntimeError(
                    f"Incorrect output {name} for return value #{position}: "
                    f"Expected: {getattr(aval, name)}, Actual: {getattr(array, name)}"
                )
        return bytes(aval.size) if aval.dtype == jax.dtypes.float0 else array.tobytes()


# Executables keep their callbacks alive. The keys are unique across processes, so that a stored
# executable can never reach another function.
_callbacks: weakref.WeakValueDictionary[bytes, _Callback] = weakref.WeakValueDictionary()


def _dispatch(key: bytes, operands: list[bytes]) -> list[bytes] | str:
    function = _callbacks.get(key)
    if function is None:
        return "the callback is not a function of this process"
    try:
        return function(operands)
    except BaseException:
        return f"the callback raised an exception:\n{traceback.format_exc()}"


def _emit(
    ctx: Any,
    callback: Callable[..., Sequence[Any]],
    token: Any,
    operands: Sequence[Any],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    *,
    has_side_effect: bool,
    sharding: Any = None,
    partitioned: bool = False,
    **_: Any,
) -> tuple[Any, Any, _Callback]:
    """Effects run in program order on each device, so the token only passes through."""
    if partitioned and getattr(ctx.module_context.axis_context, "num_devices", 1) > 1:
        warnings.warn(
            "partitioned=True has no effect on Stoker: the callback gets whole arrays, once. For a "
            "call on each device's shard, put it in a shard_map",
            stacklevel=1,
        )
    function = _Callback(callback, [private.physical_aval(a) for a in operand_avals], result_avals)
    key = uuid.uuid4().hex.encode()
    _callbacks[key] = function
    ctx.module_context.add_host_callback(function)
    ctx.module_context.add_keepalive(function)
    types = tensor_types(ctx, result_avals)
    call = custom_call("stoker.callback", operands, types, key, acts=has_side_effect)
    if sharding is not None:
        private.set_sharding(ctx.module_context, call, sharding)
    return call.results, token, function


class _Rules(dict[Any, Any]):
    """The platform's lowering rules. Where the CPU's rule is only a callback, it serves here too.
    Such a primitive's module may be imported at any time, so it is known by its name."""

    _CALLBACKS = ("spsolve",)

    def __contains__(self, primitive: Any) -> bool:
        return super().__contains__(primitive) or primitive.name in self._CALLBACKS

    def __missing__(self, primitive: Any) -> Any:
        if primitive not in self:
            raise KeyError(primitive)
        return private._platform_specific_lowerings["cpu"][primitive]

    def get(self, primitive: Any, default: Any = None) -> Any:
        return self[primitive] if primitive in self else default  # noqa: SIM401


def register() -> None:
    """JAX's own emitter refuses every platform that it does not know."""
    emit_elsewhere = private.emit_python_callback

    def emit(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        return (_emit if is_ours(ctx) else emit_elsewhere)(ctx, *args, **kwargs)

    _core.dispatch_callbacks(_dispatch)
    private.replace("emit_python_callback", emit)
    vars(mlir)["emit_python_callback"] = emit
    rules: dict[Any, Callable[..., Any]] = {
        private.debug_callback_p: private.debug_callback_lowering,
        private.debug_print_p: private.debug_print_lowering_rule,
        private.check_p: private.check_lowering_rule,
    }
    for primitive, rule in rules.items():
        mlir.register_lowering(primitive, rule, platform=PLATFORM)
    by_platform = private._platform_specific_lowerings
    by_platform[PLATFORM] = _Rules(by_platform[PLATFORM])
