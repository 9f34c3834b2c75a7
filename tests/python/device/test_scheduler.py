"""How work is split, blocked and dealt out: the same values for any machine, in bounded memory."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity import stoker_device

import stoker

rng = np.random.default_rng(0)
SMALL_CACHE = {"cache_bytes": 65536}


def whole_numbers(*shape, dtype="f"):
    """Their products and sums are exact, in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def workspace(function, *shapes, tiles=2, **jit):
    here = jax.sharding.SingleDeviceSharding(stoker_device())
    args = jax.tree.map(lambda s: jax.ShapeDtypeStruct(s.shape, s.dtype, sharding=here), shapes)
    compiled = jax.jit(function, **jit).lower(*args).compile({"stoker_tiles": tiles})
    return compiled.memory_analysis().temp_size_in_bytes


def shaped(*shape, dtype="f"):
    return jax.ShapeDtypeStruct(shape, dtype)


@pytest.mark.parametrize("seed", range(24))
def test_products_in_any_layout_on_any_machine(plan, seed):
    draw = np.random.default_rng(seed).choice
    batch, rows = draw([1, 1, 3]), draw([1, 5, 47, 97, 400])
    depth, cols = draw([17, 256, 401, 1030]), draw([30, 65, 256, 1031])
    left, right = draw(["bmk", "bkm"]), draw(["bkn", "bnk"])
    sizes = {"b": batch, "m": rows, "k": depth, "n": cols}
    narrow = [jnp.float32, jnp.bfloat16, jnp.float16, jnp.int8][seed % 4]
    a = whole_numbers(*map(sizes.get, left), dtype=narrow if seed % 3 == 0 else "f")
    b = whole_numbers(*map(sizes.get, right), dtype=narrow)
    options = {"tiles": int(draw([1, 2, 7, 64])), "cache_bytes": int(draw([65536, 300000, 2**21]))}

    def product(a, b):
        return jnp.einsum(f"{left},{right}->bmn", a.astype("f"), b.astype("f"))

    plan(product, a, b, options=options, tolerance=0)


@pytest.mark.parametrize("rows", [1, 3, 8])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.int8])
def test_a_few_rows_read_their_weights_once_and_narrow(plan, rows, dtype):
    x, w = whole_numbers(rows, 803), whole_numbers(803, 1001, dtype=dtype)
    text = plan(lambda x, w: x @ w.astype("f"), x, w, options=SMALL_CACHE, tolerance=0)
    assert "by row" in text
    assert "convert" not in text or "portable" in text or "neon" in text


def test_many_tiles_share_a_product_as_a_grid(plan):
    arguments = jnp.matmul, whole_numbers(512, 768), whole_numbers(768, 768)
    text = plan(*arguments, options={"tiles": 64}, tolerance=0)
    assert "row groups" in text
    assert int(re.search(r"on (\d+) tiles", text)[1]) > 48


def test_the_bits_do_not_depend_on_which_tile_ran_what():
    def gradient(w, x):
        return jax.grad(lambda w: jnp.tanh(x @ w).sum())(w)

    args = jax.device_put(
        [rng.standard_normal(s, "f") for s in ((48, 40), (60000, 48))], stoker_device()
    )
    compiled = jax.jit(gradient, compiler_options={"stoker_tiles": 5})
    assert len({np.asarray(compiled(*args)).tobytes() for _ in range(30)}) == 1


def descend(table, ids, rows, rate):
    return table - rate * jax.grad(
        lambda t: (t.at[ids].get(mode="fill", fill_value=0) * rows).sum()
    )(table)


@pytest.mark.parametrize(("width", "dtype"), [(1, "f"), (7, "f"), (32, "f"), (32, "e")])
def test_descent_touches_only_the_rows_that_were_looked_up(plan, width, dtype):
    ids = np.concatenate([rng.integers(-9000, 9000, 300), rng.integers(0, 5, 300)])
    arguments = (
        whole_numbers(8000, width, dtype=dtype),
        ids,
        whole_numbers(600, width, dtype=dtype),
        np.array(0.25, dtype),
    )
    assert "match" in plan(descend, *arguments, tolerance=0)
    shapes = shaped(10**6, width), shaped(600, dtype="i"), shaped(600, width), shaped()
    assert workspace(descend, *shapes, donate_argnums=0) < 10**6


def test_repeated_rows_are_summed_before_they_meet_the_weights(plan):
    """One at a time, each would be lost to rounding."""
    table, rows = np.full((4096, 4), 2.0**24, "f"), np.full((400, 4), -0.5, "f")
    plan(descend, table, np.zeros(400, "i"), rows, np.float32(1), tolerance=0)


def test_adam_never_makes_an_embeddings_gradient_whole():
    def moments(mean, square, ids, rows):
        gradient = jnp.zeros_like(mean).at[ids].add(rows)
        return 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2

    table = shaped(10**6, 32)
    shapes = table, table, shaped(512, dtype="i"), shaped(512, 32)
    assert workspace(moments, *shapes, donate_argnums=(0, 1)) < 10**7


@pytest.mark.parametrize("how", ["add", "max", "set"])
@pytest.mark.parametrize(("rows", "width"), [(37, 1), (37, 19), (5003, 16), (40001, 1)])
def test_scatters_on_several_tiles(plan, how, rows, width):
    count = min(rows, 30011) if how == "set" else 30011
    ids = rng.permutation(rows + 9)[:count] if how == "set" else rng.integers(-9, rows + 9, count)

    def scatter(ids, values):
        return getattr(jnp.zeros((rows, width)).at[ids], how)(values, mode="drop")

    plan(
        scatter, ids, whole_numbers(count, width), options={"tiles": 3, **SMALL_CACHE}, tolerance=0
    )


def test_histograms_keep_no_indices():
    def tables(*columns):
        return [jnp.bincount(x.astype("i4") * 20 + y, length=400) for x in columns for y in columns]

    assert workspace(tables, *[shaped(10**7, dtype="u1")] * 4) < 4 * 10**7


def test_the_gradients_of_slices_add_in_place(plan):
    def gradient(x):
        return jax.grad(
            lambda x: sum((x[t] * x[t // 2, ::-1]).sum() + x[t::7, 1].sum() for t in range(len(x)))
        )(x)

    plan(gradient, whole_numbers(9, 8, 32), tolerance=0)
    assert workspace(gradient, shaped(60, 8, 32)) < 6 * 60 * 8 * 32 * 4


def test_the_workspace_does_not_grow_with_the_tiles():
    def step(weights, x):
        def loss(weights):
            y = x
            for w in weights:
                y = jax.nn.relu(y @ w)
            return (y * y).mean()

        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights), strict=True)]

    shapes = [shaped(512, 512)] * 80, shaped(8192, 512)
    few, many = (workspace(step, *shapes, tiles=tiles, donate_argnums=0) for tiles in (2, 64))
    assert many < 4 * few


def test_a_plan_prints_after_any_pass(plan):
    arguments = lambda x: jnp.tanh(x @ x).sum(), whole_numbers(64, 64)
    text = plan(*arguments, options={"print_plan_after": "lower", "print_plan": False})
    assert re.search(r"after lower:\n +product", text)
    assert "band" not in text
    assert "band 0" in plan(
        *arguments, options={"print_plan_after": "form_bands", "print_plan": False}
    )


def test_a_simulation_shares_its_time_among_causes():
    stoker.Config({"compiler.tiles": 16}).apply()
    found = stoker.explain(jnp.matmul, shaped(512, 512), shaped(512, 512), simulate=True)
    simulation = found["simulation"]
    assert simulation["estimated_speed_up"] > 0
    assert sum(v for k, v in simulation.items() if k.endswith("_percent")) == pytest.approx(
        100, abs=2
    )
    with pytest.raises(stoker.errors.UnimplementedError, match="loops of unknown length"):
        stoker.explain(
            lambda x: jax.lax.while_loop(lambda x: x < 9, jnp.exp, x), 1.0, simulate=True
        )
    with pytest.raises(stoker.errors.InvalidArgumentError, match="needs the target cpu"):
        stoker.explain(jnp.exp, 1.0, target="tpu", simulate=True)


@pytest.mark.parametrize("tiles", [7, 64])
@pytest.mark.parametrize("machine_code", [False, True])
def test_a_loop_splits_along_two_axes(plan, tiles, machine_code):
    def windows(x):
        inside = x[:, 1:-1, 2:-1] * 2 + 1
        return inside, inside.max((0, 1)), inside.max(3), inside.max((0, 2)), inside.max((1, 2))

    options = {"tiles": tiles, "machine_code": machine_code}
    text = plan(windows, whole_numbers(3, 61, 53, 67), options=options, tolerance=0)
    assert f"{3 * 59} strips" in text
