"""Functions within functions, and the way out to Python."""

import atexit
import functools
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from stoker import _arrays, _core, dtypes, errors
from stoker._identity import identity
from stoker.ops import _trace
from stoker.ops._eager import Array
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._trace import operand, operation

atexit.register(_core.stop_map_callbacks)


def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """Each element runs only the function that its condition picks."""
    if not isinstance(pred, Traced):
        return true_fn() if pred else false_fn()
    if (fixed := _trace.fixed_value(pred)) is not None:
        return cond(fixed, true_fn, false_fn)
    result, effect = _trace.branch(
        pred, lambda: _trace.explore(true_fn), lambda: _trace.explore(false_fn)
    )
    if effect is not None:
        _trace.add_effect(effect)
    return result


def case(
    pred_fn_pairs: Sequence[tuple[Any, Callable[[], Any]]], default: Callable[[], Any] | None = None
) -> Any:
    """Runs the function of the first condition that holds; without a default, else the last."""
    (pred, function), *rest = pred_fn_pairs
    if rest:
        return cond(pred, function, lambda: case(rest, default))
    return cond(pred, function, default) if default else function()


def switch_case(
    branch_index: Any, branch_fns: Any, default: Callable[[], Any] | None = None
) -> Any:
    pairs = branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns
    numbered: dict[int, Any] = dict(
        pair if isinstance(pair, tuple) else (i, pair) for i, pair in enumerate(pairs)
    )
    return case([(branch_index == i, numbered[i]) for i in sorted(numbered)], default)


@operation
def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Applies a function to each row. All rows go through each of its operations together."""
    wholes = [operand(leaf) for leaf in _trace.leaves(elems)]
    with _trace.body_scope() as serial:
        rows = [Traced(whole._spec._unbatched()) for whole in wholes]
        returned, effect = _trace.explore(lambda: fn(_trace.repack(elems, rows)))
        results = [_trace.as_tensor(leaf) for leaf in _trace.leaves(returned)]
        tokens = [] if effect is None else [_trace.token(effect)]
    stated = _trace.leaves(dtype if fn_output_signature is None else fn_output_signature)
    for result, wanted in zip(results, stated or (), strict=bool(stated)):
        if result.dtype != getattr(wanted, "dtype", wanted):
            raise TypeError(f"map_fn: the function gives {result}, not {wanted}")
    results += tokens
    shared = _trace.captures(results, serial)
    settings: dict[str, Any] = {"split": len(rows)}
    for i, result in enumerate(results):
        if result.shape and type(result._spec) is TensorSpec:
            settings[f"empty.{i}"] = np.zeros([0, *(n or 0 for n in result.shape)], result.dtype)
    specs = [result._spec._batched(wholes[0].shape[0]) for result in results]
    body = _trace.build([*rows, *shared], results)
    columns = _trace.apply("map_rows", [*wholes, *shared], specs, settings, (body,), results)
    if tokens:
        _trace.add_effect(columns[-1])
    return _trace.repack(returned, columns)


def vectorized_map(fn: Callable[[Any], Any], elems: Any) -> Any:
    return map_fn(fn, elems)


def _failure(error: BaseException) -> tuple[int, str]:
    kind = (
        errors.InvalidArgumentError
        if isinstance(error, ValueError | TypeError)
        else errors.UnknownError
    )
    code = error.error_code if isinstance(error, errors.OpError) else kind.error_code
    where = "".join(traceback.format_tb(error.__traceback__)[1:])
    message = f"{type(error).__name__}: {error}\n{where}".rstrip().replace("\0", "\\0")
    return code, message.encode(errors="backslashreplace").decode()


def _result(value: Any, dtype: dtypes.DType) -> _arrays.Array:
    if isinstance(value, np.ndarray | np.generic) and dtypes.as_dtype(value.dtype) is not dtype:
        raise TypeError(f"the function returned {value.dtype} where Tout says {dtype}")
    return _arrays.as_array(value, dtype)


def _call_python(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool, wrap: Callable[[Any], Any]
) -> Any:
    Tout = [] if Tout is None else Tout
    several = isinstance(Tout, list | tuple)
    specs = [
        x if isinstance(x, TensorSpec) else TensorSpec(None, x)
        for x in (Tout if several else [Tout])
    ]
    args = [operand(value) for value in inp]
    count = len(args)

    def run(*values: Any) -> Any:
        try:
            # Copies, since the function may write to them.
            returned = func(
                *(wrap(x.copy() if isinstance(x, np.ndarray) else x) for x in values[:count])
            )
            if not specs:
                return [_arrays.export(np.array(True))]
            is_list = isinstance(returned, list | tuple) and (len(specs) != 1 or len(returned) == 1)
            parts = returned if is_list else [returned]
            if len(parts) != len(specs):
                raise ValueError(
                    f"the function returned {len(parts)} values, and Tout has {len(specs)}"
                )
            return [
                _arrays.export(_result(x, spec.dtype)) for x, spec in zip(parts, specs, strict=True)
            ]
        except BaseException as error:
            return _failure(error)

    unshaped = [spec._replace(shape=TensorShape(None)) for spec in specs]
    results = _trace.apply(
        "call_host",
        args + (_trace.last_effect() if stateful else []) or [operand(0)],
        unshaped or [TensorSpec((), dtypes.bool)],
        {"function": identity(func)},
        (_core.map_callback(run),),
    )
    if not specs:
        _trace.finish(results.pop())
    elif stateful:
        _trace.add_effect(results[0])
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    return results if several else results[0]


def _way_out(name: str, wrap: Callable[[Any], Any], doc: str) -> Callable[..., Any]:
    call = operation(_call_python)

    def run(
        func: Any = None,
        inp: Any = None,
        Tout: Any = None,
        stateful: bool = True,
        name: str | None = None,
    ) -> Any:
        if func is None:
            return lambda func: functools.wraps(func)(
                lambda *args: call(func, args, Tout, stateful, wrap)
            )
        return call(func, inp, Tout, stateful, wrap)

    run.__name__, run.__doc__ = name, doc
    return run


numpy_function = _way_out(
    "numpy_function",
    lambda value: value,
    "Calls Python for each element, on NumPy values. `Tout` gives the types of the results.",
)
py_function = _way_out("py_function", Array._of, "As numpy_function, on tensors.")


def function(func: Any = None) -> Any:
    """Returns the function as it is: a dataset traces its functions anyway."""
    return function if func is None else func
