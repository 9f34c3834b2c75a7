"""The TPU's rules of padding and fusion, each on both sides of its condition."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import stoker


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def conv(x, w, layout="NHWC"):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, (layout, "HWIO", layout))


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def padded(fn, *args):
    rows = stoker.explain(fn, *args, target="tpu")["padding"]
    return {(row["op"], row["role"]): row["padded"].removeprefix("float32") for row in rows}


def loss(x, w):
    return (conv(x, w) ** 2).sum()


@pytest.mark.parametrize(
    ("batch", "forward", "backward", "of_kernel"),
    [
        (64, "[128,9,9,8]", "[128,9,9,24]", "[128,9,9,8]"),
        (63, "[64,9,9,128]", "[64,9,9,128]", "[64,9,9,128]"),
    ],
)
def test_activations_follow_the_batch_of_64(batch, forward, backward, of_kernel):
    """In the kernel's gradient the last axis is the batch, and the first the feature."""
    found = padded(jax.grad(loss, (0, 1)), f32(batch, 9, 9, 3), f32(3, 3, 3, 20))
    assert found["convolution", "activations"] == forward
    assert found["convolution", "result"] == backward
    assert found["activation gradient", "activations"] == backward
    assert found["kernel gradient", "activations"] == of_kernel


def test_a_kernel_gradient_is_told_apart_when_the_features_equal_the_batch():
    found = padded(jax.grad(loss, 1), f32(64, 9, 9, 64), f32(3, 3, 64, 20))
    assert found["kernel gradient", "activations"] == "[128,9,9,64]"
    assert found["convolution", "activations"] == "[128,9,9,64]"


def test_the_rule_follows_the_dimension_numbers():
    found = padded(lambda x, w: conv(x, w, "NCHW"), f32(5, 3, 9, 9), f32(3, 3, 3, 20))
    assert found["convolution", "activations"] == "[8,128,9,9]"


@pytest.mark.parametrize(
    ("common", "rare", "wanted"), [(64, 4, "[128,9,9,8]"), (4, 64, "[64,9,9,128]")]
)
def test_the_most_common_batch_decides_for_all(common, rare, wanted):
    def program(x, y, w):
        return conv(y, w), conv(conv(x, w), w)

    args = f32(common, 9, 9, 3), f32(rare, 9, 9, 3), f32(3, 3, 3, 3)
    report = stoker.explain(program, *args, target="tpu")
    assert report["padding_summary"]["convolution_batch"] == common
    assert report["padding"][0]["padded"] == f"float32{wanted}"


@pytest.mark.parametrize(
    ("kernel", "wanted"), [((3, 3, 3, 100), "[3,3,8,128]"), ((3, 3, 100, 3), "[3,3,128,8]")]
)
def test_a_kernel_wastes_the_least(kernel, wanted):
    assert padded(conv, f32(8, 9, 9, kernel[2]), f32(*kernel))["convolution", "kernel"] == wanted


def test_a_pool_takes_its_convolutions_layout_or_else_wastes_the_least():
    x = f32(64, 8, 8, 100)
    beside = padded(lambda x, w: pool(jax.nn.relu(conv(x, w))), x, f32(1, 1, 100, 100))
    assert beside["pool", "activations"] == "[128,8,8,104]"
    assert beside["pool", "result"] == "[128,4,4,104]"
    assert padded(pool, x)["pool", "result"] == "[64,4,4,128]"
    assert padded(pool, f32(100, 8, 8, 3))["pool", "result"] == "[128,4,4,8]"


def test_a_matmul_pads_its_last_two_axes():
    report = stoker.explain(jnp.matmul, f32(3, 5, 130), f32(130, 7), target="tpu")
    assert [(row["padded"], row["estimated_wasted_bytes"]) for row in report["padding"]] == [
        ("float32[3,8,256]", 4 * 3 * (8 * 256 - 5 * 130)),
        ("float32[136,128]", 4 * (136 * 128 - 130 * 7)),
        ("float32[3,8,128]", 4 * 3 * (8 * 128 - 5 * 7)),
    ]


@pytest.mark.parametrize(
    "program",
    [
        (jnp.matmul, f32(8, 128), f32(128, 256)),
        (lambda x, w: pool(conv(x, w)), f32(128, 8, 8, 8), f32(3, 3, 8, 128)),
        (conv, f32(8, 9, 9, 128), f32(3, 3, 128, 128)),
    ],
)
def test_round_sizes_waste_nothing(program):
    report = stoker.explain(*program, target="tpu")
    assert report["padding"]
    assert report["padding_summary"]["estimated_wasted_bytes"] == 0


def fusions(fn, *args, target="tpu"):
    return sorted(row["ops"] for row in stoker.explain(fn, *args, target=target)["fusions"])


def test_products_absorb_both_sides_and_reductions_only_their_inputs():
    x = f32(128, 128)
    assert fusions(lambda x: jnp.tanh(jnp.exp(x) @ x), x) == ["exponential dot_general tanh"]
    assert fusions(lambda x: jnp.tanh(jnp.exp(x).sum(0)), x) == ["exponential reduce", "tanh"]
    assert fusions(lambda x: jnp.tanh(x @ x) @ x, x) == ["dot_general", "tanh dot_general"]
    assert fusions(lambda x: -jnp.tanh(x @ x), x, target="ipu2") == ["dot_general", "tanh negate"]
