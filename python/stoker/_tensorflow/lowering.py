"""From a traced function to StableHLO, with no value baked in that the caller does not know of.

Given tensors, TensorFlow silently turns those that decide a shape into constants, variables
included. Given only specs it fails instead. So it is never given tensors: the inputs that must be
constants are found by trial, and are written into the graph here.
"""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from stoker import _core, errors
from stoker._tensorflow.private import stablehlo

_MOST_CONSTANT_ELEMENTS = 1024
_FRAME = re.compile(r'File ".*", line \d+.*')
_ALIAS = re.compile(r"parameter_number = (\d+) : i64}, output_index = array<i64(?:: (\d+))?>")
# TensorFlow gives custom calls empty tilings, which older versions cannot hold, leaves copy and erf
# outside StableHLO, and sets sizes that are static anyway.
_PORTABLE_FORMS = (
    (re.compile(r", result_tilings = \[[][, ]*\]"), ""),
    (
        re.compile(r"= mhlo\.copy (%\S+) (?:{.*} )?: (tensor<\S+>)"),
        r"= stablehlo.reshape \1 : (\2) -> \2",
    ),
    (
        re.compile(r"= mhlo\.erf (%\S+) : (tensor<\w+>)"),
        r"= stablehlo.custom_call @mhlo.erf(\1) : (\2) -> \2",
    ),
    (
        re.compile(r"set_dimension_size (%\S+), %\S+, dim = \d+ : \((\S+), tensor<i32>\) -> \2"),
        r"reshape \1 : (\2) -> \2",
    ),
)


def _find_op(pattern: str, text: str) -> str | None:
    """TensorFlow's name for the op of the first line that matches."""
    found = re.search(pattern + ".*", text)
    while found and (place := re.search(r"loc\((?:fused\[)?(#loc\d*)", found[0])):
        found = re.search(rf"^{place[1]} = .*", text, re.MULTILINE)
    if found is None:
        return None
    name = re.search(r'loc\("(.*?)"', found[0])
    return name[1] if name else found[0]


@dataclasses.dataclass(frozen=True)
class Input:
    """An argument or a capture."""

    value: np.ndarray[Any, Any]
    handle: Any = None  # if it is a variable


@dataclasses.dataclass(frozen=True)
class Lowered:
    """Its parameters are one unused float32, then `params`. Its results are the function's, then
    the new values of `written`. All three collections hold positions among the inputs."""

    text: str
    constants: frozenset[int]
    params: tuple[int, ...]
    written: tuple[int, ...]

    @property
    def is_static(self) -> bool:
        return "#stablehlo.bounds" not in self.text

    def bytecode(self, for_jax: bool = False) -> bytes:
        """`for_jax` keeps to a version that JAX can read."""
        text = self.text
        for pattern, replacement in _PORTABLE_FORMS:
            text = pattern.sub(replacement, text)
        if found := re.search(r'= "?(mhlo\.\w+)', text):
            name = _find_op(re.escape(found[0]), text)
            raise errors.UnimplementedError(f"{name} needs {found[1]}, which is not supported")
        if not for_jax and "@stoker.jax(" not in text:
            return _serialize(text, _core.stablehlo_version)
        from stoker._tensorflow import door

        return door.fill_in(_serialize(text, door.VERSION))


def _serialize(text: str, newest: str) -> bytes:
    version = stablehlo.get_smaller_version(newest, stablehlo.get_current_version())
    return bytes(stablehlo.serialize_portable_artifact_str(text, version))


class _NeedsConstantError(errors.InvalidArgumentError):
    pass


def _shorten(message: str) -> str:
    """Of the op's stack, keeps the last line that is the user's."""
    libraries = tuple(os.path.dirname(m.__file__ or "") + os.sep for m in (tf, errors))
    places = [
        line
        for line in _FRAME.findall(message)
        if not line[len('File "') :].startswith((*libraries, "<frozen")) and "/keras/" not in line
    ]
    text = re.split("The op is created at|Stack trace for op", message)[0].rstrip()
    if "unsupported" in text.lower():
        text += "\nDo that outside the function, or in the dataset."
    return f"{text}\nThe op comes from: {places[-1]}" if places else message


def _translate(error: ValueError) -> errors.OpError:
    message = str(error).removeprefix("Failed getting HLO text: ").strip("'")
    message = _shorten(message)
    if re.search("compile.time.constant", message, re.IGNORECASE):
        return _NeedsConstantError(message)
    unsupported = "unsupported" in message.lower()
    return (errors.UnimplementedError if unsupported else errors.InvalidArgumentError)(message)


def lower(concrete: Any, inputs: Sequence[Input], constants: Collection[int]) -> Lowered:
    """`inputs` are the function's arguments, then its captures."""
    tensors = [i for i, x in enumerate(inputs) if x.handle is None and i not in constants]

    def call(unused: Any, *values: Any) -> Any:
        args = [x.handle for x in inputs]
        for i, value in zip(tensors, values, strict=True):
            args[i] = value
        for i in sorted(constants):
            if args[i] is None:
                args[i] = tf.constant(inputs[i].value)
            else:
                tf.raw_ops.AssignVariableOp(resource=args[i], value=tf.constant(inputs[i].value))
        types = [output.dtype for output in concrete.outputs]
        results = tf.raw_ops.StatefulPartitionedCall(args=args, Tout=types, f=concrete)
        return results if types else []

    call.__name__ = re.sub(r"^__inference_|_\d+$", "", concrete.name.decode())
    # With no argument at all, TensorFlow would take it that it has been given tensors.
    specs = [tf.TensorSpec((), tf.float32)]
    specs += [tf.TensorSpec(inputs[i].value.shape, inputs[i].value.dtype) for i in tensors]
    function = tf.function(call, jit_compile=True, autograph=False)
    captures = function.get_concrete_function(*specs).captured_inputs
    try:
        with tf.device("/CPU:0"):
            text = function.experimental_get_compiler_ir(*specs)(stage="stablehlo")
    except ValueError as error:
        raise _translate(error) from None
    position = {id(x.handle): i for i, x in enumerate(inputs)}
    params = (*tensors, *(position[id(handle)] for handle in captures))
    header = text[text.index("module @") :].partition("\n")[0]
    aliases = sorted((int(result or 0), int(param)) for param, result in _ALIAS.findall(header))
    return Lowered(text, frozenset(constants), params, tuple(params[p - 1] for _, p in aliases))


def _try(concrete: Any, inputs: Sequence[Input], constants: Collection[int]) -> Lowered | None:
    try:
        lowered = lower(concrete, inputs, constants)
    except _NeedsConstantError:
        return None
    return lowered if lowered.is_static else None


def _release(concrete: Any, inputs: Sequence[Input], best: Lowered, group: list[int]) -> Lowered:
    """Makes parameters of the constants in the group that need not be, given that one must."""
    if len(group) == 1:
        return best
    for half in (group[: len(group) // 2], group[len(group) // 2 :]):
        fewer = _try(concrete, inputs, best.constants.difference(half))
        best = fewer or _release(concrete, inputs, best, half)
    return best


def lower_with_fewest_constants(concrete: Any, inputs: Sequence[Input]) -> Lowered:
    failure: errors.OpError
    try:
        lowered = lower(concrete, inputs, ())
        if lowered.is_static:
            return lowered
        name = _find_op(r"= stablehlo\..*#stablehlo\.bounds", lowered.text)
        failure = errors.UnimplementedError(
            f"the shape of {name} depends on data, and the device needs static shapes"
        )
        kinds = ["iu"]
    except _NeedsConstantError as error:
        failure, kinds = errors.InvalidArgumentError(str(error)), ["iu", "iubf"]
    small = [i for i, x in enumerate(inputs) if x.value.size <= _MOST_CONSTANT_ELEMENTS]
    for kind in kinds:
        group = [i for i in small if inputs[i].value.dtype.kind in kind]
        if group and (best := _try(concrete, inputs, group)):
            return _release(concrete, inputs, best, group)
    raise failure
