"""What the optimiser does, seen in the printed plan, and that no option changes a result."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from random_programs import make_program

rng = np.random.default_rng(0)


def numbers(*shape):
    return rng.standard_normal(shape).astype("f") / np.sqrt(shape[0], dtype="f")


def workspace(text):
    return int(re.search(r"(\d+) bytes of workspace", text)[1])


def lanes(text):
    """Of float32, in the kernels of a plan."""
    return {"avx512": 16, "avx2": 8}.get(re.search(r"([a-z\d]+)\w* kernels", text)[1], 4)


def mlp_loss(weights, x):
    for w in weights:
        x = jnp.tanh(x @ w) * 1.5
    return (x**2).sum()


def test_a_perceptron_passes_its_activations_in_the_cache(plan):
    x = numbers(8192, 96)
    text = plan(jax.grad(mlp_loss), [numbers(96, 96) for _ in range(3)], x)
    assert "evaluate" not in text
    assert workspace(text) < 2 * x.nbytes


def test_transposes_around_a_product_cost_no_step(plan):
    text = plan(lambda a, b: (a.T @ b.T).T, numbers(70, 50), numbers(90, 70))
    assert "loop" not in text


def test_the_gradient_of_a_transposed_weight_lies_like_the_weight(plan):
    gradient = jax.grad(lambda w, x: jnp.tanh(x @ w.T).sum())
    text = plan(lambda w, x: w - gradient(w, x), numbers(90, 70), numbers(50, 70))
    assert "loop 1x6300 subtract" in text


@pytest.mark.parametrize("second", list(itertools.permutations(range(3))))
def test_transposes_in_a_row_act_as_one(plan, second):
    def twice(x):
        once = x.transpose(1, 2, 0)
        return once, once.transpose(second), once.transpose(second).transpose(0, 2, 1)

    plan(twice, numbers(3, 5, 7))


@pytest.mark.parametrize("batch", [1, 2, 7, 13, 32])
@pytest.mark.parametrize("tiles", [1, 3])
def test_a_small_batch_reads_transposed_weights_where_they_lie(plan, batch, tiles):
    weights, x = [numbers(272, 301), numbers(301, 272)], numbers(272, batch).T
    plan(jax.grad(mlp_loss, (0, 1)), weights, x, options={"tiles": tiles})
    text = plan(lambda w, x: x @ w.T, weights[1], x, options={"tiles": tiles})
    assert re.search(r"product .*rows\S* 301 ", text), "the left operand is never packed"


def test_recomputation_lowers_the_peak(plan):
    rotations = [np.linalg.qr(numbers(32, 32))[0] * 0.6 for _ in range(36)]
    arguments = jax.grad(mlp_loss), rotations, numbers(4096, 32) * 8
    recomputing = plan(*arguments, options={"allow_recompute": True})
    assert workspace(recomputing) < 0.6 * workspace(plan(*arguments))


def sorted_early_used_late(x):
    """In the program's own order, all the sorted tensors are alive at once."""
    sorted_copies = [jnp.sort(x[i:]) for i in range(8)]
    return [jnp.sort(copy[::-1].sum(0)).sum() for copy in sorted_copies]


def test_schedulers_differ_in_their_peak(plan):
    x = numbers(4096, 16)

    def peak(**options):
        named = {f"scheduling.{name}": value for name, value in options.items()}
        return workspace(plan(sorted_early_used_late, x, options=named, tolerance=1e-2))

    plain = peak(algorithm="post_order")
    for algorithm in ("clustering", "look_ahead", "shortest_path", "choose_best"):
        assert peak(algorithm=algorithm) < 0.6 * plain
    fallback = plan(sorted_early_used_late, x, options={"fallback_scheduler": True}, tolerance=1e-2)
    assert workspace(fallback) == plain


def test_look_ahead_sees_only_within_its_bounds(plan):
    def alone(x):
        """A sort of columns shares a band with nothing."""
        return jnp.sort(x, axis=0)

    def program(x):
        lasting = alone(x[:3000])
        return alone(alone(x)[:2]).sum() + alone(lasting * alone(x[:9]).sum()).sum(1)

    def order(**bounds):
        options = {f"scheduling.maximum_scheduler_{name}": value for name, value in bounds.items()}
        options["scheduling.algorithm"] = "look_ahead"
        return re.findall(r"-> (.*)", plan(program, x, options=options, tolerance=1e-2))

    x = numbers(4096, 16)
    assert order(lookahead_depth=1) != order() != order(search_space_size=1)


@pytest.mark.parametrize("shared", ["input", "weight"])
def test_matmuls_combine(plan, shared):
    def three(x, *others):
        products = [x @ y if shared == "input" else y.T @ x for y in others]
        return products, x @ products[0].T if shared == "weight" else x @ products[0]

    arguments = three, numbers(40, 40), numbers(40, 40), numbers(40, 33), numbers(40, 17)
    assert plan(*arguments).count("product") == 4
    assert plan(*arguments, options={"optimizations.combine_matmuls": True}).count("product") == 2


def test_lookups_combine(plan):
    def two(table, a, b):
        return table[a] * 2, table[b]

    arguments = two, numbers(50, 8), rng.integers(-50, 50, (7, 3)), rng.integers(0, 50, (9, 3))
    assert plan(*arguments).count("gather") == 2
    options = {"optimizations.combine_embedding_lookups": True}
    assert plan(*arguments, options=options).count("gather") == 1


def test_a_constant_gather_becomes_a_slice(plan):
    arguments = lambda x: jnp.take(x, 3, axis=1) + 1, numbers(50, 8)
    assert "gather" not in plan(*arguments)
    assert "gather" in plan(*arguments, options={"optimizations.enable_gather_simplifier": False})


@pytest.mark.parametrize("how", ["add", "set", "max"])
def test_one_element_scattered_into_each_row_fuses(plan, how):
    def mark(columns, values):
        def one_row(column, value):
            return getattr(jnp.full(37, 0.01).at[column], how)(value, mode="drop")

        return jax.vmap(jax.vmap(one_row))(columns, values) * 2

    assert "scatter" not in plan(mark, rng.integers(-45, 45, (9, 5)), numbers(9, 5), tolerance=0)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 3), (0,)])
def test_a_batch_norm_gradient_sums_in_one_pass(plan, axes):
    def loss(x, scale):
        centred = x - x.mean(axes, keepdims=True)
        normal = centred * jax.lax.rsqrt((centred**2).mean(axes, keepdims=True) + 1e-5)
        return jnp.sin(normal * scale).sum()

    x = numbers(40, 9, 11, 19) + 3
    text = plan(jax.grad(loss), x, x.std(axes, keepdims=True) + 1, tolerance=1e-3)
    assert sum("reduce_add" in band and "argument1" in band for band in text.split("band")) == 3


@pytest.mark.parametrize(
    ("rows", "depth", "cols", "dtype"),
    [(301, 208, 1, "f"), (17, 13008, 3, "f"), (301, 208, 7, "f"), (301, 208, 1, "d")],
)
def test_a_last_layer_with_few_outputs(plan, rows, depth, cols, dtype):
    def loss(x, w):
        return jnp.sin(x @ w).sum() + jnp.cos(w.T @ x.T).sum()

    with jax.enable_x64(dtype == "d"):
        x, w = numbers(rows, depth).astype(dtype), numbers(depth, cols).astype(dtype)
        text = plan(jax.value_and_grad(loss, (0, 1)), x, w, options={"tiles": 3})
    assert ("by depth" in text) == (2 * cols < lanes(text) * 4 // x.itemsize)


@pytest.mark.parametrize(("outputs", "stride"), [(1, 1), (3, 2), (6, 1)])
def test_a_convolution_with_few_outputs(plan, outputs, stride):
    def loss(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(x, kernel, (stride, 1), "SAME", None, (1, stride), layout)
        return jnp.sin(y).mean()

    gradient = jax.value_and_grad(loss, (0, 1))
    text = plan(gradient, numbers(5, 13, 11, 48), numbers(3, 2, 48, outputs), tolerance=1e-5)
    assert ("by depth" in text) == (2 * outputs < lanes(text))


def test_identical_loops_share_their_code(plan):
    def code_bytes(outlining):
        options = {"optimizations.enable_graph_outlining": outlining}
        text = plan(mlp_loss, [numbers(64, 64)] * 9, numbers(512, 64), options=options)
        return int(re.search(r"(\d+) of code", text)[1])

    shared, separate = code_bytes(True), code_bytes(False)
    if lanes(plan(jnp.exp, 1.0)) >= 8:
        assert 0 < shared < separate
    else:  # only AVX2 and AVX-512 have machine code
        assert shared == separate == 0


def test_fast_math_multiplies_by_reciprocals(plan):
    arguments = lambda x: x / 3 + x / (x.sum(0) + 9), numbers(100, 100)
    assert not re.search(
        "100x100.*divide", plan(*arguments, options={"optimizations.math.fast": True})
    )
    assert re.search("100x100.*divide", plan(*arguments))


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_options_keep_the_results_of_random_programs(plan, seed):
    program, inputs = make_program(seed)
    options = {
        "allow_recompute": True,
        "optimizations.combine_matmuls": True,
        "optimizations.combine_embedding_lookups": True,
        "scheduling.algorithm": ("clustering", "look_ahead", "shortest_path")[seed % 3],
        "machine_code": seed % 2 == 0,
    }
    plan(program, *inputs, options=options, tolerance=0)


def test_a_transposed_operand_with_rows_a_page_apart(plan):
    plan(lambda a, b: a[:, :80].T @ b, numbers(530, 1024), numbers(530, 70))
