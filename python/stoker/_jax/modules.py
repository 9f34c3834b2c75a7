"""Joins StableHLO that JAX has made with StableHLO from elsewhere, in either direction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend import mlir as portable
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir

from stoker import _core
from stoker._jax.primitives import array_type, device_primitive, tensor_types

VERSION: str = stablehlo.get_smaller_version(
    _core.stablehlo_version, stablehlo.get_current_version()
)


def write(module: Any) -> bytes:
    return bytes(portable.serialize_portable_artifact(module, VERSION, True))


def _read(bytecode: bytes, context: Any) -> Any:
    return portable.deserialize_portable_artifact(bytecode, context)


def _ops(op: Any) -> Iterator[Any]:
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner.operation
                yield from _ops(inner)


def _replace(op: Any, values: Sequence[Any]) -> None:
    if isinstance(op.results[0].type, ir.TupleType):
        for part in [use.owner.operation for use in op.results[0].uses]:
            _replace(part, [values[part.attributes["index"].value]])
    else:
        for result, value in zip(op.results, values, strict=True):
            result.replace_all_uses_with(value)
    op.erase()


def fill_in(bytecode: bytes, target: str, module_of: Callable[[str], bytes]) -> bytes:
    """Turns each custom call of `target` into a call of the module that its options give.

    An operand beyond that module's parameters only passes through, as the last result.
    """
    with mlir.make_ir_context() as context, ir.Location.unknown():
        module = _read(bytecode, context)
        calls = [
            op
            for op in _ops(module.operation)
            if op.name == "stablehlo.custom_call"
            and op.attributes["call_target_name"].value == target
        ]
        for number, op in enumerate(calls):
            inner = _read(module_of(op.attributes["backend_config"].value), context)
            main: Any = ir.SymbolTable(inner.operation)["main"]
            signature = main.type
            name = mlir.merge_mlir_modules(module, f"filled_in_{number}", inner)
            operands, count = list(op.operands), len(signature.inputs)
            with ir.InsertionPoint(op), op.location:
                call = func.CallOp(signature.results, name, operands[:count])
            _replace(op, [*call.results, *operands[count:]])
        return write(module)


def _lower(ctx: Any, *operands: Any, bytecode: bytes, types: Any) -> Any:
    outer = ctx.module_context
    inner = _read(bytecode, outer.context)
    name = mlir.merge_mlir_modules(outer.module, "embedded", inner, dst_symtab=outer.symbol_table)
    return func.CallOp(tensor_types(ctx, ctx.avals_out), name, list(operands)).results


_embedded = device_primitive(
    "stoker_embedded",
    lambda *_, bytecode, types: ([array_type(*each) for each in types], set()),
    _lower,
    lambda _: "TensorFlow's stages work",
)


def call(bytecode: bytes, operands: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Calls a module from a traced function. `results` holds a shape and a dtype for each."""
    return list(_embedded.bind(*operands, bytecode=bytecode, types=tuple(results)))
