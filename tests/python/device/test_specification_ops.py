"""Ops of StableHLO that TensorFlow or a hand-written module has, and JAX does not emit."""

import jax
import numpy as np
import pytest
from jax import lax
from parity import assert_matches_cpu, assert_trees_close, run_on_stoker, run_text, stoker_device

X, G = np.random.default_rng(0).normal(size=(2, 4, 3, 5)).astype("f")
A, B, C = np.random.default_rng(1).uniform(0.5, 2, (3, 3)).astype("f")
WHOLE, FEATURES, SCALAR = "tensor<4x3x5xf32>", "tensor<3xf32>", "tensor<f32>"
NORM = "{epsilon = 0.25 : f32, feature_index = 1 : i64}"


def run_op(device, op, args, results, attributes="", region=""):
    """`args` pairs each operand with its type."""
    names = ", ".join(f"%x{i}" for i in range(len(args)))
    params = ", ".join(f"%x{i}: {tensor}" for i, (_, tensor) in enumerate(args))
    types, given = ", ".join(tensor for _, tensor in args), ", ".join(results)
    returned = ", ".join(f"%y#{i}" for i in range(len(results)))
    text = f"""func.func @main({params}) -> ({given}) {{
      %y:{len(results)} = "stablehlo.{op}"({names}) {region} {attributes} : ({types}) -> ({given})
      return {returned} : {given} }}"""
    return run_text(text, device, *(arg for arg, _ in args))


def check(*description):
    expected = run_op(jax.devices("cpu")[0], *description)
    assert_trees_close(run_op(stoker_device(), *description), expected)


def test_batch_norms():
    x, a, b, c = (X, WHOLE), (A, FEATURES), (B, FEATURES), (C, FEATURES)
    check("batch_norm_training", [x, a, b], [WHOLE, FEATURES, FEATURES], NORM)
    check("batch_norm_inference", [x, a, b, a, c], [WHOLE], NORM)
    check("batch_norm_grad", [x, a, b, c, (G, WHOLE)], [WHOLE, FEATURES, FEATURES], NORM)


def test_map():
    region = f"""({{ ^body(%a: {SCALAR}, %b: {SCALAR}):
      %c = stablehlo.compare LT, %a, %b : ({SCALAR}, {SCALAR}) -> tensor<i1>
      stablehlo.return %c : tensor<i1> }})"""
    axes = "{dimensions = array<i64: 0, 1, 2>}"
    check("map", [(X, WHOLE), (G, WHOLE)], ["tensor<4x3x5xi1>"], axes, region)


def test_a_reduction_works_in_the_type_of_its_body():
    region = """({ ^body(%a: tensor<i32>, %b: tensor<i32>):
      %c = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %c : tensor<i32> })"""
    args = [(np.full(3, 100, np.int8), "tensor<3xi8>"), (np.int8(0), "tensor<i8>")]
    axes = "{dimensions = array<i64: 0>}"
    assert run_op(stoker_device(), "reduce", args, ["tensor<i32>"], axes, region) == [300]


def test_an_upper_cholesky_factor():
    square = "tensor<4x4xf32>"
    a = X[:, 0] @ X[:, 0].T
    (upper,) = run_op(stoker_device(), "cholesky", [(a, square)], [square], "{lower = false}")
    assert_trees_close(upper, np.linalg.cholesky(a).T, atol=1e-4)


def test_rng_draws_anew_from_the_normal_distribution():
    text = f"""func.func @main(%a: {SCALAR}, %b: {SCALAR}) -> tensor<9999xf32> {{
      %shape = stablehlo.constant dense<9999> : tensor<1xi64>
      %y = stablehlo.rng %a, %b, %shape, distribution = NORMAL
        : ({SCALAR}, {SCALAR}, tensor<1xi64>) -> tensor<9999xf32>
      return %y : tensor<9999xf32> }}"""
    args = np.float32(3), np.float32(2)
    first, second = (np.asarray(run_text(text, stoker_device(), *args)[0]) for _ in range(2))
    quantiles = np.quantile(first, [0.1587, 0.5, 0.8413])
    np.testing.assert_allclose(quantiles, [1, 3, 5], atol=0.15)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "float32"])
def test_uniform_rng_fills_its_half_open_range(dtype):
    def draw_twice(low, high):
        return [lax.rng_uniform(low, high, (8000,)) for _ in range(2)]

    first, second = np.float32(run_on_stoker(draw_twice, *np.array([-2, 2], dtype)))
    assert -2 <= first.min() <= first.max() < 2
    np.testing.assert_allclose(np.histogram(first, range(-2, 3))[0], 2000, rtol=0.1)
    assert (first != second).mean() > 0.7


def test_collectives_over_one_device():
    def program(x):
        exchanged = lax.all_to_all(x[:1], "i", 0, 0), lax.ppermute(x, "i", [(0, 0)])
        return lax.psum(x, "i"), lax.all_gather(x, "i"), lax.axis_index("i"), exchanged

    got, expected = (
        jax.pmap(program, "i", devices=[device])(X[:1])
        for device in (stoker_device(), jax.devices("cpu")[0])
    )
    assert_trees_close(got, expected)


def test_tokens_pass_through():
    def program(x):
        lax.after_all(lax.create_token(), lax.create_token())
        lax.dce_sink(x + 1, prevent_mlir_dce=True)
        return -x

    assert_matches_cpu(program, X)


def test_dynamic_ops_with_constant_sizes():
    text = f"""func.func @main(%x: {FEATURES}) -> tensor<2x4xf32> {{
      %zero = stablehlo.constant dense<0.0> : {SCALAR}
      %one = stablehlo.constant dense<1> : tensor<1xi32>
      %two = stablehlo.constant dense<2> : tensor<1xi32>
      %shape = stablehlo.constant dense<[2, 4]> : tensor<2xi64>
      %padded = stablehlo.dynamic_pad %x, %zero, %one, %two, %one
        : ({FEATURES}, {SCALAR}, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<8xf32>
      %y = stablehlo.dynamic_reshape %padded, %shape
        : (tensor<8xf32>, tensor<2xi64>) -> tensor<2x4xf32>
      return %y : tensor<2x4xf32> }}"""
    (got,) = run_text(text, stoker_device(), A)
    np.testing.assert_array_equal(got, [[0, A[0], 0, A[1]], [0, A[2], 0, 0]])


def test_bools_cast_to_bits_lowest_first():
    bits = np.array([1, 0, 1, 1, 0, 0, 0, 1], bool)
    (got,) = run_op(stoker_device(), "bitcast_convert", [(bits, "tensor<8xi1>")], ["tensor<ui8>"])
    assert got == np.packbits(bits, bitorder="little")


def test_an_axis_may_be_set_only_to_its_own_size():
    def resize(size):
        text = f"""func.func @main(%x: {FEATURES}) -> {FEATURES} {{
          %size = stablehlo.constant dense<{size}> : tensor<i32>
          %y = stablehlo.set_dimension_size %x, %size, dim = 0
            : ({FEATURES}, tensor<i32>) -> {FEATURES}
          return %y : {FEATURES} }}"""
        return run_text(text, stoker_device(), A)

    assert_trees_close(resize(3), [A])
    with pytest.raises(jax.errors.JaxRuntimeError, match="dynamic shapes"):
        resize(2)
