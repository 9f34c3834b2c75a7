"""Each piece of advice, with a program that earns it and a close one that does not."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import stoker

NHWC = ("NHWC", "HWIO", "NHWC")
KEY = jax.ShapeDtypeStruct((2,), jnp.uint32)


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def advice(target, fn, *args):
    return stoker.explain(fn, *args, target=target)["advice"]


def patterns(target, fn, *args):
    return {each["pattern"] for each in advice(target, fn, *args)}


def conv(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=NHWC)


def space_to_batch(x):
    return x.reshape(8, 8, 2, 8, 2, 3).transpose(2, 4, 0, 1, 3, 5).reshape(32, 8, 8, 3)


def split_heads(x):
    return x.reshape(8, 16, 4, 32).transpose(0, 2, 1, 3).reshape(32, 16, 32)


def two_pass_norm(x, axes):
    mean = x.mean(axes, keepdims=True)
    variance = x.var(axes, keepdims=True)
    return (x - mean) * lax.rsqrt(variance + 1e-5)


def one_pass_norm(x):
    mean = x.mean((0, 1, 2))
    return (x - mean) * lax.rsqrt((x * x).mean((0, 1, 2)) - mean * mean + 1e-5)


def pool_gradient(start, combine):
    window = (1, 2, 2, 1)
    return jax.grad(lambda x: lax.reduce_window(x, start, combine, window, window, "VALID").sum())


def sample(key, logits):
    return jax.random.categorical(key, logits)


def inverse_transform(key, p):
    return (p.cumsum(-1) < jax.random.uniform(key, (len(p), 1))).sum(-1)


SQUARE, IMAGES, KERNEL = f32(256, 256), f32(8, 16, 16, 8), f32(3, 3, 8, 8)

CASES = {
    "transpose of a matmul's operand": (
        "transpose",
        (lambda x, y: x.T + y, SQUARE, SQUARE),
        (lambda x, y: x.T @ y, SQUARE, SQUARE),
    ),
    "transpose of a matmul's result": (
        "transpose",
        (lambda x, y: (x * y).T, SQUARE, SQUARE),
        (lambda x, y: (x @ y).T, SQUARE, SQUARE),
    ),
    "transpose of activations": (
        "transpose",
        (lambda x, w: conv(x.swapaxes(1, 2), w), IMAGES, KERNEL),
        (lambda x, w: conv(x.swapaxes(0, 3), w), IMAGES, KERNEL),
    ),
    "transpose of a kernel": (
        "transpose",
        (lambda x, w: conv(x, w.swapaxes(0, 1)), IMAGES, f32(3, 3, 8, 32)),
        (lambda x, w: conv(x, w.swapaxes(2, 3)), IMAGES, f32(3, 3, 32, 8)),
    ),
    "transpose of a convolution's result": (
        "transpose",
        (lambda x, w: conv(x, w).swapaxes(1, 2), IMAGES, KERNEL),
        (lambda x, w: conv(x, w).swapaxes(0, 3), IMAGES, KERNEL),
    ),
    "slice off the boundaries": (
        "padded_slice",
        (lambda x: x[:, 3:131], SQUARE),
        (lambda x: x[:, 128:], SQUARE),
    ),
    "slice of a convolution's batch": (
        "padded_slice",
        (lambda x, w: conv(x, w)[:3], IMAGES, KERNEL),
        (lambda x, w: conv(x, w)[:, :, :3], IMAGES, KERNEL),
    ),
    "concatenation": (
        "padded_concatenation",
        (lambda x: jnp.concatenate([x, x], 2), f32(4, 16, 100)),
        (lambda x: jnp.concatenate([x, x], 0), f32(4, 16, 100)),
    ),
    "reshape": (
        "padded_reshape",
        (lambda x: x.reshape(4, 1600), f32(4, 16, 100)),
        (lambda x: x.reshape(64, 100), f32(4, 16, 100)),
    ),
    "space to batch": (
        "space_to_batch",
        (space_to_batch, f32(8, 16, 16, 3)),
        (split_heads, f32(8, 16, 128)),
    ),
    "work after a reduction": (
        "work_after_reduction",
        (lambda x, y: x.sum(0) * y, SQUARE, f32()),
        (lambda x, y: (x * y).sum(0), SQUARE, f32()),
    ),
    "chained reductions": (
        "chained_reductions",
        (lambda x: x.sum(1).sum(1), IMAGES),
        (lambda x: x.sum((1, 2)), IMAGES),
    ),
    "reductions of two kinds": (
        "chained_reductions",
        (lambda x: x.mean(1).mean(1), IMAGES),
        (lambda x: x.max(1).sum(1), IMAGES),
    ),
    "a sum over an axis of length 1": (
        "chained_reductions",
        (lambda x: x.sum(0).reshape(2, 128).sum(0), SQUARE),
        (lambda x: x.sum(0, keepdims=True).sum(0), SQUARE),
    ),
    "batch norm": (
        "unfused_batch_norm",
        (lambda x: two_pass_norm(x, (0, 1, 2)), IMAGES),
        (one_pass_norm, IMAGES),
    ),
    "layer norm": (
        "unfused_batch_norm",
        (lambda x: two_pass_norm(x, 0), SQUARE),
        (lambda x: two_pass_norm(x, 1), SQUARE),
    ),
    "pool gradient": (
        "max_pool_gradient",
        (pool_gradient(-jnp.inf, lax.max), IMAGES),
        (pool_gradient(0.0, lax.add), IMAGES),
    ),
    "sampling": (
        "categorical_sampling",
        (sample, KEY, SQUARE),
        (inverse_transform, KEY, SQUARE),
    ),
    "noisy argmax": (
        "categorical_sampling",
        (sample, KEY, f32(5000)),
        (lambda key, x: (x + jax.random.normal(key, x.shape)).argmax(), KEY, f32(5000)),
    ),
    "input": (
        "padded_input",
        (lambda x: x + 1, f32(8, 32, 32, 3)),
        (lambda x: x.reshape(8, 32, 32, 3) + 1, f32(8, 3072)),
    ),
    "product": (
        "padded_product",
        (lambda x, y: x @ y, SQUARE, f32(256, 10)),
        (jnp.matmul, SQUARE, f32(256, 120)),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_tpu_advice(case):
    pattern, costly, cheap = CASES[case]
    found = [each for each in advice("tpu", *costly) if each["pattern"] == pattern]
    assert found
    assert all(each["estimated_cycles"] > 0 and each["remedy"] for each in found)
    assert all(each["source"].startswith(__file__) for each in found)
    assert pattern not in patterns("tpu", *cheap)


def test_one_cause_gets_one_piece_of_advice():
    assert patterns("tpu", space_to_batch, f32(8, 16, 16, 3)) == {"space_to_batch", "padded_input"}
    assert not patterns("tpu", lambda x: x.reshape(8, 32, 32, 3) + 1, f32(8, 3072))


def test_advice_is_ranked_by_cost_over_all_trips_and_names_its_lines():
    def program(small, large, looped):
        small = small.T
        large = large.T
        return small, large, lax.fori_loop(0, 1000, lambda _, x: x.T, looped)

    first = program.__code__.co_firstlineno
    found = advice("tpu", program, SQUARE, f32(1024, 1024), SQUARE)
    places = [each["source"].rsplit(":", 2)[:2] for each in found]
    assert places == [[__file__, str(first + line)] for line in (3, 2, 1)]
    assert found[0]["estimated_cycles"] == 1000 * found[2]["estimated_cycles"]


def test_an_ipu_gets_no_advice_on_padding():
    found = patterns("ipu2", lambda x: x.T[:, 3:131].reshape(2, -1), SQUARE)
    assert found - {"transfer_without_io_tiles"} == {"transpose"}


def test_io_tiles_are_advised_until_they_hide_the_transfer():
    assert "transfer_without_io_tiles" in patterns("ipu2", jnp.tanh, SQUARE)
    with stoker.config.applied({"flags.use_ipu_model": True, "io_tiles.num_io_tiles": 32}):
        assert not patterns("ipu2", jnp.tanh, SQUARE)


def test_cpu_advice_on_the_reference_evaluator():
    complex_square = jax.ShapeDtypeStruct((64, 64), jnp.complex64)
    (found,) = advice("cpu", lambda z: z**z, complex_square)
    assert (found["pattern"], found["subject"]) == ("reference_evaluator", "power")
    assert not advice("cpu", jnp.tanh, f32(64, 64))


def test_cpu_advice_on_ops_without_a_vector_kernel():
    with jax.enable_x64(True):
        assert patterns("cpu", jnp.cbrt, jax.ShapeDtypeStruct((64, 64), "f8")) == {"scalar_math"}
    assert not patterns("cpu", jnp.exp, f32(64, 64))


def test_cpu_advice_on_donation():
    assert patterns("cpu", jnp.exp, SQUARE) == {"undonated_argument"}
    assert not patterns("cpu", jax.jit(lambda x: jnp.exp(x), donate_argnums=0), SQUARE)
