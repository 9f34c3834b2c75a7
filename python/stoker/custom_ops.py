"""Kernels from a C shared library of your own, as JAX functions. See docs/custom-ops.md."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from stoker import _core, errors, replicas
from stoker._device import calls
from stoker._device.foreign import also_tensorflow

__all__ = ["CustomOp", "Metadata", "include_dir"]

_MOST_TENSORS = 64


def include_dir() -> str:
    """The folder to give the C compiler with -I, for <stoker/custom_op.h>."""
    package = Path(__file__).resolve().parent
    installed = package / "include"
    return str(installed if installed.is_dir() else package.parents[1] / "include")


@dataclasses.dataclass(frozen=True)
class Metadata:
    """What a library says of an op."""

    allocating_indices: tuple[int, ...]
    replica_identical_output_indices: tuple[int, ...]
    input_to_output_tensor_aliasing: dict[int, int]
    is_elementwise: bool
    is_stateless: bool
    is_hashable: bool


def _as_bytes(attributes: bytes | str) -> bytes:
    if not isinstance(attributes, bytes | str):
        raise TypeError(f"attributes must be bytes or a string, not {type(attributes).__name__}")
    return attributes.encode() if isinstance(attributes, str) else attributes


@dataclasses.dataclass(frozen=True)
class _Kernel:
    library: int
    name: str
    check_replicas: bool

    def describe(self, inputs: int) -> Metadata:
        if not 0 <= inputs <= _MOST_TENSORS:
            raise ValueError(f"{self.name} can have up to {_MOST_TENSORS} inputs, not {inputs}")
        aligned, identical, aliases, *flags = _core.describe_custom_op(
            self.library, self.name, inputs
        )
        return Metadata(
            tuple(i for i, flag in enumerate(aligned) if flag),
            tuple(i for i, flag in enumerate(identical) if flag),
            {i: k for i, k in enumerate(memoryview(aliases).cast("i")) if k != -1},
            *map(bool, flags),
        )

    def _check(self, metadata: Metadata, inputs: Sequence[Any], outs: Sequence[Any]) -> None:
        if len(outs) > _MOST_TENSORS:
            raise ValueError(f"{self.name} can have up to {_MOST_TENSORS} outputs, not {len(outs)}")
        aliases = metadata.input_to_output_tensor_aliasing
        for kind, count, named in (
            ("input", len(inputs), (*aliases, *metadata.allocating_indices)),
            ("output", len(outs), (*aliases.values(), *metadata.replica_identical_output_indices)),
        ):
            if missing := [i for i in named if not 0 <= i < count]:
                raise ValueError(
                    f"the metadata of {self.name} names {kind} {missing[0]}, but the call has "
                    f"{count} {kind}s"
                )
        shapes = [tuple(out.shape) for out in outs]
        if metadata.is_elementwise and not (inputs and shapes == [inputs[0].shape]):
            raise ValueError(
                f"{self.name} is elementwise, so it has one output, of its first input's shape"
            )

    def call(
        self,
        inputs: Sequence[Any],
        outs: Sequence[Any],
        attributes: bytes,
        forward_inputs: int = 0,
        gradient_of: Sequence[int] = (),
    ) -> list[Any]:
        """src/ir/custom_call.h describes the configuration."""
        metadata = self.describe(len(inputs))
        self._check(metadata, inputs, outs)
        numbers = [int(metadata.is_hashable), forward_inputs]
        for i in range(len(inputs)):
            alias = metadata.input_to_output_tensor_aliasing.get(i, -1)
            numbers += [int(i in metadata.allocating_indices), alias]
        numbers += gradient_of or [-1] * len(outs)
        line = f"1 {self.library:x} {self.name} {' '.join(map(str, numbers))}\n"
        target = calls.Target(
            "stoker.custom_op",
            f"the custom op {self.name}",
            line.encode() + attributes,
            stateful=not metadata.is_stateless,
            owner=None if metadata.is_hashable else self,
        )
        results = calls.call(target, inputs, outs)
        for k in metadata.replica_identical_output_indices:
            results[k] = replicas.assume_equal_across_replicas(
                results[k], check=self.check_replicas
            )
        return results


def _is_differentiable(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.inexact))


def _output_type(out: Any) -> Any:
    if not (hasattr(out, "shape") and hasattr(out, "dtype")):
        raise TypeError(f"each of outs needs a shape and a dtype, which {out!r} lacks")
    return calls.array_type(out.shape, out.dtype)


class CustomOp:
    """The op `name` of a library, which is loaded now and stays for the rest of the process.

    NAME_grad gives the gradients of `inputs_with_gradients`, by default every floating-point input;
    the others are zero. With `separate_gradients` it is called once for each. `check_replicas`
    fails a run in which an output that is declared the same on all replicas is not.
    """

    def __init__(
        self,
        library_path: str | os.PathLike[str],
        name: str = "Build",
        *,
        inputs_with_gradients: Sequence[int] | None = None,
        separate_gradients: bool = False,
        check_replicas: bool = False,
    ) -> None:
        library = _core.open_custom_op(os.fsencode(library_path), name)
        self.name = name
        self._forward = _Kernel(library, name, check_replicas)
        self._backward = _Kernel(library, f"{name}_grad", check_replicas)
        self._with_gradients = inputs_with_gradients
        self._separate = separate_gradients

    def metadata(self, input_count: int) -> Metadata:
        """For a call with this many inputs."""
        return self._forward.describe(input_count)

    @also_tensorflow
    def __call__(
        self,
        *inputs: Any,
        outs: Any = None,
        attributes: bytes | str = b"",
        gradient_attributes: bytes | str | None = None,
    ) -> Any:
        """`outs` is anything with a shape and a dtype, or a pytree of such, and the result has its
        structure. An elementwise op needs none. The gradient's attributes default to the op's."""
        arrays = [jnp.asarray(value) for value in inputs]
        if outs is None:
            if not (arrays and self.metadata(len(arrays)).is_elementwise):
                raise ValueError(f"{self.name} is not elementwise, so its call needs outs")
            outs = arrays[0]
        leaves, tree = jax.tree.flatten(outs)
        function = self._differentiable(
            [_output_type(out) for out in leaves],
            _as_bytes(attributes),
            _as_bytes(attributes if gradient_attributes is None else gradient_attributes),
        )
        return jax.tree.unflatten(tree, function(*arrays))

    def _differentiable(
        self, outs: Sequence[Any], attributes: bytes, gradient_attributes: bytes
    ) -> Callable[..., list[Any]]:
        def call(*inputs: Any) -> list[Any]:
            return self._forward.call(inputs, outs, attributes)

        def forward(*inputs: Any) -> Any:
            outputs = call(*inputs)
            return outputs, (inputs, outputs)

        def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
            inputs, outputs = saved
            dense = [
                cotangent if _is_differentiable(output) else jnp.zeros_like(output)
                for cotangent, output in zip(cotangents, outputs, strict=True)
            ]
            return self._gradients(inputs, [*dense, *inputs, *outputs], gradient_attributes)

        function = jax.custom_vjp(call)
        function.defvjp(forward, backward)
        return function

    def _wanted(self, inputs: Sequence[Any]) -> list[int]:
        possible = [i for i, value in enumerate(inputs) if _is_differentiable(value)]
        if self._with_gradients is None:
            return possible
        if wrong := [i for i in self._with_gradients if i not in possible]:
            raise ValueError(f"{self.name} has no floating-point input {wrong[0]} for a gradient")
        return sorted({int(i) for i in self._with_gradients})

    def _gradients(
        self, inputs: Sequence[Any], operands: Sequence[Any], attributes: bytes
    ) -> tuple[Any, ...]:
        wanted = self._wanted(inputs)
        gradients: dict[int, Any] = {}
        groups = [[i] for i in wanted] if self._separate or not wanted else [wanted]
        for group in groups:
            outs = [inputs[i] for i in group]
            try:
                results = self._backward.call(operands, outs, attributes, len(inputs), group)
            except errors.NotFoundError:
                raise TypeError(
                    f"{self.name} has no gradient: its library does not export {self.name}_grad"
                ) from None
            gradients.update(zip(group, results, strict=True))
        return tuple(gradients.get(i) for i in range(len(inputs)))
