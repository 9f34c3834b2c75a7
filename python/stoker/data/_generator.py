"""Python's generators as sources of elements."""

import atexit
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stoker import _arrays, _core, _nest, dtypes
from stoker.ops._spec import TensorSpec
from stoker.ops._tracing.values import evaluate

_UNKNOWN, _INVALID_ARGUMENT = 2, 3  # of stk_code

atexit.register(_core.stop_generators)


def flatten_like(structure: Any, value: Any, spreads_none: bool = False) -> list[Any]:
    """The parts of `value` that stand where `structure` has its leaves."""
    if value is None and spreads_none:
        return [None] * len(_nest.flatten(structure))
    if isinstance(structure, Mapping):
        if not isinstance(value, Mapping) or set(value) != set(structure):
            raise TypeError(
                f"expected a dict with the keys {sorted(structure)}, found {value!r:.200}"
            )
        return [
            x
            for key in sorted(structure)
            for x in flatten_like(structure[key], value[key], spreads_none)
        ]
    if isinstance(structure, tuple):
        if not isinstance(value, tuple | list) or len(value) != len(structure):
            raise TypeError(f"expected a tuple of {len(structure)}, found {value!r:.200}")
        return [
            x
            for pair in zip(structure, value, strict=True)
            for x in flatten_like(*pair, spreads_none)
        ]
    return [] if structure is None else [value]


def signature(output_signature: Any, output_types: Any, output_shapes: Any) -> Any:
    if output_signature is not None:
        if output_types is not None or output_shapes is not None:
            raise TypeError("give output_signature, or output_types and output_shapes, not both")
        if not all(isinstance(leaf, TensorSpec) for leaf in _nest.flatten(output_signature)):
            raise TypeError(f"output_signature must hold TensorSpecs, not {output_signature!r}")
        return output_signature
    if output_types is None:
        raise TypeError("from_generator needs output_signature or output_types")
    types = _nest.flatten(output_types)
    shapes = (
        [None] * len(types) if output_shapes is None else flatten_like(output_types, output_shapes)
    )
    specs = [TensorSpec(shape, dtype) for shape, dtype in zip(shapes, types, strict=True)]
    return _nest.packer(output_types)(specs)


def _export(value: Any, spec: Any) -> Any:
    if type(spec) is not TensorSpec:
        return _arrays.export(_arrays.as_array(evaluate([spec._pack(value)])[0]))
    if spec.dtype is dtypes.string:
        array = _arrays.as_array(value, spec.dtype)
    else:
        array = np.asarray(value, spec.dtype.dtype, order="C")
    shape = spec.shape
    if shape.rank is not None and shape != array.shape:
        pairs = zip(shape, array.shape, strict=False)
        if shape.rank != array.ndim or any(fixed not in (None, size) for fixed, size in pairs):
            raise ValueError(f"expected the shape {shape.as_list()}, found {list(array.shape)}")
    if spec.dtype is dtypes.string:
        return _arrays.export(array)
    return spec.dtype._code, array.shape, array


def _failure(code: int, message: str) -> list[Any]:
    text = f"from_generator: {message}".replace("\0", "")
    return [code, text.encode(errors="backslashreplace").decode()]


def source(
    generator: Callable[..., Any], spec: Any, arguments: Callable[[Sequence[Any]], Sequence[Any]]
) -> Callable[..., Iterator[Any]]:
    """For _core.attach_generator. `arguments` makes the generator's from the interleave's."""
    leaves = _nest.flatten(spec)

    def elements(*argument: Any) -> Iterator[Any]:
        try:
            for number, element in enumerate(generator(*arguments(argument))):
                try:
                    exported = tuple(map(_export, flatten_like(spec, element), leaves))
                except (TypeError, ValueError, OverflowError) as error:
                    yield _failure(_INVALID_ARGUMENT, f"element {number}: {error}")
                    continue
                yield exported
        except GeneratorExit:
            raise
        except BaseException as error:
            code = _INVALID_ARGUMENT if isinstance(error, TypeError | ValueError) else _UNKNOWN
            yield _failure(code, f"{error!r}\n{traceback.format_exc()}")

    return elements
