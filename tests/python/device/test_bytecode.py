"""The StableHLO reader: each release's bytecode, damaged bytecode, and what it refuses."""

import io
import pathlib
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from parity import assert_matches_cpu, assert_trees_close, run_on_stoker, run_text, stoker_device
from raw_plugin import PluginError, RawPlugin

SAMPLE = pathlib.Path(__file__).parents[2] / "c/ir/sample.mlir"
PINNED_VERSION = "1.13.7"
X = np.array([[0.5, -1, 2, 0.25], [3, 0.75, -2, 1]], "f")
SCALAR = "tensor<f32>"


@pytest.fixture(scope="module")
def plugin():
    return RawPlugin()


def serialise(text, version=PINNED_VERSION):
    with make_ir_context():
        return stablehlo.serialize_portable_artifact(ir.Module.parse(text), version)


def function(name, body, tensor=SCALAR):
    """A function from %x to %y."""
    return f"func.func @{name}(%x: {tensor}) -> {tensor} {{ {body}\n return %y : {tensor} }}\n"


def call(callee, result="%y", operand="%x"):
    return f"{result} = call @{callee}({operand}) : ({SCALAR}) -> {SCALAR}\n"


def chain_of_calls(length, body):
    links = [function(f"f{i}" if i else "main", body(f"f{i + 1}")) for i in range(length)]
    return "".join(links) + function(f"f{length}", f"%y = stablehlo.negate %x : {SCALAR}")


@pytest.mark.parametrize("version", ["0.9.0", "0.12.0", "0.14.0", "1.0.0", "1.9.1", "1.17.0"])
def test_each_release_computes_what_xla_does(plugin, version):
    text = SAMPLE.read_text()
    for steps in np.int32([1, 4]):
        expected = run_text(text, jax.devices("cpu")[0], X, steps)
        assert_trees_close(plugin.run(serialise(text, version), [X, steps], expected), expected)


@pytest.mark.parametrize(
    "source", [SAMPLE, SAMPLE.with_stem("numerics")], ids=lambda path: path.stem
)
def test_the_stored_sample_matches_its_source(source):
    with make_ir_context() as context:
        stored, fresh = source.with_suffix(".mlirbc").read_bytes(), serialise(source.read_text())
        texts = {str(stablehlo.deserialize_portable_artifact(context, b)) for b in (stored, fresh)}
    assert len(texts) == 1


def test_damaged_bytecode_from_jax_compiles_or_gives_an_error(plugin):
    def step(w, x):
        return lax.scan(lambda h, row: (jnp.tanh(h @ w + row), h.argmax()), x[0], x)[0].sum()

    lowered = jax.jit(jax.grad(step)).lower(np.eye(4, dtype="f"), X)
    whole = serialise(lowered.as_text(debug_info=True))
    plugin.check(whole)
    for size in range(0, len(whole), 7):
        with pytest.raises(PluginError, match=r"bytecode|program"):
            plugin.check(whole[:size])
    chance, refusals = random.Random(0), 0
    for _ in range(2000):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        try:
            plugin.check(bytes(damaged))
        except PluginError:
            refusals += 1
    assert refusals > 500


def test_other_formats_are_named(plugin):
    text = function("main", f"%y = stablehlo.abs %x : {SCALAR}")
    with pytest.raises(PluginError, match="not MLIR bytecode"):
        plugin.check(text.encode())
    with make_ir_context():
        ir.Module.parse(text).operation.write_bytecode(unstable := io.BytesIO())
    with pytest.raises(PluginError, match="not a portable artifact"):
        plugin.check(unstable.getvalue())
    whole = serialise(text)
    with pytest.raises(PluginError, match="version 7 is newer than 6"):
        plugin.check(whole[:4] + bytes([7 << 1 | 1]) + whole[5:])


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ("tensor<?xf32>", "dynamic shapes are not supported"),
        ("tensor<4294967296x4294967296xf32>", "too large"),
    ],
)
def test_types_that_are_refused(plugin, tensor, message):
    with pytest.raises(PluginError, match=message):
        plugin.check(serialise(function("main", f"%y = stablehlo.abs %x : {tensor}", tensor)))


def test_recursion_is_refused(plugin):
    with pytest.raises(PluginError, match="recursion is not supported"):
        plugin.check(serialise(function("main", call("f")) + function("f", call("main"))))


def test_nesting_has_a_limit(plugin):
    three = np.float32(3)
    assert plugin.run(serialise(chain_of_calls(127, call)), [three], [three]) == [-3]
    with pytest.raises(PluginError, match="deeper than the limit of 128"):
        plugin.check(serialise(chain_of_calls(128, call)))


def test_calls_that_multiply_are_refused(plugin):
    text = chain_of_calls(60, lambda callee: call(callee, "%t") + call(callee, "%y", "%t"))
    with pytest.raises(PluginError, match="with its calls expanded"):
        plugin.check(serialise(text))


def test_tuples_that_multiply_are_refused(plugin):
    members = [SCALAR, *(f"!t{i}, !t{i}" for i in range(14)), *(f"!t{i}" for i in range(14, 90))]
    aliases = "".join(f"!t{i} = tuple<{inside}>\n" for i, inside in enumerate(members))
    with pytest.raises(PluginError, match="its tuples hold too many tensors"):
        plugin.check(serialise(aliases + "func.func @main(%x: !t90) { return }"))


def test_a_buffer_donor_is_paired_with_a_result():
    text = """
      func.func @main(%x: tensor<2x4xf32> {jax.buffer_donor = true})
          -> (tensor<8xf32>, tensor<2x4xf32>) {
        %flat = stablehlo.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32>
        %y = stablehlo.negate %x : tensor<2x4xf32>
        return %flat, %y : tensor<8xf32>, tensor<2x4xf32>
      }"""
    x = jax.device_put(X, stoker_device())
    address = x.unsafe_buffer_pointer()
    flat, negated = run_text(text, stoker_device(), x)
    assert negated.unsafe_buffer_pointer() == address
    assert_trees_close((flat, negated), (X.ravel(), -X))


def test_an_unsupported_op_is_named_with_the_users_line():
    def inner(x):
        return jax.ffi.ffi_call("no_such_kernel", x)(x)

    def outer(x):
        return lax.fori_loop(0, 3, lambda _, x: jax.jit(inner)(x), x)

    place = f"test_bytecode.py:{inner.__code__.co_firstlineno + 1}:"
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{place}.*no_such_kernel is not supp"):
        run_on_stoker(outer, X)


def test_an_op_that_the_reader_lacks_is_named(plugin):
    body = f"""%y = "stablehlo.unary_einsum"(%x) {{einsum_config = "->"}}
               : ({SCALAR}) -> {SCALAR} loc("model.py":7:2)"""
    with pytest.raises(PluginError, match=r"unary_einsum_v1 at model\.py:7:2: this op is not supp"):
        plugin.check(serialise(function("main", body)))


def test_composites_and_sharding_constraints():
    def constrained(x, device):
        mesh = jax.sharding.Mesh([device], ("all",))
        return lax.with_sharding_constraint(x * 2, jax.NamedSharding(mesh, jax.P("all"))) + 1

    assert_matches_cpu(lambda x: (lax.erf(x), lax.top_k(x, 2), lax.sinh(x), lax.asinh(x)), X)
    assert_trees_close(run_on_stoker(lambda x: constrained(x, stoker_device()), X), X * 2 + 1)


@pytest.mark.parametrize("size", [1, 2, 8, 9, 70])
def test_bool_constants(size):
    patterns = [np.ones(size, bool), np.zeros(size, bool), np.arange(size) % 3 == 0]
    patterns.append(np.arange(size) == 0)
    assert_matches_cpu(lambda x: [x ^ pattern for pattern in patterns], np.arange(size) % 2 == 0)


if __name__ == "__main__":
    SAMPLE.with_suffix(".mlirbc").write_bytes(serialise(SAMPLE.read_text()))
