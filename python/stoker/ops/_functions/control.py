"""Functions within functions, and the way out to Python."""

import atexit
import functools
import traceback
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from stoker import _arrays, _core, errors
from stoker import _dtypes as dtypes
from stoker._identity import identity
from stoker.ops._eager import Array
from stoker.ops._functions.elementwise import cast
from stoker.ops._functions.shapes import ensure_shape
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Tensor, Traced
from stoker.ops._tracing import effects, foreign, paths, recording
from stoker.ops._tracing.values import as_rows, as_tensor, evaluate, fixed_value, operand, operation

atexit.register(_core.stop_map_callbacks)


def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """Each element runs only the function that its condition picks."""
    pred = foreign.native(pred)
    if not isinstance(pred, Traced):
        return true_fn() if pred else false_fn()
    if (fixed := fixed_value(pred)) is not None:
        return cond(fixed, true_fn, false_fn)
    result, effect = paths.branch(
        pred, lambda: paths.explore(true_fn), lambda: paths.explore(false_fn)
    )
    if effect is not None:
        effects.add_effect(effect)
    return result


def case(
    pred_fn_pairs: Sequence[tuple[Any, Callable[[], Any]]],
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    name: str | None = None,
) -> Any:
    """Runs the function of the first condition that holds. Without a default one must hold, and
    with `exclusive` no more than one may."""
    if exclusive or default is None:
        held = sum(cast(pred, dtypes.int32) for pred, _ in pred_fn_pairs)
        if exclusive:
            effects.add_check(operand(held <= 1), "case: several conditions hold")
        if default is None:
            effects.add_check(
                operand(held > 0), "case: no condition holds, and there is no default"
            )
    return _first_that_holds(pred_fn_pairs, default)


def _first_that_holds(
    pairs: Sequence[tuple[Any, Callable[[], Any]]], default: Callable[[], Any] | None
) -> Any:
    (pred, function), *rest = pairs
    if rest:
        return cond(pred, function, lambda: _first_that_holds(rest, default))
    return cond(pred, function, default) if default else function()


def switch_case(
    branch_index: Any,
    branch_fns: Any,
    default: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    pairs = branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns
    numbered: dict[int, Any] = dict(
        pair if isinstance(pair, tuple) else (i, pair) for i, pair in enumerate(pairs)
    )
    if sorted(numbered) != list(range(len(numbered) or 1)):
        raise ValueError(f"the branches must be numbered from 0 on, unlike {sorted(numbered)}")
    return _first_that_holds([(branch_index == i, numbered[i]) for i in sorted(numbered)], default)


def _as_stated(value: Any, spec: Any) -> Traced:
    return spec._pack(value) if hasattr(spec, "_pack") else as_tensor(value)


@operation
def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    fn_output_signature: Any = None,
) -> Any:
    """Applies a function to each row. All rows go through each of its operations together, so
    the arguments that tune TensorFlow's loop have nothing to act on."""
    wholes = [as_rows(leaf) for leaf in paths.leaves(elems)]
    with paths.body_scope() as serial:
        rows = [Traced(whole._spec._unbatched()) for whole in wholes]
        returned, effect = paths.explore(lambda: fn(paths.repack(elems, rows)))
        stated = paths.leaves(dtype if fn_output_signature is None else fn_output_signature)
        results = list(map(_as_stated, paths.leaves(returned), chain(stated, repeat(None))))
        tokens = [] if effect is None else [paths.token(effect)]
    for result, wanted in zip(results, stated or (), strict=bool(stated)):
        if result.dtype != getattr(wanted, "dtype", wanted):
            raise TypeError(f"map_fn: the function gives {result}, not {wanted}")
    results += tokens
    shared = paths.captures(results, serial)
    settings: dict[str, Any] = {"split": len(rows)}
    for i, result in enumerate(results):
        if result.shape and type(result._spec) is TensorSpec:
            settings[f"empty.{i}"] = np.zeros([0, *(n or 0 for n in result.shape)], result.dtype)
        elif hasattr(result._spec, "_outer"):
            settings[f"empty.{i}"] = np.zeros([0] * (1 + len(result._spec._outer())), object)
    specs = [result._spec._batched(wholes[0].shape[0]) for result in results]
    body = paths.build([*rows, *shared], results)
    columns = recording.apply("map_rows", [*wholes, *shared], specs, settings, (body,), results)
    if tokens:
        effects.add_effect(columns[-1])
    return paths.repack(returned, columns)


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """As map_fn, which never falls back to a loop."""
    return map_fn(fn, elems)


def failure(error: BaseException) -> tuple[int, str]:
    kind = (
        errors.InvalidArgumentError
        if isinstance(error, ValueError | TypeError)
        else errors.UnknownError
    )
    code = error.error_code if isinstance(error, errors.OpError) else kind.error_code
    where = "".join(traceback.format_tb(error.__traceback__)[1:])
    message = f"{type(error).__name__}: {error}\n{where}".rstrip().replace("\0", "\\0")
    return code, message.encode(errors="backslashreplace").decode()


def _result(value: Any, spec: Any, typed: Any) -> _arrays.Array:
    """An instance of `typed` must have the type already, and anything else is converted."""
    dtype = spec.dtype
    if type(spec) is not TensorSpec:
        return _arrays.as_array(evaluate([spec._pack(value)])[0])
    if isinstance(value, typed) and dtypes.as_dtype(value.dtype) is not dtype:
        raise TypeError(f"the function returned {value.dtype} where Tout says {dtype}")
    return _arrays.as_array(value, dtype)


def _call_python(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool, on_tensors: bool
) -> Any:
    Tout = [] if Tout is None else Tout
    several = isinstance(Tout, list | tuple)
    specs = [
        x if isinstance(x, TensorSpec) else TensorSpec(None, x)
        for x in (Tout if several else [Tout])
    ]
    args = [as_tensor(value) for value in inp]
    given = [arg._spec for arg in args]
    typed = Tensor if on_tensors else np.ndarray | np.generic

    def argument(spec: TensorSpec, value: Any) -> Any:
        """A copy, since the function may write to it."""
        value = value.copy() if isinstance(value, np.ndarray) else value
        return spec._open(Array._of(value) if on_tensors else value)

    def run(*values: Any) -> Any:
        try:
            returned = func(*map(argument, given, values))
            if not specs:
                return [_arrays.export(np.array(True))]
            is_list = isinstance(returned, list | tuple) and (len(specs) != 1 or len(returned) == 1)
            parts = returned if is_list else [returned]
            if len(parts) != len(specs):
                raise ValueError(
                    f"the function returned {len(parts)} values, and Tout has {len(specs)}"
                )
            return [
                _arrays.export(_result(x, spec, typed))
                for x, spec in zip(parts, specs, strict=True)
            ]
        except BaseException as error:
            return failure(error)

    unshaped = [TensorSpec(None, x.dtype) if type(x) is TensorSpec else x for x in specs]
    results = recording.apply(
        "call_host",
        args + (effects.last_effect() if stateful else []) or [operand(0)],
        unshaped or [TensorSpec((), dtypes.bool)],
        {"function": identity(func)},
        (_core.map_callback(run),),
    )
    if not specs:
        effects.finish(results.pop())
    elif stateful:
        effects.add_effect(results[0])
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    results = [result._spec._open(result) for result in results]
    return results if several else results[0]


def _way_out(name: str, on_tensors: bool, doc: str) -> Callable[..., Any]:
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
                lambda *args: call(func, args, Tout, stateful, on_tensors)
            )
        return call(func, inp, Tout, stateful, on_tensors)

    run.__name__, run.__doc__ = name, doc
    return run


numpy_function = _way_out(
    "numpy_function",
    False,
    "Calls Python for each element, on NumPy values. `Tout` gives the types of the results.",
)
py_function = _way_out("py_function", True, "As numpy_function, on tensors.")


def _fitted(spec: Any, value: Any) -> Any:
    if isinstance(spec, Mapping):
        return {key: _fitted(spec[key], item) for key, item in value.items()}
    if isinstance(spec, list | tuple):
        return tuple(_fitted(*pair) for pair in zip(spec, value, strict=True))
    dense = type(spec) is TensorSpec
    return ensure_shape(operand(value, spec.dtype), spec.shape) if dense else value


def function(
    func: Any = None,
    input_signature: Sequence[TensorSpec] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
) -> Any:
    """A dataset traces and compiles its functions anyway, so only `input_signature` acts: the
    arguments become tensors that fit it."""
    if func is None:
        return functools.partial(function, input_signature=input_signature)
    if input_signature is None:
        return func

    @functools.wraps(func)
    def run(*args: Any, **kwargs: Any) -> Any:
        first = max(len(args) - len(input_signature), 0)  # 1 for a method
        return func(*args[:first], *map(_fitted, input_signature, args[first:]), **kwargs)

    return run
